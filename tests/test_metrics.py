"""The metrics by name, each against a plain version or a worked case."""

import functools
import itertools
import json
import sys

import pytest
import sacrebleu
from conftest import assert_refused, read_result, write_files
from hypothesis import given, settings
from hypothesis import strategies as st

from compgen import Example, Task, UserError, get_task, register_metric, run
from compgen.tasks.metrics import METRICS, Metric, stored_metric


def score(name, reference, prediction):
    return METRICS[name].measure(name, [Example("", reference)], [prediction])


clauses = st.lists(
    st.tuples(st.sampled_from("pq"), st.integers(0, 3), st.integers(0, 3)), min_size=1, max_size=5
)


def form(found, variable="{}"):
    return " AND ".join(
        f"{name} ( {variable.format(first)} , {variable.format(second)} )" for name, first, second in found
    )


@settings(deadline=None, max_examples=300)
@given(clauses, st.data(), st.sampled_from(["{}", "x _ {}", "?x{}"]))
def test_variable_match_equals_trying_every_renaming(gold, data, variable):
    renamings = [
        {(name, new[first], new[second]) for name, first, second in gold}
        for new in itertools.permutations(range(4))
    ]
    near = data.draw(st.permutations(sorted(data.draw(st.sampled_from(renamings)))))
    if data.draw(st.booleans()):
        near = [(*near[0][:2], data.draw(st.integers(0, 3))), *near[1:]]
    assert score("variable_match", form(gold, variable), form(near, variable)) == 100 * (
        set(near) in renamings
    )


@pytest.mark.parametrize(
    ("reference", "prediction", "clauses", "variables"),
    [
        (
            "* owl ( 4 ) ; nap ( 9 ) AND agent ( 9 , 4 )",
            "agent ( 9 , 4 ) AND nap ( 9 ) AND * owl ( 4 )",
            100,
            100,
        ),
        (
            "* owl ( 4 ) ; nap ( 9 ) AND agent ( 9 , 4 )",
            "* owl ( 1 ) ; agent ( 2 , 1 ) AND nap ( 2 )",
            0,
            100,
        ),
        ("* owl ( 4 ) ; nap ( 9 )", "owl ( 4 ) ; nap ( 9 )", 0, 0),
        ("top ( x _ 1 , 3 )", "top ( x _ 2 , 5 )", 0, 0),
        ("LAMBDA a . p . q ( a ) AND r ( a )", "LAMBDA b . r ( b ) AND p . q ( b )", 0, 100),
        ("SELECT ?x0 WHERE { ?x0 p M1 . ?x1 q ?x0 }", "SELECT ?x0 WHERE { ?x1 q ?x0 . ?x0 p M1 }", 100, 100),
        ("SELECT ?x0 WHERE { ?x0 p ?x1 }", "SELECT ?x0 WHERE { ?x1 p ?x0 }", 0, 0),
        ("not ( a AND b ) AND c", "not ( a AND c ) AND b", 0, 0),
        ("a AND b OR c", "b OR c AND a", 0, 0),
        ("p ( 1 )", "", 0, 0),
        (
            form([("p", n, (n + 1) % 6) for n in range(6)]),
            form([("p", n, (n + 2) % 6) for n in range(6)]),
            0,
            0,
        ),
        (
            form([("p", n, (n + 1) % 5) for n in range(5)]),
            form([("p", n, (n + 2) % 5) for n in range(5)]),
            0,
            100,
        ),
    ],
)
def test_worked_forms(reference, prediction, clauses, variables):
    assert [score(name, reference, prediction) for name in ("clause_match", "variable_match")] == [
        clauses,
        variables,
    ]


@functools.cache
def distance(first, second):
    if not (first and second):
        return len(first + second)
    changed = distance(first[1:], second[1:]) + (first[0] != second[0])
    return min(changed, 1 + distance(first[1:], second), 1 + distance(first, second[1:]))


@settings(deadline=None)
@given(st.text("ab", max_size=6), st.text("ab", max_size=6))
def test_edit_distance_equals_the_recursion(first, second):
    assert score("character_edit_distance", first, second) == distance(first, second)
    assert score(
        "edit_distance", *(" ".join(2 * letter for letter in text) for text in (first, second))
    ) == distance(first, second)


def test_score_takes_metrics_by_name_and_uses_every_reference(cli, tmp_path):
    firsts, second = ["the owl sat on the old roof", "a yak ate all the hay today"], "an owl was on the roof"
    outputs = [second, "a yak ate the hay today"]
    table = f"source\ttarget\ttarget2\ttype\nx\t{firsts[0]}\t{second}\tp\ny\t{firsts[1]}\t\tq\n"
    write_files(tmp_path, {"test.tsv": table, "out.txt": "\n".join(outputs)})
    command = (
        "score",
        tmp_path,
        tmp_path / "out.txt",
        "--split",
        "test",
        "--metrics",
        "bleu,chrf",
        "edit_distance",
    )
    found, streams = json.loads(cli(*command, "--json").out), [firsts, [second, firsts[1]]]
    assert (found["exact_match"], found["edit_distance"], found["edit_distance_by_category"]) == (
        50,
        0.5,
        {"p": 0, "q": 1},
    )
    assert found["bleu"] == pytest.approx(sacrebleu.corpus_bleu(outputs, streams).score)
    assert found["chrf"] == pytest.approx(sacrebleu.corpus_chrf(outputs, streams).score)
    assert "0.50" in cli(*command).out


def test_a_finished_run_gains_a_metric_without_training_or_losing_one(cli, task_folder, tmp_path):
    command = ("run", task_folder, "lstm", "--scale", "smoke", "--out", tmp_path / "run")
    cli(*command, "--metrics", "chrf")
    assert "training" not in cli(*command, "--metrics", "edit_distance").err
    assert {"chrf", "edit_distance"} <= read_result(tmp_path / "run")["metrics"]["test"].keys()
    assert_refused(cli(*command, "--metrics", "rouge"), "unknown metric")


def test_a_registered_metric_chooses_the_weights_where_it_is_lowest(task_folder, tmp_path, monkeypatch):
    monkeypatch.setitem(METRICS, "mine", None)
    values = iter([5.0, 2.0, 3.0, 4.0])
    register_metric("mine", lambda predictions, references: next(values, 0.0), higher_is_better=False)
    (task_folder / "test.tsv").rename(task_folder / "dev.tsv")
    changes = {"select_by": "mine", "select_every": 2, "patience": 2, "schedule": "constant"}
    result = run(get_task(task_folder), "lstm", "smoke", out=tmp_path / "chosen", overrides=changes)
    run(
        task_folder, "lstm", "smoke", out=tmp_path / "short", overrides={"updates": 4, "schedule": "constant"}
    )
    assert result["stopped_at"] == 8 and "mine" in result["metrics"]["dev"]
    assert len({(tmp_path / name / "model.safetensors").read_bytes() for name in ("chosen", "short")}) == 1
    with pytest.raises(UserError, match="taken"):
        register_metric("bleu", len)


class Capitals(Task):
    name = "capitals"
    splits = ("train", "dev")

    def read(self, split):
        return [Example("a b", "A B"), Example("b", "B", alternatives=("BEE",))]


class Lenient(Capitals):
    """It overrides `metrics`, with an exact match of its own and a score that no table knows."""

    def metrics(self, examples, predictions):
        scores = super().metrics(examples, [prediction.upper() for prediction in predictions])
        return scores | {"words": float(sum(len(prediction.split()) for prediction in predictions))}


def test_the_per_example_form_uses_every_reference():
    task = Capitals()
    examples = task.load("dev")
    assert task.correct("exact_match", examples, ["B A", "BEE"]) == [False, True]
    with pytest.raises(UserError, match=r"bleu does not call .* choose from exact_match"):
        task.correct("bleu", examples, ["A B", "B"])
    with pytest.raises(UserError, match="unknown metric 'blue'; did you mean 'bleu'"):
        task.metric("blue")


def test_clause_match_on_cfq_expands_groups_however_it_is_asked_for():
    task = get_task("cfq/mcd1")
    examples = [Example("q", "SELECT count ( * ) WHERE { M0 film.a film.b M1 }")]
    outputs = ["SELECT count ( * ) WHERE { M0 film.a M1 . M0 film.b M1 }"]
    assert task.all_metrics(examples, outputs, ["clause_match"])["clause_match"] == 100
    assert task.correct("clause_match", examples, outputs) == [True]
    assert Capitals().correct("clause_match", examples, outputs) == [False]


@pytest.mark.parametrize(
    ("task", "name", "higher_is_better", "is_percent"),
    [
        ("mini-cogs", "exact_match", True, True),
        ("mini-cogs", "edit_distance", False, False),
        ("mini-cogs", "loss", False, False),
        ("mini-cogs", "coverage", True, True),
        ("cognition", "cter_aggregate", False, True),
    ],
)
def test_direction_and_unit_outlive_the_task(task, name, higher_is_better, is_percent):
    stored = json.loads(json.dumps(get_task(task).describe_metrics([name, "n", "by_category"])))
    assert list(stored) == [name]
    for metric in (get_task(task).metric(name), stored_metric(name, stored)):
        assert (metric.higher_is_better, metric.is_percent) == (higher_is_better, is_percent)


def test_nothing_is_guessed_from_a_name(monkeypatch):
    monkeypatch.setitem(METRICS, "cter_match", None)
    register_metric("cter_match", lambda predictions, references: 3.0)
    for metric in (Capitals().metric("cter_match"), stored_metric("cter_other_match", {})):
        assert metric.higher_is_better
        assert not metric.is_percent


def test_what_an_overridden_metrics_returns_is_in_the_table():
    task = Lenient()
    examples = task.load("dev")
    assert task.correct("exact_match", examples, ["a b", "a"]) == [True, False]
    assert task.metric("words").measure("words", examples, ["a b", "a"]) == 3
    assert task.with_metrics(["words"]).score("dev", ["a b", "a"])["exact_match"] == 50


def test_select_by_takes_a_score_that_only_an_overridden_metrics_returns(tmp_path):
    changes = {"select_by": "words", "select_every": 2, "updates": 4}
    assert "words" in run(Lenient(), "lstm", "smoke", out=tmp_path, overrides=changes)["metrics"]["dev"]


def test_a_tasks_own_metric_is_reported_with_its_direction():
    class Counted(Capitals):
        def own_metric_table(self):
            return {"blanks": Metric(lambda examples, outputs: outputs.count(""), higher_is_better=False)}

    assert Counted().score("dev", ["", "B"])["blanks"] == 1
    assert not Counted().metric("blanks").higher_is_better


def test_a_changed_copy_leaves_the_task_as_it_was():
    task = Capitals()
    changed = task.renamed("other").with_metrics(["chrf"]).with_metrics(["edit_distance", "chrf"])
    assert (changed.name, changed.metric_names) == ("other", ("chrf", "edit_distance"))
    assert (task.name, task.metric_names) == ("capitals", ())
    with pytest.raises(UserError, match="unknown metric"):
        task.with_metrics(["rouge"])


def test_a_missing_package_is_found_before_anything_is_scored(monkeypatch):
    monkeypatch.setitem(sys.modules, "rapidfuzz", None)
    with pytest.raises(UserError, match=r"edit_distance needs .* pip install rapidfuzz"):
        Capitals().check_metrics(["edit_distance"])
