"""Characters and subwords, and what a run warns of before it trains."""

import contextlib
import itertools
import json
import shutil

import pytest
from conftest import assert_refused, write_files
from hypothesis import given, settings
from hypothesis import strategies as st

from compgen import fit, load_run
from compgen.experiments.runs import run
from compgen.inference.tokens import Tokens

texts = st.text("ab ▁\\é河<unk>\u0301😀", max_size=14).map(lambda text: " ".join(text.split()))


@settings(deadline=None)
@given(st.lists(texts, min_size=1, max_size=5), texts, st.sampled_from(["characters", "bpe"]))
def test_any_text_comes_back_from_its_tokens(training, text, kind):
    pairs = [(one, "e\u0301") for one in training * 2]
    tokens = Tokens.learn(kind, kind, 40, pairs)
    assert tokens.text(tokens.of_target(text)) == text
    assert tokens == Tokens.learn(kind, kind, 40, pairs)


@pytest.fixture
def plurals(tmp_path):
    words = ["".join(letters) for letters in itertools.product("abé", repeat=3)]
    lines = [f"{word}\t{word} s\n" for word in words]
    return write_files(tmp_path / "plurals", {"train.tsv": "".join(lines[1:]), "test.tsv": lines[0]})


@pytest.mark.parametrize(
    ("model", "kind"), [("transformer", "characters"), ("lstm", "bpe"), ("grammar", "characters")]
)
def test_a_run_keeps_its_tokens_and_takes_and_gives_raw_text(cli, plurals, tmp_path, model, kind):
    write_files(
        plurals, {"task.toml": f'tokens = "{kind}"\nbpe_size = 9' if kind == "bpe" else f'tokens = "{kind}"'}
    )
    longer = ["--set", "updates=200", "dropout=0", "learning_rate=0.02"] * (model != "grammar")
    outcome = cli("run", plurals, model, "--scale", "smoke", "--out", tmp_path / "run", *longer)
    assert outcome.status == 0 and "target tokens:" in outcome.err and "warning" not in outcome.err
    shutil.rmtree(plurals)
    assert load_run(tmp_path / "run").predict(["aba", "be\u0301a"]) == ["aba s", "béa s"]


@pytest.mark.parametrize("is_finished", [True, False])
def test_the_limit_of_a_begun_run_grows_for_a_file_that_is_added(cli, plurals, tmp_path, is_finished):
    def limit_in(name):
        return json.loads((folder / name).read_text())["recipe"]["output_base"]

    def interrupt(row):
        if row["update"] == 4:
            raise KeyboardInterrupt

    folder = tmp_path / "run"
    settings = {"updates": 6, "log_every": 1, "checkpoint_every": 2, "tokens": "characters"}
    with contextlib.suppress(KeyboardInterrupt):
        run(
            plurals,
            "lstm",
            "smoke",
            out=folder,
            overrides=settings,
            on_log=None if is_finished else interrupt,
        )
    assert limit_in("recipe.json") == 64 and (folder / "result.json").exists() == is_finished

    write_files(plurals, {"gen.tsv": "aab\t" + "s" * 100})
    command = [
        "run",
        plurals,
        "lstm",
        "--scale",
        "smoke",
        "--set",
        *(f"{k}={v}" for k, v in settings.items()),
    ]
    outcome = cli(*command, "--out", folder)
    assert outcome.status == 0 and "outputs stop" not in outcome.err and "begun with" not in outcome.err
    assert limit_in("recipe.json") == limit_in("result.json") == load_run(folder).settings.output_base == 128
    assert len(list(folder.glob("replaced-*.json"))) == is_finished
    assert "warning" not in cli(*command, "--out", folder).err
    assert cli(*command, "--out", tmp_path / "fresh").status == 0
    for name in ("predictions-gen.tsv", "model.safetensors"):
        assert (folder / name).read_bytes() == (tmp_path / "fresh" / name).read_bytes()


def test_a_limit_that_the_first_command_named_does_not_grow(cli, plurals, tmp_path):
    command = [
        "run",
        plurals,
        "lstm",
        "--scale",
        "smoke",
        "--tokens",
        "characters",
        "--out",
        tmp_path / "run",
    ]
    assert cli(*command, "--set", "output_base=20").status == 0
    assert_refused(cli(*command), "output_base is 20 there")


def test_unknown_sources_and_unreachable_targets_are_warned_of_before_training(cli, plurals, tmp_path):
    write_files(plurals, {"gen.tsv": "aab\t" + "s " * 100})
    outcome = cli("run", plurals, "lstm", "--scale", "smoke", "--out", tmp_path / "run")
    before = outcome.err.partition("training:")[0]
    assert "100% of the source tokens of test" in before and "--tokens characters" in before
    assert "outputs stop" not in before
    assert json.loads((tmp_path / "run" / "recipe.json").read_text())["recipe"]["output_base"] == 128
    options = ["--scale", "smoke", "--out", tmp_path / "named", "--set", "output_base=64"]
    before = cli("run", plurals, "lstm", *options).err.partition("training:")[0]
    assert "gen.tsv:1: the target has 100 tokens but outputs stop at 68" in before
    write_files(plurals, {"gen.tsv": "aab\t" + "s " * 8193})
    assert_refused(cli("run", plurals, "lstm", "--scale", "smoke"), "gen.tsv:1", "the limit is 8,192")


@pytest.mark.parametrize("model", ["transformer", "dangle"])
def test_several_unknown_words_are_each_copied(tmp_path, model):
    names = [f"name{number}" for number in range(12)]
    lines = (
        f"{first} saw {second}\tsee {second} by {first}\n"
        for first, second in itertools.permutations(names, 2)
    )
    predictor = fit(write_files(tmp_path, {"train.tsv": "".join(lines)}), model, overrides={"updates": 120})
    assert predictor.decode(["Ada saw Bo", "Bo saw Ada"]) == ["see Bo by Ada", "see Ada by Bo"]
