// SPDX-License-Identifier: MIT
#include "traces.h"

#include <inttypes.h>

#include "daemon/ctf/compressed.h"
#include "daemon/ctf/trace.h"
#include "reader.h"
#include "tools/decode/find.h"
#include "tools/decode/reader.h"

struct bytes file_load(const char *path)
{
	gsize size_bytes;
	char *data;

	REQUIRE(g_file_get_contents(path, &data, &size_bytes, NULL), "%s", path);
	return (struct bytes){ data, size_bytes };
}

void file_store(const char *path, struct bytes bytes)
{
	AUTO_CLOSE int fd = open(path, O_WRONLY | O_TRUNC);

	REQUIRE(write(fd, bytes.data, bytes.size_bytes) == (ssize_t)bytes.size_bytes, "%m");
}

/* The decoder takes high ids only from a text that is long enough to have declared the lower ones.
 */
static void metadata_pad(const char *folder)
{
	AUTO_FREE char *path = format_text("%s/metadata", folder);
	struct bytes text = file_load(path);
	size_t nr_blanks = 0;
	FILE *file;

	for (const char *at = text.data; (at = strstr(at, "\";\n\tid = ")); at++)
		nr_blanks += 8 * strtoul(at + strlen("\";\n\tid = "), NULL, 10);
	file = must(fopen(path, "a"));
	fprintf(file, "%*s", (int)nr_blanks, "");
	fclose(file);
	g_free(text.data);
}

static void stream_choose(struct written *written, struct trace *trace, unsigned int index)
{
	AUTO_FREE char *name = format_text("stream_%u", index);
	struct recording recording;
	size_t size_bytes;
	FILE *out = must(open_memstream(&written->values[index], &size_bytes));

	recording_init(&recording);
	recording_fill(&recording);
	if (recording_encode(&recording, trace, name, &written->losses).recorded)
		written->paths[index] = format_text("%s/%s%s", written->folder, name,
						    written->is_compressed ? ".zst" : "");
	recording_print(out, &recording);
	fclose(out);
	recording_free(&recording);
}

void written_choose(struct written *written, bool may_compress)
{
	struct rights rights = { .uid = geteuid() };
	struct output output;
	struct file_sink files;
	struct trace *trace;
	struct error error;

	*written = (struct written){ .nr_streams = 1 + choose(MAX_STREAMS),
				     .is_compressed = may_compress && one_in(3) };
	scratch_empty(AT_FDCWD, scratch_folder());
	output_init(&output, scratch_folder(), &rights);
	REQUIRE(!output_claim(&output, &error), "%s", error.text);
	file_sink_init(&files, &output);
	if (written->is_compressed)
		file_sink_compress(&files);
	trace = trace_create(&files.sink, &(struct trace_identity){ .name = "fuzz" });
	REQUIRE(!trace_commit(trace), "%m");
	written->folder = format_text("%s/%s", scratch_folder(), trace->folder);
	for (unsigned int i = 0; i < written->nr_streams; i++)
		stream_choose(written, trace, i);
	REQUIRE(!trace_commit(trace) && !file_sink_sync(&files), "%m");
	file_sink_end(&files);
	trace_destroy(trace);
	output_free(&output);
	metadata_pad(written->folder);
}

void written_free(struct written *written)
{
	for (unsigned int i = 0; i < written->nr_streams; i++) {
		free(written->paths[i]);
		free(written->values[i]);
	}
	free(written->folder);
}

static int line_compare(const void *a, const void *b)
{
	return strcmp(*(char *const *)a, *(char *const *)b);
}

/* libbabeltrace2 2.1 does not keep the order of labels. */
static void labels_print(FILE *out, struct field_ref field)
{
	g_autoptr(GPtrArray) labels = g_ptr_array_new();
	unsigned int place = 0;

	fprintf(out, "<%d %d %d %d", field.type->kind, field.type->bits, field.type->base,
		field.type->is_enum);
	for (const char *label; (label = field_label_next(field, &place));)
		g_ptr_array_add(labels, (void *)label);
	g_ptr_array_sort(labels, line_compare);
	for (guint i = 0; i < labels->len; i++)
		string_print(out, labels->pdata[i], strlen(labels->pdata[i]));
	fputc('>', out);
}

/* Without @all, it prints as record_print() does. */
static void value_print(FILE *out, struct field_ref field, bool all)
{
	struct field_ref element;
	size_t size_bytes;

	REQUIRE(field.type, "a field is absent");
	if (field_is_integer(field)) {
		if (all)
			labels_print(out, field);
		integer_print(out, (uint64_t)field_integer(field, 0));
	} else if (field_is(field, FIELD_REAL)) {
		real_print(out, field_real(field));
	} else if (field_is(field, FIELD_TEXT)) {
		const char *characters = field_characters(field, &size_bytes);

		REQUIRE(strlen(field_text(field)) == size_bytes, "a text has two lengths");
		string_print(out, characters, size_bytes);
	} else if (field_is(field, FIELD_ARRAY)) {
		for (uint64_t left = field_elements(field, &element); left; left--) {
			value_print(out, element, all);
			element.at = field_end(element);
		}
	} else if (field_is(field, FIELD_VARIANT)) {
		value_print(out, field_choice(field), all);
	} else {
		for (unsigned int i = 0; i < field.type->nr_members; i++) {
			const struct member *member = &field.type->members[i];

			if (all)
				fprintf(out, "%s%s", member->name, member->is_length ? "#" : "=");
			value_print(out, member_get(member, field.at), all);
		}
	}
}

static char *event_describe(const struct event_run *run, bool all)
{
	const struct event_layout *layout = run->layouts[run->next->id];
	struct field_ref context = { layout->context, run->bytes + run->next->offset };
	size_t size_bytes;
	char *line;
	FILE *out = must(open_memstream(&line, &size_bytes));

	integer_print(out, (uint64_t)run->next->time_ns);
	integer_print(out, (uint64_t)run->cpu);
	string_print(out, layout->name, strlen(layout->name));
	value_print(out, context, all);
	value_print(out, (struct field_ref){ layout->payload, field_end(context) }, all);
	fputs(all ? run->stream->path : "\n", out);
	fclose(out);
	return line;
}

static bool events_take(struct event_run *run, int64_t until_ns, void *data)
{
	struct found *found = data;
	const char *path = run->stream->path;

	do {
		struct found_event event = { run->next->time_ns,
					     (unsigned int)(path[strlen(path) - 1] - '0'),
					     run->next->id, event_describe(run, true) };
		AUTO_FREE char *values = event_describe(run, false);
		GArray *events = found->events;

		REQUIRE(!events->len ||
				g_array_index(events, struct found_event, events->len - 1).ns <=
					event.ns,
			"time goes back to %s", event.line);
		g_array_append_val(events, event);
		g_string_append(found->values[event.stream], values);
	} while (++run->next != run->end && run->next->time_ns <= until_ns);
	return true;
}

static bool loss_take(const struct trace_loss *loss, void *data)
{
	struct found *found = data;

	REQUIRE(loss->has_times && loss->begin_ns <= loss->end_ns, "a loss of %s", loss->stream);
	found->nr_gaps += loss->cause != NULL;
	*(loss->whole_packets ? &found->losses.nr_packets : &found->losses.nr_events) +=
		loss->count;
	g_ptr_array_add(found->loss_lines,
			format_text("%s %d %d %" PRIu64 " %" PRId64 " %" PRId64, loss->stream,
				    loss->has_uid, loss->whole_packets, loss->count, loss->begin_ns,
				    loss->end_ns));
	return true;
}

static void stream_take(const struct stream_facts *stream, enum stream_stage stage, void *data)
{
	for (uint32_t id = 0; stage == STREAM_DECLARED && id < stream->channel->nr_ids; id += 3) {
		if (stream->channel->events[id])
			stream->channel->events[id]->recall = RECALL_ALL;
	}
}

static void damage_take(const char *message, void *data)
{
	g_string_append_printf(((struct found *)data)->damages, "%s\n", message);
}

static void event_clear(void *event)
{
	free(((struct found_event *)event)->line);
}

void found_read(struct found *found, const char *folder, bool by_library, int64_t begin_ns)
{
	const struct reader_hooks hooks = { events_take, loss_take, stream_take, damage_take,
					    found };
	struct found_traces traces;
	struct reader *reader;
	struct error error;
	int64_t first_ns;

	*found = (struct found){ .events = g_array_new(false, false, sizeof(struct found_event)),
				 .loss_lines = g_ptr_array_new_with_free_func(free),
				 .damages = g_string_new("") };
	g_array_set_clear_func(found->events, event_clear);
	for (int i = 0; i < MAX_STREAMS; i++)
		found->values[i] = g_string_new("");
	REQUIRE(!traces_find(folder, &traces, &error), "%s", error.text);
	setenv("WEFT_READER", by_library ? "babeltrace" : "", 1);
	reader = reader_open(folder, traces.traces, &hooks, false, &error);
	found_traces_free(&traces);
	first_ns = reader ? reader_first_ns(reader) : 0;
	found->has_failed = !reader || reader_run(reader, begin_ns);
	if (found->has_failed)
		g_string_append(found->damages, error.text);
	else if (begin_ns == INT64_MIN && found->events->len)
		REQUIRE(first_ns == g_array_index(found->events, struct found_event, 0).ns,
			"the first event is not at %" PRId64, first_ns);
	if (reader)
		reader_end_ns(reader);
	reader_close(reader);
}

void found_free(struct found *found)
{
	g_array_unref(found->events);
	g_ptr_array_unref(found->loss_lines);
	g_string_free(found->damages, true);
	for (int i = 0; i < MAX_STREAMS; i++)
		g_string_free(found->values[i], true);
}

static char *lines_join(const struct found *found)
{
	g_autoptr(GPtrArray) lines = g_ptr_array_new();

	g_ptr_array_extend(lines, found->loss_lines, NULL, NULL);
	for (guint i = 0; i < found->events->len; i++)
		g_ptr_array_add(lines, g_array_index(found->events, struct found_event, i).line);
	g_ptr_array_sort(lines, line_compare);
	g_ptr_array_add(lines, NULL);
	return g_strjoinv("\n", (char **)lines->pdata);
}

void found_compare(const struct found *direct, const struct found *library)
{
	g_autofree char *ours = lines_join(direct), *theirs = lines_join(library);

	REQUIRE(!strcmp(ours, theirs), "the decoder reads\n%s\nand libbabeltrace2\n%s", ours,
		theirs);
}

/* GLib's own leaks its table on purpose as that grows, which the sanitizer would report. */
const char *g_intern_string(const char *text)
{
	static GStringChunk *texts;

	if (!texts)
		texts = g_string_chunk_new(4096);
	return text ? g_string_chunk_insert_const(texts, text) : NULL;
}
