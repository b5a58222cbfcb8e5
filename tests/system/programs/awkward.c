// SPDX-License-Identifier: MIT
/* Values and names that a tracer may trip over. */
#include <errno.h>
#include <sys/mman.h>

#include <weft/weft.h>

#include "testing.h"

WEFT_EVENT(awkward, nulls, (string, text), (bytes, blob), (array(u32), some), (array(i16, 2), two),
	   (u32, after));
WEFT_EVENT(awkward, blob, (bytes, blob));
WEFT_EVENT(awkward, text, (string, text));
WEFT_EVENT(awkward, huge, (array(u64), words));

/* clang-format off */
WEFT_ENUM(quoted,
	  WEFT_LABEL("say \"hi\"", 0)
	  WEFT_LABEL("back\\slash", 1)
	  WEFT_LABEL("}; /* two\nlines", 2));
/* clang-format on */

WEFT_EVENT(awkward, keywords, (u8, struct), (u8, event), (u8, integer), (u8, string), (u8, align),
	   (u8, typealias), (u8, enum), (u8, stream), (u8, _stream), (u8, errno));
WEFT_EVENT(awkward, lengths, (u8, _data_length), (array(u8), data), (u8, data_length),
	   (u8, __data_length));
WEFT_EVENT(awkward, label, (enum(quoted), value));
WEFT_EVENT(linux, unix, (u8, id), (u8, timestamp), (u8, vpid));

static void emit_nulls(char **args)
{
	weft_trace(awkward, nulls, NULL, NULL, 5, NULL, 3, NULL, 42);
}

static void emit_names(char **args)
{
	static const uint8_t data[] = { 7, 8 };

	weft_trace(awkward, keywords, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10);
	weft_trace(awkward, lengths, 100, data, 2, 101, 102);
	for (int i = 0; i < 3; i++)
		weft_trace(awkward, label, i);
	weft_trace(linux, unix, 1, 2, 3);
}

/* Returns @size_bytes that end where readable memory does. Only the first MiB is filled. */
static uint8_t *at_edge(size_t size_bytes)
{
	size_t page_bytes = (size_t)getpagesize();
	size_t mapped_bytes = (size_bytes / page_bytes + 1) * page_bytes;
	uint8_t *start = mmap(NULL, mapped_bytes + page_bytes, PROT_READ | PROT_WRITE,
			      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	CHECK(start != MAP_FAILED && !mprotect(start + mapped_bytes, page_bytes, PROT_NONE));
	start += mapped_bytes - size_bytes;
	for (size_t i = 0; i < size_bytes && i < 1 << 20; i++)
		start[i] = (uint8_t)('a' + mix(size_bytes + i) % 26);
	return start;
}

/* Prints the event as babeltrace2 should. */
static void emit_blob_of(size_t size_bytes)
{
	const uint8_t *blob = at_edge(size_bytes);

	weft_trace(awkward, blob, blob, size_bytes);
	printf("awkward:blob: { _blob_length = %zu, blob = [", size_bytes);
	for (size_t i = 0; i < size_bytes; i++)
		printf("%s [%zu] = 0x%X", i ? "," : "", i, blob[i]);
	puts(" ] }");
}

static void emit_each_length(char **args)
{
	for (size_t length = 0; length <= number(args[0]); length++) {
		char *text = (char *)at_edge(length + 1);

		emit_blob_of(length);
		text[length] = '\0';
		weft_trace(awkward, text, text);
		printf("awkward:text: { text = \"%s\" }\n", text);
	}
}

/* Four events are too large, the last by a count whose size in bytes wraps around to 8. */
static void emit_around_limit(char **args)
{
	size_t limit_bytes = number(args[0]);
	static const uint64_t word;

	emit_blob_of(limit_bytes - 1);
	emit_blob_of(limit_bytes);
	weft_trace(awkward, blob, at_edge(limit_bytes + 1), limit_bytes + 1);
	weft_trace(awkward, blob, at_edge(1000000000), 1000000000);
	weft_trace(awkward, blob, &word, SIZE_MAX);
	weft_trace(awkward, huge, &word, SIZE_MAX / sizeof(word) + 2);
	emit_blob_of(1);
}

/* Prints each event as babeltrace2 should, with libc's idea of the text. */
#define PRINTF_BOTH(...)                                                                   \
	(weft_printf(__VA_ARGS__), printf("weft:printf: { msg = \""), printf(__VA_ARGS__), \
	 puts("\" }"))

static void emit_formats(char **args)
{
	PRINTF_BOTH("plain, 100%%");
	PRINTF_BOTH("%d %i %u %ld %lld %zu", INT32_MIN, -1, UINT32_MAX, -5L, -6LL, SIZE_MAX);
	PRINTF_BOTH("%hhd %hu %jd %td", (signed char)-7, (unsigned short)65535, INTMAX_MIN,
		    (ptrdiff_t)-8);
	PRINTF_BOTH("%x %#X %#o %#x %.0d|", 0xbeefU, 0xbeefU, 8U, 0U, 0);
	PRINTF_BOTH("|%5d|%-5d|%05d|%+d|% d|%8.3d|%*d|", 1, 2, -3, 4, 5, 6, -4, 7);
	PRINTF_BOTH("|%s|%6s|%-6s|%.2s|%.*s|%c|%ls|", "a", "b", "c", "def", 1, "gh", 'i', L"jk");
	PRINTF_BOTH("%f %.2e %g %010.3f %+a %Lf", 1.5, 12345.678, 1e-10, -2.25, 1.0, 0.5L);
	PRINTF_BOTH("%p %p", (void *)args, NULL);
	errno = ENOENT;
	PRINTF_BOTH("%m");
	for (int width = 255; width <= 257; width++)
		PRINTF_BOTH("%*d", width, width);
	PRINTF_BOTH("%4096d", 1);

	weft_printf("%5000d", 1);
	printf("weft:printf: { msg = \"%4093s...\" }\n", "");
}

int main(int argc, char **argv)
{
	static const struct scenario scenarios[] = {
		{ "nulls", emit_nulls, 0 },	    { "names", emit_names, 0 },
		{ "lengths", emit_each_length, 1 }, { "limit", emit_around_limit, 1 },
		{ "formats", emit_formats, 0 },
	};

	return scenario_run(scenarios, ARRAY_SIZE(scenarios), argc, argv);
}
