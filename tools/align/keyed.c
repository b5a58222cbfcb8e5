// SPDX-License-Identifier: MIT
/* Finds messages among the spans with keys, and those spans whose pairing the clocks leave open. */
#include "tools/align/clocks.h"
#include "tools/read/field.h"

/* Where more than one in ten events has a key that repeats, any key may have done so unseen. */
#define MAX_REPEATED_PART 10

static guint pair_count(void)
{
	return alignment->choice.pairs ? alignment->choice.pairs->len : 0;
}

static const struct span_pair *pair_at(guint index)
{
	return &g_array_index(alignment->choice.pairs, struct span_pair, index);
}

static struct pair_use *use_of(guint pair, guint clock)
{
	return &alignment->uses[(size_t)pair * alignment->clocks->len + clock];
}

static void end_take(const struct event *event, guint pair, const char *name, bool is_send)
{
	static GString *key;
	struct field_ref field = event_member(event, name);
	struct sighting seen = { .ns = event->time_ns,
				 .clock = clock_of(event->type->machine)->index,
				 .series = pair,
				 .is_send = is_send };

	if (!field.type)
		return;
	key = key ? g_string_truncate(key, 0) : g_string_new("");
	field_append_key(key, field);
	seen.identity = hash_text(hash_add(0, pair), key->str, key->len);
	g_array_append_val(alignment->keyed, seen);
}

void keyed_take(const struct event *event)
{
	for (guint i = 0; i < pair_count(); i++) {
		const struct span_pair *pair = pair_at(i);

		if (pair->begin_key && !strcmp(pair->end, event->type->name))
			end_take(event, i, pair->end_key, false);
		if (pair->begin_key && !strcmp(pair->begin, event->type->name))
			end_take(event, i, pair->begin_key, true);
	}
}

/* Marks the sightings of one key that pair up within a machine. @open is all NULL, by clock. */
static void locals_mark(struct sighting *first, const struct sighting *end, struct sighting **open)
{
	for (struct sighting *seen = first; seen < end; seen++) {
		struct pair_use *use = use_of(seen->series, seen->clock);

		if (!seen->is_send && open[seen->clock])
			seen->is_local = open[seen->clock]->is_local = true;
		if (!seen->is_send)
			*(seen->is_local ? &use->nr_local_ends : &use->nr_foreign_ends) += 1;
		open[seen->clock] = seen->is_send ? seen : NULL;
	}
	for (struct sighting *seen = first; seen < end; seen++)
		open[seen->clock] = NULL;
}

/* Whether the key began twice, or ended twice on one machine. */
static bool key_repeats(const struct sighting *first, const struct sighting *end)
{
	if ((size_t)(end - first) > alignment->clocks->len + 1)
		return true;
	for (const struct sighting *a = first; a < end; a++) {
		for (const struct sighting *b = first; b < a; b++) {
			if (a->is_send == b->is_send && (a->is_send || a->clock == b->clock))
				return true;
		}
	}
	return false;
}

/* A machine that mostly ends its own spans may have begun this one too, unseen. */
static void key_match(struct sighting *first, const struct sighting *end)
{
	const struct span_pair *pair = pair_at(first->series);
	const struct sighting *send = first;

	while (send < end && !send->is_send)
		send++;
	if (send == end || send->is_local || !strcmp(pair->begin, pair->end))
		return;
	for (struct sighting *seen = first; seen < end; seen++) {
		const struct pair_use *use = use_of(seen->series, seen->clock);

		if (seen->clock != send->clock && use->nr_foreign_ends > use->nr_local_ends)
			message_add(send, seen);
	}
}

void keyed_match(void)
{
	g_autofree struct sighting **open = g_new0(struct sighting *, alignment->clocks->len);
	g_autofree uint64_t *counts = g_new0(uint64_t, pair_count() + 1);
	g_autofree uint64_t *repeats = g_new0(uint64_t, pair_count() + 1);
	struct sighting *all = (void *)alignment->keyed->data, *next;
	guint count = alignment->keyed->len;

	alignment->uses = g_new0(struct pair_use, (size_t)pair_count() * alignment->clocks->len);
	sightings_sort(alignment->keyed);
	for (struct sighting *first = all; count && first < all + count; first = next) {
		next = sightings_next(alignment->keyed, first);
		locals_mark(first, next, open);
		counts[first->series] += (size_t)(next - first);
		repeats[first->series] += key_repeats(first, next) ? (size_t)(next - first) : 0;
	}
	for (struct sighting *first = all; count && first < all + count; first = next) {
		next = sightings_next(alignment->keyed, first);
		if (repeats[first->series] > counts[first->series] / MAX_REPEATED_PART)
			alignment->has_repeated_keys = true;
		else if (!alignment->choice.is_off && !key_repeats(first, next))
			key_match(first, next);
	}
}

static uint64_t doubt_key(guint pair, guint clock, int64_t common_ns)
{
	return hash_add(hash_add(hash_add(0, pair), clock), (uint64_t)common_ns);
}

/* From here on, the times of the sightings are on the timeline. */
static void doubt(const struct sighting *seen)
{
	uint64_t key = doubt_key(seen->series, seen->clock, seen->ns);

	g_hash_table_add(alignment->doubted, g_memdup2(&key, sizeof(key)));
}

static bool order_is_sure(const struct sighting *earlier, const struct sighting *later)
{
	struct clock *from = clock_at(later->clock), *to = clock_at(earlier->clock);

	return from == to ||
	       (clocks_are_aligned(from, to) &&
		clock_transfer(from, clock_to_own(&from->map, later->ns), to).least_ns >
			clock_to_own(&to->map, earlier->ns));
}

static bool key_is_aligned(const struct sighting *first, const struct sighting *end)
{
	const struct sighting *sides[2] = { NULL, NULL };

	for (const struct sighting *seen = first; seen < end; seen++) {
		if (!seen->is_local && !sides[seen->is_send])
			sides[seen->is_send] = seen;
	}
	for (const struct sighting *seen = first; sides[0] && sides[1] && seen < end; seen++) {
		if (!seen->is_local && !clocks_are_aligned(clock_at(seen->clock),
							   clock_at(sides[!seen->is_send]->clock)))
			return false;
	}
	return true;
}

/* An end goes to the latest beginning. That must not hang on an order that the bound leaves open.
 */
static void key_doubt(const struct sighting *first, const struct sighting *end)
{
	const struct sighting *open = NULL, *replaced = NULL, *ended = NULL, *closed = NULL;
	bool is_aligned = key_is_aligned(first, end);

	for (const struct sighting *seen = first; seen < end; seen++) {
		if (seen->is_local)
			continue;
		if (!is_aligned) {
			doubt(seen);
		} else if (seen->is_send) {
			if (ended && !order_is_sure(ended, seen)) {
				doubt(seen);
				doubt(closed ? closed : ended);
			}
			replaced = open;
			open = seen;
		} else {
			if (replaced && !order_is_sure(open, seen))
				doubt(open);
			ended = seen;
			closed = open;
			open = replaced = NULL;
		}
	}
}

void keyed_doubt(void)
{
	struct sighting *all = (void *)alignment->keyed->data, *next;
	guint count = alignment->keyed->len;

	for (guint i = 0; i < count; i++)
		all[i].ns = clock_to_common(&clock_at(all[i].clock)->map, all[i].ns);
	sightings_sort(alignment->keyed);
	for (struct sighting *first = all; count && first < all + count; first = next) {
		next = sightings_next(alignment->keyed, first);
		key_doubt(first, next);
	}
	g_clear_pointer(&alignment->keyed, g_array_unref);
}

bool align_doubts(const struct span_pair *pair, const struct event *event)
{
	const struct clock *clock = clock_of(event->type->machine);
	uint64_t key =
		clock ? doubt_key((guint)(pair - pair_at(0)), clock->index, event->time_ns) : 0;

	return clock && g_hash_table_contains(alignment->doubted, &key);
}

int64_t align_open_until_ns(const struct span_pair *pair, const struct machine *machine,
			    int64_t begin_ns, int64_t limit_ns)
{
	struct clock *own = clock_of(machine);
	int64_t until_ns = own->last_ns;

	for (guint i = 0; i < alignment->clocks->len; i++) {
		const struct pair_use *use = use_of((guint)(pair - pair_at(0)), i);
		const struct clock *other = clock_at(i);
		int64_t last_ns;

		if (other == own || !use->nr_foreign_ends)
			continue;
		if (!clocks_are_aligned(other, own) ||
		    clock_transfer(other, other->first_ns, own).most_ns >
			    clock_to_own(&own->map, begin_ns))
			return INT64_MIN;
		last_ns = clock_transfer(other,
					 MIN(other->last_ns, clock_to_own(&other->map, limit_ns)),
					 own)
				  .least_ns;
		until_ns = MIN(until_ns, last_ns);
	}
	until_ns = MIN(clock_to_common(&own->map, until_ns), limit_ns);
	return until_ns < begin_ns ? INT64_MIN : until_ns;
}
