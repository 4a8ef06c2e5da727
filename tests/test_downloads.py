"""Downloads, against a server of our own on loopback."""

import gzip
import hashlib
import io
import os
import sys
import threading
import zipfile
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from conftest import assert_refused

from compgen.tasks import cogs
from compgen.tasks.downloads import RemoteFile

CONTENT = b"Ada waved .\twave . agent ( x _ 1 , Ada )\tin_distribution\n" * 500


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests += 1
        if self.server.behaviour == "hang up":
            return
        self.send_response(404 if self.server.behaviour == "missing" else 200)
        body = self.server.body
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write({"partial": body[:5000], "corrupt": body.upper()}.get(self.server.behaviour, body))

    def log_message(self, *_):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    """A server that stands in for the address of COGS's dev split."""
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.behaviour = "good"
        server.requests = 0
        server.url = f"http://127.0.0.1:{server.server_port}/dev.tsv"
        server.body = CONTENT
        monkeypatch.setenv("COMPGEN_DATA", str(tmp_path))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setitem(
            cogs.FILES, "dev", RemoteFile("cogs/dev.tsv", server.url, hashlib.sha256(CONTENT).hexdigest())
        )
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def test_a_file_is_downloaded_once(cli, server, tmp_path):
    for _ in range(2):
        assert (
            cli("data", "cogs", "--split", "dev").out
            == "Ada waved .\tagent ( wave , Ada )\tin_distribution\n" * 500
        )
    assert server.requests == 1
    assert (tmp_path / "cogs" / "dev.tsv").read_bytes() == CONTENT


@pytest.mark.parametrize("behaviour", ["missing", "partial", "corrupt", "hang up"])
def test_a_failed_download_leaves_nothing_and_says_what_to_do(cli, server, tmp_path, behaviour):
    server.behaviour = behaviour
    assert_refused(cli("data", "cogs", "--split", "dev"), server.url, tmp_path / "cogs" / "dev.tsv")
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]
    server.behaviour = "good"
    assert cli("data", "cogs", "--split", "dev").status == 0


@pytest.mark.parametrize(
    ("behaviour", "member"), [("good", "in/dev.tsv"), ("good", "other.tsv"), ("corrupt", "in/dev.tsv")]
)
def test_a_file_is_taken_from_an_archive(cli, server, tmp_path, monkeypatch, behaviour, member):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        archive.writestr("in/dev.tsv", CONTENT)
    server.body = packed.getvalue()
    server.behaviour = behaviour
    monkeypatch.setitem(cogs.FILES, "dev", replace(cogs.FILES["dev"], member=member))
    outcome = cli("data", "cogs", "--split", "dev")
    files = [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()]
    if (behaviour, member) == ("good", "in/dev.tsv"):
        assert outcome.status == 0 and files == [CONTENT]
    else:
        assert_refused(outcome, member, server.url)
        assert not files


@pytest.mark.parametrize(
    ("name", "content", "good"),
    [
        ("dev.tsv.gz", gzip.compress(CONTENT), True),
        ("dev.tsv.gz", gzip.compress(CONTENT)[:50], False),
        ("dev.tsv", CONTENT[:-1], False),
    ],
    ids=["gzipped", "cut archive", "edited"],
)
def test_a_local_copy_is_checked_and_never_replaced(cli, server, tmp_path, name, content, good):
    (tmp_path / "cogs").mkdir()
    path = tmp_path / "cogs" / name
    path.write_bytes(content)
    outcome = cli("data", "cogs", "--split", "dev")
    if good:
        assert outcome.status == 0
    else:
        assert_refused(outcome, path, "checksum", server.url)
    assert (server.requests, path.read_bytes()) == (0, content)


def test_a_download_has_the_mode_of_any_new_file_and_shows_progress_in_a_notebook(
    cli, server, tmp_path, monkeypatch
):
    monkeypatch.setitem(sys.modules, "ipykernel", None)
    mask = os.umask(0o002)
    try:
        outcome = cli("data", "cogs", "--split", "dev")
    finally:
        os.umask(mask)
    assert (tmp_path / "cogs" / "dev.tsv").stat().st_mode & 0o777 == 0o664
    assert "100%" in outcome.err
