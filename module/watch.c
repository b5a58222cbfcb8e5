// SPDX-License-Identifier: GPL-2.0
/* Watches, through which a daemon learns of an instance's arenas. */

#include <linux/cred.h>
#include <linux/slab.h>
#include <linux/uaccess.h>

#include "arenas.h"
#include "role.h"

/* Arenas are numbered as they are made, so a cursor serves as a queue that cannot overflow. */
struct watch {
	struct weft_role role;
	struct weft_arena_filter filter;
	bool transient;
	struct weft_anchor *anchor; /* or NULL */
	struct mutex read_lock;
	atomic64_t last_serial;
};

static ssize_t read_uids(struct watch *watch, u32 __user *uids, size_t max_uids)
{
	size_t nr;

	for (nr = 0; nr < max_uids; nr++) {
		u64 serial = atomic64_read(&watch->last_serial);
		kuid_t uid;

		serial = weft_arenas_next(&watch->filter, serial, &uid);
		if (!serial)
			return nr ?: -EAGAIN;
		if (put_user(from_kuid_munged(current_user_ns(), uid), &uids[nr]))
			return nr ?: -EFAULT;
		atomic64_set(&watch->last_serial, serial);
	}
	return nr ?: -EINVAL;
}

static ssize_t watch_read(struct weft_role *role, char __user *buffer, size_t size_bytes)
{
	struct watch *watch = container_of(role, struct watch, role);
	ssize_t nr;

	if (mutex_lock_killable(&watch->read_lock))
		return -EINTR;
	nr = read_uids(watch, (u32 __user *)buffer, size_bytes / sizeof(u32));
	mutex_unlock(&watch->read_lock);
	return nr < 0 ? nr : nr * sizeof(u32);
}

static __poll_t watch_poll(struct weft_role *role, struct file *file, poll_table *table)
{
	struct watch *watch = container_of(role, struct watch, role);
	kuid_t uid;

	poll_wait(file, &weft_arena_made, table);
	if (weft_arenas_next(&watch->filter, atomic64_read(&watch->last_serial), &uid))
		return EPOLLIN | EPOLLRDNORM;
	return 0;
}

static int watch_ioctl(struct weft_role *role, unsigned int command, union weft_argument *argument)
{
	struct watch *watch = container_of(role, struct watch, role);
	struct weft_anchor *anchor;

	if (command != WEFT_IOC_ANCHOR)
		return -ENOTTY;
	if (!watch->transient || argument->anchor.flags)
		return -EINVAL;
	anchor = weft_anchor_create(argument->anchor.folder_fd);
	if (IS_ERR(anchor))
		return PTR_ERR(anchor);
	weft_anchor_put(xchg(&watch->anchor, anchor));
	argument->anchor.paused_ns = 0;
	return 0;
}

static void watch_release(struct weft_role *role)
{
	struct watch *watch = container_of(role, struct watch, role);

	if (watch->transient)
		weft_arenas_remove(&watch->filter, watch->anchor);
	weft_anchor_put(watch->anchor);
	kfree(watch);
}

static const struct weft_role_ops watch_ops = {
	.ioctl = watch_ioctl,
	.read = watch_read,
	.poll = watch_poll,
	.release = watch_release,
};

struct weft_role *weft_watch_open(const struct weft_watch_request *request)
{
	struct watch *watch;

	if (request->reserved || (request->flags & ~WEFT_WATCH_TRANSIENT))
		return ERR_PTR(-EINVAL);
	watch = kzalloc(sizeof(*watch), GFP_KERNEL_ACCOUNT);
	if (!watch)
		return ERR_PTR(-ENOMEM);

	watch->role.ops = &watch_ops;
	watch->filter.instance = request->instance;
	watch->filter.uid = current_euid();
	watch->filter.any_uid = weft_caller_is_root();
	watch->transient = request->flags & WEFT_WATCH_TRANSIENT;
	mutex_init(&watch->read_lock);
	return &watch->role;
}
