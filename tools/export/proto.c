// SPDX-License-Identifier: MIT
#include "tools/export/proto.h"

void proto_grow(struct proto *proto, size_t room_bytes)
{
	size_t used_bytes = proto_bytes(proto), size_bytes = 2 * used_bytes + room_bytes + 1;

	proto->start = g_realloc(proto->start, size_bytes);
	proto->at = proto->start + used_bytes;
	proto->end = proto->start + size_bytes;
}

uint8_t *proto_close_long(uint8_t *body, uint8_t *at)
{
	size_t body_bytes = (size_t)(at - body);
	uint8_t length[PROTO_FIELD_BYTES];
	size_t extra_bytes = (size_t)(proto_put_varint(length, body_bytes) - length) - 1;

	memmove(body + extra_bytes, body, body_bytes);
	memcpy(body - 1, length, extra_bytes + 1);
	return at + extra_bytes;
}

/* @body has a copy of the text. Returns the end of the valid text that takes its place. */
uint8_t *proto_mend_text(uint8_t *body, const char *text, size_t text_bytes)
{
	g_autofree char *valid = NULL;

	if (g_utf8_validate_len(text, text_bytes, NULL))
		return body + text_bytes;
	valid = g_utf8_make_valid(text, (gssize)text_bytes);
	return mempcpy(body, valid, strlen(valid));
}

void proto_append_text(struct proto *proto, unsigned int field, const char *text)
{
	size_t text_bytes = strlen(text);

	proto->at = proto_put_text(proto_reserve(proto, proto_text_room(text_bytes)), field, text,
				   text_bytes);
}
