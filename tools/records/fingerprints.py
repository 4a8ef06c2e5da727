"""What the code computes with each recorded recipe. Run this file after adding a record.

It only adds entries. So once the code computes something else, the record has to be made again.
"""

import functools
import json
from pathlib import Path
from typing import Any
from unittest import mock

import torch
from torch import Tensor

from compgen.experiments.settings import Recipe
from compgen.grammars import induce
from compgen.grammars.teaching import teaching_samples
from compgen.storage import read_json, write_atomically
from compgen.tasks.mini_cogs import generate
from compgen.tasks.nesting import nest_form
from compgen.training.updates import Updater, accumulate

ROOT = Path(__file__).resolve().parents[2]
RECORDS, FINGERPRINTS = ROOT / "data" / "results", ROOT / "tests" / "fingerprints.json"
WORDS, LENGTHS = 24, (20, 13, 5, 1)  # the longest row is beyond every recipe's window
# Targets are as long as their sources, for the taggers, and copy some of their words.
ROWS = [
    (
        [4 + (7 * place + length) % 17 for place in range(length)],
        [4 + (3 * place * place + length) % 20 for place in range(length)],
    )
    for length in LENGTHS
]


def portable_dropout(inputs: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """Torch's own dropout draws other numbers on other kinds of processor."""
    return inputs * (torch.rand(inputs.shape) >= p) / (1 - p) if training and p else inputs


@functools.cache
def grammar_fingerprint() -> dict[str, float]:
    """What is induced from a few rows, too few for the right grammar, and what is then sampled."""
    rows = [(row.source, nest_form(row.target)) for row in generate(0)["train"][:30]]
    grammar = induce(rows)
    return {
        "rules": len(grammar.rules),
        "log_probability": sum(grammar.log_probability(source) for source, _ in rows),
        "sampled_tokens": sum(sample.length for sample in teaching_samples(grammar, 50)),
    }


@functools.cache
def fingerprint(recipe: Recipe) -> dict[str, float]:
    """The loss and the gradient's norm at the seeded start, and the loss after an update at the peak rate."""
    if recipe._is_symbolic:
        return {name: value for name, value in grammar_fingerprint().items() if name != "sampled_tokens"}
    if getattr(recipe.model, "pretrained", ""):  # the tests download nothing, so a small random one stands in
        settings = recipe.settings() | {"pretrained": ""}
        settings.pop("pretrained_layers", None)
        recipe = Recipe.from_settings(recipe.model_name, settings)
    torch.manual_seed(0)
    model = recipe.build_model(WORDS).train()
    model.study(ROWS, (" ".join(map(str, target)) for _, target in ROWS))
    with mock.patch("torch.nn.functional.dropout", portable_dropout):
        loss = accumulate(model, ROWS, recipe.training)
        gradients = [weight.grad for weight in model.parameters() if weight.grad is not None]
        norm = torch.nn.utils.get_total_norm(gradients)
        Updater(model, recipe.training)(ROWS, max(1, recipe.training.warmup))
        next_loss = accumulate(model, ROWS, recipe.training)
    found = {"loss": float(loss), "gradient_norm": float(norm), "next_loss": float(next_loss)}
    return found | (
        grammar_fingerprint() if recipe.data.grammar_samples or recipe.decoding.grammar_first else {}
    )


def recorded_recipes() -> dict[str, Recipe]:
    """The recipe of each recorded run, under the record's name without its seed, and its commit."""
    found = {}
    for path in sorted(RECORDS.rglob("*-seed*.json")):
        run = read_json(path)
        name = path.relative_to(RECORDS).with_suffix("").as_posix().replace(f"-seed{run['seed']}", "")
        found[f"{name} {run['commit']}"] = Recipe.from_settings(run["model"], run["recipe"])
    return found


def main() -> None:
    known: dict[str, Any] = read_json(FINGERPRINTS) if FINGERPRINTS.exists() else {}
    entries = {name: known.get(name) or fingerprint(recipe) for name, recipe in recorded_recipes().items()}
    lines = (f" {json.dumps(name)}: {json.dumps(entry)}" for name, entry in entries.items())
    write_atomically(FINGERPRINTS, "{\n" + ",\n".join(lines) + "\n}\n")
    print(f"Added {len(entries.keys() - known.keys())} fingerprints.")


if __name__ == "__main__":
    main()
