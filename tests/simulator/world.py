# SPDX-License-Identifier: MIT
"""Runs the world of a seed, loses some of its events, and records the rest."""

import random

from ctf import EventType, Trace
from machine import GRAIN_NS, Host
from plan import EPOCH_NS, Plan
from programs import populate
from truth import FIRST_NS, NEVER, Event, seen

GAP = EventType("weft:gap", "text:domain i64:uid i64:begin_ns i64:end_ns text:cause text:subject "
                "text:detail")
THREAD_IDS = EventType("lttng_statedump_process_pid_ns",
                       "i32:tid i32:vtid i32:vpid i32:ns_level u32:ns_inum")
THREAD_STATE = EventType("lttng_statedump_process_state", "i32:tid comm:name i32:pid")
PROGRAM_DUMP = EventType("lttng_ust_statedump:start")


class Stream:
    """One CPU's events of one domain."""

    def __init__(self, name, cpu, events):
        self.name, self.cpu, self.events = name, cpu, events
        self.holes = []  # (begin_ns, end_ns, how many events it lost between them)

    def packets(self, begin_ns, end_ns):
        events, lost = self.events, 0
        for first_ns, last_ns, count in self.holes:
            yield begin_ns, first_ns, [event for event in events if event.ns <= first_ns], lost
            lost += count
            yield first_ns, last_ns, [e for e in events if first_ns < e.ns <= last_ns], lost
            begin_ns, events = last_ns, [event for event in events if event.ns > last_ns]
        yield begin_ns, end_ns, events, lost


class World:
    def __init__(self, seed, settings):
        self.random = random.Random(seed)
        self.second_random = random.Random(f"second {seed}")
        self.plan = Plan(self.random, self.second_random, settings)
        self.spans, self.waits, self.blocks, self.stacks, self.mail = [], [], [], [], []
        self.has_crowd = self.has_ticker = False
        # Whether a span began where no event shows that the one before it had left the stack.
        self.hidden_callers = False
        self.nr_lost = 0
        self.hosts = [Host(self, number) for number in range(self.plan.nr_hosts)]
        for host in self.hosts:
            populate(host)
            host.run()
        self.stop_ns = max(self.plan.stop_ns, *(host.now for host in self.hosts)) + 1000
        for stack in self.stacks:
            stack.count_time(min(self.stop_ns, stack.process.ended_ns))
        for host in self.hosts:
            self._store(host)
        self._choose_view()

    def _window(self, begin_ns, end_ns):
        """A part of that time. No event has the time of either of its ends."""
        first_ns = self.random.randrange(begin_ns, end_ns)
        last_ns = min(first_ns + int((end_ns - begin_ns) * self.random.random() ** 2 / 3), end_ns)
        return first_ns | GRAIN_NS - 1, (last_ns | GRAIN_NS - 1) + GRAIN_NS

    def _lose(self, host, domain, stream):
        begin_ns = self.plan.start_ns
        # Without these, a process could not be told from the one that had its id before.
        needed = {mark for process in host.processes for mark in process.marks
                  if self.plan.pid_reuse}
        while stream.events and begin_ns < stream.events[-1].ns and self.random.random() < 0.6:
            first_ns, last_ns = self._window(begin_ns, stream.events[-1].ns)
            # A full ring still takes small events, so a loss may leave some within its time.
            share = self.random.choice((1, 1, 0.7))
            kept = [event for event in stream.events if event in needed or
                    not first_ns < event.ns < last_ns or self.random.random() > share]
            if len(kept) < len(stream.events):
                stream.holes.append((first_ns, last_ns, len(stream.events) - len(kept)))
                host.losses[domain].append((first_ns, last_ns))
                self.nr_lost += len(stream.events) - len(kept)
            stream.events, begin_ns = kept, last_ns + 1

    def _dumps(self, host, domain):
        """What the daemon says, at the start, of the programs that already run."""
        plan, at_ns, events = self.plan, self.plan.start_ns, []
        # Only a trace with the switches of all threads lists this one.
        if domain == "kernel" and not plan.tracked_only:
            contexts = (0, 0, "") * plan.kernel_contexts + (0,) * plan.interrupt_context
            events.append(Event(at_ns, THREAD_STATE, (2, "kthreadd", 2), contexts, 0, None))
        for thread in host.threads:
            process = next(process for process in host.processes if thread in process.threads)
            if not (process.traced and thread.born_ns < at_ns < thread.gone_ns):
                continue
            if domain == "kernel":
                contexts = (0, 0, "") * plan.kernel_contexts + (0,) * plan.interrupt_context
                level = int(process.pid_ns != FIRST_NS)
                values = (thread.tid, thread.vtid, process.vpid, level, process.pid_ns)
                events.append(Event(at_ns, THREAD_IDS, values, contexts, 0, None))
            elif plan.program_dumps and thread.tid == process.pid:
                name = next((name for event, name in reversed(thread.sightings)
                             if event.ns < at_ns and name), thread.names[0])
                contexts = (process.vpid, thread.vtid, name, 0)
                contexts += (process.pid_ns,) * plan.ns_context + (2**64 - 1,) * plan.counter
                events.append(Event(at_ns, PROGRAM_DUMP, (), contexts, 0, None))
        return events

    def _store(self, host):
        plan, host.streams, host.gaps, host.pauses = self.plan, {}, [], []
        if plan.pause:
            host.pauses.append(self._window(plan.start_ns + 1, plan.stop_ns))
        for domain, events, lossy in (("user", host.user_events, plan.user_losses),
                                      ("kernel", host.kernel_events, plan.kernel_losses)):
            host.losses[domain] += host.pauses
            if plan.gaps and events and self.random.random() < 0.7:
                host.losses[domain].append(self._window(plan.start_ns + 1, plan.stop_ns))
                host.gaps.append((*host.losses[domain][-1], domain))
            events = [event for event in events if event.ns > plan.start_ns and
                      self.is_whole(host, domain, event.ns, event.ns)]
            streams = [Stream(f"channel0_{cpu}", cpu, [e for e in events if e.cpu == cpu])
                       for cpu in range(plan.nr_cpus)]
            for stream in streams if lossy else ():
                self._lose(host, domain, stream)
            if plan.dumps and events:
                streams.append(Stream("channel0_dump", 0, self._dumps(host, domain)))
            host.streams[domain] = [stream for stream in streams if stream.events or stream.holes]

    def _choose_view(self):
        """Decides on --begin, --end and --pid, and so on which events the report sees."""
        plan = self.plan
        self.stored = [event for host in self.hosts for streams in host.streams.values()
                       for stream in streams for event in stream.events]
        self.first_ns = min((event.ns for event in self.stored), default=0)
        self.from_ns, self.to_ns, self.pids, self.flags = self.first_ns, self.stop_ns, None, []
        times = sorted(self.random.choice(self.stored).ns for _ in range(2 * bool(self.stored)))
        if plan.cut_begin and times:
            self.from_ns = times[0]
            self.flags += ["--begin", f"{self.from_ns - self.first_ns}ns"]
        if plan.cut_end and times and times[1] > self.from_ns:
            self.to_ns = times[1]
            self.flags += ["--end", f"{self.to_ns - self.first_ns}ns"]
        for event in self.stored:
            event.stored, event.seen = True, self.from_ns <= event.ns <= self.to_ns
        pids = sorted({process.pid for host in self.hosts for process in host.processes
                       if any(event.seen for event in process.events)})
        if plan.narrow and pids:
            self.pids = self.random.sample(pids, min(len(pids), self.random.choice((1, 2))))
            self.flags += ["--pid", ",".join(map(str, self.pids))]
        if plan.keyed:
            self.flags += ["--span", "q:sent,q:got,id"]

    def is_whole(self, host, domain, begin_ns, end_ns):
        """Whether no loss overlaps that time."""
        return not any(first_ns <= end_ns and begin_ns <= last_ns
                       for first_ns, last_ns in host.losses[domain])

    def shows(self, host, domain, begin_ns, end_ns):
        """Whether the report sees every event of that time."""
        return begin_ns >= self.from_ns and self.is_whole(host, domain, begin_ns,
                                                          min(end_ns, self.to_ns))

    def may_have_execed(self, process):
        """Only the helper's events tell an exec from a new process with the same id."""
        if process.successor or seen(process.exit_event):
            return bool(process.successor)
        heirs = [other for other in process.host.processes if other is not process and
                 (other.vpid, other.pid_ns) == (process.vpid, process.pid_ns) and
                 other.started > process.started]
        return bool(heirs) and not (self.plan.process_events and process.marks[-1].seen and
                                    not process.host.losses["user"])

    def wants(self, process):
        return self.pids is None or process.pid in self.pids

    def _write_lives(self, host, folder):
        lines = ["weft-lives 1", f"clock {host.clock_offset_ns} {host.boot_id} {host.name}"]
        lines += [f"pause {begin_ns + host.uptime_ns} {end_ns + host.uptime_ns}"
                  for begin_ns, end_ns in host.pauses]
        polls = [self.random.randrange(self.plan.stop_ns) for _ in range(3)] + [self.plan.stop_ns]
        for thread in host.threads:
            process = thread.process
            first_ns = max(thread.born_ns, self.plan.start_ns + 1)
            exit_ns = thread.exit_event.ns if thread.exit_event else NEVER
            last_ns = max((time for time in polls if time < exit_ns), default=0)
            if process.traced and first_ns < last_ns:
                thread.life_ns = last_ns
                lines.append(f"thread {thread.vtid} {process.vpid} {process.pid_ns} "
                             f"{first_ns + host.uptime_ns} {last_ns + host.uptime_ns} "
                             f"{thread.name_at(last_ns)}")
        (folder / ".lives").write_text("\n".join(lines) + "\n")

    def _write_gaps(self, host, folder):
        events = [Event(begin_ns, GAP, (domain, -1, EPOCH_NS + begin_ns, EPOCH_NS + end_ns,
                                        "daemon_killed", "events", "The daemon was killed."),
                        (), 0, None) for begin_ns, end_ns, domain in sorted(host.gaps)]
        trace = Trace(folder / "gaps", host, "gaps", "", self.random.getrandbits(128))
        trace.write_stream("gaps", 0, [(events[0].ns, events[-1].ns, events, 0)])
        trace.write_metadata(True)

    def write(self, top):
        plan = self.plan
        user = "i32:vpid i32:vtid comm:procname x64:ip" * plan.contexts
        user += " u64:pid_ns" * plan.ns_context + " u64:perf_thread_instructions" * plan.counter
        kernel = "i32:pid i32:tid comm:procname" * plan.kernel_contexts
        kernel += " u8:interrupt" * plan.interrupt_context
        layouts = {"user": ("ust/uid/0/64-bit", "ust", user),
                   "kernel": ("kernel", "kernel", kernel)}
        for host in self.hosts:
            folder = top / f"machine{host.number}"
            folder.mkdir(parents=True)
            for domain, (path, word, contexts) in layouts.items():
                trace = Trace(folder / path, host, word, contexts, self.random.getrandbits(128))
                for stream in host.streams[domain]:
                    trace.write_stream(stream.name, stream.cpu,
                                       stream.packets(plan.start_ns, self.stop_ns))
                trace.write_metadata(plan.weft)
            if host.gaps and any(host.streams.values()):
                self._write_gaps(host, folder)
            if plan.lives and any(host.streams.values()):
                self._write_lives(host, folder)
