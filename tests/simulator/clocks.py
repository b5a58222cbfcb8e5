#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""Makes up machines with known clocks and the messages between them, and judges their alignment."""

import argparse
import bisect
import json
import pathlib
import random
import shutil
import struct
import subprocess
import sys
import tempfile
import uuid
from collections import Counter, namedtuple

sys.dont_write_bytecode = True

import ctf  # noqa: E402
from world import GAP  # noqa: E402

US, MS, S = 10**3, 10**6, 10**9
EPOCH_NS = 1_800_000_000 * S
MSS = 1448
SPANS = ["--span", "app:asked,app:heard,id", "--span", "app:answered,app:told,id",
         "--span", "app:asked,app:told,id"]

WIRE = "integer { size = %d; align = 1; base = %d; byte_order = be; }"
PORTS = f"{WIRE % (16, 10)} _source_port; {WIRE % (16, 10)} _dest_port;"
TRANSPORT = f"""enum : uint8_t {{ unknown, tcp, udp }} _transport_header_type;
variant <_transport_header_type> {{ struct {{ }} unknown;
struct {{ {PORTS} {WIRE % (32, 10)} _seq; {WIRE % (32, 10)} _ack_seq; {WIRE % (4, 10)} _data_offset;
{WIRE % (3, 10)} _reserved; {WIRE % (9, 16)} _flags; }} tcp;
struct {{ {PORTS} }} udp; }} _transport_header;"""
HEADERS = f"""enum : uint8_t {{ unknown, ipv4, ipv6 }} _network_header_type;
variant <_network_header_type> {{ struct {{ }} unknown;
struct {{ uint8_t _saddr[4]; uint8_t _daddr[4]; {TRANSPORT} }} ipv4;
struct {{ {WIRE % (16, 16)} _saddr[8]; {WIRE % (16, 16)} _daddr[8]; {TRANSPORT} }} ipv6;
}} _network_header;
"""


class PacketFields(ctf.Fields):
    """The last value is the bytes of the headers."""

    def declare(self, key):
        return super().declare(key).removesuffix("\t};\n") + HEADERS + "\t};\n"

    def encode(self, values):
        return super().encode(values[:-1]) + values[-1]


def packet_type(name):
    kind = ctf.EventType(name)
    kind.fields = PacketFields("u64:skbaddr u32:len comm:name u32:digest")
    return kind


QUEUE, RECEIVE = packet_type("net_dev_queue"), packet_type("net_if_receive_skb")
APP = {name: ctf.EventType(f"app:{name}", "u64:serial u64:id")
       for name in ("asked", "heard", "answered", "told", "tick")}
Event = namedtuple("Event", "type ns contexts values")


class Board:
    """Its clock's rate changes at some moments, by less than the 1000 ppm that a pair may have."""

    def __init__(self, world, number):
        pick = world.random
        self.name = "board" if world.has_namesakes else f"board{number}"
        self.boot_id = str(uuid.UUID(int=pick.getrandbits(128)))
        self.label = f"board/{self.boot_id[:8]}" if world.has_namesakes else self.name
        self.address = bytes((10, 0, 0, number + 1))
        self.uptime_ns = 0
        self.clock_offset_ns = pick.choice((0, EPOCH_NS, EPOCH_NS)) + pick.randrange(20 * S)
        self.is_wefts = pick.random() < 0.9
        self.changes, self.readings, self.rates = [0], [pick.randrange(S, 10**5 * S)], []
        drift = pick.uniform(-1, 1) * pick.choice((1e-6, 1e-4, 2e-3))
        wander = pick.choice((0, 1e-6, 3e-5, 2.4e-4))
        self.changes += sorted(pick.sample(range(1, world.length_ns), pick.randrange(12)))
        for begin, end in zip(self.changes, self.changes[1:] + [0]):
            self.rates.append(1 + drift + wander * pick.choice((-1, 1, pick.uniform(-1, 1))))
            self.readings.append(self.readings[-1] + (end - begin) * self.rates[-1])
        self.from_ns, self.to_ns, self.hole = 0, 2 * world.length_ns + 5 * S, (0, 0)
        if world.is_ragged:
            self.from_ns = pick.randrange(world.length_ns // 4)
            self.to_ns = world.length_ns - pick.randrange(world.length_ns // 4)
            begin = pick.randrange(self.from_ns, self.to_ns)
            self.hole = (begin, min(begin + pick.randrange(world.length_ns // 8), self.to_ns))
        self.events = {"kernel": [], "ust": []}
        self.edges = ()  # the serial numbers of two events, between which it has gaps

    def uptime(self, ns):
        at = bisect.bisect_right(self.changes, ns) - 1
        return int(self.readings[at] + (ns - self.changes[at]) * self.rates[at])

    def date(self, ns):
        return self.uptime(ns) + self.clock_offset_ns

    def write_domain(self, folder, domain, identity):
        trace = ctf.Trace(folder / ("kernel" if domain == "kernel" else "ust/uid/0/64-bit"), self,
                          domain, "" if domain == "kernel" else "i32:vpid i32:vtid comm:procname",
                          identity)
        events = sorted(self.events[domain], key=lambda event: event.ns)
        packets, has_lost = [], False
        for event in events:
            is_past = domain == "kernel" and self.hole[1] > 0 and \
                event.ns >= self.uptime(self.hole[1])
            if not packets or len(packets[-1][2]) == 50 or event.ns - packets[-1][1] > S or \
                    is_past != has_lost:
                packets.append([event.ns, event.ns, [], int(is_past)])
            has_lost = is_past
            packets[-1][1] = event.ns
            packets[-1][2].append(event)
        if packets:
            trace.write_stream("channel0_0", 0, packets)
        trace.write_metadata(self.is_wefts)

    def write_gaps(self, folder, pick, ticks):
        """Two snapshots and a gap, which were dated before the board's date was set."""
        self.clock_offset_ns, latest_ns = self.clock_offset_ns // 3, self.clock_offset_ns
        for number, tick in enumerate(ticks):
            trace = ctf.Trace(folder / f"snapshot-{number}/ust/uid/0/64-bit", self, "ust",
                              "i32:vpid i32:vtid comm:procname", pick.getrandbits(128))
            trace.write_stream("other_0", 0, [(tick.ns, tick.ns, [tick], 0)])
            trace.write_metadata(True)
            path = trace.folder / "metadata"
            path.write_text(path.read_text().replace("env {\n", (
                f"env {{\n\tweft_window_begin_ns = {tick.ns};\n"
                f"\tweft_window_end_ns = {tick.ns};\n")))
        dates = [tick.ns + self.clock_offset_ns for tick in ticks]
        gap = Event(GAP, ticks[0].ns, (), ("user", -1, *dates, "daemon_killed", self.label, ""))
        trace = ctf.Trace(folder / "gaps", self, "gaps", "", pick.getrandbits(128))
        trace.write_stream("gaps", 0, [(gap.ns, gap.ns, [gap], 0)])
        trace.write_metadata(True)
        self.clock_offset_ns = latest_ns


class World:
    def __init__(self, seed):
        pick = self.random = random.Random(seed)
        self.length_ns = pick.choice((200 * MS, 3 * S, 60 * S))
        self.has_namesakes, self.is_ragged = pick.random() < 0.3, pick.random() < 0.4
        self.boards = [Board(self, number) for number in range(pick.choice((2, 2, 3, 3, 4, 5)))]
        self.truth = []  # by an event's serial number: its board, and its true time
        self.messages = []  # those that the alignment must use, as two serial numbers
        self.spans = {}  # by name and id: the true times of both ends
        self.next_id = 1
        pairs = [(self.boards[pick.choice((number - 1, pick.randrange(number)))], board)
                 for number, board in enumerate(self.boards) if number]
        if len(self.boards) > 2:
            pairs += [pick.sample(self.boards, 2) for _ in range(pick.randrange(3))]
        for port, (client, server) in enumerate(pairs, 1000):
            delays = [self.delays(), self.delays()]
            pick.choice((self.tcp, self.udp, self.keyed))(client, server, port, delays)
        for board in self.boards:
            self.decoys(board)

    def delays(self):
        least = self.random.choice((2 * US, 60 * US, 3 * MS)) * self.random.uniform(1, 3)
        jitter = self.random.choice((US, 100 * US, 5 * MS))
        return lambda: int(least + self.random.expovariate(1 / jitter))

    def moments(self):
        """Times at which something is sent, perhaps only in a part of the trace."""
        low, high = self.random.choice(((0, 1), (0, 1), (0.35, 0.6)))
        return sorted(self.random.sample(range(int(low * self.length_ns),
                                               int(high * self.length_ns)),
                                         self.random.choice((40, 150))))

    def fire(self, board, ns, kind, *values):
        """Returns the event's serial number, or None if the trace lacks it."""
        domain = "ust" if ":" in kind.name else "kernel"
        if not board.from_ns <= ns <= board.to_ns or \
                (domain == "kernel" and board.hole[0] <= ns < board.hole[1]):
            return None
        self.truth.append((board, ns))
        board.events[domain].append(Event(kind, board.uptime(ns),
                                          (7, 7, "app") if domain == "ust" else (),
                                          (len(self.truth) - 1, *values)))
        return len(self.truth) - 1

    def note(self, sent, received):
        if sent is not None and received is not None:
            self.messages.append((sent, received))

    def segment(self, board, ns, kind, ends, port, seq, ack, size, digest=0, device="eth0"):
        headers = b"\1" + ends[0] + ends[1] + struct.pack(">BHHIIH", 1, port, port, seq % 2**32,
                                                          ack % 2**32, 8 << 12 | 0x10)
        return self.fire(board, ns, kind, size + (66 if kind is QUEUE else 52), device, digest,
                         headers)

    def tcp(self, client, server, port, delays):
        """Bursts leave as one large segment, and arrive split, joined, late, twice or never."""
        pick = self.random
        there, back = (client.address, server.address), (server.address, client.address)
        seq, ack = pick.choice((pick.getrandbits(32), 2**32 - 9000)), pick.getrandbits(32)
        has_digests, acked_ns = pick.random() < 0.5, 0
        for number, ns in enumerate(self.moments()):
            count, digest = pick.choice((1, 1, 4)), has_digests * pick.getrandbits(32)
            sent = self.segment(client, ns, QUEUE, there, port, seq, ack, count * MSS, digest)
            arrival_ns, step = ns + delays[0](), pick.choice((1, count))
            for part in range(0, count, step):
                at = seq + part * MSS
                if pick.random() < 0.9:
                    got = self.segment(server, arrival_ns + part, RECEIVE, there, port, at, ack,
                                       step * MSS, digest + part * has_digests)
                    if number and not part and not self.is_ragged:
                        self.note(sent, got)
                if pick.random() < 0.15:
                    again_ns = ns + pick.randrange(10 * MS, 300 * MS)
                    digest_again = has_digests * pick.getrandbits(32)
                    self.segment(client, again_ns, QUEUE, there, port, at, ack, MSS, digest_again)
                    if pick.random() < 0.5:
                        self.segment(server, again_ns + delays[0](), RECEIVE, there, port, at, ack,
                                     MSS, digest_again)
            seq += count * MSS
            acked_ns = max(acked_ns, arrival_ns) + 10 * US
            for _ in range(pick.choice((1, 1, 3))):
                digest, acked_ns = has_digests * pick.getrandbits(32), acked_ns + 50 * US
                self.segment(server, acked_ns, QUEUE, back, port, ack, seq, 0, digest)
                if pick.random() < 0.9:
                    self.segment(client, acked_ns + delays[1](), RECEIVE, back, port, ack, seq, 0,
                                 digest)

    def udp(self, client, server, port, delays):
        """A heartbeat on another port has the same few contents over and over."""
        for (sender, receiver), delay in zip(((client, server), (server, client)), delays):
            for beats in (False, True):
                for ns in self.moments():
                    headers = b"\1" + sender.address + receiver.address + \
                        struct.pack(">BHH", 2, port, port + 1000 * beats)
                    values = (80, "eth0", self.random.randrange(1, 20 if beats else 2**32), headers)
                    sent = self.fire(sender, ns, QUEUE, *values)
                    if self.random.random() < 0.9:
                        got = self.fire(receiver, ns + delay(), RECEIVE, *values)
                        if not beats and not self.is_ragged:
                            self.note(sent, got)

    def keyed(self, client, server, _port, delays):
        for ns in self.moments():
            key, self.next_id = self.next_id, self.next_id + 1
            heard_ns = ns + delays[0]()
            answered_ns = heard_ns + self.random.randrange(US, MS)
            told_ns = answered_ns + delays[1]()
            asked = self.fire(client, ns, APP["asked"], key)
            if self.random.random() < 0.05:
                continue
            self.note(asked, self.fire(server, heard_ns, APP["heard"], key))
            self.note(self.fire(server, answered_ns, APP["answered"], key),
                      self.fire(client, told_ns, APP["told"], key))
            self.spans["app:asked -> app:heard", key] = (ns, heard_ns)
            self.spans["app:answered -> app:told", key] = (answered_ns, told_ns)
            self.spans["app:asked -> app:told", key] = (ns, told_ns)

    def decoys(self, board):
        """All boards have the same loopback traffic, each at its own times."""
        home = bytes((127, 0, 0, 1))
        for number, ns in enumerate(self.moments()[:20]):
            for kind in (QUEUE, RECEIVE):
                self.segment(board, ns + (kind is RECEIVE), kind, (home, home), 80, number * 100, 1,
                             100, device="lo")
        for step in range(9):
            self.fire(board, board.from_ns + (min(board.to_ns, self.length_ns) - board.from_ns) *
                      step // 8, APP["tick"], 0)

    def write(self, folder):
        for number, board in enumerate(self.boards):
            for domain in board.events:
                board.write_domain(folder / str(number), domain, self.random.getrandbits(128))
            if self.is_ragged and board.is_wefts:
                board.edges = [self.fire(board, board.from_ns + step * MS, APP["tick"], 0)
                               for step in (1, 5)]
                board.write_gaps(folder / str(number), self.random, board.events["ust"][-2:])


def weft_run(options, *words):
    run = subprocess.run([options.weft, *map(str, words)], capture_output=True, text=True,
                         check=False)
    assert not run.returncode, run.stderr
    return run.stdout


def serial_of(line):
    return line["fields"].get("serial", line["fields"].get("skbaddr"))


def judge_times(world, clocks, lines, counts):
    boards = {board.label: board for board in world.boards}
    shown = {serial_of(line): line for line in lines}
    assert len(shown) == len(lines) == len(world.truth), "events are missing or repeated"
    assert all(a["time_ns"] <= b["time_ns"] for a, b in zip(lines, lines[1:])), "out of order"
    for serial, (board, ns) in enumerate(world.truth):
        line, clock = shown[serial], clocks[board.label]
        assert line["machine"] == board.label
        if clock["status"] != "aligned":
            continue
        moved_ns = clocks[clock["reference"]].get("moved_ns", 0)
        error_ns = abs(line["time_ns"] - moved_ns - boards[clock["reference"]].date(ns))
        assert error_ns <= line["error_ns"] <= clock["worst_error_ns"], (error_ns, line, clock)
        counts["times within their bounds"] += 1
    for sent, received in world.messages:
        ends = [clocks[world.truth[serial][0].label] for serial in (sent, received)]
        if len({end.get("reference", end["machine"]) for end in ends}) == 1:
            assert shown[sent]["time_ns"] < shown[received]["time_ns"], shown[received]
            counts["messages in order"] += 1


def judge_gaps(world, lines, counts):
    times = {serial_of(line): line["time_ns"] for line in lines if "event" in line}
    gaps = [(line["gap"], line["time_ns"], line.get("end_ns")) for line in lines if "gap" in line]
    wanted = [(cause, *map(times.get, board.edges)) for board in world.boards if board.edges
              for cause in ("between_snapshots", "daemon_killed")]
    assert sorted(gaps) == sorted(wanted), (gaps, wanted)
    counts["gaps in their places"] += len(gaps)


def judge_spans(world, report, counts):
    """A duration is in the reference's seconds, and the clocks differ by up to 0.5%."""
    for row in report["slowest"]:
        if "open" in row:
            continue
        begin_ns, end_ns = world.spans[row["name"], int(row["fields"].split("id=")[1].split()[0])]
        least, most = row.get("ranges", {}).get("duration_ns", [row["duration_ns"]] * 2)
        assert ("ranges" in row) == (row["name"] != "app:asked -> app:told"), row
        assert least <= 1.01 * (end_ns - begin_ns) and 0.99 * (end_ns - begin_ns) <= most, row
        counts["spans within their ranges"] += 1


def judge_window(options, world, folder, lines):
    low, high = sorted(world.random.choice(lines)["time_ns"] for _ in range(2))
    first_ns = lines[0]["time_ns"]
    if high - first_ns > 10**15:
        return
    part = weft_run(options, "view", "--json", *SPANS, "--begin", f"{low - first_ns}ns", "--end",
                    f"{high - first_ns}ns", folder)
    assert [line for line in map(json.loads, part.splitlines()) if "event" in line] == \
        [line for line in lines if low <= line["time_ns"] <= high], "--begin and --end"


def judge(options, seed, folder, counts):
    world = World(seed)
    world.write(folder)
    report = json.loads(weft_run(options, "report", "--json", "--slowest", 200, *SPANS, folder))
    lines = list(map(json.loads, weft_run(options, "view", "--json", *SPANS, folder).splitlines()))
    judge_gaps(world, lines, counts)
    lines = [line for line in lines if "event" in line]
    clocks = {clock["machine"]: clock for clock in report["clocks"]}
    statuses = Counter(clock["status"] for clock in clocks.values())
    assert not any(note["code"] == "contradicted" for note in report["notes"]), report["notes"]
    assert world.is_ragged or statuses["aligned"] == len(clocks) - 1, statuses
    counts.update(f"machines: {status}" for status in statuses.elements())
    counts["machines in pieces"] += sum(clock.get("pieces", 0) > 1 for clock in clocks.values())
    counts["machines in a chain"] += sum("via" in clock for clock in clocks.values())
    judge_times(world, clocks, lines, counts)
    judge_spans(world, report, counts)
    judge_window(options, world, folder, lines)


def survive(options, seed, folder, counts):
    """Clocks that jump, stand still or are centuries apart must not crash a command."""
    world = World(seed)
    pick = world.random
    for board in world.boards:
        board.clock_offset_ns = pick.choice((0, EPOCH_NS, 3 * 2**61 - 2**50))
        warp = pick.choice((lambda ns: ns, lambda ns: ns // S * S, lambda ns: 2**49 - ns,
                            lambda ns: ns + pick.randrange(MS), lambda ns: pick.randrange(2**49)))
        for events in board.events.values():
            events[:] = [event._replace(ns=warp(event.ns))
                         for event in pick.sample(events, min(len(events), pick.choice((6, 999))))]
    world.write(folder)
    flags = [*SPANS, "--wander", pick.choice((0.001, 1000, 200000)), folder]
    for command in (["report", "--html", folder / "page"], ["view", "--json", "--begin", "1s"],
                    ["export", "--perfetto", "-o", folder / "export"]):
        weft_run(options, *command, *flags)
    counts["senseless sets that were read"] += 1


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--weft", default="weft")
    parser.add_argument("--first", type=int, default=1)
    parser.add_argument("--seeds", type=int, default=100)
    parser.add_argument("--keep", type=pathlib.Path, help="leave the traces in this folder")
    parser.add_argument("--senseless", action="store_true", help="with clocks that cannot be")
    options, counts, nr_failed = parser.parse_args(), Counter(), 0
    with tempfile.TemporaryDirectory() as scratch:
        for seed in range(options.first, options.first + options.seeds):
            folder = (options.keep or pathlib.Path(scratch)) / str(seed)
            try:
                (survive if options.senseless else judge)(options, seed, folder, counts)
            except AssertionError as fault:
                print(f"seed {seed}: {fault!s:.900}", flush=True)
                nr_failed += 1
            if not options.keep:
                shutil.rmtree(folder)
    for name, count in sorted(counts.items()):
        print(f"{count:9} {name}")
    print(f"{options.seeds} seeds from {options.first}, {nr_failed} failed")
    return 1 if nr_failed else 0


if __name__ == "__main__":
    sys.exit(main())
