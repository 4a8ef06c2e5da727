"""`torch.compile`, `torch.func.grad` and `vmap` of every query, against plain calls and enumeration."""

import math

import pytest
import torch
from permutation_oracles import Enumeration
from torch.func import grad, jacrev, vmap
from torch.testing import assert_close

from compgen.permutations import SeparablePermutations, pack

pytestmark = pytest.mark.parametrize("backend", ["numba", "torch"])
LENGTHS = torch.tensor([[4, 1, 3], [2, 4, 4]])
SMOOTH = {
    "log_partition": lambda made: made.log_partition,
    "marginals": lambda made: made.marginals,
    "rule_marginals": lambda made: made.rule_marginals,
    "tree_entropy": lambda made: made.tree_entropy,
    "tree_kl": lambda made: made.tree_kl(SeparablePermutations(made.scores / 2, made.lengths)),
    "topk": lambda made: made.topk(3)[1].exp(),
    "log_prob": lambda made: made.log_prob(made.argmax),
}
QUERIES = SMOOTH | {"greedy": lambda made: made.greedy, "matrices": lambda made: made.topk(3)[0]}


@pytest.fixture
def scores():
    torch.manual_seed(0)
    scores = torch.randn(2, 3, 5, 5, 5, 2, dtype=torch.double)
    scores[:, :, 0, 1, 3, 1] = -math.inf
    scores[:, :, 2, 1] = math.nan
    return scores


@pytest.fixture(autouse=True)
def forget_compiled_graphs():
    torch.compiler.reset()


def gradient(function, scores, *others):
    scores = scores.clone().requires_grad_()
    return torch.autograd.grad(function(scores, *others), scores)[0]


@pytest.mark.parametrize("name", QUERIES)
def test_vmap_equals_a_loop(backend, name, scores):
    def query(scores, lengths):
        return QUERIES[name](SeparablePermutations(scores, lengths, backend=backend))

    assert_close(vmap(query)(scores, LENGTHS), torch.stack(list(map(query, scores, LENGTHS))))
    wanted = torch.stack([query(part, LENGTHS[0]) for part in scores])
    assert_close(vmap(query, (1, None))(scores.transpose(0, 1), LENGTHS[0]), wanted)
    wanted = torch.stack([query(pack(scores[0]), lengths) for lengths in LENGTHS])
    assert_close(vmap(query, (None, 0))(pack(scores[0]), LENGTHS), wanted)


@pytest.mark.parametrize("name", SMOOTH)
def test_grad_inside_and_outside_vmap_equals_autograd(backend, name, scores):
    def loss(scores, lengths):
        return SMOOTH[name](SeparablePermutations(scores, lengths, backend=backend)).sin().sum()

    wanted = gradient(loss, scores, LENGTHS)
    assert wanted.any()
    assert_close(grad(loss)(scores, LENGTHS), wanted)
    assert_close(vmap(grad(loss))(scores, LENGTHS), wanted)
    assert_close(gradient(lambda scores: vmap(loss)(scores, LENGTHS).sum(), scores), wanted)


def test_the_jacobian_equals_that_of_enumeration(backend, scores):
    found = jacrev(lambda table: SeparablePermutations(table[None], backend=backend).marginals[0])(
        scores[0, 0]
    )
    wanted = torch.autograd.functional.jacobian(lambda table: Enumeration(table, 4).marginals, scores[0, 0])
    assert_close(found, wanted)


def test_a_sample_keeps_its_gradient_under_vmap(backend, scores):
    def loss(scores):
        torch.manual_seed(1)
        return (SeparablePermutations(scores, backend=backend).rsample((2,)) * torch.eye(4)).sum()

    wanted = torch.stack([gradient(loss, part) for part in scores])
    assert wanted.any()
    assert_close(gradient(lambda scores: vmap(loss, randomness="same")(scores).sum(), scores), wanted)


def test_a_second_derivative_is_refused(backend, scores):
    first = grad(lambda scores: SeparablePermutations(scores, backend=backend).marginals.square().sum())
    with pytest.raises(NotImplementedError, match="second derivative"):
        grad(lambda scores: first(scores).square().sum())(scores)


@pytest.mark.parametrize("packed", [False, True])
def test_one_compiled_graph_has_every_query(backend, packed, scores):
    def loss(scores, lengths):
        made = SeparablePermutations(scores, lengths, backend=backend)
        parts = [query(made) for query in QUERIES.values()] + [made.rsample((2,)), made.sample()]
        return sum(part.sin().sum() for part in parts)

    compiled = torch.compile(loss, fullgraph=True, backend="aot_eager")
    scores, lengths = (pack(scores[0]), LENGTHS[0]) if packed else (scores, LENGTHS)
    results = []
    for function in loss, compiled:
        torch.manual_seed(1)
        results.append((function(scores, lengths), gradient(function, scores, lengths)))
    assert_close(*results)


def test_a_compiled_function_takes_other_sizes(backend):
    def marginals(scores):
        return SeparablePermutations(scores, backend=backend).marginals

    compiled = torch.compile(marginals, fullgraph=True, backend="aot_eager")
    for batch, length in (2, 3), (9, 5), (3, 1):
        table = torch.randn(batch, *[length + 1] * 3, 2)
        assert_close(compiled(table), marginals(table))
        assert_close(compiled(pack(table)), marginals(table))


def one_more_axis(function):
    def mapped(*arguments):
        return vmap(function)(*(argument[None] for argument in arguments))[0]

    return mapped


TRANSFORMS = {
    "compile": lambda function: torch.compile(function, fullgraph=True, backend="aot_eager"),
    "vmap": one_more_axis,
    "grad": grad,
}


@pytest.mark.parametrize("transform", TRANSFORMS)
def test_bad_values_are_refused_under_a_transform(backend, transform):
    def total(scores, lengths, other_lengths, matrices):
        made = SeparablePermutations(scores, lengths, backend=backend)
        other = SeparablePermutations(scores, other_lengths, backend=backend)
        return made.log_prob(matrices).sum() + made.tree_kl(other).sum()

    transformed = TRANSFORMS[transform](total)
    scores = torch.zeros(2, 4, 4, 4, 2)
    lengths = torch.tensor([3, 3])
    with_nan = scores.clone()
    with_nan[1, 0, 1, 3, 1] = math.nan
    assert transformed(scores, lengths, lengths, torch.eye(3)).isfinite().all()
    with pytest.raises(ValueError, match=r"\[1, 0, 1, 3, 1\] is NaN"):
        transformed(with_nan, lengths, lengths, torch.eye(3))
    with pytest.raises(ValueError, match=r"lengths\[1\] is 0"):
        transformed(scores, torch.tensor([3, 0]), torch.tensor([3, 0]), torch.eye(3))
    with pytest.raises(ValueError, match="same lengths"):
        transformed(scores, lengths, torch.tensor([3, 2]), torch.eye(3))
    with pytest.raises(ValueError, match="not a permutation matrix"):
        transformed(scores, lengths, lengths, torch.ones(3, 3))


@pytest.mark.parametrize("validate_args", [True, False])
def test_a_compiled_argmax_checks_its_scores_unless_told_not_to(backend, validate_args):
    @TRANSFORMS["compile"]
    def argmax(scores):
        return SeparablePermutations(scores, validate_args=validate_args, backend=backend).argmax

    scores = torch.full((1, 4, 4, 4, 2), -math.inf)
    if validate_args:
        with pytest.raises(ValueError, match="no tree left"):
            argmax(scores)
    else:
        assert argmax(scores).shape == (1, 3, 3)
