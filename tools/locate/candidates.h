/* SPDX-License-Identifier: MIT */
/* The symbols that a typed name can mean, grouped by the function of the source that they stand
 * for. */
#ifndef WEFT_LOCATE_CANDIDATES_H
#define WEFT_LOCATE_CANDIDATES_H

#include "tools/locate/names.h"
#include "tools/locate/symbols.h"

struct candidate {
	const struct symbol *symbol;
	char *stem; /* the symbol without its suffixes */
	unsigned int suffixes;
	struct name name;
	size_t function; /* the index of a candidate that stands for the whole group */
	unsigned int closeness; /* to the name that was last chosen by */
	bool is_chosen;
};

struct candidates {
	struct code_file *file;
	struct candidate *all;
	size_t count;
};

void candidates_find(struct candidates *candidates, struct code_file *file, const char *text,
		     bool is_import);
void candidates_free(struct candidates *candidates);

/* Marks those that @text means best. Returns the number of their functions. */
size_t candidates_choose(struct candidates *candidates, const char *text);

/* Returns a line for each of the first chosen functions, with a name that means it alone. */
char *candidates_list(struct candidates *candidates);

/* Returns the names that are much like @text, as a list for a sentence, or NULL. */
char *names_nearest(struct code_file *file, const char *text);

#endif
