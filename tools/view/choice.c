// SPDX-License-Identifier: MIT
#include "tools/view/choice.h"

#include <err.h>
#include <string.h>

#include "tools/cli/streaming.h"
#include "tools/cli/text.h"
#include "tools/cli/value.h"
#include "tools/decode/find.h"

struct span_choice span_choice;
struct window window_choice;
static struct align_choice align_choice = { .wander_ppm = DEFAULT_WANDER_PPM };

/* Splits @value at its commas. The array ends with NULL, and is never freed. */
static char **words_parse(const char *value, guint least, guint most, const char *usage)
{
	char **words = g_strsplit(value, ",", 0);
	guint count = g_strv_length(words);

	if (count < least || count > most || g_strv_contains((const char *const *)words, ""))
		usage_error("%s, not \"%s\"", usage, value);
	return words;
}

static void pair_add(const char *value)
{
	char **words = words_parse(
		value, 2, 4,
		"--span needs two events and perhaps a field, as in app:sent,app:got,id");
	struct span_pair pair = { words[0], words[1], words[2],
				  words[2] && words[3] ? words[3] : words[2] };

	if (!span_choice.pairs)
		span_choice.pairs = g_array_new(false, false, sizeof(pair));
	for (guint i = 0; i < span_choice.pairs->len; i++) {
		const struct span_pair *old =
			&g_array_index(span_choice.pairs, struct span_pair, i);

		if (!strcmp(old->begin, pair.begin) && !strcmp(old->end, pair.end))
			usage_error("--span has %s,%s twice", pair.begin, pair.end);
	}
	g_array_append_val(span_choice.pairs, pair);
}

static struct window_edge time_parse(const char *flag, const char *text)
{
	struct window_edge time = { .given = true, .of_day = strchr(text, ':') };
	struct tm day = { 0 };
	const char *rest;

	if (!time.of_day) {
		/* Elsewhere a bare number is microseconds, which nobody would expect here. */
		if (!text[strspn(text, "0123456789.")])
			usage_error("%s needs a unit, as in %ss", flag, *text ? text : "2");
		if (!g_regex_match_simple("^\\d+(\\.\\d*)?(e[-+]?\\d+)?([num]?s|m|h)$", text,
					  G_REGEX_RAW, 0))
			usage_error("%s needs a time such as 1.5s or 14:03:07.25, not \"%s\"", flag,
				    text);
		time.ns = (int64_t)duration_parse(flag, text);
		return time;
	}
	rest = strptime(text, "%T", &day);
	if (rest && *rest == '.') {
		for (int64_t digit_ns = NS_PER_S / 10; *++rest >= '0' && *rest <= '9';
		     digit_ns /= 10)
			time.ns += (*rest - '0') * digit_ns;
	}
	if (!rest || *rest)
		usage_error("%s needs a time such as 1.5s or 14:03:07.25, not \"%s\"", flag, text);
	time.ns += (day.tm_hour * 3600 + day.tm_min * 60 + day.tm_sec) * (int64_t)NS_PER_S;
	return time;
}

static const char *folder_check(const char *flag, const char *path)
{
	if (!g_file_test(path, G_FILE_TEST_IS_DIR))
		usage_error("%s needs a folder, and \"%s\" is not one", flag, path);
	return path;
}

static double wander_parse(const char *value)
{
	char *end;
	double ppm = g_ascii_strtod(value, &end);

	if (!g_ascii_isdigit(*value) || (*end && strcmp(end, "ppm") != 0) || !(ppm > 0) ||
	    ppm > MAX_WANDER_PPM)
		usage_error(
			"--wander needs parts per million, more than 0 and at most %d, not \"%s\"",
			MAX_WANDER_PPM, value);
	return ppm;
}

void choice_align(const char *folder, const struct events *events)
{
	align_choice.pairs = span_choice.pairs;
	align_folder(folder, events, &align_choice);
}

void choice_align_aloud(const char *folder, const struct events *events)
{
	AUTO_JSON *rows = NULL, *notes = json_array();
	json_t *item;
	size_t i;

	choice_align(folder, events);
	rows = align_describe();
	align_note(notes);
	json_array_extend(rows, notes);
	json_array_foreach(rows, i, item) {
		AUTO_FREE char *text = wire_bytes(json_object_get(item, "text"));

		fprintf(stderr, "%s: ", program_invocation_short_name);
		text_print_message(stderr, text);
		fputc('\n', stderr);
	}
}

void choice_take_flag(int key, const char *value)
{
	char **words;

	switch (key) {
	case FLAG_SYSROOT:
		symbol_search.sysroot = folder_check("--sysroot", value);
		break;
	case FLAG_DEBUG_DIR:
		if (!symbol_search.debug_folders)
			symbol_search.debug_folders = g_ptr_array_new();
		g_ptr_array_add(symbol_search.debug_folders,
				(void *)folder_check("--debug-dir", value));
		break;
	case FLAG_BEGIN:
		window_choice.begin = time_parse("--begin", value);
		break;
	case FLAG_END:
		window_choice.end = time_parse("--end", value);
		break;
	case FLAG_NO_ALIGN:
		align_choice.is_off = true;
		break;
	case FLAG_WANDER:
		align_choice.wander_ppm = wander_parse(value);
		break;
	case FLAG_SPAN:
		pair_add(value);
		break;
	case FLAG_BY:
		span_choice.by = words_parse(value, 1, 1, "--by needs the name of one field")[0];
		break;
	case FLAG_NAMES:
		words = words_parse(
			value, 2, 3,
			"--names needs an event and its field, as in app:register,symbol");
		span_choice.naming_event = words[0];
		span_choice.naming_field = words[1];
		span_choice.naming_key = words[2];
		break;
	default:
		control_take_flag(key, value);
	}
}

void choice_check(void)
{
	const struct window_edge *begin = &window_choice.begin, *end = &window_choice.end;

	if (begin->given && end->given && !begin->of_day && !end->of_day && begin->ns > end->ns)
		usage_error("--begin is later than --end");
	if (span_choice.naming_event && !span_choice.by)
		usage_error("--names names the values of a field, which --by has to give");
}

/*
 * Returns the output folder of session @name, or of the current session, or NULL if there is none.
 */
static const char *session_folder(const char *name)
{
	AUTO_JSON *reply = NULL;

	control.session = name;
	reply = control_try(control_request("status", NULL));
	if (!reply && runs_as_lttng())
		control_fail();
	if (!reply)
		return NULL;
	if (json_is_object(json_object_get(json_object_get(reply, "status"), "relay"))) {
		say("the trace is in %s.\nRead it there, or follow a live one with babeltrace2 -i lttng-live.",
		    streaming_place_text(json_object_get(reply, "status")));
		exit(EXIT_FAILURE);
	}
	if (!*text_of(json_object_get(reply, "status"), "output"))
		errx(EXIT_FAILURE, "the session was made with --no-output, so it has no trace");
	if (json_flag(json_object_get(reply, "status"), "recording"))
		warnx("the session is recording, so its latest events may be missing");
	return text_of(json_object_get(reply, "status"), "output");
}

const char *choice_folder(const char *name)
{
	const char *folder = NULL;
	AUTO_FREE char *shown = NULL;
	struct error error;

	if (!name || runs_as_lttng() || access(name, F_OK))
		folder = session_folder(name);
	if (folder || name)
		return folder ? folder : name;
	folder = trace_newest(&error);
	if (!folder)
		errx(EXIT_FAILURE, "%s", error.text);
	shown = text_escape(folder);
	warnx("showing %s", shown);
	return folder;
}

const char *choice_folders(int argc, char **argv)
{
	static char **others;

	if (argc < 2)
		return choice_folder(argc ? argv[0] : NULL);
	for (int i = 0; i < argc; i++) {
		if (!g_file_test(argv[i], G_FILE_TEST_IS_DIR))
			usage_error("several operands must all be folders, and \"%s\" is not one",
				    argv[i]);
	}
	others = g_new0(char *, (size_t)argc);
	further_roots = memcpy(others, argv + 1, (size_t)(argc - 1) * sizeof(*argv));
	return argv[0];
}

void ids_add(json_t **ids, const char *flag, const char *value)
{
	AUTO_JSON *words = NULL;
	json_t *word;
	size_t i;

	names_add(&words, value);
	if (!*ids)
		*ids = json_array();
	json_array_foreach(words, i, word)
		json_array_append_new(
			*ids, json_integer((json_int_t)count_parse(flag, json_string_value(word))));
}

bool ids_have(const json_t *ids, int64_t id)
{
	for (size_t i = 0; i < json_array_size(ids); i++) {
		if (json_integer_value(json_array_get(ids, i)) == id)
			return true;
	}
	return false;
}
