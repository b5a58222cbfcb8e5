/* SPDX-License-Identifier: MIT */
/* Plants uprobes in the watched processes, and hands over the values that each hit has fetched. */
#ifndef WEFT_PLANT_SITES_H
#define WEFT_PLANT_SITES_H

#include "tools/observe/tap.h"

#define MAX_SITE_FETCHES 40

struct fetch {
	/*
	 * Where a word is, as uprobe_events spells it, with no type: "%di", "+8(%sp)", "\\5" or
	 * "@+0x4010". Of a narrower value, only the word's low bytes count.
	 */
	char place[48];
	bool is_text; /* the word is the address of a string */
};

struct fetched {
	uint64_t word;
	/* For a string: its text, perhaps cut, or else "(null)" or a like remark. Never NULL. */
	const char *text;
};

struct site {
	const struct image *image;
	uint64_t address; /* as the binary's headers have it */
	uint64_t semaphore; /* the same, or 0 */
	const struct fetch *fetches;
	unsigned int nr_fetches;
	/* It runs in the observer's thread. @values has an item for each fetch. */
	void (*hit)(void *arg, const struct hit *hit, const struct fetched *values);
	void *arg;
};

/* Keeps a copy of @site and its fetches. Sites at one address hit in the order of these calls. */
int site_add(const struct site *site, struct error *error);

/* Plants the sites that were added since the last call. plant_start() makes the first call. */
int sites_plant(struct error *error);

/* Follows observer_stop(). */
void sites_remove(void);

#endif
