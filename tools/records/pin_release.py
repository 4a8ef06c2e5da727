"""Store small run folders of this version in tests/stored_runs/VERSION. Run it once, at a release."""

import contextlib
import os
import shutil
import string
from pathlib import Path
from typing import Any

import torch
import transformers

import compgen
from compgen.experiments.plans import choose_recipe
from compgen.registry import MODELS
from compgen.storage import write_json

FOLDER = Path(__file__).resolve().parents[2] / "tests" / "stored_runs" / compgen.__version__
TINY = {
    "width": 8,
    "hidden": 8,
    "dropout": 0,  # its random numbers differ from one kind of processor to another
    "updates": 12,
    "checkpoint_every": 6,
    "log_every": 3,
    "batch_tokens": 24,
    "output_base": 4,
    "output_per_token": 0,
}
SOURCES = ["a b", "d c", "b"]

# Runs that write files or keys that a plain run does not: name -> (task, model, settings).
FEATURES: dict[str, tuple[str, str, dict[str, Any]]] = {
    "samples": ("reverse", "lstm", {"grammar_samples": 200}),
    "grammar-first": ("reverse", "lstm", {"grammar_first": True}),
    "subwords": ("reverse", "lstm", {"tokens": "bpe", "bpe_size": 12}),
    "characters": ("reverse", "grammar", {"tokens": "characters"}),
    "nested-view": ("mini-cogs", "grammar", {"output_base": 200, "max_rows": 20}),
}


class Stopped(Exception):
    """Ends a run at its first checkpoint."""


def stop_half_way(row: dict[str, float]) -> None:
    if row["update"] == TINY["checkpoint_every"]:
        raise Stopped


def write_task() -> None:
    """Write a task that reverses two letters."""
    rows = [f"{first} {second}\t{second} {first}\n" for first in "abcd" for second in "abcd"]
    splits = {"train": rows[2:], "dev": rows[3:6], "test": rows[:3]}
    Path("reverse").mkdir()
    for split, lines in splits.items():
        Path(f"reverse/{split}.tsv").write_text("".join(lines))


def write_encoder() -> None:
    """Write a tiny BERT with random weights, which stands in for a pretrained one."""
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *string.ascii_lowercase[:3]]
    tokenizer = transformers.BertTokenizer({piece: number for number, piece in enumerate(pieces)})
    tokenizer.save_pretrained("encoder")
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 2, "num_hidden_layers": 1}
    torch.manual_seed(0)
    config = transformers.BertConfig(vocab_size=len(pieces), max_position_embeddings=16, **sizes)
    transformers.BertForMaskedLM(config).save_pretrained("encoder")


def write_runs(name: str, task: str, model: str, settings: dict[str, Any]) -> dict[str, Any]:
    """Write a finished run and one that was stopped. Return their command's arguments, and some outputs."""
    known = choose_recipe("folder/reverse", model, "smoke")[0].settings()
    overrides = {setting: value for setting, value in TINY.items() if setting in known} | settings
    compgen.run(task, model, "smoke", 0, f"finished/{name}", "cpu", overrides)
    if MODELS[model].neural:  # only a network has checkpoints
        with contextlib.suppress(Stopped):
            compgen.run(task, model, "smoke", 0, f"unfinished/{name}", "cpu", overrides, on_log=stop_half_way)
    sources = SOURCES
    if task != "reverse":
        sources = [example.source for example in compgen.get_task(task).load("train")[:3]]
    outputs = compgen.load_run(f"finished/{name}", "cpu").decode(sources)
    return {
        "task": task,
        "model": model,
        "overrides": overrides,
        "outputs": dict(zip(sources, outputs, strict=True)),
    }


def settings_for(model: str) -> dict[str, Any]:
    if model.startswith("roberta"):
        return {"pretrained": "encoder"}
    if model == "transformer":
        return {"select_by": "exact_match", "select_every": 6}
    return {}


def main() -> None:
    plain = {model: ("reverse", model, settings_for(model)) for model in MODELS if not model.endswith("-abs")}
    FOLDER.mkdir(parents=True)  # a release is never pinned twice
    try:
        os.chdir(FOLDER)
        write_task()
        write_encoder()
        runs = {name: write_runs(name, *run) for name, run in (plain | FEATURES).items()}
        write_json(Path("runs.json"), runs)
    except BaseException:
        shutil.rmtree(FOLDER)
        raise
    for lock in FOLDER.rglob(".lock"):
        lock.unlink()


if __name__ == "__main__":
    main()
