// SPDX-License-Identifier: MIT
#include "tools/cli/probe.h"

#include <string.h>

#include "tools/cli/flags.h"
#include "tools/cli/list-file.h"

/* Makes the file in @place absolute, because the daemon has its own working folder and PATH. */
static char *place_complete(const char *place)
{
	bool sdt = !strncmp(place, "sdt:", 4);
	const char *file = place + (sdt || !strncmp(place, "elf:", 4) ? 4 : 0);
	const char *colon = strrchr(file, ':');
	AUTO_FREE char *given = NULL;
	AUTO_FREE char *found = NULL;
	AUTO_FREE char *path = NULL;

	if (sdt && colon)
		colon = memrchr(file, ':', (size_t)(colon - file));
	if (!colon || colon == file || !colon[1])
		usage_error(
			"--userspace-probe takes FILE:SYMBOL or sdt:FILE:PROVIDER:NAME, not \"%s\"",
			place);
	given = must(strndup(file, (size_t)(colon - file)));
	found = file_locate(given);
	path = realpath(found, NULL);
	if (!path)
		usage_error("cannot find \"%s\" for --userspace-probe: %s", given, strerror(errno));
	return format_text("%s%s%s", sdt ? "sdt:" : "", path, colon);
}

json_t *probe_members(enum probe_kind kind, const char *place)
{
	AUTO_FREE char *whole = kind == PROBE_USER ? place_complete(place) : NULL;

	return json_pack("{so}", probe_member_name(kind), wire_text(whole ? whole : place));
}
