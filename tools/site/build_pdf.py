"""Print the built site's chapters, appendices and assignments to one PDF, with Chromium. No cell is run."""

import io
import sys
from html import escape
from pathlib import Path
from typing import Any

from playwright.sync_api import Page
from pypdf import PdfReader
from site_browser import offline_page
from site_reading import PAPER, faults_in, settle

import compgen

SITE = Path(__file__).resolve().parents[2] / "_docs"
PDF = "compgen.pdf"
STEPS = Path(__file__).with_name("print_book.js").read_text(encoding="utf-8")
STYLES = Path(__file__).with_name("print_book.css").read_text(encoding="utf-8")
FIRST_LEFT_OUT = "Manual"  # in the sidebar; what follows is for looking up on a screen
NOTE = (
    "The imports, and the code that only draws, are left out. They are in the notebooks and on the site, "
    "with the manual, the API reference and the toolbox. Figures that move there stand still here."
)
Contents = list[dict[str, str]]  # each page's path, part and title


def step(page: Page, name: str, argument: object = None) -> Any:
    """Run one of the functions of print_book.js in the open page, and return its result."""
    return page.evaluate(f"argument => {{ const steps = {STEPS}; return steps.{name}(argument) }}", argument)


def front_matter(title: str, subtitle: str, contents: Contents) -> str:
    """Return the cover, and a table of contents whose page numbers are still to be filled in."""
    lines = []
    previous_part = ""
    for number, entry in enumerate(contents):
        part = entry["part"]
        if part and part != previous_part:
            lines.append(f'<p class="part">{escape(part)}</p>')
        kind = "apart" if previous_part and not part else ""
        previous_part = part
        lines.append(f'<a href="#p{number}" class="{kind}">{escape(entry["title"])} <span></span></a>')
    return (
        f'<div class="cover"><p class="name">{escape(title)}</p><p>{escape(subtitle)}</p>'
        f'<p>compgen {compgen.__version__}</p><p class="note">{NOTE}</p></div>'
        f'<article class="contents"><h1>Contents</h1>{"".join(lines)}</article>'
    )


def assemble(page: Page) -> Contents:
    """Leave the whole book open as one document, with the site's styles and none of its scripts."""
    page.goto("index.html")
    contents: Contents = step(page, "contents", FIRST_LEFT_OUT)
    title = page.inner_text("#title-block-header h1")
    subtitle = page.inner_text("#title-block-header .description")
    parts = [front_matter(title, subtitle, contents)]
    styles: dict[str, None] = {}  # a set that keeps its order
    for number, entry in enumerate(contents):
        if not (entry["path"].endswith(".html") and (SITE / entry["path"].lstrip("/")).exists()):
            sys.exit(f"The sidebar names {entry['path']}, which is no page of the site.")
        page.goto(entry["path"])
        styles |= dict.fromkeys(step(page, "styles"))
        parts.append(step(page, "article", {"pages": contents, "number": number}))
    # The book's own styles come last, as they do on each page.
    ordered = sorted(styles, key=lambda style: "/styles.css" in style)
    head = f'<meta charset="utf-8"><title>{escape(title)}</title>{"".join(ordered)}<style>{STYLES}</style>'
    whole = f'<!DOCTYPE html><html lang="en">{head}<body><main>{"".join(parts)}</main>'
    page.route("**/whole.html", lambda route: route.fulfill(body=whole, content_type="text/html"))
    page.emulate_media(media="print")
    page.goto("whole.html")
    settle(page)
    return contents


def first_pages(pdf: bytes, count: int) -> list[int]:
    """Return the page number at which each of the `count` entries of the contents starts."""
    reader = PdfReader(io.BytesIO(pdf))
    places = {name.lstrip("/"): place for name, place in reader.named_destinations.items()}
    return [(reader.get_destination_page_number(places[f"p{number}"]) or 0) + 1 for number in range(count)]


def print_book(page: Page) -> bytes:
    """Return the PDF. It is printed twice, since the first printing gives the contents their page numbers."""
    page.set_viewport_size(PAPER)
    page.set_default_timeout(600_000)
    contents = assemble(page)
    missing = page.evaluate("[...document.images].filter(image => !image.naturalWidth).map(i => i.src)")
    faults = faults_in(page, "paper") + [f"{name} did not load" for name in missing]
    if faults:
        sys.exit("\n".join(["The book cannot be printed whole:", *faults]))
    draft = page.pdf(prefer_css_page_size=True, print_background=True)
    page.locator(".contents a span").evaluate_all(
        "(all, numbers) => all.forEach((span, place) => { span.textContent = numbers[place] })",
        first_pages(draft, len(contents)),
    )
    return page.pdf(prefer_css_page_size=True, print_background=True, outline=True, tagged=True)


def link_from(front_page: Path) -> None:
    """Add the PDF to the front page's downloads, unless it is among them."""
    text = front_page.read_text(encoding="utf-8")
    if PDF not in text:
        last_link = "All the source</a>"
        text = text.replace(last_link, f'{last_link} <a href="{PDF}">The book as a PDF</a>')
        front_page.write_text(text, encoding="utf-8")


def main() -> None:
    front_page = SITE / "index.html"
    if not front_page.exists():
        sys.exit(f"{SITE} holds no site. Run `make book` first.")
    with offline_page(SITE) as page:
        pdf = print_book(page)
    (SITE / PDF).write_bytes(pdf)
    link_from(front_page)
    pages = len(PdfReader(io.BytesIO(pdf)).pages)
    print(f"The book is in _docs/{PDF}: {pages} pages, {len(pdf) / 1e6:.0f} MB.")


if __name__ == "__main__":
    main()
