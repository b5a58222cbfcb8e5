// SPDX-License-Identifier: MIT
#include "daemon/base/gap-causes.h"

/* Documentation/guide/losses.md lists the same tokens. */
const struct gap_cause_text gap_causes[NR_GAP_CAUSES] = {
	[GAP_DAEMON_KILLED] = { "daemon_killed",
				"The daemon was killed, and the buffers did not outlive it." },
	[GAP_QUEUE_LOST] = { "queue_lost",
			     "The daemon was killed, and its queue for the relay was not kept. Make room in the run folder." },
};
