// SPDX-License-Identifier: MIT
#include "tools/align/corridor.h"

#include <math.h>

/* Linux lets adjtimex() change a clock's rate by a tenth, and there are two clocks. */
#define MAX_GAIN 0.25

/* Messages show only a part of the wander, so this many times as much is allowed for. */
#define WANDER_FACTOR 4

/* Messages that show this many times the wander that was assumed are taken to be mismatched. */
#define MAX_EXCESS 5

/* Clocks count whole nanoseconds, and each conversion rounds. */
#define ROUNDING_NS 2

/* A straight map may run this much further from the machine's own rate than is proven. */
#define GAIN_ALLOWANCE 1.1

static struct point *points_of(const GArray *points)
{
	return (struct point *)(void *)points->data;
}

void corridor_add(struct corridor *corridor, int64_t own_ns, int64_t other_ns, bool is_floor)
{
	int64_t since_ns, gained_ns;
	struct point point;

	if (!corridor->floors) {
		corridor->origin = (struct knot){ own_ns, other_ns };
		corridor->floors = g_array_new(false, false, sizeof(point));
		corridor->ceilings = g_array_new(false, false, sizeof(point));
	}
	since_ns = own_ns - corridor->origin.own_ns;
	if (__builtin_sub_overflow(other_ns - corridor->origin.common_ns, since_ns, &gained_ns))
		gained_ns = since_ns < 0 ? INT64_MAX : INT64_MIN;
	point.x = (double)since_ns + (is_floor ? 0.25 : -0.25);
	point.y = (double)gained_ns + (is_floor ? -ROUNDING_NS : ROUNDING_NS);
	g_array_append_val(is_floor ? corridor->floors : corridor->ceilings, point);
}

void corridor_free(struct corridor *corridor)
{
	g_clear_pointer(&corridor->floors, g_array_unref);
	g_clear_pointer(&corridor->ceilings, g_array_unref);
}

static int point_compare(const void *left, const void *right)
{
	const struct point *a = left, *b = right;

	return (a->x > b->x) - (a->x < b->x);
}

static double slope(struct point from, struct point to)
{
	return (to.y - from.y) / MAX(to.x - from.x, 0.5);
}

/*
 * Returns the least slope from one of @earlier to a later one of @later, with each y times @sign.
 * That is the slope of a tangent to the upper convex hull of those so far.
 */
static double least_slope(const GArray *earlier, const GArray *later, double sign)
{
	g_autofree struct point *hull = g_new0(struct point, earlier->len);
	const struct point *next = points_of(earlier), *end = next + earlier->len;
	double least = MAX_GAIN;
	guint count = 0;

	for (guint i = 0; i < later->len; i++) {
		struct point to = { points_of(later)[i].x, sign * points_of(later)[i].y };
		guint low = 0;

		for (; next < end && next->x <= to.x; next++) {
			struct point added = { next->x, sign * next->y };

			if (count && added.x == hull[count - 1].x && added.y <= hull[count - 1].y)
				continue;
			count -= count && added.x == hull[count - 1].x;
			while (count > 1 && slope(hull[count - 2], hull[count - 1]) <=
						    slope(hull[count - 1], added))
				count--;
			hull[count++] = added;
		}
		if (!count)
			continue;
		for (guint high = count - 1; low < high;) {
			guint middle = low + (high - low) / 2;

			if (slope(hull[middle + 1], to) < slope(hull[middle], to))
				low = middle + 1;
			else
				high = middle;
		}
		least = MIN(least, slope(hull[low], to));
	}
	return least;
}

bool corridor_measure(struct corridor *corridor, double wander)
{
	double shown;

	g_array_sort(corridor->floors, point_compare);
	g_array_sort(corridor->ceilings, point_compare);
	corridor->undercut_gain = least_slope(corridor->floors, corridor->ceilings, 1);
	corridor->reached_gain = -least_slope(corridor->ceilings, corridor->floors, -1);
	shown = corridor->reached_gain - corridor->undercut_gain;
	corridor->wander = MAX(wander, WANDER_FACTOR * shown);
	corridor->least_gain = MAX(corridor->reached_gain - corridor->wander, -MAX_GAIN);
	corridor->most_gain = MIN(corridor->undercut_gain + corridor->wander, MAX_GAIN);
	return shown <= MAX_EXCESS * wander && corridor->reached_gain < MAX_GAIN &&
	       corridor->undercut_gain > -MAX_GAIN;
}

/* A few messages fit wild drifts too, which would stretch all of the machine's durations. */
static double gain_choose(const struct corridor *corridor)
{
	double low = corridor->reached_gain, high = corridor->undercut_gain;
	double middle = (low + high) / 2, proven;

	if (low > high)
		return middle;
	proven = GAIN_ALLOWANCE * fabs(CLAMP(0, low, high));
	return CLAMP(middle, -proven, proven);
}

/* A floor or a ceiling, less the gain that was chosen. */
struct post {
	struct point at;
	bool is_floor;
};

static GArray *posts_list(const struct corridor *corridor, double gain)
{
	GArray *posts = g_array_new(false, false, sizeof(struct post));

	for (int is_floor = 0; is_floor <= 1; is_floor++) {
		const GArray *points = is_floor ? corridor->floors : corridor->ceilings;

		for (guint i = 0; i < points->len; i++) {
			struct post post = { points_of(points)[i], is_floor };

			/* An arrival must come strictly after its message left. */
			post.at.y += (is_floor ? 3 : -3) * ROUNDING_NS - gain * post.at.x;
			g_array_append_val(posts, post);
		}
	}
	g_array_sort(posts, point_compare);
	return posts;
}

/*
 * Returns the next post that a taut string touches after @from, or NULL if it can run level to
 * @end. With no @from it comes in level, at any height, and @height is set to the middle of those.
 */
static const struct post *bend_find(const struct post *from, const struct post *next,
				    const struct post *end, double *height)
{
	const struct post *floor_post = NULL, *ceiling_post = NULL;
	double low = -INFINITY, high = INFINITY;

	for (; next < end; next++) {
		double value = from ? slope(from->at, next->at) : next->at.y;

		if (next->is_floor ? value > high : value < low)
			return next->is_floor ? ceiling_post : floor_post;
		if (next->is_floor && value >= low) {
			low = value;
			floor_post = next;
		} else if (!next->is_floor && value <= high) {
			high = value;
			ceiling_post = next;
		}
	}
	if (from)
		return low > 0 ? floor_post : high < 0 ? ceiling_post : NULL;
	*height = (low + high) / 2;
	return NULL;
}

void knot_append(GArray *knots, struct knot knot)
{
	const struct knot *last =
		knots->len ? &g_array_index(knots, struct knot, knots->len - 1) : NULL;

	if (!last || (knot.own_ns > last->own_ns && knot.common_ns > last->common_ns))
		g_array_append_val(knots, knot);
}

static void bend_append(const struct corridor *corridor, struct clock_map *map, struct point at)
{
	int64_t own_ns = time_add(corridor->origin.own_ns, 0, at.x + 0.5);

	knot_append(map->knots, (struct knot){ own_ns, time_add(corridor->origin.common_ns,
								own_ns - corridor->origin.own_ns,
								at.y + map->gain * at.x) });
}

void corridor_thread(const struct corridor *corridor, struct clock_map *map)
{
	g_autoptr(GArray) posts = posts_list(corridor, map->gain = gain_choose(corridor));
	const struct post *first = (const void *)posts->data, *end = first + posts->len;
	double height = 0;
	const struct post *bend = bend_find(NULL, first, end, &height);

	g_array_set_size(map->knots, 0);
	if (!bend)
		bend_append(corridor, map, (struct point){ 0, height });
	for (; bend; bend = bend_find(bend, bend + 1, end, &height))
		bend_append(corridor, map, bend->at);
}

/* The limit that one point sets at @x. */
static double point_limit(const struct corridor *corridor, struct point point, double x,
			  bool is_floor)
{
	return point.y + (x - point.x) * ((x > point.x) == is_floor ? corridor->least_gain :
								      corridor->most_gain);
}

static double tighter(double a, double b, bool is_floor)
{
	return is_floor ? MAX(a, b) : MIN(a, b);
}

/* After this each point has the limits of all others in it, so only neighbours need be asked. */
static void points_tighten(const struct corridor *corridor, GArray *points, bool is_floor)
{
	struct point *at = points_of(points);

	for (guint i = 1; i < points->len; i++)
		at[i].y = tighter(at[i].y, point_limit(corridor, at[i - 1], at[i].x, is_floor),
				  is_floor);
	for (guint i = points->len - 1; i--;)
		at[i].y = tighter(at[i].y, point_limit(corridor, at[i + 1], at[i].x, is_floor),
				  is_floor);
}

static double limit_at(const struct corridor *corridor, double x, bool is_floor)
{
	const GArray *points = is_floor ? corridor->floors : corridor->ceilings;
	const struct point *at = points_of(points);
	guint low = 0, high = points->len - 1;

	while (high - low > 1) {
		guint middle = low + (high - low) / 2;

		*(at[middle].x <= x ? &low : &high) = middle;
	}
	return tighter(point_limit(corridor, at[low], x, is_floor),
		       point_limit(corridor, at[high], x, is_floor), is_floor);
}

void corridor_close(struct corridor *corridor)
{
	const GArray *floors = corridor->floors, *ceilings = corridor->ceilings;
	double total_ns = 0;

	points_tighten(corridor, corridor->floors, true);
	points_tighten(corridor, corridor->ceilings, false);
	for (guint i = 0; i < floors->len; i++)
		total_ns +=
			limit_at(corridor, points_of(floors)[i].x, false) - points_of(floors)[i].y;
	for (guint i = 0; i < ceilings->len; i++)
		total_ns += points_of(ceilings)[i].y -
			    limit_at(corridor, points_of(ceilings)[i].x, true);
	corridor->width_ns = MAX(total_ns / (floors->len + ceilings->len), 1);
}

static int64_t limit_ns(const struct corridor *corridor, int64_t own_ns, bool is_floor)
{
	int64_t since_ns = own_ns - corridor->origin.own_ns;

	return time_add(corridor->origin.common_ns, since_ns,
			limit_at(corridor, (double)since_ns, is_floor) +
				(is_floor ? -ROUNDING_NS : ROUNDING_NS + 1));
}

int64_t corridor_floor_ns(const struct corridor *corridor, int64_t own_ns)
{
	return limit_ns(corridor, own_ns, true);
}

int64_t corridor_ceiling_ns(const struct corridor *corridor, int64_t own_ns)
{
	return limit_ns(corridor, own_ns, false);
}
