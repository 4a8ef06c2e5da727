"""Reports: what is averaged, what is marked, and that text stays text."""

import csv
import io
import json

import pytest
from conftest import ROOT, assert_refused, needs

from compgen.book.records import headline_scores, load_records
from compgen.experiments.recipes import recipe_settings
from compgen.plots.tables import mean_and_spread
from compgen.reports.rendering import report
from compgen.tasks import geoquery
from compgen.tasks.lookup import get_task


def save(folder, score, task="folder/mine", model="mine", seed=0, **changes):
    """Write a result whose only score is `score`, on test."""
    result = {"format": 1, "task": task, "model": model, "scale": "laptop", "seed": seed, "overrides": {}}
    result |= {"recipe": {"updates": 5}, "checksums": {"train": "a"}}
    result |= {"metrics": {"test": {"n": 10, "exact_match": score, "by_category": {}}}} | changes
    folder.mkdir(parents=True)
    (folder / "result.json").write_text(json.dumps(result))


def cells(outcome):
    return [tuple(row.values())[1:7] for row in csv.DictReader(io.StringIO(outcome.out))]


def test_only_seeds_are_averaged(cli, tmp_path):
    save(tmp_path / "a", 10.0)
    save(
        tmp_path / "b", 20.0, seed=1, overrides={"pass_tokens": 64}, recipe={"updates": 5, "pass_tokens": 64}
    )
    save(tmp_path / "c", 60.0, seed=2)
    save(tmp_path / "d", 1.0, overrides={"updates": 9}, recipe={"updates": 9})
    save(tmp_path / "e", 2.0, scale="paper")
    save(tmp_path / "f", 3.0, seed=3, checksums={"train": "edited"})
    save(tmp_path / "g", 10.0)
    save(tmp_path / "h", 4.0, seed=4, recipe={"updates": 5, "only_here": 1})
    outcome = cli("report", tmp_path, tmp_path / "a", "--format", "csv")
    assert cells(outcome) == [
        ("mine", "ours, laptop", "test", "30", f"{700**0.5:.6g}", "3"),
        ("mine", "ours, laptop, variant 2", "test", "3", "", "1"),
        ("mine", "ours, laptop, variant 3", "test", "4", "", "1"),
        ("mine", "ours, paper", "test", "2", "", "1"),
        ("mine", "ours, laptop, updates=9", "test", "1", "", "1"),
    ]
    assert len(outcome.err.splitlines()) == outcome.err.count("differs in data") == 2
    assert "| mine | ours, laptop | 3 | 30.0 ± 26.5 |" in cli("report", tmp_path).out


def test_a_repeated_seed_with_other_scores_is_named(cli, tmp_path):
    save(tmp_path / "a", 10.0)
    save(tmp_path / "b", 90.0)
    outcome = cli("report", tmp_path)
    assert "| 1 | 10.0 |" in outcome.out and str(tmp_path / "b") in outcome.err


def test_a_group_is_marked_if_any_of_its_runs_is(tmp_path):
    save(tmp_path / "a", 10.0)
    save(tmp_path / "b", 20.0, seed=1, misses_recipe=True)
    today = recipe_settings("folder/mine", "lstm", "laptop")
    save(tmp_path / "c", 30.0, model="lstm", recipe=today)
    save(tmp_path / "d", 40.0, model="lstm", recipe=today | {"updates": 7})
    [table] = report(tmp_path)
    assert [(line.model, line.source, line.cells) for line in table.lines] == [
        ("lstm", "ours, laptop", [[30]]),
        ("lstm", "ours, laptop, earlier recipe", [[40]]),
        ("mine", "ours, laptop, without the task's recipe", [[10, 20]]),
    ]


def test_a_scores_unit_comes_from_the_result_and_not_from_its_name(tmp_path):
    kinds = {
        "bleu_gap": {"higher_is_better": False, "is_percent": False},
        "share": {"higher_is_better": True, "is_percent": True},
    }
    for seed, value in enumerate([90.0, 100.0]):
        metrics = {"test": {"n": 10, "bleu_gap": value, "share": value}}
        save(tmp_path / str(seed), 0.0, seed=seed, metrics=metrics, metric_kinds=kinds)
    [table] = report(tmp_path, intervals=True)
    # With two values, the interval is 12.706 times half their distance to each side.
    assert table.table().lines[1][3:] == ["95.00 (31.47 to 158.53)", "95.0 (31.5 to 100.0)"]


def test_geoquery_and_cfq_say_what_was_tuned_on(cli, tmp_path):
    scores = {"n": 280, "exact_match": 70.0}
    untuned = {"test": scores | {"untuned": {"n": 93, "exact_match": 61.0}}}
    save(tmp_path / "a", 0.0, "geoquery/en/iid", metrics=untuned, named_metrics=[])
    save(tmp_path / "b", 50.0, "geoquery/en/iid", "other")
    save(tmp_path / "c", 50.0, "cfq/mcd1", named_metrics=[])
    found = {table.name: table for table in report(tmp_path)}
    for name, columns in (("geoquery", "en/iid"), ("task-geoquery/en/iid", "test")):
        shown = found[name].only([columns, f"{columns} untuned"]).table()
        assert [line[3:] for line in shown.lines[1:]] == [["70.0", "61.0"], ["50.0", ""]]
        assert "187 of the 280" in found[name].note
    assert "en/template untuned" not in found["geoquery"].columns
    for name in ("table4", "task-cfq/mcd1"):
        assert "dev is out of distribution" in found[name].note
    assert "187 of the 280" in cli("report", tmp_path, "--compare", "mine", "other").out


@needs(geoquery.FILES)
def test_the_note_on_geoquery_counts_the_test_rows_in_the_tuning_folds():
    fold = get_task("geoquery/en/fold0")
    pool = {*fold.load("train"), *fold.load("dev")}
    [table] = report(ROOT / "data/results/geoquery/en/iid", ["geoquery"])
    for division in ("iid", "length"):
        test = get_task(f"geoquery/en/{division}").load("test")
        assert f"{sum(row in pool for row in test)} of the {len(test)} {division} test" in table.note
    assert not pool & set(get_task("geoquery/en/template").load("test"))


def test_a_mean_over_tasks_takes_only_the_seeds_that_have_them_all(cli, tmp_path):
    for number, task in enumerate(["cfq/mcd1", "cfq/mcd2/inverted", "cfq/mcd3/inverted"]):
        save(tmp_path / str(number), 30.0 * number, task)
    save(tmp_path / "more", 50.0, "cfq/mcd1", seed=1)
    text = cli("report", tmp_path).out
    assert "| mine | ours, laptop | 1 to 2 | 25.0 ± 35.4 (2) | 30.0 (1) | 60.0 (1) | 30.0 (1) |" in text
    assert "| roberta | published |  | 60.6 | 33.6 | 36.0 | 43.4 |" in text
    assert "| roberta-dangle | ours | 0 | not run | not run | not run | not run |" in text
    assert "| HPD | quoted |  | 72.0 | 66.1 | 63.9 | 67.3 |" in text and "| T5-11B-mod | quoted |" in text


def test_the_records_give_every_table_and_agree_with_the_chapters(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT)
    found = {comparison.name: comparison for comparison in report("data/results")}
    assert {"table2", "table3", "table4", "table5", "table7", "arithmetic", "geoquery"} < found.keys()
    seeds = [headline_scores(result) for result in load_records("cogs", ["dangle"])["dangle"]]
    expected = [mean_and_spread([seed[key] for seed in seeds]) for key in ("OSM", "CP", "PP", "gen")]
    assert ["dangle", "ours, laptop", "5", *expected] in found["table2"].table().lines
    assert [line.model for line in found["table2"].lines if line.source == "quoted"] == [
        "Tree-MAML",
        "LexLSTM",
    ]
    assert all(
        "cognition/small" in line.source for line in found["table7"].lines if line.is_ours and any(line.cells)
    )
    assert cli("report", "--records", "--table", "table2", "--table", "table5", "--out", tmp_path).status == 0
    assert {path.name for path in tmp_path.glob("table2*")} == {
        f"table2.{end}" for end in ("md", "csv", "tex", "png", "pdf")
    }
    assert (tmp_path / "table5.png").read_bytes().startswith(b"\x89PNG")


def test_a_users_text_stays_text_in_every_format(cli, tmp_path):
    save(tmp_path / "run", 5.0, r"folder/..|<b>$\x$", r"=1+1&\input{a}_$^$", overrides={"joiner": "%\n#"})
    assert cli("report", tmp_path / "run", "--out", tmp_path / "out").status == 0
    text = {
        path.suffix: path.read_text()
        for path in (tmp_path / "out").glob("task*")
        if path.suffix not in (".png", ".pdf")
    }
    assert "<b>" not in text[".md"] and "$" not in text[".md"]
    unwrapped = text[".tex"].replace(r"\\ ", "")
    assert r"=1+1\&\textbackslash{}input\{a\}\_\$\textasciicircum{}\$" in unwrapped and r"\%" in unwrapped
    assert r"\x" not in text[".tex"]
    assert next(csv.DictReader(io.StringIO(text[".csv"])))["model"] == r"'=1+1&\input{a}_$^$"


@pytest.mark.parametrize("name", ["../../escaped", "/escaped", "a/../../../escaped", "\x1b[2J", "😀" * 200])
def test_a_name_in_a_result_stays_inside_the_reports_folder(cli, tmp_path, name):
    save(tmp_path / "run", 5.0, name, name)
    out = tmp_path / "deep" / "deeper" / "out"
    outcome = cli("report", tmp_path / "run", "--out", out)
    assert outcome.status == 0 and "\x1b" not in outcome.out
    assert {path.parent for path in tmp_path.rglob("*") if path.is_file()} == {tmp_path / "run", out}


def test_a_report_replaces_only_its_own_files(cli, tmp_path):
    save(tmp_path / "run", 5.0)
    for _ in range(2):
        assert cli("report", tmp_path, "--out", tmp_path / "out").status == 0
    (tmp_path / "out" / "table2.tex").write_text("precious")
    assert_refused(cli("report", tmp_path, "--table", "table2", "--out", tmp_path / "out"), "table2.tex")
    assert [path.read_text() for path in (tmp_path / "out").glob("table2*")] == ["precious"]


@pytest.mark.parametrize(
    ("changes", "fragment"),
    [
        ({"format": 2}, "upgrade"),
        ({"metrics": [1]}, "metrics"),
        ({"seed": "0"}, None),
        ({"metrics": {}}, "no scores"),
    ],
)
def test_a_damaged_result_is_named(cli, tmp_path, changes, fragment):
    save(tmp_path / "run", 5.0, **changes)
    assert_refused(cli("report", tmp_path), fragment or "'seed'")


def test_without_paths_it_reads_runs_and_mistakes_get_one_line(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert_refused(cli("report"), "no finished run")
    assert_refused(cli("report", "."), "holds no result.json")
    assert_refused(cli("report", "absent"), "absent")
    assert "dangle" in cli("report", "--records", "--table", "table2").out
    save(tmp_path / "runs" / "a", 5.0)
    assert "| 5.0 |" in cli("report").out
    assert_refused(cli("report", "runs", "--table", "tabel2"), "'table2'")
    assert_refused(cli("report", "runs", "--format", "html"), "format")
