// SPDX-License-Identifier: MIT
#include "tools/observe/tap.h"

#include <string.h>
#include <sys/utsname.h>

#include "tools/observe/anchors.h"
#include "tools/observe/source.h"
#include "tools/observe/unwatched.h"

#define MAX_LISTENERS 9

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

/* Since Linux 6.12, threads that inherit this kind keep their own events. */
static const struct source_kind unswapped = {
	.attr = { .type = PERF_TYPE_SOFTWARE,
		  .config = PERF_COUNT_SW_DUMMY,
		  .sample_type = PERF_SAMPLE_READ,
		  .exclude_kernel = true,
		  .inherit = true },
	.role = RING_CALLS,
	.what = "plant a probe in",
};

static bool can_prevent_swaps(void)
{
	struct perf_event_attr attr = unswapped.attr;
	AUTO_CLOSE int fd = perf_open(&attr, 0, 0);
	struct utsname system;

	return fd >= 0 && !uname(&system) && strverscmp(system.release, "6.12") >= 0;
}

static int swaps_guard(uint64_t tracepoint_id, struct error *error)
{
	static bool has_begun, needs_anchors;

	if (!has_begun) {
		has_begun = true;
		needs_anchors = !can_prevent_swaps();
		if (!needs_anchors)
			return source_kind_add(&unswapped, error);
		tap_listen(&anchors_listener);
	}
	if (needs_anchors)
		anchors_add(tracepoint_id);
	return 0;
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

	return swaps_guard(tracepoint_id, error) ? -1 : source_kind_add(&kind, error);
}

void taps_abandon(uint64_t ns, const struct error *why)
{
	sources_close_taps();
	TAP_TELL(lost, ns, (struct moment){ .ns = ns });
	unwatched_note_taps(ns, why);
}
