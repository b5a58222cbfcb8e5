/* SPDX-License-Identifier: MIT */
/* The words of CTF's metadata. After the first mismatch nothing matches, so loops end by it. */
#ifndef WEFT_DECODE_TOKENS_H
#define WEFT_DECODE_TOKENS_H

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

struct tokens {
	const char *at; /* the next token, in a text that ends with NUL */
	size_t size_bytes; /* of that token; 0 at the end, and after a failure */
	bool has_failed;
};

void tokens_init(struct tokens *tokens, const char *text);
void tokens_fail(struct tokens *tokens);

/* Fails unless @condition holds, and returns whether nothing has failed. */
static inline bool tokens_require(struct tokens *tokens, bool condition)
{
	if (!condition)
		tokens_fail(tokens);
	return !tokens->has_failed;
}

/* Takes the tokens of @text if they all come next. */
bool tokens_accept(struct tokens *tokens, const char *text);

static inline bool tokens_expect(struct tokens *tokens, const char *text)
{
	return tokens_require(tokens, tokens_accept(tokens, text));
}

/* Returns false once it has taken the brace that ends a block, or after a failure. */
static inline bool tokens_in_block(struct tokens *tokens)
{
	return !tokens_accept(tokens, "}") && tokens_require(tokens, tokens->size_bytes);
}

static inline bool tokens_at_string(const struct tokens *tokens)
{
	return tokens->size_bytes && *tokens->at == '"';
}

/* These fail on another kind of token, and then return "" or 0. The caller frees a text. */
char *tokens_name(struct tokens *tokens);
char *tokens_string(struct tokens *tokens);
uint64_t tokens_unsigned(struct tokens *tokens, uint64_t most);
int64_t tokens_signed(struct tokens *tokens);

#endif
