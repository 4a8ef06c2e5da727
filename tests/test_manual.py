"""What the docs show is what is promised: their examples run, and their names can be imported."""

import pkgutil
import re
import shutil
from unittest import mock

import pytest
from conftest import ROOT

import compgen
from compgen.registry import MODELS, TASKS
from compgen.tasks.metrics import METRICS

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    return re.findall(r"(?ms)^```python\n(.*?)^```", page.read_text(encoding="utf-8"))


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
def test_a_pages_examples_run(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "data" / "examples", tmp_path / "data" / "examples")
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__", "compgen": compgen}
    with mock.patch.dict(MODELS), mock.patch.dict(TASKS), mock.patch.dict(METRICS):
        for example in examples(page):
            exec(compile(example, page.name, "exec"), names)


def test_the_names_that_the_manual_spells_out_can_be_imported():
    text = "\n".join(page.read_text(encoding="utf-8") for page in PAGES if page.name != "CHANGELOG.md")
    names = set(re.findall(r"`(compgen(?:\.\w+)+)", text)) - {"compgen.tar.gz"}
    assert len(names) > 15
    for name in names:
        pkgutil.resolve_name(name)
