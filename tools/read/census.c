// SPDX-License-Identifier: MIT
#include "tools/read/census.h"

#include "tools/read/absences.h"

void census_init(struct census *census, struct events *events)
{
	*census = (struct census){ events, g_ptr_array_new(),
				   g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL) };
	events->nr_kernel_streams = 0;
	g_ptr_array_set_size(events->kernel_snapshots, 0);
}

void census_free(struct census *census)
{
	g_ptr_array_unref(census->streams);
	g_hash_table_unref(census->sources);
}

static void least_keep(uint64_t *least, bool *has_any, uint64_t number)
{
	*least = *has_any ? MIN(*least, number) : number;
	*has_any = true;
}

static enum recall recall_choose(const struct events *events, const char *name,
				 enum meaning meaning)
{
	if (meaning_is_dump(meaning) || meaning == MEANING_FORK || meaning == MEANING_TASK_STATE ||
	    !g_strcmp0(name, events->naming_event))
		return RECALL_ALL;
	return meaning == MEANING_SWITCH ? RECALL_LATEST : RECALL_NONE;
}

static void channel_declare(struct events *events, const struct stream_facts *stream)
{
	const struct channel_layout *channel = stream->channel;
	const struct trace_facts *trace = channel->trace;
	uint64_t chunk;

	if (chunk_number(stream->path, &chunk))
		least_keep(&events->nr_earlier_chunks, &events->has_chunk, chunk);
	if (trace->is_snapshot)
		least_keep(&events->nr_earlier_events, &events->has_snapshot,
			   (uint64_t)trace->nr_earlier_events);
	if (!events->host)
		events->host = trace->host;
	if (trace->has_coverage) {
		int64_t *covered_ns = &events->covered_from_ns[trace->kernel];

		*covered_ns = *covered_ns ? MIN(*covered_ns, trace->covered_begin_ns) :
					    trace->covered_begin_ns;
	}
	if (trace->kernel && trace->has_coverage)
		g_ptr_array_add(events->kernel_snapshots, (void *)trace);
	if (trace->kernel) {
		events->kernel_release = trace->kernel_release;
		events->kernel_version = trace->kernel_version;
		events->lockdown = trace->lockdown;
	}
	for (uint32_t id = 0; id < channel->nr_ids; id++) {
		struct event_layout *layout = channel->events[id];
		enum meaning meaning;
		const char *subject;

		if (!layout)
			continue;
		meaning = meaning_find(layout->name, trace->kernel, &subject)->meaning;
		g_hash_table_add(events->declared_names, (void *)layout->name);
		events->declared_meanings[meaning] = true;
		layout->recall = recall_choose(events, layout->name, meaning);
	}
}

/*
 * Returns a key such as "host/ust/uid/0/64-bit/channel0_1", which is the same for this stream in
 * each snapshot of a session. Returns NULL if the stream has no such key.
 */
static char *source_key(const struct stream_facts *stream)
{
	const struct trace_facts *trace = stream->channel->trace;
	const char *path = g_strrstr(stream->path, trace->kernel ? "/kernel/" : "/ust/");

	return path && !stream->is_dump ? g_strconcat(trace->host ? trace->host : "", path, NULL) :
					  NULL;
}

void census_take(struct census *census, const struct stream_facts *stream, enum stream_stage stage)
{
	struct events *events = census->events;
	g_autofree char *key = source_key(stream);
	const struct stream_facts *other = key ? g_hash_table_lookup(census->sources, key) : NULL;

	if (stage == STREAM_DECLARED || stage == STREAM_EXTENDED) {
		events->nr_kernel_streams +=
			stream->channel->trace->kernel && stage == STREAM_DECLARED;
		if (!stream->channel->is_announced)
			channel_declare(events, stream);
		if (!stream->channel->is_announced && stage == STREAM_DECLARED)
			g_ptr_array_add(census->streams, (void *)stream);
		stream->channel->is_announced = true;
	} else if (stage == STREAM_ENDED) {
		events->nr_kernel_streams -= stream->channel->trace->kernel;
		if (other == stream)
			g_hash_table_remove(census->sources, key);
	} else if (key) {
		events->has_overlap |= other && other->lineage != stream->lineage;
		g_hash_table_insert(census->sources, g_steal_pointer(&key), (void *)stream);
	}
}
