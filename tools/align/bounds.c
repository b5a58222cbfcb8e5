// SPDX-License-Identifier: MIT
/* The bounds come from the corridors alone, so they hold whichever way the maps run through those.
 */
#include <math.h>

#include "tools/align/clocks.h"

/* The worst error is sought to within this factor, in at most 2 to this power steps. */
#define WORST_TOLERANCE 1.02
#define MAX_HALVINGS 17

bool clocks_are_aligned(const struct clock *a, const struct clock *b)
{
	const struct link *link = a == b ? NULL : link_find(a, b);

	return a->reference == b->reference && !(link && link->is_contradicted);
}

bool machines_are_aligned(const struct machine *a, const struct machine *b)
{
	return a == b || (a->clock && b->clock && clocks_are_aligned(clock_of(a), clock_of(b)));
}

static void routes_find(struct clock *to)
{
	g_autofree double *widths_ns = g_new(double, alignment->clocks->len);

	to->routes = g_new0(struct link *, alignment->clocks->len);
	for (guint i = 0; i < alignment->clocks->len; i++)
		widths_ns[i] = i == to->index ? 0 : INFINITY;
	for (bool has_changed = true; has_changed;) {
		has_changed = false;
		for (guint i = 0; i < 2 * alignment->links->len; i++) {
			struct link *link = alignment->links->pdata[i / 2];
			guint from = link->ends[i % 2]->index, next = link->ends[!(i % 2)]->index;
			double width_ns = widths_ns[next] + link->corridors[i % 2].width_ns;

			if (!link->is_bounded || width_ns >= widths_ns[from])
				continue;
			widths_ns[from] = width_ns;
			to->routes[from] = link;
			has_changed = true;
		}
	}
}

struct link *route_first(const struct clock *from, struct clock *to)
{
	if (!to->routes)
		routes_find(to);
	return to->routes[from->index];
}

static struct range link_cross(const struct link *link, const struct clock *from,
			       struct range range)
{
	const struct corridor *corridor = &link->corridors[link->ends[1] == from];

	return (struct range){ corridor_floor_ns(corridor, range.least_ns),
			       corridor_ceiling_ns(corridor, range.most_ns) };
}

struct range clock_transfer(const struct clock *from, int64_t ns, struct clock *to)
{
	struct range range = { ns, ns };

	for (const struct link *link; (link = route_first(from, to)); from = link_other(link, from))
		range = link_cross(link, from, range);
	return range;
}

struct range align_duration(const struct machine *from, int64_t begin_ns, const struct machine *to,
			    int64_t end_ns)
{
	struct range end = { end_ns, end_ns };

	if (from != to) {
		end = clock_transfer(clock_of(to), clock_to_own(to->clock, end_ns), clock_of(from));
		end.least_ns = clock_to_common(from->clock, end.least_ns);
		end.most_ns = clock_to_common(from->clock, end.most_ns);
	}
	return (struct range){ MAX(MIN(end.least_ns, end_ns) - begin_ns, 0),
			       MAX(MAX(end.most_ns, end_ns) - begin_ns, 0) };
}

int64_t clock_error_ns(const struct clock *clock, int64_t ns)
{
	struct range range = clock_transfer(clock, ns, clock->reference);
	int64_t placed_ns = clock_to_own(&clock->reference->map, clock_to_common(&clock->map, ns));

	return MAX(range.most_ns - placed_ns, placed_ns - range.least_ns);
}

int64_t align_error_ns(const struct machine *machine, int64_t ns)
{
	const struct clock *clock = clock_of(machine);

	if (!clock || clock->reference == clock)
		return -1;
	return clock_error_ns(clock, clock_to_own(&clock->map, ns));
}

/* By how much the error can change in a nanosecond. */
static double error_steepness(const struct clock *clock)
{
	const struct knot *knots = (const void *)clock->map.knots->data;
	double least = 1, most = 1, slowest = 1 + clock->map.gain, fastest = slowest;

	for (guint i = 1; i < clock->map.knots->len; i++) {
		double rate = (double)(knots[i].common_ns - knots[i - 1].common_ns) /
			      (double)(knots[i].own_ns - knots[i - 1].own_ns);

		slowest = MIN(slowest, rate);
		fastest = MAX(fastest, rate);
	}
	for (const struct link *link; (link = route_first(clock, clock->reference));
	     clock = link_other(link, clock)) {
		least *= 1 + link->corridors[link->ends[1] == clock].least_gain;
		most *= 1 + link->corridors[link->ends[1] == clock].most_gain;
	}
	return MAX(fabs(most - slowest), fabs(fastest - least));
}

struct search {
	const struct clock *clock;
	double steepness, found_ns, limit_ns;
};

static void worst_seek(struct search *search, struct range time, double first_ns, double last_ns,
		       int depth)
{
	int64_t length_ns = time.most_ns - time.least_ns, middle = time.least_ns + length_ns / 2;
	double peak_ns = (first_ns + last_ns + search->steepness * (double)length_ns) / 2, error_ns;

	search->found_ns = MAX(search->found_ns, MAX(first_ns, last_ns));
	if (peak_ns <= WORST_TOLERANCE * search->found_ns || depth == MAX_HALVINGS) {
		search->limit_ns = MAX(search->limit_ns, peak_ns);
		return;
	}
	error_ns = (double)clock_error_ns(search->clock, middle);
	worst_seek(search, (struct range){ time.least_ns, middle }, first_ns, error_ns, depth + 1);
	worst_seek(search, (struct range){ middle, time.most_ns }, error_ns, last_ns, depth + 1);
}

int64_t clock_worst_error_ns(const struct clock *clock, int64_t from_ns, int64_t to_ns)
{
	struct search search = { clock, error_steepness(clock), 0, 0 };

	worst_seek(&search, (struct range){ from_ns, to_ns },
		   (double)clock_error_ns(clock, from_ns), (double)clock_error_ns(clock, to_ns), 0);
	/* The last term is for the rounding of the conversions. */
	return time_add(0, 0, MAX(search.limit_ns, search.found_ns) + 8);
}
