// SPDX-License-Identifier: GPL-2.0
/*
 * Arenas, and the quota on them.
 *
 * An arena is three shmem files, and a mapping of /dev/weft becomes a mapping of one of them. So
 * futex() and mremap() work as they do on an arena in tmpfs. The module reads only loss counts
 * there.
 *
 * A program can fill any hole below a file's size, and reach nothing past it. Hence the size is
 * what the quota counts. It never shrinks, or a late writer would get SIGBUS.
 */

#include <linux/cred.h>
#include <linux/falloc.h>
#include <linux/file.h>
#include <linux/highmem.h>
#include <linux/moduleparam.h>
#include <linux/pagemap.h>
#include <linux/shmem_fs.h>
#include <linux/slab.h>
#include <linux/workqueue.h>

#include "arenas.h"
#include "clock_page.h"
#include "compat/compat.h"
#include "pages.h"
#include "region/region.h"
#include "role.h"

static unsigned int user_arenas = 64;
module_param(user_arenas, uint, 0644);
MODULE_PARM_DESC(user_arenas, "Arenas that one user may have (default: 64)");

static unsigned int user_mib;
module_param(user_mib, uint, 0644);
MODULE_PARM_DESC(user_mib, "MiB of arenas for one user (default: 1/4 of memory, at least 32)");

static unsigned int all_users_mib;
module_param(all_users_mib, uint, 0644);
MODULE_PARM_DESC(all_users_mib, "MiB for all users but root (default: 1/2 of memory, at least 64)");

/* The zones come first, numbered by enum weft_side. */
enum {
	AREA_BASE = WEFT_NR_SIDES,
	NR_AREAS
};

static const struct {
	u64 offset;
	u64 max_bytes;
} layout[NR_AREAS] = {
	[WEFT_SIDE_OWNER] = { WEFT_ZONE_OFFSET(WEFT_SIDE_OWNER), WEFT_ZONE_BYTES },
	[WEFT_SIDE_SYSTEM] = { WEFT_ZONE_OFFSET(WEFT_SIDE_SYSTEM), WEFT_ZONE_BYTES },
	[AREA_BASE] = { 0, WEFT_BASE_BYTES },
};

struct arena {
	kuid_t uid;
	u64 instance;
	u64 serial;
	struct file *files[NR_AREAS]; /* fixed while a descriptor is open */
	struct mutex zone_locks[WEFT_NR_SIDES]; /* two, so that a user cannot hold root up */
	struct weft_window *window; /* NULL if the module has no region */

	/* Under arenas_lock. */
	struct list_head node;
	u64 charged_bytes[NR_AREAS];
	unsigned int nr_descriptors;
	unsigned int nr_serving; /* of those, the ones that are daemons' */
	struct file *served_base; /* the base, opened again for daemons' mappings; or NULL */
	struct weft_anchor *anchor; /* it is removed when this is gone; or NULL */
	bool removed;
};

/* One descriptor of an arena. */
struct handle {
	struct weft_role role;
	struct arena *arena;
	bool serving; /* set under arenas_lock, and never cleared */
};

/* Shared by all users, so never held across work whose length a user can choose. */
static DEFINE_MUTEX(arenas_lock);
static LIST_HEAD(arenas); /* by serial */
static u64 last_serial;

DECLARE_WAIT_QUEUE_HEAD(weft_arena_made);

static void reap_later(struct work_struct *work);
static DECLARE_DEFERRABLE_WORK(reaper, reap_later);

static void arena_free(struct arena *arena)
{
	int area;

	for (area = 0; area < NR_AREAS; area++) {
		if (arena->files[area])
			fput(arena->files[area]);
	}
	if (arena->served_base)
		fput(arena->served_base);
	weft_anchor_put(arena->anchor);
	weft_window_put(arena->window);
	kfree(arena);
}

static bool is_mapped(struct file *file)
{
	return file && file_count(file) > 1;
}

static bool arena_is_used(const struct arena *arena)
{
	return arena->nr_descriptors > arena->nr_serving || is_mapped(arena->files[AREA_BASE]);
}

/* Returns whether a mapping remains. With no descriptor, only a mapping can make another. */
static bool drop_unmapped_files(struct arena *arena)
{
	bool mapped = weft_window_is_mapped(arena->window);
	int area;

	/* The base goes only with both of its files, so all of the arena stays until then. */
	if (is_mapped(arena->served_base))
		return true;
	if (arena->served_base)
		fput(arena->served_base);
	arena->served_base = NULL;

	for (area = 0; area < NR_AREAS; area++) {
		struct file *file = arena->files[area];

		if (is_mapped(file)) {
			mapped = true;
		} else if (file) {
			fput(file);
			arena->files[area] = NULL;
			/* The base's charge is what bounds the list, so it stays to the end. */
			if (area != AREA_BASE)
				arena->charged_bytes[area] = 0;
		}
	}
	return mapped;
}

/* Nothing tells us of the end of a folder, so we look again. */
static void check_anchor(struct arena *arena)
{
	if (!arena->removed && !weft_anchor_is_gone(arena->anchor)) {
		schedule_delayed_work(&reaper, HZ);
		return;
	}
	arena->removed = true;
	weft_anchor_put(arena->anchor);
	arena->anchor = NULL;
}

/*
 * A removed arena stays charged while it is mapped, or a user could hoard memory by removing one
 * after another. Nothing tells us when a shmem file's last mapping goes, so we look again.
 */
static void reap(void)
{
	struct arena *arena, *next;

	lockdep_assert_held(&arenas_lock);
	list_for_each_entry_safe(arena, next, &arenas, node) {
		if (arena->anchor)
			check_anchor(arena);
		if (!arena->removed || arena->nr_descriptors)
			continue;
		if (drop_unmapped_files(arena)) {
			schedule_delayed_work(&reaper, HZ);
		} else {
			list_del(&arena->node);
			arena_free(arena);
		}
	}
}

static void reap_later(struct work_struct *work)
{
	mutex_lock(&arenas_lock);
	reap();
	mutex_unlock(&arenas_lock);
}

/* The cap on all users is there because one person may own thousands of subordinate uids. */
static int check_quota(kuid_t uid, unsigned int more_arenas, u64 more_bytes)
{
	u64 own_bytes = more_bytes, all_bytes = more_bytes;
	unsigned int nr_arenas = more_arenas;
	struct arena *arena;

	if (uid_eq(uid, GLOBAL_ROOT_UID))
		return 0;

	reap();
	list_for_each_entry(arena, &arenas, node) {
		u64 bytes = arena->charged_bytes[AREA_BASE] + arena->charged_bytes[WEFT_SIDE_OWNER];

		if (!uid_eq(arena->uid, GLOBAL_ROOT_UID))
			all_bytes += bytes;
		if (uid_eq(arena->uid, uid)) {
			own_bytes += bytes;
			nr_arenas++;
		}
	}
	if (more_arenas && nr_arenas > READ_ONCE(user_arenas))
		return -EDQUOT;
	if (own_bytes > (u64)READ_ONCE(user_mib) << 20)
		return -EDQUOT;
	return all_bytes > (u64)READ_ONCE(all_users_mib) << 20 ? -EDQUOT : 0;
}

/* What root allocates in the system's zone is not held against the user. */
static int zone_set_charge(struct arena *arena, int zone, u64 size_bytes)
{
	int err = 0;

	mutex_lock(&arenas_lock);
	if (zone == WEFT_SIDE_OWNER && size_bytes > arena->charged_bytes[zone])
		err = check_quota(arena->uid, 0, size_bytes - arena->charged_bytes[zone]);
	if (!err)
		arena->charged_bytes[zone] = size_bytes;
	mutex_unlock(&arenas_lock);
	return err;
}

static int zone_allocate(struct arena *arena, int zone, u64 offset, u64 size_bytes)
{
	struct file *file = arena->files[zone];
	struct inode *inode = file_inode(file);
	int err;

	if (mutex_lock_killable(&arena->zone_locks[zone]))
		return -EINTR;
	err = zone_set_charge(arena, zone, max_t(u64, i_size_read(inode), offset + size_bytes));
	if (!err && !weft_pages_available(size_bytes))
		err = -ENOMEM;
	if (!err)
		err = vfs_fallocate(file, 0, offset, size_bytes);
	if (err)
		zone_set_charge(arena, zone, i_size_read(inode));
	mutex_unlock(&arena->zone_locks[zone]);
	return err;
}

/* Returns the area that holds the whole range. */
static int find_area(u64 offset, u64 size_bytes)
{
	int area;

	for (area = 0; area < NR_AREAS; area++) {
		if (offset >= layout[area].offset && size_bytes <= layout[area].max_bytes &&
		    offset - layout[area].offset <= layout[area].max_bytes - size_bytes)
			return area;
	}
	return -EINVAL;
}

static int arena_change_range(struct arena *arena, const struct weft_range *range, bool allocate)
{
	int zone = find_area(range->offset, range->size_bytes);
	u64 offset;

	if (zone < 0 || zone == AREA_BASE || !range->size_bytes ||
	    !IS_ALIGNED(range->offset | range->size_bytes, WEFT_GRANULE))
		return -EINVAL;
	if (zone == WEFT_SIDE_SYSTEM && !weft_caller_is_root())
		return -EPERM;

	offset = range->offset - layout[zone].offset;
	if (allocate)
		return zone_allocate(arena, zone, offset, range->size_bytes);
	return vfs_fallocate(arena->files[zone], FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, offset,
			     range->size_bytes);
}

/* Daemons map the base through a file of their own, so the count of the first tells of programs. */
static int arena_serve(struct handle *handle, struct weft_arena_status *status)
{
	struct arena *arena = handle->arena;
	struct file *base = arena->files[AREA_BASE], *again = NULL;

	if (!READ_ONCE(handle->serving))
		again = dentry_open(&base->f_path, O_RDWR | O_LARGEFILE, current_cred());
	if (IS_ERR(again))
		return PTR_ERR(again);

	mutex_lock(&arenas_lock);
	if (!arena->served_base)
		swap(arena->served_base, again);
	arena->nr_serving += !handle->serving;
	/* Pairs with the acquire in arena_mmap(), which could otherwise find no file. */
	smp_store_release(&handle->serving, true);
	*status = (struct weft_arena_status){
		.inode = file_inode(base)->i_ino,
		.flags = (arena->removed ? WEFT_ARENA_REMOVED : 0) |
			 (arena_is_used(arena) ? WEFT_ARENA_USED : 0),
	};
	mutex_unlock(&arenas_lock);

	if (again)
		fput(again);
	return 0;
}

static int arena_add_extent(struct arena *arena, struct weft_extent_request *request)
{
	if (!weft_caller_is_root())
		return -EPERM;
	if (!arena->window)
		return -ENODEV;
	return weft_region_allocate(request, arena->window, arena->files[AREA_BASE],
				    from_kuid(&init_user_ns, arena->uid));
}

static int arena_ioctl(struct weft_role *role, unsigned int command, union weft_argument *argument)
{
	struct handle *handle = container_of(role, struct handle, role);
	struct arena *arena = handle->arena;

	switch (command) {
	case WEFT_IOC_SERVE:
		return arena_serve(handle, &argument->arena_status);
	case WEFT_IOC_ALLOCATE:
		return arena_change_range(arena, &argument->range, true);
	case WEFT_IOC_FREE:
		return arena_change_range(arena, &argument->range, false);
	case WEFT_IOC_REGION_ALLOCATE:
		return arena_add_extent(arena, &argument->extent);
	case WEFT_IOC_REMOVE:
		mutex_lock(&arenas_lock);
		arena->removed = true;
		mutex_unlock(&arenas_lock);
		return 0;
	}
	return -ENOTTY;
}

static int arena_mmap(struct weft_role *role, struct vm_area_struct *vma)
{
	struct handle *handle = container_of(role, struct handle, role);
	int area = find_area(weft_vma_offset(vma), vma->vm_end - vma->vm_start);
	struct file *file;
	int err;

	if (weft_vma_offset(vma) == WEFT_CLOCK_OFFSET)
		return weft_clock_mmap(vma);
	if (weft_vma_offset(vma) - WEFT_REGION_OFFSET < WEFT_ZONE_BYTES)
		return handle->arena->window ? weft_window_mmap(handle->arena->window, vma) :
					       -ENODEV;
	if (area < 0)
		return area;

	file = handle->arena->files[area];
	/* Pairs with the release in arena_serve(). */
	if (area == AREA_BASE && smp_load_acquire(&handle->serving))
		file = handle->arena->served_base;

	vma->vm_pgoff -= layout[area].offset >> PAGE_SHIFT;
	/* The file changes last: on a failure, an old kernel puts ours and not the mapping's. */
	err = vfs_mmap(file, vma);
	if (!err)
		vma_set_file(vma, file);
	return err;
}

static void arena_release(struct weft_role *role)
{
	struct handle *handle = container_of(role, struct handle, role);
	struct arena *arena = handle->arena;

	mutex_lock(&arenas_lock);
	arena->nr_serving -= handle->serving;
	if (!--arena->nr_descriptors && arena->removed)
		reap();
	mutex_unlock(&arenas_lock);
	kfree(handle);
}

static const struct weft_role_ops arena_ops = {
	.ioctl = arena_ioctl,
	.mmap = arena_mmap,
	.release = arena_release,
};

/* Not by kernel_write(), which sends SIGXFSZ to a program whose RLIMIT_FSIZE is 0. */
static int write_header(struct file *base)
{
	struct page *page = shmem_read_mapping_page(base->f_mapping, 0);
	struct weft_arena_header *header;

	if (IS_ERR(page))
		return PTR_ERR(page);
	header = kmap(page);
	header->magic = WEFT_ARENA_MAGIC;
	header->version = WEFT_ARENA_VERSION;
	kunmap(page);
	flush_dcache_page(page);
	set_page_dirty_lock(page);
	put_page(page);
	return 0;
}

static int keep_file(struct arena *arena, int area, struct file *file)
{
	if (IS_ERR(file))
		return PTR_ERR(file);
	/* A probe must never wait for swap. */
	mapping_set_unevictable(file->f_mapping);
	arena->files[area] = file;
	return 0;
}

static int create_files(struct arena *arena)
{
	char name[64];
	int err, zone;

	snprintf(name, sizeof(name), WEFT_BASE_NAME, WEFT_ARENA_VERSION, arena->instance,
		 from_kuid(&init_user_ns, arena->uid));
	/* The base is reserved now, so that strict overcommit cannot fail a fault in it. */
	err = keep_file(arena, AREA_BASE,
			shmem_file_setup(name, WEFT_BASE_BYTES, WEFT_SHMEM_RESERVED));
	/* The write-back pins a page of it, which must not be in the way of a CMA buffer. */
	if (!err && weft_region_bytes())
		mapping_set_gfp_mask(arena->files[AREA_BASE]->f_mapping, GFP_HIGHUSER);
	for (zone = 0; !err && zone < WEFT_NR_SIDES; zone++) {
		snprintf(name, sizeof(name), WEFT_ZONE_NAME, zone,
			 (u64)file_inode(arena->files[AREA_BASE])->i_ino);
		err = keep_file(arena, zone, shmem_file_setup(name, 0, WEFT_SHMEM_UNRESERVED));
	}
	return err ?: write_header(arena->files[AREA_BASE]);
}

static struct arena *arena_alloc(const struct weft_arena_filter *key)
{
	struct arena *arena = kzalloc(sizeof(*arena), GFP_KERNEL_ACCOUNT);
	int err, zone;

	if (!arena)
		return ERR_PTR(-ENOMEM);
	arena->uid = key->uid;
	arena->instance = key->instance;
	arena->charged_bytes[AREA_BASE] = WEFT_BASE_BYTES;
	for (zone = 0; zone < WEFT_NR_SIDES; zone++)
		mutex_init(&arena->zone_locks[zone]);

	err = create_files(arena);
	if (!err && weft_region_bytes()) {
		arena->window = weft_window_create();
		err = arena->window ? 0 : -ENOMEM;
	}
	if (err) {
		arena_free(arena);
		return ERR_PTR(err);
	}
	return arena;
}

static bool arena_matches(const struct arena *arena, const struct weft_arena_filter *filter)
{
	if (arena->removed != filter->removed || arena->instance != filter->instance ||
	    (!filter->any_uid && !uid_eq(arena->uid, filter->uid)))
		return false;
	return !arena->removed || (arena_is_used(arena) && arena->files[AREA_BASE] &&
				   arena->files[WEFT_SIDE_OWNER] && arena->files[WEFT_SIDE_SYSTEM]);
}

static struct arena *find_after(const struct weft_arena_filter *filter, u64 serial)
{
	struct arena *arena;

	lockdep_assert_held(&arenas_lock);
	list_for_each_entry(arena, &arenas, node) {
		if (arena->serial > serial && arena_matches(arena, filter))
			return arena;
	}
	return NULL;
}

static struct arena *publish(struct arena *arena)
{
	int err = check_quota(arena->uid, 1, WEFT_BASE_BYTES);

	if (err)
		return ERR_PTR(err);
	arena->serial = ++last_serial;
	list_add_tail(&arena->node, &arenas);
	wake_up_interruptible(&weft_arena_made);
	return arena;
}

/* Opens the oldest arena of @key after @serial. If there is none, @fresh becomes it, when given. */
static struct arena *arena_get(const struct weft_arena_filter *key, u64 serial, struct arena *fresh)
{
	struct arena *arena;

	mutex_lock(&arenas_lock);
	arena = find_after(key, serial);
	if (!arena)
		arena = fresh ? publish(fresh) : ERR_PTR(-ENOENT);
	if (!IS_ERR(arena))
		arena->nr_descriptors++;
	mutex_unlock(&arenas_lock);
	return arena;
}

/* Allocates outside the lock: the caller's memory cgroup may make that take any time. */
static struct arena *arena_create(const struct weft_arena_filter *key)
{
	struct arena *arena, *fresh = arena_alloc(key);

	if (IS_ERR(fresh))
		return fresh;
	arena = arena_get(key, 0, fresh);
	if (arena != fresh)
		arena_free(fresh);
	return arena;
}

/* Frees @handle if @arena is an error. */
static struct weft_role *handle_finish(struct handle *handle, struct arena *arena)
{
	if (IS_ERR(arena)) {
		kfree(handle);
		return ERR_CAST(arena);
	}
	handle->role.ops = &arena_ops;
	handle->arena = arena;
	return &handle->role;
}

struct weft_role *weft_arena_open(const struct weft_arena_request *request)
{
	struct weft_arena_filter key = { .instance = request->instance, .uid = current_euid() };
	struct handle *handle;
	struct arena *arena;

	if (request->version != WEFT_ARENA_VERSION)
		return ERR_PTR(-EPROTO);
	if (request->reserved || (request->flags & ~WEFT_ARENA_CREATE))
		return ERR_PTR(-EINVAL);
	if (request->uid != WEFT_UID_SELF)
		key.uid = make_kuid(current_user_ns(), request->uid);
	if (!uid_eq(key.uid, current_euid()) && !weft_caller_is_root())
		return ERR_PTR(-EPERM);

	handle = kzalloc(sizeof(*handle), GFP_KERNEL_ACCOUNT);
	if (!handle)
		return ERR_PTR(-ENOMEM);
	arena = arena_get(&key, 0, NULL);
	if (IS_ERR(arena) && (request->flags & WEFT_ARENA_CREATE))
		arena = arena_create(&key);
	return handle_finish(handle, arena);
}

struct weft_role *weft_arena_open_removed(struct weft_removed_request *request)
{
	struct weft_arena_filter key = { .instance = request->instance,
					 .uid = current_euid(),
					 .any_uid = weft_caller_is_root(),
					 .removed = true };
	struct handle *handle;
	struct arena *arena;

	if (request->version != WEFT_ARENA_VERSION)
		return ERR_PTR(-EPROTO);
	handle = kzalloc(sizeof(*handle), GFP_KERNEL_ACCOUNT);
	if (!handle)
		return ERR_PTR(-ENOMEM);
	arena = arena_get(&key, request->cursor, NULL);
	if (!IS_ERR(arena)) {
		request->cursor = arena->serial;
		request->uid = from_kuid_munged(current_user_ns(), arena->uid);
	}
	return handle_finish(handle, arena);
}

/* Finds the oldest arena that is newer than @serial. Returns its serial, or 0 if there is none. */
u64 weft_arenas_next(const struct weft_arena_filter *filter, u64 serial, kuid_t *uid)
{
	struct arena *arena;

	mutex_lock(&arenas_lock);
	arena = find_after(filter, serial);
	serial = arena ? arena->serial : 0;
	if (arena)
		*uid = arena->uid;
	mutex_unlock(&arenas_lock);
	return serial;
}

void weft_arenas_remove(const struct weft_arena_filter *filter, struct weft_anchor *anchor)
{
	struct arena *arena;

	mutex_lock(&arenas_lock);
	list_for_each_entry(arena, &arenas, node) {
		if (!arena_matches(arena, filter))
			continue;
		weft_anchor_put(arena->anchor);
		arena->anchor = weft_anchor_get(anchor);
		arena->removed = !anchor;
	}
	reap();
	mutex_unlock(&arenas_lock);
}

void __init weft_arenas_init(void)
{
	unsigned int memory_mib = totalram_pages() >> (20 - PAGE_SHIFT);

	if (!user_mib)
		user_mib = max(memory_mib / 4, 32U);
	if (!all_users_mib)
		all_users_mib = max(memory_mib / 2, 64U);
}

/* Programs keep what they have mapped: it is plain shmem, and refers to nothing of ours. */
void weft_arenas_exit(void)
{
	struct arena *arena, *next;

	cancel_delayed_work_sync(&reaper);
	list_for_each_entry_safe(arena, next, &arenas, node)
		arena_free(arena);
}
