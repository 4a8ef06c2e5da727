"""A run folder keeps to itself: nothing in it joins a run unasked, and nothing in it leads outside."""

import json
import shutil

import pytest
from conftest import assert_refused, contents, read_result
from safetensors.torch import load_file

from compgen import Example, OutOfTime, Task, UserError, load_run, run
from compgen.training.checkpoints import save_tensors

SMOKE = ("lstm", "--scale", "smoke", "--set", "updates=4")
ANSWERS = json.dumps([["a b", "b a"]] * 50)


def run_lstm(task, folder, **options):
    return run(task, "lstm", "smoke", out=folder, overrides={"updates": 4}, **options)


@pytest.fixture
def begun(task_folder, tmp_path):
    with pytest.raises(OutOfTime):
        run_lstm(task_folder, tmp_path / "run", minutes=1e-9)
    return tmp_path / "run"


@pytest.fixture
def finished(task_folder, begun):
    run_lstm(task_folder, begun)
    return begun


@pytest.fixture
def outside(tmp_path):
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside" / "diary.tsv").write_text("my\tprivate\tnotes\t\n" * 3)
    return tmp_path / "outside"


def edit_json(path, change):
    stored = json.loads(path.read_text())
    change(stored)
    path.write_text(json.dumps(stored))


@pytest.mark.parametrize("name", ["samples.json", "tokens.json", "decoded.json", "entanglement.json"])
def test_a_new_run_refuses_a_folder_that_holds_a_runs_file(cli, task_folder, tmp_path, name):
    (tmp_path / name).write_text(ANSWERS)
    assert_refused(cli("run", task_folder, *SMOKE, "--out", tmp_path), name, "choose another --out")
    assert contents(tmp_path) == {name: ANSWERS.encode()}


def test_samples_that_the_recipe_does_not_ask_for_are_not_trained_on(task_folder, begun, tmp_path):
    (begun / "samples.json").write_text(ANSWERS)
    run_lstm(task_folder, begun)
    run_lstm(task_folder, tmp_path / "clean")
    assert contents(begun)["model.safetensors"] == contents(tmp_path / "clean")["model.safetensors"]


def test_no_write_follows_a_link(task_folder, begun, outside, tmp_path):
    run_lstm(task_folder, tmp_path / "clean")
    before = contents(outside)
    for name in [*contents(tmp_path / "clean"), "checkpoint.safetensors"]:
        (begun / f"{name}.partial").symlink_to(outside / "diary.tsv")
        (begun / f"{name}.saving").symlink_to(outside)
    (begun / "vocabulary.json").unlink()
    (begun / "vocabulary.json").symlink_to(outside / "diary.tsv")
    assert run_lstm(task_folder, begun)["metrics"] == read_result(tmp_path / "clean")["metrics"]
    assert contents(outside) == before


@pytest.mark.parametrize("name", [".lock", "tensorboard", "predictions-test.tsv"])
def test_a_run_refuses_a_link_that_leads_out(cli, task_folder, begun, outside, name):
    before = contents(outside)
    (begun / name).unlink(missing_ok=True)
    (begun / name).symlink_to(outside if name == "tensorboard" else outside / "diary.tsv")
    assert_refused(cli("run", task_folder, *SMOKE, "--out", begun), name, "leads out")
    assert contents(outside) == before


@pytest.mark.parametrize(("command", "name"), [("errors", "predictions-test.tsv"), ("rules", "grammar.txt")])
def test_no_command_prints_a_file_through_a_link(cli, finished, outside, command, name):
    (finished / name).unlink(missing_ok=True)
    (finished / name).symlink_to(outside / "diary.tsv")
    assert_refused(cli(command, finished), name, "leads out")


def test_weights_may_be_a_link_to_another_disk(finished, outside):
    outputs = load_run(finished).decode(["a b"])
    (finished / "model.safetensors").rename(outside / "weights")
    (finished / "model.safetensors").symlink_to(outside / "weights")
    assert load_run(finished).decode(["a b"]) == outputs


def test_a_stored_split_cannot_name_another_file(cli, finished, outside):
    split = "x/../../outside/diary"
    (finished / "predictions-x").mkdir()
    edit_json(finished / "result.json", lambda result: result["metrics"].update({split: {"n": 3}}))
    assert_refused(cli("errors", finished, "--split", split), "split's name")


def test_a_task_with_such_a_split_is_refused_before_training(tmp_path):
    class Slashed(Task):
        name = "slashed"
        splits = ("train", "../test")

        def read(self, split):
            return [Example("a", "b")]

    with pytest.raises(UserError, match="split's name"):
        run_lstm(Slashed(), tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"width": 10**6}, "width can be at most"),
        ({"beam": 10**9}, "beam can be at most"),
        ({"output_base": 10**9}, "output_base can be at most"),
        ({"width": 16_384}, "the model would have"),
    ],
)
def test_a_stored_recipe_is_held_to_the_limits(cli, task_folder, finished, changes, cause):
    edit_json(finished / "recipe.json", lambda stored: stored["recipe"].update(changes))
    assert_refused(cli("predict", finished), "recipe.json", cause)
    outcome = cli("run", task_folder, *SMOKE, "--out", finished)
    assert outcome.status == 2 and cause in outcome.err


def test_a_stored_beam_past_the_limit_can_be_replaced(finished):
    edit_json(finished / "recipe.json", lambda stored: stored["recipe"].update(beam=5000))
    assert load_run(finished, overrides={"beam": 2}).settings.beam == 2


@pytest.mark.parametrize(
    "changes",
    [{"word_vectors": "glove:/private.txt"}, {"start_from": "example:dangle"}, {"grammar_samples": 1}],
)
def test_a_stored_recipe_brings_in_nothing_that_the_command_does_not(cli, task_folder, begun, changes):
    edit_json(begun / "recipe.json", lambda stored: stored["recipe"].update(changes))
    assert_refused(cli("run", task_folder, *SMOKE, "--out", begun), "a different run", *changes)


def test_best_weights_that_no_log_accounts_for_are_not_taken(task_folder, begun, tmp_path):
    run(task_folder, "lstm", "smoke", seed=1, out=tmp_path / "other")
    save_tensors(
        begun / "best.safetensors", load_file(tmp_path / "other/model.safetensors"), {"score": "100"}
    )
    run_lstm(task_folder, begun)
    run_lstm(task_folder, tmp_path / "clean")
    assert contents(begun)["model.safetensors"] == contents(tmp_path / "clean")["model.safetensors"]


def test_outputs_from_before_a_grammar_was_induced_are_not_scored(task_folder, tmp_path):
    scores = run(task_folder, "grammar", out=tmp_path / "run")["metrics"]
    for name in ("grammar.txt", "result.json"):
        (tmp_path / "run" / name).unlink()
    (tmp_path / "run/decoded.json").write_text(json.dumps({"outputs": {"a b": "wrong"}, "seconds": 0.0}))
    assert run(task_folder, "grammar", out=tmp_path / "run")["metrics"] == scores


@pytest.mark.parametrize(
    ("folder", "store"), [("snapshots/abc", "blobs"), ("runs/one", ".git/annex/objects/x")]
)
def test_a_folder_of_links_into_its_own_store_opens(cli, task_folder, tmp_path, folder, store):
    run(task_folder, "grammar", out=tmp_path / "run")
    shutil.copytree(tmp_path / "run", tmp_path / store)
    (tmp_path / folder).mkdir(parents=True)
    for name in contents(tmp_path / store):
        (tmp_path / folder / name).symlink_to(tmp_path / store / name)
    assert load_run(tmp_path / folder).predict(["a b"]) == ["b a"]
    assert cli("errors", tmp_path / folder).status == 0
