# SPDX-License-Identifier: MIT
"""What happened in a world. The simulation fills these records in, and the judges read them.

Times are nanoseconds since the world began. No two events have the same time.
"""

from collections import namedtuple

NEVER = 1 << 62
FIRST_NS = 4026531836


class Event:
    """Something that a probe could record. It is `seen` if the report is given it to read."""

    __slots__ = ("ns", "type", "values", "contexts", "cpu", "thread", "stored", "seen")

    def __init__(self, ns, kind, values, contexts, cpu, thread):
        self.ns, self.type, self.values, self.contexts = ns, kind, values, contexts
        self.cpu, self.thread = cpu, thread
        self.stored = self.seen = False


def seen(event):
    return event is not None and event.seen


class Process:
    """One program in one process. An exec makes a new one, with the same ids."""

    def __init__(self, host, pid, vpid, pid_ns, traced=True):
        self.host, self.pid, self.vpid, self.pid_ns, self.traced = host, pid, vpid, pid_ns, traced
        self.threads = []
        self.events = []  # those that its probes fired
        self.parent = None  # if a traced process forked it
        self.successor = None  # the program that it went on as
        self.exec_event = None  # of the kernel's, if it began with an exec of a traced program
        self.marks = []  # the events that show that it is a new program
        self.exit_event = None
        self.started = 0
        self.dying = False
        self.ended_ns = NEVER
        host.processes.append(self)

    def living(self):
        return [thread for thread in self.threads if thread.gone_ns == NEVER]


class Thread:
    def __init__(self, process, tid, vtid, name):
        self.host, self.process, self.tid, self.vtid = process.host, process, tid, vtid
        self.names, self.named_ns = [name], [0]
        self.sightings = []  # (event, the name that the event gives the thread)
        self.stretches = []
        self.switches = []
        self.moves = []  # from one run queue to another
        self.faults = []
        self.instructions = 0
        self.born_ns = self.host.now
        self.creator = None
        self.priority = 20  # as LTTng has it: the least is the highest, and 20 is a nice of 0
        self.priorities = []  # (since when, priority)
        self.exit_event = None
        self.gone_ns = NEVER
        self.life_ns = 0  # the last time that the file of lives has for it
        process.threads.append(self)
        self.host.threads.append(self)

    def rename(self, name):
        self.names.append(name)
        self.named_ns.append(self.host.now)

    def name_at(self, time_ns):
        return self.names[sum(named_ns <= time_ns for named_ns in self.named_ns) - 1]

    def set_priority(self, priority):
        self.priority = priority
        self.priorities.append((self.host.now, priority))

    def priority_at(self, time_ns):
        return next((priority for since_ns, priority in reversed(self.priorities)
                     if since_ns <= time_ns), 20)

    def __repr__(self):
        return f"{self.host.name}/{self.names[-1]}/{self.tid}"


# From `ns` on, a thread did one thing. The events from `shown_ns` on are enough to tell what.
# `state` is running, interrupted, preempted, waking, woken, blocked or gone.
Stretch = namedtuple("Stretch", "ns state cpu call rival interrupt sleep shown_ns")


class Sleep:
    waker = None  # a thread, "timer" or "interrupt"
    wake_event = None

    def __repr__(self):
        return f"<woken by {self.waker}>"


class Span:
    """`kind` is block, task, pair, hop, keyed, function, fiber, python or coroutine."""

    def __init__(self, kind, name, thread, begin):
        self.kind, self.name, self.thread, self.begin = kind, name, thread, begin
        self.process = thread.process
        self.end = None
        self.events = [begin]
        self.identity = 0
        self.parent = None
        self.children = []
        self.self_ns = 0
        self.stacked_ns = 0  # how long it was on its thread's stack
        self.left_ns = NEVER  # when a jump or an exec left it
        self.left_proof = None  # the first event that shows that
        # It seems to be inside a call that a jump has left, and so to have been left with it.
        self.over_left_call = False
        # Its exit says only that its frame lay below some place, as that of a left call does.
        self.has_vague_exit = False
        self.inherited = False  # it is a forked child's copy
        self.twin = None  # a call that a jump left within it, and whose exit would look the same

    def finish(self, end):
        self.end = end
        self.events.append(end)

    def ancestors(self):
        span = self.parent
        while span:
            yield span
            span = span.parent

    def __repr__(self):
        return (f"<{self.kind} {self.name} in {self.thread}, {self.begin.ns} to "
                f"{self.end and self.end.ns}>")


class Hold:
    def __init__(self, thread, site, taken, shared):
        self.thread, self.site, self.taken, self.shared = thread, site, taken, shared
        self.process = thread.process
        self.released = None
        self.inherited = False

    @property
    def until_ns(self):
        return self.released.ns if self.released else NEVER


class Wait:
    """A call that takes a lock, or waits for a condition."""

    def __init__(self, thread, lock, address, begin):
        self.thread, self.process = thread, thread.process
        self.lock, self.address, self.begin = lock, address, begin
        self.end = None
        self.obstacles = []  # the holds that stood in its way at first
        self.shared = self.on_condition = self.is_timed = False

    def __repr__(self):
        return (f"<wait of {self.thread} for {self.address:#x}, {self.begin.ns} to "
                f"{self.end and self.end.ns}>")


class Block:
    def __init__(self, process, site, size, made):
        self.process, self.site, self.size, self.made = process, site, size, made
        self.freed = None
        self.frees_in_children = []  # (process, event)


# A system call, or the time from a wake-up until the thread runs.
Interval = namedtuple("Interval", "name thread begin end")
