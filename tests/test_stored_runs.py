"""What each release stored still opens. tools/records/pin_release.py wrote these folders."""

import functools
import json
import shutil

import pytest
from conftest import ROOT, assert_refused, contents, read_result

from compgen.experiments import recipes
from compgen.experiments.formats import read_description
from compgen.experiments.settings import Recipe

RELEASES = ROOT / "tests" / "stored_runs"
VERSIONS = sorted(path.name for path in RELEASES.iterdir())


@functools.cache
def stored_runs(version):
    return json.loads((RELEASES / version / "runs.json").read_text())


RUNS = [(version, name) for version in VERSIONS for name in stored_runs(version)]
UNFINISHED = [
    (version, name) for version, name in RUNS if (RELEASES / version / "unfinished" / name).exists()
]


@pytest.fixture(params=RUNS, ids="/".join)
def old_run(request, tmp_path, monkeypatch):
    """In a copy of a release's files: a finished run's folder, its command up to `--out`, and its outputs."""
    version, name = request.param
    monkeypatch.chdir(shutil.copytree(RELEASES / version, tmp_path / version))
    run = stored_runs(version)[name]
    task = run.get("task", "reverse")
    model = run.get("model", name)
    changes = (f"{setting}={value}" for setting, value in run["overrides"].items())
    command = ("run", task, model, "--scale", "smoke", "--device", "cpu", "--set", *changes, "--out")
    return tmp_path / version / "finished" / name, command, run["outputs"]


def test_a_finished_run_predicts_reports_and_is_left_as_it_is(cli, old_run, tmp_path):
    folder, command, outputs = old_run
    before, result = contents(folder), read_result(folder)
    (tmp_path / "sources.txt").write_text("\n".join(outputs))
    assert cli("predict", folder, tmp_path / "sources.txt").out.splitlines() == list(outputs.values())
    rows = [[cell.strip() for cell in line.split("|")] for line in cli("report", folder).out.splitlines()]
    [header] = [row for row in rows if "seeds" in row]
    [row] = [row for row in rows if result["model"] in row[1:2]]
    assert row[header.index("test")] == f"{result['metrics']['test']['exact_match']:.1f}"
    assert json.loads(cli(*command, folder, "--json").out) == result
    assert contents(folder) == before


def test_upgrading_gives_every_stored_recipe_exactly_todays_settings():
    """A new setting fails this until `upgrades` says what its absence meant."""
    paths = [*RELEASES.glob("*/*/*/recipe.json"), *ROOT.glob("compgen/examples/*/recipe.json")]
    paths += ROOT.glob("data/results/**/*-seed*.json")
    assert len(paths) > 500
    for path in paths:
        stored = read_description(path)
        assert stored["recipe"].keys() == Recipe.from_settings(stored["model"], {}).settings().keys(), path


def test_a_report_keeps_two_recipes_apart_though_one_lacks_the_key_in_which_they_differ(cli, tmp_path):
    old = read_result(RELEASES / "0.1.0" / "finished" / "remoto-soft")
    for seed, added in enumerate([{}, {"rule_dropout": 0.0}, {"rule_dropout": 0.5}]):
        result = old | {"seed": seed, "recipe": old["recipe"] | added}
        (tmp_path / f"remoto-soft-smoke-seed{seed}.json").write_text(json.dumps(result))
    lines = [line.split(" | ") for line in cli("report", tmp_path).out.splitlines() if "| ours" in line]
    assert [(line[1].endswith("variant 2"), line[2]) for line in lines] == [(False, "2"), (True, "1")]


def losses(folder):
    return [json.loads(line)["loss"] for line in (folder / "metrics.jsonl").read_text().splitlines()]


def assert_ends_as_the_release_did(folder, finished):
    assert losses(folder) == pytest.approx(losses(finished), rel=1e-3)
    assert read_result(folder)["recipe"].items() >= read_result(finished)["recipe"].items()
    assert contents(folder)["predictions-test.tsv"] == contents(finished)["predictions-test.tsv"]


@pytest.mark.parametrize("old_run", UNFINISHED, ids="/".join, indirect=True)
def test_an_unfinished_run_resumes_and_ends_as_the_release_did(cli, old_run):
    finished, command, _ = old_run
    folder = finished.parents[1] / "unfinished" / finished.name
    outcome = cli(*command, folder)
    assert outcome.status == 0 and "6/12" in outcome.err and "0/12" not in outcome.err
    assert_ends_as_the_release_did(folder, finished)


@pytest.mark.parametrize("old_run", [("0.1.0", "dangle")], indirect=True)
def test_a_folder_goes_on_by_its_own_recipe_when_todays_has_changed(cli, old_run, monkeypatch):
    finished, command, _ = old_run
    assert "earlier recipe" not in cli("report", finished).out
    changed = {"learning_rate": 0.5, "layers": 1, "max_rows": 3}
    monkeypatch.setattr(recipes, "RULES", [*recipes.RULES, recipes.Rule("smoke", "*", "dangle", changed)])
    before, folder = contents(finished), finished.parents[1] / "unfinished" / finished.name
    for place in (folder, finished):
        outcome = cli(*command, place)
        assert (
            outcome.status == 0 and "begun with (layers=2, not 1; learning_rate=0.005, not 0.5" in outcome.err
        )
    assert_ends_as_the_release_did(folder, finished)
    assert "earlier recipe" in cli("report", finished).out
    assert_refused(cli(*command, finished, "--set", "layers=1"), "a different run")  # another command
    assert_refused(cli(*(part for part in command if part != "width=8"), finished), "a different run")
    assert contents(finished) == before
