// SPDX-License-Identifier: MIT
/*
 * "weft recover" finds just the events of an arena that is whole. From any other it writes only in
 * its own folder, and only traces that open and hold as many events as it says.
 */
#include <glob.h>

#include <uapi/label.h>

#include "lib/shared/hash.h"
#include "tests/fuzz/jail.h"
#include "tests/fuzz/reader.h"
#include "tests/fuzz/recording.h"
#include "daemon/drain/salvage.h"

/* A sound channel may ask for gigabytes of reading, which would only slow the search. */
#define MAX_DATA_BYTES MIB

static bool damaged;

void harness_init(void)
{
	jail_init();
}

/* Damage goes to the first @hot_bytes, since the rest of a structure is mostly unused. */
static void put(int fd, uint64_t offset, void *data, size_t size_bytes, size_t hot_bytes)
{
	if (damaged && one_in(4))
		scribble(data, hot_bytes);
	REQUIRE(pwrite(fd, data, size_bytes, (off_t)offset) == (ssize_t)size_bytes, "%m");
}

static void registry_put(int fd, const struct recording *recording)
{
	for (int i = 0; i < MAX_EVENTS && recording->events[i]; i++) {
		const struct description *event = recording->events[i];
		uint64_t offset = WEFT_REGISTRY_OFFSET + EVENT_ID(i) * WEFT_ENTRY_ALIGN;
		struct weft_entry entry = { .size_bytes = (uint32_t)event->raw_bytes };
		AUTO_FREE void *bytes = exact_copy(event->raw, event->raw_bytes);

		put(fd, offset, &entry, sizeof(entry), sizeof(entry));
		put(fd, offset + sizeof(entry), bytes, event->raw_bytes, event->raw_bytes);
	}
}

static void history_put(int fd, uint64_t offset, struct weft_label *label)
{
	AUTO_FREE struct weft_label_history *history = NEW(struct weft_label_history);

	label->flags = WEFT_LABEL_HAS_RINGS;
	label->nr_gaps = choose(WEFT_LABEL_GAPS + 2);
	history->rings[0].start = (struct weft_label_mark){ choose_number(), choose_number() };
	history->rings[0].written = (struct weft_label_mark){ choose_number(), choose_number() };
	for (struct weft_label_gap *gap = history->gaps; gap < history->gaps + 3; gap++) {
		memset(gap, (int)choose(256), sizeof(*gap));
		gap->begin_ns = choose_number();
		gap->end_ns = choose_number();
	}
	put(fd, offset + sizeof(*label), history, sizeof(*history), sizeof(history->rings[0]));
}

static void label_put(int fd, uint64_t offset, const struct contexts *contexts)
{
	static const char *const names[] = { "s", "..", "../../x", "/x", "", ".", "metadata" };
	AUTO_FREE struct weft_label *label = NEW(struct weft_label);

	label->magic = WEFT_LABEL_MAGIC;
	label->generation = 1;
	label->nr_contexts = contexts->count;
	snprintf(label->session, sizeof(label->session), "%s", CHOOSE(names));
	snprintf(label->channel, sizeof(label->channel), "%s", CHOOSE(names));
	for (unsigned int i = 0; i < contexts->count; i++) {
		const struct context *context = contexts->items[i];
		const struct field *field = &context->field;

		label->contexts[i] = (struct weft_label_context){
			.field = { field->type, field->shape, (uint8_t)field->size_bytes,
				   (uint8_t)field->flags, field->length },
			.group = context->group,
			.offset = (uint8_t)context->offset,
		};
		snprintf(label->contexts[i].name, sizeof(label->contexts[i].name), "%s",
			 field->name);
		if (damaged && one_in(4))
			scribble(&label->contexts[i], 16);
	}
	label->clock.nr_pairs = choose(4);
	for (uint32_t i = 0; i < label->clock.nr_pairs; i++) {
		label->clock.pairs[i].ticks = choose_number();
		label->clock.pairs[i].ns = choose_number();
	}
	if (damaged && one_in(4))
		scribble(&label->clock, 64);
	if (damaged && choose(2))
		history_put(fd, offset, label);
	put(fd, offset, label, sizeof(*label), offsetof(struct weft_label, hostname) + 8);
}

static void arena_put(int fd, struct recording *recording)
{
	struct weft_arena_header header = { .magic = WEFT_ARENA_MAGIC,
					    .version = WEFT_ARENA_VERSION };
	uint32_t side = choose(WEFT_NR_SIDES), mask = contexts_mask(&recording->contexts);
	struct weft_channel *channel = &header.sides[side].channels[choose(WEFT_SIDE_SLOTS)];
	struct weft_ring_control control = { .head_pos = recording->head_pos,
					     .tail_pos = recording->tail_pos };
	uint64_t zone = WEFT_ZONE_OFFSET(side), data = zone + WEFT_GRANULE;
	struct weft_channel spoilt;

	*channel = (struct weft_channel){
		.generation = 1,
		.data_offset = WEFT_GRANULE,
		.control_bytes = WEFT_GRANULE,
		.nr_cpus = !recording->spare,
		.nr_spares = recording->spare,
		.ring_bytes = RING_BYTES,
		.block_bytes = BLOCK_BYTES,
		.spare_bytes = RING_BYTES,
		.spare_block_bytes = BLOCK_BYTES,
		.clock_source = choose(2) ? WEFT_CLOCK_TSC : WEFT_CLOCK_MONOTONIC,
		.context_mask = mask,
		.context_bytes = contexts_bytes(mask),
	};
	registry_put(fd, recording);
	put(fd, zone, &control, sizeof(control), sizeof(control));
	put(fd, data, recording->ring, RING_BYTES, RING_BYTES);
	label_put(fd, data + weft_label_offset(channel), &recording->contexts);
	spoilt = *channel;
	scribble(&spoilt, offsetof(struct weft_channel, reserved));
	if (damaged && one_in(3) && weft_channel_data_bytes(&spoilt) <= MAX_DATA_BYTES)
		*channel = spoilt;
	channel->checksum = weft_channel_checksum(channel);
	put(fd, 0, &header, sizeof(header), sizeof(header));
	if (damaged && one_in(8))
		REQUIRE(!ftruncate(fd, (off_t)((choose(4) ? data : 0) + choose(2 * WEFT_GRANULE))),
			"%m");
}

static size_t paths_count(const char *pattern)
{
	glob_t paths;
	size_t count = glob(pattern, GLOB_PERIOD, NULL, &paths) ? 0 : paths.gl_pathc;

	globfree(&paths);
	return count;
}

static char *traces_print(const char *folders, size_t *size_bytes)
{
	AUTO_FREE char *pattern = format_text("%s/in/out/*/%s", scratch_folder(), folders);
	char *text;
	FILE *out = must(open_memstream(&text, size_bytes));
	glob_t paths;

	glob(pattern, 0, NULL, &paths);
	for (size_t i = 0; i < paths.gl_pathc; i++)
		REQUIRE(trace_print(out, paths.gl_pathv[i], false), "babeltrace2 refuses %s",
			paths.gl_pathv[i]);
	globfree(&paths);
	fclose(out);
	return text;
}

void harness_run(void)
{
	char folder[] = "/in/out";
	struct salvage salvage = { .folder = folder, .only_unwritten = choose(2) };
	AUTO_FREE char *expected = NULL, *found = NULL;
	size_t expected_bytes, found_bytes, gaps_bytes;
	struct recording recording;
	struct error error = { "", NULL };
	AUTO_CLOSE int fd = -1;
	uint64_t nr_read = nr_events_read;
	FILE *out;
	int failed;

	damaged = choose(4);
	recording_init(&recording);
	recording.tail_pos = recording.head_pos &= -BLOCK_BYTES;
	recording_fill(&recording);
	/* Its times are not those of its clock. */
	recording.damaged = true;
	out = must(open_memstream(&expected, &expected_bytes));
	recording_print(out, &recording);
	fclose(out);

	jail_empty();
	jail_enter();
	fd = open("/arena", O_RDWR | O_CREAT, 0600);
	arena_put(fd, &recording);
	failed = salvage_arena(&salvage, fd, 0, &error);
	salvage_finish(&salvage);
	/* With the dots, the arena and the jail's own folder. */
	REQUIRE(paths_count("/*") == 4 + paths_count("/in") &&
			paths_count("/in/*") == 3 * paths_count("/in"),
		"something was written outside %s", folder);
	jail_leave();

	found = traces_print("ust/uid/*/*", &found_bytes);
	REQUIRE(nr_events_read - nr_read == salvage.nr_events, "the count is wrong");
	free(traces_print("gaps", &gaps_bytes));
	REQUIRE(damaged || !gaps_bytes, "a whole arena has a gap");
	REQUIRE(!failed || strlen(error.text) > 10, "%s", error.text);
	REQUIRE(damaged || (!failed && !strcmp(expected, found)), "%s\n%s\nbecame\n%s", error.text,
		expected, found);
	REACHED(!damaged && salvage.nr_events, "whole");
	REACHED(gaps_bytes, "damaged, with a gap");
	REACHED(failed, "damaged, and refused");
	REACHED(salvage.nr_events && strcmp(expected, found) != 0, "damaged, and read in part");
	recording_free(&recording);
}
