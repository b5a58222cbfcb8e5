// SPDX-License-Identifier: MIT
/* Machines that messages join in both directions form a group, which has one reference. */
#include "tools/align/clocks.h"

/* A date that is this far behind another machine's was never set. */
#define UNSET_NS (365 * 24 * 3600 * (int64_t)NS_PER_S)

/* By the dates, messages that went one way may take this long. Then the dates are believed. */
#define BELIEVED_DELAY_NS ((int64_t)NS_PER_S)
#define LEAST_DELAY_NS 4

/* Fills @corridor for the clock @own. The other end's times go through @map, which may be NULL. */
static bool corridor_build(struct corridor *corridor, const struct link *link,
			   const struct clock *own, const struct clock_map *map)
{
	for (guint i = 0; i < link->messages->len; i++) {
		const struct message *message = &g_array_index(link->messages, struct message, i);
		bool came = message->to == own;

		corridor_add(corridor, came ? message->received_ns : message->sent_ns,
			     clock_to_common(map, came ? message->sent_ns : message->received_ns),
			     came);
	}
	return corridor_measure(corridor, alignment->choice.wander_ppm / 1e6);
}

static void link_fit(struct link *link)
{
	if (!link->nr_from[0] || !link->nr_from[1])
		return;
	for (int end = 0; end <= 1; end++) {
		link->is_contradicted |=
			!corridor_build(&link->corridors[end], link, link->ends[end], NULL);
		corridor_close(&link->corridors[end]);
	}
	link->is_bounded = !link->is_contradicted;
}

/* Prefers a clock whose date was set, and then one with many links, so that chains are short. */
static struct clock *reference_choose(void)
{
	int64_t latest_ns = LEAST_TIME_NS;
	struct clock *best = NULL;

	for (guint i = 0; i < alignment->clocks->len; i++) {
		if (!clock_at(i)->reference)
			latest_ns = MAX(latest_ns, clock_at(i)->last_ns);
	}
	for (guint i = 0; i < alignment->clocks->len; i++) {
		struct clock *clock = clock_at(i);

		if (!clock->reference &&
		    MAX(clock->last_ns, LEAST_TIME_NS) >= latest_ns - UNSET_NS &&
		    (!best || clock->links->len > best->links->len))
			best = clock;
	}
	return best;
}

/* Returns the narrowest link that leads out of the group, or NULL. */
static const struct link *exit_find(const struct clock *reference)
{
	const struct link *best = NULL;

	for (guint i = 0; i < alignment->links->len; i++) {
		const struct link *link = alignment->links->pdata[i];

		if (link->is_bounded &&
		    (link->ends[0]->reference == reference) !=
			    (link->ends[1]->reference == reference) &&
		    (!best || link->corridors[0].width_ns < best->corridors[0].width_ns))
			best = link;
	}
	return best;
}

static void group_dissolve(const struct clock *reference)
{
	for (guint i = 0; i < alignment->clocks->len; i++) {
		struct clock *clock = clock_at(i);

		if (clock->reference != reference)
			continue;
		clock->reference = clock;
		clock->is_contradicted = clock->is_placed = true;
		g_array_set_size(clock->map.knots, 0);
	}
}

static void group_form(struct clock *reference)
{
	reference->reference = reference;
	for (const struct link *link; (link = exit_find(reference));) {
		struct clock *added = link->ends[link->ends[0]->reference == reference];
		struct corridor corridor = { 0 };

		corridor_build(&corridor, link, added, &link_other(link, added)->map);
		corridor_thread(&corridor, &added->map);
		corridor_free(&corridor);
		added->reference = reference;
	}
	if (!group_make_causal(reference))
		group_dissolve(reference);
}

/* The shifts of the group with which its messages to and from placed groups do not arrive early. */
static struct range shifts_find(const struct clock *reference)
{
	struct range shifts = { INT64_MIN, INT64_MAX };

	for (guint i = 0; i < alignment->links->len; i++) {
		const struct link *link = alignment->links->pdata[i];
		const struct clock *own = link->ends[link->ends[1]->reference == reference];

		if (link->is_contradicted || own->reference != reference ||
		    !link_other(link, own)->reference->is_placed)
			continue;
		for (guint j = 0; j < link->messages->len; j++) {
			const struct message *sent =
				&g_array_index(link->messages, struct message, j);
			int64_t delay_ns = clock_to_common(&sent->to->map, sent->received_ns) -
					   clock_to_common(&sent->from->map, sent->sent_ns);

			delay_ns = MAX(delay_ns, INT64_MIN / 2) - LEAST_DELAY_NS;
			if (sent->to == own)
				shifts.least_ns = MAX(shifts.least_ns, -delay_ns);
			else
				shifts.most_ns = MIN(shifts.most_ns, delay_ns);
		}
	}
	return shifts;
}

static int64_t shift_choose(struct range shifts)
{
	int64_t nearest_ns = shifts.least_ns == INT64_MIN ? shifts.most_ns : shifts.least_ns;

	if (shifts.least_ns <= 0 && shifts.most_ns >= 0 &&
	    (shifts.least_ns > -BELIEVED_DELAY_NS || shifts.most_ns < BELIEVED_DELAY_NS))
		return 0;
	return nearest_ns;
}

static void group_shift(const struct clock *reference, int64_t shift_ns)
{
	for (guint i = 0; shift_ns && i < alignment->clocks->len; i++) {
		struct clock *clock = clock_at(i);
		g_autoptr(GArray) old = NULL;

		if (clock->reference != reference)
			continue;
		old = clock->map.knots;
		if (!old->len)
			knot_append(old, (struct knot){ clock->first_ns, clock->first_ns });
		clock->map.knots = g_array_new(false, false, sizeof(struct knot));
		for (guint j = 0; j < old->len; j++) {
			struct knot knot = g_array_index(old, struct knot, j);

			knot.common_ns = time_add(knot.common_ns, shift_ns, 0);
			knot_append(clock->map.knots, knot);
		}
	}
}

/* Messages that went only one way bound nothing, but they do say what came first. */
static void groups_order(const GPtrArray *references)
{
	for (guint i = 0; i < references->len; i++) {
		bool has_grown = !((struct clock *)references->pdata[i])->is_placed;

		((struct clock *)references->pdata[i])->is_placed = true;
		while (has_grown) {
			has_grown = false;
			for (guint j = i + 1; j < references->len; j++) {
				struct clock *next = references->pdata[j];
				struct range shifts;

				if (next->is_placed)
					continue;
				shifts = shifts_find(next);
				if (shifts.least_ns == INT64_MIN && shifts.most_ns == INT64_MAX)
					continue;
				group_shift(next, shift_choose(shifts));
				has_grown = next->is_placed = true;
			}
		}
	}
}

void clocks_place(void)
{
	g_autoptr(GPtrArray) references = g_ptr_array_new();

	for (guint i = 0; i < alignment->links->len; i++)
		link_fit(alignment->links->pdata[i]);
	for (struct clock *reference; (reference = reference_choose());) {
		group_form(reference);
		g_ptr_array_add(references, reference);
	}
	groups_order(references);
}
