/* SPDX-License-Identifier: MIT */
/*
 * Tells which thread fired an event. A program's ids are those of its own namespace, or missing, so
 * a user event is joined to the kernel's thread by way of the CPU that it fired on.
 */
#ifndef WEFT_READ_THREADS_H
#define WEFT_READ_THREADS_H

#include <uapi/arena.h>

#include "tools/read/events.h"
#include "tools/read/memo.h"

#define NR_LATEST 256

/* The kernel thread that starts the others. Nobody tracks it. */
#define KTHREADD_TID 2

/* The kernel gives its first pid namespace this number. */
#define FIRST_PID_NS 0xeffffffcU

/* The bits of prev_state. Those above them only qualify a state, or mean "preempted". */
#define STATE_ASLEEP 0xff
#define STATE_UNINTERRUPTIBLE 0x2
#define STATE_DEAD 0x30

/* The kernel gives a thread's start in ticks of this length, and a life has it rounded up. */
#define SIGHTING_SLACK_NS 10000000

struct thread {
	uint64_t user_key; /* of its own events, or 0 */
	int64_t own_pid; /* as its own events have it, or 0 */
	struct process *process; /* NULL until it has fired an event of its own */
	int64_t last_ns; /* the latest time at which the trace shows that it lived */
	int64_t numbered_ns; /* the same, by the serial numbers of its spans alone */
	uint32_t serial_base, serial_reach; /* those lie in this range; 0 until it has one */
	char name[20];
	bool kernel_named;
	bool is_kernels; /* the kernel's events know it by @tid */
	bool is_placed; /* and it has fired one of its own while they had it on that CPU */
	bool is_new; /* the kernel's events have its fork, and no later change of its name */
	bool is_dead;
	bool has_execed; /* though its process's fate may not say so */
	struct machine *machine;
	int64_t tid; /* the kernel's, if the trace has it; 0 if idle, and -1 if it is not known */
	int64_t pid; /* or 0 */
	int64_t vtid; /* as its own events have it, or 0 */
	uint64_t kernel_key;
	struct thread *namesake; /* the next in a ring of those with the same ids; or NULL */
	int64_t inner_tid; /* in @inner_ns, if the kernel's events put it in a namespace; or 0 */
	uint32_t inner_ns;
	int64_t first_ns; /* of its own events */
	int64_t switched_ns; /* when it last came onto a CPU or left one, or 0 */
	int64_t forked_ns; /* or 0 */
	int64_t returned_ns; /* from its last system call, unless it is in another; or 0 */
	int64_t fired_ns; /* of its own last event, if it is the kernel's */
	int64_t gone_ns; /* no later sign of life is of its program, which an exec has ended; or 0
			  */
};

enum fate {
	FATE_RUNNING,
	FATE_ENDED,
	FATE_EXECED,
	FATE_REPLACED, /* by an exec, or else by a new process with its id */
};

/* One program in one process: an exec ends it, and begins another. */
struct process {
	uint64_t key; /* see event_process() */
	struct machine *machine;
	int64_t pid; /* as its own events have it, or 0 if they do not say */
	GPtrArray *threads;
	int64_t first_ns;
	int64_t doubted_ns, dumped_ns; /* of the first and the last dump that cast doubt on it */
	int64_t alive_ns; /* once it has ended, the latest time at which it is known to have lived
			   */
	int64_t lost_until_ns; /* of its machine's programs, at the time when it ended */
	enum fate fate;
	bool is_born; /* within the trace */
	bool is_doubted; /* a state dump has shown a successor, of which more is yet to be seen */
	bool is_confused; /* a process of another namespace may be firing events with its ids */
	bool is_forked, has_exited;
	bool has_namesakes; /* it stands for several, whose threads only serial numbers tell apart
			     */
	struct process *parent; /* that forked it, if it has not called exec since */
	uint64_t pid_ns; /* or 0 */
	uint64_t started; /* as its start has it, plus 1; or 0 */
	int nr_execs; /* that it has announced, less those that failed */
	int64_t exec_ns; /* of the last announcement */

	/* At the first time, alive.c found when it had last fired an event, and last been seen. */
	int64_t reviewed_ns, last_ns, last_seen_ns;

	void *data; /* the caller's */
};

struct threads {
	/* The caller may set these. */
	void (*thread_ended)(struct thread *thread, void *data);
	void (*process_ended)(struct process *process, void *data); /* after its threads */
	bool (*is_busy)(const struct thread *thread); /* has state that must stay with it */
	void *data;

	const struct events *events;
	size_t thread_bytes;
	GPtrArray *all, *processes; /* none is ever freed */
	GHashTable *by_user_key, *processes_by_key, *lives_by_tid;
	struct memo recent; /* by either kind of key */
	struct thread *latest[NR_LATEST]; /* that fired a user event, by CPU */
	const void *taken_birth; /* the contexts of the event at hand, if it began a process */
	bool lacked_ids; /* some user event could not be given to a thread */
	bool has_confusion; /* of processes */
};

/* Whether the kernel's events about the thread are sure to reach it, and not a double of it. */
static inline bool thread_is_joined(const struct thread *thread)
{
	return thread->is_kernels &&
	       (thread->is_placed || thread->kernel_named || thread->switched_ns ||
		!thread->process || thread->process->pid_ns == FIRST_PID_NS);
}

/* A thread that came with the state dump of a successor is not this process's. */
static inline bool thread_is_of(const struct thread *thread, const struct process *process)
{
	return thread->process == process &&
	       !(process->is_doubted && thread->first_ns >= process->doubted_ns);
}

/* Other events may be those of a namesake. */
static inline int64_t thread_own_last_ns(const struct thread *thread)
{
	return thread->namesake ? thread->numbered_ns : thread->last_ns;
}

/* Each thread is the start of @thread_bytes of zeroed memory, the rest of which is the caller's. */
void threads_init(struct threads *threads, const struct events *events, size_t thread_bytes);

/* Returns the thread that the kernel's @event calls @tid. @name may be NULL. */
struct thread *threads_get(struct threads *threads, const struct event *event, int64_t tid,
			   const char *name);

ALWAYS_INLINE uint32_t serial_offset(const struct thread *thread, uint64_t identity)
{
	return ((uint32_t)identity - thread->serial_base) & WEFT_SPAN_SERIAL_MASK;
}

struct thread *threads_take_any(struct threads *threads, const struct event *event);

/*
 * Most events are from the same thread as the last on their CPU, and tell nothing new of it. Takes
 * such an event, whose type has the usual ids. Returns NULL for any other, and has not taken it.
 */
ALWAYS_INLINE struct thread *threads_take_usual(struct threads *threads, const struct event *event)
{
	const struct event_type *type = event->type;
	struct thread *latest = threads->latest[(unsigned int)event->cpu % NR_LATEST];
	struct weft_context_ids ids;

	memcpy(&ids, event->context, sizeof(ids));
	if (unlikely(!latest || latest->user_key != (type->layout->id_space ^ (uint32_t)ids.tid) ||
		     latest->own_pid != ids.pid ||
		     memcmp(event->context + sizeof(ids), latest->name, COMM_BYTES) != 0))
		return NULL;
	if (type->is_numbered) {
		if (unlikely(serial_offset(latest, event_number(event)) >= latest->serial_reach))
			return NULL;
		latest->numbered_ns = event->time_ns;
	}
	latest->last_ns = event->time_ns;
	return latest;
}

/*
 * Takes each event, and returns the thread that fired it. That is NULL only for the kernel's. After
 * kernel events were lost, what runs on each CPU is unknown until its next switch.
 */
ALWAYS_INLINE struct thread *threads_take(struct threads *threads, const struct event *event)
{
	struct thread *thread =
		event->type->has_usual_ids ? threads_take_usual(threads, event) : NULL;

	return likely(thread) ? thread : threads_take_any(threads, event);
}

/* roster.c */
struct thread *thread_new(struct threads *threads, struct machine *machine, int64_t tid);
void user_key_give(struct threads *threads, struct thread *thread, uint64_t key, int64_t vtid);
void user_key_drop(struct threads *threads, struct thread *thread);

/* namesakes.c: returns the thread that fired an event of a WEFT_SPAN, of all those with the ids of
 * @thread. */
struct thread *namesake_find(struct threads *threads, const struct event *event,
			     struct thread *thread);

/* Calls the hook for a thread's end, and forgets its ids, which another may then have. */
void threads_retire(struct threads *threads, struct thread *thread);

/* Forgets which threads fired the latest events, so that the next ones are looked at closely. */
void threads_forget_recent(struct threads *threads);

/*
 * processes.c: gives @thread, which fired the user event, its process, and returns it. Returns NULL
 * if the event has ended a thread or a process. The thread must then be found again.
 */
struct thread *process_take(struct threads *threads, const struct event *event,
			    struct thread *thread);

/* The kernel has shown that the thread called exec. */
void process_take_exec(struct threads *threads, struct thread *thread);

/* Ends all processes and threads, at the end of the trace. */
void processes_finish(struct threads *threads);

/*
 * execs.c: returns the fate of a process that is about to end. That is @fate, unless the helper or
 * the file of lives tells of an exec. It marks the threads that such an exec has ended.
 */
enum fate process_fate_review(struct threads *threads, struct process *process, enum fate fate);

/* alive.c: returns the lives that have the id @tid, or NULL. */
const GPtrArray *lives_of_id(struct threads *threads, int64_t tid);

/* Returns the latest sighting of the thread, or NULL. */
const struct thread_life *thread_life_find(struct threads *threads, const struct thread *thread);

/* The latest time at which the thread is known to have lived. */
int64_t thread_alive_ns(struct threads *threads, const struct thread *thread);

/* The same for the thread's process. */
int64_t process_alive_ns(struct threads *threads, const struct thread *thread);

/* Whether the thread was seen to live until @now_ns, and no other with its ids was. */
bool thread_lives_alone(struct threads *threads, const struct thread *thread, int64_t now_ns);

/* Since when the thread's process is known to have lived, with all its events recorded. */
int64_t thread_existing_ns(struct threads *threads, const struct thread *thread);

/* Gives the thread the name and the process id that it was last seen with, if those are news. */
void thread_update_by_life(struct threads *threads, struct thread *thread);

#endif
