/* SPDX-License-Identifier: MIT */
/* The state of an export, and the parts that decide what becomes of each event. */
#ifndef WEFT_EXPORT_EXPORTER_H
#define WEFT_EXPORT_EXPORTER_H

#include "tools/export/ftrace.h"
#include "tools/spans/spans.h"

/* A slice that is open. @mark identifies its span, and is 0 for a system call. */
struct open_slice {
	uint64_t mark;
	uint32_t name;
};

/* A thread's state, as Perfetto has been told it. */
enum shown_state {
	SHOWN_UNKNOWN,
	SHOWN_RUNNING,
	SHOWN_RUNNABLE,
	SHOWN_BLOCKED,
	SHOWN_DEAD
};

/* Who woke a thread: an interrupt, the thread @actor, or if neither is set, nobody knows. */
struct waker {
	bool is_interrupt;
	struct actor *actor;
};

struct actor {
	struct span_thread base;

	/* actors.c */
	uint32_t track; /* or 0 */
	int64_t stated_pid; /* as Perfetto has it, or 0 if the track has not been described */
	char stated_name[sizeof(((struct thread *)0)->name)];

	/* slices.c */
	struct open_slice *slices; /* those that are open on its track, the outermost first */
	unsigned int nr_slices, max_slices;
	uint64_t nr_abandoned; /* slices that stay open for ever, outside those */
	GArray *deep_tracks;

	/* counters.c */
	GArray *counters;

	/* schedule.c and wakes.c */
	enum shown_state state;
	int cpu; /* whose events last changed @state */
	bool is_scheduled; /* some kernel event has named it */
	bool is_listed; /* in sched.stated */
	bool is_tracked; /* see is_followed() */
	bool has_priority;
	int64_t priority;
	struct waker waker; /* of the wake-up after which it has not run yet */
	uint64_t wake_flow; /* likewise, or 0 */
};

struct sched_cpu {
	struct actor *shown; /* that Perfetto shows on it, or NULL for the stand-in */
	struct actor *left; /* at the latest switch, until its successor has fired an event */
	int64_t seen_ns; /* when @shown last fired an event here */
	bool has_switch; /* Perfetto has been given one */
	bool has_stand_in; /* origin_of() has described it */
	unsigned int depth; /* of interrupts of any kind */
	unsigned int nr_irqs, nr_softirqs; /* whose slices are open */
};

struct sched {
	struct sched_cpu cpus[MAX_CPUS];
	int nr_cpus;
	GPtrArray *stated; /* the actors that have got a state since schedule_forget() */
	int64_t last_ns; /* of the latest kernel event */
	const struct trace_facts *trace; /* likewise */
	int64_t covered_until_ns; /* by the snapshots so far */
	int64_t blind_until_ns; /* kernel events may be missing before this time */
	bool has_events; /* since schedule_forget() */
	bool is_partial; /* the trace has only the switches of tracked threads */
	bool has_dump, dump_has_threads, dump_is_whole;
	bool has_interrupt_thread;
	uint32_t wakes_name, woken_name;
};

struct slices {
	GHashTable *free_tracks; /* for each kind of keyed span, a GArray of tracks */
	GArray *flows; /* of the keyed spans that the event at hand began or ended */
	bool in_span; /* the event at hand began or ended a span */
	uint64_t last_mark;
	uint32_t kernel_track;
};

struct exporter {
	struct events events;
	struct threads threads;
	struct maps maps;
	struct spans spans;
	struct perfetto perfetto;
	struct fields fields;
	struct ftrace ftrace;
	struct slices slices;
	struct sched sched;
	struct samples *samples; /* NULL until there is a stack */
	GArray *cpu_counters[MAX_CPUS];
	uint32_t loss_track;
	bool has_system;
};

/* Perfetto has one set of CPUs and ids, so those of several machines are renumbered. */
#define MACHINE_IDS 10000000
#define MAX_NUMBERED_MACHINES 200

static inline int64_t id_shown(const struct thread *thread, int64_t id)
{
	int64_t base = (int64_t)(thread->machine->index % MAX_NUMBERED_MACHINES) * MACHINE_IDS;

	/* A larger id is no kernel's. */
	return id > 0 && id <= INT32_MAX ? id + base : id;
}

/* actors.c */
uint32_t actor_track_new(struct exporter *exporter, struct actor *actor);

/* Describes the thread, unless that has been done, and returns the id that Perfetto has for it. */
int64_t actor_state_now(struct exporter *exporter, struct actor *actor);
void actors_finish(struct exporter *exporter);

static inline uint32_t actor_track(struct exporter *exporter, struct actor *actor)
{
	return actor->track ? actor->track : actor_track_new(exporter, actor);
}

/* slices.c. In this and the functions below, @actor fired the event and may be NULL. */
void slices_init(struct exporter *exporter);
void slices_take(struct exporter *exporter, const struct event *event, struct actor *actor);

/* samples.c: takes an event for which meaning_is_of_stacks() holds. */
void samples_take(struct exporter *exporter, const struct event *event, struct actor *actor);

/* counters.c */
void counters_take(struct exporter *exporter, const struct event *event, struct actor *actor);

/* schedule.c. schedule_take() takes each kernel event that has a CPU. */
void schedule_init(struct exporter *exporter);
void schedule_take(struct exporter *exporter, const struct event *event, struct actor *actor);

/* Takes the observer's word on a thread, and any event of a program that only the observer saw run.
 */
void schedule_observe(struct exporter *exporter, const struct event *event, struct actor *actor);

/* Takes an event that struct events recalls. */
void schedule_recall(struct exporter *exporter, const struct event *event);

/* Kernel events may be missing from @begin_ns to @end_ns. */
void schedule_forget(struct exporter *exporter, int64_t begin_ns, int64_t end_ns);

/* wakes.c. Tells who caused a kernel event that has a CPU. */
struct waker waker_find(const struct exporter *exporter, const struct event *event,
			struct actor *actor);

/* losses.c. @data is the exporter. */
bool left_out_take(const struct trace_loss *time, void *data);
bool losses_take(const struct trace_loss *loss, void *data);

#endif
