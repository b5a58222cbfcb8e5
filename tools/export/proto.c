// SPDX-License-Identifier: MIT
#include "tools/export/proto.h"

#include <string.h>

#define MAX_VARINT_BYTES 10

enum wire_type {
	WIRE_VARINT,
	WIRE_FIXED64,
	WIRE_LENGTH
};

static gssize varint_encode(char bytes[MAX_VARINT_BYTES], uint64_t value)
{
	gssize count = 0;

	for (; value >= 0x80; value >>= 7)
		bytes[count++] = (char)(value | 0x80);
	bytes[count++] = (char)value;
	return count;
}

static void varint_append(GString *out, uint64_t value)
{
	char bytes[MAX_VARINT_BYTES];

	g_string_append_len(out, bytes, varint_encode(bytes, value));
}

void proto_integer(GString *out, unsigned int field, int64_t value)
{
	varint_append(out, field << 3 | WIRE_VARINT);
	varint_append(out, (uint64_t)value);
}

void proto_double(GString *out, unsigned int field, double value)
{
	uint64_t bits;

	memcpy(&bits, &value, sizeof(bits));
	bits = GUINT64_TO_LE(bits);
	varint_append(out, field << 3 | WIRE_FIXED64);
	g_string_append_len(out, (const char *)&bits, sizeof(bits));
}

void proto_text(GString *out, unsigned int field, const char *text)
{
	g_autofree char *valid =
		g_utf8_validate(text, -1, NULL) ? NULL : g_utf8_make_valid(text, -1);
	size_t start = proto_begin(out, field);

	g_string_append(out, valid ? valid : text);
	proto_end(out, start);
}

size_t proto_begin(GString *out, unsigned int field)
{
	varint_append(out, field << 3 | WIRE_LENGTH);
	return out->len;
}

void proto_end(GString *out, size_t start)
{
	char bytes[MAX_VARINT_BYTES];

	g_string_insert_len(out, (gssize)start, bytes, varint_encode(bytes, out->len - start));
}
