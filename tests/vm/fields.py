#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""Usage: fields.py FTRACE-TEXT BABELTRACE-TEXT

Checks the fields that Weft reshapes. On each CPU, the switches that ftrace saw must be one unbroken
run of those in the trace. The trace must have each block event too, in any order, since a task may
be preempted between two tracers' probes. Prints each task state and rwbs that there was.
"""
import collections
import re
import sys

STATES = {"R": 0, "S": 1, "D": 2, "T": 4, "t": 8, "X": 16, "Z": 32, "P": 64, "I": 128, "R+": 256}
WRITE, DISCARD, READ, AHEAD, SYNC, META = 1, 2, 4, 8, 32, 64
FLUSH, FUA, FLUSH_FIRST = 256, 512, 1024

# Whole words, as blk_fill_rwbs() spells them. A word that is not here fails the check.
RWBS = {
    "R": READ, "RA": READ | AHEAD, "RS": READ | SYNC, "RM": READ | META,
    "W": WRITE, "WS": WRITE | SYNC, "WFS": WRITE | FUA | SYNC, "FWS": FLUSH_FIRST | WRITE | SYNC,
    "WZ": WRITE, "WZS": WRITE | SYNC, "D": DISCARD, "DS": DISCARD | SYNC,
    "FF": FLUSH_FIRST | FLUSH, "N": 0, "NS": SYNC,
    "ZOS": SYNC, "ZCS": SYNC, "ZFS": SYNC, "ZRS": SYNC, "ZRAS": SYNC,
}


def ftrace_events(path, seen):
    for line in open(path):
        assert "LOST" not in line, line
        match = re.search(r"\[(\d+)\] .*?: (sched_switch|block_\w+): (.*)", line)
        if match and match[2] == "sched_switch":
            keys = dict(re.findall(r"(\w+)=(\S+)", match[3]))
            seen.add("state " + keys["prev_state"])
            yield int(match[1]), (match[2], int(keys["prev_pid"]), int(keys["prev_prio"]) - 100,
                                  STATES[keys["prev_state"]], int(keys["next_pid"]),
                                  int(keys["next_prio"]) - 100)
        elif match:
            major, minor, rwbs, sector, count = re.match(
                r"(\d+),(\d+) (\w+) .*?(\d+) \+ (\d+)", match[3]).groups()
            seen.add("rwbs " + rwbs)
            yield int(match[1]), (match[2], int(major) << 20 | int(minor), int(sector), int(count),
                                  RWBS[rwbs])


def weft_events(path):
    for line in open(path):
        name = line.split()[1].rstrip(":")
        fields = {key: int(value) for key, value in re.findall(r"(\w+) = (-?\d+)\b", line)}
        keys = ("prev_tid prev_prio prev_state next_tid next_prio" if name == "sched_switch" else
                "dev sector nr_sector rwbs")
        yield fields["cpu_id"], (name, *(fields[key] for key in keys.split()))


def sort_out(events):
    switches, requests = collections.defaultdict(list), collections.Counter()
    for cpu, event in events:
        if event[0] == "sched_switch":
            # A parent may reap a zombie between two tracers' probes on its last switch.
            state = STATES["X"] if event[3] == STATES["Z"] else event[3]
            switches[cpu].append((*event[:3], state, *event[4:]))
        else:
            requests[event] += 1
    return switches, requests


def main():
    seen = set()
    our_switches, our_requests = sort_out(weft_events(sys.argv[2]))
    their_switches, their_requests = sort_out(ftrace_events(sys.argv[1], seen))
    for cpu, theirs in their_switches.items():
        if repr(theirs)[1:-1] not in repr(our_switches[cpu]):
            missing = collections.Counter(theirs) - collections.Counter(our_switches[cpu])
            sys.exit(f"CPU {cpu} differs. The trace lacks {list(missing)[:10]}")
    if our_requests != their_requests:
        sys.exit(f"Only ftrace has {their_requests - our_requests}, "
                 f"and only the trace {our_requests - their_requests}")
    print(*sorted(seen), sep="\n")


main()
