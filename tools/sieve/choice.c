// SPDX-License-Identifier: MIT
#include "tools/sieve/choice.h"

#include <sys/param.h>

#include "daemon/base/wire.h"
#include "tools/sieve/pieces.h"
#include "tools/sieve/sleepers.h"
#include "tools/sieve/timing.h"

#define MAX_CHOSEN 32

/* A span's surroundings reach this far to each side, and back as far as the span is long. */
#define MARGIN_NS (50 * NS_PER_MS)
#define LONGEST_MARGIN_NS NS_PER_S

/* They reach further back where that is cheap, to fast spans and to the start of others' waits. */
#define REACH_NS (10 * NS_PER_S)
#define REACH_BYTES MIB

/* A span that has been slow for this long may never end. */
#define STUCK_NS (5 * NS_PER_S)

/*
 * These are parts of --keep. The chosen spans have half, and the oldest open span the rest. One
 * span with its two margins fills such a half.
 */
#define CHOSEN_BYTES (config->keep_bytes / 2)
#define SPAN_BYTES (config->keep_bytes / 3)
#define MARGIN_BYTES (config->keep_bytes / 12)
#define PIECE_BYTES (config->keep_bytes / 32)

struct chosen {
	struct tally *tally;
	struct interval time;
	/* Its surroundings. The second is for the end of a span that is too large to keep whole. */
	struct interval parts[2];
	bool is_open, is_cut, is_stored;
};

static const struct sieve_config *config;
static struct chosen chosen[MAX_CHOSEN + 1];
static size_t nr_chosen;
static bool has_changed;
static void (*tell_readers)(void);

static uint64_t before(uint64_t ns, uint64_t length_ns)
{
	return ns - MIN(ns, length_ns);
}

static uint64_t length_of(const struct chosen *span)
{
	return span->time.to_ns - span->time.from_ns;
}

static struct chosen *chosen_find(const struct tally *tally, uint64_t begin_ns)
{
	for (struct chosen *span = chosen; span < chosen + nr_chosen; span++) {
		if (span->is_cut && span->tally == tally && span->time.from_ns == begin_ns)
			return span;
	}
	return NULL;
}

/* Between names, a span that is whole explains more than the two ends of a longer one. */
static bool is_worse(const struct chosen *span, const struct chosen *other)
{
	if (span->tally != other->tally && span->is_cut != other->is_cut)
		return span->is_cut;
	return length_of(span) < length_of(other);
}

/* The name that has the most gives up its shortest, so one slow name cannot crowd out the others.
 */
static void worst_evict(void)
{
	struct chosen *worst = chosen;
	size_t most = 0;

	for (struct chosen *span = chosen; span < chosen + nr_chosen; span++) {
		size_t count = 0;

		for (size_t i = 0; i < nr_chosen; i++)
			count += chosen[i].tally == span->tally;
		if (count > most || (count == most && is_worse(span, worst))) {
			most = count;
			worst = span;
		}
	}
	worst->tally->rejected_ns = MAX(worst->tally->rejected_ns, length_of(worst));
	*worst = chosen[--nr_chosen];
}

static uint64_t lead_find(const struct tally *tally, struct interval time)
{
	uint64_t length_ns = MIN(MAX(time.to_ns - time.from_ns, MARGIN_NS), LONGEST_MARGIN_NS);
	struct interval near = { before(time.from_ns, length_ns), time.from_ns };
	struct interval far = { before(time.from_ns, LONGEST_MARGIN_NS), time.from_ns };

	for (uint64_t i = 0; i < MIN(tally->count, NR_RECENT); i++)
		far.from_ns = MIN(far.from_ns, tally->recent_ns[i]);
	far.from_ns = MAX(before(far.from_ns, 1), before(time.from_ns, REACH_NS));
	return MIN(interval_fit_from(near, MARGIN_BYTES),
		   interval_fit_from(far, MIN(REACH_BYTES, MARGIN_BYTES)));
}

static void span_cut(struct chosen *span)
{
	span->is_cut = true;
	span->parts[0].to_ns = interval_fit_to(span->time, MARGIN_BYTES);
}

static struct chosen *chosen_add(struct tally *tally, struct interval time)
{
	struct chosen *span = &chosen[nr_chosen++];

	*span = (struct chosen){ .tally = tally, .time = time };
	span->parts[0] = (struct interval){ lead_find(tally, time), time.to_ns + MARGIN_NS };
	if (interval_bytes(time) > SPAN_BYTES)
		span_cut(span);
	return span;
}

static void span_offer(struct tally *tally, struct interval time, bool is_open)
{
	struct chosen *span;

	if (time.to_ns - time.from_ns <= tally->rejected_ns)
		return;
	span = chosen_find(tally, time.from_ns);
	if (!span)
		span = chosen_add(tally, time);
	span->time = time;
	span->is_open = is_open;
	span->is_stored = false;
	if (span->is_cut) {
		time.from_ns = MAX(time.from_ns, MIN(backlog.from_ns, time.to_ns));
		span->parts[1] = (struct interval){ interval_fit_from(time, MARGIN_BYTES),
						    time.to_ns + MARGIN_NS };
	}
	if (nr_chosen > MAX_CHOSEN)
		worst_evict();
}

static void span_withdraw(const struct tally *tally, uint64_t begin_ns)
{
	struct chosen *span = chosen_find(tally, begin_ns);

	if (span)
		*span = chosen[--nr_chosen];
}

void choice_init(const struct sieve_config *given, void (*tell)(void))
{
	config = given;
	tell_readers = tell;
	timing_init(config->slower_than_ns, (struct timing_hooks){ span_offer, span_withdraw });
}

static void cover(struct interval interval)
{
	has_changed |= pieces_cover(interval, PIECE_BYTES);
}

/* Stores as much of the span's surroundings as has come. */
static void span_store(struct chosen *span, bool is_last)
{
	struct interval *last = &span->parts[span->parts[1].to_ns != 0];

	if (last->to_ns > span->time.to_ns)
		last->to_ns = interval_fit_to((struct interval){ span->time.to_ns, last->to_ns },
					      MARGIN_BYTES);
	cover(span->parts[0]);
	cover(span->parts[1]);
	span->is_stored = is_last || last->to_ns < backlog.passed_ns;
	has_changed |= span->is_stored;
}

static size_t wanted_list(struct interval *wanted)
{
	for (size_t i = 0; i < 2 * nr_chosen; i++)
		wanted[i] = chosen[i / 2].parts[i % 2];
	return 2 * nr_chosen;
}

/* The oldest open span may yet be slow. Returns false if there is none. */
static bool open_interval(struct interval *interval)
{
	uint64_t begin_ns;

	if (!timing_oldest(&begin_ns))
		return false;
	interval->from_ns = interval_fit_from(
		(struct interval){ before(begin_ns, MARGIN_NS), begin_ns }, MARGIN_BYTES);
	interval->to_ns = backlog.passed_ns - 1;
	return true;
}

static void unwanted_drop(void)
{
	struct interval wanted[2 * ARRAY_SIZE(chosen) + 1];
	size_t count;

	while (nr_chosen > 1 && pieces_weigh(wanted, wanted_list(wanted)) > CHOSEN_BYTES)
		worst_evict();
	count = wanted_list(wanted);
	count += open_interval(&wanted[count]);
	if (pieces_select(wanted, count))
		tell_readers();
}

/* Returns the longest span that is not stored, of all or of those whose surroundings have come. */
static struct chosen *unstored_find(bool only_due, uint64_t tried)
{
	struct chosen *found = NULL;

	for (struct chosen *span = chosen; span < chosen + nr_chosen; span++) {
		if (span->is_stored || tried >> (span - chosen) & 1 ||
		    (only_due &&
		     MAX(span->parts[0].to_ns, span->parts[1].to_ns) >= backlog.passed_ns))
			continue;
		if (!found || length_of(span) > length_of(found))
			found = span;
	}
	return found;
}

/* The longest go first, so that few are written only to be evicted. */
static void chosen_store(bool only_due, bool is_last)
{
	uint64_t tried = 0;

	for (struct chosen *span; (span = unstored_find(only_due, tried));) {
		size_t count = nr_chosen;

		tried |= 1ULL << (span - chosen);
		span_store(span, is_last);
		unwanted_drop();
		/* An eviction moves the others. */
		if (nr_chosen != count)
			tried = 0;
	}
}

static void oversized_cut(void)
{
	struct interval time = { .to_ns = backlog.passed_ns - 1 };
	struct tally *tally;

	while ((tally = timing_oldest(&time.from_ns)) && interval_bytes(time) > SPAN_BYTES) {
		timing_cut_oldest();
		chosen_add(tally, time)->is_open = true;
		if (nr_chosen > MAX_CHOSEN)
			worst_evict();
	}
}

/* A span that hangs is stored each time that its age has doubled, in case the recorder is killed.
 */
static void stuck_store(void)
{
	static bool has_told;
	struct interval open;
	uint64_t begin_ns, age_ns;
	const struct tally *tally = timing_oldest(&begin_ns);

	if (!tally || !open_interval(&open))
		return;
	age_ns = open.to_ns - begin_ns;
	if (age_ns <= MAX(config->slower_than_ns, NS_PER_S))
		return;
	if (!pieces_have(
		    (struct interval){ MAX(begin_ns, backlog.from_ns), begin_ns + age_ns / 2 }))
		cover(open);
	if (age_ns > config->slower_than_ns + STUCK_NS && !has_told) {
		has_told = true;
		config->stuck(tally->name, age_ns);
	}
}

/* Returns the earliest time that is wanted and may not be stored. */
static uint64_t needed_from_ns(const struct interval *open)
{
	uint64_t from_ns = open ? open->from_ns : backlog.passed_ns;

	for (const struct chosen *span = chosen; span < chosen + nr_chosen; span++) {
		if (!span->is_stored)
			from_ns =
				MIN(from_ns,
				    span->parts[span->parts[1].to_ns && pieces_have(span->parts[0])]
					    .from_ns);
	}
	return from_ns;
}

static void backlog_trim(void)
{
	struct interval open;
	bool has_open = open_interval(&open), has_stored = false;
	uint64_t needed_ns = needed_from_ns(has_open ? &open : NULL);

	for (struct held_stream *stream; (stream = backlog_oldest());) {
		uint64_t end_ns = stream->oldest->header.end_ns;

		if (end_ns >= backlog.passed_ns ||
		    (backlog.size_bytes <= config->memory_bytes && end_ns + REACH_NS >= needed_ns))
			return;
		if (!has_stored && end_ns >= needed_ns &&
		    !pieces_have((struct interval){ MAX(needed_ns, backlog.from_ns), end_ns })) {
			chosen_store(false, false);
			has_stored = !has_open || open.from_ns <= end_ns;
			if (has_open && has_stored)
				cover(open);
			else if (has_open)
				needed_ns = open.from_ns;
		}
		sleepers_note(stream);
		backlog_drop(stream);
	}
}

bool choice_advance(bool is_last)
{
	has_changed = false;
	oversized_cut();
	chosen_store(!is_last, is_last);
	stuck_store();
	backlog_trim();
	unwanted_drop();
	return has_changed;
}

bool choice_has_kept(void)
{
	for (size_t i = 0; i < nr_chosen; i++) {
		if (chosen[i].is_stored && !chosen[i].is_open)
			return true;
	}
	return false;
}

json_t *choice_describe(void)
{
	json_t *rows = json_array();

	for (const struct chosen *span = chosen; span < chosen + nr_chosen; span++) {
		if (!span->is_stored || length_of(span) <= config->slower_than_ns)
			continue;
		json_array_append_new(
			rows, json_pack("{so sI sI sb sb}", "name", wire_text(span->tally->name),
					"begin_ns", (json_int_t)span->time.from_ns, "duration_ns",
					(json_int_t)length_of(span), "open", span->is_open, "whole",
					pieces_have(span->time)));
	}
	return rows;
}
