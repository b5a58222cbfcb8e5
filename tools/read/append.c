// SPDX-License-Identifier: MIT
#include "tools/read/append.h"

#include <float.h>
#include <math.h>

#include "daemon/base/wire.h"
#include "tools/cli/text.h"

#define MOST_PLACES 18
#define MOST_CHARACTER_BYTES 4

char *long_unsigned_put(char *to, uint64_t value)
{
	return eight_digits_put(unsigned_put(to, value / TEN_TO_THE_EIGHTH),
				(uint32_t)(value % TEN_TO_THE_EIGHTH));
}

/*
 * Appends a number that has few digits and that "%g" gives no exponent, or returns false. Both
 * operands of the division are exact, so its result is what reading those digits would give.
 */
static bool append_short_real(GString *out, double value, bool is_single)
{
	double size = fabs(value), limit = is_single ? 1e6 : 1e15;
	uint64_t scale = 1;

	for (int places = 0; size >= 1e-4 && places <= MOST_PLACES; places++, scale *= 10) {
		double digits = rint(size * (double)scale), back = digits / (double)scale;
		size_t point;

		if (!(digits < limit))
			break;
		if ((is_single ? (float)back : back) != size)
			continue;
		if (value < 0)
			append_char(out, '-');
		append_unsigned(out, (uint64_t)digits / scale);
		/* A leading 1 keeps the fraction's zeroes, and then becomes the point. */
		point = out->len;
		if (places) {
			append_unsigned(out, scale + (uint64_t)digits % scale);
			out->str[point] = '.';
		}
		return true;
	}
	return false;
}

void append_real(GString *out, double value, bool is_single)
{
	char text[32];

	if (append_short_real(out, value, is_single))
		return;
	for (int digits = is_single ? FLT_DIG : DBL_DIG; digits <= DBL_DECIMAL_DIG; digits++) {
		snprintf(text, sizeof(text), "%.*g", digits, value);
		if ((is_single ? strtof(text, NULL) : strtod(text, NULL)) == value)
			break;
	}
	append_text(out, text);
}

/* Appends the leading bytes that need no escape in a terminal or in JSON. Returns how many. */
ALWAYS_INLINE size_t append_plain(GString *out, const char *bytes, size_t size_bytes)
{
	char *to = append_begin(out, size_bytes);
	size_t count = 0;

	for (uint64_t word; size_bytes - count >= sizeof(word); count += sizeof(word)) {
		memcpy(&word, bytes + count, sizeof(word));
		if (awkward_bytes(word))
			break;
		memcpy(to + count, &word, sizeof(word));
	}
	for (; count < size_bytes && !(awkward_bytes((uint8_t)bytes[count]) & 0x80); count++)
		to[count] = bytes[count];
	append_end(out, to + count);
	return count;
}

size_t append_escaped(GString *out, const char *bytes, size_t size_bytes)
{
	const char *end = bytes + size_bytes;
	size_t nr_characters = 0;

	for (;;) {
		size_t length = append_plain(out, bytes, (size_t)(end - bytes));
		unsigned char character[MOST_CHARACTER_BYTES + 1] = "";
		char escape[TEXT_ESCAPE_BYTES];

		nr_characters += length;
		bytes += length;
		if (likely(bytes == end))
			return nr_characters;
		memcpy(character, bytes, MIN((size_t)(end - bytes), MOST_CHARACTER_BYTES));
		length = text_plain_bytes(character);
		if (length) {
			append_bytes(out, bytes, length);
			nr_characters++;
			bytes += length;
		} else {
			append_text(out, text_escape_byte(escape, *character));
			nr_characters += strlen(escape);
			bytes++;
		}
	}
}

/* Escapes the first byte, and those after it that are not ASCII. Returns how many that was. */
static size_t append_json_escapes(GString *out, const char *bytes, size_t size_bytes)
{
	static const char common[] = "\"\\\n\r\t", letters[] = "\"\\nrt";
	const char *found = strchr(common, *bytes);
	g_autofree char *run = NULL;
	AUTO_FREE char *dumped = NULL;
	AUTO_JSON *string = NULL;
	size_t count = 1;

	if (found) {
		append_bytes(out, (char[]){ '\\', letters[found - common] }, 2);
		return 1;
	}
	while (count < size_bytes && bytes[count] & 0x80)
		count++;
	run = g_strndup(bytes, count);
	string = wire_text(run);
	dumped = must(json_dumps(string, JSON_ENCODE_ANY | JSON_ENSURE_ASCII));
	append_bytes(out, dumped + 1, strlen(dumped) - 2);
	return count;
}

void append_json(GString *out, const char *bytes, size_t size_bytes)
{
	const char *end = bytes + size_bytes;

	append_char(out, '"');
	while ((bytes += append_plain(out, bytes, (size_t)(end - bytes))) != end)
		bytes += append_json_escapes(out, bytes, (size_t)(end - bytes));
	append_char(out, '"');
}
