/* SPDX-License-Identifier: MIT */
/* Finds the file on this machine that has a binary's symbols, and refuses any other build. */
#ifndef WEFT_READ_BINARY_FILE_H
#define WEFT_READ_BINARY_FILE_H

#include <glib.h>

#include "lib/shared/fingerprint.h"

struct symbol_search {
	const char *sysroot; /* or NULL */
	GPtrArray *debug_folders; /* or NULL */
};

extern struct symbol_search symbol_search;

/* What a trace says of a binary. The texts are interned, and all but the path may be NULL. */
struct binary_facts {
	const char *path, *build_id, *debug_link;
	uint32_t debug_crc;
	struct weft_fingerprint fingerprint; /* or zeroes */
	bool was_gone; /* the path no longer led to its file, or the file could not be read */
	bool is_measured; /* a tracer has looked at it, so that the members below hold */
	bool has_build_id; /* the event that gives the id may be missing */
	uint64_t size_bytes; /* in memory */
	int64_t seen_ns; /* the date at which it was known to be loaded */
};

/* How much a file can tell, from least to most. */
enum worth {
	WORTH_NOTHING,
	WORTH_MAYBE_CHANGED,
	WORTH_OTHER_BUILD,
	WORTH_EXPORTS,
	WORTH_SYMBOLS,
	WORTH_LINES,
};

struct binary_file {
	enum worth worth;
	char *path; /* NULL if it is worth nothing */
};

/* Returns a text that is the same for the facts of one build. The caller frees it. */
char *binary_facts_key(const struct binary_facts *facts);

/* Notes a folder that a program has made its root. Binaries are then sought under it too. */
void binary_roots_add(const char *path);

/* Notes a stream of the observer's. Binaries are then sought among its recording's copies too. */
void binary_copies_add(const char *stream_path);

/* Replaces @best, which starts as zeroes, if there is a better file. */
void binary_file_seek(struct binary_file *best, const struct binary_facts *facts);

#endif
