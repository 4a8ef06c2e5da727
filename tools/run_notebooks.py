"""Run nbdev_test on every notebook, and fail if any was passed over. Arguments go to nbdev_test."""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def main() -> None:
    notebooks = [path for path in (ROOT / "nbs").rglob("*.ipynb") if ".ipynb_checkpoints" not in path.parts]
    command = [
        str(Path(sys.executable).with_name("nbdev_test")),
        "--do-print",
        "--timing",
        "--n-workers",
        "2",
        *sys.argv[1:],
    ]
    environment = os.environ | {"OMP_NUM_THREADS": "1", "HF_HUB_OFFLINE": "1"}
    finished = subprocess.run(
        command, cwd=ROOT, env=environment, stdout=subprocess.PIPE, text=True, check=False
    )
    missed = [path.name for path in notebooks if f"Completed {path}" not in finished.stdout]
    if finished.returncode or missed or not notebooks:
        sys.exit(f"{finished.stdout}\nnbdev_test failed. Notebooks that did not run: {missed or 'none'}")
    slowest = [line for line in finished.stdout.splitlines() if line.endswith(" secs")][:10]
    print(*slowest, f"nbdev_test: all {len(notebooks)} notebooks passed.", sep="\n")


if __name__ == "__main__":
    main()
