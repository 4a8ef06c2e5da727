import io
import json
import re
import subprocess
import sys
from xml.etree import ElementTree

import pytest
import torch
from conftest import ROOT, assert_refused, read_result, write_files

from compgen.cli import nbdev_test
from compgen.cli.task_options import DEFAULT_BPE_SIZE
from compgen.experiments.plans import choose_recipe
from compgen.experiments.runs import run
from compgen.plots.tables import Table
from compgen.registry import BENCHMARKS, MODELS, TASKS
from compgen.tasks.lookup import get_task

DATES = ROOT / "data" / "examples" / "dates"


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    overrides = {
        "updates": 200,
        "max_rows": 0,
        "width": 32,
        "hide_rate": 0.3,
        "learning_rate": 0.01,
        "dropout": 0,
    }
    run(DATES, "transformer", "smoke", out=folder, device="cpu", overrides=overrides)
    return folder


def test_list_names_every_task_and_model(cli):
    assert {*TASKS, *MODELS, "paper"} <= set(cli("list").out.split())


def test_data_counts_and_prints_rows(cli, task_folder):
    assert json.loads(cli("data", task_folder, "--json").out) == {"train": 16, "test": 3}
    assert cli("data", task_folder, "--split", "test").out == "a a\ta a\t\na b\tb a\t\na c\tc a\t\n"


@pytest.mark.parametrize(
    ("command", "fragment"),
    [
        ("data mini-cog", "'mini-cogs'"),
        ("data ./nowhere", "no folder"),
        ("data mini-cogs --split tests", "'test'"),
        ("run mini-cogs dangel", "'dangle'"),
        ("run mini-cogs dangle --scale smok", "'smoke'"),
        ("run mini-cogs dangle --scale paper", "no paper recipe"),
        ("run mini-cogs dangle --set update=3", "'updates'"),
        ("run mini-cogs dangle --set updates", "KEY=VALUE"),
        ("run mini-cogs dangle --set updates=many", "whole number"),
        ("run mini-cogs dangle --set updates=0", "more than 0"),
        ("run mini-cogs dangle --set learning_rate=nan", "finite"),
        ("run mini-cogs dangle --set heads=7", "divide"),
        ("run mini-cogs dangle --set positions=absolut", "'absolute'"),
        ("run mini-cogs dangle --set prefix_share=2", "at most 1"),
        ("run mini-cogs dangle --set max_source=3", "train row"),
        ("run mini-cogs dangle --set output_base=3 output_per_token=0", "output_base"),
        ("run mini-cogs transformer --set prefix_share=1", "transformer setting"),
        ("run mini-cogs dangle --seed -1", "seed"),
        ("run mini-cogs dangle --device gpu", "device"),
        ("run mini-cogs", "MODEL"),
        ("predict nowhere", "not a run folder"),
        ("score mini-cogs nowhere.txt --split dev", "nowhere.txt"),
        ("bench dangel", "'dangle'"),
        ("train", "invalid choice"),
    ],
)
def test_a_mistake_gets_one_line_and_leaves_nothing(cli, command, fragment, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert_refused(cli(*command.split()), fragment)
    assert not list(tmp_path.iterdir())


def test_a_run_that_could_not_start_does_not_claim_its_folder(cli, task_folder, tmp_path):
    command = ("run", task_folder, "dangle", "--scale", "smoke", "--out", tmp_path / "run")
    assert_refused(cli(*command, "--set", "word_vectors=glove:missing.txt"), "missing.txt")
    assert cli(*command).status == 0


def test_cuda_without_a_gpu(cli, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert_refused(cli("run", "mini-cogs", "dangle", "--device", "cuda"), "--device cpu")


def test_predict_keeps_lines_in_step_and_warns_of_unknown_words(cli, trained, monkeypatch):
    text = "\r\n3 March 2021\r\n \r\n3 March\u2028 1999\r\n\r\n"
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode("utf-16"))))
    predicted = cli("predict", trained)
    assert predicted.out.split("\n") == ["", "2021 - 03 - 3", "", "1999 - 03 - 3", "", ""]
    assert "'1999' (line 4)" in predicted.err


def test_predict_refuses_a_long_input_before_any_output(cli, trained, tmp_path):
    (tmp_path / "in.txt").write_text("3 March 2021\n" + "March " * 257)
    assert_refused(cli("predict", trained, tmp_path / "in.txt"), "in.txt:2", "257", "256")


def test_predict_then_score_gives_the_runs_own_metrics(cli, trained, tmp_path):
    sources = [line.split("\t")[0] for line in cli("data", DATES, "--split", "test").out.splitlines()]
    (tmp_path / "in.txt").write_text("\n".join(sources))
    (tmp_path / "out.txt").write_text(cli("predict", trained, tmp_path / "in.txt").out)
    expected = read_result(trained)["metrics"]["test"]
    assert expected["exact_match"] > 80
    for file in (tmp_path / "out.txt", trained / "predictions-test.tsv"):
        assert json.loads(cli("score", DATES, file, "--split", "test", "--json").out) == expected


def test_score_counts_blank_lines_and_refuses_a_wrong_count(cli, task_folder, tmp_path):
    command = ("score", task_folder, tmp_path / "out.txt", "--split", "test", "--json")
    (tmp_path / "out.txt").write_text(" a  a \nb a\n\n")
    assert json.loads(cli(*command).out)["exact_match"] == pytest.approx(200 / 3)
    for text, count in (("a a\nb a\n", 2), ("a\n" * 4, 4), ("", 0)):
        (tmp_path / "out.txt").write_text(text)
        assert_refused(cli(*command), f"{count} lines", "3 rows")


def test_bench_reports_speed_sampling_and_memory(cli, tmp_path):
    measured = cli("bench", "dangle", "--scale", "smoke", "--out", tmp_path / "bench.json")
    assert all(text in measured.out for text in ("length-sorted", "not reached", "unknown", "peak (MB)"))
    longest = json.loads((tmp_path / "bench.json").read_text())["peak_megabytes"]["30"]
    assert longest["exact"] < longest["loop"]
    wide = json.loads((tmp_path / "bench.json").read_text())["wide_updates"]
    assert len(wide) == 2 and all(name in measured.out for name in wide)
    pretrained = wide["MiniLM as DANGLE"]
    assert pretrained["operations"]["fast"] < pretrained["operations"]["plain"]
    assert pretrained["peak"] == max(pretrained["product_rates"].values())


@pytest.mark.parametrize("name", ["permutations", "remoto"])
def test_a_reordering_benchmark_prints_the_tables_of_the_record_that_it_saves(cli, tmp_path, name):
    measured = cli("bench", name, "--scale", "smoke", "--out", tmp_path / "bench.json")
    _, tables = BENCHMARKS[name].load()
    saved = tables(json.loads((tmp_path / "bench.json").read_text()))
    assert saved and measured.out == "\n\n".join(map(str, saved.values())) + "\n"


def test_run_shows_the_sources_that_train_has_also_when_it_was_finished(cli, task_folder, tmp_path):
    command = ("run", task_folder, "lstm", "--scale", "smoke", "--out", tmp_path / "run")
    for _ in range(2):
        assert re.search(r"test +source is in train: 3 of 3 rows +100.0", cli(*command).out)


def test_split_and_leakage_count_in_the_tasks_tokens(cli, tmp_path):
    rows = [f"{number}{'问' * length}\t{'答' * length}\n" for length in range(1, 11) for number in range(5)]
    file = write_files(tmp_path, {"pairs.tsv": "source\ttarget\n" + "".join(rows)}) / "pairs.tsv"
    command = ("split", file, "--by", "length", "--out", tmp_path / "task", "--tokens", "characters")
    assert_refused(cli(*command, "--metrics", "chfr"), "'chrf'")
    assert not (tmp_path / "task").exists()
    assert cli(*command, "--metrics", "chrf").status == 0
    task = get_task(tmp_path / "task")
    assert (task.token_settings, task.metric_names) == ({"tokens": "characters"}, ("chrf",))
    assert {len(row.target) for row in task.load("gen")} == {9, 10}
    for options, longer in (((), 10), (("--tokens", "words"), 0)):
        found = json.loads(cli("leakage", tmp_path / "task", "--json", *options).out)
        assert found["gen"]["target is longer than any in train"] == longer


def test_split_learns_as_many_subwords_as_a_run():
    recipe, _ = choose_recipe("folder/any", "transformer", "laptop")
    assert recipe.data.bpe_size == DEFAULT_BPE_SIZE


def test_control_characters_reach_a_pipe_but_no_terminal_and_no_picture(cli, tmp_path, monkeypatch):
    rows = "".join(f"{word}\x1b {other}\t{word}\x07 {other}\n" for word in "abc" for other in "xyz")
    task = write_files(tmp_path / "task", {"train.tsv": rows, "test.tsv": rows})
    sources = write_files(tmp_path, {"in.txt": "a\x1b x\n"}) / "in.txt"
    for model in ("grammar", "transformer"):
        assert cli("run", task, model, "--scale", "smoke", "--out", tmp_path / model).status == 0
        assert cli("predict", tmp_path / model, sources, "--plot", tmp_path / "plot.svg").status == 0
        assert ElementTree.parse(tmp_path / "plot.svg").getroot().tag.endswith("svg")
    commands = [("data", task, "--split", "test"), ("predict", tmp_path / "grammar", sources)]
    for command in commands:
        assert "a\x07 x" in cli(*command).out
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    for command in [*commands, ("rules", tmp_path / "grammar")]:
        printed = cli(*command).out
        assert "a\\x07" in printed and not {"\x07", "\x1b"} & set(printed)
    assert_refused(cli("data", "./no\x1b[2Jwhere"), "no\\x1b[2Jwhere")


def test_demo_leaves_tables_and_figures_and_overwrites_nothing_else(cli, tmp_path):
    assert "marked" in cli("demo", "--scale", "smoke", "--out", tmp_path).out
    images = re.findall(r"!\[.*\]\((.*)\)", (tmp_path / "README.md").read_text(encoding="utf-8"))
    assert len(images) == 3 and all((tmp_path / image).is_file() for image in images)
    assert all(f"| {model} |" in (tmp_path / "README.md").read_text() for model in ("dangle", "remoto-soft"))
    assert all(
        (tmp_path / name).read_bytes().startswith(b"\x89PNG")
        for name in ("toy.png", "depth.png", "reordering.png")
    )
    (tmp_path / "README.md").write_text("my notes")
    assert_refused(cli("demo", "--scale", "smoke", "--out", tmp_path), "would be overwritten")


def test_text_in_a_table_stays_text():
    row = Table(["cell"], [["<b>a|b</b> *c* [d](e)\n$f$"]]).markdown().splitlines()[-1]
    assert not set(row[1:-1]) & set("<>|*[]$")


def test_the_light_commands_import_no_torch_and_the_library_no_notebook_tools(tmp_path):
    script = """
import pkgutil, sys, compgen
from compgen.cli import main, make_parser
make_parser().format_help(), main(["list"]), main(["data", "mini-cogs"])
assert main(["leakage", "mini-cogs"]) == main(["report", sys.argv[1]]) == 0
assert main(["report", sys.argv[1], "--compare", "dangle", "transformer"]) == 0
assert main(["split", sys.argv[2], "--by", "random", "--tokens", "bpe", "--out", "task"]) == 0
open("predictions.txt", "w").write("no\\n" * compgen.get_task("./task").sizes()["test"])
assert main(["score", "task", "predictions.txt", "--split", "test", "--json"]) == 0
assert "torch" not in sys.modules
for module in pkgutil.walk_packages(compgen.__path__, "compgen."):
    __import__(module.name)
assert "torch" in sys.modules and not {"nbdev", "fastcore", "IPython"} & sys.modules.keys()
"""
    command = [sys.executable, "-c", script, ROOT / "data/results/mini-cogs", DATES / "train.tsv"]
    finished = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr


def test_nbdev_test_passes_on_its_arguments_or_names_the_extra(monkeypatch, capfd):
    monkeypatch.setattr(sys, "argv", ["nbdev_test", "--help"])
    assert nbdev_test() == 0 and "usage" in capfd.readouterr().out
    monkeypatch.setattr("shutil.which", lambda *_, **__: None)
    assert nbdev_test() == 2 and ".[dev]" in capfd.readouterr().err
