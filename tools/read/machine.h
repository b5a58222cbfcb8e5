/* SPDX-License-Identifier: MIT */
/*
 * A machine is one boot of one host. Its CPUs, ids and losses say nothing of any other machine's,
 * so all that is known of them is kept here.
 */
#ifndef WEFT_READ_MACHINE_H
#define WEFT_READ_MACHINE_H

#include "tools/decode/clock-map.h"
#include "tools/read/meaning.h"

/* No process or thread has a greater id. */
#define MAX_PID ((1 << 22) - 1)

/* When events of programs, or of the kernel, may be missing. */
struct blindness {
	int64_t until_ns; /* the end of the latest such time so far, or INT64_MIN */
	int64_t lost_until_ns; /* the same, but for the time before a snapshot's window */
	uint64_t count; /* steps with each such time, even one that precedes the window */
};

struct machine {
	const char *host, *boot_id; /* interned, or NULL */
	const char *name; /* the host's, with the start of the boot's id if another has that name */
	unsigned int index; /* among the machines of the reading */
	struct clock_map *clock; /* NULL unless the folder has several machines */
	GHashTable *folders; /* these three are for that map */
	bool has_epoch;
	int64_t epoch_offset_ns; /* the latest date that any of its traces gives the boot */
	bool declared_meanings[NR_MEANINGS];
	bool has_kernel, has_others; /* the second is set if the folder has several machines */
	unsigned int nr_kernel_streams; /* that have not ended yet */
	int64_t covered_from_ns[2]; /* from when its snapshots have all events, or 0 */
	struct blindness blind[2]; /* as above, for programs and for the kernel */
	int64_t blind_until_ns; /* the later of the two, which is quicker to look at */

	/* If its trace was recovered: how it ended, and two dates from that trace's facts. */
	const char *ended;
	int64_t alive_ns, written_back_ns;
	int64_t stopped_ns; /* when the session had stopped, if that was earlier; or INT64_MAX */

	/* These belong to threads.c. */
	GHashTable *kernel_threads;
	struct thread **running; /* by CPU; NULL where the trace has not said */
	uint64_t nr_blind_times; /* of the kernel's, how many @running knows of */
	int64_t running_until_ns; /* @running is forgotten after this time */
	int64_t kernel_last_ns;

	void *data; /* the caller's */
};

/* Finds the machine of a trace in @machines, or adds it. */
struct machine *machine_get(GPtrArray *machines, const struct trace_facts *trace);

/* A loss that names no machine among @machines concerns them all. */
bool loss_concerns(const struct trace_loss *loss, const GPtrArray *machines,
		   const struct machine *machine);

/*
 * Whether the loss may have taken events from between two that the trace has of a thread. A gap
 * that leaves out whole programs, or events that no analysis uses, has not.
 */
bool loss_blinds(const struct trace_loss *loss);

/* Nothing is known to last beyond this time, from which any ring of a recovered trace may lack
 * events. */
static inline int64_t machine_whole_ns(const struct machine *machine)
{
	if (!machine->ended)
		return INT64_MAX;
	if (!strcmp(machine->ended, "reset") || !strcmp(machine->ended, "unknown"))
		return MIN(machine->written_back_ns, machine->stopped_ns);
	return machine->stopped_ns;
}

/* Whether only the observer tells when the machine's threads get and leave a CPU. */
static inline bool machine_is_observed(const struct machine *machine)
{
	const bool *has = machine->declared_meanings;

	return (has[MEANING_THREAD_OFF] || has[MEANING_THREAD_ON] || has[MEANING_THREAD_EXIT]) &&
	       !has[MEANING_SWITCH];
}

/* Whether events that bear on the time from @begin_ns until now may be missing. */
static inline bool machine_was_blind(const struct machine *machine, bool kernel, int64_t begin_ns)
{
	return unlikely(begin_ns <= machine->blind_until_ns) &&
	       begin_ns <= machine->blind[kernel].until_ns;
}

#endif
