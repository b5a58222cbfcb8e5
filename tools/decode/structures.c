// SPDX-License-Identifier: MIT
#include "tools/decode/structures.h"

/* These are far above what Weft writes. They bound the work for one event. */
#define MAX_DEPTH 8
#define MAX_MEMBERS 1024 /* at all depths */

#define MAX_ARRAY_LENGTH UINT32_MAX

struct parser {
	struct tokens *tokens;
	GPtrArray *pool;
	unsigned int depth, nr_members;
};

/* The members of one structure, so far. */
struct scope {
	GArray *members;
	unsigned int lead_bits; /* of the last byte, which bit fields have begun */
	struct field_type *last; /* the type of the last member */
	char *last_name; /* as the metadata has it */
};

/* A member's type, before its name says whether it is an array. */
struct specifier {
	struct field_type *type;
	bool is_text; /* an array of these is */
	bool is_packed; /* it may start inside a byte */
};

static struct field_type *structure_take(struct parser *parser);

static struct field_type *type_new(const struct parser *parser, enum field_kind kind)
{
	struct field_type *type = POOL_NEW(parser->pool, struct field_type, 1);

	type->kind = kind;
	type->base = 10;
	return type;
}

static bool truth_take(struct tokens *tokens)
{
	if (tokens_accept(tokens, "true"))
		return true;
	return !tokens_accept(tokens, "false") && tokens_unsigned(tokens, 1);
}

/* Takes an attribute that integers and real numbers both have. */
static void placement_take(struct tokens *tokens, struct specifier *number)
{
	if (tokens_accept(tokens, "byte_order = be"))
		number->type->is_big_endian = true;
	else if (tokens_accept(tokens, "align = 1"))
		number->is_packed = true;
	else
		tokens_expect(tokens, "align = 8");
}

static void integer_take(struct tokens *tokens, struct specifier *number)
{
	struct field_type *type = number->type;

	for (; tokens_in_block(tokens); tokens_expect(tokens, ";")) {
		if (tokens_accept(tokens, "size ="))
			type->bits = (uint8_t)tokens_unsigned(tokens, 64);
		else if (tokens_accept(tokens, "signed ="))
			type->kind = truth_take(tokens) ? FIELD_SIGNED : FIELD_UNSIGNED;
		else if (tokens_accept(tokens, "base ="))
			type->base = (uint8_t)tokens_unsigned(tokens, 16);
		else if (tokens_accept(tokens, "encoding = UTF8"))
			number->is_text = true;
		else if (!tokens_accept(tokens, "encoding = none"))
			placement_take(tokens, number);
	}
	number->is_text &= type->bits == CHAR_BIT && !number->is_packed;
	tokens_require(tokens, type->bits && (type->base == 10 || type->base == 16));
	tokens_require(tokens, number->is_packed ? type->is_big_endian && type->bits <= 32 :
						   type->bits % CHAR_BIT == 0);
}

static void real_take(struct tokens *tokens, struct specifier *number)
{
	number->type->kind = FIELD_REAL;
	number->type->bits = tokens_accept(tokens, "exp_dig = 8; mant_dig = 24;") ? 32 : 64;
	if (number->type->bits == 64)
		tokens_expect(tokens, "exp_dig = 11; mant_dig = 53;");
	for (; tokens_in_block(tokens); tokens_expect(tokens, ";"))
		placement_take(tokens, number);
	tokens_require(tokens, !number->is_packed);
}

static struct specifier number_take(const struct parser *parser)
{
	static const char *const aliases[] = { "uint8_t", "uint16_t", "uint32_t", "uint64_t" };
	struct specifier number = { .type = type_new(parser, FIELD_UNSIGNED) };
	struct tokens *tokens = parser->tokens;

	if (tokens_accept(tokens, "integer {")) {
		integer_take(tokens, &number);
	} else if (tokens_accept(tokens, "floating_point {")) {
		real_take(tokens, &number);
	} else {
		for (unsigned int i = 0; !number.type->bits && i < ARRAY_SIZE(aliases); i++)
			number.type->bits = tokens_accept(tokens, aliases[i]) ? CHAR_BIT << i : 0;
		tokens_require(tokens, number.type->bits);
	}
	return number;
}

static uint64_t label_value_take(struct tokens *tokens, const struct field_type *type)
{
	return type->kind == FIELD_SIGNED ? (uint64_t)tokens_signed(tokens) :
					    tokens_unsigned(tokens, UINT64_MAX);
}

/* @firsts has the place of each label's first range. */
static int range_compare(const void *left, const void *right, void *firsts)
{
	const struct label_range *a = left, *b = right;

	return GPOINTER_TO_INT(g_hash_table_lookup(firsts, a->label)) -
	       GPOINTER_TO_INT(g_hash_table_lookup(firsts, b->label));
}

static void labels_take(const struct parser *parser, struct field_type *type)
{
	g_autoptr(GHashTable) firsts = g_hash_table_new(g_str_hash, g_str_equal);
	GArray *ranges = g_array_new(false, false, sizeof(struct label_range));
	struct tokens *tokens = parser->tokens;

	for (uint64_t next = 0; tokens_in_block(tokens); tokens_accept(tokens, ",")) {
		void *label =
			pool_keep(parser->pool, tokens_at_string(tokens) ? tokens_string(tokens) :
									   tokens_name(tokens));
		struct label_range range = { .first = next };

		if (!g_hash_table_contains(firsts, label))
			g_hash_table_insert(firsts, label, GUINT_TO_POINTER(ranges->len));
		g_hash_table_lookup_extended(firsts, label, &label, NULL);
		range.label = label;
		if (tokens_accept(tokens, "="))
			range.first = label_value_take(tokens, type);
		range.last =
			tokens_accept(tokens, "...") ? label_value_take(tokens, type) : range.first;
		tokens_require(tokens, type->kind == FIELD_SIGNED ?
					       (int64_t)range.first <= (int64_t)range.last :
					       range.first <= range.last);
		next = range.last + 1;
		g_array_append_val(ranges, range);
	}
	g_array_sort_with_data(ranges, range_compare, firsts);
	type->is_enum = true;
	type->nr_ranges = ranges->len;
	type->ranges = pool_keep(parser->pool, g_array_free(ranges, false));
}

/*
 * Takes the name of a sequence's count or of a variant's tag. That must be the last member, and the
 * new field then starts with it. Returns whether all is well.
 */
static bool lead_take(const struct parser *parser, const struct scope *scope, unsigned int bits)
{
	g_autofree char *name = tokens_name(parser->tokens);
	struct field_type *lead = scope->last;

	if (!tokens_require(parser->tokens, lead && !strcmp(name, scope->last_name) &&
						    lead->kind == FIELD_UNSIGNED &&
						    lead->bits == bits && !lead->is_big_endian) ||
	    !lead)
		return false;
	lead->size_bytes = 0;
	return true;
}

/* The values of the tag must be the places of the members. */
static struct field_type *variant_take(struct parser *parser, const struct scope *scope)
{
	bool has_tag = lead_take(parser, scope, CHAR_BIT) && tokens_expect(parser->tokens, "> {");
	struct field_type *variant = structure_take(parser);
	const struct field_type *tag = scope->last;

	variant->kind = FIELD_VARIANT;
	variant->is_fixed = false;
	variant->size_bytes = 0;
	variant->tag_bytes = 1;
	if (!has_tag || !tokens_require(parser->tokens, tag->nr_ranges == variant->nr_members))
		return variant;
	for (unsigned int i = 0; i < variant->nr_members; i++) {
		const struct label_range *range = &tag->ranges[i];

		tokens_require(parser->tokens,
			       range->first == i && range->last == i &&
				       !strcmp(range->label, variant->members[i].name));
	}
	return variant;
}

static struct specifier specifier_take(struct parser *parser, const struct scope *scope)
{
	struct tokens *tokens = parser->tokens;
	struct specifier specifier = { 0 };

	if (tokens_accept(tokens, "struct {"))
		return (struct specifier){ .type = structure_take(parser) };
	if (tokens_accept(tokens, "variant <"))
		return (struct specifier){ .type = variant_take(parser, scope) };
	if (tokens_accept(tokens, "string")) {
		specifier.type = type_new(parser, FIELD_TEXT);
		specifier.type->extent = EXTENT_NUL;
	} else if (tokens_accept(tokens, "enum :")) {
		specifier = number_take(parser);
		tokens_require(tokens, specifier.type->kind != FIELD_REAL);
		tokens_expect(tokens, "{");
		labels_take(parser, specifier.type);
	} else {
		specifier = number_take(parser);
	}
	specifier.type->lead_bits = (uint8_t)scope->lead_bits;
	field_type_finish(specifier.type);
	return specifier;
}

static struct field_type *array_take(const struct parser *parser, const struct scope *scope,
				     struct specifier element)
{
	struct field_type *array = type_new(parser, element.is_text ? FIELD_TEXT : FIELD_ARRAY);
	struct tokens *tokens = parser->tokens;

	tokens_require(tokens, element.type->kind <= FIELD_REAL && !scope->lead_bits &&
				       element.type->bits % CHAR_BIT == 0);
	array->element = element.is_text ? NULL : element.type;
	if (g_ascii_isdigit(*tokens->at))
		array->length = tokens_unsigned(tokens, MAX_ARRAY_LENGTH);
	else if (lead_take(parser, scope, 32))
		array->extent = EXTENT_COUNTED;
	tokens_expect(tokens, "]");
	field_type_finish(array);
	return array;
}

static void member_take(struct parser *parser, struct scope *scope)
{
	struct tokens *tokens = parser->tokens;
	struct specifier specifier = specifier_take(parser, scope);
	char *name = pool_keep(parser->pool, tokens_name(tokens));
	struct field_type *type = specifier.type;

	tokens_require(tokens, specifier.is_packed || !scope->lead_bits);
	if (tokens_accept(tokens, "["))
		type = array_take(parser, scope, specifier);
	tokens_expect(tokens, ";");
	/* Readers drop one leading underscore. */
	g_array_append_vals(scope->members,
			    &(struct member){ .name = name + (*name == '_'), .type = type }, 1);
	scope->lead_bits = (scope->lead_bits + type->bits) % CHAR_BIT;
	scope->last = type;
	scope->last_name = name;
}

/* Takes the members, and the brace after them. */
static struct field_type *structure_take(struct parser *parser)
{
	struct scope scope = { .members = g_array_new(false, true, sizeof(struct member)) };
	struct field_type *structure = type_new(parser, FIELD_STRUCT);
	struct tokens *tokens = parser->tokens;

	tokens_require(tokens, ++parser->depth <= MAX_DEPTH);
	while (tokens_in_block(tokens) &&
	       tokens_require(tokens, ++parser->nr_members <= MAX_MEMBERS))
		member_take(parser, &scope);
	parser->depth--;
	tokens_require(tokens, !scope.lead_bits);
	structure->nr_members = scope.members->len;
	structure->members = pool_keep(parser->pool, g_array_free(scope.members, false));
	field_type_finish(structure);
	return structure;
}

const struct field_type *structure_parse(struct tokens *tokens, GPtrArray *pool)
{
	tokens_expect(tokens, "struct {");
	return structure_take(&(struct parser){ .tokens = tokens, .pool = pool });
}
