// SPDX-License-Identifier: MIT
/* Finds the kinds of span that the events of each type begin or end. */
#include <string.h>

#include "daemon/base/call-format.h"
#include "tools/cli/probe-pairs.h"
#include "tools/spans/pairing.h"

static struct span_kind *kind_add(struct spans *spans, const char *name)
{
	struct span_kind *kind = g_new0(struct span_kind, 1);

	kind->name = g_intern_string(name);
	kind->bit = 1ULL << spans->kinds->len % 64;
	kind->is_distrusted = g_hash_table_contains(spans->distrusted, kind->name);
	kind->doubts_early = g_hash_table_contains(spans->distrusted, kind->name + 1);
	kind->has_beginnings = kind->has_ends = true;
	kind->suspect_ns = INT64_MIN;
	g_ptr_array_add(spans->kinds, kind);
	return kind;
}

static struct span_kind *kind_get(struct spans *spans, const char *name)
{
	for (guint i = 0; i < spans->kinds->len; i++) {
		struct span_kind *kind = spans->kinds->pdata[i];

		if (!strcmp(kind->name, name))
			return kind;
	}
	return kind_add(spans, name);
}

void span_kinds_init(struct spans *spans)
{
	spans->kinds = g_ptr_array_new();
	for (guint i = 0; spans->choice->pairs && i < spans->choice->pairs->len; i++) {
		const struct span_pair *pair =
			&g_array_index(spans->choice->pairs, struct span_pair, i);
		g_autofree char *name = g_strconcat(pair->begin, " -> ", pair->end, NULL);
		struct span_kind *kind = kind_add(spans, name);

		kind->pair = pair;
		spans->has_keyed |= pair->begin_key != NULL;
	}
}

static bool is_paired_by_hand(const struct spans *spans, const char *begin, const char *end)
{
	for (guint i = 0; i < spans->kinds->len; i++) {
		const struct span_pair *pair = ((struct span_kind *)spans->kinds->pdata[i])->pair;

		if (pair && !strcmp(pair->begin, begin) && !strcmp(pair->end, end))
			return true;
	}
	return false;
}

/* A name such as "job:step_begin" or "job:start", with its partner, makes a span of the stem. */
static struct span_use use_by_name(struct spans *spans, const struct event_type *type)
{
	static const char *const words[][2] = {
		{ "begin", "end" },
		{ "start", "end" },
		{ "entry", "exit" },
	};
	const char *name = type->name;
	size_t stem_bytes = strlen(name);
	g_autofree char *stem = NULL;

	while (stem_bytes && !strchr("_:", name[stem_bytes - 1]))
		stem_bytes--;
	if (stem_bytes < 2)
		return (struct span_use){ 0 };
	stem = g_strndup(name, stem_bytes);
	for (size_t i = 0; i < ARRAY_SIZE(words); i++) {
		g_autofree char *begin = g_strconcat(stem, words[i][0], NULL);
		g_autofree char *end = g_strconcat(stem, words[i][1], NULL);
		bool begins = !strcmp(name, begin);
		bool has_partner = events_declare(spans->events, begins ? end : begin);
		struct span_kind *kind;

		/* A trace declares only the events that occurred, and a span may never have ended.
		 */
		if ((!begins && strcmp(name, end) != 0) || is_paired_by_hand(spans, begin, end) ||
		    !(has_partner || (!i && (begins || type->identity.member))))
			continue;
		stem[stem_bytes - 1] = '\0';
		kind = kind_get(spans, stem);
		*(begins ? &kind->has_ends : &kind->has_beginnings) = has_partner;
		return (struct span_use){ .kind = kind,
					  .take = begins ? pair_begin : pair_end,
					  .begins = begins };
	}
	return (struct span_use){ 0 };
}

static bool is_declared(const char *name, const void *events)
{
	return events_declare(events, name);
}

/* A probe that the daemon plants is one of the kernel's events, and has only its address. */
static struct span_use use_by_probe(struct spans *spans, const struct event_type *type)
{
	const struct field_type *payload = type->layout->payload;
	g_autofree char *stem = NULL;
	struct probe_half half;
	struct span_kind *kind;

	if (!payload || payload->nr_members != 1 || !member_find(payload, "ip") ||
	    !probe_half_find(type->name, is_declared, spans->events, &half) || !half.stem_bytes)
		return (struct span_use){ 0 };
	for (guint i = 0; i < spans->kinds->len; i++) {
		const struct span_pair *pair = ((struct span_kind *)spans->kinds->pdata[i])->pair;

		if (pair && !strcmp(half.begins ? pair->begin : pair->end, type->name))
			return (struct span_use){ 0 };
	}
	stem = g_strndup(type->name, half.stem_bytes);
	kind = kind_get(spans, stem);
	kind->is_flat =
		!half.is_call && !g_hash_table_contains(spans->distrusted, flat_token(kind));
	return (struct span_use){ .kind = kind,
				  .take = half.begins ? probe_begin : probe_end,
				  .begins = half.begins };
}

static struct span_use use_by_nature(struct spans *spans, const struct event_type *type)
{
	struct span_use use = { .begins = type->meaning == MEANING_FUNCTION_ENTRY ||
					  type->meaning == MEANING_PYTHON_CALL };

	switch (type->meaning) {
	case MEANING_FUNCTION_ENTRY:
	case MEANING_FUNCTION_EXIT:
		use.kind = kind_get(spans, "function calls");
		use.take = use.begins ? call_begin : call_end;
		return use;
	case MEANING_FRAMES:
	case MEANING_FRAME:
		return (struct span_use){ .take = frames_take };
	case MEANING_JUMP:
		return (struct span_use){ .take = jump_take };
	case MEANING_SPAN_LEFT:
		return (struct span_use){ .take = identified_leave };
	case MEANING_PYTHON_CALL:
	case MEANING_PYTHON_RETURN:
		use.kind = kind_get(spans, "Python calls");
		use.take = use.begins ? pair_begin : python_end;
		break;
	default:
		if (!type->meaning)
			use = (type->kernel ? use_by_probe : use_by_name)(spans, type);
	}
	if (use.kind && type->identity.member && use.take != python_end)
		use.take = use.begins ? identified_begin : identified_end;
	if (use.take == identified_end)
		use.shared = slot_of(member_find(type->layout->payload, WEFT_CALL_UNWOUND_FIELD));
	if (use.shared.member)
		use.take = probed_end;
	return use;
}

static struct span_use use_by_hand(const struct spans *spans, struct span_kind *kind, bool begins)
{
	struct span_use use = { .kind = kind,
				.take = begins ? pair_begin : pair_end,
				.begins = begins };

	kind->has_ends = events_declare(spans->events, kind->pair->end);
	if (kind->pair->begin_key)
		use.take = begins ? keyed_begin : keyed_end;
	return use;
}

struct span_uses *span_uses_find(struct spans *spans, const struct event_type *type)
{
	guint nr_pairs = spans->choice->pairs ? spans->choice->pairs->len : 0;
	struct span_uses *uses =
		g_malloc0(sizeof(*uses) + (2 * nr_pairs + 1) * sizeof(*uses->items));
	struct span_use natural = use_by_nature(spans, type);

	uses->names_values = !g_strcmp0(type->name, spans->choice->naming_event);
	for (int begins = 0; begins < 2; begins++) {
		if (natural.take && natural.begins == begins)
			uses->items[uses->count++] = natural;
		for (guint i = 0; i < nr_pairs; i++) {
			struct span_kind *kind = spans->kinds->pdata[i];

			if (!strcmp(type->name, begins ? kind->pair->begin : kind->pair->end))
				uses->items[uses->count++] = use_by_hand(spans, kind, begins);
		}
	}
	uses->is_plain = uses->count == 1 && !uses->names_values;
	return uses;
}
