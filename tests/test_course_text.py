"""The chapters use the field's words, in short cells, and the glossary and the bibliography cover them."""

import ast
import json
import re

import pytest
from conftest import ROOT

NBS = ROOT / "nbs"
CHAPTERS = sorted(NBS.glob("[0-9]_*/[0-9]*.ipynb"))
LONGEST_CELL = 30
TERMS = [
    "inversion transduction grammar", "ITG", "bracketing transduction grammar", "dynamic programming", "CKY",
    "inside algorithm", "tree CRF", "PCFG", "Gumbel-softmax", "importance sampling", "cross-attention",
    "KV cache", "subword", "BPE", "pointer network", "copy mechanism", "HMM", "CTC", "IBM Model 1", "example",
    "autoregressive", "out-of-distribution", "systematicity", "productivity",
]  # fmt: skip


def sources(path, kind):
    cells = json.loads(path.read_text(encoding="utf-8"))["cells"]
    return ["".join(cell["source"]) for cell in cells if cell["cell_type"] == kind]


def prose(path):
    return "\n".join(sources(path, "markdown"))


def says(text, term):
    """A plural counts, and so does a space for a hyphen."""
    words = "[- ]".join(map(re.escape, re.split("[- ]", term)))
    return bool(re.search(rf"\b{words}s?\b", text, re.IGNORECASE))


def glossary():
    """The pages that each entry links to, by its head words."""
    rows = [line.split(" | ") for line in prose(NBS / "notation.ipynb").split("## Glossary")[1].splitlines()]
    links = {row[0].removeprefix("| "): re.findall(r"\]\(([\w./]+)", row[-1]) for row in rows if len(row) > 2}
    return {term: [NBS / link for link in found] for term, found in links.items() if found}


@pytest.mark.parametrize("term", TERMS)
def test_the_glossary_leads_from_a_term_to_a_chapter_that_uses_it(term):
    pages = [page for entry, found in glossary().items() if says(entry, term) for page in found]
    assert pages, "it has no entry"
    assert any(page in CHAPTERS and says(prose(page), term) for page in pages)


def lines_outside_classes(code):
    """A class is shown whole, however long, so its lines are not counted."""
    classes = [node for node in ast.parse(code).body if isinstance(node, ast.ClassDef)]
    return len(code.splitlines()) - sum(node.end_lineno - node.lineno + 1 for node in classes)


@pytest.mark.parametrize("path", CHAPTERS, ids=lambda path: path.stem)
def test_a_chapters_code_cells_are_short(path):
    assert [code[:80] for code in sources(path, "code") if lines_outside_classes(code) > LONGEST_CELL] == []


def titles_to_read(path):
    """The first words in italics of each item of the further reading."""
    items = re.findall(r"(?m)^- .*", prose(path).split("## Further reading")[1])
    return [re.search(r"(?<![*\\])\*([^*]+)\*", item)[1].rstrip(".,") for item in items]


@pytest.mark.parametrize("path", CHAPTERS, ids=lambda path: path.stem)
def test_a_chapter_ends_with_reading_that_the_bibliography_has(path):
    titles, entries = titles_to_read(path), prose(NBS / "references.ipynb").lower().splitlines()
    assert len(titles) >= 2
    for title in titles:
        assert any(title.lower() in entry and path.name in entry for entry in entries), title


def test_every_work_in_the_bibliography_has_a_title_and_a_year():
    entries = re.findall(r"(?m)^- .*", prose(NBS / "references.ipynb"))
    assert entries
    assert [entry for entry in entries if not re.search(r"\. \*[^*]+\*.*\b(18|19|20)\d\d\b", entry)] == []
