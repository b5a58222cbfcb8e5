// SPDX-License-Identifier: MIT
#include "attach.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include <uapi/device.h>

#include "adoption.h"
#include "identity.h"
#include "lib/shared/instance.h"
#include "lib/shared/spent.h"
#include "lib/shared/sys.h"
#include "lineage.h"

#define SHARED_BYTES (WEFT_REGISTRY_OFFSET + WEFT_CHUNK_BYTES - WEFT_STATE_OFFSET)

struct weft_view weft_view;

static struct {
	struct weft_instance instance;
	bool module;
	uint8_t *zones[WEFT_WINDOW_ZONE + 1]; /* the first granule of each, to grow from */
} arena;

/* A core dump leaves the arena out: it is large, and holds other programs' events. */
static void *undumped(void *address, size_t size_bytes)
{
	if (address == MAP_FAILED)
		return NULL;
	madvise(address, size_bytes, MADV_DONTDUMP);
	return address;
}

static void *map_fd(int fd, uint64_t offset, size_t size_bytes, int prot)
{
	return undumped(mmap(NULL, size_bytes, prot, MAP_SHARED, fd, (off_t)offset), size_bytes);
}

/* A fresh arena may have taken the place of ours, and /dev/weft has one inode for them all. */
static bool is_our_arena(int fd)
{
	struct weft_arena_state *state = map_fd(fd, WEFT_STATE_OFFSET, sizeof(*state), PROT_READ);
	bool same = state && READ_ONCE(state->began_ns) == READ_ONCE(weft_view.state->began_ns);

	if (state)
		munmap(state, sizeof(*state));
	return same;
}

static void *map_by_reopening(uint64_t offset, size_t size_bytes)
{
	void *address = NULL;
	int cancel_state, fd;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	fd = arena.module ? weft_module_arena_open(&arena.instance, WEFT_UID_SELF, 0) :
			    weft_file_arena_open(&arena.instance, false);
	if (fd >= 0) {
		if (is_our_arena(fd))
			address = map_fd(fd, offset, size_bytes, PROT_READ | PROT_WRITE);
		close(fd);
	}
	pthread_setcancelstate(cancel_state, NULL);
	return address;
}

/* Maps the range that starts @distance past @anchor, which is mapped from @anchor_offset. */
static void *map_past(void *anchor, uint64_t anchor_offset, uint64_t distance, uint64_t size_bytes)
{
	uint8_t *twin;

	if (distance + size_bytes > SSIZE_MAX)
		return NULL;
	/* After mlockall(), the twin would be locked too, and have every hole on the way filled. */
	munlock(anchor, 1);
	/* An old size of 0 asks for a second mapping of the same file. valgrind refuses that. */
	twin = mremap(anchor, 0, (size_t)(distance + size_bytes), MREMAP_MAYMOVE);
	if (twin == MAP_FAILED && errno == EINVAL)
		return map_by_reopening(anchor_offset + distance, (size_t)size_bytes);
	if (twin == MAP_FAILED)
		return NULL;
	if (distance)
		munmap(twin, (size_t)distance);
	return twin + distance;
}

void *weft_zone_map(unsigned int zone, uint64_t offset, uint64_t size_bytes)
{
	uint8_t *address;

	if (offset % WEFT_GRANULE || offset > WEFT_ZONE_BYTES || !size_bytes ||
	    size_bytes > WEFT_ZONE_BYTES - offset)
		return NULL;
	address = map_past(arena.zones[zone], WEFT_ZONE_OFFSET(zone), offset, size_bytes);
	if (address && !weft_touch(address + size_bytes - sizeof(uint32_t))) {
		munmap(address, (size_t)size_bytes);
		return NULL;
	}
	return address;
}

static uint8_t *map_chunk(unsigned int index)
{
	unsigned int below = index - 1;
	uint8_t *chunk, *winner = NULL;

	while (!load_acquire(&weft_view.chunks[below]))
		below--;
	chunk = map_past(weft_view.chunks[below], WEFT_REGISTRY_OFFSET + below * WEFT_CHUNK_BYTES,
			 (index - below) * WEFT_CHUNK_BYTES, WEFT_CHUNK_BYTES);
	if (!chunk || compare_and_swap(&weft_view.chunks[index], &winner, chunk))
		return chunk;
	munmap(chunk, WEFT_CHUNK_BYTES);
	return winner;
}

/* Returns whether the arena has lost its name before any daemon could find it. It sets errno. */
static bool arena_is_stranded(int fd, const struct weft_arena_state *state)
{
	struct stat st;
	bool stranded;

	for (int adopter = 0; adopter < WEFT_NR_ADOPTERS; adopter++) {
		if (READ_ONCE(state->adopted[adopter]) == WEFT_ADOPTION_DONE)
			return false;
	}
	if (arena.module)
		stranded = arena.instance.id && (stat(arena.instance.rundir, &st) ||
						 weft_instance_id(&st) != arena.instance.id);
	else
		stranded = !fstat(fd, &st) && !st.st_nlink;
	errno = ENOENT;
	return stranded;
}

/* Maps the arena, and waits for its daemons. */
static bool arena_enter(int fd)
{
	struct {
		uint64_t offset;
		size_t size_bytes;
		int prot;
		uint8_t *address;
	} maps[] = {
		{ WEFT_HEADER_OFFSET, WEFT_CLOCK_OFFSET, PROT_READ, NULL },
		{ WEFT_STATE_OFFSET, SHARED_BYTES, PROT_READ | PROT_WRITE, NULL },
		{ WEFT_ZONE_OFFSET(0), WEFT_GRANULE, PROT_READ | PROT_WRITE, NULL },
		{ WEFT_ZONE_OFFSET(1), WEFT_GRANULE, PROT_READ | PROT_WRITE, NULL },
	};
	struct weft_arena_state *state;
	size_t count = 0;

	while (count < ARRAY_SIZE(maps) &&
	       (maps[count].address =
			map_fd(fd, maps[count].offset, maps[count].size_bytes, maps[count].prot)))
		count++;
	state = count == ARRAY_SIZE(maps) ? (void *)maps[1].address : NULL;
	if (state) {
		add_relaxed(&state->nr_programs, 1);
		weft_adoption_await(&arena.instance, state);
	}
	if (!state || arena_is_stranded(fd, state)) {
		while (count--)
			munmap(maps[count].address, maps[count].size_bytes);
		return false;
	}

	weft_view.header = (void *)maps[0].address;
	weft_view.state = state;
	weft_view.chunks[0] = maps[1].address + (WEFT_REGISTRY_OFFSET - WEFT_STATE_OFFSET);
	weft_view.map_chunk = map_chunk;
	arena.zones[0] = maps[2].address;
	arena.zones[1] = maps[3].address;
	/* This fails unless the module has a region. */
	if (arena.module)
		arena.zones[WEFT_WINDOW_ZONE] =
			map_fd(fd, WEFT_REGION_OFFSET, WEFT_GRANULE, PROT_READ | PROT_WRITE);
	weft_lineage_read(&weft_view);
	return true;
}

static bool setting_is(const char *name, const char *value)
{
	const char *setting = secure_getenv(name);

	return setting && !strcmp(setting, value);
}

static int module_arena_open(void)
{
	int fd = weft_module_arena_open(&arena.instance, WEFT_UID_SELF, WEFT_ARENA_CREATE);

	if (fd < 0 || !weft_spent_module_set_aside(fd))
		return fd;
	close(fd);
	return weft_module_arena_open(&arena.instance, WEFT_UID_SELF, WEFT_ARENA_CREATE);
}

static COLD NOINLINE bool arena_find(const char *rundir)
{
	bool mapped;
	int fd = -1;

	/* A daemon that has just lost its run folder knows which owner and mode that had. */
	if (rundir && *rundir && access(rundir, F_OK))
		weft_repair_await(rundir);
	if (weft_rundir_make(rundir) || weft_instance_init(&arena.instance, rundir))
		return false;

	if (!setting_is("WEFT_BACKEND", "shm"))
		fd = module_arena_open();
	arena.module = fd >= 0;
	if (!arena.module)
		fd = weft_file_arena_open(&arena.instance, true);
	mapped = fd >= 0 && weft_identity_init() && arena_enter(fd);
	if (fd >= 0)
		close(fd);
	return mapped;
}

static COLD NOINLINE bool attach(void)
{
	const char *rundir = secure_getenv("WEFT_RUNDIR");
	const char *folder = rundir && *rundir ? rundir : WEFT_DEFAULT_RUNDIR;

	if (setting_is("WEFT_DISABLE", "1"))
		return false;
	/* The run folder may have been removed between two of our steps. */
	for (int tries = 1; !arena_find(rundir); tries++) {
		bool was_removed = errno == ENOENT, is_shut = access(folder, X_OK);

		if (was_removed && tries < WEFT_REPAIR_TRIES &&
		    (weft_repair_await(folder) || !access(folder, F_OK)))
			continue;
		/* No mark can be seen in such a folder, but its daemon's beacon can be reached. */
		if (was_removed || is_shut)
			weft_repair_give_up(folder);
		if (*arena.instance.rundir)
			weft_adoption_renounce(&arena.instance);
		return false;
	}
	return true;
}

const char *weft_attached_rundir(void)
{
	return arena.instance.rundir;
}

bool weft_attach(void)
{
	/* Only constructors call this, and the loader runs those of one library at a time. */
	static enum {
		UNTRIED,
		FAILED,
		ATTACHED
	} status;

	if (READ_ONCE(status) == UNTRIED && exchange(&status, FAILED) == UNTRIED && attach())
		store_release(&status, ATTACHED);
	return load_acquire(&status) == ATTACHED;
}
