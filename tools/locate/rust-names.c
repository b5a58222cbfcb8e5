// SPDX-License-Identifier: MIT
#include "tools/locate/rust-names.h"

#include <ctype.h>
#include <string.h>

#include "daemon/base/util.h"

/* A legacy symbol ends with "17h", 16 digits and "E". */
#define HASH_BYTES 20
#define MAX_PATH_BYTES 1024
#define MAX_STEPS 1024

/* Reads a symbol of the newer scheme, "v0". After an error it is at the end, and has no steps left.
 */
struct reader {
	const char *start, *at;
	unsigned int nr_steps;
	size_t length;
	char path[MAX_PATH_BYTES];
};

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

static char *legacy_demangle(const char *symbol)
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

static void reader_fail(struct reader *reader)
{
	reader->nr_steps = MAX_STEPS;
	reader->at = "";
}

static bool accept_tag(struct reader *reader, char tag)
{
	if (*reader->at != tag)
		return false;
	reader->at++;
	return true;
}

static void path_add(struct reader *reader, const char *text, size_t length)
{
	if (length < MAX_PATH_BYTES - reader->length) {
		memcpy(reader->path + reader->length, text, length);
		reader->length += length;
	} else {
		reader_fail(reader);
	}
}

/* Its digits are in base 62, and end with "_". */
static size_t number_read(struct reader *reader)
{
	static const char digits[] =
		"0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
	size_t count = strspn(reader->at, digits), number = 0;

	for (size_t i = 0; i < count; i++)
		number = number * strlen(digits) + (size_t)(strchr(digits, *reader->at++) - digits);
	if (!accept_tag(reader, '_'))
		reader_fail(reader);
	return count ? number + 1 : 0;
}

static void tagged_number_skip(struct reader *reader, char tag)
{
	if (accept_tag(reader, tag))
		number_read(reader);
}

static void identifier_read(struct reader *reader, bool is_shown)
{
	size_t length = 0;

	tagged_number_skip(reader, 's');
	accept_tag(reader, 'u');
	if (!isdigit((unsigned char)*reader->at))
		reader_fail(reader);
	if (!accept_tag(reader, '0')) {
		while (isdigit((unsigned char)*reader->at))
			length = 10 * length + (size_t)(*reader->at++ - '0');
		accept_tag(reader, '_');
	}
	if (strnlen(reader->at, length) < length) {
		reader_fail(reader);
		return;
	}
	reader->at += length;
	if (is_shown)
		path_add(reader, reader->at - length, length);
}

static void constant_skip(struct reader *reader)
{
	if (!accept_tag(reader, 'p') && *reader->at) {
		reader->at++;
		number_read(reader);
	}
}

/* NOLINTBEGIN(misc-no-recursion): MAX_STEPS bounds it. */
static void item_read(struct reader *reader, bool is_shown);

static void list_skip(struct reader *reader)
{
	while (reader->nr_steps < MAX_STEPS && !accept_tag(reader, 'E'))
		item_read(reader, false);
}

static void reference_read(struct reader *reader, bool is_shown)
{
	size_t offset = number_read(reader);
	const char *after = reader->at;

	if (!is_shown || reader->nr_steps >= MAX_STEPS)
		return;
	reader->at = reader->start + strnlen(reader->start, offset);
	item_read(reader, true);
	reader->at = after;
}

static void nested_read(struct reader *reader, bool is_shown)
{
	bool is_closure = *reader->at == 'C';

	reader->at += !!*reader->at;
	item_read(reader, is_shown);
	if (is_shown)
		path_add(reader, "::{{closure}}", is_closure ? strlen("::{{closure}}") : 2);
	identifier_read(reader, is_shown && !is_closure);
}

/* These are the types that have no path. Their methods are shown under "_". */
static void other_skip(struct reader *reader, char tag)
{
	if (tag == 'A' || tag == 'S')
		item_read(reader, false);
	if (tag == 'A' || tag == 'K') {
		constant_skip(reader);
	} else if (tag == 'L') {
		number_read(reader);
	} else if (tag == 'T') {
		list_skip(reader);
	} else if (tag == 'F') {
		tagged_number_skip(reader, 'G');
		accept_tag(reader, 'U');
		if (accept_tag(reader, 'K') && !accept_tag(reader, 'C'))
			identifier_read(reader, false);
		list_skip(reader);
		item_read(reader, false);
	} else if (tag == 'D') {
		tagged_number_skip(reader, 'G');
		while (reader->nr_steps < MAX_STEPS && !accept_tag(reader, 'E')) {
			if (accept_tag(reader, 'p'))
				identifier_read(reader, false);
			item_read(reader, false);
		}
		tagged_number_skip(reader, 'L');
	} else if (tag != 'S' && !islower((unsigned char)tag)) {
		reader_fail(reader);
	}
}

/* Reads a path, a type or a generic argument, and shows it without its own arguments. */
static void item_read(struct reader *reader, bool is_shown)
{
	char tag = *reader->at;

	if (!tag || ++reader->nr_steps >= MAX_STEPS) {
		reader_fail(reader);
		return;
	}
	reader->at++;
	if (tag == 'C') {
		identifier_read(reader, is_shown);
	} else if (tag == 'N') {
		nested_read(reader, is_shown);
	} else if (tag == 'B') {
		reference_read(reader, is_shown);
	} else if (tag == 'I') {
		item_read(reader, is_shown);
		list_skip(reader);
	} else if (strchr("MXY", tag)) {
		/* The place of an "impl", its type, and its trait. */
		if (tag != 'Y') {
			tagged_number_skip(reader, 's');
			item_read(reader, false);
		}
		item_read(reader, is_shown);
		if (tag != 'M')
			item_read(reader, false);
	} else if (strchr("RQPO", tag)) {
		tagged_number_skip(reader, 'L');
		item_read(reader, is_shown);
	} else {
		other_skip(reader, tag);
		path_add(reader, "_", is_shown);
	}
}
/* NOLINTEND(misc-no-recursion) */

char *rust_demangle(const char *symbol)
{
	struct reader reader;

	if (strncmp(symbol, "_R", 2) != 0 || !symbol[2] || !strchr("NI", symbol[2]))
		return legacy_demangle(symbol);
	reader = (struct reader){ .start = symbol + 2, .at = symbol + 2 };
	item_read(&reader, true);
	return reader.nr_steps < MAX_STEPS ? must(strdup(reader.path)) : NULL;
}
