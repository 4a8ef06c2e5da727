"""`--minutes`, on a clock that moves only with work; and what a run says of each attempt."""

import json
import shutil
from types import SimpleNamespace

import pytest
from conftest import ROOT, assert_refused, contents, read_result

from compgen import OutOfTime, progress, run
from compgen.experiments.evaluation import Decoded
from compgen.inference.networks import NetworkAnswerer
from compgen.models.dangle import Dangle
from compgen.run_files import RunFolder
from compgen.training.updates import Updater

SHORT = ("--scale", "smoke", "--set", "updates=8", "batch_tokens=20", "decode_tokens=2", "output_base=2")


@pytest.fixture
def clock(monkeypatch):
    """An update takes 19.5 seconds, and so does each output. So a minute ends with the third."""
    time = SimpleNamespace(now=0.0, monotonic=lambda: time.now)

    def slow(method):
        def timed(*arguments):
            time.now += 19.5
            return method(*arguments)

        return timed

    monkeypatch.setattr(progress, "time", time)
    monkeypatch.setattr(Updater, "__call__", slow(Updater.__call__))
    monkeypatch.setattr(NetworkAnswerer, "spell", slow(NetworkAnswerer.spell))
    return time


@pytest.mark.parametrize(
    ("model", "changes"), [("dangle", ()), ("transformer", ("select_by=exact_match", "select_every=4"))]
)
def test_a_run_in_short_attempts_ends_as_an_unbroken_one(cli, clock, task_folder, tmp_path, model, changes):
    (task_folder / "dev.tsv").write_text("d d\td d\n")
    shutil.copy(task_folder / "train.tsv", task_folder / "gen.tsv")
    command, stops = ("run", task_folder, model, *SHORT, *changes, "--out"), []
    assert cli(*command, tmp_path / "whole").status == 0
    while (outcome := cli(*command, tmp_path / "broken", "--minutes", 1)).status:
        assert (outcome.status, outcome.out) == (3, "") and len(stops) < 20
        stops.append(outcome.err.splitlines()[-1])
    assert len(set(stops)) == len(stops)  # each got further
    assert "update 3 of 8; repeat the command" in stops[0] and "left to decode" in stops[-1]
    whole, broken = contents(tmp_path / "whole"), contents(tmp_path / "broken")
    assert whole.keys() == broken.keys()
    assert {name for name in whole if whole[name] != broken[name]} <= {
        "metrics.jsonl",
        "provenance.json",
        "result.json",
    }


def test_time_that_runs_out_in_scoring_dev_loses_one_update(clock, task_folder, tmp_path):
    shutil.copy(task_folder / "train.tsv", task_folder / "dev.tsv")
    changes = {"select_by": "exact_match", "select_every": 2, "decode_tokens": 2, "updates": 3}
    with pytest.raises(OutOfTime, match="scoring dev"):
        run(task_folder, "lstm", "smoke", out=tmp_path / "run", overrides=changes, minutes=1)
    result = run(task_folder, "lstm", "smoke", out=tmp_path / "run", overrides=changes)
    assert [attempt["first_update"] for attempt in result["training"]] == [1, 2]


def test_a_slow_save_is_not_followed_by_another_update(clock, task_folder, tmp_path):
    def wait(row):
        clock.now += 40

    with pytest.raises(OutOfTime, match="update 1 of"):
        run(
            task_folder,
            "lstm",
            "smoke",
            out=tmp_path / "run",
            overrides={"checkpoint_every": 1},
            on_log=wait,
            minutes=1,
        )


def test_a_batch_that_outlasts_the_limit_is_given_up(clock, task_folder, tmp_path, monkeypatch):
    step = Dangle.step

    def slow_step(*arguments):
        clock.now += 30
        return step(*arguments)

    monkeypatch.setattr(Dangle, "step", slow_step)
    with pytest.raises(OutOfTime, match=r"3 sources of test are left.*lower decode_tokens"):
        run(task_folder, "dangle", "smoke", out=tmp_path / "run", overrides={"updates": 1}, minutes=1)
    assert clock.now == 19.5 + 2 * 30


def test_a_sweep_stops_in_time_and_goes_on(cli, clock, tmp_path):
    command = ("sweep", "mini-cogs", "--seeds", 1, "--json", "--out", tmp_path, *SHORT, "max_rows=1")
    first = cli(*command, "--minutes", 1)
    assert first.status == 3 and "2 of 2 runs unfinished" in first.err
    assert [job["status"] for job in json.loads(first.out)] == ["stopped", "waiting"]
    assert len(list(tmp_path.glob("mini-cogs/*"))) == 1
    assert [job["status"] for job in json.loads(cli(*command).out)] == ["resumed", "done"]


@pytest.mark.parametrize("minutes", ["0", "-1", "nan", "inf", "soon"])
@pytest.mark.parametrize("command", [("run", "mini-cogs", "lstm"), ("sweep", "mini-cogs")])
def test_a_bad_time_limit_is_refused(cli, tmp_path, command, minutes):
    assert_refused(cli(*command, "--out", tmp_path / "runs", "--minutes", minutes), "minutes")
    assert not (tmp_path / "runs").exists()


@pytest.mark.parametrize("text", ["[]", '{"outputs": 1, "seconds": 0}', '{"outputs": {}'])
def test_damaged_outputs_of_an_earlier_attempt_are_named(tmp_path, text):
    (tmp_path / "decoded.json").write_text(text)
    with pytest.raises(ValueError, match=r"decoded\.json"):
        Decoded.read(RunFolder(tmp_path))


def commits(result):
    training = [(attempt["first_update"], attempt["commit"]) for attempt in result["training"]]
    return training, result["commit"], result["scoring"]["commit"]


def test_each_attempt_at_training_and_the_scoring_keep_their_own_provenance(
    cli, clock, task_folder, tmp_path, monkeypatch
):
    command = ("run", task_folder, "lstm", *SHORT, "--out", tmp_path / "run")
    monkeypatch.setenv("COMPGEN_COMMIT", "first")
    assert cli(*command, "--minutes", 1).status == 3
    with monkeypatch.context() as patch, pytest.raises(TypeError):
        patch.setenv("COMPGEN_COMMIT", "lost")
        patch.setattr("compgen.training.loop.check_finite", None)
        cli(*command)
    monkeypatch.setenv("COMPGEN_COMMIT", "second")
    cli(*command)
    assert commits(read_result(tmp_path / "run")) == ([(1, "first"), (4, "second")], "second", "second")
    monkeypatch.setenv("COMPGEN_COMMIT", "third")
    (task_folder / "dev.tsv").write_text("a b\tb a\n")
    cli(*command)
    assert commits(read_result(tmp_path / "run")) == ([(1, "first"), (4, "second")], "second", "third")


@pytest.mark.parametrize(
    ("state", "expected"),
    [
        ("finished", ([(1, "76381f447734")], "76381f447734", "now")),
        ("unfinished", ([(1, ""), (7, "now")], "now", "now")),
    ],
)
def test_the_first_releases_training_is_never_put_down_to_this_code(tmp_path, monkeypatch, state, expected):
    monkeypatch.chdir(shutil.copytree(ROOT / "tests/stored_runs/0.1.0", tmp_path / "old"))
    monkeypatch.setenv("COMPGEN_COMMIT", "now")
    changes = json.loads((tmp_path / "old/runs.json").read_text())["lstm"]["overrides"]
    for row in ("a a\ta a\n", "b b\tb b\n"):
        (tmp_path / "old/reverse/gen.tsv").write_text(row)
        assert commits(run("reverse", "lstm", "smoke", out=f"{state}/lstm", overrides=changes)) == expected
