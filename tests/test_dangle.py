"""DANGLE's contexts by hand, and its fast and sampled paths against the loop."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from compgen.experiments.recipes import plain_settings
from compgen.models.base import Batch
from compgen.models.dangle import Dangle, DangleSettings, draw_prefixes
from compgen.models.reencoding import Reencoder, context_labels, context_positions, make_contexts
from compgen.models.vocabulary import PAD, START
from compgen.performance.dangle import peak_saved_megabytes

PAIRS = [([4, 5, 6], [7, 8, 9, 4, 5]), ([7], [8])]


def make_model(**changes):
    torch.manual_seed(0)
    model = Dangle(
        DangleSettings(
            **plain_settings("dangle")
            | {"width": 8, "hidden": 8, "heads": 2, "layers": 2, "max_distance": 2}
            | changes
        ),
        10,
    )
    for weight in model.double().parameters():
        weight.data += 0.2 * torch.randn_like(weight)
    return model


def loss_and_gradient(model, parts):
    model.zero_grad()
    loss = 0
    for part in parts:
        part.backward()
        loss += part.detach()
    return torch.cat([loss[None], *(weight.grad.flatten() for weight in model.parameters())])


def test_a_context_by_hand():
    contexts = make_contexts(torch.tensor([[4, 5, PAD]]), torch.tensor([[START, 6, 7]]))
    assert contexts.tokens[0, :-1].tolist() == [PAD, 4, 5, START, 6, 7]
    assert contexts.is_target[0].tolist() == [False] * 3 + [True] * 4
    assert context_positions(contexts)[0, 1:].tolist() == [0, 1, 2, 1, 0]
    labels = context_labels(contexts, limit=1)[0, 1:, 1:]
    assert labels[0].tolist() == [1, 0, 6, 6, 6, 6]
    assert labels[-1].tolist() == [7, 7, 5, 5, 5, 4]


def test_a_window_keeps_the_newest_tokens():
    contexts = make_contexts(torch.tensor([[4]]), torch.tensor([[START, 6, 7, PAD]]), window=2)
    assert contexts.tokens[0, :-1].tolist() == [4, 6, 7]


def test_source_encodings_depend_on_the_prefix():
    model = make_model()
    source = torch.tensor([[4, 5]])
    first, second = (
        model.encode(make_contexts(source, torch.tensor([[START, word]])))[0][:, :2] for word in (6, 7)
    )
    assert (first - second).abs().max() > 1e-3


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(
    pairs=st.lists(
        st.tuples(*[st.lists(st.integers(4, 9), min_size=1, max_size=7)] * 2), min_size=1, max_size=4
    ),
    positions=st.sampled_from(["relative", "absolute"]),
    window=st.sampled_from([0, 1, 3]),
    context_tokens=st.sampled_from([1, 30, 10_000]),
    layers=st.integers(1, 3),
    copy=st.booleans(),
    pre_norm=st.booleans(),
)
def test_the_exact_path_equals_the_loop_in_loss_and_gradient(pairs, **changes):
    model = make_model(**changes)
    batch = Batch.from_pairs(pairs)
    expected = loss_and_gradient(model, Reencoder.loss_parts(model, batch))
    torch.testing.assert_close(
        loss_and_gradient(model, model.loss_parts(batch)), expected, rtol=1e-9, atol=1e-9
    )


def test_every_prefix_has_an_expected_weight_of_one():
    probabilities = torch.tensor([0.5, 0.05, 0.25, 0.2]).double()
    totals = torch.zeros(4).double()
    for offset in (torch.arange(200) + 0.5) / 200:
        totals.index_add_(0, *draw_prefixes(probabilities, 3, offset.item()))
    torch.testing.assert_close(totals / 200, torch.ones(4).double())


@pytest.mark.parametrize("focus", [0, 0.8])
def test_the_sampled_gradient_averages_to_the_exact_one(focus, monkeypatch):
    model = make_model(prefix_share=0.4, focus=focus)
    batch = Batch.from_pairs(PAIRS)
    exact = loss_and_gradient(model, model.eval().loss_parts(batch))
    history = 20 * torch.rand(10, 2)
    estimates = []
    for offset in (torch.arange(150) + 0.5) / 150:  # integrate over the one random number
        monkeypatch.setattr(torch, "rand", lambda _, offset=offset: offset)
        model.difficulty.totals.copy_(history)
        estimates.append(loss_and_gradient(model, model.train().loss_parts(batch)))
    assert (estimates[0] - exact).norm() > 0.1 * exact.norm()
    assert (torch.stack(estimates).mean(0) - exact).norm() < 0.01 * exact.norm()


def test_sampling_leans_towards_words_with_a_high_loss():
    difficulty = make_model().difficulty
    difficulty.observe(torch.tensor([4, 5] * 50), torch.tensor([0.0, 2.0] * 50))
    easy, hard = difficulty.probabilities(torch.tensor([4, 5]), focus=0.8)
    assert 0.1 <= easy < 0.25 and easy + hard == pytest.approx(1)


def test_memory_follows_the_budget_and_not_the_target_length():
    def peak(path, length, budget):
        model = make_model(context_tokens=budget)
        return peak_saved_megabytes(path(model, Batch.from_pairs([([4] * 20, [5] * length)] * 2)))

    assert peak(Dangle.loss_parts, 212, 1024) < 1.2 * peak(Dangle.loss_parts, 53, 1024)
    assert peak(Dangle.loss_parts, 53, 2048) > 1.5 * peak(Dangle.loss_parts, 53, 1024)
    assert peak(Reencoder.loss_parts, 53, 1024) > 4 * peak(Dangle.loss_parts, 53, 1024)
