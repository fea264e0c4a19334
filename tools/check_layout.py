#!/usr/bin/env python3
"""Check that includes point only downward, and that no two types in src/ and app/ share a name."""

import argparse
import os
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

# A folder may include itself, the public header, and the folders of a lower rank in its own tree.
RANKS = {
    "src": {"base": 0, "plan": 1, "runtime": 2, "compiler": 3, "jit": 4, "api": 5},
    "app": {"support": 0, "formats": 1, "md": 2, "ipi": 2, "fit": 2, "commands": 3, "main.c": 4},
}
USERS = ["python", "hosts", "examples", "include"]  # These may include nothing from src/ or app/.
SUFFIXES = {".c", ".h", ".cpp", ".hpp", ".cu", ".def"}

INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*["<]([^">]+)[">]', re.MULTILINE)
NOT_CODE = re.compile(r"""/\*.*?\*/|//[^\n]*|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'""", re.DOTALL)
TAG = re.compile(r"\b(?:struct|union|enum)\s+(\w+)\s*\{")
FORWARD = re.compile(r"typedef\s+(?:struct|union|enum)\s+(\w+)\s+\1\s*;")


def sources(root: Path, trees: list[str]) -> list[Path]:
    found = (path for tree in trees for path in (root / tree).rglob("*") if path.suffix in SUFFIXES)
    return sorted(path.relative_to(root) for path in found)


def resolve(root: Path, source: Path, name: str) -> Path | None:
    """Return the file of the project that an include names, looking in the source's own tree first."""
    for folder in (str(source.parent), source.parts[0], *RANKS):
        path = Path(os.path.normpath(Path(folder, name)))
        if (root / path).is_file():
            return path
    return None


def may_include(source: Path, target: Path) -> bool:
    (tree, folder), (target_tree, target_folder) = source.parts[:2], target.parts[:2]
    if tree != target_tree:
        return target_tree == "include"
    ranks = RANKS.get(tree)
    return not ranks or folder == target_folder or ranks.get(target_folder, 0) < ranks.get(folder, 0)


def include_faults(root: Path) -> Iterator[str]:
    for source in sources(root, [*RANKS, *USERS]):
        tree, folder = source.parts[:2]
        if tree in RANKS and folder not in RANKS[tree]:
            yield f"{source}: {tree}/{folder} has no rank in tools/check_layout.py"
            continue
        text = (root / source).read_text(encoding="utf-8")
        for match in INCLUDE.finditer(text):
            target = resolve(root, source, match[1])
            if target and not may_include(source, target):
                line = text.count("\n", 0, match.start()) + 1
                yield f"{source}:{line}: includes {target}, which is not below {tree}/{folder}"


def typedef_names(code: str, start: int) -> Iterator[str]:
    """Yield what the typedef at `start` declares, as in `} Name;`, `(*Name)(...)` and `Name[3]`."""
    depth, outside = 0, ""
    for index in range(start, len(code)):
        character = code[index]
        depth += (character in "{[") - (character in "}]")
        if depth == 0 and character == ";":
            break
        outside += character if depth == 0 and character not in "}]" else " "
    outside = outside.partition("__attribute__")[0].strip()
    function = re.search(r"\(\s*\*\s*(\w+)\s*\)|(\w+)\s*\((?!\s*\*)", outside)
    if function and outside.endswith(")"):
        yield function[1] or function[2]
    else:
        yield from re.findall(r"(\w+)\s*(?:,|$)", outside.rpartition(")")[2])


def defined_types(text: str) -> set[str]:
    code = FORWARD.sub("", NOT_CODE.sub(" ", text))
    typedefs = (typedef_names(code, match.end()) for match in re.finditer(r"\btypedef\b", code))
    return set(TAG.findall(code)).union(*typedefs)


def type_faults(root: Path) -> Iterator[str]:
    places = defaultdict(list)
    for source in sources(root, list(RANKS)):
        for name in defined_types((root / source).read_text(encoding="utf-8")):
            places[name].append(source)
    for name, paths in sorted(places.items()):
        # Generated code uses one name for what each device's embedded prelude defines in its own way.
        if len(paths) > 1 and not all("embedded" in path.parts for path in paths):
            yield f"type {name} is defined in {' and '.join(map(str, paths))}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", nargs="?", type=Path, default=Path(__file__).resolve().parent.parent)
    root = parser.parse_args().root
    if not sources(root, list(RANKS)):
        parser.error(f"{root} has no sources in src/ or app/")
    faults = [*include_faults(root), *type_faults(root)]
    for fault in faults:
        print(fault)
    return int(bool(faults))


if __name__ == "__main__":
    sys.exit(main())
