// SPDX-License-Identifier: MIT
#include <poll.h>

#include "daemon/base/gaps.h"
#include "daemon/base/tree.h"
#include "tools/cli/control.h"
#include "tools/cli/real-lttng.h"
#include "tools/cli/streaming.h"
#include "tools/cli/summary.h"
#include "tools/record/observing.h"
#include "tools/record/record.h"
#include "tools/record/slower.h"
#include "tools/record/watch.h"

static void emptiness_explain(const struct recording *recording, const json_t *status,
			      const char *command)
{
	const char *disabled = getenv("WEFT_DISABLE");

	if (status_nr_gaps(status, NULL))
		say("nothing was recorded, but events may have fired in a gap.");
	else if (status_lost(status))
		say("nothing was recorded: every event was lost.");
	else if (recording->lacks_own_events)
		say("nothing was recorded: the own events of %s were out of reach.", command);
	else if (options.pids && !recording->has_programs &&
		 (options_record_kernel() || observing_is_wanted()))
		say("nothing was recorded: %s did none of what was asked for.", command);
	else if (options.pids && !recording->has_programs)
		say("nothing was recorded: %s has no libweft, or started with WEFT_DISABLE.\n"
		    "Add --stacks, --call or --kernel, which need neither, or use \"weft why\".",
		    command);
	else if (!options.pids && disabled && !strcmp(disabled, "1"))
		say("nothing was recorded: WEFT_DISABLE is set.");
	else if (!options.pids && real_lttng_warn(command))
		say("nothing was recorded.");
	else if (!json_integer_value(json_object_get(status, "programs")))
		say("nothing was recorded: no program linked with libweft ran.\n"
		    "One that is set-id, or has lost WEFT_RUNDIR from its environment, does not count.\n"
		    "\"weft list %s\" shows whether it has events.",
		    command);
	else if (!status_any_match(status))
		say("nothing was recorded: -e matched none of the events.");
	else if (options.filter)
		say("nothing was recorded: no event fired and passed the filter.");
	else
		say("nothing was recorded: the events were enabled, but never fired.");
}

char *operand_quote(const char *output)
{
	static const char plain[] =
		"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+./:@,";
	AUTO_FREE char *quoted = must(malloc(4 * strlen(output) + 1));
	const char *quote = output[strspn(output, plain)] ? "'" : "";
	char *end = quoted;

	for (const char *c = output; *c; c++)
		end = *c == '\'' ? stpcpy(end, "'\\''") : mempcpy(end, c, 1);
	*end = '\0';
	return format_text("%s%s%s%s", *output == '-' ? "./" : "", quote, quoted, quote);
}

static void trace_offer(struct recording *recording, const char *folder)
{
	AUTO_FREE char *word = operand_quote(folder);

	recording->trace = must(strdup(folder));
	if (!options.explains)
		say("next:    weft %s %s",
		    options.kernel || options.slower_than_ns || observing_is_wanted() ? "report" :
											"view",
		    word);
}

/* The report is the outcome of "weft why", so this adds only what went wrong, or was not found. */
static void troubles_print(const json_t *status)
{
	if (status_lost(status))
		summary_print(status);
	else
		warnings_print(status);
	observing_print();
	if (options.slower_than_ns &&
	    poll(&(struct pollfd){ slower_kept_fd(), POLLIN, 0 }, 1, 0) <= 0)
		slower_print();
}

/* The daemon counts @written_bytes before compression. */
static void size_print(const char *folder, uint64_t written_bytes)
{
	static const char *const parts[] = { "kernel", "ust", "archives", GAP_TRACE,
					     OBSERVED_TRACE };
	uint64_t size_bytes = 0;

	if (!options.compress && !options.slower_than_ns) {
		say("trace:   %s, %s", folder, SIZE_TEXT(written_bytes));
		return;
	}
	/* The folder may have other files too. */
	for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
		AUTO_FREE char *path = format_text("%s/%s", folder, parts[i]);

		size_bytes += tree_bytes(path);
	}
	if (options.slower_than_ns && size_bytes >= written_bytes) {
		say("trace:   %s, %s", folder, SIZE_TEXT(size_bytes));
		return;
	}
	if (options.slower_than_ns) {
		say("trace:   %s, %s, kept from %s", folder, SIZE_TEXT(size_bytes),
		    SIZE_TEXT(written_bytes));
		return;
	}
	say("trace:   %s, %s, compressed from %s", folder, SIZE_TEXT(size_bytes),
	    SIZE_TEXT(written_bytes));
}

static void last_events_explain(const struct recording *recording)
{
	say("%s\nThe trace in %s lacks the last events.", recording->error.text, recording->output);
	if (!options.pids && !access(recording->rundir, F_OK))
		say("The next weft command writes those that the buffers still hold.");
}

json_t *flight_snapshot(struct recording *recording, const char *name)
{
	AUTO_JSON *reply = daemon_call(recording, "snapshot", name);
	json_t *snapshot = json_object_get(reply, "snapshot");
	AUTO_FREE char *path = wire_bytes(json_object_get(snapshot, "path"));

	if (!snapshot || slower_snapshot(snapshot, &recording->error)) {
		say("%s", recording->error.text);
		return NULL;
	}
	watch_store(path);
	snapshot_describe(snapshot, say);
	size_print(text_of(snapshot, "path"), json_count(snapshot, "written_bytes"));
	return json_incref(snapshot);
}

bool flight_finish(struct recording *recording, const char *command)
{
	AUTO_JSON *stopped = daemon_call(recording, "stop", NULL);
	/* A daemon that was killed may have stopped the session, and not said so. */
	AUTO_JSON *reply = !stopped && error_is(&recording->error, "stopped") ?
				   daemon_call(recording, "status", NULL) :
				   json_incref(stopped);
	const json_t *status = json_object_get(reply, "status");
	AUTO_JSON *snapshot = NULL;
	AUTO_FREE char *path = NULL;

	observing_finish(NULL);
	snapshot = reply ? flight_snapshot(recording, "last") : NULL;
	path = wire_bytes(json_object_get(snapshot, "path"));
	slower_finish(NULL);
	if (reply)
		json_decref(daemon_call(recording, "destroy", NULL));
	daemon_leave(recording);
	if (!reply)
		last_events_explain(recording);
	if (!snapshot)
		return false;
	warnings_print(status);
	if (json_count(snapshot, "events") && (status_any_match(status) || observing_is_wanted()))
		trace_offer(recording, path);
	else
		emptiness_explain(recording, status, command);
	return true;
}

static void totals_print(struct recording *recording, const json_t *status)
{
	const char *fallback = json_string_value(json_object_get(recording->hello, "fallback"));

	say("backend: %s%s%s, clock: %s", fallback ? "shm (" : "module", fallback ? fallback : "",
	    fallback ? ")" : "", json_string_value(json_object_get(status, "clock")));
	summary_print(status);
	observing_print();
	slower_print();
	if (recording->streaming) {
		free(recording->output);
		recording->output = streaming_place_text(status);
	}
	size_print(recording->output, status_total(status, "written_bytes"));
}

bool recording_finish(struct recording *recording, const char *command)
{
	AUTO_JSON *reply = daemon_call(recording, "destroy", NULL);
	json_t *status = json_object_get(reply, "status");

	observing_finish(status);
	slower_finish(status);
	daemon_leave(recording);
	if (!status) {
		last_events_explain(recording);
		return false;
	}
	if (!recording->streaming)
		watch_store(recording->output);
	if (options.explains)
		troubles_print(status);
	else
		totals_print(recording, status);
	if (!status_total(status, "recorded"))
		emptiness_explain(recording, status, command);
	else if (!recording->streaming)
		trace_offer(recording, recording->output);
	return status_is_whole(status);
}
