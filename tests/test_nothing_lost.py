"""Damage is noticed, results are not silently replaced, and failures of the machine get one line."""

import errno
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import assert_refused, contents, read_result, write_files

from compgen import OutOfTime, get_task, load_run, run

SMOKE = ("lstm", "--scale", "smoke")


@pytest.fixture
def finished(cli, task_folder, tmp_path):
    command = ("run", task_folder, *SMOKE, "--out", tmp_path / "run")
    assert cli(*command).status == 0
    return tmp_path / "run", command


def zero_a_block(path):
    data = path.read_bytes()
    path.write_bytes(data[:-600] + bytes(512) + data[-88:])


def test_zeroed_weights_are_noticed_and_removing_them_trains_again(cli, finished):
    folder, command = finished
    before = contents(folder)
    zero_a_block(folder / "model.safetensors")
    assert_refused(cli("predict", folder), "checksum", "remove it to train again")
    (folder / "model.safetensors").unlink()
    assert "trained again" in cli(*command).err
    assert contents(folder)["model.safetensors"] == before["model.safetensors"]
    assert [path.read_bytes() for path in folder.glob("replaced-*.json")] == [before["result.json"]]


def test_a_zeroed_checkpoint_is_noticed(cli, task_folder, tmp_path):
    with pytest.raises(OutOfTime):
        run(task_folder, "lstm", "smoke", out=tmp_path / "run", minutes=1e-9)
    zero_a_block(tmp_path / "run" / "checkpoint.safetensors")
    outcome = cli("run", task_folder, *SMOKE, "--out", tmp_path / "run")
    assert outcome.status == 2 and "checkpoint.safetensors is damaged" in outcome.err


def test_a_reordered_vocabulary_is_noticed_and_a_reformatted_one_is_not(cli, finished):
    path = finished[0] / "vocabulary.json"
    words = json.loads(path.read_text())
    path.write_text(json.dumps(words), encoding="utf-8-sig")
    assert load_run(finished[0]).vocabulary.words == words
    path.write_text(json.dumps(words[::-1]))
    assert_refused(cli("predict", finished[0]), "vocabulary.json", "checksum")


@pytest.mark.parametrize("log", ["", "\n", '{"update": 2', "[]"])
def test_a_damaged_log_costs_only_the_training_time(cli, finished, log):
    folder, command = finished
    scores = read_result(folder)["metrics"]
    (write_files(folder, {"metrics.jsonl": log}) / "result.json").unlink()
    assert "metrics.jsonl is missing, empty or damaged" in cli(*command).err
    assert (read_result(folder)["metrics"], read_result(folder)["train_seconds"]) == (scores, None)


@pytest.mark.parametrize("metrics", [None, {}])
def test_a_result_without_scores_is_not_done(cli, task_folder, tmp_path, metrics):
    command = ("sweep", task_folder, "--models", *SMOKE, "--seeds", "1", "--out", tmp_path / "runs", "--json")
    cli(*command)
    [path] = (tmp_path / "runs").rglob("result.json")
    path.write_text(json.dumps(read_result(path.parent) | {"metrics": metrics}))
    [outcome] = json.loads(cli(*command).out)
    assert outcome["status"] == "failed" and "remove it to score the run again" in outcome["cause"]


def test_two_folders_of_one_name_keep_their_own_runs(cli, task_folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for language, row in [("en", "a b\tb a\n"), ("he", "c d\td c\n")]:
        write_files(shutil.copytree(task_folder, tmp_path / language / "mcd1"), {"test.tsv": row})
    cli("run", "en/mcd1", *SMOKE)
    first = contents(Path("runs/folder/mcd1/lstm-smoke-seed0"))
    for seed in (0, 1):
        assert (
            f"runs/folder/he/mcd1/lstm-smoke-seed{seed}" in cli("run", "he/mcd1", *SMOKE, "--seed", seed).err
        )
    Path("en").rename("moved")
    assert "training" not in cli("run", "moved/mcd1", *SMOKE).err
    assert (
        "training" not in cli("run", "he/mcd1", *SMOKE, "--out", "runs/folder/he/mcd1/lstm-smoke-seed0").err
    )
    assert contents(Path("runs/folder/mcd1/lstm-smoke-seed0")) == first
    assert cli("report").out.count("## folder/") == 2


def test_scores_that_are_replaced_are_kept_with_a_word(cli, finished, task_folder):
    folder, command = finished
    before = read_result(folder)
    write_files(task_folder, {"test.tsv": "d d\td d\n"})
    assert "the rows of test are not those that were scored" in cli(*command).err
    assert [json.loads(path.read_text()) for path in folder.glob("replaced-*.json")] == [before]
    assert read_result(folder)["metrics"]["test"]["n"] == 1


def test_a_folder_from_before_nfc_goes_on_with_its_own_text(cli, task_folder, tmp_path):
    write_files(task_folder, {"train.tsv": "e\u0301 a\ta e\u0301\n", "test.tsv": "a\ta\n"})
    run(get_task(task_folder, normalize=False), "lstm", "smoke", out=(folder := tmp_path / "run"))
    stored = json.loads((folder / "recipe.json").read_text())
    del stored["task_folder"], stored["vocabulary_checksum"]
    (folder / "recipe.json").write_text(json.dumps(stored))
    (folder / "tokens.json").unlink()
    assert json.loads(cli("run", task_folder, *SMOKE, "--out", folder, "--json").out) == read_result(folder)
    write_files(tmp_path, {"in.txt": "e\u0301 a\n"})
    assert "unknown" not in cli("predict", folder, tmp_path / "in.txt").err


def test_a_full_disk_names_the_file(cli, task_folder, tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("os.fsync", full)
    assert_refused(
        cli("run", task_folder, *SMOKE, "--out", tmp_path / "run"),
        "No space",
        tmp_path / "run" / "recipe.json",
    )


def test_running_out_of_memory_is_one_line(cli, task_folder, monkeypatch):
    monkeypatch.setattr("compgen.tasks.folders.FolderTask.read", lambda *_: bytearray(2**62))
    assert_refused(cli("data", task_folder), "out of memory")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="no /dev/full")
def test_a_full_standard_output_is_named():
    with Path("/dev/full").open("w") as full:
        done = subprocess.run(
            [sys.executable, "-m", "compgen", "list"], stdout=full, stderr=subprocess.PIPE, text=True
        )
    assert (
        done.returncode == 2 and done.stderr.endswith("'standard output'\n") and done.stderr.count("\n") == 1
    )


@pytest.mark.parametrize("module", ["compgen.tasks.lookup", "numpy._core._multiarray_umath", "torch._C"])
def test_ctrl_c_at_start_up_is_one_line(module):
    script = f"""
import runpy, signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)
def interrupt(event, what):
    if event == "import" and what[0] == {module!r}:
        signal.raise_signal(signal.SIGINT)
sys.addaudithook(interrupt)
sys.argv[1:] = ["predict", "nowhere"]
runpy.run_module("compgen", run_name="__main__")
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (
        done.returncode == 130
        and done.stderr.startswith("compgen: interrupted")
        and done.stderr.count("\n") == 1
    )
