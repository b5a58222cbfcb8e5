// SPDX-License-Identifier: MIT
/*
 * Reads a tracefs instance, a page at a time. The kernel hands each page over only once, so the
 * page is read straight into memory that outlives the daemon, and a mark says how far it is used.
 */
#include <fcntl.h>
#include <sys/param.h>
#include <traceevent/kbuffer.h>

#include "daemon/kernel/pump.h"

/*
 * A mark is one word, since the daemon may be killed between any two stores. Its low bits are the
 * index of a record in the page. While that record is being converted, the high half is the ring's
 * tally from before, by which the next daemon can tell whether the conversion was finished.
 */
#define MARK_INDEX_MASK 0xffffffULL
#define MARK_CONVERTING (1ULL << 24)
#define MARK_PAGE_LEFT (1ULL << 25) /* that record's page has been replaced by the next */
#define MARK_TALLY_SHIFT 32

#define PAGE_HEADER_BYTES 16

static struct lane_progress *progress_of(const struct feed *feed)
{
	return &feed->cpu->progress->lanes[feed->kind];
}

static void mark_set(const struct feed *feed, uint64_t mark)
{
	/* The next daemon must find the stores on each side of this one in their order. */
	__atomic_signal_fence(__ATOMIC_SEQ_CST);
	WRITE_ONCE(progress_of(feed)->mark, mark);
	__atomic_signal_fence(__ATOMIC_SEQ_CST);
}

static uint32_t ring_tally(const struct pump_cpu *cpu)
{
	return cpu->nr_records + (uint32_t)cpu->control->lost_full;
}

/* Goes to a record of the page, or to the page's end. */
static void page_seek(struct feed *feed, uint32_t index)
{
	feed->raw = kbuffer_load_subbuffer(feed->reader, feed->memory) ?
			    NULL :
			    kbuffer_read_event(feed->reader, &feed->ticks);
	for (feed->index = 0; feed->raw && feed->index < index; feed->index++)
		feed->raw = kbuffer_next_event(feed->reader, &feed->ticks);
}

static bool page_read(struct feed *feed)
{
	uint64_t mark = progress_of(feed)->mark;

	memset(feed->memory, 0, PAGE_HEADER_BYTES);
	mark_set(feed, mark & MARK_CONVERTING ? (mark & ~MARK_INDEX_MASK) | MARK_PAGE_LEFT : 0);
	feed->index = 0;
	if (read(feed->fd, feed->memory, (size_t)getpagesize()) <= 0)
		return false;
	page_seek(feed, UINT32_MAX);
	progress_of(feed)->nr_read += feed->index;
	feed->nr_pages++;
	page_seek(feed, 0);
	return true;
}

void pump_lane_advance(struct feed *feed)
{
	feed->raw = feed->raw ? kbuffer_next_event(feed->reader, &feed->ticks) : NULL;
	feed->index++;
	while (!feed->raw && page_read(feed))
		;
}

static void lane_resume(struct feed *feed)
{
	uint64_t mark = progress_of(feed)->mark;
	uint32_t index = mark & MARK_INDEX_MASK;
	bool is_done =
		feed->kind == LANE_HELPERS || mark >> MARK_TALLY_SHIFT != ring_tally(feed->cpu);

	if (mark & MARK_CONVERTING && !(mark & MARK_PAGE_LEFT))
		index += is_done;
	if (mark & MARK_PAGE_LEFT && !is_done)
		feed->cpu->control->lost_full++;
	mark_set(feed, index);
	page_seek(feed, index);
}

COLD void pump_lanes_open(struct pump *pump, struct pump_cpu *cpu)
{
	AUTO_FREE char *path = format_text("per_cpu/cpu%u/trace_pipe_raw", cpu->number);

	for (enum lane lane = 0; lane < NR_LANES; lane++) {
		struct feed *feed = &cpu->feeds[lane];

		if (feed->fd < 0 && (lane < NR_TRACKING_LANES || pump->has_hardware_lane))
			feed->fd = openat(pump->instance.folder_fds[lane], path,
					  O_RDONLY | O_NONBLOCK | O_CLOEXEC);
		if (feed->fd < 0 && lane < NR_TRACKING_LANES) {
			pump_lanes_close(cpu);
			return;
		}
	}
	if (!cpu->data)
		pump_memory_equip(pump, cpu);
	for (struct feed *feed = cpu->feeds; feed < cpu->feeds + NR_LANES; feed++) {
		if (feed->fd < 0 || feed->reader)
			continue;
		feed->reader = must(
			kbuffer_alloc(pump->long_bytes == 8 ? KBUFFER_LSIZE_8 : KBUFFER_LSIZE_4,
				      KBUFFER_ENDIAN_LITTLE));
		lane_resume(feed);
	}
}

void pump_lanes_forget(struct pump_cpu *cpu)
{
	for (enum lane lane = 0; lane < NR_LANES; lane++)
		cpu->progress->lanes[lane] = (struct lane_progress){ .mark = MARK_INDEX_MASK };
}

COLD void pump_lanes_close(struct pump_cpu *cpu)
{
	for (struct feed *feed = cpu->feeds; feed < cpu->feeds + NR_LANES; feed++) {
		close_at(&feed->fd);
		feed->fd = -1;
		kbuffer_free(feed->reader);
	}
}

static bool is_stack(const struct pump *pump, const char *raw)
{
	uint16_t id;

	memcpy(&id, raw, sizeof(id));
	return pump->routes[id].helper == HELPER_STACK + 1;
}

/* An event's call stack is the record after it, unless an interrupt came between them. */
static void stack_take(struct pump *pump, struct feed *feed, struct raw_event *event)
{
	uint64_t mask = UINT64_MAX >> (64 - 8 * pump->long_bytes);
	const struct kernel_format *format = pump->helpers[HELPER_STACK];
	const char *at, *end;
	int32_t count;

	event->raw = memcpy(pump->scratch, event->raw, event->size_bytes);
	pump_lane_advance(feed);
	if (!feed->raw || !is_stack(pump, feed->raw))
		return;
	memcpy(&count, feed->raw + format->tap.plan.start, sizeof(count));
	at = feed->raw + kernel_format_offset(format, "caller");
	end = feed->raw + kbuffer_event_size(feed->reader);
	for (; at + pump->long_bytes <= end &&
	       event->nr_frames < (uint64_t)MIN(count, PUMP_MAX_FRAMES);
	     at += pump->long_bytes)
		event->frames[event->nr_frames++] = (uint64_t)pump_long(pump, at) & mask;
	pump_lane_advance(feed);
}

void pump_lane_take(struct pump *pump, struct feed *feed)
{
	bool stacks = feed->kind != LANE_HELPERS &&
		      pump->kernel.context_mask & 1U << WEFT_CONTEXT_CALLSTACK;
	struct raw_event event;

	event.feed = feed;
	event.raw = feed->raw;
	event.size_bytes = (uint32_t)MIN(kbuffer_event_size(feed->reader), getpagesize());
	event.ticks = feed->ticks;
	event.nr_frames = 0;
	mark_set(feed, (uint64_t)ring_tally(feed->cpu) << MARK_TALLY_SHIFT | MARK_CONVERTING |
			       feed->index);
	if (stacks)
		stack_take(pump, feed, &event);
	pump_convert(pump, &event);
	mark_set(feed, feed->index + !stacks);
	if (!stacks)
		pump_lane_advance(feed);
}

static uint64_t stats_figure(const char *stats, const char *key)
{
	const char *line = strstr(stats, key);

	return line ? strtoull(line + strlen(key), NULL, 10) : 0;
}

/*
 * The kernel empties an instance when an event that was enabled there is removed, and starts its
 * counts anew. That shows in its count of the records that we have read.
 */
uint64_t pump_lane_count(struct pump *pump, struct feed *feed, bool *was_emptied)
{
	AUTO_FREE char *stats = kernel_file_read(pump->instance.folder_fds[feed->kind],
						 "per_cpu/cpu%u/stats", feed->cpu->number);
	struct lane_progress *progress = progress_of(feed);
	uint64_t nr_read, nr_dropped, before = progress->nr_dropped;

	feed->nr_pages = 0;
	if (!stats)
		return 0;
	nr_read = stats_figure(stats, "\nread events:");
	nr_dropped = stats_figure(stats, "\noverrun:") + stats_figure(stats, "\ncommit overrun:") +
		     stats_figure(stats, "\ndropped events:");
	if (nr_read < progress->nr_read || nr_dropped < before) {
		*was_emptied = true;
		before = 0;
	}
	progress->nr_read = nr_read;
	progress->nr_dropped = nr_dropped;
	return nr_dropped - before;
}

/* A count of 0 cannot go back, so a marker gives us a first record to read. */
void pump_lane_watch(struct pump *pump)
{
	for_each_pump_cpu(cpu, pump) {
		if (cpu->progress->lanes[LANE_CHANNEL].nr_read)
			return;
	}
	LANE_SET(&pump->instance, LANE_CHANNEL, "trace_marker", "weft");
}
