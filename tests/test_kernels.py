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

from compgen.experiments.recipes import plain_settings, recipe_settings
from compgen.experiments.settings import Recipe
from compgen.models import dangle, transformer
from compgen.models.attention import relative_scores
from compgen.models.base import Batch
from compgen.models.cpu import dispatch, kernels, shortcuts
from compgen.models.cpu.dispatch import attend_on_cpu
from compgen.models.dangle import Dangle, DangleSettings
from compgen.models.reencoding import Reencoder
from compgen.models.transformer import EncoderLayer, attend

CLOSE = {"atol": 1e-4, "rtol": 1e-4, "check_dtype": False}
KERNELS = ("attention_forward", "attention_backward", "layer_forward", "layer_backward")


def note_calls(monkeypatch, owner, name, names):
    """Add `name` to the set `names` whenever `owner.name` is called."""
    function = getattr(owner, name)

    def noting(*arguments):
        names.add(name)
        return function(*arguments)

    monkeypatch.setattr(owner, name, noting)


@pytest.fixture
def called(monkeypatch):
    """The names of the kernels that run."""
    names = set()
    for name in KERNELS:
        note_calls(monkeypatch, kernels, name, names)
    monkeypatch.setattr("platform.machine", lambda: "x86_64")
    return names


@pytest.fixture
def paths(called, monkeypatch):
    """As `called`, with DANGLE's shortcuts, and the slow ways: a layer's `forward` and torch's attention."""
    for name in ("first_layer", "last_layer", "cached_layer"):
        note_calls(monkeypatch, dangle, name, called)
    note_calls(monkeypatch, shortcuts, "run_layer_by_lookup", called)
    note_calls(monkeypatch, EncoderLayer, "forward", called)
    note_calls(monkeypatch, transformer, "fused_attention", called)
    return called


DANGLE_TRAINING = {"layer_forward", "layer_backward", "last_layer"}
DANGLE_DECODING = {"first_layer", "run_layer_by_lookup", "layer_forward", "last_layer"}
IN_USE = {  # in training, and in decoding
    "dangle": (DANGLE_TRAINING, DANGLE_DECODING),
    "dangle-masked": ({*KERNELS, "forward"}, {"cached_layer", "attention_forward"}),
    "transformer": ({"attention_forward", "attention_backward", "forward"}, {"attention_forward", "forward"}),
}


def laptop_model(task, name):
    return Recipe.from_settings(name, recipe_settings(task, name, "laptop")).build_model(20)


def decode(model):
    model.eval().predict(torch.tensor([[4, 5, 6], [7, 8, 0]]), limits=torch.tensor([3, 3]))


@pytest.mark.parametrize("task", ["mini-cogs", "cogs"])
@pytest.mark.parametrize("name", IN_USE)
def test_the_recipes_models_take_the_fast_paths_and_no_others(paths, task, name):
    model = laptop_model(task, name)
    in_training, in_decoding = IN_USE[name]
    for part in model.train().loss_parts(Batch.from_pairs([([4, 5, 6], [7, 8, 9]), ([7], [8])])):
        part.backward()
    assert paths == in_training
    paths.clear()
    decode(model)
    assert paths == in_decoding


@pytest.mark.parametrize("skippable", [True, False])
def test_only_a_hook_that_may_be_skipped_leaves_the_fast_paths_on(paths, skippable):
    class Check:
        may_be_skipped = skippable

        def __call__(self, module, inputs):
            paths.add("hook")

    model = laptop_model("mini-cogs", "dangle")
    for module in model.modules():
        module.register_forward_pre_hook(Check())
    decode(model)
    assert paths == {"hook"} | (DANGLE_DECODING if skippable else {"forward", "attention_forward"})


@pytest.mark.parametrize("height", [1, 6, 7])
def test_a_product_of_any_width_is_right_and_stays_inside_its_matrix(height):
    for width in range(131):
        left = torch.randn(5, height).T
        right = torch.randn(5, width)
        whole = torch.randn(height + 7, width + 50)
        expected = whole.clone()
        expected[:height, 1 : width + 1] += left @ right
        kernels.product(whole[:height, 1 : width + 1].numpy(), left.numpy(), right.numpy(), True)
        torch.testing.assert_close(whole, expected)


def attention_inputs(rows=2, heads=2, asked=5, length=6, width=4, count=3):
    states = [torch.randn(rows, heads, positions, width) for positions in (asked, length, length)]
    visible = torch.ones(rows, 1, length, dtype=torch.bool)
    labels = torch.randint(count, (asked, length))
    return [*(part.requires_grad_() for part in (*states, torch.randn(count, width))), visible, labels]


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.data())
def test_attention_and_its_gradients_equal_torchs(data):
    rows, heads, asked, length, width, count = (
        data.draw(st.integers(1, most)) for most in (3, 3, 40, 40, 51, 130)
    )
    torch.manual_seed(asked * length)
    inputs = attention_inputs(rows, heads, asked, length, width, count)
    shapes = st.sampled_from([(rows, asked, length), (rows, 1, length), (1, asked, length), (asked, length)])
    inputs[4] = torch.rand(data.draw(shapes)) < data.draw(st.sampled_from([0, 0.1, 0.7, 1]))
    distances = (torch.arange(asked)[:, None] - torch.arange(length)).clamp(0, count - 1)
    inputs[5] = data.draw(st.sampled_from([None, distances, torch.randint(count, (rows, asked, length))]))
    precise = [part.double() for part in inputs[:4]] + inputs[4:]
    found = attend_on_cpu(attend, *inputs)
    expected = attend(*precise)
    torch.testing.assert_close(found, expected, **CLOSE)
    with torch.no_grad():
        assert attend_on_cpu(attend, *inputs).equal(found)
    direction = torch.randn_like(found)
    used = inputs[:3] if inputs[5] is None else inputs[:4]  # without labels the table has no gradient
    gradients = (torch.autograd.grad((read * direction).sum(), used) for read in (found, expected))
    torch.testing.assert_close(*gradients, atol=5e-4, rtol=1e-4)


@pytest.mark.parametrize("second_derivative", [False, True])
@pytest.mark.parametrize(("asked", "length"), [(1, 4), (5, 6), (19, 35)])
def test_attention_with_dropout_equals_the_formula_with_the_same_mask(
    called, monkeypatch, asked, length, second_derivative
):
    masks = []
    draw = dispatch.dropout_factors

    def noting(shape, rate):
        masks.append(draw(shape, rate))
        return masks[-1]

    monkeypatch.setattr(dispatch, "dropout_factors", noting)
    torch.manual_seed(0)
    queries, keys, values, table, visible, labels = attention_inputs(asked=asked, length=length)
    visible[0, 0, :2] = False  # the kernel skips the keys before the first that is visible
    found = attend_on_cpu(attend, queries, keys, values, table, visible, labels, 0.25)
    assert called == {"attention_forward"}

    [mask] = masks
    assert mask.unique().tolist() == pytest.approx([0, 1 / 0.75])
    scores = (queries @ keys.mT + relative_scores(queries, keys, table, labels)) / keys.shape[-1] ** 0.5
    weights = scores.masked_fill(~visible[:, None], -torch.inf).softmax(dim=-1)
    expected = (weights * mask.mT[:, :, :asked]) @ values
    torch.testing.assert_close(found, expected, **CLOSE)

    def derivatives(read):
        inputs = (queries, keys, values, table)
        gradients = torch.autograd.grad(read.square().sum(), inputs, create_graph=second_derivative)
        if second_derivative:
            return torch.autograd.grad(sum(part.sin().sum() for part in gradients), inputs)
        return gradients

    torch.testing.assert_close(derivatives(found), derivatives(expected), atol=2e-3, rtol=1e-3)


def test_in_bfloat16_attention_is_compiled_and_stays_in_float32(called):
    queries, keys, values, *rest = attention_inputs()
    rounded = [states.bfloat16() for states in (queries, keys, values)]
    with torch.autocast("cpu", torch.bfloat16):
        found = attend_on_cpu(attend, *rounded, *rest)
    found.sum().backward()
    assert called == {"attention_forward", "attention_backward"}
    torch.testing.assert_close(found, attend(*(states.float() for states in rounded), *rest))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float64])
def test_a_transformer_of_another_precision_runs_under_autocast(dtype):
    torch.manual_seed(0)
    model = transformer.Transformer(transformer.TransformerSettings(positions="relative"), 12).eval()
    batch = Batch.from_pairs([([4, 5, 6], [7, 8])])
    expected = model(batch)
    with torch.autocast("cpu", torch.bfloat16):
        found = model.to(dtype)(batch)
    torch.testing.assert_close(found.float(), expected, atol=0.1, rtol=0.05)


def test_attention_is_compiled_unless_switched_off(called, monkeypatch):
    attend_on_cpu(attend, *attention_inputs()).sum().backward()
    assert called == {"attention_forward", "attention_backward"}
    called.clear()
    monkeypatch.setenv("COMPGEN_KERNELS", "torch")
    attend_on_cpu(attend, *attention_inputs()).sum().backward()
    assert not called


def test_huge_scores_do_not_overflow_and_nan_is_not_hidden():
    inputs = attention_inputs()
    inputs[0] = 1e6 * inputs[0].detach()
    torch.testing.assert_close(attend_on_cpu(attend, *inputs), attend(*inputs), **CLOSE)
    inputs[0][0, 0, 2, 0] = torch.nan
    assert attend_on_cpu(attend, *inputs).isnan().any(dim=3).nonzero().tolist() == [[0, 0, 2]]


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
        attend_on_cpu(attend, *inputs)
    assert not called


def make(**changes):
    torch.manual_seed(0)
    sizes = {"width": 20, "hidden": 27, "heads": 2, "layers": 3, "max_distance": 3, "copy": True}
    model = Dangle(DangleSettings(**plain_settings("dangle") | sizes | changes), 20)
    for weight in model.parameters():
        weight.data += 0.1 * torch.randn_like(weight)
    lengths = [(9, 19), (1, 2), (18, 7), (9, 3)]
    return model, Batch.from_pairs(
        [[torch.randint(4, 20, (length,)).tolist() for length in pair] for pair in lengths]
    )


def outcomes(model, batch):
    """The loss, its gradients, and the log probabilities of a few steps of decoding."""
    loss = model.train().loss(batch)
    decoded = []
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
    assert called >= {"layer_forward", "layer_backward"}


@pytest.mark.parametrize(
    "changes", [{"pre_norm": False}, {"dropout": 0.1}, {"attention_dropout": 0.1}], ids=str
)
def test_other_layers_are_not_taken_for_the_kernels(called, changes):
    model, batch = make(**changes)
    model.loss(batch)
    assert "layer_forward" not in called


@pytest.mark.parametrize("number", range(3))
def test_a_hook_or_a_part_of_ones_own_is_not_bypassed(number):
    class Doubled(torch.nn.Linear):
        def forward(self, states):
            return 2 * super().forward(states)

    hooked, batch = make()
    replaced, _ = make()
    scaled, _ = make()
    hooked.encoder.layers[number].attention.value.register_forward_hook(lambda *given: 2 * given[2])
    replaced.encoder.layers[number].attention.value.__class__ = Doubled
    for weight in scaled.encoder.layers[number].attention.value.parameters():
        weight.data *= 2
    for model in (hooked, replaced):
        torch.testing.assert_close(outcomes(model, batch)[::2], outcomes(scaled, batch)[::2], **CLOSE)


class HalvedLayer(EncoderLayer):
    def forward(self, *arguments):
        return super().forward(*arguments) / 2


CHANGES = {
    "a subclass": lambda layer: setattr(layer, "__class__", HalvedLayer),
    "another of torch's norms": lambda layer: setattr(layer.around, "norm", torch.nn.RMSNorm(20)),
    "another epsilon": lambda layer: setattr(layer.feed_forward, "norm", torch.nn.LayerNorm(20, eps=1.0)),
    "no bias": lambda layer: setattr(layer.attention, "key", torch.nn.Linear(20, 20, bias=False)),
    "dropout in one place": lambda layer: setattr(layer.feed_forward.dropout, "p", 1.0),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_changed_layer_computes_what_it_says(change):
    model, batch = make()
    for layer in model.encoder.layers:
        CHANGES[change](layer)
    torch.testing.assert_close(sum(model.loss_parts(batch)), sum(Reencoder.loss_parts(model, batch)), **CLOSE)


@pytest.mark.parametrize("interval", [1, 0])
def test_second_derivatives_equal_torchs(called, interval):
    def curvature(model):
        gradients = torch.autograd.grad(model.loss(batch), list(model.parameters()), create_graph=True)
        return torch.autograd.grad(sum(part.square().sum() for part in gradients), list(model.parameters()))

    model, batch = make(interval=interval, layers=2)
    torch.testing.assert_close(curvature(model), curvature(copy.deepcopy(model).double()), **CLOSE)
    assert "layer_forward" in called


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_transforms_of_a_function_work():
    queries, *rest = attention_inputs()

    def total(queries):
        return attend_on_cpu(attend, queries, *rest).square().sum()

    [expected] = torch.autograd.grad(total(queries), queries)
    torch.testing.assert_close(torch.func.grad(total)(queries), expected, **CLOSE)
    with forward_ad.dual_level():
        tangent = forward_ad.unpack_dual(
            total(forward_ad.make_dual(queries, torch.ones_like(queries)))
        ).tangent
    torch.testing.assert_close(tangent, expected.sum(), **CLOSE)


def test_threads_share_the_rows_and_pass_on_errors(monkeypatch):
    model, batch = make(interval=2)
    alone = outcomes(model, batch)
    before = torch.get_num_threads()
    torch.set_num_threads(3)
    try:
        assert kernels.in_shares(lambda *bounds: bounds, 7) == [(0, 2), (2, 4), (4, 7)]
        torch.testing.assert_close(outcomes(model, batch), alone, **CLOSE)
        with pytest.raises(ZeroDivisionError):
            kernels.in_shares(lambda first, end: 1 / (end - 7), 7)
    finally:
        torch.set_num_threads(before)


def test_a_product_is_right_on_a_processor_with_narrow_registers(tmp_path):
    code = (
        "import llvmlite.binding, numpy as np\n"
        "features = llvmlite.binding.get_host_cpu_features()\n"
        "features['avx512f'] = False\n"
        "llvmlite.binding.get_host_cpu_features = lambda: features\n"
        "from compgen.models.cpu import kernels\n"
        "assert kernels.WIDEST_TILE == 16\n"
        "for width in range(100):\n"
        "    left, right, out = (np.random.rand(*s).astype('f') for s in [(7, 3), (3, width), (7, width)])\n"
        "    kernels.product(out, left, right, False)\n"
        "    assert np.allclose(out, left @ right)\n"
    )
    elsewhere = {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}
    assert subprocess.run([sys.executable, "-c", code], env=os.environ | elsewhere).returncode == 0
