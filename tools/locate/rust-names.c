// SPDX-License-Identifier: MIT
#include "tools/locate/rust-names.h"

#include <string.h>

#include "daemon/base/util.h"

/* A legacy symbol ends with "17h", 16 digits and "E". */
#define HASH_BYTES 20

static char *escape_read(const char **from, const char *end, char *to)
{
	static const char *const escapes[] = { "$LT$<", "$GT$>", "$LP$(", "$RP$)",
					       "$RF$&", "$BP$*", "$SP$@", "$C$," };
	const char *at = *from;
	char *after;

	for (size_t i = 0; i < ARRAY_SIZE(escapes); i++) {
		size_t length = strlen(escapes[i]) - 1;

		if (!strncmp(at, escapes[i], length)) {
			*from += length;
			*to = escapes[i][length];
			return to + 1;
		}
	}
	if (at[0] == '$' && at[1] == 'u') {
		unsigned long code = strtoul(at + 2, &after, 16);

		if (after < end && *after == '$' && code >= ' ' && code <= '~') {
			*from = after + 1;
			*to = (char)code;
			return to + 1;
		}
	}
	if (at[0] == '.' && at[1] == '.') {
		*from += 2;
		return mempcpy(to, "::", 2);
	}
	*to = *(*from)++;
	return to + 1;
}

/* Turns "<Type as Trait>" into "Type", in place, and returns its new end. */
static char *trait_drop(char *start, char *end)
{
	char *as = memmem(start, (size_t)(end - start), " as ", 4);

	if (*start != '<' || !as)
		return end;
	memmove(start, start + 1, (size_t)(as - start - 1));
	return as - 1;
}

char *rust_demangle(const char *symbol)
{
	size_t length = strlen(symbol);
	const char *at = symbol + 3, *hash;
	char *path, *to;

	if (length <= 3 + HASH_BYTES || strncmp(symbol, "_ZN", 3) != 0)
		return NULL;
	hash = symbol + length - HASH_BYTES;
	if (strncmp(hash, "17h", 3) != 0 || strspn(hash + 3, "0123456789abcdef") != 16)
		return NULL;
	path = to = must(calloc(2, length));
	while (at < hash) {
		char *text, *start;
		unsigned long size_bytes = strtoul(at, &text, 10);

		if (!size_bytes || text > hash || size_bytes > (size_t)(hash - text)) {
			free(path);
			return NULL;
		}
		to = start = mempcpy(to, "::", to == path ? 0 : 2);
		for (at = text + !strncmp(text, "_$", 2); at < text + size_bytes;)
			to = escape_read(&at, text + size_bytes, to);
		to = trait_drop(start, to);
	}
	*to = '\0';
	return path;
}
