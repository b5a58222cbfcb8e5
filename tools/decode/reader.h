/* SPDX-License-Identifier: MIT */
/*
 * Reads traces, and merges their streams in order of time. Weft's own traces are decoded directly,
 * and all others by libbabeltrace2.
 */
#ifndef WEFT_DECODE_READER_H
#define WEFT_DECODE_READER_H

#include "tools/decode/layout.h"

/* An event that has been checked. */
struct event_mark {
	int64_t time_ns;
	uint32_t offset; /* of its context */
	uint32_t id;
};

/* Events that follow each other in one packet. They last until the hook that has them returns. */
struct event_run {
	const struct event_mark *next, *end;
	const uint8_t *bytes;
	struct event_layout *const *layouts; /* by id */
	const struct stream_facts *stream;
	int cpu; /* or -1 */
	bool is_repeat; /* an earlier snapshot's state dump had the same events */
};

enum stream_stage {
	STREAM_DECLARED, /* all streams are, before any event */
	STREAM_EXTENDED, /* a further file of the stream has a channel of its own */
	STREAM_STARTED,
	STREAM_ENDED,
};

/* Those that return false end the reading, which is no error. */
struct reader_hooks {
	/* Takes the run's next event, and may take those after it that are not later than
	 * @until_ns. */
	bool (*events)(struct event_run *run, int64_t until_ns, void *data);
	bool (*loss)(const struct trace_loss *loss, void *data);
	void (*stream)(const struct stream_facts *stream, enum stream_stage stage, void *data);
	/* Takes a message for a person. The hook for losses then gets a gap. */
	void (*damage)(const char *message, void *data);
	void *data;
};

/* The code of the error if a folder has gone since it was found. It is worth finding them again. */
#define READER_MOVED "moved"

/*
 * Opens the traces in @folders, which hold a struct trace_folder each, and declares their streams.
 * Messages call them the trace in @root.
 * Unless @needs_end is set, reader_end_ns() may not know. Returns NULL on a failure.
 */
struct reader *reader_open(const char *root, const GPtrArray *folders,
			   const struct reader_hooks *hooks, bool needs_end, struct error *error);

/* The layouts and the streams' facts last until this is called. */
void reader_close(struct reader *reader);

/* When the first event fired, or INT64_MAX if there is none. */
int64_t reader_first_ns(struct reader *reader);

/* When the last packet ends, or INT64_MIN if the traces do not say. */
int64_t reader_end_ns(struct reader *reader);

/* The same for Weft's own traces of the machine that recorded @trace. */
int64_t reader_machine_end_ns(struct reader *reader, const struct trace_facts *trace);

/*
 * Calls the hooks, once for each reader. It may leave out what is earlier than @begin_ns, but for
 * the events whose layouts ask to be recalled. Returns 0, or -1, which may follow some events.
 */
int reader_run(struct reader *reader, int64_t begin_ns);

#endif
