// SPDX-License-Identifier: GPL-2.0
/*
 * What Kbuild asks of the kernel's headers. WEFT_HAS_NAME, in answers.inc, is 1 if the block of
 * ASK_NAME compiles and 0 if it does not. Warnings do not count, so a block has to fail with an
 * error: it names a function rather than calls it, and asserts a type rather than uses it.
 *
 * The remark on each block says about when Linux began to answer yes.
 */

#define DECLARES(name) const unsigned long size = sizeof(name)
#define HAS_MEMBER(type, member) const unsigned long offset = __builtin_offsetof(type, member)
#define HAS_TYPE(name, ...) _Static_assert(__same_type(name, __VA_ARGS__), #name)
#define PASSES(tracepoint, ...) \
	HAS_TYPE(check_trace_callback_type_##tracepoint, void(void (*)(void *, __VA_ARGS__)))

/* With no question, every header below is compiled, and becomes a dependency of the answers. */
#ifndef ASKING
#include <linux/fs.h>
#include <linux/hrtimer.h>
#include <linux/kmsg_dump.h>
#include <linux/ktime.h>
#include <linux/mm.h>
#include <linux/nsproxy.h>
#include <linux/perf_event.h>
#include <linux/sched.h>
#include <linux/shmem_fs.h>
#include <linux/trace.h>
#include <linux/trace_events.h>
#include <linux/uaccess.h>
#include <linux/user_namespace.h>
#include <trace/events/sched.h>
#endif

#ifdef ASK_COMPAT_PTR_IOCTL /* 5.5 */
#include <linux/fs.h>
DECLARES(compat_ptr_ioctl);
#endif

#ifdef ASK_TIME_NAMESPACES /* 5.6 */
#include <linux/nsproxy.h>
HAS_MEMBER(struct nsproxy, time_ns);
#endif

#ifdef ASK_TRACE_GET_EVENT_FILE /* 5.6 */
#include <linux/trace_events.h>
DECLARES(trace_get_event_file);
#endif

#ifdef ASK_COPY_FROM_USER_NOFAULT /* 5.8 */
#include <linux/uaccess.h>
DECLARES(copy_from_user_nofault);
#endif

#ifdef ASK_EVENT_EXPORTS /* 5.10 */
#include <linux/kernel.h>
#include <linux/trace.h>
DECLARES(TRACE_EXPORT_EVENT);
#endif

/* This count left every kind of namespace at once, and only some kinds are in the headers. */
#ifdef ASK_NAMESPACES_OWN_COUNT /* until 5.10 */
#include <linux/user_namespace.h>
HAS_MEMBER(struct user_namespace, count);
#endif

#ifdef ASK_VMA_SET_FILE /* 5.11 */
#include <linux/mm.h>
DECLARES(vma_set_file);
#endif

#ifdef ASK_KMSG_DUMP_ITER /* 5.13 */
#include <linux/kmsg_dump.h>
DECLARES(struct kmsg_dump_iter);
#endif

#ifdef ASK_PANIC_NOTIFIER_HEADER /* 5.14 */
#include <linux/panic_notifier.h>
#endif

#ifdef ASK_DYNAMIC_EVENT_REFS /* 5.15 */
#include <linux/trace_events.h>
DECLARES(trace_event_try_get_ref);
#endif

#ifdef ASK_SWITCH_STATE /* 5.18 */
#include <trace/events/sched.h>
PASSES(sched_switch, bool, struct task_struct *, struct task_struct *, unsigned int);
#endif

#ifdef ASK_SAMPLE_FLAGS /* 6.1 */
#include <linux/perf_event.h>
HAS_MEMBER(struct perf_sample_data, sample_flags);
#endif

#ifdef ASK_VM_FLAGS_MOD /* 6.3 */
#include <linux/mm.h>
DECLARES(vm_flags_mod);
#endif

#ifdef ASK_INSTANCE_SYSTEMS /* 6.8 */
#include <linux/kernel.h>
#include <linux/trace.h>
HAS_TYPE(trace_array_get_by_name, struct trace_array *(const char *, const char *));
#endif

#ifdef ASK_TASK_PERF_RECURSION /* 6.11 */
#include <linux/sched.h>
HAS_MEMBER(struct task_struct, perf_recursion);
#endif

#ifdef ASK_RESERVE_MEM /* 6.11 */
#include <linux/mm.h>
DECLARES(reserve_mem_find_by_name);
#endif

#ifdef ASK_KMSG_DUMP_DETAIL /* 6.12 */
#include <linux/kmsg_dump.h>
DECLARES(struct kmsg_dump_detail);
#endif

#ifdef ASK_HRTIMER_SETUP /* 6.13 */
#include <linux/hrtimer.h>
DECLARES(hrtimer_setup);
#endif

#ifdef ASK_EXIT_GROUP_DEAD /* 6.16 */
#include <trace/events/sched.h>
PASSES(sched_process_exit, struct task_struct *, bool);
#endif

#ifdef ASK_VFS_MMAP /* 6.17 */
#include <linux/fs.h>
DECLARES(vfs_mmap);
#endif

#ifdef ASK_PLAIN_PFNS /* 6.17 */
#include <linux/mm.h>
HAS_TYPE(vmf_insert_mixed, vm_fault_t(struct vm_area_struct *, unsigned long, unsigned long));
#endif

#ifdef ASK_SHMEM_VMA_FLAGS /* 7.0 */
#include <linux/shmem_fs.h>
HAS_TYPE(shmem_file_setup, struct file *(const char *, loff_t, vma_flags_t));
#endif

#ifdef ASK_KTIME_GET_SNAPSHOT_ID /* 7.2 */
#include <linux/ktime.h>
HAS_TYPE(ktime_get_snapshot_id, void(clockid_t, struct system_time_snapshot *));
#endif
