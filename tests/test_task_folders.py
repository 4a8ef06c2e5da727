"""task.toml and its options, shards and parallel files, several references, and further splits."""

import json

import pytest
from conftest import assert_refused, write_files

from compgen import Example, get_task
from compgen.tasks.splitting import leakage, write_task


def rows(folder, split="train", **options):
    return [
        (row.source, row.target, row.category, *row.alternatives)
        for row in get_task(folder, **options).load(split)
    ]


OWL = [("the owl", "die Eule", "")]
SAID = {
    "names": (
        {"train.csv": "Notes\nkey;en;de;x;y\n1;the owl;die Eule;a;b\n"},
        'source = "EN"\ntarget = "de"',
        OWL,
    ),
    "one name": ({"train.tsv": "de\ten\ndie Eule\tthe owl\n"}, 'source = "en"', OWL),
    "numbers": ({"train.tsv": "die Eule\t1\t2\tthe owl\n"}, "source = 4\ntarget = 1", OWL),
    "header": ({"train.tsv": "en\tde\nthe owl\tdie Eule\n"}, "header = true", OWL),
    "no header": ({"train.tsv": "in\tout\n"}, "header = false", [("in", "out", "")]),
    "no category": ({"train.tsv": "the owl\tdie Eule\t17\n"}, 'category = ""', OWL),
    "encoding": ({"train.tsv": "é\tø\n".encode("cp1252")}, 'encoding = "cp1252"', [("é", "ø", "")]),
    "as it is": ({"train.tsv": "e\u0301\tb\n"}, "normalize = false", [("e\u0301", "b", "")]),
    "joined": (
        {"eng.trn": "go\twent\tV;PST\n"},
        'files.train = "eng.trn"\ndelimiter = "\\t"\nsource = [1, 3]\ntarget = 2',
        [("go V;PST", "went", "")],
    ),
    "nested": (
        {"train.json": '[{"turns": [{"say": "the owl"}], "gold": {"de": "die Eule"}}]'},
        'source = "turns.0.say"\ntarget = "gold.de"',
        OWL,
    ),
    "translation": (
        {"train.jsonl": '{"translation": {"de": "die Eule", "en": "the owl"}}'},
        'source = "en"',
        OWL,
    ),
    "parallel": ({"train.src": "the owl\n\n", "train.tgt": "die Eule"}, "", OWL),
    "a table first": (
        {"train.tsv": "the owl\tdie Eule\n", "train.json": "{}", "train.src": "a", "train.tgt": "b"},
        "",
        OWL,
    ),
    "text beside notes": ({"train.txt": "IN: the owl OUT: die Eule\n", "test_info.json": "{}"}, "", OWL),
    "languages": ({"train.de": "die Eule\n", "train.en": "the owl\n"}, 'source = "en"\ntarget = "de"', OWL),
    "one file's keys": (
        {"a.csv": "x,y\nthe owl,die Eule\n"},
        'files.train = {path = "a.csv", header = true}',
        OWL,
    ),
    "reference files": (
        {"a": "x\n", "b": "y\n", "c": "z\n"},
        'files.train = ["a", "b", "c"]',
        [("x", "y", "", "z")],
    ),
    "listed shards": (
        {"a.tsv": "source\ttarget\nv\tw\n", "b.tsv": "x\ty\n"},
        'files.train = ["a.tsv", "b.tsv"]',
        [("v", "w", ""), ("x", "y", "")],
    ),
    "listed shards of SCAN": (
        {"a.txt": "IN: v OUT: w\n", "b.txt": "IN: x OUT: y\n"},
        'files.train = ["a.txt", "b.txt"]',
        [("v", "w", ""), ("x", "y", "")],
    ),
    "parallel files called tables": (
        {"a.tsv": "x\n", "b.tsv": "y\n"},
        'files.train = ["a.tsv", "b.tsv"]',
        [("x", "y", "")],
    ),
    "a table beside its workbook": ({"train.tsv": "the owl\tdie Eule\n", "train.xlsx": ""}, "", OWL),
    "reference columns": (
        {"train.tsv": "target_2\tsource\ttarget\nz\tx\ty\n\tv\tw\n"},
        "",
        [("x", "y", "", "z"), ("v", "w", "")],
    ),
    "reference list": (
        {"train.jsonl": '{"source": "x", "target": ["y", "z"]}'},
        "references = true",
        [("x", "y", "", "z")],
    ),
}


@pytest.mark.parametrize("name", SAID)
def test_a_folder_is_read_as_its_task_toml_says(tmp_path, name):
    files, said, expected = SAID[name]
    assert rows(write_files(tmp_path, files | {"task.toml": said.encode("utf-8-sig")})) == expected


def test_an_option_replaces_a_key_and_data_shows_an_example(cli, tmp_path):
    write_files(
        tmp_path, {"train.csv": "en,de,fr\nowl,Eule,hibou\n", "task.toml": 'source = "en"\ntarget = "de"'}
    )
    assert cli("data", tmp_path, "--target", "fr,2", "--split", "train").out == "owl\thibou\t\tEule\n"
    assert "train.csv:2 was read as\n  source: 'owl'\n  target: 'Eule'" in cli("data", tmp_path).err
    assert_refused(cli("data", "mini-cogs", "--source", "en"), "registered task")


@pytest.mark.parametrize(
    ("said", "cause"),
    [
        ("sorce = 1", "did you mean 'source'"),
        ("source = 0", "source must be"),
        ('header = "yes"', "true or false"),
        ('encoding = "rot13"', "encoding must be"),
        ('metrics = ["blue"]', "did you mean 'bleu'"),
        ('source = "nl"', "no column or key is called 'nl'"),
        ("source = 1\ntarget = 1", "two roles"),
        ('files.dev = "gone.tsv"', "no file"),
        ('files."../x" = "train.tsv"', "a split's name"),
        ("source = [", "not valid TOML"),
        pytest.param("source = " + "[" * 5000, "not valid TOML", id="deep"),
    ],
)
def test_a_bad_task_toml_gets_one_line(cli, task_folder, said, cause):
    assert_refused(cli("data", write_files(task_folder, {"task.toml": said})), cause)


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"train.src": "a\nb\nc\n", "train.tgt": "A\nB\n"}, "train.tgt has 2 lines"),
        ({"train.src": "a\nb\nc\n", "train.tgt": "A\n\nC\n"}, "train.src:2: this row has no target"),
        ({"train.en": "a\n", "train.fr": "b\n"}, '`source = "en"` and `target = "fr"`'),
    ],
)
def test_parallel_files_that_may_be_out_of_step_or_reversed_are_refused(cli, tmp_path, files, cause):
    assert_refused(cli("data", write_files(tmp_path, files)), cause)


@pytest.mark.parametrize(
    "name", ["{split}-{shard}.jsonl", "data/{split}-{shard}-9f3c.jsonl", "{split}/data-{shard}.jsonl"]
)
def test_a_hugging_face_folder_is_read_with_all_its_shards(cli, tmp_path, name):
    shards = [
        ("train", "00001-of-00002", "b"),
        ("train", "00000-of-00002", "a"),
        ("validation", "00000-of-00001", "c"),
    ]
    paths = []
    for split, shard, source in shards:
        path = tmp_path / name.format(split=split, shard=shard)
        write_files(path.parent, {path.name: json.dumps({"source": source, "target": "x"})})
        paths.append(path)
    assert rows(tmp_path) == [("a", "x", ""), ("b", "x", "")]
    assert rows(tmp_path, "dev") == [("c", "x", "")]
    paths[0].unlink()
    assert_refused(cli("data", tmp_path), "one of 2 shards")


def test_a_folder_of_tasks_points_to_one_of_them(cli, tmp_path):
    write_files(tmp_path / "en", {"train.tsv": "a\tb\n"})
    assert_refused(cli("data", tmp_path), f"such as {tmp_path / 'en'}")


def test_a_copy_of_a_task_can_leave_text_as_it_is(tmp_path):
    task = get_task(write_files(tmp_path, {"train.tsv": "e\u0301\tb\n"}))
    assert task.without_normalizing().load("train")[0].source == "e\u0301"
    assert task.load("train")[0].source == "é"


def test_a_rewritten_task_keeps_its_tokens_and_metrics_but_not_its_columns(tmp_path):
    keys = 'source = "b"\ntarget = "a"\ntokens = "bpe"\nbpe_size = 50\nmetrics = ["chrf"]'
    task = get_task(write_files(tmp_path / "old", {"train.csv": "a,b\nx,y\n", "task.toml": keys}))
    write_task(tmp_path / "new", {"train": task.load("train")}, task.options_to_keep())
    written = get_task(tmp_path / "new")
    assert written.load("train") == [Example("y", "x")]
    assert written.token_settings == {"tokens": "bpe", "bpe_size": 50}
    assert written.metric_names == ("chrf",)


def test_further_splits_are_scored_and_a_file_that_is_not_read_gets_a_word(cli, task_folder, tmp_path):
    write_files(
        task_folder, dict.fromkeys(["gen_deep.tsv", "valid.tsv", "hard.tsv", "train_small.tsv"], "a b\tb a\n")
    )
    outcome = cli("data", task_folder, "--json")
    assert list(json.loads(outcome.out)) == ["train", "dev", "test", "gen_deep"]
    assert "not read: hard.tsv, train_small.tsv" in outcome.err
    write_files(task_folder, {"task.toml": 'files.hard = "hard.tsv"\nignore = ["train_*"]'})
    outcome = cli("run", task_folder, "lstm", "--scale", "smoke", "--json", "--out", tmp_path / "run")
    assert set(json.loads(outcome.out)["metrics"]) == {"dev", "test", "gen_deep", "hard"}
    assert "not read" not in outcome.err and "source: 'a a'" in outcome.err


def test_a_written_task_reads_back_whatever_its_text(tmp_path):
    splits = {
        "train": [Example('"a"', "e\u0301", "c", alternatives=("x y",)), Example("b", "c")],
        "odd": [Example("d", "e")],
    }
    write_task(tmp_path, splits)
    task = get_task(tmp_path)
    assert {split: task.load(split) for split in task.splits} == splits


def test_leakage_keeps_vowel_signs_and_gives_a_target_one_template():
    train = [Example("किला", "fort"), Example("a river", "river all"), Example("visit Oslo", "go Oslo")]
    test = [
        Example("काला", "black"),
        Example("streams", "river all"),
        Example("Visit Rome!", "go Rome"),
        Example("visit Bern", "go Bern"),
    ]
    found = leakage({"train": train, "test": test})["test"]
    assert found["source is, but for case and punctuation"] == 0
    assert (found["target is in train"], found["template is in train"]) == (1, 2)
