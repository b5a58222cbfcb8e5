# SPDX-License-Identifier: MIT
"""Holds each stretch of a slow span's timeline against what its thread truly did then."""

import bisect
import re
from collections import Counter

from judge_locks import holders_at, is_holder, is_knowable, may_hide_reader, site_is
from truth import NEVER, Stretch, Thread, seen

UNBORN = Stretch(0, "gone", -1, None, None, None, None, -1)

# The kinds of cause that are true of each state. Between sched_waking and sched_wakeup, a thread
# is neither asleep nor runnable.
TRUE_KINDS = {"running": ("running",), "interrupted": ("interrupted",), "preempted": ("preempted",),
              "blocked": ("blocked", "lock"), "waking": ("blocked", "lock", "woken"),
              "woken": ("woken",), "gone": ()}


class CauseJudge:
    def __init__(self, verdict, thread, begin_ns, span):
        self.verdict, self.world, self.plan = verdict, verdict.world, verdict.plan
        self.thread, self.host, self.span = thread, thread.host, span
        self.times = [stretch.ns for stretch in thread.stretches]
        self.waits = [wait for wait in self.world.waits if wait.thread is thread]
        self.judged_threads = set()
        self.explained_ns = NEVER  # when the report explained it, if that is not its own span's end
        # Only the kernel's events show that a thread is the same one after an exec.
        self.is_one = sum(thread in process.threads for process in self.host.processes) == 1
        # The report keeps little of a thread's past until the thread has shown that it is traced.
        self.first_ns = next((event.ns for event in self.host.user_events
                              if event.thread is thread and event.seen), NEVER)
        # Which of the kernel's threads is the span's may show only by the CPU that it ran on.
        self.matched_ns = NEVER
        may_be_inside = verdict.may_be_inside(thread)
        if may_be_inside or not self.plan.contexts:
            event_ns = span.begin.ns if span and seen(span.begin) and span.thread is thread else -1
            if may_be_inside:
                event_ns = self.first_ns
            self.matched_ns = max((event.ns for event in thread.switches if event.ns < event_ns),
                                  default=-1)

    def stretches(self, begin_ns, end_ns):
        """Yields each true stretch of that time, and when it ends."""
        for at in range(bisect.bisect_right(self.times, begin_ns) - 1, len(self.times)):
            stretch = self.thread.stretches[at] if at >= 0 else UNBORN
            until_ns = self.times[at + 1] if at + 1 < len(self.times) else NEVER
            if stretch.ns >= end_ns:
                break
            if until_ns > stretch.ns:
                yield stretch, until_ns

    def switched_ns(self, stretch):
        return max((event.ns for event in self.thread.switches if event.ns <= stretch.ns),
                   default=-1)

    def is_shown(self, stretch, until_ns):
        if self.plan.observed:
            return (stretch.state != "gone" and self.is_one and bool(self.thread.switches) and
                    stretch.ns >= self.thread.switches[0].ns and
                    self.world.shows(self.host, "user", self.switched_ns(stretch), until_ns))
        return (self.plan.kernel and stretch.state != "gone" and stretch.ns >= self.first_ns and
                self.world.shows(self.host, "kernel", min(stretch.shown_ns, self.matched_ns),
                                 until_ns))

    def moves_around(self, stretch):
        """Returns the moves of a thread during its wait for a CPU, and the switch that ended it."""
        switches = self.thread.switches
        first_ns = max((event.ns for event in switches if event.ns <= stretch.ns), default=0)
        switch = next((event for event in switches if event.ns > stretch.ns), None)
        if switch and switch.ns > self.explained_ns:
            switch = None
        return [event for event in self.thread.moves
                if first_ns < event.ns < (switch.ns if switch else NEVER)], switch

    def wait_at(self, begin_ns, end_ns):
        return next((wait for wait in self.waits if wait.begin.ns <= begin_ns and
                     (not wait.end or end_ns <= wait.end.ns)), None)

    def name(self, kind, cause, thread, *subjects):
        if (id(cause), thread) not in self.judged_threads:
            self.judged_threads.add((id(cause), thread))
            self.verdict.thread(kind, cause["by"], thread, *subjects)

    def judge_lock(self, cause, begin_ns, end_ns, subjects):
        verdict, wait = self.verdict, self.wait_at(begin_ns, end_ns)
        if not verdict.known("wait for a lock", wait is not None and bool(wait.obstacles) and
                             cause["what"] in wait.lock.names(), wait, *subjects):
            return
        if "by" not in cause:
            # As a lock passes on from a reader, one that the trace never showed may have it still.
            holds = holders_at(wait.lock, end_ns - 1)
            is_passing = holds and holds[0].until_ns < end_ns and may_hide_reader(self.world, wait)
            verdict.unknown("lock's holder", is_knowable(self.world, wait) and not is_passing, wait,
                            *subjects)
            return
        if wait.lock.is_split():
            verdict.undecidable("lock's holder")
            return
        changes = [time for hold in wait.lock.history for time in (hold.taken.ns, hold.until_ns)
                   if begin_ns < time < end_ns]
        for time in [begin_ns] + changes:
            holds = holders_at(wait.lock, time)
            named = [hold for hold in holds if is_holder(verdict, cause["by"], hold)]
            site = re.search(r"taken at (\S+)", cause.get("detail", ""))
            if verdict.known("lock's holder",
                             any(not site or site_is(site[1], hold) for hold in named), time,
                             [(hold.thread, hex(hold.site)) for hold in holds], *subjects):
                self.name("lock's holder", cause, named[0].thread if verdict.is_thread(
                    cause["by"], named[0].thread) else named[0].taken.thread)

    def judge_call(self, cause, stretch, is_shown, wait, subjects):
        what = cause.get("what")
        if what is None:
            if stretch.call:
                self.verdict.unknown("cause's call", is_shown and self.plan.syscalls, *subjects)
        elif what.startswith("pthread_"):
            self.verdict.known("cause's call", wait is not None and
                               wait.on_condition == ("cond" in what), *subjects)
        else:
            self.verdict.known("cause's call", what == stretch.call, *subjects)

    def judge_waker(self, cause, stretch, is_shown, subjects):
        verdict, waker, detail = self.verdict, stretch.sleep.waker, cause.get("detail", "")
        if self.plan.tracked_only and not self.plan.kernel_contexts and \
                isinstance(waker, Thread) and not waker.process.traced:
            # The trace has no switch from one untraced task to another.
            verdict.undecidable("waker")
        elif "by" in cause:
            if isinstance(waker, Thread):
                self.name("waker", cause, waker, *subjects)
            else:
                verdict.complain("waker", "no thread woke it", waker, *subjects)
        elif "timer" in detail and " or " not in detail:
            verdict.known("waker", waker == "timer", waker, *subjects)
        elif re.search("interrupt|irq", detail) and " or " not in detail:
            verdict.known("waker", waker in ("timer", "interrupt"), waker, *subjects)
        elif waker:
            verdict.unknown("waker", is_shown and seen(stretch.sleep.wake_event) and
                            stretch.sleep.wake_event.ns < self.explained_ns and
                            self.plan.interrupt_context and not self.host.losses["user"],
                            waker, *subjects)

    def judge_rival(self, cause, stretch, is_shown, subjects):
        if self.plan.tracked_only and not stretch.rival.process.traced:
            # The trace has no switch from one untraced task to another.
            self.verdict.undecidable("task in the way")
        elif " or others" in cause["text"]:
            self.verdict.unknown("task in the way", is_shown and not self.plan.tracked_only,
                                 *subjects)
        elif "idle" in cause["text"]:
            self.verdict.known("task in the way", stretch.rival.tid == 0, *subjects)
        elif "by" in cause:
            self.name("task in the way", cause, stretch.rival, *subjects)
        else:
            self.verdict.unknown("task in the way", is_shown, *subjects)

    def judge_observed(self, cause, cpu, stretch, wait, subjects):
        """The observer sees no wake-up, no interrupt, no move and no thread that is not traced."""
        verdict, kind, state = self.verdict, cause["kind"], stretch.state
        if kind in ("blocked", "lock"):
            verdict.known("observed: asleep", state in ("blocked", "waking", "woken") and
                          (kind == "lock" or cause["detail"] == "until it ran again"), *subjects)
        elif kind == "running":
            verdict.known("observed: running", state in ("running", "interrupted") and
                          cpu == stretch.cpu, *subjects)
        elif verdict.known("observed: preempted", kind == state == "preempted", *subjects):
            moves, switch = self.moves_around(stretch)
            if moves and (len(moves) > 1 or not seen(switch) or self.host.losses["user"]):
                verdict.undecidable("task in the way")
            elif "by" in cause:
                self.name("task in the way", cause, stretch.rival, *subjects)

    def judge_stretch(self, cause, cpu, stretch, is_shown, wait, subjects):
        verdict, kind, state = self.verdict, cause["kind"], stretch.state
        if kind == "unborn":
            if verdict.known("cause: unborn", stretch is UNBORN, *subjects) and "by" in cause:
                self.name("creator", cause, self.thread.creator, *subjects)
            return
        if kind == "faulting":
            kind, cause = "running", {**cause, "what": stretch.call}
        # Unless the trace shows the interrupt, all that it can say is that the thread had a CPU.
        if state == "interrupted" and kind == "running" and not (self.plan.interrupts and is_shown):
            state = "running"
        if kind == "unknown":
            verdict.unknown("cause: " + state, is_shown, *subjects)
            return
        if kind == "call" or (kind == "lock" and not is_shown):
            if kind == "call":
                self.judge_call(cause, stretch, is_shown, wait, subjects)
            verdict.unknown("cause: " + state, is_shown, *subjects)
            return
        if self.plan.observed:
            self.judge_observed(cause, cpu, stretch, wait, subjects)
            return
        if not verdict.known("cause: " + state, kind in TRUE_KINDS[state], *subjects):
            return
        if self.plan.tracked_only and state != "running":
            # A move that an untraced task made shows only in where the thread comes to run.
            moves, switch = self.moves_around(stretch)
            if not all(map(seen, moves)):
                if len(moves) > 1 or not seen(switch) or self.host.losses["kernel"]:
                    verdict.undecidable("task in the way")
                    return
                is_shown = False
        if cpu != -1 or (is_shown and state == "running"):
            verdict.known("cause's CPU", cpu == stretch.cpu or state == "waking", cpu, *subjects)
        if kind == "interrupted":
            verdict.known("interrupt", stretch.interrupt in cause["text"], *subjects)
        elif state in ("preempted", "woken"):
            self.judge_rival(cause, stretch, is_shown, subjects)
        elif kind in ("running", "blocked"):
            self.judge_call(cause, stretch, is_shown, wait, subjects)
        if kind == "blocked":
            self.judge_waker(cause, stretch, is_shown, subjects)

    def judge_blend(self, item, begin_ns):
        """The order is gone, but no kind of cause may have more time than it truly took."""
        true_ns = Counter()
        for offset_ns, duration_ns, _, _ in item["timeline"]:
            first_ns, last_ns = begin_ns + offset_ns, begin_ns + offset_ns + duration_ns
            for stretch, until_ns in self.stretches(first_ns, last_ns):
                true_ns[stretch.state] += min(until_ns, last_ns) - max(stretch.ns, first_ns)
        asleep = ("blocked", "waking") + ("woken",) * self.plan.observed
        for kind, states in (("running", ("running", "interrupted")), ("blocked", asleep),
                             ("preempted", ("preempted",)), ("woken", ("waking", "woken"))):
            self.verdict.known("blended time", sum(true_ns[state] for state in states) >= sum(
                cause["duration_ns"] for cause in item["causes"] if cause["kind"] == kind),
                kind, true_ns, self.thread, item["groups"])

    def judge_piece(self, cause, cpu, begin_ns, end_ns):
        subjects = (self.span, (begin_ns, end_ns), cause)
        if cause["kind"] == "lock":
            self.judge_lock(cause, begin_ns, end_ns, subjects)
        elif cause["kind"] == "faulting":
            faults = [event.ns for event in self.thread.faults]
            faults = faults[max(bisect.bisect_right(faults, begin_ns) - 1, 0):
                            bisect.bisect_left(faults, end_ns) + 1]
            self.verdict.known("cause: faulting", faults[0] <= begin_ns and end_ns <= faults[-1] and
                               all(b - a < 200_000 for a, b in zip(faults, faults[1:])), *subjects)
        for stretch, until_ns in self.stretches(begin_ns, end_ns):
            wait = self.wait_at(max(begin_ns, stretch.ns), min(end_ns, until_ns))
            is_shown = self.is_shown(stretch, until_ns)
            self.judge_stretch(cause, cpu, stretch, is_shown, wait, subjects + (stretch,))
            if cause["kind"] != "lock" and stretch.state == "blocked" and wait and \
                    wait.obstacles and (is_shown or not self.plan.kernel and self.is_one) and \
                    (wait.end.ns if wait.end else NEVER) <= self.explained_ns and \
                    (seen(wait.end) or
                     max(begin_ns, stretch.ns) < self.verdict.shown_alive_ns(wait)):
                self.verdict.unknown("wait for a lock", is_knowable(self.world, wait), wait,
                                     *subjects)


def judge_timeline(verdict, item, thread, begin_ns, span, explained_ns=NEVER):
    """That of a link, which was explained at some time, has holes between the waits."""
    causes, reached_ns = item["causes"], 0
    sums = [0] * len(causes)
    for offset_ns, duration_ns, _, index in item["timeline"]:
        if offset_ns < reached_ns or (offset_ns > reached_ns and explained_ns == NEVER):
            verdict.complain("timeline", "it has a hole", span, item["timeline"])
        reached_ns = offset_ns + duration_ns
        sums[index] += duration_ns
    verdict.known("timeline", sums == [cause["duration_ns"] for cause in causes] and
                  sum(sums) == item["duration_ns"], span, causes, item["timeline"])
    judge = CauseJudge(verdict, thread, begin_ns, span)
    if item["blended"]:
        verdict.unknown("timeline", len(thread.stretches) < 60, span)
        judge.judge_blend(item, begin_ns)
        return
    judge.explained_ns = explained_ns
    for offset_ns, duration_ns, cpu, index in item["timeline"]:
        if duration_ns:
            judge.judge_piece(causes[index], cpu, begin_ns + offset_ns,
                              begin_ns + offset_ns + duration_ns)
