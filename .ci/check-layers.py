#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""Checks the daemon and the command against the table in .ci/layers. Run it at the tree's top."""

import argparse
import os
import re
import subprocess
import sys
import textwrap
from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from itertools import zip_longest
from pathlib import Path

TABLE = Path(".ci/layers")
PAGE = Path("Documentation/internals/developing.md")
PROGRAMS = ("daemon", "tools")
# Where the compiler looks for a header in angle brackets, apart from the system's folders.
INCLUDE_PATH = (".", "module", "lib/include", "lib/lttng/include")
MAX_C_FILES = 30
PICTURE_WIDTH = 111
INCLUDE = re.compile(r'\s*#\s*include\s*(["<])([^">]+)')

# For each folder, what its line in the table names.
Layers = dict[str, list[str]]
# For each C file, the other C files that it uses, and the symbols by which it does.
Uses = dict[Path, dict[Path, list[str]]]


def read_layers() -> Layers:
    layers: Layers = {}
    text = re.sub(r"\n[ \t]+", " ", re.sub(r"#.*", "", TABLE.read_text()))
    for line in filter(str.strip, text.splitlines()):
        folder, colon, names = line.partition(":")
        if not colon or folder in layers:
            sys.exit(f'{TABLE}: "{line}" must start with a new folder and a colon')
        if any(folder in earlier for earlier in [*layers.values(), names.split()]):
            sys.exit(f"{TABLE}: {folder} must come before the folders that use it")
        layers[folder] = names.split()
        for name in [folder, *layers[folder]]:
            if not Path(name).exists():
                sys.exit(f"{TABLE}: {name} does not exist")
    return layers


def may_use(layers: Layers, folder: str, file: Path) -> bool:
    def grants(name: str) -> bool:
        if name in layers:
            return may_use(layers, name, file)
        return Path(name) == file.with_suffix(".h") or Path(name) in file.parents

    return file.parent == Path(folder) or any(map(grants, layers[folder]))


def check_use(layers: Layers, user: Path, used: Path, finding: str) -> Iterator[str]:
    if str(user.parent) in layers and not may_use(layers, str(user.parent), used):
        yield f"{finding}, but {user.parent} may not use {used.parent}"


def find_sources(build: Path) -> list[Path]:
    """Returns the tree's C files and headers, without what was built."""
    sources = []
    for folder, children, files in os.walk("."):
        children[:] = [name for name in children if not name.startswith(".")
                       and not Path(folder, name, "settings").is_file()
                       and Path(folder, name).resolve() not in (build, Path("build").resolve())]
        sources += [Path(folder, name) for name in files if name.endswith((".c", ".h"))]
    return sorted(sources)


def check_folders(layers: Layers, sources: list[Path]) -> Iterator[str]:
    for folder in sorted({file.parent for file in sources if file.parts[0] in PROGRAMS}):
        if str(folder) not in layers:
            yield f"{folder}: this folder has no line in {TABLE}"
    for folder, count in Counter(file.parent for file in sources if file.suffix == ".c").items():
        if count > MAX_C_FILES:
            yield f"{folder}: {count} C files are more than {MAX_C_FILES}; split the folder"


def check_includes(layers: Layers, source: Path, build: Path) -> Iterator[str]:
    for number, line in enumerate(source.read_text().splitlines(), 1):
        match = INCLUDE.match(line)
        if not match:
            continue
        bracket, name = match.groups()
        finding = f"{source}:{number}: includes {name}"
        folders = INCLUDE_PATH if bracket == "<" else (str(source.parent), *INCLUDE_PATH)
        paths = (Path(os.path.normpath(Path(folder, name))) for folder in folders)
        header = next(filter(Path.is_file, paths), None)
        if not header:
            if bracket == '"' and not (build / name).is_file():
                yield f"{finding}, which is not a path from the top of the tree"
            continue
        if (bracket == '"' or ".." in name) and name != str(header):
            yield f'{finding}; write it from the top, as "{header}"'
        yield from check_use(layers, source, header, finding)


def read_uses(objects: list[Path], build: Path) -> Uses:
    listing = subprocess.run(["nm", "--extern-only", "--portability", "--print-file-name",
                              *objects], check=True, stdout=subprocess.PIPE, text=True).stdout
    definers: dict[str, list[Path]] = defaultdict(list)
    wanted = []
    for line in listing.splitlines():
        file, _, entry = line.rpartition(": ")
        symbol, kind = entry.split()[:2]
        source = Path(file).relative_to(build / "obj").with_suffix(".c")
        if kind in "Uwv":
            wanted.append((source, symbol))
        else:
            definers[symbol].append(source)

    uses: Uses = defaultdict(lambda: defaultdict(list))
    for source, symbol in wanted:
        if symbol in definers:
            # Both programs may define one name. The linker then takes the program's own.
            nearest = max(definers[symbol],
                          key=lambda file: len(os.path.commonpath([file, source])))
            uses[source][nearest].append(symbol)
    return uses


def check_symbols(layers: Layers, uses: Uses) -> Iterator[str]:
    for user, targets in sorted(uses.items()):
        for used, symbols in sorted(targets.items()):
            yield from check_use(layers, user, used, f"{user}: uses {', '.join(symbols)} of {used}")


def shortest_cycle(uses: Uses, start: Path) -> list[Path]:
    """Returns the files from start back to start, or nothing if start is in no cycle."""
    paths = deque([[start]])
    seen = set()
    while paths:
        path = paths.popleft()
        for used in sorted(uses.get(path[-1], ())):
            if used == start:
                return [*path, start]
            if used not in seen:
                seen.add(used)
                paths.append([*path, used])
    return []


def check_cycles(uses: Uses) -> Iterator[str]:
    """Reports the shortest cycles first, until each file that is in a cycle has been shown."""
    cycles = [shortest_cycle(uses, file) for file in sorted(uses) if file.parts[0] in PROGRAMS]
    shown: set[Path] = set()
    for cycle in sorted(filter(None, cycles), key=len):
        if cycle[0] not in shown:
            shown.update(cycle)
            steps = (f"\n    {user} uses {', '.join(uses[user][used])} of {used}"
                     for user, used in zip(cycle, cycle[1:]))
            yield f"{cycle[0]}: is in a cycle:{''.join(steps)}"


def height(layers: Layers, folder: str) -> int:
    return 1 + max((height(layers, name) for name in layers[folder] if name in layers), default=0)


def draw_row(layers: Layers, folders: list[str], program: str) -> Iterator[str]:
    """Draws one box for each folder, side by side."""
    edges = [PICTURE_WIDTH * i // len(folders) for i in range(len(folders) + 1)]
    widths = [right - left - 1 for left, right in zip(edges, edges[1:])]
    boxes = []
    for folder, width in zip(folders, widths):
        names = ", ".join(name.removeprefix(f"{program}/") for name in layers[folder])
        boxes.append(textwrap.wrap(f"{folder + '/':<16} uses {names}", width - 2,
                                   subsequent_indent=" " * 17, break_on_hyphens=False))
    for cells in zip_longest(*boxes, fillvalue=""):
        yield "|" + "".join(f" {cell:<{width - 1}}|" for cell, width in zip(cells, widths))


def draw(layers: Layers) -> str:
    """Draws each program as a stack, in which every folder lies above those that it uses."""
    rule = "+" + "-" * (PICTURE_WIDTH - 1) + "+"
    stacks = []
    for program in PROGRAMS:
        rows = defaultdict(list)
        for folder in layers:
            if Path(folder).parts[0] == program:
                rows[height(layers, folder)].append(folder)
        lines = [rule]
        for _, folders in sorted(rows.items(), reverse=True):
            for first in range(0, len(folders), 2):
                lines += [*draw_row(layers, folders[first:first + 2], program), rule]
        stacks.append("\n".join(lines))
    return "\n\n".join(stacks)


def check(layers: Layers, build: Path, objects: list[Path]) -> Iterator[str]:
    sources = find_sources(build.resolve())
    uses = read_uses(objects, build)
    yield from check_folders(layers, sources)
    for source in sources:
        if source.parts[0] in PROGRAMS or str(source.parent) in layers:
            yield from check_includes(layers, source, build)
    yield from check_symbols(layers, uses)
    yield from check_cycles(uses)
    if draw(layers) not in PAGE.read_text():
        yield f"{PAGE}: lacks the picture that `.ci/check-layers.py picture` prints"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    modes = parser.add_subparsers(dest="mode", required=True)
    modes.add_parser("picture", help="draw the layers")
    checking = modes.add_parser("check", help="print what breaks the rules")
    checking.add_argument("build", type=Path, help="the build folder")
    checking.add_argument("objects", type=Path, nargs="+", help="the objects in it")
    arguments = parser.parse_args()

    if arguments.mode == "picture":
        print(draw(read_layers()))
        return 0
    findings = list(check(read_layers(), arguments.build, arguments.objects))
    for finding in findings:
        print(finding, file=sys.stderr)
    return 1 if findings else 0


if __name__ == "__main__":
    sys.exit(main())
