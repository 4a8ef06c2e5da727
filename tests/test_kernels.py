"""The compiled kernels against torch's own operations in double precision, and when they step aside."""

import copy
import os
import subprocess
import sys

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.autograd import forward_ad

from compgen.models.base import Batch
from compgen.models.cpu import kernels
from compgen.models.cpu.dispatch import attend_on_cpu
from compgen.models.dangle import Dangle, DangleSettings
from compgen.models.transformer import _attention

CLOSE = {"atol": 1e-4, "rtol": 1e-4, "check_dtype": False}
KERNELS = ("_attention_forward", "_attention_backward", "_layer_forward", "_layer_backward")


@pytest.fixture
def called(monkeypatch):
    """The names of the kernels that run."""
    names = set()
    for name in KERNELS:
        kernel = getattr(kernels, name)
        monkeypatch.setattr(
            kernels, name, lambda *given, name=name, kernel=kernel: (names.add(name), kernel(*given))
        )
    monkeypatch.setattr("platform.machine", lambda: "x86_64")
    return names


@pytest.mark.parametrize("height", [1, 6, 7])
def test_a_product_of_any_width_is_right_and_stays_inside_its_matrix(height):
    for width in range(131):
        left, right, whole = (
            torch.randn(5, height).T,
            torch.randn(5, width),
            torch.randn(height + 7, width + 50),
        )
        expected = whole.clone()
        expected[:height, 1 : width + 1] += left @ right
        kernels._product(whole[:height, 1 : width + 1].numpy(), left.numpy(), right.numpy(), True)
        torch.testing.assert_close(whole, expected)


def attention_inputs(rows=2, heads=2, asked=5, length=6, width=4, count=3):
    states = [torch.randn(rows, heads, positions, width) for positions in (asked, length, length)]
    visible, labels = torch.ones(rows, 1, length, dtype=torch.bool), torch.randint(count, (asked, length))
    return [*(part.requires_grad_() for part in (*states, torch.randn(count, width))), visible, labels]


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.data())
def test_attention_and_its_gradients_equal_torchs(data):
    rows, heads, asked, length, width, count = (
        data.draw(st.integers(1, most)) for most in (3, 3, 40, 40, 51, 35)
    )
    torch.manual_seed(asked * length)
    inputs = attention_inputs(rows, heads, asked, length, width, count)
    shapes = st.sampled_from([(rows, asked, length), (rows, 1, length), (1, asked, length), (asked, length)])
    inputs[4] = torch.rand(data.draw(shapes)) < data.draw(st.sampled_from([0, 0.1, 0.7, 1]))
    distances = (torch.arange(asked)[:, None] - torch.arange(length)).clamp(0, count - 1)
    inputs[5] = data.draw(st.sampled_from([None, distances, torch.randint(count, (rows, asked, length))]))
    precise = [part.double() for part in inputs[:4]] + inputs[4:]
    found, expected = attend_on_cpu(_attention, *inputs), _attention(*precise)
    torch.testing.assert_close(found, expected, **CLOSE)
    with torch.no_grad():
        assert attend_on_cpu(_attention, *inputs).equal(found)
    direction, used = torch.randn_like(found), inputs[: 3 if inputs[5] is None else 4]
    gradients = (torch.autograd.grad((read * direction).sum(), used) for read in (found, expected))
    torch.testing.assert_close(*gradients, atol=5e-4, rtol=1e-4)


def test_attention_is_compiled_unless_switched_off(called, monkeypatch):
    attend_on_cpu(_attention, *attention_inputs()).sum().backward()
    assert called == {"_attention_forward", "_attention_backward"}
    called.clear()
    monkeypatch.setenv("COMPGEN_KERNELS", "torch")
    attend_on_cpu(_attention, *attention_inputs()).sum().backward()
    assert not called


def test_huge_scores_do_not_overflow_and_nan_is_not_hidden():
    inputs = attention_inputs()
    inputs[0] = 1e6 * inputs[0].detach()
    torch.testing.assert_close(attend_on_cpu(_attention, *inputs), _attention(*inputs), **CLOSE)
    inputs[0][0, 0, 2, 0] = torch.nan
    assert attend_on_cpu(_attention, *inputs).isnan().any(dim=3).nonzero().tolist() == [[0, 0, 2]]


@pytest.mark.parametrize(
    ("place", "wrong"),
    [
        (2, torch.randn(2, 2, 3, 4)),
        (2, torch.randn(2, 2, 6, 4).double()),
        (3, torch.randn(3, 5)),
        (4, torch.ones(2, 1, 4, dtype=torch.bool)),
        (4, torch.ones(3, 1, 6, dtype=torch.bool)),
        (5, torch.full((5, 6), 1000)),
        (5, torch.full((5, 6), -1000)),
    ],
)
def test_inputs_that_do_not_fit_never_reach_a_kernel(called, place, wrong):
    inputs = attention_inputs()
    inputs[place] = wrong
    with pytest.raises(RuntimeError):
        attend_on_cpu(_attention, *inputs)
    assert not called


def make(**changes):
    torch.manual_seed(0)
    sizes = {"width": 20, "hidden": 27, "heads": 2, "layers": 3, "max_distance": 3, "copy": True}
    model = Dangle(DangleSettings(**sizes | changes), 20)
    for weight in model.parameters():
        weight.data += 0.1 * torch.randn_like(weight)
    lengths = [(9, 19), (1, 2), (18, 7), (9, 3)]
    return model, Batch.from_pairs(
        [[torch.randint(4, 20, (length,)).tolist() for length in pair] for pair in lengths]
    )


def outcomes(model, batch):
    loss, decoded = model.train().loss(batch), []
    with torch.no_grad():
        state = model.eval().start(batch.source)
        for step in range(1, 8):
            log_probs, state = model.step(state, batch.history[:1, :step].expand(len(batch.source), -1))
            decoded.append(log_probs)
    return loss, torch.autograd.grad(loss, list(model.parameters())), decoded


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"positions": "absolute", "window": 4},
        {"width": 96, "hidden": 192, "heads": 4, "layers": 2},
        {"interval": 3, "window": 5},
        {"interval": 0, "positions": "absolute"},
    ],
    ids=str,
)
def test_compiled_layers_equal_torchs(called, changes):
    model, batch = make(**changes)
    expected = outcomes(copy.deepcopy(model).double(), batch)
    assert not called
    torch.testing.assert_close(outcomes(model, batch), expected, **CLOSE)
    assert called >= {"_layer_forward", "_layer_backward"}


@pytest.mark.parametrize(
    "changes", [{"pre_norm": False}, {"dropout": 0.1}, {"attention_dropout": 0.1}], ids=str
)
def test_other_layers_are_not_taken_for_the_kernels(called, changes):
    model, batch = make(**changes)
    model.loss(batch)
    assert "_layer_forward" not in called


@pytest.mark.parametrize("number", range(3))
def test_a_hook_or_a_part_of_ones_own_is_not_bypassed(number):
    class Doubled(torch.nn.Linear):
        def forward(self, states):
            return 2 * super().forward(states)

    (hooked, batch), (replaced, _), (scaled, _) = make(), make(), make()
    hooked.encoder.layers[number].attention.value.register_forward_hook(lambda *given: 2 * given[2])
    replaced.encoder.layers[number].attention.value.__class__ = Doubled
    for weight in scaled.encoder.layers[number].attention.value.parameters():
        weight.data *= 2
    for model in (hooked, replaced):
        torch.testing.assert_close(outcomes(model, batch)[::2], outcomes(scaled, batch)[::2], **CLOSE)


@pytest.mark.parametrize("interval", [1, 0])
def test_second_derivatives_equal_torchs(called, interval):
    def curvature(model):
        gradients = torch.autograd.grad(model.loss(batch), list(model.parameters()), create_graph=True)
        return torch.autograd.grad(sum(part.square().sum() for part in gradients), list(model.parameters()))

    model, batch = make(interval=interval, layers=2)
    torch.testing.assert_close(curvature(model), curvature(copy.deepcopy(model).double()), **CLOSE)
    assert "_layer_forward" in called


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_transforms_of_a_function_work():
    queries, *rest = attention_inputs()

    def total(queries):
        return attend_on_cpu(_attention, queries, *rest).square().sum()

    [expected] = torch.autograd.grad(total(queries), queries)
    torch.testing.assert_close(torch.func.grad(total)(queries), expected, **CLOSE)
    with forward_ad.dual_level():
        tangent = forward_ad.unpack_dual(
            total(forward_ad.make_dual(queries, torch.ones_like(queries)))
        ).tangent
    torch.testing.assert_close(tangent, expected.sum(), **CLOSE)


def test_threads_share_the_rows_and_pass_on_errors(monkeypatch):
    model, batch = make(interval=2)
    alone, before = outcomes(model, batch), torch.get_num_threads()
    torch.set_num_threads(3)
    try:
        assert kernels._in_shares(lambda *bounds: bounds, 7) == [(0, 2), (2, 4), (4, 7)]
        torch.testing.assert_close(outcomes(model, batch), alone, **CLOSE)
        with pytest.raises(ZeroDivisionError):
            kernels._in_shares(lambda first, end: 1 / (end - 7), 7)
    finally:
        torch.set_num_threads(before)


def test_a_product_is_right_on_a_processor_with_narrow_registers(tmp_path):
    code = (
        "import llvmlite.binding, numpy as np\n"
        "features = llvmlite.binding.get_host_cpu_features()\n"
        "features['avx512f'] = False\n"
        "llvmlite.binding.get_host_cpu_features = lambda: features\n"
        "from compgen.models.cpu import kernels\n"
        "assert kernels._WIDEST == 16\n"
        "for width in range(100):\n"
        "    left, right, out = (np.random.rand(*s).astype('f') for s in [(7, 3), (3, width), (7, width)])\n"
        "    kernels._product(out, left, right, False)\n"
        "    assert np.allclose(out, left @ right)\n"
    )
    elsewhere = {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}
    assert subprocess.run([sys.executable, "-c", code], env=os.environ | elsewhere).returncode == 0
