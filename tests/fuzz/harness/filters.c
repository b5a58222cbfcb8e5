// SPDX-License-Identifier: MIT
/*
 * An expression has the value that Documentation/reference/rules.md gives it. Any other text is
 * compiled, or refused at a column. Any code at all is safe to bind and to run.
 */
#include <fnmatch.h>
#include <inttypes.h>
#include <math.h>

#include "daemon/event/filter.h"
#include "lib/shared/screen.h"
#include "tests/fuzz/events.h"

#define NR_ELEMENTS 3
#define UNARY_PRECEDENCE 9

static const struct field fields[] = {
	SIGNED_FIELD("i8", 1),
	UNSIGNED_FIELD("u16", 2),
	SIGNED_FIELD("i32", 4),
	UNSIGNED_FIELD("u64", 8),
	FIELD("be16", SIGNED, SCALAR, 2, WEFT_FIELD_BIG_ENDIAN, 0),
	FIELD("f32", FLOAT, SCALAR, 4, 0, 0),
	FIELD("f64", FLOAT, SCALAR, 8, 0, 0),
	FIELD("array", SIGNED, ARRAY, 2, 0, NR_ELEMENTS),
	FIELD("sequence", UNSIGNED, SEQUENCE, 4, 0, 0),
	STRING_FIELD("s"),
	STRING_FIELD("t"),
};
#define NR_FIELDS ARRAY_SIZE(fields)
#define NR_NUMBERS 9
#define NR_SCALARS 7

static struct bytes event;

/* One firing: each field's bytes, and the same as the engine takes them. */
static struct weft_part values[NR_FIELDS];
static struct weft_context_ids ids;
static struct weft_subject subject;

struct value {
	char *text; /* of the expression */
	int precedence;
	bool is_real;
	bool is_bad; /* evaluation reached a wrong index or shift */
	int64_t integer;
	double real;
};

/* Set by an operand that does not fit the event, which makes the whole filter false. */
static bool unbound;

void harness_init(void)
{
	AUTO_FREE struct description *made = must(calloc(1, sizeof(*made) + sizeof(fields)));

	*made = (struct description){ .name = "e",
				      .raw = &(struct weft_desc){ 0 },
				      .nr_fields = NR_FIELDS };
	memcpy(made->fields, fields, sizeof(fields));
	event = description_bytes(made);
}

static const void *context_get(const struct weft_subject *self, unsigned int group,
			       uint64_t *scratch)
{
	return group == WEFT_CONTEXT_VIDS ? &ids : NULL;
}

static void word_choose(char word[16], bool glob)
{
	static const char *const pieces[] = { "a", "b", "*", "\\*" };

	*word = '\0';
	for (uint32_t count = choose(4); count; count--)
		word = stpcpy(word, pieces[choose(glob ? 4 : 3)]);
}

static void subject_choose(void)
{
	static const double reals[] = { 0, 0.5, -0.5, 1, -1, 2.5, 255, 1e30, INFINITY, NAN };
	uint8_t scalars[64], *end = scalars;

	for (size_t i = 0; i < NR_FIELDS; i++) {
		const struct field *field = &fields[i];
		uint64_t bytes[2] = { choose_number() };
		size_t count = i < NR_SCALARS ? 1 : choose(NR_ELEMENTS + 1);
		double real = CHOOSE(reals);

		bytes[1] = choose_number();
		if (field->shape == WEFT_SHAPE_ARRAY && count)
			count = NR_ELEMENTS;
		if (field->type == WEFT_TYPE_FLOAT)
			memcpy(bytes,
			       field->size_bytes == 4 ? &(float){ (float)real } : (void *)&real,
			       field->size_bytes);
		if (field->shape == WEFT_SHAPE_STRING) {
			word_choose((char *)bytes, false);
			values[i] = (struct weft_part){ count ? strdup((char *)bytes) : NULL,
							WEFT_PART_STRING };
			continue;
		}
		count *= field->size_bytes;
		values[i] = (struct weft_part){ count ? exact_copy(bytes, count) : NULL, count };
		if (i < NR_SCALARS)
			end = mempcpy(end, bytes, count);
	}
	ids.pid = (int32_t)choose_number();
	subject = (struct weft_subject){ exact_copy(scalars, (size_t)(end - scalars)),
					 (size_t)(end - scalars), values + NR_SCALARS,
					 NR_FIELDS - NR_SCALARS, context_get };
}

static struct value field_choose(bool integer)
{
	size_t i = choose(NR_NUMBERS), index = i < NR_SCALARS ? 0 : choose(NR_ELEMENTS + 1);
	const struct field *field =
		&fields[integer && fields[i].type == WEFT_TYPE_FLOAT ? i = 0 : i];
	struct value value = { .precedence = UNARY_PRECEDENCE,
			       .is_real = field->type == WEFT_TYPE_FLOAT };

	value.text = i < NR_SCALARS ? must(strdup(field->name)) :
				      format_text("%s[%zu]", field->name, index);
	if (index * field->size_bytes < values[i].size_bytes)
		value.integer = (int64_t)field_load(field, (const char *)values[i].data +
								   index * field->size_bytes);
	else
		value.is_bad = field->shape == WEFT_SHAPE_SEQUENCE;
	unbound |= field->shape == WEFT_SHAPE_ARRAY && index >= field->length;
	memcpy(&value.real, &value.integer, sizeof(value.real));
	return value;
}

static const char *string_of(size_t i)
{
	return values[i].data ? values[i].data : "(null)";
}

static struct value strings_choose(void)
{
	size_t i = NR_NUMBERS + choose(2);
	bool negated = choose(2), both = one_in(4);
	const char *sign = negated ? "!=" : "==";
	struct value value = { .precedence = 3 };
	char glob[16];

	word_choose(glob, true);
	if (both)
		value.text = format_text("s %s t", sign);
	else if (choose(2))
		value.text = format_text("%s %s \"%s\"", fields[i].name, sign, glob);
	else
		value.text = format_text("'%s'%s%s", glob, sign, fields[i].name);
	value.integer =
		negated ^ (both ? !strcmp(string_of(NR_NUMBERS), string_of(NR_NUMBERS + 1)) :
				  !fnmatch(glob, string_of(i), 0));
	return value;
}

static struct value leaf_choose(bool integer)
{
	struct value value = { .precedence = UNARY_PRECEDENCE };
	uint32_t kind = choose(16);
	uint64_t number = choose_number();

	if (kind >= 8)
		return kind < 14 ? field_choose(integer) : strings_choose();
	value.integer = kind == 6 ? ids.pid : (int64_t)number;
	value.is_real = kind == 5 && !integer;
	value.real = (double)(number % 64) / 4;
	if (value.is_real) {
		value.text = format_text("%.2f", value.real);
	} else if (kind == 6) {
		value.text = format_text("$ctx.vpid");
	} else if (kind == 7 && one_in(8)) {
		value.text = format_text("missing");
		unbound = true;
	} else {
		value.text = format_text(kind == 1 ? "0x%" PRIx64 :
					 kind == 2 ? "0%" PRIo64 :
						     "%" PRIu64,
					 number);
	}
	return value;
}

static bool is_true(struct value value)
{
	return value.is_real ? !(fabs(value.real) < 1) : value.integer;
}

/* Frees the value's text, and returns it as an operand of an operator that binds so tightly. */
static char *operand_text(struct value value, int precedence)
{
	AUTO_FREE char *text = value.text;

	return format_text(value.precedence < precedence || one_in(16) ? "(%s)" : "%s", text);
}

static struct value expression_choose(int depth, bool integer);

static struct value unary_choose(int depth, bool integer)
{
	char sign = "-+!~"[choose(4)];
	struct value value = expression_choose(depth, sign == '~' || (integer && sign != '!'));
	AUTO_FREE char *text = operand_text(value, UNARY_PRECEDENCE);

	value.text = format_text("%c%s", sign, text);
	value.precedence = UNARY_PRECEDENCE;
	if (sign == '!') {
		value.integer = value.is_real ? value.real == 0 : !value.integer;
		value.is_real = false;
	} else if (sign != '+') {
		value.integer = (int64_t)(~(uint64_t)value.integer + (sign == '-'));
		value.real = -value.real;
	}
	return value;
}

static int64_t compare(const char *sign, struct value a, struct value b)
{
	double x = a.is_real ? a.real : (double)a.integer;
	double y = b.is_real ? b.real : (double)b.integer;
	bool real = a.is_real || b.is_real, equal = real ? x == y : a.integer == b.integer;

	if (*sign == '!')
		return !equal;
	return (equal && strchr(sign, '=')) ||
	       (*sign == '<' && (real ? x < y : a.integer < b.integer)) ||
	       (*sign == '>' && (real ? x > y : a.integer > b.integer));
}

static struct value binary_choose(int depth)
{
	static const struct {
		const char *sign;
		int precedence;
	} signs[] = { { "||", 1 }, { "&&", 2 }, { "==", 3 }, { "!=", 3 }, { "<", 4 },
		      { "<=", 4 }, { ">", 4 },	{ ">=", 4 }, { "|", 5 },  { "^", 6 },
		      { "&", 7 },  { "<<", 8 }, { ">>", 8 } };
	static const char *const blanks[] = { " ", "", "\t/* ) */\n" };
	size_t i = choose(ARRAY_SIZE(signs));
	const char *sign = signs[i].sign, *blank = CHOOSE(blanks);
	int precedence = signs[i].precedence;
	struct value a = expression_choose(depth, precedence > 4);
	struct value b = expression_choose(depth, precedence > 4);
	struct value value = { .precedence = precedence, .is_bad = a.is_bad || b.is_bad };
	AUTO_FREE char *left = operand_text(a, precedence);
	AUTO_FREE char *right = operand_text(b, precedence + 1);
	uint64_t x = (uint64_t)a.integer, y = (uint64_t)b.integer;

	value.text = format_text("%s%s%s%s%s", left, blank, sign, blank, right);
	if (precedence <= 2) {
		bool decided = is_true(a) == (*sign == '|');

		value.integer = is_true(decided ? a : b);
		value.is_bad = a.is_bad || (!decided && b.is_bad);
	} else if (precedence <= 4) {
		value.integer = compare(sign, a, b);
	} else if (precedence <= 7) {
		value.integer = (int64_t)(*sign == '|' ? x | y : *sign == '^' ? x ^ y : x & y);
	} else {
		value.integer = (int64_t)(*sign == '<' ? x << y % 64 : x >> y % 64);
		value.is_bad |= y > 63;
	}
	return value;
}

static struct value expression_choose(int depth, bool integer)
{
	uint32_t kind = depth ? choose(5) : 0;

	if (!kind)
		return leaf_choose(integer);
	return kind == 1 ? unary_choose(depth - 1, integer) : binary_choose(depth - 1);
}

/* A screen rejects only what its filter does, and a damaged one is safe to follow. */
static void screen_check(const struct weft_filter *code, bool result, const char *text)
{
	struct weft_screen screen = { 0 };
	bool rejected;

	weft_screen_derive(&screen, code);
	rejected = weft_screen_rejects(&screen, subject.scalars, subject.scalars_bytes);
	REQUIRE(!(rejected && result), "%s", text);
	REACHED(rejected, "rejected by its screen");
	scribble(&screen, sizeof(screen));
	weft_screen_rejects(&screen, subject.scalars, subject.scalars_bytes);
}

/* Returns -1 if the text is refused. With @spoil, its code is damaged on the way. */
static int evaluate(const char *text, bool spoil, struct error *error)
{
	AUTO_FREE char *exact = must(strdup(text));
	struct filter *filter = filter_compile(exact, DOMAIN_USER, error);
	AUTO_FREE struct weft_filter *code = NULL;
	size_t size_bytes;
	bool bound;

	if (!filter)
		return -1;
	size_bytes = filter_code(filter)->size_bytes;
	code = exact_copy(filter_code(filter), size_bytes);
	filter_free(filter);
	if (spoil && choose(2))
		scribble(code, size_bytes);
	bound = weft_filter_bind(code, size_bytes, weft_desc_locate, event.data);
	if (spoil)
		scribble(code, size_bytes);
	else if (bound)
		screen_check(code, weft_filter_run(code, size_bytes, &subject), text);
	return (bound || spoil) && weft_filter_run(code, size_bytes, &subject);
}

static void any_text_check(const char *text)
{
	static const char column[] = "the filter is wrong at column ";
	AUTO_FREE char *wrapped = format_text("( %s )", text);
	struct error error;
	int result = evaluate(text, false, &error), again;

	REACHED(result < 0, "damaged, and refused");
	REACHED(result >= 0, "damaged, and still valid");
	if (result < 0 && !strstr(error.text, "limit"))
		REQUIRE(!strncmp(error.text, column, strlen(column)) &&
				strtoul(error.text + strlen(column), NULL, 10) - 1 <=
					strlen(text) &&
				strchr(error.text, '\0')[-1] == '^' && !strchr(error.text, '\x1b'),
			"%s", error.text);
	if (result < 0)
		return;
	again = evaluate(wrapped, false, &error);
	REQUIRE(again == result || (again < 0 && strstr(error.text, "limit")), "%s", wrapped);
}

void harness_run(void)
{
	static const char *const words[] = {
		"(",	")",   "\"",  "\\",    "[",	"]",	    ".",     "/*",
		"!",	"||1", "s==", "1e999", "0x1p2", "$app.a:b", "$ctx.", "$ctx.procname",
		"&(1|",
	};
	AUTO_FREE char *exact = NULL;
	struct error error;
	struct value value;
	struct bytes text;
	bool expected;

	unbound = false;
	subject_choose();
	value = expression_choose((int)choose(6), false);
	expected = !unbound && !value.is_bad && is_true(value);
	REQUIRE(evaluate(value.text, false, &error) == expected, "%s", value.text);
	exact = format_text("(%s) == %" PRIu64, value.text, (uint64_t)value.integer);
	REQUIRE(value.is_real || evaluate(exact, false, &error) == (!unbound && !value.is_bad),
		"%s", exact);
	REACHED(expected, "true");
	REACHED(!expected && !unbound && !value.is_bad, "false");
	REACHED(value.is_bad, "false for an index or a shift");
	REACHED(unbound, "false for a missing field");

	evaluate(value.text, true, &error);
	text = (struct bytes){ value.text, strlen(value.text) };
	damage(&text, words, ARRAY_SIZE(words));
	any_text_check(text.data);
	free(text.data);
	free((void *)subject.scalars);
	for (size_t i = 0; i < NR_FIELDS; i++)
		free((void *)values[i].data);
}
