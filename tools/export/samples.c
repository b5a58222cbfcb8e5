// SPDX-License-Identifier: MIT
/*
 * A stack of a running thread becomes one of Perfetto's samples. That of a waiting thread would
 * spoil their flame graph, so it becomes an instant, with the stack as its text.
 */
#include "tools/code/path.h"
#include "tools/export/exporter.h"
#include "tools/read/append.h"

/* clang-format off */
enum { PACKET_INTERNED = 12, PACKET_SAMPLE = 66 };
enum { INTERNED_FRAME = 6, INTERNED_STACK, INTERNED_MAPPING = 19 };
enum { ENTRY_ID = 1 };
enum { FRAME_NAME = 2, FRAME_MAPPING, FRAME_OFFSET };
enum { STACK_FRAME = 2 };
enum { MAPPING_PATH = 7 };
enum { SAMPLE_CPU = 1, SAMPLE_PID, SAMPLE_TID, SAMPLE_STACK, SAMPLE_MODE };
enum { MODE_KERNEL = 1, MODE_USER };
enum { EVENT_ANNOTATION = 4 };
enum { ANNOTATION_NAME_ID = 1, ANNOTATION_TEXT_ID = 17 };
/* clang-format on */

struct samples {
	struct perfetto *perfetto;
	struct stacks *stacks;
	GHashTable *ids; /* of stacks, functions and interned paths, by their addresses */
	GHashTable *text_ids; /* of stacks */
	struct proto entry, frames, message;
};

static uint64_t id_find(const struct samples *samples, const void *key)
{
	return GPOINTER_TO_SIZE(g_hash_table_lookup(samples->ids, key));
}

static uint64_t id_give(struct samples *samples, const void *key)
{
	size_t id = g_hash_table_size(samples->ids) + 1;

	g_hash_table_insert(samples->ids, (void *)key, GSIZE_TO_POINTER(id));
	return id;
}

static void integer_append(struct proto *proto, unsigned int field, uint64_t value)
{
	proto->at = proto_put_integer(proto_reserve(proto, PROTO_FIELD_BYTES), field, value);
}

/* Writes the fields in @body as an entry of that table, and empties it. */
static void entry_write(struct samples *samples, unsigned int table, uint64_t id,
			struct proto *body)
{
	struct proto *message = &samples->message;
	uint8_t *entry;

	message->at = message->start;
	entry = proto_open(proto_reserve(message, 2 * PROTO_FIELD_BYTES + proto_bytes(body)),
			   table);
	message->at =
		proto_close(entry, proto_put_encoded(proto_put_integer(entry, ENTRY_ID, id), body));
	perfetto_message(samples->perfetto, PACKET_INTERNED, message);
	body->at = body->start;
}

/* Perfetto puts a slash before the path. */
static uint64_t mapping_id(struct samples *samples, const struct function *function)
{
	const char *path = g_intern_string(function->binary    ? function->binary :
					   function->is_kernel ? "kernel" :
								 "unknown");
	uint64_t id = id_find(samples, path);

	if (id)
		return id;
	id = id_give(samples, path);
	perfetto_intern(samples->perfetto, INTERN_MAPPING_PATH, id, path + (*path == '/'));
	integer_append(&samples->entry, MAPPING_PATH, id);
	entry_write(samples, INTERNED_MAPPING, id, &samples->entry);
	return id;
}

static void function_append(struct samples *samples, const struct function *function)
{
	uint64_t id = id_find(samples, function), mapping;

	if (!id) {
		mapping = mapping_id(samples, function);
		id = id_give(samples, function);
		perfetto_intern(samples->perfetto, INTERN_FUNCTION_NAME, id, function->name);
		integer_append(&samples->entry, FRAME_NAME, id);
		integer_append(&samples->entry, FRAME_MAPPING, mapping);
		integer_append(&samples->entry, FRAME_OFFSET, 0);
		entry_write(samples, INTERNED_FRAME, id, &samples->entry);
	}
	integer_append(&samples->frames, STACK_FRAME, id);
}

static void frame_append(const struct frame *frame, void *samples)
{
	function_append(samples, frame->function);
}

static uint64_t stack_id(struct samples *samples, const struct stack *stack)
{
	static const struct function missing_callers = { .name = "..." };
	uint64_t id = id_find(samples, stack);

	if (id)
		return id;
	if (stack_lacks_callers(stack))
		function_append(samples, &missing_callers);
	stack_for_each_frame(stack, frame_append, samples);
	id = id_give(samples, stack);
	entry_write(samples, INTERNED_STACK, id, &samples->frames);
	return id;
}

static void sample_write(struct exporter *exporter, const struct event *event, struct actor *actor,
			 const struct stack *stack)
{
	struct samples *samples = exporter->samples;
	uint64_t id = stack_id(samples, stack);
	struct proto *sample = &samples->entry;
	int64_t tid = actor_state_now(exporter, actor);

	integer_append(sample, SAMPLE_CPU, (uint64_t)MAX(event->cpu, 0));
	integer_append(sample, SAMPLE_PID, (uint64_t)actor->stated_pid);
	integer_append(sample, SAMPLE_TID, (uint64_t)tid);
	integer_append(sample, SAMPLE_STACK, id);
	integer_append(sample, SAMPLE_MODE,
		       stack->sites[stack->depth - 1]->kind == SITE_PROGRAM ? MODE_USER :
									      MODE_KERNEL);
	perfetto_timed_message(samples->perfetto, event->time_ns, PACKET_SAMPLE, sample);
	sample->at = sample->start;
}

static uint64_t text_id(struct exporter *exporter, const struct stack *stack)
{
	GHashTable *ids = exporter->samples->text_ids;
	size_t id = GPOINTER_TO_SIZE(g_hash_table_lookup(ids, stack));
	g_autoptr(GString) text = NULL;

	if (id)
		return id;
	id = ++exporter->fields.last_text_id;
	text = g_string_new("");
	stack_append(text, stack);
	perfetto_intern(&exporter->perfetto, INTERN_FIELD_TEXT, id, text->str);
	g_hash_table_insert(ids, (void *)stack, GSIZE_TO_POINTER(id));
	return id;
}

static void wait_write(struct exporter *exporter, const struct event *event, struct actor *actor,
		       const struct stack *stack)
{
	struct perfetto *perfetto = &exporter->perfetto;
	struct proto *fields = &exporter->samples->entry;
	uint8_t *annotation =
		proto_open(proto_reserve(fields, 3 * PROTO_FIELD_BYTES), EVENT_ANNOTATION);
	uint8_t *at = proto_put_integer(annotation, ANNOTATION_NAME_ID,
					perfetto_name(perfetto, INTERN_FIELD_NAME, "stack"));

	fields->at = proto_close(
		annotation, proto_put_integer(at, ANNOTATION_TEXT_ID, text_id(exporter, stack)));
	perfetto_slice(perfetto, &(struct slice){ .track = actor_track(exporter, actor),
						  .edge = SLICE_INSTANT,
						  .time_ns = event->time_ns,
						  .name = perfetto_name(perfetto, INTERN_EVENT_NAME,
									event->type->name),
						  .category = CATEGORY_EVENT,
						  .fields = fields });
	fields->at = fields->start;
}

void samples_take(struct exporter *exporter, const struct event *event, struct actor *actor)
{
	struct samples *samples = exporter->samples;

	if (!samples) {
		samples = exporter->samples = g_new0(struct samples, 1);
		samples->perfetto = &exporter->perfetto;
		samples->stacks = stacks_new(STACKS_TRIMMED);
		samples->ids = g_hash_table_new(NULL, NULL);
		samples->text_ids = g_hash_table_new(NULL, NULL);
	}
	if (meaning_is_stack_name(event->type->meaning))
		stacks_take_name(samples->stacks, event);
	else if (event->type->meaning == MEANING_STACK_RUNNING)
		sample_write(exporter, event, actor, stacks_keep(samples->stacks, event));
	else
		wait_write(exporter, event, actor, stacks_keep(samples->stacks, event));
}
