// SPDX-License-Identifier: MIT
#include "tools/decode/metadata.h"

#include "daemon/ctf/ctf-text.h"
#include "tools/decode/structures.h"

/* Ids are given in order, and no declaration is this short. So the tables can be dense. */
#define TEXT_BYTES_PER_ID 8

struct declared_event {
	uint32_t channel_id, id;
	struct event_layout *layout;
};

struct parser {
	struct tokens tokens;
	GPtrArray *pool;
	struct metadata *metadata;
	GArray *channels, *events;
};

static void uuid_take(struct tokens *tokens, uint8_t uuid[CTF_UUID_BYTES])
{
	g_autofree char *text = tokens_string(tokens);
	const char *at = text;

	if (!tokens_require(tokens, g_uuid_string_is_valid(text)))
		return;
	for (int i = 0; i < CTF_UUID_BYTES; i++, at += 2 + (at[2] == '-'))
		uuid[i] = (uint8_t)(g_ascii_xdigit_value(at[0]) << 4 | g_ascii_xdigit_value(at[1]));
}

static const char *interned_take(struct tokens *tokens)
{
	g_autofree char *text = tokens_string(tokens);

	return g_intern_string(text);
}

static void environment_take(struct tokens *tokens, struct trace_facts *facts)
{
	int64_t format = 0;

	for (tokens_expect(tokens, "env {"); tokens_in_block(tokens); tokens_expect(tokens, ";")) {
		g_autofree char *key = tokens_name(tokens), *text = NULL;
		int64_t number;

		if (tokens_expect(tokens, "=") && tokens_at_string(tokens)) {
			text = tokens_string(tokens);
			trace_facts_set_text(facts, key, text);
			continue;
		}
		number = tokens_signed(tokens);
		trace_facts_set_number(facts, key, number);
		if (!strcmp(key, "weft_format"))
			format = number;
	}
	tokens_expect(tokens, ";");
	tokens_require(tokens, format == CTF_FORMAT_VERSION);
}

static void clock_take(struct tokens *tokens, struct metadata *metadata)
{
	int64_t seconds = 0, ns, *offset_ns = &metadata->epoch_offset_ns;

	tokens_expect(tokens, "clock { name = \"monotonic\";");
	if (tokens_accept(tokens, "uuid =")) {
		metadata->facts.boot_id = interned_take(tokens);
		tokens_expect(tokens, ";");
	}
	tokens_expect(tokens,
		      "description = \"Monotonic Clock\"; freq = 1000000000; absolute = true;");
	if (tokens_accept(tokens, "offset_s =")) {
		seconds = tokens_signed(tokens);
		tokens_expect(tokens, ";");
	}
	tokens_expect(tokens, "offset =");
	ns = (int64_t)tokens_unsigned(tokens, INT64_MAX);
	tokens_expect(tokens, "; };");
	tokens_require(tokens, !__builtin_mul_overflow(seconds, (int64_t)NS_PER_S, offset_ns) &&
				       !__builtin_add_overflow(*offset_ns, ns, offset_ns) &&
				       *offset_ns >= LEAST_TIME_NS && *offset_ns <= MOST_TIME_NS);
}

static void preamble_take(struct tokens *tokens, struct metadata *metadata)
{
	tokens_expect(tokens, ctf_plain_types);
	tokens_expect(tokens, "trace { major = 1; minor = 8; byte_order = le; uuid =");
	uuid_take(tokens, metadata->uuid);
	tokens_expect(tokens, ";");
	tokens_expect(tokens, ctf_packet_header);
	tokens_expect(tokens, "};");
	environment_take(tokens, &metadata->facts);
	clock_take(tokens, metadata);
	tokens_expect(tokens, ctf_timed_types);
}

/* Takes "LEAD NUMBER;". */
static uint32_t id_take(struct tokens *tokens, const char *lead)
{
	uint32_t id;

	tokens_expect(tokens, lead);
	id = (uint32_t)tokens_unsigned(tokens, UINT32_MAX - 1);
	tokens_expect(tokens, ";");
	return id;
}

static void channel_take(struct parser *parser)
{
	static const struct field_type nothing = { .kind = FIELD_STRUCT, .is_fixed = true };
	struct tokens *tokens = &parser->tokens;
	struct direct_channel channel = { .layout.trace = &parser->metadata->facts,
					  .id = id_take(tokens, "id ="),
					  .context = &nothing };

	tokens_expect(
		tokens,
		"event.header := struct event_header; packet.context := struct packet_context;");
	if (tokens_accept(tokens, "event.context :=")) {
		channel.context = structure_parse(tokens, parser->pool);
		tokens_expect(tokens, ";");
	}
	tokens_expect(tokens, "};");
	g_array_append_val(parser->channels, channel);
}

static void event_take(struct parser *parser)
{
	struct declared_event event = { .layout = POOL_NEW(parser->pool, struct event_layout, 1) };
	struct tokens *tokens = &parser->tokens;

	tokens_expect(tokens, "event { name =");
	event.layout->name = interned_take(tokens);
	event.layout->trace = &parser->metadata->facts;
	event.id = id_take(tokens, "; id =");
	event.channel_id = id_take(tokens, "stream_id =");
	if (tokens_accept(tokens, "loglevel"))
		id_take(tokens, "=");
	tokens_expect(tokens, "fields :=");
	event.layout->payload = structure_parse(tokens, parser->pool);
	tokens_expect(tokens, "; };");
	g_array_append_val(parser->events, event);
}

static int channel_compare(const void *left, const void *right)
{
	const struct direct_channel *a = left, *b = right;

	return (a->id > b->id) - (a->id < b->id);
}

struct direct_channel *metadata_channel(const struct metadata *metadata, uint32_t id)
{
	return metadata->nr_channels ? bsearch(&(struct direct_channel){ .id = id },
					       metadata->channels, metadata->nr_channels,
					       sizeof(*metadata->channels), channel_compare) :
				       NULL;
}

/* Gives each channel its empty tables. Returns false if the ids are not as Weft gives them. */
static bool tables_make(const struct parser *parser, size_t most_ids)
{
	const struct metadata *metadata = parser->metadata;

	for (guint i = 0; i < parser->events->len; i++) {
		const struct declared_event *event =
			&g_array_index(parser->events, struct declared_event, i);
		struct direct_channel *channel = metadata_channel(metadata, event->channel_id);

		if (!channel)
			return false;
		channel->layout.nr_ids = MAX(channel->layout.nr_ids, event->id + 1);
	}
	for (uint32_t i = 0; i < metadata->nr_channels; i++) {
		struct direct_channel *channel = &metadata->channels[i];
		uint32_t nr_ids = channel->layout.nr_ids;

		if (nr_ids > most_ids || (i && channel[-1].id == channel->id))
			return false;
		most_ids -= nr_ids;
		channel->layout.events = POOL_NEW(parser->pool, struct event_layout *, nr_ids);
		channel->event_bytes = POOL_NEW(parser->pool, uint32_t, nr_ids);
		for (uint32_t id = 0; id < nr_ids; id++)
			channel->event_bytes[id] = SIZE_VARIES;
	}
	return true;
}

/* Returns false if an id is declared twice. */
static bool tables_fill(const struct parser *parser)
{
	for (guint i = 0; i < parser->events->len; i++) {
		const struct declared_event *event =
			&g_array_index(parser->events, struct declared_event, i);
		struct direct_channel *channel =
			metadata_channel(parser->metadata, event->channel_id);
		const struct field_type *context = channel->context,
					*payload = event->layout->payload;

		if (channel->layout.events[event->id])
			return false;
		channel->layout.events[event->id] = event->layout;
		event->layout->context = context;
		if (context->is_fixed && payload->is_fixed)
			channel->event_bytes[event->id] = (uint32_t)MIN(
				context->size_bytes + payload->size_bytes, SIZE_VARIES);
	}
	return true;
}

struct metadata *metadata_parse(const char *text, GPtrArray *pool)
{
	g_autoptr(GArray) events = g_array_new(false, false, sizeof(struct declared_event));
	struct metadata *metadata = POOL_NEW(pool, struct metadata, 1);
	struct parser parser = { .pool = pool,
				 .metadata = metadata,
				 .channels =
					 g_array_new(false, false, sizeof(struct direct_channel)),
				 .events = events };

	tokens_init(&parser.tokens, text);
	preamble_take(&parser.tokens, metadata);
	while (parser.tokens.size_bytes) {
		if (tokens_accept(&parser.tokens, "stream {"))
			channel_take(&parser);
		else
			event_take(&parser);
	}
	g_array_sort(parser.channels, channel_compare);
	metadata->nr_channels = parser.channels->len;
	metadata->channels = pool_keep(pool, g_array_free(parser.channels, false));
	if (parser.tokens.has_failed || !tables_make(&parser, strlen(text) / TEXT_BYTES_PER_ID) ||
	    !tables_fill(&parser))
		return NULL;
	return metadata;
}
