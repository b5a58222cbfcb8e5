// SPDX-License-Identifier: MIT
/*
 * Emits strings and arrays of each short length at each alignment, between fields that are not
 * aligned either, and prints each payload as babeltrace2 should. The last of each length ends where
 * memory does, and the first starts there.
 */
#include <inttypes.h>
#include <sys/mman.h>

#include <weft/weft.h>

#include "testing.h"

WEFT_EVENT(aligned, text, (u8, at), (u64, wide), (string, text), (u16, length), (bytes, blob),
	   (f64, real));

/* Past twice the widest step of any port's copy. */
#define MAX_LENGTH 70
#define NR_ALIGNMENTS 8

static void emit(char *text, uint8_t at, uint16_t length)
{
	uint64_t wide = mix(length << 8 | at);
	size_t blob_bytes = length % 5;

	for (size_t i = 0; i < length; i++)
		text[i] = (char)('a' + (i + at + length) % 26);
	text[length] = '\0';
	weft_trace(aligned, text, at, wide, text, length, text + length + 1 - blob_bytes,
		   blob_bytes, length + 0.5);

	printf("{ at = %u, wide = %" PRIu64
	       ", text = \"%s\", length = %u, _blob_length = %zu, blob = [",
	       at, wide, text, length, blob_bytes);
	for (size_t i = 0; i < blob_bytes; i++)
		printf("%s [%zu] = 0x%X", i ? "," : "", i, text[length + 1 - blob_bytes + i]);
	printf(" ], real = %g }\n", length + 0.5);
}

int main(void)
{
	size_t page_bytes = (size_t)getpagesize();
	char *page = mmap(NULL, 3 * page_bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	CHECK(page != MAP_FAILED);
	page += page_bytes;
	CHECK(!mprotect(page, page_bytes, PROT_READ | PROT_WRITE));
	for (uint16_t length = 0; length <= MAX_LENGTH; length++) {
		for (uint8_t at = 0; at < NR_ALIGNMENTS; at++)
			emit(page + at, at, length);
		emit(page + page_bytes - length - 1, NR_ALIGNMENTS, length);
	}
	return 0;
}
