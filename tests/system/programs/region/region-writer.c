// SPDX-License-Identifier: MIT
/*
 * Usage: region-writer IMAGE <SCRIPT
 *
 * Writes the image of a persistent region of 32 MiB. Its recording begins 1 s after boot, and times
 * are microseconds from then. A line of the script is one of
 *
 *	kernel|early CPUS RING BLOCK	a channel, in which later events of its kind go
 *	user|retained UID CPUS RING BLOCK
 *	note TOPIC TEXT			with the seed of the latest channel, unless TOPIC is 1 or 2.
 *					@N in TEXT is channel N's seed, and "|" is a newline
 *	TIME RING switch PREV-NAME PREV-TID PREV-STATE NEXT-NAME NEXT-TID
 *	TIME RING waking NAME TID CPU
 *	TIME RING kernel ID NUMBER...	any kernel record, with 64-bit fields
 *	TIME RING [abort] PROVIDER:NAME TID [FIELD=VALUE]...
 *	TIME RING lost COUNT		in the latest channel
 *	TIME RING count NUMBER		sets that ring's count of records
 *	TIME RING keep			notes that ring's latest event as retained
 *	TIME write-back|shutdown|left
 *	TIME panic CPU TID NAME MESSAGE
 *
 * RING is a CPU, or one more for the spare ring. A value is a number if it starts like one. An
 * aborted event is whole, and not committed. Each event's place in the image is printed.
 */
#include <ctype.h>
#include <inttypes.h>

#include "region-model.h"

#define IMAGE_BYTES (32 << 20)
#define BEGAN_NS 1000000000ULL
#define MAX_CHANNELS 8
#define MAX_NAMES 32
#define MAX_FIELDS 8

static struct model model = {
	.size_bytes = IMAGE_BYTES, .recording = 0x1234, .source = WEFT_CLOCK_TSC, .now_ns = BEGAN_NS
};

static struct channel {
	struct model_channel model;
	char *names[MAX_NAMES];
	const struct weft_record *latest[MODEL_RINGS];
} channels[MAX_CHANNELS], *latest, *kernel, *user;

static char *rest;
static char retained[4096];
static size_t retained_bytes;

static char *word(void)
{
	char *next = strsep(&rest, " ");

	CHECK(next);
	return next;
}

static void channel_add(const char *kind)
{
	bool is_user = *kind == 'u' || *kind == 'r';
	struct weft_region_entry *entry;

	latest = latest ? latest + 1 : channels;
	CHECK(latest < channels + MAX_CHANNELS);
	*(is_user ? &user : &kernel) = latest;
	entry = &latest->model.entry;
	entry->kind = is_user ? WEFT_EXTENT_USER : WEFT_EXTENT_KERNEL;
	entry->flags = *kind == 'e' ? WEFT_EXTENT_EARLY : 0;
	entry->uid = is_user ? (uint32_t)number(word()) : 0;
	entry->channel.mode = *kind == 'r' ? WEFT_MODE_DISCARD : WEFT_MODE_OVERWRITE;
	entry->channel.nr_cpus = (uint32_t)number(word());
	entry->channel.ring_bytes = (uint32_t)number(word());
	entry->channel.block_bytes = (uint32_t)number(word());
	model_channel_open(&model, &latest->model);
}

static void note_add(void)
{
	uint32_t topic = (uint32_t)number(word());
	size_t size_bytes;
	char *text;
	FILE *out = open_memstream(&text, &size_bytes);

	for (; *rest; rest++) {
		if (*rest == '@')
			fprintf(out, "%" PRId64,
				(int64_t)channels[*++rest - '0'].model.entry.channel.seed);
		else
			fputc(*rest == '|' ? '\n' : *rest, out);
	}
	fclose(out);
	model_note(&model, topic, topic > 2 ? latest->model.entry.channel.seed : 0, text,
		   size_bytes);
	free(text);
}

static void event_put(struct channel *channel, unsigned int ring, const struct model_event *event,
		      bool commits)
{
	CHECK(channel && ring < model_nr_rings(&channel->model));
	channel->latest[ring] = model_write(&model, &channel->model, ring, event, commits);
	printf("%td\n", (const uint8_t *)channel->latest[ring] - model.bytes);
}

static void task_read(char *comm, __s32 *tid)
{
	strncpy(comm, word(), WEFT_PROCNAME_BYTES - 1);
	*tid = (int32_t)number(word());
}

static void kernel_event(unsigned int ring, const char *kind)
{
	static int32_t running[MODEL_RINGS];
	union {
		struct weft_sched_switch change;
		struct weft_sched_wakeup wakeup;
		uint64_t words[MAX_FIELDS];
	} fields = { .words = { 0 } };
	struct model_event event = { .scalars = &fields };

	if (!strcmp(kind, "switch")) {
		task_read(fields.change.prev_comm, &fields.change.prev_tid);
		fields.change.prev_state = (int64_t)number(word());
		task_read(fields.change.next_comm, &fields.change.next_tid);
		fields.change.prev_prio = fields.change.next_prio = 20;
		running[ring] = fields.change.prev_tid;
		event.scalars_bytes = sizeof(fields.change);
	} else if (!strcmp(kind, "waking")) {
		task_read(fields.wakeup.task.comm, &fields.wakeup.task.tid);
		fields.wakeup.target_cpu = (int32_t)number(word());
		event.id = WEFT_KERNEL_SCHED_WAKING;
		event.scalars_bytes = sizeof(fields.wakeup);
	} else {
		event.id = (uint32_t)number(word());
		for (; rest && event.scalars_bytes < sizeof(fields.words); event.scalars_bytes += 8)
			fields.words[event.scalars_bytes / 8] = number(word());
	}
	event.ids = (struct weft_context_ids){ running[ring], running[ring] };
	event_put(kernel, ring, &event, true);
	if (!strcmp(kind, "switch"))
		running[ring] = fields.change.next_tid;
}

static void user_event(unsigned int ring, const char *name, bool commits)
{
	int32_t tid = (int32_t)number(word());
	struct model_part parts[MAX_FIELDS];
	char kinds[MAX_FIELDS + 1] = "";
	const char *names[MAX_FIELDS];
	uint64_t scalars[MAX_FIELDS];
	struct model_event event = { .ids = { tid, tid }, .scalars = scalars, .parts = parts };

	for (unsigned int i = 0; rest && i < MAX_FIELDS; i++) {
		char *value = word();

		names[i] = strsep(&value, "=");
		CHECK(value);
		kinds[i] = isdigit((unsigned char)*value) ? 'i' : 's';
		if (kinds[i] == 's') {
			parts[event.nr_parts++] =
				(struct model_part){ value, (uint32_t)strlen(value) };
		} else {
			scalars[event.scalars_bytes / 8] = number(value);
			event.scalars_bytes += 8;
		}
	}
	CHECK(user);
	for (event.id = 1; user->names[event.id] && strcmp(user->names[event.id], name) != 0;)
		CHECK(++event.id < MAX_NAMES);
	if (!user->names[event.id]) {
		user->names[event.id] = strdup(name);
		model_describe(&model, &user->model, event.id, name, kinds, names);
	}
	event_put(user, ring, &event, commits);
}

static void retained_keep(unsigned int ring)
{
	const uint32_t prefix[] = { ring, user->model.controls[ring].nr_records - 1 };
	struct weft_record header = *user->latest[ring];
	char *to = retained + retained_bytes;

	CHECK(retained_bytes + sizeof(prefix) + header.size_bytes <= sizeof(retained));
	header.id_cpu |= ring << WEFT_RECORD_ID_BITS;
	header.ticks = model.now_ns;
	to = mempcpy(mempcpy(to, prefix, sizeof(prefix)), &header, sizeof(header));
	memcpy(to, user->latest[ring] + 1, header.size_bytes - sizeof(header));
	retained_bytes += sizeof(prefix) + header.size_bytes;
}

static void ring_act(unsigned int ring, const char *verb)
{
	CHECK(ring < MODEL_RINGS && latest);
	if (!strcmp(verb, "lost"))
		latest->model.controls[ring].lost_full += number(word());
	else if (!strcmp(verb, "count"))
		latest->model.controls[ring].nr_records = (uint32_t)number(word());
	else if (!strcmp(verb, "keep"))
		retained_keep(ring);
	else if (!strcmp(verb, "abort"))
		user_event(ring, word(), false);
	else if (strchr(verb, ':'))
		user_event(ring, verb, true);
	else
		kernel_event(ring, verb);
}

static void machine_act(const char *verb)
{
	struct weft_region_ending ending = { .cause = *verb == 's' ? WEFT_ENDING_SHUTDOWN :
								     WEFT_ENDING_LEFT };

	for (struct channel *channel = channels; latest && channel <= latest; channel++)
		model_progress(&model, &channel->model);
	model_beat(&model);
	if (!strcmp(verb, "panic")) {
		ending.cause = WEFT_ENDING_PANIC;
		ending.cpu = (uint32_t)number(word());
		ending.tid = (int32_t)number(word());
		snprintf(ending.comm, sizeof(ending.comm), "%s", word());
		snprintf(ending.message, sizeof(ending.message), "%s", rest);
	}
	if (strcmp(verb, "write-back") != 0)
		model_end(&model, ending);
}

static void line_run(void)
{
	char *first = word(), *second;

	if (!strcmp(first, "note")) {
		note_add();
	} else if (!isdigit((unsigned char)*first)) {
		channel_add(first);
	} else {
		model.now_ns = BEGAN_NS + 1000 * number(first);
		second = word();
		if (isdigit((unsigned char)*second))
			ring_act((unsigned int)number(second), word());
		else
			machine_act(second);
	}
}

int main(int argc, char **argv)
{
	static char line[8192];
	FILE *out;

	if (argc != 2)
		errx(2, "usage: %s IMAGE <SCRIPT", argv[0]);
	model.bytes = calloc(1, IMAGE_BYTES);
	CHECK(model.bytes);
	model_begin(&model);
	while (fgets(line, sizeof(line), stdin)) {
		line[strcspn(line, "\n")] = '\0';
		rest = line + strspn(line, "\t ");
		if (*rest)
			line_run();
	}
	for (struct channel *channel = channels; retained_bytes && channel <= latest; channel++) {
		if (channel->model.entry.channel.mode == WEFT_MODE_DISCARD)
			model_note(&model, 5, channel->model.entry.channel.seed, retained,
				   retained_bytes);
	}
	out = fopen(argv[1], "we");
	CHECK(out && fwrite(model.bytes, model.used_bytes, 1, out) == 1 && !fflush(out));
	CHECK(!ftruncate(fileno(out), IMAGE_BYTES) && !fclose(out));
	return 0;
}
