// SPDX-License-Identifier: MIT
#include "daemon/kernel/format.h"

#include <ctype.h>
#include <pthread.h>
#include <string.h>
#include <sys/stat.h>
#include <traceevent/event-parse.h>

#include "daemon/kernel/probe.h"
#include "daemon/base/control-lock.h"
#include "daemon/base/tracefs.h"

/* libtraceevent keeps the text that it is parsing in static variables. */
static pthread_mutex_t parser_lock = PTHREAD_MUTEX_INITIALIZER;

/* What tracefs would say of WEFT_FAULT_EVENT and struct weft_fault_record. */
static const char fault_format[] = "name: fault\nID: 0\nformat:\n"
				   "\tfield:u16 common_type;\toffset:0;\tsize:2;\n\n"
				   "\tfield:u64 address;\toffset:8;\tsize:8;\n"
				   "\tfield:u64 ip;\toffset:16;\tsize:8;\n\n"
				   "print fmt: \"\"\n";

static char *event_file_read(const char *origin, const char *file)
{
	int system_length = (int)strcspn(origin, ":");

	return tracefs_read("events/%.*s/%s/%s", system_length, origin, origin + system_length + 1,
			    file);
}

/* Returns 0 if there is no such event. */
static uint64_t event_inode(const char *origin)
{
	MAY_WAIT;
	AUTO_FREE char *path = format_text("events/%s", origin);
	struct stat folder;

	*strchr(path, ':') = '/';
	return fstatat(tracefs_root(), path, &folder, 0) ? 0 : folder.st_ino;
}

static bool is_in(const struct kernel_format *format, const char *system)
{
	return !strncmp(format->origin, system, strlen(system));
}

static bool ends_with(const char *text, const char *end)
{
	return strlen(text) >= strlen(end) && !strcmp(text + strlen(text) - strlen(end), end);
}

/* What the kernel calls a pid is a thread's id, which readers know as a tid. */
static char *field_name(const struct kernel_format *format, const char *name)
{
	char *copy;

	if (!strcmp(name, "__probe_ip") || !strcmp(name, "__probe_func"))
		name = "ip";
	else if (!strcmp(name, "__probe_ret_ip"))
		name = "parent_ip";
	copy = must(strdup(name));
	if (is_in(format, "sched:") && (!strcmp(name, "pid") || ends_with(name, "_pid")))
		copy[strlen(copy) - strlen("pid")] = 't';
	return copy;
}

/* Finds where the event's own format prints the field by @type: as a symbol, or as flags. */
/* NOLINTNEXTLINE(misc-no-recursion) */
static const struct tep_print_arg *printing_find(const struct tep_print_arg *arg, const char *name,
						 enum tep_print_arg_type type)
{
	const struct tep_print_arg *found = NULL, *value;

	for (; arg && !found; arg = arg->next) {
		if (arg->type == TEP_PRINT_OP) {
			found = printing_find(arg->op.left, name, type);
			found = found ? found : printing_find(arg->op.right, name, type);
		} else if (arg->type == type) {
			value = type == TEP_PRINT_SYMBOL ? arg->symbol.field : arg->flags.field;
			while (value && value->type == TEP_PRINT_TYPE)
				value = value->typecast.item;
			if (value && value->type == TEP_PRINT_FIELD &&
			    !strcmp(value->field.name, name))
				found = arg;
		}
	}
	return found;
}

/* Some kernels leave the name of a constant in place of its value. Such a label is skipped. */
static void labels_take(struct field *field, const struct tep_print_arg *printing)
{
	for (const struct tep_print_flag_sym *symbol = printing ? printing->symbol.symbols : NULL;
	     symbol; symbol = symbol->next) {
		char *end = NULL;
		uint64_t value = symbol->value ? strtoull(symbol->value, &end, 0) : 0;

		if (!end || end == symbol->value || end[strspn(end, "ULul")] || !symbol->str)
			continue;
		field->labels = must(
			reallocarray(field->labels, field->nr_labels + 1, sizeof(*field->labels)));
		field->labels[field->nr_labels++] =
			(struct label){ must(strdup(symbol->str)), value, value };
		field->enum_name = field->name;
	}
}

static bool is_address(const struct tep_format_field *from)
{
	static const char endings[][12] = { "addr", "address", "_ip", "call_site", "func" };
	bool found = from->flags & TEP_FIELD_IS_POINTER || !strcmp(from->name, "ip");

	for (size_t i = 0; i < ARRAY_SIZE(endings); i++)
		found |= ends_with(from->name, endings[i]);
	return found;
}

/* Whether the field is one that a rule has named among a function's arguments. */
static bool is_argument(const struct kernel_format *format, const struct tep_format_field *from)
{
	return is_in(format, PROBE_SYSTEM_PREFIX) && ends_with(format->origin, ":entry") &&
	       strcmp(from->name, "__probe_ip") != 0;
}

static bool is_printed_in_hex(const struct tep_format_field *from)
{
	AUTO_FREE char *printed = format_text(" %s=0x", from->name);

	return from->event->print_fmt.format && strstr(from->event->print_fmt.format, printed);
}

static void step_add(struct kernel_format *format, enum weft_repack_kind kind, int offset)
{
	struct weft_repack *plan = &format->tap.plan;

	plan->steps[plan->nr_steps++] = (struct weft_repack_step){ kind, (uint16_t)offset };
}

static void scalar_describe(struct kernel_format *format, struct field *field,
			    const struct tep_format_field *from)
{
	const struct tep_print_arg *args = from->event->print_fmt.args;

	if (is_argument(format, from) ?
		    is_printed_in_hex(from) :
		    is_address(from) || printing_find(args, from->name, TEP_PRINT_FLAGS))
		field->flags = field->type == WEFT_TYPE_UNSIGNED ? WEFT_FIELD_HEX : 0;
	if (is_in(format, "sched:") && ends_with(from->name, "prio") && from->size == 4)
		step_add(format, WEFT_REPACK_PRIORITY, from->offset);
	if (!strcmp(from->name, "__probe_ip") || !strcmp(from->name, "__probe_ret_ip")) {
		format->tap.ip_offset = (uint32_t)from->offset;
		format->tap.flags |= WEFT_TAP_PROBE;
	}
	/*
	 * Readers expect plain integers in scheduler and interrupt events, so those get no labels.
	 */
	if (!is_in(format, "sched:") && !is_in(format, "irq:"))
		labels_take(field, printing_find(args, from->name, TEP_PRINT_SYMBOL));
}

static void field_describe(struct kernel_format *format, struct field *field,
			   const struct tep_format_field *from)
{
	bool many = from->flags & (TEP_FIELD_IS_ARRAY | TEP_FIELD_IS_DYNAMIC);
	bool text = many && strstr(from->type, "char") && !strstr(from->type, "unsigned") &&
		    !strchr(from->type, '*');
	unsigned int size = text ? 1 : many ? from->elementsize : (unsigned int)from->size;
	bool dynamic = from->flags & TEP_FIELD_IS_DYNAMIC || !from->size;

	/*
	 * A structure is recorded as bytes. So is a sequence whose element size the parser could
	 * only guess.
	 */
	bool opaque = !IS_POWER_OF_2(size) || size > 8 || (!dynamic && from->size % (int)size) ||
		      (dynamic && (!from->size || strstr(from->type, "struct") ||
				   strstr(from->type, "_t[") || ends_with(from->type, "_t")));

	*field = (struct field)UNSIGNED_FIELD(field_name(format, from->name), opaque ? 1 : size);
	field->flags = text					  ? WEFT_FIELD_TEXT :
		       field->size_bytes == 1 && (many || opaque) ? WEFT_FIELD_HEX :
								    0;
	if (from->flags & TEP_FIELD_IS_SIGNED && !field->flags)
		field->type = WEFT_TYPE_SIGNED;

	if (dynamic) {
		field->shape = text ? WEFT_SHAPE_STRING : WEFT_SHAPE_SEQUENCE;
		step_add(format,
			 !from->size			     ? WEFT_REPACK_REST :
			 from->flags & TEP_FIELD_IS_RELATIVE ? WEFT_REPACK_REL_LOC :
							       WEFT_REPACK_DATA_LOC,
			 from->offset);
	} else if (is_in(format, "block:") && !strcmp(from->name, "rwbs") && from->size >= 4) {
		field->size_bytes = 4;
		field->flags = 0;
		step_add(format, WEFT_REPACK_RWBS, from->offset);
	} else if (many || opaque) {
		field->shape = WEFT_SHAPE_ARRAY;
		field->flags |= FIELD_INLINE;
		field->length = (unsigned int)from->size / field->size_bytes;
	} else {
		scalar_describe(format, field, from);
	}
}

static void padding_add(struct description *event, unsigned int size_bytes)
{
	if (!size_bytes)
		return;
	event->fields[event->nr_fields] = (struct field)PADDING_FIELD(size_bytes);
	event->fields[event->nr_fields++].name = must(strdup(""));
}

/*
 * If an event has more fields than a description or a plan can hold, the last fields are dropped.
 */
static void fields_describe(struct kernel_format *format, const struct tep_format_field *from)
{
	struct description *event =
		zeros_alloc(sizeof(*event) + WEFT_MAX_FIELDS * sizeof(*event->fields));
	struct weft_repack *plan = &format->tap.plan;
	unsigned int described = from ? (unsigned int)from->offset : 0;

	plan->start = plan->end = (uint16_t)described;
	for (; from && event->nr_fields + 3 <= WEFT_MAX_FIELDS &&
	       plan->nr_steps < WEFT_MAX_REPACK_STEPS;
	     from = from->next) {
		if (from->offset < plan->end || from->size < 0 ||
		    from->offset + from->size > UINT16_MAX)
			continue;
		padding_add(event, (unsigned int)from->offset - described);
		field_describe(format, &event->fields[event->nr_fields], from);
		described = (unsigned int)from->offset +
			    field_scalar_bytes(&event->fields[event->nr_fields++]);
		plan->end = (uint16_t)(from->offset + from->size);
	}
	padding_add(event, plan->end - described);
	format->description =
		must(realloc(event, sizeof(*event) + event->nr_fields * sizeof(*event->fields)));
}

struct kernel_format *kernel_format_load(const char *origin, const char *name)
{
	uint64_t inode = event_inode(origin);
	AUTO_FREE char *text = event_file_read(origin, "format");
	struct tep_handle *parser = must(tep_alloc());
	struct kernel_format *format = NULL;
	struct tep_event *event = NULL;

	if (!text && !inode && !strcmp(origin, FAULT_ORIGIN))
		text = must(strdup(fault_format));
	tep_set_loglevel(TEP_LOG_NONE);
	tep_set_long_size(parser, (int)kernel_long_bytes());
	/*
	 * The result is ignored. The parser fails on a print format that it cannot follow, but the
	 * fields are still good.
	 */
	pthread_mutex_lock(&parser_lock);
	if (text)
		tep_parse_format(parser, &event, text, strlen(text), "any");
	pthread_mutex_unlock(&parser_lock);
	if (event && event->id <= UINT16_MAX) {
		format = NEW(struct kernel_format);
		format->origin = must(strdup(origin));
		format->inode = inode;
		format->tap.event = (uint32_t)event->id;
		format->tap.record_id = WEFT_KERNEL_TAPS + format->tap.event;
		snprintf(format->tap.origin, sizeof(format->tap.origin), "%s", origin);
		format->is_of_hardware = is_in(format, "block:block_rq_") ||
					 is_in(format, "power:cpu_frequency") ||
					 is_in(format, "thermal:") || is_in(format, "hw_pressure:");
		/* To insert a request, and to issue it, are acts of a process. */
		if (is_in(format, "sched:") || is_in(format, "irq:") ||
		    (format->is_of_hardware && !is_in(format, "block:block_rq_i")))
			format->tap.flags = WEFT_TAP_UNTRACKED;
		else if (is_in(format, PROBE_SYSTEM_PREFIX))
			format->tap.flags = WEFT_TAP_OWN;
		else if (event->id == WEFT_FAULT_EVENT)
			format->tap.flags = WEFT_TAP_FAULTS;
		fields_describe(format, event->format.fields);
		format->description->name = must(strdup(name));
	}
	tep_free(parser);
	return format;
}

void kernel_format_free(struct kernel_format *format)
{
	struct description *event = format ? format->description : NULL;

	if (!format)
		return;
	for (struct field *field = event->fields; field < event->fields + event->nr_fields;
	     field++) {
		for (unsigned int i = 0; i < field->nr_labels; i++)
			free((void *)field->labels[i].text);
		free((void *)field->name);
	}
	free((void *)event->name);
	description_free(event);
	free(format->origin);
	free(format);
}

bool kernel_format_is_current(const struct kernel_format *format)
{
	return event_inode(format->origin) == format->inode;
}

unsigned int kernel_format_offset(const struct kernel_format *format, const char *name)
{
	unsigned int offset = format->tap.plan.start;

	for (unsigned int i = 0; i < format->description->nr_fields; i++) {
		if (!strcmp(format->description->fields[i].name, name))
			return offset;
		offset += field_scalar_bytes(&format->description->fields[i]);
	}
	return 0;
}
