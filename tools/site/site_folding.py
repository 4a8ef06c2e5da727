"""Fold a notebook's imports and drawing code for the site. This changes the staged copy, never nbs/."""

import ast
import re
from itertools import takewhile
from typing import Any

Cell = dict[str, Any]
DIRECTIVE = re.compile(r"(?m)^#\| *([\w-]+).*\n?")
SET_UP = re.compile(r"(_ = )?(use_style|[\w.]*\.(manual_seed|seed|set_\w+))\(.*\)")
FEWEST_IMPORT_LINES = 4  # fewer, above other code, belong to the example


def folded(cell: Cell, source: str, summary: str) -> Cell:
    """Return the cell with this source, folded under a summary."""
    return cell | {"source": f'#| code-fold: true\n#| code-summary: "{summary}"\n{source}'}


def html_of(output: dict[str, Any]) -> str:
    """Return the HTML of a cell's output, or an empty string if it has none."""
    return "".join(output.get("data", {}).get("text/html", []))


def is_interactive(cell: Cell) -> bool:
    """Return whether the cell shows an interactive figure."""
    return any("compgen-figure" in html_of(output) for output in cell["outputs"])


def imports_and_rest(code: str) -> tuple[list[ast.stmt], list[ast.stmt]]:
    """Return the imports that the code starts with, and the statements after them."""
    try:
        statements = ast.parse(code).body
    except SyntaxError:  # IPython's own syntax
        return [], []
    imports = list(takewhile(lambda node: isinstance(node, ast.Import | ast.ImportFrom), statements))
    return imports, statements[len(imports) :]


def fold_cell(cell: Cell) -> list[Cell]:
    """Fold a code cell if it only imports or draws. A long run of imports above other code is split off."""
    source = "".join(cell["source"])
    directives = set(DIRECTIVE.findall(source))
    if "code-fold" in directives:
        return [cell]
    is_exported = "exports" in directives
    if not is_exported and ("fig-cap" in directives or is_interactive(cell)):
        return [folded(cell, source, "Code for the figure")]

    code = DIRECTIVE.sub("", source)
    imports, rest = imports_and_rest(code)
    if not imports:
        return [cell]
    summary = "Imports of the library" if is_exported else "Imports"
    only_sets_up = all(SET_UP.fullmatch(ast.unparse(statement)) for statement in rest)
    if only_sets_up and not cell["outputs"]:
        return [folded(cell, source, summary)]
    import_lines = imports[-1].end_lineno or 0
    if import_lines < FEWEST_IMPORT_LINES or not rest:
        return [cell]

    lines = code.splitlines(keepends=True)
    header = "".join(match[0] for match in DIRECTIVE.finditer(source))
    imports_cell = cell | {"id": f"{cell['id']}-imports", "outputs": []}
    return [
        folded(imports_cell, "".join(lines[:import_lines]), summary),
        cell | {"source": header + "".join(lines[import_lines:]).lstrip("\n")},
    ]


def fold(cells: list[Cell]) -> list[Cell]:
    """Return a notebook's cells, with the imports and the drawing code folded."""
    result = []
    for cell in cells:
        if cell["cell_type"] == "code":
            result += fold_cell(cell)
        else:
            result.append(cell)
    return result
