"""One set of laws for the plain recursions and both back ends, against enumeration."""

import itertools
import math
from functools import partial

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as some
from permutation_oracles import Enumeration, Plain
from torch.testing import assert_close

from compgen.permutations import SeparablePermutations, pack, permutation_matrix, recognize, unpack
from compgen.permutations.choices import perturb_and_viterbi
from compgen.permutations.reference import spans

FAST = {name: partial(SeparablePermutations, backend=name) for name in ("numba", "torch")}
ALL = {"reference": Plain, **FAST}
LENGTHS = [6, 1, 2, 5, 3, 6, 4, 1, 5, 2]  # more than one group of lanes
PLAIN_QUERIES = ["log_partition", "marginals", "argmax"]
FAST_QUERIES = ["tree_entropy", "rule_marginals"]
CASES = [*itertools.product(ALL, PLAIN_QUERIES), *itertools.product(FAST, FAST_QUERIES)]


@pytest.fixture(params=ALL)
def make(request):
    return ALL[request.param]


@pytest.fixture(params=FAST)
def fast(request):
    return FAST[request.param]


def table(batch, length, seed=0, dtype=torch.double):
    torch.manual_seed(seed)
    return torch.randn(batch, *[length + 1] * 3, 2, dtype=dtype)


def valid_rules(lengths):
    start, middle, end = torch.meshgrid([torch.arange(max(lengths) + 1)] * 3, indexing="ij")
    return ((start < middle) & (middle < end) & (end <= torch.tensor(lengths).view(-1, 1, 1, 1)))[..., None]


def masked(scores, seed=0):
    """About half of the rules forbidden, which leaves some spans with no tree. One tree always survives."""
    forbidden = torch.rand(scores.shape, generator=torch.Generator().manual_seed(seed)) < 0.5
    for end in range(2, scores.shape[1]):
        forbidden[:, 0, end - 1, end, end % 2] = False
    return scores.masked_fill(forbidden, -math.inf)


KINDS = {
    "ordinary": lambda scores: scores,
    "masked": masked,
    "large": lambda scores: 1e4 * scores,
    "junk outside": lambda scores: scores.where(valid_rules(LENGTHS), torch.tensor([math.nan, math.inf])),
}


def enumerate_query(scores, lengths, query):
    return torch.stack([getattr(Enumeration(*row), query) for row in zip(scores, lengths, strict=True)])


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("name", "query"), CASES)
def test_a_query_and_its_gradient_equal_enumeration(name, query, kind):
    scores = KINDS[kind](table(len(LENGTHS), 6)).requires_grad_()
    found = getattr(ALL[name](scores, LENGTHS), query)
    wanted = enumerate_query(scores, LENGTHS, query)
    assert_close(found, wanted)
    if query != "argmax":
        direction = torch.randn_like(wanted)
        assert_close(*(torch.autograd.grad(value, scores, direction)[0] for value in (found, wanted)))


@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(
    some.lists(some.integers(1, 6), min_size=1, max_size=19),
    some.integers(0, 999),
    some.floats(0.1, 50),
    some.booleans(),
)
@pytest.mark.parametrize("name", ALL)
def test_any_batch_equals_enumeration(name, lengths, seed, scale, mask):
    scores = scale * table(len(lengths), max(lengths), seed)
    scores = masked(scores, seed) if mask else scores
    for query in PLAIN_QUERIES:
        assert_close(getattr(ALL[name](scores, lengths), query), enumerate_query(scores, lengths, query))


@pytest.mark.parametrize("kind", ["ordinary", "masked"])
def test_log_prob_sums_over_trees_with_the_right_gradient(fast, kind):
    scores = KINDS[kind](table(2, 5)).requires_grad_()
    lengths = [5, 4]
    orders = zip(itertools.permutations(range(5)), itertools.cycle(itertools.permutations(range(4))))
    matrices = torch.zeros(120, 2, 5, 5)
    for matrix, (long, short) in zip(matrices, orders, strict=True):
        matrix[0] = permutation_matrix(long)
        matrix[1, :4, :4] = permutation_matrix(short)
    listed = [Enumeration(*row) for row in zip(scores, lengths, strict=True)]
    wanted = torch.stack([listed[row].prob(pair[row]) for pair in matrices for row in range(2)]).view(120, 2)
    found = fast(scores, lengths).log_prob(matrices)
    assert_close(found, wanted.log())
    assert found[:, 0].isneginf().sum() >= 30
    direction = torch.randn_like(wanted)
    assert_close(*(torch.autograd.grad(value, scores, direction)[0] for value in (found.exp(), wanted)))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("k", [1, 7, 250])
def test_topk_lists_the_best_trees_and_then_nothing(fast, kind, k):
    scores = KINDS[kind](table(len(LENGTHS), 6)).requires_grad_()
    matrices, log_probs = fast(scores, LENGTHS).topk(k)
    assert matrices.shape == (k, len(LENGTHS), 6, 6) and log_probs.shape == (k, len(LENGTHS))
    for row, length in enumerate(LENGTHS):
        listed = Enumeration(scores[row], length)
        count = min(k, int(listed.tree_scores.isfinite().sum()))
        wanted, trees = (listed.tree_scores - listed.log_partition).topk(count)
        assert_close(log_probs[:count, row], wanted)
        assert torch.equal(matrices[:count, row], listed.matrices[trees])
        assert log_probs[count:, row].isneginf().all() and not matrices[count:, row].any()
        direction = torch.randn_like(wanted)
        values = log_probs[:count, row], wanted
        assert_close(*(torch.autograd.grad(value, scores, direction, True)[0] for value in values))


def test_topk_counts_each_of_equal_trees_once(fast, monkeypatch):
    monkeypatch.setattr("compgen.permutations.distribution.CHUNK_NUMBERS", 1)
    scores = torch.zeros_like(table(2, 5))
    matrices, log_probs = fast(scores, [5, 4]).topk(224)
    for row, length in enumerate([5, 4]):
        listed = Enumeration(scores[row], length).matrices
        assert sorted(matrices[log_probs[:, row].isfinite(), row].tolist()) == sorted(listed.tolist())


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("other", FAST)
def test_tree_kl_and_both_its_gradients_equal_enumeration(fast, other, kind):
    p, q = (KINDS[kind](table(len(LENGTHS), 6, seed)).requires_grad_() for seed in (0, 1))
    found = fast(p, LENGTHS).tree_kl(FAST[other](q, LENGTHS))
    wanted = []
    for row, length in enumerate(LENGTHS):
        first, second = (Enumeration(scores[row], length).tree_scores for scores in (p, q))
        first, second = (scores[first.isfinite()].log_softmax(0) for scores in (first, second))
        wanted.append((first.exp() * (first - second)).sum())
    assert_close(found, torch.stack(wanted))
    assert_close(*(torch.autograd.grad(value, [p, q]) for value in (found.sum(), sum(wanted))))


def test_tree_kl_is_infinite_just_where_q_forbids_a_tree_of_p(fast):
    scores = table(len(LENGTHS), 6)
    free = fast(scores, LENGTHS)
    limited = fast(masked(scores), LENGTHS)
    lost = [Enumeration(*row).tree_scores.isinf().any() for row in zip(masked(scores), LENGTHS, strict=True)]
    assert free.tree_kl(limited).isposinf().tolist() == lost and any(lost) and not all(lost)
    assert_close(limited.tree_kl(free), free.log_partition - limited.log_partition)


def test_several_batch_axes_equal_enumeration(fast):
    scores = table(10, 6).view(2, 1, 5, 7, 7, 7, 2)
    lengths = torch.tensor(LENGTHS).view(2, 1, 5)
    made = fast(scores, lengths.tolist())
    flat = fast(scores.flatten(0, 2), LENGTHS)
    for query in PLAIN_QUERIES + FAST_QUERIES:
        wanted = enumerate_query(flat.scores, LENGTHS, query)
        assert_close(getattr(made, query), wanted.unflatten(0, (2, 1, 5)))
    assert made.best_trees == [[flat.best_trees[:5]], [flat.best_trees[5:]]]
    assert_close(made.greedy.flatten(0, 2), flat.greedy)
    assert_close([part.flatten(1, 3) for part in made.topk(3)], list(flat.topk(3)))
    assert_close(made.tree_kl(fast(-scores, lengths)).flatten(), flat.tree_kl(fast(-flat.scores, LENGTHS)))
    samples = made.sample((4,))
    assert samples.shape == made.rsample((4,)).shape == (4, 2, 1, 5, 6, 6)
    assert_close(made.log_prob(samples), flat.log_prob(samples.flatten(1, 3)).view(4, 2, 1, 5))
    assert_close(made.expand((3, 2, 4, 5)).marginals, made.marginals.expand(3, 2, 4, 5, 6, 6))
    assert_close(fast(pack(flat.scores), LENGTHS).expand((2, 10)).marginals[1], flat.marginals)


def test_best_trees_are_the_best(fast):
    scores = table(len(LENGTHS), 6)
    listed = [Enumeration(*row) for row in zip(scores, LENGTHS, strict=True)]
    assert fast(scores, LENGTHS).best_trees == [row.trees[row.tree_scores.argmax()] for row in listed]


def test_long_sentences_equal_the_reference(fast):
    scores = table(3, 17).requires_grad_()
    lengths = [17, 9, 16]
    found = fast(scores, lengths)
    wanted = Plain(scores, lengths)
    for query in ("log_partition", "argmax", "greedy"):
        assert_close(getattr(found, query), getattr(wanted, query))
    assert not torch.equal(found.greedy, found.argmax)
    direction = torch.randn(3, 17, 17).double()
    results = (found.marginals, wanted.marginals)
    assert_close(*results)
    assert_close(*(torch.autograd.grad(value, scores, direction)[0] for value in results))


def test_gradcheck(make):
    def queries(packed):
        torch.manual_seed(0)
        distribution = make(unpack(packed), [4, 3])
        return (
            distribution.log_partition,
            distribution.marginals,
            distribution.rsample((2,), temperature=0.7, hard=False),
        )

    assert torch.autograd.gradcheck(queries, pack(table(2, 4)).requires_grad_())


@pytest.mark.parametrize("scale", [0, 1, 30, 1e6, 1e30])
def test_single_precision_marginals_are_doubly_stochastic(fast, scale):
    scores = (scale * table(3, 40, dtype=torch.float)).requires_grad_()
    lengths = torch.tensor([40, 1, 23])
    marginals = fast(scores, lengths).marginals
    exists = (torch.arange(40) < lengths[:, None]).float()
    for axis in (1, 2):
        assert_close(marginals.sum(axis), exists, atol=1e-4, rtol=0)
    assert (marginals >= 0).all()
    assert torch.autograd.grad(marginals, scores, torch.randn(3, 40, 40))[0].isfinite().all()


@pytest.mark.parametrize("method", ["sample", "rsample"])
@pytest.mark.parametrize("kind", ["ordinary", "masked"])
def test_sample_frequencies(make, method, kind):
    scores = KINDS[kind](table(2, 4)).requires_grad_()
    lengths = [4, 3]
    draws = 8000
    samples = getattr(make(scores, lengths), method)((draws,)).detach()
    for row, length in enumerate(lengths):
        listed = Enumeration(scores[row].detach(), length)
        total = 0
        for matrix in listed.matrices.unique(dim=0):
            chance = listed.prob(matrix)
            count = (samples[:, row] == matrix).all((1, 2)).sum()
            assert abs(count - draws * chance) <= 4.5 * (draws * chance * (1 - chance)).sqrt() + 1e-6
            total += count
        assert total == draws


@pytest.mark.parametrize("hard", [True, False])
def test_perturb_and_map_equals_the_reference_for_the_same_noise(fast, hard, monkeypatch):
    scores = table(1, 6).requires_grad_()
    uniform = torch.rand(35, 2, dtype=torch.double)
    parts = iter(uniform.split([end - start - 1 for start, end in spans(6)]))
    monkeypatch.setattr(torch, "rand", lambda *shape, **_: uniform[..., None].expand(shape).clone())
    monkeypatch.setattr(torch, "rand_like", lambda _: next(parts)[None])
    results = [kind(scores).rsample((1,), temperature=0.5, hard=hard) for kind in (fast, Plain)]
    assert_close(*results)
    direction = torch.randn_like(results[0])
    found, wanted = (torch.autograd.grad(result, scores, direction)[0] for result in results)
    assert_close(found, wanted)
    assert found.abs().max() > 1e-3


@pytest.mark.parametrize("hard", [True, False])
@pytest.mark.parametrize("kind", ["ordinary", "masked"])
def test_noise_on_the_scores_equals_enumeration_of_the_noisy_scores(fast, kind, hard, monkeypatch):
    scores = KINDS[kind](table(1, 6)).requires_grad_()
    uniform = torch.rand(1, 7, 7, 7, 2, dtype=torch.double)
    monkeypatch.setattr(torch, "rand", lambda *shape, **_: pack(uniform)[..., None].expand(shape).clone())
    monkeypatch.setattr(torch, "rand_like", lambda _: uniform)
    noisy = (scores - (-uniform.log()).log())[0]
    relaxed = Enumeration(noisy / 0.5, 6).marginals[None]
    direction = torch.randn(1, 6, 6).double()
    (gradient,) = torch.autograd.grad(relaxed, scores, direction)
    wanted = Enumeration(noisy, 6).argmax[None] if hard else relaxed
    plain = perturb_and_viterbi(scores.clamp(min=-1e9), 0.5, hard)
    for found in fast(scores).rsample((), 0.5, hard, noise="scores"), plain:
        assert_close(found, wanted)
        assert_close(torch.autograd.grad(found, scores, direction)[0], gradient)
    assert_close(fast(scores.detach()).rsample((), 0.5, hard, noise="scores"), wanted)


@pytest.mark.parametrize("extreme", [0.0, 1 - 2**-24])
def test_extreme_uniform_numbers_give_no_nan(make, extreme, monkeypatch):
    scores = masked(table(2, 5, dtype=torch.float)).requires_grad_()
    monkeypatch.setattr(torch, "rand", lambda *shape, **_: torch.full(shape, extreme))
    monkeypatch.setattr(torch, "rand_like", lambda like: torch.full_like(like, extreme))
    samples = make(scores).rsample((1,), temperature=1e-3)
    assert recognize(samples[0, 0].argmax(1).tolist())
    assert torch.autograd.grad(samples, scores, torch.randn(1, 2, 5, 5))[0].isfinite().all()


def test_a_batch_of_single_tokens(make):
    distribution = make(table(3, 1))
    ones = torch.ones(3, 1, 1).double()
    assert_close(distribution.log_partition, torch.zeros(3).double())
    for matrices in (
        distribution.marginals,
        distribution.argmax,
        distribution.greedy,
        distribution.rsample((1,))[0],
    ):
        assert_close(matrices, ones)


def test_single_tokens_have_a_zero_gradient_and_the_other_queries(fast):
    scores = table(3, 1).requires_grad_()
    distribution = fast(scores)
    zeros = [
        distribution.tree_entropy,
        distribution.log_prob(distribution.sample()),
        distribution.rule_marginals,
    ]
    assert not any(value.any() for value in zeros)
    (distribution.marginals + distribution.rsample()).sum().backward()
    assert not scores.grad.any()


def test_ties_give_one_permutation(make):
    assert_close(make(torch.zeros(1, 8, 8, 8, 2)).argmax[0], torch.eye(7))


@pytest.mark.parametrize("dtype", [torch.half, torch.bfloat16])
def test_half_precision_is_computed_in_single(fast, dtype):
    scores = (3000 * table(2, 25, dtype=torch.float)).to(dtype).requires_grad_()
    with torch.autocast("cpu", dtype):
        found = fast(scores)
        marginals = found.marginals
        sample = found.rsample()
    wanted = fast(scores.float())
    assert_close(marginals, wanted.marginals.to(dtype))
    assert_close(found.log_partition, wanted.log_partition)
    assert found.log_partition.min() > torch.finfo(torch.half).max
    assert torch.autograd.grad(marginals + sample, scores, torch.randn_like(sample))[0].isfinite().all()


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
@pytest.mark.parametrize("query", ["log_partition", "marginals", *FAST_QUERIES])
def test_a_query_without_gradients_does_not_spoil_a_later_one(fast, mode, query):
    scores = table(2, 5).requires_grad_()
    with mode():
        distribution = fast(scores, [5, 3])
        first = getattr(distribution, query)
    second = getattr(distribution, query)
    assert_close(first, enumerate_query(scores, [5, 3], query))
    wanted = getattr(fast(scores, [5, 3]), query)
    assert_close(*(torch.autograd.grad(value.square().sum(), scores)[0] for value in (second, wanted)))


def test_packed_and_strided_scores_give_the_same(fast):
    scores = table(3, 5)
    plain = fast(scores, [5, 2, 4])
    packed = fast(pack(scores), [5, 2, 4])
    strided = fast(
        scores.transpose(1, 3).contiguous().transpose(1, 3), torch.tensor([5, 2, 4], dtype=torch.uint8)
    )
    assert torch.equal(plain.marginals, packed.marginals) and torch.equal(plain.marginals, strided.marginals)
    assert torch.equal(pack(plain.rule_marginals), packed.rule_marginals)


def test_a_second_derivative_works_in_the_reference_and_raises_elsewhere(fast):
    packed = pack(table(1, 3)).requires_grad_()
    assert torch.autograd.gradgradcheck(lambda rules: Plain(unpack(rules)).marginals, packed)
    for query in ("marginals", "log_partition"):
        with pytest.raises(NotImplementedError, match="second derivative"):
            torch.autograd.grad(getattr(fast(packed), query).square().sum(), packed, create_graph=True)
