# SPDX-License-Identifier: MIT
"""Judges the tables of events, losses, system calls, wake-ups and blocks never freed."""

import itertools
from collections import Counter, defaultdict

from truth import FIRST_NS, NEVER, Interval, seen


def judge_events(verdict, report):
    world = verdict.world
    shown = {row["name"]: row["count"] for row in report["events"]}
    counts = Counter(event.type.name for event in world.stored if event.seen and
                     (world.pids is None or (event.thread and world.wants(event.thread.process))))
    for name in set(counts) | set(shown):
        # Which process a kernel event or a dump belongs to is a matter of taste.
        if world.pids is None or (":" in name and "statedump" not in name):
            verdict.known("count of events", shown.get(name, 0) == counts[name], name, counts[name],
                          shown.get(name))
    if not verdict.plan.cut_begin and not verdict.plan.cut_end:
        verdict.known("count of losses", report["trace"]["lost_events"] == world.nr_lost ==
                      sum(row["events"] for row in report["losses"]), world.nr_lost,
                      report["losses"])


def sort_out(world, intervals, is_promised):
    """Returns the durations that the report must count, and those that it may."""
    certain, possible = [], []
    for interval in intervals:
        if seen(interval.begin) and seen(interval.end) and world.wants(interval.thread.process):
            is_sure = is_promised(interval) and world.is_whole(
                interval.thread.host, "kernel", interval.begin.ns, interval.end.ns)
            (certain if is_sure else possible).append(interval.end.ns - interval.begin.ns)
    return certain, possible


def judge_syscalls(verdict, report):
    world, calls = verdict.world, defaultdict(list)

    def has_thread(call):
        """With no contexts, only the latest switch says who made a call."""
        switch_ns = max(event.ns for event in call.thread.switches if event.ns < call.begin.ns)
        return (verdict.plan.kernel_contexts or
                world.shows(call.thread.host, "kernel", switch_ns, call.end.ns)) and \
            (world.pids is None or verdict.plan.kernel_contexts)

    for host in world.hosts:
        for call in host.syscalls:
            calls[call.name].append(call)
    rows = {row["name"]: row for row in report["syscalls"]}
    for name in set(calls) | set(rows):
        certain, possible = sort_out(world, calls[name], has_thread)
        if name not in rows:
            for _ in certain + possible:
                verdict.unknown("system call's figure", certain, name)
            continue
        row = rows[name]
        verdict.choose("system call's figure", row, certain, possible)
        begin_ns = row["max_at_ns"] + world.first_ns
        longest = [call for call in calls[name]
                   if (call.begin.ns, call.end.ns) == (begin_ns, begin_ns + row["max_ns"])]
        if verdict.known("system call's figure", bool(longest), row):
            verdict.thread("system call's thread", row["max_thread"], longest[0].thread)


def judge_wakeups(verdict, report):
    world, wakeups = verdict.world, defaultdict(list)

    def is_promised(wakeup):
        """The trace shows that a traced thread went to sleep, and was woken."""
        thread = wakeup.thread
        slept = [event for event in thread.switches if event.ns < wakeup.begin.ns]
        return (slept and world.shows(thread.host, "kernel", slept[-1].ns, wakeup.end.ns) and
                verdict.plan.contexts and thread.process.pid_ns == FIRST_NS and
                any(event.seen and event.thread is thread and "statedump" not in event.type.name
                    for event in thread.process.events))

    for host in world.hosts:
        # The latency counts from sched_waking, or if the trace lacks that, from sched_wakeup.
        for thread, events, switch in host.wakeups:
            begin = next(filter(seen, events), events[0])
            wakeups[thread].append(Interval(None, thread, begin, switch))
    for row in report["wakeups"]:
        threads = [thread for thread in wakeups if verdict.is_thread(row["thread"], thread) and
                   any(one.end.ns - one.begin.ns == row["max_ns"] for one in wakeups[thread])]
        # Threads of other namespaces, and of other times, may have the same ids.
        threads.sort(key=lambda thread: row["thread"]["name"] not in thread.names)
        if verdict.known("wake-up's figure", bool(threads), row):
            verdict.thread("wake-up's thread", row["thread"], threads[0])
            if "pid" not in row["thread"] and not world.wants(threads[0].process):
                verdict.undecidable("wake-up's figure")  # --pid has its id, and it may be a process
                continue
            verdict.choose("wake-up's figure", row,
                           *sort_out(world, wakeups.pop(threads[0]), is_promised))
    for thread, intervals in wakeups.items():
        certain, possible = sort_out(world, intervals, is_promised)
        if certain or possible:
            verdict.unknown("wake-up's figure", certain, thread)


def fate_of(world, block):
    """Returns "freed" or "leaked", and whether the trace shows that."""
    process = block.process
    is_whole = world.shows(process.host, "user", block.made.ns, NEVER)
    if block.freed and block.freed.ns <= world.to_ns:
        return "freed", block.freed.seen and is_whole
    if process.successor and process.ended_ns <= world.to_ns:
        is_seen = any(map(seen, process.successor.marks))
        # An exec differs from a reuse of the id only if the trace has the first program's start.
        return ("freed" if is_seen or not is_whole else "either",
                is_seen and is_whole and process.marks[-1].seen)
    frees = [(child, event) for child, event in block.frees_in_children if event.ns <= world.to_ns]
    # A child's first event comes some time after the fork, so its copy may seem to be of this.
    if not seen(process.exit_event) and any(
            child.parent is process and child.threads[0].born_ns < block.made.ns and
            not (child.events and child.events[0].ns < block.made.ns)
            for child in process.host.processes):
        return "either", False
    if not frees or seen(process.exit_event):
        return "leaked", is_whole and not world.may_have_execed(process)
    if process.ended_ns < min(event.ns for _, event in frees) and not process.exit_event and \
            world.plan.process_events and is_whole and world.pids is None:
        return "freed", True
    # A parent that is silent may have died, or may live on.
    return "either", False


def is_sum_of(count, size, blocks):
    if not 0 <= count <= len(blocks):
        return False
    sizes = sorted(block.size for block in blocks)
    if len(sizes) > 14:
        return sum(sizes[:count]) <= size <= sum(sizes[len(sizes) - count:])
    return any(sum(subset) == size for subset in itertools.combinations(sizes, count))


def judge_blocks(verdict, report):
    world, sites = verdict.world, defaultdict(lambda: defaultdict(list))
    for block in world.blocks:
        if block.made.seen and world.wants(block.process):
            sites[hex(block.site)][fate_of(world, block)].append(block)
    rows = defaultdict(Counter)
    for row in report["unfreed"]:
        rows[row["site"]].update({key: value for key, value in row.items() if key != "site"})
    for site in set(sites) | set(rows):
        row, fates = rows[site], sites[site]
        leaked, hidden = fates["leaked", True], fates["leaked", False]
        either = fates["either", False]
        count, size = row["count"] - len(leaked), row["bytes"] - sum(one.size for one in leaked)
        subjects = (site, dict(row), {fate: [(block.made.ns, block.size) for block in blocks]
                                      for fate, blocks in fates.items()})
        verdict.known("unfreed block", is_sum_of(count, size, hidden + either), *subjects)
        # Each leak is counted somewhere, and a block that the trace shows to be freed is not.
        verdict.known("unfreed block", is_sum_of(
            count + row["unsure_count"] - len(hidden),
            size + row["unsure_bytes"] - sum(block.size for block in hidden),
            either + fates["freed", False]), *subjects)
        for _ in range(row["unsure_count"]):
            verdict.unknown("unfreed block", False)
