#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""Usage: check-stacks.py TRUTH [--arm] <TEXT

Compares the stacks in babeltrace2's TEXT with what the program "stacked" has printed. For each
way, prints the kinds of event that have its stack. A stack that is cut short gets "-cut" after its
kind, and one that differs gets "-wrong". With --arm, TRUTH lacks the outermost frame, as libgcc's
unwinder does on 32-bit ARM.
"""
import re
import sys

STACK = re.compile(
    r" weft_stack:(running|leaving|waiting): .* vtid = (\d+),.* whole = (\d),.* offsets = \[(.*)\]"
)


def is_right(frames, callers, whole):
    if "--arm" not in sys.argv:
        return whole and frames == callers
    # There libgcc also takes the place of a signal for a return address. Instructions are even.
    return [(at + 1) // 2 for at in frames[:-1]] == [(at + 1) // 2 for at in callers]


def main():
    stacks = [
        (kind, int(tid), whole == "1", [int(at, 16) for at in re.findall("0x[0-9A-F]+", frames)])
        for kind, tid, whole, frames in STACK.findall(sys.stdin.read())
    ]
    with open(sys.argv[1], encoding="ascii") as truth:
        for way, tid, *callers in map(str.split, truth):
            callers = [int(at, 16) for at in callers]
            found = set()
            for kind, its_tid, whole, frames in stacks:
                if its_tid != int(tid) or callers[0] not in frames:
                    continue
                outer = frames[frames.index(callers[0]):]
                if is_right(outer, callers, whole):
                    found.add(kind)
                elif not whole and outer == callers[: len(outer)]:
                    found.add(kind + "-cut")
                else:
                    found.add(kind + "-wrong")
            print(way, *sorted(found))


main()
