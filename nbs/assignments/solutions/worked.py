"""Run an assignment's own cells with the solutions in place of its starter code."""

import json
from pathlib import Path


def code_cells(notebook: Path) -> list[str]:
    """Return the source of each code cell."""
    cells = json.loads(notebook.read_text(encoding="utf-8"))["cells"]
    return ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]


def run_assignment(name: str, answers: list, **settings: object) -> dict:
    """Run an assignment and return its variables. `settings` replace its constants, such as `SEEDS`."""
    variables = {answer.__name__: answer for answer in answers}
    for cell in code_cells(Path(__file__).parents[1] / f"{name}.ipynb"):
        if "raise NotImplementedError" not in cell and "#| fig-cap" not in cell:
            exec(compile(cell, name, "exec"), variables)
            variables.update(settings)
    return variables
