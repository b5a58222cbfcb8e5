/* SPDX-License-Identifier: MIT */
/*
 * Writes numbers eight digits at a time, each digit in one byte of a word. The functions return the
 * end of the number, and may scribble up to DIGITS_ROOM_BYTES from its start.
 */
#ifndef WEFT_READ_DIGITS_H
#define WEFT_READ_DIGITS_H

#include <endian.h>
#include <string.h>

#include "daemon/base/util.h"

#define DIGITS_ROOM_BYTES 32

#define EACH_BYTE(value) (0x0101010101010101ULL * (value))
#define TEN_TO_THE_EIGHTH 100000000U

ALWAYS_INLINE void word_put(char *to, uint64_t word)
{
	memcpy(to, &(uint64_t){ htole64(word) }, sizeof(word));
}

/*
 * Spreads a number below 10^8, with its first digit in the lowest byte. Each step halves all the
 * parts at once: 10486 / 2^20 divides four digits by 100, and 103 / 2^10 divides two by 10.
 */
ALWAYS_INLINE uint64_t decimal_spread(uint32_t value)
{
	uint64_t parts = value / 10000 | (uint64_t)(value % 10000) << 32;
	uint64_t highs = parts * 10486 >> 20 & 0x0000007f0000007fULL;

	parts = highs | (parts - 100 * highs) << 16;
	highs = parts * 103 >> 10 & 0x000f000f000f000fULL;
	return highs | (parts - 10 * highs) << 8;
}

/* Spreads the hexadecimal digits of a number in the same order. */
ALWAYS_INLINE uint64_t hex_spread(uint32_t value)
{
	uint64_t parts = value >> 16 | (uint64_t)(value & 0xffff) << 32;

	parts = (parts >> 8 | parts << 16) & 0x00ff00ff00ff00ffULL;
	return (parts >> 4 | parts << 8) & EACH_BYTE(0x0f);
}

/* Adding 6 carries out of the digits that need a letter. */
ALWAYS_INLINE uint64_t hex_characters(uint64_t digits)
{
	return digits + EACH_BYTE('0') +
	       ((digits + EACH_BYTE(6)) >> 4 & EACH_BYTE(1)) * ('a' - '9' - 1);
}

/* Writes @characters, less those that stand for the leading zeroes of @digits. */
ALWAYS_INLINE char *leading_put(char *to, uint64_t digits, uint64_t characters)
{
	int nr_zeroes = __builtin_ctzll(digits | 1ULL << 56) / 8;

	word_put(to, characters >> 8 * nr_zeroes);
	return to + 8 - nr_zeroes;
}

ALWAYS_INLINE char *eight_digits_put(char *to, uint32_t value)
{
	word_put(to, decimal_spread(value) + EACH_BYTE('0'));
	return to + 8;
}

/* For a number below 10^9. */
ALWAYS_INLINE char *nine_digits_put(char *to, uint32_t value)
{
	*to = (char)('0' + value / TEN_TO_THE_EIGHTH);
	return eight_digits_put(to + 1, value % TEN_TO_THE_EIGHTH);
}

char *long_unsigned_put(char *to, uint64_t value);

ALWAYS_INLINE char *unsigned_put(char *to, uint64_t value)
{
	uint64_t digits;

	if (value >= TEN_TO_THE_EIGHTH)
		return long_unsigned_put(to, value);
	digits = decimal_spread((uint32_t)value);
	return leading_put(to, digits, digits + EACH_BYTE('0'));
}

ALWAYS_INLINE char *signed_put(char *to, int64_t value)
{
	*to = '-';
	return unsigned_put(to + (value < 0), value < 0 ? -(uint64_t)value : (uint64_t)value);
}

/* With "0x" before it. */
ALWAYS_INLINE char *hex_put(char *to, uint64_t value)
{
	uint64_t digits = hex_spread((uint32_t)(value >> 32 ? value >> 32 : value));

	to = leading_put(mempcpy(to, "0x", 2), digits, hex_characters(digits));
	if (!(value >> 32))
		return to;
	word_put(to, hex_characters(hex_spread((uint32_t)value)));
	return to + 8;
}

#endif
