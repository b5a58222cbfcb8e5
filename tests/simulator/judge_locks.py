# SPDX-License-Identifier: MIT
"""Judges `locks` and `deadlocks`."""

import itertools
from collections import defaultdict

from truth import NEVER, seen
from verdict import Verdict

LEAST_SELF_WAIT_NS = 1_000_000


def holders_at(lock, time_ns):
    """While a lock passes from one thread to the next, the wait is the doing of the first."""
    before = [hold for hold in lock.history if hold.taken.ns <= time_ns]
    return [hold for hold in before if time_ns < hold.until_ns] or \
        sorted(before, key=lambda hold: hold.until_ns)[-1:]


def is_holder(verdict, shown, hold):
    """A lock that a child has inherited may be put down to the thread that took it."""
    return verdict.is_thread(shown, hold.thread) or verdict.is_thread(shown, hold.taken.thread)


def site_is(text, hold):
    return text == hex(hold.site)


def end_ns(wait):
    return wait.end.ns if wait.end else NEVER


def longest_end_ns(verdict, wait):
    return min(verdict.last_alive_ns(wait.thread, wait.process), end_ns(wait))


def holds_during(wait):
    return [hold for hold in wait.lock.history
            if hold.taken.ns < end_ns(wait) and hold.until_ns > wait.begin.ns]


def is_knowable(world, wait):
    """Whether the trace has the wait, and how each thread in its way came by the lock."""
    holds, lock = holds_during(wait), wait.lock
    first_ns = min([wait.begin.ns] + [hold.taken.ns for hold in holds])
    if lock.inode:
        first_ns = min(first_ns, *(event.ns for event in lock.announcements.values()))
    # Nothing says whether a mutex is recursive, so only a long wait shows that it is not.
    if any(hold.thread is wait.thread for hold in wait.obstacles) and (
            seen(wait.end) or
            Verdict(world).shown_alive_ns(wait) - wait.begin.ns < LEAST_SELF_WAIT_NS):
        return False
    return (world.shows(wait.thread.host, "user", first_ns, end_ns(wait)) and
            not any(hold.inherited for hold in holds) and
            (seen(wait.end) or not world.may_have_execed(wait.process)) and
            # A thread that is killed takes its locks with it.
            all(hold.released or not hold.process.dying for hold in holds))


def may_hide_reader(world, wait):
    """Whether a reader left during the wait, and one that the trace never showed might remain."""
    def is_shown_since(event):
        return (seen(event) and event.ns < wait.begin.ns and
                world.shows(wait.thread.host, "user", event.ns, end_ns(wait)))

    process = wait.process
    if not any(hold.shared and hold.until_ns < end_ns(wait) for hold in holds_during(wait)):
        return False
    if not (wait.lock.inode or process.parent) and process.marks and \
            world.plan.contexts and is_shown_since(process.marks[0]):
        return False
    return not any(not hold.shared and is_shown_since(hold.taken) for hold in wait.lock.history)


def judge_row(verdict, row, waits):
    """Judges a row as that of the lock for which these were the contended waits."""
    world = verdict.world
    ended = [wait for wait in waits if seen(wait.begin) and seen(wait.end)]
    hung = [wait for wait in waits if seen(wait.begin) and not seen(wait.end)]
    durations = {wait: wait.end.ns - wait.begin.ns for wait in ended}
    certain = [durations[wait] for wait in ended if is_knowable(world, wait)]
    possible = [durations[wait] for wait in ended if not is_knowable(world, wait)]
    limits = {wait: longest_end_ns(verdict, wait) - wait.begin.ns for wait in hung}
    shown = {wait: verdict.shown_alive_ns(wait) - wait.begin.ns for wait in hung
             if is_knowable(world, wait)}

    nr_open = row.get("open", 0)
    if not verdict.known("open wait", len(shown) <= nr_open <= len(hung), hung, row):
        return
    if (row["max_ns"] or 0) < max(shown.values(), default=0):
        verdict.unknown("open wait", True, shown, row)
    if row.get("at_least"):
        verdict.known("open wait", row["max_ns"] <= max(limits.values(), default=-1) or
                      row["max_ns"] in durations.values(), limits, row)
        verdict.known("open wait", len(certain) < row["count"] <= len(ended) + nr_open and
                      sum(certain) <= row["total_ns"] <=
                      sum(durations.values()) + sum(limits.values()), durations, limits, row)
    elif row["count"] or certain:
        verdict.choose("lock's figure", row, certain, possible)
    if not row["count"]:
        return

    longest = [wait for wait in ended if durations[wait] == row["max_ns"]] + \
        [wait for wait in hung if "max" in row.get("at_least", ())]
    longest = [wait for wait in longest if verdict.is_thread(row["max_waiter"], wait.thread)]
    if not verdict.known("lock's waiter", bool(longest), waits, row):
        return
    # Threads of other namespaces, and of other times, may have the same ids.
    longest.sort(key=lambda wait: row["max_waiter"].get("name") not in wait.thread.names)
    verdict.thread("lock's waiter", row["max_waiter"], longest[0].thread)
    if not row.get("max_holder"):
        verdict.unknown("lock's holder", is_knowable(world, longest[0]) and
                        not may_hide_reader(world, longest[0]), longest, row)
        return
    if longest[0].lock.is_split():
        verdict.undecidable("lock's holder")
        return
    verdict.known("lock's holder", any(
        is_holder(verdict, row["max_holder"], hold) and
        (not row.get("max_taken_at") or site_is(row["max_taken_at"], hold))
        for wait in longest for hold in holds_during(wait)), longest, row)


def exec_is_hidden(process):
    """Whether neither the program nor a kernel event that names its thread shows the exec."""
    event, host = process.exec_event, process.host
    if seen(event) and (host.plan.kernel_contexts or
                        host.world.is_whole(host, "kernel", event.ns, event.ns)):
        return False
    return not any(mark.stored for mark in process.marks)


def apparent_lock(wait):
    """If a loss hides an exec, the new program's lock passes for the old one's."""
    process = wait.process
    for older in reversed(process.host.processes):
        if older.successor is process and exec_is_hidden(process):
            process = older
    return process.locks[wait.lock.rank]


def judge_locks(verdict, report):
    world, contended = verdict.world, defaultdict(list)
    for wait in world.waits:
        if wait.obstacles and world.wants(wait.process):
            # Nothing else can show that two addresses are one lock.
            announcement = wait.lock.announcements.get(wait.process)
            is_one = not announcement or announcement.stored
            contended[apparent_lock(wait), None if is_one else wait.process].append(wait)
    for row in report["locks"]:
        trials = []
        for key, waits in contended.items():
            if row["name"] in key[0].names():
                trials.append((Verdict(world), key))
                judge_row(trials[-1][0], row, waits)
        if not trials:
            verdict.complain("lock's figure", "no thread waited for it", row)
            continue
        best, key = min(trials, key=lambda trial: (len(trial[0].complaints) > 0,
                                                   -sum(trial[0].tally.values())))
        verdict.complaints += best.complaints
        verdict.tally += best.tally
        del contended[key]
    for wait in itertools.chain(*contended.values()):
        if seen(wait.begin):
            verdict.unknown("lock's figure", is_knowable(world, wait), wait)


def final_holds(world, wait):
    return [hold for hold in wait.lock.history if hold.taken.ns <= world.to_ns < hold.until_ns and
            not (wait.shared and hold.shared)]


def judge_cycle(verdict, deadlock, hung):
    """Returns the waits of a cycle that the report names."""
    world, members = verdict.world, deadlock["cycle"]

    def follows(wait, member, following):
        return verdict.is_thread(member["holder"], following.thread) and any(
            hold.thread is following.thread and
            (not member.get("taken_at") or site_is(member["taken_at"], hold))
            for hold in final_holds(world, wait))

    choices = [[wait for wait in hung if verdict.is_thread(member["thread"], wait.thread) and
                member["lock"] in wait.lock.names() and
                member.get("in_condition", False) == wait.on_condition] for member in members]
    for waits in itertools.product(*choices):
        if not all(any(follows(wait, member, other) for other in waits)
                   for wait, member in zip(waits, members)):
            continue
        at_ns, closed_ns = deadlock["at_ns"] + world.first_ns, max(w.begin.ns for w in waits)
        if at_ns == closed_ns and at_ns + deadlock["duration_ns"] <= min(
                longest_end_ns(verdict, wait) for wait in waits):
            verdict.known("deadlock", True)
            return waits
    verdict.complain("deadlock", "untrue", deadlock, choices)
    return ()


def judge_deadlocks(verdict, report):
    world = verdict.world
    hung = [wait for wait in world.waits
            if seen(wait.begin) and not seen(wait.end) and not wait.is_timed]
    named = set()
    for deadlock in report["deadlocks"]:
        named.update(judge_cycle(verdict, deadlock, hung))
    sure = {wait.thread: wait for wait in hung
            if is_knowable(world, wait) and world.wants(wait.process)}
    for wait in sure.values():
        reached, frontier = set(), [wait]
        while frontier:
            holders = {sure.get(hold.thread) for hold in final_holds(world, frontier.pop())}
            frontier += holders - reached - {None}
            reached |= holders - {None}
        if wait in reached and named.isdisjoint(reached):
            verdict.unknown("deadlock", True, wait)
