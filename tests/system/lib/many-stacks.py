#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""Usage: many-stacks.py FOLDER SAMPLES KINDS

Writes a trace of one thread with that many samples, each of one of KINDS different stacks."""

import hashlib
import pathlib
import struct
import sys
import types
import uuid

sys.path.insert(0, str(pathlib.Path(__file__).parents[2] / "simulator"))
sys.dont_write_bytecode = True
import ctf  # noqa: E402

DEPTH = 40
BINARY = ctf.EventType("weft_stack:binary", "u32:index text:path")
RUNNING = ctf.EventType("weft_stack:running",
                        "u32:period_ns u8:whole x64[]:kernel u8[]:binaries x64[]:offsets")


def event(kind, ns, *values):
    return types.SimpleNamespace(type=kind, ns=ns, contexts=(7, 7), values=values)


def packets(nr_samples, nr_kinds):
    yield 0, 0, [event(BINARY, 0, 1, "/absent")], 0
    for first in range(0, nr_samples, 1000):
        events = []
        for number in range(first + 1, first + 1001):
            digest = hashlib.shake_128(b"%d" % (number % nr_kinds)).digest(2 * DEPTH)
            offsets = struct.unpack(f"{DEPTH}H", digest)
            events.append(event(RUNNING, number * 10**6, 10**6, 1, (), [1] * DEPTH, offsets))
        yield events[0].ns, events[-1].ns, events, 0


host = types.SimpleNamespace(name="host", uptime_ns=0, clock_offset_ns=0, boot_id=uuid.UUID(int=1))
trace = ctf.Trace(pathlib.Path(sys.argv[1], "observed"), host, "ust", "i32:vpid i32:vtid", 2)
trace.write_stream("stacks_0", 0, packets(int(sys.argv[2]), int(sys.argv[3])))
trace.write_metadata(weft=True)
