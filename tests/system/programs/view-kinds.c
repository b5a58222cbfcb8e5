// SPDX-License-Identifier: MIT
/* Emits one event of each kind of field, and then each of its arguments as a string. */
#include <stdbool.h>

#include <weft/weft.h>

WEFT_ENUM(size, WEFT_LABEL("none", 0) WEFT_LABEL_RANGE("few", 1, 3));

WEFT_EVENT(kinds, integers, (i8, small), (i64, least), (u64, most), (hex16, mask), (bool, yes),
	   (ptr, address));
WEFT_EVENT(kinds, reals, (f32, single), (f64, tenth), (f64, sum));
WEFT_EVENT(kinds, enums, (enum(size), named), (enum(size), unnamed));
WEFT_EVENT(kinds, arrays, (array(i16, 2), pair), (array(i16), some), (array(i16), empty),
	   (bytes, raw), (u32, _own_length));
WEFT_EVENT(kinds, nothing);
WEFT_EVENT(kinds, text, (string, value));

int main(int argc, char **argv)
{
	static const int16_t numbers[] = { 1, -2, 3 };

	weft_trace(kinds, integers, -1, INT64_MIN, UINT64_MAX, 0xbeef, true, NULL);
	weft_trace(kinds, reals, 0.1F, 0.1, 0.30000000000000004);
	weft_trace(kinds, enums, 2, -7);
	weft_trace(kinds, arrays, numbers, numbers, 3, numbers, 0, "\x01\xff", 2, 5);
	weft_trace(kinds, nothing);
	for (int i = 1; i < argc; i++)
		weft_trace(kinds, text, argv[i]);
	return 0;
}
