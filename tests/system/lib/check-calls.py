#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""Usage: check-calls.py OUTPUT <TEXT

Holds a trace of --call, as trace_text prints it, to what the program "called" wrote of its calls.
Prints how many calls ended in each way.
"""
import collections
import re
import sys

EVENT = re.compile(r"\[(\d+)\] (.*)_(begin|end): .*\{ (.*)weft_span = (0x\w+) \}$")
ENDS = ["returned", "unwound", "unseen", "lost"]
SERIAL_MASK = (1 << 30) - 1


def spans_read(lines):
    """Returns each call's name, times and fields, by its number."""
    by_serial, by_id = {}, {}
    for match in filter(None, map(EVENT.match, lines)):
        ns, name, side, text, identity = match.groups()
        fields = {key: int(value) for key, value in re.findall(r"(\w+) = (-?\d+),", text)}
        serial = int(identity, 16) & SERIAL_MASK
        if side == "end":
            span = by_serial.pop(serial)
            assert span["name"] == name, match.group(0)
            span.update(fields, end_ns=int(ns), how=ENDS[fields["unwound"]])
            continue
        by_serial[serial] = {"name": name, "begin_ns": int(ns), "how": "open"}
        if fields["id"]:
            assert fields["id"] not in by_id, match.group(0)
            by_id[fields["id"]] = by_serial[serial]
    return by_id


def is_right(span, name, number, allowed, times):
    """After a colon, "any" allows any result, and "later" any later end. "left" is any jump."""
    allowed, _, leeway = allowed.partition(":")
    before, entered, leaving, after = times
    how = span["how"]
    if how == "absent":
        return how in allowed
    if span["name"] != name or not before <= span["begin_ns"] <= entered:
        return False
    if how == "unwound" and "left" in allowed:
        return entered <= span["end_ns"] <= leaving
    if how not in allowed.split(","):
        return False
    if how == "returned" and leeway != "any" and span["ret"] != number + 1:
        return False
    if how != "returned" and "ret" in span:
        return False
    return how not in ENDS[:2] or (
        leaving <= span["end_ns"] and (leeway == "later" or span["end_ns"] <= after)
    )


def main():
    spans = spans_read(sys.stdin)
    counts = collections.Counter()
    with open(sys.argv[1], encoding="ascii") as output:
        for line in output:
            if not line.startswith("call "):
                continue
            _, name, number, allowed, *times = line.split()
            span = spans.pop(int(number), {"how": "absent"})
            if not is_right(span, name, int(number), allowed, [int(ns) for ns in times]):
                sys.exit(f"the program says {line.strip()}, and the trace {span}")
            counts[span["how"]] += 1
    if spans:
        sys.exit(f"the program made no such calls: {spans}")
    print(*(f"{how}={count}" for how, count in sorted(counts.items())))


main()
