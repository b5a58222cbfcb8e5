// SPDX-License-Identifier: MIT
#include "tools/read/census.h"

#include "tools/read/absences.h"
#include "tools/read/binary-file.h"

void census_init(struct census *census, struct events *events)
{
	*census = (struct census){ events, g_ptr_array_new(),
				   g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL) };
	events->nr_kernel_streams = 0;
	for (guint i = 0; i < events->machines->len; i++)
		((struct machine *)events->machines->pdata[i])->nr_kernel_streams = 0;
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
	if (meaning_is_stack(meaning))
		return RECALL_NONE;
	if (meaning_is_dump(meaning) || meaning_is_of_process(meaning) ||
	    meaning_is_of_hardware(meaning) || meaning == MEANING_SHARED_LOCK ||
	    meaning == MEANING_FORK || meaning == MEANING_TASK_STATE ||
	    meaning == MEANING_TASK_IDS || !g_strcmp0(name, events->naming_event))
		return RECALL_ALL;
	return meaning == MEANING_SWITCH ? RECALL_LATEST : RECALL_NONE;
}

/* Returns the folder that has the stream's trace as ust/ or as observed/, or "". */
static char *root_find(const struct stream_facts *stream)
{
	g_autofree char *folder = g_path_get_dirname(stream->path);
	const char *end = g_strrstr(stream->path, "/ust/");

	if (!strcmp(basename(folder), "observed"))
		return g_path_get_dirname(folder);
	return g_strndup(stream->path, end ? (size_t)(end - stream->path) : 0);
}

/* The observer's trace was created at another time than the others in its recording. */
static char *recording_key(const struct stream_facts *stream)
{
	const struct trace_facts *trace = stream->channel->trace;
	g_autofree char *root = root_find(stream);
	g_autofree char *archives = g_strconcat(root, "/archives", NULL);
	g_autofree char *observed = g_strconcat(root, "/observed", NULL);
	bool is_part = trace->is_snapshot || is_chunk_name(basename(root)) ||
		       g_file_test(archives, G_FILE_TEST_IS_DIR);

	if (g_file_test(observed, G_FILE_TEST_IS_DIR))
		return g_strdup_printf("%p %p %s", trace->host, trace->boot_id, root);
	return g_strdup_printf("%p %p %p %p %s", trace->host, trace->boot_id, trace->session,
			       trace->created, is_part ? "" : root);
}

/*
 * Two recordings may each have a process 1, from namespaces that their events do not name. So each
 * has a number that sets its ids apart. The chunks and the snapshots of a session share theirs.
 */
static uint64_t id_space_find(struct events *events, const struct stream_facts *stream)
{
	g_autofree char *key = recording_key(stream);
	size_t number = GPOINTER_TO_SIZE(g_hash_table_lookup(events->id_spaces, key));

	if (!number) {
		number = g_hash_table_size(events->id_spaces) + 1;
		g_hash_table_insert(events->id_spaces, g_steal_pointer(&key),
				    GSIZE_TO_POINTER(number));
	}
	return number * 0x9e3779b97f4a7c15ULL * (MAX_PID + 1);
}

/* Before a snapshot's window, events may have been overwritten on another CPU. */
void census_finish(struct census *census)
{
	const struct events *events = census->events;

	for (guint i = 0; events->nr_earlier_events && i < 2 * events->machines->len; i++) {
		struct machine *machine = events->machines->pdata[i / 2];
		struct blindness *blind = &machine->blind[i % 2];

		if (!machine->covered_from_ns[i % 2])
			continue;
		blind->until_ns = MAX(blind->until_ns, machine->covered_from_ns[i % 2] - 1);
		machine->blind_until_ns = MAX(machine->blind_until_ns, blind->until_ns);
		blind->count++;
	}
}

/* Notes what a map of the machine's clock will need. */
static void dating_note(struct machine *machine, const struct stream_facts *stream)
{
	const struct trace_facts *trace = stream->channel->trace;
	g_autofree char *folder = g_path_get_dirname(stream->path);
	char *real = trace->is_direct ? NULL : realpath(folder, NULL);

	if (real)
		g_hash_table_add(machine->folders, real);
	if (trace->is_direct &&
	    (!machine->has_epoch || trace->epoch_offset_ns > machine->epoch_offset_ns))
		machine->epoch_offset_ns = trace->epoch_offset_ns;
	machine->has_epoch |= trace->is_direct;
}

static void channel_declare(struct events *events, const struct stream_facts *stream)
{
	const struct channel_layout *channel = stream->channel;
	const struct trace_facts *trace = channel->trace;
	struct machine *machine = machine_get(events->machines, trace);
	uint64_t id_space = id_space_find(events, stream), chunk;

	if (chunk_number(stream->path, &chunk))
		least_keep(&events->nr_earlier_chunks, &events->has_chunk, chunk);
	if (trace->is_snapshot)
		least_keep(&events->nr_earlier_events, &events->has_snapshot,
			   (uint64_t)trace->nr_earlier_events);
	if (trace->has_coverage) {
		int64_t *covered_ns = &machine->covered_from_ns[trace->kernel];

		*covered_ns = *covered_ns ? MIN(*covered_ns, trace->covered_begin_ns) :
					    trace->covered_begin_ns;
	}
	if (trace->ended) {
		machine->ended = trace->ended;
		machine->stopped_ns = trace->is_snapshot && trace->window_end_ns < trace->alive_ns ?
					      clock_date(machine->clock, trace->window_end_ns,
							 trace->epoch_offset_ns) :
					      INT64_MAX;
		machine->alive_ns =
			clock_date(machine->clock, trace->alive_ns, trace->epoch_offset_ns);
		machine->written_back_ns =
			clock_date(machine->clock, trace->written_back_ns, trace->epoch_offset_ns);
	}
	if (trace->kernel && trace->has_coverage)
		g_ptr_array_add(events->kernel_snapshots, (void *)trace);
	if (trace->kernel) {
		machine->has_kernel = true;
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
		events->declared_meanings[meaning] = machine->declared_meanings[meaning] = true;
		if (meaning == MEANING_STACK_BINARY)
			binary_copies_add(stream->path);
		layout->id_space = id_space;
		layout->recall = recall_choose(events, layout->name, meaning);
	}
}

/*
 * Returns a key of the machine and a path such as "/ust/uid/0/64-bit/channel0_1", which is the same
 * for this stream in each snapshot of a session. Returns NULL if the stream has no such key.
 */
static char *source_key(const struct stream_facts *stream)
{
	const struct trace_facts *trace = stream->channel->trace;
	const char *path = g_strrstr(stream->path, trace->kernel ? "/kernel/" : "/ust/");

	return path && !stream->is_dump ?
		       g_strdup_printf("%p %p %s", trace->host, trace->boot_id, path) :
		       NULL;
}

void census_take(struct census *census, const struct stream_facts *stream, enum stream_stage stage)
{
	struct events *events = census->events;
	g_autofree char *key = source_key(stream);
	struct machine *machine = machine_get(events->machines, stream->channel->trace);
	const struct stream_facts *other = key ? g_hash_table_lookup(census->sources, key) : NULL;

	if (stage == STREAM_DECLARED || stage == STREAM_EXTENDED) {
		bool adds = stream->channel->trace->kernel && stage == STREAM_DECLARED;

		dating_note(machine, stream);
		events->nr_kernel_streams += adds;
		machine->nr_kernel_streams += adds;
		if (!stream->channel->is_announced)
			channel_declare(events, stream);
		if (!stream->channel->is_announced && stage == STREAM_DECLARED)
			g_ptr_array_add(census->streams, (void *)stream);
		stream->channel->is_announced = true;
	} else if (stage == STREAM_ENDED) {
		events->nr_kernel_streams -= stream->channel->trace->kernel;
		machine->nr_kernel_streams -= stream->channel->trace->kernel;
		if (other == stream)
			g_hash_table_remove(census->sources, key);
	} else if (key) {
		events->has_overlap |= other && other->lineage != stream->lineage;
		g_hash_table_insert(census->sources, g_steal_pointer(&key), (void *)stream);
	}
}
