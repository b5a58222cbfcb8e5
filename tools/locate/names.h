/* SPDX-License-Identifier: MIT */
/* Turns symbols into names as people write them, and tells whether a typed name means one. */
#ifndef WEFT_LOCATE_NAMES_H
#define WEFT_LOCATE_NAMES_H

#include "tools/locate/code-file.h"

/* What the suffixes of a symbol say, such as those of "parse.part.0.isra.0". */
enum suffix {
	SUFFIX_ALTERED = 1 << 0, /* a copy with other parameters */
	SUFFIX_PART = 1 << 1, /* all but its first lines */
	SUFFIX_COLD = 1 << 2, /* no function: the code that seldom runs */
};

/* Returns the length of a symbol without the suffixes that compilers add. */
size_t symbol_stem(const char *symbol, unsigned int *suffixes);

struct name {
	char *path; /* "ns::Class<int>::method" */
	char *parameters; /* "[int, char const*] const", or NULL */
	bool is_rust;
};

/* Takes a symbol without its suffixes. */
void name_of_symbol(struct name *name, const char *symbol);

/* Takes what a person typed, up to any "@". */
void name_of_text(struct name *name, const char *text);
void name_free(struct name *name);

/* Returns the last identifier, which any symbol of that name has in it. For an operator, it is "".
 */
char *name_identifier(const struct name *name);

/* Returns the path without the arguments of templates. The caller frees it. */
char *name_brief(const struct name *name);

/* Returns 0 if @typed cannot mean @name, and else a higher number for a closer match. */
unsigned int name_match(const struct name *typed, const struct name *name);

#endif
