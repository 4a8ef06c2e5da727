"""Fold a notebook's imports and drawing code for the site. This changes the staged copy, never nbs/."""

import ast
import re
from collections.abc import Iterator
from typing import Any

Cell = dict[str, Any]
DIRECTIVE = re.compile(r"(?m)^#\| *([\w-]+).*\n?")
SET_UP = re.compile(r"(_ = )?(use_style|[\w.]*\.(manual_seed|seed|set_\w+))\(.*\)")
FEWEST_IMPORT_LINES = 4  # fewer, above other code, belong to the example


def folded(cell: Cell, source: str, summary: str) -> Cell:
    return cell | {"source": f'#| code-fold: true\n#| code-summary: "{summary}"\n{source}'}


def is_interactive(cell: Cell) -> bool:
    pages = ("".join(output.get("data", {}).get("text/html", [])) for output in cell["outputs"])
    return any("compgen-figure" in page for page in pages)


def fold_cell(cell: Cell) -> Iterator[Cell]:
    """The cell, folded if it only imports or draws. A long run of imports above other code is split off."""
    source = "".join(cell["source"])
    directives, code = set(DIRECTIVE.findall(source)), DIRECTIVE.sub("", source)
    if "code-fold" in directives:
        yield cell
        return
    if "exports" not in directives and ("fig-cap" in directives or is_interactive(cell)):
        yield folded(cell, source, "Code for the figure")
        return
    try:
        statements = ast.parse(code).body
    except SyntaxError:  # IPython's own syntax
        statements = []
    is_import = [isinstance(statement, ast.Import | ast.ImportFrom) for statement in statements]
    count = [*is_import, False].index(False)
    end = (statements[count - 1].end_lineno or 0) if count else 0
    summary = "Imports of the library" if "exports" in directives else "Imports"
    if count and not cell["outputs"] and all(SET_UP.fullmatch(ast.unparse(s)) for s in statements[count:]):
        yield folded(cell, source, summary)
    elif end >= FEWEST_IMPORT_LINES and count < len(statements):
        lines = code.splitlines(keepends=True)
        header = "".join(match[0] for match in DIRECTIVE.finditer(source))
        yield folded(cell | {"id": f"{cell['id']}-imports", "outputs": []}, "".join(lines[:end]), summary)
        yield cell | {"source": header + "".join(lines[end:]).lstrip("\n")}
    else:
        yield cell


def fold(cells: list[Cell]) -> list[Cell]:
    return [part for cell in cells for part in (fold_cell(cell) if cell["cell_type"] == "code" else [cell])]
