#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""Pairs the calls of wander.cc by the manual's rules, and holds that against their own numbers.

It reads "weft view --json", fails at the first wrong pair, and prints what it counted and timed.
"""
import collections
import json
import sys

UNKNOWN = 0xFFFFFFFF
NEAR = 2048


class Thread:
    def __init__(self):
        self.unnamed = []
        self.frames = []
        self.entered = []  # calls whose number has yet to come
        self.leaving = []  # numbers whose exit has yet to come


def number(value):
    return int(value, 0) if isinstance(value, str) else value


def name_calls(thread, named, stacks, newer):
    if newer == UNKNOWN:
        if len(thread.unnamed) == len(stacks) + 1:
            thread.unnamed.pop()
        newer = 0
    end = max(len(thread.unnamed) - newer, 0)
    start = max(end - len(stacks), 0)
    for call, stack in zip(reversed(thread.unnamed[start:end]), reversed(stacks)):
        call["stack"] = number(stack)
        named.append(call)
    del thread.unnamed[start:end]
    thread.frames.clear()


def take_named(named, frame, site):
    stack = number(frame["stack"])
    like = [call for call in named if call["addr"] == frame["addr"] and call["site"] == site]
    if frame["flags"] & 1:
        callers = [call["order"] for call in named if 0 <= call["stack"] - stack < NEAR]
        like = [c for c in like if c["stack"] < stack and c["order"] > max(callers, default=-1)]
    else:
        like = [call for call in like if call["stack"] >= stack]
        lowest = min((call["stack"] for call in like), default=stack)
        while any(0 < call["stack"] - lowest < NEAR and call["order"] > max(
                c["order"] for c in like if c["stack"] == lowest) for call in like):
            like = [call for call in like if call["stack"] > lowest]
            lowest = min(call["stack"] for call in like)
    call = min(like, key=lambda c: (abs(c["stack"] - stack), -c["order"]), default=None)
    if call:
        named[:] = [other for other in named if other is not call]
    return call


def main():
    threads = collections.defaultdict(Thread)
    named = collections.defaultdict(list)
    seen = set()
    durations = collections.defaultdict(list)
    entries = collections.Counter()
    counts = dict.fromkeys(("paired", "older", "hints", "escapes"), 0)

    for order, line in enumerate(sys.stdin):
        event = json.loads(line)
        kind, fields = event["event"].split(":")[1], event["fields"]
        pid = event["context"]["vpid"]
        thread = threads[event["context"]["vtid"]]
        counts["hints"] += kind.startswith("weft_frame")
        if kind == "weft_frames":
            counts["escapes"] += fields["newer"] == UNKNOWN
            name_calls(thread, named[pid], fields["stacks"], fields["newer"])
        elif kind == "weft_frame":
            thread.frames.append(fields)
        elif kind == "func_entry":
            call = {"order": order, "addr": fields["addr"], "site": fields.get("call_site")}
            call["name"] = event.get("symbols", {}).get(fields["addr"], "")
            call["time"] = event["time_ns"]
            entries[call["name"]] += 1
            thread.entered.append(call)
            if thread.frames:
                call["stack"] = number(thread.frames.pop()["stack"])
            (named[pid] if "stack" in call else thread.unnamed).append(call)
        elif kind == "in" and thread.entered:
            thread.entered.pop()["number"] = fields["call"]
            seen.add((pid, fields["call"]))
        elif kind == "out":
            thread.leaving.append(fields["call"])
        elif kind == "func_exit":
            if thread.frames:
                call = take_named(named[pid], thread.frames.pop(), fields.get("call_site"))
            else:
                call = thread.unnamed.pop() if thread.unnamed else None
            truth = thread.leaving.pop() if thread.leaving else None
            expected = truth if (pid, truth) in seen else None
            if (call and call.get("number")) != expected:
                sys.exit(f"event {order + 1} ends call {truth}, and was paired with {call}")
            counts["paired" if call else "older"] += 1
            if call:
                durations[call["name"]].append(event["time_ns"] - call["time"])
    counts["functions"] = {
        name: {"finished": len(ns), "unpaired": entries[name] - len(ns), "min_ns": min(ns),
               "max_ns": max(ns), "mean_ns": sum(ns) // len(ns)}
        for name, ns in durations.items()}
    print(json.dumps(counts))


main()
