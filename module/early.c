// SPDX-License-Identifier: GPL-2.0
/*
 * The early channel, and how its records pass to the channel that succeeds it, its heir.
 *
 * The heir's rings are shut while its probes are attached. Then a task on each CPU copies the early
 * ring's records, and when it has caught up, it shuts that ring and opens the heir's. A tracepoint
 * calls all of its probes with preemption off, so each event goes to exactly one of the two.
 */

#include <linux/cpu.h>
#include <linux/delay.h>
#include <linux/log2.h>
#include <linux/math64.h>
#include <linux/module.h>
#include <linux/sizes.h>

#include "early.h"
#include "kernel_channel.h"

#define INIT_EVENTS (BIT_ULL(WEFT_KERNEL_MODULE_INIT_BEGIN) | BIT_ULL(WEFT_KERNEL_MODULE_INIT_END))
#define SCHED_EVENTS                                                                \
	(GENMASK_ULL(WEFT_KERNEL_SCHED_PROCESS_FORK_NS, WEFT_KERNEL_SCHED_SWITCH) & \
	 ~BIT_ULL(WEFT_KERNEL_SCHED_PROCESS_FORK))

/* Whichever of these the heir has, its records then have the true values. */
#define CONTEXTS                                                                       \
	(BIT(WEFT_CONTEXT_VIDS) | BIT(WEFT_CONTEXT_PROCNAME) | BIT(WEFT_CONTEXT_IDS) | \
	 BIT(WEFT_CONTEXT_PRIORITY) | BIT(WEFT_CONTEXT_INTERRUPT))

/* The name of a program that is run may be as long as a path. */
#define BLOCK_BYTES (2 * PATH_MAX)
#define MIN_RING_BYTES max_t(u32, 2 * BLOCK_BYTES, PAGE_SIZE)

static int early_kib = -1;
module_param(early_kib, int, 0444);
MODULE_PARM_DESC(
	early_kib,
	"record the scheduler from now on, in so many KiB for each CPU (default: 0, or with a persistent region an eighth of it)");

/* The part of an early ring that is still to be passed on. */
struct backlog {
	u32 tail_pos;
	u32 nr_overwritten[WEFT_NR_KERNEL_EVENTS];
};

static DEFINE_PER_CPU(struct backlog, backlogs);

static DEFINE_MUTEX(early_lock);
static struct weft_kernel_channel *early;
static struct weft_clock_pair began; /* by the counter, if there is one */

struct handover {
	struct weft_kernel_channel *heir;
	u64 events;
	unsigned long deadline_jiffies;
	unsigned int cpu;

	/* If the two channels have different clocks: a time by each, and their rates. */
	u64 early_now, heir_now;
	u32 early_rate, heir_rate;
};

/* Returns the oldest record and moves past it. At an end mark it returns NULL. */
static const struct weft_record *backlog_take(struct backlog *backlog, const struct weft_ring *ring)
{
	const struct weft_record *record = ring->data + (backlog->tail_pos & ring->rings->pos_mask);

	backlog->tail_pos += record->size_bytes;
	if (record->size_bytes)
		return record;
	backlog->tail_pos = (backlog->tail_pos | (BLOCK_BYTES - 1)) + 1;
	return NULL;
}

static void count_overwritten(struct weft_ring *ring)
{
	struct backlog *backlog = per_cpu_ptr(&backlogs, ring->cpu);

	while (ring->block_end_pos + BLOCK_BYTES - backlog->tail_pos > ring->rings->ring_bytes) {
		const struct weft_record *record = backlog_take(backlog, ring);

		if (record)
			backlog->nr_overwritten[record->id_cpu]++;
	}
}

static u32 overwritten_take(struct backlog *backlog, u64 events)
{
	u32 count = 0, id;

	for (id = 0; id < WEFT_NR_KERNEL_EVENTS; id++) {
		if (events & BIT_ULL(id))
			count += backlog->nr_overwritten[id];
		backlog->nr_overwritten[id] = 0;
	}
	return count;
}

static struct weft_clock_pair pair_take(void)
{
	struct weft_clock_sample sample = { .source = WEFT_CLOCK_COUNTER };

	if (weft_clock_sample(&sample))
		sample.pair.ticks = sample.pair.ns = ktime_get_ns();
	return sample.pair;
}

static u64 ticks_of(const struct weft_kernel_channel *channel, struct weft_clock_pair pair)
{
	return channel->rings.stamp == WEFT_STAMP_MONOTONIC ? pair.ns : pair.ticks;
}

/* The kernel may have changed its mind about the counter since the module was loaded. */
static void clocks_compare(struct handover *handover)
{
	struct weft_clock_pair now = pair_take();
	u64 early_span, heir_span;
	int shift;

	handover->early_now = ticks_of(early, now);
	handover->heir_now = ticks_of(handover->heir, now);
	early_span = handover->early_now - ticks_of(early, began);
	heir_span = handover->heir_now - ticks_of(handover->heir, began);
	shift = max(fls64(early_span | heir_span) - 32, 0);
	handover->early_rate = early_span >> shift ?: 1;
	handover->heir_rate = heir_span >> shift ?: 1;
}

static u64 ticks_translate(const struct handover *handover, u64 ticks)
{
	s64 after = ticks - handover->early_now;
	u64 distance = mul_u64_u32_div(abs(after), handover->heir_rate, handover->early_rate);

	return after < 0 ? handover->heir_now - distance : handover->heir_now + distance;
}

static void record_copy(const struct handover *handover, struct weft_ring *to,
			const struct weft_record *record)
{
	const struct weft_rings *rings = to->rings;
	u32 stack_bytes = rings->context_mask & BIT(WEFT_CONTEXT_CALLSTACK) ? sizeof(u64) : 0;
	u32 fields_bytes = record->size_bytes - early->rings.header_bytes;
	u32 size_bytes = rings->header_bytes + stack_bytes + fields_bytes;
	struct weft_record *copy = weft_ring_reserve(to, size_bytes);

	if (!copy)
		return;
	*copy = (struct weft_record){ size_bytes, record->id_cpu,
				      ticks_translate(handover, record->ticks) };
	weft_contexts_translate(rings->context_mask, copy + 1, CONTEXTS, record + 1);
	memset((void *)copy + rings->header_bytes, 0, stack_bytes);
	memcpy((void *)copy + size_bytes - fields_bytes, (void *)record + early->rings.header_bytes,
	       fields_bytes);
	weft_ring_append(to, size_bytes);
}

/* Passes on at most one record, and returns false once the heir has taken over. */
static bool ring_step(const struct handover *handover, struct weft_ring *from, struct weft_ring *to)
{
	struct backlog *backlog = per_cpu_ptr(&backlogs, handover->cpu);
	const struct weft_record *record;

	if (READ_ONCE(to->rings->stopped))
		return false;
	weft_ring_count_missed(to, overwritten_take(backlog, handover->events));
	/* Rings that have stopped may be erased at any time. */
	if (!from->data || READ_ONCE(from->rings->stopped) || backlog->tail_pos == from->head_pos) {
		from->depth |= WEFT_DEPTH_SHUT;
		weft_ring_open(to);
		return false;
	}
	record = backlog_take(backlog, from);
	if (record && handover->events & BIT_ULL(record->id_cpu))
		record_copy(handover, to, record);
	return true;
}

/* Runs on the ring's CPU, unless that is offline. */
static int ring_hand_over(void *data)
{
	const struct handover *handover = data;
	struct weft_ring *from = per_cpu_ptr(early->rings.cpus, handover->cpu);
	struct weft_ring *to = per_cpu_ptr(handover->heir->rings.cpus, handover->cpu);
	bool more = true;

	while (more) {
		while (to->data && weft_ring_is_crowded(to) &&
		       time_before(jiffies, handover->deadline_jiffies))
			msleep(1);
		local_irq_disable();
		more = ring_step(handover, from, to);
		local_irq_enable();
		cond_resched();
	}
	return 0;
}

static void rings_set_shut(struct weft_kernel_channel *channel, bool shut)
{
	int cpu;

	for_each_possible_cpu(cpu) {
		struct weft_ring *ring = per_cpu_ptr(channel->rings.cpus, cpu);

		ring->depth = (ring->depth & ~WEFT_DEPTH_SHUT) | (shut ? WEFT_DEPTH_SHUT : 0);
	}
}

static void hand_over(struct weft_kernel_channel *heir, const struct weft_succession *request)
{
	struct handover handover = {
		.heir = heir,
		.events = request->selection.events | INIT_EVENTS,
		.deadline_jiffies = jiffies + msecs_to_jiffies(request->wait_ms),
	};

	clocks_compare(&handover);
	cpus_read_lock();
	for_each_possible_cpu(handover.cpu) {
		if (cpu_online(handover.cpu))
			smp_call_on_cpu(handover.cpu, ring_hand_over, &handover, false);
		else
			ring_hand_over(&handover);
	}
	cpus_read_unlock();
	if (!READ_ONCE(heir->rings.stopped))
		weft_rings_add_losses(&heir->rings, &early->rings);
	/* The copies must be safe from a reset before the early channel's extent is freed. */
	if (heir->rings.extent.data)
		weft_region_write_back();
}

static void early_end(void)
{
	if (early)
		weft_channel_free(early);
	early = NULL;
}

static void end_stopped(struct work_struct *work)
{
	mutex_lock(&early_lock);
	early_end();
	mutex_unlock(&early_lock);
}

static DECLARE_WORK(ending, end_stopped);

static void end_soon(void)
{
	schedule_work(&ending);
}

static const struct weft_early_hooks hooks = { .before_block = count_overwritten,
					       .stopped = end_soon };

/* A channel that nobody asked for belongs to the black box, and would surprise any other session.
 */
static bool may_succeed(const struct weft_kernel_channel *heir)
{
	return early && !READ_ONCE(early->rings.stopped) && !heir->has_selected &&
	       (early_kib > 0 || heir->request.flags & WEFT_CHANNEL_PERSISTENT);
}

int weft_early_began(struct weft_kernel_channel *heir, struct weft_clock_pair *pair)
{
	int err;

	mutex_lock(&early_lock);
	err = may_succeed(heir) ? 0 : -ENOENT;
	mutex_unlock(&early_lock);
	*pair = (struct weft_clock_pair){ ticks_of(heir, began), began.ns };
	return err;
}

int weft_early_succeed(struct weft_kernel_channel *heir, const struct weft_succession *request)
{
	int err = -ENOENT;

	if (request->reserved)
		return -EINVAL;
	mutex_lock(&early_lock);
	if (!may_succeed(heir) || !(request->selection.events & early->attached_probes))
		goto out;
	/* No probe of the heir writes yet, nor does any after a selection that fails. */
	rings_set_shut(heir, true);
	err = weft_channel_select(heir, &request->selection);
	if (err) {
		rings_set_shut(heir, false);
		goto out;
	}
	hand_over(heir, request);
	early_end();
out:
	mutex_unlock(&early_lock);
	return err;
}

/* The region may be too small, or be taken by recordings that are left. */
static struct weft_kernel_channel *channel_create(u32 ring_bytes)
{
	struct weft_channel_request plain = {
		.ring_bytes = max(ring_bytes, MIN_RING_BYTES),
		.block_bytes = BLOCK_BYTES,
		.mode = WEFT_MODE_OVERWRITE,
		.clock_source = weft_clock_refresh(),
		.flags = WEFT_CHANNEL_NO_WAKE,
		.context_mask = CONTEXTS,
	};
	struct weft_channel_request persistent = plain;
	struct weft_kernel_channel *channel;
	struct weft_channel layout;

	/* A session must still find room beside it. */
	if ((u64)plain.ring_bytes * nr_cpu_ids <= weft_region_bytes() / 4) {
		persistent.flags |= WEFT_CHANNEL_PERSISTENT;
		persistent.context_mask |= BIT(WEFT_CONTEXT_SEAL);
		layout = weft_rings_layout(&persistent);
		weft_region_keep_room(&layout);
		channel = weft_channel_create(&persistent, &hooks);
		if (!IS_ERR(channel))
			return channel;
	}
	if (weft_region_bytes())
		pr_notice(
			"weft: the region has no room for the early channel, so a reset will lose it\n");
	return weft_channel_create(&plain, &hooks);
}

static int early_start(u32 ring_bytes)
{
	static struct weft_event_selection selection;
	struct weft_kernel_channel *channel;
	int cpu;

	began = pair_take();
	channel = channel_create(ring_bytes);
	if (IS_ERR(channel))
		return PTR_ERR(channel);
	for_each_possible_cpu(cpu)
		per_cpu(backlogs, cpu).tail_pos = weft_rings_first_pos(&channel->rings);
	early = channel;
	selection.events = (SCHED_EVENTS | INIT_EVENTS) & weft_usable_probes();
	return weft_channel_select(channel, &selection);
}

/* Returns 0 for no early channel. */
static u32 ring_bytes_choose(void)
{
	u32 share_bytes = min_t(u64, div_u64(weft_region_bytes() / 8, nr_cpu_ids), SZ_1M);

	if (early_kib >= 0)
		return early_kib ? roundup_pow_of_two(early_kib) << 10 : 0;
	return share_bytes < MIN_RING_BYTES ? 0 : rounddown_pow_of_two(share_bytes);
}

int weft_early_init(void)
{
	int err;

	if (early_kib < -1 || early_kib > (int)(WEFT_MAX_RING_BYTES >> 10)) {
		pr_err("weft: early_kib=%d is not from 0 to %u\n", early_kib,
		       WEFT_MAX_RING_BYTES >> 10);
		return -EINVAL;
	}
	err = ring_bytes_choose() ? early_start(ring_bytes_choose()) : 0;
	if (err) {
		pr_err("weft: cannot start the early channel (error %d); lower early_kib\n", err);
		weft_early_exit();
	}
	return err;
}

void weft_early_exit(void)
{
	end_stopped(&ending);
	cancel_work_sync(&ending);
}
