// SPDX-License-Identifier: MIT
/*
 * "weft recover" finds all that a whole region holds. Whatever noise, flipped bits and old lines do
 * to the region, it gives no event that was not written, and accounts for those that it lacks. From
 * a region whose checksums are forged, it still makes traces that open.
 */
#include <glob.h>
#include <inttypes.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "daemon/base/note-format.h"
#include "daemon/ctf/ctf.h"
#include "tests/fuzz/reader.h"
#include "tools/cli/control.h"
#include "tools/recover/recover.h"

#undef ARRAY_SIZE
#include "tests/system/programs/region/region-model.h"

#define IMAGE_BYTES (512 << 10)
#define LINE_BYTES 64
#define BLOCK_BYTES 4096
#define NR_CHANNELS 2
#define NR_MOMENTS 4
#define MAX_EVENTS 4096
#define MAX_TEXT 1500
#define TAP_ID (WEFT_KERNEL_TAPS + 5)

/* An event that was emitted. Its fields are its place in this table, and a text made from that. */
struct truth {
	uint64_t ns;
	uint64_t aborted_ns; /* of a first try that left a whole record; or 0 */
	size_t aborted_at; /* the place of that time in the image */
	unsigned int channel;
	unsigned int ring;
	uint32_t pos;
	uint32_t text_bytes;
	bool is_committed;
	bool is_found;
};

static struct world {
	struct model model;
	struct model_channel channels[NR_CHANNELS];
	struct truth events[MAX_EVENTS];
	unsigned int nr_events;
	uint64_t nr_counted; /* by all rings, with those that they started from */
	uint64_t nr_refused; /* which the writers have counted as lost */
	uint64_t accounted_at_write_back;
	uint64_t written_back_ns;
	uint64_t random;
	bool wraps; /* the first kernel ring counts from just below 2^32 */
	bool has_ending;
	bool has_panic;
} world;

static uint8_t image[IMAGE_BYTES], earlier_boot[IMAGE_BYTES], moments[NR_MOMENTS][IMAGE_BYTES];
static bool is_stale[IMAGE_BYTES / LINE_BYTES];

struct geometry {
	uint32_t nr_cpus;
	uint32_t ring_bytes;
	uint32_t most_text;
};

void harness_init(void)
{
	control.quiet = true;
}

/* The choices would run out in a long recording. */
static uint32_t draw(uint32_t limit)
{
	return (uint32_t)(mix(world.random++) % limit);
}

static void text_make(char *text, unsigned int serial, uint32_t size_bytes)
{
	for (uint32_t i = 0; i < size_bytes; i++)
		text[i] = (char)('a' + (serial + i * i) % 26);
}

static const struct weft_record *event_write(unsigned int serial, unsigned int ring, bool commits)
{
	const struct truth *truth = &world.events[serial];
	struct model_channel *channel = &world.channels[truth->channel];
	uint64_t scalars[] = { world.model.recording, serial };
	char text[MAX_TEXT];
	const struct model_event event = { model_is_kernel(channel) ? TAP_ID : 3,
					   0,
					   { 7, 8 },
					   scalars,
					   sizeof(scalars),
					   &(struct model_part){ text, truth->text_bytes },
					   1 };

	text_make(text, serial, truth->text_bytes);
	world.model.now_ns += 100 + draw(20000);
	return model_write(&world.model, channel, ring, &event, commits);
}

static void event_emit(const struct geometry *geometry, bool commits)
{
	unsigned int serial = world.nr_events++;
	struct truth *truth = &world.events[serial];
	struct model_channel *channel;
	const struct weft_record *record;

	*truth = (struct truth){ .channel = commits ? draw(NR_CHANNELS) : 1,
				 .text_bytes = draw(geometry->most_text + 1),
				 .is_committed = commits };
	channel = &world.channels[truth->channel];
	if (truth->channel && !draw(10)) {
		record = event_write(serial, draw(geometry->nr_cpus), false);
		truth->aborted_at = (size_t)((const uint8_t *)&record->ticks - world.model.bytes);
		truth->aborted_ns = world.model.now_ns;
	}
	truth->ring = draw(4) ? draw(geometry->nr_cpus) : draw(model_nr_rings(channel));
	if (world.wraps && !truth->channel && !truth->ring) {
		world.nr_counted += channel->controls[0].nr_records = -(200 + draw(200));
		world.wraps = false;
	}
	record = event_write(serial, truth->ring, commits);
	truth->ns = world.model.now_ns;
	truth->pos = channel->controls[truth->ring].head_pos - record->size_bytes;
	world.nr_counted += commits;
	if (commits && !draw(300)) {
		++*(draw(2) ? &channel->lost[0] : (uint64_t *)&channel->controls[0].lost_skipped);
		world.nr_refused++;
	}
}

static void write_back(void)
{
	world.model.now_ns += 2 * NS_PER_MS;
	for (unsigned int i = 0; i < NR_CHANNELS; i++)
		model_progress(&world.model, &world.channels[i]);
	model_beat(&world.model);
	world.accounted_at_write_back = world.nr_counted + world.nr_refused;
	world.written_back_ns = world.model.now_ns;
}

static void note_put(enum note_topic topic, uint64_t seed, const char *text)
{
	static const char *const words[] = { "-1", "[]", "null", "99999999999999999", ":", " x:s" };
	struct bytes bytes = { must(strdup(text)), strlen(text) };

	if (world.model.forge && choose(2))
		damage(&bytes, words, ARRAY_SIZE(words));
	if (bytes.size_bytes)
		model_note(&world.model, topic, seed, bytes.data, bytes.size_bytes);
	free(bytes.data);
}

/* Only a forger's session has been cleared, or has retained events. */
static void notes_put(void)
{
	const int64_t seeds[] = { (int64_t)world.channels[0].entry.channel.seed,
				  (int64_t)world.channels[1].entry.channel.seed };
	bool is_forged = world.model.forge;
	AUTO_FREE char *session = format_text(
		"{\"name\":\"s\",\"created\":1700000000,\"since_ns\":%u,\"long_bytes\":4,"
		"\"gaps\":{\"began_ns\":1000000000,\"stopped_ns\":-1,\"items\":[%s]},\"channels\":["
		"{\"name\":\"k\",\"contexts\":[[\"pid\",2],[\"tid\",2]],"
		"\"buffers\":[{\"seed\":%" PRId64 ",\"starts\":[[%u,0]]}]},"
		"{\"name\":\"u\",\"retain\":%s,\"contexts\":[[\"vpid\",0],[\"vtid\",0]],"
		"\"buffers\":[{\"seed\":%" PRId64 "}]}]}",
		is_forged ? 2000000000 : 0,
		is_forged ? "{\"cause\":\"unserved\",\"serial\":1,\"begin_ns\":1000000001}" : "",
		seeds[0], is_forged ? choose(200) : 0, is_forged && choose(2) ? "true" : "false",
		seeds[1]);
	AUTO_FREE char *events = format_text(
		"{\"%u\":%s}", TAP_ID,
		is_forged && choose(2) ?
			"\"e boot:l serial:l text:s\"" :
			"[\"e\",[\"boot\",2,1,8,0,0],[\"serial\",2,1,8,0,0],[\"text\",1,2,1,8,0]]");
	uint32_t entry[] = { 0, 5, 64, 3, 9, 0, 7, 8, 0, 0, 1, 0, 2, 0, 0, 0, 0, 0 };

	note_put(NOTE_SESSION, 0, session);
	note_put(NOTE_KERNEL_EVENTS, (uint64_t)seeds[0], events);
	if (!is_forged)
		return;
	note_put(NOTE_LIVES, 0, "weft-lives 1\nclock 5 - board\nuntil 7\n");
	entry[2] = 56;
	world.model.forge(entry, sizeof(entry));
	model_note(&world.model, NOTE_RETAINED, (uint64_t)seeds[1], entry, sizeof(entry));
	model_note(&world.model, NOTE_KERNEL_STATE, (uint64_t)seeds[0], entry + 2, 56);
}

static void channels_open(const struct geometry *geometry)
{
	for (unsigned int i = 0; i < NR_CHANNELS; i++) {
		struct model_channel *channel = &world.channels[i];

		channel->entry = (struct weft_region_entry){
			.kind = i ? WEFT_EXTENT_USER : WEFT_EXTENT_KERNEL,
			.channel = { .nr_cpus = geometry->nr_cpus,
				     .ring_bytes = geometry->ring_bytes,
				     .block_bytes = BLOCK_BYTES,
				     .mode = WEFT_MODE_OVERWRITE },
		};
		model_channel_open(&world.model, channel);
	}
	model_describe(&world.model, &world.channels[1], 3, "e", "iis",
		       (const char *const[]){ "boot", "serial", "text" });
}

static void sometimes_scribble(void *data, size_t size_bytes)
{
	if (!draw(size_bytes < 128 ? 200 : 12))
		scribble(data, MIN(size_bytes, 256));
}

static void boot_run(uint8_t *bytes, const struct geometry *geometry, uint64_t id, bool forges)
{
	unsigned int nr_events = choose(3) ? choose(1500) : choose(30);

	memset(&world, 0, sizeof(world));
	world.model = (struct model){ .bytes = memset(bytes, 0, IMAGE_BYTES),
				      .size_bytes = IMAGE_BYTES,
				      .recording = id,
				      .source = choose(2) ? WEFT_CLOCK_TSC : WEFT_CLOCK_MONOTONIC,
				      .now_ns = NS_PER_S,
				      .forge = forges ? sometimes_scribble : NULL };
	world.random = mix(choose(UINT32_MAX));
	model_begin(&world.model);
	world.wraps = !forges && one_in(4);
	channels_open(geometry);
	notes_put();
	while (world.wraps)
		event_emit(geometry, true);
	write_back();
	for (unsigned int moment = 0; moment < NR_MOMENTS; moment++) {
		memcpy(moments[moment], bytes, world.model.used_bytes);
		for (unsigned int count = nr_events >> (moment + 1); count; count--) {
			event_emit(geometry, true);
			if (!draw(100))
				write_back();
		}
	}
	if (choose(2))
		event_emit(geometry, false);
	world.has_ending = choose(2);
	world.has_panic = world.has_ending && choose(2);
	if (!world.has_ending)
		return;
	write_back();
	model_end(&world.model,
		  (struct weft_region_ending){ .cause = world.has_panic ? WEFT_ENDING_PANIC :
									  WEFT_ENDING_SHUTDOWN });
}

/* Returns a line that is not blank, if it can find one. */
static size_t line_choose(void)
{
	static const uint8_t blank[LINE_BYTES];
	size_t at = 0;

	for (int tries = 0; tries < 20; tries++) {
		at = LINE_BYTES * (size_t)draw((uint32_t)(world.model.used_bytes / LINE_BYTES));
		if (memcmp(image + at, blank, LINE_BYTES) != 0)
			break;
	}
	return at;
}

static void line_restore(const uint8_t *old, size_t at)
{
	memcpy(image + at, old + at, LINE_BYTES);
	is_stale[at / LINE_BYTES] = true;
}

static void image_harm(void)
{
	static const uint32_t counts[] = { 1, 3, 10, 50, 400 };
	uint32_t kinds = 1 + choose(31);

	for (uint32_t count = CHOOSE(counts); count; count--) {
		size_t at = line_choose(), size_bytes = LINE_BYTES << (draw(8) ? 0 : draw(9));
		const uint8_t *old = moments[draw(NR_MOMENTS)];
		uint32_t kind = draw(4);

		size_bytes = MIN(size_bytes, world.model.used_bytes - at);
		if (!(kinds & 1U << kind))
			continue;
		if (!kind)
			image[at + draw(LINE_BYTES)] ^= (uint8_t)(1 << draw(8));
		for (size_t i = 0; kind == 1 && i < size_bytes; i++)
			image[at + i] = (uint8_t)draw(256);
		for (size_t i = 0; kind > 1 && i < size_bytes; i += LINE_BYTES)
			line_restore(kind == 2 ? old : earlier_boot, at + i);
	}
	/* A reset drops some of the lines that have changed lately. */
	for (size_t at = 0; kinds & 16 && at < world.model.used_bytes; at += LINE_BYTES) {
		if (memcmp(image + at, moments[NR_MOMENTS - 1] + at, LINE_BYTES) != 0 && !draw(3))
			line_restore(moments[NR_MOMENTS - 1], at);
	}
}

/* What the traces of one recording say. */
struct findings {
	uint64_t nr_events;
	uint64_t nr_lost;
	uint64_t nr_earlier;
	uint64_t window_begin_ns;
	uint64_t written_back_ns;
	bool has_damage_gap;
	bool has_clock_gap;
	bool has_cache_gap;
	bool has_ending;
	bool has_panic;
	bool is_ours;
};

static char *file_text(const char *path, size_t *size_bytes)
{
	FILE *file = must(fopen(path, "re"));
	char *text;

	fseek(file, 0, SEEK_END);
	*size_bytes = (size_t)ftell(file);
	text = zeros_alloc(*size_bytes + 1);
	rewind(file);
	REQUIRE(fread(text, 1, *size_bytes, file) == *size_bytes, "%m");
	fclose(file);
	return text;
}

static uint64_t setting(const char *metadata, const char *key)
{
	const char *at = strstr(metadata, key);

	return at ? strtoull(at + strlen(key), NULL, 10) : 0;
}

static void files_read(const char *trace, struct findings *findings)
{
	AUTO_FREE char *pattern = format_text("%s/*@*", trace);
	AUTO_FREE char *path = format_text("%s/metadata", trace);
	size_t size_bytes;
	AUTO_FREE char *metadata = file_text(path, &size_bytes);
	glob_t streams;

	findings->nr_earlier = setting(metadata, "weft_earlier_events = ");
	findings->window_begin_ns = setting(metadata, "weft_window_begin_ns = ");
	findings->written_back_ns = setting(metadata, "weft_written_back_ns = ");
	findings->has_ending = !strstr(metadata, "weft_ended = \"reset\"");
	glob(pattern, 0, NULL, &streams);
	for (size_t i = 0; i < streams.gl_pathc; i++) {
		AUTO_FREE char *bytes = file_text(streams.gl_pathv[i], &size_bytes);
		struct ctf_packet packet = { 0 };

		for (size_t at = 0; at < size_bytes; at += packet.packet_bits / 8)
			memcpy(&packet, bytes + at, sizeof(packet));
		findings->nr_lost += packet.events_discarded;
	}
	globfree(&streams);
}

static bool is_near(uint64_t ns, uint64_t true_ns)
{
	return ns + 2 >= true_ns && ns <= true_ns + 2;
}

/*
 * Nothing tells an aborted record from the one that took its place, if an old line brings it back
 * and it has the same size.
 */
static bool is_revived(const struct truth *truth, uint64_t ns)
{
	return is_near(ns, truth->aborted_ns) && is_stale[truth->aborted_at / LINE_BYTES];
}

static void event_judge(const char *line, struct findings *findings)
{
	uint64_t ns, cpu, boot, serial;
	char text[MAX_TEXT];
	struct truth *truth;
	uint32_t text_bytes;
	int length = 0;

	if (strstr(line, "\"weft_panic\"")) {
		findings->has_panic = true;
		return;
	}
	/* NOLINTNEXTLINE(cert-err34-c): each number is compared with the truth. */
	REQUIRE(sscanf(line, "%" SCNx64 " %" SCNx64 " 1\"e\" 7 8 %" SCNx64 " %" SCNx64 " %u\"%n",
		       &ns, &cpu, &boot, &serial, &text_bytes, &length) == 5,
		"invented: %s", line);
	REQUIRE((boot == world.model.recording) == findings->is_ours, "another boot's: %s", line);
	if (!findings->is_ours)
		return;
	REQUIRE(serial < world.nr_events, "invented: %s", line);
	truth = &world.events[serial];
	text_make(text, (unsigned int)serial, truth->text_bytes);
	REQUIRE(text_bytes == truth->text_bytes && !strncmp(line + length, text, text_bytes),
		"torn: %s", line);
	findings->nr_events++;
	if (is_revived(truth, ns))
		return;
	REQUIRE(truth->is_committed && !truth->is_found, "never committed, or twice: %s", line);
	REQUIRE(is_near(ns, truth->ns) || findings->has_clock_gap, "%" PRIx64 " became %s",
		truth->ns, line);
	REQUIRE(cpu == truth->ring % world.channels[0].entry.channel.nr_cpus || !cpu, "%s", line);
	truth->is_found = true;
}

static char *trace_text(const char *trace)
{
	size_t size_bytes;
	char *text;
	FILE *out = must(open_memstream(&text, &size_bytes));

	REQUIRE(trace_print(out, trace, true), "babeltrace2 refuses %s", trace);
	fclose(out);
	return text;
}

static void traces_read(const char *folder, struct findings *findings, bool judges)
{
	AUTO_FREE char *pattern = format_text("%s/{gaps,kernel,ust/uid/*/*}", folder);
	glob_t traces;

	glob(pattern, GLOB_BRACE, NULL, &traces);
	for (size_t i = 0; i < traces.gl_pathc; i++) {
		AUTO_FREE char *text = trace_text(traces.gl_pathv[i]);
		char *rest = text;

		if (!strcmp(strrchr(traces.gl_pathv[i], '/'), "/gaps")) {
			findings->has_damage_gap = strstr(text, "region_damaged");
			findings->has_clock_gap = strstr(text, "clock is damaged");
			findings->has_cache_gap = strstr(text, "not_written_back");
			continue;
		}
		files_read(traces.gl_pathv[i], findings);
		/* The console's text has a line of its own. */
		for (char *line; judges && (line = strtok_r(rest, "\n", &rest));) {
			if (*line != '"')
				event_judge(line, findings);
		}
	}
	globfree(&traces);
}

static bool is_held(const struct truth *truth)
{
	const struct model_channel *channel = &world.channels[truth->channel];
	uint32_t head_pos = channel->controls[truth->ring].head_pos;

	return head_pos - truth->pos <=
	       channel->entry.channel.ring_bytes - BLOCK_BYTES + head_pos % BLOCK_BYTES;
}

static void account_judge(const struct findings *findings, bool is_harmed)
{
	uint32_t accounted =
		(uint32_t)(findings->nr_events + findings->nr_lost + findings->nr_earlier);
	uint32_t emitted = (uint32_t)(world.nr_counted + world.nr_refused);
	uint64_t nr_missing = 0;

	for (const struct truth *truth = world.events; truth < world.events + world.nr_events;
	     truth++) {
		if (!truth->is_committed || truth->is_found)
			continue;
		REQUIRE(is_harmed || !is_held(truth), "event %td is missing", truth - world.events);
		nr_missing += truth->ns > findings->window_begin_ns + 2 &&
			      (!findings->has_cache_gap || truth->ns < findings->written_back_ns) &&
			      !(truth->aborted_ns && is_stale[truth->aborted_at / LINE_BYTES]);
	}
	REQUIRE(!findings->has_panic || world.has_panic, "an invented panic");
	REQUIRE(findings->has_ending || findings->has_cache_gap || findings->has_damage_gap,
		"a reset with no gap");
	if (!is_harmed) {
		REQUIRE(!findings->has_damage_gap && findings->has_panic == world.has_panic &&
				findings->has_cache_gap == !world.has_ending,
			"a whole region has the wrong gaps, or the wrong ending");
		REQUIRE(findings->nr_lost <= world.nr_refused, "overwritten events count as lost");
	}
	if (findings->has_damage_gap)
		return;
	REQUIRE(findings->has_cache_gap ? emitted - accounted <= MAX_EVENTS : accounted == emitted,
		"%u emitted, and %u accounted for", emitted, accounted);
	REQUIRE(is_harmed || emitted - accounted <= world.nr_refused, "events are unaccounted for");
	/* In a whole window, the only events that may be missing are those that count as lost. */
	REQUIRE(nr_missing <= findings->nr_lost, "%" PRIu64 " are missing, and %" PRIu64 " lost",
		nr_missing, findings->nr_lost);
	REACHED(is_harmed && nr_missing && !findings->has_cache_gap,
		"damaged, and counted exactly");
}

/* Each trace has the id of its recording in each event, so one look tells whose it is. */
static bool is_ours(const char *folder)
{
	AUTO_FREE char *pattern = format_text("%s/{kernel,ust/uid/*/*}/*@*", folder);
	const uint64_t other = world.model.recording ^ 1;
	bool has_other = false;
	size_t size_bytes;
	glob_t streams;

	glob(pattern, GLOB_BRACE, NULL, &streams);
	for (size_t i = 0; i < streams.gl_pathc; i++) {
		AUTO_FREE char *bytes = file_text(streams.gl_pathv[i], &size_bytes);

		has_other |= memmem(bytes, size_bytes, &other, sizeof(other)) != NULL;
	}
	globfree(&streams);
	return !has_other;
}

void harness_run(void)
{
	static const uint32_t texts[] = { 0, 20, 200, MAX_TEXT };
	const struct geometry geometry = { 1 + choose(2), BLOCK_BYTES << (1 + choose(3)),
					   CHOOSE(texts) };
	enum {
		WHOLE,
		FORGED,
		HARMED
	} kind = MIN(choose(6), HARMED);
	AUTO_FREE char *folder = format_text("%s/out", scratch_folder());
	struct recovery recovery = { .folder = folder };
	AUTO_CLOSE int fd = memfd_create("image", 0);
	struct error error = { "", NULL };
	int failed;

	if (kind == HARMED)
		boot_run(earlier_boot, &geometry, 0x5eed0f0badb00701, false);
	boot_run(image, &geometry, 0x5eed0f0badb00700, kind == FORGED);
	memset(is_stale, 0, sizeof(is_stale));
	if (kind == HARMED)
		image_harm();
	REQUIRE(write(fd, image, IMAGE_BYTES) == IMAGE_BYTES, "%m");

	scratch_empty(AT_FDCWD, scratch_folder());
	failed = recovery_take_image(&recovery, fd, &error);
	REQUIRE(!failed || (kind != WHOLE && strlen(error.text) > 10), "%s", error.text);
	REQUIRE(kind != WHOLE || recovery.nr_traces == 1, "%u traces", recovery.nr_traces);
	/* Recordings come by their ids, so ours is the first, unless it is gone. */
	for (unsigned int i = 0; i < recovery.nr_traces; i++) {
		struct findings findings = { .is_ours = !i && is_ours(recovery.paths[i]) };

		traces_read(recovery.paths[i], &findings, kind != FORGED);
		if (kind == WHOLE || (kind == HARMED && findings.is_ours && findings.nr_events))
			account_judge(&findings, kind == HARMED);
		REACHED(kind == WHOLE && findings.nr_earlier, "whole, and lapped");
		REACHED(kind == HARMED && findings.has_damage_gap, "damaged, with a gap");
		REACHED(kind == FORGED, "forged");
	}
	recovery_free(&recovery);
}
