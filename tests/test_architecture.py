"""Imports point one way, from the command line down, and the toolbox mirrors the package."""

import ast
import json
import re

import pytest
from conftest import ROOT

PACKAGE = ROOT / "compgen"
SHARED = {"errors", "storage", "registry", "progress", "run_files", "__version__"}
INTERFACES = {"models.base", "models.vocabulary", "models.decoding", "models.learner"}
BELOW_REPORTS = {
    "experiments",
    "training",
    "inference",
    "analysis",
    "plots",
    "models",
    "tasks",
    "permutations",
    "grammars",
}
MAY_IMPORT = {
    "__main__": {"cli"},
    "cli": {"book", "reports", "performance", "experiments", "training", "inference", "plots", "tasks"},
    "book": {"reports", "performance", *BELOW_REPORTS},
    "reports": BELOW_REPORTS,
    "performance": BELOW_REPORTS,
    "experiments": {
        "training",
        "inference",
        *INTERFACES,
        "tasks.base",
        "tasks.lookup",
        "tasks.folders",
        "tasks.lines",
        "tasks.metrics",
        "tasks.prediction_files",
        "tasks.splitting",
    },
    "training": {*INTERFACES, "tasks.downloads"},
    "inference": {*INTERFACES, "training.devices"},
    "analysis": INTERFACES,
    "models": {"permutations", "grammars"},
}
WITHOUT_TORCH = SHARED | {"__init__", "__main__", "cli", "tasks", "plots", "grammars"}
MODULES = sorted(path.relative_to(PACKAGE) for path in PACKAGE.rglob("*.py"))


def imports_of(module, source):
    """What the source imports when it runs, anywhere in it."""
    package, tree = ("compgen", *module.parts[:-1]), ast.parse(source)
    tree.body = [node for node in tree.body if not ast.unparse(node).startswith("if TYPE_CHECKING:")]
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            start = package[: len(package) + 1 - node.level] if node.level else ()
            yield from (".".join(filter(None, [*start, node.module, alias.name])) for alias in node.names)


def forbidden_imports(module, source):
    part = module.parts[0].removesuffix(".py")
    allowed = (
        {part} | MAY_IMPORT.get(part, set()) | (set() if part in ("permutations", "grammars") else SHARED)
    )
    return [
        name
        for name in imports_of(module, source)
        if (name.split(".")[0] == "torch" and part in WITHOUT_TORCH)
        or (
            name.split(".")[0] == "compgen"
            and not any(f"{name}.".startswith(f"compgen.{prefix}.") for prefix in allowed)
        )
    ]


@pytest.mark.parametrize("module", MODULES, ids=str)
def test_imports_point_one_way(module):
    assert forbidden_imports(module, (PACKAGE / module).read_text(encoding="utf-8")) == []


@pytest.mark.parametrize(
    ("module", "source"),
    [
        ("permutations/__init__.py", "from ..errors import require"),
        ("grammars/rules.py", "from ..errors import require"),
        ("cli/__init__.py", "import torch"),
        ("experiments/runs.py", "def run():\n    from compgen.models.dangle import Dangle"),
        ("experiments/runs.py", "from ..reports import studies"),
        ("tasks/base.py", "import compgen"),
    ],
)
def test_an_import_that_points_upwards_is_found(module, source):
    [module] = [found for found in MODULES if found.as_posix() == module]
    assert forbidden_imports(module, source)


def test_each_toolbox_notebook_lies_where_its_module_does():
    toolbox = ROOT / "nbs" / "toolbox"
    notebooks = [path for path in toolbox.rglob("*.ipynb") if ".ipynb_checkpoints" not in path.parts]
    sidebar = (ROOT / "nbs" / "_quarto.yml").read_text(encoding="utf-8")
    assert notebooks
    for path in notebooks:
        sources = ("".join(cell["source"]) for cell in json.loads(path.read_text(encoding="utf-8"))["cells"])
        [module] = re.findall(r"#\| default_exp (\S+)", "\n".join(sources))
        place = path.relative_to(toolbox).with_suffix("").as_posix().replace("00_", "")
        assert place.split("/") == [
            part.strip("_") for part in module.replace("__init__", "index").split(".")
        ]
        folder = path.parent.relative_to(toolbox).as_posix()
        assert (f"toolbox/{path.name}" if folder == "." else f"toolbox/{folder}/*") in sidebar
