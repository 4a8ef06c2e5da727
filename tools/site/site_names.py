"""Link the library's names in a page's code to their entries in the API reference.

The blocks of a page are read in order, as Python would run them. So a name is linked only while it means
what the page imported or exported, and not where a variable or an argument has taken its place.
"""

import ast
import html
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import accumulate

Place = tuple[int, int, str]  # a name's line from 1, the column of its first byte, and the name
TAG = re.compile(r"(<[^>]*>)")
PROMPT = re.compile(r"(>>>|\.\.\.)( |$)")
Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp


def text_of(markup: str) -> str:
    return html.unescape(TAG.sub("", markup))


def local_names(node: ast.AST) -> Iterator[str]:
    for inner in ast.walk(node):
        if isinstance(inner, ast.arg):
            yield inner.arg
        elif isinstance(inner, ast.Name) and isinstance(inner.ctx, ast.Store):
            yield inner.id
        elif isinstance(inner, ast.FunctionDef | ast.ClassDef) and inner is not node:
            yield inner.name


class Linker:
    """Links for one page. `addresses` gives each dotted path's entry; `offered` is the front door."""

    def __init__(self, addresses: Mapping[str, str], offered: Iterable[str]) -> None:
        self.addresses = addresses
        self.front_door = {path.rpartition(".")[2]: path for path in offered}
        self.scope = {"compgen": "compgen"}

    def home(self, path: str) -> str:
        """`compgen.fit` is described where it is defined, and so is whatever a subpackage offers."""
        package, _, name = path.rpartition(".")
        offered = self.front_door.get(name, "")
        return offered if package and offered.startswith(f"{package}.") else path

    def meaning(self, node: ast.expr, scope: dict[str, str]) -> str:
        if isinstance(node, ast.Attribute) and (owner := self.meaning(node.value, scope)):
            return self.home(f"{owner}.{node.attr}")
        return scope.get(node.id, "") if isinstance(node, ast.Name) else ""

    def uses(self, node: ast.AST, scope: dict[str, str], module: str) -> Iterator[tuple[Place, str]]:
        """Each name with its dotted path. `scope` follows along; `module` is where definitions go."""
        if isinstance(node, ast.ImportFrom):
            for alias in node.names:
                path = scope[alias.asname or alias.name] = self.home(f"{node.module}.{alias.name}")
                yield (alias.lineno, alias.col_offset, alias.name), path
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            scope.pop(node.id, None)
        elif isinstance(node, ast.Name | ast.Attribute):
            name = node.id if isinstance(node, ast.Name) else node.attr
            column = (node.end_col_offset or 0) - len(name.encode())
            yield (node.end_lineno or 0, column, name), self.meaning(node, scope)
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            scope[node.name] = f"{module}.{node.name}" if module else ""
        if isinstance(node, Function | Comprehension):
            scope, module = scope | dict.fromkeys(local_names(node), ""), ""
        elif isinstance(node, ast.ClassDef):
            for base in node.bases:
                yield from self.uses(base, scope, "")
            for statement in node.body:  # a method's name hides nothing from the others
                yield from self.uses(statement, dict(scope), "")
            return
        children = list(ast.iter_child_nodes(node))
        for child in reversed(children) if isinstance(node, ast.Assign) else children:
            yield from self.uses(child, scope, module)

    def places(self, code: str, module: str) -> Iterator[tuple[Place, str]]:
        lines, scope, shift = code.split("\n"), self.scope, 0
        if code.startswith(">>>"):
            lines = [line[4:] if PROMPT.match(line) else "" for line in lines]
            scope, shift = scope | self.front_door, 4
        try:
            tree = ast.parse("\n".join(lines))
        except SyntaxError:
            return
        for (line, column, name), path in self.uses(tree, scope, module):
            yield (line, column + shift, name), path

    def types(self, signature: str) -> Iterator[tuple[Place, str]]:
        """The classes that a signature names, where only one entry has that name."""
        for number, line in enumerate(signature.split("\n"), 1):
            for word in re.finditer(r"(?<=[ \[(])(?<!class )[A-Z]\w+", line):
                paths = [path for path in self.addresses if path.endswith(f".{word[0]}")]
                if len(paths) == 1:
                    yield (number, len(line[: word.start()].encode()), word[0]), paths[0]

    def anchor(self, path: str, label: str) -> str:
        # A page has hundreds of these, and the keyboard should not have to stop at each.
        return f'<a class="reference" href="{self.addresses[path]}" tabindex="-1">{label}</a>'

    def block(self, markup: str, module: str = "", signature: bool = False) -> str:
        """Highlighted code with links. `module` is the one that the code is exported to, if any."""
        code = text_of(markup)
        lines = code.split("\n")
        starts = [0, *accumulate(len(line) + 1 for line in lines)]
        found = {
            starts[line - 1] + len(lines[line - 1].encode()[:column].decode(errors="ignore")): (name, path)
            for (line, column, name), path in (self.types(code) if signature else self.places(code, module))
            if path in self.addresses
        }
        parts, offset = TAG.split(markup), 0
        for number in range(0, len(parts), 2):
            words = re.split(r"(\w+)", html.unescape(parts[number]))
            parts[number] = ""
            for word in words:
                name, path = found.get(offset, (None, ""))
                parts[number] += self.anchor(path, word) if word == name else html.escape(word, quote=False)
                offset += len(word)
        return "".join(parts)

    def mention(self, markup: str) -> str:
        """A code span in the prose, as a link if it is one name. `run` alone may be a command or a word."""
        name = text_of(markup).removesuffix("()")
        path = self.home(name) if "." in name else self.scope.get(name) or self.front_door.get(name, "")
        is_plain_word = name.isalpha() and name.islower()
        return self.anchor(path, markup) if path in self.addresses and not is_plain_word else markup
