// SPDX-License-Identifier: MIT
#include "tools/decode/layout.h"

#include <inttypes.h>

#include "daemon/base/gaps.h"
#include "tools/decode/clock-map.h"

void trace_facts_set_text(struct trace_facts *facts, const char *key, const char *text)
{
	const struct {
		const char *key, **text;
	} places[] = {
		{ "hostname", &facts->host },
		{ BOOT_ID_KEY, &facts->boot_id },
		{ "kernel_release", &facts->kernel_release },
		{ "kernel_version", &facts->kernel_version },
		{ "weft_lockdown", &facts->lockdown },
		{ "weft_ended", &facts->ended },
		{ "trace_name", &facts->session },
		{ "trace_creation_datetime", &facts->created },
	};

	if (!strcmp(key, "domain")) {
		facts->kernel = !strcmp(text, "kernel");
		facts->holds_gaps = !strcmp(text, GAP_TRACE);
	}
	for (size_t i = 0; i < ARRAY_SIZE(places); i++) {
		if (!strcmp(key, places[i].key))
			*places[i].text = g_intern_string(text);
	}
}

void trace_facts_set_number(struct trace_facts *facts, const char *key, int64_t number)
{
	if (!strcmp(key, "tracer_buffering_id")) {
		facts->has_uid = true;
		facts->uid = number;
	} else if (!strcmp(key, "weft_format")) {
		facts->is_wefts = true;
	} else if (!strcmp(key, "weft_earlier_events")) {
		facts->nr_earlier_events = MAX(number, 0);
	} else if (!strcmp(key, "weft_window_begin_ns")) {
		facts->window_begin_ns = CLAMP(number, 0, -LEAST_TIME_NS - 1);
	} else if (!strcmp(key, "weft_alive_ns")) {
		facts->alive_ns = CLAMP(number, 0, -LEAST_TIME_NS - 1);
	} else if (!strcmp(key, "weft_written_back_ns")) {
		facts->written_back_ns = CLAMP(number, 0, -LEAST_TIME_NS - 1);
	} else if (!strcmp(key, EPOCH_OFFSET_KEY)) {
		facts->epoch_offset_ns = CLAMP(number, LEAST_TIME_NS, MOST_TIME_NS);
		/* It follows the environment. The direct reader finds a closer bound for itself. */
		facts->has_coverage = facts->ended && facts->is_snapshot;
		facts->covered_begin_ns = clock_date(clock_map_of(facts), facts->window_begin_ns,
						     facts->epoch_offset_ns);
		facts->covered_end_ns = MOST_TIME_NS;
	} else if (!strcmp(key, "weft_window_end_ns")) {
		facts->is_snapshot = true;
		facts->window_end_ns = CLAMP(number, 0, -LEAST_TIME_NS - 1);
	}
}

void stream_facts_init(struct stream_facts *stream, struct channel_layout *channel,
		       const char *path)
{
	*stream = (struct stream_facts){ .channel = channel,
					 .path = path,
					 .is_dump = g_str_has_suffix(path, "_dump"),
					 .has_time = true,
					 .lineage = stream };
}

static bool has_only_stacks(const struct channel_layout *channel)
{
	bool has_any = false;

	for (uint32_t id = 0; id < channel->nr_ids; id++) {
		if (channel->events[id] &&
		    !g_str_has_prefix(channel->events[id]->name, "weft_stack:"))
			return false;
		has_any |= channel->events[id] != NULL;
	}
	return has_any;
}

struct trace_loss trace_loss_of(const struct stream_facts *stream)
{
	const struct trace_facts *trace = stream->channel->trace;
	g_autofree char *folder = g_path_get_dirname(stream->path);

	/* In LTTng's traces of one process each, the id is not a user's. */
	return (struct trace_loss){ .kernel = trace->kernel,
				    .host = trace->host,
				    .boot_id = trace->boot_id,
				    .is_observed = !strcmp(basename(folder), "observed"),
				    .only_stacks = has_only_stacks(stream->channel),
				    .stream = basename(stream->path),
				    .has_uid = trace->has_uid && strstr(stream->path, "/ust/uid/"),
				    .uid = trace->uid };
}

char *trace_loss_path(const struct trace_loss *loss)
{
	if (loss->is_observed)
		return format_text("observed/%s", loss->stream);
	if (loss->has_uid)
		return format_text("ust/uid/%" PRId64 "/%s", loss->uid, loss->stream);
	return format_text("%s/%s", loss->kernel ? "kernel" : "ust", loss->stream);
}
