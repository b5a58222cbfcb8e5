// SPDX-License-Identifier: MIT
/* Chooses the source of a kernel channel: the module if it is there, and otherwise tracefs. */
#include <errno.h>

#include "daemon/base/module.h"
#include "daemon/base/tracefs-refusal.h"
#include "daemon/base/tracefs.h"
#include "daemon/kernel/buffer.h"
#include "daemon/kernel/events.h"
#include "daemon/kernel/instance.h"
#include "daemon/kernel/probe.h"
#include "daemon/kernel/source.h"

bool kernel_buffers_refused;

void kernel_leftovers_remove(void)
{
	/* The instances go first: the kernel refuses to remove a probe that one has enabled. */
	instances_sweep();
	kernel_probes_sweep();
}

struct buffer *kernel_buffer_create(struct channel_config *config, const json_t *saved,
				    struct error *error)
{
	struct buffer *buffer;

	if (kernel_buffers_refused) {
		(void)fail_as(error, "no-kernel",
			      "the daemon was started with --no-kernel.\nStart it again without.");
		return NULL;
	}
	if (kernel_events_refresh() && kernel_events_are_restricted() && !module_probes()) {
		tracefs_refuse(-EPERM, error);
		return NULL;
	}
	/* A killed daemon's tracefs instance has events to give, even if the module has come since.
	 */
	buffer = json_object_get(saved, "instance") ? NULL : kernel_module_create(config, saved);
	if (!buffer)
		buffer = kernel_ftrace_create(config, saved, error);
	if (buffer)
		kernel_of(buffer)->resumes = saved;
	return buffer;
}
