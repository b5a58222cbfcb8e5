# SPDX-License-Identifier: MIT
"""A machine and its kernel: CPUs, run queues, interrupts, system calls, forks and exits.

A thread is a generator. It yields a number to compute for that many nanoseconds, or a Nap to sleep.
"""

import heapq
import uuid
from collections import namedtuple
from functools import cache

from ctf import EventType
from plan import EPOCH_NS
from probes import fire
from truth import FIRST_NS, NEVER, Event, Interval, Process, Sleep, Stretch, Thread

WAKE_FIELDS = "comm:comm i32:tid i32:prio i32:target_cpu"
SWITCH = EventType("sched_switch", "comm:prev_comm i32:prev_tid i32:prev_prio i64:prev_state "
                   "comm:next_comm i32:next_tid i32:next_prio")
WAKING = EventType("sched_waking", WAKE_FIELDS)
WAKEUP = EventType("sched_wakeup", WAKE_FIELDS)
WAKEUP_NEW = EventType("sched_wakeup_new", WAKE_FIELDS)
MIGRATE = EventType("sched_migrate_task", "text:comm i32:tid i32:prio i32:orig_cpu i32:dest_cpu")
FORK = EventType("sched_process_fork", "comm:parent_comm i32:parent_tid i32:parent_pid "
                 "comm:child_comm i32:child_tid i32:child_pid u32:parent_ns_inum "
                 "u32:child_ns_inum i32[]:vtids")
EXEC = EventType("sched_process_exec", "text:filename i32:tid i32:old_tid")
EXIT = EventType("sched_process_exit", "comm:comm i32:tid i32:prio")
OBSERVED_ON = EventType("weft_thread:on")
OBSERVED_OFF = EventType("weft_thread:off", "u8:preempted")
OBSERVED_EXIT = EventType("weft_thread:exit")
OBSERVED_FOUND = EventType("weft_thread:found", "u8:running")

# A deadline, three real-time priorities, and the nice values -5, 0 and 10.
PRIORITIES = (-101, -51, -21, -11, 15, 20, 20, 30)

Interrupt = namedtuple("Interrupt", "word level entry entry_values exit exit_values")
TIMER = Interrupt("timer", 2, EventType("timer_hrtimer_expire_entry", "x64:hrtimer i64:now"),
                  (1, 0), EventType("timer_hrtimer_expire_exit", "x64:hrtimer"), (1,))
DEVICE = Interrupt("eth0", 2, EventType("irq_handler_entry", "i32:irq text:name"), (5, "eth0"),
                   EventType("irq_handler_exit", "i32:irq i32:ret"), (5, 1))
SOFTIRQ = Interrupt("softirq", 1, EventType("irq_softirq_entry", "u32:vec"), (3,),
                    EventType("irq_softirq_exit", "u32:vec"), (3,))

ASLEEP, PREEMPTED, DEAD = 1, 256, 16
# Every time on a host has the same remainder by this, and other hosts have other remainders.
GRAIN_NS = 4

# With a time, `interrupt` ends the sleep then, unless a thread has done so.
Nap = namedtuple("Nap", "ns interrupt", defaults=(None, TIMER))


@cache
def syscall_types(name):
    return EventType("syscall_entry_" + name), EventType("syscall_exit_" + name, "i64:ret")


class Cpu:
    def __init__(self, number, idle):
        self.number, self.idle, self.current = number, idle, idle
        self.queue = []
        self.interrupt = self.interrupt_entry = None
        self.level = 0
        self.turn = 0  # changes whenever the current thread's computing is cut short
        self.busy_until_ns = 0
        self.switched_ns = -1


class Task(Thread):
    """A thread, with what the scheduler keeps of it."""

    def __init__(self, process, tid, vtid, name):
        super().__init__(process, tid, vtid, name)
        self.steps = self.cpu = self.sleep = self.call = self.wake_events = None
        self.state = "new"
        self.work_ns = self.call_shown_ns = 0
        self.killed = False
        self.probe_name = None


class Host:
    def __init__(self, world, number):
        self.world, self.plan, self.random, self.number = world, world.plan, world.random, number
        # Two boots of one host are two machines as well.
        self.name = f"host{number if self.random.random() < 0.9 else 0}"
        self.boot_id = uuid.UUID(int=self.random.getrandbits(128))
        self.uptime_ns = self.random.randrange(10**9, 10**13)
        self.clock_offset_ns = EPOCH_NS - self.uptime_ns
        self.now = number
        self.agenda, self.nr_planned = [], 0
        self.processes, self.threads = [], []
        self.user_events, self.kernel_events = [], []
        self.syscalls, self.wakeups = [], []
        self.last_id, self.free_ids, self.last_vids = 99, [], {}
        self.losses = {"user": [], "kernel": []}
        nobody = Process(self, 0, 0, FIRST_NS, traced=False)
        self.cpus = [Cpu(n, Task(nobody, 0, 0, f"swapper/{n}")) for n in range(self.plan.nr_cpus)]
        for cpu in self.cpus:
            self.after(self.random.randrange(300_000), self._tick, cpu)
        if self.plan.observed and self.plan.start_ns:
            self.after(self.plan.start_ns + 1000, self._find_threads)

    def after(self, delay_ns, action, *arguments):
        self.nr_planned += 1
        heapq.heappush(self.agenda, (self.now + delay_ns, self.nr_planned, action, arguments))

    def run(self):
        while self.agenda and self.agenda[0][0] < self.plan.stop_ns:
            due_ns, _, action, arguments = heapq.heappop(self.agenda)
            if due_ns > self.now:
                self.now -= (self.now - due_ns) // GRAIN_NS * GRAIN_NS
            action(*arguments)

    def stamp(self):
        self.now += GRAIN_NS * (1 + self.random.getrandbits(5))
        return self.now

    def is_armed(self):
        """Whether the probes are on. They never come on between this answer and the next event."""
        while self.plan.armed_ns - 1000 < self.now <= self.plan.armed_ns:
            self.stamp()
        return self.now > self.plan.armed_ns

    def fire(self, cpu, kind, values, about=(), recorded=True):
        """Fires a kernel event, whose fields name the threads in `about`."""
        plan, current, contexts = self.plan, cpu.current, ()
        if plan.kernel_contexts:
            contexts = (current.process.pid, current.tid, current.names[-1])
            if plan.interrupt_context:
                contexts += (cpu.level,)
        event = Event(self.stamp(), kind, values, contexts, cpu.number, current)
        if plan.tracked_only and not current.process.traced:
            recorded &= kind is not MIGRATE and any(thread.process.traced for thread in about)
        if plan.kernel and recorded:
            self.kernel_events.append(event)
            named = about if kind in (SWITCH, WAKING, WAKEUP, WAKEUP_NEW) else ()
            for thread in named + (current,) if contexts else named:
                thread.sightings.append((event, thread.names[-1]))
        return event

    def _note(self, thread):
        """Adds to the thread's true history what it does from now on."""
        if not thread.tid:
            return
        cpu, state, rival, interrupt = thread.cpu, thread.state, None, None
        shown_ns = thread.switches[-1].ns if thread.switches else -1
        if state == "running" and cpu.interrupt:
            state, interrupt = "interrupted", cpu.interrupt.word
        elif state in ("preempted", "woken"):
            rival, shown_ns = cpu.current, min(shown_ns, cpu.switched_ns)
        if thread.call:
            shown_ns = min(shown_ns, thread.call_shown_ns)
        thread.stretches.append(Stretch(self.now, state, cpu.number, thread.call and thread.call[0],
                                        rival, interrupt, thread.sleep, shown_ns))

    def _observe(self, thread, kind, *values):
        """Fires an event of the observer's. Both sides of a switch have the switch's time."""
        if not (self.plan.observed and thread.process.traced):
            return None
        now, event = self.now, fire(thread, kind, values)
        self.now = event.ns = now
        return event

    def _find_threads(self):
        for thread in self.threads:
            if thread.process.traced and thread.gone_ns == NEVER and thread.cpu:
                self.stamp()
                self._observe(thread, OBSERVED_FOUND, thread.state != "blocked")

    # The scheduler

    def _switch(self, cpu, previous_state):
        previous = cpu.current
        following = cpu.queue.pop(0) if cpu.queue else cpu.idle
        event = self.fire(cpu, SWITCH, (previous.names[-1], previous.tid, previous.priority,
                                        previous_state, following.names[-1], following.tid,
                                        following.priority), (previous, following))
        cpu.current, cpu.switched_ns = following, event.ns
        cpu.turn += 1
        following.cpu = cpu
        if previous_state == DEAD:
            previous.switches.append(self._observe(previous, OBSERVED_EXIT) or event)
        else:
            previous.switches.append(
                self._observe(previous, OBSERVED_OFF, previous_state != ASLEEP) or event)
        following.switches.append(self._observe(following, OBSERVED_ON) or event)
        previous.state = {ASLEEP: "blocked", DEAD: "gone"}.get(previous_state, "preempted")
        if previous.state == "preempted" and previous is not cpu.idle:
            cpu.queue.append(previous)
        else:
            self._note(previous)
        if following.state == "woken":
            self.wakeups.append((following, following.wake_events, event))
        following.state, following.cpu = "running", cpu
        for thread in [following] + cpu.queue:
            self._note(thread)
        self._compute(cpu)

    def _compute(self, cpu):
        if cpu.current is not cpu.idle:
            cpu.busy_until_ns = self.now + cpu.current.work_ns
            self.after(cpu.current.work_ns, self._step, cpu, cpu.turn)

    def _suspend(self, cpu):
        cpu.turn += 1
        cpu.current.work_ns = max(cpu.busy_until_ns - self.now, 0) + 200

    def _step(self, cpu, turn):
        if turn != cpu.turn:
            return
        thread = cpu.current
        if thread.killed:
            thread.killed, thread.steps = False, self._die_in_call(thread)
        step = next(thread.steps, None)
        if step is None:
            self._bury(thread)
        elif isinstance(step, Nap):
            thread.sleep, thread.work_ns = Sleep(), self.random.randrange(300, 2000)
            self._switch(cpu, ASLEEP)
            if step.ns is not None:
                self.after(step.ns, self._interrupt, self.random.choice(self.cpus), step.interrupt,
                           (thread, thread.sleep))
        else:
            thread.work_ns = step
            self._compute(cpu)

    def _reschedule(self, cpu, only_if_idle):
        if cpu.level:
            self.after(3000, self._reschedule, cpu, only_if_idle)
        elif cpu.queue and (cpu.current is cpu.idle or not only_if_idle):
            self._suspend(cpu)
            self._switch(cpu, 0 if cpu.current is cpu.idle else self.random.choice((0, PREEMPTED)))

    def _enqueue(self, thread, state):
        thread.state = state
        thread.cpu.queue.append(thread)
        self._note(thread)
        self.after(self.random.randrange(500, 8000), self._reschedule, thread.cpu,
                   self.random.random() < 0.5)

    def _migrate(self, on, thread, to):
        values = (thread.names[-1], thread.tid, 20, thread.cpu.number, to.number)
        event = self.fire(on, MIGRATE, values, (thread,))
        if thread.state != "waking":
            thread.moves.append(event)
        thread.cpu = to

    def _fire_wake(self, cpu, kind, thread, recorded=True):
        return self.fire(cpu, kind, (thread.names[-1], thread.tid, thread.priority,
                                     thread.cpu.number), (thread,), recorded)

    def wake(self, cpu, thread):
        """Whatever runs on `cpu` wakes the thread, if that sleeps."""
        if thread.state != "blocked":
            return
        recorded = "waking" in self.plan.wake_events
        thread.sleep.wake_event = self._fire_wake(cpu, WAKING, thread, recorded)
        thread.wake_events = [thread.sleep.wake_event]
        if cpu.interrupt:
            thread.sleep.waker = "timer" if cpu.interrupt is TIMER else "interrupt"
        else:
            thread.sleep.waker = cpu.current
        thread.state = "waking"
        self._note(thread)
        if self.random.random() < 0.3:
            to = self.random.choice(self.cpus)
            if to is not thread.cpu:
                self._migrate(cpu, thread, to)
        if thread.cpu is not cpu and self.random.random() < 0.3:
            self.after(self.random.randrange(500, 3000), self._wake_remotely, thread)
        else:
            self._finish_waking(cpu, thread)

    def _wake_remotely(self, thread):
        """The thread's own CPU queues it, in an interrupt for which there is no event."""
        cpu = thread.cpu
        level, cpu.level = cpu.level, 2
        self._finish_waking(cpu, thread)
        cpu.level = level

    def _finish_waking(self, cpu, thread):
        recorded = "wakeup" in self.plan.wake_events
        thread.wake_events.append(self._fire_wake(cpu, WAKEUP, thread, recorded))
        self._enqueue(thread, "woken")

    # Interrupts

    def _tick(self, cpu):
        self.after(self.random.randrange(200_000, 900_000), self._tick, cpu)
        self._interrupt(cpu, self.random.choice((TIMER, TIMER, DEVICE, SOFTIRQ)), None)
        self.after(4000, self._reschedule, cpu, False)
        if self.plan.priorities and cpu.queue and self.world.second_random.random() < 0.5:
            # As when it inherits a priority, no event tells of that.
            cpu.queue[0].set_priority(min(cpu.queue[0].priority,
                                          self.world.second_random.choice(PRIORITIES)))
        to = self.random.choice(self.cpus)
        if cpu.queue and len(to.queue) < len(cpu.queue):
            thread = cpu.queue.pop()
            self._migrate(cpu, thread, to)
            self._enqueue(thread, thread.state)

    def _interrupt(self, cpu, interrupt, sleeper):
        if sleeper and (sleeper[0].sleep is not sleeper[1] or sleeper[1].waker):
            return
        if cpu.level:
            self.after(2000, self._interrupt, cpu, interrupt, sleeper)
            return
        self._suspend(cpu)
        cpu.level, cpu.interrupt = interrupt.level, interrupt
        self.fire(cpu, interrupt.entry, interrupt.entry_values, recorded=self.plan.interrupts)
        self._note(cpu.current)
        self.after(self.random.randrange(500, 9000), self._end_interrupt, cpu, sleeper)

    def _end_interrupt(self, cpu, sleeper):
        if sleeper and sleeper[0].sleep is sleeper[1]:
            self.wake(cpu, sleeper[0])
        self.fire(cpu, cpu.interrupt.exit, cpu.interrupt.exit_values, recorded=self.plan.interrupts)
        cpu.level, cpu.interrupt = 0, None
        self._note(cpu.current)
        self._compute(cpu)

    # System calls

    def enter(self, thread, name):
        recorded = self.plan.syscalls and thread.process.traced
        thread.call = name, self.fire(thread.cpu, syscall_types(name)[0], (), recorded=recorded)
        # With no contexts, only the latest switch says whose call it is.
        thread.call_shown_ns = self.now if self.plan.kernel_contexts else thread.switches[-1].ns
        self._note(thread)

    def leave(self, thread, result=0):
        name, entry = thread.call
        recorded = self.plan.syscalls and thread.process.traced
        event = self.fire(thread.cpu, syscall_types(name)[1], (result,), recorded=recorded)
        self.syscalls.append(Interval(name, thread, entry, event))
        thread.call = None
        self._note(thread)

    def syscall(self, thread, name, *steps):
        self.enter(thread, name)
        yield self.random.randrange(200, 3000)
        yield from steps
        # A poll that a device has woken has one descriptor to tell of.
        self.leave(thread, int(any(isinstance(step, Nap) and step.interrupt is not TIMER
                                   for step in steps)))

    def futex_wait(self, thread, timeout_ns=None):
        """Sleeps at once, so that no other thread can act between the caller's test and that."""
        self.enter(thread, "futex")
        yield Nap(timeout_ns)
        self.leave(thread)

    def futex_wake(self, thread, sleepers):
        self.enter(thread, "futex")
        for sleeper in sleepers:
            self.wake(thread.cpu, sleeper)
        self.leave(thread)

    # Births and deaths

    def new_ids(self, pid_ns):
        """Returns a thread's id in the kernel, and that in its namespace."""
        if self.plan.pid_reuse and self.free_ids and self.random.random() < 0.8:
            tid = self.free_ids.pop(0)
        else:
            tid = self.last_id = self.last_id + 1
        if pid_ns == FIRST_NS:
            return tid, tid
        # Only the context pid_ns can tell equal ids apart. With it, they also equal the kernel's.
        first = self.random.choice((0, 100)) if self.plan.ns_context else pid_ns % 1000 * 100
        self.last_vids[pid_ns] = self.last_vids.get(pid_ns, first) + 1
        return tid, self.last_vids[pid_ns]

    def new_process(self, name, pid_ns, traced=True):
        """Returns its first thread."""
        tid, vtid = self.new_ids(pid_ns)
        process = Process(self, tid, vtid, pid_ns, traced)
        process.started = self.uptime_ns // 10**7 + len(self.processes)
        return Task(process, tid, vtid, name)

    def launch(self, parent, child, steps):
        """Makes a new thread runnable. With no parent, it was there before the world began."""
        child.steps, child.cpu, child.work_ns = steps, self.random.choice(self.cpus), 500
        child.creator = parent
        if self.plan.priorities:
            child.set_priority(self.world.second_random.choice(PRIORITIES))
        if parent:
            ids = [child.tid] if child.process.pid_ns == FIRST_NS else [child.tid, child.vtid]
            self.fire(parent.cpu, FORK,
                      (parent.names[-1], parent.tid, parent.process.pid, child.names[-1], child.tid,
                       child.process.pid, parent.process.pid_ns, child.process.pid_ns, ids),
                      (parent, child))
        child.wake_events = [self._fire_wake(parent.cpu if parent else child.cpu, WAKEUP_NEW, child,
                                             recorded=bool(parent))]
        self._enqueue(child, "woken")

    def kill_others(self, thread):
        for other in thread.process.living():
            if other is not thread and not other.exit_event:
                other.killed = True
                self.wake(thread.cpu, other)

    def _die_in_call(self, thread):
        if thread.call:
            self.leave(thread, 1)  # Its call has not timed out.
        yield 500

    def exec(self, thread, name):
        """The thread must be the only one of its process."""
        old = thread.process
        new = old.successor = Process(self, old.pid, old.vpid, old.pid_ns)
        new.started, old.ended_ns = old.started, self.now
        new.threads.append(thread)
        thread.process, thread.probe_name = new, None
        thread.rename(name)
        new.exec_event = self.fire(thread.cpu, EXEC, ("/bin/" + name, thread.tid, thread.tid))

    def _bury(self, thread):
        process = thread.process
        thread.exit_event = self.fire(thread.cpu, EXIT, (thread.names[-1], thread.tid, 20),
                                      (thread,))
        self._switch(thread.cpu, DEAD)
        thread.gone_ns = self.now
        if all(other.gone_ns != NEVER for other in process.threads):
            process.ended_ns = self.now
            self.free_ids += [other.tid for other in process.threads]
