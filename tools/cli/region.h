/* SPDX-License-Identifier: MIT */
/* What the commands say of the persistent region. */
#ifndef WEFT_CLI_REGION_H
#define WEFT_CLI_REGION_H

#include <uapi/region.h>

#include "daemon/base/util.h"

#define REGION_LEFT_CURE \
	"As root, keep it with \"weft recover -o DIR\", or drop it with \"weft recover --discard\"."

/* Asks the module. Returns 0, or an errno and then gives zeroes. */
int region_ask(struct weft_region_status *status);

/* If @error is a daemon's refusal of persistence, gives it its cause and its cure in words. */
void region_explain(struct error *error);

#endif
