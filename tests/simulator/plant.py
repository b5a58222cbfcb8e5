#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""Builds a `weft` with each fault of faults.txt, and checks that the simulator finds it."""

import argparse
import re
import subprocess
import sys
import tempfile
from collections import namedtuple
from pathlib import Path

HERE = Path(__file__).resolve().parent
TOP = HERE.parents[1]
SOURCES = ("Makefile", ".ci", "Documentation", "daemon", "debian", "lib", "module", "tests",
           "tools")

Fault = namedtuple("Fault", "title path old new")


def read_faults():
    """A fault is a paragraph: a title, a file, the lines to take out, and those to put in."""
    for paragraph in (HERE / "faults.txt").read_text().strip().split("\n\n")[1:]:
        title, path, *lines = paragraph.split("\n")
        old, new = ("\n".join(line[2:] for line in lines if line[0] == sign) for sign in "-+")
        yield Fault(title, path, old, new)


def planted(text, fault):
    """The layout of the code does not matter."""
    pattern = r"\s+".join(map(re.escape, fault.old.split()))
    result, count = re.subn(pattern, lambda match: fault.new, text)
    if count != 1:
        sys.exit(f'{fault.path} has {count} places for the fault "{fault.title}". '
                 "Bring tests/simulator/faults.txt up to date.")
    return result


def simulate(weft, seeds):
    """Returns the first complaint, or None."""
    run = subprocess.run([HERE / "simulate.py", "--weft", weft, "--seeds", str(seeds),
                          "--failures", "1"], stdout=subprocess.PIPE, text=True, check=False)
    if not run.returncode:
        return None
    # A crash is no finding of the judges.
    found = re.match(r"seed \d+: (?!report:)(cause: )?[^:]*: [^:]*", run.stdout)
    return found[0] if found else sys.exit(run.stdout)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", nargs="?", type=Path,
                        help="a build of this tree; without it, only check that each fault fits")
    parser.add_argument("--seeds", type=int, default=1000)
    options, faults, nr_missed = parser.parse_args(), list(read_faults()), 0
    texts = [planted((TOP / fault.path).read_text(), fault) for fault in faults]
    if not options.build:
        return 0
    if complaint := simulate(options.build / "bin/weft", options.seeds):
        sys.exit(f"The simulator fails even with no planted fault: {complaint}")
    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(scratch)
        subprocess.run(["cp", "-a", *(TOP / name for name in SOURCES), copy], check=True)
        (copy / "build").mkdir()
        subprocess.run(["cp", "-a", *(options.build / name for name in
                                      ("obj", "lib", "settings", "syscall-table.h")),
                        copy / "build"], check=True)
        for fault, text in zip(faults, texts):
            (copy / fault.path).write_text(text)
            subprocess.run(["make", "-s", "-C", copy, "B=build", "WARNINGS=-w", "build/bin/weft"],
                           check=True)
            complaint = simulate(copy / "build/bin/weft", options.seeds)
            print(f"{fault.title:58} {complaint or 'NOT FOUND'}", flush=True)
            nr_missed += not complaint
            (copy / fault.path).write_text((TOP / fault.path).read_text())
    print(f"{len(faults) - nr_missed} of {len(faults)} planted faults found")
    return bool(nr_missed)


if __name__ == "__main__":
    sys.exit(main())
