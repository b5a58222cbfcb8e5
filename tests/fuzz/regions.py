#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""Damages the regions that real guests left, and judges what "weft recover" makes of them.

Usage: regions.py WEFT FIRST-SEED COUNT

Each region of tests/system/flight/regions is read once as it is, and COUNT times with noise,
flipped bits, and lines from an earlier moment or recording. The program of tests/vm/steps.c ran in
it. Its steps check themselves, and a plain search of the region shows which of them were written.
"""

import random
import re
import shutil
import struct
import subprocess
import sys
import tempfile
from collections import Counter, namedtuple
from pathlib import Path

STORED = Path(__file__).resolve().parent.parent / "system/flight/regions"
LINE = 64
ROUND = 2
# Without some of its pairs, the clock of an emulated machine bends a little.
MOST_BEND_NS = 1000000

EVENT = re.compile(r"^\[(\d+)\] (\S+): \{ cpu_id = (\d+) \}.*?(\{[^{]*\})$", re.M)
STEP = re.compile(r'\{ round = (\d+), thread = (\d+), n = (\d+), text = "(.*)" \}')
CALL = re.compile(r"\{ oldfd = (\d+), newfd = (\d+), flags = (\d+) \}")
NOT_BLANK = re.compile(b"[^\0]")
COUNTS = re.compile(r"events:  (\d+) written, (\d+) earlier ones gone, (?:(\d+) lost)?")

Found = namedtuple("Found", "events earlier lost gaps window_ns")


def demand(condition, complaint):
    if not condition:
        raise AssertionError(complaint)


def text_of(number, thread, n):
    return f"<{number} {thread} {n}{'.' * (n % 41)}>"


def trace_read(trace, summary):
    command = ["babeltrace2", "--clock-cycles", "--no-delta", "--fields=emf", trace]
    read = subprocess.run(command, check=True, text=True, errors="replace", capture_output=True)
    events = [(int(ns), *rest) for ns, *rest in EVENT.findall(read.stdout)]
    gaps = [fields for _, name, _, fields in events if name == "weft:gap"]
    events = [event for event in events if event[1] != "weft:gap"]
    written, earlier, lost = (int(count or 0) for count in COUNTS.search(summary).groups())
    discarded = sum(map(int, re.findall(r"discarded (\d+) event", read.stderr)))
    demand((written, lost) == (len(events), discarded), f"the trace is not as said: {summary}")
    metadata = "".join(path.read_text() for path in trace.glob("**/metadata"))
    window_ns = max(map(int, re.findall(r"weft_window_begin_ns = (\d+)", metadata)), default=0)
    return Found(events, earlier, lost, gaps, window_ns)


def recover(weft, folder, image):
    """Returns what was found of each recording."""
    shutil.rmtree(folder / "out", ignore_errors=True)
    (folder / "image").write_bytes(image)
    command = [weft, "recover", "-o", folder / "out", folder / "image"]
    run = subprocess.run(command, text=True, errors="replace", capture_output=True)
    demand(run.returncode in (0, 1) and "Sanitizer" not in run.stderr, run.stderr)
    demand("runtime error" not in run.stderr and "report failed" not in run.stderr, run.stderr)
    parts = re.findall(r"^Recovered \d+ events into (.*)\n((?:.+\n)*)", run.stdout, re.M)
    return [trace_read(Path(path), summary) for path, summary in parts]


def steps_of(found, copies):
    """Returns the time of each (round, thread, half of a step), all of which must be true."""
    steps = {}
    for ns, name, _, fields in found.events:
        if name == "box:step":
            *numbers, words = STEP.fullmatch(fields).groups()
            number, thread, n = map(int, numbers)
            demand(words == text_of(number, thread, n), f"torn: {fields}")
            step, written = (number, thread, 2 * n), words.encode()
        elif name == "syscall_entry_dup3":
            old, new, n = map(int, CALL.fullmatch(fields).groups())
            step = (old - 1000000, new - 2000000, 2 * n + 1)
            written = struct.pack("<3Q", old, new, n)
        else:
            continue
        demand(step not in steps, f"twice: {fields}")
        demand(written in copies, f"invented: {fields}")
        steps[step] = ns
    return steps


def nr_missing(steps, window_ns):
    """How many of the steps that each thread must have taken in the window are not there."""
    count = 0
    for thread in range(4):
        halves = [half for (_, its, half), ns in steps.items() if its == thread and ns > window_ns]
        count += max(halves) - min(halves) + 1 - len(halves) if halves else 0
    return count


def harm(rng, final, older):
    image = bytearray(final)
    used = [at for at in range(0, len(final), LINE) if NOT_BLANK.search(final, at, at + LINE)]
    kinds = rng.sample(["bit", "noise", "old", "old"], rng.randint(1, 3))
    for _ in range(rng.choice([1, 3, 10, 50, 300])):
        at, kind = rng.choice(used), rng.choice(kinds)
        end = min(at + LINE * rng.choice([1] * 12 + [4, 64]), len(final))
        if kind == "bit":
            image[at + rng.randrange(LINE)] ^= 1 << rng.randrange(8)
        elif kind == "noise":
            image[at:end] = rng.randbytes(end - at)
        else:
            image[at:end] = rng.choice(older)[at:end]
    return image


class Region:
    def __init__(self, weft, folder, path):
        copies = subprocess.run(["zstd", "-dc", path], check=True, capture_output=True).stdout
        size = len(copies) // 3
        *self.older, self.final = (copies[at:][:size] for at in range(0, len(copies), size))
        self.written = re.sub(b"\0{64,}", b"\0" * 64, copies)
        self.times = {}
        for image in (*self.older, self.final):
            (self.whole,) = recover(weft, folder, image)
            for ns, name, cpu, fields in self.whole.events:
                self.times.setdefault((name, cpu, fields), []).append(ns)
        steps, names = steps_of(self.whole, self.written), [e[1] for e in self.whole.events]
        demand(not self.whole.gaps and not self.whole.lost, f"{path} is not whole")
        demand(len(steps) > 200 and not nr_missing(steps, self.whole.window_ns), "it lacks steps")
        demand({number for number, _, _ in steps} == {ROUND}, "it has an earlier recording")
        demand("sysrq triggered crash" in self.whole.events[-1][3], "it lacks the panic")
        for name in ("lttng_statedump_start", "lttng_ust_statedump:start"):
            demand(names.count(name) == 1, f"it has {names.count(name)} of {name}")

    def judge(self, found):
        """Returns what kind of outcome it is."""
        steps = steps_of(found, self.written)
        demand(len({number for number, _, _ in steps}) <= 1, "two recordings are mixed")
        has_clock = not any("clock is damaged" in gap for gap in found.gaps)
        for ns, name, cpu, fields in found.events:
            if "_unknown_" in name or name == "weft_panic":
                continue
            times = self.times.get((name, cpu, fields))
            demand(times, f"invented: {name} {fields}")
            if has_clock and "statedump" not in name:
                demand(min(abs(ns - other) for other in times) < MOST_BEND_NS, f"{name} moved")
        if found.gaps:
            return "with a gap"
        total, whole = (len(f.events) + f.earlier + f.lost for f in (found, self.whole))
        demand(total == whole, f"{whole} events were emitted, and {total} are accounted for")
        if not any("_unknown_" in event[1] for event in found.events):
            demand(nr_missing(steps, found.window_ns) <= found.lost, "steps are missing")
        return "with counted losses" if found.lost else "with no loss"


def main():
    weft, first, count = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
    paths = sorted(STORED.glob("*.zst"))
    demand(paths, "there is no region")
    with tempfile.TemporaryDirectory(dir="/dev/shm") as name:
        for path in paths:
            region, outcomes = Region(weft, Path(name), path), Counter()
            for seed in range(first, first + count):
                try:
                    image = harm(random.Random(seed), region.final, region.older)
                    outcomes.update(map(region.judge, recover(weft, Path(name), image)))
                except Exception:
                    print(f"{path.name} fails with the seed {seed}", file=sys.stderr)
                    raise
            print(f"{path.stem}: whole; {count} damaged: {dict(outcomes)}", flush=True)


main()
