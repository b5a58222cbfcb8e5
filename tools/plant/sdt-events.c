// SPDX-License-Identifier: MIT
/*
 * A program may skip the probe that ends a span, as PostgreSQL does when a query fails. Such a span
 * is closed with no time when a jump or an exception lands above the frame that began it, when the
 * same span begins again in that frame, or when a span around it ends in its own frame.
 */
#include "tools/plant/sdt-events.h"

#include <search.h>
#include <string.h>

#include "daemon/base/call-format.h"
#include "tools/plant/binaries.h"
#include "tools/plant/exits.h"

/* Past this many open spans, a thread's oldest are given up. */
#define MAX_DEPTH 4096

static const struct fetch stack_fetch = { .place = "%sp" };

struct open_span {
	struct sdt_pair *pair;
	uint64_t stack;
	uint64_t identity;
};

struct thread {
	const struct task *task;
	struct sdt_pair *restarted; /* the latest whose span was taken as left, as it began again */
	uint32_t cpu; /* on which its latest span began */
	bool has_left; /* any span */
	struct open_span *spans; /* the oldest first */
	size_t depth, room;
};

static void *threads;

/* The binaries whose longjmp() is probed. */
static const struct image **jumpers;
static size_t nr_jumpers;

static int thread_compare(const void *left, const void *right)
{
	const struct thread *a = left, *b = right;

	return (a->task > b->task) - (a->task < b->task);
}

static struct thread *thread_find(const struct task *task)
{
	struct thread **found = tfind(&(struct thread){ .task = task }, &threads, thread_compare);

	return found ? *found : NULL;
}

static struct thread *thread_get(const struct task *task)
{
	struct thread *thread = thread_find(task);

	if (thread)
		return thread;
	thread = NEW(struct thread);
	thread->task = task;
	must(tsearch(thread, &threads, thread_compare));
	return thread;
}

static void word_add(struct payload *payload, uint64_t word, unsigned int size_bytes)
{
	payload_add(payload, &(struct field)UNSIGNED_FIELD("", size_bytes),
		    (struct fetched){ .word = word });
}

/* Returns its identity. */
static uint64_t span_remove(struct thread *thread, size_t index)
{
	uint64_t identity = thread->spans[index].identity;

	memmove(&thread->spans[index], &thread->spans[index + 1],
		(--thread->depth - index) * sizeof(*thread->spans));
	return identity;
}

static void span_leave(struct thread *thread, size_t index, struct moment at,
		       enum weft_call_end how)
{
	uint32_t id = thread->spans[index].pair->bare_end_id;
	struct payload payload;

	payload.size_bytes = 0;
	word_add(&payload, how, 1);
	word_add(&payload, span_remove(thread, index), 8);
	writer_put(LANE_CALLS, id, at, &thread->task->ids, payload.bytes, payload.size_bytes);
	thread->has_left = true;
}

/* Returns 1 more than the index of the pair's latest span, at @stack unless that is 0; or 0. */
static size_t span_find(const struct thread *thread, const struct sdt_pair *pair, uint64_t stack)
{
	size_t count = thread->depth;

	while (count && (thread->spans[count - 1].pair != pair ||
			 (stack && thread->spans[count - 1].stack != stack)))
		count--;
	return count;
}

/* The thread is in the frame of span @count less 1, so it has left the frames below that. */
static void inner_leave(struct thread *thread, size_t count, struct moment at)
{
	const struct open_span outer = thread->spans[count - 1];

	for (size_t i = thread->depth; i-- > count;) {
		const struct open_span *span = &thread->spans[i];

		if (span->stack < outer.stack && !span->pair->ends_elsewhere &&
		    (span->pair == outer.pair || span->pair->ends_in_frame))
			span_leave(thread, i, at, WEFT_CALL_UNWOUND);
	}
}

static uint64_t span_begin(struct thread *thread, struct sdt_pair *pair, uint64_t stack,
			   struct moment at)
{
	size_t count = pair->nests ? 0 : span_find(thread, pair, stack);

	if (count) {
		inner_leave(thread, count, at);
		span_leave(thread, count - 1, at, WEFT_CALL_UNWOUND);
		pair->skips_ends = true;
		thread->restarted = pair;
	}
	thread->cpu = at.cpu;
	if (thread->depth == MAX_DEPTH)
		span_leave(thread, 0, at, WEFT_CALL_UNSEEN);
	if (thread->depth == thread->room) {
		thread->room = 2 * thread->room + 4;
		thread->spans =
			must(reallocarray(thread->spans, thread->room, sizeof(*thread->spans)));
	}
	thread->spans[thread->depth] = (struct open_span){ pair, stack, pairing_identity(false) };
	return thread->spans[thread->depth++].identity;
}

/* Returns the identity for the end, or 0 if its span may be one that was closed already. */
static uint64_t span_end(struct thread *thread, struct sdt_pair *pair, uint64_t stack,
			 struct moment at)
{
	size_t count = pair->ends_elsewhere ? 0 : span_find(thread, pair, stack);

	if (count) {
		pair->ends_in_frame = true;
		inner_leave(thread, count, at);
	} else if (pair->ends_elsewhere || !pair->ends_in_frame || thread->restarted != pair) {
		count = span_find(thread, pair, 0);
		pair->ends_elsewhere |= count != 0;
	}
	if (count)
		return span_remove(thread, count - 1);
	pair->nests |= thread->restarted == pair;
	return thread->has_left ? 0 : pairing_identity(false);
}

static void arguments_add(struct payload *payload, const struct sdt_site *site,
			  const struct fetched *values)
{
	for (unsigned int i = 0; i < site->probe->nr_arguments; i++) {
		const struct field *field = &site->probe->arguments->fields[i];
		struct fetched value;

		if (field->flags & WEFT_FIELD_HIDDEN)
			continue;
		value = operand_value(&site->operands[i], values);
		values += site->operands[i].nr_fetches;
		if (field->flags & WEFT_FIELD_BOOL)
			value.word = value.word != 0;
		payload_add(payload, field, value);
	}
}

static void site_hit(void *arg, const struct hit *hit, const struct fetched *values)
{
	const struct sdt_site *site = arg;
	const struct sdt_probe *probe = site->probe;
	struct thread *thread = probe->pair ? thread_get(hit->task) : NULL;
	struct payload payload;

	payload.size_bytes = 0;
	arguments_add(&payload, site, thread ? values + 1 : values);
	if (thread) {
		uint64_t identity = !pairing_has_started(hit->at) ?
					    0 :
					    (probe->begins ? span_begin : span_end)(
						    thread, probe->pair, values->word, hit->at);

		if (!identity)
			return;
		if (!probe->begins)
			word_add(&payload, WEFT_CALL_RETURNED, 1);
		word_add(&payload, identity, 8);
	}
	writer_put(LANE_CALLS, probe->id, hit->at, &hit->task->ids, payload.bytes,
		   payload.size_bytes);
	if (thread && probe->begins && pairing_is_losing(hit->at))
		span_leave(thread, thread->depth - 1, hit->at, WEFT_CALL_LOST);
}

void sdt_pair_declare(struct sdt_pair *pair, const char *name)
{
	pair->bare_end_id = pairing_declare(name, true, NULL, 0);
}

void sdt_probe_declare(struct sdt_probe *probe, const char *name)
{
	struct field fields[MAX_ARGUMENTS];
	unsigned int count = 0;

	for (unsigned int i = 0; i < probe->nr_arguments; i++) {
		if (!(probe->arguments->fields[i].flags & WEFT_FIELD_HIDDEN))
			fields[count++] = probe->arguments->fields[i];
	}
	probe->id = probe->pair ? pairing_declare(name, !probe->begins, fields, count) :
				  writer_declare(LANE_CALLS, name, fields, count);
}

int sdt_site_add(struct sdt_site *site, const struct image *image, uint64_t address,
		 uint64_t semaphore, struct error *error)
{
	struct fetch fetches[1 + 2 * MAX_ARGUMENTS] = { stack_fetch };
	unsigned int count = site->probe->pair != NULL;

	for (unsigned int i = 0; i < site->probe->nr_arguments; i++) {
		for (unsigned int j = 0; j < site->operands[i].nr_fetches; j++)
			fetches[count++] = site->operands[i].fetches[j];
	}
	return site_add(&(struct site){ .image = image,
					.address = address,
					.semaphore = semaphore,
					.fetches = fetches,
					.nr_fetches = count,
					.hit = site_hit,
					.arg = site },
			error);
}

static void landing_hit(void *stack_bytes, const struct hit *hit, const struct fetched *values)
{
	uint64_t stack = values->word + (uint64_t)(intptr_t)stack_bytes;
	struct thread *thread = thread_find(hit->task);

	for (size_t i = thread ? thread->depth : 0; i--;) {
		if (thread->spans[i].stack < stack && !thread->spans[i].pair->ends_elsewhere)
			span_leave(thread, i, hit->at, WEFT_CALL_UNWOUND);
	}
}

static int image_landings_add(const struct image *image, struct error *error)
{
	AUTO_FREE struct landing *landings = NULL;
	size_t count = locate_landings(exits_file_of(image), &landings);
	int err = 0;

	for (size_t i = 0; i < count && !err; i++) {
		struct site site = { .image = image,
				     .address = landings[i].spot.address,
				     .fetches = &stack_fetch,
				     .nr_fetches = 1,
				     .hit = landing_hit,
				     .arg = (void *)(intptr_t)landings[i].spot.stack_bytes };

		if (landings[i].kind != LANDING_CONTEXT)
			err = site_add(&site, error);
		if (landings[i].kind == LANDING_LONGJMP) {
			jumpers = must(reallocarray(jumpers, nr_jumpers + 1, sizeof(image)));
			jumpers[nr_jumpers++] = image;
		}
	}
	return err;
}

static void all_leave(const struct task *task, struct moment at, enum weft_call_end how)
{
	struct thread *thread = thread_find(task);

	while (thread && thread->depth)
		span_leave(thread, thread->depth - 1, at, how);
}

/* They are not where the C library is Thumb code, or was not known at the start. */
static bool jumps_are_seen(const struct space *space)
{
	for (size_t i = 0; i < space->nr_regions; i++) {
		for (size_t j = 0; j < nr_jumpers; j++) {
			if (space->regions[i].image == jumpers[j])
				return true;
		}
	}
	return false;
}

/* A span that is still open counts as running, unless it may have been left unseen. */
static void exit_take(struct task *task, struct moment at)
{
	struct thread *thread = thread_find(task);

	if (!thread)
		return;
	for (size_t i = thread->depth; i--;) {
		if ((thread->spans[i].pair->skips_ends && !thread->spans[i].pair->nests) ||
		    !jumps_are_seen(task->space))
			span_leave(thread, i, at, WEFT_CALL_UNSEEN);
	}
	tdelete(thread, &threads, thread_compare);
	free(thread->spans);
	free(thread);
}

static void task_finish(struct task *task, void *ns)
{
	const struct thread *thread = thread_find(task);

	if (thread)
		exit_take(task, (struct moment){ *(uint64_t *)ns, thread->cpu });
}

static void finish_take(uint64_t ns)
{
	tasks_for_each(task_finish, &ns);
}

static void exec_take(struct task *task, struct moment at)
{
	all_leave(task, at, WEFT_CALL_UNWOUND);
}

static void task_lose(struct task *task, void *at)
{
	all_leave(task, *(struct moment *)at, WEFT_CALL_LOST);
}

static void loss_take(uint64_t since_ns, struct moment at)
{
	if (since_ns == at.ns)
		tasks_for_each(task_lose, &at);
}

int sdt_pairs_start(struct error *error)
{
	static const struct tap_listener listener = { .executed = exec_take,
						      .exited = exit_take,
						      .lost = loss_take,
						      .finished = finish_take };
	const struct image *image;

	pairing_start();
	tap_listen(&listener);
	for (size_t i = 0; (image = binaries_get(i)); i++) {
		if (image->fd >= 0 && image_landings_add(image, error))
			return -1;
	}
	return 0;
}
