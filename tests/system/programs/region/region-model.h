/* SPDX-License-Identifier: MIT */
/*
 * Writes a persistent region as the module, the daemon and programs do, from uapi/ alone. It shares
 * no code with them, or with the reader.
 */
#ifndef REGION_MODEL_H
#define REGION_MODEL_H

#include <uapi/region.h>

#include "tests/system/programs/testing.h"

#define MODEL_PAGE 4096
#define MODEL_RINGS 8
#define MODEL_SPARES 1
#define MODEL_CATALOG_BYTES 8192
#define MODEL_EPOCH_NS 1700000000000000000ULL

struct model {
	uint8_t *bytes;
	size_t size_bytes;
	size_t used_bytes;
	uint64_t recording;
	unsigned int nr_entries;
	enum weft_clock_source source;
	uint64_t now_ns;
	struct weft_region_log *log;
	struct weft_region_machine machine;
	uint64_t nr_beats;
	void (*forge)(void *data, size_t size_bytes); /* if set, it sees all before it is sealed */
};

struct model_channel {
	struct weft_region_entry entry;
	struct weft_ring_control *controls;
	uint8_t *rings;
	uint64_t lost[6];
	uint64_t nr_write_backs;
};

struct model_part {
	const void *data;
	uint32_t size_bytes;
};

struct model_event {
	uint32_t id;
	uint32_t cpu; /* for a spare ring */
	struct weft_context_ids ids;
	const void *scalars;
	uint32_t scalars_bytes; /* a multiple of 8 */
	const struct model_part *parts;
	unsigned int nr_parts;
};

static inline struct weft_clock_pair model_pair(const struct model *model)
{
	return (struct weft_clock_pair){ model->source ? 77777 + 3 * model->now_ns : model->now_ns,
					 model->now_ns };
}

static inline void model_store(struct model *model, void *to, const void *from, size_t size_bytes,
			       uint64_t seed)
{
	memcpy(to, from, size_bytes);
	if (model->forge)
		model->forge(to, size_bytes);
	((__u64 *)to)[1] = weft_region_sum(seed, to, size_bytes);
}

static inline uint8_t *model_extent(struct model *model, struct weft_region_entry *entry)
{
	struct weft_region_entry *directory = (void *)model->bytes;
	unsigned int index = model->nr_entries++;

	entry->magic = WEFT_REGION_MAGIC;
	entry->recording = model->recording;
	entry->serial = index;
	entry->offset = model->used_bytes;
	entry->size_bytes = (entry->size_bytes + MODEL_PAGE - 1) / MODEL_PAGE * MODEL_PAGE;
	model->used_bytes += entry->size_bytes;
	CHECK(model->used_bytes <= model->size_bytes && index < WEFT_REGION_ENTRIES);
	model_store(model, &directory[index], entry, sizeof(*entry), index);
	directory[WEFT_REGION_ENTRIES + index] = directory[index];
	return memset(model->bytes + entry->offset, 0, entry->size_bytes);
}

static inline void model_beat(struct model *model)
{
	struct weft_region_beat beat = { .serial = ++model->nr_beats,
					 .pair = model_pair(model),
					 .epoch_offset_ns = MODEL_EPOCH_NS,
					 .source = model->source,
					 .interval_ms = 10 };

	model_store(model, &model->log->beats[beat.serial % 2], &beat, sizeof(beat),
		    model->recording);
	weft_clock_page_add(&model->machine.clock, beat.pair);
	model->machine.serial++;
	model_store(model, &model->log->machines[beat.serial % 2], &model->machine,
		    sizeof(model->machine), model->recording);
}

/* The caller has set the bytes, their size, the recording, the clock's source and the time. */
static inline void model_begin(struct model *model)
{
	struct weft_region_entry entry = { .kind = WEFT_EXTENT_LOG,
					   .size_bytes = sizeof(*model->log) };

	model->used_bytes = WEFT_REGION_COPIES * WEFT_DIRECTORY_BYTES;
	model->log = (void *)model_extent(model, &entry);
	model->machine = (struct weft_region_machine){ .began_ns = model->now_ns,
						       .hostname = "board",
						       .release = "5.4.0-model",
						       .clock.source = model->source };
	model_beat(model);
}

static inline void model_note(struct model *model, uint32_t topic, uint64_t seed, const void *data,
			      size_t size_bytes)
{
	struct weft_region_entry entry = {
		.kind = WEFT_EXTENT_NOTE,
		.size_bytes = size_bytes,
		.note_seed = seed,
		.note_sum = weft_sum_part(model->recording, data, (uint32_t)size_bytes),
		.note_bytes = (uint32_t)size_bytes,
		.note_topic = topic,
	};

	memcpy(model_extent(model, &entry), data, size_bytes);
}

static inline bool model_is_kernel(const struct model_channel *channel)
{
	return channel->entry.kind == WEFT_EXTENT_KERNEL;
}

static inline unsigned int model_nr_rings(const struct model_channel *channel)
{
	return channel->entry.channel.nr_cpus + channel->entry.channel.nr_spares;
}

/* The caller has set the entry's kind, flags and uid, and its CPUs, ring, block and mode. */
static inline void model_channel_open(struct model *model, struct model_channel *channel)
{
	struct weft_region_entry *entry = &channel->entry;
	struct weft_channel *layout = &entry->channel;
	bool kernel = model_is_kernel(channel);
	uint8_t *extent;

	layout->nr_spares = kernel ? 0 : MODEL_SPARES;
	layout->spare_bytes = kernel ? 0 : layout->ring_bytes;
	layout->spare_block_bytes = kernel ? 0 : layout->block_bytes;
	layout->catalog_bytes = kernel ? 0 : MODEL_CATALOG_BYTES;
	layout->clock_source = model->source;
	layout->context_mask =
		1U << WEFT_CONTEXT_SEAL | 1U << (kernel ? WEFT_CONTEXT_IDS : WEFT_CONTEXT_VIDS);
	layout->context_bytes = sizeof(struct weft_context_ids) + sizeof(struct weft_seal);
	layout->seed = mix(model->recording + model->nr_entries) | 1;
	CHECK(model_nr_rings(channel) <= MODEL_RINGS);
	entry->progress_bytes = 512;
	entry->controls_at = 2 * entry->progress_bytes;
	entry->rings_at = MODEL_PAGE;
	entry->size_bytes = MODEL_PAGE + weft_channel_data_bytes(layout) + layout->catalog_bytes;
	extent = model_extent(model, entry);
	channel->controls = (void *)(extent + entry->controls_at);
	channel->rings = extent + entry->rings_at;
	for (unsigned int i = 0; i < model_nr_rings(channel); i++)
		channel->controls[i].head_pos = kernel ? -layout->block_bytes : -layout->ring_bytes;
}

/* @kinds has a letter for each of @names: "i" for a signed 64-bit integer, or "s" for a string. */
static inline void model_describe(struct model *model, struct model_channel *channel, uint32_t id,
				  const char *name, const char *kinds, const char *const *names)
{
	const struct weft_channel *layout = &channel->entry.channel;
	struct weft_catalog *catalog = (void *)(channel->rings + weft_channel_data_bytes(layout));
	uint32_t at = weft_catalog_first_item(layout->catalog_bytes) + catalog->used_bytes;
	struct weft_catalog_item *item = (void *)((char *)catalog + at);
	struct weft_desc *desc = (void *)(item + 1);
	char *end;

	CHECK(at + 512 * (1 + strlen(kinds)) < layout->catalog_bytes);
	end = stpcpy((char *)(desc + 1), name) + 1;
	for (size_t i = 0; kinds[i]; i++) {
		struct weft_field_desc text = { WEFT_TYPE_UNSIGNED, WEFT_SHAPE_STRING, 1,
						WEFT_FIELD_TEXT, 0 };
		struct weft_field_desc whole = { WEFT_TYPE_SIGNED, WEFT_SHAPE_SCALAR, 8, 0, 0 };

		end = mempcpy(end, kinds[i] == 's' ? &text : &whole, sizeof(text));
		end = stpcpy(end, names[i]) + 2;
	}
	*desc = (struct weft_desc){ WEFT_DESC_EVENT, (uint32_t)(end - (char *)desc),
				    (uint16_t)strlen(kinds), WEFT_LEVEL_DEFAULT, 0 };
	*item = (struct weft_catalog_item){ id, desc->size_bytes, 0 };
	if (model->forge)
		model->forge(desc, item->size_bytes);
	item->sum = weft_catalog_sum(layout->seed, id, desc, item->size_bytes);
	catalog->used_bytes += (uint32_t)sizeof(*item) + (item->size_bytes + 7) / 8 * 8;
}

/* Returns the record. Unless it @commits, the record is whole, and the head stays before it. */
static inline struct weft_record *model_write(struct model *model, struct model_channel *channel,
					      unsigned int index, const struct model_event *event,
					      bool commits)
{
	const struct weft_channel *layout = &channel->entry.channel;
	struct weft_ring_control *words = &channel->controls[index];
	uint8_t *ring = channel->rings + (size_t)index * layout->ring_bytes, *to, *body;
	uint32_t size_bytes = 16 + layout->context_bytes + event->scalars_bytes, offset;
	struct weft_record *record;
	struct weft_seal *seal;
	uint64_t sum;

	for (unsigned int i = 0; i < event->nr_parts; i++)
		size_bytes += 4 + (event->parts[i].size_bytes + 3) / 4 * 4;
	size_bytes = (size_bytes + 7) / 8 * 8;
	CHECK(size_bytes < layout->block_bytes);
	if (words->head_pos % layout->block_bytes + size_bytes >= layout->block_bytes) {
		memset(ring + words->head_pos % layout->ring_bytes, 0, 4);
		words->head_pos = (words->head_pos | (layout->block_bytes - 1)) + 1;
	}
	offset = words->head_pos % layout->ring_bytes;
	record = (void *)(ring + offset);
	*record = (struct weft_record){
		size_bytes,
		event->id | (index < layout->nr_cpus ? 0 : event->cpu << WEFT_RECORD_ID_BITS),
		model_pair(model).ticks
	};
	body = (uint8_t *)(record + 1);
	seal = mempcpy(body, &event->ids, sizeof(event->ids));
	to = mempcpy(seal + 1, event->scalars, event->scalars_bytes);
	if (model->forge) {
		model->forge(&record->ticks, sizeof(record->ticks));
		model->forge(body, (size_t)(to - body));
	}
	*seal = (struct weft_seal){ 0 };
	sum = weft_sum_bytes(layout->seed, body, (size_t)(to - body));
	for (unsigned int i = 0; i < event->nr_parts; i++) {
		const struct model_part *part = &event->parts[i];

		memcpy(mempcpy(to, &part->size_bytes, 4), part->data, part->size_bytes);
		to += 4 + (part->size_bytes + 3) / 4 * 4;
		sum = weft_sum_part(sum, part->data, part->size_bytes);
	}
	if (model_is_kernel(channel))
		sum = weft_sum_bytes(layout->seed, body, size_bytes - sizeof(*record));
	seal->number = words->nr_records + 1;
	if (model->forge)
		model->forge(&seal->number, sizeof(seal->number));
	seal->sum = weft_seal_sum(sum, record, index, offset, seal->number);
	words->head_pos += commits ? size_bytes : 0;
	words->nr_records += commits;
	return record;
}

/* A write-back is this for each channel, and then a beat. */
static inline void model_progress(struct model *model, struct model_channel *channel)
{
	uint64_t room[64] = { 0 };
	struct weft_region_progress *progress = (void *)room;
	unsigned int nr_rings = model_nr_rings(channel);

	progress->serial = ++channel->nr_write_backs;
	progress->ns = model->now_ns;
	memcpy(progress->lost, channel->lost, sizeof(channel->lost));
	for (unsigned int i = 0; i < nr_rings; i++) {
		const struct weft_ring_control *words = &channel->controls[i];

		progress->rings[i] =
			(struct weft_ring_progress){ words->head_pos, words->nr_records,
						     words->lost_full, words->lost_skipped };
	}
	model_store(model,
		    model->bytes + channel->entry.offset +
			    progress->serial % 2 * channel->entry.progress_bytes,
		    progress, sizeof(*progress) + nr_rings * sizeof(progress->rings[0]),
		    channel->entry.channel.seed);
}

static inline void model_end(struct model *model, struct weft_region_ending ending)
{
	struct weft_region_console console = { 1, 0, "[ 1.0] the last line\n" };

	ending.pair = model_pair(model);
	for (unsigned int i = 0; i < 2; i++) {
		ending.serial = 2 * model->nr_beats + i;
		model_store(model, &model->log->endings[i], &ending, sizeof(ending),
			    model->recording);
	}
	if (ending.cause != WEFT_ENDING_LEFT)
		model_store(model, &model->log->console, &console, sizeof(console),
			    model->recording);
}

#endif
