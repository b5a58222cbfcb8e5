// SPDX-License-Identifier: MIT
#include "tools/decode/foreign.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/wait.h>

#include "tools/cli/text.h"
#include "tools/decode/babeltrace.h"
#include "tools/decode/pipe.h"

#ifdef WEFT_BOARD

struct cursor *foreign_open(struct reading *reading, const GPtrArray *folders, bool needs_end)
{
	AUTO_FREE char *shown = text_escape(folders->pdata[0]);

	fail(reading->error,
	     "the trace in \"%s\" needs libbabeltrace2, which a board's build lacks: another tracer or a relay wrote it, or its metadata is damaged.\n"
	     "      Copy the trace to a host, and run the same command there.",
	     shown);
	return NULL;
}

#else

struct foreign {
	struct cursor cursor;
	pid_t pid;
	FILE *in;
	GPtrArray *channels, *streams;
	struct trace_facts *facts; /* of the latest channel */
	const struct field_type *context; /* of the latest channel */
	int64_t end_ns;

	/* A record that has been read, and whose time has not come. */
	enum pipe_record record;
	struct stream_facts *stream;
	struct trace_loss loss;
	struct event_mark mark;
	GString *bytes;

	/* foreign_first_ns() reads past some news, which waits here. */
	GQueue early;
};

/* A record of a loss, or of the start or the end of a stream. */
struct news {
	enum pipe_record record;
	struct stream_facts *stream;
	struct trace_loss loss;
};

/* At the pipe's end a number is 0 and a text is empty. */
static uint64_t number_get(struct foreign *foreign)
{
	uint64_t number;

	return fread_unlocked(&number, sizeof(number), 1, foreign->in) ? number : 0;
}

/* The result lasts until the next call. */
static const char *text_get(struct foreign *foreign)
{
	size_t size_bytes = (size_t)number_get(foreign);
	char *bytes = g_string_set_size(foreign->bytes, size_bytes + FIELD_SLACK_BYTES)->str;

	memset(bytes + fread_unlocked(bytes, 1, size_bytes, foreign->in), 0, FIELD_SLACK_BYTES);
	return bytes;
}

static const char *text_keep(struct foreign *foreign)
{
	return pool_keep(foreign->cursor.reading->pool, g_strdup(text_get(foreign)));
}

static void ranges_get(struct foreign *foreign, struct field_type *type)
{
	GArray *ranges = g_array_new(false, false, sizeof(struct label_range));

	for (uint64_t nr_labels = number_get(foreign); nr_labels; nr_labels--) {
		struct label_range range = { .label = text_keep(foreign) };

		for (uint64_t count = number_get(foreign); count; count--) {
			range.first = number_get(foreign);
			range.last = number_get(foreign);
			g_array_append_val(ranges, range);
		}
	}
	type->nr_ranges = ranges->len;
	type->ranges = pool_keep(foreign->cursor.reading->pool, g_array_free(ranges, false));
}

static const struct field_type *type_get(struct foreign *foreign)
{
	GPtrArray *pool = foreign->cursor.reading->pool;
	struct field_type *type = POOL_NEW(pool, struct field_type, 1);

	type->kind = (enum field_kind)number_get(foreign);
	if (type->kind <= FIELD_BOOL) {
		type->bits = (uint8_t)number_get(foreign);
		type->base = (uint8_t)number_get(foreign);
		type->is_enum = number_get(foreign);
		ranges_get(foreign, type);
	} else if (type->kind == FIELD_TEXT) {
		type->extent = EXTENT_NUL;
	} else if (type->kind == FIELD_ARRAY) {
		type->extent = (enum field_extent)number_get(foreign);
		type->length = number_get(foreign);
		type->element = type_get(foreign);
	} else if (type->kind == FIELD_STRUCT || type->kind == FIELD_VARIANT) {
		type->nr_members = (unsigned int)number_get(foreign);
		type->members = POOL_NEW(pool, struct member, type->nr_members);
		type->tag_bytes = PIPE_TAG_BYTES;
		for (unsigned int i = 0; i < type->nr_members; i++) {
			type->members[i].name = text_keep(foreign);
			type->members[i].type = type_get(foreign);
		}
	}
	field_type_finish(type);
	/* In the pipe, no two numbers share a byte. */
	if (type->kind <= FIELD_BOOL)
		type->size_bytes = (type->bits + CHAR_BIT - 1U) / CHAR_BIT;
	return type;
}

static void channel_get(struct foreign *foreign)
{
	GPtrArray *pool = foreign->cursor.reading->pool;
	struct channel_layout *channel = POOL_NEW(pool, struct channel_layout, 1);
	size_t count = (size_t)number_get(foreign);

	channel->trace = foreign->facts = POOL_NEW(pool, struct trace_facts, 1);
	channel->events = POOL_NEW(pool, struct event_layout *, count);
	foreign->context = type_get(foreign);
	g_ptr_array_add(foreign->channels, channel);
}

static void layout_get(struct foreign *foreign)
{
	struct channel_layout *channel = foreign->channels->pdata[foreign->channels->len - 1];
	struct event_layout *layout =
		POOL_NEW(foreign->cursor.reading->pool, struct event_layout, 1);

	layout->name = g_intern_string(text_get(foreign));
	layout->trace = channel->trace;
	layout->context = foreign->context;
	layout->payload = type_get(foreign);
	layout->own_context = type_get(foreign);
	channel->events[channel->nr_ids++] = layout;
}

static void stream_get(struct foreign *foreign)
{
	struct stream_facts *stream =
		POOL_NEW(foreign->cursor.reading->pool, struct stream_facts, 1);
	struct channel_layout *channel = foreign->channels->pdata[number_get(foreign)];

	stream_facts_init(stream, channel, text_keep(foreign));
	stream->has_time = number_get(foreign);
	g_ptr_array_add(foreign->streams, stream);
	cursor_tell(&foreign->cursor, stream, STREAM_DECLARED);
}

static void loss_get(struct foreign *foreign)
{
	struct trace_loss *loss = &foreign->loss;

	*loss = trace_loss_of(foreign->stream);
	loss->whole_packets = number_get(foreign);
	loss->count = number_get(foreign);
	loss->has_times = number_get(foreign);
	loss->begin_ns = (int64_t)number_get(foreign);
	loss->end_ns = (int64_t)number_get(foreign);
}

static void event_get(struct foreign *foreign)
{
	struct cursor *cursor = &foreign->cursor;

	foreign->mark.id = (uint32_t)number_get(foreign);
	foreign->mark.time_ns = (int64_t)number_get(foreign);
	cursor->run.cpu = cpu_checked(number_get(foreign));
	cursor->run.stream = foreign->stream;
	cursor->run.layouts = foreign->stream->channel->events;
	cursor->run.bytes = (const uint8_t *)text_get(foreign);
}

/* Returns false unless the record only declares something. */
static bool declaration_get(struct foreign *foreign)
{
	const char *key;

	switch (foreign->record) {
	case PIPE_END_TIME:
		foreign->end_ns = (int64_t)number_get(foreign);
		return true;
	case PIPE_CHANNEL:
		channel_get(foreign);
		return true;
	case PIPE_SETTING_TEXT:
		key = text_keep(foreign);
		trace_facts_set_text(foreign->facts, key, text_get(foreign));
		return true;
	case PIPE_SETTING_NUMBER:
		key = text_keep(foreign);
		trace_facts_set_number(foreign->facts, key, (int64_t)number_get(foreign));
		return true;
	case PIPE_LAYOUT:
		layout_get(foreign);
		return true;
	case PIPE_STREAM:
		stream_get(foreign);
		return true;
	default:
		return false;
	}
}

/* Reads the next record that has a place in time. Returns that time, or INT64_MIN for "now". */
static int64_t record_get(struct foreign *foreign)
{
	int64_t ns = INT64_MIN;

	do
		foreign->record = (enum pipe_record)number_get(foreign);
	while (declaration_get(foreign));
	if (foreign->record >= PIPE_STREAM_STARTED && foreign->record <= PIPE_LOSS)
		foreign->stream = foreign->streams->pdata[number_get(foreign)];
	if (foreign->record == PIPE_STREAM_STARTED) {
		ns = (int64_t)number_get(foreign);
	} else if (foreign->record == PIPE_LOSS) {
		loss_get(foreign);
		ns = foreign->loss.has_times ? foreign->loss.begin_ns : ns;
	} else if (foreign->record == PIPE_EVENT) {
		event_get(foreign);
		ns = foreign->stream->has_time ? foreign->mark.time_ns : ns;
	} else if (foreign->record == PIPE_FAILURE) {
		text_get(foreign);
	}
	if (feof(foreign->in))
		foreign->record = PIPE_CUT;
	return ns;
}

static void record_await(struct foreign *foreign)
{
	int64_t ns = record_get(foreign);

	foreign->cursor.time_ns = MAX(foreign->cursor.time_ns, ns);
}

/* Returns whether the record ends the reading with an error, which it sets. */
static bool record_fails(const struct foreign *foreign)
{
	const struct reading *reading = foreign->cursor.reading;
	AUTO_FREE char *shown = NULL;

	if (foreign->record == PIPE_FAILURE)
		return fail(reading->error, "%s", foreign->bytes->str);
	if (foreign->record != PIPE_CUT)
		return false;
	shown = text_escape(reading->root);
	return fail(
		reading->error,
		"libbabeltrace2 crashed, or needed too much memory or time, on the trace in \"%s\", which is probably damaged.\n"
		"      If it is a copy, copy it again.",
		shown);
}

static enum step news_tell(struct foreign *foreign, const struct news *news)
{
	if (news->record == PIPE_LOSS)
		return cursor_lose(&foreign->cursor, &news->loss);
	cursor_tell(&foreign->cursor, news->stream,
		    news->record == PIPE_STREAM_STARTED ? STREAM_STARTED : STREAM_ENDED);
	return STEP_MORE;
}

static bool record_is_news(const struct foreign *foreign)
{
	return foreign->record == PIPE_STREAM_STARTED || foreign->record == PIPE_STREAM_ENDED ||
	       foreign->record == PIPE_LOSS;
}

static enum step foreign_step(struct cursor *cursor)
{
	struct foreign *foreign = (struct foreign *)cursor;
	g_autofree struct news *early = g_queue_pop_head(&foreign->early);
	enum step step = STEP_MORE;

	if (early)
		return news_tell(foreign, early);
	if (record_fails(foreign))
		return STEP_FAILED;
	if (foreign->record == PIPE_DONE)
		return STEP_END;
	if (record_is_news(foreign)) {
		step = news_tell(foreign,
				 &(struct news){ foreign->record, foreign->stream, foreign->loss });
	} else if (!cursor->run.next) {
		cursor->run.next = &foreign->mark;
		cursor->run.end = cursor->run.next + 1;
		return STEP_MORE;
	}
	cursor->run.next = cursor->run.end = NULL;
	record_await(foreign);
	return step;
}

static int64_t foreign_first_ns(struct cursor *cursor)
{
	struct foreign *foreign = (struct foreign *)cursor;

	while (record_is_news(foreign)) {
		struct news early = { foreign->record, foreign->stream, foreign->loss };

		g_queue_push_tail(&foreign->early, g_memdup2(&early, sizeof(early)));
		record_await(foreign);
	}
	return foreign->record == PIPE_EVENT ? foreign->mark.time_ns : INT64_MAX;
}

static int64_t foreign_end_ns(struct cursor *cursor)
{
	return ((struct foreign *)cursor)->end_ns;
}

static void foreign_free(struct cursor *cursor)
{
	struct foreign *foreign = (struct foreign *)cursor;

	kill(foreign->pid, SIGKILL);
	fclose(foreign->in);
	waitpid(foreign->pid, NULL, 0);
	g_ptr_array_unref(foreign->channels);
	g_ptr_array_unref(foreign->streams);
	g_string_free(foreign->bytes, true);
	g_queue_clear_full(&foreign->early, g_free);
	free(foreign);
}

struct cursor *foreign_open(struct reading *reading, const GPtrArray *folders, bool needs_end)
{
	static const struct cursor_ops ops = { foreign_step, foreign_first_ns, foreign_end_ns,
					       foreign_free };
	struct foreign *foreign;
	pid_t pid = -1;
	int ends[2];

	/* The child must not write our buffers a second time, and its pid must stay ours. */
	fflush(NULL);
	signal(SIGCHLD, SIG_DFL);
	if (pipe2(ends, O_CLOEXEC) || (pid = fork()) < 0) {
		fail(reading->error, "cannot start a process for libbabeltrace2: %m");
		return NULL;
	}
	close(ends[!!pid]);
	if (!pid)
		babeltrace_main(must(fdopen(ends[1], "w")), reading->root, folders, needs_end);

	foreign = NEW(struct foreign);
	*foreign = (struct foreign){
		.cursor = { .time_ns = INT64_MIN, .ops = &ops, .reading = reading },
		.pid = pid,
		.in = must(fdopen(ends[0], "r")),
		.channels = g_ptr_array_new(),
		.streams = g_ptr_array_new(),
		.end_ns = INT64_MIN,
		.bytes = g_string_new(""),
	};
	record_await(foreign);
	if (!record_fails(foreign))
		return &foreign->cursor;
	foreign_free(&foreign->cursor);
	return NULL;
}

#endif
