"""What each of two processes does for test_distributed.py. It leaves its findings in a folder."""

import json
import sys
from dataclasses import replace
from pathlib import Path

import torch
from safetensors.torch import save_file

from compgen.cli import main
from compgen.errors import OutOfTime, UserError
from compgen.experiments.plans import make_plan, prepare
from compgen.experiments.runs import run
from compgen.inference.networks import NetworkAnswerer
from compgen.training import loop
from compgen.training.devices import ALONE, join_team
from compgen.training.updates import Updater

CPU = torch.device("cpu")
MODELS = ("transformer", "dangle", "dangle-encdec", "remoto-soft", "roberta-dangle")
SETTINGS = {
    "updates": 12,
    "checkpoint_every": 4,
    "batch_tokens": 20,
    "select_by": "exact_match",
    "select_every": 8,
    "output_base": 4,
    "output_per_token": 0,
}


def three_updates(name, team=ALONE):
    """Gradients and weights after updates of five rows, one row and two rows, without dropout."""
    exact = {"dropout": 0} | ({"prefix_share": 1} if name == "dangle" else {})
    plan = make_plan("mini-cogs", name, "smoke", overrides=exact)
    predictor, pairs = prepare(plan, CPU)
    model, found = predictor.model.double().train(), {}
    take_update = Updater(model, replace(plan.recipe.training, pass_tokens=50), team)
    for update, rows in enumerate([pairs[:5], pairs[5:6], pairs[6:8]], 1):
        take_update(rows, update)
        found[f"gradient{update}"] = torch.cat([weight.grad.flatten() for weight in model.parameters()])
    tokens = sum(len(target) for _, target in team.share(sorted(pairs[:5], key=lambda row: -len(row[1]))))
    weights = torch.cat([weight.detach().flatten() for weight in model.parameters()])
    return found | {"weights": weights, "tokens": torch.tensor(tokens)}


def stop_at_the_end(model, loss, update, checkpoint):
    if update == 12:
        raise KeyboardInterrupt


def work(folder, task):
    team, findings = join_team(CPU), {"decoded": []}
    for name in MODELS:
        save_file(three_updates(name, team), folder / f"{name}-{team.rank}.safetensors")

    def run_in(name, **changes):
        return run(task, "dangle", "smoke", out=folder / name, device="cpu", overrides=SETTINGS | changes)

    findings["result"] = run_in("whole")
    check_finite, loop.check_finite = loop.check_finite, stop_at_the_end
    try:
        run_in("broken")
    except KeyboardInterrupt:
        findings["stopped with"] = sorted(path.name for path in (folder / "broken").iterdir())
    team.gather(None)
    updates = findings["updates after resuming"] = []
    loop.check_finite = lambda model, loss, update, checkpoint: updates.append(update)
    run_in("broken")
    loop.check_finite = check_finite
    try:  # only the second rank is short of time
        run(task, "dangle", "smoke", 0, folder / "late", "cpu", SETTINGS, minutes=1e-9 if team.rank else 60)
    except OutOfTime as error:
        findings["out of time"] = str(error)
    run_in("late")
    try:
        run_in("whole", updates=13)
    except UserError as error:
        findings["refusal"] = str(error)
    decode = NetworkAnswerer.outputs

    def watched(self, sources, *arguments, **options):
        findings["decoded"] += sources
        return decode(self, sources, *arguments, **options)

    NetworkAnswerer.outputs = watched
    main(
        [
            "run",
            str(task),
            "lstm",
            "--scale",
            "smoke",
            "--device",
            "cpu",
            "--json",
            "--out",
            str(folder / "lstm"),
        ]
    )
    (folder / f"findings-{team.rank}.json").write_text(json.dumps(findings))


if __name__ == "__main__":
    work(*map(Path, sys.argv[1:]))
