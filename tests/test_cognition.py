"""CoGnition's loader and scores, against the official script's figures."""

import json
import subprocess
from collections import Counter
from dataclasses import replace

import openpyxl
import pytest
import sacrebleu
from conftest import needs_cognition

from compgen.errors import UserError
from compgen.experiments.plans import make_plan
from compgen.experiments.runs import run
from compgen.tasks import cognition
from compgen.tasks.base import Example
from compgen.tasks.cognition import (
    FILES,
    KINDS,
    MODIFIERS,
    Cognition,
    CompoundExample,
    chinese_bleu,
    compound_error,
    read_lexicon,
    roles,
    unsegmented,
)
from compgen.tasks.downloads import data_folder

LEXICON = read_lexicon(
    [
        "the\t/",
        "every\t每",
        "red\t红",
        "kite\t纸鸢",
        "kite\t风筝",
        "mod2\t地上",
        "under\t下",
        "found\t找/发现",
        "liked\t喜欢/",
    ]
)


@pytest.mark.parametrize(
    ("compound", "translation", "has_verb", "fault"),
    [
        ("every red kite", "每 只 红 风@@ 筝", False, ""),
        ("the kite", "纸鸢", False, "missing noun"),
        ("every red kite", "每只风筝", False, "missing adjective"),
        ("every red kite", "每只风筝是红的", False, "misplaced adjective"),
        ("every red kite", "风筝。每只红风筝。红的", False, ""),
        ("every kite", "风筝每只", False, "misplaced determiner"),
        ("under the kite on the floor", "地上的风筝下", False, ""),
        ("under the kite on the floor", "风筝在地上下", False, "misplaced modifier"),
        ("found the kite on the floor", "发现风筝在地上", True, ""),
        ("found the kite", "风筝", True, "missing head"),
        ("liked the kite", "风筝", True, ""),
        ("every kite", "", False, "missing determiner"),
    ],
)
def test_each_rule_of_the_scorer(compound, translation, has_verb, fault):
    assert compound_error(compound, translation, LEXICON, has_verb) == fault


@pytest.mark.parametrize(
    ("compound", "cause"), [("kite", "not a CoGnition"), ("the fox", "no entry for 'fox'")]
)
def test_a_compound_that_cannot_be_scored(compound, cause):
    with pytest.raises(UserError, match=cause):
        compound_error(compound, "风筝", LEXICON)


def test_bleu_is_over_characters():
    output = "狐狸在屋顶上找到了风筝。"
    reference = "狐狸在屋顶上发现了一只风筝。"
    expected = sacrebleu.corpus_bleu([" ".join(output)], [[" ".join(reference)]], tokenize="none").score
    assert 0 < expected < 100
    assert chinese_bleu(["狐@@ 狸 在屋顶 上找到了　风筝。"], [reference]) == pytest.approx(expected)


def test_the_table_has_the_benchmarks_own_metrics():
    task = Cognition()
    task.lexicon = LEXICON
    examples = [CompoundExample("every kite fell", "每 只 风@@ 筝 都 掉 了", "NP", compound="every kite")] * 3
    outputs = ["每只风筝都掉了", "每只风筝掉下来了", "风筝掉了"]
    assert task.correct("exact_match", examples, outputs) == [True, False, False]
    assert task.correct("cter_instance", examples, outputs) == [True, True, False]
    scores = task.metrics(examples, outputs)
    assert (scores["cter_instance"], scores["cter_aggregate"]) == (pytest.approx(100 / 3), 100)
    assert task.metric("bleu").measure("bleu", examples, outputs) == scores["bleu"] > 0
    assert "tok:zh" in scores["bleu_signature"]
    with pytest.raises(UserError, match="gen split"):
        task.check_metrics(["cter_instance"], [Example("a kite", "风筝")])


def rates(metrics):
    return round(metrics["cter_instance"], 3), round(metrics["cter_aggregate"], 3)


@needs_cognition
@pytest.mark.parametrize("spell", [str, unsegmented, lambda text: " ".join(unsegmented(text))])
def test_the_references_get_the_official_figures_however_they_are_spaced(cli, tmp_path, spell):
    path = tmp_path / "outputs.txt"
    path.write_text("".join(spell(row.target) + "\n" for row in Cognition().load("gen")), encoding="utf-8")
    metrics = json.loads(cli("score", "cognition", path, "--split", "gen", "--json").out)
    assert rates(metrics) == (2.620, 9.815)
    assert (metrics["n"], metrics["exact_match"], metrics["bleu"]) == (10_800, 100, pytest.approx(100))


@needs_cognition
def test_the_published_outputs_get_the_official_figures():
    paths = [data_folder() / f"cognition/eval/paper_results/{kind}-git.xlsx" for kind in KINDS]
    if not all(path.exists() for path in paths):
        pytest.skip("the published system outputs are not in COMPGEN_DATA")
    outputs = []
    for path in paths:
        header, *rows = openpyxl.load_workbook(path, read_only=True).active.values
        outputs += [row[header.index("hyp")] for row in rows]
    assert rates(Cognition().score("gen", outputs)) == (24.972, 57.963)


@needs_cognition
def test_the_small_task_holds_out_what_it_does_not_train_on():
    task = Cognition(small=True)
    assert task.sizes() == {"train": 19_000, "dev": 500, "test": 500, "gen": 10_800}
    train = task.load("train")
    gen = task.load("gen")
    assert len({row.source for split in ("train", "dev", "test") for row in task.load(split)}) == 20_000
    assert all(row.compound in row.source for row in gen)
    assert [row.compound for row in gen] == [row.compound for row in gen[::5] for _ in range(5)]
    text = [f" {row.source} " for row in train]
    phrases = {name: phrase for phrase, name in MODIFIERS.items()}
    atoms = {phrases.get(atom, atom) for row in gen[::5] for atom in roles(row.compound).values()}
    counts = sorted(sum(f" {atom} " in line for line in text) for atom in atoms)
    assert (len(counts), counts[0], sum(count < 10 for count in counts)) == (74, 3, 7)  # as chapter 8 says
    whole = "|".join(text)
    assert sum(f" {row.compound} " in whole for row in gen[::5]) == 10
    assert not any("@@" in row.target for row in train)
    assert not {row.source for row in gen} & {row.source for row in train}


def test_the_training_files_are_checked_by_their_git_names(tmp_path, monkeypatch):
    monkeypatch.setenv("COMPGEN_DATA", str(tmp_path))
    for language, text in (("en", "the fox slept .\na kite\n"), ("zh", "狐@@ 狸 睡 了 。\n风筝\n")):
        file = FILES[f"train.{language}"]
        path = tmp_path / file.name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode())
        with pytest.raises(UserError, match="does not match its checksum"):
            file.fetch()
        name = subprocess.check_output(["git", "hash-object", "--no-filters", path], text=True).strip()
        monkeypatch.setitem(cognition.FILES, f"train.{language}", replace(file, checksum=f"git:{name}"))
    assert [(row.source, row.target) for row in Cognition().load("train")] == [
        ("the fox slept .", "狐@@ 狸 睡 了 。"),
        ("a kite", "风筝"),
    ]


@needs_cognition
def test_a_smoke_run(tmp_path):
    metrics = run("cognition/small", "dangle-encdec", "smoke", out=tmp_path)["metrics"]
    assert metrics["gen"].keys() >= {"bleu", "cter_instance", "cter_aggregate"}
    assert "bleu" in metrics["dev"] and "cter_instance" not in metrics["dev"]


@needs_cognition
def test_a_sample_of_the_compound_test_has_whole_compounds():
    splits = make_plan("cognition/small", "transformer", overrides={"evaluation_rows": 48}).splits
    assert sorted(Counter(row.compound for row in splits["gen"]).values()) == [5] * 10
    assert len(splits["test"]) == 48
