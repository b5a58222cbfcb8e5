/* SPDX-License-Identifier: MIT */
/* The file of lives, which Documentation/reference/formats.md describes. */
#ifndef WEFTD_BASE_LIVES_FORMAT_H
#define WEFTD_BASE_LIVES_FORMAT_H

/* It lies beside "kernel" and "ust". */
#define LIVES_FILE ".lives"

#define LIVES_FIRST_LINE "weft-lives 1\n"

/* No writer comes near this size, and a reader passes over a larger file. */
#define LIVES_MAX_BYTES (64 << 20)

#endif
