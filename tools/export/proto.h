/* SPDX-License-Identifier: MIT */
/*
 * Writes protobuf's wire format. The caller reserves room once, passes a cursor through the put
 * functions, each of which returns the cursor after its bytes, and stores the last one in @at.
 */
#ifndef WEFT_EXPORT_PROTO_H
#define WEFT_EXPORT_PROTO_H

#include <glib.h>
#include <stdint.h>
#include <string.h>

#include "daemon/base/util.h"

/* The most that a number takes with its tag, or the tag and length of a message or a text. */
#define PROTO_FIELD_BYTES ((size_t)12)

enum wire_type {
	WIRE_VARINT,
	WIRE_FIXED64,
	WIRE_LENGTH
};

/* A buffer that grows. A structure of zeroes is an empty one. */
struct proto {
	uint8_t *start, *at, *end;
};

void proto_grow(struct proto *proto, size_t room_bytes);
uint8_t *proto_close_long(uint8_t *body, uint8_t *at);
uint8_t *proto_mend_text(uint8_t *body, const char *text, size_t text_bytes);

static inline size_t proto_bytes(const struct proto *proto)
{
	return (size_t)(proto->at - proto->start);
}

/* Returns a cursor with that much room after it. Any earlier cursor becomes invalid. */
static inline uint8_t *proto_reserve(struct proto *proto, size_t room_bytes)
{
	if (unlikely((size_t)(proto->end - proto->at) <= room_bytes))
		proto_grow(proto, room_bytes);
	return proto->at;
}

static inline uint8_t *proto_put_varint(uint8_t *at, uint64_t value)
{
	for (; value >= 0x80; value >>= 7)
		*at++ = (uint8_t)(value | 0x80);
	*at = (uint8_t)value;
	return at + 1;
}

static inline uint8_t *proto_put_tag(uint8_t *at, unsigned int field, enum wire_type type)
{
	unsigned int tag = field << 3 | type;

	/* Without a loop, the compiler can fold a constant tag into one store. */
	if (tag >= 0x80) {
		*at++ = (uint8_t)(tag | 0x80);
		tag >>= 7;
	}
	*at = (uint8_t)tag;
	return at + 1;
}

/* Takes any integer type but the zigzag and fixed ones. */
static inline uint8_t *proto_put_integer(uint8_t *at, unsigned int field, uint64_t value)
{
	return proto_put_varint(proto_put_tag(at, field, WIRE_VARINT), value);
}

static inline uint8_t *proto_put_fixed64(uint8_t *at, unsigned int field, uint64_t value)
{
	at = proto_put_tag(at, field, WIRE_FIXED64);
	value = GUINT64_TO_LE(value);
	return mempcpy(at, &value, sizeof(value));
}

static inline uint8_t *proto_put_double(uint8_t *at, unsigned int field, double value)
{
	uint64_t bits;

	memcpy(&bits, &value, sizeof(bits));
	return proto_put_fixed64(at, field, bits);
}

/* Copies fields that are already encoded. */
static inline uint8_t *proto_put_encoded(uint8_t *at, const struct proto *encoded)
{
	return encoded->at == encoded->start ? at :
					       mempcpy(at, encoded->start, proto_bytes(encoded));
}

/*
 * Begins a nested message, and returns the start of its body for proto_close(). One byte is left
 * for the length, so only a body of 128 bytes or more has to be moved.
 */
static inline uint8_t *proto_open(uint8_t *at, unsigned int field)
{
	return proto_put_tag(at, field, WIRE_LENGTH) + 1;
}

static inline uint8_t *proto_close(uint8_t *body, uint8_t *at)
{
	if (unlikely(at - body >= 0x80))
		return proto_close_long(body, at);
	body[-1] = (uint8_t)(at - body);
	return at;
}

/* The room that proto_put_text() needs. */
static inline size_t proto_text_room(size_t text_bytes)
{
	return PROTO_FIELD_BYTES + 3 * text_bytes;
}

/* Bytes that are not UTF-8 are replaced, since a strict reader would refuse the whole file. */
static inline uint8_t *proto_put_text(uint8_t *at, unsigned int field, const char *text,
				      size_t text_bytes)
{
	uint8_t *body = proto_open(at, field);
	uint64_t word, bits = 0;
	size_t i = 0;

	for (; i + sizeof(word) <= text_bytes; i += sizeof(word)) {
		memcpy(&word, text + i, sizeof(word));
		memcpy(body + i, &word, sizeof(word));
		bits |= word;
	}
	for (; i < text_bytes; i++)
		bits |= body[i] = (uint8_t)text[i];
	if (unlikely(bits & 0x8080808080808080))
		return proto_close(body, proto_mend_text(body, text, text_bytes));
	return proto_close(body, body + text_bytes);
}

/* Reserves room for a text, and appends it. */
void proto_append_text(struct proto *proto, unsigned int field, const char *text);

#endif
