// SPDX-License-Identifier: MIT
#include "tools/cli/text.h"

#include <string.h>

#include "daemon/base/util.h"

static bool is_control(uint32_t code)
{
	return code < 0x20 || (code >= 0x7f && code <= 0x9f) ||
	       (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
}

/* mbrtowc() would need a UTF-8 locale, which many boards and containers lack. */
size_t text_plain_bytes(const unsigned char *text)
{
	static const uint32_t least_code[] = { [2] = 0x80, [3] = 0x800, [4] = 0x10000 };
	uint32_t code = *text;
	size_t length;

	if (code < 0x80)
		return !is_control(code) && code != '"' && code != '\\';
	if (code < 0xc0 || code > 0xf4)
		return 0;
	length = code >= 0xf0 ? 4 : code >= 0xe0 ? 3 : 2;
	code &= 0x7fU >> length;
	for (size_t i = 1; i < length; i++) {
		if ((text[i] & 0xc0) != 0x80)
			return 0;
		code = code << 6 | (text[i] & 0x3fU);
	}
	if (code < least_code[length] || code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff))
		return 0;
	return is_control(code) ? 0 : length;
}

const char *text_escape_byte(char escape[TEXT_ESCAPE_BYTES], unsigned char byte)
{
	static const char bytes[] = "\"\\\n\r\t", letters[] = "\"\\nrt";
	const char *found = strchr(bytes, byte);

	if (found)
		snprintf(escape, TEXT_ESCAPE_BYTES, "\\%c", letters[found - bytes]);
	else
		snprintf(escape, TEXT_ESCAPE_BYTES, "\\x%02x", byte);
	return escape;
}

static size_t print_sparing(FILE *out, const char *text, const char *spared)
{
	const unsigned char *at = (const unsigned char *)text;
	char escape[TEXT_ESCAPE_BYTES];
	size_t nr_characters = 0;

	while (*at) {
		const unsigned char *start = at;

		for (size_t length;
		     *at && (length = strchr(spared, *at) ? 1 : text_plain_bytes(at)); at += length)
			nr_characters++;
		fwrite(start, 1, (size_t)(at - start), out);
		if (*at) {
			fputs(text_escape_byte(escape, *at++), out);
			nr_characters += strlen(escape);
		}
	}
	return nr_characters;
}

size_t text_print(FILE *out, const char *text)
{
	return print_sparing(out, text, "");
}

void text_print_message(FILE *out, const char *text)
{
	print_sparing(out, text, "\"\\");
}

char *text_escape(const char *text)
{
	char *escaped = NULL;
	size_t size_bytes;
	FILE *out = must(open_memstream(&escaped, &size_bytes));

	text_print(out, text);
	return must(fclose(out) ? NULL : escaped);
}
