// SPDX-License-Identifier: MIT
#include "tools/recover/channel.h"

#include <string.h>
#include <sys/param.h>

#include "tools/recover/log.h"

#define CHANNEL_NAME_BYTES 208

/* Only a reader that is preempted for most of a lap needs another try at a live ring. */
#define MAX_TRIES 4

static size_t progress_bytes(const struct weft_channel *layout)
{
	return sizeof(struct weft_region_progress) +
	       (layout->nr_cpus + layout->nr_spares) * sizeof(struct weft_ring_progress);
}

bool channel_entry_is_sound(const struct weft_region_entry *entry)
{
	const struct weft_channel *layout = &entry->channel;

	return (entry->kind == WEFT_EXTENT_KERNEL || entry->kind == WEFT_EXTENT_USER) &&
	       layout->nr_cpus && layout_is_sound(layout) &&
	       layout->clock_source <= WEFT_CLOCK_CNTVCT &&
	       layout->context_mask & 1U << WEFT_CONTEXT_SEAL &&
	       contexts_bytes(layout->context_mask) % WEFT_RECORD_ALIGN == 0 &&
	       entry->progress_bytes >= progress_bytes(layout) &&
	       layout->catalog_bytes <= WEFT_MAX_RING_BYTES && entry->uid != GAP_ANY_USER &&
	       entry->rings_at + weft_channel_data_bytes(layout) + layout->catalog_bytes <=
		       entry->size_bytes;
}

/* Returns what the session's note says of the channel, or NULL. */
static const json_t *noted_find(struct recovered_channel *channel)
{
	const json_t *noted, *buffer;
	size_t i, j;

	json_for_each(json_object_get(channel->recording->session, "channels"), i, noted) {
		json_for_each(json_object_get(noted, "buffers"), j, buffer) {
			if (json_count(buffer, "seed") != channel->entry->channel.seed)
				continue;
			channel->starts = json_object_get(buffer, "starts");
			return noted;
		}
	}
	return NULL;
}

static void counter_add(struct contexts *contexts, const char *name, enum weft_context_group group)
{
	struct counter_context *added = &contexts->counter_names[contexts->nr_counter_names];

	if (contexts->nr_counter_names == MAX_COUNTER_NAMES)
		return;
	contexts->nr_counter_names++;
	snprintf(added->field_name, sizeof(added->field_name), "%s", name);
	added->context = (struct context){ UNSIGNED_FIELD(added->field_name, 8), .group = group };
	contexts_add(contexts, &added->context);
}

/* Adds the known context of that group and name, or with no name all of the group. */
static void known_add(struct channel_config *config, const char *name, unsigned int group)
{
	for (const struct context *context = known_contexts; context->domains; context++) {
		if (context->domains & 1U << config->domain && context->group == group &&
		    (!name || !strcmp(name, context->field.name)))
			contexts_add(&config->contexts, context);
	}
}

/* With no note, the mask still tells which groups there are. Counters then have no names. */
static void contexts_read(struct channel_config *config, const json_t *noted, uint32_t mask)
{
	const json_t *item;
	size_t i;

	json_for_each(json_object_get(noted, "contexts"), i, item) {
		const char *name = json_string_value(json_array_get(item, 0));
		uint64_t group = (uint64_t)json_integer_value(json_array_get(item, 1));

		if (!name || !*name || group > WEFT_CONTEXT_CALLSTACK || !(mask & 1U << group))
			continue;
		if (group >= WEFT_CONTEXT_COUNTERS && group < WEFT_CONTEXT_COUNTERS_END)
			counter_add(&config->contexts, name, (enum weft_context_group)group);
		else
			known_add(config, name, (unsigned int)group);
	}
	for (unsigned int group = 0; !noted && group < WEFT_NR_CONTEXT_GROUPS; group++) {
		if (mask & 1U << group)
			known_add(config, NULL, group);
	}
	/* The encoder can pass over any group but this one. */
	if (mask & 1U << WEFT_CONTEXT_CALLSTACK)
		known_add(config, NULL, WEFT_CONTEXT_CALLSTACK);
	config->contexts.unshown_mask = mask & ~(1U << WEFT_CONTEXT_CALLSTACK);
}

static struct channel_config *config_make(struct recovered_channel *channel)
{
	const struct weft_region_entry *entry = channel->entry;
	const struct weft_channel *layout = &entry->channel;
	const json_t *noted = noted_find(channel);
	AUTO_FREE char *noted_name = wire_bytes(json_object_get(noted, "name"));
	struct channel_config *config;
	char name[CHANNEL_NAME_BYTES];

	snprintf(name, sizeof(name), "%s",
		 *noted_name			  ? noted_name :
		 entry->flags & WEFT_EXTENT_EARLY ? "early" :
						    "unnamed");
	file_name_make(name, sizeof(name));
	config = channel_config_create(
		name, channel->catalog.domain,
		&(struct channel_settings){ .block_bytes = layout->block_bytes });
	config->clock_source = layout->clock_source;
	config->notes = &channel->recording->notes;
	contexts_read(config, noted, layout->context_mask);
	channel->retains =
		entry->kind == WEFT_EXTENT_USER &&
		(noted ? json_flag(noted, "retain") : layout->mode != WEFT_MODE_OVERWRITE);
	return config;
}

static void progress_read(struct recovered_channel *channel)
{
	const struct weft_region_entry *entry = channel->entry;
	size_t size_bytes = progress_bytes(&entry->channel);
	uint8_t *copies = must(malloc(2 * size_bytes));
	const struct weft_region_progress *progress;

	for (size_t i = 0; i < 2; i++)
		image_read(channel->recording->image, copies + i * size_bytes,
			   entry->offset + i * entry->progress_bytes, size_bytes);
	channel->progress_copies = copies;
	progress = copies_choose(copies, size_bytes, size_bytes, entry->channel.seed);
	channel->progress = progress;
	if (!progress)
		return;
	memcpy(channel->state.lost, progress->lost, sizeof(progress->lost));
	for (unsigned int i = 0; i < channel->buffer.nr_rings; i++) {
		channel->controls[i].lost_full = progress->rings[i].lost_full;
		channel->controls[i].lost_skipped = progress->rings[i].lost_skipped;
	}
}

static const struct description *describe(void *buffer, uint32_t id)
{
	return catalog_describe(
		&caa_container_of(buffer, struct recovered_channel, buffer)->catalog, id);
}

void channel_use_clock(struct recovered_channel *channel)
{
	channel->has_clock =
		log_set_clock(&channel->recording->log, channel->entry->channel.clock_source,
			      &channel->first_ticks);
}

/* Readers go by the declared events, so those that were enabled are, even if none is left. */
static void noted_declare(struct recovered_channel *channel)
{
	const json_t *item;
	const char *key;

	json_object_foreach(channel->catalog.noted, key, item) {
		unsigned long id = strtoul(key, NULL, 10);

		if (id < WEFT_NR_KERNEL_EVENTS ||
		    (json_is_array(item) && id <= WEFT_RECORD_ID_MASK))
			event_class_get(&channel->buffer.classes, (uint32_t)id);
	}
}

struct recovered_channel *channel_open(struct recording *recording,
				       const struct weft_region_entry *entry)
{
	struct recovered_channel *channel = NEW(struct recovered_channel);
	struct buffer *buffer = &channel->buffer;
	struct channel_config *config;
	AUTO_FREE char *stem = NULL;
	struct trace *trace;
	struct error error;

	channel->recording = recording;
	channel->entry = entry;
	channel->ops = remains_ops(describe);
	catalog_read(&channel->catalog, recording, entry);
	config = config_make(channel);
	buffer_init(buffer, &channel->ops, config);
	channel_config_put(config);
	buffer->state = &channel->state;
	buffer_rings_lay_out(buffer, &entry->channel);
	channel->controls = must(calloc(buffer->nr_rings, sizeof(*channel->controls)));
	for (unsigned int i = 0; i < buffer->nr_rings; i++) {
		buffer->rings[i].control = &channel->controls[i];
		buffer->rings[i].cleared_losses = (uint64_t)json_integer_value(json_array_get(
							  json_array_get(channel->starts, i), 1)) &
						  WEFT_LOSS_COUNT_MASK;
	}
	progress_read(channel);

	trace = recording_trace(recording, config->domain, entry->uid);
	stem = format_text("%s@%u", config->name, trace->nr_stream_classes);
	channel_use_clock(channel);
	buffer_open(buffer, trace, stem, &error);
	noted_declare(channel);
	return channel;
}

void channel_close(struct recovered_channel *channel)
{
	struct recording *recording = channel->recording;
	const struct ring *own = &channel->buffer.own;

	recording->nr_events += own->counts.recorded;
	recording->nr_lost += own->stream.done.discarded;
	recording->nr_damaged += own->counts.lost[LOSS_DAMAGED];
	buffer_put(&channel->buffer);
	catalog_free(&channel->catalog);
	free(channel->progress_copies);
	free(channel->controls);
	free(channel);
}

static struct ring_mark head_read(const struct recovered_channel *channel, unsigned int index)
{
	const struct weft_region_entry *entry = channel->entry;
	uint64_t offset =
		entry->offset + entry->controls_at + index * sizeof(struct weft_ring_control);
	struct image *image = channel->recording->image;
	uint64_t head;

	/* Pairs with a writer's release, and with its barrier before a block's first record. */
	read_barrier();
	if (image->mapping && offset % sizeof(head) == 0 &&
	    offset + sizeof(head) <= image->size_bytes)
		head = load_acquire((const __u64 *)(const void *)(image->mapping + offset));
	else
		image_read(image, &head, offset, sizeof(head));
	return (struct ring_mark){ (uint32_t)head, (uint32_t)(head >> 32) };
}

void channel_read_ring(struct recovered_channel *channel, unsigned int index,
		       struct sealed_ring *ring, struct sequence *sequence)
{
	const struct weft_region_entry *entry = channel->entry;
	const struct ring *source = &channel->buffer.rings[index];
	struct ring_heads heads = { .is_live = channel->recording->is_live };
	int tries = 0;

	*ring = (struct sealed_ring){ .ring_bytes = source->ring_bytes,
				      .block_bytes = source->block_bytes,
				      .index = index,
				      .spare = source->spare,
				      .layout = &entry->channel,
				      .catalog = &channel->catalog };
	heads.has_sealed = heads.is_live || channel->progress;
	if (channel->progress)
		heads.sealed = (struct ring_mark){ channel->progress->rings[index].head_pos,
						   channel->progress->rings[index].nr_records };
	do {
		free(ring->data);
		if (heads.is_live)
			heads.sealed = head_read(channel, index);
		ring->data = image_copy(channel->recording->image,
					entry->offset + entry->rings_at +
						layout_ring_offset(&entry->channel, index),
					ring->ring_bytes);
		heads.unsealed = head_read(channel, index);
	} while (heads.is_live && heads.unsealed.pos - heads.sealed.pos > ring->ring_bytes / 2 &&
		 ++tries < MAX_TRIES);
	sequence_find(sequence, ring, &heads);
}

void channel_note_damage(struct recovered_channel *channel, uint64_t begin_ns, uint64_t end_ns)
{
	const struct channel_config *config = channel->buffer.config;

	gap_note(config->notes,
		 &(struct gap){ .cause = GAP_REGION_DAMAGED,
				.domain = config->domain,
				.uid = channel->entry->uid,
				.begin_ns = begin_ns,
				.end_ns = end_ns },
		 "channel \"%s\"", config->name);
}
