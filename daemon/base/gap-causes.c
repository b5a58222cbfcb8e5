// SPDX-License-Identifier: MIT
#include "daemon/base/gap-causes.h"

/* Documentation/guide/losses.md lists the same tokens. */
const struct gap_cause_text gap_causes[NR_GAP_CAUSES] = {
	[GAP_DAEMON_KILLED] = { "daemon_killed",
				"The daemon was killed, and the buffers did not outlive it." },
	[GAP_QUEUE_LOST] = { "queue_lost",
			     "The daemon was killed, and its queue for the relay was not kept. Make room in the run folder." },
	[GAP_FIRST_EVENTS] = { "first_events",
			       "Programs began before the daemon had found their new arena." },
	[GAP_UNATTACHED] = { "unattached",
			     "A program could not open or map an arena. Look at the room in the run folder, at the program's limits, and for other users' files under its arena's names." },
	[GAP_UNSERVED] = { "unserved",
			   "The daemon could not give an arena the session's rules, or a slot for its channel. The session's warnings say why." },
	[GAP_ARENA_REFUSED] = { "arena_refused",
				"The daemon could not take on one more arena. If there are too many, end the programs that still run in removed arenas." },
	[GAP_ARENA_UNREACHABLE] = { "arena_unreachable",
				    "The program's arena was removed, or the module was unloaded, before the daemon had opened it. Restart the program, or record it as root." },
	[GAP_ARENA_DROPPED] = { "arena_dropped",
				"A removed arena had to make room for a new one, and later snapshots lack its events." },
	[GAP_RECORDER_KILLED] = { "recorder_killed",
				  "\"weft record\" was killed or its daemon was ended, so the trace ends here. The command may have gone on." },
	[GAP_THREAD_MISSED] = { "thread_missed",
				"Tracefs lost track of a new thread for a moment. The weft module does not." },
	[GAP_KERNEL_EMPTIED] = { "kernel_emptied",
				 "The kernel emptied its buffer, as it does when a module whose events were traced is removed." },
	[GAP_CPU_UNPROBED] = { "cpu_unprobed",
			       "A CPU came online, and ran for a moment before it had the uprobes." },
	[GAP_RETAINED_FULL] = { "retained_full",
				"Running programs have more than 16 MiB of retained events, so later snapshots and chunks lack the oldest. Retain fewer events." },
	[GAP_UNRECOVERED] = { "unrecovered",
			      "A recovery found events damaged or overwritten, and the arena does not say how many." },
};
