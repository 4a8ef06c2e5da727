"""A Chromium page that can reach a built site on 127.0.0.1, and nothing else."""

import re
import shutil
import sys
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from playwright.sync_api import Browser, Page, Playwright, sync_playwright

# Playwright sees only the requests of pages. These flags also stop those that Chromium makes for itself.
OFFLINE_FLAGS = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server"]
TIMEOUT_MILLISECONDS = 60_000


class QuietHandler(SimpleHTTPRequestHandler):
    """Serves files without logging each request."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self) -> None:
        with suppress(ConnectionError):  # the browser drops its requests when it leaves a page
            super().handle()

    def log_message(self, format: str, *arguments: Any) -> None:
        pass


@contextmanager
def serve(site: Path) -> Iterator[str]:
    """Serve a folder on a free port, and give its address."""
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(QuietHandler, directory=str(site))) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/"
        finally:
            server.shutdown()


def launch(playwright: Playwright) -> Browser:
    """Start the system's Chromium, or else Playwright's own."""
    path = shutil.which("chromium") or shutil.which("chromium-browser") or playwright.chromium.executable_path
    if not Path(path).exists():
        sys.exit(
            "This needs Chromium. Install your system's `chromium` package, "
            f"or run `{sys.executable} -m playwright install chromium`."
        )
    return playwright.chromium.launch(executable_path=path, args=OFFLINE_FLAGS)


@contextmanager
def offline_page(site: Path) -> Iterator[Page]:
    """Open a blank page, whose `goto` takes paths within the site."""
    with serve(site) as address, sync_playwright() as playwright, closing(launch(playwright)) as browser:
        context = browser.new_context(base_url=address, reduced_motion="reduce", service_workers="block")
        context.set_default_timeout(TIMEOUT_MILLISECONDS)
        context.route(re.compile(f"^(?!{re.escape(address)})"), lambda route: route.abort())
        yield context.new_page()
