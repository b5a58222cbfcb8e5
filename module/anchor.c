// SPDX-License-Identifier: GPL-2.0
/*
 * Anchors. An anchor holds the folder's file system, and not a mount of it. So it makes no umount
 * fail, and it outlasts the mount namespace of a daemon that was killed.
 */

#include <linux/file.h>
#include <linux/fs.h>
#include <linux/llist.h>
#include <linux/magic.h>
#include <linux/mutex.h>
#include <linux/refcount.h>
#include <linux/slab.h>
#include <linux/workqueue.h>

#include "anchor.h"

/* A file system with anchors. It holds one of the active references of its superblock. */
struct volume {
	struct list_head link;
	struct super_block *sb;
	unsigned long nr_anchors;
};

struct weft_anchor {
	struct llist_node unused_link;
	refcount_t nr_users;
	struct dentry *folder;
	struct volume *volume;
};

/* A user can make any number of anchors, so nothing here goes through all of them. */
static DEFINE_MUTEX(volumes_lock);
static LIST_HEAD(volumes);
static LLIST_HEAD(unused_anchors);

static struct volume *volume_find(const struct super_block *sb)
{
	struct volume *volume;

	list_for_each_entry(volume, &volumes, link) {
		if (volume->sb == sb)
			return volume;
	}
	return NULL;
}

/* Allocates outside the lock: the caller's memory cgroup may make that take any time. */
static struct volume *volume_get(struct super_block *sb)
{
	struct volume *volume, *fresh = kzalloc(sizeof(*fresh), GFP_KERNEL_ACCOUNT);

	if (!fresh)
		return NULL;
	mutex_lock(&volumes_lock);
	volume = volume_find(sb);
	if (!volume) {
		swap(volume, fresh);
		volume->sb = sb;
		/* The caller's file holds a mount, so this count is not 0. */
		atomic_inc(&sb->s_active);
		list_add(&volume->link, &volumes);
	}
	volume->nr_anchors++;
	mutex_unlock(&volumes_lock);
	kfree(fresh);
	return volume;
}

static void volume_put(struct volume *volume)
{
	bool is_last;

	mutex_lock(&volumes_lock);
	is_last = !--volume->nr_anchors;
	if (is_last)
		list_del(&volume->link);
	mutex_unlock(&volumes_lock);
	if (is_last) {
		deactivate_super(volume->sb);
		kfree(volume);
	}
}

/* The last reference to a file system frees all its files, which no user's lock may wait for. */
static void free_unused(struct work_struct *work)
{
	struct weft_anchor *anchor, *next;

	llist_for_each_entry_safe(anchor, next, llist_del_all(&unused_anchors), unused_link)
	{
		dput(anchor->folder);
		volume_put(anchor->volume);
		kfree(anchor);
		cond_resched();
	}
}

static DECLARE_WORK(freeing, free_unused);

static struct weft_anchor *anchor_add(struct dentry *folder)
{
	struct weft_anchor *anchor;

	if (!d_is_dir(folder))
		return ERR_PTR(-EINVAL);
	/*
	 * The umount of a disk must not return before its file system is shut down. And a user's
	 * own file system could make us wait for ever as we let go of it.
	 */
	if (folder->d_sb->s_magic != TMPFS_MAGIC && folder->d_sb->s_magic != RAMFS_MAGIC)
		return ERR_PTR(-EOPNOTSUPP);
	anchor = kzalloc(sizeof(*anchor), GFP_KERNEL_ACCOUNT);
	if (anchor)
		anchor->volume = volume_get(folder->d_sb);
	if (!anchor || !anchor->volume) {
		kfree(anchor);
		return ERR_PTR(-ENOMEM);
	}
	refcount_set(&anchor->nr_users, 1);
	anchor->folder = dget(folder);
	return anchor;
}

struct weft_anchor *weft_anchor_create(int folder_fd)
{
	struct file *file = fget(folder_fd);
	struct weft_anchor *anchor;

	if (!file)
		return ERR_PTR(-EBADF);
	anchor = anchor_add(file->f_path.dentry);
	fput(file);
	return anchor;
}

struct weft_anchor *weft_anchor_get(struct weft_anchor *anchor)
{
	if (anchor)
		refcount_inc(&anchor->nr_users);
	return anchor;
}

void weft_anchor_put(struct weft_anchor *anchor)
{
	if (!anchor || !refcount_dec_and_test(&anchor->nr_users))
		return;
	llist_add(&anchor->unused_link, &unused_anchors);
	schedule_work(&freeing);
}

bool weft_anchor_is_gone(const struct weft_anchor *anchor)
{
	return atomic_read(&anchor->volume->sb->s_active) == 1 ||
	       IS_DEADDIR(d_inode(anchor->folder));
}

void weft_anchors_exit(void)
{
	flush_work(&freeing);
}
