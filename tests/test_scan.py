"""SCAN's files against its grammar, and its format in a user's folder."""

import pytest
from conftest import assert_refused, needs

from compgen.tasks.lookup import get_task
from compgen.tasks.scan import DIVISIONS, Scan

SIZES = {
    "simple": (16728, 4182),
    "length": (16990, 3920),
    "add-jump": (14670, 7706),
    "add-turn-left": (21890, 1208),
    "around-right": (15225, 4476),
} | {f"mcd{number}": (8365, 1045) for number in (1, 2, 3)}
REPEATS = {"twice": 2, "thrice": 3}
needs_scan = needs({file.name: file for division in DIVISIONS for file in Scan(division).files()})


def actions(words):
    """Return the actions of a command, by the grammar in SCAN's paper."""
    for link in ("and", "after"):
        if link in words:
            first = actions(words[: words.index(link)])
            second = actions(words[words.index(link) + 1 :])
            return first + second if link == "and" else second + first
    if words[-1] in REPEATS:
        return actions(words[:-1]) * REPEATS[words[-1]]
    act = [] if words[0] == "turn" else [f"I_{words[0].upper()}"]
    turn = [f"I_TURN_{words[-1].upper()}"] if len(words) > 1 else []
    if "around" in words:
        return (turn + act) * 4
    if "opposite" in words:
        return turn + turn + act
    return turn + act


@needs_scan
@pytest.mark.parametrize("division", SIZES)
def test_each_split_is_whole_and_follows_the_grammar(division):
    train, test = (get_task(f"scan/{division}").load(split) for split in ("train", "test"))
    assert (len(train), len(test)) == SIZES[division]
    assert all(row.target.split() == actions(row.source.split()) for row in train + test)
    assert not {row.source for row in train} & {row.source for row in test}


@needs_scan
def test_the_repeated_primitive_is_kept():
    assert [row.source for row in Scan("add-jump").load("train") if "jump" in row.source] == ["jump"] * 1467


def run_program(words):
    """The actions of a program in prefix order."""
    if words[0] in ("and", "after"):
        verbs = [place for place, word in enumerate(words) if word in ("walk", "look", "run", "jump", "turn")]
        middle = verbs[1] - (words[verbs[1] - 1] in ("twice", "thrice"))
        first = run_program(words[1:middle])
        second = run_program(words[middle:])
        return first + second if words[0] == "and" else second + first
    assert not {"and", "after", "twice", "thrice"} & set(words[1:])
    count = REPEATS.get(words[0])
    return actions(words[1:]) * count if count else actions(words)


@needs_scan
@pytest.mark.parametrize("division", ["simple", "length"])
def test_each_program_reorders_its_command_and_gives_its_actions(division):
    task = get_task(f"scan-sp/{division}")
    wanted = {}
    for split in ("train", "test"):
        wanted |= {row.source: row.target.split() for row in Scan().load(split)}
    rows = [row for split in task.splits for row in task.load(split)]
    assert len(rows) == 20_910 and {row.source: run_program(row.target.split()) for row in rows} == wanted
    assert all(sorted(row.source.split()) == sorted(row.target.split()) for row in rows)
    if division == "length":
        lengths = [{len(row.source.split()) for row in task.load(split)} for split in task.splits]
        assert lengths == [{1, 2, 3, 4, 5, 6}, {7}, {8, 9}]


def test_a_folder_of_marked_lines_is_a_task(cli, tmp_path):
    (tmp_path / "train.txt").write_bytes(
        "\ufeffIN: hop  twice OUT: HOP HOP\r\n\r\n IN:\tinput\tOUT:\toutput".encode()
    )
    outcome = cli("data", tmp_path, "--split", "train")
    assert (outcome.out, outcome.err) == ("hop twice\tHOP HOP\t\ninput\toutput\t\n", "")
    (tmp_path / "test.txt").write_text("notes")
    (tmp_path / "train.tsv").write_text("a\tb\n")
    assert cli("data", tmp_path, "--json").out == '{"train": 1}\n'


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("hop\tHOP", "IN: source"),
        ("IN: hop OUT:", "no target"),
        ("IN: OUT: HOP", "no source"),
        ("IN: a OUT: A IN: b OUT: B", "twice"),
    ],
)
def test_a_bad_line_is_named(cli, tmp_path, line, cause):
    (tmp_path / "train.txt").write_text(f"IN: a OUT: A\n{line}\n")
    assert_refused(cli("data", tmp_path), "train.txt:2", cause)
