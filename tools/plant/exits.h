/* SPDX-License-Identifier: MIT */
/* Plants the probes that see a call end: at returns, at tail calls, and where unwinders land. */
#ifndef WEFT_PLANT_EXITS_H
#define WEFT_PLANT_EXITS_H

#include "tools/plant/pairing.h"

/* Returns the image's tables, which stay open. */
struct code_file *exits_file_of(const struct image *image);

/* Adds the sites of all @functions, in every known binary and in each that is mapped later. */
int exits_add(struct function *functions, struct error *error);

/* Whether a probe will see the call at this position return to that address. If not, later calls.
 */
bool exits_cover(const struct position *at, const struct function *function,
		 uint64_t return_address);

/* Returns why a probe that was needed after the start could not be planted, or NULL. */
const char *exits_failure(void);

#endif
