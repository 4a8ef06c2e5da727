"""Build the site into _docs from the notebooks' saved outputs, docs/ and the docstrings. No cell is run."""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from api_reference import mentioned_names, write_reference

ROOT = Path(__file__).resolve().parents[1]
TOOLS, STAGE, SITE = ROOT / ".tools", ROOT / "_proc", ROOT / "_docs"


def provide_quarto() -> None:
    """Put Quarto on the PATH. If it is missing and micromamba is present, install it under .tools."""
    if shutil.which("quarto"):
        return
    prefix, wrapper = TOOLS / "quarto", TOOLS / "bin" / "quarto"
    if not shutil.which("micromamba"):
        sys.exit("`make book` needs Quarto. Install it from https://quarto.org, or install micromamba.")
    if not wrapper.exists():
        subprocess.run(
            ["micromamba", "create", "-qy", "-p", prefix, "-c", "conda-forge", "quarto=1.9"], check=True
        )
        wrapper.parent.mkdir(exist_ok=True)
        wrapper.write_text(f'#!/bin/sh\nexec micromamba run -p {shlex.quote(str(prefix))} quarto "$@"\n')
        wrapper.chmod(0o755)
    os.environ["PATH"] = f"{wrapper.parent}{os.pathsep}{os.environ['PATH']}"


def main() -> None:
    provide_quarto()
    shutil.rmtree(STAGE, ignore_errors=True)
    subprocess.run([Path(sys.executable).with_name("nbdev-proc-nbs")], cwd=ROOT, check=True)
    shutil.copytree(ROOT / "docs", STAGE / "docs")
    # Links between nbs/ and docs/ are written for the repository, where the two stand side by side.
    for page in [
        *(STAGE / "docs").glob("*.md"),
        *STAGE.rglob("*.ipynb"),
    ]:
        text = page.read_text(encoding="utf-8").replace("](../nbs/", "](../")
        page.write_text(text.replace("../docs/", "docs/"), encoding="utf-8")
    write_reference(ROOT / "compgen", STAGE / "api", mentioned_names(ROOT))
    subprocess.run(["quarto", "render", "--no-execute"], cwd=STAGE, check=True)
    shutil.rmtree(SITE, ignore_errors=True)
    shutil.move(STAGE / SITE.name, SITE)
    print("The site is in _docs. Serve it with: python3 -m http.server --bind 127.0.0.1 --directory _docs")


if __name__ == "__main__":
    main()
