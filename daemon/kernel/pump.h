/* SPDX-License-Identifier: MIT */
/*
 * With no module, a thread called the pump moves the kernel's records into the daemon's own rings,
 * in the form that the module would have written. Each CPU has a feed of records from each tracefs
 * instance, and one from perf for uprobes. The pump takes the feeds' records in order of time, so
 * that it knows each thread's process and name at the time of each record.
 */
#ifndef WEFTD_KERNEL_PUMP_H
#define WEFTD_KERNEL_PUMP_H

#include <string.h>

#include "daemon/base/gaps.h"
#include "daemon/kernel/instance.h"
#include "daemon/kernel/source.h"
#include "daemon/kernel/task.h"

/* Events whose records the pump reads field by field. */
enum helper {
	/* These are in the channel's lane. Its events are made from them. */
	HELPER_SYS_ENTER,
	HELPER_SYS_EXIT,
	HELPER_FORK,
	HELPER_STACK,
	/* These tell the pump about threads. */
	HELPER_NEW_TASK,
	HELPER_EXIT,
	HELPER_RENAME,
	HELPER_EXEC,
	HELPER_NATIVE_EXEC,
	HELPER_NATIVE_EXEC_AT,
	HELPER_SWITCH,
	HELPER_UNSHARE,
	HELPER_SETNS,
	NR_HELPERS
};

/* What comes from perf, in the words of a gap. x86 has a tracepoint for page faults. */
#if defined(__x86_64__) || defined(__i386__)
#define PERF_SUBJECT "the uprobes of "
#else
#define PERF_SUBJECT "the uprobes and page faults of "
#endif

#define FEED_UPROBES NR_LANES
#define NR_FEEDS (NR_LANES + 1)

/* What outlives the daemon, so that the next one can go on where the pump was. */
struct pump_progress {
	struct weft_channel_state state;
	struct weft_event_selection selection;
	uint64_t settled_ns; /* the pump has moved every record up to this time */
	uint64_t settled_ticks;
	uint64_t counted_ns; /* the settled time when the kernel's counts were last read */
	uint64_t missing_ns; /* the beginning of a killed daemon's gap that has yet to end, or 0 */
	uint64_t nr_kprobe_misses; /* of the enabled kprobes, when they were last counted */
	bool all_are_missing; /* from that gap, and not just the uprobes */
	bool is_remade; /* the instance is a new one, and the rest of this is about the old one */
	bool is_partial; /* some ring is not in the file */
	bool has_uprobes;
	bool has_lists; /* the kernel records only the threads on its lists */
	bool narrowed; /* this and the next three are a copy of the tracker in force */
	bool alone;
	uint32_t nr_pids;
	uint32_t pids[MAX_TRACKED];

	struct cpu_progress {
		struct weft_ring_control control;
		struct lane_progress {
			uint64_t mark; /* see pump-lane.c */
			uint64_t nr_read; /* records that the kernel has handed over */
			uint64_t nr_dropped; /* by the kernel, when we last looked */
		} lanes[NR_LANES];
	} __attribute__((aligned(64))) cpus[];
};

struct feed {
	struct pump_cpu *cpu;
	unsigned int kind; /* a lane, or FEED_UPROBES */
	const char *raw; /* the next record, or NULL */
	uint32_t size_bytes;
	unsigned long long ticks;

	int fd; /* of trace_pipe_raw, or of perf's ring; -1 until it is needed */
	void *memory; /* the page that is being read, or perf's ring */
	struct kbuffer *reader;
	uint32_t index; /* of the next record within the page */
	uint64_t nr_pages; /* read since the kernel's counts were */
};

struct pump_cpu {
	unsigned int number;
	struct feed feeds[NR_FEEDS];
	struct cpu_progress *progress;
	struct weft_ring_control *control;
	uint8_t *data; /* NULL until the CPU has been online */
	uint32_t head_pos;
	uint32_t nr_records;
	bool stalled; /* the pump has waited in vain for the tail to leave the next position */
	uint32_t stalled_tail_pos;
	uint64_t hole_end_ticks; /* one feed has lost its records before this time */

	/* These are about uprobes. */
	uint64_t nr_past_hits; /* of the perf events that are closed */
	uint64_t nr_hits_taken;
	uint64_t nr_hits_reported_lost;
	uint64_t nr_hits_lost;
	uint64_t watched_ns; /* no hit before this time can have passed unseen */
	char *sample; /* a copy of the next one */
};

/* What to do with the records of one of the kernel's ids. */
struct route {
	const struct kernel_format *format; /* NULL unless the channel wants these records */
	uint8_t helper; /* an enum helper plus one, or 0 for none */
};

enum standing {
	STANDING_UNKNOWN,
	STANDING_TRACKED,
	STANDING_UNTRACKED, /* but still on the kernel's lists */
};

struct pump_task {
	struct kernel_task is;
	struct pump_task *next;
	enum standing standing;
	pid_t root; /* the process by way of which it is tracked, or 0 */
	uint8_t exits; /* a bit for each lane that has shown its exit */
	uint64_t known_ticks; /* if it is not followed: when these facts were last true */
	bool is_followed; /* the pump will see it exit, and keeps it until then */
	bool is_newborn; /* it was made while the kernel's lists were being changed */
	bool compat;
	bool was_compat; /* before its last exec */
	bool after_exec;
};

struct pump {
	struct kernel_buffer kernel;
	struct instance instance;
	struct pump_progress *progress;
	int progress_fd; /* or -1 if nothing outlives the daemon */
	uint64_t lane_bytes[NR_LANES]; /* of the kernel's buffer, for each CPU */
	uint32_t bell; /* a futex that drain threads sleep on */
	bool stopping;
	bool is_held; /* it is not to move records yet */

	pthread_mutex_t lock; /* guards what follows, and the progress */
	struct pump_cpu *cpus;
	struct feed **due; /* has room for every feed */
	struct route routes[UINT16_MAX + 1];
	struct kernel_format *helpers[NR_HELPERS];
	struct cds_list_head uprobes;
	struct tracker pids;
	struct pump_task **tasks;
	bool has_hardware_lane; /* and that is set up */
	bool lists_are_changing;
	bool was_emptied; /* a lane was, and the gap has yet to be stored */
	uint8_t nr_strings[WEFT_NR_SYSCALL_SETS * WEFT_MAX_SYSCALLS];
	unsigned int header_bytes; /* of a record, with the contexts of a fixed size */
	unsigned int long_bytes;
	bool proc_has_tids; /* false in a container, where /proc numbers threads differently */
	char *scratch;
};

#define PUMP_MAX_FRAMES 32

struct raw_event {
	const struct feed *feed;
	const char *raw;
	uint32_t size_bytes;
	uint64_t ticks;
	uint64_t nr_frames;
	uint64_t frames[PUMP_MAX_FRAMES];
};

#define for_each_pump_cpu(cpu, pump)              \
	for (struct pump_cpu *cpu = (pump)->cpus; \
	     cpu && cpu < (pump)->cpus + (pump)->kernel.buffer.nr_rings; cpu++)

/* The caller of each function holds the lock, unless the function's comment says otherwise. */

/* Moves all that the kernel has recorded up to now. */
void pump_round(struct pump *pump, bool count_losses);

/* The same, and the body of the pump's thread. These two take the lock. */
void pump_catch_up(struct pump *pump);
void *pump_run(void *pump);

/* Stores a gap from @begin_ns until now. @what goes before the name of the channel. */
static inline void pump_gap(const struct pump *pump, enum gap_cause cause, uint64_t begin_ns,
			    const char *what)
{
	const struct channel_config *config = pump->kernel.buffer.config;

	gap_note(config->notes,
		 &(struct gap){ .cause = cause,
				.domain = DOMAIN_KERNEL,
				.begin_ns = begin_ns,
				.end_ns = clock_now_ns() },
		 "%schannel \"%s\"", what, config->name);
}

/* pump-memory.c: the progress and the rings, in a file of the state folder where there is room. */

/* Needs the control lock instead. Fails only if it is to @inherit the file, and cannot. */
int pump_memory_open(struct pump *pump, bool inherit);
void pump_memory_close(struct pump *pump);

/* Maps the CPU's ring, and the pages of its lanes. */
void pump_memory_equip(struct pump *pump, struct pump_cpu *cpu);

/* pump-lane.c: the feeds from tracefs. */

/* Opens those that the CPU lacks, at the record where the last daemon was killed if there was one.
 */
void pump_lanes_open(struct pump *pump, struct pump_cpu *cpu);
void pump_lanes_close(struct pump_cpu *cpu);

/* Before they are opened: drops the pages and the counts of an instance that has gone. */
void pump_lanes_forget(struct pump_cpu *cpu);

void pump_lane_advance(struct feed *feed);
void pump_lane_take(struct pump *pump, struct feed *feed);

/* Reads the kernel's counts of a lane. Returns how many more records it has dropped. */
uint64_t pump_lane_count(struct pump *pump, struct feed *feed, bool *was_emptied);

/* Sees to it that pump_lane_count() will notice if the kernel empties the channel's lane. */
void pump_lane_watch(struct pump *pump);

/* pump-uprobe.c: the feed from perf. WEFT_FAULT_EVENT counts as one more uprobe. */

/* Plants a uprobe that is defined in tracefs, if need be. Returns a negative errno. */
int pump_uprobe_plant(struct pump *pump, const struct kernel_format *format);

/* Stops the uprobes that are not wanted, and moves them to @stopped. */
void pump_uprobes_stop(struct pump *pump, struct cds_list_head *stopped);

/* Takes those out of all processes. The kernel is slow at it, so it does not need the lock. */
void pump_uprobes_remove(const struct pump *pump, struct cds_list_head *stopped);

void pump_uprobes_count(struct pump *pump, struct pump_cpu *cpu);

/* Counts each CPU's lost hits, and gives the uprobes to CPUs that have come online. */
void pump_uprobes_check(struct pump *pump);
void pump_uprobes_close(const struct pump *pump, struct pump_cpu *cpu);
void pump_uprobe_advance(struct pump *pump, struct feed *feed);
void pump_uprobe_take(struct pump *pump, struct feed *feed);

/* pump-ring.c */

/* Puts a record's header at the head of a ring, or counts a loss and returns NULL. */
struct weft_record *pump_write_begin(struct pump *pump, struct pump_cpu *cpu, uint32_t size_bytes);
void pump_write_commit(struct pump_cpu *cpu, const struct weft_record *record);

/* convert.c */

void pump_convert(struct pump *pump, const struct raw_event *event);

/* pump-task.c: what the pump knows of threads. */

/* The first may return NULL. The others may reuse the memory of a thread that is not followed. */
struct pump_task *pump_task_find(const struct pump *pump, pid_t tid);
struct pump_task *pump_task_get(struct pump *pump, pid_t tid);
struct pump_task *pump_task_put(struct pump *pump, const struct pump_task *task);

/* Reads a thread's details from /proc again, and follows it. Returns NULL if it has gone. */
struct pump_task *pump_task_load(struct pump *pump, pid_t tid);

/* Returns false, and leaves the details unknown, if the thread has gone. */
bool pump_task_look_up(const struct pump *pump, pid_t tid, struct kernel_task *task);

/* Finds which table of system calls a task uses, by @program if that is not NULL. */
void pump_task_find_abi(const struct pump *pump, struct pump_task *task, const char *program);

/* Returns the task after @task, or the first if that is NULL. */
struct pump_task *pump_task_next(const struct pump *pump, const struct pump_task *task);
void pump_tasks_free(struct pump *pump);

#define for_each_pump_task(task, pump) \
	for (struct pump_task *task = NULL; (task = pump_task_next(pump, task));)

/* pump-lists.c and pump-track.c: the kernel's lists of tracked threads. */

/* Reads all threads again, after a time in which the pump did not see them come and go. */
void pump_tasks_reload(struct pump *pump);

/* Makes the kernel record the processes of @pids. It takes the lock. Returns a negative errno. */
int pump_track(struct pump *pump, const struct tracker *pids, bool recording);

/* Reads a value of the kernel's type long. */
static inline int64_t pump_long(const struct pump *pump, const char *at)
{
	int64_t wide = 0;

	memcpy(&wide, at, sizeof(int32_t));
	if (pump->long_bytes == sizeof(int32_t))
		return (int32_t)wide;
	memcpy(&wide, at, sizeof(wide));
	return wide;
}

#endif
