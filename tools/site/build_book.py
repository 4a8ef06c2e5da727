"""Build the site into _docs from the notebooks' saved outputs, docs/ and the docstrings. No cell is run."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from api_reference import Reference, code_block, write_reference
from api_selection import mentioned_paths
from site_downloads import SOLUTIONS, Downloads, find_repository
from site_folding import fold, html_of
from site_katex import copy_katex, provide_katex
from site_pages import add_front_door_to_search, finish_pages

ROOT = Path(__file__).resolve().parents[2]
TOOLS = ROOT / ".tools"
STAGE = ROOT / "_proc"
SITE = ROOT / "_docs"
QUARTO_VERSION = "1.9.38"  # site_pages.py depends on its markup; the GitHub workflow names it too
INSTALL_MARK = "<!-- The site replaces this cell with its own install command. -->"


def provide_quarto() -> None:
    """Put Quarto on the PATH. If it is missing and micromamba is present, install it under .tools."""
    if shutil.which("quarto"):
        return
    prefix = TOOLS / "quarto"
    wrapper = TOOLS / "bin" / "quarto"
    if not shutil.which("micromamba"):
        sys.exit("`make book` needs Quarto. Install it from https://quarto.org, or install micromamba.")
    if not wrapper.exists():
        package = f"quarto={QUARTO_VERSION}"
        subprocess.run(
            ["micromamba", "create", "-qy", "-p", prefix, "-c", "conda-forge", package], check=True
        )
        wrapper.parent.mkdir(exist_ok=True)
        wrapper.write_text(f'#!/bin/sh\nexec micromamba run -p {shlex.quote(str(prefix))} quarto "$@"\n')
        wrapper.chmod(0o755)
    os.environ["PATH"] = f"{wrapper.parent}{os.pathsep}{os.environ['PATH']}"


def stage_notebook(path: Path, downloads: Downloads) -> str:
    """Prepare a staged notebook for Quarto, and give the name of its page."""
    text = path.read_text(encoding="utf-8")
    notebook = json.loads(text)
    for cell in notebook["cells"]:
        if "".join(cell["source"]).startswith(INSTALL_MARK):
            cell["source"] = downloads.install_text()
    notebook["cells"] = fold(notebook["cells"])
    for cell in notebook["cells"]:
        cell["source"] = "".join(cell["source"]).splitlines(keepends=True)
        for output in cell.get("outputs", []):
            # For an HTML output, Quarto would load jQuery and RequireJS from another site.
            markup = html_of(output)
            if markup:
                output["data"] = {"text/markdown": code_block(markup, "{=html}").splitlines(keepends=True)}
    path.write_text(json.dumps(notebook), encoding="utf-8")
    named = re.search(r"output-file: ([\w.-]+)", text)  # nbdev drops the number from a chapter's name
    page = named[1] if named else f"{path.stem}.html"
    return path.with_name(page).relative_to(STAGE).as_posix()


def stage(downloads: Downloads) -> tuple[Reference, dict[str, str]]:
    """Gather in _proc all that Quarto renders. Gives the API reference, and each page's notebook."""
    shutil.rmtree(STAGE, ignore_errors=True)
    subprocess.run([Path(sys.executable).with_name("nbdev-proc-nbs")], cwd=ROOT, check=True)
    if (STAGE / SOLUTIONS).exists():
        shutil.rmtree(STAGE / SOLUTIONS)
    shutil.copytree(ROOT / "docs", STAGE / "docs")
    changelog = (ROOT / "CHANGELOG.md").read_text(encoding="utf-8")
    (STAGE / "docs" / "changelog.md").write_text(changelog.replace("](docs/", "]("), encoding="utf-8")
    notebooks = sorted(STAGE.rglob("*.ipynb"))
    # Links between nbs/ and docs/ are written for the repository, where the two stand side by side.
    for page in [*(STAGE / "docs").glob("*.md"), *notebooks]:
        text = page.read_text(encoding="utf-8").replace("](../nbs/", "](../")
        text = text.replace("](../CHANGELOG.md", "](changelog.md")
        page.write_text(text.replace("../docs/", "docs/"), encoding="utf-8")
    sources = {stage_notebook(path, downloads): path.relative_to(STAGE).as_posix() for path in notebooks}
    reference = write_reference(ROOT / "compgen", STAGE / "api", mentioned_paths(ROOT))
    return reference, sources


def finish(reference: Reference, sources: dict[str, str], downloads: Downloads) -> None:
    """Make the site from what Quarto has rendered."""
    shutil.rmtree(SITE, ignore_errors=True)
    shutil.copytree(STAGE / SITE.name, SITE)
    copy_katex(SITE)
    downloads.write(ROOT, SITE)
    finish_pages(SITE, reference, sources, downloads)
    add_front_door_to_search(SITE, reference)


def main() -> None:
    provide_quarto()
    provide_katex()
    downloads = Downloads(find_repository(ROOT), on_colab=os.environ.get("COLAB_NOTEBOOKS") == "true")
    reference, sources = stage(downloads)
    subprocess.run(["quarto", "render", "--no-execute"], cwd=STAGE, check=True)
    finish(reference, sources, downloads)
    print("The site is in _docs. Serve it with: python3 -m http.server --bind 127.0.0.1 --directory _docs")


if __name__ == "__main__":
    main()
