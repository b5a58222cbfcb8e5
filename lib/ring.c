// SPDX-License-Identifier: MIT
#include "ring.h"

#include <sched.h>
#include <string.h>

#include "seal.h"

/* A debugger that steps, or a storm of signals, would otherwise restart a sequence for ever. */
#define MAX_RESTARTS 8

#define SPARE_RETRY_NS (NS_PER_S / 1000)
/* Owners that are stopped may never let go, so this holds even where a channel waits for ever. */
#define MAX_SPARE_WAIT_NS NS_PER_S

struct ring {
	const struct weft_map *map;
	struct weft_ring_control *control;
	uint8_t *data;
	uint32_t index;
	uint32_t ring_bytes;
	uint32_t block_bytes;
	uint32_t tail_pos; /* when it was found full */
};

enum outcome {
	WRITTEN,
	ENTERED, /* a new block; the record is still to be written */
	RESTARTED,
	FULL,
	TOO_LARGE,
	ALL_LOCKED,
	NO_RING,
};

static const struct weft_draft end_mark;

static void ring_init(struct ring *ring, const struct weft_map *map, uint32_t index)
{
	const struct weft_channel *channel = &map->channel;
	bool spare = index >= channel->nr_cpus;
	size_t spares_before = spare ? index - channel->nr_cpus : 0;

	*ring = (struct ring){
		.map = map,
		.control = &map->controls[index],
		.data = map->data + (index - spares_before) * channel->ring_bytes +
			spares_before * channel->spare_bytes,
		.index = index,
		.ring_bytes = spare ? channel->spare_bytes : channel->ring_bytes,
		.block_bytes = spare ? channel->spare_block_bytes : channel->block_bytes,
	};
}

static void doorbell_ring(const struct ring *ring)
{
	const struct weft_map *map = ring->map;
	uint32_t *asleep = &map->state->doorbells[ring->index % map->channel.nr_doorbells];

	if (map->channel.flags & WEFT_CHANNEL_NO_WAKE)
		return;
	/* Pairs with the barrier before a drain thread sleeps: it sees our head, or we its flag. */
	full_barrier();
	if (READ_ONCE(*asleep))
		weft_futex_clear_and_wake(asleep);
}

/* As weft_arch_commit(), for a ring that this thread has locked. */
static void commit_locked(const struct weft_commit *commit, const struct weft_draft *draft)
{
	struct weft_record header = {
		.size_bytes = draft->size_bytes,
		.id_cpu = draft->id | commit->cpu << WEFT_RECORD_ID_BITS,
		.ticks = commit->ticks,
	};
	uint8_t *cursor;

	/* Pairs with a snapshot's read barrier: no byte of a block is seen before its entry is. */
	write_barrier();
	cursor = mempcpy(commit->destination, &header, sizeof(header));

	if (draft->contexts_bytes)
		cursor = mempcpy(cursor, draft->contexts, draft->contexts_bytes);
	if (draft->scalars_bytes)
		cursor = mempcpy(cursor, draft->scalars, draft->scalars_bytes);
	for (size_t i = 0; i < draft->nr_parts; i++) {
		uint32_t size_bytes = (uint32_t)draft->parts[i].size_bytes;

		cursor = mempcpy(cursor, &size_bytes, sizeof(size_bytes));
		memcpy(cursor, draft->parts[i].data, size_bytes);
		cursor += ALIGN_UP(size_bytes, WEFT_PART_ALIGN);
	}
	/* Pairs with the daemon's acquire, which could otherwise copy the previous lap's bytes. */
	store_release((__u64 *)__builtin_assume_aligned(commit->head, 8),
		      (uint64_t)commit->nr_records << 32 | commit->end_pos);
}

/* Makes one commit: of the record, or of an end mark if the record needs a new block. */
static enum outcome ring_step(struct ring *ring, uint32_t cpu, const struct weft_draft *draft)
{
	const struct weft_map *map = ring->map;
	struct weft_commit commit = {
		.cpu = cpu,
		.generation = map->generation,
		.live_generation = map->live_generation,
		.head = &ring->control->head_pos,
		.head_pos = load_acquire(&ring->control->head_pos),
	};

	if (!weft_record_fits(0, draft->size_bytes, ring->block_bytes))
		return TOO_LARGE;
	/* Only a scribble leaves a head that is misaligned, or has no room for an end mark. */
	if (commit.head_pos % WEFT_RECORD_ALIGN ||
	    !weft_record_fits(commit.head_pos, 0, ring->block_bytes))
		return NO_RING;

	commit.destination = ring->data + (commit.head_pos & (ring->ring_bytes - 1));
	commit.nr_records = READ_ONCE(ring->control->nr_records);
	if (weft_record_fits(commit.head_pos, draft->size_bytes, ring->block_bytes)) {
		commit.nr_records++;
		commit.end_pos = commit.head_pos + draft->size_bytes;
		commit.ticks = weft_map_ticks(map);
		if (weft_map_is_persistent(map))
			weft_seal(map, draft, &commit, ring->index,
				  commit.head_pos & (ring->ring_bytes - 1));
	} else {
		commit.end_pos = (commit.head_pos | (ring->block_bytes - 1)) + 1;
		/* Pairs with the daemon's release: it has read what we will overwrite. */
		ring->tail_pos = load_acquire(&ring->control->tail_pos);
		if (map->channel.mode != WEFT_MODE_OVERWRITE &&
		    commit.end_pos + ring->block_bytes - ring->tail_pos > ring->ring_bytes)
			/* If the head has moved, the tail may have passed the one that we hold. */
			return READ_ONCE(*commit.head) == commit.head_pos ? FULL : RESTARTED;
		draft = &end_mark;
	}

	if (ring->index >= map->channel.nr_cpus)
		commit_locked(&commit, draft);
	else if (!weft_arch_commit(weft_thread.rseq, &commit, draft, true))
		return RESTARTED;
	if (draft != &end_mark)
		return WRITTEN;
	if (weft_ring_at_watermark(commit.end_pos, ring->tail_pos, ring->ring_bytes,
				   ring->block_bytes))
		doorbell_ring(ring);
	return ENTERED;
}

static enum outcome write_own_cpu(const struct weft_map *map, const struct weft_draft *draft,
				  struct ring *ring)
{
	for (int restarts = 0; restarts < MAX_RESTARTS;) {
		uint32_t cpu = READ_ONCE(weft_thread.rseq->cpu);
		enum outcome outcome;

		if (cpu >= map->channel.nr_cpus || READ_ONCE(map->controls[cpu].absent))
			break;
		ring_init(ring, map, cpu);
		outcome = ring_step(ring, cpu, draft);
		if (outcome == RESTARTED)
			restarts++;
		else if (outcome != ENTERED)
			return outcome;
	}
	return NO_RING;
}

NOINLINE uint64_t weft_ring_trylock(struct weft_ring_control *control)
{
	__u64 old = READ_ONCE(control->lock);
	uint64_t mine = (uint64_t)weft_process.pid_namespace << WEFT_LOCK_NS_SHIFT |
			((old + WEFT_LOCK_COUNT_ONE) & WEFT_LOCK_COUNT_MASK) |
			((uint32_t)weft_thread.ids.tid & WEFT_LOCK_TID_MASK);

	if (old & WEFT_LOCK_TID_MASK || !compare_and_swap(&control->lock, &old, mine))
		return 0;
	/* Pairs with the daemon's retirement: it sees our lock, or we its change. */
	full_barrier();
	return mine;
}

static enum outcome write_spare(const struct weft_map *map, const struct weft_draft *draft,
				struct ring *ring)
{
	uint32_t nr_spares = map->channel.nr_spares, first = weft_thread.spare;
	uint32_t cpu = READ_ONCE(weft_thread.rseq->cpu);

	/* On ARM, this may be a system call. */
	if (cpu >= WEFT_MAX_CPUS)
		cpu = (uint32_t)sched_getcpu() % WEFT_MAX_CPUS;
	for (uint32_t i = 0; i < nr_spares; i++) {
		uint32_t spare = (first + i) % nr_spares;
		enum outcome outcome = ENTERED;
		uint64_t lock;

		ring_init(ring, map, map->channel.nr_cpus + spare);
		lock = weft_ring_trylock(ring->control);
		if (!lock) {
			/* The owner may be dead, and only the daemon can tell. */
			doorbell_ring(ring);
			continue;
		}
		while (outcome == ENTERED)
			outcome = weft_map_is_live(map) ? ring_step(ring, cpu, draft) : NO_RING;
		weft_ring_unlock(ring->control, lock);
		weft_thread.spare = spare;
		if (READ_ONCE(map->state->spares_stalled))
			WRITE_ONCE(map->state->spares_stalled, 0);
		return outcome;
	}
	return nr_spares ? ALL_LOCKED : NO_RING;
}

/* Nobody wakes us, so that an unlock stays one store. Returns false to discard the event. */
static bool wait_for_spare(const struct weft_map *map, uint64_t *waited_ns)
{
	uint64_t timeout_ns = map->channel.timeout_us * NS_PER_US, slept_ns;
	uint32_t never = 0;
	int err;

	if (map->channel.mode != WEFT_MODE_BLOCK || READ_ONCE(map->state->spares_stalled))
		return false;
	if (*waited_ns < MAX_SPARE_WAIT_NS && (!timeout_ns || *waited_ns < timeout_ns)) {
		slept_ns = -weft_now_ns();
		err = weft_futex(&never, FUTEX_WAIT_PRIVATE, 0, SPARE_RETRY_NS);
		slept_ns += weft_now_ns();
		add_relaxed(&map->state->waited_ns, slept_ns);
		/* The clock may be denied to us, and then stands still. */
		*waited_ns += err == -ETIMEDOUT && !slept_ns ? SPARE_RETRY_NS : slept_ns;
		if (!err || err == -ETIMEDOUT || err == -EINTR)
			return true;
	}
	WRITE_ONCE(map->state->spares_stalled, 1);
	return false;
}

/* Returns false if the event must be discarded instead. */
static bool wait_for_room(const struct ring *ring)
{
	const struct weft_map *map = ring->map;
	uint64_t timeout_ns = map->channel.timeout_us * NS_PER_US, waited_ns = 0, start_ns;
	uint32_t *tail = &ring->control->tail_pos;
	bool stalled = false;

	if (map->channel.mode != WEFT_MODE_BLOCK || READ_ONCE(map->state->stalled)) {
		doorbell_ring(ring);
		return false;
	}

	start_ns = weft_now_ns();
	add_relaxed(&ring->control->waiters, 1);
	/* Pairs with the barrier after the daemon moves a tail: it sees us wait, or we its tail. */
	full_barrier();
	while (!stalled && READ_ONCE(*tail) == ring->tail_pos && weft_map_is_live(map)) {
		int err;

		doorbell_ring(ring);
		err = weft_futex(tail, FUTEX_WAIT, ring->tail_pos,
				 timeout_ns ? timeout_ns - waited_ns : NS_PER_S);
		waited_ns = weft_now_ns() - start_ns;
		stalled = (timeout_ns && (waited_ns >= timeout_ns || err == -ETIMEDOUT)) ||
			  (err && err != -EINTR && err != -EAGAIN && err != -ETIMEDOUT);
	}
	add_relaxed(&ring->control->waiters, -1);
	add_relaxed(&map->state->waited_ns, waited_ns);
	if (!stalled || READ_ONCE(*tail) != ring->tail_pos)
		return true;
	WRITE_ONCE(map->state->stalled, 1);
	return false;
}

void weft_count_loss(__u64 *count, uint32_t generation)
{
	__u64 old = READ_ONCE(*count);

	while (old >> WEFT_LOSS_TAG_SHIFT == (uint16_t)generation &&
	       !compare_and_swap(count, &old, old + 1))
		;
}

bool weft_ring_write(const struct weft_map *map, const struct weft_draft *draft)
{
	uint64_t waited_ns = 0;
	enum outcome outcome;
	struct ring ring;

	do {
		outcome = write_own_cpu(map, draft, &ring);
		if (outcome == NO_RING)
			outcome = write_spare(map, draft, &ring);
		if (outcome == WRITTEN && map->channel.flags & WEFT_CHANNEL_URGENT)
			doorbell_ring(&ring);
		if (outcome == WRITTEN || !weft_map_is_live(map))
			return outcome == WRITTEN;
	} while (outcome == FULL ? wait_for_room(&ring) :
				   outcome == ALL_LOCKED && wait_for_spare(map, &waited_ns));

	if (outcome == FULL)
		weft_count_loss(&ring.control->lost_full, map->generation);
	else if (outcome == TOO_LARGE)
		weft_count_loss(&map->state->lost[WEFT_LOSS_TOO_LARGE], map->generation);
	else if (map->channel.nr_spares)
		weft_count_loss(&map->state->lost[WEFT_LOSS_NO_RING], map->generation);
	else
		weft_count_loss(&map->state->lost[WEFT_NO_BUFFERS_WORD], map->generation);
	return false;
}
