// SPDX-License-Identifier: GPL-2.0
/* Kernel channels: which probes each one has attached, and its life as a descriptor. */

#include <linux/bitmap.h>
#include <linux/module.h>
#include <linux/slab.h>
#include <linux/workqueue.h>

#include "early.h"
#include "kernel_channel.h"
#include "taps.h"

static unsigned long long without_probes;
module_param(without_probes, ullong, 0444);
MODULE_PARM_DESC(without_probes, "a mask of direct probes to do without, as if they did not fit");

static DEFINE_MUTEX(kept_lock);
static LIST_HEAD(kept_channels);

static void tend_orphans(struct work_struct *work);
static DECLARE_DELAYED_WORK(tending, tend_orphans);

#define for_each_probe(nr, mask)          \
	for ((nr) = 0; (nr) < 64; (nr)++) \
		if ((mask)&BIT_ULL(nr))

#define ALL_PROBES                                                                  \
	((BIT_ULL(WEFT_NR_KERNEL_EVENTS) - 1) | BIT_ULL(WEFT_PROBE_SYSCALL_ENTRY) | \
	 BIT_ULL(WEFT_PROBE_SYSCALL_EXIT))

static const struct weft_probe *probe_at(unsigned int nr)
{
	if (nr == WEFT_PROBE_SYSCALL_ENTRY)
		return &weft_syscall_entry_probe;
	if (nr == WEFT_PROBE_SYSCALL_EXIT)
		return &weft_syscall_exit_probe;
	if (weft_sched_probes[nr].name)
		return &weft_sched_probes[nr];
	if (weft_init_probes[nr].name)
		return &weft_init_probes[nr];
	return weft_irq_probes[nr].name ? &weft_irq_probes[nr] : &weft_net_probes[nr];
}

static u64 usable_probes;

u64 weft_usable_probes(void)
{
	return usable_probes;
}

static bool wants_set(const struct weft_event_selection *selection, enum weft_syscall_set set)
{
	return memchr_inv(selection->syscalls[set], 0, sizeof(selection->syscalls[set]));
}

/* Where a probe on system calls does not fit, a tap may stand in for it. */
static u64 wanted_probes(const struct weft_event_selection *selection)
{
	u64 probes = 0;

	if (wants_set(selection, WEFT_SYSCALL_ENTRY) ||
	    wants_set(selection, WEFT_SYSCALL_COMPAT_ENTRY))
		probes |= BIT_ULL(WEFT_PROBE_SYSCALL_ENTRY);
	if (wants_set(selection, WEFT_SYSCALL_EXIT) ||
	    wants_set(selection, WEFT_SYSCALL_COMPAT_EXIT))
		probes |= BIT_ULL(WEFT_PROBE_SYSCALL_EXIT);
	return (probes & usable_probes) | selection->events;
}

/* When this returns, no probe outside @probes is running, nor any that began before the call. */
static void keep_probes(struct weft_kernel_channel *channel, u64 probes)
{
	unsigned int nr;

	for_each_probe(nr, channel->attached_probes & ~probes)
		weft_probe_detach(probe_at(nr), channel);
	channel->attached_probes &= probes;
	tracepoint_synchronize_unregister();
}

static int add_probes(struct weft_kernel_channel *channel, u64 probes)
{
	u64 before = channel->attached_probes;
	unsigned int nr;
	int err;

	/* Checked first, so that a refusal leaves no stray record. */
	if (probes & ~usable_probes)
		return -ENOENT;
	for_each_probe(nr, probes & ~before) {
		err = weft_probe_attach(probe_at(nr), channel);
		if (err) {
			keep_probes(channel, before);
			return err;
		}
		channel->attached_probes |= BIT_ULL(nr);
	}
	return 0;
}

int weft_channel_select(struct weft_kernel_channel *channel,
			const struct weft_event_selection *selection)
{
	bool must_wait =
		channel->attached_probes || !bitmap_empty(channel->syscalls, WEFT_NR_SYSCALL_IDS);
	u64 probes = wanted_probes(selection);
	int err =
		selection->events >> WEFT_NR_KERNEL_EVENTS ? -EINVAL : add_probes(channel, probes);

	if (err) {
		weft_taps_unstage(channel);
		return err;
	}
	/* A probe reads one bit, so it may see this half done. */
	BUILD_BUG_ON(sizeof(channel->syscalls) != sizeof(selection->syscalls));
	memcpy(channel->syscalls, selection->syscalls, sizeof(channel->syscalls));
	weft_taps_commit(channel);
	channel->has_selected = true;
	if (must_wait)
		keep_probes(channel, probes);
	return 0;
}

static int channel_set_strings(struct weft_kernel_channel *channel,
			       const struct weft_strings_request *request)
{
	u32 index = request->id - WEFT_KERNEL_SYSCALLS;

	if (index >= ARRAY_SIZE(channel->strings) || request->arguments >> WEFT_SYSCALL_ARGS)
		return -EINVAL;
	WRITE_ONCE(channel->strings[index], request->arguments);
	return 0;
}

static struct weft_kernel_channel *find_kept(u64 key)
{
	struct weft_kernel_channel *channel;

	list_for_each_entry(channel, &kept_channels, kept_link) {
		if (channel->key == key)
			return channel;
	}
	return NULL;
}

static int channel_keep(struct weft_kernel_channel *channel, u64 key)
{
	int err = -EEXIST;

	mutex_lock(&kept_lock);
	if (list_empty(&channel->kept_link) && !find_kept(key)) {
		channel->key = key;
		list_add(&channel->kept_link, &kept_channels);
		err = 0;
	}
	mutex_unlock(&kept_lock);
	return err;
}

static int channel_anchor(struct weft_kernel_channel *channel, struct weft_anchor_request *request)
{
	struct weft_anchor *anchor;

	if (request->flags & ~WEFT_ANCHOR_PAUSES)
		return -EINVAL;
	anchor = weft_anchor_create(request->folder_fd);
	/* A channel whose folder is on a disk has no anchor, but still pauses. */
	if (anchor == ERR_PTR(-EOPNOTSUPP))
		anchor = NULL;
	if (IS_ERR(anchor))
		return PTR_ERR(anchor);
	mutex_lock(&kept_lock);
	swap(channel->anchor, anchor);
	channel->pauses = request->flags & WEFT_ANCHOR_PAUSES;
	request->paused_ns = channel->paused_ns;
	mutex_unlock(&kept_lock);
	weft_anchor_put(anchor);
	return 0;
}

static int channel_change(struct weft_kernel_channel *channel, unsigned int command,
			  union weft_argument *argument)
{
	switch (command) {
	case WEFT_IOC_SELECT:
		mutex_lock(&kept_lock);
		channel->paused_ns = 0;
		mutex_unlock(&kept_lock);
		return weft_channel_select(channel, &argument->selection);
	case WEFT_IOC_EARLY:
		return weft_early_began(channel, &argument->pair);
	case WEFT_IOC_SUCCEED:
		return weft_early_succeed(channel, &argument->succession);
	case WEFT_IOC_TRACK:
		return weft_tracked_change(&channel->tracked, &argument->track);
	case WEFT_IOC_TAP:
		return weft_tap_stage(channel, &argument->tap);
	case WEFT_IOC_REVIEW:
		return weft_tap_review(channel, &argument->review);
	case WEFT_IOC_FOLLOW:
		return weft_follower_step(&channel->follower, &argument->follow);
	case WEFT_IOC_STRINGS:
		return channel_set_strings(channel, &argument->strings);
	case WEFT_IOC_COUNTERS:
		return weft_counters_create(&channel->rings, &argument->counters);
	case WEFT_IOC_REGION_SEED:
		argument->word = channel->rings.extent.seed;
		return argument->word ? 0 : -ENODEV;
	case WEFT_IOC_KEEP:
		return channel_keep(channel, argument->word);
	}
	return -ENOTTY;
}

static struct weft_kernel_channel *role_channel(struct weft_role *role)
{
	return container_of(role, struct weft_kernel_channel, role);
}

/* Rights are checked at each use, so a descriptor that leaks to a child gives it nothing. */
static int channel_ioctl(struct weft_role *role, unsigned int command,
			 union weft_argument *argument)
{
	struct weft_kernel_channel *channel = role_channel(role);
	int err;

	if (!weft_caller_is_root())
		return -EPERM;
	if (command == WEFT_IOC_SET_TAIL)
		return weft_rings_set_tail(&channel->rings, &argument->tail);
	/* The channel's lock may be held across a wait for tracefs, and this call must not wait. */
	if (command == WEFT_IOC_ANCHOR)
		return channel_anchor(channel, &argument->anchor);
	mutex_lock(&channel->lock);
	err = channel_change(channel, command, argument);
	mutex_unlock(&channel->lock);
	return err;
}

static int channel_mmap(struct weft_role *role, struct vm_area_struct *vma)
{
	return weft_caller_is_root() ? weft_rings_mmap(&role_channel(role)->rings, vma) : -EPERM;
}

static __poll_t channel_poll(struct weft_role *role, struct file *file, poll_table *table)
{
	return weft_rings_poll(&role_channel(role)->rings, file, table);
}

/* A mapping holds the file, so none is left. Once the probes have gone, nobody uses the rings. */
void weft_channel_free(struct weft_kernel_channel *channel)
{
	weft_follower_destroy(&channel->follower);
	if (channel->attached_probes)
		keep_probes(channel, 0);
	weft_taps_free(channel);
	weft_tracked_destroy(&channel->tracked);
	weft_rings_destroy(&channel->rings);
	weft_anchor_put(channel->anchor);
	kfree(channel);
}

static bool needs_tending(const struct weft_kernel_channel *channel)
{
	return channel->anchor || (channel->pauses && !channel->paused_ns);
}

static void channel_release(struct weft_role *role)
{
	struct weft_kernel_channel *channel = role_channel(role);
	bool kept;

	weft_follower_orphan(&channel->follower);
	weft_taps_unstage(channel);
	mutex_lock(&kept_lock);
	channel->open = false;
	channel->closed_jiffies = jiffies;
	kept = !list_empty(&channel->kept_link);
	if (kept && needs_tending(channel))
		schedule_delayed_work(&tending, HZ / 2);
	mutex_unlock(&kept_lock);
	if (!kept)
		weft_channel_free(channel);
}

/* Returns whether a kept channel with no descriptor is to stop recording. It may be dropped too. */
static bool orphan_is_due(struct weft_kernel_channel *channel)
{
	if (channel->anchor && weft_anchor_is_gone(channel->anchor)) {
		list_del_init(&channel->kept_link);
		return true;
	}
	schedule_delayed_work(&tending, HZ / 2);
	if (!channel->pauses || channel->paused_ns ||
	    time_before(jiffies, channel->closed_jiffies + msecs_to_jiffies(WEFT_PAUSE_AFTER_MS)))
		return false;
	channel->paused_ns = ktime_get_ns();
	return true;
}

/* Opens the channel as a descriptor would, so that kept_lock is not held while probes detach. */
static struct weft_kernel_channel *open_due_orphan(void)
{
	struct weft_kernel_channel *channel, *due = NULL;

	mutex_lock(&kept_lock);
	list_for_each_entry(channel, &kept_channels, kept_link) {
		if (!channel->open && needs_tending(channel) && orphan_is_due(channel)) {
			due = channel;
			due->open = true;
			break;
		}
	}
	mutex_unlock(&kept_lock);
	return due;
}

static void tend_orphans(struct work_struct *work)
{
	static const struct weft_event_selection nothing;
	struct weft_kernel_channel *channel;

	while ((channel = open_due_orphan())) {
		mutex_lock(&channel->lock);
		weft_channel_select(channel, &nothing);
		mutex_unlock(&channel->lock);
		channel_release(&channel->role);
	}
}

static const struct weft_role_ops channel_ops = {
	.ioctl = channel_ioctl,
	.mmap = channel_mmap,
	.poll = channel_poll,
	.release = channel_release,
};

struct weft_kernel_channel *weft_channel_create(struct weft_channel_request *request,
						const struct weft_early_hooks *early)
{
	struct weft_kernel_channel *channel;
	int err;

	channel = kzalloc(sizeof(*channel), GFP_KERNEL);
	if (!channel)
		return ERR_PTR(-ENOMEM);
	err = weft_rings_init(&channel->rings, request, early);
	if (err) {
		kfree(channel);
		return ERR_PTR(err);
	}

	channel->role.ops = &channel_ops;
	mutex_init(&channel->lock);
	INIT_LIST_HEAD(&channel->taps);
	INIT_LIST_HEAD(&channel->follower.link);
	INIT_LIST_HEAD(&channel->kept_link);
	channel->open = true;
	request->nr_rings = nr_cpu_ids;
	request->control_bytes = channel->rings.control_bytes;
	channel->request = *request;
	return channel;
}

struct weft_role *weft_channel_open(struct weft_channel_request *request)
{
	struct weft_kernel_channel *channel;

	if (!weft_caller_is_root())
		return ERR_PTR(-EPERM);
	channel = weft_channel_create(request, NULL);
	return IS_ERR(channel) ? ERR_CAST(channel) : &channel->role;
}

struct weft_role *weft_channel_reopen(struct weft_reopen_request *request)
{
	struct weft_kernel_channel *channel;
	struct weft_role *role;

	if (!weft_caller_is_root())
		return ERR_PTR(-EPERM);
	/* An orphan is open while its probes are removed, which may take long. */
	flush_work(&tending.work);
	mutex_lock(&kept_lock);
	channel = find_kept(request->key);
	if (!channel || channel->open) {
		role = ERR_PTR(channel ? -EBUSY : -ENOENT);
	} else {
		channel->open = true;
		request->channel = channel->request;
		role = &channel->role;
	}
	mutex_unlock(&kept_lock);
	return role;
}

int weft_channel_drop(u64 key)
{
	struct weft_kernel_channel *channel;
	bool unused;

	if (!weft_caller_is_root())
		return -EPERM;
	mutex_lock(&kept_lock);
	channel = find_kept(key);
	unused = channel && !channel->open;
	if (channel)
		list_del_init(&channel->kept_link);
	mutex_unlock(&kept_lock);
	if (unused)
		weft_channel_free(channel);
	return channel ? 0 : -ENOENT;
}

int weft_channels_init(void)
{
	unsigned int nr;
	int err;

	for_each_probe(nr, ALL_PROBES & ~without_probes) {
		if (weft_probe_is_usable(probe_at(nr)))
			usable_probes |= BIT_ULL(nr);
	}
	err = weft_rings_hotplug_init();
	if (err)
		return err;
	err = weft_arrivals_init();
	if (err)
		goto err_hotplug;
	err = weft_module_inits_init();
	if (err)
		goto err_arrivals;
	err = weft_early_init();
	if (err)
		goto err_inits;
	return 0;

err_inits:
	weft_module_inits_exit();
err_arrivals:
	weft_arrivals_exit();
err_hotplug:
	weft_rings_hotplug_exit();
	return err;
}

void weft_channels_exit(void)
{
	struct weft_kernel_channel *channel, *next;

	cancel_delayed_work_sync(&tending);
	list_for_each_entry_safe(channel, next, &kept_channels, kept_link)
		weft_channel_free(channel);
	weft_early_exit();
	weft_module_inits_exit();
	weft_arrivals_exit();
	weft_rings_hotplug_exit();
}
