/* SPDX-License-Identifier: MIT */
/*
 * The system around the programs: the load of each CPU, interrupts, frequencies, temperatures,
 * reclaim and block requests. There is one struct system for each machine. It gives the report its
 * tables, and the words of the causes that it can prove. All words are interned.
 */
#ifndef WEFT_SYSTEM_SYSTEM_H
#define WEFT_SYSTEM_SYSTEM_H

#include <jansson.h>

#include "tools/read/threads.h"

/* How a CPU runs. All zeroes stands for its highest frequency, or for an unknown one. */
struct speed {
	const char *words;
	bool is_throttled;
};

struct system_hooks {
	json_t *(*describe)(const struct thread *thread);
	/* Whether the trace has the thread's switches even if it lacks those of others. */
	bool (*is_watched)(const struct thread *thread);
	void (*speed_changed)(const struct machine *machine, int cpu, struct speed speed,
			      void *data);
	void *data;
};

/* The reclaim or compaction that a thread is in. */
struct stall {
	const char *what; /* NULL if it is in none */
	int64_t begin_ns;
};

/* A thread that is being woken. */
struct sleeper {
	const struct thread *thread;
	const char *call; /* or NULL */
	bool is_uninterruptible;
};

struct system *system_new(const struct machine *machine, const struct events *events,
			  const struct system_hooks *hooks);

/*
 * Takes an event for which meaning_is_of_system() holds, unless it is about reclaim. @thread was on
 * the CPU, and may be NULL. If @is_seen is false, events around this one may be missing.
 */
void system_take(struct system *system, const struct event *event, const struct thread *thread,
		 bool is_seen);

/* Events may be missing from @now_ns on. */
void system_forget(struct system *system, int64_t now_ns);

/* Adds rows to the report's tables. @is_partial says that only some switches were recorded. */
void system_report(struct system *system, bool is_partial, json_t *report);

/* Sorts those tables. It makes them even if there was no system. */
void system_report_finish(json_t *report);

/* Returns the members that a cause with that detail has in a report, or NULL. */
json_t *system_cause_members(const char *detail);

/* load.c */
void load_take_switch(struct system *system, const struct event *event,
		      const struct thread *previous, const struct thread *next);

/* interrupts.c: both return the name of the interrupt that then has the CPU, or NULL. */
const char *interrupts_take_entry(struct system *system, const struct event *event,
				  const struct thread *thread, const char *name);
const char *interrupts_take_exit(struct system *system, const struct event *event);

/* reclaim.c: takes an event for which meaning_is_of_reclaim() holds. */
void reclaim_take(struct system *system, const struct event *event, const struct thread *thread,
		  struct stall *stall);

/* The thread, which is in a stall, leaves its CPU. */
void reclaim_take_switch(struct system *system, const struct event *event,
			 const struct thread *thread, struct stall *stall);

/* The trace tells no more of the thread's stall, which lasted until @now_ns at least. */
void reclaim_cut(struct system *system, const struct thread *thread, struct stall *stall,
		 int64_t now_ns);

/* requests.c: returns the block request whose end has made that sched_waking, or NULL. */
const char *requests_find_waker(struct system *system, const struct event *event,
				const struct sleeper *sleeper);

#endif
