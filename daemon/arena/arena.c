// SPDX-License-Identifier: MIT
#include "daemon/arena/arena.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <signal.h>
#include <string.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>

#include <uapi/device.h>

#include "lib/shared/instance.h"
#include "daemon/arena/dax.h"
#include "daemon/arena/registry.h"

static uintptr_t page_bytes;

__thread unsigned int arena_nr_faults;

static uint64_t nr_opened;

/*
 * An arena's owner can truncate it, or punch a hole in it that a full tmpfs cannot fill. This
 * handler maps zeroes over the missing page. The owner could have written zeroes there anyway, so
 * every reader copes with them.
 */
static void guard_handle(int signal_number, siginfo_t *info, void *context)
{
	uintptr_t within = (uintptr_t)info->si_addr & (page_bytes - 1);
	int saved_errno = errno;

	if (info->si_code != BUS_ADRERR ||
	    mmap((char *)info->si_addr - within, page_bytes, PROT_READ | PROT_WRITE,
		 MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == MAP_FAILED) {
		signal(SIGBUS, SIG_DFL);
		raise(SIGBUS);
	}
	add_relaxed(&arena_nr_faults, 1);
	errno = saved_errno;
}

void arena_guard_install(void)
{
	struct sigaction action = { .sa_sigaction = guard_handle, .sa_flags = SA_SIGINFO };

	page_bytes = (uintptr_t)sysconf(_SC_PAGESIZE);
	sigaction(SIGBUS, &action, NULL);
}

/* Returns the descriptor that holds @offset of the arena, and makes that an offset in it. */
static int piece_find(const struct arena *arena, uint64_t *offset)
{
	if (arena->zone_fd < 0 || *offset < WEFT_BASE_BYTES)
		return arena->fd;
	*offset -= WEFT_ZONE_OFFSET(arena->side);
	return arena->zone_fd;
}

int arena_allocate(struct arena *arena, uint64_t offset, uint64_t size_bytes)
{
	struct weft_range range = { offset, size_bytes };
	int fd = piece_find(arena, &offset), err;

	if (!arena_is_on_device(arena)) {
		while ((err = posix_fallocate(fd, (off_t)offset, (off_t)size_bytes)) == EINTR)
			;
		/* The base was committed when the arena was opened. */
		return err || range.offset < WEFT_BASE_BYTES ? -err :
							       dax_commit(fd, offset, size_bytes);
	}
	/* The base of a module arena always has memory, so it needs no allocation. */
	return offset >= WEFT_BASE_BYTES &&
			       TEMP_FAILURE_RETRY(ioctl(fd, WEFT_IOC_ALLOCATE, &range)) ?
		       -errno :
		       0;
}

int arena_free(struct arena *arena, uint64_t offset, uint64_t size_bytes)
{
	struct weft_range range = { offset, size_bytes };
	int fd = piece_find(arena, &offset);

	if (arena_is_on_device(arena))
		return ioctl(fd, WEFT_IOC_FREE, &range) ? -errno : 0;
	if (fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)offset,
		      (off_t)size_bytes))
		return -errno;
	return 0;
}

void *arena_map(struct arena *arena, uint64_t offset, uint64_t size_bytes)
{
	int fd = piece_find(arena, &offset);
	void *address;

	errno = ENOMEM;
	if (size_bytes > SSIZE_MAX)
		return NULL;
	address = mmap(NULL, (size_t)size_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd,
		       (off_t)offset);
	return address == MAP_FAILED ? NULL : address;
}

uint32_t arena_module_flags(const struct arena *arena)
{
	struct weft_arena_status status;

	return !arena_is_on_device(arena) || ioctl(arena->fd, WEFT_IOC_SERVE, &status) ?
		       0 :
		       status.flags;
}

bool arena_is_held(const struct arena *arena)
{
	/* If the module gives no answer, the arena counts as used. */
	if (arena->module)
		return arena_is_on_device(arena) && arena_module_flags(arena) != WEFT_ARENA_REMOVED;
	if (flock(arena->fd, LOCK_EX | LOCK_NB))
		return errno == EWOULDBLOCK;
	flock(arena->fd, LOCK_UN);
	return false;
}

uint64_t arena_room_bytes(const struct arena *arena)
{
	struct statvfs fs;

	/* A tmpfs with no size limit reports 0 blocks. */
	if (arena->module || fstatvfs(arena->fd, &fs) || !fs.f_blocks)
		return UINT64_MAX;
	return (uint64_t)fs.f_bavail * fs.f_frsize;
}

void arena_view_init(struct weft_view *view, uint8_t *base)
{
	view->header = (void *)base;
	view->state = (void *)(base + WEFT_STATE_OFFSET);
	for (unsigned int i = 0; i < WEFT_NR_CHUNKS; i++)
		view->chunks[i] = base + WEFT_REGISTRY_OFFSET + i * WEFT_CHUNK_BYTES;
}

/*
 * Writes the boot id into an arena's header, if the file can outlive the boot. Other arenas go
 * without, because checking the id costs each program a read of /proc.
 */
static void boot_stamp(struct arena *arena)
{
	struct weft_arena_header *header = (void *)arena->base;
	struct statfs fs;

	if (!fstatfs(arena->fd, &fs) && fs.f_type != TMPFS_MAGIC)
		weft_boot_id_read(header->boot_id);
}

struct arena *arena_open(const struct arena_origin *origin, struct error *error)
{
	struct arena *arena = NEW(struct arena);
	int err = origin->module ? 0 : weft_file_arena_prepare(origin->fd);

	arena->fd = origin->fd;
	arena->zone_fd = origin->zone_fd;
	arena->module = origin->module;
	if (!err && !arena->module)
		err = dax_commit_base(arena->fd);
	if (!err && !(arena->base = arena_map(arena, 0, WEFT_BASE_BYTES)))
		err = -errno;
	if (err) {
		fail(error, "cannot use the arena of user %u: %s", origin->uid,
		     err == -EPROTO ? "its header is damaged" : strerror(-err));
		close(arena->fd);
		close_at(&arena->zone_fd);
		free(arena);
		errno = -err;
		return NULL;
	}

	if (!arena->module)
		boot_stamp(arena);
	arena->uid = origin->uid;
	arena->own = origin->uid == geteuid() && !origin->shared;
	arena->instance = origin->instance;
	arena->device = origin->module ? 0 : origin->device;
	arena->inode = origin->inode;
	arena->side = arena_side_for(origin->uid);
	arena->table = &((struct weft_arena_header *)(void *)arena->base)->sides[arena->side];
	arena_view_init(&arena->view, arena->base);
	arena->serial = add_relaxed(&nr_opened, 1);
	arena->registry = registry_create(&arena->view);
	/*
	 * Generations continue from the last daemon's, because programs remember them. Any value is
	 * safe.
	 */
	arena->rules_generation = READ_ONCE(arena->table->rules_generation);
	for (unsigned int i = 0; i < WEFT_SIDE_SLOTS; i++) {
		arena->slots[i].arena = arena;
		arena->slots[i].index = i;
		arena->slots[i].generation = READ_ONCE(arena->table->channels[i].generation);
	}
	return arena;
}

void arena_close(struct arena *arena)
{
	registry_destroy(arena->registry);
	munmap(arena->base, WEFT_BASE_BYTES);
	close(arena->fd);
	close_at(&arena->zone_fd);
	free(arena);
}
