/* SPDX-License-Identifier: MIT */
/* Reads the stacks of events, and keeps each different one once. No binary is opened for that. */
#ifndef WEFT_CODE_STACK_H
#define WEFT_CODE_STACK_H

#include "tools/read/binary.h"
#include "tools/read/event.h"

/* Of a deeper stack, only the innermost frames are read. */
#define MAX_STACK_DEPTH 1024

/* A binary, as one recording has it. */
struct image {
	struct binary_facts facts;
	struct binary *binary; /* NULL until a name is wanted */
};

enum site_kind {
	SITE_PROGRAM,
	SITE_KERNEL,
	SITE_ENTRY, /* the kernel's way in and out, which all calls and interrupts share */
	SITE_SCHEDULER,
	SITE_TRACER,
};

/* An instruction of a program, or a function of the kernel. */
struct site {
	struct image *image; /* NULL if it has a name instead */
	uint64_t offset;
	const char *name, *module; /* the second may be NULL */
	enum site_kind kind;
	unsigned int nr_frames;
	struct frame *frames; /* these two belong to path.c */
};

struct stack {
	guint hash;
	guint serial; /* counts up as stacks are kept */
	bool is_whole; /* it starts with its thread's first frame */
	unsigned int depth;
	struct path *path; /* belongs to path.c */
	struct site *sites[]; /* the outermost first */
};

/* A thread that has only the kernel's frames has no others to lack. */
static inline bool stack_lacks_callers(const struct stack *stack)
{
	return !stack->is_whole && stack->sites[0]->kind == SITE_PROGRAM;
}

struct stacks;

/* Each leaves out more than the one before it. */
enum stacks_brevity {
	STACKS_FULL,
	STACKS_TRIMMED, /* the kernel's entry, scheduler and tracers */
	STACKS_FOLDED, /* recursion */
};

struct stacks *stacks_new(enum stacks_brevity brevity);

/* Takes an event that has a name for later stacks. */
void stacks_take_name(struct stacks *stacks, const struct event *event);

/* Returns the stack of @event, which lasts until the next call. */
struct stack *stacks_read(struct stacks *stacks, const struct event *event);

/*
 * The same, but it lasts, and equal stacks are at one address. Once there are very many, a new one
 * has only its innermost frames.
 */
struct stack *stacks_keep(struct stacks *stacks, const struct event *event);

/* Stands for the stacks for which there is no room. */
struct stack *stacks_overflow(struct stacks *stacks);

/*
 * Folds the recursion in @keys, which are in the order of their calls. Stores the indexes of those
 * that remain, and returns their number. No key vanishes, and neighbours were neighbours before.
 */
unsigned int recursion_fold(const void *const *keys, unsigned int count, unsigned int *kept);

#endif
