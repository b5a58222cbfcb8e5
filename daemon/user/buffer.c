// SPDX-License-Identifier: MIT
#include "daemon/user/buffer.h"

#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "daemon/arena/adoption.h"
#include "daemon/arena/arenas.h"
#include "daemon/arena/registry.h"
#include "daemon/arena/slot.h"
#include "daemon/arena/spare-lock.h"
#include "daemon/base/clock.h"
#include "daemon/base/cpus.h"
#include "daemon/drain/drain.h"
#include "daemon/drain/region.h"
#include "daemon/user/counter-channel.h"
#include "daemon/user/label.h"

/* A spare ring is for the odd event, or a slow emulated program, so it is small. */
#define MAX_SPARE_BLOCK_BYTES (128 * KIB)
#define NR_SPARES 32
#define MIN_SPARES 16

/* Defaults shrink until they take no more than this part of the room, and their share of memory. */
#define ROOM_DIVISOR 3

/* In the persistent region, spare rings are few, and each has this part of a CPU's ring. */
#define NR_REGION_SPARES 4
#define NR_RETAINED_SPARES 2
#define REGION_SPARE_DIVISOR 16

/* A catalog has an eighth of a CPU's ring, within these limits. 64 KiB hold some 500 events. */
#define MIN_CATALOG_BYTES (64 * KIB)
#define MAX_CATALOG_BYTES MIB
#define MIN_RETAINED_CATALOG_BYTES (16 * KIB)

/* A new ring starts this close below 2^32, so that every run crosses the wrap. */
#define LAPS_BEFORE_WRAP 2

struct user_buffer {
	struct buffer buffer;
	struct slot *slot;
	struct weft_channel layout;
	uint8_t *data;
	struct weft_label *label; /* NULL in the persistent region */
	struct weft_ring_control
		*zone_controls; /* the slot's own, while it has those of the region */
	struct lock_sighting sightings[NR_SPARES];
	uint64_t clock_published_ns;
	uint32_t described; /* a bit for each of the daemon's own events that the catalog has */
};

static struct user_buffer *user_of(struct buffer *buffer)
{
	return caa_container_of(buffer, struct user_buffer, buffer);
}

unsigned int user_buffer_slot(struct buffer *buffer)
{
	return user_of(buffer)->slot->index;
}

/* Only the daemon's own events need this, and only once, so the catalog's index is left alone. */
void user_buffer_describe_own(struct buffer *buffer, unsigned int number, uint32_t id,
			      const struct description *event)
{
	struct user_buffer *user = user_of(buffer);
	uint32_t catalog_bytes = user->layout.catalog_bytes;
	struct weft_catalog *catalog =
		(void *)(user->data + weft_channel_data_bytes(&user->layout));
	struct weft_catalog_item item = { id, (uint32_t)event->raw_bytes, 0 };
	uint32_t item_bytes = (uint32_t)ALIGN_UP(sizeof(item) + item.size_bytes, sizeof(uint64_t));
	uint64_t offset;

	if (!buffer->seed || user->described >> number & 1)
		return;
	user->described |= 1U << number;
	offset = (uint64_t)weft_catalog_first_item(catalog_bytes) +
		 __atomic_fetch_add(&catalog->used_bytes, item_bytes, __ATOMIC_RELAXED);
	item.sum = weft_catalog_sum(buffer->seed, id, event->raw, item.size_bytes);
	if (offset + item_bytes <= catalog_bytes)
		memcpy(mempcpy((uint8_t *)catalog + offset, &item, sizeof(item)), event->raw,
		       item.size_bytes);
}

static uint64_t memory_bytes(const struct weft_channel *layout, const struct cpus *cpus)
{
	return (uint64_t)cpus->nr_online * layout->ring_bytes +
	       (uint64_t)layout->nr_spares * layout->spare_bytes;
}

static void spares_size(struct weft_channel *layout, uint32_t most_block_bytes)
{
	layout->spare_block_bytes =
		layout->block_bytes < most_block_bytes ? layout->block_bytes : most_block_bytes;
	layout->spare_bytes = 2 * layout->spare_block_bytes;
}

/*
 * Makes the layout smaller by one step, starting with what matters least. If the user has @sized
 * the CPUs' rings, only the spare rings shrink.
 */
static bool layout_shrink(struct weft_channel *layout, bool sized)
{
	if (layout->nr_spares > MIN_SPARES) {
		layout->nr_spares = MIN_SPARES;
	} else if (!sized && layout->ring_bytes > 4 * layout->block_bytes) {
		layout->ring_bytes /= 2;
	} else if (layout->spare_block_bytes > MIN_DEFAULT_BLOCK_BYTES) {
		spares_size(layout, layout->spare_block_bytes / 2);
	} else if (!sized && layout->block_bytes > MIN_DEFAULT_BLOCK_BYTES) {
		layout->block_bytes /= 2;
		layout->ring_bytes /= 2;
	} else {
		return false;
	}
	return true;
}

static void layout_choose(struct weft_channel *layout, const struct channel_config *config,
			  const struct cpus *cpus, uint64_t room_bytes)
{
	layout->nr_cpus = cpus->limit < cpus_possible() ? cpus->limit : cpus_possible();
	layout->nr_spares = NR_SPARES;
	layout->block_bytes = (uint32_t)config->settings.block_bytes;
	layout->ring_bytes = channel_ring_bytes(config);
	spares_size(layout, MAX_SPARE_BLOCK_BYTES);
	while (memory_bytes(layout, cpus) >
		       MIN(room_bytes / ROOM_DIVISOR, settings_memory_share()) &&
	       layout_shrink(layout, config->settings.sized))
		;
}

/* A CPU that comes online later has its ring too. */
static void layout_choose_in_region(struct weft_channel *layout,
				    const struct channel_config *config, struct cpus *cpus)
{
	bool retain = config->settings.retain;

	layout->nr_cpus = cpus->nr_online = cpus_possible();
	layout->nr_spares = retain ? NR_RETAINED_SPARES : NR_REGION_SPARES;
	layout->block_bytes = (uint32_t)config->settings.block_bytes;
	layout->ring_bytes = channel_ring_bytes(config);
	if (!config->settings.sized)
		region_fit(layout, config, layout->nr_cpus);
	spares_size(layout, (uint32_t)MIN(MAX(layout->ring_bytes / REGION_SPARE_DIVISOR / 2,
					      WEFT_MIN_BLOCK_BYTES),
					  MAX_SPARE_BLOCK_BYTES));
	layout->catalog_bytes =
		(uint32_t)MIN(MAX(layout->ring_bytes / 8,
				  retain ? MIN_RETAINED_CATALOG_BYTES : MIN_CATALOG_BYTES),
			      MAX_CATALOG_BYTES);
}

static void layout_complete(struct user_buffer *user)
{
	const struct channel_config *config = user->buffer.config;
	struct weft_channel *layout = &user->layout;

	layout->mode = config->settings.mode;
	layout->flags = channel_flags(config) |
			(config->settings.realtime ? WEFT_CHANNEL_PREFAULT : 0) |
			(layout->catalog_bytes ? WEFT_CHANNEL_PERSISTENT : 0);
	layout->clock_source = config->clock_source;
	layout->context_mask = contexts_mask(&config->contexts);
	layout->context_bytes = contexts_bytes(layout->context_mask);
	layout->nr_doorbells = user->buffer.nr_threads;
	layout->timeout_us = (uint32_t)config->settings.timeout_us;
	slot_describe(user->slot, layout);
}

static int rings_allocate_in_region(struct user_buffer *user)
{
	struct weft_channel *layout = &user->layout;
	struct buffer *buffer = &user->buffer;
	struct arena *arena = buffer->arena;
	struct slot *slot = user->slot;
	struct weft_extent_request request = { .slot = arena->side * WEFT_SIDE_SLOTS +
						       slot->index };
	struct weft_ring_control *controls;

	layout_complete(user);
	request.channel = *layout;
	if (!layout->seed && !region_has_room(buffer->memory_bytes + layout->catalog_bytes))
		return -ENOSPC;
	if (!layout->seed && ioctl(arena->fd, WEFT_IOC_REGION_ALLOCATE, &request))
		return -errno;
	buffer->seed = layout->seed = request.channel.seed;
	user->data = arena_map(arena, WEFT_REGION_OFFSET + slot->data_offset, slot->data_bytes);
	controls = arena_map(arena, WEFT_REGION_OFFSET + layout->control_offset,
			     layout->control_bytes);
	if (controls) {
		user->zone_controls = slot->controls;
		slot->controls = controls;
	}
	if (!controls || !user->data)
		return -ENOMEM;
	for (unsigned int i = 0; i < buffer->nr_rings; i++) {
		buffer->rings[i].control = &controls[i];
		buffer->rings[i].data = user->data + layout_ring_offset(layout, i);
	}
	return 0;
}

static int rings_allocate(struct user_buffer *user, const struct cpus *cpus)
{
	const struct weft_channel *layout = &user->layout;
	struct buffer *buffer = &user->buffer;
	uint64_t start = slot_data_start(user->slot);

	if (layout->catalog_bytes)
		return rings_allocate_in_region(user);
	user->data = arena_map(buffer->arena, start, user->slot->data_bytes);
	if (!user->data)
		return -errno;
	for (unsigned int i = 0; i < buffer->nr_rings; i++) {
		struct ring *ring = &buffer->rings[i];
		uint64_t from = layout_ring_offset(layout, i) & -(uint64_t)WEFT_GRANULE;
		uint64_t to = ALIGN_UP(layout_ring_offset(layout, i + 1), WEFT_GRANULE);
		int err;

		ring->control = &user->slot->controls[i];
		if (!ring->spare && !cpus->online[i])
			continue;
		adoption_progress();
		err = arena_allocate(buffer->arena, start + from, to - from);
		if (err)
			return err;
		ring->data = user->data + layout_ring_offset(layout, i);
		/* A program would fault on a reclaimed page. This fails if our limit is too low. */
		if (buffer->config->settings.realtime)
			mlock(ring->data, ring->ring_bytes);
	}
	user->label = (void *)(user->data + weft_label_offset(layout));
	return arena_allocate(buffer->arena, start + weft_label_offset(layout), WEFT_GRANULE);
}

static void ring_reset(struct ring *ring, struct weft_ring_control *control)
{
	uint32_t old_pos = READ_ONCE(control->head_pos);

	/* Positions go on from the slot's last channel, so its waiting writers cannot wait here. */
	ring->tail_pos = old_pos ? (old_pos | (ring->ring_bytes - 1)) + 1 :
				   -LAPS_BEFORE_WRAP * ring->ring_bytes;
	/* An absent ring's block has no room, so a probe's fast path needs no test for it. */
	WRITE_ONCE(control->head_pos,
		   ring->tail_pos + (ring->data ? 0 : ring->block_bytes - WEFT_RECORD_ALIGN));
	WRITE_ONCE(control->nr_records, 0);
	WRITE_ONCE(control->tail_pos, ring->tail_pos);
	WRITE_ONCE(control->absent, !ring->data);
}

static int user_open(struct buffer *buffer, struct error *error)
{
	const struct channel_config *config = buffer->config;
	struct user_buffer *user = user_of(buffer);
	struct weft_channel layout;

	if (counters_publish(user->slot, &config->contexts, error))
		return -1;
	layout_complete(user);
	layout = user->layout;
	if (buffer->seed) {
		layout.persistent_ring_bytes = layout.ring_bytes;
		layout.ring_bytes = 0;
	}
	buffer->state = slot_state(user->slot);
	label_write(user->label, buffer, user->slot->generation | 1);
	if (buffer->inherited) {
		slot_republish(user->slot, &layout);
		return 0;
	}
	for (unsigned int i = 0; i < buffer->nr_rings; i++) {
		ring_reset(&buffer->rings[i], &user->slot->controls[i]);
		label_note_ring(user->label, buffer, &buffer->rings[i], true);
	}
	slot_publish(user->slot, &layout);
	return 0;
}

static json_t *user_save(struct buffer *buffer)
{
	const struct weft_channel *layout = &user_of(buffer)->layout;
	json_t *object = slot_save(user_of(buffer)->slot), *absent = json_array();

	for (unsigned int i = 0; i < layout->nr_cpus; i++) {
		if (!buffer->rings[i].data)
			json_array_append_new(absent, json_integer(i));
	}
	json_object_update_new(
		object, json_pack("{sI si si si si si si so}", "seed", (json_int_t)layout->seed,
				  "catalog_bytes", layout->catalog_bytes, "cpus", layout->nr_cpus,
				  "spares", layout->nr_spares, "ring_bytes", layout->ring_bytes,
				  "block_bytes", layout->block_bytes, "spare_block_bytes",
				  layout->spare_block_bytes, "absent", absent));
	return object;
}

static void layout_inherit(struct weft_channel *layout, struct cpus *cpus, const json_t *object)
{
	const json_t *absent = json_object_get(object, "absent");

	layout->seed = json_count(object, "seed");
	layout->catalog_bytes = (uint32_t)json_count(object, "catalog_bytes");
	layout->nr_cpus = (uint32_t)json_count(object, "cpus");
	layout->nr_spares = (uint32_t)json_count(object, "spares");
	layout->ring_bytes = (uint32_t)json_count(object, "ring_bytes");
	layout->block_bytes = (uint32_t)json_count(object, "block_bytes");
	spares_size(layout, (uint32_t)json_count(object, "spare_block_bytes"));
	memset(cpus->online, true, layout->nr_cpus);
	cpus->nr_online = layout->nr_cpus - (unsigned int)json_array_size(absent);
	for (size_t i = 0; i < json_array_size(absent); i++)
		cpus->online[json_integer_value(json_array_get(absent, i))] = false;
}

static void user_shut(struct buffer *buffer)
{
	slot_withdraw(user_of(buffer)->slot);
}

static void user_free(struct buffer *buffer)
{
	struct user_buffer *user = user_of(buffer);

	if (user->data)
		munmap(user->data, (size_t)user->slot->data_bytes);
	if (user->zone_controls) {
		/* A stopped writer that has a ring's lock must keep the slot from a new channel. */
		slot_withdraw(user->slot);
		for (unsigned int i = 0; i < buffer->nr_rings; i++)
			WRITE_ONCE(user->zone_controls[i].lock,
				   READ_ONCE(user->slot->controls[i].lock));
		munmap(user->slot->controls, user->layout.control_bytes);
		user->slot->controls = user->zone_controls;
	}
	if (buffer->seed)
		ioctl(buffer->arena->fd, WEFT_IOC_REGION_FREE, &buffer->seed);
	counters_withdraw(user->slot);
	if (user->slot)
		slot_retire(user->slot);
	free(user);
}

static const struct description *user_describe(void *source, uint32_t id)
{
	const struct buffer *buffer = source;

	return registry_find(buffer->arena->registry, id);
}

static void user_release(struct buffer *buffer, struct ring *ring)
{
	struct slot *slot = user_of(buffer)->slot;
	struct weft_ring_control *control = &slot->controls[ring - buffer->rings];

	/*
	 * Pairs with the acquire in ring_step(), which could overwrite what we were still reading.
	 */
	store_release(&control->tail_pos, ring->tail_pos);
	if (READ_ONCE(slot_state(slot)->stalled))
		WRITE_ONCE(slot_state(slot)->stalled, 0);
	/* Pairs with the barrier in wait_for_room(): we see it wait, or it sees this tail. */
	full_barrier();
	if (READ_ONCE(control->waiters))
		weft_futex_wake(&control->tail_pos);
}

/* After a crash, only these clock pairs can turn the rings' ticks into times. */
static void clock_page_update(struct user_buffer *user)
{
	struct arena *arena = user->buffer.arena;
	uint64_t now_ns = weft_now_ns();

	if (now_ns - user->clock_published_ns < NS_PER_S)
		return;
	user->clock_published_ns = now_ns;
	/* This takes one more pair, since the clock's rate needs at least two. */
	clock_cursor_init(&(struct clock_cursor){ 0 }, user->buffer.config->clock_source);
	label_refresh(user->label);
	if (!arena->module && arena->side == WEFT_SIDE_OWNER &&
	    !arena_allocate(arena, WEFT_CLOCK_OFFSET, sizeof(struct weft_clock_page)))
		clock_publish((void *)(arena->base + WEFT_CLOCK_OFFSET));
}

static void user_sleep(struct buffer *buffer, unsigned int thread, uint64_t timeout_ns)
{
	struct user_buffer *user = user_of(buffer);
	uint32_t *doorbell = &slot_state(user->slot)->doorbells[thread];
	unsigned int nr_cpus = user->layout.nr_cpus;

	if (!thread)
		clock_page_update(user);
	WRITE_ONCE(*doorbell, 1);
	/* Pairs with the barrier in doorbell_ring(): we see its head, or it sees this flag. */
	full_barrier();
	/* A page that is gone cannot be waited on, and that must not become a busy loop. */
	if (!buffer_needs_drain(buffer, thread) &&
	    weft_futex(doorbell, FUTEX_WAIT, 1, timeout_ns) == -EFAULT)
		usleep(10000);
	WRITE_ONCE(*doorbell, 0);

	for (unsigned int i = 0; i < user->layout.nr_spares; i++) {
		if ((nr_cpus + i) % buffer->nr_threads == thread)
			spare_lock_reclaim(&user->slot->controls[nr_cpus + i], &user->sightings[i]);
	}
}

static void user_note_ring(const struct buffer *buffer, const struct ring *ring, bool starts)
{
	label_note_ring(user_of((struct buffer *)buffer)->label, buffer, ring, starts);
}

static void user_note_gaps(struct buffer *buffer)
{
	if (!buffer->seed)
		label_note_gaps(user_of(buffer)->label, buffer);
}

static const struct buffer_ops user_ops = {
	.open = user_open,
	.shut = user_shut,
	.free = user_free,
	.describe = user_describe,
	.release = user_release,
	.sleep = user_sleep,
	.save = user_save,
	.note_ring = user_note_ring,
	.note_gaps = user_note_gaps,
};

static void failure_explain(const struct user_buffer *user, const struct cpus *cpus, int err,
			    uint64_t room_bytes, struct error *error)
{
	const struct buffer *buffer = &user->buffer;
	AUTO_FREE char *cause = NULL;

	if (err == -EMFILE) {
		fail(error,
		     "channel \"%s\" would be more than the %d user channels that one daemon can have.\nDestroy a session, or remove a trigger, first.",
		     buffer->config->name, WEFT_SIDE_SLOTS);
		return;
	}
	if (err == -ENOSPC && user->layout.catalog_bytes) {
		region_refuse(buffer->config->name, user->layout.ring_bytes, error);
		return;
	}
	if (err == -ENOSPC && room_bytes != UINT64_MAX)
		cause = format_text(
			"%s has %s free.\nChoose smaller buffers (--subbuf-size and --num-subbuf, or --buffer-size), or enlarge it",
			arenas_folder(), SIZE_TEXT(room_bytes));
	else if (err == -EDQUOT && buffer->arena->module)
		cause = format_text(
			"that is past the module's quota for a user.\nChoose smaller buffers, or raise it in /sys/module/weft/parameters");
	else
		cause = format_text("cannot have it: %s.\nChoose smaller buffers", strerror(-err));
	fail(error, "channel \"%s\" needs %s (%u CPUs x %s, and spare rings), and %s.",
	     buffer->config->name, SIZE_TEXT(buffer->memory_bytes), cpus->nr_online,
	     SIZE_TEXT(user->layout.ring_bytes), cause);
}

/* A CPU that has no memory, and no spare ring: programs can only count their events as lost. */
static void layout_empty(struct weft_channel *layout, struct cpus *cpus)
{
	layout->nr_cpus = 1;
	layout->block_bytes = WEFT_MIN_BLOCK_BYTES;
	layout->ring_bytes = 2 * layout->block_bytes;
	spares_size(layout, layout->block_bytes);
	memset(cpus, 0, sizeof(*cpus));
}

static struct buffer *buffer_make(struct channel_config *config, struct arena *arena,
				  const json_t *saved, bool empty, struct error *error)
{
	struct user_buffer *user = NEW(struct user_buffer);
	struct buffer *buffer = &user->buffer;
	uint64_t room_bytes;
	struct cpus cpus;
	int err = -ENOSPC;

	/* We may need the memory of a channel that has just gone, but wait for no other user. */
	if (arena->own)
		slots_settle(arena);
	room_bytes = arena_room_bytes(arena);

	cpus_read(&cpus);
	user->slot = slot_inherit(arena, saved);
	if (user->slot)
		layout_inherit(&user->layout, &cpus, buffer->inherited = saved);
	else if (empty)
		layout_empty(&user->layout, &cpus);
	/* A buffer that replaces a killed daemon's is made before the channel has its contexts. */
	else if (config->persistent && arena_is_on_device(arena) && !saved)
		layout_choose_in_region(&user->layout, config, &cpus);
	else
		layout_choose(&user->layout, config, &cpus, room_bytes);
	buffer_init(buffer, &user_ops, config);
	buffer_rings_lay_out(buffer, &user->layout);
	buffer->continues = buffer->inherited;
	buffer->arena = arena;
	buffer->memory_bytes = memory_bytes(&user->layout, &cpus);

	if (user->slot || buffer->memory_bytes <= room_bytes) {
		if (!user->slot)
			user->slot = slot_claim(
				arena, weft_label_offset(&user->layout) +
					       MAX(WEFT_GRANULE, user->layout.catalog_bytes));
		err = user->slot ? rings_allocate(user, &cpus) : -errno;
	}
	if (!err)
		return buffer;
	failure_explain(user, &cpus, err, room_bytes, error);
	buffer_put(buffer);
	return NULL;
}

struct buffer *user_buffer_create(struct channel_config *config, struct arena *arena,
				  const json_t *saved, struct error *error)
{
	return buffer_make(config, arena, saved, false, error);
}

struct buffer *user_buffer_create_empty(struct channel_config *config, struct arena *arena)
{
	struct error error;

	return buffer_make(config, arena, NULL, true, &error);
}
