"""The GPU path, as far as it can be shown without a GPU."""

import copy
import json
import sys
from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch
from conftest import NEURAL, assert_refused, read_result
from device_guard import DeviceGuard

from compgen.errors import CompgenWarning, TrainingDiverged, UserError
from compgen.experiments.plans import make_plan, prepare
from compgen.models.base import Batch, send
from compgen.models.dangle import Dangle
from compgen.models.layers import fused_attention
from compgen.models.t5 import T5
from compgen.models.transformer import EncoderLayer, Transformer
from compgen.performance import gpu_check
from compgen.performance.gpu_check import check_layer_option, small_plan
from compgen.permutations.packing import fenceposts
from compgen.training.batching import row_tokens
from compgen.training.devices import choose_device, choose_precision, describe_hardware
from compgen.training.loop import train
from compgen.training.updates import Updater

CPU = torch.device("cpu")
META = torch.device("meta")


def small(name, device=CPU, **changes):
    plan = small_plan(name)
    predictor, pairs = prepare(plan, device)
    return predictor.model.train(), pairs[:3], replace(plan.recipe.training, **changes)


def weights(model):
    return torch.cat([weight.detach().flatten() for weight in model.parameters()])


@pytest.mark.parametrize(
    "mistake",
    [
        lambda there: there + torch.ones(3),
        lambda there: there[torch.tensor([0])],
        lambda there: torch.ones(3).to(there.device),
        lambda there: there.sum().item(),
        lambda there: there.tolist(),
        lambda there: bool(there.all()),
        lambda there: there[there > 0],
    ],
)
def test_the_guard_catches_each_way_of_waiting(mistake):
    with DeviceGuard():
        there = send(torch.ones(3), META)
        with pytest.raises((AssertionError, RuntimeError)):
            mistake(there)


@pytest.mark.parametrize("name", NEURAL)
def test_an_update_and_a_step_of_decoding_stay_on_the_device_and_never_wait(name):
    model, pairs, settings = small(name, META)
    with DeviceGuard():
        assert Updater(model, settings)(pairs).is_meta
        assert {weight.grad.device for weight in model.parameters() if weight.grad is not None} == {META}
        if not name.endswith("tagger"):
            batch = Batch.from_pairs(pairs).to(META)
            with torch.no_grad():
                state = model.eval().start(batch.source)
                for step in (1, 2):
                    log_probs, state = model.step(state, batch.history[:, :step])
            assert log_probs.is_meta and all(tensor.is_meta for tensor in state)


def test_sampling_on_a_device_uses_a_snapshot_whose_times_no_setting_changes():
    updates = 52  # the loop takes a snapshot after every 50
    snapshots = []
    for changes in ({"log_every": 1}, {"log_every": 4}, {"checkpoint_every": 13}):
        model, pairs, settings = small("dangle", updates=updates, **changes)
        train(model, pairs, settings)
        snapshots.append(model.difficulty.snapshot)
    assert snapshots[0].any() and all(torch.equal(snapshot, snapshots[0]) for snapshot in snapshots)
    assert not torch.equal(snapshots[0], model.difficulty.totals)
    model.catch_up()
    words = torch.tensor(pairs[0][1])
    expected = model.difficulty.probabilities(words, 0.8)
    assert torch.equal(model.to(META).difficulty.probabilities(words, 0.8), expected)


@pytest.mark.parametrize(
    ("kind", "has_bfloat16", "expected"),
    [(Dangle, True, torch.bfloat16), (Dangle, False, torch.float16), (T5, False, torch.float32)],
)
def test_the_automatic_precision_suits_the_card_and_the_model(monkeypatch, kind, has_bfloat16, expected):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: (8, 0) if has_bfloat16 else (7, 5))
    model = SimpleNamespace(device=torch.device("cuda"), fits_float16=kind.fits_float16)
    assert choose_precision(model) == expected


@pytest.mark.parametrize("has_bfloat16", [True, False])
@pytest.mark.parametrize("width", [96, 256])
@pytest.mark.parametrize(
    "name",
    ["transformer", "dangle", "dangle-encdec", "roberta", "roberta-dangle", "t5", "lm-tuned", "tree-maml"],
)
def test_on_a_cpu_only_a_wide_model_trains_in_bfloat16_and_none_decodes_in_it(
    monkeypatch, name, width, has_bfloat16
):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": has_bfloat16})
    plan = make_plan("mini-cogs", name, "smoke", overrides={"width": width, "dropout": 0.1, "max_rows": 4})
    predictor, pairs = prepare(plan, torch.device("cpu"))
    seen = set()
    for module in predictor.model.modules():
        if isinstance(module, torch.nn.Linear):
            module.register_forward_hook(lambda _, inputs, output: seen.add(output.dtype))
    loss = Updater(predictor.model.train(), plan.recipe.training)(sorted(pairs, key=row_tokens)[:2])
    assert loss.isfinite()
    assert (torch.bfloat16 in seen) == (has_bfloat16 and width == 256 and name != "tree-maml")
    seen.clear()
    predictor.decode([plan.splits["train"][0].source.split()[0]])
    assert seen == {torch.float32}
    assert ("with bfloat16" in describe_hardware(torch.device("cpu"))) == has_bfloat16


def test_under_torchrun_each_process_takes_its_own_gpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    for name, value in {"RANK": "3", "WORLD_SIZE": "4", "LOCAL_RANK": "1"}.items():
        monkeypatch.setenv(name, value)
    assert choose_device() == torch.device("cuda:1")
    with pytest.raises(UserError, match="its own GPU"):
        choose_device("cuda:0")


def test_a_scaled_update_in_float16_has_the_gradient_of_float32():
    gradients = []
    for precision in ("float32", "float16"):
        model, pairs, settings = small("transformer", precision=precision, clip_norm=0)
        take_update = Updater(model.eval(), settings)
        if precision == "float16":
            take_update.resume_scaling({"loss_scale": 1024.0, "updates_at_scale": 0})
        take_update(pairs)
        gradients.append(torch.cat([weight.grad.flatten() for weight in model.parameters()]))
    assert 0 < gpu_check.difference(*gradients) < 0.02


@pytest.mark.parametrize("broken", ["embeddings.words", "encoder.layers.0.attention.query.weight"])
def test_an_overflow_in_either_optimizers_weights_skips_the_whole_update(broken):
    model, pairs, settings = small("transformer", precision="float16", weight_decay=0.1)
    take_update = Updater(model, settings)
    before = weights(model)
    take_update.resume_scaling({"loss_scale": 64.0, "updates_at_scale": 0})
    hook = model.get_parameter(broken).register_hook(lambda gradient: gradient + torch.inf)
    take_update(pairs)
    assert torch.equal(weights(model), before) and take_update.scaling()["loss_scale"] == 32
    hook.remove()
    take_update(pairs)
    assert weights(model).isfinite().all() and (weights(model) != before).float().mean() > 0.9


def test_gradients_that_overflow_at_every_scale_stop_the_run():
    model, pairs, settings = small("transformer", precision="float16")
    model.embeddings.words.register_hook(lambda gradient: gradient * torch.nan)
    with pytest.raises(TrainingDiverged, match="precision=float32"):
        train(model, pairs, settings)


def test_a_run_in_float16_resumes_with_its_loss_scale(tmp_path):
    model, pairs, settings = small("transformer", precision="float16", updates=12, checkpoint_every=6)
    broken = copy.deepcopy(model)
    whole = train(model, pairs, settings)
    train(broken, pairs, settings, folder=tmp_path, on_log=lambda row: row["update"] == 6)
    resumed = train(broken, pairs, settings, folder=tmp_path)
    assert torch.equal(weights(broken), weights(model))
    assert resumed[-1]["updates_at_scale"] == whole[-1]["updates_at_scale"] > 6


def test_padding_the_heads_changes_neither_attention_nor_its_gradient():
    inputs = torch.randn(3, 2, 6, 5, 50).double().requires_grad_()
    bias = torch.randn(2, 6, 5, 5).double()
    plain = (inputs[0] @ inputs[1].mT / 50**0.5 + bias).softmax(-1) @ inputs[2]
    padded = fused_attention(*inputs, bias, 0, multiple=8)
    torch.testing.assert_close(padded, plain)
    torch.testing.assert_close(*(torch.autograd.grad(found.sin().sum(), inputs) for found in (padded, plain)))


@pytest.mark.parametrize(
    "name", ["transformer", "dangle", "dangle-encdec", "roberta-dangle", "roberta", "t5"]
)
def test_recomputing_gives_the_same_gradient_with_dropout_and_keeps_less(name):
    gradients = []
    kept = []
    for recompute in (False, True):
        model, pairs, settings = small(name, recompute=recompute)
        kept.append(0)

        def count(tensor):
            kept[-1] += tensor.numel()
            return tensor

        with torch.autograd.graph.saved_tensors_hooks(count, lambda tensor: tensor):
            Updater(model, settings)(pairs)
        gradients.append({key: weight.grad for key, weight in model.named_parameters()})
        assert not any("forward" in vars(module) for module in model.modules())
    torch.testing.assert_close(*gradients)
    assert kept[1] < 0.7 * kept[0]


def test_the_layers_compile_to_the_same_gradient():
    graphs = []

    def backend(graph, inputs):  # the default back end would need a C++ compiler
        graphs.append(graph)
        return graph.forward

    with torch.compiler.set_stance(force_backend=backend):
        assert check_layer_option("compile", CPU)["gradient"] < 1e-5
    assert 1 <= len(graphs) <= 4


def test_a_model_without_layers_says_that_the_options_do_nothing():
    model, _, settings = small("lstm", recompute=True)
    with pytest.warns(CompgenWarning, match="do nothing"):
        Updater(model, settings)


@pytest.mark.parametrize(
    ("model", "stage", "advice"),
    [
        ("transformer", "loss_parts", "pass_tokens=2048"),
        ("dangle", "loss_parts", "context_tokens=1024"),
        ("transformer", "predict", "decode_tokens=2048"),
    ],
)
def test_running_out_of_memory_names_a_setting_that_then_resumes_the_run(
    cli, task_folder, monkeypatch, model, stage, advice
):
    def exhausted(*_):
        raise torch.OutOfMemoryError("CUDA out of memory")

    monkeypatch.chdir(task_folder)
    command = ("run", task_folder, model, "--scale", "smoke")
    with monkeypatch.context() as patch:
        patch.setattr(Dangle if model == "dangle" else Transformer, stage, exhausted)
        failed = cli(*command)
    assert failed.status == 2 and advice in failed.err.splitlines()[-1]
    assert cli(*command, "--set", advice).status == 0
    [folder] = task_folder.glob("runs/folder/reverse/*")
    name, value = advice.split("=")
    assert read_result(folder)["overrides"] == {name: int(value)}


def test_a_real_failure_to_allocate_is_named_and_other_errors_are_not(monkeypatch):
    model, pairs, settings = small("transformer")
    monkeypatch.setattr(EncoderLayer, "forward", lambda *_: torch.empty(2**60, dtype=torch.uint8))
    with pytest.raises(UserError, match="pass_tokens"):
        Updater(model, settings)(pairs)
    monkeypatch.setattr(EncoderLayer, "forward", lambda *_: torch.ones(2) @ torch.ones(3))
    with pytest.raises(RuntimeError, match="size"):
        Updater(model, settings)(pairs)


def test_the_gpu_check_rehearses_on_a_cpu_without_data(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("COMPGEN_DATA", str(tmp_path / "none"))
    with torch.compiler.set_stance(force_backend="eager"):
        outcome = cli("gpu-check", "--device", "cpu", "--out", tmp_path / "check.json")
    record = json.loads((tmp_path / "check.json").read_text())
    assert {name: found for name, found in record["checks"].items() if found["status"] != "passed"} == {}
    assert outcome.status == 0 and record["passed"] and not record["on_gpu"] and "rehearsal" in outcome.err
    assert {f"model {name}" for name in NEURAL} < record["checks"].keys()
    assert not (tmp_path / "none").exists() and "acts only" not in outcome.err


def test_the_gpu_check_fails_a_device_that_computes_something_else(cli, tmp_path, monkeypatch):
    def unfaithful_copy(model):
        other = copy.deepcopy(model)
        next(other.parameters()).data *= 3
        return other

    checks = gpu_check.list_checks(CPU)
    monkeypatch.setattr(gpu_check, "list_checks", lambda _: {"lstm": checks["model lstm"], "later": dict})
    monkeypatch.setattr(gpu_check, "copy", SimpleNamespace(deepcopy=unfaithful_copy))
    outcome = cli("gpu-check", "--device", "cpu", "--json", "--out", tmp_path / "check.json")
    found = json.loads(outcome.out)["checks"]
    assert outcome.status == 1
    assert "gradient is" in found["lstm"]["cause"]
    assert found["later"]["status"] == "passed"
    late = gpu_check.gpu_check(tmp_path / "check.json", "cpu", deadline=0)
    assert not late["passed"] and late["checks"]["later"]["status"] == "not reached"


@pytest.mark.parametrize(
    ("transformers", "cause"),
    [(None, "needs transformers"), (SimpleNamespace(__version__="5.15.0"), "5.15.0 is too old")],
)
def test_the_gpu_check_skips_the_pretrained_models_and_says_why(
    cli, tmp_path, monkeypatch, transformers, cause
):
    monkeypatch.setitem(sys.modules, "transformers", transformers)
    checks = gpu_check.list_checks(CPU)
    needing_transformers = ("roberta", "roberta-dangle", "t5", "lm-tuned")
    pretrained = {name for name in checks if name.split()[-1] in needing_transformers}
    assert {name for name, check in checks.items() if not callable(check)} == pretrained

    chosen = {name: checks[name] for name in [*pretrained, "recompute"]}
    monkeypatch.setattr(gpu_check, "list_checks", lambda _: chosen)
    outcome = cli("gpu-check", "--device", "cpu", "--json", "--out", tmp_path / "check.json")
    found = json.loads(outcome.out)["checks"]
    assert outcome.status == 0
    assert found["recompute"]["status"] == "passed"
    for name in pretrained:
        assert found[name]["status"] == "skipped"
        assert cause in found[name]["cause"]


def test_the_gpu_check_needs_a_gpu_and_overwrites_no_other_file(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert_refused(cli("gpu-check", "--out", tmp_path / "check.json"), "no CUDA GPU")
    for content in ({"check": "gpu", "on_gpu": True}, {"mine": 1}):
        (tmp_path / "check.json").write_text(json.dumps(content))
        assert_refused(cli("gpu-check", "--device", "cpu", "--out", tmp_path / "check.json"), "another --out")


@pytest.mark.parametrize(("device", "waits"), [("mps", True), ("cuda", False)])
def test_only_a_copy_to_mps_waits(monkeypatch, device, waits):
    monkeypatch.setattr(torch.Tensor, "to", lambda tensor, device, non_blocking: not non_blocking)
    assert send(torch.ones(1), torch.device(device)) == fenceposts.__wrapped__(3, device) == waits
