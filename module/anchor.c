// SPDX-License-Identifier: GPL-2.0
/*
 * Anchors. An anchor holds the folder's file system, and not a mount of it. So it makes no umount
 * fail, and it outlasts the mount namespace of a daemon that was killed.
 */

#include <linux/file.h>
#include <linux/magic.h>
#include <linux/refcount.h>
#include <linux/slab.h>
#include <linux/workqueue.h>

#include "anchor.h"
#include "role.h"

struct weft_anchor {
	struct list_head link;
	refcount_t nr_users;
	struct dentry *folder;
};

static DEFINE_SPINLOCK(anchors_lock);
static LIST_HEAD(anchors); /* each holds one of the active references of its superblock */

static struct weft_anchor *take_unused(void)
{
	struct weft_anchor *anchor, *unused = NULL;

	spin_lock(&anchors_lock);
	list_for_each_entry(anchor, &anchors, link) {
		if (!refcount_read(&anchor->nr_users)) {
			unused = anchor;
			list_del(&anchor->link);
			break;
		}
	}
	spin_unlock(&anchors_lock);
	return unused;
}

/* The last reference to a file system frees all its files, which no user's lock may wait for. */
static void free_unused(struct work_struct *work)
{
	struct weft_anchor *anchor;

	while ((anchor = take_unused())) {
		struct super_block *sb = anchor->folder->d_sb;

		dput(anchor->folder);
		deactivate_super(sb);
		kfree(anchor);
	}
}

static DECLARE_WORK(freeing, free_unused);

static struct weft_anchor *anchor_add(struct dentry *folder)
{
	struct weft_anchor *anchor;

	/* A user's own file system could make us wait for ever as we let go of it. */
	if (!d_is_dir(folder) || (folder->d_sb->s_magic != TMPFS_MAGIC && !weft_caller_is_root()))
		return ERR_PTR(-EINVAL);
	anchor = kzalloc(sizeof(*anchor), GFP_KERNEL_ACCOUNT);
	if (!anchor)
		return ERR_PTR(-ENOMEM);
	refcount_set(&anchor->nr_users, 1);
	anchor->folder = dget(folder);
	/* The caller's file holds a mount, so this count is not 0. */
	atomic_inc(&folder->d_sb->s_active);
	spin_lock(&anchors_lock);
	list_add(&anchor->link, &anchors);
	spin_unlock(&anchors_lock);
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
	if (anchor && refcount_dec_and_test(&anchor->nr_users))
		schedule_work(&freeing);
}

bool weft_anchor_is_gone(const struct weft_anchor *anchor)
{
	struct super_block *sb = anchor->folder->d_sb;
	const struct weft_anchor *other;
	int nr_mounts;

	spin_lock(&anchors_lock);
	nr_mounts = atomic_read(&sb->s_active);
	list_for_each_entry(other, &anchors, link)
		nr_mounts -= other->folder->d_sb == sb;
	spin_unlock(&anchors_lock);
	return !nr_mounts || IS_DEADDIR(d_inode(anchor->folder));
}

void weft_anchors_exit(void)
{
	flush_work(&freeing);
}
