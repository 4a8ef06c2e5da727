"""A user's table reads the same however it was saved, or gets an error that points at the line."""

import csv
import gzip
import io
import json

import pytest
from conftest import assert_refused

from compgen.errors import CompgenWarning
from compgen.models.vocabulary import SPECIALS, Vocabulary
from compgen.tasks.lookup import get_task

ROWS = [('"hi" she said', "say ( she , hi ) ; done"), ("# 007", "null"), ("null", "007"), ("河 é", '"open')]
TSV = "".join(f"{source}\t{target}\n" for source, target in ROWS)


def as_csv(rows, delimiter=","):
    csv.writer(text := io.StringIO(), delimiter=delimiter).writerows(rows)
    return text.getvalue()


FORMS = {
    "plain.tsv": TSV,
    "bom.tsv": TSV.encode("utf-8-sig"),
    "crlf.tsv": TSV.replace("\n", "\r\n"),
    "cr.tsv": TSV.replace("\n", "\r"),
    "utf16.tsv": TSV.replace("\n", "\r\n").encode("utf-16"),
    "utf16-no-mark.tsv": TSV.encode("utf-16-be"),
    "packed.tsv.gz": gzip.compress(TSV.encode(), mtime=0),
    "no-last-newline.tsv": TSV.rstrip("\n"),
    "header.tsv": "SRC\tTgt\n" + TSV,
    "title.tsv": "My data, second try\t\t\n\nInput\tOutput\n" + TSV,
    "empty-rows.tsv": "\n" + TSV.replace("\n", "\n\t\t\n \n"),
    "trailing.tsv": TSV.replace("\t", " \t ").replace("\n", " \t\t\t \n"),
    "reordered.tsv": "id\ttarget\tsource\n" + "".join(f"1\t{target}\t{source}\n" for source, target in ROWS),
    "plain.csv": as_csv(ROWS),
    "semicolons.csv": as_csv([("source", "target"), *ROWS], ";"),
    "declared.csv": "sep=;\n" + as_csv(ROWS, ";"),
    "title.csv": "My data, second try\n,\n" + as_csv([("Source", "Target"), *ROWS]),
    "padded.csv": as_csv([(*row, "", "") for row in ROWS]).encode("utf-16"),
    "objects.jsonl": "\n\n".join(
        json.dumps({"Output": target, "id": 1, "input": source}) for source, target in ROWS
    ),
    "lists.jsonl": "\n".join(json.dumps([source.split(), target]) for source, target in ROWS),
}


def write(folder, name, content):
    path = folder / f"train.{name.split('.', 1)[1]}"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


@pytest.mark.parametrize("name", FORMS)
def test_every_form_reads_the_same(tmp_path, name):
    write(tmp_path, name, FORMS[name])
    assert [(row.source, row.target, row.category) for row in get_task(tmp_path).load("train")] == [
        (*row, "") for row in ROWS
    ]


@pytest.mark.parametrize(
    ("name", "content", "line", "cause"),
    [
        ("x.tsv", "a\tb\n\nc\t\n", 3, "no target"),
        ("x.tsv", "a title without a header\na\tb\n", 1, "no target"),
        ("x.tsv", "a\tb\n\tc\n", 2, "no source"),
        ("x.tsv", "a,b\n", 1, "a tab"),
        ("x.tsv", "target\tcategory\na\tb\n", 1, "both a source and a target"),
        ("x.tsv", "", 1, "no examples"),
        ("x.tsv", "source\ttarget\n", 1, "no examples"),
        ("x.tsv", "a\tb\tc\td\n", 1, "more than 3 columns"),
        ("x.tsv", "a\tb\ncafé\tb\n".encode("latin-1"), 2, "UTF-8"),
        ("x.csv", 'source,target\n"a\nb",c\n"d,e\n', 4, "quotes"),
        ("x.csv", "source,target\na,f ( x , y )\n", 2, "more than 2 columns"),
        ("x.csv", "a,b\nc,f ( x , y )\n", 2, "more cells"),
        ("x.csv", "a;f ( x , y )\n", 1, "separator"),
        ("x.jsonl", '{"source": "a", "target": null}', 1, "no target"),
        ("x.jsonl", '{"source": "a", "target": "b"}\n{"source"', 2, "JSON"),
        ("x.jsonl", '{"english": "a"}', 1, "source"),
    ],
)
def test_a_bad_file_is_refused_with_its_line(cli, tmp_path, name, content, line, cause):
    path = write(tmp_path, name, content)
    assert_refused(cli("data", tmp_path), f"{path}:{line}:", cause)


def test_json_numbers_keep_their_spelling(tmp_path):
    write(tmp_path, "x.jsonl", '{"source": 1.50, "target": 1e3, "category": true}')
    [row] = get_task(tmp_path).load("train")
    assert (row.source, row.target, row.category) == ("1.50", "1e3", "true")


def test_column_names_below_real_rows_are_data(tmp_path):
    write(tmp_path, "x.tsv", "a\tb\ninput\toutput\n")
    with pytest.warns(CompgenWarning, match="train.tsv:2"):
        assert [row.source for row in get_task(tmp_path).load("train")] == ["a", "input"]


def test_a_tsv_that_a_spreadsheet_quoted_gets_a_warning(tmp_path):
    write(tmp_path, "x.tsv", '"source"\t"target"\n"a"\t"b"\n')
    with pytest.warns(CompgenWarning, match="save it as CSV"):
        assert get_task(tmp_path).load("train")[0].source == '"a"'


def test_each_split_loads_without_the_others(cli, task_folder):
    (task_folder / "train.csv").write_text("a,b\n")
    assert cli("data", task_folder, "--split", "test").status == 0
    assert_refused(cli("data", task_folder, "--split", "train"), "keep one")


def test_text_that_spells_a_special_symbol_is_an_ordinary_word():
    text = " ".join(SPECIALS)
    vocabulary = Vocabulary.from_texts([text])
    assert min(vocabulary.encode(text)) >= len(SPECIALS)
    assert vocabulary.decode(vocabulary.encode(text)) == text
