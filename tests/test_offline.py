"""A machine with no network and few packages, and the packs that bring data there."""

import os
import shutil
import subprocess
import sys

import pytest
import torch
import transformers
from conftest import ROOT, assert_refused, contents, needs, read_result

from compgen import get_task, pack_tasks
from compgen.errors import CompgenWarning, UserError
from compgen.training.vectors import word_vectors

ABSENT = ("pooch", "platformdirs", "ijson")
# docs/gpus.md lists these as needed only for some tasks, metrics, files and reports.
NOT_FOR_EVERY_RUN = (
    "sacrebleu",
    "rapidfuzz",
    "scipy",
    "sklearn",
    "openpyxl",
    "pyarrow",
    "transformers",
    "huggingface_hub",
)
GLOVE = "".join(
    f"{word} {' '.join(str((7 * row + column) % 5) for column in range(16))}\n"
    for row, word in enumerate("abcxyz")
)


@pytest.fixture
def bare(monkeypatch):
    for name in ABSENT:
        monkeypatch.setitem(sys.modules, name, None)


def test_a_copy_without_git_or_download_packages_runs_from_a_pack(cli, task_folder, tmp_path):
    (tmp_path / "glove.txt").write_text(GLOVE)
    options = ["--scale", "smoke", "--set", f"word_vectors=glove:{tmp_path}/glove.txt", "updates=2"]
    assert cli("run", task_folder, "dangle", *options, "--out", tmp_path / "here").status == 0
    assert cli("pack", task_folder, "--models", "dangle", *options, "--out", tmp_path / "pack").status == 0
    (tmp_path / "glove.txt").unlink()
    shutil.copytree(ROOT / "compgen", tmp_path / "the node" / "compgen")
    script = f"""
import pkgutil, sys, torch
sys.modules.update(dict.fromkeys({ABSENT + NOT_FOR_EVERY_RUN}))
torch.set_num_threads({torch.get_num_threads()})
import compgen.cli
assert "the node" in compgen.__file__
for module in pkgutil.walk_packages(compgen.__path__, "compgen."):
    __import__(module.name)
sys.exit(compgen.cli.main())
"""
    finished = subprocess.run(
        [sys.executable, "-c", script, "run", task_folder, "dangle", *options, "--out", tmp_path / "there"],
        cwd=tmp_path / "the node",
        env=os.environ | {"COMPGEN_DATA": str(tmp_path / "pack"), "COMPGEN_COMMIT": "abc123", "PATH": ""},
        capture_output=True,
        text=True,
    )
    assert finished.returncode == 0, finished.stderr
    assert (
        contents(tmp_path / "there")["model.safetensors"] == contents(tmp_path / "here")["model.safetensors"]
    )
    assert read_result(tmp_path / "there")["commit"] == "abc123"


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=needs(dict(enumerate(get_task(name).files()))))
        for name in (
            "cogs",
            "cognition/small",
            "arithmetic/released",
            "geoquery/zh/length",
            "scan/mcd1",
            "cfq/mcd1",
        )
    ],
)
def test_a_pack_holds_all_that_a_benchmark_reads(name, tmp_path, monkeypatch, bare):
    split = get_task(name).splits[-1]
    rows = get_task(name).load(split)
    files = pack_tasks([name], tmp_path, models=["lstm"])
    assert sum(path.stat().st_size for path in files) < 5e6
    assert pack_tasks([name], tmp_path, models=["lstm"]) == files  # and may be made again
    monkeypatch.setenv("COMPGEN_DATA", str(tmp_path))
    task = get_task(name)
    assert all(file.fetch().is_relative_to(tmp_path) for file in task.files())
    assert task.load(split) == rows and task.metrics(rows[:1], [rows[0].target])["exact_match"] == 100


def test_packed_vectors_add_up_and_never_hide_their_source(task_folder, tmp_path, monkeypatch):
    glove = tmp_path / "glove.txt"
    glove.write_text(GLOVE)
    source = f"glove:{glove}"
    expected = word_vectors(source, ["x", "d", "a"])
    pack_tasks([task_folder], tmp_path / "pack", overrides={"word_vectors": source})
    (task_folder / "train.tsv").write_text("x\tx\n")
    [file] = pack_tasks([task_folder], tmp_path / "pack", overrides={"word_vectors": source})
    monkeypatch.setenv("COMPGEN_DATA", str(tmp_path / "pack"))
    glove.write_text("x 1 2\n")
    assert word_vectors(source, ["x"]).tolist() == [[1, 2]]
    glove.unlink()
    assert torch.equal(word_vectors(source, ["x", "d", "a"]), expected)
    with pytest.raises(UserError, match="cannot read word vectors"):
        word_vectors(source, ["x", "y"])
    file.write_bytes(file.read_bytes()[:50])
    with pytest.raises(UserError, match="damaged"):
        word_vectors(source, ["x"])


def test_two_folders_of_one_name_both_get_their_vectors(task_folder, tmp_path, monkeypatch):
    other = tmp_path / "other" / task_folder.name
    other.mkdir(parents=True)
    (other / "train.tsv").write_text("x\ty\n")
    glove = tmp_path / "glove.txt"
    glove.write_text(GLOVE)
    pack_tasks([task_folder, other], tmp_path / "pack", overrides={"word_vectors": f"glove:{glove}"})
    glove.unlink()
    monkeypatch.setenv("COMPGEN_DATA", str(tmp_path / "pack"))
    assert word_vectors(f"glove:{glove}", ["a", "y"]).any(1).all()


def test_a_pack_says_what_it_leaves_out_and_refuses_mistakes(cli, tmp_path):
    with pytest.warns(CompgenWarning, match="t5-base, copy the Hugging Face cache"):
        assert pack_tasks(["mini-cogs"], tmp_path / "pack", "paper") == []
    for mistake, cause in [
        (("mini-cgos",), "'mini-cogs'"),
        (("mini-cogs", "--models", "dangel"), "'dangle'"),
        (("mini-cogs", "--scale", "huge"), "scale"),
        (("mini-cogs", "--set", "word_vector=glove"), "'word_vectors'"),
    ]:
        assert_refused(cli("pack", *mistake, "--out", tmp_path / "pack"), cause)
    assert not (tmp_path / "pack").exists()


def test_without_the_download_packages_missing_data_is_one_line(cli, bare, tmp_path, monkeypatch):
    monkeypatch.setenv("COMPGEN_DATA", str(tmp_path))
    assert_refused(cli("data", "cogs"), "pooch is not installed", tmp_path / "cogs")
    monkeypatch.delenv("COMPGEN_DATA")
    assert_refused(cli("data", "cogs"), "set COMPGEN_DATA")
    assert cli("data", "mini-cogs").status == 0


def test_a_transformers_that_is_too_old_is_refused_before_training(cli, task_folder, tmp_path, monkeypatch):
    command = ("run", task_folder, "t5", "--scale", "smoke", "--set", "updates=1", "--out", tmp_path / "run")
    monkeypatch.setattr(sys.modules[transformers.__name__], "__version__", "5.9.0.dev0")
    assert_refused(cli(*command), "5.9.0.dev0 is too old", "5.17")
    assert contents(tmp_path / "run") == {}
    monkeypatch.setattr(sys.modules[transformers.__name__], "__version__", "5.17.0")
    assert cli(*command).status == 0
