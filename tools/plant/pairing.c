// SPDX-License-Identifier: MIT
#include "tools/plant/pairing.h"

#include <search.h>
#include <string.h>
#include <sys/param.h>
#include <urcu/list.h>

#include <uapi/span.h>

#include "daemon/base/call-format.h"
#include "daemon/base/clock.h"

/* Stack pointers that are further apart than this are taken to be on different stacks. */
#define STACK_REACH (16 * MIB)
#define MAX_CALLS 200000 /* of a process */
#define NR_GHOSTS 8

struct call {
	uint64_t stack;
	uint64_t return_address;
	uint64_t identity;
	const struct function *function;
	struct call *below; /* the call whose tail call this is, or NULL */
	struct caller *caller; /* NULL once that thread has ended */
	struct cds_list_head in_caller, in_process; /* the oldest first */
	bool has_result;
	bool is_doubted; /* it may have been left, so it is open no longer than its thread runs */
	bool may_loop, may_reenter;
};

struct watched {
	struct space *space;
	unsigned int nr_callers;
	void *tree; /* of calls, by stack pointer */
	struct cds_list_head calls;
	size_t nr_calls;
	uint64_t doubted_until_ns;
	bool has_fibers, jumps_between_fibers;
	/* The latest calls that a longjmp() seemed to leave. */
	struct {
		uint64_t stack, return_address;
	} ghosts[NR_GHOSTS];
	unsigned int nr_ghosts;
};

struct caller {
	struct task *task;
	struct watched *process;
	struct cds_list_head calls;
	uint64_t leap_stack; /* from where it is throwing or jumping, or 0 */
	bool is_swapping; /* it is in swapcontext(), which on ARM goes on in setcontext() */
	uint32_t cpu;
};

static struct {
	void *processes;
	uint32_t serial;
	bool doubts_all;
	uint64_t started_ns; /* before then, a probe at an exit may not have fired yet */
	uint64_t losing_until_ns; /* UINT64_MAX until the full ring has been read */
} pairing = { .started_ns = UINT64_MAX };

uint32_t pairing_declare(const char *name, bool is_end, const struct field *fields,
			 unsigned int nr_fields)
{
	AUTO_FREE char *event = format_text("%s_%s", name, is_end ? "end" : "begin");
	struct field all[MAX_ARGUMENTS + 2];

	for (unsigned int i = 0; i < nr_fields; i++)
		all[i] = fields[i];
	if (is_end)
		all[nr_fields++] = (struct field)UNSIGNED_FIELD(WEFT_CALL_UNWOUND_FIELD, 1);
	all[nr_fields++] = (struct field)HEX_FIELD(WEFT_SPAN_FIELD, 8);
	return writer_declare(LANE_CALLS, event, all, nr_fields);
}

uint64_t pairing_identity(bool is_task)
{
	pairing.serial = pairing.serial % WEFT_SPAN_SERIAL_MASK + 1;
	return pairing.serial | (uint64_t)WEFT_SPAN_NO_DEPTH << WEFT_SPAN_DEPTH_SHIFT |
	       (uint64_t)(is_task ? WEFT_SPAN_TASK : WEFT_SPAN_BLOCK) << WEFT_SPAN_MODE_SHIFT;
}

/* Both kinds of tree item start with their key. */
static int stack_compare(const void *left, const void *right)
{
	uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;

	return (a > b) - (a < b);
}

static int space_compare(const void *left, const void *right)
{
	uintptr_t a = (uintptr_t) * (void *const *)left, b = (uintptr_t) * (void *const *)right;

	return (a > b) - (a < b);
}

static struct caller *caller_of(struct task *task, struct moment at)
{
	struct caller *caller = task->tapped;
	struct watched **found;

	if (!caller) {
		task->tapped = caller = NEW(struct caller);
		caller->task = task;
		CDS_INIT_LIST_HEAD(&caller->calls);
		found = tfind(&task->space, &pairing.processes, space_compare);
		caller->process = found ? *found : NEW(struct watched);
		caller->process->nr_callers++;
		if (!found) {
			caller->process->space = task->space;
			CDS_INIT_LIST_HEAD(&caller->process->calls);
			must(tsearch(caller->process, &pairing.processes, space_compare));
		}
	}
	caller->cpu = at.cpu;
	return caller;
}

/* Returns the newest call with that stack pointer, or NULL. */
static struct call *call_find(struct watched *process, uint64_t stack)
{
	struct call **found = tfind(&stack, &process->tree, stack_compare);

	return found ? *found : NULL;
}

static void word_add(struct payload *payload, uint64_t word, unsigned int size_bytes)
{
	payload_add(payload, &(struct field)UNSIGNED_FIELD("", size_bytes),
		    (struct fetched){ .word = word });
}

static void end_put(const struct call *call, const struct task *task, struct moment at,
		    enum weft_call_end how, const struct ending *ending)
{
	const struct function *function = call->function;
	const struct fetched *result = ending ? ending->result : NULL;
	bool has_result = ending && call->has_result &&
			  (ending->has_text || function->result.shape != WEFT_SHAPE_STRING);
	uint64_t identity = call->identity;
	struct payload payload;

	payload.size_bytes = 0;
	if (has_result)
		payload_add(&payload, &function->result,
			    abi_take(function->abi, &function->result, &result));
	if (!call->caller || call->caller->task != task)
		identity = (identity & ~(7ULL << WEFT_SPAN_MODE_SHIFT)) |
			   (uint64_t)WEFT_SPAN_MOVED << WEFT_SPAN_MODE_SHIFT;
	word_add(&payload, how, 1);
	word_add(&payload, identity, 8);
	writer_put(LANE_CALLS, has_result ? function->end_id : function->bare_end_id, at,
		   &task->ids, payload.bytes, payload.size_bytes);
}

static void call_free(struct watched *process, struct call *call)
{
	cds_list_del(&call->in_caller);
	cds_list_del(&call->in_process);
	process->nr_calls--;
	free(call);
}

/* Ends all calls with that stack pointer, the newest first. With no @task, it writes nothing. */
static void calls_end(struct watched *process, uint64_t stack, const struct task *task,
		      struct moment at, enum weft_call_end how, const struct ending *ending)
{
	struct call *call = call_find(process, stack);

	tdelete(&stack, &process->tree, stack_compare);
	for (struct call *below; call; call = below) {
		below = call->below;
		if (task)
			end_put(call, task, at, how, ending);
		call_free(process, call);
	}
}

/* Returns the thread's call that began last before the one at @link and its tail calls, or NULL. */
static struct call *call_before(struct caller *caller, struct cds_list_head *link)
{
	struct call *call =
		link == &caller->calls ? NULL : cds_list_entry(link, struct call, in_caller);

	for (link = link->prev; link != &caller->calls; link = link->prev) {
		struct call *earlier = cds_list_entry(link, struct call, in_caller);

		if (!call || earlier->stack != call->stack)
			return earlier;
	}
	return NULL;
}

#define for_each_call(call, next, caller)                                      \
	for (struct call *call = call_before(caller, &(caller)->calls), *next; \
	     call && (next = call_before(caller, &call->in_caller), true); call = next)

static bool is_just_below(uint64_t low, uint64_t high)
{
	return high - low - 1 < STACK_REACH;
}

/* The thread is above some of its calls. They were left unseen, or it is in a fiber or a handler.
 */
static void deeper_doubt(struct caller *caller, uint64_t stack)
{
	if (caller->process->has_fibers)
		return;
	for_each_call(call, next, caller)
	{
		if (call->is_doubted || !is_just_below(call->stack, stack))
			break;
		call->is_doubted = true;
	}
}

/* A function has all the exits of those in its binary to which it jumps. */
static bool leads_to(const struct function *from, const struct function *to)
{
	if (from == to || from->image != to->image)
		return false;
	for (size_t i = 0; to->located.nr_exits && i < from->located.nr_exits; i++) {
		if (from->located.exits[i].spot.address == to->located.exits->spot.address)
			return true;
	}
	return !to->located.nr_exits;
}

/* Whether an entry at the stack pointer of the running call @top comes from a tail call. */
static bool is_tail_call(const struct call *top, const struct position *at,
			 const struct function *function)
{
	if (top->return_address != at->return_address)
		return false;
	return leads_to(top->function, function) ||
	       (!top->is_doubted && (top->may_reenter || top->function->may_reenter));
}

static void ghosts_forget(struct watched *process, uint64_t stack)
{
	for (unsigned int i = 0; i < MIN(process->nr_ghosts, NR_GHOSTS); i++) {
		if (process->ghosts[i].stack == stack)
			process->ghosts[i].stack = 0;
	}
}

static struct call *call_add(struct caller *caller, const struct position *at,
			     const struct beginning *beginning)
{
	struct watched *process = caller->process;
	struct call *call = NEW(struct call), **slot;

	*call = (struct call){
		.stack = at->stack,
		.return_address = at->return_address,
		.identity = pairing_identity(process->has_fibers),
		.function = beginning->function,
		.caller = caller,
		.has_result = beginning->has_result,
		.is_doubted = pairing.doubts_all || at->hit->at.ns < process->doubted_until_ns,
	};
	slot = must(tsearch(call, &process->tree, stack_compare));
	call->below = *slot == call ? NULL : *slot;
	*slot = call;
	cds_list_add_tail(&call->in_caller, &caller->calls);
	cds_list_add_tail(&call->in_process, &process->calls);
	process->nr_calls++;
	return call;
}

static void oldest_end(struct watched *process, const struct task *task, struct moment at,
		       enum weft_call_end how)
{
	const struct call *oldest = cds_list_first_entry(&process->calls, struct call, in_process);

	calls_end(process, oldest->stack, oldest->caller ? oldest->caller->task : task, at, how,
		  NULL);
}

bool pairing_has_started(struct moment at)
{
	return at.ns >= pairing.started_ns;
}

bool pairing_is_losing(struct moment at)
{
	return at.ns < pairing.losing_until_ns;
}

void pairing_begin(const struct position *at, const struct beginning *beginning)
{
	struct task *task = at->hit->task;
	struct caller *caller = caller_of(task, at->hit->at);
	struct watched *process = caller->process;
	struct call *top = call_find(process, at->stack);

	if (!pairing_has_started(at->hit->at))
		return;
	for (struct call *call = top; call; call = call->below) {
		if (call->function == beginning->function && call->may_loop &&
		    call->return_address == at->return_address) {
			call->may_loop = false;
			return;
		}
	}
	if (top && !is_tail_call(top, at, beginning->function))
		calls_end(process, at->stack, task, at->hit->at, WEFT_CALL_UNSEEN, NULL);
	if (process->nr_calls >= MAX_CALLS)
		oldest_end(process, task, at->hit->at, WEFT_CALL_UNSEEN);
	deeper_doubt(caller, at->stack);
	ghosts_forget(process, at->stack);
	word_add(beginning->arguments, call_add(caller, at, beginning)->identity, 8);
	writer_put(LANE_CALLS, beginning->id, at->hit->at, &task->ids, beginning->arguments->bytes,
		   beginning->arguments->size_bytes);
	if (pairing_is_losing(at->hit->at))
		calls_end(process, at->stack, task, at->hit->at, WEFT_CALL_LOST, NULL);
}

static bool may_end_at(const struct call *call, const struct position *at,
		       const struct ending *ending)
{
	if (call->is_doubted && at->return_address && at->return_address != call->return_address)
		return false;
	for (; call; call = call->below) {
		for (size_t i = 0; i < ending->nr_functions; i++) {
			if (ending->functions[i] == call->function)
				return true;
		}
	}
	return false;
}

/* A call that returns although a longjmp() had left it shows that the jumps switch fibers. */
static void ghosts_check(struct watched *process, const struct position *at)
{
	for (unsigned int i = 0; i < MIN(process->nr_ghosts, NR_GHOSTS); i++) {
		if (process->ghosts[i].stack == at->stack &&
		    process->ghosts[i].return_address == at->return_address)
			process->has_fibers = process->jumps_between_fibers = true;
	}
}

void pairing_return(const struct position *at, const struct ending *ending)
{
	struct caller *caller = caller_of(at->hit->task, at->hit->at);
	struct watched *process = caller->process;
	struct call *top = call_find(process, at->stack);

	if (!top)
		ghosts_check(process, at);
	if (!top || !may_end_at(top, at, ending))
		return;
	/* If a later call is still running, the two are on different stacks, or it was left unseen.
	 */
	process->has_fibers |= top->caller != caller;
	if (!process->has_fibers) {
		for_each_call(call, next, caller)
		{
			if (call->stack == at->stack)
				break;
			call->is_doubted = true;
		}
	}
	calls_end(process, at->stack, caller->task, at->hit->at, WEFT_CALL_RETURNED, ending);
}

static struct call *call_of(const struct position *at, const struct function *function)
{
	struct call *call = call_find(caller_of(at->hit->task, at->hit->at)->process, at->stack);

	while (call && call->function != function)
		call = call->below;
	return call;
}

void pairing_loop(const struct position *at, const struct function *function, bool is_new_call)
{
	struct call *call = call_of(at, function);

	if (call)
		*(is_new_call ? &call->may_reenter : &call->may_loop) = true;
}

uint64_t pairing_return_address(const struct position *at, const struct function *function)
{
	const struct call *call = call_of(at, function);

	return call ? call->return_address : 0;
}

void pairing_abandon(const struct position *at)
{
	calls_end(caller_of(at->hit->task, at->hit->at)->process, at->stack, at->hit->task,
		  at->hit->at, WEFT_CALL_UNSEEN, NULL);
}

void pairing_leap(const struct position *at, bool is_swap)
{
	struct caller *caller = caller_of(at->hit->task, at->hit->at);

	caller->leap_stack = caller->is_swapping ? 0 : at->stack;
	caller->is_swapping = is_swap;
}

enum verdict {
	KEPT,
	DOUBTED,
	LEFT,
};

/* Judges a call of a thread that has gone from the stack pointer @from, or 0, to @to. */
static enum verdict call_judge(const struct call *call, uint64_t from, uint64_t to)
{
	bool is_under = is_just_below(call->stack + call->function->abi->pushed_bytes, to + 1);

	if (!from)
		return !is_under ? KEPT : call->caller->process->has_fibers ? DOUBTED : LEFT;
	if (is_just_below(from, to + 1))
		return is_under && call->stack >= from ? LEFT : KEPT;
	/* It has left another stack, such as that of a signal handler, which may lie within this
	 * one. */
	if (is_just_below(from, call->stack + 1))
		return is_just_below(to, from) ? DOUBTED : LEFT;
	return is_under ? LEFT : KEPT;
}

void pairing_land(const struct position *at, enum landing_kind kind)
{
	struct caller *caller = caller_of(at->hit->task, at->hit->at);
	struct watched *process = caller->process;
	bool is_sure = kind == LANDING_EXCEPTION ||
		       (kind == LANDING_LONGJMP && !process->jumps_between_fibers);
	uint64_t from = caller->is_swapping ? 0 : caller->leap_stack;

	caller->leap_stack = 0;
	caller->is_swapping = false;
	process->has_fibers |= kind == LANDING_CONTEXT;
	/* swapcontext() leaves no call for good. */
	if (kind == LANDING_CONTEXT && !from)
		return;
	for_each_call(call, next, caller)
	{
		enum verdict verdict = call_judge(call, from, at->stack);

		call->is_doubted |= verdict != KEPT;
		if (verdict != LEFT || !is_sure)
			continue;
		if (kind == LANDING_LONGJMP) {
			unsigned int i = process->nr_ghosts++ % NR_GHOSTS;

			process->ghosts[i].stack = call->stack;
			process->ghosts[i].return_address = call->return_address;
		}
		calls_end(process, call->stack, caller->task, at->hit->at, WEFT_CALL_UNWOUND, NULL);
	}
}

void pairing_doubt(struct task *task, uint64_t ns)
{
	const struct caller *known = task->tapped;
	struct watched *process =
		caller_of(task, (struct moment){ .cpu = known ? known->cpu : 0 })->process;
	struct call *call;

	process->doubted_until_ns = MAX(process->doubted_until_ns, ns);
	cds_list_for_each_entry(call, &process->calls, in_process)
		call->is_doubted = true;
}

void pairing_doubt_all(void)
{
	pairing.doubts_all = true;
}

static void doubted_end(struct caller *caller, struct moment at)
{
	for_each_call(call, next, caller)
	{
		if (call->is_doubted)
			calls_end(caller->process, call->stack, caller->task, at, WEFT_CALL_UNSEEN,
				  NULL);
	}
}

/* The thread's other calls have no end, unless another thread goes on with a fiber. */
static void caller_end(struct task *task, struct moment at)
{
	struct caller *caller = task->tapped;
	struct watched *process = caller ? caller->process : NULL;

	if (!caller)
		return;
	doubted_end(caller, at);
	while (!cds_list_empty(&caller->calls)) {
		struct call *call = cds_list_first_entry(&caller->calls, struct call, in_caller);

		call->caller = NULL;
		cds_list_del_init(&call->in_caller);
		if (!process->has_fibers)
			calls_end(process, call->stack, NULL, at, WEFT_CALL_UNSEEN, NULL);
	}
	if (!--process->nr_callers) {
		while (process->nr_calls)
			oldest_end(process, NULL, at, WEFT_CALL_UNSEEN);
		tdelete(process, &pairing.processes, space_compare);
		free(process);
	}
	free(caller);
	task->tapped = NULL;
}

static void exec_take(struct task *task, struct moment at)
{
	struct caller *caller = task->tapped;

	if (!caller)
		return;
	for_each_call(call, next, caller)
		calls_end(caller->process, call->stack, task, at,
			  call->is_doubted ? WEFT_CALL_UNSEEN : WEFT_CALL_UNWOUND, NULL);
	caller_end(task, at);
}

/* The next return at a call's stack pointer may be that of a call whose entry was lost. */
static void calls_abandon(struct task *task, void *at)
{
	const struct caller *caller = task->tapped;

	while (caller && caller->process->nr_calls)
		oldest_end(caller->process, task, *(struct moment *)at, WEFT_CALL_LOST);
}

static void loss_take(uint64_t since_ns, struct moment at)
{
	if (since_ns != at.ns)
		return;
	pairing.losing_until_ns = UINT64_MAX;
	tasks_for_each(calls_abandon, &at);
}

static void time_take(uint64_t ns)
{
	if (pairing.losing_until_ns == UINT64_MAX)
		pairing.losing_until_ns = clock_now_ns();
}

static void caller_finish(struct task *task, void *ns)
{
	const struct caller *caller = task->tapped;

	if (caller)
		caller_end(task, (struct moment){ *(uint64_t *)ns, caller->cpu });
}

static void finish_take(uint64_t ns)
{
	tasks_for_each(caller_finish, &ns);
}

static void start_take(uint64_t ns)
{
	pairing.started_ns = ns;
}

void pairing_start(void)
{
	static const struct tap_listener listener = { .started = start_take,
						      .executed = exec_take,
						      .exited = caller_end,
						      .lost = loss_take,
						      .passed = time_take,
						      .finished = finish_take };
	static bool listens;

	if (!listens)
		tap_listen(&listener);
	listens = true;
}
