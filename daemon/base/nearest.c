// SPDX-License-Identifier: MIT
#include "daemon/base/nearest.h"

#include <ctype.h>
#include <string.h>
#include <sys/param.h>

#include "daemon/base/util.h"

/*
 * Returns how many edits would make @glob match @name. A difference of case costs nothing, nor does
 * a missing provider.
 */
static unsigned int distance(const char *glob, const char *name)
{
	size_t length = strnlen(name, WEFT_MAX_NAME);
	unsigned int row[WEFT_MAX_NAME + 1] = { 0 };

	for (size_t i = 1; i <= length; i++)
		row[i] = name[i - 1] == ':' ? 0 : row[i - 1] + 1;
	for (; *glob; glob++) {
		unsigned int diagonal = row[0], step = *glob != '*';

		row[0] += step;
		for (size_t i = 1; i <= length; i++) {
			bool differs = tolower((unsigned char)*glob) !=
				       tolower((unsigned char)name[i - 1]);
			unsigned int best = MIN(MIN(row[i], row[i - 1]) + step, diagonal + differs);

			diagonal = row[i];
			row[i] = best;
		}
	}
	return row[length];
}

void nearest_consider(const char *name, void *arg)
{
	struct nearest *nearest = arg;
	unsigned int edits = distance(nearest->wanted, name), at = 0;

	for (unsigned int i = 0; i < nearest->count; i++) {
		if (!strcmp(nearest->names[i], name))
			return;
		at += nearest->distances[i] <= edits;
	}
	if (at == MAX_NEAREST)
		return;
	nearest->count += nearest->count < MAX_NEAREST;
	for (unsigned int i = nearest->count - 1; i > at; i--) {
		nearest->distances[i] = nearest->distances[i - 1];
		memcpy(nearest->names[i], nearest->names[i - 1], sizeof(nearest->names[i]));
	}
	nearest->distances[at] = edits;
	snprintf(nearest->names[at], sizeof(nearest->names[at]), "%s", name);
}
