/* SPDX-License-Identifier: MIT */
/* Pairs events into spans, and names them. Documentation/internals/report.md has the rules. */
#ifndef WEFT_SPANS_SPANS_H
#define WEFT_SPANS_SPANS_H

#include "tools/align/align.h"
#include "tools/read/maps.h"
#include "tools/read/threads.h"

/* Past these, a thread's oldest open spans count as unpaired, and new values share one name. */
#define MAX_OPEN_SPANS 500000
#define MAX_SPLIT_LABELS 10000

/* The values of --span, --by and --names. */
struct span_choice {
	GArray *pairs; /* of struct span_pair; or NULL */
	const char *by; /* or NULL */
	const char *naming_event, *naming_field, *naming_key; /* or NULL */
};

/* Why a span has no time. */
enum unpairing {
	UNPAIRED_LEFT, /* by a jump, an exception or an exec, or its key began again */
	UNPAIRED_UNBEGUN,
	UNPAIRED_LOSS,
	UNPAIRED_UNSURE, /* the trace contradicts the pairing by position */
	UNPAIRED_UNALIGNED, /* it crossed machines, whose clocks do not say enough */
	UNPAIRED_UNWOUND, /* a call that an exception, a jump or an exec was seen to leave */
	UNPAIRED_UNSEEN, /* a call whose end no probe saw */
	NR_UNPAIRINGS
};

struct span_kind {
	const char *name;
	const struct span_pair *pair; /* NULL unless --span asked for it */
	struct span_label *label; /* for the spans that --by does not split */
	uint64_t nr_unpaired[NR_UNPAIRINGS];
	bool found_keys[2]; /* in an end, and in a beginning */
	bool lacked_ids;

	/* The rest belongs to the pairing. */
	uint64_t bit; /* which it shares with every 64th kind */
	bool has_beginnings, has_ends; /* anywhere in the trace */
	bool is_distrusted, doubts_early; /* see spans_distrust() */
	bool was_left, had_early;
	bool is_flat; /* a thread that begins one has left any that it had open */
	uint64_t nr_pairs_open; /* that have no identity */
	uint64_t nr_pairs_stale; /* at least so many of those have been touched by a loss */
	int64_t suspect_ns; /* an end came then with no beginning, while another thread had one open
			     */
	int64_t threadless_ns; /* when the latest span began that was paired with no thread id */
	uint64_t nr_crossed, nr_stray; /* ends whose shared field was another span's, or none's */
};

/* Spans that share a row of a report have one label. */
struct span_label {
	char *name; /* it may change until spans_finish() */
	uint64_t bit; /* which it shares with every 64th label */
	bool is_function, is_distrusted;
	const struct symbol *symbol; /* of a function, or NULL */
	char *long_name; /* of a Python function, with its file's whole path; or NULL */
	struct span_label *whole; /* of which --by made it a part, or NULL */
	char *suffix; /* that such a part adds to the name */
	int64_t exit_line; /* of the latest exit of a Python function */
	GHashTable *parts; /* by suffix; or NULL */
	void *data; /* the caller's */
};

enum span_outcome {
	SPAN_FINISHED,
	SPAN_OPEN, /* it had not ended by @end_ns */
	SPAN_EARLY, /* it had begun by @begin_ns */
	SPAN_UNPAIRED,
};

/* How the span's end will be known. */
enum span_sort {
	SORT_PAIR, /* by its place on the stack */
	SORT_CALL, /* by the function, its call site, and perhaps its stack pointer */
	SORT_BLOCK, /* by its identity */
	SORT_TASK, /* the same, but it is on no stack */
	SORT_KEYED, /* by a key, and it is on no stack */
};

enum span_place {
	PLACE_STACK,
	PLACE_PARKED, /* its thread has moved on, by a jump or to another fiber */
	PLACE_FREE, /* it is a suspended coroutine, or it is never on a stack */
};

struct span {
	struct event_room room;
	struct span *below, *above; /* on the stack, or among those that were parked with it */
	struct span_kind *kind;
	struct span_label *label;
	struct thread *thread; /* that began it */
	struct span_thread *owner; /* whose stack or queue it is in */
	struct event begin; /* or the first of its events that the trace has */
	int64_t begin_ns, end_ns;
	uint64_t key, call_site; /* the first is its identity's, or its function's address */
	const struct process *process; /* of a call whose stack pointer is known */
	uint64_t function; /* of such a call, even if its exit will lack that */
	uint64_t naming; /* counts up as such calls are named */
	struct span *twin; /* an earlier such call in the same place, or NULL */
	uint64_t label_bits; /* of itself and those below it */
	unsigned int nr_blocks; /* 1 more than the depth of the nearest block, itself included */
	uint8_t sort, place, outcome, unpairing;

	/* All from here on starts as zeroes. */
	int64_t self_ns; /* at the top of a stack */
	int64_t stacked_ns; /* on a stack; until it has left that, less the time when it came */
	int64_t inner_ns; /* of the spans with its label inside it, which their total has already */
	int64_t passed_ns; /* of that, what the span around it has been told of */
	uint64_t inner_sites; /* a bit for the call site of each of those */
	uint64_t stack; /* a call's stack pointer, if the trace has named it */
	bool lacks_self, is_early, is_unsure, is_provisional, has_link;
	bool lacks_beginning; /* it was never opened */
	bool was_parked, is_indexed;
	bool is_whole; /* it has finished, never left its stack, and has its self time */
	bool lacks_stays; /* a loss may hide when it was on a stack, and what was inside it */
	bool is_elsewhere; /* a call on another stack than its thread's own */
	bool is_awaited; /* it left the stack from within a span with its label */
	bool is_suspended; /* a call that was last parked because its fiber had stopped running */
	bool is_left; /* a parked call that the thread has landed above */
	bool is_doubted; /* a jump may have left it, so it has no time unless it ends */
	bool has_other_value; /* than its beginning has in a shared field; @key is that value */
	bool is_unaligned; /* it is to end on another machine, and the clocks do not say at which
			      end */
	bool is_task; /* its thread may do other work meanwhile */
	bool is_folded, is_cited; /* these five are the caller's */
	uint64_t mark;
	void *node;
	int64_t folded_ns;
	struct span_extra *extra; /* what few spans need; or NULL */
};

struct span_extra {
	GList link; /* in the owner's queue of spans that are on no stack */
	char *key;
	struct span *namesake; /* with the same key, on another machine */
	GHashTable *inner_by_label; /* stands for inner_ns if only an end gives the label */
};

#define MAX_NOTICES 8

/* What a weft_frame says. */
struct frame_notice {
	uint64_t stack, function, caller;
	int64_t time_ns;
	bool is_tail, is_elsewhere;
};

/* The caller's structure for a thread must start with this one. */
struct span_thread {
	struct thread thread;
	struct span *top; /* of its stack */
	int64_t top_ns; /* since when that has been the top */
	uint64_t kinds_seen,
		pairs_seen; /* bits of kinds; the second is for those with no identity */
	int64_t pairs_seen_ns;
	uint64_t pairs_restarted; /* bits of the flat kinds that it began while one was open */
	GQueue loose; /* its spans that are on no stack, the oldest first */
	uint64_t first_identity, early_identity;
	/* For its next entries and exits. Each signal handler that interrupts a hook adds one. */
	struct frame_notice notices[MAX_NOTICES];
	unsigned int nr_notices;
	bool has_skipped, is_unindexed;
	struct span_thread *next_unindexed;
};

struct spans {
	/*
	 * Set by the caller. A span that has no beginning is closed, and was never opened. @end and
	 * its thread are NULL if it has no end. While closed() runs, @below is still what was
	 * there.
	 */
	void (*opened)(struct span *span, void *data);
	void (*closed)(struct span *span, const struct event *end, struct thread *end_thread,
		       void *data);
	void (*moved)(struct span *span, void *data); /* onto or off a stack; may be NULL */
	void *data;
	const struct span_choice *choice;
	const struct events *events;
	const struct maps *maps;
	struct threads *threads;
	GHashTable *distrusted; /* by an earlier reading of the trace; or NULL */

	GPtrArray *kinds;
	GPtrArray *labels;
	GHashTable *labels_by_key, *labels_by_symbol, *value_names;
	struct memo recent_labels; /* of functions, by address and process */
	GString *scratch, *value;
	GHashTable *by_identity, *by_key; /* of the spans that are on no stack, or indexed */
	struct span_thread *unindexed; /* see blocks_note() */
	GTree *frames; /* the calls whose stack pointers are known */
	GTree *places; /* the same calls, by their stack pointers alone */
	struct span *free_spans;
	uint64_t nr_allocated, nr_namings;
	uint64_t
		skipped_calls; /* a bit for each call that was given up, and may yet have an exit */
	unsigned int nr_split_labels;
	bool has_keyed, has_tasks, found_by, found_naming, lacked_map, was_full;
	bool found_contradiction; /* a further reading, with @distrusted, would say less and be
				     right */
};

/* What the events of one type do. Ends come first, so that one event can end a span and begin the
 * next. */
struct span_uses {
	bool names_values;
	bool is_plain; /* they have one use, and name no values */
	unsigned int count;
	struct span_use {
		struct span_kind *kind;
		void (*take)(struct spans *spans, struct span_use *use, const struct event *event,
			     struct span_thread *thread);
		bool begins;
		/* The field that an end shares with beginnings of this type, in each of the two. */
		const struct event_type *partner;
		struct slot shared, partners_shared;
	} items[];
};

/* It also sets the hooks of @spans->threads. */
void spans_init(struct spans *spans);

void spans_take_any(struct spans *spans, const struct event *event, struct thread *thread);

ALWAYS_INLINE void spans_take(struct spans *spans, const struct event *event, struct thread *thread)
{
	struct span_uses *uses = event->type->span_uses;

	if (likely(uses && uses->is_plain && thread))
		uses->items->take(spans, uses->items, event, (struct span_thread *)thread);
	else if (!uses || uses->count || uses->names_values)
		spans_take_any(spans, event, thread);
}

/* How long a span took. Only one that ended on another machine has more than one value. */
static inline struct range span_range(const struct span *span, const struct event *end)
{
	const struct machine *machine = span->thread->machine;

	return align_duration(machine, span->begin_ns,
			      end && span->sort == SORT_KEYED ? end->type->machine : machine,
			      span->end_ns);
}

/* Returns the nearest span with the same label around @span, or NULL. */
struct span *outer_find(const struct span *span);

/* Takes an event that struct events recalls. */
void spans_recall(struct spans *spans, const struct event *event);

/* These are the hooks of struct threads, for a caller that sets its own. @spans is their data. */
void spans_end_thread(struct thread *thread, void *spans);
void spans_end_process(struct process *process, void *spans);

/* Closes what is still open after processes_finish(), and gives each label a name of its own. */
void spans_finish(struct spans *spans);

/* Takes an event of the type that --names gives. */
void span_names_take(struct spans *spans, const struct event *event);

#endif
