"""What a reader takes away from the site: each notebook, the source, and the way to GitHub and Colab."""

import json
import os
import re
import subprocess
import tarfile
import tempfile
from dataclasses import dataclass
from pathlib import Path

SOLUTIONS = "assignments/solutions"  # under nbs/; nothing in it is published
SOLUTIONS_TESTS = "tests/test_assignments.py"  # which quote them, and cannot run without them
NOTEBOOKS = "notebooks"  # the site's folder of downloads
BRANCH = "colab-notebooks"  # where the workflow copies that folder, because Colab reads only from GitHub
ARCHIVE = "compgen.tar.gz"
GITHUB_REMOTE = re.compile(r"(?:\w+://)?(?:[^@/]+@)?github\.com(?::\d+)?[:/]([\w-]+/[\w.-]+?)(?:\.git)?/?")
INSTALL_CELL = """\
# Installs the library where it is missing, as on Colab.{hint}
import importlib.util

if importlib.util.find_spec("compgen") is None:
    %pip install --quiet "{requirement}"
    importlib.invalidate_caches()"""


def git(root: Path, *arguments: str) -> str:
    """What git prints, or nothing if it fails."""
    return subprocess.run(["git", *arguments], cwd=root, capture_output=True, text=True, check=False).stdout


def find_repository(root: Path) -> str:
    """OWNER/NAME on GitHub, or nothing. Only that much of a remote is kept, since it may hold a password."""
    address = git(root, "remote", "get-url", "origin").strip() if (root / ".git").exists() else ""
    if name := os.environ.get("GITHUB_REPOSITORY"):
        address = f"{os.environ.get('GITHUB_SERVER_URL', 'https://github.com')}/{name}"
    return match[1] if (match := GITHUB_REMOTE.fullmatch(address)) else ""


def is_published(name: str) -> bool:
    """Whether a file, named from the root of the repository, may be on the site."""
    return not name.startswith((f"nbs/{SOLUTIONS}/", SOLUTIONS_TESTS)) and ".ipynb_checkpoints" not in name


def source_files(root: Path) -> list[str]:
    """What git tracks, and new notebooks and modules. Without a repository, all that git would not ignore."""
    new = ("ls-files", "-z", "--others", "--exclude-standard")
    if (root / ".git").exists():
        listed = git(root, "ls-files", "-z") + git(root, *new, "nbs", "compgen")
    else:
        with tempfile.TemporaryDirectory() as empty:
            git(root, "init", "--bare", empty)
            listed = git(root, f"--git-dir={empty}", "--work-tree=.", *new)
    if not listed:
        raise SystemExit(f"git lists no file in {root}. See what `git status` says there.")
    return sorted(name for name in set(listed.split("\0")) if (root / name).is_file() and is_published(name))


def write_archive(root: Path, target: Path) -> None:
    """The source without the assignments' solutions, as `pip install` takes it and `make` works in it."""

    def anonymous(member: tarfile.TarInfo) -> tarfile.TarInfo:
        return member.replace(uid=0, gid=0, uname="", gname="", deep=False)

    with tarfile.open(target, "w:gz", compresslevel=6) as archive:
        for name in source_files(root):
            archive.add(root / name, f"compgen/{name}", filter=anonymous)


@dataclass(frozen=True)
class Downloads:
    repository: str  # OWNER/NAME on GitHub, or empty

    @property
    def address(self) -> str:
        return f"https://github.com/{self.repository}" if self.repository else ""

    def requirement(self, extras: str = "") -> str:
        """What `pip install` takes. Never the bare name, which is not ours on PyPI."""
        return f"compgen{extras} @ git+{self.address}" if self.repository else f"./{ARCHIVE}{extras}"

    def install_text(self) -> str:
        """How to install, as the front page says it."""
        if self.repository:
            opening = "With Python 3.11 or later"
            return f"{opening}:\n\n```sh\npip install git+{self.address}\n```"
        opening = (
            f"With Python 3.11 or later, [download the source]({ARCHIVE}), and in the folder that holds it"
        )
        return f"{opening}:\n\n```sh\npip install {self.requirement()}\n```"

    def links(self, notebook: str, to_root: str) -> str:
        """The row of links under the title of a page. `notebook` is its path under nbs/."""
        links = [f'<a href="{to_root}{NOTEBOOKS}/{notebook}" download>Download this notebook</a>']
        if self.repository:
            colab = f"https://colab.research.google.com/github/{self.repository}/blob/{BRANCH}/{notebook}"
            links += [
                f'<a href="{colab}">Open in Colab</a>',
                f'<a href="{self.address}/blob/HEAD/nbs/{notebook}">View on GitHub</a>',
            ]
        links.append(f'<a href="{to_root}{ARCHIVE}" download>All the source</a>')
        return f'<nav class="downloads" aria-label="Get the code">{" ".join(links)}</nav>'

    def standalone(self, text: str) -> str:
        """A notebook with a cell that installs the library, ahead of its first code."""
        notebook = json.loads(text)
        cells = notebook["cells"]
        code = [place for place, cell in enumerate(cells) if cell["cell_type"] == "code"]
        for place in code:
            source = "".join(cells[place]["source"])
            cells[place]["source"] = source.replace('REPOSITORY = ""', f'REPOSITORY = "{self.address}"')
        hint = "" if self.repository else f"\n# First put {ARCHIVE}, from the site, beside this notebook."
        requirement = self.requirement("[pretrained]" if "`pretrained` extra" in text else "")
        source = INSTALL_CELL.format(hint=hint, requirement=requirement)
        install = {"cell_type": "code", "id": "install", "metadata": {}, "source": source}
        if code:
            cells.insert(code[0], install | {"execution_count": None, "outputs": []})
        return json.dumps(notebook, indent=1, ensure_ascii=False) + "\n"

    def write(self, root: Path, site: Path) -> None:
        write_archive(root, site / ARCHIVE)
        for name in source_files(root):
            if name.startswith("nbs/") and name.endswith(".ipynb"):
                target = site / NOTEBOOKS / name.removeprefix("nbs/")
                target.parent.mkdir(parents=True, exist_ok=True)
                target.write_text(
                    self.standalone((root / name).read_text(encoding="utf-8")), encoding="utf-8"
                )
