// SPDX-License-Identifier: MIT
#include "daemon/drain/salvage.h"

#include <fnmatch.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>

#include <uapi/label.h>

#include "daemon/arena/arena.h"
#include "daemon/arena/registry.h"
#include "daemon/ctf/files.h"
#include "daemon/ctf/gap-trace.h"
#include "daemon/drain/copy.h"
#include "lib/shared/hash.h"
#include "lib/shared/subject.h"

#define HEX4 "[0-9a-f][0-9a-f][0-9a-f][0-9a-f]"
#define UUID_GLOB HEX4 HEX4 "-" HEX4 "-" HEX4 "-" HEX4 "-" HEX4 HEX4 HEX4
#define MAX_OFFSET_NS (4 * SALVAGE_MAX_TIME_NS)
#define COPY_CURE "Copy all of it, as with \"cp --sparse=always\" or \"tar -S\"."

/* One user's events of one session in one boot. */
struct salvaged_trace {
	struct salvaged_trace *next;
	struct machine machine;
	char *session;
	struct output output;
	struct file_sink files;
	struct trace *trace;
	struct notes notes; /* for its gaps */
};

/* One channel, as it is being read. */
struct reading {
	struct buffer buffer;
	struct buffer_ops ops;
	struct salvage *salvage;
	int fd;
	uid_t owner;
	uint64_t file_bytes;
	const uint8_t *base;
	struct registry *registry;

	unsigned int slot;
	struct weft_channel channel;
	struct weft_label label;
	struct weft_label_history history;
	struct context items[MAX_CONTEXTS];
	struct contexts contexts;
};

/* What lies past the end of a file reads as zeroes. */
static void *range_map(const struct reading *reading, uint64_t offset, uint64_t size_bytes)
{
	void *address = size_bytes > SSIZE_MAX ? MAP_FAILED :
						 mmap(NULL, (size_t)size_bytes, PROT_READ,
						      MAP_SHARED, reading->fd, (off_t)offset);

	return address == MAP_FAILED ? NULL : address;
}

static bool geometry_is_sound(uint32_t ring_bytes, uint32_t block_bytes)
{
	return IS_POWER_OF_2(ring_bytes) && IS_POWER_OF_2(block_bytes) &&
	       block_bytes >= WEFT_MIN_BLOCK_BYTES && ring_bytes > block_bytes &&
	       ring_bytes <= WEFT_MAX_RING_BYTES;
}

bool layout_is_sound(const struct weft_channel *layout)
{
	return layout->nr_cpus <= WEFT_MAX_CPUS && layout->nr_spares <= WEFT_MAX_SPARES &&
	       geometry_is_sound(layout->ring_bytes, layout->block_bytes) &&
	       (!layout->nr_spares ||
		geometry_is_sound(layout->spare_bytes, layout->spare_block_bytes));
}

static bool channel_is_sound(const struct weft_channel *channel)
{
	return channel->checksum == weft_channel_checksum(channel) &&
	       !(channel->flags & ~WEFT_CHANNEL_KNOWN_FLAGS) && layout_is_sound(channel) &&
	       channel->control_bytes / sizeof(struct weft_ring_control) >=
		       channel->nr_cpus + channel->nr_spares &&
	       (channel->control_offset | channel->data_offset) < WEFT_ZONE_BYTES &&
	       weft_channel_data_bytes(channel) < WEFT_ZONE_BYTES &&
	       channel->context_bytes == contexts_bytes(channel->context_mask);
}

void file_name_make(char *name, size_t size_bytes)
{
	name[size_bytes - 1] = '\0';
	for (char *c = name; *c; c++)
		*c = *c == '/' || (c == name && *c == '.') ? '_' : *c;
	if (!*name)
		memcpy(name, "_", 2);
}

void boot_id_check(char *boot_id)
{
	if (fnmatch(UUID_GLOB, boot_id, 0))
		*boot_id = '\0';
}

int64_t salvage_offset_bound(uint64_t offset_ns)
{
	return offset_ns + MAX_OFFSET_NS > 2 * MAX_OFFSET_NS ? 0 : (int64_t)offset_ns;
}

/* An arena with no label still has the clock, and tells which groups of contexts there are. */
static void label_invent(struct reading *reading)
{
	struct weft_label *label = &reading->label;
	struct stat st = { 0 };
	uint32_t last;

	fstat(reading->fd, &st);
	*label = (struct weft_label){ .uid = st.st_uid, .session = "unnamed" };
	snprintf(label->channel, sizeof(label->channel), "slot%u", reading->slot);
	memcpy(&label->clock, reading->base + WEFT_CLOCK_OFFSET, sizeof(label->clock));
	last = (label->clock.nr_pairs - 1) % WEFT_CLOCK_PAIRS;
	label->created_s = (uint64_t)st.st_mtime;
	label->epoch_offset_ns = label->created_s * NS_PER_S - label->clock.pairs[last].ns;
	for (const struct context *context = known_contexts; context->domains; context++) {
		if (context->domains & 1U << DOMAIN_USER &&
		    reading->channel.context_mask & 1U << context->group)
			contexts_add(&reading->contexts, context);
	}
}

static bool context_is_sound(const struct context *context, uint32_t mask)
{
	const struct field *field = &context->field;

	if (context->group > WEFT_CONTEXT_CALLSTACK || !(mask & 1U << context->group) ||
	    !IS_POWER_OF_2(field->size_bytes) || field->size_bytes > sizeof(uint64_t) ||
	    field->length > WEFT_MAX_CONTEXT_BYTES || !*field->name ||
	    (field->type != WEFT_TYPE_SIGNED && field->type != WEFT_TYPE_UNSIGNED))
		return false;
	if (context->group == WEFT_CONTEXT_CALLSTACK)
		return field->shape == WEFT_SHAPE_SEQUENCE && field->size_bytes == sizeof(uint64_t);
	return field_scalar_bytes(field) &&
	       context->offset + field_scalar_bytes(field) <= weft_context_bytes(context->group);
}

static void contexts_read(struct reading *reading)
{
	for (uint32_t i = 0; i < reading->label.nr_contexts && i < MAX_CONTEXTS; i++) {
		struct weft_label_context *noted = &reading->label.contexts[i];
		struct context *context = &reading->items[i];

		noted->name[sizeof(noted->name) - 1] = '\0';
		*context = (struct context){
			.field = { .name = noted->name,
				   .type = noted->field.type,
				   .shape = noted->field.shape,
				   .size_bytes = noted->field.size_bytes,
				   .flags = (noted->field.flags &
					     (WEFT_FIELD_HEX | WEFT_FIELD_TEXT)) |
					    (noted->field.shape == WEFT_SHAPE_ARRAY ? FIELD_INLINE :
										      0),
				   .length = noted->field.length },
			.group = noted->group,
			.offset = noted->offset,
		};
		if (context_is_sound(context, reading->channel.context_mask) &&
		    !(contexts_mask(&reading->contexts) >> WEFT_CONTEXT_CALLSTACK))
			reading->contexts.items[reading->contexts.count++] = context;
	}
}

static void label_read(struct reading *reading, const uint8_t *data)
{
	struct weft_label *label = &reading->label;
	uint32_t mask = reading->channel.context_mask;

	reading->contexts = (struct contexts){ 0 };
	memcpy(label, data + weft_label_offset(&reading->channel), sizeof(*label));
	memcpy(&reading->history, data + weft_label_offset(&reading->channel) + sizeof(*label),
	       sizeof(reading->history));
	if (label->magic == WEFT_LABEL_MAGIC && label->generation == reading->channel.generation)
		contexts_read(reading);
	else
		label_invent(reading);
	if (reading->owner && reading->owner != geteuid())
		label->uid = reading->owner;
	reading->contexts.unshown_mask = mask & ~(1U << WEFT_CONTEXT_CALLSTACK);
	file_name_make(label->session, sizeof(label->session));
	file_name_make(label->channel, sizeof(label->channel));
	label->hostname[sizeof(label->hostname) - 1] = '\0';
	label->boot_id[sizeof(label->boot_id) - 1] = '\0';
	boot_id_check(label->boot_id);
	label->epoch_offset_ns = (uint64_t)salvage_offset_bound(label->epoch_offset_ns);
	label->created_s %= MAX_OFFSET_NS / NS_PER_S;
}

/*
 * The first channel of a boot sets the date for all of that boot's traces. Readers would otherwise
 * see the traces skewed.
 */
static struct salvaged_trace *trace_find(struct reading *reading, struct error *error)
{
	const struct rights self = { .uid = geteuid(), .gid = getegid() };
	const struct weft_label *label = &reading->label;
	struct trace_identity identity = { .domain = DOMAIN_USER,
					   .uid = label->uid,
					   .created = (time_t)label->created_s,
					   .epoch_offset_ns = (int64_t)label->epoch_offset_ns };
	struct salvage *salvage = reading->salvage;
	struct salvaged_trace *found;
	AUTO_FREE char *path = NULL;
	unsigned int serial = 1;

	for (found = salvage->traces; found; found = found->next) {
		bool same_boot = !strcmp(found->machine.boot_id, label->boot_id);

		if (same_boot)
			identity.epoch_offset_ns = found->trace->identity.epoch_offset_ns;
		if (strcmp(found->session, label->session) != 0)
			continue;
		if (same_boot && found->trace->identity.uid == label->uid)
			return found;
		serial++;
	}
	if (!salvage->folder)
		salvage->folder = output_dated_path(".", "weft-recovered", &self);
	path = serial > 1 ? format_text("%s/%s.%u", salvage->folder, label->session, serial) :
			    format_text("%s/%s", salvage->folder, label->session);

	found = NEW(struct salvaged_trace);
	memcpy(found->machine.hostname, label->hostname, sizeof(label->hostname));
	memcpy(found->machine.boot_id, label->boot_id, sizeof(label->boot_id));
	identity.name = found->session = must(strdup(label->session));
	identity.machine = &found->machine;
	output_init(&found->output, path, &self);
	file_sink_init(&found->files, &found->output);
	if (output_claim(&found->output, error)) {
		output_free(&found->output);
		free(found->session);
		free(found);
		return NULL;
	}
	found->trace = trace_create(&found->files.sink, &identity);
	found->next = salvage->traces;
	salvage->traces = found;
	notes_init(&found->notes);
	gaps_start(&found->notes, 1);
	return found;
}

static const struct description *remains_describe(void *buffer, uint32_t id)
{
	return registry_find(caa_container_of(buffer, struct reading, buffer)->registry, id);
}

static int remains_open(struct buffer *buffer, struct error *error)
{
	return 0;
}

static void remains_leave(struct buffer *buffer)
{
}

struct buffer_ops remains_ops(const struct description *(*describe)(void *buffer, uint32_t id))
{
	return (struct buffer_ops){
		.open = remains_open,
		.shut = remains_leave,
		.free = remains_leave,
		.describe = describe,
	};
}

static void clock_set(const struct reading *reading)
{
	struct machine here;

	machine_read(&here);
	clock_import(&reading->label.clock);
	if (*here.boot_id && !strcmp(here.boot_id, reading->label.boot_id))
		clock_cursor_init(&(struct clock_cursor){ 0 }, reading->channel.clock_source);
	clock_freeze();
}

/* Returns where the ring is to be read from, or NULL if the label cannot tell. */
static const struct weft_label_mark *mark_find(const struct reading *reading, unsigned int index)
{
	const struct weft_label_ring *noted;
	const struct weft_label_mark *mark;

	if (!(reading->label.flags & WEFT_LABEL_HAS_RINGS) || index >= WEFT_LABEL_RINGS)
		return NULL;
	noted = &reading->history.rings[index];
	mark = reading->salvage->only_unwritten ? &noted->written : &noted->start;
	if (mark->head % WEFT_RECORD_ALIGN ||
	    mark->nr_losses + WEFT_LOSS_COUNT_MASK > 2 * WEFT_LOSS_COUNT_MASK)
		return NULL;
	return mark;
}

static void buffer_make(struct reading *reading, const struct weft_ring_control *controls,
			const uint8_t *data)
{
	const struct weft_arena_state *state = (const void *)(reading->base + WEFT_STATE_OFFSET);
	const struct weft_channel *layout = &reading->channel;
	struct channel_settings settings = { .block_bytes = layout->block_bytes };
	struct channel_config *config =
		channel_config_create(reading->label.channel, DOMAIN_USER, &settings);
	struct buffer *buffer = memset(&reading->buffer, 0, sizeof(*buffer));

	config->clock_source = layout->clock_source;
	config->contexts = reading->contexts;
	reading->ops = remains_ops(remains_describe);
	buffer_init(buffer, &reading->ops, config);
	channel_config_put(config);
	buffer->state = &state->channels[reading->slot];
	buffer_rings_lay_out(buffer, layout);
	for (unsigned int i = 0; i < buffer->nr_rings; i++) {
		const struct weft_label_mark *mark = mark_find(reading, i);
		struct ring *ring = &buffer->rings[i];
		struct ring_mark head;

		ring->control = &controls[i];
		if (!READ_ONCE(controls[i].absent))
			ring->data = data + layout_ring_offset(layout, i);
		if (mark) {
			ring->tail_pos = (uint32_t)mark->head;
			ring->nr_records = (uint32_t)(mark->head >> 32);
			ring->cleared_losses = mark->nr_losses;
			continue;
		}
		head = ring_head(ring);
		ring->nr_records = head.nr_records;
		/* Blocks that were never written hold zeroes, which are end marks. */
		ring->tail_pos = reading->salvage->only_unwritten ?
					 READ_ONCE(controls[i].tail_pos) & -WEFT_RECORD_ALIGN :
					 head.pos - ring->ring_bytes;
	}
}

/* Returns the time to give a channel's losses if none of its events is left. */
static uint64_t label_latest_ns(const struct weft_label *label)
{
	return label->clock.pairs[(label->clock.nr_pairs - 1) % WEFT_CLOCK_PAIRS].ns %
	       SALVAGE_MAX_TIME_NS;
}

/* Decides which of the records that a copy lacks are lost. Returns false if it cannot count them.
 */
static bool missed_count(const struct reading *reading, unsigned int index, struct records *records)
{
	bool only_unwritten = reading->salvage->only_unwritten;
	bool overwrites = reading->channel.mode == WEFT_MODE_OVERWRITE;

	if (mark_find(reading, index) && (!records->lapped || (only_unwritten && overwrites)))
		return true;
	/*
	 * As in a snapshot, what was overwritten before the copy is no loss. Nothing says how many
	 * records the rest should be, and a bad size hides at least one.
	 */
	records->nr_missed = records->nr_damaged = records->nr_bad_sizes;
	return !records->nr_bad_sizes && !(only_unwritten && records->lapped);
}

/* Notes the gaps that the session had. */
static void gaps_read(struct reading *reading, struct notes *notes)
{
	for (uint32_t i = 0; i < reading->label.nr_gaps && i < WEFT_LABEL_GAPS; i++) {
		const struct weft_label_gap *noted = &reading->history.gaps[i];
		struct gap gap = {
			.cause = GAP_UNRECOVERED,
			.domain = DOMAIN_USER,
			.uid = reading->label.uid,
			.begin_ns = noted->begin_ns % SALVAGE_MAX_TIME_NS,
			.end_ns = noted->end_ns < SALVAGE_MAX_TIME_NS ? noted->end_ns : GAP_OPEN,
		};

		for (enum gap_cause cause = 0; cause < NR_GAP_CAUSES; cause++) {
			if (!strncmp(gap_causes[cause].token, noted->cause, sizeof(noted->cause)))
				gap.cause = cause;
		}
		gap_note(notes, &gap, "%.*s", (int)sizeof(noted->subject), noted->subject);
	}
}

/* The gap stays open, since damage may hide events that are later than the last one found. */
static void uncounted_note(const struct reading *reading, struct notes *notes)
{
	const struct weft_label *label = &reading->label;
	uint64_t created_ns = label->created_s * NS_PER_S - label->epoch_offset_ns;

	gap_note(notes,
		 &(struct gap){ .cause = GAP_UNRECOVERED,
				.domain = DOMAIN_USER,
				.uid = label->uid,
				.begin_ns = created_ns < SALVAGE_MAX_TIME_NS ? created_ns : 0,
				.end_ns = GAP_OPEN },
		 "channel \"%s\"", label->channel);
}

/* Losses are dated at the channel's last event, since the rings do not say when they happened. */
static void buffer_write(struct reading *reading, struct notes *notes)
{
	struct buffer *buffer = &reading->buffer;
	AUTO_FREE struct ring_copy *copies = must(calloc(buffer->nr_rings + 1, sizeof(*copies)));
	struct ring_copy *end = copies + buffer->nr_rings;
	bool is_counted = true;
	uint64_t last_ns = 0;

	for (struct ring_copy *copy = copies; copy < end; copy++) {
		ring_copy_init(copy, &buffer->rings[copy - copies]);
		copy->ring.stream.trace = buffer->classes.trace;
		ring_copy_take(copy, 0);
		is_counted &= missed_count(reading, copy->source->index, &copy->records);
		ring_copy_write_records(buffer, copy);
		records_free(&copy->records);
		last_ns = MAX(last_ns, copy->ring.stream.done.last_ns);
	}
	if (!is_counted)
		uncounted_note(reading, notes);
	for (struct ring_copy *copy = copies; copy < end; copy++) {
		ring_copy_write_losses(buffer, copy,
				       last_ns ? last_ns : label_latest_ns(&reading->label));
		reading->salvage->nr_events += copy->ring.counts.recorded;
		reading->salvage->nr_lost += ring_copy_losses(copy);
		ring_copy_free(copy);
	}
}

/* A persistent session has ordinary rings in each file arena, which no program may ever have used.
 */
static bool is_unused_stand_in(const struct reading *reading,
			       const struct weft_ring_control *controls)
{
	const struct weft_arena_state *state = (const void *)(reading->base + WEFT_STATE_OFFSET);
	const struct weft_channel *channel = &reading->channel;
	uint64_t counts = 0;

	for (size_t i = 0; i < ARRAY_SIZE(state->channels->lost); i++)
		counts |= state->channels[reading->slot].lost[i] & WEFT_LOSS_COUNT_MASK;
	for (uint32_t i = 0; i < channel->nr_cpus + channel->nr_spares; i++)
		counts |= controls[i].nr_records;
	return !counts && channel->context_mask & 1U << WEFT_CONTEXT_SEAL;
}

static int rings_salvage(struct reading *reading, const struct weft_ring_control *controls,
			 const uint8_t *data, struct error *error)
{
	const struct weft_channel *channel = &reading->channel;
	struct salvaged_trace *found;
	AUTO_FREE char *stem = NULL;
	struct trace *trace;
	int cause;

	label_read(reading, data);
	if (reading->label.flags & WEFT_LABEL_INTERNAL || is_unused_stand_in(reading, controls))
		return 0;
	if (contexts_mask(&reading->contexts) != channel->context_mask)
		return fail(error, "the label of channel \"%s\" is damaged.",
			    reading->label.channel);
	found = trace_find(reading, error);
	if (!found)
		return -1;
	trace = found->trace;
	gaps_read(reading, &found->notes);
	clock_set(reading);
	stem = format_text("%s@%u", reading->label.channel, trace->nr_stream_classes);
	buffer_make(reading, controls, data);
	buffer_open(&reading->buffer, trace, stem, error);
	buffer_write(reading, &found->notes);
	buffer_finish(&reading->buffer);
	buffer_put(&reading->buffer);
	reading->salvage->nr_channels++;

	cause = trace->sink->write_errno ? trace->sink->write_errno : -trace_commit(trace);
	if (!cause)
		return 0;
	return fail(error, "writing to \"%s\" failed: %s.", found->output.path, strerror(cause));
}

static int channel_salvage(struct reading *reading, struct error *error)
{
	const struct weft_channel *channel = &reading->channel;
	uint64_t zone = WEFT_ZONE_OFFSET(reading->slot / WEFT_SIDE_SLOTS), data_bytes;
	void *controls, *data;
	int result;

	if (!channel_is_sound(channel))
		return fail(error, "the description of channel %u is damaged.", reading->slot);
	if (zone + channel->data_offset >= reading->file_bytes)
		return fail(error, "the file ends before the buffers of channel %u.\n" COPY_CURE,
			    reading->slot);
	data_bytes = weft_label_offset(channel) + WEFT_GRANULE;
	controls = range_map(reading, zone + channel->control_offset, channel->control_bytes);
	data = range_map(reading, zone + channel->data_offset, data_bytes);
	result = controls && data ?
			 rings_salvage(reading, controls, data, error) :
			 fail(error, "cannot map channel %u: %s.", reading->slot, strerror(errno));
	if (controls)
		munmap(controls, channel->control_bytes);
	if (data)
		munmap(data, (size_t)data_bytes);
	if (!result &&
	    zone + channel->data_offset + weft_channel_data_bytes(channel) > reading->file_bytes)
		return fail(error, "the file ends inside the buffers of channel %u.\n" COPY_CURE,
			    reading->slot);
	return result;
}

static bool channel_is_persistent(const struct weft_channel *channel)
{
	return channel->flags & WEFT_CHANNEL_PERSISTENT &&
	       channel->checksum == weft_channel_checksum(channel);
}

/* If one channel fails, the other channels are still recovered. */
static int channels_salvage(struct reading *reading, struct error *error)
{
	struct weft_view view = { .header = (const void *)reading->base };
	int result = 0;

	if (view.header->magic != WEFT_ARENA_MAGIC)
		return fail(error, "it is not an arena.");
	if (view.header->version != WEFT_ARENA_VERSION)
		return fail(error, "it is an arena of version %u, which needs a later Weft.",
			    view.header->version);
	reading->salvage->nr_arenas++;
	arena_view_init(&view, (uint8_t *)reading->base);
	reading->registry = registry_create(&view);
	for (reading->slot = 0; reading->slot < WEFT_NR_SLOTS; reading->slot++) {
		reading->channel = *weft_view_channel(&view, reading->slot);
		read_barrier();
		/* A persistent channel's rings lie in the module's region. */
		if (reading->channel.generation & 1 && !channel_is_persistent(&reading->channel))
			result |= channel_salvage(reading, error);
	}
	registry_destroy(reading->registry);
	return result;
}

int salvage_arena(struct salvage *salvage, int fd, uid_t owner, struct error *error)
{
	AUTO_FREE struct reading *reading = NEW(struct reading);
	struct stat st = { 0 };
	int result;

	fstat(fd, &st);
	reading->salvage = salvage;
	reading->fd = fd;
	reading->owner = owner;
	reading->file_bytes = S_ISREG(st.st_mode) ? (uint64_t)st.st_size : UINT64_MAX;
	reading->base = range_map(reading, 0, WEFT_BASE_BYTES);
	if (!reading->base)
		return fail(error, "it cannot be mapped, as an arena can: %s.", strerror(errno));
	arena_guard_install();
	clock_init();
	registry_thread_enter();
	result = channels_salvage(reading, error);
	registry_thread_leave();
	munmap((void *)reading->base, WEFT_BASE_BYTES);
	return result;
}

static int gaps_store(struct salvage *salvage, struct salvaged_trace *found)
{
	const struct trace_identity *identity = &found->trace->identity;
	AUTO_FREE struct gap_record *record = NEW(struct gap_record);
	AUTO_JSON *stored = NULL;
	int err;

	record->gaps = gaps_select(&found->notes, 0, 0);
	stored = gap_list_json(&record->gaps, identity->epoch_offset_ns);
	json_array_extend(salvage->gaps, stored);
	err = gap_trace_store(&found->output, identity, record);
	free(record->gaps.items);
	return err;
}

int salvage_finish(struct salvage *salvage)
{
	int first_err = 0;

	while (salvage->traces) {
		struct salvaged_trace *found = salvage->traces;
		int err = gaps_store(salvage, found);

		err = err ? err : file_sink_sync(&found->files);
		first_err = first_err ? first_err : err;
		salvage->traces = found->next;
		trace_destroy(found->trace);
		notes_free(&found->notes);
		output_free(&found->output);
		free(found->session);
		free(found);
	}
	return first_err;
}
