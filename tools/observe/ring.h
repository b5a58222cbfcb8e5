/* SPDX-License-Identifier: MIT */
/* The rings of perf events, a few for each CPU, and the reading of all of them in order of time. */
#ifndef WEFT_OBSERVE_RING_H
#define WEFT_OBSERVE_RING_H

#include <linux/perf_event.h>

#include "tools/observe/writer.h"

/* A flood in one ring takes nothing from the others. */
enum ring_role {
	RING_CHANGES, /* threads, names and mappings */
	RING_CALLS,
	RING_STACKS,
	NR_RING_ROLES
};

/* Each sample begins with this, and each other record ends with it, but in another order. */
#define RING_SAMPLE_TYPE (PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_TID | PERF_SAMPLE_TIME)

struct record {
	struct perf_event_header header;
	enum ring_role role;
	uint64_t source_id; /* of the event that was opened, which its heirs share */
	pid_t pid;
	pid_t tid;
	struct moment at;
	const uint8_t *body; /* what is particular to the record, aligned to 8 bytes */
	size_t body_bytes;
};

struct ring_reader {
	void (*take)(const struct record *record);
	/*
	 * Records are missing from @since_ns on. This is called as soon as that time has passed,
	 * and again when the ring goes on. Only the second call has their @count.
	 */
	void (*lose)(enum ring_role role, uint64_t since_ns, struct moment at, uint64_t count);
};

/* Opens an event with the clock and the layout that the rings need. Returns a negative errno. */
int perf_open(struct perf_event_attr *attr, pid_t tid, unsigned int cpu);

/* Each makes the rings of @role, unless they exist. */
int rings_open(enum ring_role role, struct error *error);

/* Every CPU below this that has a ring could run a thread. */
unsigned int rings_cpu_limit(void);

/* Returns the descriptor into which other events of that CPU can be led, or -1. */
int ring_fd(enum ring_role role, unsigned int cpu);

/* Waits until a ring needs to be read, @wake_fd is readable, or the time is up. */
void rings_wait(int wake_fd, int timeout_ms);

/* Reads all records up to @until_ns, which is in the past. Returns whether there were any. */
bool rings_read(uint64_t until_ns, const struct ring_reader *reader);

/* Has the kernel tell of the losses that it is holding back. The thread that opened calls this. */
void rings_settle(void);
void rings_close(void);

#endif
