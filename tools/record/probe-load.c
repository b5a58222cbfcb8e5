// SPDX-License-Identifier: MIT
#include "tools/record/probe-load.h"

#include "tools/cli/control.h"
#include "tools/observe/tap.h"

/* At some microseconds for each, this many hits take a tenth of a CPU. */
#define HEAVY_HITS_PER_S 25000

static struct {
	bool is_watched, has_warned;
	uint64_t nr_hits;
	uint64_t since_ns, nr_since;
} load;

static void hit_count(void *tap_arg, const struct hit *hit)
{
	load.nr_hits++;
	if (hit->at.ns > load.since_ns + NS_PER_S) {
		load.since_ns = hit->at.ns;
		load.nr_since = 0;
	}
	if (++load.nr_since < HEAVY_HITS_PER_S || load.has_warned)
		return;
	load.has_warned = true;
	say("warning: the probes fire over %d times a second, and each hit stops its thread for some microseconds.\n"
	    "The program is slower until the recording ends. A function that is called less often costs less.",
	    HEAVY_HITS_PER_S);
}

void probe_load_watch(void)
{
	static const struct tap_listener listener = { .hit = hit_count };

	load.is_watched = true;
	tap_listen(&listener);
}

void probe_load_print(void)
{
	if (load.is_watched && !load.nr_hits)
		say("no probe fired: the program did not reach what you named while it was recorded.");
}
