// SPDX-License-Identifier: MIT
/*
 * A uprobe that is enabled in a tracefs instance stays in every process until someone disables it.
 * So the daemon takes its own uprobes through perf events, one for each CPU. The kernel removes
 * the uprobe, and lowers its semaphore, when their descriptors close, however the daemon ends.
 *
 * The events of a CPU all write to one ring, which belongs to a dummy event. They see all threads,
 * and the pump picks the tracked ones.
 *
 * Where the kernel has no tracepoint for page faults, perf's software event takes the same route.
 */
#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "daemon/base/cpus.h"
#include "daemon/kernel/pump.h"

#define MAX_SAMPLE_BYTES (16 * KIB) /* the kernel's records have at most half of this */
#define LONGEST_TICK_US 10000

struct uprobe {
	struct cds_list_head link;
	const struct kernel_format *format;
	int fds[]; /* by CPU, or -1 */
};

struct sample {
	struct perf_event_header header;
	uint64_t ip;
	int32_t pid;
	int32_t tid; /* in the daemon's pid namespace */
	uint64_t ns;
	uint64_t address;
	uint64_t period;
	uint32_t size_bytes;
	char raw[];
};

struct lost_samples {
	struct perf_event_header header;
	uint64_t id;
	uint64_t count;
};

struct reading {
	uint64_t nr_hits;
	uint64_t enabled_ns;
};

static int event_open(uint32_t type, uint64_t config, const struct pump_cpu *cpu)
{
	struct perf_event_attr attr = {
		.type = type,
		.size = sizeof(attr),
		.config = config,
		.sample_period = 1,
		/* With the period in its samples, perf never throttles an event. */
		.sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME |
			       PERF_SAMPLE_ADDR | PERF_SAMPLE_PERIOD | PERF_SAMPLE_RAW,
		.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED,
		.disabled = 1,
		.exclude_kernel = type == PERF_TYPE_SOFTWARE,
		.use_clockid = 1,
		.clockid = CLOCK_MONOTONIC,
	};
	long fd = syscall(SYS_perf_event_open, &attr, -1, cpu->number, -1, PERF_FLAG_FD_CLOEXEC);

	return fd < 0 ? -errno : (int)fd;
}

static struct reading event_read(int fd)
{
	struct reading reading;

	return fd >= 0 && read(fd, &reading, sizeof(reading)) == sizeof(reading) ?
		       reading :
		       (struct reading){ 0 };
}

static size_t mapping_bytes(const struct pump *pump)
{
	return (size_t)getpagesize() + (size_t)pump->lane_bytes[LANE_CHANNEL];
}

static int feed_open(const struct pump *pump, struct pump_cpu *cpu)
{
	struct feed *feed = &cpu->feeds[FEED_UPROBES];
	int fd = event_open(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_DUMMY, cpu), err;

	if (fd < 0)
		return fd;
	feed->memory = mmap(NULL, mapping_bytes(pump), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (feed->memory == MAP_FAILED) {
		err = -errno;
		close(fd);
		return err;
	}
	feed->fd = fd;
	cpu->sample = must(malloc(MAX_SAMPLE_BYTES));
	return 0;
}

void pump_uprobes_close(const struct pump *pump, struct pump_cpu *cpu)
{
	struct feed *feed = &cpu->feeds[FEED_UPROBES];

	if (feed->fd >= 0)
		munmap(feed->memory, mapping_bytes(pump));
	close_at(&feed->fd);
	free(cpu->sample);
}

static void feed_copy(const struct feed *feed, void *to, uint64_t pos, size_t size_bytes)
{
	const struct perf_event_mmap_page *page = feed->memory;
	const char *data = (const char *)page + page->data_offset;
	size_t offset = pos & (page->data_size - 1);
	size_t before_wrap = MIN(size_bytes, page->data_size - offset);

	memcpy(mempcpy(to, data + offset, before_wrap), data, size_bytes - before_wrap);
}

/* Copies the next sample out of the ring. Returns false if there is none. */
static bool sample_fetch(struct feed *feed)
{
	struct perf_event_mmap_page *page = feed->memory;
	struct perf_event_header *header = (void *)feed->cpu->sample;
	size_t page_bytes = (size_t)getpagesize();

	/* Pairs with the kernel's barrier before it moves the head. */
	while (page->data_tail != load_acquire(&page->data_head)) {
		feed_copy(feed, header, page->data_tail, sizeof(*header));
		feed_copy(feed, header, page->data_tail, MIN(header->size, MAX_SAMPLE_BYTES));
		feed->nr_pages +=
			((size_t)page->data_tail % page_bytes + header->size) / page_bytes;
		/* The kernel may write over the sample once it sees this tail. */
		store_release(&page->data_tail, page->data_tail + header->size);
		if (header->type == PERF_RECORD_SAMPLE)
			return true;
		if (header->type == PERF_RECORD_LOST)
			feed->cpu->nr_hits_reported_lost += ((struct lost_samples *)header)->count;
	}
	return false;
}

/* A page fault's sample has only padding in place of a record, so this gives it one. */
static void fault_complete(const struct pump *pump, struct sample *sample)
{
	struct weft_fault_record record = { .event = WEFT_FAULT_EVENT,
					    .tid = pump->proc_has_tids ? sample->tid : -1,
					    .address = sample->address,
					    .ip = sample->ip };

	memcpy(sample->raw, &record, sizeof(record));
	sample->size_bytes = sizeof(record);
}

void pump_uprobe_advance(struct pump *pump, struct feed *feed)
{
	struct sample *sample = (void *)feed->cpu->sample;

	if (!feed->raw && !sample_fetch(feed))
		return;
	if (sample->size_bytes <= sizeof(uint32_t))
		fault_complete(pump, sample);
	feed->cpu->nr_hits_taken += !feed->raw;
	feed->raw = sample->raw;
	feed->size_bytes = sample->size_bytes;
	feed->ticks = clock_ticks_at(pump->kernel.buffer.config->clock_source, sample->ns);
}

void pump_uprobe_take(struct pump *pump, struct feed *feed)
{
	struct raw_event event;

	event.feed = feed;
	event.raw = feed->raw;
	event.size_bytes = feed->size_bytes;
	event.ticks = feed->ticks;
	event.nr_frames = 0;
	pump_convert(pump, &event);
	feed->raw = NULL;
	pump_uprobe_advance(pump, feed);
}

static uint64_t samples_waiting(const struct feed *feed)
{
	const struct perf_event_mmap_page *page = feed->memory;
	uint64_t head_pos = load_acquire(&page->data_head), count = 0;
	struct perf_event_header header;

	for (uint64_t pos = page->data_tail; pos != head_pos; pos += header.size) {
		feed_copy(feed, &header, pos, sizeof(header));
		count += header.type == PERF_RECORD_SAMPLE;
	}
	return count;
}

/*
 * Perf reports lost samples only with the next sample that fits. Until then they are the hits that
 * have no sample, except that one hit may be on its way into the ring.
 */
void pump_uprobes_count(struct pump *pump, struct pump_cpu *cpu)
{
	uint64_t nr_hits = cpu->nr_past_hits, nr_found, nr_lost;
	const struct uprobe *uprobe;

	cpu->feeds[FEED_UPROBES].nr_pages = 0;
	cds_list_for_each_entry(uprobe, &pump->uprobes, link)
		nr_hits += event_read(uprobe->fds[cpu->number]).nr_hits;
	nr_found = cpu->nr_hits_taken + samples_waiting(&cpu->feeds[FEED_UPROBES]) +
		   !cds_list_empty(&pump->uprobes);
	nr_lost = MAX(nr_hits - MIN(nr_hits, nr_found), cpu->nr_hits_reported_lost);
	if (nr_lost <= cpu->nr_hits_lost)
		return;
	add_relaxed(&cpu->control->lost_full, nr_lost - cpu->nr_hits_lost);
	cpu->nr_hits_lost = nr_lost;
}

/* Gives the uprobe a new event on that CPU. The kernel answers ENODEV if the CPU is offline. */
static int event_renew(struct pump *pump, struct uprobe *uprobe, struct pump_cpu *cpu)
{
	const struct feed *feed = &cpu->feeds[FEED_UPROBES];
	int *kept_fd = &uprobe->fds[cpu->number];
	int err = feed->fd < 0 ? feed_open(pump, cpu) : 0;
	uint32_t event = uprobe->format->tap.event;
	bool is_fault = event == WEFT_FAULT_EVENT;
	int fd = err ? err :
		       event_open(is_fault ? PERF_TYPE_SOFTWARE : PERF_TYPE_TRACEPOINT,
				  is_fault ? PERF_COUNT_SW_PAGE_FAULTS : event, cpu);

	if (fd < 0)
		return fd;
	if (ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, feed->fd) || ioctl(fd, PERF_EVENT_IOC_ENABLE, 0)) {
		err = -errno;
		close(fd);
		return err;
	}
	cpu->nr_past_hits += event_read(*kept_fd).nr_hits;
	close_at(kept_fd);
	*kept_fd = fd;
	return 0;
}

/* A CPU that goes offline ends its events for good, and their time then stands still. */
static bool event_is_alive(int fd)
{
	uint64_t enabled_ns = event_read(fd).enabled_ns;

	if (fd >= 0 && event_read(fd).enabled_ns == enabled_ns)
		usleep(LONGEST_TICK_US);
	return event_read(fd).enabled_ns != enabled_ns;
}

void pump_uprobes_check(struct pump *pump)
{
	uint64_t now_ns = clock_now_ns();
	AUTO_FREE struct cpus *cpus = NULL;
	struct uprobe *uprobe;

	if (!pump->progress->has_uprobes)
		return;
	cpus_read(cpus = NEW(struct cpus));
	for_each_pump_cpu(cpu, pump) {
		cds_list_for_each_entry(uprobe, &pump->uprobes, link) {
			if (!cpus->online[cpu->number] || event_is_alive(uprobe->fds[cpu->number]))
				continue;
			if (cpu->data)
				event_renew(pump, uprobe, cpu);
			pump_gap(pump, GAP_CPU_UNPROBED, cpu->watched_ns, PERF_SUBJECT);
		}
		cpu->watched_ns = now_ns;
		if (cpu->feeds[FEED_UPROBES].fd >= 0)
			pump_uprobes_count(pump, cpu);
	}
}

static void uprobe_free(const struct pump *pump, struct uprobe *uprobe)
{
	for_each_pump_cpu(cpu, pump)
		close_at(&uprobe->fds[cpu->number]);
	free(uprobe);
}

int pump_uprobe_plant(struct pump *pump, const struct kernel_format *format)
{
	size_t fds_bytes = pump->kernel.buffer.nr_rings * sizeof(int);
	struct uprobe *uprobe;

	cds_list_for_each_entry(uprobe, &pump->uprobes, link) {
		if (uprobe->format == format)
			return 0;
	}
	uprobe = must(malloc(sizeof(*uprobe) + fds_bytes));
	uprobe->format = format;
	memset(uprobe->fds, -1, fds_bytes);
	for_each_pump_cpu(cpu, pump) {
		int err = cpu->data ? event_renew(pump, uprobe, cpu) : 0;

		if (err && err != -ENODEV) {
			uprobe_free(pump, uprobe);
			return err;
		}
		if (cds_list_empty(&pump->uprobes))
			cpu->watched_ns = clock_now_ns();
	}
	cds_list_add(&uprobe->link, &pump->uprobes);
	pump->progress->has_uprobes = true;
	return 0;
}

void pump_uprobes_stop(struct pump *pump, struct cds_list_head *stopped)
{
	struct uprobe *uprobe, *next;

	cds_list_for_each_entry_safe(uprobe, next, &pump->uprobes, link) {
		if (uprobe->format->wanted)
			continue;
		cds_list_move(&uprobe->link, stopped);
		for_each_pump_cpu(cpu, pump) {
			ioctl(uprobe->fds[cpu->number], PERF_EVENT_IOC_DISABLE, 0);
			cpu->nr_past_hits += event_read(uprobe->fds[cpu->number]).nr_hits;
		}
	}
}

void pump_uprobes_remove(const struct pump *pump, struct cds_list_head *stopped)
{
	struct uprobe *uprobe, *next;

	cds_list_for_each_entry_safe(uprobe, next, stopped, link)
		uprobe_free(pump, uprobe);
}
