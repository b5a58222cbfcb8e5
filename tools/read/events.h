/* SPDX-License-Identifier: MIT */
/* Reads all that is under a folder, and hands over its events and losses in order of time. */
#ifndef WEFT_READ_EVENTS_H
#define WEFT_READ_EVENTS_H

#include "tools/read/event.h"
#include "tools/read/kept.h"
#include "tools/read/lives.h"
#include "tools/read/window.h"

struct maps;

/* What the maps of binaries need to know of a reading. See maps_hooks(). */
struct map_hooks {
	struct maps *maps; /* or NULL */
	/* Comes before the events of each folder. */
	void (*begin)(struct maps *maps, const char *folder);
	/* Takes a time, which has begun, in which an unload on @machine may be missing. */
	void (*blind)(struct maps *maps, const struct machine *machine, int64_t until_ns);
};

struct events {
	/* Set by the caller. The first two return false to end the reading. */
	bool (*take)(const struct event *event, void *data);
	bool (*take_loss)(const struct trace_loss *loss, void *data);
	/*
	 * Takes an event that is not to be shown or counted, but that may name a thread, a binary
	 * or a value: one from before the window, or one that an earlier snapshot had too.
	 */
	void (*recall)(const struct event *event, void *data);
	/* Is told that events of the machine may be missing from @begin_ns on. It may be NULL. */
	void (*blinded)(struct machine *machine, bool kernel, int64_t begin_ns, void *data);
	/* Takes a time that --slower-than has left out, once for each domain. It may be NULL. */
	bool (*take_left_out)(const struct trace_loss *time, void *data);
	/* Sets clock_maps, if the folder has several machines. With NULL, those stay as they are.
	 */
	void (*align)(const char *folder, const struct events *events);
	void *data;
	struct map_hooks map_hooks;
	const char *naming_event; /* is recalled too; or NULL */
	struct window window;
	bool show_progress;

	/* What the metadata declares, which is known before the first event. */
	GHashTable *declared_names;
	bool declared_meanings[NR_MEANINGS]; /* by any machine */
	GPtrArray *machines;
	GHashTable *id_spaces;
	struct lives lives; /* only read if @blinded or @map_hooks is set */
	struct kept kept;
	bool is_live; /* a daemon is still recording */
	const char *kernel_release, *kernel_version, *lockdown;

	/* What came before the trace, if it is snapshots or chunks. The least of each counts. */
	bool has_snapshot, has_chunk;
	uint64_t nr_earlier_events, nr_earlier_chunks;

	GPtrArray *kernel_snapshots; /* the facts of those traces, in the latest reading */
	struct reader *reader; /* of the latest reading, to which the types belong */
	GPtrArray *types; /* of the events that were taken or recalled in that reading */
	unsigned int nr_kernel_streams; /* that have not ended yet */
	bool has_overlap; /* two traces cover one CPU of one user at the same time */
	bool is_over; /* the window's end has been passed */
	uint64_t count; /* it may lag while take() runs */
	uint64_t nr_losses; /* how often take_loss() was called */
	int64_t first_ns, last_ns;
	uint64_t nr_damages;
	GString *damages; /* the messages about the first few */
};

/*
 * Returns 0, even if it had to skip damage, or -1, which may follow some events. It may be called
 * again, and the counts and times then go on.
 */
int events_read(struct events *events, const char *folder, struct error *error);

/* Names the damage that has been skipped since the last call, and returns the exit status. */
int events_tell_damage(struct events *events);
void events_forget_damage(struct events *events);

/* The time from which a report counts, as --begin does. */
static inline int64_t events_origin_ns(const struct events *events)
{
	return events->window.is_placed ? events->window.first_ns : events->first_ns;
}

/* Whether the trace has no event, no loss and no gap. */
static inline bool events_are_empty(const struct events *events)
{
	return !events->count && !events->nr_losses;
}

/* Sets @error for such a trace, and returns -1. */
int events_fail_empty(const struct events *events, const char *folder, struct error *error);

static inline bool events_declare(const struct events *events, const char *name)
{
	return g_hash_table_contains(events->declared_names, name);
}

/* The names that are most like @name, as " Did you mean ...?", or "". The caller frees it. */
char *events_suggest(const struct events *events, const char *name);

#endif
