/* SPDX-License-Identifier: MIT */
/*
 * Keeps the calls that are running, and writes their events. A call is known by the stack pointer
 * at its entry. Documentation/internals/planting.md has the rules.
 */
#ifndef WEFT_PLANT_PAIRING_H
#define WEFT_PLANT_PAIRING_H

#include "tools/locate/locate.h"
#include "tools/plant/abi.h"

/* A function that --call names, in one binary. */
struct function {
	const struct image *image;
	const struct abi *abi;
	struct located located;
	struct field result; /* its name is NULL if its kind is not known */
	uint32_t end_id, bare_end_id; /* the second event has no result */
	bool may_reenter; /* a tail call that no probe sees may lead back to it */
	bool may_vanish; /* a tail call that no probe sees may lead to code with no probes */
	bool ends_at_callers; /* its return addresses are probed */
	struct function *next;
};

/* Where a thread is. */
struct position {
	const struct hit *hit;
	uint64_t stack;
	uint64_t return_address; /* or 0 if it is not known */
};

struct beginning {
	const struct function *function;
	uint32_t id;
	struct payload *arguments;
	bool has_result;
};

struct ending {
	const struct function *const *functions; /* whose calls may end at this place */
	size_t nr_functions;
	const struct fetched *result;
	bool has_text;
};

/* Declares an event of a call, which has @fields and then those that the pairing adds. */
uint32_t pairing_declare(const char *name, bool is_end, const struct field *fields,
			 unsigned int nr_fields);

/* Returns a new identity, for a span that is a block or else a task. */
uint64_t pairing_identity(bool is_task);

/* It may be called more than once. */
void pairing_start(void);

/* Whether every probe fires by then, and whether records may be missing soon after it. */
bool pairing_has_started(struct moment at);
bool pairing_is_losing(struct moment at);

void pairing_begin(const struct position *at, const struct beginning *beginning);
void pairing_return(const struct position *at, const struct ending *ending);

/* The call at this position may be about to enter @function again, as the same call or a new one.
 */
void pairing_loop(const struct position *at, const struct function *function, bool is_new_call);

/* Returns the return address of the running call of @function at this position, or 0. */
uint64_t pairing_return_address(const struct position *at, const struct function *function);

/* No probe will see the end of the calls at this position. */
void pairing_abandon(const struct position *at);

/* The thread is about to throw or jump from this position, or has landed at it. */
void pairing_leap(const struct position *at, bool is_swap);
void pairing_land(const struct position *at, enum landing_kind kind);

/* Until @ns, the process may leave a call unseen, since it has code whose probes came late. */
void pairing_doubt(struct task *task, uint64_t ns);

/* Any call may be left unseen, since an unwinder cannot be probed. */
void pairing_doubt_all(void);

#endif
