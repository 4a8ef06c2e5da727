"""Greedy and beam search against enumeration, on a model whose state must follow its hypothesis."""

import itertools
from functools import partial

import pytest
import torch

from compgen.errors import UserError
from compgen.models.decoding import beam_hypotheses, beam_search, greedy_search
from compgen.models.vocabulary import END, PAD, START, UNKNOWN

WORDS = (UNKNOWN, 4, 5)


class Hashed:
    """The next word's distribution is a random function of the source and the whole prefix."""

    def __init__(self, seed):
        scores = 2 * torch.randn(997, 6, generator=torch.Generator().manual_seed(seed))
        self.table = scores.log_softmax(dim=1)

    def start(self, source):
        return [source[:, 0]]

    def step(self, state, prefix):
        code = (state[0] * 31 + prefix[:, -1]) % 997
        return self.table[code], [code]

    def log_probability(self, code, tokens):
        total = 0
        for previous, token in itertools.pairwise([START, *tokens]):
            code = (code * 31 + previous) % 997
            total += self.table[code, token].item()
        return total


def plain_beam(model, code, limit, beam):
    hypotheses = [()]
    while any(END not in tokens for tokens in hypotheses):
        longer = [tokens for tokens in hypotheses if END in tokens]
        for tokens in (tokens for tokens in hypotheses if END not in tokens):
            longer += [(*tokens, word) for word in ((END, *WORDS) if len(tokens) < limit else (END,))]
        hypotheses = sorted(longer, key=lambda tokens: -model.log_probability(code, tokens))[:beam]
    return list(max(hypotheses, key=lambda tokens: model.log_probability(code, tokens) / len(tokens))[:-1])


@pytest.mark.parametrize("seed", range(8))
def test_a_wide_beam_finds_the_best_of_all_outputs(seed):
    model = Hashed(seed)
    codes = [7, 8, 9]
    limits = [3, 1, 2]
    found = beam_search(model, torch.tensor(codes)[:, None], torch.tensor(limits), beam=40)
    for code, limit, output in zip(codes, limits, found, strict=True):
        outputs = [
            list(words) for length in range(limit + 1) for words in itertools.product(WORDS, repeat=length)
        ]
        assert output == max(
            outputs, key=lambda words: model.log_probability(code, [*words, END]) / (len(words) + 1)
        )


@pytest.mark.parametrize("beam", [1, 2, 3])
def test_a_narrow_beam_equals_the_plain_algorithm(beam):
    model = Hashed(0)
    source = torch.arange(4, 34)[:, None]
    limits = torch.arange(30) % 7 + 1
    expected = [plain_beam(model, int(code), limit, beam) for code, limit in zip(source, limits, strict=True)]
    assert beam_search(model, source, limits, beam) == expected
    assert beam > 1 or greedy_search(model, source, limits) == expected


def test_a_model_that_never_stops_is_stopped_and_writes_no_special_symbol():
    model = Hashed(0)
    model.table[:, END] = -torch.inf
    model.table[:, [PAD, START]] = 0
    outputs = greedy_search(model, torch.tensor([[4], [5]]), torch.tensor([5, 2]))
    assert [len(output) for output in outputs] == [5, 2]
    assert set(outputs[0] + outputs[1]) <= set(WORDS)


class BrokenOnce(Hashed):
    """Never stops by itself, and at one step gives NaN for some `words` in the last row."""

    def __init__(self, length, words):
        super().__init__(0)
        self.table[:, END] = -torch.inf
        self.length = length
        self.words = words

    def step(self, state, prefix):
        log_probs, state = super().step(state, prefix)
        if prefix.shape[1] == self.length:
            log_probs[-1, self.words] = torch.nan
        return log_probs, state


@pytest.mark.parametrize(
    "search", [greedy_search, partial(beam_search, beam=1), partial(beam_hypotheses, beam=3)]
)
@pytest.mark.parametrize("length", [1, 2, 4])
@pytest.mark.parametrize("words", [slice(None), 5], ids=["all words", "one word"])
def test_a_nan_at_any_step_of_any_row_is_an_error(search, length, words):
    with pytest.raises(UserError, match="NaN"):
        search(BrokenOnce(length, words), torch.tensor([[4], [5]]), torch.tensor([3, 3]))
