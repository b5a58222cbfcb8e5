/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/*
 * /dev/weft. A descriptor starts with no role, and takes one for good through WEFT_IOC_ARENA,
 * WEFT_IOC_OPEN_REMOVED, WEFT_IOC_WATCH, WEFT_IOC_CHANNEL or WEFT_IOC_REOPEN. With no role or an
 * arena, it maps the clock page, read-only, at WEFT_CLOCK_OFFSET. Reserved fields and unknown flags
 * must be zero.
 *
 * "Root" is CAP_SYS_ADMIN in the first user namespace.
 */
#ifndef WEFT_UAPI_DEVICE_H
#define WEFT_UAPI_DEVICE_H

#include <linux/ioctl.h>

#include "arena.h"
#include "counter.h"
#include "repack.h"

#define WEFT_DEVICE_PATH "/dev/weft"
#define WEFT_IOC_TYPE 0xb7

/* Takes a fresh pair of the given source, and adds it to the clock page if that is the page's. */
struct weft_clock_sample {
	__u32 source; /* in */
	__u32 reserved;
	struct weft_clock_pair pair; /* out */
};
WEFT_ASSERT_SIZE(struct weft_clock_sample, 24);
#define WEFT_IOC_CLOCK_SAMPLE _IOWR(WEFT_IOC_TYPE, 0x80, struct weft_clock_sample)

/*
 * Arenas. The descriptor then maps the offsets of arena.h; a mapping lies within the base
 * (WEFT_BASE_BYTES, which has its magic and version from the start) or within one zone. A zone may
 * be mapped past what was allocated in it, as a file may past its end. Only a mapping that starts
 * at WEFT_CLOCK_OFFSET, one page long, shows the clock page: one that spans it has zeroes there.
 */
#define WEFT_UID_SELF 0xffffffffU

enum weft_arena_flag {
	WEFT_ARENA_CREATE = 1 << 0,
};

struct weft_arena_request {
	__aligned_u64 instance; /* 0 is the default instance */
	__u32 uid; /* WEFT_UID_SELF; root may name another */
	__u32 flags;
	__u32 version; /* WEFT_ARENA_VERSION */
	__u32 reserved;
};
WEFT_ASSERT_SIZE(struct weft_arena_request, 24);
#define WEFT_IOC_ARENA _IOW(WEFT_IOC_TYPE, 0x81, struct weft_arena_request)

/*
 * A range of a zone, by arena offsets that are multiples of WEFT_GRANULE. Only root may name
 * WEFT_SIDE_SYSTEM's zone. Allocating fails with EDQUOT past the quota. Freed pages read as zeroes.
 */
struct weft_range {
	__aligned_u64 offset;
	__aligned_u64 size_bytes;
};
WEFT_ASSERT_SIZE(struct weft_range, 16);
#define WEFT_IOC_ALLOCATE _IOW(WEFT_IOC_TYPE, 0x82, struct weft_range)
#define WEFT_IOC_FREE _IOW(WEFT_IOC_TYPE, 0x83, struct weft_range)

/* As unlink does for a file: the arena can no longer be found, and goes with its last user. */
#define WEFT_IOC_REMOVE _IO(WEFT_IOC_TYPE, 0x84)

/*
 * Declares that this descriptor of an arena is a daemon's, and reports on the arena. From the first
 * call on, the descriptor and the mappings that it makes do not count as a use.
 */
enum weft_arena_status_flag {
	WEFT_ARENA_REMOVED = 1 << 0,
	WEFT_ARENA_USED = 1 << 1, /* a program has it open, or maps its base */
};

struct weft_arena_status {
	__aligned_u64 inode; /* of the base, as /proc/PID/maps shows it */
	__u32 flags;
	__u32 reserved;
};
WEFT_ASSERT_SIZE(struct weft_arena_status, 16);
#define WEFT_IOC_SERVE _IOR(WEFT_IOC_TYPE, 0xb0, struct weft_arena_status)

/*
 * Opens the instance's next arena that was removed and is still used, or gives ENOENT. Root gets
 * every user's, and anyone else their own.
 */
struct weft_removed_request {
	__aligned_u64 instance;
	__aligned_u64 cursor; /* 0 at first, and then what the last call left here */
	__u32 uid; /* out */
	__u32 version; /* WEFT_ARENA_VERSION */
};
WEFT_ASSERT_SIZE(struct weft_removed_request, 24);
#define WEFT_IOC_OPEN_REMOVED _IOWR(WEFT_IOC_TYPE, 0xb1, struct weft_removed_request)

/*
 * The names of an arena's files in /proc/PID/maps, after a slash. They tell whose the arena is even
 * after rmmod, and no program can make a file of such a name on the kernel's own tmpfs.
 */
#define WEFT_BASE_NAME "weft-base-%u-%llx-%u" /* WEFT_ARENA_VERSION, the instance, the uid */
#define WEFT_ZONE_NAME "weft-zone-%u-%llu" /* the side, and the inode of the base */

/*
 * Watching an instance. read() then gives one __u32 uid for each of its arenas, those that exist
 * and those made later, each once; it never blocks (EAGAIN), and poll() tells when there is more.
 * Root sees every user's, and anyone else their own.
 */
enum weft_watch_flag {
	/* Closing the descriptor removes the arenas that it can see, so a crash leaves none. But
	 * see WEFT_IOC_ANCHOR. */
	WEFT_WATCH_TRANSIENT = 1 << 0,
};

struct weft_watch_request {
	__aligned_u64 instance;
	__u32 flags;
	__u32 reserved;
};
WEFT_ASSERT_SIZE(struct weft_watch_request, 16);
#define WEFT_IOC_WATCH _IOW(WEFT_IOC_TYPE, 0x85, struct weft_watch_request)

/*
 * Kernel channels, for root alone. The channel lives until its descriptor and mappings are gone.
 * It maps read-only: at offset 0 a struct weft_channel_state and then @nr_rings of struct
 * weft_ring_control, in @control_bytes; at control_bytes + N * ring_bytes, the ring of CPU N,
 * unless that is absent. Each ring is a mapping of its own. Its head and tail start equal, a little
 * below 2^32, and its count of records starts at 0. A CPU that comes online has its ring before it
 * runs, and keeps it.
 *
 * poll() is readable while a ring is at least a quarter full, or when writers have entered a
 * block and can enter no other.
 */
struct weft_channel_request {
	__u32 ring_bytes;
	__u32 block_bytes;
	__u32 mode; /* WEFT_MODE_DISCARD or WEFT_MODE_OVERWRITE */
	__u32 clock_source; /* the clock page's, or WEFT_CLOCK_MONOTONIC */
	__u32 flags; /* enum weft_channel_flag */
	__u32 context_mask;
	__u32 nr_rings; /* out */
	__u32 control_bytes; /* out */
};
WEFT_ASSERT_SIZE(struct weft_channel_request, 32);
#define WEFT_IOC_CHANNEL _IOWR(WEFT_IOC_TYPE, 0x86, struct weft_channel_request)

struct weft_tail_request {
	__u32 ring;
	__u32 tail_pos; /* between the present tail and the head */
};
WEFT_ASSERT_SIZE(struct weft_tail_request, 8);
#define WEFT_IOC_SET_TAIL _IOW(WEFT_IOC_TYPE, 0x87, struct weft_tail_request)

/* The ids of kernel records. Each one's fields are the struct named beside it. */
enum weft_kernel_event {
	WEFT_KERNEL_SCHED_SWITCH, /* weft_sched_switch */
	WEFT_KERNEL_SCHED_WAKING, /* weft_sched_wakeup */
	WEFT_KERNEL_SCHED_WAKEUP, /* weft_sched_wakeup */
	WEFT_KERNEL_SCHED_WAKEUP_NEW, /* weft_sched_wakeup */
	WEFT_KERNEL_SCHED_MIGRATE_TASK, /* weft_sched_migrate */
	WEFT_KERNEL_SCHED_PROCESS_FORK, /* weft_sched_fork */
	WEFT_KERNEL_SCHED_PROCESS_EXEC, /* weft_sched_exec, then the file name as a part */
	WEFT_KERNEL_SCHED_PROCESS_EXIT, /* weft_sched_task */
	WEFT_KERNEL_SCHED_PROCESS_FREE, /* weft_sched_task */
	WEFT_KERNEL_SCHED_PROCESS_FORK_NS, /* weft_sched_fork_ns, then a part of __s32 thread ids */
	WEFT_KERNEL_IRQ_HANDLER_ENTRY, /* weft_irq, then the handler's name as a part */
	WEFT_KERNEL_IRQ_HANDLER_EXIT, /* weft_irq */
	WEFT_KERNEL_SOFTIRQ_ENTRY, /* weft_irq */
	WEFT_KERNEL_SOFTIRQ_EXIT, /* weft_irq */
	WEFT_KERNEL_SOFTIRQ_RAISE, /* weft_irq */
	WEFT_KERNEL_NET_DEV_QUEUE, /* weft_packet, then its headers as a part */
	WEFT_KERNEL_NET_RECEIVE, /* the same */
	WEFT_KERNEL_MODULE_INIT_BEGIN, /* only the module's name, as a part */
	WEFT_KERNEL_MODULE_INIT_END, /* weft_module_init, then the name as a part */
	WEFT_NR_KERNEL_EVENTS,

	/* Plus WEFT_MAX_SYSCALLS times enum weft_syscall_set, plus the call's number. */
	WEFT_KERNEL_SYSCALLS = 0x1000, /* weft_syscall_entry or weft_syscall_exit */

	/* From here on, as each tap asks. Usually it adds the id that tracefs gives the event. */
	WEFT_KERNEL_TAPS = 0x10000, /* as the tap's plan makes them */
};

enum weft_syscall_set {
	WEFT_SYSCALL_ENTRY,
	WEFT_SYSCALL_EXIT,
	WEFT_SYSCALL_COMPAT_ENTRY,
	WEFT_SYSCALL_COMPAT_EXIT,
	WEFT_NR_SYSCALL_SETS
};

/* A number that is out of range is recorded as the last one; an exit numbered -1 is left out. */
#define WEFT_MAX_SYSCALLS 1024

/*
 * Replaces what the channel records, by this and the taps that were staged since the last call.
 * When it returns, no probe still acts on the old selection. A probe that this kernel lacks gives
 * ENOENT, and nothing changes.
 */
struct weft_event_selection {
	__aligned_u64 events; /* by enum weft_kernel_event */
	__aligned_u64 syscalls[WEFT_NR_SYSCALL_SETS][WEFT_MAX_SYSCALLS / 64];
};
WEFT_ASSERT_SIZE(struct weft_event_selection, 520);
#define WEFT_IOC_SELECT _IOW(WEFT_IOC_TYPE, 0x88, struct weft_event_selection)

/*
 * The early channel records from the moment that the module is loaded, until a channel succeeds it.
 * This tells a channel when it began, by the channel's own clock. It gives ENOENT if there is
 * none that this channel may succeed.
 */
#define WEFT_IOC_EARLY _IOR(WEFT_IOC_TYPE, 0x95, struct weft_clock_pair)

/*
 * As WEFT_IOC_SELECT, for a channel that has never selected. Its rings first get the early
 * channel's records of the selected events and of modules' inits, and the early channel ends. If
 * the selection has none of the early channel's events, it gives ENOENT and nothing changes.
 *
 * While a ring is more than half full, the call waits for its tail to move, for at most @wait_ms in
 * all. Records that the early channel has overwritten are in the ring's count, and in @nr_earlier.
 */
struct weft_succession {
	struct weft_event_selection selection;
	__u32 wait_ms;
	__u32 reserved;
};
WEFT_ASSERT_SIZE(struct weft_succession, 528);
#define WEFT_IOC_SUCCEED _IOW(WEFT_IOC_TYPE, 0x96, struct weft_succession)

/*
 * Adds a process, by its id in the caller's namespace, to the channel's tracked set. From the first
 * such call, the channel leaves out the system calls of other processes than those and the ones
 * that they fork afterwards, and what taps see those others do. Scheduler events are never
 * narrowed: a wait is explained by the tasks that ran meanwhile.
 */
enum weft_track_flag {
	WEFT_TRACK_REMOVE = 1 << 0,
	WEFT_TRACK_ALL = 1 << 1, /* every process, in place of @pid */
	WEFT_TRACK_ALONE = 1 << 2, /* until a call without it, no new process joins the set */
};

struct weft_track_request {
	__s32 pid;
	__u32 flags;
};
WEFT_ASSERT_SIZE(struct weft_track_request, 8);
#define WEFT_IOC_TRACK _IOW(WEFT_IOC_TYPE, 0x89, struct weft_track_request)

/*
 * The direct probes that fit this kernel: enum weft_kernel_event, and these. In any role. Its
 * number changes whenever an ioctl of channels does, so that a daemon of another release finds out
 * at once, and does without the module's channels.
 */
#define WEFT_PROBE_SYSCALL_ENTRY 62
#define WEFT_PROBE_SYSCALL_EXIT 63
#define WEFT_IOC_PROBES _IOR(WEFT_IOC_TYPE, 0x92, __u64)

/* The instance of ftrace that the module has while a tap needs it. */
#define WEFT_INSTANCE_NAME "weft.ko"

/*
 * Stages a tap: any tracepoint, kprobe or uprobe that tracefs has. A channel holds on to each event
 * that it has tapped, whose id therefore stays the same, and keeps its first plan and flags.
 * ENOENT means that tracefs has no event of that name and id, and EINTR that it is a uprobe
 * which ftrace has enabled. The call returns WEFT_TAP_STARTS if the tap is not recording yet.
 */
#define WEFT_TAP_STARTS 1

enum weft_tap_flag {
	WEFT_TAP_UNTRACKED = 1 << 0, /* the tracked set does not narrow it */
	/* It stands in for a direct probe, and the scalars start with the call's number. */
	WEFT_TAP_SYSCALL_ENTRY = 1 << 1,
	WEFT_TAP_SYSCALL_EXIT = 1 << 2,
	WEFT_TAP_PROBE = 1 << 3, /* the event is a kprobe, a uprobe or the like */
	WEFT_TAP_OWN = 1 << 4, /* the caller defined that probe: other users of perf get EBUSY */
	WEFT_TAP_FAULTS =
		1 << 5, /* the event is WEFT_FAULT_EVENT, and no other may have this flag */
};

/*
 * A page fault of user code, for ports that have no tracepoint for it. The event is not in tracefs,
 * where no event has this id. Its records are made from perf's samples.
 */
#define WEFT_FAULT_EVENT 0

struct weft_fault_record {
	__u16 event;
	__u16 reserved;
	__s32 tid; /* only the daemon's own records have it */
	__aligned_u64 address;
	__aligned_u64 ip;
};
WEFT_ASSERT_SIZE(struct weft_fault_record, 24);

struct weft_tap_request {
	__u32 event;
	__u32 record_id;
	__u32 flags;
	__u32 ip_offset; /* where a probe's record has the first address of its call stack; or 0 */
	struct weft_repack plan;
	char origin[240]; /* "system:event" */
};
WEFT_ASSERT_SIZE(struct weft_tap_request, 384);
#define WEFT_IOC_TAP _IOW(WEFT_IOC_TYPE, 0x8b, struct weft_tap_request)

/*
 * Reviews a tap that is recording, or gives ENOENT.
 *
 * @nr_missed is what kprobe_profile says of the event, or 0. The channel counts as lost what that
 * number has gained since the first review after the tap began to record.
 */
enum weft_review_flag {
	/*
	 * Another tool may have kept firings from the channel since the last review. That takes a
	 * BPF program on the tool's own uprobe, or a change to the module's instance of ftrace.
	 */
	WEFT_REVIEW_HIDDEN = 1 << 0,
	WEFT_REVIEW_AGAIN = 1 << 1, /* a later review may find something */
	WEFT_REVIEW_NEW_CPU = 1 << 2, /* since the last review, a CPU has run without the event */
};

struct weft_review_request {
	__u32 event;
	__u32 flags; /* out */
	__aligned_u64 nr_missed;
};
WEFT_ASSERT_SIZE(struct weft_review_request, 16);
#define WEFT_IOC_REVIEW _IOWR(WEFT_IOC_TYPE, 0x93, struct weft_review_request)

/*
 * While a channel follows kernel modules, each that brings trace events waits before its init
 * function, and weft.ko sends a uevent. The wait ends when the channel has been through both steps
 * again, when it has no descriptor, or after WEFT_FOLLOW_WAIT_MS.
 */
#define WEFT_FOLLOW_WAIT_MS 3000

enum weft_follow_step {
	WEFT_FOLLOW_BEGIN, /* the caller is about to read which events tracefs has */
	WEFT_FOLLOW_END, /* it has selected among those */
	WEFT_FOLLOW_STOP,
};

struct weft_follow_request {
	__u32 step;
	__u32 nr_failed; /* out: modules that failed to load, and took tapped events with them */
	__aligned_u64 late_ns; /* out: CLOCK_MONOTONIC when a module went on without it; or 0 */
};
WEFT_ASSERT_SIZE(struct weft_follow_request, 16);
#define WEFT_IOC_FOLLOW _IOWR(WEFT_IOC_TYPE, 0x94, struct weft_follow_request)

/*
 * Says which arguments of a system call point to strings. From then on its entry has a part for
 * each, of at most WEFT_MAX_STRING_BYTES: "(null)" for NULL, and "(fault)" if it is not in memory.
 */
struct weft_strings_request {
	__u32 id; /* of the entry's records */
	__u32 arguments; /* a bit for each of the six */
};
WEFT_ASSERT_SIZE(struct weft_strings_request, 8);
#define WEFT_IOC_STRINGS _IOW(WEFT_IOC_TYPE, 0x8c, struct weft_strings_request)
#define WEFT_MAX_STRING_BYTES 4095

/*
 * A channel that is kept goes on recording with no descriptor, until its key is dropped or the
 * module is removed. Keeping gives EEXIST if the key is taken or the channel has one. Dropping
 * works in any role. Reopening gives ENOENT, or EBUSY while the channel's last descriptor is still
 * there.
 */
struct weft_reopen_request {
	__aligned_u64 key;
	struct weft_channel_request channel; /* out */
};
WEFT_ASSERT_SIZE(struct weft_reopen_request, 40);
#define WEFT_IOC_KEEP _IOW(WEFT_IOC_TYPE, 0x8d, __u64)
#define WEFT_IOC_REOPEN _IOWR(WEFT_IOC_TYPE, 0x8e, struct weft_reopen_request)
#define WEFT_IOC_DROP _IOW(WEFT_IOC_TYPE, 0x8f, __u64)

/*
 * Ties a transient watch, or a kept channel, to the folder in which the daemon keeps its state.
 * Once the descriptor is closed, the watch's arenas or the channel stay only for as long as that
 * folder exists. A later call replaces the folder. A folder that is on neither a tmpfs nor a ramfs
 * ties nothing: a watch gets EOPNOTSUPP, and a channel takes only the flags.
 */
enum weft_anchor_flag {
	/* A channel stops recording once it has had no descriptor for WEFT_PAUSE_AFTER_MS. */
	WEFT_ANCHOR_PAUSES = 1 << 0,
};

#define WEFT_PAUSE_AFTER_MS 1000

struct weft_anchor_request {
	__s32 folder_fd;
	__u32 flags;
	__aligned_u64
		paused_ns; /* out: CLOCK_MONOTONIC, if it has stopped so since WEFT_IOC_SELECT */
};
WEFT_ASSERT_SIZE(struct weft_anchor_request, 16);
#define WEFT_IOC_ANCHOR _IOWR(WEFT_IOC_TYPE, 0xc0, struct weft_anchor_request)

/*
 * Gives a channel the counters of its context mask, once, on the CPUs that are online. It fails
 * with EEXIST if it has them, with EBUSY if one of those CPUs has no room, and with
 * ENOSYS on a kernel without CONFIG_PERF_EVENTS.
 */
#define WEFT_IOC_COUNTERS _IOW(WEFT_IOC_TYPE, 0xa0, struct weft_counter_set)

/* Priorities are the kernel's less 100, and ids are those of the first namespace, as in LTTng. */
struct weft_sched_switch {
	char prev_comm[WEFT_PROCNAME_BYTES];
	__s32 prev_tid;
	__s32 prev_prio;
	__s64 prev_state;
	char next_comm[WEFT_PROCNAME_BYTES];
	__s32 next_tid;
	__s32 next_prio;
};
WEFT_ASSERT_SIZE(struct weft_sched_switch, 56);

struct weft_sched_task {
	char comm[WEFT_PROCNAME_BYTES];
	__s32 tid;
	__s32 prio;
};
WEFT_ASSERT_SIZE(struct weft_sched_task, 24);

struct weft_sched_wakeup {
	struct weft_sched_task task;
	__s32 target_cpu;
	__u32 reserved;
};
WEFT_ASSERT_SIZE(struct weft_sched_wakeup, 32);

struct weft_sched_migrate {
	struct weft_sched_task task;
	__s32 orig_cpu;
	__s32 dest_cpu;
};
WEFT_ASSERT_SIZE(struct weft_sched_migrate, 32);

struct weft_sched_fork {
	char parent_comm[WEFT_PROCNAME_BYTES];
	__s32 parent_tid;
	__s32 parent_pid;
	char child_comm[WEFT_PROCNAME_BYTES];
	__s32 child_tid;
	__s32 child_pid;
};
WEFT_ASSERT_SIZE(struct weft_sched_fork, 48);

/* With the inodes of their pid namespaces. The part has the child's id in each, outermost first. */
struct weft_sched_fork_ns {
	struct weft_sched_fork fork;
	__u32 parent_ns;
	__u32 child_ns;
};
WEFT_ASSERT_SIZE(struct weft_sched_fork_ns, 56);

struct weft_irq {
	__s32 number; /* or a softirq's vector */
	__s32 result; /* of a handler that has run */
};
WEFT_ASSERT_SIZE(struct weft_irq, 8);

struct weft_packet {
	__aligned_u64 address;
	__u32 length;
	char device[16];
	__u32 digest; /* tells packets with the same headers apart, alike at both ends; or 0 */
};
WEFT_ASSERT_SIZE(struct weft_packet, 32);

/*
 * A packet's headers are a byte that names the network's. If that is known, the source and the
 * destination address follow, and a byte that names the transport's. If that is known too, its
 * start follows as it is on the wire: the ports, and for TCP all up to the flags.
 */
enum weft_header_kind {
	WEFT_HEADER_UNKNOWN,
	WEFT_HEADER_IPV4 = 1,
	WEFT_HEADER_IPV6 = 2,
	WEFT_HEADER_TCP = 1,
	WEFT_HEADER_UDP = 2,
};

struct weft_sched_exec {
	__s32 tid;
	__s32 old_tid;
};
WEFT_ASSERT_SIZE(struct weft_sched_exec, 8);

struct weft_module_init {
	__s32 result;
	__u32 reserved;
};
WEFT_ASSERT_SIZE(struct weft_module_init, 8);

struct weft_syscall_entry {
	__u64 args[6];
};
WEFT_ASSERT_SIZE(struct weft_syscall_entry, 48);

struct weft_syscall_exit {
	__s64 ret;
};
WEFT_ASSERT_SIZE(struct weft_syscall_exit, 8);

#endif
