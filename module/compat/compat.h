/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Every difference between kernels, by their answers to questions.c. The rest of the module is
 * written for the newest.
 */
#ifndef WEFT_COMPAT_H
#define WEFT_COMPAT_H

#include <linux/compat.h>
#include <linux/file.h>
#include <linux/fs.h>
#include <linux/kmsg_dump.h>
#include <linux/mm.h>
#include <linux/ns_common.h>
#include <linux/sched.h>
#include <linux/shmem_fs.h>
#include <linux/string.h>
#include <linux/version.h>

#include "answers.inc"

#if !WEFT_HAS_COMPAT_PTR_IOCTL && defined(CONFIG_COMPAT)
static inline long compat_ptr_ioctl(struct file *file, unsigned int command, unsigned long address)
{
	return file->f_op->unlocked_ioctl(file, command, (unsigned long)compat_ptr(address));
}
#elif !WEFT_HAS_COMPAT_PTR_IOCTL
#define compat_ptr_ioctl NULL
#endif

#if !WEFT_HAS_VMA_SET_FILE
static inline void vma_set_file(struct vm_area_struct *vma, struct file *file)
{
	struct file *old = vma->vm_file;

	vma->vm_file = get_file(file);
	fput(old);
}
#endif

#if !WEFT_HAS_COPY_FROM_USER_NOFAULT
#define copy_from_user_nofault probe_user_read
#endif

#if !WEFT_HAS_TIME_NAMESPACES
#define weft_time_namespace_inode(spaces) 0
#else
#include <linux/time_namespace.h>
#define weft_time_namespace_inode(spaces) ((spaces)->time_ns ? (spaces)->time_ns->ns.inum : 0)
#endif

/* How the private struct mnt_namespace starts, unless its members are shuffled. */
struct weft_mount_namespace {
#if WEFT_HAS_NAMESPACES_OWN_COUNT
	atomic_t count;
#endif
	struct ns_common ns;
};

#if defined(CONFIG_RANDSTRUCT) || defined(CONFIG_GCC_PLUGIN_RANDSTRUCT)
#define weft_mount_namespace_inode(spaces) 0
#else
#define weft_mount_namespace_inode(spaces) \
	((spaces)->mnt_ns ? ((const struct weft_mount_namespace *)(spaces)->mnt_ns)->ns.inum : 0)
#endif

/*
 * Before Linux 5.17, the tail of a task's earlier and longer name stays behind the NUL. No header
 * shows that, so the version has to. The slower copy is right on a kernel with a backport too.
 */
#if LINUX_VERSION_CODE < KERNEL_VERSION(5, 17, 0)
#define weft_copy_comm(to, task, size_bytes) strscpy_pad(to, (task)->comm, size_bytes)
#else
#define weft_copy_comm(to, task, size_bytes) memcpy(to, (task)->comm, size_bytes)
#endif

/* Where sched_switch does not pass the state, it has to be read from the task. */
#if !WEFT_HAS_SWITCH_STATE
#define WEFT_SWITCH_STATE_PARAMETER(state)
#define weft_switch_state_index(task, state) task_state_index(task)
#else
#define WEFT_SWITCH_STATE_PARAMETER(state) , unsigned int state
#define weft_switch_state_index(task, state) __task_state_index(state, (task)->exit_state)
#endif

#if WEFT_HAS_EXIT_GROUP_DEAD
#define WEFT_EXIT_GROUP_PARAMETER , bool group_dead
#else
#define WEFT_EXIT_GROUP_PARAMETER
#endif

#if !WEFT_HAS_VM_FLAGS_MOD
static inline void vm_flags_mod(struct vm_area_struct *vma, unsigned long set, unsigned long clear)
{
	vma->vm_flags = (vma->vm_flags | set) & ~clear;
}
#endif

#if !WEFT_HAS_VFS_MMAP
#define vfs_mmap call_mmap
#endif

#if WEFT_HAS_SHMEM_VMA_FLAGS
#define WEFT_SHMEM_RESERVED EMPTY_VMA_FLAGS
#define WEFT_SHMEM_UNRESERVED mk_vma_flags(VMA_NORESERVE_BIT)
#else
#define WEFT_SHMEM_RESERVED 0
#define WEFT_SHMEM_UNRESERVED VM_NORESERVE
#endif

#if !WEFT_HAS_KTIME_GET_SNAPSHOT_ID
#define ktime_get_snapshot_id(clock, snapshot) ktime_get_snapshot(snapshot)
#endif

#if WEFT_HAS_INSTANCE_SYSTEMS
#define weft_instance_get(name) trace_array_get_by_name(name, NULL)
#else
#define weft_instance_get(name) trace_array_get_by_name(name)
#endif

#if !WEFT_HAS_TRACE_GET_EVENT_FILE
#define trace_get_event_file(instance, system, name) ERR_PTR(-ENOSYS)
#define trace_put_event_file(file) ((void)(file))
#endif

/* Whether perf is building a record in this task: at any level of interrupt, or at this one. */
#if WEFT_HAS_TASK_PERF_RECURSION
static __always_inline bool weft_perf_is_busy(void)
{
	u32 levels;

	BUILD_BUG_ON(sizeof(current->perf_recursion) != sizeof(levels));
	__builtin_memcpy(&levels, current->perf_recursion, sizeof(levels));
	return levels;
}
/* On PREEMPT_RT, perf takes a softirq for its task, which in_serving_softirq() does not. */
#define weft_perf_is_busy_here() (current->perf_recursion[interrupt_context_level()])
#else
#define weft_perf_is_busy() false
#define weft_perf_is_busy_here() false
#endif

/* A kernel with these flags leaves the member unset for the address 0. */
#if WEFT_HAS_SAMPLE_FLAGS
#define weft_sample_address(sample) ((sample)->sample_flags & PERF_SAMPLE_ADDR ? (sample)->addr : 0)
#else
#define weft_sample_address(sample) ((sample)->addr)
#endif

#if WEFT_HAS_PANIC_NOTIFIER_HEADER
#include <linux/panic_notifier.h>
#endif

#if !WEFT_HAS_RESERVE_MEM
#define reserve_mem_find_by_name(name, address, size_bytes) (*(address) = *(size_bytes) = 0)
#endif

#if !WEFT_HAS_HRTIMER_SETUP
#define hrtimer_setup(timer, callback, clock, mode) \
	(hrtimer_init(timer, clock, mode), (void)((timer)->function = (callback)))
#endif

#if WEFT_HAS_PLAIN_PFNS
#define weft_insert_mixed vmf_insert_mixed
#else
#include <linux/pfn_t.h>
#define weft_insert_mixed(vma, address, pfn) vmf_insert_mixed(vma, address, pfn_to_pfn_t(pfn))
#endif

#if WEFT_HAS_KMSG_DUMP_DETAIL
#define weft_dump_detail struct kmsg_dump_detail *
#define weft_dump_reason(detail) ((detail)->reason)
#else
#define weft_dump_detail enum kmsg_dump_reason
#define weft_dump_reason(detail) (detail)
#endif

/* An old kernel gives its log only to a @dumper that it has called. */
static inline void weft_kmsg_tail(struct kmsg_dumper *dumper, char *text, size_t room_bytes,
				  size_t *size_bytes)
{
#if WEFT_HAS_KMSG_DUMP_ITER
	struct kmsg_dump_iter iter;

	kmsg_dump_rewind(&iter);
	kmsg_dump_get_buffer(&iter, false, text, room_bytes, size_bytes);
#else
	if (dumper)
		kmsg_dump_get_buffer(dumper, false, text, room_bytes, size_bytes);
#endif
}

#ifndef CAP_PERFMON
#define CAP_PERFMON CAP_SYS_ADMIN
#endif

/* Such a kernel panics when a tracepoint calls a function that has other parameters. */
#define WEFT_CHECKS_CALL_TYPES (IS_ENABLED(CONFIG_CFI) || IS_ENABLED(CONFIG_CFI_CLANG))

/* Without this, a 32-bit kernel maps no offset of a device past 4 GiB. */
#ifdef FOP_UNSIGNED_OFFSET
#define WEFT_FOPS_LARGE_OFFSETS .fop_flags = FOP_UNSIGNED_OFFSET
#define WEFT_FMODE_LARGE_OFFSETS ((__force fmode_t)0)
#else
#define WEFT_FOPS_LARGE_OFFSETS .llseek = no_llseek /* the default; an initialiser is needed */
#define WEFT_FMODE_LARGE_OFFSETS FMODE_UNSIGNED_OFFSET
#endif

#endif
