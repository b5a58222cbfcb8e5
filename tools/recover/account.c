// SPDX-License-Identifier: MIT
#include "tools/recover/account.h"

#include <inttypes.h>
#include <string.h>

#include "tools/cli/control.h"
#include "tools/cli/summary.h"

static void ending_tell(const struct recording *recording)
{
	static const char *const texts[] = {
		[ENDED_NOT] = "not yet. The session still ran at",
		[ENDED_PANIC] = "the kernel panicked at",
		[ENDED_SHUTDOWN] = "the machine was shut down or restarted at",
		[ENDED_LEFT] = "the daemon ended, or the module was removed, at",
		[ENDED_RESET] =
			"by a reset or a loss of power, with no warning. The kernel still ran at",
		[ENDED_UNKNOWN] = "in a way that damage has hidden. The kernel still ran at",
	};
	const struct weft_region_ending *ending = recording->log.ending;
	int64_t date_ns = (int64_t)recording->alive_ns + recording->identity.epoch_offset_ns;
	size_t length = ending ? strlen(ending->message) : 0;

	tell("ended:   %s %s, %" PRIu64 ".%03u s after boot", texts[recording->ended],
	     DATE_NS_TEXT(date_ns), (uint64_t)(recording->alive_ns / NS_PER_S),
	     (unsigned int)(recording->alive_ns % NS_PER_S / NS_PER_MS));
	if (recording->ended != ENDED_PANIC || !ending)
		return;
	while (length && ending->message[length - 1] == '\n')
		length--;
	tell("panic:   %.*s (on CPU %u, in %s, thread %d)", (int)length, ending->message,
	     ending->cpu, ending->comm, ending->tid);
}

void account_print(struct recording *recording, const char *path)
{
	json_int_t offset_ns = recording->identity.epoch_offset_ns;
	struct gap_list gaps = recording_gaps(recording);
	AUTO_JSON *snapshot = json_pack(
		"{sI sI sI sI sI so}", "events", (json_int_t)recording->nr_events, "earlier",
		(json_int_t)recording->nr_earlier, "lost", (json_int_t)recording->nr_lost,
		"window_begin_ns", (json_int_t)recording->window_begin_ns + offset_ns,
		"window_end_ns", (json_int_t)recording_window_end_ns(recording) + offset_ns, "gaps",
		gap_list_json(&gaps, offset_ns));

	free(gaps.items);
	tell("Recovered %" PRIu64 " events into %s", recording->nr_events, path);
	ending_tell(recording);
	snapshot_describe(snapshot, tell);
	if (recording->nr_damaged)
		tell("damage:  %" PRIu64 " of the lost events were written, but are not whole",
		     recording->nr_damaged);
}
