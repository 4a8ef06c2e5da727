"""What each release stored still opens. tools/records/pin_release.py wrote these folders."""

import functools
import json
import shutil

import pytest
from conftest import ROOT, assert_refused, contents, read_result

from compgen.experiments import recipes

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
    lines = cli("report", folder).out.splitlines()
    [line] = [line for line in lines if line.startswith(f"| {result['model']} | ours")]
    assert f"| {result['metrics']['test']['exact_match']:.1f} |" in line
    assert json.loads(cli(*command, folder, "--json").out) == result
    assert contents(folder) == before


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
    changed = {"learning_rate": 0.5, "layers": 1, "max_rows": 3}
    monkeypatch.setattr(recipes, "RULES", [*recipes.RULES, recipes.Rule("smoke", "*", "dangle", changed)])
    before, folder = contents(finished), finished.parents[1] / "unfinished" / finished.name
    for place in (folder, finished):
        outcome = cli(*command, place)
        assert (
            outcome.status == 0 and "begun with (layers=2, not 1; learning_rate=0.005, not 0.5" in outcome.err
        )
    assert_ends_as_the_release_did(folder, finished)
    assert_refused(cli(*command, finished, "--set", "layers=1"), "a different run")  # another command
    assert_refused(cli(*(part for part in command if part != "width=8"), finished), "a different run")
    assert contents(finished) == before
