# SPDX-License-Identifier: MIT
"""Judges `spans`, `slowest`, `tree` and `periodic`.

The report lists every occurrence. Each is found among the true spans by its time, and the figures
of a row are then held against the true values of the spans that the report has listed.
"""

import re
import statistics
from collections import defaultdict, namedtuple

from judge_chains import judge_causes
from truth import NEVER, seen

ON_STACK = ("block", "pair", "function", "python", "coroutine")
NUMBERED = ("block", "task", "python", "coroutine")

Listed = namedtuple("Listed", "span begin_ns duration_ns open")


def family(name):
    """Returns the true name of the spans in a row.

    A function with no symbol has a numbered row for each process. A Python call whose first entry
    is missing has a row with no line.
    """
    return re.sub(r" #\d+$", "", name).replace(".py)", ".py:1)")


def path_of(span):
    """The span's place in the call tree. A child's trace does not have what it inherited."""
    names = [span.name]
    for outer in span.ancestors():
        if outer.inherited:
            break
        if outer.name != names[-1]:
            names.append(outer.name)
    return tuple(reversed(names))


def nodes_add(one, other):
    selves = [node["self_ns"] for node in (one, other) if node["count"]]
    total = {key: (one.get(key) or 0) + (other.get(key) or 0)
             for key in ("count", "total_ns", "unpaired", "at_least")}
    return {**total, "name": one["name"], "self_ns": None if None in selves else sum(selves)}


class SpanJudge:
    def __init__(self, verdict, report):
        self.verdict, self.report = verdict, report
        self.world, self.plan = verdict.world, verdict.plan
        self.spans = [span for span in self.world.spans if any(map(seen, span.events))]
        self.halves = {(span.name, event.thread.host, event is span.begin)
                       for span in self.world.spans for event in span.events if event.stored}
        # With no identity, an event is part of a span only if the trace has the other's name too.
        self.lone = {span for span in self.spans
                     if span.kind in ("pair", "hop", "keyed") and
                     not (self.has_half(span, True) and self.has_half(span, False))}
        self.families = defaultdict(list)
        for span in self.spans:
            self.families[span.name].append(span)
        self.undecidable = {name for name, spans in self.families.items()
                            if any(map(self.misleads, spans))}
        self.doubtful = {span.name for span in self.spans if self.may_cross(span)}
        self.left = {span.name for span in self.world.spans if span.left_ns != NEVER}
        self.unnumbered_ends = [span.end for span in self.spans
                                if span.kind == "task" and span.end and not span.identity]
        # The view begins between a weft_frame and the event that it is about.
        last_unseen = {event.thread: event for host in self.world.hosts
                       for event in host.user_events if event.ns < self.world.from_ns}
        self.cut_threads = {thread for thread, event in last_unseen.items()
                            if event.type.name.endswith(":weft_frame")}
        self.listed = {}
        self.rows = defaultdict(list)
        # Pairs with no identity have no sure place on a stack if they cross threads, or name none.
        self.has_stacks = not (self.undecidable or self.doubtful or self.lone or any(
            name == "pool:job" or (name.startswith("ros2:") and not self.plan.contexts)
            for name in self.families))

    # What the trace can show

    def has_half(self, span, first):
        return (span.name, span.thread.host, first) in self.halves

    def is_whole(self, span, end_ns):
        hosts = self.world.hosts if span.kind == "keyed" else [span.thread.host]
        begin_ns = max(span.begin.ns, self.world.from_ns * self.plan.cut_begin)
        return all(self.world.is_whole(host, "user", begin_ns, min(end_ns, self.world.to_ns))
                   for host in hosts)

    def start_is_seen(self, process):
        return process.marks and process.marks[0].seen and not process.host.losses["user"]

    def misleads(self, span):
        """Whether the events of a span are those that well-nested spans could have left."""
        if span.kind == "hop":
            return seen(span.end) and not any(
                seen(hop.end) and self.start_is_seen(hop.process)
                for hop in self.families[span.name])
        if span.kind == "pair" and self.takes_turn(span):
            return True
        if span.has_vague_exit and seen(span.end) and (span.inherited or not seen(span.begin)):
            return True
        return (not self.plan.weft and span.twin is not None and seen(span.end) and
                not seen(span.twin.left_proof))

    def takes_turn(self, span):
        """Whether an end that names no thread passes for that of the beginning before it."""
        if self.plan.contexts or self.plan.kernel or not span.name.startswith("ros2:") or \
                not seen(span.end) or (seen(span.begin) and not span.inherited):
            return False
        host, end_ns = span.thread.host, span.end.ns
        events = sorted((event for other in self.families[span.name] if other.thread.host is host
                         for event in other.events if event.seen and self.world.is_whole(
                             host, "user", *sorted((event.ns, end_ns)))),
                        key=lambda event: event.ns)
        return span.end in events[1:] and all(
            a.type is not b.type for a, b in zip(events, events[1:]))

    def lacks_frame(self, span):
        """Whether the trace has a fiber's entry, but not the weft_frame that says where it is."""
        before = [event for event in span.process.events
                  if event.thread is span.thread and event.ns < span.begin.ns]
        return seen(span.begin) and not span.inherited and not before[-1].seen

    def may_cross(self, span):
        """An end with no beginning may be that of the pair which another thread has open."""
        return span.kind == "pair" and seen(span.end) and (span.inherited or not seen(span.begin)) \
            and not self.fork_is_seen(span) and any(
                seen(other.begin) and other.thread.host is span.thread.host and
                other.begin.ns < span.end.ns and not (other.end and other.end.ns < span.end.ns)
                for other in self.families[span.name])

    def may_be_filtered(self, span):
        """A filter on beginnings also leaves ends alone, and not only at a thread's start."""
        return seen(span.end) and (span.inherited or not seen(span.begin)) and any(
            event.seen and event.ns < span.end.ns for other in self.families[span.name]
            if other.thread is span.thread for event in other.events)

    def has_identity(self, span):
        """Whether the contract promises to pair the span, if its events are there."""
        if span in self.lone:
            return False
        if span.kind == "hop":
            return not any(seen(hop.end) for hop in self.families[span.name]) and self.plan.contexts
        if span.kind == "pair" and not self.plan.contexts and span.name.startswith("ros2:"):
            others = sorted(self.families[span.name], key=lambda other: other.begin.ns)
            return (self.plan.nr_cpus == 1 and not any(span.thread.host.losses.values()) and
                    all(seen(other.begin) and seen(other.end) for other in others) and
                    all(a.end.ns < b.begin.ns for a, b in zip(others, others[1:])))
        # The clocks are not aligned, so a span that may have ended on another machine has no time.
        if span.kind == "keyed" and len(self.world.hosts) > 1 and not (
                seen(span.end) and span.end.thread.host is span.thread.host):
            return False
        # A fiber that waits looks like a signal handler that has jumped off its own stack.
        if span.kind == "fiber":
            return seen(span.end) and not self.lacks_frame(span)
        # Ends that are not recorded look like jumps, if the trace has no end of that name.
        if span.kind == "block" and span.name in self.left and not self.has_half(span, False):
            return False
        if span.kind == "pair":
            return span.name not in self.doubtful
        if span.kind == "function" and span.thread in self.cut_threads:
            return False
        if span.kind == "function" and not self.plan.weft:
            return span.name not in self.left
        return True

    def is_wanted(self, span):
        return all(self.world.wants(event.thread.process) for event in span.events)

    def must_be_listed(self, span):
        if span.inherited or not self.is_wanted(span) or not self.has_identity(span):
            return False
        if seen(span.begin) and seen(span.end):
            return span.kind in NUMBERED or self.is_whole(span, span.end.ns)
        if seen(span.begin):
            return (span.left_ns > self.world.to_ns and self.is_whole(span, NEVER) and
                    not span.over_left_call and
                    not self.world.may_have_execed(span.process))
        if span.kind == "pair" and any(map(self.may_be_filtered, self.families[span.name])):
            return False
        return (seen(span.end) and span.begin.ns < self.world.from_ns and self.plan.contexts and
                self.is_whole(span, span.end.ns) and span.kind != "keyed" and
                self.has_half(span, True) and
                not (span.kind == "function" and self.plan.fast_functions))

    def self_is_knowable(self, span):
        # The end of a task whose beginning was disabled looks like that of a child.
        if span.end and any(span.begin.ns < end.ns < span.end.ns and end.thread is span.thread
                            for end in self.unnumbered_ends):
            return False
        return (self.has_stacks and not self.world.hidden_callers and span.kind in ON_STACK and
                span in self.listed and not self.listed[span].open and
                self.is_whole(span, span.end.ns) and all(map(self.self_is_knowable, span.children)))

    # Occurrences

    def judge_open_end(self, item, span, end_ns):
        verdict = self.verdict
        if span.left_ns != NEVER and span.left_ns <= self.world.to_ns:
            if seen(span.left_proof) and not (span.kind == "function" and self.undecidable):
                verdict.complain("open span", "a jump left it", span, item)
            else:
                verdict.undecidable("open span")
            return
        last_ns = verdict.last_alive_ns(span.thread, span.process)
        if span.kind in ("task", "fiber", "hop"):
            last_ns = min(span.process.ended_ns, self.world.stop_ns)
        elif span.kind == "keyed":
            last_ns = self.world.stop_ns
        if span.end:
            last_ns = span.end.ns
        verdict.known("open span", end_ns <= last_ns and not seen(span.end), span, last_ns, item)
        shown_ns = verdict.shown_alive_ns(span)
        if span.kind == "keyed":
            shown_ns = max(event.ns for event in span.process.events if event.seen)
        if self.must_be_listed(span) and end_ns < shown_ns:
            verdict.unknown("open span", True, "until", shown_ns, span, item)

    def judge_open_begin(self, item, span, begin_ns):
        verdict = self.verdict
        verdict.known("span from before", begin_ns >= span.begin.ns, span, item)
        if self.fork_is_seen(span):
            verdict.complain("span from before", "its parent began it", span, item)
        if self.must_be_listed(span):
            first_ns = next(event.ns for event in span.process.events if event.seen)
            if begin_ns > max(first_ns, span.begin.ns):
                verdict.unknown("span from before", True, "from", first_ns, span, item)

    def fork_is_seen(self, span):
        return span.inherited and (span.kind in NUMBERED and span.identity or
                                   self.plan.process_events and self.start_is_seen(span.process))

    def find_resumed(self, item):
        """Finds a coroutine that has neither its first entry nor its last exit in the trace."""
        begin_ns = item["at_ns"] + self.world.first_ns
        spans = [span for span in self.families[family(item["name"])]
                 if span not in self.listed and not seen(span.begin) and not seen(span.end) and
                 span.begin.ns <= begin_ns and self.verdict.is_thread(item["thread"], span.thread)]
        return max(spans, key=lambda span: (any(
            seen(event) and event.ns == begin_ns for event in span.events),
            any(seen(event) and event.type is span.begin.type for event in span.events),
            span.end.ns if span.end else NEVER), default=None)

    def judge_occurrences(self):
        verdict = self.verdict
        by_begin = {span.begin.ns: span for span in self.spans if not span.inherited}
        by_end = {span.end.ns: span for span in self.spans if span.end}
        for whole in self.report["slowest"]:
            item = {key: value for key, value in whole.items() if key not in ("causes", "timeline")}
            begin_ns = item["at_ns"] + self.world.first_ns
            end_ns, side = begin_ns + item["duration_ns"], item.get("open")
            if family(item["name"]) in self.undecidable:
                continue
            span = by_end.get(end_ns) if side == "begin" else by_begin.get(begin_ns)
            if side == "end" and item["name"].endswith(".py)"):
                span = self.find_resumed(item)
            if not span or span in self.listed or span.name != family(item["name"]):
                verdict.complain("span", "there was no such span", begin_ns, span, item)
                continue
            if side == "end":
                self.judge_open_end(item, span, end_ns)
            elif side:
                self.judge_open_begin(item, span, begin_ns)
            elif not verdict.known(span.kind + " span", seen(span.end) and span.end.ns == end_ns,
                                   span, item):
                continue
            if not any(self.world.wants(event.thread.process) for event in span.events):
                verdict.complain("span", "--pid leaves it out", span)
            self.listed[span] = Listed(span, begin_ns, item["duration_ns"], side)
            self.rows[item["name"]].append(self.listed[span])
            self.judge_thread(whole, item, span, begin_ns)
        for span in self.spans:
            if span.name in self.undecidable:
                verdict.undecidable(span.kind + " span")
            elif span not in self.listed and not span.inherited:
                verdict.unknown(span.kind + " span", self.must_be_listed(span), span)
            elif seen(span.begin) and seen(span.end) and self.must_be_listed(span) and \
                    self.listed[span].open:
                verdict.unknown(span.kind + " span", True, "it finished", span)

    def judge_thread(self, whole, item, span, begin_ns):
        verdict = self.verdict
        thread = span.thread if item.get("open") == "end" else span.end.thread
        if item["thread"] and item["thread"]["tid"] not in (None, -1):
            verdict.thread("span's thread", item["thread"], thread, span)
        else:
            verdict.unknown("span's thread", self.plan.contexts or
                            (span.kind in NUMBERED and thread is span.thread), span)
        if span.kind == "task" and span.identity and not item.get("as_seen_by_thread"):
            verdict.complain("span", "its causes pass for those of the task", span)
        if item["thread"] or any(cause["kind"] != "unknown" for cause in whole["causes"]):
            judge_causes(verdict, whole, thread, begin_ns, span)
        self.judge_counters(item, span, thread, begin_ns)
        end_ns = begin_ns + item["duration_ns"]
        hosts = {span.thread.host, thread.host} if span.kind != "keyed" else self.world.hosts
        if item["lost"]:
            verdict.known("mark of a loss", not all(
                self.world.is_whole(host, domain, span.begin.ns, end_ns if span.end else NEVER)
                for host in hosts for domain in host.losses) or item.get("open"), span, item)
        else:
            verdict.known("mark of a loss", all(
                self.world.is_whole(thread.host, domain, begin_ns + 2, end_ns)
                for domain in thread.host.losses), span, item)

    def judge_counters(self, item, span, thread, begin_ns):
        counters, end_ns = item["counters"], begin_ns + item["duration_ns"]
        is_own = not item.get("open") and span.thread is thread
        if counters.get("instructions") is not None:
            self.verdict.known("counter", is_own and counters["instructions"] ==
                               span.end.contexts[-1] - span.begin.contexts[-1], span, item)
        elif self.plan.counter:
            self.verdict.unknown("counter", is_own and not span.over_left_call and
                                 self.is_whole(span, end_ns) and
                                 span.kind in ("block", "pair", "function"), span, item)
        if counters.get("page-faults") is not None:
            self.verdict.known("counter", counters["page-faults"] == sum(
                begin_ns <= event.ns <= end_ns for event in thread.faults), span, item)

    # Rows

    def judge_counts(self, name, rows):
        spans = self.families[name]
        least = most = 0
        if name == "function calls":
            most = sum(span.kind == "function" and seen(span.end) for span in self.spans
                       if span not in self.listed)
        for span in spans:
            halves = seen(span.begin) * (not span.inherited) + seen(span.end)
            is_plain = (not any(host.losses["user"] for host in self.world.hosts) and
                        self.has_identity(span) and self.is_wanted(span))
            if span.inherited:
                most += not self.fork_is_seen(span)
            elif span in self.listed:
                most += 0 if is_plain else max(halves - 1, 0)
            elif is_plain and seen(span.begin):
                least, most = least + 1, most + 1
            else:
                least += seen(span.begin) and self.is_wanted(span) and span not in self.lone
                most += max(halves, 1) if span.kind != "coroutine" else len(span.events)
        unpaired = sum(row["unpaired"] for row in rows)
        self.verdict.known("count of unpaired spans", least <= unpaired <= most, name, unpaired,
                           "is not within", (least, most))

    def judge_row(self, row):
        verdict, listed = self.verdict, self.rows[row["name"]]
        brief = {key: row[key] for key in row if key not in ("histogram", "over_time")}
        finished = [one for one in listed if not one.open]
        bounds = [one.duration_ns for one in listed if one.open]
        if not verdict.known("count of spans", (row["finished"], row["open"]) ==
                             (len(finished), len(bounds)), len(finished), len(bounds), brief):
            return
        verdict.known("count of spans", row.get("open_max_ns") == max(bounds, default=None), brief)
        longest_ns = max((one.duration_ns for one in finished), default=-1)
        counted = {one.span: one for one in listed if not one.open or one.duration_ns > longest_ns}
        total_ns = sum(one.duration_ns for span, one in counted.items()
                       if not any(outer in counted for outer in span.ancestors()))
        if any(span.left_ns != NEVER for span in counted):
            verdict.undecidable("span's figure")
            total_ns = row["total_ns"]
        # Where it is not sure what lay inside what, the total may be a lower bound.
        may_bound = any(not seen(span.begin) or span.inherited or span.left_ns != NEVER or
                        span.kind in ("hop", "fiber") or
                        (span.end and not self.is_whole(span, span.end.ns))
                        for span in self.families[family(row["name"])])
        verdict.figures("span's figure", brief, [one.duration_ns for one in finished],
                        [one.duration_ns for one in counted.values() if one.open], total_ns,
                        may_bound)
        if counted:
            self.judge_self(brief, counted)
            self.judge_charts(row, finished, list(counted.values()))

    def judge_self(self, row, counted):
        true_ns = sum(span.self_ns for span in counted)
        if row["self_ns"] is None:
            self.verdict.unknown("self time", all(map(self.self_is_knowable, counted)), row)
        elif not self.has_stacks or any(
                span.left_ns != NEVER or span.kind == "fiber" for span in counted):
            self.verdict.undecidable("self time")
        elif "self" in row.get("at_least", ()):
            self.verdict.known("self time", row["self_ns"] <= true_ns, true_ns, row)
        else:
            self.verdict.known("self time", row["self_ns"] == true_ns and
                               not any(one.open for one in counted.values()), true_ns, row)

    def judge_charts(self, row, finished, counted):
        def bin_of(listed, from_ns, step_ns):
            durations = [one.duration_ns for one in listed
                         if 0 <= one.begin_ns - self.world.first_ns - from_ns < step_ns]
            return durations and [len(durations), min(durations), max(durations), sum(durations)]

        def over_time_has(listed, chart):
            for number, shown in enumerate(chart["bins"]):
                if not shown:
                    continue
                step_ns = chart["step_ns"]
                true = bin_of(listed, chart["from_ns"] + number * step_ns, step_ns)
                if not true or true[:3] != [shown[0], shown[1], shown[3]] or \
                        abs(true[3] / true[0] - shown[2]) > 1:
                    return False
            return sum(shown[0] for shown in chart["bins"] if shown) == len(listed)

        def histogram_has(listed, bars):
            """The edges of the bars are rounded."""
            return sum(bar[2] for bar in bars) == len(listed) and all(
                sum(from_ns < one.duration_ns < to_ns for one in listed) <= count <=
                sum(from_ns <= max(one.duration_ns, 1) <= to_ns for one in listed)
                for from_ns, to_ns, count in bars if count)

        for key, has in (("over_time", over_time_has), ("histogram", histogram_has)):
            if row.get(key):
                self.verdict.known(key.replace("_", " "), has(counted, row[key]) or
                                   has(finished, row[key]), row["name"], row[key], counted)
            else:
                self.verdict.unknown(key.replace("_", " "), len(finished) > 1, row["name"])

    # The tree

    def judge_node(self, node, spans, is_exact):
        listed = [self.listed[span] for span in spans if span in self.listed]
        true_ns = sum(span.stacked_ns for span in spans
                      if not (span.parent in spans and span.parent.name == span.name))
        self_ns = sum(span.self_ns for span in spans)
        if any(span.left_ns != NEVER and span in self.listed for span in spans):
            self.verdict.undecidable("call tree")
        elif is_exact and len(listed) == len(spans) and not any(one.open for one in listed):
            self.verdict.known("call tree", (node["count"], node["total_ns"], node["unpaired"]) ==
                               (len(spans), true_ns, 0) and not node.get("at_least"), true_ns, node,
                               spans)
            if node["self_ns"] is None:
                self.verdict.unknown("call tree", all(map(self.self_is_knowable, spans)), node)
            else:
                self.verdict.known("call tree", node["self_ns"] == self_ns, self_ns, node)
        else:
            self.verdict.known("call tree", (node["total_ns"] or 0) <= true_ns and
                               (node["self_ns"] or 0) <= self_ns and node["count"] <= len(listed),
                               true_ns, self_ns, node, spans)
            if is_exact:
                self.verdict.known("call tree", node["count"] == len(listed) and
                                   node["unpaired"] == len(spans) - len(listed) and
                                   bool(node.get("at_least")) == any(one.open for one in listed),
                                   node, spans)

    def judge_tree(self):
        if not self.has_stacks or self.world.hidden_callers:
            self.verdict.undecidable("call tree")
            return
        places = defaultdict(set)
        for span in self.spans:
            if span.kind in ON_STACK and not span.inherited and self.world.wants(span.process):
                places[path_of(span)].add(span)
        is_exact = (not any(host.losses["user"] for host in self.world.hosts) and
                    all(seen(span.begin) and self.has_identity(span) for span in self.spans) and
                    all(seen(span.parent.begin) for span in self.spans if span.parent) and
                    all(self.fork_is_seen(span) for span in self.spans if span.inherited))
        path, shown = (), {}
        for node in self.report["tree"]:
            path = path[:node["depth"]] + (family(node["name"]),)
            if node["name"].endswith(".py)") and any(
                    host.losses["user"] for host in self.world.hosts):
                self.verdict.undecidable("call tree")
                return
            shown[path] = nodes_add(shown[path], node) if path in shown else node
        for path, node in shown.items():
            if len(path) == 1 and any(span.kind not in ON_STACK or span.inherited
                                      for span in self.families[path[0]]):
                continue
            # A call whose caller is not known is at the top, so a true path may be longer.
            spans = places[path] if is_exact else set().union(
                *(spans for true, spans in places.items() if true[-len(path):] == path))
            if any(outer == inner for outer, inner in zip(path, path[1:])):
                # A coroutine whose first entry is missing has a name of its own.
                self.verdict.known("call tree", any(not seen(span.begin) for span in self.spans
                                                    if span.kind == "coroutine"), path)
            elif spans:
                self.judge_node(node, spans, is_exact)
            elif not any(span.inherited for span in self.spans):
                self.verdict.complain("call tree", "there was no such call", path)
        for path, spans in places.items():
            if path not in shown and len(path) > 1:
                self.verdict.unknown("call tree", is_exact and not spans.isdisjoint(self.listed),
                                     path)

    def judge_periodic(self):
        """The manual's rule, on the true starts of the one span that has a period."""
        ticks = self.families["app:tick"]
        starts = [span.begin.ns for span in ticks if seen(span.begin)]
        row = next((row for row in self.report["periodic"] if row["name"] == "app:tick"), None)
        if len(starts) < 2:
            return
        host = ticks[0].thread.host
        pairs = list(zip(starts, starts[1:]))
        intervals = sorted(b - a for a, b in pairs if self.world.is_whole(host, "user", a, b))
        if not intervals:
            self.verdict.unknown("period", False)
            return
        period_ns = statistics.median_low(intervals)
        if not row:
            middle = intervals[len(intervals) // 5:len(intervals) - len(intervals) // 5]
            self.verdict.unknown("period", len(intervals) > 9 and self.is_wanted(ticks[0]) and
                                 0.95 * period_ns < middle[0] and middle[-1] < 1.05 * period_ns,
                                 intervals)
            return
        late = sum(interval > 1.1 * period_ns for interval in intervals)
        self.verdict.known("period", (row["period_ns"], row["min_interval_ns"],
                                      row["max_interval_ns"], row["late"]) ==
                           (period_ns, intervals[0], intervals[-1], late) and
                           abs(row["jitter_ns"] - statistics.pstdev(intervals)) <= 2,
                           row, intervals)
        for item in self.report["late_starts"]:
            if item["name"] == "app:tick":
                begin_ns = item["at_ns"] + self.world.first_ns
                self.verdict.known("late start", (begin_ns - period_ns, begin_ns +
                                                  item["duration_ns"]) in pairs, item["at_ns"])
                judge_causes(self.verdict, item, ticks[0].thread, begin_ns, None)

    def judge(self):
        self.judge_occurrences()
        rows = defaultdict(list)
        for row in self.report["spans"]:
            rows[family(row["name"])].append(row)
        for name in (set(rows) | set(self.families)) - self.undecidable:
            self.judge_counts(name, rows[name])
            for row in rows[name]:
                self.judge_row(row)
        self.judge_tree()
        self.judge_periodic()


def judge_spans(verdict, report):
    SpanJudge(verdict, report).judge()
