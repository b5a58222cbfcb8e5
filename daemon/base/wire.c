// SPDX-License-Identifier: MIT
#include "daemon/base/wire.h"

#include <string.h>
#include <sys/socket.h>

/* U+EF80 to U+EFFF are 0xee, then 0xbe or 0xbf, then one more byte. */
static bool is_escape(const char *text)
{
	return text[0] == '\xee' && (text[1] == '\xbe' || text[1] == '\xbf') && text[2];
}

static size_t character_bytes(const char *text)
{
	unsigned char lead = (unsigned char)*text;
	size_t length = lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
	AUTO_JSON *valid = NULL;

	if (lead < 0x80)
		return 1;
	valid = json_stringn(text, strnlen(text, length));
	return valid && !is_escape(text) ? length : 0;
}

json_t *wire_text(const char *bytes)
{
	AUTO_FREE char *text = must(malloc(3 * strlen(bytes) + 1));
	char *end = text;

	while (*bytes) {
		unsigned char byte = (unsigned char)*bytes;
		size_t length = character_bytes(bytes);

		if (length)
			end = mempcpy(end, bytes, length);
		else
			end += sprintf(end, "\xee%c%c", 0xbc | byte >> 6, 0x80 | (byte & 0x3f));
		bytes += length ? length : 1;
	}
	return must(json_stringn(text, (size_t)(end - text)));
}

char *wire_bytes(const json_t *text)
{
	const char *from = json_is_string(text) ? json_string_value(text) : "";
	char *bytes = must(malloc(strlen(from) + 1)), *end = bytes;

	for (; *from; from += is_escape(from) ? 3 : 1)
		*end++ = (char)(is_escape(from) ? (from[1] & 3) << 6 | (from[2] & 0x3f) : *from);
	*end = '\0';
	return bytes;
}

char *wire_encode(const json_t *message)
{
	AUTO_FREE char *text = must(json_dumps(message, JSON_COMPACT));

	return format_text("%s\n", text);
}

int wire_send(int fd, const json_t *message)
{
	AUTO_FREE char *line = wire_encode(message);

	for (const char *rest = line; *rest;) {
		ssize_t sent = send(fd, rest, strlen(rest), MSG_NOSIGNAL);

		if (sent < 0 && errno != EINTR)
			return -1;
		rest += sent > 0 ? sent : 0;
	}
	return 0;
}

json_t *wire_receive(FILE *in)
{
	AUTO_FREE char *line = NULL;
	size_t capacity = 0;

	return getline(&line, &capacity, in) > 0 ? json_loads(line, 0, NULL) : NULL;
}
