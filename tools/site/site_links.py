"""Find the internal links and #anchors of a built site that lead nowhere. No browser is needed."""

import posixpath
from collections.abc import Iterator
from html.parser import HTMLParser
from pathlib import Path
from urllib.parse import unquote, urlsplit

ALWAYS_PRESENT = {"", "top"}  # browsers take both to mean the top of the page


class Page(HTMLParser):
    """The links on a page, and the anchors that it offers."""

    def __init__(self, text: str) -> None:
        super().__init__()
        self.links: set[str] = set()
        self.anchors = set(ALWAYS_PRESENT)
        self.feed(text)

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        for name, value in attrs:
            if value and (name == "id" or (tag, name) == ("a", "name")):
                self.anchors.add(value)
            elif value and (tag, name) == ("a", "href"):
                self.links.add(value)


def page_names(site: Path) -> list[str]:
    """List the paths of the site's pages, relative to its root."""
    return sorted(path.relative_to(site).as_posix() for path in site.rglob("*.html"))


def target_of(path: str, page: str, files: set[str]) -> str:
    """Return the file of the site that a link's path leads to from a page. A folder means its index."""
    if not path:
        return page
    target = posixpath.normpath(posixpath.join(posixpath.dirname(page), unquote(path)))
    if target in files:
        return target
    return posixpath.normpath(posixpath.join(target, "index.html"))


def dead_links(site: Path) -> Iterator[tuple[str, str]]:
    """Yield (page, cause) for each dead link. Links to other sites are not followed."""
    pages = {name: Page((site / name).read_text(encoding="utf-8")) for name in page_names(site)}
    files = {path.relative_to(site).as_posix() for path in site.rglob("*") if path.is_file()}
    for name, page in pages.items():
        for link in sorted(page.links):
            address = urlsplit(link)
            if address.scheme or address.netloc:
                continue
            target = target_of(address.path, name, files)
            if address.path.startswith("/"):
                yield name, f"dead link {link}: it starts with /, but the site may be published in a folder"
            elif target not in files:
                yield name, f"dead link {link}: there is no such file"
            elif target in pages and unquote(address.fragment) not in pages[target].anchors:
                yield name, f"dead link {link}: {target} has no such anchor"
