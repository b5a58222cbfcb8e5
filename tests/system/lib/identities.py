# SPDX-License-Identifier: MIT
"""Puts the identities of spans into words, from babeltrace2's text on standard input.

Each line has "begin", "end" or "left"; the field n of the beginning that has the same thread and
serial number, or "?"; the mode; and the depth. It fails if two beginnings have one identity, or if
an event's mode contradicts its thread's id.
"""
import re
import sys

MODES = "LOOSE BLOCK TASK EARLY MOVED FORKED RESUMED SUSPENDED".split()
EVENT = re.compile(r"[_:](begin|end|left): .*\{ (?:n = (\d+), )?weft_span = (0x\w+) \}$")


def main() -> None:
    begun: dict[tuple[int, int], str] = {}
    for line in sys.stdin:
        match = EVENT.search(line)
        if not match:
            continue
        kind, n, value = match[1], match[2], int(match[3], 16)
        tid, mode = value >> 42, MODES[value >> 39 & 7]
        depth, serial = value >> 30 & 511, value % 2**30
        if kind == "begin" and serial:
            assert (tid, serial) not in begun, line
            begun[tid, serial] = n
        context = re.search(r"vtid = (\d+)", line)
        if context:
            assert (int(context[1]) != tid) == (mode in ("MOVED", "FORKED")), line
        print(kind, n or begun.get((tid, serial), "?"), mode, depth)


main()
