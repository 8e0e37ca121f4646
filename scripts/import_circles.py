#!/usr/bin/env python3
"""Lists the Rust files that import each other in a circle, and exits with 1 if there are any.

A file imports another if it names one of its items, in a `use` or by a path. Re-exports are followed to the file that
defines the item. A `mod` line or a `pub use` alone is no import, and test code is left out. The script reads text and
not types, so it does not see a method that is called without its file being named.

Usage: scripts/import_circles.py [SRC]
"""

import re
import sys
from dataclasses import dataclass, field
from pathlib import Path

# `a::b::C` is ("a", "b", "C"). A module's path starts at the crate's root, which is ().
RustPath = tuple[str, ...]
Graph = dict[Path, set[Path]]

COMMENT_OR_LITERAL = re.compile(
    r"""
      //[^\n]*                            # a comment
    | \bb?r(\#*)".*?"\1                   # a raw string
    | "(?:\\.|[^"\\])*"                   # a string
    | '(?:\\.[^'\n]*|[^'\\\n])'           # a character, which may be a quotation mark
    """,
    re.DOTALL | re.VERBOSE,
)
TEST_MODULE = re.compile(r"^#\[cfg\((?:all\()?test\b.*\n(?:pub\S* )?mod \w+ \{\n(?:.*\n)*?\}$", re.MULTILINE)
USE = re.compile(r"(?P<visibility>\bpub(?:\([^)]*\))? )?\buse (?P<tree>[^;]+);")
MOD_LINE_OR_VISIBILITY = re.compile(r"\bmod \w+;|\bpub\([^)]*\)")
PATH_OR_NAME = re.compile(r"(?<!::)(?<!\w)(?<![^.]\.)\w+(?:::\w+)*")


@dataclass
class Module:
    file: Path
    # The path of each name that a `use` brings into scope.
    used_names: dict[str, RustPath] = field(default_factory=dict)
    # The paths that the code refers to, as they are written.
    references: set[RustPath] = field(default_factory=set)


Crate = dict[RustPath, Module]


def expand_use_tree(tree: str) -> list[str]:
    """Turns `a::{b, c::{d, e}}` into `a::b`, `a::c::d` and `a::c::e`."""
    paths = []
    prefixes = [""]
    pending = ""
    for token in re.split(r"([{},])", tree + ","):
        if token == "{":
            prefixes.append(prefixes[-1] + pending)
            pending = ""
        elif token in (",", "}"):
            if pending:
                paths.append(prefixes[-1] + pending)
            pending = ""
            if token == "}":
                prefixes.pop()
        else:
            pending = token.strip()
    return paths


def read_module(file: Path) -> Module:
    module = Module(file)
    code = COMMENT_OR_LITERAL.sub("", file.read_text(encoding="utf-8"))
    code = TEST_MODULE.sub("", code)

    for use in USE.finditer(code):
        for item in expand_use_tree(use["tree"]):
            written, _, alias = item.partition(" as ")
            path = tuple(written.removesuffix("::self").split("::"))
            module.used_names[alias or path[-1]] = path
            if not use["visibility"]:
                module.references.add(path)

    code = MOD_LINE_OR_VISIBILITY.sub("", USE.sub("", code))
    for written in PATH_OR_NAME.findall(code):
        if "::" in written or written in module.used_names:
            module.references.add(tuple(written.split("::")))
    return module


def read_crate(src: Path) -> Crate:
    crate = {}
    for file in sorted(src.rglob("*.rs")):
        path = file.relative_to(src).with_suffix("").parts
        if "tests" in path or path in [("main",), ("testing",)]:
            continue
        if path[-1] in ("mod", "lib"):
            path = path[:-1]
        crate[path] = read_module(file)
    return crate


def defining_module(crate: Crate, start: RustPath, path: RustPath) -> RustPath | None:
    """Returns the module that defines the item which `start` calls `path`.

    That is `start` itself for another crate's item. It is `None` if the path names a module and no item.
    """
    current = start
    for position, name in enumerate(path):
        if name == "crate":
            current = ()
        elif name == "super":
            current = current[:-1]
        elif (*current, name) in crate:
            current = (*current, name)
        elif name != "self":
            used = crate[current].used_names.get(name)
            # Following `use anyhow::anyhow` would never end.
            if used is None or used[0] == name:
                return current
            return defining_module(crate, current, used + path[position + 1 :])
    return None


def import_graph(crate: Crate) -> Graph:
    graph: Graph = {}
    for path, module in crate.items():
        graph[module.file] = set()
        for reference in module.references:
            target = defining_module(crate, path, reference)
            if target is not None and target != path:
                graph[module.file].add(crate[target].file)
    return graph


def reachable_from(graph: Graph, start: Path) -> set[Path]:
    reached: set[Path] = set()
    pending = [start]
    while pending:
        new_files = graph[pending.pop()] - reached
        reached |= new_files
        pending.extend(new_files)
    return reached


def find_circles(graph: Graph) -> list[set[Path]]:
    """Returns each group of files that can all reach each other."""
    reachable = {file: reachable_from(graph, file) for file in graph}
    circles = []
    for file in graph:
        circle = {other for other in reachable[file] if file in reachable[other]}
        if circle and circle not in circles:
            circles.append(circle)
    return circles


def main() -> int:
    src = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).resolve().parent.parent / "src"
    graph = import_graph(read_crate(src))
    if not graph:
        sys.exit(f"there are no Rust files in {src}")

    circles = find_circles(graph)
    for circle in circles:
        print(f"{len(circle)} files import each other in a circle:")
        for file in sorted(circle):
            imports = ", ".join(str(other.relative_to(src)) for other in sorted(graph[file] & circle))
            print(f"  {file.relative_to(src)} imports {imports}")
    return 1 if circles else 0


if __name__ == "__main__":
    sys.exit(main())
