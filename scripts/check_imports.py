"""Fails if the files of a shipped Rust crate import each other in a circle.

A name that comes through a re-export counts as an import of the file that defines it.
"""

import re
import sys
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

type Name = tuple[str, ...]

NOT_SHIPPED = {"testkit", "bench", "fuzz"}
COMMENT = re.compile(r"^\s*//.*$", re.MULTILINE)
INLINE_TESTS = re.compile(r"^#\[cfg\(test\)\]\nmod \w+ \{.*", re.MULTILINE | re.DOTALL)
USE = re.compile(r"^\s*(pub(?:\([^)]*\))? )?use ([^;]+);", re.MULTILINE)
INLINE_PATH = re.compile(r"\b(?:crate|super)(?:::\w+)+")


def flatten(tree: str) -> Iterator[Name]:
    """Each path of a `use` tree."""
    prefixes: list[Name] = [()]
    path: Name = ()
    for token in re.findall(r"\w+|[{},]", re.sub(r" as \w+", "", tree) + ","):
        if token == "{":
            prefixes.append(prefixes[-1] + path)
            path = ()
        elif token in ",}":
            if path:
                yield prefixes[-1] + path
            path = ()
            if token == "}":
                prefixes.pop()
        elif token != "self":
            path += (token,)


class Crate:
    def __init__(self, source: Path) -> None:
        self.files: dict[Name, Path] = {}
        for file in source.rglob("*.rs"):
            parts = file.relative_to(source).with_suffix("").parts
            self.files[parts[:-1] if parts[-1] in ("lib", "main", "mod") else parts] = file
        self.imports: dict[Name, list[Name]] = {module: [] for module in self.files}
        self.exports: dict[Name, Name] = {}
        for module, file in self.files.items():
            self.read(module, INLINE_TESTS.sub("", COMMENT.sub("", file.read_text())))

    def read(self, module: Name, code: str) -> None:
        for visibility, tree in USE.findall(code):
            for path in flatten(tree):
                if (name := self.absolute(module, path)) is None:
                    continue
                if visibility:
                    self.exports[(*module, name[-1])] = name
                else:
                    self.imports[module].append(name)
        for text in INLINE_PATH.findall(USE.sub("", code)):
            self.imports[module].append(self.absolute(module, tuple(text.split("::"))) or ())

    def absolute(self, module: Name, path: Name) -> Name | None:
        """`None` for a name from another crate."""
        if path[0] == "crate":
            return path[1:]
        if path[0] == "super":
            levels = path.count("super")
            return module[:-levels] + path[levels:]
        return module + path if (*module, path[0]) in self.files else None

    def defining_module(self, name: Name) -> Name:
        length = max(count for count in range(len(name) + 1) if name[:count] in self.files)
        exported = self.exports.get(name[: length + 1])
        return self.defining_module(exported + name[length + 1 :]) if exported else name[:length]

    def circle(self) -> list[Path]:
        graph = {module: set(map(self.defining_module, names)) - {module} for module, names in self.imports.items()}
        try:
            TopologicalSorter(graph).prepare()
        except CycleError as error:
            return [self.files[module] for module in reversed(error.args[1])]
        return []


root = Path(sys.argv[1])
sources = [source for source in [root / "src", *sorted(root.glob("*/src"))] if source.parent.name not in NOT_SHIPPED]
if circles := [" -> ".join(map(str, circle)) for source in sources if (circle := Crate(source).circle())]:
    sys.exit("\n".join([*circles, "These files import each other. Move what they share to a file of its own."]))
