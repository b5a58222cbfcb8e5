/* SPDX-License-Identifier: MIT */
/* Turns a thread's registers and a copy of its stack into frames, by its binaries' tables. */
#ifndef WEFT_OBSERVE_UNWIND_H
#define WEFT_OBSERVE_UNWIND_H

#include "tools/observe/registers.h"
#include "tools/observe/space.h"

#define MAX_FRAMES 512

struct thread_state {
	uint64_t registers[NR_REGISTERS];
	uint64_t known; /* a bit for each of them; the stack pointer and the program counter are */
	const uint8_t *stack; /* from the stack pointer upwards */
	size_t stack_bytes;
	pid_t sleeper; /* if not 0, there is no copy, and the stack is read from this thread */
};

struct frames {
	/* Innermost first. That of a caller is one less than its return address. */
	const uint64_t *addresses;
	size_t count;
	bool is_whole;
	bool is_cut; /* the stack goes on past the end of its copy */
};

/* The result lasts until the next call. */
struct frames unwind(struct space *space, const struct thread_state *state);

#endif
