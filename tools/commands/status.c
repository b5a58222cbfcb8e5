// SPDX-License-Identifier: MIT
#include "tools/commands/status.h"

#include <inttypes.h>

#include "daemon/event/rule.h"
#include "tools/cli/control.h"
#include "tools/cli/level.h"
#include "tools/cli/streaming.h"
#include "tools/cli/summary.h"
#include "tools/commands/snapshot.h"

static void rule_print(const json_t *rule)
{
	const json_t *level = json_object_get(rule, "level");

	tell("    Rule %s%s%s: matches %" PRIu64 " event%s", text_of(rule, "name"),
	     json_flag(rule, "syscall") ? " (system calls)" : "",
	     json_flag(rule, "enabled") ? "" : " [disabled]", json_count(rule, "matches"),
	     json_count(rule, "matches") == 1 ? "" : "s");
	for (enum probe_kind probe = 0; probe < NR_PROBE_KINDS; probe++) {
		if (*text_of(rule, probe_member_name(probe)))
			tell("      %s %s", probe == PROBE_FUNCTION ? "function" : "probe at",
			     text_of(rule, probe_member_name(probe)));
	}
	if (json_array_size(json_object_get(rule, "exclusions")))
		tell("      except %s", texts_join(json_object_get(rule, "exclusions"), ", "));
	if (json_is_integer(level))
		tell("      level %s%s", level_name(json_integer_value(level)),
		     json_flag(rule, "level_only") ? " only" : " or more severe");
	if (*text_of(rule, "filter"))
		tell("      filter %s", text_of(rule, "filter"));
	if (json_array_size(json_object_get(rule, "missing_fields")))
		tell("      none of them has the field %s",
		     texts_join(json_object_get(rule, "missing_fields"), " or "));
	if (json_array_size(json_object_get(rule, "nearest")))
		tell("      the nearest are %s",
		     texts_join(json_object_get(rule, "nearest"), ", "));
}

static void settings_print(const json_t *settings, bool shares_region)
{
	static const char *const timers[][2] = { { "timeout_us", "Waits at most" },
						 { "read_timer_us", "Read timer" },
						 { "switch_timer_us", "Switch timer" } };

	if (shares_region && !json_flag(settings, "sized"))
		tell("    When full: %s; each user has a share of the region",
		     text_of(settings, "mode"));
	else
		tell("    When full: %s; %" PRIu64 " sub-buffers of %s for each CPU%s",
		     text_of(settings, "mode"), json_count(settings, "blocks"),
		     SIZE_TEXT(json_count(settings, "block_bytes")),
		     json_flag(settings, "sized") ? "" : ", or what fits");
	for (size_t i = 0; i < ARRAY_SIZE(timers); i++) {
		if (json_count(settings, timers[i][0]))
			tell("    %s: %" PRIu64 " us", timers[i][1],
			     json_count(settings, timers[i][0]));
	}
	if (json_flag(settings, "realtime"))
		tell("    Real-time: programs fault the buffers in as they start");
	if (json_string_length(json_object_get(settings, "drain_cpus")))
		tell("    Drained on CPUs: %s", text_of(settings, "drain_cpus"));
	if (json_count(settings, "drain_priority"))
		tell("    Drained at priority: %" PRIu64, json_count(settings, "drain_priority"));
	if (json_count(settings, "file_bytes"))
		tell("    Trace files: up to %s", SIZE_TEXT(json_count(settings, "file_bytes")));
	if (json_count(settings, "file_count"))
		tell("    Trace files kept: %" PRIu64, json_count(settings, "file_count"));
}

static void channel_print(const json_t *status, const json_t *channel)
{
	json_t *lost = json_object_get(channel, "lost"), *item;
	uint64_t nr_lost = 0;
	const char *cause;
	size_t i;

	json_object_foreach(lost, cause, item)
		nr_lost += json_count(lost, cause);
	tell("  Channel %s (%s)%s", text_of(channel, "name"), text_of(channel, "domain"),
	     json_flag(channel, "enabled") ? "" : " [disabled]");
	settings_print(json_object_get(channel, "settings"),
		       json_is_object(json_object_get(status, "persistence")) &&
			       !strcmp(text_of(channel, "domain"), "user"));
	tell("    Memory: %s", SIZE_TEXT(json_count(channel, "memory_bytes")));
	tell("    Events: %" PRIu64 " recorded, %s; %s written%s", json_count(channel, "recorded"),
	     MISSING_TEXT(nr_lost, status_nr_gaps(status, text_of(channel, "domain"))),
	     SIZE_TEXT(json_count(channel, "written_bytes")),
	     json_is_object(json_object_get(status, "compression")) ? " before compression" : "");
	json_object_foreach(lost, cause, item) {
		if (json_count(lost, cause))
			tell("      %" PRIu64 " lost: %s", json_count(lost, cause),
			     loss_text(cause));
	}
	if (json_count(channel, "buffered"))
		tell("    In the buffers: %s%" PRIu64 " more",
		     json_flag(channel, "buffered_is_upper_bound") ? "at most " : "",
		     json_count(channel, "buffered"));
	if (json_array_size(json_object_get(channel, "contexts")))
		tell("    Contexts: %s", texts_join(json_object_get(channel, "contexts"), ", "));
	json_array_foreach(json_object_get(channel, "rules"), i, item)
		rule_print(item);
}

static void flight_print(const json_t *snapshots, const json_t *rotation)
{
	if (json_is_object(snapshots)) {
		tell("  Snapshots: %" PRIu64 " taken", json_count(snapshots, "taken"));
		snapshot_output_print(snapshots);
	}
	if (json_count(rotation, "size_bytes"))
		tell("  Rotates at %s", SIZE_TEXT(json_count(rotation, "size_bytes")));
	if (json_count(rotation, "period_us"))
		tell("  Rotates every %g s", (double)json_count(rotation, "period_us") / 1e6);
	if (json_count(rotation, "keep_bytes"))
		tell("  Keeps %s of archives", SIZE_TEXT(json_count(rotation, "keep_bytes")));
	if (json_count(rotation, "archived"))
		tell("  Chunks archived: %" PRIu64, json_count(rotation, "archived"));
}

static void relay_print(const json_t *status)
{
	const json_t *relay = json_object_get(status, "relay");
	AUTO_FREE char *link = streaming_link_text(status);

	tell("  Link: %s", link);
	if (*text_of(relay, "folder"))
		tell("  Folder on the relay: %s", text_of(relay, "folder"));
	if (json_count(relay, "live_us"))
		tell("  Live timer: %" PRIu64 " us", json_count(relay, "live_us"));
}

static void compression_print(const json_t *compression)
{
	if (json_count(compression, "waiting_bytes"))
		tell("  Compression: zstd, with %s still to compress",
		     SIZE_TEXT(json_count(compression, "waiting_bytes")));
	else if (json_is_object(compression))
		tell("  Compression: zstd");
}

static void persistence_print(const json_t *region)
{
	if (json_is_object(region))
		tell("  Persistent: a region of %s, with %s free; written back every %" PRIu64
		     " ms",
		     SIZE_TEXT(json_count(region, "size_bytes")),
		     SIZE_TEXT(json_count(region, "free_bytes")),
		     json_count(region, "interval_ms"));
}

static void status_print(const json_t *status)
{
	const char *attribute;
	json_t *item;
	size_t i;

	control.quiet = false;
	tell("Session %s [%s]", text_of(status, "name"),
	     json_flag(status, "recording") ? "active" : "inactive");
	tell("  Output: %s", *text_of(status, "output") ? text_of(status, "output") : "none");
	if (json_is_object(json_object_get(status, "relay")))
		relay_print(status);
	compression_print(json_object_get(status, "compression"));
	persistence_print(json_object_get(status, "persistence"));
	flight_print(json_object_get(status, "snapshots"), json_object_get(status, "rotation"));
	if (*text_of(status, "write_error"))
		tell("  Writing failed: %s", text_of(status, "write_error"));
	gaps_print(status, "  Gap: ", tell);
	json_array_foreach(json_object_get(status, "notes"), i, item)
		tell("  Warning: %s", item_text(item));
	json_object_foreach(json_object_get(status, "trackers"), attribute, item) {
		if (json_is_array(item))
			tell("  Tracks %s: %s", attribute,
			     json_array_size(item) ? texts_join(item, ", ") : "none");
	}
	json_array_foreach(json_object_get(status, "channels"), i, item)
		channel_print(status, item);
}

int status_show(void)
{
	const char *only = control.channel;
	AUTO_JSON *reply = NULL;
	json_t *status, *channels;

	control.channel = NULL;
	reply = control_call(control_request("status", NULL));
	status = json_object_get(reply, "status");
	channels = json_object_get(status, "channels");
	for (size_t i = json_array_size(channels); i--;) {
		const json_t *channel = json_array_get(channels, i);
		bool kernel = !strcmp(text_of(channel, "domain"), "kernel");

		if ((only && strcmp(only, text_of(channel, "name")) != 0) ||
		    (control.user != control.kernel && kernel != control.kernel))
			json_array_remove(channels, i);
	}
	if (only && !json_array_size(channels)) {
		say("session \"%s\" has no channel \"%s\".", text_of(status, "name"), only);
		return EXIT_FAILURE;
	}
	if (control.json)
		json_print(status);
	else
		status_print(status);
	return EXIT_SUCCESS;
}

static int run(int argc, char **argv)
{
	operands_expect(argc, argv, 0, 1, "one session");
	control.session = argc ? argv[0] : NULL;
	return status_show();
}

const struct command status_command = {
	.name = "status",
	.operands = "[SESSION]",
	.summary =
		"Show a session's channels, what its rules match, and what it has recorded and lost",
	.flags = (const struct flag[]){ JSON_FLAG, { 0 } },
	.run = run,
};
