// SPDX-License-Identifier: MIT
#include "tools/locate/names.h"

#include <ctype.h>

#include "tools/locate/rust-names.h"

#define MAX_SCOPES 64
#define ANONYMOUS "(anonymous namespace)::"
#define OPERATOR "operator"

char *__cxa_demangle(const char *mangled, char *buffer, size_t *size, int *status);

/* A part of a path. Its stem lacks the arguments of a template, and the parameters of a function.
 */
struct scope {
	const char *start, *stem_end, *end;
};

static bool is_word_char(char c)
{
	return isalnum((unsigned char)c) || c == '_' || c == '$' || c & 0x80;
}

static bool starts_with(const char *text, const char *start)
{
	return !strncmp(text, start, strlen(start));
}

size_t symbol_stem(const char *symbol, unsigned int *suffixes)
{
	static const struct {
		const char *word;
		unsigned int suffix;
	} words[] = {
		{ "isra", SUFFIX_ALTERED },
		{ "constprop", SUFFIX_ALTERED },
		{ "specialized", SUFFIX_ALTERED },
		{ "argprom", SUFFIX_ALTERED },
		{ "argelim", SUFFIX_ALTERED },
		{ "part", SUFFIX_PART | SUFFIX_ALTERED },
		{ "cold", SUFFIX_COLD },
		{ "__part", SUFFIX_COLD },
		{ "lto_priv", 0 },
		{ "localalias", 0 },
		{ "llvm", 0 },
		{ "__uniq", 0 },
	};
	size_t length = strlen(symbol);
	const char *dot;

	*suffixes = 0;
	while ((dot = memrchr(symbol, '.', length)) && dot > symbol) {
		size_t word_bytes = length - (size_t)(dot + 1 - symbol), i = 0;

		while (i < ARRAY_SIZE(words) && (strlen(words[i].word) != word_bytes ||
						 !starts_with(dot + 1, words[i].word)))
			i++;
		if (i < ARRAY_SIZE(words))
			*suffixes |= words[i].suffix;
		else if (!word_bytes || strspn(dot + 1, "0123456789") != word_bytes)
			break;
		length = (size_t)(dot - symbol);
	}
	return length;
}

/* @new must not be longer than @old. */
static void text_replace(char *text, const char *old, const char *new)
{
	char *to = text;

	while (*text) {
		if (*text == *old && starts_with(text, old)) {
			text += strlen(old);
			to = mempcpy(to, new, strlen(new));
		} else {
			*to++ = *text++;
		}
	}
	*to = '\0';
}

/* Drops what nobody writes. */
static void text_simplify(char *text)
{
	char *tag, *end;

	while ((tag = strstr(text, "[abi:")) && (end = strchr(tag, ']')))
		memmove(tag, end + 1, strlen(end + 1) + 1);
	text_replace(text, ANONYMOUS, "");
	text_replace(text, "std::__cxx11::", "std::");
	text_replace(text, "std::__1::", "std::");
	text_replace(text, "std::basic_string<char, std::char_traits<char>, std::allocator<char> >",
		     "std::string");
	text_replace(text, "std::basic_string_view<char, std::char_traits<char> >",
		     "std::string_view");
}

/* Returns the end of the operator's name that starts at @text, or NULL if none does. */
static const char *operator_end(const char *text)
{
	const char *sign = text + strlen(OPERATOR);

	if (!starts_with(text, OPERATOR) || is_word_char(*sign))
		return NULL;
	sign += strspn(sign, " ");
	if (starts_with(sign, "()") || starts_with(sign, "[]"))
		return sign + 2;
	/* new, delete, a conversion or a literal */
	if (is_word_char(*sign) || *sign == '"')
		return sign + strlen(sign);
	return sign + strspn(sign, "+-*/%^&|~!=<>,");
}

/* Returns the first of @stops, or "::", that no bracket encloses, or else the end of the text. */
static const char *outer_find(const char *text, const char *stops)
{
	for (int depth = 0; *text; text++) {
		if (!depth && (strchr(stops, *text) || starts_with(text, "::")))
			break;
		if (strchr("<([{", *text))
			depth++;
		else if (starts_with(text, "->"))
			text++;
		else if (strchr(">)]}", *text) && depth)
			depth--;
	}
	return text;
}

static size_t scopes_split(const char *path, struct scope scopes[MAX_SCOPES])
{
	size_t count = 0;

	while (count < MAX_SCOPES) {
		struct scope *scope = &scopes[count++];

		scope->start = path;
		scope->stem_end = operator_end(path) ?: outer_find(path, *path == '<' ? "" : "<(");
		scope->end = outer_find(scope->stem_end, "");
		if (!*scope->end)
			break;
		path = scope->end + 2;
	}
	return count;
}

/* The name of a template's instance comes after its return type. */
static const char *return_type_skip(const char *text)
{
	const char *name = text;

	while (!operator_end(text) && *(text = outer_find(text, " "))) {
		if (*text == ':')
			text += 2;
		else if (!starts_with(++text, "const::"))
			name = text;
	}
	return name;
}

/* Returns the bracket that the one at @close closes, or NULL. */
static char *opening_find(const char *text, char *close, char open)
{
	int depth = 0;

	for (char *at = close; at >= text; at--) {
		depth += (*at == *close) - (*at == open);
		if (!depth)
			return at;
	}
	return NULL;
}

void name_of_symbol(struct name *name, const char *symbol)
{
	AUTO_FREE char *text = NULL;
	char *open = NULL, *close;

	*name = (struct name){ .path = rust_demangle(symbol) };
	name->is_rust = name->path;
	if (name->is_rust)
		return;
	/* A thunk or a guard is not the function that it serves. */
	if (starts_with(symbol, "_Z") && symbol[2] != 'T' && symbol[2] != 'G')
		text = __cxa_demangle(symbol, NULL, NULL, &(int){ 0 });
	if (!text) {
		name->path = must(strdup(symbol));
		return;
	}
	text_simplify(text);
	close = strrchr(text, ')');
	if (close)
		open = opening_find(text, close, '(');
	if (open) {
		*open = '[';
		*close = ']';
		name->parameters = must(strdup(open));
		*open = '\0';
	}
	name->path = must(strdup(return_type_skip(text)));
}

static bool ends_with_word(const char *text, const char *end, const char *word)
{
	size_t length = strlen(word);

	while (end > text && end[-1] == ' ')
		end--;
	return (size_t)(end - text) >= length && starts_with(end - length, word) &&
	       (end - length == text || !is_word_char(end[-(ssize_t)length - 1]));
}

void name_of_text(struct name *name, const char *text)
{
	char *path = must(strdup(text + strspn(text, " "))), *open = NULL, *close, *end;

	*name = (struct name){ .path = path };
	text_simplify(path);
	close = strrchr(path, ']');
	if (close && !strpbrk(close, ":>"))
		open = opening_find(path, close, '[');
	if (open && !ends_with_word(path, open, OPERATOR) &&
	    !(strstr(path, OPERATOR " ") &&
	      (ends_with_word(path, open, "new") || ends_with_word(path, open, "delete")) &&
	      open + 1 == close)) {
		name->parameters = must(strdup(open));
		text_replace(name->parameters, "[void]", "[]");
		*open = '\0';
	}
	for (end = path + strlen(path); end > path && end[-1] == ' ';)
		*--end = '\0';
}

void name_free(struct name *name)
{
	free(name->path);
	free(name->parameters);
}

char *name_identifier(const struct name *name)
{
	struct scope scopes[MAX_SCOPES];
	const struct scope *last = &scopes[scopes_split(name->path, scopes) - 1];
	const char *start = last->start + (*last->start == '~'), *end = start;

	while (!operator_end(start) && (is_word_char(*end) || *end == '.'))
		end++;
	return must(strndup(start, (size_t)(end - start)));
}

char *name_brief(const struct name *name)
{
	struct scope scopes[MAX_SCOPES];
	size_t count = scopes_split(name->path, scopes);
	char *brief = must(calloc(1, strlen(name->path) + 1)), *to = brief;

	for (size_t i = 0; i < count; i++) {
		to = mempcpy(to, "::", i ? 2 : 0);
		to = mempcpy(to, scopes[i].start, (size_t)(scopes[i].stem_end - scopes[i].start));
	}
	return brief;
}

static bool equals_but_for_blanks(const char *a, const char *a_end, const char *b,
				  const char *b_end)
{
	for (;; a++, b++) {
		while (a < a_end && *a == ' ')
			a++;
		while (b < b_end && *b == ' ')
			b++;
		if (a == a_end || b == b_end || *a != *b)
			return a == a_end && b == b_end;
	}
}

static bool scope_matches(const struct scope *typed, const struct scope *scope)
{
	return equals_but_for_blanks(typed->start, typed->end, scope->start, scope->end) ||
	       equals_but_for_blanks(typed->start, typed->end, scope->start, scope->stem_end);
}

static bool texts_equal(const char *a, const char *b)
{
	return equals_but_for_blanks(a, a + strlen(a), b, b + strlen(b));
}

/* The demangler writes "char const*" where people write "const char *". */
static unsigned int parameters_match(const char *typed, const char *parameters)
{
	AUTO_FREE char *a = NULL, *b = NULL;
	bool has_same_end;

	if (!typed)
		return 1;
	if (!parameters)
		return 0;
	if (texts_equal(typed, parameters))
		return 3;
	has_same_end = texts_equal(strrchr(typed, ']'), strrchr(parameters, ']'));
	a = must(strdup(typed));
	b = must(strdup(parameters));
	text_replace(a, "const", "");
	text_replace(b, "const", "");
	return texts_equal(a, b) ? 1 + has_same_end : 0;
}

unsigned int name_match(const struct name *typed, const struct name *name)
{
	bool is_global = starts_with(typed->path, "::");
	struct scope wanted[MAX_SCOPES], scopes[MAX_SCOPES];
	size_t nr_wanted = scopes_split(typed->path + (is_global ? 2 : 0), wanted);
	size_t count = scopes_split(name->path, scopes);
	unsigned int closeness;

	if (nr_wanted > count || (is_global && nr_wanted < count))
		return 0;
	for (size_t i = 1; i <= nr_wanted; i++) {
		if (!scope_matches(&wanted[nr_wanted - i], &scopes[count - i]))
			return 0;
	}
	closeness = parameters_match(typed->parameters, name->parameters);
	return closeness ? closeness + (nr_wanted == count ? 4 : 0) : 0;
}
