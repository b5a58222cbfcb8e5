# SPDX-License-Identifier: MIT
"""What a seed decides before its world runs: what the programs do, and what is recorded."""

EPOCH_NS = 1_798_761_600_000_000_000


class Plan:
    def __init__(self, random, second_random, settings):
        def chance(share):
            return random.random() < share

        self._settings = settings
        self.nr_hosts = random.choice((1, 1, 1, 2, 3))
        self.nr_cpus = random.choice((1, 2, 2, 3, 4))
        self.stop_ns = random.randrange(2_000_000, 9_000_000) // self.nr_hosts + 500_000
        self.start_ns = random.randrange(self.stop_ns // 2) if chance(0.25) else 0
        # In a snapshot, the probes were on before the first event that is kept.
        self.armed_ns = self.start_ns if chance(0.6) else 0

        self.weft = chance(0.9)
        self.contexts = chance(0.85)
        self.ns_context = self.contexts and chance(0.6)
        self.kernel = chance(0.55)
        self.kernel_contexts = chance(0.75)
        self.interrupt_context = self.weft and self.kernel_contexts and chance(0.85)
        self.interrupts = chance(0.85)
        self.syscalls = chance(0.85)
        self.faults = self.kernel and chance(0.3)
        self.counter = self.contexts and chance(0.15)
        # Without the module, the kernel's events are only those around the traced threads.
        self.tracked_only = self.weft and self.kernel and chance(0.25)
        self.wake_events = ("waking", "wakeup")
        if not self.tracked_only and chance(0.4):
            self.wake_events = (random.choice(self.wake_events),)
        self.dumps = self.weft and chance(0.6)
        self.lives = self.weft and chance(0.3)
        self.user_losses = chance(0.25)
        self.kernel_losses = self.kernel and chance(0.25)
        self.gaps = self.weft and chance(0.06)
        self.pause = self.lives and chance(0.15)

        self.blocks = self.weft and chance(0.7)
        self.tasks = self.weft and chance(0.35)
        self.python = self.weft and chance(0.2)
        self.pairs = chance(0.35 if self.blocks else 0.8)
        self.crossing = chance(0.1)
        self.keyed = chance(0.2)
        self.periodic = self.weft and chance(0.12)
        self.functions = self.contexts and chance(0.35)
        self.fast_functions = self.weft and chance(0.25)
        self.fibers = self.weft and self.functions and not self.fast_functions and chance(0.2)
        self.shadow_size = random.choice((4, 64, 64))
        self.jumps = chance(0.3)
        self.locks = self.contexts and chance(0.5)
        self.shared_locks = self.weft and self.locks and chance(0.4)
        self.any_lock_order = chance(0.3)
        self.crowd = self.locks and chance(0.12)
        self.heap = self.contexts and chance(0.3)

        self.process_events = self.weft and (self.functions or self.locks or self.heap)
        self.program_dumps = self.weft and self.contexts and chance(0.5)
        self.maps = (self.functions and self.program_dumps and
                     not (self.start_ns or self.user_losses or self.gaps or self.pause))
        # With neither, no trace can tell a new program from the one that had its pid before.
        marked = self.process_events or self.program_dumps
        self.forks = chance(0.4)
        self.execs = marked and chance(0.3)
        # Nor can it tell two threads apart if one dies, and the next is born, within one loss.
        self.pid_reuse = (marked and not (self.lives or self.kernel_losses or self.gaps) and
                          chance(0.5))
        self.exits = chance(0.4)
        self.hangs = chance(0.3)
        self.renames = chance(0.3)
        self.namespaces = chance(0.25)

        self.cut_begin = chance(0.1)
        self.cut_end = chance(0.1)
        self.narrow = self.contexts and not self.namespaces and chance(0.1)

        # These have a generator of their own, so a seed without them keeps its world.
        random = second_random
        # With no root, the observer tells when threads get and leave a CPU.
        self.observed = self.weft and self.contexts and not self.kernel and chance(0.25)
        self.priorities = self.kernel and chance(0.5)
        self.outside_wakers = self.kernel and chance(0.15)
        self.chatter = self.kernel and self.syscalls and chance(0.03)

    def __setattr__(self, name, value):
        """A setting of the command line overrides the seed, also for the choices that follow."""
        super().__setattr__(name, getattr(self, "_settings", {}).get(name, value))

    def __str__(self):
        return " ".join(key if value is True else f"{key}={value}"
                        for key, value in vars(self).items() if value and key != "_settings")
