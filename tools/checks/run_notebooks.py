"""Run nbdev_test on all but the assignments, and fail if a notebook was passed over. Arguments go to it."""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
LEFT_OUT = "assignments"  # the starters are meant to fail; pytest runs them, and their solutions


def main() -> None:
    notebooks = [
        path
        for path in (ROOT / "nbs").rglob("*.ipynb")
        if {".ipynb_checkpoints", LEFT_OUT}.isdisjoint(path.relative_to(ROOT).parts)
    ]
    command = [
        str(Path(sys.executable).with_name("nbdev_test")),
        "--do-print",
        "--timing",
        "--skip-folder-re",
        f"^[_.]|^{LEFT_OUT}$",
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
