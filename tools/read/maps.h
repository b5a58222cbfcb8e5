/* SPDX-License-Identifier: MIT */
/* Which binary each process has at which address, as its state dump and its loader's events say. */
#ifndef WEFT_READ_MAPS_H
#define WEFT_READ_MAPS_H

#include "tools/read/binary.h"
#include "tools/read/events.h"
#include "tools/read/memo.h"

/* A structure of zeroes is an empty set of maps. */
struct maps {
	GHashTable *processes; /* NULL until there is a map */
	struct memo *symbols; /* by address and process */
	char *folder; /* that is being read */
	GHashTable *unload_checks; /* NULL until a loss has made them needed */
	GHashTable *blind_until_ns; /* by machine: the end of its latest loss */
};

/* For the reading whose events @maps is to take. */
struct map_hooks maps_hooks(struct maps *maps);

/* Takes an event for which meaning_is_dump() holds. */
void maps_take(struct maps *maps, const struct event *event);

/* Returns the bytes in hexadecimal, interned, or NULL if there are none. */
const char *build_id_text(struct field_ref bytes);

const struct symbol *maps_symbol_seek(const struct maps *maps, uint64_t process, uint64_t address);

/* Returns NULL if the address is in no binary, or in one that may have been unloaded unseen. */
static inline const struct symbol *maps_symbol(const struct maps *maps, uint64_t process,
					       uint64_t address)
{
	const struct memo_entry *known;

	if (!maps->processes)
		return NULL;
	known = memo_find(maps->symbols, address, process);
	return known ? known->answer : maps_symbol_seek(maps, process, address);
}

/* The symbol's place, or the address in hexadecimal. The text lasts until the command ends. */
const char *maps_place(const struct maps *maps, uint64_t process, uint64_t address);

#endif
