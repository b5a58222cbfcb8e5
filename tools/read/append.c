// SPDX-License-Identifier: MIT
#include "tools/read/append.h"

#include <float.h>
#include <math.h>

#include "daemon/base/wire.h"
#include "tools/cli/text.h"

#define MOST_DIGITS 20
#define MOST_CHARACTER_BYTES 4

static const uint64_t powers_of_ten[MOST_DIGITS] = {
	1ULL,
	10ULL,
	100ULL,
	1000ULL,
	10000ULL,
	100000ULL,
	1000000ULL,
	10000000ULL,
	100000000ULL,
	1000000000ULL,
	10000000000ULL,
	100000000000ULL,
	1000000000000ULL,
	10000000000000ULL,
	100000000000000ULL,
	1000000000000000ULL,
	10000000000000000ULL,
	100000000000000000ULL,
	1000000000000000000ULL,
	10000000000000000000ULL,
};

/* Appends the last @count digits of @value. */
ALWAYS_INLINE void append_digits(GString *out, uint64_t value, unsigned int count)
{
#define TEN(tens) \
	tens "0" tens "1" tens "2" tens "3" tens "4" tens "5" tens "6" tens "7" tens "8" tens "9"
	static const char pairs[] = TEN("0") TEN("1") TEN("2") TEN("3") TEN("4") TEN("5") TEN("6")
		TEN("7") TEN("8") TEN("9");
	char *first = append_begin(out, MOST_DIGITS);

	append_end(out, first + count);
	for (; count >= 2; count -= 2, value /= 100)
		memcpy(first + count - 2, pairs + value % 100 * 2, 2);
	if (count)
		*first = (char)('0' + value % 10);
}

void append_unsigned(GString *out, uint64_t value)
{
	/* 1233 / 4096 is the logarithm of 2, so this is the count of digits, or one less. */
	unsigned int count = (unsigned int)(64 - __builtin_clzll(value | 1)) * 1233 / 4096;

	append_digits(out, value, count + ((value | 1) >= powers_of_ten[count]));
}

void append_signed(GString *out, int64_t value)
{
	if (value < 0)
		append_char(out, '-');
	append_unsigned(out, value < 0 ? -(uint64_t)value : (uint64_t)value);
}

void append_nine_digits(GString *out, uint32_t value)
{
	append_digits(out, value, 9);
}

void append_hex(GString *out, uint64_t value)
{
	char *first = mempcpy(append_begin(out, MOST_DIGITS), "0x", 2);
	int count = (64 + 3 - __builtin_clzll(value | 1)) / 4;

	append_end(out, first + count);
	for (; count--; value >>= 4)
		first[count] = "0123456789abcdef"[value & 15];
}

/*
 * Appends a number that has few digits and that "%g" gives no exponent, or returns false. Both
 * operands of the division are exact, so its result is what reading those digits would give.
 */
static bool append_short_real(GString *out, double value, bool is_single)
{
	double size = fabs(value), limit = (double)powers_of_ten[is_single ? FLT_DIG : DBL_DIG];

	for (unsigned int places = 0; size >= 1e-4 && places < MOST_DIGITS; places++) {
		uint64_t scale = powers_of_ten[places];
		double digits = rint(size * (double)scale), back = digits / (double)scale;

		if (!(digits < limit))
			break;
		if ((is_single ? (float)back : back) != size)
			continue;
		if (value < 0)
			append_char(out, '-');
		append_unsigned(out, (uint64_t)digits / scale);
		if (places) {
			append_char(out, '.');
			append_digits(out, (uint64_t)digits, places);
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

	for (; count < size_bytes; count++) {
		char byte = bytes[count];

		if (byte < ' ' || byte > '~' || byte == '"' || byte == '\\')
			break;
		to[count] = byte;
	}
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
