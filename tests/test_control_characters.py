"""A user's control characters reach neither the terminal through a table, nor the SVG of a picture."""

import io
import sys
import unicodedata
from xml.etree import ElementTree

import matplotlib as mpl
import pytest
from matplotlib.figure import Figure

from compgen.errors import printable
from compgen.grammars import Grammar
from compgen.plots import diagrams, figures
from compgen.plots.derivations import draw_derivation
from compgen.plots.tables import Table

CONTROLS = [chr(code) for code in range(sys.maxunicode) if unicodedata.category(chr(code)) in ("Cc", "Cs")]
WORD = "a\x1b\x08\uffff"
DRAWINGS = {
    "heatmap": lambda axes: figures.heatmap(axes, [[1]], [WORD], [WORD]),
    "seeds": lambda axes: figures.seed_dots(axes, {WORD: [1]}),
    "dots": lambda axes: figures.dot_plot(axes.figure, [WORD], [(WORD, "ours", [[1]])]),
    "graph": lambda axes: diagrams.draw_graph(axes, [(WORD, WORD, "b")]),
    "tree": lambda axes: diagrams.draw_tree(axes, (WORD, WORD)),
    "reordering": lambda axes: diagrams.draw_reordering(axes, [WORD], [0], output=[(WORD, 0)]),
    "derivation": lambda axes: draw_derivation(axes, Grammar.from_text(f"a => {WORD}").parse("a")),
}


def test_no_form_of_a_table_has_a_control_character_but_the_ends_of_its_lines():
    table = Table(["\x1b[2J"], [[f"a{control}b"] for control in CONTROLS])
    for text in (repr(table), table.markdown(), table.csv()):
        assert set(text) & set(CONTROLS) == {"\n"}


def test_an_escape_is_shown_and_counts_towards_the_width_of_its_column():
    assert repr(Table(["x", "y"], [["\x1b[2J", 1]])).splitlines() == ["x        y", r"\x1b[2J  1"]


def test_every_script_is_left_as_it_is():
    text = "é 汉字 \u0645\u06cc\u200c\u0634 👩\u200d🔬 \\n"
    assert printable(text) == text


@pytest.mark.parametrize("name", DRAWINGS)
def test_a_pictures_svg_is_valid_and_shows_the_escapes(name):
    figure = Figure()
    DRAWINGS[name](figure.subplots())
    svg = io.StringIO()
    with mpl.rc_context({"svg.fonttype": "none"}):
        figure.savefig(svg, format="svg")
    assert r"a\x1b\x08\uffff" in ElementTree.fromstring(svg.getvalue()).itertext()
