// SPDX-License-Identifier: GPL-2.0

#include <linux/cgroup.h>
#include <linux/ipc_namespace.h>
#include <linux/module.h>
#include <linux/nsproxy.h>
#include <linux/pid_namespace.h>
#include <linux/sched/signal.h>
#include <linux/stacktrace.h>
#include <linux/utsname.h>
#include <net/net_namespace.h>

#include "compat/compat.h"
#include "contexts.h"
#include "uapi/counter.h"

#define MAX_INSTRUCTION_BYTES 16

/* Read once: a parent on another CPU may be reaping this task during its last switch. */
static struct pid *own_pid(void)
{
	return READ_ONCE(current->thread_pid);
}

static void write_vids(struct weft_context_ids *ids)
{
	struct pid *pid = own_pid();

	ids->pid = pid ? pid_nr_ns(task_tgid(current), ns_of_pid(pid)) : 0;
	ids->tid = pid ? pid->numbers[pid->level].nr : 0;
}

#define INODE_OF(space) ((space) ? (space)->ns.inum : 0)

static void write_namespaces(struct weft_context_namespaces *to)
{
	const struct nsproxy *spaces = READ_ONCE(current->nsproxy);
	const struct pid_namespace *pids = ns_of_pid(own_pid());

	*to = (struct weft_context_namespaces){
		.pid = INODE_OF(pids),
		.user = rcu_dereference_raw(current->cred)->user_ns->ns.inum,
	};
	/* A task that exits gives them up first. */
	if (!spaces)
		return;
	to->cgroup = INODE_OF(spaces->cgroup_ns);
	to->ipc = INODE_OF(spaces->ipc_ns);
	to->mnt = weft_mount_namespace_inode(spaces);
	to->net = INODE_OF(spaces->net_ns);
	to->time = weft_time_namespace_inode(spaces);
	to->uts = INODE_OF(spaces->uts_ns);
}

/* 0 for a group that is for programs only. */
static const u8 group_bytes[] = {
	[WEFT_CONTEXT_VIDS] = sizeof(struct weft_context_ids),
	[WEFT_CONTEXT_PROCNAME] = WEFT_PROCNAME_BYTES,
	[WEFT_CONTEXT_IDS] = sizeof(struct weft_context_ids),
	[WEFT_CONTEXT_NAMESPACES] = sizeof(struct weft_context_namespaces),
	[WEFT_CONTEXT_PRIORITY] = sizeof(struct weft_context_priority),
	[WEFT_CONTEXT_INTERRUPT] = sizeof(u64),
};

int weft_contexts_bytes(u32 context_mask)
{
	const u32 word_groups = WEFT_COUNTER_GROUPS | BIT(WEFT_CONTEXT_SEAL);
	unsigned long groups = context_mask & ~(BIT(WEFT_CONTEXT_CALLSTACK) | word_groups);
	int group, total = hweight32(context_mask & word_groups) * sizeof(u64);

	if (context_mask & BIT(WEFT_CONTEXT_CALLSTACK) && !IS_ENABLED(CONFIG_STACKTRACE))
		return -EINVAL;
	for_each_set_bit(group, &groups, 32) {
		if (group >= ARRAY_SIZE(group_bytes) || !group_bytes[group])
			return -EINVAL;
		total += group_bytes[group];
	}
	return total;
}

/* Moves @to past a group if the channel has it, and returns where that is, or NULL. */
static __always_inline void *place(u32 context_mask, enum weft_context_group group, void **to)
{
	if (!(context_mask & BIT(group)))
		return NULL;
	*to += group_bytes[group];
	return *to - group_bytes[group];
}

void *weft_contexts_write(u32 context_mask, void *to)
{
	struct weft_context_ids *vids = place(context_mask, WEFT_CONTEXT_VIDS, &to);
	char *name = place(context_mask, WEFT_CONTEXT_PROCNAME, &to);
	struct weft_context_ids *ids = place(context_mask, WEFT_CONTEXT_IDS, &to);
	void *namespaces = place(context_mask, WEFT_CONTEXT_NAMESPACES, &to);
	struct weft_context_priority *priority = place(context_mask, WEFT_CONTEXT_PRIORITY, &to);
	u64 *interrupt = place(context_mask, WEFT_CONTEXT_INTERRUPT, &to);

	if (vids)
		write_vids(vids);
	if (name)
		weft_copy_comm(name, current, WEFT_PROCNAME_BYTES);
	if (ids)
		*ids = (struct weft_context_ids){ current->tgid, current->pid };
	if (namespaces)
		write_namespaces(namespaces);
	if (priority)
		*priority = (struct weft_context_priority){ current->prio - MAX_RT_PRIO,
							    task_nice(current) };
	if (interrupt)
		*interrupt = weft_interrupt_level();
	return to;
}

void weft_contexts_translate(u32 to_mask, void *to, u32 from_mask, const void *from)
{
	unsigned int group, i;

	for (group = 0; group < ARRAY_SIZE(group_bytes); group++) {
		const void *source = place(from_mask, group, (void **)&from);
		void *target = place(to_mask, group, &to);

		if (target)
			memcpy_and_pad(target, group_bytes[group], source ?: from,
				       source ? group_bytes[group] : 0, 0);
	}
	for (i = 0; i < hweight32(to_mask & WEFT_COUNTER_GROUPS); i++)
		((u64 *)to)[i] = WEFT_COUNTER_UNREAD;
}

unsigned int weft_call_stack_take(unsigned long *frames, unsigned long ip)
{
	unsigned int count = 0, first = 0, i;

#ifdef CONFIG_STACKTRACE
	count = stack_trace_save(frames, WEFT_CALL_STACK_ROOM, 0);
#endif
	for (i = 0; i < count; i++) {
		/* A kprobe's own frame is just past its instruction. */
		if (frames[i] - ip < MAX_INSTRUCTION_BYTES) {
			first = i;
			break;
		}
		if (within_module(frames[i], THIS_MODULE))
			first = i + 1;
	}
	count = min_t(unsigned int, count - first, WEFT_MAX_KERNEL_FRAMES);
	memmove(frames, frames + first, count * sizeof(*frames));
	return count;
}
