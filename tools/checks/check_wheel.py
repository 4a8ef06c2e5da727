"""Install the library as a user would, from a wheel and from a git URL, and use it outside the checkout.

The wheel is made from the site's archive of the source, and must run a chapter as the site offers it.
The environment is new and has no development extras. To save unpacking torch a second time, it starts with
links to this environment's copies of the packages that the wheel requires. Arguments go to `compgen run`.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import venv
from collections.abc import Iterator
from importlib.metadata import Distribution, distribution, distributions
from pathlib import Path

from packaging.requirements import Requirement
from site_downloads import ARCHIVE, Downloads, write_archive

ROOT = Path(__file__).resolve().parents[2]
CHAPTER = ROOT / "nbs" / "5_full_size" / "22_results.ipynb"  # which reads every record and trains nothing
PROBE = """
import importlib.util, compgen, sys
assert compgen.__file__.startswith(sys.prefix), compgen.__file__
assert not any(map(importlib.util.find_spec, ["nbdev", "IPython", "pytest", "transformers"]))
"""


def call(*command: str | Path, folder: Path, text: str = "") -> str:
    environment = {
        name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "GIT_"))
    }
    finished = subprocess.run(
        command, cwd=folder, env=environment, input=text, capture_output=True, text=True, check=False
    )
    if finished.returncode:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{finished.stdout}{finished.stderr}")
    return finished.stdout


def snapshot(copy: Path) -> None:
    """A new repository with the files that git would commit here, so that nothing ignored can help."""
    listed = call("git", "ls-files", "--cached", "--others", "--exclude-standard", "-z", folder=ROOT)
    for name in filter(lambda name: (ROOT / name).is_file(), listed.split("\0")):
        (copy / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, copy / name)
    author = ("-c", "user.name=check", "-c", "user.email=check@example.invalid", "-c", "commit.gpgsign=false")
    for step in (("init",), ("add", "."), (*author, "commit", "-m", "Snapshot")):
        call("git", *step, folder=copy)


def requirements_of(package: Distribution, extras: set[str]) -> Iterator[Requirement]:
    for requirement in map(Requirement, package.requires or []):
        if not requirement.marker or any(
            requirement.marker.evaluate({"extra": extra}) for extra in {"", *extras}
        ):
            yield requirement


def link_requirements(wheel: Path, packages: Path) -> None:
    """Put into the folder `packages` all that the wheel requires, directly or not, and nothing else."""
    [ours] = distributions(path=[str(wheel)])
    waiting, seen = list(requirements_of(ours, set())), set()
    while waiting:
        if (requirement := waiting.pop()) in seen:
            continue
        seen.add(requirement)
        installed = distribution(requirement.name)
        waiting += requirements_of(installed, requirement.extras)
        for name in {file.parts[0] for file in installed.files or []} - {"..", "__pycache__"}:
            if not (packages / name).exists():
                (packages / name).symlink_to(str(installed.locate_file(name)))


def use(scripts: Path, folder: Path, model: str, options: list[str]) -> None:
    folder.mkdir()
    call(scripts / "python", "-c", PROBE, folder=folder)
    call(scripts / "compgen", "run", "arithmetic", model, *options, folder=folder)
    [run] = folder.glob("runs/arithmetic/*")
    output = call(scripts / "compgen", "predict", run, folder=folder, text="( ( 1 + 2 ) * 3 )\n")
    table = call(scripts / "python", "-m", "compgen", "report", "--out", "report", folder=folder)
    if len(output.split()) != 9 or f"| {model} | ours" not in table or not any(folder.glob("report/*.png")):
        sys.exit(f"Unexpected output {folder.name}:\n{output}{table}")
    print(f"Installed {folder.name}: run, predict and report work. It wrote: {output.strip()}")


def run_chapter(scripts: Path, folder: Path) -> None:
    """Run a download's cells as a script, less the one that installs: this environment has no IPython."""
    cells = json.loads(Downloads("").standalone(CHAPTER.read_text(encoding="utf-8")))["cells"]
    code = [cell["source"] for cell in cells if cell["cell_type"] == "code" and cell["id"] != "install"]
    script = "\n".join(["import matplotlib; matplotlib.use('agg')", *code])
    call(scripts / "python", "-", folder=folder, text=script)
    print(f"{CHAPTER.name} runs outside a clone ({len(code)} cells).")


def main() -> None:
    options = sys.argv[1:] or ["--scale", "smoke"]
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name).resolve()
        source, scripts = scratch / "source", scratch / "environment" / "bin"
        snapshot(source)
        venv.create(scripts.parent)
        pip = (sys.executable, "-m", "pip", "--python", scripts / "python", "--quiet")
        write_archive(source, scratch / ARCHIVE)
        call(sys.executable, "-m", "pip", "wheel", "--no-deps", Downloads("").requirement(), folder=scratch)
        [wheel] = scratch.glob("compgen-*.whl")
        link_requirements(wheel, next(scripts.parent.glob("lib/python*/site-packages")))
        call(*pip, "install", "--no-compile", "--constraint", ROOT / "constraints.txt", wheel, folder=scratch)
        use(scripts, scratch / "from a wheel", "remoto-soft", options)
        run_chapter(scripts, scratch / "from a wheel")
        call(*pip, "uninstall", "--yes", "compgen", folder=scratch)
        call(*pip, "install", "--no-compile", f"git+{source.as_uri()}", folder=scratch)
        use(scripts, scratch / "from git", "lstm-tagger", options)  # which compiles no kernel


if __name__ == "__main__":
    main()
