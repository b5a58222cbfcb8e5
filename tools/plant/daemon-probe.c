// SPDX-License-Identifier: MIT
#include "tools/plant/daemon-probe.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>

#include "daemon/base/elf-info.h"
#include "tools/cli/flags.h"
#include "tools/cli/list-file.h"
#include "tools/locate/locate.h"
#include "tools/plant/sdt.h"

/*
 * The daemon has no disassembler, and knows nothing of versions. Returns "=0xADDRESS,..." for a
 * function that it could not find by its symbol alone, and else an empty text.
 */
static char *addresses_find(const char *path, const char *name)
{
	AUTO_CLOSE int place_fd = open(path, O_PATH | O_CLOEXEC);
	AUTO_CLOSE int fd = -1;
	Elf *elf = strstr(name, "=0x") ? NULL : elf_reopen(place_fd, &fd);
	struct code_file *file = elf ? locate_open(elf, fd, path, NULL) : NULL;
	char *addresses = must(strdup(""));
	struct located function;
	struct error error;

	if (file && locate_function(file, name, &function, &error) == LOCATE_FOUND) {
		for (size_t i = 0;
		     i < function.nr_entries && (function.is_indirect || strchr(name, '@')); i++) {
			const struct function_entry *entry = &function.entries[i];
			AUTO_FREE char *before = addresses;

			if (entry->spot.address != entry->start)
				usage_error(
					"the kernel cannot probe the first instruction of the indirect or versioned function \"%s\"; \"weft record --call\" records it",
					name);
			addresses =
				format_text("%s%c%#" PRIx64, before, i ? ',' : '=', entry->start);
		}
		located_free(&function);
	}
	if (file)
		locate_close(file);
	elf_end(elf);
	return addresses;
}

/* Makes the file in @place absolute, because the daemon has its own working folder and PATH. */
static char *place_complete(const char *place)
{
	bool sdt = !strncmp(place, "sdt:", 4);
	const char *file = place + (sdt || !strncmp(place, "elf:", 4) ? 4 : 0);
	const char *colon = strrchr(file, ':');
	AUTO_FREE char *given = NULL;
	AUTO_FREE char *found = NULL;
	AUTO_FREE char *path = NULL;
	AUTO_FREE char *addresses = NULL;

	if (sdt_is_observed(place))
		usage_error(
			"only \"weft record\" takes an SDT probe with arguments or with a glob, as in \"%s\"",
			place);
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
	if (sdt)
		return format_text("sdt:%s%s", path, colon);
	addresses = addresses_find(path, colon + 1);
	return format_text("%s%s%s", path, colon, addresses);
}

json_t *probe_members(enum probe_kind kind, const char *place)
{
	AUTO_FREE char *whole = kind == PROBE_USER ? place_complete(place) : NULL;

	return json_pack("{so}", probe_member_name(kind), wire_text(whole ? whole : place));
}
