"""Train the models that come with the package, and put them in compgen/examples. It takes a few minutes."""

import argparse
import shutil
import tempfile
from pathlib import Path

import torch

from compgen import run
from compgen.experiments.hub import EXAMPLES
from compgen.run_files import RunFolder

SHIPPED = Path(__file__).resolve().parents[2] / "compgen" / "examples"


def ship(trained: Path, folder: Path) -> None:
    """Replace `folder` by those files of a run that prediction needs."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    for pattern in RunFolder(trained).patterns_to_predict():
        for path in trained.glob(pattern):
            shutil.copyfile(path, folder / path.name)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=Path, metavar="DIR", help="keep the whole runs here, and resume them")
    kept = parser.parse_args().runs
    torch.set_num_threads(1)  # the order of sums, and so the weights, depend on it
    with tempfile.TemporaryDirectory() as scratch:
        for name, (task, model) in EXAMPLES.items():
            folder = (kept or Path(scratch)) / name
            metrics = run(task, model, "laptop", seed=0, out=folder, device="cpu", progress=True)["metrics"]
            ship(folder, SHIPPED / name)
            scores = ", ".join(f"{split} {found['exact_match']:.1f}" for split, found in metrics.items())
            print(f"example:{name} is {model} on {task}. Exact match: {scores}")


if __name__ == "__main__":
    main()
