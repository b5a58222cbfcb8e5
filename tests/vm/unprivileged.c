// SPDX-License-Identifier: MIT
/*
 * Usage: unprivileged SEED ROUNDS
 *
 * As a user who is not root, makes random calls to /dev/weft, maps what it can, and scribbles over
 * every page that it may write. It fails if it is given what is root's or another user's, or if
 * the kernel holds more for it than the quota.
 */

#include <setjmp.h>
#include <signal.h>

#include "cases.h"

#define NR_FDS 24
#define NR_MAPPINGS 24
#define PARAMETERS "/sys/module/weft/parameters/"

/* For what the quota does not count: page tables, descriptors, and the indexes of the files. */
#define SLACK_KIB 4096

static int fds[NR_FDS];
static struct {
	char *at;
	size_t size_bytes;
} mappings[NR_MAPPINGS];
static struct {
	long arenas, allocations, mappings, pages, over_quota;
} done;
static sigjmp_buf past_the_end;

static uint32_t below(uint32_t limit)
{
	return (uint32_t)random() % limit;
}

/* Mostly values that mean something, or a call would never get past its first check. */
static uint64_t some_offset(void)
{
	static const uint64_t starts[] = { 0,
					   WEFT_CLOCK_OFFSET,
					   WEFT_STATE_OFFSET,
					   WEFT_BASE_BYTES,
					   WEFT_ZONE_OFFSET(0),
					   WEFT_ZONE_OFFSET(0),
					   WEFT_ZONE_OFFSET(1),
					   WEFT_ZONE_OFFSET(2),
					   1ULL << 63 };

	return starts[below(ARRAY_SIZE(starts))] +
	       (below(2) ? 0 : (below(256) - 8ULL) * WEFT_GRANULE);
}

static size_t some_size(void)
{
	static const size_t sizes[] = {
		4096,
		WEFT_GRANULE,
		16 * WEFT_GRANULE,
		64 * WEFT_GRANULE,
	};

	return below(64) ? sizes[below(ARRAY_SIZE(sizes))] : WEFT_BASE_BYTES;
}

/* Most descriptors become arenas of the user's own, where there is most to try. */
static int open_some(void)
{
	struct weft_arena_request request = { below(2), WEFT_UID_SELF, WEFT_ARENA_CREATE,
					      WEFT_ARENA_VERSION, 0 };
	int fd = open_device();

	if (below(3))
		done.arenas += !ioctl(fd, WEFT_IOC_ARENA, &request);
	return fd;
}

static void call(int fd)
{
	static const unsigned long commands[] = {
		WEFT_IOC_CLOCK_SAMPLE,
		WEFT_IOC_ARENA,
		WEFT_IOC_ARENA,
		WEFT_IOC_ARENA,
		WEFT_IOC_ALLOCATE,
		WEFT_IOC_ALLOCATE,
		WEFT_IOC_ALLOCATE,
		WEFT_IOC_FREE,
		WEFT_IOC_REMOVE,
		WEFT_IOC_WATCH,
		WEFT_IOC_PROBES,
		/* From here on they are root's. */
		WEFT_IOC_CHANNEL,
		WEFT_IOC_SET_TAIL,
		WEFT_IOC_SELECT,
		WEFT_IOC_TRACK,
		WEFT_IOC_TAP,
		WEFT_IOC_REVIEW,
		WEFT_IOC_FOLLOW,
		WEFT_IOC_STRINGS,
		WEFT_IOC_COUNTERS,
		WEFT_IOC_KEEP,
		WEFT_IOC_REOPEN,
		WEFT_IOC_DROP,
	};
	static const uint32_t uids[] = { WEFT_UID_SELF, WEFT_UID_SELF, USER, 0, USER + 1 };
	union {
		uint32_t words[256];
		struct weft_arena_request arena;
		struct weft_channel_request channel;
		struct weft_range range;
	} argument = { 0 };
	unsigned long command = commands[below(ARRAY_SIZE(commands))];
	bool roots = _IOC_NR(command) >= _IOC_NR(WEFT_IOC_CHANNEL) && command != WEFT_IOC_PROBES;
	int result;

	if (command == WEFT_IOC_ARENA)
		argument.arena =
			(struct weft_arena_request){ below(4), uids[below(ARRAY_SIZE(uids))],
						     WEFT_ARENA_CREATE, WEFT_ARENA_VERSION, 0 };
	else if (command == WEFT_IOC_ALLOCATE || command == WEFT_IOC_FREE)
		argument.range = (struct weft_range){ some_offset(), some_size() };
	else if (command == WEFT_IOC_CHANNEL)
		argument.channel =
			(struct weft_channel_request){ .ring_bytes = 8192, .block_bytes = 4096 };
	while (!below(4))
		argument.words[below(8)] = below(2) ? below(4) : (uint32_t)random() << 1;
	if (command == WEFT_IOC_REMOVE && below(256))
		return;
	if (!below(16)) {
		ioctl(fd, command ^ 1UL << below(32), below(4) ? &argument : NULL);
		return;
	}

	result = ioctl(fd, command, &argument);
	done.over_quota += result && errno == EDQUOT;
	if (result)
		return;
	CHECK(!roots);
	CHECK(command != WEFT_IOC_ARENA || argument.arena.uid == USER ||
	      argument.arena.uid == WEFT_UID_SELF);
	CHECK((command != WEFT_IOC_ALLOCATE && command != WEFT_IOC_FREE) ||
	      argument.range.offset - WEFT_ZONE_OFFSET(WEFT_SIDE_OWNER) < WEFT_ZONE_BYTES);
	done.arenas += command == WEFT_IOC_ARENA;
	done.allocations += command == WEFT_IOC_ALLOCATE;
}

static void on_fault(int signal_number)
{
	siglongjmp(past_the_end, 1);
}

static void scribble(char *at, size_t size_bytes)
{
	if (sigsetjmp(past_the_end, true))
		return;
	for (size_t offset = 0; offset < size_bytes; offset += 4096, done.pages++) {
		for (int i = 0; i < 8; i++)
			memset(at + offset + (i ? below(4096 - 32) : 0), (int)random(), 32);
	}
}

static void map_some(int fd)
{
	__auto_type slot = &mappings[below(NR_MAPPINGS)];
	size_t size_bytes = some_size();
	uint64_t offset = some_offset();
	char *at = try_map(fd, offset, size_bytes, PROT_READ);

	if (at == MAP_FAILED)
		return;
	if (slot->at)
		munmap(slot->at, slot->size_bytes);
	done.mappings++;
	if (!below(4)) {
		char *grown = mremap(at, size_bytes, 2 * size_bytes, MREMAP_MAYMOVE);

		size_bytes *= grown == MAP_FAILED ? 1 : 2;
		at = grown == MAP_FAILED ? at : grown;
	}
	slot->at = at;
	slot->size_bytes = size_bytes;
	if (!mprotect(at, size_bytes, PROT_READ | PROT_WRITE))
		scribble(at, size_bytes);
	if (!below(8))
		madvise(at, size_bytes, below(2) ? MADV_REMOVE : MADV_DONTNEED);
}

static void read_some(int fd)
{
	uint32_t uid;

	CHECK(read(fd, &uid, sizeof(uid)) != sizeof(uid) || uid == USER);
	readable(fd, 0);
}

static long number_after(const char *path, const char *key)
{
	char text[4096] = "", *at;
	int fd = open(path, O_RDONLY);

	CHECK(read(fd, text, sizeof(text) - 1) > 0);
	at = strstr(text, key);
	CHECK(at);
	close(fd);
	return strtol(at + strlen(key), NULL, 10);
}

/* An arena's pages are never swapped, and nothing else in the guest is like that. */
static long held_kib(void)
{
	return number_after("/proc/meminfo", "Unevictable:") +
	       number_after("/proc/meminfo", "VmallocUsed:");
}

/* Takes and touches all that it can, in every arena that it has. */
static void hoard(void)
{
	for (int i = 0; i < NR_FDS; i++) {
		struct weft_range range = { WEFT_ZONE_OFFSET(WEFT_SIDE_OWNER), 16 * WEFT_GRANULE };
		char *base = try_map(fds[i], 0, WEFT_BASE_BYTES, PROT_READ | PROT_WRITE);

		if (base == MAP_FAILED)
			continue;
		madvise(base, WEFT_BASE_BYTES, MADV_POPULATE_WRITE);
		munmap(base, WEFT_BASE_BYTES);
		while (!ioctl(fds[i], WEFT_IOC_ALLOCATE, &range))
			range.offset += range.size_bytes;
		CHECK(errno == EDQUOT);
	}
}

int main(int argc, char **argv)
{
	long quota_kib = 1024 * number_after(PARAMETERS "user_mib", ""), before = held_kib(),
	     most = 0;

	if (argc != 3 || getuid() != USER || !getenv("WEFT_GUEST"))
		errx(2, "usage, as \"user\" in a guest of tests/vm/run: unprivileged SEED ROUNDS");
	printf("seed %s\n", argv[1]);
	srandom((unsigned int)strtoul(argv[1], NULL, 0));
	signal(SIGBUS, on_fault);
	for (int i = 0; i < NR_FDS; i++)
		fds[i] = open_some();
	for (long round = strtol(argv[2], NULL, 0); round > 0; round--) {
		int *fd = &fds[below(NR_FDS)];
		uint32_t choice = below(64);

		if (choice < 2 && !close(*fd))
			*fd = open_some();
		else if (choice < 5)
			map_some(*fd);
		else if (choice < 8)
			read_some(*fd);
		else
			call(*fd);
		if (round % 64 == 0 && held_kib() - before > most)
			most = held_kib() - before;
	}
	hoard();
	most = held_kib() - before > most ? held_kib() - before : most;
	printf("%ld arenas, %ld allocations, %ld mappings, %ld pages scribbled, %ld over quota\n",
	       done.arenas, done.allocations, done.mappings, done.pages, done.over_quota);
	printf("at most %ld KiB held, of %ld\n", most, quota_kib);
	CHECK(done.arenas && done.allocations && done.pages && done.over_quota);
	CHECK(most > quota_kib / 3 && most <= quota_kib + SLACK_KIB);
	return 0;
}
