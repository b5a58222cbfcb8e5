# SPDX-License-Identifier: MIT
"""Judges the threads that a slow span waited for, its inversions, and the lives of threads.

A waiter's timeline has been judged before its links, so it says when the waiter truly waited for
whom. Each link is held against that, and its own timeline against what its thread truly did.
"""

from judge_causes import CauseJudge, judge_timeline
from truth import NEVER, seen

WAITS = ("blocked", "lock", "unborn")
ON_STACK = ("block", "pair", "function", "python", "coroutine", "fiber")

# The report follows whatever explains a twentieth of a slow span.
TELLING_SHARE = 0.051


def pieces(item, test):
    return [(offset_ns, offset_ns + ns) for offset_ns, ns, _, index in item["timeline"]
            if test(item["causes"][index])]


def overlap_ns(periods, begin_ns, end_ns):
    return sum(max(min(end_ns, last_ns) - max(begin_ns, first_ns), 0)
               for first_ns, last_ns in periods)


def priority_of(party):
    if party.get("deadline"):
        return -101
    return party["nice"] + 20 if "nice" in party else -1 - party["real_time"]


class ChainJudge:
    def __init__(self, verdict, root, begin_ns):
        self.verdict, self.world, self.plan = verdict, verdict.world, verdict.plan
        self.root, self.begin_ns = root, begin_ns
        self.unjudged = list(root["inversions"])
        self.is_whole = True  # each link could be judged

    def find_thread(self, shown, host):
        """Threads may have had the same ids, one after another or in two namespaces."""
        threads = [thread for thread in host.threads if self.verdict.is_thread(shown, thread)]
        return threads[0] if len(threads) == 1 else None

    def true_span(self, shown, thread):
        begin_ns = shown["at_ns"] + self.world.first_ns
        return next((span for span in self.world.spans if span.thread is thread and
                     span.begin.ns == begin_ns and span.kind in ON_STACK), None)

    def judge_spans(self, link, thread):
        verdict, periods = self.verdict, pieces(link, lambda cause: True)
        cited = []
        for shown in link["spans"]:
            span = self.true_span(shown, thread)
            cited.append(span)
            first_ns = shown["at_ns"] + self.world.first_ns - self.begin_ns
            if not span and shown.get("at_least"):
                verdict.undecidable("link's span")  # it began before the trace
                continue
            if span and span.kind == "function" and self.plan.jumps and not self.plan.weft:
                verdict.undecidable("link's span")  # its exit may be that of a call inside it
                continue
            verdict.known("link's span", span is not None and
                          (shown.get("at_least") or span.end and
                           span.end.ns - span.begin.ns == shown["duration_ns"]) and
                          shown["overlap_ns"] ==
                          overlap_ns(periods, first_ns, first_ns + shown["duration_ns"]),
                          shown, span, thread)
        own = [span for span in self.world.spans if span.thread is thread and not span.inherited]
        if "last_span" in link and periods:
            span = self.true_span(link["last_span"], thread)
            verdict.known("link's last span", span is not None and any(
                span.end.ns <= self.begin_ns + first_ns and not any(
                    other.kind == "block" and seen(other.end) and other.end.thread is thread and
                    span.end.ns < other.end.ns <= self.begin_ns + first_ns for other in own)
                for first_ns, _ in periods), link["last_span"], span)
        if len(cited) == 4 or any(thread.host.losses.values()) or self.plan.jumps or \
                self.plan.execs or not self.plan.contexts or not verdict.is_matched(thread):
            return
        for span in own:
            if span.kind == "block" and seen(span.begin) and seen(span.end) and \
                    span not in cited and len(own) < 100 and len(cited) < 3:
                verdict.unknown("link's span", overlap_ns(
                    periods, span.begin.ns - self.begin_ns, span.end.ns - self.begin_ns) >
                    link["duration_ns"] / 9, span, link["spans"])

    def inverted_ns(self, thread, periods, priority, rival=None):
        """How long the thread was ready, while it and the one on its CPU were below `priority`."""
        judge, total_ns = CauseJudge(self.verdict, thread, self.begin_ns, None), 0
        for first_ns, last_ns in ((self.begin_ns + a, self.begin_ns + b) for a, b in periods):
            for stretch, until_ns in judge.stretches(first_ns, last_ns):
                begin_ns, end_ns = max(first_ns, stretch.ns), min(last_ns, until_ns)
                other = stretch.rival
                if stretch.state == "waking":
                    total_ns += (end_ns - begin_ns) * bool(rival)
                elif other and other.tid and (not rival or self.verdict.is_thread(rival, other)):
                    total_ns += (end_ns - begin_ns) * (
                        min(thread.priority_at(end_ns - 1), other.priority_at(end_ns - 1)) >
                        priority)
        return total_ns

    def judge_inversions(self, link, thread, path, share):
        verdict, periods = self.verdict, pieces(link, lambda cause: True)
        named = [item for item in self.root["inversions"]
                 if item["ready"]["thread"] == link["thread"]]
        for item in named:
            priority = priority_of(item["waiter"])
            if item in self.unjudged and item["duration_ns"] <= self.inverted_ns(
                    thread, periods, priority, item["running"]["thread"]) and any(
                    verdict.is_thread(item["waiter"]["thread"], waiter) and
                    priority in (known for _, known in waiter.priorities) for waiter in path):
                self.unjudged.remove(item)
                verdict.known("inversion", priority < priority_of(item["running"]) and
                              priority_of(item["ready"]) in
                              (known for _, known in thread.priorities), item)
        is_plain = (self.plan.kernel and not self.plan.tracked_only and not self.plan.start_ns and
                    not self.plan.cut_begin and not self.plan.cut_end and
                    len(thread.priorities) == len(path[0].priorities) == 1 and
                    not any(thread.host.losses.values()))
        if not named and is_plain and link["duration_ns"]:
            queued = pieces(link, lambda cause: cause["kind"] in ("preempted", "woken") and
                            "by" in cause)
            verdict.unknown("inversion", share * self.inverted_ns(
                thread, queued, path[0].priority) / link["duration_ns"] > 2 * TELLING_SHARE and
                all(cause["kind"] != "unknown" for cause in self.root["causes"]), link)

    def judge_link(self, waiter, link, path, share):
        verdict = self.verdict
        waits = pieces(waiter, lambda cause: cause["kind"] in WAITS and
                       cause.get("by") == link["thread"])
        thread = waits and self.find_thread(link["thread"], path[0].host)
        # After a loss, the report may know one thread as two.
        is_split = path[0].host.losses["kernel"] and link["waited_ns"] < overlap_ns(waits, 0, NEVER)
        if waits and (is_split or not thread):
            verdict.undecidable("link")
            self.is_whole = False
            return
        if not verdict.known("link", link["waited_ns"] == overlap_ns(waits, 0, NEVER) > 0, link):
            return
        if link.get("end") == "cycle":
            verdict.known("cycle", thread in path, link, path)
            return
        if link.get("end"):
            verdict.known("unwatched thread", self.plan.weft and not thread.process.traced or
                          not any(event.seen and event.thread is thread
                                  for event in thread.host.user_events), link)
            return
        own = pieces(link, lambda cause: True)
        verdict.known("link's time", waiter["blended"] or
                      all(overlap_ns(waits, a, b) == b - a for a, b in own), link, waits)
        if link["duration_ns"] < link["waited_ns"]:
            verdict.unknown("link's time", len(thread.stretches) < 100 and self.plan.kernel and
                            not waiter["blended"] and thread.gone_ns == NEVER and
                            seen(thread.switches[-1]) and verdict.is_matched(thread) and
                            thread.switches[-1].ns > self.begin_ns + waits[-1][1] and
                            not any(thread.host.losses.values()), link)
        judge_timeline(verdict, link, thread, self.begin_ns, None,
                       self.begin_ns + self.root["duration_ns"])
        share *= link["waited_ns"] / waiter["duration_ns"]
        self.judge_spans(link, thread)
        self.judge_inversions(link, thread, path, share)
        self.judge_links(link, path + [thread], share)

    def judge_links(self, waiter, path, share):
        followed = [link["thread"] for link in waiter["waited_for"]]
        for cause in waiter["causes"]:
            if cause["kind"] in WAITS and cause.get("by") and cause["by"] not in followed:
                # A late start is followed from the start before it.
                self.verdict.unknown("link", "fields" in self.root and not waiter["blended"] and
                                     share * cause["duration_ns"] / waiter["duration_ns"] >
                                     TELLING_SHARE, cause)
        for link in waiter["waited_for"]:
            self.judge_link(waiter, link, path, share)


def judge_causes(verdict, item, thread, begin_ns, span):
    judge_timeline(verdict, item, thread, begin_ns, span)
    judge = ChainJudge(verdict, item, begin_ns)
    judge.judge_links(item, [thread], 1)
    if judge.unjudged and judge.is_whole:
        verdict.complain("inversion", "untrue", judge.unjudged)


def judge_lives(verdict, report):
    """With no spans, the report explains the lives of threads."""
    world = verdict.world
    for item in report["lives"]:
        begin_ns = item["at_ns"] + world.first_ns
        threads = [thread for host in world.hosts for thread in host.threads
                   if verdict.is_thread(item["thread"], thread) and thread.born_ns <= begin_ns and
                   begin_ns + item["duration_ns"] <=
                   verdict.last_alive_ns(thread, thread.process)]
        if verdict.known("thread's life", bool(threads), item["thread"], begin_ns,
                         item["duration_ns"]) and len(threads) == 1 and threads[0].process.traced:
            judge_causes(verdict, item, threads[0], begin_ns, None)
    for crew in report["threads"]:
        lives = [item for item in report["lives"] if item["thread"] in crew["members"]]
        if len(lives) == crew["count"] == len(crew["members"]):
            verdict.known("crew", all(
                crew[key + "_ns"] == sum(cause["duration_ns"] for item in lives
                                         for cause in item["causes"] if cause["kind"] in kinds)
                for key, kinds in (("running", ("running", "faulting", "interrupted")),
                                   ("runnable", ("preempted", "woken")),
                                   ("blocked", ("blocked", "lock")))), crew)
        else:
            verdict.unknown("crew", len(lives) < crew["count"], crew)
