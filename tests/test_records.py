"""The committed records still describe what the code would run."""

import json
import math
from dataclasses import asdict

import pytest
from conftest import ROOT, needs, needs_cfq, needs_cognition, needs_cogs
from fingerprints import FINGERPRINTS, recorded_fingerprints

from compgen.book.toy import ToySettings
from compgen.experiments.formats import BUDGETS, read_result, reference_to, split_checksum
from compgen.experiments.recipes import available_scales, has_earlier_recipe, recipe_settings
from compgen.experiments.settings import Recipe
from compgen.experiments.upgrades import upgrade_settings
from compgen.performance import reordering
from compgen.performance.dangle import SIZES, variants
from compgen.registry import MODELS, TASKS
from compgen.reports.studies import GEOQUERY
from compgen.tasks import arithmetic, atis, geoquery
from compgen.tasks.lookup import get_task

RESULTS = ROOT / "data" / "results"
RUNS = {str(path.relative_to(RESULTS)): read_result(path) for path in sorted(RESULTS.rglob("*-seed*.json"))}


def current_recipe(task, model, scale, overrides=None):
    return Recipe.from_settings(model, recipe_settings(task, model, scale) | (overrides or {}))


@pytest.mark.parametrize("name", RUNS)
def test_no_setting_has_changed_since_a_run(name):
    run = RUNS[name]
    assert name.startswith(f"{run['task']}/{run['model']}-{run['scale']}-seed{run['seed']}")
    assert run["commit"] and not run["commit"].endswith("dirty")
    stored = Recipe.from_settings(run["model"], run["recipe"])
    current = current_recipe(run["task"], run["model"], run["scale"], run["overrides"])
    assert stored.differences(current) == {}
    assert not has_earlier_recipe(run)
    for name in BUDGETS:  # they leave the loss alone, but decide which random numbers are drawn
        assert stored.settings().get(name) == current.settings().get(name)


FINGERPRINT_OF = recorded_fingerprints()


@pytest.mark.xdist_group("fingerprints")  # many records have one recipe, which is computed once
@pytest.mark.parametrize("name", FINGERPRINT_OF)
def test_the_code_still_computes_what_it_did_for_a_record(name):
    stored = json.loads(FINGERPRINTS.read_text())
    assert name in stored, "run `python tools/records/fingerprints.py` with the code that made this record"
    expected = {
        key: value if isinstance(value, str) else pytest.approx(value, rel=2e-4)
        for key, value in stored[name].items()
    }
    assert FINGERPRINT_OF[name]() == expected, "make the record again"


REMOTO, TAGGERS = ["remoto-soft", "remoto-hard"], ["lstm-tagger", "sinkhorn-tagger"]
PAIR = ["transformer", "dangle"]


@pytest.mark.parametrize(
    ("task", "models"),
    [
        ("mini-cogs", [*PAIR, "dangle-masked", "grammar"]),
        pytest.param(
            "cogs",
            [*PAIR, "dangle-abs", "transformer-abs", "dangle-masked", "grammar", "lexlstm", "tree-maml"],
            marks=needs_cogs,
        ),
        *(
            pytest.param(f"cogs/depth{depth}", ["transformer-abs", "dangle"], marks=needs_cogs)
            for depth in (3, 5)
        ),
        pytest.param("cogs/depth4", [*PAIR, "transformer-abs", "dangle-masked"], marks=needs_cogs),
        pytest.param("cfq/mcd1", PAIR, marks=needs_cfq),
        pytest.param(
            "cognition/small",
            ["transformer", "transformer-abs", "dangle-encdec", "dangle-encdec-abs"],
            marks=needs_cognition,
        ),
        *(
            pytest.param(task, ["grammar"], marks=needs(dict(enumerate(get_task(task).files()))))
            for task in ("cogs/tree", "cogs/official", *(name for name in TASKS if name.startswith("scan/")))
        ),
        *(
            pytest.param(task, ["span-parser"], marks=needs(dict(enumerate(get_task(task).files()))))
            for task in TASKS
            if task.startswith(("geoquery/shaw/", "atis"))
        ),
        ("arithmetic", [*REMOTO, *TAGGERS, "lstm", "grammar"]),
        pytest.param("atis/length", ["lstm", "remoto-soft"], marks=needs(atis.FILES)),
        ("arithmetic/depth7", [*REMOTO, *TAGGERS, "lstm"]),
        pytest.param(
            "arithmetic/released", [*REMOTO, *TAGGERS, *PAIR, "lstm"], marks=needs(arithmetic.FILES)
        ),
        pytest.param("arithmetic/prefix", REMOTO, marks=needs(arithmetic.FILES)),
        pytest.param(
            "scan-sp/length",
            [*REMOTO, "lstm", "transformer"],
            marks=needs(dict(enumerate(get_task("scan/simple").files()))),
        ),
        *(
            pytest.param(f"geoquery/{name}", [*REMOTO, "ssnt", "lstm"], marks=needs(geoquery.FILES))
            for name in GEOQUERY
        ),
    ],
)
def test_the_runs_scored_the_whole_of_todays_data(task, models):
    check_runs(task, models, seeds=3)


@pytest.mark.parametrize(
    ("task", "models"),
    [
        pytest.param("cogs/tree", PAIR, marks=needs_cogs),
        *(
            pytest.param(task, [*PAIR, "remoto-hard"], marks=needs(dict(enumerate(get_task(task).files()))))
            for task in ("scan/simple", "scan/length", "scan/add-jump", "scan/around-right", "scan/mcd1")
        ),
    ],
)
def test_so_did_the_runs_that_have_one_seed(task, models):
    check_runs(task, models, seeds=1)


def test_three_networks_have_three_short_runs_on_cogs():
    short = [run for run in RUNS.values() if run["task"] == "cogs" and run["overrides"] == {"updates": 6000}]
    models = [*PAIR, "transformer-abs"]
    assert {(run["model"], run["seed"]) for run in short} == {
        (model, seed) for model in models for seed in range(3)
    }


def check_runs(task, models, seeds):
    splits = {split: get_task(task).load(split) for split in get_task(task).splits}
    runs = [run for run in RUNS.values() if run["task"] == task]
    assert {(run["model"], run["seed"]) for run in runs if not run["overrides"]} >= {
        (model, seed) for model in models for seed in range(seeds)
    }
    for run in runs:
        scored = {split: rows for split, rows in splits.items() if split != "train"}
        if declared := run["recipe"].get("evaluation_rows"):
            scored = {split: get_task(task).scored_sample(rows, declared) for split, rows in scored.items()}
        assert run["checksums"] == {split: split_checksum(rows) for split, rows in (splits | scored).items()}
        assert {split: metrics["n"] for split, metrics in run["metrics"].items()} == {
            split: min(len(splits[split]), declared or math.inf) for split in scored
        }


def test_no_setting_has_changed_since_the_benchmark():
    record, size = json.loads((RESULTS / "bench-dangle.json").read_text()), SIZES["laptop"]
    assert (
        Recipe.from_settings("dangle", upgrade_settings(record["recipe"])).differences(
            current_recipe("mini-cogs", "dangle", "laptop")
        )
        == {}
    )
    assert record["variants"] == variants("laptop")
    assert type(size["model"])(**record["sizes"].pop("model")) == size["model"]
    assert record["sizes"].items() <= size.items()


def test_no_setting_has_changed_since_the_reordering_benchmarks():
    sizes = {"permutations": reordering.PERMUTATION_SIZES, "remoto": reordering.REMOTO_SIZES}
    records = {name: json.loads((RESULTS / f"bench-{name}.json").read_text()) for name in sizes}
    for name, record in records.items():
        assert record["sizes"] == sizes[name]["laptop"] and not record["commit"].endswith("dirty")
    for scale, settings in records["remoto"]["recipes"].items():
        stored = Recipe.from_settings("remoto-soft", upgrade_settings(settings))
        length = {"updates": stored.training.updates}  # one update is timed, however many a run has
        assert stored.differences(current_recipe("arithmetic", "remoto-soft", scale, length)) == {}


def test_the_manual_says_what_the_gpu_check_found():
    record = json.loads((RESULTS / "gpu-check-h100.json").read_text())
    manual = (ROOT / "docs" / "gpus.md").read_text()
    checks = record["checks"]
    assert record["on_gpu"] and "H100" in record["hardware"]
    assert {check["status"] for check in checks.values()} == {"passed"}
    assert f"All {len(checks)} steps" in manual

    models = [check["measured"] for name, check in checks.items() if name.startswith("model ")]
    for measure, percent, precision in [
        ("gradient", 0.01, "float32"),
        ("gradient in float16", 0.4, "fp16"),
        ("gradient in bfloat16", 1.5, "bf16"),
    ]:
        assert 100 * max(measured.get(measure, 0) for measured in models) <= percent
        assert f"{percent}% in {precision}" in manual

    updates = [check["measured"] for name, check in checks.items() if name.startswith("update ")]
    assert max(measured["peak_megabytes"] for measured in updates) < 8000
    assert "took under 8 GB" in manual


def test_the_alignment_scores_are_of_the_recorded_runs():
    keys, examined = (
        ("task", "model", "seed", "overrides", "commit"),
        json.loads((RESULTS / "geoquery-alignments.json").read_text()),
    )
    assert examined["runs"]
    for found in examined["runs"]:
        [run] = [run for run in RUNS.values() if all(run[key] == found[key] for key in keys)]
        if "exact_match" in found:
            assert found["exact_match"]["argmax"] == pytest.approx(
                run["metrics"]["test"]["exact_match"], abs=0.01
            )


def test_the_entanglement_figures_are_of_the_recorded_runs():
    examined = json.loads((RESULTS / "entanglement.json").read_text())["runs"]
    keys = ("task", "model", "scale", "seed", "overrides", "commit")
    recorded = [[run[key] for key in keys] for run in RUNS.values()]
    assert examined and all([found[key] for key in keys] in recorded for found in examined)


def test_the_marked_outputs_are_of_the_recorded_language_models():
    examined = json.loads((RESULTS / "language-models.json").read_text())["runs"]
    recorded = [run for run in RUNS.values() if run["model"] in ("nearest", "lm-prompted", "lm-tuned")]
    assert len(examined) == sum(len(run["metrics"]) for run in recorded) > 0
    samples = set()
    for found in examined:
        [run] = [run for run in recorded if reference_to(run) == reference_to(found)]
        scores = run["metrics"][found["split"]]
        assert len(found["marks"]) == scores["n"]
        assert 100 * found["marks"].count("R") / scores["n"] == pytest.approx(scores["exact_match"])
        samples.add((run["task"], run["checksums"][found["split"]]))
    assert samples == {
        (run["task"], run["checksums"][split])
        for run in recorded
        if run["model"] == "nearest"
        for split in run["metrics"]
    }


def test_the_mistakes_on_scan_are_of_the_recorded_runs():
    examined = json.loads((RESULTS / "scan-mistakes.json").read_text())["runs"]
    networks = (run for run in RUNS.values() if MODELS[run["model"]].neural and not run["overrides"])
    recorded = [run for run in networks if run["task"].startswith("scan/") and run["seed"] == 0]
    assert len(examined) == len(recorded) > 0
    for found in examined:
        [run] = [run for run in recorded if reference_to(run) == reference_to(found)]
        assert found["shares"]["right"] == pytest.approx(run["metrics"]["test"]["exact_match"])


def test_no_setting_has_changed_since_the_costs_and_the_samples():
    costs, samples = (
        json.loads((RESULTS / f"{name}.json").read_text())
        for name in ("cognition-costs", "pretrained-samples")
    )
    for run in [cost | {"task": costs["task"], "scale": "laptop"} for cost in costs["costs"]] + samples[
        "runs"
    ]:
        stored = Recipe.from_settings(run["model"], upgrade_settings(run["recipe"]))
        assert (
            stored.differences(current_recipe(run["task"], run["model"], run["scale"], run["overrides"]))
            == {}
        )
    assert not any(record["commit"].endswith("dirty") for record in [costs, *samples["runs"]])


def test_remoto_and_its_baselines_are_treated_alike_on_geoquery():
    lstm, ssnt, soft, hard = (
        current_recipe("geoquery/en/template", model, "laptop") for model in ("lstm", "ssnt", *REMOTO)
    )
    assert lstm.differences(soft) == {}
    assert ssnt.differences(hard).keys() <= {"order", "hidden", "straight_bias", "temperature"}


@pytest.mark.parametrize("model", REMOTO)
def test_the_paper_recipe_on_arithmetic_has_the_papers_length(model):
    assert current_recipe("arithmetic/prefix", model, "paper").training.updates == 2000


def test_no_setting_has_changed_since_the_toy_grid():
    for cell in json.loads((RESULTS / "toy.json").read_text())["grid"]:
        varied = {name: cell["settings"][name] for name in ("width", "dropout")}
        assert cell["settings"] == asdict(ToySettings(**varied))


@pytest.mark.parametrize("model", MODELS)
def test_every_recipe_is_valid(model):
    for task in [*TASKS, "folder/any"]:
        for scale in available_scales(task, model):
            settings = current_recipe(task, model, scale).settings()
            assert settings.items() >= MODELS[model].options.items()
            absolute = "abs" in model or (model, scale) == ("roberta", "paper")
            assert settings.get("positions", "relative") == ("absolute" if absolute else "relative")


@pytest.mark.parametrize("scale", ["laptop", "paper"])
def test_dangle_and_its_baseline_are_treated_alike_on_cogs(scale):
    dangle, baseline = (current_recipe("cogs", model, scale) for model in ("dangle", "transformer"))
    assert baseline.differences(dangle).keys() <= {"layers", "batch_tokens", "pass_tokens"}
    sizes = [
        sum(weight.numel() for weight in recipe.build_model(800).parameters())
        for recipe in (dangle, baseline)
    ]
    assert 0.65 * sizes[1] < sizes[0] <= sizes[1]
