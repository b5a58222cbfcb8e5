# SPDX-License-Identifier: MIT
"""What the judges share: the list of complaints, the tally, and how threads and figures compare."""

import itertools
import math
from collections import Counter

from truth import FIRST_NS, NEVER

FIGURES = ("min", "median", "p99", "max", "mean", "total")
MAX_SUBSETS = 3000


class Verdict:
    def __init__(self, world):
        self.world, self.plan = world, world.plan
        self.complaints = []
        self.tally = Counter()

    def complain(self, kind, text, *subjects):
        self.complaints.append(f"{kind}: {text}: " + ", ".join(map(str, subjects)))
        return False

    def known(self, kind, is_true, *subjects):
        """The report gives a figure."""
        self.tally[kind, "known"] += 1
        return is_true or self.complain(kind, "untrue", *subjects)

    def unknown(self, kind, is_knowable, *subjects):
        """The report gives none."""
        self.tally[kind, "unknown"] += 1
        return not is_knowable or self.complain(kind, "the trace shows it", *subjects)

    def undecidable(self, kind):
        """Another world, with another truth, would have left the same trace."""
        self.tally[kind, "undecidable"] += 1

    def is_thread(self, shown, thread):
        process = thread.process
        if "host" in shown and shown["host"] != thread.host.name:
            return False
        ids = shown["tid"], shown.get("pid")
        return any(ids in ((tid, pid), (tid, None), (tid, -1)) for tid, pid in
                   ((thread.tid, process.pid), (thread.vtid, process.vpid)))

    def thread(self, kind, shown, thread, *subjects):
        """Judges a thread that the report names."""
        if not self.known(kind, self.is_thread(shown, thread), shown, thread, *subjects):
            return
        hosts = [host for host in self.world.hosts
                 if any(event.seen for event in host.user_events + host.kernel_events)]
        if len(hosts) > 1 and "host" not in shown:
            self.unknown("thread's host", True, shown)
        names = [name for event, name in thread.sightings if event.seen]
        sure = (names and not any(thread.host.losses.values()) and
                (self.plan.contexts or thread.process.pid_ns == FIRST_NS) and
                (self.is_matched(thread) or not self.plan.kernel))
        if shown.get("name") in (None, "", "?"):
            self.unknown("thread's name", sure, shown, thread)
            return
        has_execed = any(thread in process.threads and process.successor
                         for process in thread.host.processes)
        first = max(map(thread.names.index, names)) if sure and not has_execed else 0
        self.known("thread's name", shown["name"] in thread.names[first:], shown, thread.names)

    def may_be_inside(self, thread):
        """Whether it is in a pid namespace, or a lost change of name could make it seem so."""
        return thread.process.pid_ns != FIRST_NS or bool(
            not self.plan.ns_context and len(thread.names) > 1 and thread.host.losses["kernel"])

    def is_matched(self, thread):
        """Whether the trace is sure to show which of the kernel's threads this is."""
        return not self.may_be_inside(thread) or self.world.shows(
            thread.host, "kernel", thread.born_ns, NEVER)

    def last_alive_ns(self, thread, process):
        """The time past which no open span or wait of a thread can truly last."""
        is_shown = thread.switches and thread.switches[-1].seen and self.is_matched(thread)
        return min(thread.gone_ns if is_shown else NEVER, process.ended_ns, self.world.stop_ns)

    def shown_alive_ns(self, subject):
        """The time until which the trace shows that an open span or wait lasted."""
        thread, process, times = subject.thread, subject.process, [subject.begin.ns]
        if self.plan.contexts:
            times += [event.ns for event in process.events if event.seen]
            # A poll that missed the thread shows that it had ended.
            if any(other.life_ns > max(thread.life_ns, subject.begin.ns)
                   for other in process.threads):
                del times[1:]
            if not process.successor:
                times.append(min(thread.life_ns, self.world.to_ns))
        if process.pid_ns == FIRST_NS and not thread.host.losses["kernel"]:
            times += [event.ns for event in thread.switches if event.seen]
        return min(max(times), thread.exit_event.ns if thread.exit_event else NEVER,
                   process.ended_ns)

    def figures(self, kind, row, finished, bounds=(), total_ns=None, may_bound=False):
        """Judges a row's figures, given the durations that it counts and the lower bounds."""
        durations = sorted(finished) + sorted(bounds)
        if not durations:
            self.unknown(kind, False)
            if row["count"] or any(row[name + "_ns"] is not None for name in FIGURES):
                self.complain(kind, "figures of nothing", row)
            return
        wanted, flagged = summarize(durations), set()
        for name, rank in ranks(len(durations)).items():
            if rank >= len(finished):
                flagged.add(name)
        if bounds:
            flagged |= {"mean", "total"}
        if total_ns is not None:
            wanted["total"] = total_ns
        if may_bound and "total" in row.get("at_least", ()):
            flagged.add("total")
            wanted["total"] = min(max(row["total_ns"], wanted["max"]), wanted["total"])
        self.known(kind, row["count"] == len(durations), "count", len(durations), row)
        for name in FIGURES:
            slack = 1 if name == "mean" else 0
            shown = row[name + "_ns"]
            self.known(kind, shown is not None and abs(shown - wanted[name]) <= slack, name,
                       wanted[name], row)
        self.known("lower bound's mark", set(row.get("at_least", ())) - {"self"} == flagged,
                   flagged, row)

    def choose(self, kind, row, certain, possible):
        """Judges figures that must count the `certain` durations, and may count the `possible`."""
        extra = row["count"] - len(certain)
        if extra < 0:
            return self.unknown(kind, True, sorted(certain), row)
        if extra > len(possible):
            return self.complain(kind, "counts too many", sorted(certain), sorted(possible), row)
        if math.comb(len(possible), extra) > MAX_SUBSETS:
            ordered, rest_ns = sorted(possible), row["total_ns"] - sum(certain)
            return self.known(kind, sum(ordered[:extra]) <= rest_ns <= sum(ordered[-extra:]) and
                              all(row[name + "_ns"] in certain + possible for name in ranks(1)),
                              row)
        rest_ns = row["total_ns"] - sum(certain)
        chosen = [list(subset) for subset in itertools.combinations(possible, extra)
                  if sum(subset) == rest_ns]
        if not chosen:
            return self.complain(kind, "untrue total", sorted(certain), sorted(possible), row)
        best = max(chosen, key=lambda subset: sum(row[name + "_ns"] == value for name, value in
                                                  summarize(sorted(certain + subset)).items()))
        for _ in range(len(possible) - extra):
            self.unknown(kind, False)
        return self.figures(kind, row, certain + best)


def ranks(count):
    return {"min": 0, "median": (count + 1) // 2 - 1, "p99": (99 * count + 99) // 100 - 1,
            "max": count - 1}


def summarize(durations):
    figures = {name: durations[rank] for name, rank in ranks(len(durations)).items()}
    return {**figures, "total": sum(durations), "mean": sum(durations) // len(durations)}
