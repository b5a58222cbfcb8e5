/* SPDX-License-Identifier: MIT */
/* What the files of this folder share. */
#ifndef WEFT_SYSTEM_PARTS_H
#define WEFT_SYSTEM_PARTS_H

#include "daemon/base/wire.h"
#include "tools/system/system.h"

/* Of the slowest requests, and of the longest stretches with a limited frequency. */
#define MAX_RANKED 100

#define MAX_NESTING 8
#define NR_RECENT_USERS 16

enum use {
	USE_THREAD, /* which may be the idle one */
	USE_IRQ,
	USE_SOFTIRQ,
	USE_IDLE,
	NR_USES
};

struct interrupt_frame {
	const char *name; /* of the interrupt that this is, or is a part of */
	enum meaning meaning; /* of its entry */
	enum use use;
	bool is_part; /* it is a timer's function, which the frame around it has called */
	bool runs_timers;
	bool has_one_job; /* whatever it wakes after it has ended a request, it wakes for that */
	int64_t begin_ns;
	int64_t own_ns; /* without the interrupts inside it */
};

struct user {
	const struct thread *thread;
	int64_t ns;
};

struct load {
	const struct thread *current; /* NULL if it is not known */
	bool has_switched; /* a switch has put it there */
	bool is_offline;
	int64_t turn_ns; /* when that thread's turn began */
	int64_t turn_uses_ns[USE_IDLE]; /* these count once the turn's end bears them out */
	int64_t uses_ns[NR_USES], watched_uses_ns[NR_USES];
	int64_t busy_ns; /* since when no idle thread has run, if @is_busy */
	bool is_busy;
	int64_t busiest_begin_ns, busiest_ns;
	struct user recent[NR_RECENT_USERS]; /* time that has yet to be added to @users */
	GHashTable *users; /* by thread */
};

/* The latest block request that ended on a CPU. */
struct completion {
	const struct thread *issuer; /* or NULL */
	struct disk *disk; /* NULL if there is none */
	unsigned int kind;
	uint64_t size_bytes; /* or 0 */
	uint64_t serial; /* of the request, or 0 */
	int64_t at_ns, level;
	unsigned int depth;
};

struct core {
	int number;
	int64_t since_ns; /* the load and the frames have the time up to this */
	unsigned int depth;
	struct interrupt_frame frames[MAX_NESTING];
	struct completion completion;
	struct load load;
	struct pace *pace; /* or NULL */
};

struct system {
	const struct machine *machine;
	const struct events *events;
	struct system_hooks hooks;
	int64_t live_ns; /* of the first switch, or 0 */
	bool lacks_switches; /* a switch has contradicted the one before it */
	GHashTable *interrupts, *stalls, *zones, *coolers;
	struct interrupt *last_interrupt;
	struct requests *requests;
	GPtrArray *policies;
	json_t *limits; /* the rows of the table "throttling" */
	int nr_cores;
	struct core *cores[MAX_CPUS];
};

struct core *core_new(struct system *system, int number);

/* @number is from 0 to MAX_CPUS - 1. */
static inline struct core *core_get(struct system *system, int number)
{
	return likely(system->cores[number]) ? system->cores[number] : core_new(system, number);
}

/* Returns the CPU that a field of the event names, or NULL. */
struct core *core_named(struct system *system, const struct event *event, int slot);

/* Gives the time up to @now_ns to whatever has the CPU. */
static inline void core_advance(struct core *core, int64_t now_ns)
{
	struct interrupt_frame *top = core->depth ? &core->frames[core->depth - 1] : NULL;
	int64_t ns = now_ns - core->since_ns;

	if (ns <= 0)
		return;
	core->since_ns = now_ns;
	core->load.turn_uses_ns[top ? top->use : USE_THREAD] += ns;
	if (top)
		top->own_ns += ns;
}

/* Returns @name for a row, with the host if the folder has several. */
json_t *row_name(const struct system *system, const char *name);
void row_add(json_t *report, const char *table, json_t *row);

/* Interns a cause's detail, and notes the members that go with it. Takes over both. */
const char *cause_define(char *detail, json_t *members);

static inline json_int_t moment_of(const struct system *system, int64_t ns)
{
	return ns - events_origin_ns(system->events);
}

/* A count of durations. */
struct tally {
	uint64_t count;
	int64_t total_ns, max_ns, max_begin_ns;
};

/* Returns whether it is the longest so far. */
static inline bool tally_add(struct tally *tally, int64_t begin_ns, int64_t ns)
{
	tally->total_ns += MIN(ns, INT64_MAX - tally->total_ns);
	if (tally->count++ && ns <= tally->max_ns)
		return false;
	tally->max_ns = ns;
	tally->max_begin_ns = begin_ns;
	return true;
}

/* Adds count, total_ns, mean_ns, max_ns and max_at_ns to @row, and returns that. */
json_t *tally_describe(const struct system *system, const struct tally *tally, json_t *row);

/* load.c */
void load_begin(struct core *core, const struct thread *thread);
void load_take_hotplug(struct system *system, const struct event *event);
void load_forget(struct system *system, struct core *core, int64_t now_ns);
void load_report(struct system *system, struct core *core, bool is_partial, json_t *report);

/* interrupts.c */
void interrupts_report(struct system *system, json_t *report);

/* speed.c */
void speed_take(struct system *system, const struct event *event, bool is_seen);
void speed_forget(struct system *system, int64_t now_ns);
void speed_report(struct system *system, json_t *report);

/* thermal.c */
void thermal_take(struct system *system, const struct event *event);
void thermal_report(struct system *system, json_t *report);

/* reclaim.c */
void reclaim_report(struct system *system, json_t *report);

/* requests.c */
void requests_take(struct system *system, const struct event *event, const struct thread *thread);
void requests_take_disk(struct system *system, const struct event *event);
void requests_forget(struct system *system);
void requests_report(struct system *system, json_t *report);

#endif
