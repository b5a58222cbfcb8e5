// SPDX-License-Identifier: MIT
/* Keeps the longest spans, intervals and lives, each with the causes of its time. */
#include "daemon/base/call-format.h"
#include "tools/report/chain.h"
#include "tools/report/span-stats.h"

#define DEFAULT_KEPT 3

static void outlier_clear(void *item)
{
	struct outlier *outlier = item;

	g_array_unref(outlier->segments);
	code_excerpt_free(outlier->code);
	g_clear_pointer(&outlier->links, g_ptr_array_unref);
	if (!outlier->fields)
		return;
	g_string_free(outlier->fields, true);
	g_free(outlier->symbols.items);
	g_free(outlier->rises);
}

GArray *outliers_new(void)
{
	GArray *outliers = g_array_new(false, false, sizeof(struct outlier));

	g_array_set_clear_func(outliers, outlier_clear);
	return outliers;
}

guint outliers_room(const struct analysis *analysis)
{
	return analysis->options.nr_slowest ? analysis->options.nr_slowest : DEFAULT_KEPT;
}

struct outlier *outlier_rank(struct analysis *analysis, GArray *outliers, guint room,
			     struct task *task, struct period period, int64_t weight_ns)
{
	const struct machine *machine = task->base.thread.machine;
	int64_t begin_ns = period.begin_ns, end_ns = period.end_ns;
	guint rank = outliers->len;
	struct outlier added;

	while (rank && g_array_index(outliers, struct outlier, rank - 1).weight_ns < weight_ns)
		rank--;
	if (rank == room)
		return NULL;
	task_advance(analysis, task, end_ns);
	added = (struct outlier){ .begin_ns = begin_ns,
				  .end_ns = end_ns,
				  .weight_ns = weight_ns,
				  .thread = &task->base.thread,
				  .lost = machine_was_blind(machine, false, begin_ns) ||
					  machine_was_blind(machine, true, begin_ns),
				  .segments = history_window(&task->history, begin_ns, end_ns) };
	code_excerpt_add(&added.code, task->code, begin_ns, end_ns);
	added.links = chain_follow(analysis, task, begin_ns, end_ns);
	if (outliers->len == room)
		g_array_remove_index(outliers, room - 1);
	g_array_insert_val(outliers, rank, added);
	return &g_array_index(outliers, struct outlier, rank);
}

struct outlier *outlier_add(struct analysis *analysis, GArray *outliers, struct task *task,
			    int64_t begin_ns, int64_t end_ns)
{
	guint room = outliers_room(analysis);

	if (likely(outliers->len == room &&
		   g_array_index(outliers, struct outlier, room - 1).weight_ns >=
			   end_ns - begin_ns))
		return NULL;
	return outlier_rank(analysis, outliers, room, task, (struct period){ begin_ns, end_ns },
			    end_ns - begin_ns);
}

/* A probed call that has a time has returned, so its end need not say how it ended. */
static void end_print(const struct field_style *style, const struct event *end, const char *lead)
{
	const struct member *hidden[] = {
		end->type->identity.member,
		member_find(end->type->layout->payload, WEFT_CALL_UNWOUND_FIELD),
	};

	members_print(style, event_payload(end), lead, hidden, hidden[0] ? 2 : 0);
}

void outlier_keep_fields(struct analysis *analysis, struct outlier *outlier,
			 const struct span *span, const struct event *end)
{
	struct field_style style = { .out = g_string_new(""),
				     .symbols = &outlier->symbols,
				     .maps = &analysis->maps,
				     .process = event_process(&span->begin) };
	enum meaning meaning = span->kind->pair ? MEANING_NONE : span->begin.type->meaning;
	struct field_ref payload = event_payload(&span->begin);

	/* A call's name says the rest already. Only libc calls main(), and its lines are slow to
	 * read. */
	if (meaning == MEANING_FUNCTION_ENTRY || meaning == MEANING_FUNCTION_EXIT) {
		if (strcmp(span->label->name, "main") != 0)
			members_print(&style, payload, "", &span->begin.type->slots[0].member, 1);
	} else if (meaning != MEANING_PYTHON_CALL && meaning != MEANING_PYTHON_RETURN) {
		bool has_some =
			!span->lacks_beginning &&
			members_print(&style, payload, "", &span->begin.type->identity.member, 1);

		if (end)
			end_print(&style, end, has_some ? " -> " : "");
	}
	outlier->fields = style.out;
}

static void details_describe(const struct outlier *outlier, json_t *row)
{
	g_autoptr(GString) text = g_string_new("");

	symbols_insert(text, outlier->fields->str, &outlier->symbols);
	json_object_set_new(row, "fields", wire_text(text->str));
	rises_describe(outlier->rises ? outlier->rises : &(struct rises){ 0 }, row);
}

/* Of a span that crossed machines, only the time that surely lay inside it is explained. */
static int64_t explained_from_ns(const struct outlier *outlier, int64_t at_ns)
{
	return outlier->range.most_ns ? outlier->end_ns - range_round(outlier->range).least_ns :
					at_ns;
}

json_t *outlier_describe(struct analysis *analysis, const char *name, const struct outlier *outlier,
			 int64_t at_ns)
{
	int64_t begin_ns = explained_from_ns(outlier, at_ns);
	g_autoptr(GArray) segments = history_window(
		&(struct history){ .segments = outlier->segments }, begin_ns, outlier->end_ns);
	json_t *row =
		json_pack("{so so sI sI sb}", "name", wire_text(name), "thread",
			  thread_describe(outlier->thread), "at_ns",
			  (json_int_t)(at_ns - events_origin_ns(&analysis->events)), "duration_ns",
			  (json_int_t)(outlier->end_ns - begin_ns), "lost", outlier->lost);

	if (outlier->range.most_ns)
		range_describe(row, "duration_ns", outlier->range);
	if (outlier->first_thread && outlier->first_thread != outlier->thread)
		json_object_set_new(row, "first_thread", thread_describe(outlier->first_thread));
	if (outlier->outcome != SPAN_FINISHED)
		json_object_set_new(row, "open",
				    json_string(outlier->outcome == SPAN_OPEN ? "end" : "begin"));
	if (outlier->is_task)
		json_object_set_new(row, "as_seen_by_thread", json_true());
	if (outlier->fields)
		details_describe(outlier, row);
	window_explain(segments, begin_ns, row);
	stacks_explain(outlier->code, segments, begin_ns, row);
	chain_describe(analysis, outlier->links, segments, begin_ns, row);
	return row;
}
