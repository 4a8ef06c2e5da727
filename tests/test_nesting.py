"""The nested view of COGS, and the way back."""

import gzip
import os
from pathlib import Path

import pytest
from conftest import needs_cogs

from compgen.tasks.lookup import get_task

SPLITS = ("train", "dev", "test", "gen")
PUBLISHED = Path(os.environ.get("COMPGEN_DATA", "")) / "cogs-variable-free"
SKIPPED = {"a", "A", "the", "The", "in", "on", "beside", "that", "was", "by", "to", "."}
LABELS = {"agent", "theme", "recipient", "ccomp", "xcomp", "nmod", "in", "on", "beside", *"().,=*"}


def positions_of(source, nested):
    """Found without a grammar: the term has the content words in order, but each verb before its subject."""
    places = iter(place for place, word in enumerate(source.split()) if word not in SKIPPED)
    tokens = nested.split()
    found = {}

    def read(start, subject=None):
        """The end of the node at `start`. A controlled clause repeats the positions of its `subject`."""
        head = start + (tokens[start] == "*")
        end = head + 1
        is_verb = tokens[end : end + 1] == ["("] and tokens[end + 1] != "nmod"
        if not is_verb:
            found[head] = next(places)
        first = None
        separator = "("
        while tokens[end : end + 1] == [separator]:
            separator = ","
            label = tokens[end + 1]
            begin = tokens.index("=", end) + 1
            if subject:
                found.update({begin + step: found.get(old, 0) for step, old in enumerate(subject)})
                end = begin + len(subject)
            else:
                end = read(begin, first if label == "xcomp" else None)
            if is_verb and first is None:
                found[head] = next(places)
            first = first or range(begin, end)
        return end + (first is not None)

    read(0)
    assert all(index in found for index, token in enumerate(tokens) if token not in LABELS)
    return [found.get(index, 0) for index in range(len(tokens))]


@pytest.mark.parametrize(
    ("name", "count"),
    [
        ("mini-cogs", 7300),
        pytest.param("cogs", 51_155, marks=needs_cogs),
        pytest.param("cogs/official", 51_155, marks=needs_cogs),
    ],
)
def test_every_row_comes_back(name, count):
    task = get_task(name)
    rows = [row for split in SPLITS for row in task.load(split)]
    view = task.nested_view
    assert len(rows) == count
    for row in rows:
        nested = view.nest(row.target)
        positions = [] if row.category == "primitive" else positions_of(row.source, nested)
        assert view.flatten(nested, positions) == row.target


@needs_cogs
@pytest.mark.skipif(not PUBLISHED.is_dir(), reason="ReCOGS's variable-free files are not in COMPGEN_DATA")
@pytest.mark.parametrize("split", SPLITS)
def test_the_tree_is_the_published_form(split):
    lines = gzip.decompress((PUBLISHED / f"{split}.tsv.gz").read_bytes()).decode().splitlines()
    ours = [[row.source, row.target] for row in get_task("cogs/tree").load(split)]
    assert ours == [line.split("\t")[:2] for line in lines]


@pytest.mark.parametrize("nested", ["find ( agent = Ada", "find ( agent )", "kite roof", "* kite", "( ) ("])
@pytest.mark.parametrize("name", ["cogs", "cogs/official"])
def test_what_is_no_term_has_no_flat_form(name, nested):
    assert get_task(name).nested_view.flatten(nested, range(len(nested.split()))) == ""
