#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""Invents a world for each seed, writes its traces, and judges what `weft report` says of them."""

import argparse
import json
import multiprocessing
import os
import shutil
import subprocess
import sys
import tempfile
import traceback
from collections import Counter
from functools import partial
from pathlib import Path

sys.dont_write_bytecode = True

from judge_chains import judge_lives  # noqa: E402
from judge_counts import judge_blocks, judge_events, judge_syscalls, judge_wakeups  # noqa: E402
from judge_locks import judge_deadlocks, judge_locks  # noqa: E402
from judge_spans import judge_spans  # noqa: E402
from verdict import Verdict  # noqa: E402
from world import World  # noqa: E402

JUDGES = (judge_spans, judge_locks, judge_deadlocks, judge_events, judge_syscalls, judge_wakeups,
          judge_blocks, judge_lives)

# A run that never sees the report give one of these has not tested it.
KINDS = (
    "block span", "task span", "pair span", "keyed span", "function span", "fiber span",
    "python span", "coroutine span", "open span", "span from before", "count of spans",
    "count of unpaired spans", "span's figure", "lower bound's mark", "self time", "call tree",
    "histogram", "over time", "period", "late start", "span's thread", "thread's name", "timeline",
    "cause: running", "cause: interrupted", "cause: preempted", "cause: woken", "cause: blocked",
    "cause's call", "cause's CPU", "interrupt", "task in the way", "waker", "wait for a lock",
    "lock's holder", "lock's waiter", "lock's figure", "open wait", "deadlock",
    "system call's figure", "system call's thread", "wake-up's figure", "wake-up's thread",
    "unfreed block", "count of events", "count of losses", "cause: faulting", "counter",
    "mark of a loss", "thread's life", "choice of the slowest",
    "link", "link's time", "link's span", "link's last span", "cycle", "unwatched thread",
    "inversion", "cause: unborn", "creator", "observed: asleep", "observed: running",
    "observed: preempted", "crew",
)


def report_on(options, world, folder, slowest, verdict):
    command = [options.weft, "report", "--json", "--top", "all", "--slowest", str(slowest),
               "--no-align", *world.flags, str(folder)]
    run = subprocess.run(command, capture_output=True, text=True, timeout=300, check=False)
    if run.returncode or run.stderr:
        verdict.complain("report", f"status {run.returncode}", " ".join(command), run.stderr)
        return None
    return json.loads(run.stdout)


def judge_shorter_list(verdict, whole, short, count):
    """A report that explains fewer spans must choose the longest."""
    for name in {item["name"] for item in whole["slowest"]}:
        items = [item for item in whole["slowest"] if item["name"] == name]
        chosen = [item for item in short["slowest"] if item["name"] == name]
        times = {(item["at_ns"], item["duration_ns"]) for item in items}
        longest = sorted((item["duration_ns"] for item in items), reverse=True)[:count]
        verdict.known("choice of the slowest",
                      all((item["at_ns"], item["duration_ns"]) in times for item in chosen) and
                      longest == [item["duration_ns"] for item in chosen], name, chosen)


def try_seed(options, seed):
    world = World(seed, dict(options.set))
    verdict = Verdict(world)
    folder = Path(options.keep or options.scratch) / str(seed)
    shutil.rmtree(folder, ignore_errors=True)
    world.write(folder)
    report = world.stored and report_on(options, world, folder, 1000, verdict)
    for judge in JUDGES if report else ():
        try:
            judge(verdict, report)
        except (KeyError, TypeError, IndexError, AttributeError):
            verdict.complain("report", "it cannot be judged", traceback.format_exc(-2))
    if report and seed % 8 == 0:
        short = report_on(options, world, folder, 2, verdict)
        if short:
            judge_shorter_list(verdict, report, short, 2)
    if options.keep:
        (folder / ".report.json").write_text(json.dumps(report, indent=1))
        print(f"seed {seed}: {world.plan}\nIts first event is at {world.first_ns} ns. To see it:\n"
              f"    weft report {' '.join(world.flags + [str(folder)])}")
    else:
        shutil.rmtree(folder)
    return seed, verdict.complaints, verdict.tally


def print_tally(tally):
    columns = ("known", "unknown", "undecidable")
    print(f"{'figure':26}{'judged':>11}" + "".join(f"{column:>13}" for column in columns))
    for kind in sorted({kind for kind, _ in tally}):
        print(f"{kind:26}{tally[kind, 'known'] + tally[kind, 'unknown']:11}" +
              "".join(f"{tally[kind, column]:13}" for column in columns))


def parse_options():
    top = Path(__file__).resolve().parents[2]
    build = Path(os.environ.get("WEFT_BUILD", top / "build"))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=1, help="the first seed")
    parser.add_argument("--seeds", type=int, default=1, help="how many seeds to try")
    parser.add_argument("--weft", default=str(build / "bin/weft"), help="the command to judge")
    parser.add_argument("--keep", metavar="DIR", help="keep each seed's traces in DIR/SEED")
    parser.add_argument("--set", metavar="NAME=NUMBER", action="append", default=[],
                        type=lambda text: (text.split("=")[0], int(text.split("=")[1])),
                        help="override a choice of plan.py, to make a failing world simpler")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--failures", type=int, default=10, help="stop after this many bad seeds")
    parser.add_argument("--complaints", type=int, default=5, help="print this many for a seed")
    parser.add_argument("--every-kind", action="store_true",
                        help="fail if some kind of figure was never judged")
    return parser.parse_args()


def main():
    options, tally, nr_tried, nr_failed = parse_options(), Counter(), 0, 0
    seeds = range(options.first, options.first + options.seeds)
    with tempfile.TemporaryDirectory() as options.scratch, \
            multiprocessing.Pool(options.jobs) as pool:
        for seed, complaints, counts in pool.imap(partial(try_seed, options), seeds, 4):
            tally += counts
            nr_tried, nr_failed = nr_tried + 1, nr_failed + bool(complaints)
            for complaint in complaints[:options.complaints]:
                print(f"seed {seed}: {complaint[:1500]}")
            if complaints:
                print(f"seed {seed} failed. To repeat it and keep its traces:\n"
                      f"    {sys.argv[0]} --first {seed} --keep DIR", flush=True)
            if nr_failed == options.failures:
                break
    print_tally(tally)
    missing = [kind for kind in KINDS if options.every_kind and not tally[kind, "known"]]
    if missing and not nr_failed:
        print("never judged:", ", ".join(missing))
    print(f"{nr_tried} seeds from {options.first}, {nr_failed} failed")
    return bool(nr_failed or missing)


if __name__ == "__main__":
    sys.exit(main())
