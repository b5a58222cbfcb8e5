// SPDX-License-Identifier: MIT
#include "daemon/kernel/kprobe-misses.h"

#include <string.h>

#include "daemon/base/tracefs.h"

/* Only the definitions name an event's system. They must not change while the profile is read. */
static void misses_read(struct kprobe_misses *misses)
{
	AUTO_FREE char *after = tracefs_read("kprobe_events");

	do {
		kprobe_misses_free(misses);
		misses->definitions = after;
		misses->profile = tracefs_read("kprobe_profile");
		after = tracefs_read("kprobe_events");
	} while (after && misses->definitions && strcmp(after, misses->definitions) != 0);
}

uint64_t kprobe_misses_of(struct kprobe_misses *misses, const char *origin)
{
	AUTO_FREE char *name = format_text(":%s ", origin);
	const char *definition, *line, *end;
	uint64_t total = 0;

	if (!misses->definitions)
		misses_read(misses);
	*strchr(name + 1, ':') = '/';
	definition = misses->definitions;
	line = misses->profile;
	/* A definition starts as "r512:system/event ", and the count ends the profile's line. */
	while (definition && *definition && line && (end = strchr(line, '\n'))) {
		if (!strncmp(strchrnul(definition, ':'), name, strlen(name)))
			total += strtoull(memrchr(line, ' ', (size_t)(end - line)), NULL, 10);
		definition = strchrnul(definition, '\n');
		definition += *definition != '\0';
		line = end + 1;
	}
	return total;
}

void kprobe_misses_free(struct kprobe_misses *misses)
{
	free(misses->definitions);
	free(misses->profile);
}
