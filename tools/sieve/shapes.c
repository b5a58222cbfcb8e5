// SPDX-License-Identifier: MIT
#include "tools/sieve/shapes.h"

#include <string.h>

#include <uapi/span.h>

#include "daemon/base/call-format.h"
#include "tools/sieve/tally.h"

/* These are far above what Weft writes. */
#define MAX_CLASSES 4096
#define MAX_IDS (1U << 20)

enum stride_kind {
	STRIDE_FIXED,
	STRIDE_STRING,
	STRIDE_SEQUENCE,
	STRIDE_HEADERS
};

struct stride {
	enum stride_kind kind;
	enum slot slot;
	uint64_t size_bytes; /* of all of it, or of one element of a sequence */
};

struct parser {
	struct declarations *declarations;
	char *rest;
	char *name;
	uint32_t id, class_id;
};

/* Returns what follows @lead in @text, or NULL if it does not start with that. */
static char *after(char *text, const char *lead)
{
	return strncmp(text, lead, strlen(lead)) ? NULL : text + strlen(lead);
}

static void stride_add(struct shape *shape, struct stride stride)
{
	struct stride *last = shape->nr_strides ? &shape->strides[shape->nr_strides - 1] : NULL;

	if (last && last->kind == STRIDE_FIXED && stride.kind == STRIDE_FIXED && !last->slot &&
	    !stride.slot) {
		last->size_bytes += stride.size_bytes;
		return;
	}
	shape->strides = must(reallocarray(shape->strides, shape->nr_strides + 1, sizeof(stride)));
	shape->strides[shape->nr_strides++] = stride;
}

static enum slot slot_find(const char *name, bool is_context)
{
	static const char *const names[NR_SLOTS] = {
		[SLOT_PID] = "_vpid;",
		[SLOT_TID] = "_vtid;",
		[SLOT_PID_NS] = "_pid_ns;",
		[SLOT_IDENTITY] = ("_" WEFT_SPAN_FIELD ";"),
		[SLOT_UNWOUND] = ("_" WEFT_CALL_UNWOUND_FIELD ";"),
	};

	for (int slot = SLOT_PID; slot < NR_SLOTS; slot++) {
		if (!strcmp(name, names[slot]) && is_context == (slot < SLOT_IDENTITY))
			return slot;
	}
	return SLOT_NONE;
}

/* @line ends with the field's name, and any length. */
static void field_add(struct shape *shape, char *line, uint64_t size_bytes, bool is_context)
{
	char *name = strrchr(line, ' '), *bracket = name ? strchr(name, '[') : NULL;
	struct stride stride = { .size_bytes = size_bytes };

	if (after(line, "string "))
		stride.kind = STRIDE_STRING;
	else if (bracket && bracket[1] == '_')
		stride.kind = STRIDE_SEQUENCE;
	else if (bracket)
		stride.size_bytes *= strtoul(bracket + 1, NULL, 10);
	else if (name && size_bytes <= sizeof(uint64_t))
		stride.slot = slot_find(name + 1, is_context);
	stride_add(shape, stride);
}

/* A member's lines start with two tabs. Those with more are labels, or parts of headers. */
static void structure_parse(struct parser *parser, struct shape *shape, bool is_context)
{
	uint64_t size_bytes = 0;
	bool in_headers = false;
	char *line;

	while ((line = strsep(&parser->rest, "\n")) && (line = after(line, "\t\t"))) {
		const char *size = strstr(line, "{ size = ");

		in_headers |= after(line, "enum : uint8_t") != NULL;
		if (in_headers && after(line, "} ")) {
			stride_add(shape, (struct stride){ .kind = STRIDE_HEADERS });
			in_headers = false;
			continue;
		}
		if (in_headers || *line == '\t' || !*line || after(line, "uint32_t "))
			continue;
		if (size)
			size_bytes = strtoul(size + strlen("{ size = "), NULL, 10) / 8;
		else if (after(line, "floating_point"))
			size_bytes = strstr(line, "exp_dig = 8;") ? sizeof(float) : sizeof(double);
		if (line[strlen(line) - 1] == ';')
			field_add(shape, line, size_bytes, is_context);
	}
}

/* Undoes the escapes in place. @text follows the opening quote. */
static char *string_parse(char *text)
{
	char *to = text;

	for (const char *at = text; *at && *at != '"'; at++) {
		if (*at == '\\' && strspn(at + 1, "01234567") >= 3) {
			*to++ = (char)strtol((char[]){ at[1], at[2], at[3], 0 }, NULL, 8);
			at += 3;
		} else {
			at += *at == '\\' && at[1];
			*to++ = *at;
		}
	}
	*to = '\0';
	return text;
}

static bool is_lasting(char *name)
{
	static const char *const leads[] = { "lttng_ust_statedump:", "lttng_ust_lib:",
					     "lttng_ust_dl:", "weft_process:" };

	for (size_t i = 0; i < ARRAY_SIZE(leads); i++) {
		if (after(name, leads[i]))
			return true;
	}
	return false;
}

/* These are the rules by which tools/spans/kinds.c finds spans by their names. */
static void role_find(struct shape *shape, char *name)
{
	static const struct {
		const char *word;
		enum role role;
		bool needs_partner;
	} words[] = { { "begin", ROLE_BEGINS, false },
		      { "start", ROLE_BEGINS, true },
		      { "entry", ROLE_BEGINS, true },
		      { "end", ROLE_ENDS, true },
		      { "exit", ROLE_ENDS, true } };
	size_t stem_bytes = strlen(name);

	if (!strcmp(name, WEFT_SPAN_LEFT_EVENT))
		shape->role = ROLE_LEAVES;
	if (shape->is_lasting || after(name, "lttng_ust_cyg_profile") ||
	    after(name, "python:function_") || after(name, "weft_thread:"))
		return;
	while (stem_bytes && !strchr("_:", name[stem_bytes - 1]))
		stem_bytes--;
	for (size_t i = 0; stem_bytes >= 2 && i < ARRAY_SIZE(words); i++) {
		AUTO_FREE char *stem = NULL;

		if (strcmp(name + stem_bytes, words[i].word) != 0)
			continue;
		stem = must(strndup(name, stem_bytes - 1));
		shape->tally = tally_get(stem);
		shape->role = shape->tally ? words[i].role : ROLE_NONE;
		if (shape->tally)
			tally_declare(shape->tally, shape->role == ROLE_BEGINS,
				      !words[i].needs_partner);
	}
}

static void mark_find(struct shape *shape, const struct parser *parser)
{
	static const struct {
		const char *name;
		enum thread_mark mark;
	} marks[] = { { "weft_thread:found", MARK_OFF }, { "weft_stack:waiting", MARK_STACK },
		      { "weft_thread:off", MARK_OFF },	 { "weft_stack:leaving", MARK_STACK },
		      { "weft_thread:on", MARK_ON },	 { "weft_thread:exit", MARK_EXIT } };
	struct declarations *declarations = parser->declarations;

	for (size_t i = 0; i < ARRAY_SIZE(marks); i++) {
		if (strcmp(parser->name, marks[i].name) != 0)
			continue;
		shape->mark = marks[i].mark;
		if (i < 2)
			*(i ? &declarations->waiting : &declarations->found) =
				(struct event_name){ parser->class_id, parser->id };
	}
	declarations->has_switches |= shape->mark == MARK_ON;
	declarations->has_stacks |= shape->mark == MARK_STACK;
}

static void *array_extend(void *items, uint32_t *count, uint32_t index, size_t item_bytes)
{
	if (index < *count)
		return items;
	items = must(reallocarray(items, index + 1, item_bytes));
	memset((char *)items + *count * item_bytes, 0, (index + 1 - *count) * item_bytes);
	*count = index + 1;
	return items;
}

static struct shapes *class_get(struct declarations *declarations, uint32_t id)
{
	declarations->classes = array_extend(declarations->classes, &declarations->nr_classes, id,
					     sizeof(struct shapes));
	return &declarations->classes[id];
}

static void event_parse(struct parser *parser)
{
	struct shapes *class = class_get(parser->declarations, parser->class_id);
	struct shape *shape;

	class->events = array_extend(class->events, &class->nr_ids, parser->id, sizeof(*shape));
	shape = &class->events[parser->id];
	stride_add(shape, (struct stride){ 0 });
	for (unsigned int i = 0; i < class->context.nr_strides; i++)
		stride_add(shape, class->context.strides[i]);
	structure_parse(parser, shape, false);
	if (parser->declarations->is_kernel)
		return;
	shape->is_lasting = is_lasting(parser->name);
	class->has_lasting |= shape->is_lasting;
	role_find(shape, parser->name);
	if (parser->declarations->is_observed)
		mark_find(shape, parser);
}

static void line_parse(struct parser *parser, char *line)
{
	struct declarations *declarations = parser->declarations;
	char *value;

	if ((value = after(line, "\tname = \"")))
		parser->name = string_parse(value);
	else if ((value = after(line, "\tid = ")))
		parser->id = (uint32_t)strtoul(value, NULL, 10);
	else if ((value = after(line, "\tstream_id = ")))
		parser->class_id = (uint32_t)strtoul(value, NULL, 10);
	else if (after(line, "\tdomain = \"kernel\""))
		declarations->is_kernel = true;
	else if (after(line, "\tevent.context := ") && parser->id < MAX_CLASSES)
		structure_parse(parser, &class_get(declarations, parser->id)->context, true);
	else if (after(line, "\tfields := ") && parser->name && parser->class_id < MAX_CLASSES &&
		 parser->id < MAX_IDS)
		event_parse(parser);
}

static void declarations_clear(struct declarations *declarations)
{
	for (uint32_t i = 0; i < declarations->nr_classes; i++) {
		struct shapes *class = &declarations->classes[i];

		for (uint32_t id = 0; id < class->nr_ids; id++)
			free(class->events[id].strides);
		free(class->events);
		free(class->context.strides);
	}
	free(declarations->classes);
	*declarations = (struct declarations){ 0 };
}

static int64_t setting_find(const char *metadata, const char *key)
{
	const char *line = strstr(metadata, key);

	return line ? strtoll(line + strlen(key), NULL, 10) : 0;
}

int64_t metadata_offset_ns(const char *metadata)
{
	return setting_find(metadata, "\n\toffset_s = ") * (int64_t)NS_PER_S +
	       setting_find(metadata, "\n\toffset = ");
}

void declarations_parse(struct declarations *declarations, const char *metadata, bool is_observed)
{
	AUTO_FREE char *text = must(strdup(metadata));
	struct parser parser = { .declarations = declarations, .rest = text };

	declarations_clear(declarations);
	declarations->is_observed = is_observed;
	while (parser.rest)
		line_parse(&parser, strsep(&parser.rest, "\n"));
}

/* A tag says which addresses follow, and after those another says which ports and flags do. */
static uint64_t headers_bytes(const uint8_t *at, size_t left_bytes)
{
	static const uint8_t addresses[] = { 0, 8, 32 }, transport[] = { 0, 14, 4 };
	size_t tag_offset;

	if (!left_bytes || *at >= ARRAY_SIZE(addresses))
		return UINT64_MAX;
	if (!*at)
		return 1;
	tag_offset = 1 + addresses[*at];
	if (tag_offset >= left_bytes || at[tag_offset] >= ARRAY_SIZE(transport))
		return UINT64_MAX;
	return tag_offset + 1 + transport[at[tag_offset]];
}

static uint64_t stride_bytes(const struct stride *stride, const uint8_t *at, size_t left_bytes)
{
	uint32_t count;

	if (stride->kind == STRIDE_STRING)
		return strnlen((const char *)at, left_bytes) + 1;
	if (stride->kind == STRIDE_HEADERS)
		return headers_bytes(at, left_bytes);
	if (left_bytes < sizeof(count))
		return UINT64_MAX;
	memcpy(&count, at, sizeof(count));
	return sizeof(count) + count * stride->size_bytes;
}

const uint8_t *shape_walk(const struct shape *shape, const uint8_t *at, const uint8_t *end,
			  uint64_t values[NR_SLOTS])
{
	memset(values, 0, NR_SLOTS * sizeof(*values));
	for (unsigned int i = 0; i < shape->nr_strides; i++) {
		const struct stride *stride = &shape->strides[i];
		size_t left_bytes = (size_t)(end - at);
		uint64_t size_bytes = likely(stride->kind == STRIDE_FIXED) ?
					      stride->size_bytes :
					      stride_bytes(stride, at, left_bytes);

		if (unlikely(size_bytes > left_bytes))
			return NULL;
		/* The constant sizes let the compiler do without a call. */
		if (stride->slot && size_bytes == sizeof(uint64_t))
			memcpy(&values[stride->slot], at, sizeof(uint64_t));
		else if (stride->slot && size_bytes == sizeof(uint32_t))
			memcpy(&values[stride->slot], at, sizeof(uint32_t));
		else if (stride->slot)
			memcpy(&values[stride->slot], at, (size_t)size_bytes);
		at += size_bytes;
	}
	return at;
}
