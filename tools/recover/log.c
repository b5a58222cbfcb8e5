// SPDX-License-Identifier: MIT
#include "tools/recover/log.h"

#include <string.h>
#include <sys/param.h>

#include "daemon/drain/packets.h"

#define COPIES_CHOOSE(pair, seed) \
	(void *)copies_choose(pair, sizeof((pair)[0]), sizeof((pair)[0]), seed)
#define TEXT_END(text) ((text)[sizeof(text) - 1] = '\0')

/* Pairs that are closer than this cannot tell the rate of the counter. */
#define MIN_RATE_SPAN_NS NS_PER_MS

static enum ended ended_find(const struct log *log, bool has_log)
{
	if (log->ending && log->ending->cause >= WEFT_ENDING_PANIC &&
	    log->ending->cause <= WEFT_ENDING_LEFT)
		return log->ending->cause;
	/* An ending goes to both copies, so one that is still blank shows that there was none. */
	for (size_t i = 0; has_log && !log->console && i < ARRAY_SIZE(log->copy.endings); i++) {
		if (bytes_are_zero(&log->copy.endings[i], sizeof(log->copy.endings[i])))
			return ENDED_RESET;
	}
	return ENDED_UNKNOWN;
}

void log_read(struct recording *recording)
{
	struct weft_region_log *copy = &recording->log.copy;
	uint64_t seed = recording->entries->recording;
	struct log *log = &recording->log;
	struct weft_region_machine *machine;
	struct weft_region_ending *ending;
	bool has_log = false;

	for_each_entry(entry, recording)
	{
		if (entry->kind != WEFT_EXTENT_LOG || has_log)
			continue;
		image_read(recording->image, copy, entry->offset, sizeof(*copy));
		has_log = true;
	}
	log->beat = COPIES_CHOOSE(copy->beats, seed);
	log->machine = machine = COPIES_CHOOSE(copy->machines, seed);
	log->ending = ending = COPIES_CHOOSE(copy->endings, seed);
	if (copy_is_whole(&copy->console, sizeof(copy->console), seed))
		log->console = copy->console.text;
	recording->ended = recording->is_live ? ENDED_NOT : ended_find(log, has_log);

	/* The clock takes the pairs of both beats. */
	for (size_t i = 0; i < ARRAY_SIZE(copy->beats); i++) {
		if (!copy_is_whole(&copy->beats[i], sizeof(copy->beats[i]), seed))
			memset(&copy->beats[i], 0, sizeof(copy->beats[i]));
	}
	TEXT_END(copy->console.text);
	if (machine) {
		TEXT_END(machine->hostname);
		TEXT_END(machine->release);
	}
	if (ending) {
		TEXT_END(ending->comm);
		TEXT_END(ending->message);
	}
}

static int pair_compare(const void *left, const void *right)
{
	const struct weft_clock_pair *a = left, *b = right;

	return (a->ns > b->ns) - (a->ns < b->ns);
}

/* Keeps the pairs whose members both increase. After a restart of the counter, those are the last.
 */
static size_t pairs_sift(struct weft_clock_pair *pairs, size_t count)
{
	size_t kept = 0;

	qsort(pairs, count, sizeof(*pairs), pair_compare);
	for (size_t i = 0; i < count; i++) {
		if (!pairs[i].ticks || !pairs[i].ns || pairs[i].ns >= SALVAGE_MAX_TIME_NS ||
		    (kept && pairs[i].ns - pairs[kept - 1].ns < MIN_RATE_SPAN_NS))
			continue;
		if (kept && pairs[i].ticks <= pairs[kept - 1].ticks)
			kept = 0;
		pairs[kept++] = pairs[i];
	}
	return kept;
}

static size_t pairs_gather(const struct log *log, enum weft_clock_source source,
			   struct weft_clock_pair *pairs)
{
	const struct weft_clock_page *page = log->machine ? &log->machine->clock : NULL;
	size_t count = 0;

	for (; page && page->source == source && count < MIN(page->nr_pairs, WEFT_CLOCK_PAIRS);
	     count++)
		pairs[count] = page->pairs[count];
	for (size_t i = 0; i < ARRAY_SIZE(log->copy.beats); i++) {
		if (log->copy.beats[i].source == source)
			pairs[count++] = log->copy.beats[i].pair;
	}
	/* An ending follows a beat, and has its source. */
	if (log->ending && log->beat && log->beat->source == source)
		pairs[count++] = log->ending->pair;
	return pairs_sift(pairs, count);
}

/* Returns the earliest pair that the rate between @first and @last leads back to. */
static struct weft_clock_pair pair_project(struct weft_clock_pair first,
					   struct weft_clock_pair last)
{
	double rate = (double)(last.ticks - first.ticks) / (double)(last.ns - first.ns);
	double back_ticks = (double)(first.ns - 1) * rate;
	double back_ns = (double)(first.ticks - 1) / rate;

	if (back_ticks < (double)(first.ticks - 1))
		return (struct weft_clock_pair){ first.ticks - (uint64_t)back_ticks, 1 };
	return (struct weft_clock_pair){ 1, first.ns - (uint64_t)MIN(back_ns, (double)first.ns) };
}

bool log_set_clock(const struct log *log, enum weft_clock_source source, uint64_t *first_ticks)
{
	struct weft_clock_pair pairs[WEFT_CLOCK_PAIRS + ARRAY_SIZE(log->copy.beats) + 1];
	size_t count = source == WEFT_CLOCK_MONOTONIC ? 0 : pairs_gather(log, source, pairs);
	struct weft_clock_page page = { 0 };

	if (count > 1)
		page.pairs[page.nr_pairs++] = pair_project(pairs[0], pairs[count - 1]);
	/* If the page has no room for all, every other of the oldest is left out. */
	for (size_t i = 0; count > 1 && i < count; i++) {
		if (i % 2 == 0 || page.nr_pairs + count - i <= WEFT_CLOCK_PAIRS)
			page.pairs[page.nr_pairs++] = pairs[i];
	}
	clock_import(&page);
	clock_freeze();
	*first_ticks = count > 1 ? pairs[0].ticks : 0;
	return count > 1 || source == WEFT_CLOCK_MONOTONIC;
}

struct panic {
	struct buffer buffer;
	struct description *event;
};

static const struct description *panic_describe(void *buffer, uint32_t id)
{
	return caa_container_of(buffer, struct panic, buffer)->event;
}

static uint8_t *part_put(uint8_t *to, const char *text)
{
	uint32_t size_bytes = (uint32_t)strlen(text);

	mempcpy(mempcpy(to, &size_bytes, sizeof(size_bytes)), text, size_bytes);
	return to + sizeof(size_bytes) + ALIGN_UP(size_bytes, WEFT_PART_ALIGN);
}

static struct records panic_record_make(const struct log *log,
					const struct weft_region_ending *ending, uint64_t ns)
{
	struct weft_record *record = zeros_alloc(sizeof(log->copy));
	uint8_t *first = (uint8_t *)record, *to = (uint8_t *)(record + 1);

	memcpy(to, &ending->tid, sizeof(ending->tid));
	to = part_put(to + WEFT_RECORD_ALIGN, ending->message);
	to = part_put(part_put(to, ending->comm), log->console ? log->console : "");
	record->size_bytes = (uint32_t)ALIGN_UP(to - first, WEFT_RECORD_ALIGN);
	record->ticks = ns;
	return (struct records){ first, first + record->size_bytes, .memory = first };
}

void log_write_panic(struct recording *recording)
{
	static const struct field fields[] = { STRING_FIELD("message"), STRING_FIELD("comm"),
					       SIGNED_FIELD("tid", 4), STRING_FIELD("console") };
	static const struct weft_region_ending unknown = { .tid = -1 };
	const struct weft_region_ending *ending =
		recording->log.ending ? recording->log.ending : &unknown;
	struct trace *trace = recording_trace(recording, DOMAIN_KERNEL, 0);
	struct channel_config *config = channel_config_create(
		"panic", DOMAIN_KERNEL,
		&(struct channel_settings){ .block_bytes = WEFT_MIN_BLOCK_BYTES });
	struct records records = panic_record_make(&recording->log, ending, recording->alive_ns);
	AUTO_FREE char *stem = format_text("panic@%u", trace->nr_stream_classes);
	AUTO_FREE struct panic *panic = NEW(struct panic);
	struct buffer_ops ops = remains_ops(panic_describe);
	unsigned int cpu = ending->cpu % WEFT_MAX_CPUS;
	struct buffer *buffer = &panic->buffer;
	struct ring *ring;
	struct error error;

	panic->event = zeros_alloc(sizeof(*panic->event) + sizeof(fields));
	panic->event->name = "weft_panic";
	panic->event->nr_fields = ARRAY_SIZE(fields);
	memcpy(panic->event->fields, fields, sizeof(fields));
	buffer_init(buffer, &ops, config);
	channel_config_put(config);
	buffer_rings_init(buffer, cpu + 1, 0);
	buffer_open(buffer, trace, stem, &error);
	ring = &buffer->rings[cpu];
	log_set_clock(&recording->log, WEFT_CLOCK_MONOTONIC, &(uint64_t){ 0 });
	packets_from_records(buffer, ring, &records, WEFT_CLOCK_MONOTONIC);
	recording->nr_events += ring->counts.recorded;
	buffer_put(buffer);
	records_free(&records);
	free(panic->event);
}
