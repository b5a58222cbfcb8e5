// SPDX-License-Identifier: MIT
#include "daemon/event/arguments.h"

#include <string.h>

#define NAME_BYTES "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"
#define KINDS "i8 to i64, u8 to u64, hex8 to hex64, bool, ptr and string"

static const struct kind {
	char name[7];
	uint8_t type, size_bytes, flags;
} kinds[] = {
	{ "i8", WEFT_TYPE_SIGNED, 1, 0 },
	{ "i16", WEFT_TYPE_SIGNED, 2, 0 },
	{ "i32", WEFT_TYPE_SIGNED, 4, 0 },
	{ "i64", WEFT_TYPE_SIGNED, 8, 0 },
	{ "u8", WEFT_TYPE_UNSIGNED, 1, 0 },
	{ "u16", WEFT_TYPE_UNSIGNED, 2, 0 },
	{ "u32", WEFT_TYPE_UNSIGNED, 4, 0 },
	{ "u64", WEFT_TYPE_UNSIGNED, 8, 0 },
	{ "hex8", WEFT_TYPE_UNSIGNED, 1, WEFT_FIELD_HEX },
	{ "hex16", WEFT_TYPE_UNSIGNED, 2, WEFT_FIELD_HEX },
	{ "hex32", WEFT_TYPE_UNSIGNED, 4, WEFT_FIELD_HEX },
	{ "hex64", WEFT_TYPE_UNSIGNED, 8, WEFT_FIELD_HEX },
	{ "hex", WEFT_TYPE_UNSIGNED, 8, WEFT_FIELD_HEX },
	{ "f32", WEFT_TYPE_FLOAT, 4, 0 },
	{ "f64", WEFT_TYPE_FLOAT, 8, 0 },
	{ "bool", WEFT_TYPE_UNSIGNED, 1, WEFT_FIELD_BOOL },
	{ "ptr", WEFT_TYPE_UNSIGNED, 8, WEFT_FIELD_HEX | WEFT_FIELD_POINTER },
	{ "string", WEFT_TYPE_UNSIGNED, 1, WEFT_FIELD_TEXT },
};

/* Copies the word at *@at, and steps over the blanks around it. A word that is too long is cut. */
static void word_take(const char **at, char word[MAX_ARGUMENT_NAME])
{
	size_t length;

	*at += strspn(*at, " ");
	length = strspn(*at, NAME_BYTES);
	length = length < MAX_ARGUMENT_NAME ? length : MAX_ARGUMENT_NAME - 1;
	*(char *)mempcpy(word, *at, length) = '\0';
	*at += length + strspn(*at + length, " ");
}

int arguments_parse(const char *list, struct arguments *arguments, struct error *error)
{
	const char *at = list;

	arguments->count = 0;
	if (!*list || !strcmp(list, "()"))
		return 0;
	while (*at == (arguments->count ? ',' : '(') && arguments->count < MAX_ARGUMENTS) {
		struct field *field = &arguments->fields[arguments->count];
		char *name = arguments->names[arguments->count];
		const struct kind *kind = kinds;

		at++;
		word_take(&at, name);
		if (!*name)
			goto err_form;
		while (strcmp(kind->name, name) != 0) {
			if (++kind == kinds + ARRAY_SIZE(kinds))
				return fail(error,
					    "a probe cannot fetch \"%s\".\nIts kinds are " KINDS
					    ".",
					    name);
		}
		word_take(&at, name);
		if (*name <= '9')
			goto err_form;
		*field = (struct field){
			.name = name,
			.type = kind->type,
			.shape = kind->flags & WEFT_FIELD_TEXT ? WEFT_SHAPE_STRING :
								 WEFT_SHAPE_SCALAR,
			.size_bytes = kind->size_bytes,
			.flags = kind->flags | (strcmp(name, "_") ? 0 : WEFT_FIELD_HIDDEN),
		};
		for (unsigned int i = 0; i < arguments->count; i++) {
			if (!(field->flags & WEFT_FIELD_HIDDEN) &&
			    !strcmp(arguments->names[i], name))
				return fail(error, "two arguments are named \"%s\".", name);
		}
		arguments->count++;
	}
	if (!strcmp(at, ")"))
		return 0;
err_form:
	return fail(error,
		    "arguments are written (KIND NAME, ...), at most %d of them, not \"%.200s\".",
		    MAX_ARGUMENTS, list);
}
