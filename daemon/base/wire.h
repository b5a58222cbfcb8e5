/* SPDX-License-Identifier: MIT */
/* The control protocol's framing: on a stream socket, one JSON object to a line. */
#ifndef WEFTD_BASE_WIRE_H
#define WEFTD_BASE_WIRE_H

#include <jansson.h>

#include "daemon/base/util.h"

#define WIRE_VERSION 1
#define MAX_REQUEST_BYTES (1 * MIB)

/* How the daemon begins its reply to "events", which it sends in parts. */
#define WIRE_EVENTS_START "{\"events\":["

#define AUTO_JSON json_auto_t

/* As json_array_foreach(), in half the code: that one also asks for the size at each step. */
#define json_for_each(array, index, item) \
	for ((index) = 0; ((item) = json_array_get(array, index)); (index)++)

/*
 * Paths and names are bytes, and JSON strings are UTF-8. So on the wire each byte that is not part
 * of valid UTF-8 travels as U+EF00 plus its value. The caller frees the result of wire_bytes().
 */
json_t *wire_text(const char *bytes);
char *wire_bytes(const json_t *text);

/* Returns the member's number, or 0. */
static inline uint64_t json_count(const json_t *object, const char *key)
{
	return (uint64_t)json_integer_value(json_object_get(object, key));
}

/* Whether the member is there, and true. */
static inline bool json_flag(const json_t *object, const char *key)
{
	return json_is_true(json_object_get(object, key));
}

/* Returns the message as a line, with its newline. The caller frees the line. */
char *wire_encode(const json_t *message);

/*
 * These block until the whole message is sent or received. They return -1 or NULL if the peer is
 * gone.
 */
int wire_send(int fd, const json_t *message);
json_t *wire_receive(FILE *in);

#endif
