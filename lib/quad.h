/* SPDX-License-Identifier: MIT */
/* Rounds a 128-bit float, arm64's long double, to a double. libgcc takes a kilobyte for that. */
#ifndef WEFT_QUAD_H
#define WEFT_QUAD_H

#include <stdint.h>
#include <string.h>

#define QUAD_MAX_EXPONENT 0x7fff
#define DOUBLE_INFINITY (0x7ffULL << 52)

/* Returns the bits of the nearest double, for a number whose @mantissa has its highest bit set. */
static inline uint64_t weft_double_round(uint64_t mantissa, int exponent)
{
	int shift = exponent < 1 ? 12 - exponent : 11;
	uint64_t bits, rest;

	if (exponent >= 0x7ff)
		return DOUBLE_INFINITY;
	if (shift > 64)
		return 0;
	/* The mantissa's highest bit adds one to the exponent, and so may the rounding. */
	bits = (exponent < 1 ? 0 : (uint64_t)(exponent - 1) << 52) + (mantissa >> 1 >> (shift - 1));
	rest = mantissa << (64 - shift);
	return bits + ((rest | (bits & 1)) > 1ULL << 63);
}

static inline double weft_quad_narrow(const void *quad)
{
	uint64_t words[2], mantissa, bits;
	int exponent;
	double value;

	memcpy(words, quad, sizeof(words));
	exponent = (int)(words[1] >> 48 & QUAD_MAX_EXPONENT);
	/* The lowest bit stands for all that do not fit. */
	mantissa = words[1] << 16 >> 1 | words[0] >> 49 | (words[0] << 15 != 0);
	bits = weft_double_round(mantissa | 1ULL << 63, exponent - 16383 + 1023);
	if (exponent == QUAD_MAX_EXPONENT && mantissa)
		bits |= 1ULL << 51;
	bits |= words[1] & 1ULL << 63;
	memcpy(&value, &bits, sizeof(value));
	return value;
}

#endif
