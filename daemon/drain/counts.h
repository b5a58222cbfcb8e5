/* SPDX-License-Identifier: MIT */
/* How many events were recorded, and how many were lost to each cause. */
#ifndef WEFTD_DRAIN_COUNTS_H
#define WEFTD_DRAIN_COUNTS_H

#include <stdint.h>

#include "module/uapi/arena.h"

/* The causes of loss that follow those of enum weft_loss. */
enum {
	LOSS_FULL = WEFT_NR_LOSSES,
	LOSS_OVERWRITTEN,
	LOSS_DAMAGED,
	LOSS_UNWRITTEN,
	LOSS_UNSENT,
	LOSS_UNCONFIRMED,
	LOSS_NO_BUFFERS,
	LOSS_SKIPPED,
	NR_LOSSES
};

/* The state folder keeps these numbers in order, so new causes go at the end. */
struct counts {
	uint64_t recorded;
	uint64_t through_spares;
	uint64_t written_bytes;
	uint64_t waited_ns;
	uint64_t lost[NR_LOSSES];
};

/* Another thread may be adding to @more. */
void counts_add(struct counts *counts, const struct counts *more);
void counts_subtract(struct counts *counts, const struct counts *less);

/* Returns the sum over all causes. */
uint64_t counts_lost(const struct counts *counts);

#endif
