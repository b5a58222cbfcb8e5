/* SPDX-License-Identifier: MIT */
/* Appends to a GString. These run for each field of each event, where printf() would be too slow.
 */
#ifndef WEFT_READ_APPEND_H
#define WEFT_READ_APPEND_H

#include <glib.h>
#include <string.h>

#include "tools/read/digits.h"

/* Returns where @size_bytes more may be written. append_end() takes the end of what was. */
ALWAYS_INLINE char *append_begin(GString *out, size_t size_bytes)
{
	size_t length = out->len;

	if (unlikely(out->allocated_len - length <= size_bytes))
		g_string_truncate(g_string_set_size(out, length + size_bytes), length);
	return out->str + length;
}

ALWAYS_INLINE void append_end(GString *out, char *end)
{
	out->len = (size_t)(end - out->str);
	*end = '\0';
}

ALWAYS_INLINE void append_bytes(GString *out, const char *bytes, size_t size_bytes)
{
	append_end(out, mempcpy(append_begin(out, size_bytes), bytes, size_bytes));
}

ALWAYS_INLINE void append_text(GString *out, const char *text)
{
	append_bytes(out, text, strlen(text));
}

ALWAYS_INLINE void append_char(GString *out, char character)
{
	append_bytes(out, &character, 1);
}

static inline void append_unsigned(GString *out, uint64_t value)
{
	append_end(out, unsigned_put(append_begin(out, DIGITS_ROOM_BYTES), value));
}

static inline void append_signed(GString *out, int64_t value)
{
	append_end(out, signed_put(append_begin(out, DIGITS_ROOM_BYTES), value));
}

static inline void append_hex(GString *out, uint64_t value)
{
	append_end(out, hex_put(append_begin(out, DIGITS_ROOM_BYTES), value));
}

/* With no more digits than it takes to read the same number back. */
void append_real(GString *out, double value, bool is_single);

/*
 * Returns the top bit of the first of eight bytes that may need an escape, in a terminal or in
 * JSON, and perhaps of later ones. Each subtraction borrows from a byte that is below the limit.
 */
ALWAYS_INLINE uint64_t awkward_bytes(uint64_t word)
{
	return ((word - EACH_BYTE(' ')) | (word + EACH_BYTE(1)) | word |
		((word ^ EACH_BYTE('"')) - EACH_BYTE(1)) |
		((word ^ EACH_BYTE('\\')) - EACH_BYTE(1))) &
	       EACH_BYTE(0x80);
}

/* Escapes the bytes as text_print() does, and returns how many characters that makes. */
size_t append_escaped(GString *out, const char *bytes, size_t size_bytes);

/* Appends any bytes as a JSON string, in ASCII. */
void append_json(GString *out, const char *bytes, size_t size_bytes);

static inline size_t append_escaped_text(GString *out, const char *text)
{
	return append_escaped(out, text, strlen(text));
}

static inline void append_json_text(GString *out, const char *text)
{
	append_json(out, text, strlen(text));
}

#endif
