// SPDX-License-Identifier: MIT
#include "tools/locate/candidates.h"

#include <ctype.h>
#include <inttypes.h>

#include "daemon/base/nearest.h"

#define MAX_CANDIDATES 2048
#define MAX_LISTED 12
#define MAX_LIST_BYTES 600
#define MAX_SYMBOL_BYTES (16 * KIB)

struct typed {
	char *text; /* up to the "@" */
	const char *choice; /* after it, or NULL */
	struct name name;
};

static void typed_read(struct typed *typed, const char *text)
{
	const char *at = strchrnul(text, '@');

	typed->text = must(strndup(text, (size_t)(at - text)));
	typed->choice = *at ? at + strspn(at, "@") : NULL;
	name_of_text(&typed->name, typed->text);
}

static void typed_free(struct typed *typed)
{
	free(typed->text);
	name_free(&typed->name);
}

static void candidate_read(struct candidate *candidate, const struct symbol *symbol)
{
	*candidate = (struct candidate){ .symbol = symbol };
	candidate->stem =
		must(strndup(symbol->name, symbol_stem(symbol->name, &candidate->suffixes)));
	name_of_symbol(&candidate->name, candidate->stem);
}

static void candidate_free(struct candidate *candidate)
{
	free(candidate->stem);
	name_free(&candidate->name);
}

static bool texts_same(const char *a, const char *b)
{
	return a == b || (a && b && !strcmp(a, b));
}

static unsigned int closeness_of(const struct typed *typed, const struct candidate *candidate)
{
	const struct symbol *symbol = candidate->symbol;

	if (candidate->suffixes & SUFFIX_COLD)
		return 0;
	if (!strcmp(typed->text, candidate->stem) &&
	    strcmp(candidate->stem, candidate->name.path) != 0)
		return 8;
	if (!strcmp(typed->text, symbol->name) && strcmp(symbol->name, candidate->stem) != 0)
		return 8;
	return name_match(&typed->name, &candidate->name);
}

/* The code of one source file lies together. */
static bool are_neighbours(const struct symbol *clone, const struct symbol *other)
{
	for (const struct symbol *at = clone; at != other; at += at < other ? 1 : -1) {
		if (at->source && at->source != clone->source)
			return false;
	}
	return true;
}

/* Whether a C++ function of this name may differ from one source file to the next. */
static bool is_static(const char *stem)
{
	if (strncmp(stem, "_Z", 2) != 0 || strstr(stem, "_GLOBAL__N"))
		return true;
	/* An "L" comes before the length of such a function's name. */
	for (const char *at = stem + 2; *at && *at != 'I' && *at != 'E';) {
		char *end;
		size_t length = strtoul(at, &end, 10);

		if (*at == 'L' && isdigit((unsigned char)at[1]))
			return true;
		at = isdigit((unsigned char)*at) ? end + strnlen(end, length) : at + 1;
	}
	return false;
}

static bool are_one_function(const struct candidate *a, const struct candidate *b)
{
	const struct symbol *left = a->symbol, *right = b->symbol;

	if (left->address == right->address)
		return true;
	if (strcmp(a->name.path, b->name.path) != 0 ||
	    !texts_same(a->name.parameters, b->name.parameters) || left->is_old_version ||
	    right->is_old_version)
		return false;
	if (a->name.is_rust || !is_static(a->stem))
		return true;
	/* The variants of a constructor have different symbols. */
	if (!((a->suffixes | b->suffixes) & SUFFIX_ALTERED) && !strcmp(a->stem, b->stem))
		return false;
	if (left->source == right->source)
		return true;
	if (left->source && right->source)
		return false;
	/* A copy is static even if its function is not. */
	if (left->source)
		return a->suffixes & SUFFIX_ALTERED && are_neighbours(left, right);
	return b->suffixes & SUFFIX_ALTERED && are_neighbours(right, left);
}

void candidates_find(struct candidates *candidates, struct code_file *file, const char *text,
		     bool is_import)
{
	const struct symbols *symbols = symbols_get(file);
	AUTO_FREE char *identifier = NULL;
	struct candidate candidate;
	struct typed typed;

	*candidates = (struct candidates){ .file = file };
	typed_read(&typed, text);
	identifier = name_identifier(&typed.name);
	for (size_t i = 0; i < symbols->count && candidates->count < MAX_CANDIDATES; i++) {
		const struct symbol *symbol = &symbols->all[i];

		/* It takes long to demangle every name of a large program. */
		if (is_import ? !symbol->is_exported || strcmp(symbol->name, typed.text) != 0 :
				!strstr(symbol->name, identifier))
			continue;
		if (strlen(symbol->name) > MAX_SYMBOL_BYTES)
			continue;
		candidate_read(&candidate, symbol);
		if (!closeness_of(&typed, &candidate)) {
			candidate_free(&candidate);
			continue;
		}
		candidate.function = candidates->count;
		for (size_t j = 0; j < candidates->count; j++) {
			size_t other = candidates->all[j].function;

			if (other == candidate.function ||
			    !are_one_function(&candidates->all[j], &candidate))
				continue;
			for (size_t k = 0; k < candidates->count; k++) {
				if (candidates->all[k].function == candidate.function)
					candidates->all[k].function = other;
			}
			candidate.function = other;
		}
		*APPEND(candidates->all, candidates->count) = candidate;
	}
	typed_free(&typed);
}

void candidates_free(struct candidates *candidates)
{
	for (size_t i = 0; i < candidates->count; i++)
		candidate_free(&candidates->all[i]);
	free(candidates->all);
}

static bool choice_fits(const char *choice, const struct symbol *symbol)
{
	char *end;

	if (!strncmp(choice, "0x", 2) && strtoull(choice, &end, 16) == symbol->address && !*end)
		return true;
	return texts_same(choice, symbol->version) || texts_same(basename(choice), symbol->source);
}

/* A table may also give an old version its plain name. */
static bool is_only_old(const struct candidates *candidates, const struct candidate *candidate)
{
	bool is_old = false;

	for (size_t i = 0; i < candidates->count; i++) {
		const struct symbol *symbol = candidates->all[i].symbol;

		if (symbol->address != candidate->symbol->address || !symbol->version)
			continue;
		if (!symbol->is_old_version)
			return false;
		is_old = true;
	}
	return is_old;
}

size_t candidates_choose(struct candidates *candidates, const char *text)
{
	unsigned int best = 1;
	size_t nr_functions = 0;
	struct typed typed;

	typed_read(&typed, text);
	for (size_t i = 0; i < candidates->count; i++) {
		struct candidate *candidate = &candidates->all[i];

		candidate->is_chosen = false;
		candidate->closeness = 2 * closeness_of(&typed, candidate);
		if (typed.choice && !choice_fits(typed.choice, candidate->symbol))
			candidate->closeness = 0;
		if (candidate->closeness && !is_only_old(candidates, candidate))
			candidate->closeness++;
		if (candidate->closeness > best)
			best = candidate->closeness;
	}
	for (size_t i = 0; i < candidates->count; i++) {
		struct candidate *first = &candidates->all[candidates->all[i].function];

		if (candidates->all[i].closeness == best && !first->is_chosen) {
			first->is_chosen = true;
			nr_functions++;
		}
	}
	for (size_t i = 0; i < candidates->count; i++)
		candidates->all[i].is_chosen =
			candidates->all[candidates->all[i].function].is_chosen;
	typed_free(&typed);
	return nr_functions;
}

static char *spelling_find(struct candidates *candidates, const struct candidate *candidate)
{
	const char *path = candidate->name.path, *parameters = candidate->name.parameters ?: "";
	const struct symbol *symbol = candidate->symbol;
	AUTO_FREE char *brief = name_brief(&candidate->name);
	char *spellings[] = {
		format_text("%s", brief),
		format_text("%s%s", brief, parameters),
		format_text("%s", path),
		format_text("%s%s", path, parameters),
		format_text("%s@%s", brief,
			    symbol->source	    ?:
				    symbol->version ?:
						      ""),
	};
	char *found = NULL;

	for (size_t i = 0; i < ARRAY_SIZE(spellings); i++) {
		if (!found && strlen(spellings[i]) < MAX_LIST_BYTES / 3 &&
		    candidates_choose(candidates, spellings[i]) == 1 && candidate->is_chosen)
			found = spellings[i];
		else
			free(spellings[i]);
	}
	return found ?: format_text("%s@%#" PRIx64, brief, symbol->address);
}

char *candidates_list(struct candidates *candidates)
{
	size_t listed[MAX_LISTED], count = 0, shown = 0, size_bytes;
	char *list = NULL;
	FILE *out = must(open_memstream(&list, &size_bytes));

	for (size_t i = 0; i < candidates->count; i++) {
		if (candidates->all[i].is_chosen && candidates->all[i].function == i &&
		    count++ < MAX_LISTED)
			listed[count - 1] = i;
	}
	for (; shown < count && shown < MAX_LISTED; shown++) {
		AUTO_FREE char *spelling =
			spelling_find(candidates, &candidates->all[listed[shown]]);

		if (shown && (size_t)ftell(out) + strlen(spelling) > MAX_LIST_BYTES)
			break;
		fprintf(out, "\n  %s", spelling);
	}
	if (shown < count)
		fprintf(out, "\n  and %zu more", count - shown);
	fclose(out);
	return list;
}

/* A quick test that a slip of the finger passes: the start or the end of the word is right. */
static bool may_be_near(const char *word, size_t length, const char *wanted, size_t wanted_length)
{
	return length >= 2 && length + 3 >= wanted_length && length <= wanted_length + 3 &&
	       (!strncasecmp(word, wanted, 2) ||
		!strncasecmp(word + length - 2, wanted + wanted_length - 2, 2));
}

static bool has_near_word(const char *symbol, const char *wanted)
{
	size_t wanted_length = strlen(wanted);

	if (*symbol != '_' || (symbol[1] != 'Z' && symbol[1] != 'R'))
		return may_be_near(symbol, strcspn(symbol, "."), wanted, wanted_length);
	while (*(symbol += strcspn(symbol, "123456789"))) {
		char *word;
		size_t length = strtoul(symbol, &word, 10);

		length = strnlen(word, length);
		if (may_be_near(word, length, wanted, wanted_length))
			return true;
		symbol = word + length;
	}
	return false;
}

static char *nearest_list(const struct nearest *nearest, unsigned int max_edits)
{
	char *list = NULL;

	for (size_t i = 0; i < nearest->count && nearest->distances[i] <= max_edits; i++) {
		AUTO_FREE char *before = list;

		list = format_text("%s%s\"%s\"", before ?: "", before ? " or " : "",
				   nearest->names[i]);
	}
	return list;
}

char *names_nearest(struct code_file *file, const char *text)
{
	const struct symbols *symbols = symbols_get(file);
	AUTO_FREE char *identifier = NULL, *path = NULL;
	struct nearest in_scope = { 0 }, anywhere = { 0 };
	unsigned int max_edits;
	struct typed typed;

	typed_read(&typed, text);
	anywhere.wanted = identifier = name_identifier(&typed.name);
	in_scope.wanted = path = name_brief(&typed.name);
	typed_free(&typed);
	if (strlen(identifier) < 2 || strlen(path) > WEFT_MAX_NAME)
		return NULL;
	for (size_t i = 0; i < symbols->count; i++) {
		AUTO_FREE char *brief = NULL;
		struct candidate candidate;

		if (!has_near_word(symbols->all[i].name, identifier))
			continue;
		candidate_read(&candidate, &symbols->all[i]);
		brief = name_brief(&candidate.name);
		if (strlen(brief) <= WEFT_MAX_NAME) {
			nearest_consider(brief, &in_scope);
			nearest_consider(brief, &anywhere);
		}
		candidate_free(&candidate);
	}
	max_edits = 1U + (strlen(identifier) > 5) + (strlen(identifier) > 12);
	return nearest_list(&in_scope, max_edits) ?: nearest_list(&anywhere, max_edits);
}
