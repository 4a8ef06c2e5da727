"""Shapes, errors, threads and costs of `SeparablePermutations`, and the scorer."""

import copy
import math
import pickle
import subprocess
import sys

import pytest
import torch
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode

from compgen.models.scorer import RuleScorer, rule_masks
from compgen.performance.dangle import peak_saved_megabytes
from compgen.permutations import SeparablePermutations, Tree, pack
from compgen.permutations.packing import fenceposts, split_count
from compgen.permutations.reference import score_each_rule
from compgen.permutations.trees import all_trees

BACKENDS = ["numba", "torch"]


def table(batch=2, length=4):
    torch.manual_seed(0)
    return torch.randn(batch, *[length + 1] * 3, 2)


def changed(index, value):
    scores = table()
    scores[index] = value
    return scores


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    ("scores", "lengths", "message"),
    [
        (torch.zeros(5, 5, 5, 2), None, "shape"),
        (torch.zeros(2, 5, 5, 4, 2), None, "shape"),
        (torch.zeros(2, 5, 5, 5, 3), None, "shape"),
        (torch.zeros(0, 5, 5, 5, 2), None, "at least 1"),
        (torch.zeros(2, 1, 1, 1, 2), None, "at least 1"),
        (torch.zeros(2, 11, 2), None, "no sentence has 11 splits"),
        (torch.zeros(1).expand(1, 258, 258, 258, 2), None, "257 tokens and the limit is 256"),
        (table(), [4], r"shape \(2,\)"),
        (table(), [4, 0], r"lengths\[1\] is 0"),
        (table(), [5, 4], r"lengths\[0\] is 5"),
        (table(), [4.0, 2.5], "whole numbers"),
        (changed((1, 1, 2, 4, 0), math.nan), None, r"\[1, 1, 2, 4, 0\] is NaN"),
        (changed((0, 0, 1, 2, 1), math.inf), None, r"\[0, 0, 1, 2, 1\] is \+inf"),
        (changed((1, 0, slice(None), 4), -math.inf), None, "sentence 1 has no tree left"),
        (torch.full((1, 5, 5, 5, 2), 3e38), None, "overflow"),
        (torch.zeros(2, 0, 5, 5, 5, 2), None, "at least 1"),
        (table()[None], [4, 4], r"shape \(1, 2\)"),
        (table()[None], [[4, 0]], r"lengths\[0, 1\] is 0"),
        (changed((1, 1, 2, 4, 0), math.nan)[None], None, r"\[0, 1, 1, 2, 4, 0\] is NaN"),
    ],
)
def test_bad_input_is_named(scores, lengths, message, backend):
    with pytest.raises(ValueError, match=message):
        SeparablePermutations(scores, lengths, backend=backend)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda _: SeparablePermutations(table().long()), TypeError, "floating-point"),
        (lambda _: SeparablePermutations(table(), backend="jax"), ValueError, "unknown backend"),
        (lambda made: made.rsample(temperature=0), ValueError, "temperature"),
        (lambda made: made.rsample(noise="raw"), ValueError, "ancestral or scores"),
        (lambda made: made.rsample(0.5), ValueError, "sample_shape"),
        (lambda made: made.log_prob(torch.eye(5)), ValueError, "shape"),
        (lambda made: made.log_prob(made.marginals), ValueError, "not a permutation matrix"),
        (lambda made: made.entropy(), NotImplementedError, "tree_entropy"),
        (lambda made: made.topk(0), ValueError, "from 1 to 1,000, not 0"),
        (lambda made: made.topk(1001), ValueError, "from 1 to 1,000"),
        (lambda made: made.tree_kl(made.scores), TypeError, "another SeparablePermutations"),
        (lambda made: made.tree_kl(SeparablePermutations(table(3))), ValueError, "same batch"),
        (lambda made: made.tree_kl(SeparablePermutations(table(), [4, 3])), ValueError, "same lengths"),
        (lambda made: made.expand((3,)), ValueError, "cannot expand"),
    ],
)
def test_a_bad_call_is_named(call, error, message):
    with pytest.raises(error, match=message):
        call(SeparablePermutations(table()))


@pytest.mark.parametrize("options", [{}, {"validate_args": None}])
def test_values_are_checked_even_if_pytorch_has_turned_its_default_off(options):
    scores = changed((1, 1, 2, 4, 0), math.nan)
    torch.distributions.Distribution.set_default_validate_args(False)  # as `torch.compile` does
    try:
        with pytest.raises(ValueError, match="is NaN"):
            SeparablePermutations(scores, **options)
        with pytest.raises(ValueError, match="not a permutation matrix"):
            SeparablePermutations(table(), **options).log_prob(torch.ones(4, 4))
    finally:
        torch.distributions.Distribution.set_default_validate_args(True)
    assert SeparablePermutations(scores, validate_args=False).log_partition.isnan().tolist() == [False, True]


@pytest.mark.parametrize("shape", [(), (3,), (2, 3), (0,)])
def test_it_has_the_shapes_of_a_torch_distribution(shape):
    made = SeparablePermutations(table().requires_grad_(), [4, 2])
    assert isinstance(made, torch.distributions.Distribution)
    assert (made.batch_shape, made.event_shape) == ((2,), (4, 4))
    samples = made.sample(shape)
    assert samples.shape == made.rsample(shape).shape == (*shape, 2, 4, 4) and not samples.requires_grad
    assert made.log_prob(samples).shape == (*shape, 2) and made.log_prob(samples).isfinite().all()


def test_one_sentence_expands_to_a_batch():
    made = SeparablePermutations(table(1), [3])
    assert_close(made.expand((5,)).marginals, made.marginals.expand(5, 4, 4))


@pytest.mark.parametrize("leans_left", [False, True])
def test_the_deepest_tree_prints_compares_copies_and_pickles(leans_left):
    tree = Tree()
    for level in range(255):
        tree = Tree((tree, Tree()) if leans_left else (Tree(), tree), level % 3 == 0)
    assert tree.size == 256 and repr(tree).count("inverted=True") == 85 and tree != Tree(tree.children, True)
    for twin in copy.deepcopy(tree), pickle.loads(pickle.dumps(tree)):
        assert twin is not tree and twin == tree and hash(twin) == hash(tree) and twin.order() == tree.order()


def test_a_tree_prints_as_the_call_that_makes_it():
    assert all(eval(repr(tree)).labelled("abcd") == tree.labelled("abcd") for tree in all_trees(4))


@pytest.mark.parametrize("backend", BACKENDS)
def test_each_query_has_a_backward_pass_of_its_own(backend):
    scores = table().requires_grad_()
    made = SeparablePermutations(scores, backend=backend)
    loss = made.marginals.square().sum()
    first, second = (torch.autograd.grad(loss, scores, retain_graph=True)[0] for _ in range(2))
    assert torch.equal(first, second) and first.any()


def test_the_torch_back_end_never_reads_a_value():
    """Meta tensors hold no values, so anything that would make a GPU wait fails on them."""
    scorer = RuleScorer(4, 4, 4).to("meta")
    lengths = torch.tensor([6, 2], device="meta")
    made = SeparablePermutations(scorer(torch.empty(2, 6, 4, device="meta"), lengths), lengths, False)
    queries = [made.marginals, made.log_partition, made.rsample((2,)), made.tree_entropy, made.rule_marginals]
    queries += [made.argmax, made.greedy, made.log_prob(made.sample()), *made.topk(3), made.tree_kl(made)]
    sum(query.sum() for query in queries).backward()
    assert made.backend == "torch" and scorer.last.weight.grad.is_meta


def test_the_torch_back_end_makes_a_linear_number_of_calls():
    class Counting(TorchDispatchMode):
        calls = 0

        def __torch_dispatch__(self, function, types, arguments=(), options=None):
            self.calls += 1
            return function(*arguments, **(options or {}))

    def calls(length):
        scores = table(1, length).requires_grad_()
        with Counting() as counter:
            SeparablePermutations(scores, backend="torch").marginals.sum().backward()
        return counter.calls

    assert calls(32) < 2.2 * calls(16)


@pytest.mark.parametrize("backend", BACKENDS)
def test_the_backward_pass_keeps_a_cubic_amount(backend):
    def held(length):
        scores = table(1, length).requires_grad_()
        return peak_saved_megabytes(
            SeparablePermutations(one, backend=backend).marginals.sum() for one in [scores]
        )

    assert 6 < held(40) / held(20) < 8.5


THREADS = """
import os, threading, torch
import scipy.linalg  # Numba imports it later, and its BLAS starts idle threads of its own
from concurrent.futures import ThreadPoolExecutor
import numba, sys
platform, sys.platform = sys.platform, sys.argv[1]
import compgen.permutations.kernels
sys.platform = platform
from compgen.permutations import SeparablePermutations
scores = torch.randn(20, 9, 9, 9, 2)
torch.set_num_threads(1)
count = lambda: len(os.listdir("/proc/self/task")) if os.path.isdir("/proc/self/task") else 0
before, alone = count(), SeparablePermutations(scores).marginals
assert count() == before and torch.get_num_threads() == 1
torch.set_num_threads(2)
assert torch.equal(SeparablePermutations(scores).marginals, alone) and torch.get_num_threads() == 2
with ThreadPoolExecutor(3) as pool:
    assert all(pool.map(lambda _: torch.equal(SeparablePermutations(scores).marginals, alone), range(9)))
assert sys.argv[1] != "darwin" or numba.threading_layer() == "workqueue"
"""


@pytest.mark.parametrize("platform", ["linux", "darwin"])
def test_threads_follow_torch_and_change_no_bit(monkeypatch, platform):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    finished = subprocess.run(
        [sys.executable, "-c", THREADS, platform], capture_output=True, text=True, check=False
    )
    assert finished.returncode == 0, finished.stderr


@pytest.mark.parametrize("spans", ["lstm", "sum"])
@pytest.mark.parametrize("backend", BACKENDS)
def test_the_scorer_equals_an_mlp_on_each_rule_of_each_sentence(backend, spans):
    torch.manual_seed(0)
    scorer = RuleScorer(5, 6, 11, spans=spans, backend=backend).double()
    vectors = torch.randn(3, 7, 5).double().requires_grad_()
    lengths = [7, 1, 4]
    packed = scorer(vectors, lengths)
    found = []
    wanted = []
    assert packed.shape == (3, split_count(7), 2)
    for row, length in enumerate(lengths):
        found.append(packed[row, fenceposts(7)[2] <= length])
        posts = scorer.fencepost_vectors(vectors[None, row, :length], torch.tensor([length]))
        wanted.append(pack(score_each_rule(posts, lambda pair: scorer.last(scorer.first(pair).relu())))[0])
    results = [torch.cat(found), torch.cat(wanted)]
    inputs = [vectors, *scorer.parameters()]
    assert_close(*results)
    direction = torch.randn_like(results[0])
    assert_close(*(torch.autograd.grad(result, inputs, direction) for result in results))


@pytest.mark.parametrize("backend", BACKENDS)
def test_rule_dropout_equals_a_mask_on_each_rule(backend):
    scorer = RuleScorer(5, hidden=40, spans="sum", backend=backend, rule_dropout=0.25).double()
    vectors = torch.randn(3, 7, 5).double().requires_grad_()
    torch.manual_seed(0)
    strip, windows = rule_masks(torch.zeros(3, 3, 8, 40).double(), 0.25)
    masks = strip[windows[:, :, None] + torch.arange(40)]
    assert masks.unique().tolist() == [0, 4 / 3] and abs(masks.mean() - 1) < 0.05
    assert len(masks.flatten(0, 1).unique(dim=0)) > 160  # of 168
    start, middle, end = scorer.fencepost_vectors(vectors, None)[:, fenceposts(7)].unbind(1)
    hidden = scorer.first(torch.cat([middle - start, end - middle], dim=2)).relu()
    torch.manual_seed(0)
    results = [scorer(vectors), scorer.last(hidden * masks)]
    inputs = [vectors, *scorer.parameters()]
    assert_close(*results)
    direction = torch.randn_like(results[0])
    assert_close(*(torch.autograd.grad(result, inputs, direction) for result in results))
    assert_close(scorer.eval()(vectors), scorer.last(hidden))


def test_a_span_vector_is_a_difference_of_lstm_states():
    scorer = RuleScorer(3, 8, 4)
    vectors = torch.randn(1, 5, 3)
    framed = torch.cat([scorer.boundaries[:1], vectors[0], scorer.boundaries[1:]])  # token t is at t + 1
    rightward = scorer.encoder.rightward(framed)[0]
    leftward = scorer.encoder.leftward(framed.flip(0))[0].flip(0)
    posts = scorer.fencepost_vectors(vectors, torch.tensor([5]))[0]
    assert_close(posts[4] - posts[1], torch.cat([rightward[4] - rightward[1], leftward[2] - leftward[5]]))


@pytest.mark.parametrize("backend", BACKENDS)
def test_the_scorer_keeps_no_vector_for_each_rule(backend):
    scorer = RuleScorer(8, 8, 256, backend=backend)
    vectors = torch.randn(2, 40, 8)
    one_for_each_rule = 2 * split_count(40) * 256 * 4 / 1e6
    assert peak_saved_megabytes(scorer(one).sum() for one in [vectors]) < one_for_each_rule / 10


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: RuleScorer(4)(torch.zeros(2, 3, 5)), "shape"),
        (lambda: RuleScorer(4)(torch.zeros(2, 3, 4), [3, 4]), r"lengths\[1\] is 4"),
        (lambda: RuleScorer(4)(torch.zeros(1, 300, 4)), "limit is 256"),
        (lambda: RuleScorer(4, width=5), "even"),
        (lambda: RuleScorer(4, spans="mean"), "lstm or sum"),
    ],
)
def test_the_scorer_names_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()
