// SPDX-License-Identifier: MIT
/*
 * The parser takes any text. If it accepts a changed one, the decoder can read the trace by that,
 * and gives no other events than libbabeltrace2 does.
 */
#include "tools/decode/metadata.h"

#include "tests/fuzz/traces.h"

static const char *const words[] = {
	"struct {",
	"}",
	";",
	"[",
	"]",
	"[0]",
	"[3]",
	"[_a]",
	"[4294967295]",
	"variant <_a> {",
	"string _s;",
	"uint32_t _a;",
	"uint8_t _b;",
	"enum : uint8_t { x, y } _a;",
	"align = 1;",
	"byte_order = be;",
	"size = 3;",
	"signed = 1;",
	"encoding = UTF8;",
	"...",
	"-",
	"\"",
	"\\",
	"/*",
	"*/",
	"0",
	"9",
	"18446744073709551616",
	"struct { } _e;",
};

void harness_init(void)
{
}

/* Changes that keep to the grammar get further than damage does. */
static void line_change(struct bytes *text)
{
	static const char *const swaps[][2] = {
		{ "size = 8;", "size = 16;" },
		{ "size = 32;", "size = 24;" },
		{ "size = 64;", "size = 56;" },
		{ "signed = 0;", "signed = 1;" },
		{ "base = 10;", "base = 16;" },
		{ "none;", "UTF8;" },
		{ " byte_order = be;", "" },
		{ "8; }", "8; byte_order = be; }" },
		{ "align = 8; byte", "align = 1; byte" },
		{ "\n", "\r\n" },
		{ "{\n\t\t", "{\n\t\tstruct { } _e;" },
		{ "{\n\t\t", "{\n\t\tuint8_t _z[0];" },
	};
	const char *const *swap = CHOOSE(swaps);
	char *old = text->data;
	const char *from = strstr(old, "stream {");
	const char *at = strstr(from + choose((uint32_t)strlen(from)), swap[0]);

	if (!at)
		return;
	text->data = format_text("%.*s%s%s", (int)(at - old), old, swap[1], at + strlen(swap[0]));
	text->size_bytes = strlen(text->data);
	free(old);
}

static void trace_check(const char *folder)
{
	struct found direct, library;

	found_read(&direct, folder, false, INT64_MIN);
	REQUIRE(!direct.has_failed, "%s", direct.damages->str);
	REACHED(direct.damages->len, "texts that the streams do not fit");
	if (!direct.damages->len && direct.events->len) {
		found_read(&library, folder, true, INT64_MIN);
		if (!library.has_failed)
			found_compare(&direct, &library);
		REACHED(!library.has_failed, "changed texts that both back ends read");
		found_free(&library);
	}
	found_free(&direct);
}

void harness_run(void)
{
	g_autoptr(GPtrArray) pool = pool_new();
	AUTO_FREE char *path = NULL, *exact = NULL;
	bool keeps_grammar = one_in(3), is_accepted;
	struct written written;
	struct bytes text;
	size_t nr_blanks;

	written_choose(&written, false);
	path = format_text("%s/metadata", written.folder);
	text = file_load(path);
	nr_blanks = text.size_bytes - strlen(g_strchomp(text.data));
	text.size_bytes -= nr_blanks;
	if (keeps_grammar)
		line_change(&text);
	else
		damage(&text, words, ARRAY_SIZE(words));
	exact = format_text("%s%*s", text.data, (int)nr_blanks, "");
	free(text.data);

	is_accepted = metadata_parse(exact, pool);
	REACHED(!is_accepted, "texts that are refused");
	if (is_accepted) {
		file_store(path, (struct bytes){ exact, strlen(exact) });
		trace_check(written.folder);
	}
	written_free(&written);
}
