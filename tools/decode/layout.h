/* SPDX-License-Identifier: MIT */
/* What a trace declares, and what is read from it, in the same terms for both back ends. */
#ifndef WEFT_DECODE_LAYOUT_H
#define WEFT_DECODE_LAYOUT_H

#include "tools/decode/field.h"

#define MAX_CPUS 8192

/* Times are between these, from 1897 to 2189, so that no difference of two overflows. */
#define LEAST_TIME_NS (-(1LL << 61))
#define MOST_TIME_NS (3 * (1LL << 61) - 1)

/* What the environment of one trace says. The texts are interned, and NULL if it has none. */
struct trace_facts {
	bool kernel;
	const char *host, *boot_id, *kernel_release, *kernel_version, *lockdown;
	const char *session, *created;
	bool is_wefts, holds_gaps, has_uid, is_snapshot;
	bool is_direct; /* it is read without libbabeltrace2 */
	int64_t uid;

	/* These are a snapshot's. The window is in the machine's clock, and not in dates. */
	int64_t nr_earlier_events, window_begin_ns, window_end_ns;
	/* The dates between which none of this trace's rings was overwritten, if they are known. */
	bool has_coverage;
	int64_t covered_begin_ns, covered_end_ns;

	/* These are a recovered trace's. The times are in the machine's clock too. */
	const char *ended;
	int64_t alive_ns, written_back_ns;
	int64_t epoch_offset_ns; /* turns that clock into dates */
};

/* The id of the boot is the UUID of the clock. No key of an environment is spelled like this. */
#define BOOT_ID_KEY "clock uuid"
#define EPOCH_OFFSET_KEY "clock offset"

void trace_facts_set_text(struct trace_facts *facts, const char *key, const char *text);
void trace_facts_set_number(struct trace_facts *facts, const char *key, int64_t number);

/* Which events of a type matter to a reading that begins later than they fired. */
enum recall {
	RECALL_NONE,
	RECALL_LATEST, /* the last in each stream, at least */
	RECALL_ALL,
};

/* An event is its context, its payload and its own context, in that order. Each is a structure. */
struct event_layout {
	const char *name; /* interned */
	const struct trace_facts *trace;
	const struct field_type *context, *payload;
	const struct field_type *own_context; /* or NULL */

	/* These belong to the caller of the reader. */
	enum recall recall;
	uint64_t id_space; /* sets the ids of its recording apart from those of others */
	struct event_type *type;
};

/* CTF calls this a class of streams. */
struct channel_layout {
	const struct trace_facts *trace;
	struct event_layout **events; /* by id; some may be NULL */
	uint32_t nr_ids;
	bool is_announced; /* belongs to the caller of the reader */
};

struct stream_facts {
	struct channel_layout *channel;
	const char *path; /* absolute; that of its first file */
	bool is_dump; /* the daemon made its events itself */
	bool has_time;
	const void *lineage; /* streams that share this have had their common events removed */
};

/* The end of a gap that lasts to the end of its trace. */
#define LOSS_OPEN INT64_MAX

struct trace_loss {
	bool kernel;
	const char *host, *boot_id; /* of its trace, if it is in one */
	bool is_observed; /* its stream is in the observer's trace */
	bool only_stacks; /* its stream has no other events */
	bool whole_packets; /* the count is of packets, not events */
	uint64_t count; /* 0 if the trace does not say */
	bool has_times;
	int64_t begin_ns;
	int64_t end_ns;
	const char *stream; /* the name of its file */
	bool has_uid;
	int64_t uid; /* whose trace the stream is in */

	/* These are NULL unless the loss is a gap, which has no count. */
	const char *cause;
	const char *subject;
	const char *detail;
};

void stream_facts_init(struct stream_facts *stream, struct channel_layout *channel,
		       const char *path);

/* Returns a loss of which only the stream is known. */
struct trace_loss trace_loss_of(const struct stream_facts *stream);

/* Returns a name such as "ust/uid/1000/channel0_1" for the stream. The caller frees it. */
char *trace_loss_path(const struct trace_loss *loss);

/* Memory that is freed all at once, with the array. */
static inline GPtrArray *pool_new(void)
{
	return g_ptr_array_new_with_free_func(g_free);
}

/* Hands @memory to the pool, and returns it. */
static inline void *pool_keep(GPtrArray *pool, void *memory)
{
	g_ptr_array_add(pool, memory);
	return memory;
}

#define POOL_NEW(pool, type, count) ((type *)pool_keep(pool, g_new0(type, count)))

#endif
