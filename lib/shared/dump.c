// SPDX-License-Identifier: MIT
#include "lib/shared/dump.h"

#include <string.h>

#include "lib/shared/describe.h"
#include "lib/shared/sys.h"

DESCRIBE(start, "lttng_ust_statedump:start", (, ));
DESCRIBE(process, "lttng_ust_statedump:procname", (string, procname));
DESCRIBE(end, "lttng_ust_statedump:end", (, ));
DESCRIBE(bin_info, "lttng_ust_statedump:bin_info", (hex, baddr), (u64, memsz), (string, path),
	 (u8, is_pic), (u8, has_build_id), (u8, has_debug_link));
DESCRIBE(bin_build_id, "lttng_ust_statedump:build_id", (hex, baddr), (bytes, build_id));
DESCRIBE(bin_debug_link, "lttng_ust_statedump:debug_link", (hex, baddr), (u32, crc),
	 (string, filename));
DESCRIBE(load, "lttng_ust_lib:load", (hex, baddr), (u64, memsz), (string, path), (u8, has_build_id),
	 (u8, has_debug_link));
DESCRIBE(load_build_id, "lttng_ust_lib:build_id", (hex, baddr), (bytes, build_id));
DESCRIBE(load_debug_link, "lttng_ust_lib:debug_link", (hex, baddr), (u32, crc), (string, filename));
DESCRIBE(unload, "lttng_ust_lib:unload", (hex, baddr));
DESCRIBE(fingerprint, "lttng_ust_statedump:fingerprint", (hex, baddr), (hex, loaded), (hex, names));

const struct weft_desc *const weft_dump_descs[WEFT_NR_DUMP_EVENTS] = {
	&start.head,	     &process.head,	    &end.head,
	&unload.head,	     &fingerprint.head,	    &bin_info.head,
	&bin_build_id.head,  &bin_debug_link.head,  &load.head,
	&load_build_id.head, &load_debug_link.head,
};

void weft_dump_start(const char *procname, weft_dump_fn *take, void *arg)
{
	take(WEFT_DUMP_START, NULL, NULL, arg);
	take(WEFT_DUMP_PROCNAME, NULL, &(struct weft_part){ procname, WEFT_PART_STRING }, arg);
}

void weft_dump_binary(enum weft_dump_event event, const struct weft_binary *binary,
		      weft_dump_fn *take, void *arg)
{
	/* A debug link is a file name, padding, and a checksum. */
	size_t link_bytes = binary->debug_link_bytes > 4 ? binary->debug_link_bytes - 4 : 0;
	uint64_t flags = (binary->build_id_bytes != 0) | (link_bytes != 0) << 8;
	uint64_t scalars[3] = { binary->address, binary->size_bytes,
				event == WEFT_DUMP_BINARY ? flags << 8 | binary->is_pic : flags };

	take(event, scalars, &(struct weft_part){ binary->path, WEFT_PART_STRING }, arg);
	scalars[1] = binary->fingerprint.loaded;
	scalars[2] = binary->fingerprint.names;
	take(binary->build_id_bytes ? event + 1 : WEFT_DUMP_FINGERPRINT, scalars,
	     &(struct weft_part){ binary->build_id, binary->build_id_bytes }, arg);
	if (!link_bytes)
		return;
	scalars[1] = 0;
	memcpy(&scalars[1], binary->debug_link + link_bytes, 4);
	take(event + 2, scalars,
	     &(struct weft_part){ binary->debug_link, strnlen(binary->debug_link, link_bytes) },
	     arg);
}
