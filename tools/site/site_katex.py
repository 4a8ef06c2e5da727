"""One release of KaTeX, fetched with npm when first needed, and served with the site."""

import base64
import hashlib
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

VERSION = "0.19.4"
SHA512 = "A6BFAST8DIJsneMOcyX59AYfUi7CMul1Mr37YVBLGtXNaSvhY0LBLZPffzlrLtWz2eAtV2DYrR6RkK1rvq2aXw=="
PACKAGE = Path(__file__).resolve().parents[2] / ".tools" / "katex" / VERSION
IN_SITE = f"site_libs/katex-{VERSION}/"
QUARTOS_ADDRESS = re.compile(r'(?<=")https://[\w./-]+/katex@[\w.]+/dist/')


def provide_katex() -> None:
    """Fetch KaTeX into .tools, unless it is there, and verify its checksum."""
    if PACKAGE.exists():
        return
    npm = shutil.which("npm")
    if not npm:
        sys.exit("`make book` needs npm, to fetch KaTeX once. Install Node.js.")
    PACKAGE.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=PACKAGE.parent) as scratch:
        command = [npm, "pack", "--loglevel=error", f"katex@{VERSION}"]
        if subprocess.run(command, cwd=scratch, stdout=subprocess.DEVNULL, check=False).returncode:
            sys.exit(f"`npm pack katex@{VERSION}` failed. `make book` needs it to succeed once.")
        [packed] = Path(scratch).glob("*.tgz")
        if hashlib.sha512(packed.read_bytes()).digest() != base64.b64decode(SHA512):
            sys.exit(f"What npm fetched does not have the checksum of KaTeX {VERSION}.")
        with tarfile.open(packed) as archive:
            archive.extractall(scratch, filter="data")
        Path(scratch, "package").rename(PACKAGE)


def copy_katex(site: Path) -> None:
    """Copy the files that pages load, and the licence, into the site."""
    shutil.copytree(PACKAGE / "dist" / "fonts", site / IN_SITE / "fonts")
    for name in ("dist/katex.min.js", "dist/katex.min.css", "LICENSE"):
        shutil.copy(PACKAGE / name, site / IN_SITE)


def with_own_katex(page: str, to_root: str) -> str:
    """Return a page that loads the site's copy of KaTeX, in place of the one that Quarto names."""
    return QUARTOS_ADDRESS.sub(to_root + IN_SITE, page)
