"""Write the API reference as Markdown: a page for each subpackage, one for the other modules, an index.

It starts with what the package itself offers. Of the rest it shows what a chapter defines or imports, and
what the manual names. Any other name is an inner helper.
"""

import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from textwrap import dedent

from api_outline import Entry, Field, Module, read_package

CHAPTER = re.compile(r"\d\w+/0*(\d+)_")
ARGUMENT_LABEL = re.compile(r"`?\*{0,2}\w+`?(, `?\w+`?)*: ")
TOP_LEVEL = "top_level"
CODE_SPAN_OR_PUNCTUATION = re.compile(r"(?<!`)(`+)(?!`).+?(?<!`)\1(?!`)|([!-/:-@\[-`{-~])")


def escape(text: str) -> str:
    """One paragraph as Markdown that shows every character as it is. Only `code spans` remain markup."""
    line = " ".join(text.split())
    return CODE_SPAN_OR_PUNCTUATION.sub(lambda match: f"\\{match[2]}" if match[2] else match[0], line)


def code_span(text: str) -> str:
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"


def code_block(text: str, language: str = "") -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text}\n{fence}"


def labelled_lines(paragraph: str) -> list[str]:
    """The items of a paragraph that is a list, or has a line for each argument; or else nothing."""
    items = re.split(r"\n(?=\S)", paragraph)
    if all(item.startswith("- ") for item in items):
        return [item[2:] for item in items]
    return items if len(items) > 1 and all(map(ARGUMENT_LABEL.match, items)) else []


def paragraphs(docstring: str) -> Iterator[str]:
    """A docstring's paragraphs. One that is indented, or is an interactive example, keeps its lines."""
    parts = [part for part in re.split(r"\n\s*\n", docstring) if part]
    for is_example, group in groupby(parts, lambda part: part.lstrip().startswith(">>>")):
        if is_example:
            yield code_block(dedent("\n\n".join(group)), "{.python .example}")
            continue
        for part in group:
            if items := labelled_lines(dedent(part)):
                yield "\n".join(f"- {escape(item)}" for item in items)
            else:
                yield code_block(part) if part.startswith(" ") else escape(part)


def summary(docstring: str) -> str:
    return next(paragraphs(docstring), "")


def describe(module: Module) -> str:
    """A chapter's module has the chapter's subtitle for a docstring, so we name what it defines."""
    if not (chapter := CHAPTER.match(module.notebook)):
        return summary(module.docstring)
    names = ", ".join(f"`{entry.name}`" for entry in module.entries[-5:])
    return f"The code of chapter {chapter[1]}, including {names}."


def field_list(fields: Iterable[Field]) -> str:
    return "\n".join(f"- {code_span(field.declaration)} {escape(field.comment)}".rstrip() for field in fields)


def with_members(entries: Iterable[Entry]) -> Iterator[Entry]:
    for entry in entries:
        yield entry
        yield from with_members(entry.members)


def mentioned_names(root: Path) -> set[str]:
    """The words in the manual's code, and the dotted paths of what the chapters import or add to a module."""
    manual = "\n".join(path.read_text(encoding="utf-8") for path in root.glob("docs/*.md"))
    code = "\n".join(re.findall(r"(?s)```python.*?```", manual))
    names = {*re.findall(r"`(\w+)[`(]", manual), *re.findall(r"(\w+)\(", code)}
    for path in [*root.glob("nbs/[0-9]*/*.ipynb"), *root.glob("nbs/appendices/*.ipynb")]:
        for cell in json.loads(path.read_text(encoding="utf-8"))["cells"]:
            text = "".join(cell["source"])
            for module, imported in re.findall(r"from (compgen[\w.]*) import (\([^)]*\)|.*)", text):
                names |= {f"{module}.{name}" for name in re.findall(r"\w+", imported)}
            for module in re.findall(r"#\| exports (\S+)", text):
                names |= {
                    f"compgen.{module}.{name}" for name in re.findall(r"(?m)^(?:def|class) (\w+)", text)
                }
    return names


def without_helpers(modules: list[Module], mentioned: Collection[str]) -> Iterator[Module]:
    """The modules with only their mentioned names. A chapter's module, or one imported whole, keeps all."""
    offered = {path for module in modules for path in module.reexports}
    # A bare name that a package offers means that one, and not its namesakes.
    wanted = (set(mentioned) - {path.rpartition(".")[2] for path in offered}) | offered
    for module in modules:
        if not (CHAPTER.match(module.notebook) or module.path in wanted):
            entries = (entry for entry in module.entries if entry.name in wanted or entry.path in wanted)
            constants = (
                field
                for field in module.constants
                if any(
                    f"{module.path}.{name}" in wanted
                    for name in re.findall(r"\w+", field.declaration.split("=")[0])
                )
            )
            module = replace(module, entries=tuple(entries), constants=tuple(constants))
        if module.entries or module.constants or module.reexports:
            yield module


def page_text(title: str, order: int, blocks: Iterable[str]) -> str:
    header = f'---\ntitle: "{title}"\norder: {order}\nbody-classes: api\ntoc-depth: 3\n---'
    return "\n\n".join([header, *blocks]) + "\n"


class Reference:
    """The pages for the package in a folder."""

    def __init__(self, package: Path, mentioned: Collection[str] | None) -> None:
        self.package = package.name
        self.pages: dict[str, list[Module]] = defaultdict(list)
        self.entries: dict[str, Entry] = {}
        self.page_of: dict[str, str] = {}
        front_door, *modules = read_package(package)
        self.entry_points = front_door.reexports
        for module in (
            modules if mentioned is None else without_helpers(modules, {*mentioned, *self.entry_points})
        ):
            part = module.path.partition(".")[2].partition(".")[0]
            page = part if part and (package / part).is_dir() else TOP_LEVEL
            entries = {entry.path: entry for entry in with_members(module.entries)}
            self.pages[page].append(module)
            self.entries |= entries
            self.page_of |= dict.fromkeys([module.path, *entries], page)
        self.pages = dict(sorted(self.pages.items(), key=lambda item: (item[0] == TOP_LEVEL, item[0])))

    def title(self, page: str) -> str:
        return "Top-level modules" if page == TOP_LEVEL else f"{self.package}.{page}"

    def link(self, path: str, parts: int = 1) -> str:
        """The last `parts` of a dotted path, as a link if the reference describes it."""
        label = code_span(".".join(path.split(".")[-parts:]))
        return f"[{label}]({self.page_of[path]}.md#{path})" if path in self.page_of else label

    def ancestors(self, entry: Entry) -> Iterator[Entry]:
        for base in entry.bases:
            if base in self.entries and base != entry.path:
                yield self.entries[base]
                yield from self.ancestors(self.entries[base])

    def description(self, entry: Entry, owner: Entry | None) -> Iterator[str]:
        """The docstring. A method that has none takes that of the method it overrides."""
        yield from paragraphs(entry.docstring)
        if owner and not entry.docstring:
            for ancestor in self.ancestors(owner):
                overridden = self.entries.get(f"{ancestor.path}.{entry.name}")
                if overridden and overridden.docstring:
                    yield f"As {self.link(overridden.path, 2)}: {summary(overridden.docstring)}"
                    return

    def entry_blocks(self, entry: Entry, owner: Entry | None = None) -> Iterator[str]:
        name = code_span(f"{owner.name}.{entry.name}" if owner else entry.name)
        yield f"{'####' if owner else '###'} {name} [{entry.kind}]{{.kind}} {{#{entry.path}}}"
        if entry.source:
            yield f"[source](../{entry.source}){{.source}}"
        yield code_block(entry.signature, "python")
        yield from self.description(entry, owner)
        if entry.path in self.entry_points:
            yield f"Import it with `from {self.package} import {entry.name}`."
        if bases := [self.link(base) for base in entry.bases if base in self.entries]:
            yield f"Inherits from {' and '.join(bases)}."
        if entry.fields:
            yield "Fields:" if entry.kind == "dataclass" else "Attributes:"
            yield field_list(entry.fields)
        if entry.members:
            fence = ":" * (3 if owner else 4)
            yield f"{fence} members"
            for member in entry.members:
                yield from self.entry_blocks(member, entry)
            yield fence

    def module_blocks(self, module: Module) -> Iterator[str]:
        yield f"## {escape(module.path.split('.', 2)[-1])} {{#{module.path}}}"
        yield describe(module)
        origin = f"Import from `{module.path}`."
        yield (
            f"{origin} Defined in [{escape(module.notebook)}](../{module.notebook})."
            if module.notebook
            else origin
        )
        if module.reexports:
            yield f"Offers {', '.join(map(self.link, module.reexports))}."
        if module.constants:
            yield "Constants and types:"
            yield field_list(module.constants)
        for entry in module.entries:
            yield from self.entry_blocks(entry)

    def index_blocks(self) -> Iterator[str]:
        yield "## The front door"
        yield f"Import these from `{self.package}` itself."
        for path in self.entry_points:
            if path not in self.entries:
                raise SystemExit(f"{path} does not exist. Correct the front door.")
            yield f"{self.link(path)}\n: {summary(self.entries[path].docstring)}"
        for page, modules in self.pages.items():
            yield f"## [{escape(self.title(page))}]({page}.md) {{#{page}}}"
            rows = [f"| {self.link(module.path)} | {describe(module)} |" for module in modules]
            yield "\n".join(["| Module | Holds |", "|:--|:--|", *rows])


def write_reference(package: Path, folder: Path, mentioned: Collection[str] | None = None) -> Reference:
    """Write the pages into `folder`, which stands beside the notebooks' folders.

    With `mentioned`, names or dotted paths, a toolbox module shows only those.
    """
    reference = Reference(package, mentioned)
    texts = {"index": page_text("API reference", 0, reference.index_blocks())}
    for order, (page, modules) in enumerate(reference.pages.items(), 1):
        blocks = (block for module in modules for block in reference.module_blocks(module))
        texts[page] = page_text(reference.title(page), order, blocks)
    folder.mkdir(parents=True, exist_ok=True)
    for page, text in texts.items():
        (folder / f"{page}.md").write_text(text, encoding="utf-8")
    return reference
