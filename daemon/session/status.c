// SPDX-License-Identifier: MIT
#include "daemon/session/status.h"

#include <string.h>
#include <sys/param.h>

#include "daemon/arena/arenas.h"
#include "daemon/arena/registry.h"
#include "daemon/base/clock.h"
#include "daemon/base/nearest.h"
#include "daemon/ctf/compressor.h"
#include "daemon/drain/buffer.h"
#include "daemon/drain/counter-troubles.h"
#include "daemon/drain/region.h"
#include "daemon/drain/retained.h"
#include "daemon/event/filter.h"
#include "daemon/kernel/events.h"
#include "daemon/relay/relay.h"
#include "daemon/session/channel.h"
#include "daemon/session/chores.h"

static const char loss_names[NR_LOSSES][16] = {
	[WEFT_LOSS_TOO_LARGE] = "too_large",
	[WEFT_LOSS_NO_RING] = "no_ring",
	[WEFT_LOSS_UNMAPPED] = "unmapped",
	[WEFT_LOSS_UNREGISTERED] = "unregistered",
	[LOSS_FULL] = "full",
	[LOSS_OVERWRITTEN] = "overwritten",
	[LOSS_DAMAGED] = "damaged",
	[LOSS_UNWRITTEN] = "unwritten",
	[LOSS_UNSENT] = "unsent",
	[LOSS_UNCONFIRMED] = "unconfirmed",
	[LOSS_SKIPPED] = "skipped",
	[LOSS_NO_BUFFERS] = "no_buffers",
};

static json_t *count_json(uint64_t count)
{
	return json_integer((json_int_t)(count & INT64_MAX));
}

/* A search compares a rule with every event, letter by letter, under the control lock. */
#define MAX_NEAREST_SEARCHES 16

struct matching {
	const struct rule *rule;
	json_t *names; /* a set, since one event may be in several arenas */
	struct field_search fields;
};

static void user_event_match(struct weft_entry *entry, const struct description *event, void *arg)
{
	struct matching *matching = arg;

	if (!rule_matches(matching->rule, event))
		return;
	json_object_set_new_nocheck(matching->names, event->name, json_null());
	field_search_add(&matching->fields, event);
}

json_t *rule_json(const struct rule *rule)
{
	bool has_level = rule->level_min || rule->level_max < WEFT_LEVEL_MAX;
	const char *end = rule->patterns + rule->patterns_bytes;
	json_t *exclusions = json_array(), *object;

	for (const char *at = strchr(rule->patterns, '\0') + 1; at < end; at += strlen(at) + 1)
		json_array_append_new(exclusions, wire_text(at));
	object = json_pack("{so sb sb so so? so? sb}", "name", wire_text(rule->patterns), "enabled",
			   rule->enabled, "syscall", rule->syscall, "exclusions", exclusions,
			   "filter", rule->filter ? wire_text(filter_text(rule->filter)) : NULL,
			   "level", has_level ? json_integer(rule->level_max) : NULL, "level_only",
			   rule->level_min != 0);
	if (rule->probe)
		json_object_set_new(object, probe_member_name(rule->probe->kind),
				    wire_text(rule->probe->place));
	return object;
}

json_t *rule_status(const struct channel *channel, const struct rule *rule)
{
	AUTO_JSON *names = json_object();
	struct matching matching = { rule, names, { .filter = rule->filter } };
	const struct field_search *fields = &matching.fields;
	json_t *status = rule_json(rule);
	const struct buffer *buffer;
	struct arena *arena;
	struct error cause;
	size_t nr_matches;

	if (channel->config->domain == DOMAIN_KERNEL) {
		nr_matches = kernel_rule_count(rule);
		/* A module that came since the search may have the fields. */
		if (nr_matches == rule->nr_searched)
			fields = &rule->fields;
		if (kernel_rule_reach(rule, &cause) == REACH_NONE)
			json_object_set_new(status, "refusal", wire_text(cause.text));
	} else {
		cds_list_for_each_entry(arena, &arenas, link)
			registry_for_each(arena->registry, user_event_match, &matching);
		/* The arena of such a buffer is no longer served, and not yet among the past ones.
		 */
		cds_list_for_each_entry(buffer, &channel->buffers, link) {
			if (buffer->abandoned)
				registry_for_each(buffer->arena->registry, user_event_match,
						  &matching);
		}
		nr_matches = MAX(json_object_size(names), rule->nr_past_matches);
	}
	json_object_set_new(status, "matches", count_json(nr_matches));
	json_object_set_new(status, "nearest", json_array());
	json_object_set_new(status, "missing_fields", field_search_result(fields));
	field_search_free(&matching.fields);
	return status;
}

static void user_event_consider(struct weft_entry *entry, const struct description *event,
				void *nearest)
{
	nearest_consider(event->name, nearest);
}

static void nearest_list(const struct channel *channel, const struct rule *rule, json_t *names)
{
	struct nearest nearest = { .wanted = rule->patterns };
	struct arena *arena;

	if (channel->config->domain == DOMAIN_KERNEL)
		kernel_events_for_each(rule->syscall, kernel_event_consider, &nearest);
	cds_list_for_each_entry(arena, &arenas, link) {
		if (channel->config->domain == DOMAIN_USER)
			registry_for_each(arena->registry, user_event_consider, &nearest);
	}
	for (unsigned int i = 0; i < nearest.count; i++)
		json_array_append_new(names, wire_text(nearest.names[i]));
}

static json_t *rules_status(const struct channel *channel)
{
	unsigned int nr_searches = 0;
	json_t *rules = json_array();
	const struct rule *rule;

	cds_list_for_each_entry(rule, &channel->config->rules, link) {
		json_t *status = rule_status(channel, rule);

		if (!json_integer_value(json_object_get(status, "matches")) &&
		    nr_searches++ < MAX_NEAREST_SEARCHES)
			nearest_list(channel, rule, json_object_get(status, "nearest"));
		json_array_append_new(rules, status);
	}
	return rules;
}

json_t *contexts_json(const struct contexts *contexts)
{
	json_t *names = json_array();

	for (unsigned int i = 0; i < contexts->count; i++)
		json_array_append_new(names, json_string(context_name(contexts->items[i])));
	return names;
}

/*
 * The daemon runs kernel filters, so they never see what the kernel loses. And the kernel's count
 * of a kprobe's misses covers every process.
 */
static bool may_count_unwanted(const struct channel *channel, const struct counts *counts)
{
	const struct rule *rule;
	bool may = false;

	if (channel->config->domain != DOMAIN_KERNEL)
		return false;
	cds_list_for_each_entry(rule, &channel->config->rules, link)
		may |= (rule->filter && counts_lost(counts)) ||
		       (rule->probe && counts->lost[LOSS_SKIPPED] &&
			channel->session->kernel_pids.narrowed);
	return may;
}

/* The daemon runs kernel filters as it drains, so the rings also have what those will drop. */
static bool has_kernel_filter(const struct channel *channel)
{
	const struct rule *rule;
	bool has = false;

	cds_list_for_each_entry(rule, &channel->config->rules, link)
		has |= rule->filter && channel->config->domain == DOMAIN_KERNEL;
	return has;
}

static json_t *buffered_json(const struct channel *channel)
{
	bool is_upper_bound = has_kernel_filter(channel);
	const struct buffer *buffer;
	uint64_t count = 0;

	cds_list_for_each_entry(buffer, &channel->buffers, link) {
		if (!buffer->open || buffer->finished ||
		    channel->session->phase == SESSION_RESUMING)
			continue;
		for (unsigned int i = 0; i < buffer->nr_rings; i++)
			count += ring_count_buffered(&buffer->rings[i], &is_upper_bound);
	}
	return json_pack("{so sb}", "buffered", count_json(count), "buffered_is_upper_bound",
			 count && is_upper_bound);
}

static json_t *channel_status(const struct channel *channel)
{
	json_t *rules = rules_status(channel), *lost = json_object(), *status;
	const struct buffer *buffer;
	uint64_t memory_bytes = 0;
	struct counts counts;

	channel_count(channel, &counts);
	cds_list_for_each_entry(buffer, &channel->buffers, link)
		memory_bytes += READ_ONCE(buffer->memory_bytes);
	for (int cause = 0; cause < NR_LOSSES; cause++)
		json_object_set_new(lost, loss_names[cause], count_json(counts.lost[cause]));
	status = json_pack(
		"{so ss sb so so so so so sb so so so so}", "name",
		wire_text(channel->config->name), "domain", domain_name(channel->config->domain),
		"enabled", channel->enabled, "settings", settings_json(&channel->config->settings),
		"contexts", contexts_json(&channel->config->contexts), "rules", rules, "recorded",
		count_json(counts.recorded), "lost", lost, "lost_is_upper_bound",
		may_count_unwanted(channel, &counts), "through_spares",
		count_json(counts.through_spares), "waited_ns", count_json(counts.waited_ns),
		"written_bytes", count_json(counts.written_bytes), "memory_bytes",
		count_json(memory_bytes));
	json_object_update_new(status, buffered_json(channel));
	return status;
}

json_t *trackers_json(struct session *session)
{
	json_t *trackers = json_object();

	for (const char *const *name = tracker_names; *name; name++) {
		const struct tracker *tracker = session_tracker(session, *name);
		json_t *values = tracker->narrowed ? json_array() : json_null();

		for (size_t i = 0; i < tracker->count; i++)
			json_array_append_new(values, json_integer(tracker->values[i]));
		json_object_set_new(trackers, *name, values);
	}
	return trackers;
}

static json_t *snapshots_json(const struct snapshots *snapshots)
{
	const struct snapshot_output *output = &snapshots->output;

	if (!snapshots->mode && !output->path)
		return json_null();
	return json_pack("{so so? so? so}", "taken", count_json(snapshots->nr_taken), "name",
			 output->path ? wire_text(output->name) : NULL, "output",
			 output->path ? wire_text(output->path) : NULL, "max_bytes",
			 count_json(output->most_bytes));
}

static json_t *rotation_json(const struct session *session)
{
	const struct rotation *rotation = &session->rotation;

	return json_pack("{so so so so}", "archived", count_json(rotation->nr_complete),
			 "size_bytes", count_json(rotation_size_bytes(session)), "period_us",
			 count_json(rotation->period_ns / NS_PER_US), "keep_bytes",
			 count_json(rotation->keep_bytes));
}

static json_t *compression_json(const struct session *session)
{
	const struct compressor *compressor = session->files.compressor;

	if (!session->compresses)
		return json_null();
	return json_pack("{so}", "waiting_bytes",
			 count_json(compressor ? compressor_waiting_bytes(compressor) : 0));
}

static json_t *persistence_json(const struct session *session)
{
	struct weft_region_status region = region_status();

	if (!session->persistence.recording)
		return json_null();
	return json_pack("{sI sI si}", "size_bytes", (json_int_t)region.size_bytes, "free_bytes",
			 (json_int_t)region.free_bytes, "interval_ms", (int)region.interval_ms);
}

static json_t *gaps_json(struct session *session)
{
	struct gap_list gaps = gaps_select(&session->notes, 0, 0);
	json_t *list = gap_list_json(&gaps, session->epoch_offset_ns);

	free(gaps.items);
	return list;
}

static void buffer_review(struct buffer *buffer, void *arg)
{
	counter_troubles_note(buffer);
	if (buffer->consumer == &retaining_consumer && retained_has_forgotten(buffer))
		note(buffer->config->notes,
		     "running programs have more than %s of retained events, so the oldest are no longer repeated.",
		     SIZE_TEXT(MAX_RETAINED_BYTES));
}

json_t *session_status(struct session *session)
{
	json_t *channels = json_array(), *status;
	const char *folder = session_destination(session);
	int write_errno = READ_ONCE(session->sink->write_errno);
	const struct output *output = &session->output;
	const struct channel *channel;

	cds_list_for_each_entry(channel, &session->channels, link)
		json_array_append_new(channels, channel_status(channel));
	session_for_each_buffer(session, buffer_review, NULL);
	status = json_pack("{so so so? sb ss so ss? so so so}", "name", wire_text(session->name),
			   "uid", count_json(output->rights.uid), "output",
			   folder ? wire_text(folder) : NULL, "recording", session->shown_recording,
			   "clock", clock_source_name(session->clock_source), "programs",
			   count_json(served_count_programs()), "write_error",
			   write_errno ? path_strerror(write_errno) : NULL, "notes",
			   notes_json(&session->notes), "trackers", trackers_json(session),
			   "channels", channels);
	json_object_set_new(status, "tied", json_boolean(session->tie));
	if (session->phase == SESSION_RESUMING)
		json_array_append_new(
			json_object_get(status, "notes"),
			json_string(
				"a new daemon is still mending its files, so its counts are not known yet."));
	else if (session->recording && chores_lag_hotplug(session))
		json_array_append_new(
			json_object_get(status, "notes"),
			json_string(
				"a CPU or a kernel module has come or gone, and the session has yet to follow that."));
	json_object_set_new(status, "gaps", gaps_json(session));
	json_object_set_new(status, "snapshots", snapshots_json(&session->snapshots));
	json_object_set_new(status, "relay", relay_status(session->relay));
	json_object_set_new(status, "rotation", rotation_json(session));
	json_object_set_new(status, "compression", compression_json(session));
	json_object_set_new(status, "persistence", persistence_json(session));
	return status;
}
