// SPDX-License-Identifier: MIT
#include "tools/view/line.h"

#include "tools/align/align.h"
#include "tools/cli/text.h"

#define COPY_BYTES 32
#define FEW_SYMBOLS 16

enum scope {
	SCOPE_PAYLOAD,
	SCOPE_CONTEXT,
	SCOPE_OWN_CONTEXT,
	NR_SCOPES
};

enum task_member {
	TASK_NAME,
	TASK_PID,
	TASK_TID,
	NR_TASK_MEMBERS
};

/* The common kinds of value have short ways. */
enum piece_kind {
	PIECE_LAST, /* it has only a text */
	PIECE_SIGNED,
	PIECE_UNSIGNED,
	PIECE_HEX,
	PIECE_COMM,
	PIECE_COUNTER,
	PIECE_OTHER,
};

/* A text that is the same in each event of one type, and the value that follows it. */
struct piece {
	size_t text_offset, text_bytes;
	enum piece_kind kind;
	enum scope scope;
	struct slot slot;
};

/* How events of one type are printed, after their time. The texts follow the pieces. */
struct plan {
	struct slot task[NR_TASK_MEMBERS];
	const char *texts;
	size_t head_bytes; /* the first text is the start of a JSON line, and belongs to no piece */
	struct piece pieces[];
};

struct draft {
	struct field_style style; /* its text becomes the plan's */
	GArray *pieces;
	size_t nr_used_bytes;
	const struct member *task[NR_TASK_MEMBERS];
	bool names_stack;
};

void lines_init(struct lines *lines, bool json, bool colour)
{
	tzset();
	*lines = (struct lines){
		.style = { .out = g_string_new(""),
			   .json = json,
			   .colour = colour,
			   .symbols = json ? &lines->symbols : NULL },
		.addresses = g_hash_table_new(g_int64_hash, g_int64_equal),
	};
}

static void paint(const struct field_style *style, const char *code)
{
	if (!style->colour)
		return;
	append_text(style->out, "\033[");
	append_text(style->out, code);
	append_char(style->out, 'm');
}

/* Finds the id that the program saw, or the kernel's id if the trace has only that. */
static const struct member *id_find(const struct event_type *type, enum context_slot own,
				    enum context_slot kernels)
{
	const struct member *id = type->contexts[type->contexts[own].member ? own : kernels].member;

	return id && id->type->kind <= FIELD_SIGNED ? id : NULL;
}

static enum piece_kind piece_kind(const struct slot *slot)
{
	const struct field_type *type = slot->member ? slot->member->type : NULL;

	if (!type)
		return PIECE_LAST;
	if (member_is_counter(slot->member))
		return PIECE_COUNTER;
	if (!slot->mask || type->is_enum || type->base == 8)
		return slot->is_comm ? PIECE_COMM : PIECE_OTHER;
	return type->base == 16 ? PIECE_HEX : slot->sign ? PIECE_SIGNED : PIECE_UNSIGNED;
}

static void piece_add(struct draft *draft, const struct member *member, enum scope scope)
{
	struct slot slot = slot_of(member);
	struct piece piece = { draft->nr_used_bytes, draft->style.out->len - draft->nr_used_bytes,
			       piece_kind(&slot), scope, slot };

	g_array_append_val(draft->pieces, piece);
	draft->nr_used_bytes = draft->style.out->len;
}

/* As members_print(), for any event with this structure. */
static bool members_plan(struct draft *draft, const struct field_type *structure, enum scope scope,
			 const char *lead)
{
	bool has_any = false;

	for (unsigned int i = 0; structure && i < structure->nr_members; i++) {
		const struct member *member = &structure->members[i];

		if (member->is_length || member == draft->task[TASK_NAME] ||
		    member == draft->task[TASK_PID] || member == draft->task[TASK_TID])
			continue;
		append_text(draft->style.out, !has_any ? lead : draft->style.json ? "," : " ");
		member_print_name(&draft->style, member);
		piece_add(draft, member, scope);
		has_any = true;
	}
	return has_any;
}

static void text_plan(struct draft *draft, const struct event_type *type)
{
	const struct member *name = type->contexts[CONTEXT_PROCNAME].member;
	GString *out = draft->style.out;

	draft->task[TASK_NAME] = name && name->type->kind == FIELD_TEXT ? name : NULL;
	draft->task[TASK_PID] = id_find(type, CONTEXT_VPID, CONTEXT_PID);
	draft->task[TASK_TID] = id_find(type, CONTEXT_VTID, CONTEXT_TID);
	paint(&draft->style, type->kernel ? "1;35" : "1;32");
	append_escaped_text(out, type->name);
	paint(&draft->style, "");
	if (!draft->names_stack)
		members_plan(draft, type->layout->payload, SCOPE_PAYLOAD, " ");
	if (members_plan(draft, type->layout->context, SCOPE_CONTEXT, " ["))
		append_char(out, ']');
	if (members_plan(draft, type->layout->own_context, SCOPE_OWN_CONTEXT, " ["))
		append_char(out, ']');
	append_char(out, draft->names_stack ? ' ' : '\n');
}

static void json_plan(struct draft *draft, const struct event_type *type)
{
	GString *out = draft->style.out;
	bool has_context;

	append_text(out, "{\"event\":");
	append_json_text(out, type->name);
	draft->nr_used_bytes = out->len;
	append_text(out, ",\"fields\":{");
	members_plan(draft, type->layout->payload, SCOPE_PAYLOAD, "");
	append_text(out, "},\"context\":{");
	has_context = members_plan(draft, type->layout->context, SCOPE_CONTEXT, "");
	members_plan(draft, type->layout->own_context, SCOPE_OWN_CONTEXT, has_context ? "," : "");
	append_char(out, '}');
}

static bool names_stack(const struct lines *lines, const struct event_type *type)
{
	return unlikely(meaning_is_stack(type->meaning)) && lines->stacks;
}

static NOINLINE struct plan *plan_new(const struct lines *lines, const struct event_type *type)
{
	g_autoptr(GString) texts = g_string_new("");
	g_autoptr(GArray) pieces = g_array_new(false, false, sizeof(struct piece));
	struct draft draft = { .style = lines->style,
			       .pieces = pieces,
			       .names_stack = names_stack(lines, type) };
	struct plan *plan;
	size_t pieces_bytes;
	char *kept_texts;

	draft.style.out = texts;
	(draft.style.json ? json_plan : text_plan)(&draft, type);
	piece_add(&draft, NULL, SCOPE_PAYLOAD);

	pieces_bytes = pieces->len * sizeof(struct piece);
	plan = g_malloc0(sizeof(*plan) + pieces_bytes + texts->len + COPY_BYTES);
	kept_texts = mempcpy(plan->pieces, pieces->data, pieces_bytes);
	plan->texts = memcpy(kept_texts, texts->str, texts->len);
	plan->head_bytes = plan->pieces[0].text_offset;
	for (int i = 0; i < NR_TASK_MEMBERS; i++)
		plan->task[i] = slot_of(draft.task[i]);
	return plan;
}

/*
 * Appends a text of a plan, and returns its end, after which there is room for a number. It copies
 * whole blocks, for which the plan has room too. That is quicker than a call.
 */
ALWAYS_INLINE char *planned_put(GString *out, const char *text, size_t size_bytes)
{
	char *to = append_begin(out, size_bytes + COPY_BYTES + DIGITS_ROOM_BYTES);

	memcpy(to, text, COPY_BYTES);
	for (size_t done = COPY_BYTES; done < size_bytes; done += COPY_BYTES)
		memcpy(to + done, text + done, COPY_BYTES);
	return to + size_bytes;
}

/* Writes a thread's name and returns its end, or returns NULL if it needs more care. */
ALWAYS_INLINE char *comm_put(char *to, const uint8_t *comm)
{
	uint64_t words[COMM_BYTES / sizeof(uint64_t)], first, second;
	int length;

	memcpy(words, comm, COMM_BYTES);
	memcpy(to, comm, COMM_BYTES);
	first = awkward_bytes(le64toh(words[0]));
	second = awkward_bytes(le64toh(words[1]));
	if (!first && !second)
		return NULL;
	length = first ? __builtin_ctzll(first) / 8 : 8 + __builtin_ctzll(second) / 8;
	return comm[length] ? NULL : to + length;
}

static void pieces_print(const struct field_style *style, const struct plan *plan,
			 const struct event *event)
{
	const uint8_t *starts[NR_SCOPES] = { event->payload, event->context,
					     event_own_contexts(event).at };
	struct member_place walks[NR_SCOPES] = { 0 };
	GString *out = style->out;

	for (const struct piece *piece = plan->pieces;; piece++) {
		char *end,
			*to = planned_put(out, plan->texts + piece->text_offset, piece->text_bytes);
		const uint8_t *start = starts[piece->scope];
		const struct slot *slot = &piece->slot;

		if (piece->kind == PIECE_SIGNED) {
			append_end(out, signed_put(to, slot_integer(slot, start, 0)));
		} else if (piece->kind == PIECE_UNSIGNED) {
			append_end(out, unsigned_put(to, (uint64_t)slot_integer(slot, start, 0)));
		} else if (piece->kind == PIECE_COMM &&
			   (end = comm_put(to + 1, start + slot->offset))) {
			*to = *end = '"';
			append_end(out, end + 1);
		} else {
			append_end(out, to);
			if (piece->kind == PIECE_LAST)
				return;
			if (piece->kind == PIECE_HEX)
				hex_print(style,
					  (uint64_t)slot_integer(slot, start, 0) & slot->mask);
			else
				(piece->kind == PIECE_COUNTER ? counter_print : field_print)(
					style,
					member_reach(&walks[piece->scope], slot->member, start));
		}
	}
}

static void time_print(struct lines *lines, int64_t time_ns)
{
	const int64_t ns_per_s = NS_PER_S;
	char *to;

	if (!*lines->second_text || (uint64_t)time_ns - (uint64_t)lines->second_ns >= NS_PER_S) {
		time_t second = (time_t)(time_ns / ns_per_s - (time_ns % ns_per_s < 0));
		struct tm local = { 0 };

		localtime_r(&second, &local);
		strftime(lines->second_text, sizeof(lines->second_text), "%T.", &local);
		lines->second_ns = second * ns_per_s;
	}
	to = mempcpy(append_begin(lines->style.out, DIGITS_ROOM_BYTES), lines->second_text,
		     sizeof(lines->second_text) - 1);
	append_end(lines->style.out, nine_digits_put(to, (uint32_t)(time_ns - lines->second_ns)));
}

static void times_print(struct lines *lines, int64_t time_ns)
{
	uint64_t delta_ns = lines->nr_events ? (uint64_t)time_ns - (uint64_t)lines->previous_ns : 0;
	GString *out = lines->style.out;
	char *to;

	time_print(lines, time_ns);
	to = mempcpy(append_begin(out, 2 * DIGITS_ROOM_BYTES), " +", 2);
	to = mempcpy(unsigned_put(to, delta_ns / NS_PER_S), ".", 1);
	append_end(out, mempcpy(nine_digits_put(to, (uint32_t)(delta_ns % NS_PER_S)), "  ", 2));
	lines->previous_ns = time_ns;
}

static void column_end(GString *out, size_t *width, size_t used)
{
	*width = MAX(*width, used);
	if (!*width)
		return;
	for (; used < *width; used++)
		append_char(out, ' ');
	append_text(out, "  ");
}

ALWAYS_INLINE size_t number_print(GString *out, const char *prefix, int64_t number)
{
	char *start = append_begin(out, strlen(prefix) + DIGITS_ROOM_BYTES);
	char *end = signed_put(mempcpy(start, prefix, strlen(prefix)), number);

	append_end(out, end);
	return (size_t)(end - start);
}

/* Prints "name pid/tid", or what the context has of that, and returns its width. */
static size_t task_print(GString *out, const struct plan *plan, const struct event *event)
{
	const struct slot *name = &plan->task[TASK_NAME], *pid = &plan->task[TASK_PID],
			  *tid = &plan->task[TASK_TID];
	char *start = append_begin(out, COMM_BYTES);
	char *end = name->is_comm ? comm_put(start, event->context + name->offset) : NULL;
	size_t width = 0;

	if (end) {
		width = (size_t)(end - start);
		append_end(out, end);
	} else if (name->member) {
		const char *text =
			field_characters(member_get(name->member, event->context), &width);

		width = append_escaped(out, text, width);
	}
	if (width && (pid->member || tid->member)) {
		append_char(out, ' ');
		width++;
	}
	if (pid->member)
		width += number_print(out, "", slot_integer(pid, event->context, 0));
	if (tid->member)
		width += number_print(out, "/", slot_integer(tid, event->context, 0));
	return width;
}

static NOINLINE void stack_print(struct lines *lines, const struct event *event)
{
	g_autoptr(GString) text = g_string_new("");

	stack_append(text, stacks_read(lines->stacks, event));
	append_escaped_text(lines->style.out, text->str);
	append_char(lines->style.out, '\n');
}

static void frame_print_json(const struct frame *frame, void *out)
{
	append_json_text(out, frame->function->name);
	append_char(out, ',');
}

static NOINLINE void stack_print_json(struct lines *lines, const struct event *event)
{
	GString *out = lines->style.out;

	append_text(out, ",\"stack\":[");
	stack_for_each_frame(stacks_read(lines->stacks, event), frame_print_json, out);
	out->str[out->len - 1] = ']';
}

static NOINLINE void machine_print(struct lines *lines, const struct machine *machine)
{
	column_end(lines->style.out, &lines->machine_width,
		   append_escaped(lines->style.out, machine->name, strlen(machine->name)));
}

static NOINLINE void machine_print_json(GString *out, const struct event *event)
{
	int64_t error_ns =
		event->has_time ? align_error_ns(event->type->machine, event->time_ns) : -1;

	append_text(out, ",\"machine\":");
	append_json_text(out, event->type->machine->name);
	if (error_ns >= 0)
		number_print(out, ",\"error_ns\":", error_ns);
}

static void event_print(struct lines *lines, const struct plan *plan, const struct event *event)
{
	GString *out = lines->style.out;

	paint(&lines->style, "2");
	if (event->has_time)
		times_print(lines, event->time_ns);
	if (unlikely(event->type->machine->has_others))
		machine_print(lines, event->type->machine);
	column_end(out, &lines->cpu_width,
		   event->cpu < 0 ? 0 : number_print(out, "cpu", event->cpu));
	paint(&lines->style, "");
	column_end(out, &lines->task_width, task_print(out, plan, event));
	pieces_print(&lines->style, plan, event);
	if (names_stack(lines, event->type))
		stack_print(lines, event);
}

static bool is_first_mention(struct lines *lines, size_t index)
{
	struct named_address *items = lines->symbols.items;

	if (lines->symbols.count > FEW_SYMBOLS)
		return g_hash_table_add(lines->addresses, &items[index].address);
	for (size_t i = 0; i < index; i++) {
		if (items[i].address == items[index].address)
			return false;
	}
	return true;
}

static void symbols_print(struct lines *lines)
{
	GString *out = lines->style.out;

	append_text(out, ",\"symbols\":");
	for (size_t i = 0; i < lines->symbols.count; i++) {
		const struct named_address *named = &lines->symbols.items[i];
		char *to;

		if (!is_first_mention(lines, i))
			continue;
		to = mempcpy(append_begin(out, DIGITS_ROOM_BYTES + 4), i ? ",\"" : "{\"", 2);
		append_end(out, mempcpy(hex_put(to, named->address), "\":", 2));
		place_print(out, named->symbol, true);
	}
	append_char(out, '}');
	if (lines->symbols.count > FEW_SYMBOLS)
		g_hash_table_remove_all(lines->addresses);
	lines->symbols.count = 0;
}

static void event_print_json(struct lines *lines, const struct plan *plan,
			     const struct event *event)
{
	GString *out = lines->style.out;

	append_end(out, planned_put(out, plan->texts, plan->head_bytes));
	if (event->has_time)
		number_print(out, ",\"time_ns\":", event->time_ns);
	if (unlikely(event->type->machine->has_others))
		machine_print_json(out, event);
	if (event->cpu >= 0)
		number_print(out, ",\"cpu\":", event->cpu);
	pieces_print(&lines->style, plan, event);
	if (lines->symbols.count)
		symbols_print(lines);
	if (names_stack(lines, event->type))
		stack_print_json(lines, event);
	append_text(out, "}\n");
}

void line_of_event(struct lines *lines, const struct event *event)
{
	if (unlikely(!event->type->printer))
		event->type->printer = plan_new(lines, event->type);
	(lines->style.json ? event_print_json : event_print)(lines, event->type->printer, event);
	lines->nr_events++;
}

static void loss_print(struct lines *lines, const struct trace_loss *loss)
{
	GString *out = lines->style.out;

	append_text(out, "--- lost ");
	if (loss->count) {
		append_unsigned(out, loss->count);
		append_char(out, ' ');
	}
	g_string_append_printf(out, "%s%s of ", loss->whole_packets ? "packet" : "event",
			       loss->count == 1 ? "" : "s");
	append_escaped_text(out, loss->stream);
	if (loss->has_uid) {
		number_print(out, " (user ", loss->uid);
		append_char(out, ')');
	}
	if (loss->has_times) {
		append_text(out, " between here and ");
		time_print(lines, loss->end_ns);
	}
}

static void gap_print(struct lines *lines, const struct trace_loss *gap)
{
	GString *out = lines->style.out;
	AUTO_FREE char *detail = NULL;
	size_t size_bytes;
	FILE *memory = must(open_memstream(&detail, &size_bytes));

	text_print_message(memory, gap->detail);
	fclose(memory);
	append_text(out, "--- gap: events of ");
	append_escaped_text(out, gap->subject);
	append_text(out, " may be missing between here and ");
	if (gap->end_ns == LOSS_OPEN)
		append_text(out, "the end");
	else
		time_print(lines, gap->end_ns);
	g_string_append_printf(out, ". %s", (char *)must(detail));
}

static void loss_print_json(GString *out, const struct trace_loss *loss)
{
	g_string_append_printf(
		out, "{\"lost\":\"%s\",\"stream\":", loss->whole_packets ? "packets" : "events");
	append_json_text(out, loss->stream);
	if (loss->has_uid)
		number_print(out, ",\"uid\":", loss->uid);
	if (loss->count) {
		append_text(out, ",\"count\":");
		append_unsigned(out, loss->count);
	}
	if (loss->has_times) {
		number_print(out, ",\"time_ns\":", loss->begin_ns);
		number_print(out, ",\"end_ns\":", loss->end_ns);
	}
}

static void gap_print_json(GString *out, const struct trace_loss *gap)
{
	append_text(out, "{\"gap\":");
	append_json_text(out, gap->cause);
	append_text(out, ",\"subject\":");
	append_json_text(out, gap->subject);
	append_text(out, ",\"detail\":");
	append_json_text(out, gap->detail);
	number_print(out, ",\"time_ns\":", gap->begin_ns);
	if (gap->end_ns != LOSS_OPEN)
		number_print(out, ",\"end_ns\":", gap->end_ns);
}

void line_of_left_out(struct lines *lines, const struct trace_loss *time)
{
	GString *out = lines->style.out;

	if (lines->style.json) {
		number_print(out, "{\"left_out\":true,\"time_ns\":", time->begin_ns);
		if (time->end_ns != LOSS_OPEN)
			number_print(out, ",\"end_ns\":", time->end_ns);
		append_text(out, "}\n");
		return;
	}
	time_print(lines, time->begin_ns);
	append_text(out, " --- left out by --slower-than, between here and ");
	if (time->end_ns == LOSS_OPEN)
		append_text(out, "the end");
	else
		time_print(lines, time->end_ns);
	append_text(out, " ---\n");
}

void line_of_loss(struct lines *lines, const struct trace_loss *loss)
{
	GString *out = lines->style.out;

	if (lines->style.json) {
		(loss->cause ? gap_print_json : loss_print_json)(out, loss);
		append_text(out, "}\n");
		return;
	}
	paint(&lines->style, "1;31");
	if (loss->has_times) {
		time_print(lines, loss->begin_ns);
		append_char(out, ' ');
	}
	(loss->cause ? gap_print : loss_print)(lines, loss);
	append_text(out, " ---");
	paint(&lines->style, "");
	append_char(out, '\n');
}
