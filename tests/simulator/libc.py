# SPDX-License-Identifier: MIT
"""Locks, condition variables and the heap, with the events that the preload helpers fire."""

from probes import event_type, fire
from truth import Block, Hold, Wait

EBUSY, ETIMEDOUT = 16, 110
CONDITION = 0x60C000


class Lock:
    """`rank` orders the locks of a program that avoids deadlocks."""

    def __init__(self, rank, is_rwlock, inode=0):
        self.rank, self.is_rwlock, self.inode = rank, is_rwlock, inode
        self.history, self.holds, self.sleepers, self.condition_sleepers = [], [], [], []
        self.announcements = {}  # for each process, the event that says that the lock is shared

    def address(self, process):
        if self.inode:
            return 0x7F0000000000 + process.mapping * 0x1000 + self.rank * 0x40
        return 0x601000 + self.rank * 0x40

    def names(self):
        """The traces have no binaries, so a report calls a lock by an address that it had."""
        if self.inode:
            return [hex(self.address(process)) for process in self.announcements]
        return [hex(self.address(None))]

    def is_split(self):
        """Whether the trace lacks an event that makes one lock of two addresses."""
        return not all(event.stored for event in self.announcements.values())

    def obstacles(self, shared):
        return [hold for hold in self.holds if not (shared and hold.shared)]

    def grant(self, thread, site, event, shared):
        hold = Hold(thread, site, event, shared)
        self.history.append(hold)
        self.holds.append(hold)
        return hold

    def _announce(self, thread):
        process = thread.process
        announced = self.announcements.get(process)
        if self.inode and (not announced or announced.ns < thread.host.plan.armed_ns):
            kind = event_type("weft_process:shared_lock",
                              "x64:lock u64:device u64:inode u64:offset")
            self.announcements[process] = fire(thread, kind, (self.address(process), 21, self.inode,
                                                              self.rank * 0x40))

    def _fire(self, thread, name, site, *status):
        process = thread.process
        self._announce(thread)
        fields = ("x64:rwlock" if self.is_rwlock else "x64:mutex") + " i32:status" * len(status)
        values = (self.address(process),) + status
        if name.startswith("cond"):
            fields, values = "x64:cond " + fields, (CONDITION + self.rank * 0x40,) + values
        return fire(thread, event_type("lttng_ust_pthread:pthread_" + name, fields), values, site)

    def _begin_wait(self, thread, name, site):
        wait = Wait(thread, self, self.address(thread.process), self._fire(thread, name, site))
        thread.host.world.waits.append(wait)
        return wait

    def _await_free(self, thread, shared, timeout_ns=None):
        """Returns whether the lock is free. Whoever comes first gets it, as with a futex."""
        deadline_ns = timeout_ns and thread.host.now + timeout_ns
        while self.obstacles(shared):
            if deadline_ns and thread.host.now >= deadline_ns:
                return False
            self.sleepers.append(thread)
            yield from thread.host.futex_wait(thread, deadline_ns and deadline_ns - thread.host.now)
            if thread in self.sleepers:
                self.sleepers.remove(thread)
        return True

    def take(self, thread, site, shared, timeout_ns):
        """Returns the hold, or None after a time-out."""
        name = ("rwlock_rdlock" if shared else "rwlock_wrlock") if self.is_rwlock else "mutex_lock"
        if timeout_ns:
            self._announce(thread)
            fire(thread, event_type("lttng_ust_pthread:weft_timed", "x64:lock"),
                 (self.address(thread.process),), site)
        wait = self._begin_wait(thread, name + "_req", site)
        wait.is_timed = bool(timeout_ns)
        wait.shared, wait.obstacles = shared, self.obstacles(shared)
        free = yield from self._await_free(thread, shared, timeout_ns)
        wait.end = self._fire(thread, name + "_acq", site, 0 if free else ETIMEDOUT)
        return self.grant(thread, site, wait.end, shared) if free else None

    def try_take(self, thread, site, shared):
        name = "mutex_trylock"
        if self.is_rwlock:
            name = "rwlock_tryrdlock" if shared else "rwlock_trywrlock"
        busy = self.obstacles(shared)
        event = self._fire(thread, name, site, EBUSY if busy else 0)
        return None if busy else self.grant(thread, site, event, shared)

    def _let_go(self, hold, event):
        hold.released = event
        self.holds.remove(hold)
        if self.sleepers and not self.holds:
            sleepers, self.sleepers = self.sleepers, []
            hold.thread.host.futex_wake(hold.thread, sleepers)

    def release(self, hold):
        name = "rwlock_unlock" if self.is_rwlock else "mutex_unlock"
        self._let_go(hold, self._fire(hold.thread, name, 0x400000, 0))

    def await_condition(self, hold, site, timeout_ns):
        """Returns the new hold of the mutex."""
        thread = hold.thread
        wait = self._begin_wait(thread, "cond_wait_req", site)
        wait.on_condition = True
        self._let_go(hold, wait.begin)
        self.condition_sleepers.append(thread)
        yield from thread.host.futex_wait(thread, timeout_ns)
        timed_out = thread in self.condition_sleepers
        if timed_out:
            self.condition_sleepers.remove(thread)
        yield from self._await_free(thread, False)
        wait.end = self._fire(thread, "cond_wait_acq", site, ETIMEDOUT * timed_out)
        return self.grant(thread, site, wait.end, False)

    def signal(self, thread):
        fire(thread, event_type("lttng_ust_pthread:pthread_cond_signal", "x64:cond"),
             (CONDITION + self.rank * 0x40,))
        if self.condition_sleepers:
            thread.host.futex_wake(thread, [self.condition_sleepers.pop(0)])


class Heap:
    """Every process gets the same addresses, and a freed address is soon used again."""

    def __init__(self, inherited=()):
        self.blocks = dict(inherited)

    def _fire(self, thread, name, fields, values, site=0x400000):
        return fire(thread, event_type("lttng_ust_libc:" + name, fields), values, site)

    def _free_address(self):
        address = 0x5500000
        while address in self.blocks:
            address += 0x10000
        return address

    def _release(self, thread, address, event):
        block = self.blocks.pop(address)
        if block.process is thread.process:
            block.freed = event
        else:
            block.frees_in_children.append((thread.process, event))

    def act(self, thread, random):
        size, site = random.randrange(1, 60000), 0x403000 + 0x10 * random.randrange(6)
        address, choice = self._free_address(), random.random()
        old = random.choice(list(self.blocks)) if self.blocks else None
        if old and choice < 0.4:
            self._release(thread, old, self._fire(thread, "free", "x64:ptr", (old,)))
            return
        if old and choice < 0.6:
            address = random.choice((address, old, 0))
            event = self._fire(thread, "realloc", "x64:in_ptr u64:size x64:ptr",
                               (old, size, address), site)
            if not address:
                return
            self._release(thread, old, event)
        elif choice < 0.7:
            event = self._fire(thread, "calloc", "u64:nmemb u64:size x64:ptr", (3, size, address),
                               site)
            size *= 3
        else:
            event = self._fire(thread, "malloc", "u64:size x64:ptr", (size, address), site)
        self.blocks[address] = Block(thread.process, site, size, event)
        thread.host.world.blocks.append(self.blocks[address])
