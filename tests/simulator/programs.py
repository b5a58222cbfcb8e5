# SPDX-License-Identifier: MIT
"""The programs of a world. Each thread draws its next action as it goes."""

from libc import Heap, Lock
from machine import DEVICE, EXEC, SOFTIRQ, TIMER, Nap, Task
from probes import Spans, event_type, fire
from truth import FIRST_NS, NEVER

MAX_DEPTH = 6
MAX_PROCESSES = 9
PROCESS_START = event_type("weft_process:start", "u64:pid_ns u64:started i32:forked_from")
BINARY = event_type("lttng_ust_statedump:bin_info",
                    "x64:baddr u64:memsz text:path u8:is_pic u8:has_build_id u8:has_debug_link")
FAULT = event_type("x86_exceptions_page_fault_user", "x64:address x64:ip u64:error_code")


class Jump(Exception):
    """A longjmp, or an exception that runs no clean-up."""


class Exit(Exception):
    """The thread's program is over."""


class Exec(Exception):
    pass


def furnish(process, parent=None):
    """Gives a new program its memory."""
    host = process.host
    process.locks = [Lock(0, False), Lock(1, False), Lock(2, True)]
    if host.plan.shared_locks:
        process.locks += host.shared_locks
    process.mapping = parent.mapping if parent else host.random.randrange(3)
    process.library = None, 0x400000
    if host.plan.maps:
        process.library = parent.library if parent else (
            host.random.choice(("liba.so", "libb.so")), 0x7D0000000000 + (process.mapping << 20))
    process.heap = Heap(parent.heap.blocks if parent else ())
    process.tasks, process.hops, process.fibers, process.readers = [], [], [], []


def announce(thread):
    process, plan = thread.process, thread.host.plan
    if plan.program_dumps:
        process.marks.append(fire(thread, event_type("lttng_ust_statedump:start")))
        if plan.maps:
            name, base = process.library
            fire(thread, BINARY, (base, 0x2000, "/nonexistent/" + name, 1, 0, 0))
        fire(thread, event_type("lttng_ust_statedump:end"))
    if plan.process_events:
        forked_from = process.parent.vpid if process.parent else 0
        process.marks.append(fire(thread, PROCESS_START,
                                  (process.pid_ns, process.started, forked_from)))


class Actor:
    """What one thread of a traced program does."""

    def __init__(self, thread):
        self.thread, self.process, self.host = thread, thread.process, thread.host
        self.world, self.plan, self.random = self.host.world, self.host.plan, self.host.random
        self.spans = Spans(thread)
        self.held = []  # (lock, hold)
        self.depth = 0
        self.catchable = False
        self.in_loop = False
        self.is_main = thread.tid == self.process.pid
        plan = self.plan
        choices = (
            (self.compute, 3), (self.sleep, 1.5), (self.read, 0.5), (self.write, 0.7),
            (self.block, 4 * plan.blocks), (self.pair, 2.5 * plan.pairs),
            (self.task, 2 * plan.tasks), (self.hop, 1.5 * plan.crossing),
            (self.message, 1.5 * plan.keyed), (self.function, 5 * plan.functions),
            (self.fiber, 1.5 * plan.fibers), (self.python_call, 2 * plan.python),
            (self.event_loop, 0.5 * plan.python), (self.catch, 1.5 * plan.jumps),
            (self.throw, 2 * plan.jumps), (self.lock, 4 * plan.locks),
            (self.signal, 0.5 * plan.locks), (self.allocate, 3 * plan.heap),
            (self.rename, 0.2 * plan.renames), (self.hang, 0.1 * plan.hangs),
            (self.fork, 0.25 * plan.forks), (self.exit, 0.1 * plan.exits),
            (self.exec, 0.3 * plan.execs * self.is_main), (self.touch_memory, 0.5 * plan.faults),
            (self.chatter, 0.3 * plan.chatter),
        )
        self.actions, self.weights = zip(*(choice for choice in choices if choice[1]))

    def time(self, most_ns):
        return 300 + int(most_ns * self.random.random() ** 3)

    def act(self, count):
        for action in self.random.choices(self.actions, self.weights, k=count):
            yield from action() or ()
            yield self.time(8000)

    def body(self, catchable):
        """A few actions, one level down. A jump may leave them only if `catchable`."""
        if self.depth >= MAX_DEPTH:
            yield self.time(30_000)
            return
        outer, self.catchable = self.catchable, catchable
        self.depth += 1
        try:
            yield from self.act(self.random.choice((1, 1, 2, 2, 3)))
        finally:
            self.depth, self.catchable = self.depth - 1, outer

    # Time

    def compute(self):
        yield self.time(250_000)

    def touch_memory(self):
        for _ in range(self.random.randrange(1, 5)):
            self.thread.faults.append(self.host.fire(self.thread.cpu, FAULT, (1, 1, 6)))
            yield self.time(300_000)

    def sleep(self):
        name, interrupt = self.random.choice((("clock_nanosleep", TIMER), ("poll", DEVICE),
                                              ("recvfrom", SOFTIRQ)))
        return self.host.syscall(self.thread, name, Nap(self.time(600_000), interrupt))

    def read(self):
        self.process.readers.append(self.thread)
        self.host.enter(self.thread, "read")
        yield Nap(self.time(900_000) + 100_000)
        self.process.readers.remove(self.thread)
        self.host.leave(self.thread)

    def write(self):
        self.host.enter(self.thread, "write")
        yield self.time(5000)
        if self.process.readers:
            self.host.wake(self.thread.cpu, self.process.readers[0])
        self.host.leave(self.thread)

    def chatter(self):
        """Makes more calls than a history keeps in order, and then wakes a reader."""
        for _ in range(self.random.randrange(200, 1000)):
            self.host.enter(self.thread, "getpid")
            yield 100
            self.host.leave(self.thread)
            yield 100
        yield from self.write()

    def hang(self):
        while True:
            yield from self.host.syscall(self.thread, "pause", Nap())

    # Spans

    def _within(self, catchable):
        yield from self.body(catchable)
        self.spans.end()

    def block(self):
        self.spans.begin_block(self.random.choice(("app:request", "app:parse", "app:walk")))
        return self._within(self.catchable)

    def pair(self):
        self.spans.begin_pair(self.random.choice(("ros2:callback", "ros2:spin") +
                                                 ("hand:step",) * self.plan.weft))
        return self._within(False)

    def function(self):
        self.spans.begin_function(0x1000 + 0x100 * self.random.randrange(4),
                                  0x402000 + 0x10 * self.random.randrange(2))
        return self._within(self.catchable)

    def python_call(self):
        self.spans.begin_python(self.random.choice(("load", "Shop.sell")))
        return self._within(False)

    def _take_pending(self, pending):
        if pending and self.random.random() < 0.55:
            return pending.pop(self.random.randrange(len(pending)))
        return None

    def task(self):
        span = self._take_pending(self.process.tasks)
        if span:
            self.spans.end_task(span)
        else:
            name = self.random.choice(("co:fetch", "co:store"))
            self.process.tasks.append(self.spans.begin_task(name))

    def hop(self):
        """A pair with no identity, which the main thread begins and another ends."""
        if self.is_main:
            self.process.hops.append(self.spans.begin_hop("pool:job"))
        elif span := self._take_pending(self.process.hops):
            self.spans.end_hop(span)

    def message(self):
        mail = self.world.mail
        arrived = [span for span in mail if span.begin.ns < self.host.now]
        if span := self._take_pending(arrived):
            mail.remove(span)
            self.spans.receive(span)
        else:
            mail.append(self.spans.send(len(self.world.spans) + 1))

    def fiber(self):
        """A call on a stack of its own, which any thread may go on with."""
        span = self._take_pending(self.process.fibers)
        if span:
            span.finish(self.spans.exit_function(span))
            return
        base = self.random.choice((0x7E0000000000, 0x7FFD00000000))
        span = self.spans.begin_function(0x1800, 0x402800, base + (len(self.world.spans) << 16))
        yield self.time(20_000)
        self.spans.switch_fiber_out()
        self.process.fibers.append(span)

    def event_loop(self):
        """Runs chains of coroutines by turns. In a chain, each awaits the next."""
        if self.in_loop:
            return
        self.in_loop, chains = True, [[] for _ in range(self.random.randrange(1, 4))]
        while chains:
            chain = chains.pop(self.random.randrange(len(chains)))
            self.spans.begin_python("run_once")
            for span in chain:
                self.spans.resume(span)
                yield self.time(2000)
            while not chain or (len(chain) < 3 and self.random.random() < 0.3):
                name = self.random.choice(("handle", "query"))
                chain.append(self.spans.begin_python(name, "coroutine"))
                yield self.time(20_000)
            if self.random.random() < 0.3:
                yield from self.body(False)
            while chain and self.random.random() < 0.5:
                chain.pop()
                self.spans.end()
                yield self.time(20_000)
            for _ in chain:
                self.spans.suspend()
            if chain:
                chains.append(chain)
            self.spans.end()
            yield self.time(30_000)
        self.in_loop = False

    def catch(self):
        height = len(self.spans.stack)
        try:
            yield from self.body(True)
        except Jump:
            self.spans.jump_to(height)

    def throw(self):
        if self.catchable:
            raise Jump

    # Locks and memory

    def lock(self, lock=None, shared=None):
        floor = max((held.rank for held, _ in self.held), default=-1)
        if not lock:
            locks = [lock for lock in self.process.locks if lock.rank > floor or
                     (self.plan.any_lock_order and self.random.random() < 0.3)]
            if not locks:
                return
            lock = self.random.choice(locks)
            shared = lock.is_rwlock and self.random.random() < 0.6
        if lock.is_rwlock and any(held is lock for held, _ in self.held):
            return
        site, manner = 0x404000 + 0x10 * self.random.randrange(16), self.random.random()
        if manner < 0.1:
            hold = lock.try_take(self.thread, site, shared)
        else:
            timeout_ns = self.time(400_000) if manner < 0.2 else None
            # This one outlasts the recording.
            if manner > 0.75:
                timeout_ns = 10**12
            hold = yield from lock.take(self.thread, site, shared, timeout_ns)
        if not hold:
            return
        if not lock.is_rwlock and self.random.random() < 0.15:
            hold = yield from lock.await_condition(hold, site + 8, self.time(900_000))
        self.held.append((lock, hold))
        if self.plan.crowd and shared:
            yield from self.host.syscall(self.thread, "poll", Nap(self.random.randrange(900_000)))
        else:
            yield from self.body(False)
        lock.release(self.held.pop()[1])

    def signal(self):
        self.random.choice([lock for lock in self.process.locks
                            if not lock.is_rwlock]).signal(self.thread)

    def allocate(self):
        self.process.heap.act(self.thread, self.random)

    # Threads and processes

    def rename(self):
        self.host.enter(self.thread, "prctl")
        self.thread.rename(f"named{self.random.randrange(10**6)}")
        self.host.leave(self.thread)

    def spawn(self, role):
        child = Task(self.process, *self.host.new_ids(self.process.pid_ns), self.thread.names[-1])
        self.host.enter(self.thread, "clone3")
        self.host.launch(self.thread, child, Actor(child).live(role))
        self.host.leave(self.thread)

    def fork(self):
        if len(self.host.processes) > MAX_PROCESSES or self.in_loop or \
                any(lock.inode for lock, _ in self.held):
            return
        child = self.host.new_process(self.thread.names[-1], self.process.pid_ns)
        child.process.parent = self.process
        furnish(child.process, self.process)
        actor = Actor(child)
        actor.spans.inherit_stack(self.spans)
        child.process.tasks = [actor.spans.inherit(span) for span in self.process.tasks]
        for lock, hold in self.held:
            twin = child.process.locks[lock.rank]
            actor.held.append((twin, twin.grant(child, hold.site, hold.taken, hold.shared)))
            actor.held[-1][1].inherited = True
        self.host.enter(self.thread, "clone")
        self.host.launch(self.thread, child, actor.live(Actor.be_child))
        self.host.leave(self.thread)
        if self.plan.exits and self.random.random() < 0.2:
            self.exit()

    def exit(self):
        if self.process.dying:
            raise Exit
        self.process.dying = True
        if self.random.random() < 0.6:
            self.spans.at_exit()
            self.process.exit_event = self.plan.process_events and \
                fire(self.thread, event_type("weft_process:exit")) or None
        self.host.enter(self.thread, "exit_group")
        self.host.kill_others(self.thread)
        raise Exit

    def exec(self):
        self.process.dying = True
        self.host.enter(self.thread, "execve")
        self.host.kill_others(self.thread)
        while len(self.process.living()) > 1:
            yield Nap(20_000)
        self.host.exec(self.thread, f"next{len(self.host.processes)}")
        self.host.leave(self.thread)
        raise Exec

    def live(self, role):
        try:
            yield from role(self)
        except Exit:
            pass
        except Exec:
            furnish(self.thread.process)
            yield from Actor(self.thread).live(Actor.be_main)

    def be_main(self):
        announce(self.thread)
        roles = [Actor.be_worker] * self.random.randrange(self.plan.crossing, 4)
        if self.plan.crowd and not self.world.has_crowd:
            self.world.has_crowd = True
            roles += [Actor.be_reader] * self.random.randrange(7, 14) + [Actor.be_writer]
        if self.plan.periodic and not self.world.has_ticker:
            self.world.has_ticker = True
            roles.append(Actor.be_ticker)
        for role in roles:
            self.spawn(role)
            yield self.time(10_000)
        yield from self.act(self.random.randrange(2, 14))
        if self.random.random() < 0.5:
            yield from self.host.syscall(self.thread, "wait4", Nap(self.time(4_000_000)))
        self.exit()

    def be_worker(self):
        if self.plan.renames:
            self.rename()
        yield from self.act(self.random.randrange(2, 12))

    def be_reader(self):
        yield from self.lock(self.process.locks[2], True)

    def be_writer(self):
        yield from self.host.syscall(self.thread, "poll", Nap(self.random.randrange(400_000)))
        self.spans.begin_pair("ros2:spin")
        yield from self.lock(self.process.locks[2], False)
        self.spans.end()

    def be_ticker(self):
        period_ns = self.random.randrange(100_000, 250_000)
        while True:
            self.spans.begin_block("app:tick")
            yield self.time(10_000)
            self.spans.end()
            yield from self.host.syscall(self.thread, "clock_nanosleep",
                                         Nap(period_ns - self.host.now % period_ns))

    def be_child(self):
        """Goes on from within its parent's spans and locks."""
        announce(self.thread)
        if self.random.random() < 0.3:
            self.spawn(Actor.be_worker)
        while self.spans.stack or self.held:
            yield from self.act(self.random.randrange(2))
            if self.held:
                lock, hold = self.held.pop()
                lock.release(hold)
            else:
                self.spans.end()
        yield from self.act(self.random.randrange(6))
        self.exit()


def bystander(thread):
    """A program that is not traced, and takes CPU time from those that are. It may wake them."""
    host = thread.host
    while True:
        yield host.random.randrange(20_000, 500_000)
        readers = [reader for process in host.processes if host.plan.outside_wakers
                   for reader in getattr(process, "readers", ())]
        if readers:
            host.wake(thread.cpu, host.random.choice(readers))
        yield Nap(host.random.randrange(20_000, 1_200_000))


def start_program(thread):
    host = thread.host
    host.enter(thread, "execve")
    thread.rename(host.random.choice(("app", "server")))
    host.fire(thread.cpu, EXEC, ("/bin/" + thread.names[-1], thread.tid, thread.tid))
    host.leave(thread)
    furnish(thread.process)
    yield from Actor(thread).live(Actor.be_main)


def shell(thread):
    """Starts the traced programs, and others when they have ended."""
    host, random = thread.host, thread.host.random
    wanted = random.choice((1, 1, 2, 2, 3)) if host.plan.nr_hosts == 1 else random.choice((1, 2))
    while len(host.processes) <= MAX_PROCESSES:
        if sum(process.traced and process.ended_ns == NEVER for process in host.processes) < wanted:
            contained = host.plan.namespaces and random.random() < 0.7
            child = host.new_process("sh", FIRST_NS + contained * len(host.processes))
            host.launch(thread, child, start_program(child))
            yield random.randrange(1000, 30_000)
        else:
            yield Nap(random.randrange(300_000, 1_500_000))


def populate(host):
    host.shared_locks = [Lock(3, False, inode=77), Lock(4, True, inode=77)]
    for number in range(host.random.randrange(3)):
        thread = host.new_process(f"hog{number}", FIRST_NS, traced=False)
        host.launch(None, thread, bystander(thread))
    thread = host.new_process("sh", FIRST_NS, traced=False)
    host.launch(None, thread, shell(thread))
