// SPDX-License-Identifier: MIT
#include "tools/view/print.h"

#include <err.h>
#include <inttypes.h>
#include <string.h>

#include "lib/shared/rules.h"
#include "tools/cli/text.h"
#include "tools/read/field.h"
#include "tools/read/threads.h"

struct view {
	struct view_options options;
	struct events events;
	struct threads threads;
	struct maps maps;
	GHashTable *wanted_names; /* for each interned name, whether a glob matches it */
	bool has_window;
	int64_t begin_ns, end_ns;
	bool is_over;

	uint64_t nr_events;
	int64_t previous_ns;
	/* Columns are as wide as their widest value so far, since the trace is read only once. */
	size_t cpu_width;
	size_t task_width;
	/* localtime_r() costs as much as the rest of a line, so it is called once a second. */
	time_t second;
	char second_text[16];
	int write_errno;
};

enum task_field {
	TASK_NAME,
	TASK_PID,
	TASK_TID,
	NR_TASK_FIELDS
};

static void time_print(struct view *view, int64_t time_ns)
{
	const int64_t ns_per_s = NS_PER_S;
	int64_t fraction_ns = (time_ns % ns_per_s + ns_per_s) % ns_per_s;
	time_t second = (time_t)(time_ns / ns_per_s - (time_ns % ns_per_s < 0));

	if (!*view->second_text || second != view->second) {
		struct tm local = { 0 };

		localtime_r(&second, &local);
		strftime(view->second_text, sizeof(view->second_text), "%T", &local);
		view->second = second;
	}
	printf("%s.%09" PRId64, view->second_text, fraction_ns);
}

static void times_print(struct view *view, int64_t time_ns)
{
	unsigned long long delta_ns =
		view->nr_events ? (uint64_t)time_ns - (uint64_t)view->previous_ns : 0;

	time_print(view, time_ns);
	printf(" +%llu.%09llu  ", delta_ns / NS_PER_S, delta_ns % NS_PER_S);
	view->previous_ns = time_ns;
}

static void column_end(size_t *width, size_t used)
{
	if (used > *width)
		*width = used;
	if (*width)
		printf("%*s", (int)(*width - used) + 2, "");
}

static size_t number_print(const char *prefix, int64_t number)
{
	int length = printf("%s%" PRId64, prefix, number);

	return length < 0 ? 0 : (size_t)length;
}

/* Finds the id that the program saw, or the kernel's id if the trace has only that. */
static const bt_field *id_find(const bt_field *context, const char *virtual_name, int64_t *id)
{
	const bt_field *field = trace_member(context, virtual_name);

	if (!field)
		field = trace_member(context, virtual_name + strlen("v"));
	return trace_integer(field, id) ? field : NULL;
}

/* Prints "name pid/tid", or what the context has of that, and notes the fields that it used. */
static size_t task_print(const bt_field *context, const bt_field *used[NR_TASK_FIELDS])
{
	const bt_field *name = trace_member(context, "procname");
	int64_t pid = 0, tid = 0;
	size_t width = 0;

	if (name && bt_field_get_class_type(name) == BT_FIELD_CLASS_TYPE_STRING) {
		used[TASK_NAME] = name;
		width = text_print(stdout, bt_field_string_get_value(name));
	}
	used[TASK_PID] = id_find(context, "vpid", &pid);
	used[TASK_TID] = id_find(context, "vtid", &tid);
	if (used[TASK_PID])
		width += number_print(width ? " " : "", pid);
	if (used[TASK_TID])
		width += number_print(width && !used[TASK_PID] ? " /" : "/", tid);
	return width;
}

static void paint(const struct view *view, const char *code)
{
	if (view->options.colour)
		printf("\033[%sm", code);
}

static const bt_field *specific_context(const struct event *event)
{
	return bt_event_borrow_specific_context_field_const(
		bt_message_event_borrow_event_const(event->message));
}

static void event_print(struct view *view, const struct event *event,
			const struct field_style *style)
{
	const bt_field *used[NR_TASK_FIELDS] = { NULL };

	paint(view, "2");
	if (event->has_time)
		times_print(view, event->time_ns);
	column_end(&view->cpu_width, event->cpu < 0 ? 0 : number_print("cpu", event->cpu));
	paint(view, "");
	column_end(&view->task_width, task_print(event->context, used));
	paint(view, event->type->kernel ? "1;35" : "1;32");
	text_print(stdout, event->type->name);
	paint(view, "");
	members_print(style, event->payload, " ", NULL, 0);
	if (members_print(style, event->context, " [", used, ARRAY_SIZE(used)))
		putchar(']');
	if (members_print(style, specific_context(event), " [", NULL, 0))
		putchar(']');
	putchar('\n');
}

static void event_print_json(const struct event *event, struct field_style *style)
{
	AUTO_JSON *symbols = style->symbols = json_object();
	bool has_context;

	fputs("{\"event\":", stdout);
	json_text_print(stdout, event->type->name);
	if (event->has_time)
		printf(",\"time_ns\":%" PRId64, event->time_ns);
	if (event->cpu >= 0)
		printf(",\"cpu\":%d", event->cpu);
	fputs(",\"fields\":{", stdout);
	members_print(style, event->payload, "", NULL, 0);
	fputs("},\"context\":{", stdout);
	has_context = members_print(style, event->context, "", NULL, 0);
	members_print(style, specific_context(event), has_context ? "," : "", NULL, 0);
	putchar('}');
	if (json_object_size(symbols)) {
		fputs(",\"symbols\":", stdout);
		json_dumpf(symbols, stdout, JSON_COMPACT | JSON_ENSURE_ASCII);
	}
	puts("}");
}

static void loss_print(struct view *view, const struct trace_loss *loss)
{
	paint(view, "1;31");
	if (loss->has_times) {
		time_print(view, loss->begin_ns);
		putchar(' ');
	}
	fputs("--- lost ", stdout);
	if (loss->count)
		printf("%" PRIu64 " ", loss->count);
	printf("%s%s of ", loss->whole_packets ? "packet" : "event", loss->count == 1 ? "" : "s");
	text_print(stdout, loss->stream);
	if (loss->has_uid)
		printf(" (user %" PRId64 ")", loss->uid);
	if (loss->has_times) {
		fputs(" between here and ", stdout);
		time_print(view, loss->end_ns);
	}
	fputs(" ---", stdout);
	paint(view, "");
	putchar('\n');
}

static void loss_print_json(const struct trace_loss *loss)
{
	printf("{\"lost\":\"%s\",\"stream\":", loss->whole_packets ? "packets" : "events");
	json_text_print(stdout, loss->stream);
	if (loss->has_uid)
		printf(",\"uid\":%" PRId64, loss->uid);
	if (loss->count)
		printf(",\"count\":%" PRIu64, loss->count);
	if (loss->has_times)
		printf(",\"time_ns\":%" PRId64 ",\"end_ns\":%" PRId64, loss->begin_ns,
		       loss->end_ns);
	puts("}");
}

static void gap_print(struct view *view, const struct trace_loss *gap)
{
	paint(view, "1;31");
	time_print(view, gap->begin_ns);
	fputs(" --- gap: events of ", stdout);
	text_print(stdout, gap->subject);
	fputs(" may be missing between here and ", stdout);
	if (gap->end_ns == LOSS_OPEN)
		fputs("the end", stdout);
	else
		time_print(view, gap->end_ns);
	fputs(". ", stdout);
	text_print_message(stdout, gap->detail);
	fputs(" ---", stdout);
	paint(view, "");
	putchar('\n');
}

static void gap_print_json(const struct trace_loss *gap)
{
	fputs("{\"gap\":", stdout);
	json_text_print(stdout, gap->cause);
	fputs(",\"subject\":", stdout);
	json_text_print(stdout, gap->subject);
	fputs(",\"detail\":", stdout);
	json_text_print(stdout, gap->detail);
	printf(",\"time_ns\":%" PRId64, gap->begin_ns);
	if (gap->end_ns != LOSS_OPEN)
		printf(",\"end_ns\":%" PRId64, gap->end_ns);
	puts("}");
}

/*
 * Converts @time to the trace's clock. A time of day is taken on the day of the first event, or on
 * the next day if it would lie more than 12 hours before that event.
 */
static int64_t time_resolve(const struct view_time *time, int64_t first_ns, int64_t otherwise_ns)
{
	const int64_t ns_per_s = NS_PER_S;
	time_t first = (time_t)(first_ns / ns_per_s), second;
	struct tm local = { 0 };

	if (!time->given)
		return otherwise_ns;
	if (!time->of_day)
		return first_ns + time->ns;
	localtime_r(&first, &local);
	local = (struct tm){ .tm_year = local.tm_year,
			     .tm_mon = local.tm_mon,
			     .tm_mday = local.tm_mday,
			     .tm_hour = (int)(time->ns / ns_per_s / 3600),
			     .tm_sec = (int)(time->ns / ns_per_s % 3600),
			     .tm_isdst = -1 };
	second = mktime(&local);
	if (second < first - 12 * 3600)
		second += 24 * 3600;
	return second * ns_per_s + time->ns % ns_per_s;
}

static bool name_is_wanted(struct view *view, const char *name)
{
	void *wanted = NULL;
	json_t *glob;
	size_t i;

	if (g_hash_table_lookup_extended(view->wanted_names, name, NULL, &wanted))
		return wanted;
	json_array_foreach(view->options.events, i, glob) {
		AUTO_FREE char *text = wire_bytes(glob);

		if (weft_glob_matches(text, strlen(text), name, strlen(name)))
			wanted = view;
	}
	g_hash_table_insert(view->wanted_names, (void *)name, wanted);
	return wanted;
}

static bool ids_have(const json_t *ids, int64_t id)
{
	for (size_t i = 0; i < json_array_size(ids); i++) {
		if (json_integer_value(json_array_get(ids, i)) == id)
			return true;
	}
	return false;
}

static bool thread_is_wanted(const struct view *view, const struct thread *thread)
{
	return thread && ((thread->pid && ids_have(view->options.pids, thread->pid)) ||
			  ids_have(view->options.tids, thread->tid));
}

/* An event belongs to the thread that fired it, and to one that it wakes or switches to. */
static bool task_is_wanted(struct view *view, const struct event *event)
{
	enum meaning meaning = event->type->meaning;
	int other = meaning == MEANING_SWITCH				   ? NEXT_TID :
		    meaning == MEANING_WAKING || meaning == MEANING_WAKEUP ? WOKEN_TID :
									     -1;

	return thread_is_wanted(view, threads_take(&view->threads, event)) ||
	       ids_have(view->options.pids,
			field_integer(event_context(event, CONTEXT_VPID), -1)) ||
	       ids_have(view->options.tids,
			field_integer(event_context(event, CONTEXT_VTID), -1)) ||
	       (other >= 0 &&
		thread_is_wanted(view,
				 threads_get(&view->threads, event_integer(event, other), NULL)));
}

static bool event_is_wanted(struct view *view, const struct event *event)
{
	const struct view_options *options = &view->options;

	if (!view->has_window) {
		view->begin_ns = time_resolve(&options->begin, event->time_ns, INT64_MIN);
		view->end_ns = time_resolve(&options->end, event->time_ns, INT64_MAX);
		view->has_window = true;
	}
	view->is_over = event->time_ns > view->end_ns;
	/* Test this first, because task_is_wanted() must see every event to follow the threads. */
	if ((options->pids || options->tids) && !task_is_wanted(view, event))
		return false;
	return !view->is_over && event->time_ns >= view->begin_ns &&
	       (!options->events || name_is_wanted(view, event->type->name));
}

static bool view_goes_on(struct view *view)
{
	if (ferror(stdout)) {
		view->write_errno = errno;
		view->is_over = true;
	}
	return !view->is_over;
}

static bool event_take(const struct event *event, void *data)
{
	struct view *view = data;
	struct field_style style = {
		stdout, view->options.json, view->options.colour, NULL, 0, NULL
	};

	if (meaning_is_dump(event->type->meaning)) {
		maps_take(&view->maps, event);
	} else if (!event->type->kernel && !view->options.no_symbols) {
		style.maps = &view->maps;
		style.process = event_process(event);
	}
	if (!event_is_wanted(view, event))
		return !view->is_over;
	if (style.json)
		event_print_json(event, &style);
	else
		event_print(view, event, &style);
	view->nr_events++;
	return view_goes_on(view);
}

/* A lost event might have matched any selection, so only --begin and --end can hide a loss. */
static bool loss_take(const struct trace_loss *loss, bool kernel, void *data)
{
	struct view *view = data;

	if (kernel)
		threads_forget_running(&view->threads);
	if (view->has_window && loss->has_times &&
	    (loss->end_ns < view->begin_ns || loss->begin_ns > view->end_ns))
		return true;
	if (view->options.json)
		(loss->cause ? gap_print_json : loss_print_json)(loss);
	else
		(loss->cause ? gap_print : loss_print)(view, loss);
	return view_goes_on(view);
}

struct view *view_new(const struct view_options *options)
{
	struct view *view = NEW(struct view);

	tzset();
	view->options = *options;
	view->events = (struct events){ .take = event_take,
					.take_loss = loss_take,
					.data = view,
					.show_progress = options->show_progress };
	threads_init(&view->threads, &view->events, sizeof(struct thread));
	view->wanted_names = g_hash_table_new(NULL, NULL);
	return view;
}

int view_print(struct view *view, const char *folder, struct error *error)
{
	return events_read(&view->events, folder, error);
}

bool view_is_over(const struct view *view)
{
	return view->is_over;
}

void view_finish(struct view *view, const char *folder)
{
	AUTO_FREE char *shown = text_escape(folder);
	struct error error;

	if (!view->events.count && view->events.nr_losses)
		warnx("the trace in \"%s\" has no events, only the marks of missing ones.", shown);
	else if (!view->events.count && events_fail_empty(folder, &error))
		warnx("%s", error.text);
	else if (!view->nr_events)
		warnx("the flags select none of the events in \"%s\".\n"
		      "      \"weft report\" lists their names, and how long the trace is.",
		      shown);
	errno = view->write_errno;
}
