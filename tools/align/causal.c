// SPDX-License-Identifier: MIT
/*
 * Each machine is placed by one link. If the links form a ring, a message on another link may then
 * arrive early. This moves its ends apart, and the times around them as little differently as it
 * can.
 */
#include <math.h>

#include "tools/align/clocks.h"

#define LEAST_DELAY_NS 4
#define LEAST_BEND 1e-7
#define BEND_STEP 3
#define EXTRA_ROUNDS 40

/* A move of less than this is none. */
#define SETTLED_NS 0.01

struct node {
	struct knot knot;
	double move_ns;
};

/* A message, whose receipt may move this much less than its send. */
struct tie {
	struct node *send, *receipt;
	double slack_ns;
	bool is_from_reference, is_to_reference;
};

struct web {
	const struct clock *reference;
	GPtrArray *nodes; /* an array for each clock */
	GArray *ties;
};

static bool link_is_inside(const struct link *link, const struct clock *reference)
{
	return !link->is_contradicted && link->ends[0]->reference == reference &&
	       link->ends[1]->reference == reference;
}

static GPtrArray *messages_list(const struct clock *reference, bool *has_early)
{
	GPtrArray *messages = g_ptr_array_new();

	for (guint i = 0; i < alignment->links->len; i++) {
		const struct link *link = alignment->links->pdata[i];

		for (guint j = 0; link_is_inside(link, reference) && j < link->messages->len; j++) {
			struct message *message = &g_array_index(link->messages, struct message, j);

			*has_early |= clock_to_common(&message->to->map, message->received_ns) <=
				      clock_to_common(&message->from->map, message->sent_ns);
			g_ptr_array_add(messages, message);
		}
	}
	return messages;
}

static int node_compare(const void *left, const void *right)
{
	const struct node *a = left, *b = right;

	return (a->knot.own_ns > b->knot.own_ns) - (a->knot.own_ns < b->knot.own_ns);
}

static void node_add(struct web *web, const struct clock *clock, int64_t ns)
{
	struct node node = { { ns, clock_to_common(&clock->map, ns) }, 0 };

	g_array_append_val((GArray *)web->nodes->pdata[clock->index], node);
}

static struct node *node_find(const struct web *web, const struct clock *clock, int64_t ns)
{
	const GArray *nodes = web->nodes->pdata[clock->index];

	return must(bsearch(&(struct node){ .knot.own_ns = ns }, nodes->data, nodes->len,
			    sizeof(struct node), node_compare));
}

static void web_spin(struct web *web, const GPtrArray *messages)
{
	for (guint i = 0; i < alignment->clocks->len; i++) {
		const struct clock *clock = clock_at(i);

		g_ptr_array_add(web->nodes, g_array_new(false, false, sizeof(struct node)));
		for (guint j = 0; clock->reference == web->reference && j < clock->map.knots->len;
		     j++)
			node_add(web, clock,
				 g_array_index(clock->map.knots, struct knot, j).own_ns);
	}
	for (guint i = 0; i < messages->len; i++) {
		const struct message *message = messages->pdata[i];

		node_add(web, message->from, message->sent_ns);
		node_add(web, message->to, message->received_ns);
	}
	for (guint i = 0; i < web->nodes->len; i++)
		g_array_sort(web->nodes->pdata[i], node_compare);
	for (guint i = 0; i < messages->len; i++) {
		const struct message *message = messages->pdata[i];
		struct tie tie = { node_find(web, message->from, message->sent_ns),
				   node_find(web, message->to, message->received_ns), 0,
				   message->from == web->reference, message->to == web->reference };

		tie.slack_ns = (double)(tie.receipt->knot.common_ns - tie.send->knot.common_ns) -
			       LEAST_DELAY_NS;
		g_array_append_val(web->ties, tie);
	}
}

/* Moves @node in the direction of @sign, until it lags @leader by at most @lag_ns. */
static bool node_drag(struct node *node, const struct node *leader, double lag_ns, double sign)
{
	if (sign * (leader->move_ns - node->move_ns) <= lag_ns + SETTLED_NS)
		return false;
	node->move_ns = leader->move_ns - sign * lag_ns;
	return true;
}

static void nodes_smooth(GArray *nodes, double bend, double sign)
{
	struct node *at = (void *)nodes->data;

	for (guint i = 1; i < nodes->len; i++)
		node_drag(&at[i], &at[i - 1],
			  bend * (double)(at[i].knot.own_ns - at[i - 1].knot.own_ns), sign);
	for (guint i = nodes->len; i-- > 1;)
		node_drag(&at[i - 1], &at[i],
			  bend * (double)(at[i].knot.own_ns - at[i - 1].knot.own_ns), sign);
}

/* Moves receipts later, or else sends earlier. Returns whether that came to rest. */
static bool web_relax(struct web *web, double bend, bool later)
{
	for (guint round = 0; round < 2 * web->nodes->len + EXTRA_ROUNDS; round++) {
		bool has_moved = false;

		for (guint i = 0; i < web->ties->len; i++) {
			const struct tie *tie = &g_array_index(web->ties, struct tie, i);

			if (later && node_drag(tie->receipt, tie->send, tie->slack_ns, 1)) {
				if (tie->is_to_reference)
					return false;
				has_moved = true;
			} else if (!later && !tie->is_from_reference) {
				has_moved |= node_drag(tie->send, tie->receipt, tie->slack_ns, -1);
			}
		}
		if (!has_moved)
			return true;
		for (guint i = 0; i < web->nodes->len; i++)
			nodes_smooth(web->nodes->pdata[i], bend, later ? 1 : -1);
	}
	return false;
}

/* The reference stays where it is. After the first step, the second need not move it if any way
 * does. */
static bool web_solve(struct web *web, double bend)
{
	for (guint i = 0; i < web->nodes->len; i++) {
		GArray *nodes = web->nodes->pdata[i];

		for (guint j = 0; j < nodes->len; j++)
			g_array_index(nodes, struct node, j).move_ns = 0;
	}
	return web_relax(web, bend, false) && web_relax(web, bend, true);
}

/* A node that has moved just as its neighbours have is no bend, unless the map had one there. */
static void map_rebuild(struct clock_map *map, const GArray *nodes)
{
	g_autoptr(GArray) old = map->knots;
	const struct node *at = (const void *)nodes->data;
	guint nr_passed = 0;

	map->knots = g_array_new(false, false, sizeof(struct knot));
	for (guint i = 0; i < nodes->len; i++) {
		bool was_knot =
			nr_passed < old->len &&
			g_array_index(old, struct knot, nr_passed).own_ns == at[i].knot.own_ns;

		nr_passed += was_knot;
		if (was_knot || (i && at[i - 1].move_ns != at[i].move_ns) ||
		    (i + 1 < nodes->len && at[i + 1].move_ns != at[i].move_ns))
			knot_append(map->knots,
				    (struct knot){ at[i].knot.own_ns, time_add(at[i].knot.common_ns,
									       0, at[i].move_ns) });
	}
}

bool group_make_causal(const struct clock *reference)
{
	bool has_early = false;
	g_autoptr(GPtrArray) messages = messages_list(reference, &has_early);
	g_autoptr(GPtrArray) nodes = g_ptr_array_new_with_free_func((GDestroyNotify)g_array_unref);
	g_autoptr(GArray) ties = g_array_new(false, false, sizeof(struct tie));
	struct web web = { reference, nodes, ties };
	double most_bend = MIN(2 * BEND_STEP * alignment->choice.wander_ppm / 1e6, 0.5), bend = 0;

	if (!has_early)
		return true;
	web_spin(&web, messages);
	while (!web_solve(&web, bend)) {
		bend = MAX(BEND_STEP * bend, LEAST_BEND);
		if (bend > most_bend)
			return false;
	}
	for (guint i = 0; i < nodes->len; i++) {
		if (clock_at(i)->reference == reference && clock_at(i) != reference)
			map_rebuild(&clock_at(i)->map, nodes->pdata[i]);
	}
	return true;
}
