/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A kernel channel's rings, and how a probe writes to them.
 *
 * With interrupts off a CPU's ring has one writer, so there is no lock and no compare-and-swap.
 * Nothing here sleeps or wakes a task, which lets a probe run inside the scheduler, on PREEMPT_RT
 * too.
 *
 * An NMI, a fault or a probe on the writer's own code can still come in the middle of a write. Its
 * record goes to a small side buffer, which the interrupted writer then moves to the ring.
 */
#ifndef WEFT_KERNEL_RING_H
#define WEFT_KERNEL_RING_H

#include <linux/irq_work.h>
#include <linux/percpu.h>
#include <linux/poll.h>

#include "clock_page.h"
#include "contexts.h"
#include "counters.h"
#include "region/region.h"

#define WEFT_SIDE_BYTES 6144

struct weft_side_buffer {
	unsigned long frames[2][WEFT_CALL_STACK_ROOM]; /* for the outer write, and the inner */
	u8 records[WEFT_SIDE_BYTES] __aligned(WEFT_RECORD_ALIGN);
};

/*
 * A ring's depth counts the writes in progress, under these flags. Either flag keeps writers off
 * the fast path, at no cost to the rings that have neither.
 */
#define WEFT_DEPTH_MASK 0xff
#define WEFT_DEPTH_SEALED BIT(8)
#define WEFT_DEPTH_SHUT BIT(9) /* events are passed over, and not counted */

struct weft_ring {
	void *data; /* NULL until the CPU has been online */
	struct weft_ring_control *control;
	u32 head_pos;
	u32 nr_records;
	u32 block_end_pos; /* equal to the head where there is no data, so that nothing fits */
	u32 depth;
	u32 side_bytes;
	u32 cpu;
	struct weft_side_buffer *side;
	struct weft_rings *rings;

	/* One for each CPU: irq_work_sync() can miss a callback of work that two CPUs queue. */
	struct irq_work wake_work;
};

enum weft_stamp {
	WEFT_STAMP_ORDERED,
	WEFT_STAMP_UNORDERED,
	WEFT_STAMP_MONOTONIC,
};

struct weft_early_hooks {
	/* With interrupts off, just before the ring enters a block. */
	void (*before_block)(struct weft_ring *ring);
	/* With the region's lock, once the rings have stopped. */
	void (*stopped)(void);
};

struct weft_rings {
	struct weft_ring __percpu *cpus;
	u32 header_bytes; /* struct weft_record and the contexts of a fixed size */
	u32 context_mask;
	u32 pos_mask;
	enum weft_stamp stamp;

	u32 ring_bytes;
	u32 block_bytes;
	u32 control_bytes;
	bool overwrite;
	bool wake;
	struct weft_channel_state *state; /* followed by each ring's control words */
	struct weft_cpu_counters __percpu *counters;
	wait_queue_head_t readers;
	struct hlist_node hotplug_link;

	struct weft_kernel_extent extent; /* zeroes unless the rings are persistent */
	bool stopped; /* their recording is left, so nothing may write to them */
	const struct weft_early_hooks *early; /* NULL for any other channel */
};

/* A record that is being written. */
struct weft_write {
	struct weft_ring *ring;
	unsigned long irq_flags;
	const struct weft_record *record;
};

/* Describes persistent rings to the region. */
struct weft_channel weft_rings_layout(const struct weft_channel_request *request);

int weft_rings_hotplug_init(void);
void weft_rings_hotplug_exit(void);

int weft_rings_init(struct weft_rings *rings, const struct weft_channel_request *request,
		    const struct weft_early_hooks *early);
void weft_rings_destroy(struct weft_rings *rings);
int weft_rings_mmap(struct weft_rings *rings, struct vm_area_struct *vma);
__poll_t weft_rings_poll(struct weft_rings *rings, struct file *file, poll_table *table);
int weft_rings_set_tail(struct weft_rings *rings, const struct weft_tail_request *request);

/* Adds the losses that the writers of @others have counted. */
void weft_rings_add_losses(struct weft_rings *rings, const struct weft_rings *others);

/* One block below 2^32, so that nearly every run crosses the wrap. */
static inline u32 weft_rings_first_pos(const struct weft_rings *rings)
{
	return -rings->block_bytes;
}

/* Counts events that the kernel did not pass on, in this CPU's ring. */
void weft_rings_count_skipped(struct weft_rings *rings, u64 count);

struct weft_record *weft_ring_begin_slowly(struct weft_ring *ring, u32 id, u32 fields_bytes,
					   unsigned long ip);
void weft_ring_commit_slowly(struct weft_ring *ring, u32 size_bytes);
void weft_ring_empty_side(struct weft_ring *ring);

/*
 * For a ring's only writer, with interrupts off. The first returns the place at the head, or NULL
 * once it has counted a loss. The second seals the record there, if need be, and shows it.
 */
struct weft_record *weft_ring_reserve(struct weft_ring *ring, u32 size_bytes);
void weft_ring_append(struct weft_ring *ring, u32 size_bytes);

/* For the same writer: counts records that another ring has overwritten before it could copy them.
 */
void weft_ring_count_missed(struct weft_ring *ring, u32 count);

/* Lets probes into a ring that was shut. Its count is shown, even if all its records were missed.
 */
void weft_ring_open(struct weft_ring *ring);

/* Whether the ring is more than half full, or its writers can enter no other block. */
bool weft_ring_is_crowded(const struct weft_ring *ring);

static __always_inline u32 weft_ring_depth(const struct weft_ring *ring)
{
	return READ_ONCE(ring->depth) & WEFT_DEPTH_MASK;
}

static __always_inline u64 weft_rings_now(const struct weft_rings *rings)
{
	if (likely(rings->stamp == WEFT_STAMP_ORDERED))
		return weft_counter_read();
	if (rings->stamp == WEFT_STAMP_UNORDERED)
		return weft_counter_read_unordered();
	return ktime_get_mono_fast_ns();
}

/* Returns the end of the contexts of a fixed size, short of a seal. */
static __always_inline void *weft_record_start(const struct weft_rings *rings,
					       struct weft_record *record, u32 id, u32 size_bytes)
{
	record->size_bytes = size_bytes;
	record->id_cpu = id;
	record->ticks = weft_rings_now(rings);
	if (!rings->context_mask)
		return record + 1;
	if (rings->context_mask & WEFT_COUNTER_GROUPS)
		return weft_counters_write(rings,
					   weft_contexts_write(rings->context_mask, record + 1));
	return weft_contexts_write(rings->context_mask, record + 1);
}

/* Whatever interrupts this leaves the depth as it found it, so it needs no atomic instruction. */
static __always_inline u32 weft_ring_step_depth(struct weft_ring *ring, int step)
{
	u32 depth = READ_ONCE(ring->depth) + step;

	barrier();
	WRITE_ONCE(ring->depth, depth);
	barrier();
	return depth;
}

static __always_inline void weft_write_end(struct weft_write *write)
{
	u32 depth = weft_ring_step_depth(write->ring, -1);

	if (unlikely(READ_ONCE(write->ring->side_bytes)) && !(depth & WEFT_DEPTH_MASK))
		weft_ring_empty_side(write->ring);
	local_irq_restore(write->irq_flags);
}

/*
 * Returns where to put @fields_bytes, a multiple of WEFT_RECORD_ALIGN, before weft_write_commit().
 * NULL means that the event is lost, and has been counted. A call stack starts at @ip.
 */
static __always_inline void *weft_write_begin_at(struct weft_write *write, struct weft_rings *rings,
						 u32 id, u32 fields_bytes, unsigned long ip)
{
	u32 size_bytes = rings->header_bytes + fields_bytes;
	struct weft_record *record;
	struct weft_ring *ring;

	local_irq_save(write->irq_flags);
	write->ring = ring = this_cpu_ptr(rings->cpus);
	if (likely(weft_ring_step_depth(ring, 1) == 1 &&
		   size_bytes < ring->block_end_pos - ring->head_pos &&
		   !(rings->context_mask & BIT(WEFT_CONTEXT_CALLSTACK)))) {
		write->record = record = ring->data + (ring->head_pos & rings->pos_mask);
		return weft_record_start(rings, record, id, size_bytes);
	}
	write->record = record = weft_ring_begin_slowly(ring, id, fields_bytes, ip);
	if (record)
		return (void *)record + record->size_bytes - fields_bytes;
	weft_write_end(write);
	return NULL;
}

#define weft_write_begin(write, rings, id, fields_bytes) \
	weft_write_begin_at(write, rings, id, fields_bytes, 0)

/* For a record's only part, which comes after scalars of a multiple of WEFT_RECORD_ALIGN. */
static __always_inline u32 weft_last_part_bytes(u32 size_bytes)
{
	return ALIGN(sizeof(u32) + size_bytes, WEFT_RECORD_ALIGN);
}

static __always_inline void weft_write_last_part(void *to, const void *from, u32 size_bytes)
{
	u32 *part = to;

	*part = size_bytes;
	memcpy_and_pad(part + 1, weft_last_part_bytes(size_bytes) - sizeof(u32), from, size_bytes,
		       0);
}

/* Shows the head and the count in one store, which takes an atomic64_t on a 32-bit machine. */
static __always_inline void weft_ring_publish(struct weft_ring *ring)
{
	BUILD_BUG_ON(offsetof(struct weft_ring_control, nr_records) != sizeof(u32));

	/* Pairs with the daemon's acquire, which could otherwise copy the previous lap's bytes. */
	smp_wmb();
	atomic64_set((atomic64_t *)ring->control, (u64)ring->nr_records << 32 | ring->head_pos);
}

static __always_inline void weft_ring_commit(struct weft_ring *ring, u32 size_bytes)
{
	ring->head_pos += size_bytes;
	ring->nr_records++;
	weft_ring_publish(ring);
}

static __always_inline void weft_write_commit(struct weft_write *write)
{
	struct weft_ring *ring = write->ring;

	if (likely(ring->depth == 1))
		weft_ring_commit(ring, write->record->size_bytes);
	else
		weft_ring_commit_slowly(ring, write->record->size_bytes);
	weft_write_end(write);
}

#endif
