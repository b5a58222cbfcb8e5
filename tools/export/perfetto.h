/* SPDX-License-Identifier: MIT */
/* Writes Perfetto's packets. All times are in the trace's own base, and no clock is named. */
#ifndef WEFT_EXPORT_PERFETTO_H
#define WEFT_EXPORT_PERFETTO_H

#include "tools/read/maps.h"
#include "tools/read/threads.h"

struct perfetto {
	FILE *out;
	const struct maps *maps;
	GString *packet, *text;
	size_t packet_start;
	uint64_t last_track;
	GString *bundles[MAX_CPUS]; /* each CPU's kernel events that are not written yet */
};

enum slice_edge {
	SLICE_BEGIN = 1,
	SLICE_END,
	SLICE_INSTANT,
};

/* These make a track, and return its id. A @parent of 0 is none. */
uint64_t perfetto_thread_track(struct perfetto *perfetto, const struct thread *thread);
uint64_t perfetto_named_track(struct perfetto *perfetto, uint64_t parent, const char *name,
			      bool counter);

/* States the thread again, with the name that it has now. */
void perfetto_thread_restate(struct perfetto *perfetto, uint64_t track,
			     const struct thread *thread);
void perfetto_process(struct perfetto *perfetto, int64_t pid, const char *name);
void perfetto_system(struct perfetto *perfetto, const char *release, const char *version);

struct slice {
	uint64_t track;
	enum slice_edge edge;
	int64_t time_ns;
	const char *name, *category; /* NULL at the end */
	const struct event *fields; /* or NULL */
};

void perfetto_slice(struct perfetto *perfetto, const struct slice *slice);
void perfetto_counter(struct perfetto *perfetto, uint64_t track, int64_t time_ns, uint64_t value);

/* Takes an event with a CPU. @thread may be NULL. */
void perfetto_kernel_event(struct perfetto *perfetto, const struct event *event,
			   const struct thread *thread);
void perfetto_flush(struct perfetto *perfetto);

/* For perfetto.c and ftrace.c: what is appended to the buffer between the two is one packet. */
GString *packet_begin(struct perfetto *perfetto);
void packet_end(struct perfetto *perfetto);

/* A field that is no plain number, as text. It lasts until the next call. */
const char *perfetto_text(struct perfetto *perfetto, const struct event *event,
			  struct field_ref field);

#endif
