// SPDX-License-Identifier: MIT
#include "daemon/kernel/missing.h"

#include "daemon/base/clock.h"

static char *subject_of(const struct channel_config *config, const char *kind, const char *name)
{
	return name ? format_text("%s \"%s\" in channel \"%s\"", kind, name, config->name) :
		      format_text("%s in channel \"%s\"", kind, config->name);
}

void kernel_gap_note(const struct channel_config *config, enum gap_cause cause, const char *kind,
		     const char *name, uint64_t begin_ns, uint64_t end_ns)
{
	AUTO_FREE char *subject = subject_of(config, kind, name);
	struct gap gap = {
		.cause = cause, .domain = DOMAIN_KERNEL, .begin_ns = begin_ns, .end_ns = end_ns
	};

	gap_note(config->notes, &gap, "%s", subject);
}

void kernel_gap_end(const struct channel_config *config, enum gap_cause cause, const char *kind,
		    const char *name)
{
	AUTO_FREE char *subject = subject_of(config, kind, name);

	gaps_end(config->notes, cause, clock_now_ns(), subject);
}
