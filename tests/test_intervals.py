"""DANGLE's shortcuts and its interval, against a version that encodes one vector at a time."""

import itertools

import pytest
import torch

from compgen.experiments.recipes import plain_settings
from compgen.models.attention import sinusoids
from compgen.models.base import Batch
from compgen.models.dangle import Dangle, DangleSettings, all_prefixes
from compgen.models.reencoding import Reencoder, context_labels, loop_over_steps, make_contexts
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
    model = Dangle(DangleSettings(**plain_settings("dangle") | sizes | changes), 12).double().eval()
    for weight in model.parameters():
        weight.data += 0.2 * torch.randn_like(weight)
    return model


def slowly(model, source, history):
    """The prediction after `history`: the plain encoder at the last origin, then one vector at a time."""
    settings = model.settings
    encoder = model.encoder
    limit = settings.max_distance
    window = settings.window or len(history)
    step = len(history) - 1
    origin = step - step % settings.interval if settings.interval else 0
    source = torch.tensor([source])
    source_length = source.shape[1]
    contexts = make_contexts(source, torch.tensor([history[: origin + 1]]), settings.window)
    if step == origin:
        return Reencoder.next_token(model, contexts)[0]

    vectors = model.embeddings(contexts.tokens[:, :-1], contexts.is_target[:, :-1])
    states = encoder.first_states(vectors, contexts)
    source_inputs = []  # of each layer
    target_inputs = []  # of each layer, by place in the history
    for layer in encoder.layers:
        newest_first = states[0, source_length:-1].flip(0)
        source_inputs.append(states[0, :source_length])
        target_inputs.append({origin - age: state for age, state in enumerate(newest_first)})
        states = layer(states, torch.ones_like(contexts.is_target[:, None]), context_labels(contexts, limit))

    def climb(vector, place, newest):
        """Take one more vector through the layers. Its window ends at the place `newest`."""
        for layer, encoded, targets in zip(encoder.layers, source_inputs, target_inputs, strict=True):
            seen = [other for other in targets if newest - window < other < place]
            labels = [4 * limit + 3] * source_length
            labels += [3 * limit + 1 + min(place - other, limit) for other in [*seen, place]]
            keys = torch.stack([*encoded, *(targets[other] for other in seen), vector])
            targets[place] = vector
            everything = torch.ones(1, 1, len(keys), dtype=torch.bool)
            vector = layer(keys[None], everything, torch.tensor([labels]), slice(-1, None))[0, 0]
        return encoder.norm(vector)

    def position(place):
        if settings.positions == "relative":
            return 0
        return sinusoids(torch.tensor(origin - place), settings.width)

    for place in range(origin + 1, step + 1):
        word = model.embeddings(torch.tensor(history[place]), True)
        climb(word + encoder.types[1] + position(place), place, place)
    state = climb(encoder.placeholder + (position(step) - position(origin)), step + 1, step)
    return model.output(state[None, None], model.embeddings.tables()[-1], source, source_inputs[-1][None])[
        0, 0
    ]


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
    expected_loss = -expected[range(len(rows)), BATCH.target[rows, steps]].sum()
    losses = [sum(model.loss_parts(BATCH)), expected_loss]
    torch.testing.assert_close(*losses)
    torch.testing.assert_close(*(torch.autograd.grad(loss, list(model.parameters())) for loss in losses))
    state = model.start(BATCH.source)
    decoded = []
    history = BATCH.history.clamp(min=START)  # a search never puts padding in a live prefix
    for step in range(history.shape[1]):
        log_probs, state = model.step(state, history[:, : step + 1])
        decoded.append(log_probs)
    torch.testing.assert_close(torch.stack(decoded)[steps, rows], expected)


@pytest.mark.parametrize("interval", [1, 3, 0])
def test_any_list_of_predictions_gives_what_they_are_among_all(interval):
    model = make(interval=interval, window=3)
    rows, steps = all_prefixes(BATCH)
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
    model = make(interval=interval)
    encodings = []
    state = model.start(BATCH.source[:1])
    for step in range(9):
        _, state = model.step(state, BATCH.history[:1, : step + 1])
        encodings.append(state[1])
    assert [
        step for step, pair in enumerate(itertools.pairwise(encodings), 1) if not torch.allclose(*pair)
    ] == moves_at
