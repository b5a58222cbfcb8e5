/* SPDX-License-Identifier: MIT */
/*
 * One pass over a trace. Each part takes the events that concern it, and at the end adds its tables
 * to the report: a JSON document, from which the text, the page and a comparison are all made.
 */
#ifndef WEFT_REPORT_ANALYSIS_H
#define WEFT_REPORT_ANALYSIS_H

#include "daemon/base/wire.h"
#include "tools/code/code.h"
#include "tools/report/call-tree.h"
#include "tools/report/histogram.h"
#include "tools/report/history.h"
#include "tools/system/system.h"

/* Past this many live blocks of memory, further ones are only counted. */
#define MAX_BLOCKS 5000000

struct report_options {
	unsigned int nr_rows; /* shown of each table, and so the spans that are explained */
	unsigned int nr_slowest; /* to explain of each span; 0 for the default */
	json_t *pids; /* the processes to report on; or NULL for all */
	json_t *deadlines; /* from deadline_add(); or NULL */
	bool has_charts, has_all_paths;
};

enum task_state {
	TASK_UNKNOWN,
	TASK_RUNNING,
	TASK_PREEMPTED,
	TASK_WOKEN,
	TASK_BLOCKED,
};

/* What is kept for a process. */
struct holdings {
	GHashTable *blocks; /* of memory, by address; or NULL */
	GHashTable *sharings; /* which addresses are locks in shared memory; or NULL */
	GQueue taken; /* the private locks that it holds, and those that it used since its last fork
		       */
};

struct holder {
	struct task *task;
	const struct process *process;
	uint64_t site;
};

struct lock_wait {
	struct lock *lock; /* NULL if there is no wait */
	bool shared, contended, is_timed;
	int64_t begin_ns, stretch_begin_ns;
	int64_t longest_stretch_ns; /* under one holder */
	struct holder longest_holder;
	GList link;
};

/* The latest one of a thread that has ended. */
struct sleep {
	int64_t begin_ns, end_ns;
	int64_t first_ns; /* when the wait began that it is a part of */
	const struct stack *stack; /* or NULL */
	bool needs_result; /* an interrupt ended it, and its call has yet to return */
	bool was_in_vain; /* a time-out or a signal ended it */
};

struct task {
	struct span_thread base;
	bool traced; /* it has fired user events or made recorded system calls */
	bool is_live; /* and one of those was a user event that is not part of a state dump */
	int64_t traced_ns; /* since when */
	enum task_state state;
	int64_t since_ns; /* its history reaches this far */
	int cpu;
	GList queue_link; /* its data is NULL unless it is in its CPU's queue */
	bool uninterruptible;
	uint8_t priority;
	bool is_observed; /* the observer tells of its switches */
	bool is_superseded; /* its program has ended, and another task goes on with its thread */
	bool was_runnable; /* when it was found, and no event has said since whether it had a CPU */
	bool is_summed; /* among the lives */
	int64_t found_ns; /* when it was found asleep, until it enters or leaves a call; or 0 */
	struct cause waker;
	struct sleep sleep;
	int64_t woken_ns;
	bool has_woken_ns;
	const char *syscall;
	int64_t syscall_ns;
	bool in_condition;
	uint64_t condition_mutex; /* the address of the mutex that it then needs to return */
	int64_t condition_ns;
	bool next_is_timed; /* its next request for a lock */
	struct lock_wait wait;
	uint64_t nr_held; /* locks, or more if some unlocks are missing */
	struct stuck *stuck; /* if its last wait never ended */
	bool was_sought; /* among the lives, for its process id */
	bool is_tracked; /* a state dump or a fork has named it */
	bool was_interrupted; /* the trace has an interrupt that landed on it */
	struct stall stall;
	uint64_t nr_faults;
	int64_t fault_ns;
	struct history history;
	struct code_log *code; /* NULL until it has a stack */
	struct period long_wait; /* the recent one for another thread that matters most */
	struct task *long_waker; /* which ended that; or NULL */
	unsigned int nr_debtors; /* the living tasks that have it as theirs */
	struct past_spans *past_spans; /* or NULL */
	size_t remains_bytes; /* of its history and those spans, once it is dead */
	struct histogram wake_latency;
	bool is_known[2]; /* see task_note_known() */
	struct task *next_known[2];
};

struct cpu {
	bool covered; /* the kernel's trace has begun */
	struct task *current;
	const struct thread *earlier; /* ran before it, with switches between that were left out */
	GQueue queue; /* of the traced tasks that wait for it, and a few others */
	unsigned int depth;
	GPtrArray *interrupts; /* the names of the first @depth, the outermost first */
	const char *taker; /* the one of those that has the CPU; or NULL if that is not known */
	struct speed speed;
};

/* What is kept for a machine. */
struct processors {
	int count;
	bool has_dump, dump_is_whole; /* the second says that the state dump has every thread */
	bool lacks_switches; /* a switch has taken a task off a CPU that none had put there */
	bool is_lttngs; /* its switches are from LTTng, which records those of all threads */
	bool has_ended; /* programs went on after the kernel's trace */
	int64_t stray_fault_ns; /* of the latest page fault whose thread is not known */
	struct ending *ending; /* of tools/ending; or NULL */
	struct task *known[2];
	GHashTable *superseded; /* tasks, by the keys that their events had; or NULL */
	struct system *system; /* NULL until the kernel has had an event */
	struct cpu cpus[MAX_CPUS];
};

/* What the histories must keep, so that a wait of one thread can be followed into another. */
struct retention {
	GPtrArray *tasks; /* those that are traced, and may yet wait */
	int64_t from_ns; /* no open span began earlier */
	GArray *edges; /* the times at which the waits that matter most began and ended */
	int64_t credit; /* when this many more segments have been added, those are found again */
	GQueue dead; /* the tasks that still have a history, the earliest first */
	size_t dead_bytes;
};

struct analysis {
	struct report_options options;
	struct events events;
	struct threads threads;
	struct maps maps;
	struct spans spans;
	struct call_tree tree;
	struct code *code; /* NULL unless the trace has stacks */
	GHashTable *syscalls, *locks, *losses;
	json_t *gaps;
	struct retention retention;
	GHashTable *citations; /* of the spans that are still open, by span; or NULL */
	GHashTable *crews; /* of alike threads, in a trace with no spans; or NULL */
	GHashTable *watches; /* of tools/deadline, by label; or NULL */
	json_t *endings; /* the rows, from the last event until the report has them */
	bool is_finishing; /* all events have been taken */
	guint locks_room;
	const char *forked_lock, *orphaned_lock; /* that nothing can release; or NULL */
	bool has_live_event; /* an event was seen that is not part of a state dump */
	int64_t first_live_ns;
	uint64_t nr_blocks; /* of memory, that are being followed */
	uint64_t nr_untracked_blocks;
	bool lacked_time, lacked_waker, lacked_lock_site, lacked_block_site, lacked_pid, has_chosen;
	bool lacked_request; /* an interrupt has ended a wait that may have been for a disk */
	bool lacked_watch; /* a chain of waits has led to a thread whose time is not recorded */
	json_t *report;
};

/* Returns the report, or NULL. Adds to @readings the struct events, which may have met damage. */
json_t *analysis_run(const char *folder, const struct report_options *options, GPtrArray *readings,
		     struct error *error);

static inline struct task *task_of(struct thread *thread)
{
	return (struct task *)thread;
}

/* LTTng takes this from the kernel's priorities. */
#define PRIORITY_BASE 100
#define NR_PRIORITIES 140

/* Converts an event's priority. A task with a deadline has the kernel's -1. */
ALWAYS_INLINE uint8_t priority_from(int64_t priority)
{
	return priority >= -1 - PRIORITY_BASE && priority < NR_PRIORITIES - PRIORITY_BASE ?
		       (uint8_t)(priority + PRIORITY_BASE + PRIORITY_OFFSET) :
		       0;
}

ALWAYS_INLINE uint8_t priority_of(const struct event *event, int slot)
{
	return priority_from(
		slot_integer(&event->type->slots[slot], event->payload, NR_PRIORITIES));
}

/* A task has a history only if its tid is known, and is not that of an idle thread. */
static inline bool task_is_followed(const struct task *task)
{
	return task && task->base.thread.tid > 0;
}

static inline struct processors *processors_of(const struct machine *machine)
{
	if (unlikely(!machine->data))
		((struct machine *)machine)->data = g_new0(struct processors, 1);
	return machine->data;
}

static inline struct cpu *cpu_of(const struct machine *machine, int number)
{
	return &processors_of(machine)->cpus[number];
}

/* Whether the trace can show that one thread waited for another. */
static inline bool analysis_has_waits(const struct analysis *analysis)
{
	const bool *has = analysis->events.declared_meanings;

	return has[MEANING_WAKING] || has[MEANING_LOCK_REQUEST];
}

static inline bool analysis_has_stacks(const struct analysis *analysis)
{
	const bool *has = analysis->events.declared_meanings;

	return has[MEANING_STACK_RUNNING] || has[MEANING_STACK_LEAVING] ||
	       has[MEANING_STACK_WAITING];
}

/* Lists the task among those of which the next loss, in that domain, has something to forget. */
static inline void task_note_known(struct task *task, bool kernel)
{
	struct task **first;

	if (likely(task->is_known[kernel]))
		return;
	first = &processors_of(task->base.thread.machine)->known[kernel];
	task->is_known[kernel] = true;
	task->next_known[kernel] = *first;
	*first = task;
}

/* Takes a task off that list. Returns NULL if it is empty. */
static inline struct task *known_task_take(const struct machine *machine, bool kernel)
{
	struct task **first = &processors_of(machine)->known[kernel], *task = *first;

	if (task) {
		*first = task->next_known[kernel];
		task->is_known[kernel] = false;
	}
	return task;
}

static inline struct holdings *holdings_of(const struct process *process)
{
	if (!process->data)
		((struct process *)process)->data = g_new0(struct holdings, 1);
	return process->data;
}

/* task.c: whether --pid names the task's process. */
bool task_has_chosen_pid(struct analysis *analysis, struct task *task);

ALWAYS_INLINE bool task_is_chosen(struct analysis *analysis, struct task *task)
{
	return likely(!analysis->options.pids) || task_has_chosen_pid(analysis, task);
}

/* task.c: extends the task's history to @now_ns. Call it before changing what the task waits for.
 */
void task_advance(struct analysis *analysis, struct task *task, int64_t now_ns);

/* Extends the task's history to @now_ns with @cause, whatever the task's state is. */
void task_add_segment(struct analysis *analysis, struct task *task, int64_t now_ns,
		      struct cause cause);

/* Returns the segment that task_advance() would add. */
struct segment task_foresee(struct analysis *analysis, struct task *task, int64_t now_ns);

/* The time until which the task is known to have lived, and to have kept its present state. */
int64_t task_known_ns(struct analysis *analysis, struct task *task);

/* Without the module, a trace has no switch from one untracked task to another. */
bool task_may_hide_others(const struct task *current);

/* Whether the trace has all the switches of the task, so that its history can be believed. */
static inline bool task_is_watched(const struct task *task)
{
	const struct processors *processors = processors_of(task->base.thread.machine);

	return task->traced || task->is_tracked || processors->dump_is_whole ||
	       processors->is_lttngs;
}

/* Sets the task's state. The new state also applies to the time since task_advance(). */
void task_place(struct task *task, enum task_state state, int cpu);

/* The task has a new state from @now_ns on. */
void task_change(struct analysis *analysis, struct task *task, enum task_state state, int cpu,
		 int64_t now_ns);

/* Takes the state in which the observer found the task. */
void task_take_found(struct analysis *analysis, struct task *task, const struct event *event);

/* Forgets the task's state, after an event has shown that some of its events are missing. */
static inline void task_doubt(struct task *task)
{
	task_place(task, TASK_UNKNOWN, 0);
}

static inline bool task_runs_on(const struct task *task, int cpu)
{
	return task->state == TASK_RUNNING && task->cpu == cpu;
}

/* retention.c: marks the task as traced. */
void retention_admit(struct analysis *analysis, struct task *task);

/* The task has waited for @other, which may be NULL. */
void retention_note_wait(const struct analysis *analysis, struct task *task, struct task *other,
			 struct period wait);
void retention_shrink(struct analysis *analysis, struct task *task);

/* The task has died. Its history is freed after those of many others. */
void retention_bury(struct analysis *analysis, struct task *task);

/* rows.c: returns the name and ids of @thread for a row, or JSON's null if they are unknown. */
json_t *thread_describe(const struct thread *thread);

/* Adds @count to the member of @row, which starts as 0. */
void count_add(json_t *row, const char *key, uint64_t count);

/* Adds @rows to the report, those with the most of @order first. */
void report_add_rows(struct analysis *analysis, const char *key, json_t *rows, const char *order);

/* sched.c: the state of each thread. @task fired the event, and may be NULL for the kernel's. */
void sched_take(struct analysis *analysis, const struct event *event, struct task *task);

/* Forgets all that the kernel's events have said of the machine, as of @now_ns. */
void sched_forget(struct analysis *analysis, const struct machine *machine, int64_t now_ns);

/* Returns the name of the interrupt that the event enters. */
const char *interrupt_name(const struct event *event);

/* The task has left its CPU for good. */
void sched_take_death(struct analysis *analysis, struct task *task);
void sched_note_tracked(struct analysis *analysis, const struct event *event);
void sched_report(struct analysis *analysis);

/* Returns what is known of the system around the machine's programs. */
struct system *sched_system_new(struct analysis *analysis, const struct machine *machine);

static inline struct system *system_of(struct analysis *analysis, const struct machine *machine)
{
	struct system *system = processors_of(machine)->system;

	return likely(system) ? system : sched_system_new(analysis, machine);
}

/* syscalls.c: these are the details of a cause. */
extern const char waker_timer[], waker_interrupt[];

/* The blocked task is woken. Call it before the task's state changes. */
void sleeps_take_wake(struct analysis *analysis, struct task *task, int64_t now_ns);

/* observed.c: takes the observer's word on a thread, and a program's event that may tell more. */
void observed_take(struct analysis *analysis, const struct event *event, struct task *task);

/* The task has ended, or only its program has. */
void observed_end_thread(struct analysis *analysis, struct task *task);

/* stacks.c: takes an event for which meaning_is_of_stacks() holds. */
void stacks_take(struct analysis *analysis, const struct event *event, struct task *task);

/* Takes each finished span, in a trace with stacks. */
void stacks_count_span(struct analysis *analysis, const struct span *span, struct task *task);
void stacks_report(struct analysis *analysis);

/* cause-code.c: these follow history_add(), if the task has stacks, and history_name_call(). */
void stacks_settle(const struct task *task, const struct segment *segment);
void stacks_name_call(const struct task *task, int64_t begin_ns, const char *call);

/* Gives the task's stacks from @begin_ns on that had one cause another. */
void stacks_rename(const struct task *task, int64_t begin_ns, const struct cause *cause,
		   const struct cause *new_cause);

/* Returns the task's stacks in @periods, or NULL. @rest is from task_foresee(), or NULL. */
struct code_excerpt *stacks_gather(const struct task *task, const GArray *periods,
				   const struct segment *rest);

/* Returns the function that has most of the sleeps in that call or lock, or NULL. The caller frees
 * it. */
char *stacks_sleep_place(const struct task *task, struct period period, const GArray *sums,
			 const struct cause *sleep);

/* Adds "code" to what window_explain() has made of @segments. @excerpt may be NULL. */
void stacks_explain(struct code_excerpt *excerpt, const GArray *segments, int64_t begin_ns,
		    json_t *row);

/* syscalls.c */
void syscalls_take(struct analysis *analysis, const struct event *event, struct task *task);
void syscalls_report(struct analysis *analysis);

/* locks.c */
void locks_take(struct analysis *analysis, const struct event *event, struct task *task);
void locks_forget(struct task *task); /* what it waits for, since its events may be lost */
void locks_end_thread(struct analysis *analysis, struct task *task);
void locks_report(struct analysis *analysis);

/* heap.c */
void heap_take(struct analysis *analysis, const struct event *event, const struct process *process);
void heap_end_process(struct analysis *analysis, struct process *process);
void heap_report(struct analysis *analysis);

/* span-stats.c. These two are the hooks of struct spans. */
void stats_opened(struct span *span, void *data);
void stats_closed(struct span *span, const struct event *end, struct thread *thread, void *data);

void stats_report(struct analysis *analysis);

/* lives.c: call this when a thread ends. In a trace with no spans, its life counts as one. */
void lives_take(struct analysis *analysis, struct task *task);
void lives_report(struct analysis *analysis);

/* losses.c: the first is the hook of struct events. The second adds the losses and the gaps. */
bool losses_count(const struct trace_loss *loss, void *data);
void losses_report(struct analysis *analysis);

/* explain.c: adds "causes", "timeline" and "blended" to @row. Offsets are from @origin_ns. */
void window_explain(const GArray *segments, int64_t origin_ns, json_t *row);

/* Returns a member of "causes", for the sum of one cause. */
json_t *cause_describe(const struct segment *sum);

/* Returns the text of a cause, whose thread is @by. The caller frees it. */
char *cause_words(const struct cause *cause, const char *by);

/* Returns the value that the member "kind" has in a report's causes of that kind. */
const char *cause_kind_name(enum cause_kind kind);

/* notes.c: says what the trace lacks, and how to record it. It comes after all the tables. */
void notes_report(struct analysis *analysis);

/* kept-spans.c: how much of that time has its events, or 0 if that is not known. */
int64_t kept_time_ns(const struct analysis *analysis, int64_t from_ns, int64_t to_ns);
void kept_report(struct analysis *analysis);
void kept_note(struct analysis *analysis);

#endif
