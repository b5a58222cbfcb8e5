// SPDX-License-Identifier: MIT
#include "daemon/arena/slot.h"

#include <sys/mman.h>

#include <uapi/label.h>

#include "daemon/arena/spare-lock.h"
#include "daemon/base/cpus.h"
#include "lib/shared/hash.h"

/* A command waits this long for a retirement, which is nearly always over within a millisecond. */
#define RETIRE_WAIT_NS (100 * NS_PER_MS)
#define LOCK_POLL_US 500000

/*
 * In another user's arena, a channel of the last daemon is not believed to have a larger offset or
 * size than this.
 */
#define MAX_INHERITED_BYTES (256 * MIB)

static unsigned int nr_controls(void)
{
	return cpus_possible() + WEFT_MAX_SPARES;
}

static uint32_t control_bytes(void)
{
	return (uint32_t)ALIGN_UP(nr_controls() * sizeof(struct weft_ring_control), WEFT_GRANULE);
}

static uint64_t first_data_offset(void)
{
	return (uint64_t)WEFT_SIDE_SLOTS * control_bytes();
}

uint64_t slot_data_start(const struct slot *slot)
{
	return WEFT_ZONE_OFFSET(slot->arena->side) + slot->data_offset;
}

struct weft_channel_state *slot_state(const struct slot *slot)
{
	return &slot->arena->view.state
			->channels[slot->arena->side * WEFT_SIDE_SLOTS + slot->index];
}

static bool controls_map(struct slot *slot)
{
	uint64_t start =
		WEFT_ZONE_OFFSET(slot->arena->side) + (uint64_t)slot->index * control_bytes();

	errno = -arena_allocate(slot->arena, start, control_bytes());
	if (errno)
		return false;
	if (!slot->controls)
		slot->controls = arena_map(slot->arena, start, control_bytes());
	return slot->controls;
}

static bool slot_overlaps(const struct slot *slot, uint64_t offset, uint64_t size_bytes)
{
	return offset < slot->data_offset + slot->data_bytes &&
	       slot->data_offset < offset + size_bytes;
}

/* Returns the lowest offset in the zone where @size_bytes overlap no other slot's rings. */
static uint64_t first_fit(const struct arena *arena, uint64_t size_bytes)
{
	uint64_t offset = first_data_offset();

	for (int i = 0; i < WEFT_SIDE_SLOTS; i++) {
		const struct slot *other = &arena->slots[i];

		if (load_acquire(&other->use) != SLOT_FREE &&
		    slot_overlaps(other, offset, size_bytes)) {
			offset = other->data_offset + other->data_bytes;
			i = -1;
		}
	}
	return offset;
}

struct slot *slot_claim(struct arena *arena, uint64_t data_bytes)
{
	uint64_t size_bytes = ALIGN_UP(data_bytes, WEFT_GRANULE);
	uint64_t offset = first_fit(arena, size_bytes);

	errno = EFBIG;
	if (offset + size_bytes > WEFT_ZONE_BYTES)
		return NULL;
	for (struct slot *slot = arena->slots; slot < arena->slots + WEFT_SIDE_SLOTS; slot++) {
		if (load_acquire(&slot->use) != SLOT_FREE)
			continue;
		if (!controls_map(slot))
			return NULL;
		slot->use = SLOT_TAKEN;
		slot->data_offset = offset;
		slot->data_bytes = size_bytes;
		return slot;
	}
	errno = EMFILE;
	return NULL;
}

void slot_describe(const struct slot *slot, struct weft_channel *channel)
{
	channel->generation = slot->generation | 1;
	channel->control_offset = (uint64_t)slot->index * control_bytes();
	channel->control_bytes = control_bytes();
	channel->data_offset = slot->data_offset;
	channel->checksum = weft_channel_checksum(channel);
}

void slot_republish(struct slot *slot, struct weft_channel *channel)
{
	slot_describe(slot, channel);
	slot->arena->table->channels[slot->index] = *channel;
}

void slot_publish(struct slot *slot, struct weft_channel *channel)
{
	struct weft_channel *shared = &slot->arena->table->channels[slot->index];
	struct weft_channel_state *state = slot_state(slot);
	uint64_t no_losses;

	slot->generation |= 1;
	no_losses = (uint64_t)slot->generation << WEFT_LOSS_TAG_SHIFT;
	for (unsigned int i = 0; i < nr_controls(); i++) {
		WRITE_ONCE(slot->controls[i].lost_full, no_losses);
		WRITE_ONCE(slot->controls[i].lost_skipped, no_losses);
	}
	for (size_t i = 0; i < ARRAY_SIZE(state->lost); i++)
		WRITE_ONCE(state->lost[i], no_losses);
	WRITE_ONCE(state->waited_ns, 0);
	WRITE_ONCE(state->stalled, 0);
	WRITE_ONCE(state->spares_stalled, 0);

	slot_describe(slot, channel);

	channel->generation--;
	*shared = *channel;
	/* Pairs with the acquire in weft_map_get(), which could otherwise use the old heads. */
	store_release(&shared->generation, ++channel->generation);
}

void slot_withdraw(struct slot *slot)
{
	if (!(slot->generation & 1))
		return;
	WRITE_ONCE(slot->arena->table->channels[slot->index].generation, ++slot->generation);
	/* Pairs with the barrier in write_spare(): it sees this change, or we see its lock. */
	full_barrier();
}

/*
 * Wakes the writers that wait for room. The tail is changed too, because a writer that was about to
 * wait on the old tail would miss the wake.
 */
static void waiters_release(struct slot *slot)
{
	for (unsigned int i = 0; i < nr_controls(); i++) {
		struct weft_ring_control *control = &slot->controls[i];

		WRITE_ONCE(control->tail_pos, READ_ONCE(control->head_pos) + 1);
		full_barrier();
		if (READ_ONCE(control->waiters))
			weft_futex_wake(&control->tail_pos);
	}
}

static void *retire_run(void *arg)
{
	struct slot *slot = arg;

	cpus_visit_all();
	for (unsigned int i = 0; i < nr_controls(); i++) {
		struct lock_sighting sighting = { 0 };
		uint64_t first = READ_ONCE(slot->controls[i].lock);

		/* Whoever takes the lock after the present owner finds the new generation. */
		while (!spare_lock_reclaim(&slot->controls[i], &sighting) &&
		       sighting.lock == first && !READ_ONCE(slot->arena->deserted))
			usleep(LOCK_POLL_US);
	}
	if (slot->data_bytes)
		arena_free(slot->arena, slot_data_start(slot), slot->data_bytes);
	store_release(&slot->use, SLOT_FREE);
	return NULL;
}

void slot_retire(struct slot *slot)
{
	pthread_t thread;

	slot_withdraw(slot);
	waiters_release(slot);
	slot->use = SLOT_RETIRING;
	if (!pthread_create(&thread, NULL, retire_run, slot))
		pthread_detach(thread);
}

void slots_settle(struct arena *arena)
{
	uint64_t deadline_ns = weft_now_ns() + RETIRE_WAIT_NS;

	for (struct slot *slot = arena->slots; slot < arena->slots + WEFT_SIDE_SLOTS; slot++) {
		while (load_acquire(&slot->use) == SLOT_RETIRING && weft_now_ns() < deadline_ns)
			usleep(100);
	}
}

json_t *slot_save(const struct slot *slot)
{
	const struct arena *arena = slot->arena;

	return json_pack("{sI sb sI sI si sI sI sI}", "uid", (json_int_t)arena->uid, "module",
			 arena->module, "device", (json_int_t)arena->device, "inode",
			 (json_int_t)arena->inode, "slot", (int)slot->index, "generation",
			 (json_int_t)slot->generation, "offset", (json_int_t)slot->data_offset,
			 "bytes", (json_int_t)slot->data_bytes);
}

void slot_reserve(struct arena *arena, const json_t *saved)
{
	struct slot *slot = &arena->slots[json_count(saved, "slot") % WEFT_SIDE_SLOTS];

	if (slot->generation != json_count(saved, "generation") || !(slot->generation & 1) ||
	    !controls_map(slot))
		return;
	slot->use = SLOT_RESERVED;
	slot->data_offset = json_count(saved, "offset");
	slot->data_bytes = json_count(saved, "bytes");
}

struct slot *slot_inherit(struct arena *arena, const json_t *saved)
{
	struct slot *slot = &arena->slots[json_count(saved, "slot") % WEFT_SIDE_SLOTS];

	if (!saved || load_acquire(&slot->use) != SLOT_RESERVED)
		return NULL;
	slot->use = SLOT_TAKEN;
	return slot;
}

/* A channel that was destroyed long ago may name memory that a reserved slot now uses. */
static bool overlaps_reserved(const struct arena *arena, uint64_t offset, uint64_t size_bytes)
{
	for (int i = 0; i < WEFT_SIDE_SLOTS; i++) {
		if (load_acquire(&arena->slots[i].use) == SLOT_RESERVED &&
		    slot_overlaps(&arena->slots[i], offset, size_bytes))
			return true;
	}
	return false;
}

void slots_retire_reserved(struct arena *arena)
{
	for (struct slot *slot = arena->slots; slot < arena->slots + WEFT_SIDE_SLOTS; slot++) {
		if (load_acquire(&slot->use) == SLOT_RESERVED)
			slot_retire(slot);
	}
}

void slots_take_over(struct arena *arena)
{
	uint64_t most_bytes = arena->own ? WEFT_ZONE_BYTES / 2 : MAX_INHERITED_BYTES;
	for (struct slot *slot = arena->slots; slot < arena->slots + WEFT_SIDE_SLOTS; slot++) {
		struct weft_channel old = arena->table->channels[slot->index];
		uint64_t size_bytes;

		if (slot->use == SLOT_RESERVED)
			continue;
		slot_withdraw(slot);
		if (!old.generation || !controls_map(slot))
			continue;
		/*
		 * The old layout says which memory to keep clear of, and later to free. A forged
		 * layout hurts only the arena's owner.
		 */
		read_barrier();
		size_bytes = weft_label_offset(&old) + WEFT_GRANULE;
		if (old.data_offset % WEFT_GRANULE == 0 && old.data_offset >= first_data_offset() &&
		    old.data_offset <= most_bytes && size_bytes <= most_bytes &&
		    !overlaps_reserved(arena, old.data_offset, size_bytes)) {
			slot->data_offset = old.data_offset;
			slot->data_bytes = size_bytes;
		}
		slot_retire(slot);
	}
}

bool slots_give_up(struct arena *arena)
{
	for (int i = 0; i < WEFT_SIDE_SLOTS; i++) {
		if (load_acquire(&arena->slots[i].use) != SLOT_FREE)
			return false;
	}
	for (int i = 0; i < WEFT_SIDE_SLOTS; i++) {
		if (arena->slots[i].controls)
			munmap(arena->slots[i].controls, control_bytes());
	}
	return true;
}
