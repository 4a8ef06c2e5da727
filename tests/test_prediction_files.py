"""Predictions are found by a file's ending and its columns' names, and what is ambiguous is refused."""

import json

import pytest
from conftest import assert_refused, write_files
from test_user_files import as_csv, as_json_lines, as_parquet, as_workbook

from compgen import get_task
from compgen.errors import CompgenWarning
from compgen.tasks.prediction_files import read_predictions, score_file, write_predictions

# Source, target and prediction. One prediction in four is right, and one is empty.
ROWS = [("x", "X", "no"), ("y", "f ( Y , Y )", ""), ("z", 'say "Z"', 'say "Z"'), ("e", "É", "f ( a , b )")]
PREDICTIONS = [prediction for _, _, prediction in ROWS]
NAMES = ("source", "target", "prediction")
RECORDS = [dict(zip(NAMES, row, strict=True)) for row in ROWS]


def as_tsv(rows):
    return "".join("\t".join(str(cell) for cell in row) + "\n" for row in rows)


def score(cli, folder, name, content, rows=ROWS):
    write_files(folder, {"test.tsv": as_tsv(row[:2] for row in rows), name: content})
    return cli("score", folder, folder / name, "--split", "test", "--json")


FORMS = {
    "plain.txt": "\n".join(PREDICTIONS) + "\n\n\n",
    "plain.tsv": "\n".join(PREDICTIONS),
    "powershell.out": "\r\n".join(PREDICTIONS).encode("utf-16"),
    "with-header.txt": "\n".join(["Prediction", *PREDICTIONS]),
    "with-scores.tsv": as_tsv((prediction, "-0.0420") for prediction in PREDICTIONS),
    "a-runs-own.tsv": as_tsv((*row, "") for row in ROWS),
    "trimmed-and-sorted.tsv": as_tsv(sorted(ROWS)).replace("\t\n", "\n"),
    "saved-by-a-spreadsheet.tsv": as_csv(ROWS[::-1], "\t"),
    "saved-with-a-header.tsv": as_csv([NAMES, *ROWS], "\t"),
    "saved-as-csv.tsv": as_csv(ROWS, ";"),
    "gold-last.out": as_tsv((row[0], row[2], row[1]) for row in [NAMES, *ROWS]),
    "category-third.tsv": as_tsv(
        [("input", "label", "category", "pred"), *((*row[:2], "c", row[2]) for row in ROWS)]
    ),
    "no-sources.tsv": as_tsv([("gold", "output"), *(row[1:] for row in ROWS)]),
    "title.csv": "Results, second try\n\n" + as_csv([NAMES, *ROWS]),
    "leading-spaces.csv": as_csv([NAMES, *((*row[:2], row[2].replace("no", " no")) for row in ROWS)]),
    "one-column.csv": as_csv([prediction] for prediction in PREDICTIONS),
    "pandas.csv": as_csv([("", "prediction"), *enumerate(PREDICTIONS)]),
    "texts.jsonl": as_json_lines(PREDICTIONS),
    "objects.jsonl": as_json_lines(RECORDS[::-1]),
    "tokens.jsonl": as_json_lines({"prediction": prediction.split()} for prediction in PREDICTIONS),
    "texts.json": json.dumps(PREDICTIONS),
    "columns.json": json.dumps({"predictions": PREDICTIONS, "references": [[row[1]] for row in ROWS]}),
    "table.parquet": as_parquet(RECORDS),
    "workbook.xlsx": as_workbook(results=[NAMES, *ROWS]),
}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_scores_the_same(cli, tmp_path, name):
    outcome = score(cli, tmp_path, name, FORMS[name])
    assert outcome.err == ""
    assert json.loads(outcome.out)["exact_match"] == 25


def test_predictions_are_compared_in_nfc(cli, tmp_path):
    assert json.loads(score(cli, tmp_path, "out.txt", "a\nb\nc\nE\u0301").out)["exact_match"] == 25


AMBIGUOUS = {
    "gold-last.tsv": (as_tsv((row[0], "no", row[1]) for row in ROWS), "in that order"),
    "source-second.tsv": (as_tsv((row[1], row[0], row[1]) for row in ROWS), "in that order"),
    "numbered.tsv": (as_tsv(enumerate(row[1] for row in ROWS)), "`prediction`"),
    "numbered.csv": (as_csv(enumerate(row[1] for row in ROWS)), "`prediction`"),
    "the-split-itself.tsv": (as_tsv(row[:2] for row in ROWS), "no third one"),
    "the-split-with-names.csv": (as_csv([("input", "output"), *(row[:2] for row in ROWS)]), "cannot tell"),
    "the-split.jsonl": (as_json_lines({"source": row[0], "target": row[1]} for row in ROWS), "cannot tell"),
    "scores-third.tsv": (as_tsv((*row[:2], -0.5) for row in ROWS), "numbers"),
    "prediction-fourth.tsv": (as_tsv((*row[:2], "c", row[1]) for row in ROWS), "its category"),
    "two-candidates.tsv": (as_tsv([("source", "pred", "hyp"), *ROWS]), "could be the predictions"),
    "other-order.tsv": (as_tsv([NAMES[1:], *(row[1:] for row in ROWS[::-1])]), "the split's order"),
    "shuffled.jsonl": (
        as_json_lines({"id": number, "pred": "a"} for number in (1, 0, 2, 3)),
        "not in the order",
    ),
    "n-best.jsonl": (as_json_lines([{"prediction": ["a b", "a c"]}] * 4), "list of phrases"),
    "json.txt": (as_json_lines([{"prediction": "a"}] * 4), ".jsonl"),
    "unquoted.csv": ("\n".join(PREDICTIONS), "end its name in .txt"),
    "quoted.tsv": (as_tsv([NAMES[::2], *((row[0], '"a"') for row in ROWS)]), "a spreadsheet's"),
    "repeated.tsv": (as_tsv([*ROWS, ROWS[0]]), "no further row"),
    "cut-short.csv": (as_csv([NAMES, *ROWS[:2]]), "no row for the source 'z'"),
}


@pytest.mark.parametrize("name", AMBIGUOUS)
def test_what_is_ambiguous_or_does_not_fit_is_refused(cli, tmp_path, name):
    content, cause = AMBIGUOUS[name]
    assert_refused(score(cli, tmp_path, name, content), name, cause)


def test_a_quoted_prediction_in_a_runs_table_keeps_its_quotes(cli, tmp_path):
    table = as_tsv([("a", "A", '"A"', ""), ("b", "B", "B", "")])
    outcome = score(cli, tmp_path, "out.tsv", table, [("a", "A"), ("b", "B")])
    assert json.loads(outcome.out)["exact_match"] == 50


def test_rows_of_one_source_are_paired_by_their_targets(cli, tmp_path):
    rows = [("a", "A", "A"), ("a", "B", "B")]
    assert json.loads(score(cli, tmp_path, "out.tsv", as_tsv(rows[::-1]), rows).out)["exact_match"] == 100


@pytest.mark.parametrize("name", ["predictions-test.tsv", "copy.tsv"])
def test_a_run_on_a_sample_is_scored_on_that_sample(tmp_path, name):
    task = get_task(
        write_files(tmp_path, {"test.tsv": as_tsv((f"s {n}", f"t {n}", n % 2) for n in range(30))})
    )
    sample = task.scored_sample(task.load("test"), 5)
    predictions = [sample[0].target, "", "no", "no", sample[4].target]
    write_predictions(tmp_path / name, sample, predictions)
    assert read_predictions(tmp_path / name) == (sample, predictions)
    with pytest.warns(CompgenWarning, match="5 of the 30 rows"):
        metrics = score_file(task, tmp_path / name, "test")
    assert metrics["n"] == 5
    assert metrics["exact_match"] == 40
