/* SPDX-License-Identifier: MIT */
/* Reads the CTF traces under a folder, Weft's or LTTng's, through libbabeltrace2. */
#ifndef WEFT_TRACE_READER_H
#define WEFT_TRACE_READER_H

#include <babeltrace2/babeltrace.h>

#include "daemon/base/util.h"

/* Borrows one message. Returns false to end the reading, which is no error. */
typedef bool trace_take_fn(const bt_message *message, void *data);

/*
 * Hands @take_gaps the messages of the traces of gaps, and then @take all others in time order.
 * Returns 0, or -1, which may follow some messages. If babeltrace crashes, it says so and ends the
 * process.
 */
int trace_read(const char *folder, trace_take_fn *take_gaps, trace_take_fn *take, void *data,
	       struct error *error);

/* When the last packet ends, or INT64_MIN if the trace does not say. */
int64_t trace_end_ns(const char *folder);

/* The newest ./weft-trace-* folder, which the caller frees, or NULL. */
char *trace_newest(struct error *error);

/* Each of these returns NULL or false if the trace lacks what it asks for. */
const bt_field *trace_member(const bt_field *structure, const char *name);
const char *field_text(const bt_field *field);
bool trace_integer(const bt_field *field, int64_t *value);
/* Since the clock's origin, which in Weft's and LTTng's traces is the epoch. */
bool trace_event_time(const bt_message *message, int64_t *time_ns);

/* The end of a gap that lasts to the end of its trace. */
#define LOSS_OPEN INT64_MAX

struct trace_loss {
	bool whole_packets; /* the count is of packets, not events */
	uint64_t count; /* 0 if the trace does not say */
	bool has_times;
	int64_t begin_ns;
	int64_t end_ns;
	const bt_stream *source;
	const char *stream; /* the name of its file; lasts as long as the message */
	bool has_uid;
	int64_t uid; /* whose trace the stream is in */

	/* These are NULL unless the loss is a gap, which has no count. */
	const char *cause;
	const char *subject;
	const char *detail;
};

/* Reads a number from the environment of the stream's trace. Returns false if that has none. */
bool trace_setting(const bt_stream *stream, const char *name, int64_t *value);

/* Returns a name such as "ust/uid/1000/channel0_1" for the stream. The caller frees it. */
char *trace_loss_path(const struct trace_loss *loss, bool kernel);

/* Returns false if the message does not report a loss. */
bool trace_loss(const bt_message *message, struct trace_loss *loss);

#endif
