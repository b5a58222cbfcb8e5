// SPDX-License-Identifier: MIT
/* Uses all of <weft/weft.h>, in what C11 and C++17 share. tour.txt is what it must record. */
#include <float.h>
#include <stdbool.h>
#include <stdio.h>

#include <weft/weft.h>

/* clang-format off */
WEFT_ENUM(colour,
	  WEFT_LABEL("none", -1)
	  WEFT_LABEL("red", 0)
	  WEFT_LABEL_RANGE("grey", 10, 20));
/* clang-format on */

WEFT_EVENT(tour, empty);
WEFT_EVENT(tour, never_fired, (u8, n));
WEFT_EVENT(tour, signs, (i8, a), (i16, b), (i32, c), (i64, d));
WEFT_EVENT(tour, sizes, (u8, a), (u64, d), (u16, b), (u32, c));
WEFT_EVENT(tour, hexes, (hex8, a), (hex16, b), (hex32, c), (hex64, d), (hex, e));
WEFT_EVENT(tour, reals, (f32, narrow), (f64, wide));
WEFT_EVENT(tour, others, (bool, yes), (bool, no), (ptr, address));
WEFT_EVENT(tour, colours, (enum(colour), first), (enum(colour), second));
WEFT_EVENT(tour, parts, (string, text), (u8, between), (bytes, blob), (array(i16), some),
	   (array(f64, 2), two), (u32, last));
WEFT_EVENT(tour, wide, (u8, a), (u8, b), (u8, c), (u8, d), (u8, e), (u8, f), (u8, g), (u8, h),
	   (u8, i), (u8, j), (u8, k), (u8, l), (u8, m), (u8, n), (u8, o), (u8, p), (u8, q), (u8, r),
	   (u8, s), (u8, t), (u8, u), (u8, v), (u8, w), (u8, x), (u8, y), (u8, z), (u8, A), (u8, B),
	   (u8, C), (u8, D), (u8, E), (u8, F));
WEFT_EVENT(lazy, event, (u32, n));
WEFT_SPAN(lazy, span, (u32, n));
WEFT_SPAN(job, outer);
WEFT_SPAN(job, step, (u32, n));

#ifdef __cplusplus
#define ADDRESS(number) reinterpret_cast<const void *>(number)
enum class shade {
	grey = 15
};
#define GREY shade::grey
#else
#define ADDRESS(number) ((const void *)(number))
#define GREY 15
#endif

static void fire_kinds(void)
{
	static const int16_t some[] = { -1, 2, -3 };
	static const double two[] = { 0.5, -8.0 };

	weft_trace(tour, empty);
	weft_trace(tour, signs, INT8_MIN, INT16_MIN, INT32_MIN, INT64_MIN);
	weft_trace(tour, signs, INT8_MAX, INT16_MAX, INT32_MAX, INT64_MAX);
	weft_trace(tour, sizes, UINT8_MAX, UINT64_MAX, UINT16_MAX, UINT32_MAX);
	weft_trace(tour, hexes, 0xab, 0xabcd, 0xdeadbeef, 0xfedcba9876543210, 1);
	weft_trace(tour, reals, -1.5F, 0.015625);
	weft_trace(tour, reals, FLT_MAX, DBL_MIN);
	weft_trace(tour, others, true, false, ADDRESS(0x12345678));
	weft_trace(tour, colours, -1, GREY);
	weft_trace(tour, colours, 0, 99);
	weft_trace(tour, parts, "caf\xc3\xa9", 9, "\0\xff\x10", 3, some, 3, two, 77);
	weft_trace(tour, parts, "", 9, "", 0, some, 0, two, 78);
	weft_trace(tour, wide, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19,
		   20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31, 32);
	weft_printf("took %d tries", 3);
}

static int leave_by_return(void)
{
	weft_scope(job, outer);
	weft_scope(job, step, 10);

	return 0;
}

static void leave_by_jumps(void)
{
	for (uint32_t i = 0; i < 5; i++) {
		weft_scope(job, step, i);

		if (i == 0)
			continue;
		if (i == 2)
			break;
		weft_trace(tour, empty);
	}
}

static void fail(void)
{
	weft_scope(job, step, 20);

#ifdef __cplusplus
	throw 1;
#endif
}

static void leave_by_exception(void)
{
#ifdef __cplusplus
	try {
		fail();
	} catch (int) {
		weft_trace(tour, empty);
	}
#else
	fail();
	weft_trace(tour, empty);
#endif
}

static void count_evaluations(void)
{
	uint32_t nr_event = 0, nr_span = 0, nr_printf = 0;

	weft_trace(lazy, event, ++nr_event);
	weft_printf("%u", ++nr_printf);
	weft_scope(lazy, span, ++nr_span);
	printf("enabled %d, evaluated %u %u %u\n", weft_enabled(lazy, event) ? 1 : 0, nr_event,
	       nr_span, nr_printf);
}

int main(void)
{
	fire_kinds();
	leave_by_jumps();
	leave_by_exception();
	count_evaluations();
	return leave_by_return();
}
