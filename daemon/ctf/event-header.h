/* SPDX-License-Identifier: MIT */
/* Writes the header of an event, as ctf.h lays it out. */
#ifndef WEFTD_CTF_EVENT_HEADER_H
#define WEFTD_CTF_EVENT_HEADER_H

#include <string.h>

#include "daemon/base/util.h"
#include "daemon/ctf/ctf.h"

#define MAX_HEADER_BYTES 13

#define PUT(out, type, value) ((uint8_t *)mempcpy(out, &(type){ (type)(value) }, sizeof(type)))

ALWAYS_INLINE uint8_t *header_encode(uint8_t *out, uint32_t id, uint64_t ns, uint64_t elapsed_ns)
{
	if (unlikely(elapsed_ns > UINT32_MAX || id > UINT16_MAX)) {
		*out++ = CTF_ID_FULL;
		out = PUT(out, uint32_t, id);
		return PUT(out, uint64_t, ns);
	}
	if (likely(id < CTF_ID_WIDE)) {
		*out++ = (uint8_t)id;
	} else {
		*out++ = CTF_ID_WIDE;
		out = PUT(out, uint16_t, id);
	}
	return PUT(out, uint32_t, ns);
}

#endif
