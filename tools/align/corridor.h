/* SPDX-License-Identifier: MIT */
/*
 * What another clock can have shown at each time of one's own. No message arrives before it was
 * sent, so each one that came is a floor for the other clock, and each one that went is a ceiling.
 */
#ifndef WEFT_ALIGN_CORRIDOR_H
#define WEFT_ALIGN_CORRIDOR_H

#include "tools/decode/clock-map.h"

/* From the origin: the own time, and what the other clock has gained on it. */
struct point {
	double x, y;
};

struct corridor {
	struct knot origin;
	GArray *floors, *ceilings; /* of points */
	/* The gain was at least the first at some time, and at most the second at some time. */
	double reached_gain, undercut_gain;
	double wander; /* by which the gain is taken to vary at most */
	double least_gain, most_gain; /* at any time, if that holds */
	double width_ns; /* on average, at the messages */
};

void corridor_add(struct corridor *corridor, int64_t own_ns, int64_t other_ns, bool is_floor);
void corridor_free(struct corridor *corridor);

/* It needs a floor and a ceiling. Returns false if the messages contradict each other. */
bool corridor_measure(struct corridor *corridor, double wander);

/* Sets @map to the straightest way through a corridor that is measured, and not yet closed. */
void corridor_thread(const struct corridor *corridor, struct clock_map *map);

/* Makes the two functions below ready for use. */
void corridor_close(struct corridor *corridor);
int64_t corridor_floor_ns(const struct corridor *corridor, int64_t own_ns);
int64_t corridor_ceiling_ns(const struct corridor *corridor, int64_t own_ns);

/* Appends a knot, unless the map would then not rise. */
void knot_append(GArray *knots, struct knot knot);

#endif
