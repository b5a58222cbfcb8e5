// SPDX-License-Identifier: MIT
#include "daemon/drain/counter-troubles.h"

static const char *const causes[][WEFT_NR_COUNTER_TROUBLES] = {
	[DOMAIN_USER] = {
		"a thread could not open it. Look at its sandbox, and its limits on descriptors and locked memory",
		"the kernel multiplexed or dropped it, so it missed counts. Use fewer hardware counters at once, and where CPUs differ, keep the program on one kind",
		"a thread's descriptor for it was closed, or its call to read it was denied",
	},
	[DOMAIN_KERNEL] = {
		"a CPU came online later, or is of a kind that lacks it",
		"the kernel dropped it from a CPU that had no room for it, or that went offline",
		"the module could not read it",
	},
};

void counter_troubles_note(const struct buffer *buffer)
{
	uint64_t troubles = READ_ONCE(buffer->state->lost[WEFT_COUNTER_TROUBLE_WORD]);
	const struct channel_config *config = buffer->config;

	for (unsigned int trouble = 0; trouble < WEFT_NR_COUNTER_TROUBLES; trouble++) {
		char names[512] = "";
		int used = 0;

		for (unsigned int i = 0; i < config->contexts.nr_counter_names; i++) {
			const struct context *context = &config->contexts.counter_names[i].context;

			if (troubles & WEFT_COUNTER_TROUBLE_BIT(
					       trouble, context->group - WEFT_CONTEXT_COUNTERS) &&
			    used < (int)sizeof(names))
				used += snprintf(names + used, sizeof(names) - (size_t)used, "%s%s",
						 used ? ", " : "", context->name);
		}
		if (used)
			note(config->notes, "some values of %s are marked as unread: %s.", names,
			     causes[config->domain][trouble]);
	}
}
