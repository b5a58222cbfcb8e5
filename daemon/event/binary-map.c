// SPDX-License-Identifier: MIT
#include "daemon/event/binary-map.h"

#include <string.h>

#include "lib/shared/rules.h"

const char *const binary_map_globs[] = { "lttng_ust_statedump:*", "lttng_ust_lib:*", NULL };

bool binary_map_has(const char *event_name)
{
	for (const char *const *glob = binary_map_globs; *glob; glob++) {
		if (weft_glob_matches(*glob, strlen(*glob), event_name, strlen(event_name)))
			return true;
	}
	return false;
}
