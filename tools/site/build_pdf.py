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
STEPS, STYLES = (Path(__file__).with_name(f"print_book.{end}").read_text("utf-8") for end in ("js", "css"))
FIRST_LEFT_OUT = "Manual"  # in the sidebar; what follows is for looking up on a screen
NOTE = (
    "The imports, and the code that only draws, are left out. They are in the notebooks and on the site, "
    "with the manual, the API reference and the toolbox. Figures that move there stand still here."
)
Contents = list[dict[str, str]]  # each page's path, part and title


def step(page: Page, name: str, argument: object = None) -> Any:
    return page.evaluate(f"argument => {{ const steps = {STEPS}; return steps.{name}(argument) }}", argument)


def front_matter(title: str, subtitle: str, contents: Contents) -> str:
    """The cover, and a table of contents whose page numbers are still to be filled in."""
    lines, part = [], ""
    for number, entry in enumerate(contents):
        if entry["part"] not in {part, ""}:
            lines.append(f'<p class="part">{escape(entry["part"])}</p>')
        kind, part = "apart" if part and not entry["part"] else "", entry["part"]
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
    title, subtitle = (page.inner_text(f"#title-block-header {part}") for part in ("h1", ".description"))
    parts, styles = [front_matter(title, subtitle, contents)], dict[str, None]()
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
    """The page number at which each part of the contents starts."""
    reader = PdfReader(io.BytesIO(pdf))
    places = {name.lstrip("/"): place for name, place in reader.named_destinations.items()}
    return [(reader.get_destination_page_number(places[f"p{number}"]) or 0) + 1 for number in range(count)]


def main() -> None:
    if not (front_page := SITE / "index.html").exists():
        sys.exit(f"{SITE} holds no site. Run `make book` first.")
    with offline_page(SITE) as page:
        page.set_viewport_size(PAPER)
        page.set_default_timeout(600_000)
        contents = assemble(page)
        missing = page.evaluate("[...document.images].filter(image => !image.naturalWidth).map(i => i.src)")
        if faults := [*faults_in(page, "paper"), *(f"{name} did not load" for name in missing)]:
            sys.exit("\n".join(["The book cannot be printed whole:", *faults]))
        numbers = first_pages(page.pdf(prefer_css_page_size=True, print_background=True), len(contents))
        page.locator(".contents a span").evaluate_all(
            "(all, numbers) => all.forEach((span, place) => { span.textContent = numbers[place] })", numbers
        )
        pdf = page.pdf(prefer_css_page_size=True, print_background=True, outline=True, tagged=True)
    (SITE / PDF).write_bytes(pdf)
    if PDF not in (text := front_page.read_text(encoding="utf-8")):
        last = "All the source</a>"
        front_page.write_text(text.replace(last, f'{last} <a href="{PDF}">The book as a PDF</a>'), "utf-8")
    print(
        f"The book is in _docs/{PDF}: {len(PdfReader(io.BytesIO(pdf)).pages)} pages, {len(pdf) / 1e6:.0f} MB."
    )


if __name__ == "__main__":
    main()
