// SPDX-License-Identifier: MIT
#include "tools/observe/tap.h"

#include <string.h>

#include "tools/observe/source.h"

#define MAX_LISTENERS 7

const struct tap_listener *tap_listeners[MAX_LISTENERS + 1];

void tap_listen(const struct tap_listener *listener)
{
	static unsigned int count;

	if (count == MAX_LISTENERS)
		abort();
	tap_listeners[count++] = listener;
}

static void hit_take(const struct record *record, struct task *task, void *tap_arg)
{
	uint32_t raw_bytes;

	if (record->header.type != PERF_RECORD_SAMPLE)
		return;
	memcpy(&raw_bytes, record->body, sizeof(raw_bytes));
	TAP_TELL(hit, tap_arg,
		 &(struct hit){ record->at, task, record->body + sizeof(raw_bytes), raw_bytes });
}

int tap_add(uint64_t tracepoint_id, void *tap_arg, struct error *error)
{
	const struct source_kind kind = {
		.attr = { .type = PERF_TYPE_TRACEPOINT,
			  .config = tracepoint_id,
			  .sample_period = 1,
			  .sample_type = PERF_SAMPLE_RAW },
		.role = RING_CALLS,
		.what = "plant a probe in",
		.take = hit_take,
		.arg = tap_arg,
	};

	return source_kind_add(&kind, error);
}
