"""`import compgen`: its names load lazily, and their examples run."""

import ast
import doctest
import subprocess
import sys
from unittest import mock

import pytest
import torch
from conftest import ROOT

import compgen
from compgen.registry import MODELS, TASKS
from compgen.tasks.metrics import METRICS


def test_python_and_type_checkers_see_the_same_names():
    tree = ast.parse((ROOT / "compgen" / "__init__.py").read_text(encoding="utf-8"))
    imports = [node for block in tree.body if isinstance(block, ast.If) for node in block.body]
    typed = {
        alias.asname: node.module
        for node in imports
        if isinstance(node, ast.ImportFrom)
        for alias in node.names
    }
    assert typed == {name: getattr(compgen, name).__module__ for name in compgen.__all__}
    assert [name for name in dir(compgen) if not name.startswith("__")] == sorted(compgen.__all__)
    assert all(getattr(compgen, name).__doc__ for name in compgen.__all__)
    with pytest.raises(AttributeError, match="rnu"):
        compgen.rnu  # noqa: B018


def test_names_load_when_they_are_used_and_the_distribution_loads_nothing_else():
    script = """
import sys, compgen
assert set(dir(compgen)) >= {"run", "Dangle"} and not {"torch", "numpy", "tqdm"} & sys.modules.keys()
from compgen import SeparablePermutations
ours = {name.split(".")[1] for name in sys.modules if name.startswith("compgen.")}
assert ours == {"permutations"}, ours
"""
    finished = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr


@pytest.mark.parametrize("name", compgen.__all__)
def test_a_front_door_names_example_runs(name, tmp_path, monkeypatch):
    value = getattr(compgen, name)
    monkeypatch.chdir(tmp_path)
    example = doctest.DocTestParser().get_doctest(
        value.__doc__, {"compgen": compgen, "torch": torch, "__name__": name}, name, None, 0
    )
    with mock.patch.dict(MODELS), mock.patch.dict(TASKS), mock.patch.dict(METRICS):
        failed, tried = doctest.DocTestRunner(verbose=False).run(example)
    assert tried and not failed
