"""The sum over monotone alignments, against a list of them."""

import itertools
import math

import pytest
import torch
from torch.testing import assert_close

from compgen.models.alignments import monotone_log_likelihood
from compgen.models.remoto import log_likelihood

SOURCES = [5, 1, 3, 5, 2, 4]
TARGETS = [4, 3, 1, 2, 4, 4]


def listed(words, logits, slots, tokens):
    """One row's probability. It multiplies probabilities, so an infinite score needs no care."""
    total = 0 * words[0, 0].exp()
    for path in itertools.combinations_with_replacement(range(slots), tokens - 1):
        probability = 1
        for token, (first, slot) in enumerate(itertools.pairwise([0, *path, slots - 1])):
            shifts = torch.sigmoid(-logits[token, first:slot]).prod()
            emits = logits[token, slot].sigmoid() if slot < slots - 1 else 1
            probability = probability * shifts * emits * words[token, slot].exp()
        total = total + probability
    return total


def tables(forbidden, dtype=torch.double):
    """Random words and logits (row, token, slot), with a share `forbidden` of each kind of infinity."""
    torch.manual_seed(0)
    words, logits = torch.randn(2, 6, 4, 5, dtype=torch.double)
    for table, value in (words, -math.inf), (logits, -math.inf), (logits, math.inf):
        table[torch.rand(table.shape) < forbidden] = value
    return words.to(dtype).requires_grad_(), logits.to(dtype).requires_grad_()


@pytest.mark.parametrize("dtype", [torch.float, torch.double])
@pytest.mark.parametrize("forbidden", [0, 0.1, 0.25])
def test_it_and_its_gradients_equal_enumeration_whatever_the_padding(forbidden, dtype):
    inputs = tables(forbidden, dtype)
    wanted = torch.stack([listed(*row) for row in zip(*inputs, SOURCES, TARGETS, strict=True)])
    real = torch.zeros(6, 4, 5, dtype=torch.bool)
    for row, slots, tokens in zip(real, SOURCES, TARGETS, strict=True):
        row[:tokens, :slots] = True
    found = monotone_log_likelihood(*(table.where(real, math.nan) for table in inputs), SOURCES, TARGETS)
    assert_close(found, wanted.log(), atol=1e-5, rtol=1e-5)
    assert found.isfinite().any() and (forbidden < 0.25 or found.isneginf().any())
    found_gradients = torch.autograd.grad(found.sum(), inputs)
    wanted_gradients = torch.autograd.grad(wanted[wanted > 0].log().sum(), inputs)
    assert_close(found_gradients, wanted_gradients, atol=1e-5, rtol=1e-5)


@pytest.mark.parametrize("forbidden", [0, 0.1])
def test_the_chapters_version_agrees_and_has_no_nan_either(forbidden):
    inputs = tables(forbidden)
    found = log_likelihood(*inputs, torch.tensor(SOURCES) - 1, torch.tensor(TARGETS))
    assert_close(found.exp(), monotone_log_likelihood(*inputs, SOURCES, TARGETS).exp())
    assert all(gradient.isfinite().all() for gradient in torch.autograd.grad(found.sum(), inputs))


@pytest.mark.parametrize(
    ("shape", "lengths", "message"),
    [
        ((2, 3, 5), {}, "one shape"),
        ((2, 3, 4), {"source_lengths": [4, 5]}, r"source_lengths\[1\] is 5"),
        ((2, 3, 4), {"target_lengths": [0, 3]}, r"target_lengths\[0\] is 0"),
        ((2, 3, 4), {"target_lengths": [3]}, r"target_lengths must have the shape \(2,\)"),
    ],
)
def test_bad_input_is_named(shape, lengths, message):
    with pytest.raises(ValueError, match=message):
        monotone_log_likelihood(torch.zeros(2, 3, 4), torch.zeros(shape), **lengths)
