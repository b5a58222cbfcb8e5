/* SPDX-License-Identifier: MIT */
/* Plumbing for the daemon and the command. */
#ifndef WEFTD_BASE_UTIL_H
#define WEFTD_BASE_UTIL_H

#include <stdio.h>
#include <stdlib.h>

#include "lib/shared/sys.h"

#include "daemon/base/compat.h"

#define KIB 1024ULL
#define MIB (1024 * KIB)

#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

ALWAYS_INLINE void free_at(void *variable)
{
	free(*(void **)variable);
}

static inline void close_at(const int *fd)
{
	if (*fd >= 0)
		close(*fd);
}

/* Frees the variable's memory, or closes its descriptor, when it goes out of scope. */
#define AUTO_FREE __attribute__((cleanup(free_at)))
#define AUTO_CLOSE __attribute__((cleanup(close_at)))

/* These end the process if memory has run out. */
void *must(void *pointer) __attribute__((returns_nonnull));
void *zeros_alloc(size_t bytes) __attribute__((malloc, alloc_size(1), returns_nonnull));
char *format_text(const char *format, ...) PRINTF_LIKE(1) __attribute__((returns_nonnull));

/* Whether @path, within the folder, is still a name of the open file. */
bool file_is_at(int fd, int folder_fd, const char *path);

#define NEW(type) ((type *)zeros_alloc(sizeof(type)))

/* Why something failed, for a person: the value, the cause and the cure. */
struct error {
	char text[1024];
	const char *code; /* for programs, where the control protocol has one; else NULL */
};

/* Sets the text, and returns -1. */
int fail(struct error *error, const char *format, ...) PRINTF_LIKE(2);

/* Fails as fail() does, and also sets the code. */
#define fail_as(error, name, ...) (fail(error, __VA_ARGS__), (error)->code = (name), -1)

/* Formats a size as "512 B" or "1.5 MiB". The text lasts until the end of the calling block. */
#define SIZE_TEXT(bytes) size_text((char[16]){ 0 }, bytes)
const char *size_text(char text[16], uint64_t bytes);

/*
 * Formats the local time as the names of folders have it: 20260301-091500. The text lasts until the
 * end of the calling block.
 */
#define DATE_STAMP() date_stamp((char[32]){ 0 })
const char *date_stamp(char text[32]);

#endif
