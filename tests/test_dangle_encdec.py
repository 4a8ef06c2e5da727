"""Encoder-decoder DANGLE against the method as stated: one row and one step at a time, with no cache."""

import pytest
import torch

from compgen.experiments.recipes import recipe_settings
from compgen.experiments.settings import Recipe
from compgen.models.attention import sinusoids
from compgen.models.base import Batch
from compgen.models.dangle_encdec import EncoderDecoderDangle, EncoderDecoderSettings
from compgen.models.reencoding import make_contexts
from compgen.models.vocabulary import END, START

PAIRS = [([4, 5, 6, 7, 8], [9, 10, 4, 11, 5, 6, 7]), ([6], [6]), ([8, 4, 4], [10, 10, 9, 8])]


def make(**settings):
    torch.manual_seed(0)
    sizes = {"width": 8, "hidden": 12, "heads": 2, "max_distance": 2, "pre_norm": False}
    model = EncoderDecoderDangle(EncoderDecoderSettings(**sizes | settings), 12).double().eval()
    for weight in model.parameters():
        weight.data += 0.2 * torch.randn_like(weight)
    return model


def plain_loss(model, source, target):
    source = torch.tensor([source])
    history = torch.tensor([[START, *target]])
    loss = 0
    everywhere = torch.ones(1, 1, source.shape[1], dtype=torch.bool)
    for step, token in enumerate([*target, END]):
        origin = step // model.settings.interval * model.settings.interval
        contexts = make_contexts(source, history[:, : origin + 1], model.settings.window)
        vectors = model.embeddings(contexts.tokens[:, :-1], contexts.is_target[:, :-1])
        informed = model.encoder.informed(vectors, contexts)[0][:, : source.shape[1]]
        encoded = model.encoder.upper(informed, everywhere)
        prefix = model.embeddings(history[:, : step + 1], True)
        if model.settings.positions == "absolute":
            prefix = prefix + sinusoids(torch.arange(origin, origin - step - 1, -1), 8)
        states, _ = model.decoder(prefix, model.decoder.start(encoded), everywhere)
        loss -= (states[0, -1] @ model.embeddings.tables()[-1].T).log_softmax(0)[token]
    return loss


@pytest.mark.parametrize("positions", ["relative", "absolute"])
@pytest.mark.parametrize(
    ("interval", "budget", "window"), [(1, 2048, 0), (1, 1, 2), (2, 30, 0), (3, 2048, 2), (50, 30, 0)]
)
def test_loss_gradient_and_steps_are_the_plain_ones(positions, interval, budget, window):
    model = make(positions=positions, interval=interval, context_tokens=budget, window=window)
    batch = Batch.from_pairs(PAIRS)
    plain = sum(plain_loss(model, *pair) for pair in PAIRS)
    fast = sum(model.loss_parts(batch))
    torch.testing.assert_close(fast, plain)
    torch.testing.assert_close(
        *(torch.autograd.grad(loss, list(model.parameters())) for loss in (fast, plain))
    )
    state = model.start(batch.source)
    stepped = 0
    for step, targets in enumerate(batch.target.T):
        log_probs, state = model.step(state, batch.history[:, : step + 1])
        stepped -= (log_probs[range(3), targets] * (step < batch.target_lengths)).sum()
    torch.testing.assert_close(stepped, plain)


@pytest.mark.parametrize(("interval", "passes"), [(1, 8), (3, 3), (8, 1)])
def test_the_encoder_runs_once_for_every_interval(interval, passes):
    model = make(interval=interval)
    batch = Batch.from_pairs(PAIRS[:1])
    rows = []
    model.encoder.register_forward_hook(lambda module, inputs, output: rows.append(len(output)))
    list(model.loss_parts(batch))
    state = model.start(batch.source)
    for step in range(8):
        _, state = model.step(state, batch.history[:, : step + 1])
    assert rows == [passes] + [1] * passes


@pytest.mark.parametrize(("task", "scale"), [("cognition", "paper"), ("cognition/small", "laptop")])
@pytest.mark.parametrize("suffix", ["", "-abs"])
def test_it_is_as_large_as_its_baseline_and_trained_alike(task, scale, suffix):
    dangle, baseline = (
        Recipe.from_settings(name + suffix, recipe_settings(task, name + suffix, scale))
        for name in ("dangle-encdec", "transformer")
    )
    assert baseline.differences(dangle).keys() <= {"layers"}
    with torch.device("meta"):
        sizes = [
            sum(map(torch.numel, recipe.build_model(7512).parameters())) for recipe in (dangle, baseline)
        ]
    assert sizes[0] == pytest.approx(sizes[1], rel=0.07)
