/* SPDX-License-Identifier: MIT */
/* The file of lives, which Documentation/reference/formats.md describes. */
#ifndef WEFTD_BASE_LIVES_FORMAT_H
#define WEFTD_BASE_LIVES_FORMAT_H

#include <inttypes.h>
#include <string.h>

/* It lies beside "kernel" and "ust". */
#define LIVES_FILE ".lives"

#define LIVES_FIRST_LINE "weft-lives 1\n"
#define LIVES_THREAD_LINE "thread %d %d %u %" PRIu64 " %" PRIu64 " %s\n"
#define LIVES_EXEC_LINE "exec %d %u %" PRIu64 " %" PRIu64 "\n"
#define LIVES_RENAMED_LINE "renamed %d %u %" PRIu64 " %" PRIu64 " %s\n"

/* No writer comes near this size, and a reader passes over a larger file. */
#define LIVES_MAX_BYTES (64 << 20)

/* Makes @text fit to be the rest of a line, and returns it. */
static inline char *lives_text_clean(char *text)
{
	for (char *at = text; (at = strchr(at, '\n'));)
		*at = '?';
	return text;
}

#endif
