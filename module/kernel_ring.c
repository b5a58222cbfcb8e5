// SPDX-License-Identifier: GPL-2.0
/* Kernel rings: their memory, the step from block to block, and the reader's side. */

#include <linux/cpuhotplug.h>
#include <linux/log2.h>
#include <linux/slab.h>
#include <linux/vmalloc.h>

#include "compat/compat.h"
#include "kernel_ring.h"
#include "pages.h"
#include "uapi/seal.h"

static int hotplug_state;

static bool may_enter(const struct weft_rings *rings, u32 block_pos, u32 tail_pos)
{
	return rings->overwrite || block_pos + rings->block_bytes - tail_pos <= rings->ring_bytes;
}

static bool needs_draining(const struct weft_rings *rings, const struct weft_ring *ring)
{
	/* The tail first, so that it cannot be ahead. Pairs with weft_rings_set_tail(). */
	u32 tail_pos = smp_load_acquire(&ring->control->tail_pos);
	u32 head_pos = READ_ONCE(ring->control->head_pos);

	return head_pos - tail_pos >= rings->ring_bytes / 4 ||
	       !may_enter(rings, (head_pos | (rings->block_bytes - 1)) + 1, tail_pos);
}

bool weft_ring_is_crowded(const struct weft_ring *ring)
{
	u32 tail_pos = READ_ONCE(ring->control->tail_pos);

	return ring->head_pos - tail_pos > ring->rings->ring_bytes / 2 ||
	       !may_enter(ring->rings, ring->block_end_pos, tail_pos);
}

static void enter_next_block(struct weft_rings *rings, struct weft_ring *ring)
{
	struct weft_record *end_mark = ring->data + (ring->head_pos & rings->pos_mask);

	end_mark->size_bytes = 0;
	if (rings->early)
		rings->early->before_block(ring);
	ring->head_pos = ring->block_end_pos;
	ring->block_end_pos += rings->block_bytes;
	weft_ring_publish(ring);
	/*
	 * Pairs with the read barrier of a snapshot, which must see this head if it copied a byte
	 * of the new lap, and with the barrier in weft_rings_poll(), or a reader could sleep on.
	 */
	smp_mb();

	/* A probe may hold the run queue's lock, so the wake-up has to wait for an interrupt. */
	if (rings->wake && waitqueue_active(&rings->readers) && needs_draining(rings, ring))
		irq_work_queue(&ring->wake_work);
}

/* Atomic since some counters are shared by all CPUs, and so that no 32-bit reader sees a half. */
static void add_losses(u64 *counter, u64 count)
{
	atomic64_add(count, (atomic64_t *)counter);
}

static bool count_loss(u64 *counter)
{
	add_losses(counter, 1);
	return false;
}

void weft_rings_add_losses(struct weft_rings *rings, const struct weft_rings *others)
{
	int cause, cpu;

	for (cause = 0; cause < WEFT_NR_LOSSES; cause++)
		add_losses(&rings->state->lost[cause], others->state->lost[cause]);
	for_each_possible_cpu(cpu)
		add_losses(&per_cpu_ptr(rings->cpus, cpu)->control->lost_full,
			   per_cpu_ptr(others->cpus, cpu)->control->lost_full);
}

notrace void weft_rings_count_skipped(struct weft_rings *rings, u64 count)
{
	if (!READ_ONCE(rings->stopped))
		atomic64_add(count, (atomic64_t *)&raw_cpu_ptr(rings->cpus)->control->lost_skipped);
}

/* Returns whether a record now fits at the head. Interrupts are off. */
static bool make_room(struct weft_ring *ring, u32 size_bytes)
{
	struct weft_rings *rings = ring->rings;

	if (size_bytes < ring->block_end_pos - ring->head_pos)
		return true;
	if (size_bytes >= rings->block_bytes)
		return count_loss(&rings->state->lost[WEFT_LOSS_TOO_LARGE]);
	/* Pairs with weft_rings_set_tail(): the daemon has finished reading what we now reuse. */
	if (!may_enter(rings, ring->block_end_pos, smp_load_acquire(&ring->control->tail_pos)))
		return count_loss(&ring->control->lost_full);
	enter_next_block(rings, ring);
	return true;
}

static void *head_of(const struct weft_ring *ring)
{
	return ring->data + (ring->head_pos & ring->rings->pos_mask);
}

struct weft_record *weft_ring_reserve(struct weft_ring *ring, u32 size_bytes)
{
	if (ring->data)
		return make_room(ring, size_bytes) ? head_of(ring) : NULL;
	count_loss(&ring->rings->state->lost[WEFT_LOSS_NO_RING]);
	return NULL;
}

void weft_ring_count_missed(struct weft_ring *ring, u32 count)
{
	if (!count)
		return;
	if (!ring->data) {
		add_losses(&ring->rings->state->lost[WEFT_LOSS_NO_RING], count);
	} else if (ring->nr_records != ring->control->nr_earlier) {
		add_losses(&ring->control->lost_full, count);
	} else {
		/* The reader sees both numbers with the first record, or when the ring opens. */
		ring->nr_records += count;
		WRITE_ONCE(ring->control->nr_earlier, ring->nr_records);
	}
}

void weft_ring_open(struct weft_ring *ring)
{
	if (ring->nr_records)
		weft_ring_publish(ring);
	ring->depth &= ~WEFT_DEPTH_SHUT;
}

static void seal_head(const struct weft_ring *ring, u32 size_bytes)
{
	const struct weft_rings *rings = ring->rings;
	struct weft_record *record = head_of(ring);
	struct weft_seal *seal = (void *)record + rings->header_bytes - sizeof(*seal);
	u32 number = ring->nr_records + 1;
	u64 body;

	*seal = (struct weft_seal){};
	body = weft_sum_bytes(rings->extent.seed, record + 1, size_bytes - sizeof(*record));
	seal->number = number;
	seal->sum =
		weft_seal_sum(body, record, ring->cpu, ring->head_pos & rings->pos_mask, number);
}

void weft_ring_append(struct weft_ring *ring, u32 size_bytes)
{
	if (ring->depth & WEFT_DEPTH_SEALED)
		seal_head(ring, size_bytes);
	weft_ring_commit(ring, size_bytes);
}

/* A record in the side buffer is sealed when it moves, since only then has it a place. */
void weft_ring_commit_slowly(struct weft_ring *ring, u32 size_bytes)
{
	if (weft_ring_depth(ring) == 1)
		weft_ring_append(ring, size_bytes);
	else
		WRITE_ONCE(ring->side_bytes, ring->side_bytes + size_bytes);
}

static struct weft_record *place_record(struct weft_ring *ring, u32 size_bytes)
{
	if (weft_ring_depth(ring) == 1)
		return weft_ring_reserve(ring, size_bytes);
	if (size_bytes <= WEFT_SIDE_BYTES - ring->side_bytes)
		return (void *)ring->side->records + ring->side_bytes;
	count_loss(&ring->control->lost_full);
	return NULL;
}

/* For a record that needs a new block, has a call stack or a seal, or interrupts another. */
struct weft_record *weft_ring_begin_slowly(struct weft_ring *ring, u32 id, u32 fields_bytes,
					   unsigned long ip)
{
	struct weft_rings *rings = ring->rings;
	u32 size_bytes = rings->header_bytes + fields_bytes, nr_frames = 0, i;
	unsigned long *frames = NULL;
	struct weft_record *record;
	u64 *stack;

	if (ring->depth & WEFT_DEPTH_SHUT || READ_ONCE(rings->stopped))
		return NULL;
	if (!ring->data || weft_ring_depth(ring) > 2) {
		count_loss(ring->data ? &ring->control->lost_full :
					&rings->state->lost[WEFT_LOSS_NO_RING]);
		return NULL;
	}
	if (rings->context_mask & BIT(WEFT_CONTEXT_CALLSTACK)) {
		frames = ring->side->frames[weft_ring_depth(ring) - 1];
		nr_frames = weft_call_stack_take(frames, ip);
		size_bytes += (1 + nr_frames) * sizeof(*stack);
	}
	record = place_record(ring, size_bytes);
	if (!record)
		return NULL;
	weft_record_start(rings, record, id, size_bytes);
	stack = (void *)record + rings->header_bytes;
	if (frames)
		*stack++ = nr_frames;
	for (i = 0; i < nr_frames; i++)
		stack[i] = frames[i];
	return record;
}

/* Moving a record may cause more. It still ends, since room comes back only when all have moved. */
void weft_ring_empty_side(struct weft_ring *ring)
{
	do {
		u32 done = 0;

		weft_ring_step_depth(ring, 1);
		while (cmpxchg_local(&ring->side_bytes, done, 0) != done) {
			const struct weft_record *record = (void *)ring->side->records + done;

			if (make_room(ring, record->size_bytes)) {
				memcpy(head_of(ring), ring->side->records + done,
				       record->size_bytes);
				weft_ring_append(ring, record->size_bytes);
			}
			done += record->size_bytes;
		}
		weft_ring_step_depth(ring, -1);
	} while (READ_ONCE(ring->side_bytes));
}

static void wake_readers(struct irq_work *work)
{
	wake_up_interruptible(&container_of(work, struct weft_ring, wake_work)->rings->readers);
}

__poll_t weft_rings_poll(struct weft_rings *rings, struct file *file, poll_table *table)
{
	int cpu;

	poll_wait(file, &rings->readers, table);
	/* Pairs with enter_next_block(): it sees us waiting, or we see its head. */
	smp_mb();
	for_each_possible_cpu(cpu) {
		if (needs_draining(rings, per_cpu_ptr(rings->cpus, cpu)))
			return EPOLLIN | EPOLLRDNORM;
	}
	return 0;
}

static struct weft_ring *find_ring(struct weft_rings *rings, u64 cpu)
{
	struct weft_ring *ring;

	if (cpu >= nr_cpu_ids || !cpu_possible(cpu))
		return NULL;
	ring = per_cpu_ptr(rings->cpus, cpu);
	/* Pairs with equip_cpu(). Discarding a recording zeroes the control words of its rings. */
	return smp_load_acquire(&ring->control->absent) || !READ_ONCE(ring->data) ? NULL : ring;
}

int weft_rings_set_tail(struct weft_rings *rings, const struct weft_tail_request *request)
{
	struct weft_ring *ring = find_ring(rings, request->ring);
	u32 old_pos;

	if (!ring)
		return -ENXIO;
	if (!IS_ALIGNED(request->tail_pos, WEFT_RECORD_ALIGN))
		return -EINVAL;
	if (READ_ONCE(rings->stopped))
		return 0;
	do {
		/* The tail first, as in needs_draining(). */
		old_pos = smp_load_acquire(&ring->control->tail_pos);
		if (request->tail_pos - old_pos > READ_ONCE(ring->control->head_pos) - old_pos)
			return -EINVAL;
	} while (cmpxchg(&ring->control->tail_pos, old_pos, request->tail_pos) != old_pos);
	return 0;
}

static int map_readonly(const struct weft_rings *rings, struct vm_area_struct *vma, void *memory,
			size_t size_bytes)
{
	return rings->extent.data ? weft_region_map_readonly(vma, memory, size_bytes) :
				    weft_pages_map_readonly(vma, memory, size_bytes);
}

int weft_rings_mmap(struct weft_rings *rings, struct vm_area_struct *vma)
{
	u64 offset = weft_vma_offset(vma);
	struct weft_ring *ring;

	if (!offset)
		return map_readonly(rings, vma, rings->state, rings->control_bytes);
	if (offset < rings->control_bytes || ((offset - rings->control_bytes) & rings->pos_mask))
		return -EINVAL;
	ring = find_ring(rings, (offset - rings->control_bytes) >> ilog2(rings->ring_bytes));
	if (!ring)
		return -ENXIO;
	return map_readonly(rings, vma, ring->data, rings->ring_bytes);
}

static bool request_is_valid(const struct weft_channel_request *request)
{
	if (!is_power_of_2(request->block_bytes) || request->block_bytes < WEFT_MIN_BLOCK_BYTES)
		return false;
	if (!is_power_of_2(request->ring_bytes) || request->ring_bytes <= request->block_bytes ||
	    request->ring_bytes < PAGE_SIZE || request->ring_bytes > WEFT_MAX_RING_BYTES)
		return false;
	if (request->mode != WEFT_MODE_DISCARD && request->mode != WEFT_MODE_OVERWRITE)
		return false;
	if (request->flags &
	    ~(WEFT_CHANNEL_UNORDERED | WEFT_CHANNEL_NO_WAKE | WEFT_CHANNEL_PERSISTENT))
		return false;
	if (weft_contexts_bytes(request->context_mask) < 0)
		return false;
	if (!(request->flags & WEFT_CHANNEL_PERSISTENT) !=
	    !(request->context_mask & BIT(WEFT_CONTEXT_SEAL)))
		return false;
	return request->clock_source == weft_clock_refresh() ||
	       request->clock_source == WEFT_CLOCK_MONOTONIC;
}

static void configure(struct weft_rings *rings, const struct weft_channel_request *request)
{
	rings->ring_bytes = request->ring_bytes;
	rings->pos_mask = request->ring_bytes - 1;
	rings->block_bytes = request->block_bytes;
	rings->control_bytes = PAGE_ALIGN(sizeof(struct weft_channel_state) +
					  nr_cpu_ids * sizeof(struct weft_ring_control));
	rings->overwrite = request->mode == WEFT_MODE_OVERWRITE;
	rings->wake = !(request->flags & WEFT_CHANNEL_NO_WAKE);

	if (request->clock_source == WEFT_CLOCK_MONOTONIC)
		rings->stamp = WEFT_STAMP_MONOTONIC;
	else if (request->flags & WEFT_CHANNEL_UNORDERED)
		rings->stamp = WEFT_STAMP_UNORDERED;
	else
		rings->stamp = WEFT_STAMP_ORDERED;

	rings->context_mask = request->context_mask;
	rings->header_bytes =
		sizeof(struct weft_record) + weft_contexts_bytes(request->context_mask);
}

static void *data_for(const struct weft_rings *rings, unsigned int cpu)
{
	if (rings->extent.data)
		return rings->extent.data + (size_t)cpu * rings->ring_bytes;
	if (!weft_pages_available(rings->ring_bytes))
		return NULL;
	return vzalloc_node(rings->ring_bytes, cpu_to_node(cpu));
}

/*
 * No probe runs on the CPU yet: either it is on its way up, or the channel is new. A CPU is not
 * kept down for want of memory; its events are then counted as lost.
 */
static int equip_cpu(unsigned int cpu, struct hlist_node *link)
{
	struct weft_rings *rings = container_of(link, struct weft_rings, hotplug_link);
	struct weft_ring *ring = per_cpu_ptr(rings->cpus, cpu);

	if (ring->data || READ_ONCE(rings->stopped))
		return 0;
	ring->side = ring->side ?: kmalloc_node(sizeof(*ring->side), GFP_KERNEL, cpu_to_node(cpu));
	ring->data = ring->side ? data_for(rings, cpu) : NULL;
	if (!ring->data)
		return 0;
	ring->head_pos = weft_rings_first_pos(rings);
	ring->block_end_pos = ring->head_pos + rings->block_bytes;
	WRITE_ONCE(ring->control->head_pos, ring->head_pos);
	WRITE_ONCE(ring->control->tail_pos, ring->head_pos);
	/* Pairs with find_ring() and the daemon, which would otherwise take a wrong first tail. */
	smp_store_release(&ring->control->absent, 0);
	return 0;
}

static int allocate_data(struct weft_rings *rings)
{
	struct weft_ring_control *controls = (void *)(rings->state + 1);
	int cpu, err;

	for (cpu = 0; cpu < nr_cpu_ids; cpu++)
		controls[cpu].absent = 1;
	for_each_possible_cpu(cpu) {
		struct weft_ring *ring = per_cpu_ptr(rings->cpus, cpu);

		ring->control = &controls[cpu];
		ring->rings = rings;
		ring->cpu = cpu;
		ring->depth = rings->context_mask & BIT(WEFT_CONTEXT_SEAL) ? WEFT_DEPTH_SEALED : 0;
		init_irq_work(&ring->wake_work, wake_readers);
	}
	err = cpuhp_state_add_instance(hotplug_state, &rings->hotplug_link);
	for_each_online_cpu(cpu) {
		if (!find_ring(rings, cpu))
			err = -ENOMEM;
	}
	return err;
}

int weft_rings_hotplug_init(void)
{
	hotplug_state = cpuhp_setup_state_multi(CPUHP_BP_PREPARE_DYN, "weft/rings:prepare",
						equip_cpu, NULL);
	return min(hotplug_state, 0);
}

void weft_rings_hotplug_exit(void)
{
	cpuhp_remove_multi_state(hotplug_state);
}

struct weft_channel weft_rings_layout(const struct weft_channel_request *request)
{
	return (struct weft_channel){
		.nr_cpus = nr_cpu_ids,
		.ring_bytes = request->ring_bytes,
		.block_bytes = request->block_bytes,
		.mode = request->mode,
		.flags = request->flags,
		.clock_source = request->clock_source,
		.context_mask = request->context_mask,
		.context_bytes = weft_contexts_bytes(request->context_mask),
	};
}

/* A sealed record never takes the fast path, and is written with interrupts off. */
static void rings_stop(struct weft_kernel_extent *extent)
{
	struct weft_rings *rings = container_of(extent, struct weft_rings, extent);

	WRITE_ONCE(rings->stopped, true);
	synchronize_rcu();
	if (rings->early)
		rings->early->stopped();
}

static int allocate_state(struct weft_rings *rings, const struct weft_channel_request *request)
{
	struct weft_channel layout = weft_rings_layout(request);
	int err;

	if (!(request->flags & WEFT_CHANNEL_PERSISTENT)) {
		if (weft_pages_available((u64)request->ring_bytes * num_online_cpus()))
			rings->state = vmalloc_user(rings->control_bytes);
		return rings->state ? 0 : -ENOMEM;
	}
	rings->extent.stop = rings_stop;
	err = weft_extent_get(&rings->extent, &layout, rings->early ? WEFT_EXTENT_EARLY : 0);
	rings->state = rings->extent.state;
	return err;
}

/* @rings is zeroed. */
int weft_rings_init(struct weft_rings *rings, const struct weft_channel_request *request,
		    const struct weft_early_hooks *early)
{
	int err;

	if (!request_is_valid(request))
		return -EINVAL;

	configure(rings, request);
	rings->early = early;
	init_waitqueue_head(&rings->readers);
	rings->cpus = alloc_percpu(struct weft_ring);
	if (!rings->cpus)
		return -ENOMEM;
	err = allocate_state(rings, request);
	if (err) {
		free_percpu(rings->cpus);
		return err;
	}
	err = allocate_data(rings);
	if (err)
		weft_rings_destroy(rings);
	return err;
}

/* No probe is running any more, but the last one may have left a wake-up pending. */
void weft_rings_destroy(struct weft_rings *rings)
{
	int cpu;

	if (!hlist_unhashed(&rings->hotplug_link))
		cpuhp_state_remove_instance_nocalls(hotplug_state, &rings->hotplug_link);
	for_each_possible_cpu(cpu) {
		struct weft_ring *ring = per_cpu_ptr(rings->cpus, cpu);

		if (ring->data)
			irq_work_sync(&ring->wake_work);
		if (!rings->extent.data)
			vfree(ring->data);
		kfree(ring->side);
	}
	weft_counters_destroy(rings);
	if (rings->extent.data)
		weft_extent_put(&rings->extent);
	else
		vfree(rings->state);
	free_percpu(rings->cpus);
}
