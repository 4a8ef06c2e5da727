"""DANGLE's shortcuts and its interval, against a version that encodes one vector at a time."""

import itertools

import pytest
import torch

from compgen.models.base import Batch
from compgen.models.dangle import Dangle, DangleSettings, all_prefixes
from compgen.models.reencoding import Reencoder, context_labels, loop_over_steps, make_contexts
from compgen.models.transformer import sinusoids
from compgen.models.vocabulary import START

PAIRS = [([4, 5, 6, 7, 5], [8, 5, 9, 9, 4, 10, 8, 6]), ([6], [7]), ([9, 4, 4], [4, 11, 5, 6, 7])]
BATCH = Batch.from_pairs(PAIRS)


def make(**changes):
    torch.manual_seed(0)
    sizes = {
        "width": 12,
        "hidden": 10,
        "heads": 3,
        "layers": 3,
        "max_distance": 2,
        "copy": True,
        "context_tokens": 30,
    }
    model = Dangle(DangleSettings(**sizes | changes), 12).double().eval()
    for weight in model.parameters():
        weight.data += 0.2 * torch.randn_like(weight)
    return model


def slowly(model, source, history):
    """The prediction after `history`: the plain encoder at the last origin, then one vector at a time."""
    settings, encoder, step = model.settings, model.encoder, len(history) - 1
    origin = step - step % settings.interval if settings.interval else 0
    limit, window, absolute = settings.max_distance, settings.window or 99, settings.positions == "absolute"
    source = torch.tensor([source])
    contexts = make_contexts(source, torch.tensor([history[: origin + 1]]), settings.window)
    if step == origin:
        return Reencoder.next_token(model, contexts)[0]
    states = encoder._first_states(
        model.embeddings(contexts.tokens[:, :-1], contexts.is_target[:, :-1]), contexts
    )
    inputs, count = [], source.shape[1]
    for layer in encoder.layers:
        inputs.append(
            (states[0, :count], dict(zip(range(origin, -1, -1), states[0, count:-1].flip(0), strict=False)))
        )
        states = layer(states, torch.ones_like(contexts.is_target[:, None]), context_labels(contexts, limit))

    def climb(vector, place, newest):
        for layer, (encoded, targets) in zip(encoder.layers, inputs, strict=True):
            seen = [other for other in targets if newest - window < other < place]
            labels = [4 * limit + 3] * count + [
                3 * limit + 1 + min(place - other, limit) for other in [*seen, place]
            ]
            keys, targets[place] = (
                torch.stack([*encoded, *(targets[other] for other in seen), vector]),
                vector,
            )
            everything, labels = torch.ones(1, 1, len(keys), dtype=torch.bool), torch.tensor([labels])
            vector = layer(keys[None], everything, labels, slice(-1, None))[0, 0]
        return encoder.norm(vector)

    def at(place):
        return absolute * sinusoids(torch.tensor(origin - place), settings.width)

    for place in range(origin + 1, step + 1):
        climb(
            model.embeddings(torch.tensor(history[place]), True) + encoder.types[1] + at(place), place, place
        )
    state = climb(encoder.placeholder + (at(step) - at(origin)), step + 1, step)
    return model.output(state[None, None], model.embeddings.tables()[-1], source, inputs[-1][0][None])[0, 0]


@pytest.mark.parametrize("interval", [1, 2, 3, 0])
@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"window": 1},
        {"window": 3, "positions": "absolute"},
        {"window": 4, "pre_norm": False, "layers": 2},
        {"layers": 1, "max_distance": 40},
    ],
    ids=str,
)
def test_training_and_decoding_equal_the_slow_version(interval, changes):
    model = make(interval=interval, **changes)
    rows, steps = (part.tolist() for part in all_prefixes(BATCH))
    expected = torch.stack(
        [
            slowly(model, PAIRS[row][0], [START, *PAIRS[row][1][:step]])
            for row, step in zip(rows, steps, strict=True)
        ]
    )
    losses = sum(model.loss_parts(BATCH)), -expected[range(len(rows)), BATCH.target[rows, steps]].sum()
    torch.testing.assert_close(*losses)
    torch.testing.assert_close(*(torch.autograd.grad(loss, list(model.parameters())) for loss in losses))
    state, decoded = model.start(BATCH.source), []
    history = BATCH.history.clamp(min=START)  # a search never puts padding in a live prefix
    for step in range(history.shape[1]):
        log_probs, state = model.step(state, history[:, : step + 1])
        decoded.append(log_probs)
    torch.testing.assert_close(torch.stack(decoded)[steps, rows], expected)


@pytest.mark.parametrize("interval", [1, 3, 0])
def test_any_list_of_predictions_gives_what_they_are_among_all(interval):
    model, (rows, steps) = make(interval=interval, window=3), all_prefixes(BATCH)
    every = model.predicting_states(BATCH, rows, steps)
    for chosen in ([5], [16, 2, 2, 7, 0], [8, 12]):
        torch.testing.assert_close(model.predicting_states(BATCH, rows[chosen], steps[chosen]), every[chosen])


def test_an_interval_of_one_is_the_plain_model():
    model = make(window=3)
    torch.testing.assert_close(
        sum(model.loss_parts(BATCH)), model.losses(loop_over_steps(model, BATCH), BATCH.target).sum()
    )


def test_an_interval_beyond_the_target_is_never():
    losses = [sum(make(interval=interval).loss_parts(BATCH)) for interval in (0, 9, 10**12, 8)]
    assert losses[0] == losses[1] == losses[2] != losses[3]


@pytest.mark.parametrize(("interval", "moves_at"), [(0, []), (2, [2, 4, 6, 8]), (3, [3, 6])])
def test_the_source_moves_only_at_origins(interval, moves_at):
    model, encodings = make(interval=interval), []
    state = model.start(BATCH.source[:1])
    for step in range(9):
        _, state = model.step(state, BATCH.history[:1, : step + 1])
        encodings.append(state[1])
    assert [
        step for step, pair in enumerate(itertools.pairwise(encodings), 1) if not torch.allclose(*pair)
    ] == moves_at
