# SPDX-License-Identifier: MIT
"""What libweft and its helpers fire for spans, and the true stack of each thread."""

import copy
from functools import cache

from ctf import EventType
from truth import Event, Span

LOOSE, BLOCK, TASK, EARLY, MOVED, FORKED, RESUMED, SUSPENDED = range(8)
NO_DEPTH = 511
SERIAL_MASK = (1 << 30) - 1
IDENTITY = "x64:weft_span"
PYTHON_FIELDS = "text:function text:file i32:line " + IDENTITY
STACK_TOP = 0x7FFC00000000
OWN_STACKS = range(0x7E8000000000, STACK_TOP)
OTHER_STACK = 2

event_type = cache(EventType)


def identity(tid, mode, depth=0, serial=0):
    return tid << 42 | mode << 39 | depth << 30 | serial


def with_mode(value, mode):
    return value & ~(7 << 39) | mode << 39


def fire(thread, kind, values=(), site=0x400000):
    host, process = thread.host, thread.process
    plan, contexts = host.plan, ()
    # A thread reads its name once.
    if not thread.probe_name and host.is_armed():
        thread.probe_name = thread.names[-1]
    if plan.contexts:
        contexts = (process.vpid, thread.vtid, thread.probe_name or "", site)
        if plan.ns_context:
            contexts += (process.pid_ns,)
        if plan.counter:
            thread.instructions += host.random.getrandbits(16)
            contexts += (thread.instructions,)
    event = Event(host.stamp(), kind, values, contexts, thread.cpu.number, thread)
    host.user_events.append(event)
    process.events.append(event)
    if contexts:
        thread.sightings.append((event, thread.probe_name))
    return event


class Spans:
    """The spans of one thread, in one program."""

    def __init__(self, thread):
        self.thread, self.host, self.plan = thread, thread.host, thread.host.plan
        self.process = thread.process
        self.serial = self.host.random.randrange(SERIAL_MASK)
        self.stack = []
        self.stack_pointer = STACK_TOP - (thread.vtid << 24)
        self.shadow, self.nr_named, self.was_away = [], 0, False
        self.unproven = []  # spans that a jump left, and no event has shown that
        self.counted_ns = 0
        self.host.world.stacks.append(self)

    def count_time(self, now_ns):
        if self.stack:
            self.stack[-1].self_ns += now_ns - self.counted_ns
        for span in self.stack:
            span.stacked_ns += now_ns - self.counted_ns
        self.counted_ns = now_ns

    def _new(self, kind, name, event, value=0):
        span = Span(kind, name, self.thread, event)
        span.identity = value
        self.host.world.spans.append(span)
        return span

    def _push(self, span):
        event = span.events[-1]
        self.count_time(event.ns)
        if self.stack:
            span.parent = self.stack[-1]
            span.parent.children.append(span)
        if self.unproven:
            self.host.world.hidden_callers = True
            span.over_left_call = any(left.kind == "function" for left in self.unproven)
        self.stack.append(span)
        return span

    def _pop(self, event):
        self.count_time(event.ns)
        return self.stack.pop()

    def _prove(self, event, test):
        for span in [span for span in self.unproven if test(span)]:
            span.left_proof = event
            self.unproven.remove(span)

    def _number(self, mode, depth=0):
        """Returns 0 while the probes are off."""
        if not self.host.is_armed():
            return 0
        self.serial = self.serial % SERIAL_MASK + 1
        return identity(self.thread.vtid, mode, depth, self.serial)

    def _end_value(self, span):
        if not span.identity:
            return identity(self.thread.vtid, EARLY)
        if span.inherited:
            return with_mode(span.identity, FORKED)
        return span.identity if span.thread is self.thread else with_mode(span.identity, MOVED)

    def _fire(self, name, fields, *values):
        return fire(self.thread, event_type(name, fields), values)

    def begin_block(self, name):
        depth = sum(span.kind == "block" and span.identity != 0 for span in self.stack)
        value = self._number(BLOCK, depth)
        event = self._fire(name + "_begin", IDENTITY, value)
        self._prove(event, lambda span: span.kind == "block" and span.identity >> 30 & 511 >= depth)
        self._push(self._new("block", name, event, value))

    def begin_task(self, name):
        value = self._number(TASK)
        return self._new("task", name, self._fire(name + "_begin", IDENTITY, value), value)

    def end_task(self, span):
        span.finish(self._fire(span.name + "_end", IDENTITY, self._end_value(span)))

    def _fire_half(self, name, first):
        """The provider "hand" fires the events of a WEFT_SPAN by hand. Others are LTTng's."""
        if name.startswith("hand:"):
            return self._fire(name + ("_begin" if first else "_end"), IDENTITY,
                              identity(self.thread.vtid, LOOSE))
        return self._fire(name + ("_start" if first else "_end"), "")

    def begin_pair(self, name):
        self._push(self._new("pair", name, self._fire_half(name, True)))

    def begin_hop(self, name):
        return self._new("hop", name, self._fire_half(name, True))

    def end_hop(self, span):
        span.finish(self._fire_half(span.name, False))

    def send(self, key):
        return self._new("keyed", "q:sent -> q:got", self._fire("q:sent", "u64:id", key), key)

    def receive(self, span):
        span.finish(self._fire("q:got", "u64:id", span.identity))

    def _fire_python(self, half, function, value, line=1):
        return self._fire("python:function_" + half, PYTHON_FIELDS, function, "app.py", line, value)

    def begin_python(self, function, kind="python"):
        value = self._number(BLOCK, NO_DEPTH) if kind == "python" else self._number(TASK)
        event = self._fire_python("entry", function, value)
        return self._push(self._new(kind, f"{function} (app.py:1)", event, value))

    def suspend(self):
        span = self.stack[-1]
        span.identity = span.identity or self._number(TASK)
        value = with_mode(span.identity, SUSPENDED)
        span.events.append(self._fire_python("exit", span.name.split()[0], value, 5))
        self._pop(span.events[-1])

    def resume(self, span):
        span.identity = span.identity or self._number(TASK)
        value = with_mode(span.identity, RESUMED)
        span.events.append(self._fire_python("entry", span.name.split()[0], value, 5))
        self._push(span)

    def _fire_function(self, name, fields, *values):
        provider = "lttng_ust_cyg_profile" + "_fast" * self.plan.fast_functions
        return self._fire(f"{provider}:{name}", fields, *values)

    def _name_frames(self, count):
        """Names those of the oldest calls that have no name yet."""
        if count > self.nr_named:
            self._fire_function("weft_frames", "x64[]:stacks u32:newer",
                                [span.frame for span in self.shadow[self.nr_named:count]],
                                len(self.shadow) - count)
            self.nr_named = count

    def _name_frame(self, address, stack_pointer, flags=0):
        self._fire_function("weft_frame", "x64:stack u8:flags x64:addr x64:caller",
                            stack_pointer, flags | OTHER_STACK * (stack_pointer not in OWN_STACKS),
                            address, 0)
        self.was_away = stack_pointer not in OWN_STACKS

    def _forget_below(self, frame):
        self.shadow = [span for span in self.shadow if span.frame > frame]
        self.nr_named = len(self.shadow)

    def _shadow_entry(self, address, frame):
        if self.was_away or (self.shadow and frame >= self.shadow[-1].frame):
            self._name_frames(len(self.shadow))
            self._name_frame(address, frame)
            self._forget_below(frame)
            self.nr_named += 1
        elif len(self.shadow) >= self.plan.shadow_size:
            half = len(self.shadow) // 2
            self._name_frames(half)
            self.shadow, self.nr_named = self.shadow[half:], self.nr_named - half

    def _shadow_exit(self, span):
        top = self.shadow[-1] if len(self.shadow) > self.nr_named else None
        if top and not self.was_away and (top.call, top.frame) == (span.call, span.frame):
            self.shadow.pop()
            return
        # For a call that it still has, the helper gives the stack pointer of the entry.
        is_tail_call = self.host.random.random() < 0.3 and not any(
            call.frame == span.frame for call in self.shadow)
        if is_tail_call and any(left.kind == "function" and left.call[0] == span.call[0]
                                for left in self.unproven):
            span.has_vague_exit = True
        if span.kind == "function":
            self._name_frames(len(self.shadow))
            self._forget_below(span.frame)
        self._name_frame(span.call[0], span.frame + 16 * is_tail_call, is_tail_call)

    def begin_function(self, offset, site, fiber_stack=None):
        library, base = self.process.library
        address = base + offset
        frame = fiber_stack or self.stack_pointer - 64 * (1 + offset // 0x100 % 3)
        shadowed = self.plan.weft and self.host.is_armed() and not fiber_stack
        if shadowed:
            self._shadow_entry(address, frame)
        elif fiber_stack:
            self._name_frame(address, frame)
        if self.plan.fast_functions:
            event = self._fire_function("func_entry", "x64:addr", address)
        else:
            event = self._fire_function("func_entry", "x64:addr x64:call_site", address, site)
        name = f"{library}+{offset:#x}" if library else hex(address)
        span = self._new("fiber" if fiber_stack else "function", name, event)
        span.call, span.frame, span.caller_frame = (address, site), frame, self.stack_pointer
        if shadowed:
            self.shadow.append(span)
        if not fiber_stack:
            self.stack_pointer = frame
        return self._push(span)

    def switch_fiber_out(self):
        self.count_time(self.host.now)
        self.stack.pop()
        self.host.world.hidden_callers = True

    def exit_function(self, span):
        if self.plan.weft:
            self._shadow_exit(span)
        if self.plan.fast_functions:
            return self._fire_function("func_exit", "")
        return self._fire_function("func_exit", "x64:addr x64:call_site", *span.call)

    def end(self):
        """Ends the innermost span on the stack."""
        span = self.stack[-1]
        if span.kind == "block":
            event = self._fire(span.name + "_end", IDENTITY, self._end_value(span))
        elif span.kind == "pair":
            event = self._fire_half(span.name, False)
        elif span.kind == "function":
            event, self.stack_pointer = self.exit_function(span), span.caller_frame
        else:
            event = self._fire_python("exit", span.name.split()[0], self._end_value(span), 9)
        # An end does not say that it is a block's if its beginning was disabled, or if it is an
        # outermost one in a child.
        is_clear = span.identity and not (span.inherited and not span.identity >> 30 & NO_DEPTH)
        self._prove(event, lambda left: left.kind == span.kind and span in left.ancestors() and
                    (span.kind != "block" or is_clear) and
                    (span.kind != "function" or self.plan.weft or left.call != span.call))
        self._pop(event).finish(event)

    def jump_to(self, height):
        self.count_time(self.host.now)
        while len(self.stack) > height:
            span = self.stack.pop()
            span.left_ns = self.host.now
            self.unproven.append(span)
            if span.kind == "function":
                self.stack_pointer = span.caller_frame
                for outer in self.stack[:height]:
                    if outer.kind == "function" and outer.call == span.call:
                        outer.twin = span

    def at_exit(self):
        for span in self.unproven:
            if span.kind == "block" and span.identity:
                span.left_proof = self._fire("weft:left", IDENTITY, span.identity)

    def inherit(self, span):
        twin = copy.copy(span)
        twin.thread, twin.process, twin.inherited = self.thread, self.process, True
        twin.events, twin.children, twin.parent = [], [], None
        self.host.world.spans.append(twin)
        return twin

    def inherit_stack(self, parent):
        self.stack_pointer, self.shadow = parent.stack_pointer, list(parent.shadow)
        self.nr_named, self.counted_ns = parent.nr_named, self.host.now
        for span in map(self.inherit, parent.stack):
            span.parent = self.stack[-1] if self.stack else None
            self.stack.append(span)
