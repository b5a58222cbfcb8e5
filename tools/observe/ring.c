// SPDX-License-Identifier: MIT
#include "tools/observe/ring.h"

#include <poll.h>
#include <sched.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "daemon/base/cpus.h"

#define MIN_RING_BYTES (64 * KIB)

/* The rings of one role take at most this much, and this part of the machine's memory. */
#define MOST_BYTES (512 * MIB)
#define MEMORY_SHARE 64

static const struct {
	size_t most_ring_bytes;
	size_t most_record_bytes; /* a ring that has this much room has refused no record */
} sizes[NR_RING_ROLES] = {
	[RING_CHANGES] = { 256 * KIB, 5 * KIB },
	[RING_CALLS] = { 4 * MIB, 9 * KIB },
	[RING_STACKS] = { 32 * MIB, 36 * KIB },
};

struct sample_head {
	uint64_t source_id;
	uint32_t pid, tid;
	uint64_t ns;
};

struct record_tail {
	uint32_t pid, tid;
	uint64_t ns;
	uint64_t source_id;
};

struct ring {
	int fd;
	enum ring_role role;
	unsigned int cpu;
	struct perf_event_mmap_page *page;
	uint8_t *data;
	size_t size_bytes;

	uint64_t head, tail;
	uint64_t last_ns; /* of the latest record that was read */
	bool may_have_lost; /* after the record that ends at @full_head */
	bool has_told; /* the reader knows that records are missing after the latest */
	uint64_t full_head;
	struct record next; /* at the tail, if that is not the head */
	uint8_t *spare; /* holds a record that wraps around */
};

static struct {
	struct ring *by_cpu[NR_RING_ROLES][WEFT_MAX_CPUS];
	struct ring *all[NR_RING_ROLES * WEFT_MAX_CPUS];
	size_t count;
	struct cpus cpus;
} rings;

int perf_open(struct perf_event_attr *attr, pid_t tid, unsigned int cpu)
{
	long fd;

	attr->size = sizeof(*attr);
	attr->sample_type |= RING_SAMPLE_TYPE;
	attr->sample_id_all = true;
	attr->use_clockid = true;
	attr->clockid = CLOCK_MONOTONIC;
	fd = syscall(SYS_perf_event_open, attr, tid, cpu, -1, PERF_FLAG_FD_CLOEXEC);
	return fd < 0 ? -errno : (int)fd;
}

static size_t page_bytes(void)
{
	return (size_t)sysconf(_SC_PAGESIZE);
}

/* The ring belongs to an event of our own, so it outlasts every watched thread. */
static int ring_open(enum ring_role role, unsigned int cpu, size_t size_bytes)
{
	struct perf_event_attr attr = {
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_DUMMY,
		.exclude_kernel = true,
		.comm = true,
		.watermark = true,
		/* A new thread or binary is looked at while it is still there. */
		.wakeup_watermark = role == RING_CHANGES ? 1 : (uint32_t)(size_bytes / 8),
	};
	int fd = perf_open(&attr, 0, cpu), err;
	struct ring *ring;
	void *page;

	if (fd < 0)
		return fd;
	page = mmap(NULL, page_bytes() + size_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (page == MAP_FAILED) {
		err = -errno;
		close(fd);
		return err;
	}
	ring = rings.by_cpu[role][cpu] = rings.all[rings.count++] = NEW(struct ring);
	*ring = (struct ring){ .fd = fd,
			       .role = role,
			       .cpu = cpu,
			       .page = page,
			       .data = (uint8_t *)page + page_bytes(),
			       .size_bytes = size_bytes };
	return 0;
}

static void rings_close_from(size_t first)
{
	while (rings.count > first) {
		struct ring *ring = rings.all[--rings.count];

		rings.by_cpu[ring->role][ring->cpu] = NULL;
		munmap(ring->page, page_bytes() + ring->size_bytes);
		close(ring->fd);
		free(ring->spare);
		free(ring);
	}
}

static size_t wanted_bytes(enum ring_role role)
{
	uint64_t memory_bytes = (uint64_t)sysconf(_SC_PHYS_PAGES) * page_bytes();
	uint64_t share_bytes = MIN(memory_bytes / MEMORY_SHARE, MOST_BYTES) / rings.cpus.nr_online;
	/* A plain user may lock little memory, and the rings of stacks need what is left. */
	size_t size_bytes =
		sizes[role].most_ring_bytes / (geteuid() && role != RING_STACKS ? 8 : 1);

	while (size_bytes > share_bytes)
		size_bytes /= 2;
	return MAX(size_bytes, MAX(MIN_RING_BYTES, page_bytes()));
}

int rings_open(enum ring_role role, struct error *error)
{
	size_t first = rings.count;
	int err = 0;

	if (!rings.cpus.limit)
		cpus_read_present(&rings.cpus);
	if (rings.by_cpu[role][rings.cpus.limit - 1])
		return 0;
	for (size_t size_bytes = wanted_bytes(role);; size_bytes /= 2) {
		err = 0;
		for (unsigned int cpu = 0; !err && cpu < rings.cpus.limit; cpu++)
			err = rings.cpus.online[cpu] ? ring_open(role, cpu, size_bytes) : 0;
		if (!err)
			return 0;
		rings_close_from(first);
		if ((err != -EPERM && err != -ENOMEM) ||
		    size_bytes <= MAX(MIN_RING_BYTES, page_bytes()))
			break;
	}
	if (err == -EPERM)
		return fail(
			error,
			"this user may not lock enough memory for perf events.\nRaise \"ulimit -l\" or kernel.perf_event_mlock_kb, or end other profilers.");
	return fail(error, "cannot make the buffers of perf events: %s.", strerror(-err));
}

unsigned int rings_cpu_limit(void)
{
	return rings.cpus.limit;
}

int ring_fd(enum ring_role role, unsigned int cpu)
{
	return rings.by_cpu[role][cpu] ? rings.by_cpu[role][cpu]->fd : -1;
}

void rings_wait(int wake_fd, int timeout_ms)
{
	AUTO_FREE struct pollfd *fds = must(calloc(rings.count + 1, sizeof(*fds)));

	for (size_t i = 0; i <= rings.count; i++)
		fds[i] = (struct pollfd){ .fd = i < rings.count ? rings.all[i]->fd : wake_fd,
					  .events = POLLIN };
	poll(fds, rings.count + 1, timeout_ms);
}

/* Decodes the record at the tail. Only the kernel writes here, so its sizes are right. */
static void next_decode(struct ring *ring)
{
	size_t offset = ring->tail & (ring->size_bytes - 1), size_bytes;
	const uint8_t *bytes = ring->data + offset;
	struct record *record = &ring->next;

	memcpy(&record->header, bytes, sizeof(record->header));
	size_bytes = record->header.size;
	if (offset + size_bytes > ring->size_bytes) {
		ring->spare = ring->spare ? ring->spare : must(malloc(UINT16_MAX));
		memcpy(mempcpy(ring->spare, bytes, ring->size_bytes - offset), ring->data,
		       offset + size_bytes - ring->size_bytes);
		bytes = ring->spare;
	}
	record->role = ring->role;
	record->body = bytes + sizeof(record->header);
	record->body_bytes = size_bytes - sizeof(record->header) - sizeof(struct sample_head);
	if (record->header.type == PERF_RECORD_SAMPLE) {
		const struct sample_head *head = (const void *)record->body;

		record->body += sizeof(*head);
		record->source_id = head->source_id;
		record->pid = (pid_t)head->pid;
		record->tid = (pid_t)head->tid;
		record->at = (struct moment){ head->ns, ring->cpu };
	} else {
		const struct record_tail *tail = (const void *)(record->body + record->body_bytes);

		record->source_id = tail->source_id;
		record->pid = (pid_t)tail->pid;
		record->tid = (pid_t)tail->tid;
		record->at = (struct moment){ tail->ns, ring->cpu };
	}
}

/*
 * Gives the kernel the room that has been read, and looks for new records. The kernel tells of a
 * loss only with the ring's next record, which may never come, so a ring that was nearly full is
 * taken to have lost some.
 */
static void ring_sync(struct ring *ring)
{
	uint64_t old_tail = ring->page->data_tail, head;
	bool was_empty = ring->head == ring->tail;

	/* The first barrier keeps our reads before the kernel's next writes to that room. */
	full_barrier();
	WRITE_ONCE(ring->page->data_tail, ring->tail);
	full_barrier();
	/* Pairs with the barrier that the kernel has before it moves the head. */
	head = load_acquire(&ring->page->data_head);
	/* A 32-bit kernel's head wraps at 4 GiB, which is some minutes of stacks. */
	ring->head = ring->tail + (uint32_t)(head - ring->tail);
	if (ring->head - old_tail + sizes[ring->role].most_record_bytes > ring->size_bytes) {
		ring->may_have_lost = true;
		ring->full_head = ring->head;
	}
	if (was_empty && ring->head != ring->tail)
		next_decode(ring);
}

static void loss_foretell(struct ring *ring, const struct ring_reader *reader)
{
	bool has_next = ring->head != ring->tail;

	if (has_next && ring->tail >= ring->full_head)
		ring->may_have_lost = false;
	if (ring->has_told ||
	    !(has_next ? ring->next.header.type == PERF_RECORD_LOST : ring->may_have_lost))
		return;
	ring->has_told = true;
	reader->lose(ring->role, ring->last_ns, (struct moment){ ring->last_ns, ring->cpu }, 0);
}

static void next_take(struct ring *ring, const struct ring_reader *reader)
{
	const struct record *record = &ring->next;

	if (record->header.type == PERF_RECORD_LOST)
		reader->lose(ring->role, ring->last_ns, record->at,
			     ((const uint64_t *)(const void *)record->body)[1]);
	else
		reader->take(record);
	ring->last_ns = record->at.ns;
	ring->has_told = false;
	ring->tail += record->header.size;
	if (ring->head != ring->tail)
		next_decode(ring);
	if (ring->head == ring->tail || ring->tail - ring->page->data_tail > ring->size_bytes / 16)
		ring_sync(ring);
	loss_foretell(ring, reader);
}

/*
 * A record may reach its ring after a later one has reached another. But if one event led to
 * another, as a mapping does to a sample in it, the first was in its ring before the second got its
 * time. So records that are older than a look at the clock, taken before the heads are read, come
 * with all that led to them.
 */
bool rings_read(uint64_t until_ns, const struct ring_reader *reader)
{
	AUTO_FREE struct ring **ready = must(calloc(rings.count + 1, sizeof(*ready)));
	size_t nr_ready = 0;
	bool any = false;

	for (size_t i = 0; i < rings.count; i++) {
		ring_sync(rings.all[i]);
		loss_foretell(rings.all[i], reader);
		if (rings.all[i]->head != rings.all[i]->tail)
			ready[nr_ready++] = rings.all[i];
	}
	while (nr_ready) {
		size_t first = 0;

		for (size_t i = 1; i < nr_ready; i++) {
			if (ready[i]->next.at.ns < ready[first]->next.at.ns)
				first = i;
		}
		if (ready[first]->next.at.ns > until_ns)
			break;
		next_take(ready[first], reader);
		any = true;
		if (ready[first]->head == ready[first]->tail)
			ready[first] = ready[--nr_ready];
	}
	return any;
}

/* A change of our own name puts a record in each ring of the CPU that we are on. */
void rings_settle(void)
{
	char name[WEFT_PROCNAME_BYTES];
	cpu_set_t allowed, one;

	if (sched_getaffinity(0, sizeof(allowed), &allowed) || prctl(PR_GET_NAME, name))
		return;
	for (size_t i = 0; i < rings.count; i++) {
		if (!rings.all[i]->may_have_lost)
			continue;
		CPU_ZERO(&one);
		CPU_SET(rings.all[i]->cpu, &one);
		if (!sched_setaffinity(0, sizeof(one), &one))
			prctl(PR_SET_NAME, name);
	}
	sched_setaffinity(0, sizeof(allowed), &allowed);
}

void rings_close(void)
{
	rings_close_from(0);
}
