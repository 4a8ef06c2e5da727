"""Fail unless compgen/ is exactly what the notebooks export. The checkout is left untouched."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def modules(root: Path) -> dict[Path, str]:
    """Return the text of each of the library's modules under `root`, by its relative path."""
    paths = (root / "compgen").rglob("*.py")
    return {path.relative_to(root): path.read_text(encoding="utf-8") for path in paths}


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder)
        shutil.copytree(ROOT / "nbs", copy / "nbs")
        shutil.copy(ROOT / "pyproject.toml", copy)
        (copy / "compgen").mkdir()
        shutil.copy(ROOT / "compgen" / "__init__.py", copy / "compgen")  # it holds the version
        subprocess.run([Path(sys.executable).with_name("nbdev-export")], cwd=copy, check=True)
        fresh = modules(copy)
    present = modules(ROOT)
    stale = sorted(
        str(path) for path in fresh.keys() | present.keys() if fresh.get(path) != present.get(path)
    )
    if stale:
        sys.exit(f"Stale: {', '.join(stale)}. Run `make export`, and delete stray modules.")
    print(f"The export is current ({len(fresh)} modules).")


if __name__ == "__main__":
    main()
