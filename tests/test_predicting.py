"""predict's several outputs, log probabilities, conversation and pictures, and runs from the hub."""

import itertools
import math
import os
import shutil
import subprocess
import sys

import pytest
import torch
from conftest import assert_refused, write_files
from matplotlib import font_manager

from compgen import Batch, Predictor, Transformer, draw_prediction, load_run, run
from compgen.errors import CompgenWarning
from compgen.experiments.settings import Recipe
from compgen.inference.settings import DecodingSettings
from compgen.models.attention_maps import attention_of
from compgen.models.transformer import TransformerSettings
from compgen.models.vocabulary import Vocabulary


@pytest.fixture
def trained(task_folder, tmp_path):
    run(task_folder, "transformer", "smoke", out=tmp_path / "run", overrides={"updates": 60})
    return tmp_path / "run"


@pytest.mark.parametrize("name", ["transformer", "dangle", "remoto-soft", "lstm-tagger"])
def test_a_wide_beam_lists_every_output_in_order_of_probability_per_token(name):
    torch.manual_seed(0)
    tagger = {"decoder": "tagging", "order": "identity"} if name == "lstm-tagger" else {}
    model = Recipe.from_settings(name, {"width": 8} | tagger).build_model(6).eval()
    predictor = Predictor(model, Vocabulary("ab"), DecodingSettings(output_base=2, output_per_token=0))
    lengths = [2] if tagger else [0, 1, 2]
    every = [
        " ".join(words)
        for length in lengths
        for words in itertools.product(["a", "b", "<unk>"], repeat=length)
    ]
    scores = dict(zip(every, predictor.log_probabilities(["a b"] * len(every), every), strict=True))
    ranked = sorted(every, key=lambda output: -scores[output] / (len(output.split()) + 1))
    assert predictor.n_best(["a b", ""], 20) == [ranked, []]
    assert scores["b a"] == pytest.approx(
        -3 * model.loss(Batch.from_pairs([([4, 5], [5, 4])])).item(), abs=1e-4
    )


@pytest.mark.parametrize("example", ["dangle", "transformer"])
@pytest.mark.filterwarnings("ignore:input. unknown words")
def test_unknown_words_share_the_probability_of_their_symbol(example):
    predictor = load_run(f"example:{example}")
    form = "agent ( chase , {} ) AND theme ( chase , {} )"
    targets = [form.format(*names) for names in itertools.product(["Zed", "Quux"], repeat=2)]
    source = "Zed chased Quux"
    scores = dict(zip(targets, predictor.log_probabilities([source] * 4, targets), strict=True))
    assert predictor.predict([source]) == [max(scores, key=scores.get)] == [form.format("Zed", "Quux")]

    pair = (predictor.vocabulary.encode(source), predictor.vocabulary.encode_target(targets[0]))
    whole = predictor.model(Batch.from_pairs([pair])).sum().exp().item()
    assert sum(map(math.exp, scores.values())) == pytest.approx(whole, abs=1e-4)
    never_written = [form.format("<unk>", "<unk>"), form.format("Zed", "Blick")]
    assert predictor.log_probabilities([source] * 2, never_written) == [-math.inf] * 2


def test_predicting_leaves_each_module_in_its_mode():
    model = Transformer(TransformerSettings(dropout=0.5), 6).train()
    model.encoder.eval()
    modes = [module.training for module in model.modules()]
    predictor = Predictor(model, Vocabulary("ab"), DecodingSettings(output_base=3, output_per_token=0))
    predictor.decode(["a b"])
    predictor.n_best(["a b"], 2)
    assert predictor.log_probabilities(["a b"], ["b"]) == predictor.log_probabilities(["a b"], ["b"])
    assert [module.training for module in model.modules()] == modes


def test_n_best_scores_and_targets_agree_and_keep_their_lines(cli, trained, tmp_path):
    write_files(tmp_path, {"in.txt": "a b\n\nc d\n"})
    lines = cli("predict", trained, tmp_path / "in.txt", "--n-best", "3", "--scores").out.splitlines()
    assert len(lines) == 9 and lines[3:6] == [""] * 3 and len(set(lines[:3])) == 3
    output, score = lines[1].split("\t")
    write_files(tmp_path, {"out.txt": f"{output}\na\nzebra\n"})
    given = cli("predict", trained, tmp_path / "in.txt", "--targets", tmp_path / "out.txt").out.split()
    assert list(map(float, given)) == [pytest.approx(float(score), abs=1e-3), -math.inf, -math.inf]
    write_files(tmp_path, {"out.txt": "a\n"})
    assert_refused(
        cli("predict", trained, tmp_path / "in.txt", "--targets", tmp_path / "out.txt"), "must match"
    )


@pytest.mark.parametrize("at_a_terminal", [False, True])
def test_each_line_is_answered_as_it_comes_and_a_refusal_ends_nothing(trained, at_a_terminal):
    reading, writing = os.openpty()[::-1] if at_a_terminal else os.pipe()
    command = [sys.executable, "-m", "compgen", "predict", trained, *["--interactive"] * (not at_a_terminal)]
    with subprocess.Popen(
        command, stdin=reading, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            for line, answer in [("a " * 300, ""), ("a b", *load_run(trained).predict(["a b"]))]:
                os.write(writing, f"{line}\n".encode())
                assert process.stdout.readline() == answer + "\n"
        finally:
            os.write(writing, b"\x04") if at_a_terminal else os.close(writing)
        assert process.wait() == 0 and "the limit is 256" in process.stderr.read()


def test_the_drawn_attention_is_the_one_that_the_model_used():
    torch.manual_seed(0)
    model, seen = Transformer(TransformerSettings(heads=1), 8).eval(), []
    attention = model.decoder.layers[-1].to_source
    with attention.register_forward_hook(lambda _, inputs, output: seen.append((inputs[1][1], output))):
        model(Batch.from_pairs([([4, 5, 6], [7, 4])]))
    [(values, output)] = seen
    torch.testing.assert_close(
        attention.output(attention_of(model, [4, 5, 6], [7, 4]).weights @ values[0, 0]), output[0]
    )


@pytest.mark.parametrize(
    ("model", "title"), [("dangle", "attention"), ("remoto-soft", "alignment"), ("grammar", "derivation")]
)
def test_each_kind_of_model_has_its_picture(cli, task_folder, tmp_path, model, title):
    run(task_folder, model, "smoke", out=tmp_path / "run")
    write_files(tmp_path, {"in.txt": "a b\n\nc d\n"})
    assert cli("predict", tmp_path / "run", tmp_path / "in.txt", "--plot", tmp_path / "map.png").status == 0
    assert {path.name: path.read_bytes()[1:4] for path in tmp_path.glob("map*")} == {
        "map-1.png": b"PNG",
        "map-3.png": b"PNG",
    }
    assert title in draw_prediction(load_run(tmp_path / "run"), "a b").axes[0].get_title()


def test_a_script_is_drawn_in_a_font_that_has_it_or_gets_one_warning(monkeypatch):
    predictor = Predictor(Transformer(TransformerSettings(), 6), Vocabulary(["\u210a", "$a"]))
    monkeypatch.setattr(font_manager, "findSystemFonts", lambda: [font_manager.findfont("STIXGeneral")])
    label = draw_prediction(predictor, "\u210a", "$a").axes[0].get_xticklabels()[0]
    assert label.get_fontfamily() == ["sans-serif", "STIXGeneral"]
    with pytest.warns(CompgenWarning, match="no font here has '河'"):
        draw_prediction(predictor, "$a", "河")


def test_a_run_is_loaded_from_the_hubs_cache_by_name(cli, trained, tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    repository = tmp_path / "hub" / "models--lab--parser"
    shutil.copytree(trained, repository / "snapshots" / ("1" * 40) / "seed0")
    write_files(repository / "refs", {"main": "1" * 40})
    assert load_run("hf:lab/parser/seed0").predict(["a b"]) == load_run(trained).predict(["a b"])
    next(repository.rglob("model.safetensors")).unlink()  # a download was cut short
    assert_refused(cli("predict", "hf:lab/parser/seed0"), "cannot fetch", "model.safetensors")
    assert_refused(cli("predict", "hf:lab/parser"), "has recipe.json")
    assert_refused(cli("predict", "hf:lab/missing"), "cannot fetch")
    assert_refused(cli("predict", "lab/parser"), "write hf: before")
