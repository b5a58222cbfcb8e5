#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""Stops a guest again and again, and judges what each next boot recovers.

Usage: kills.py FLAVOUR FOLDER ENDING...

An ENDING is "panic", "kill" (QEMU is killed at a random moment while steps.c runs) or "early" (the
same while the session is being made). There are two truths: the steps that the program counted in
its own memory, and the steps whose bytes a plain search finds in the region.
"""

import os
import random
import re
import shutil
import struct
import subprocess
import sys
import tarfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
BUILD = Path(os.environ.get("WEFT_BUILD", HERE.parent.parent / "build"))
NR_THREADS = 4
# What is left of the last lap in the block that a CPU was writing is not held any more.
MOST_REMAINS = 2 * 4096 // 64

EVENT = re.compile(r"^\[(\d+)\] .*?(box:step|syscall_entry_dup3|weft_panic): (.*)$", re.M)
STEP = re.compile(r'round = (\d+), thread = (\d+), n = (\d+), text = "(.*)" }$')
CALL = re.compile(r"oldfd = (\d+), newfd = (\d+), flags = (\d+) }$")


def demand(condition, complaint):
    if not condition:
        raise AssertionError(complaint)


def text_of(number, thread, n):
    return f"<{number} {thread} {n}{'.' * (n % 41)}>"


def boot(flavour, folder, number, ending):
    """Returns the folder of what this boot recovered."""
    script, disk, out = folder / "script", folder / "disk", folder / f"boot{number}"
    script.write_text(f"ROUND={number} ENDING={ending}\n" + (HERE / "kills.sh").read_text())
    with disk.open("wb") as file:
        file.truncate(64 << 20)
    stop = {
        "panic": ["now: stepping"],
        "kill": ["now: stepping", f"--kill-after={random.uniform(0, 0.6):.3f}"],
        "early": ["now: recovered", f"--kill-after={random.uniform(0, 2):.3f}"],
        "none": ["now: recovered", "--kill-after=0"],
    }[ending]
    programs = ("bin/weft", "bin/weftd", "tests/vm/steps")
    subprocess.run(
        [HERE / "run", "--memory=256M", f"--region={folder}/region", f"--ram={folder}/ram"]
        # A boot takes half the time without these checks.
        + ["--append=slub_debug=- cryptomgr.notests mitigations=off init_on_alloc=0"]
        + [f"--qemu=-drive file={disk},format=raw,if=none,id=found,cache=unsafe"]
        + ["--qemu=-device virtio-blk-pci,drive=found,serial=found"]
        + [f"--add={BUILD / program}" for program in programs]
        + ["--ends-at", *stop, flavour, script, out],
        check=True,
    )
    with tarfile.open(disk) as archive:
        archive.extractall(out)
    return out


def halves_done(folder, number):
    """Each thread's count of events and calls that were complete."""
    memory = (folder / "ram").read_bytes()
    mark = f"truth of round {number};".encode().ljust(32, b"\0")
    pages = [found.start() for found in re.finditer(mark, memory) if found.start() % 4096 == 0]
    demand(len(pages) <= 1, "the guest's memory has two truths")
    return struct.unpack_from("<4I", memory, pages[0] + 32) if pages else (0,) * NR_THREADS


def halves_held(folder, number):
    """The (thread, half) of each event and call whose payload is in the region."""
    image, held = (folder / "region").read_bytes(), set()
    for found in re.finditer(rb"<%d (\d) (\d+)\.*>" % number, image):
        thread, n = int(found[1]), int(found[2])
        if found[0].decode() == text_of(number, thread, n):
            held.add((thread, 2 * n))
    for thread in range(NR_THREADS):
        start = re.escape(struct.pack("<2Q", 1000000 + number, 2000000 + thread))
        for found in re.finditer(start + b"(....)\0\0\0\0", image, re.S):
            held.add((thread, 2 * int.from_bytes(found[1], "little") + 1))
    return held


def halves_recovered(text, number):
    """Yields the time, the thread and the half of each, in the trace's order."""
    for ns, name, fields in EVENT.findall(text):
        if name == "box:step":
            *numbers, words = STEP.search(fields).groups()
            its_round, thread, n = map(int, numbers)
            demand(words == text_of(its_round, thread, n), f"torn: {fields}")
            half = 2 * n
        elif name == "syscall_entry_dup3":
            old, new, n = map(int, CALL.search(fields).groups())
            # On arm64 the shell makes this call too.
            if old < 256 and new < 256:
                continue
            its_round, thread, half = old - 1000000, new - 2000000, 2 * n + 1
        else:
            continue
        demand(its_round == number and 0 <= thread < NR_THREADS, f"invented: {fields}")
        yield int(ns), thread, half


def judge(out, number, ending, done, held):
    """Returns how many events and calls were recovered."""
    summary = (out / "summary").read_text()
    metadata = "".join(path.read_text() for path in out.glob("found/**/metadata"))
    if not metadata:
        demand(not any(done), f"nothing was recovered: {summary}")
        return 0
    demand("status " not in summary, summary)
    read = subprocess.run(
        ["babeltrace2", "--clock-cycles", out / "found"], check=True, text=True, capture_output=True
    )
    demand(not read.stderr, read.stderr)
    ended = set(re.findall(r'weft_ended = "(\w+)"', metadata))
    demand(ended == {"panic" if ending == "panic" else "reset"}, f"it ended by {ended}")
    if ending == "panic":
        last = EVENT.findall(read.stdout)[-1]
        demand("sysrq triggered crash" in last[2], f"the last event is {last}")

    recovered = list(halves_recovered(read.stdout, number))
    window_ns = max(map(int, re.findall(r"weft_window_begin_ns = (\d+)", metadata)), default=0)
    missing = held - {(thread, half) for _, thread, half in recovered}
    for thread in range(NR_THREADS):
        halves = [half for _, its, half in recovered if its == thread]
        recent = [half for ns, its, half in recovered if its == thread and ns >= window_ns]
        demand(halves == sorted(set(halves)), f"thread {thread} has a double, or is out of order")
        demand(not halves or halves[-1] <= done[thread], f"thread {thread} never came so far")
        absent = set(range(recent[0], done[thread])) - set(recent) if recent else set()
        demand(not absent, f"thread {thread} lacks {sorted(absent)[:9]}, of {done[thread]}")
        # The one that was under way may be in the region and yet not committed.
        missing.discard((thread, done[thread]))
    for kind in range(2):
        count = sum(half % 2 == kind for _, half in missing)
        demand(count <= MOST_REMAINS, f"the region held {count} more {('events', 'calls')[kind]}")
    demand(recovered or not any(done), "the trace has no step")
    return len(recovered)


def main():
    flavour, folder, endings = sys.argv[1], Path(sys.argv[2]).resolve(), sys.argv[3:]
    folder.mkdir()
    with (folder / "region").open("wb") as file:
        file.write(random.randbytes(4 << 20))
    last, total = None, 0
    for number, ending in enumerate([*endings, "none"], 1):
        out = boot(flavour, folder, number, ending)
        if last:
            count = judge(out, *last)
            print(f"{flavour}: {last[1]} {last[0]}: {count} of {sum(last[2])} steps", flush=True)
            total += count
        shutil.rmtree(out)
        shutil.copy(folder / "region", folder / "last-region")
        last = (number, ending, halves_done(folder, number), halves_held(folder, number))
    print(f"{flavour}: {len(endings)} stops, {total} steps recovered, each as it was written")


main()
