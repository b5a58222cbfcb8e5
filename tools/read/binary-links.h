/* SPDX-License-Identifier: MIT */
/* What a binary's dynamic section says of how long it and its libraries stay loaded. */
#ifndef WEFT_READ_BINARY_LINKS_H
#define WEFT_READ_BINARY_LINKS_H

#include "tools/read/binary-file.h"

/* The texts are interned. */
struct binary_links {
	bool is_lasting; /* it is a program, or a library that forbids its unloading */
	const char *name; /* under which others need it */
	GPtrArray *needed;
};

/* With no file of that build, it needs nothing and does not last. The result is never freed. */
const struct binary_links *binary_links_get(const struct binary_facts *facts);

#endif
