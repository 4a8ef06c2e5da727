"""Arithmetic, GeoQuery and its gold alignments."""

import ast
import random
import re
from collections import Counter

import pytest
from conftest import needs

from compgen.book import alignments
from compgen.book.alignments import wanted_order
from compgen.permutations import recognize
from compgen.tasks import arithmetic, geoquery
from compgen.tasks.downloads import data_folder
from compgen.tasks.lookup import get_task

SYMBOLS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/"}


def by_python(node):
    """The postfix form and the depth, from Python's own parser."""
    if isinstance(node, ast.Constant):
        return str(node.value), 0
    left, left_depth = by_python(node.left)
    right, right_depth = by_python(node.right)
    return f"( {left} {right} {SYMBOLS[type(node.op)]} )", 1 + max(left_depth, right_depth)


@pytest.mark.parametrize(
    ("name", "trained", "held_out", "longest"),
    [
        ("arithmetic", {2, 3}, {4, 5, 6}, 61),
        ("arithmetic/depth7", {2, 3, 4, 5, 6}, {7}, 49),
        pytest.param("arithmetic/released", {2, 3}, {4}, 61, marks=needs(arithmetic.FILES)),
    ],
)
def test_arithmetic_rows_are_right_and_gen_is_deeper(name, trained, held_out, longest):
    splits = {split: get_task(name).load(split) for split in ("train", "dev", "test", "gen")}
    for row in (row for rows in splits.values() for row in rows):
        postfix, depth = by_python(ast.parse(row.source, mode="eval").body)
        assert (row.target, row.category) == (postfix, f"depth {depth}") and len(postfix.split()) <= longest
    for split, depths in (("train", trained), ("gen", held_out)):
        assert {row.category for row in splits[split]} == {f"depth {depth}" for depth in depths}
    assert not set(splits["train"]) & {*splits["dev"], *splits["test"], *splits["gen"]}


@needs(arithmetic.FILES)
@pytest.mark.parametrize("split", ["train", "dev", "test", "gen"])
def test_the_prefix_form_has_each_operator_after_its_opening_bracket(split):
    rows = get_task("arithmetic/prefix").load(split)
    assert [row.source for row in rows] == [row.source for row in get_task("arithmetic/released").load(split)]
    for row in rows:
        prefix = []
        opened = []
        for token in row.source.split():
            if token in "+-*/":
                prefix.insert(opened.pop(), token)
            else:
                prefix.append(token)
                if token == "(":
                    opened.append(len(prefix))
        assert row.target.split() == prefix


def test_the_postfix_order_is_separable():
    generator = random.Random(0)
    rows = (arithmetic.random_expression(depth, 61, generator) for depth in range(1, 9))
    assert all(recognize(arithmetic.postfix_order(row.source.split())) for row in rows)


@needs(geoquery.FILES)
@pytest.mark.parametrize(
    ("division", "sizes"), [("iid", [540, 60, 280]), ("template", [544, 60, 276]), ("length", [540, 60, 280])]
)
def test_geoquery_has_the_same_programs_in_each_language(division, sizes):
    tasks = [get_task(f"geoquery/{language}/{division}") for language in ("en", "de", "zh")]
    assert all(list(task.sizes().values()) == sizes for task in tasks)
    for split in tasks[0].splits:
        assert len({tuple(row.target for row in task.load(split)) for task in tasks}) == 1
        assert len({task.load(split)[0].source for task in tasks}) == 3


@needs(geoquery.FILES)
def test_the_folds_hold_out_each_tuning_row_once_and_no_template_of_their_training_rows():
    whole = get_task("geoquery/en/template")
    pooled = Counter(whole.load("train") + whole.load("dev"))
    folds = [get_task(f"geoquery/en/fold{number}") for number in range(4)]
    assert Counter(row for fold in folds for row in fold.load("dev")) == pooled
    for fold in folds:
        assert Counter(fold.load("train") + fold.load("dev")) == pooled and len(fold.load("dev")) == 151
        train, dev = (
            {
                re.sub(r"\b(state|city|river|place|country)id .*", r"\1", row.target)
                for row in fold.load(split)
            }
            for split in ("train", "dev")
        )
        assert not train & dev


@needs(geoquery.FILES)
@pytest.mark.parametrize("language", ["de", "zh"])
@pytest.mark.parametrize("division", ["iid", "template", "length"])
def test_the_join_equals_an_independent_one_except_for_repeated_questions(language, division):
    english = list(geoquery.read_corpus("en").values())
    repeated = {geoquery.without_brackets(row.source) for row in english if english.count(row) > 1}
    task = get_task(f"geoquery/{language}/{division}")
    for split in task.splits:
        path = data_folder() / "geoquery" / language / f"{division.replace('length', 'len')}_{split}.tsv"
        if not path.exists():
            pytest.skip("no independently joined files are in COMPGEN_DATA")
        lines = path.read_text(encoding="utf-8").splitlines()
        for line, ours, original in zip(lines, task.load(split), task.english(split), strict=True):
            same = line.split() == f"{ours.source} {ours.target}".split()
            assert same or geoquery.without_brackets(original.source) in repeated


@needs(geoquery.FILES | {f"aligned {name}": file for name, file in alignments.FILES.items()})
def test_gold_links_point_at_the_names_that_a_program_copies():
    gold = alignments.gold_links("en")
    checked = 0
    assert len(gold) > 700
    for (question, program), links in gold.items():
        tokens = program.split()
        words = question.split()
        assert len(links) == len(tokens) and max(wanted_order(links)) < len(words)
        if tokens[-2] == "stateid" and words.count(tokens[-1]) == 1:
            checked += 1
            assert words[links[-1]] == tokens[-1]
    assert checked > 200


@needs(geoquery.FILES)
@pytest.mark.parametrize(("division", "untuned"), [("iid", 93), ("length", 89)])
def test_geoquery_is_also_scored_on_the_questions_that_no_setting_was_chosen_on(division, untuned):
    folds = get_task("geoquery/en/fold0")
    tuned_on = {example.source for split in folds.splits for example in folds.load(split)}
    task = get_task(f"geoquery/en/{division}")
    outputs = [example.target if example.source in tuned_on else "" for example in task.load("test")]
    scores = task.score("test", outputs)
    assert scores["untuned"] == {"n": untuned, "exact_match": 0}
    assert scores["exact_match"] == pytest.approx(100 * (280 - untuned) / 280)
