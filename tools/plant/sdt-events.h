/* SPDX-License-Identifier: MIT */
/* Writes the hits of SDT probes as events, and those of pairs as spans. */
#ifndef WEFT_PLANT_SDT_EVENTS_H
#define WEFT_PLANT_SDT_EVENTS_H

#include "daemon/event/arguments.h"
#include "tools/plant/sdt-operand.h"

/* The spans that two probes make. It starts as zeroes. */
struct sdt_pair {
	uint32_t bare_end_id; /* of the end of a span that was left, which has no arguments */
	bool nests; /* a span may begin within another, at the same stack pointer */
	bool skips_ends; /* one began again, and no jump was seen to leave the first */
	bool ends_in_frame; /* a span has ended at the stack pointer that it began at */
	bool ends_elsewhere; /* one has ended at another */
};

/* What all the sites of one probe have in common. */
struct sdt_probe {
	const struct arguments *arguments;
	unsigned int nr_arguments; /* so many of them are this probe's */
	struct sdt_pair *pair; /* or NULL */
	bool begins;
	uint32_t id;
};

struct sdt_site {
	const struct sdt_probe *probe;
	struct operand operands[MAX_ARGUMENTS]; /* zeroes for one that is hidden */
};

/* These declare the events, and set the ids. @name is that of the span, or of a lone probe. */
void sdt_pair_declare(struct sdt_pair *pair, const char *name);
void sdt_probe_declare(struct sdt_probe *probe, const char *name);

/* @site must last until the command ends. @semaphore is as in struct site. */
int sdt_site_add(struct sdt_site *site, const struct image *image, uint64_t address,
		 uint64_t semaphore, struct error *error);

/* Watches for the jumps, exceptions and losses that end spans. Call it once, if there are pairs. */
int sdt_pairs_start(struct error *error);

#endif
