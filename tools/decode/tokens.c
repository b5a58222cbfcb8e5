// SPDX-License-Identifier: MIT
#include "tools/decode/tokens.h"

#include <string.h>

static bool is_in_word(char character)
{
	return g_ascii_isalnum(character) || character == '_';
}

static const char *blanks_skip(const char *at)
{
	for (;;) {
		const char *end = at[0] == '/' && at[1] == '*' ? strstr(at + 2, "*/") : NULL;

		if (!end && !g_ascii_isspace(*at))
			return at;
		at = end ? end + 2 : at + 1;
	}
}

/* A string that lacks its end is only its quote. */
static size_t token_bytes(const char *at)
{
	const char *end = at;

	if (*at == '"') {
		for (end++; *end && *end != '"'; end++)
			end += end[0] == '\\' && end[1];
		return *end ? (size_t)(end + 1 - at) : 1;
	}
	while (is_in_word(*end))
		end++;
	return end != at ? (size_t)(end - at) : *at != '\0';
}

static void token_skip(struct tokens *tokens)
{
	tokens->at = blanks_skip(tokens->at + tokens->size_bytes);
	tokens->size_bytes = token_bytes(tokens->at);
}

void tokens_init(struct tokens *tokens, const char *text)
{
	*tokens = (struct tokens){ .at = text };
	token_skip(tokens);
}

void tokens_fail(struct tokens *tokens)
{
	*tokens = (struct tokens){ .at = "", .has_failed = true };
}

bool tokens_accept(struct tokens *tokens, const char *text)
{
	struct tokens rest = *tokens, wanted;

	for (tokens_init(&wanted, text); wanted.size_bytes; token_skip(&wanted)) {
		if (rest.size_bytes != wanted.size_bytes ||
		    memcmp(rest.at, wanted.at, wanted.size_bytes) != 0)
			return false;
		token_skip(&rest);
	}
	*tokens = rest;
	return true;
}

char *tokens_name(struct tokens *tokens)
{
	char *name;

	tokens_require(tokens, is_in_word(*tokens->at) && !g_ascii_isdigit(*tokens->at));
	name = g_strndup(tokens->at, tokens->size_bytes);
	token_skip(tokens);
	return name;
}

static bool is_octal(char character)
{
	return character >= '0' && character <= '7';
}

/* Weft writes only three kinds of escape. */
char *tokens_string(struct tokens *tokens)
{
	bool is_valid = tokens_at_string(tokens) && tokens->size_bytes > 1;
	char *text = g_malloc0(tokens->size_bytes + 1), *to = text;

	for (const char *at = tokens->at + 1; is_valid && *at != '"'; at++) {
		if (*at != '\\') {
			*to++ = *at;
		} else if (at[1] == '"' || at[1] == '\\') {
			*to++ = *++at;
		} else if (at[1] >= '0' && at[1] <= '3' && is_octal(at[2]) && is_octal(at[3])) {
			*to++ = (char)((at[1] - '0') << 6 | (at[2] - '0') << 3 | (at[3] - '0'));
			at += 3;
		} else {
			is_valid = false;
		}
	}
	if (!tokens_require(tokens, is_valid))
		*text = '\0';
	token_skip(tokens);
	return text;
}

uint64_t tokens_unsigned(struct tokens *tokens, uint64_t most)
{
	/* With a leading zero it would be octal. */
	bool is_valid = tokens->size_bytes == 1 || (tokens->size_bytes && *tokens->at != '0');
	uint64_t value = 0;

	for (size_t i = 0; is_valid && i < tokens->size_bytes; i++)
		is_valid = g_ascii_isdigit(tokens->at[i]) &&
			   !__builtin_mul_overflow(value, 10, &value) &&
			   !__builtin_add_overflow(value, tokens->at[i] - '0', &value);
	if (!tokens_require(tokens, is_valid && value <= most))
		return 0;
	token_skip(tokens);
	return value;
}

int64_t tokens_signed(struct tokens *tokens)
{
	if (tokens_accept(tokens, "-"))
		return (int64_t)-tokens_unsigned(tokens, 1ULL << 63);
	return (int64_t)tokens_unsigned(tokens, INT64_MAX);
}
