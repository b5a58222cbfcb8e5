#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""Usage: two-boards.py CLIENT.truth SERVER.truth <VIEW.json

Holds the aligned times of talker.c's events against its time-stamp counters."""

import json
import pathlib
import re
import sys
from collections import defaultdict

# The host's CPU may read its counter before an earlier load has ended, and QEMU drops a guest's
# fences. That makes a lead too large by some hundreds of ticks.
EARLY_TICKS = 10000


def truth_read(path):
    """Returns the other counter's least lead, and the most closely timed mark of each phase."""
    leads, phases = [], defaultdict(list)
    with open(path, encoding="ascii") as lines:
        for word, *rest in map(str.split, lines):
            if word == "mark":
                phases[rest[0]].append(tuple(map(int, rest[1:])))
    for recording in pathlib.Path(path).parent.glob("*.truth"):
        leads += map(int, re.findall(r"^lead (\S+)", recording.read_text(), re.M))
    closest = {phase: min(marks, key=lambda mark: mark[2] - mark[1])
               for phase, marks in phases.items()}
    return max(leads) - EARLY_TICKS, closest


def judge_order(events):
    sent, nr_messages = {}, 0
    for event in events:
        if event["event"] in ("talk:asked", "talk:answered"):
            sent[event["event"], event["fields"]["id"]] = event
        elif event["event"] == "net_dev_queue":
            sent.setdefault(event["fields"]["digest"], event)
    for event in events:
        cause = {"talk:heard": "talk:asked", "talk:told": "talk:answered"}.get(event["event"])
        if cause:
            send = sent[cause, event["fields"]["id"]]
        elif event["event"] == "net_if_receive_skb" and event["fields"]["digest"]:
            send = sent.get(event["fields"]["digest"])
        else:
            continue
        if send:
            assert send["time_ns"] < event["time_ns"], (send, event)
            nr_messages += 1
    assert nr_messages >= 400
    print(f"{nr_messages} messages arrive after they were sent")


def main():
    events = [event for event in map(json.loads, sys.stdin) if "event" in event]
    least_lead, client = truth_read(sys.argv[1])
    least_lag, server = truth_read(sys.argv[2])
    marks = {("error_ns" in event, event["fields"]["number"]): event
             for event in events if event["event"] == "talk:mark"}

    def client_date(ticks, side):
        """The client's clock is not slewed, so it is a straight line of its counter."""
        first, last = client["before"], client["after"]
        first_ns, last_ns = (marks[False, mark[0]]["time_ns"] for mark in (first, last))
        return first_ns + (ticks - first[side]) * (last_ns - first_ns) // (last[side] - first[side])

    for phase in ("start", "middle", "end"):
        number, before, after = server[phase]
        event = marks[True, number]
        least = client_date(before + least_lag, 2) - event["time_ns"]
        most = client_date(after - least_lead, 1) - event["time_ns"]
        print(f"{phase}: the truth is {least} to {most} ns away,",
              f"and the bound is {event['error_ns']}")
        assert least <= most and least <= event["error_ns"] and -event["error_ns"] <= most
    judge_order(events)


if __name__ == "__main__":
    main()
