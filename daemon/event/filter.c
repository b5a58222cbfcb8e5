// SPDX-License-Identifier: MIT
#include "daemon/event/filter.h"

#include <ctype.h>
#include <stdarg.h>
#include <string.h>
#include <sys/param.h>

#define MAX_TEXT_BYTES 16384
#define MAX_NESTING 32

/* How much of a long expression an error shows on each side of the column. */
#define EXCERPT_BYTES 60

struct filter {
	char *text;
	struct weft_filter *code;
	unsigned int nr_fields;
	uint16_t fields[WEFT_FILTER_MAX_OPS]; /* offsets of names in the code */
};

/* What the compiler knows of a value's type without seeing an event. */
enum kind {
	KIND_ERROR,
	KIND_INTEGER,
	KIND_FLOAT,
	KIND_TEXT,
	KIND_NUMBER,
	KIND_ANY,
};

struct parser {
	const char *text;
	const char *at;
	enum domain domain;
	struct error *error;
	unsigned int nesting;
	unsigned int depth;
	unsigned int nr_ops;
	struct weft_op ops[WEFT_FILTER_MAX_OPS];
	size_t texts_bytes;
	char texts[MAX_TEXT_BYTES + WEFT_FILTER_MAX_OPS];
};

/* Longer spellings come first. Unlike in C, bit operators bind tighter than comparisons. */
static const struct binary {
	char text[3];
	uint8_t precedence;
	uint8_t code;
	uint8_t outcomes;
} binaries[] = {
	{ "||", 1, WEFT_OP_OR_ELSE, 0 },
	{ "&&", 2, WEFT_OP_AND_THEN, 0 },
	{ "==", 3, WEFT_OP_COMPARE, WEFT_EQUAL },
	{ "!=", 3, WEFT_OP_COMPARE, WEFT_LESS | WEFT_GREATER | WEFT_UNORDERED },
	{ "<<", 8, WEFT_OP_SHIFT_LEFT, 0 },
	{ ">>", 8, WEFT_OP_SHIFT_RIGHT, 0 },
	{ "<=", 4, WEFT_OP_COMPARE, WEFT_LESS | WEFT_EQUAL },
	{ ">=", 4, WEFT_OP_COMPARE, WEFT_GREATER | WEFT_EQUAL },
	{ "<", 4, WEFT_OP_COMPARE, WEFT_LESS },
	{ ">", 4, WEFT_OP_COMPARE, WEFT_GREATER },
	{ "|", 5, WEFT_OP_OR, 0 },
	{ "^", 6, WEFT_OP_XOR, 0 },
	{ "&", 7, WEFT_OP_AND, 0 },
};

static size_t columns(const char *from, const char *to)
{
	size_t count = 0;

	for (; from < to; from++)
		count += (*from & 0xc0) != 0x80;
	return count;
}

static enum kind PRINTF_LIKE(3)
	refuse(struct parser *parser, const char *where, const char *format, ...)
{
	const char *start = where - MIN(where - parser->text, EXCERPT_BYTES);
	char cause[400], excerpt[2 * EXCERPT_BYTES + 1];
	va_list args;

	va_start(args, format);
	vsnprintf(cause, sizeof(cause), format, args);
	va_end(args);
	while (start < where && (*start & 0xc0) == 0x80)
		start++;
	snprintf(excerpt, sizeof(excerpt), "%s", start);
	for (char *c = excerpt; *c; c++)
		*c = iscntrl((unsigned char)*c) ? ' ' : *c;
	fail(parser->error, "the filter is wrong at column %zu: %s.\n%s\n%*s^",
	     columns(parser->text, where) + 1, cause, excerpt, (int)columns(start, where), "");
	return KIND_ERROR;
}

/* Passes over blanks and comments. */
static char peek(struct parser *parser)
{
	for (;;) {
		const char *end =
			strncmp(parser->at, "/*", 2) ? NULL : strstr(parser->at + 2, "*/");

		if (!end && !isspace((unsigned char)*parser->at))
			return *parser->at;
		parser->at = end ? end + 2 : parser->at + 1;
	}
}

static bool accept(struct parser *parser, char wanted)
{
	bool found = peek(parser) == wanted;

	parser->at += found;
	return found;
}

static enum kind emit(struct parser *parser, struct weft_op op, enum kind kind)
{
	if (parser->nr_ops == WEFT_FILTER_MAX_OPS)
		return refuse(parser, parser->at,
			      "it has more than the limit of %d operands and operators",
			      WEFT_FILTER_MAX_OPS);
	parser->depth += op.code <= WEFT_OP_FIELD;
	parser->depth -= op.code >= WEFT_OP_AND_THEN;
	if (parser->depth > WEFT_FILTER_MAX_DEPTH)
		return refuse(parser, parser->at,
			      "more than the limit of %d operands wait for their operators",
			      WEFT_FILTER_MAX_DEPTH);
	parser->ops[parser->nr_ops++] = op;
	return kind;
}

static uint16_t text_add(struct parser *parser, const char *text, size_t length)
{
	size_t offset = parser->texts_bytes;

	memcpy(parser->texts + offset, text, length);
	parser->texts_bytes += length + 1;
	return (uint16_t)offset;
}

static bool is_name_byte(char c)
{
	return isalnum((unsigned char)c) || c == '_';
}

static enum kind integer_scan(struct parser *parser, uint64_t *value)
{
	const char *start = parser->at;
	char *end;

	errno = 0;
	*value = strtoull(start, &end, 0);
	if (errno)
		return refuse(parser, start, "this number does not fit in 64 bits");
	parser->at = end + MIN(strspn(end, "uUlL"), 3);
	return is_name_byte(*parser->at) ? refuse(parser, start, "this is not a number") :
					   KIND_INTEGER;
}

static enum kind number_parse(struct parser *parser)
{
	struct weft_op op = { .code = WEFT_OP_NUMBER };
	const char *start = parser->at;
	uint64_t value;
	char *end;
	double real = strtod(start, &end);

	if (strcspn(start, strncasecmp(start, "0x", 2) ? ".eE" : ".pP") >= (size_t)(end - start)) {
		if (!integer_scan(parser, &value))
			return KIND_ERROR;
		op.value = value;
		return emit(parser, op, KIND_INTEGER);
	}
	parser->at = end + (*end && strchr("fFlL", *end));
	if (is_name_byte(*parser->at) || *parser->at == '.')
		return refuse(parser, start, "this is not a number");
	op.type = WEFT_VALUE_FLOAT;
	memcpy(&op.value, &real, sizeof(real));
	return emit(parser, op, KIND_FLOAT);
}

/* A string has the same escapes as a glob, so its text is stored unchanged. */
static enum kind string_parse(struct parser *parser)
{
	struct weft_op op = { .code = WEFT_OP_GLOB, .type = WEFT_VALUE_TEXT };
	const char *start = parser->at + 1, *end = start;

	for (; *end != *parser->at; end++) {
		if (*end == '\\' && end[1] && !strchr("\\*\"'", *++end))
			return refuse(parser, end - 1,
				      "a string knows only the escapes \\\\, \\*, \\' and \\\"");
		if (!*end)
			return refuse(parser, start - 1, "this string has no closing quote");
	}
	parser->at = end + 1;
	op.length = (uint16_t)(end - start);
	op.offset = text_add(parser, start, op.length);
	return emit(parser, op, KIND_TEXT);
}

static size_t name_length(const char *text, const char *also)
{
	size_t length = 0;

	while (is_name_byte(text[length]) || (text[length] && strchr(also, text[length])))
		length++;
	return length;
}

static enum kind context_parse(struct parser *parser)
{
	static const struct context cpu = { .field = UNSIGNED_FIELD("cpu_id", 4),
					    .group = WEFT_CONTEXT_CPU };
	const char *start = parser->at + strlen("$ctx.");
	AUTO_FREE char *name = must(strndup(start, name_length(start, ":")));
	const struct context *context =
		!strcmp(name, "cpu_id") ? &cpu : context_find(name, parser->domain);
	struct weft_op op = { .code = WEFT_OP_FIELD, .source = WEFT_SOURCE_CONTEXT };
	bool text;

	if (!context || !field_scalar_bytes(&context->field))
		return refuse(
			parser, start,
			"a filter has no context \"%.100s\"; \"weft add-context --list\" shows those that there are",
			name);
	parser->at = start + strlen(name);
	text = context->field.flags & WEFT_FIELD_TEXT;
	op.type = text ? WEFT_VALUE_TEXT : WEFT_VALUE_INTEGER;
	op.flags = context->field.type == WEFT_TYPE_SIGNED ? WEFT_OP_SIGNED : 0;
	op.index = (uint8_t)context->group;
	op.offset = (uint16_t)context->offset;
	op.size_bytes = (uint8_t)context->field.size_bytes;
	op.length = (uint16_t)context->field.length;
	return emit(parser, op, text ? KIND_TEXT : KIND_INTEGER);
}

static enum kind index_parse(struct parser *parser, uint64_t *index)
{
	if (!isdigit((unsigned char)peek(parser)))
		return refuse(parser, parser->at, "an index is a constant that is not negative");
	if (!integer_scan(parser, index))
		return KIND_ERROR;
	return accept(parser, ']') ? KIND_INTEGER : refuse(parser, parser->at, "\"]\" is expected");
}

/*
 * No event has a field with a member or a second index. Such a suffix stays in the name, which then
 * matches no field.
 */
static enum kind field_parse(struct parser *parser)
{
	struct weft_op op = { .code = WEFT_OP_FIELD };
	const char *start = parser->at, *end, *last;
	uint64_t index = 0;

	parser->at += *start == '$' ? 1 + name_length(start + 1, ".:") : name_length(start, "");
	end = last = parser->at;
	for (; peek(parser) == '[' || peek(parser) == '.'; last = parser->at) {
		op.flags = 0;
		end = last;
		if (accept(parser, '[')) {
			if (!index_parse(parser, &index))
				return KIND_ERROR;
			op.flags = WEFT_OP_INDEXED;
		} else if (name_length(++parser->at, "")) {
			end = parser->at += name_length(parser->at, "");
		} else {
			return refuse(parser, parser->at, "the name of a member is expected");
		}
	}
	op.element = op.flags ? (uint32_t)MIN(index, UINT32_MAX) : 0;
	op.name_offset = text_add(parser, start, (size_t)(end - start));
	return emit(parser, op, KIND_ANY);
}

static enum kind leaf_parse(struct parser *parser)
{
	unsigned char c = (unsigned char)peek(parser);

	if (isdigit(c) || (c == '.' && isdigit((unsigned char)parser->at[1])))
		return number_parse(parser);
	if (c == '"' || c == '\'')
		return string_parse(parser);
	if (!strncmp(parser->at, "$ctx.", strlen("$ctx.")))
		return context_parse(parser);
	if (is_name_byte((char)c) || !strncmp(parser->at, "$app.", strlen("$app.")))
		return field_parse(parser);
	return refuse(parser, parser->at, "a field, a $ctx.NAME, a number or a string is expected");
}

static enum kind expression_parse(struct parser *parser, unsigned int precedence);

static enum kind operand_parse(struct parser *parser)
{
	static const char signs[] = "-!~+";
	char c = peek(parser);
	const char *start = parser->at, *sign = c ? strchr(signs, c) : NULL;
	struct weft_op *last;
	enum kind kind;

	if (!sign && c != '(')
		return leaf_parse(parser);
	if (++parser->nesting > MAX_NESTING)
		return refuse(parser, start, "it is nested deeper than the limit of %d",
			      MAX_NESTING);
	parser->at++;
	kind = sign ? operand_parse(parser) : expression_parse(parser, 1);
	parser->nesting--;
	if (kind && !sign && !accept(parser, ')'))
		return refuse(parser, parser->at, "\")\" is expected, for the \"(\" at column %zu",
			      columns(parser->text, start) + 1);
	if (!kind || !sign)
		return kind;
	if (kind == KIND_TEXT || (c == '~' && kind == KIND_FLOAT))
		return refuse(parser, start, "\"%c\" needs %s", c,
			      c == '~' ? "an integer" : "a number");
	/* A negative number stays one op, so that a comparison with it can be a screen. */
	last = &parser->ops[parser->nr_ops - 1];
	if (c == '-' && last->code == WEFT_OP_NUMBER && last->type == WEFT_VALUE_INTEGER) {
		last->value = -last->value;
		return kind;
	}
	return emit(parser, (struct weft_op){ .code = (uint8_t)(WEFT_OP_NEGATE + (sign - signs)) },
		    c == '!' || c == '~' ? KIND_INTEGER : MIN(kind, KIND_NUMBER));
}

static const struct binary *binary_peek(struct parser *parser)
{
	peek(parser);
	for (const struct binary *binary = binaries; binary < binaries + ARRAY_SIZE(binaries);
	     binary++) {
		if (!strncmp(parser->at, binary->text, strlen(binary->text)))
			return binary;
	}
	return NULL;
}

/* Returns NULL if the operands suit the operator, or else a phrase for what the operator needs. */
static const char *operands_check(const struct binary *binary, enum kind left, enum kind right)
{
	bool text = left == KIND_TEXT || right == KIND_TEXT;

	if (binary->code <= WEFT_OP_OR_ELSE)
		return text ? "numbers or comparisons" : NULL;
	if (binary->code != WEFT_OP_COMPARE)
		return text || left == KIND_FLOAT || right == KIND_FLOAT ? "integers" : NULL;
	if (text && !(binary->outcomes & WEFT_LESS) != !(binary->outcomes & WEFT_GREATER))
		return "numbers: strings take == and !=";
	return text && left != right && left != KIND_ANY && right != KIND_ANY ?
		       "two numbers or two strings" :
		       NULL;
}

/* A comparison or a logical operator already gives 0 or 1. */
static enum kind truth_emit(struct parser *parser)
{
	uint8_t last = parser->ops[parser->nr_ops - 1].code;

	if (last == WEFT_OP_COMPARE || last == WEFT_OP_TRUTH || last == WEFT_OP_NOT)
		return KIND_INTEGER;
	return emit(parser, (struct weft_op){ .code = WEFT_OP_TRUTH }, KIND_INTEGER);
}

static enum kind expression_parse(struct parser *parser, unsigned int precedence)
{
	enum kind left = operand_parse(parser), right;
	const struct binary *binary;

	while (left && (binary = binary_peek(parser)) && binary->precedence >= precedence) {
		struct weft_op op = { .code = binary->code, .offset = binary->outcomes };
		bool logical = binary->code <= WEFT_OP_OR_ELSE;
		const char *where = parser->at, *needed;
		unsigned int jump = parser->nr_ops;

		parser->at += strlen(binary->text);
		if (logical && !emit(parser, op, left))
			return KIND_ERROR;
		right = expression_parse(parser, binary->precedence + 1U);
		if (!right)
			return KIND_ERROR;
		needed = operands_check(binary, left, right);
		if (needed)
			return refuse(parser, where, "\"%s\" needs %s", binary->text, needed);
		left = logical ? truth_emit(parser) : emit(parser, op, KIND_INTEGER);
		if (logical)
			parser->ops[jump].offset = (uint16_t)parser->nr_ops;
	}
	if (left && peek(parser) && strchr("+-*/%", *parser->at))
		return refuse(parser, parser->at, "filters have no arithmetic");
	return left;
}

static enum kind whole_parse(struct parser *parser)
{
	enum kind kind = expression_parse(parser, 1);

	if (kind && peek(parser))
		return refuse(parser, parser->at, "%s",
			      *parser->at == '=' ? "a comparison is written ==" :
			      *parser->at == ')' ? "this \")\" closes nothing" :
						   "an operator is expected");
	if (kind == KIND_TEXT)
		return refuse(parser, parser->text, "a string is neither true nor false");
	return kind ? truth_emit(parser) : KIND_ERROR;
}

static void field_note(struct filter *filter, uint16_t name_offset)
{
	for (unsigned int i = 0; i < filter->nr_fields; i++) {
		if (!strcmp(filter_field(filter, i), (char *)filter->code + name_offset))
			return;
	}
	filter->fields[filter->nr_fields++] = name_offset;
}

static struct filter *filter_assemble(const struct parser *parser)
{
	size_t texts_offset = sizeof(struct weft_filter) + parser->nr_ops * sizeof(struct weft_op);
	size_t size_bytes = ALIGN_UP(texts_offset + parser->texts_bytes, 8);
	struct filter *filter = NEW(struct filter);
	struct weft_op *ops;

	filter->text = must(strdup(parser->text));
	filter->code = zeros_alloc(size_bytes);
	filter->code->size_bytes = (uint32_t)size_bytes;
	filter->code->nr_ops = (uint16_t)parser->nr_ops;
	ops = memcpy(filter->code + 1, parser->ops, parser->nr_ops * sizeof(*ops));
	memcpy((char *)filter->code + texts_offset, parser->texts, parser->texts_bytes);
	for (struct weft_op *op = ops; op < ops + parser->nr_ops; op++) {
		if (op->code == WEFT_OP_GLOB)
			op->offset += texts_offset;
		else if (op->code == WEFT_OP_FIELD && op->source == WEFT_SOURCE_UNBOUND)
			field_note(filter, op->name_offset += texts_offset);
	}
	return filter;
}

struct filter *filter_compile(const char *text, enum domain domain, struct error *error)
{
	AUTO_FREE struct parser *parser = NEW(struct parser);

	if (strlen(text) > MAX_TEXT_BYTES) {
		fail(error, "the filter has %zu bytes, and the limit is %d.", strlen(text),
		     MAX_TEXT_BYTES);
		return NULL;
	}
	parser->text = parser->at = text;
	parser->domain = domain;
	parser->error = error;
	return whole_parse(parser) ? filter_assemble(parser) : NULL;
}

void filter_free(struct filter *filter)
{
	free(filter->text);
	free(filter->code);
	free(filter);
}

const char *filter_text(const struct filter *filter)
{
	return filter->text;
}

const struct weft_filter *filter_code(const struct filter *filter)
{
	return filter->code;
}

unsigned int filter_nr_fields(const struct filter *filter)
{
	return filter->nr_fields;
}

const char *filter_field(const struct filter *filter, unsigned int index)
{
	return (const char *)filter->code + filter->fields[index];
}
