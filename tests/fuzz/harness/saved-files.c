// SPDX-License-Identifier: MIT
/* A saved file reads as it was written, also after an editor; a fault comes with its line. */
#include "tests/fuzz/fuzz.h"
#include "tools/commands/saved-file.h"

static char *path;

void harness_init(void)
{
	path = format_text("%s/s.weft", scratch_folder());
}

static json_t *value_choose(void)
{
	AUTO_FREE char *text = choose_text(12);

	switch (choose(4)) {
	case 0:
		return json_boolean(choose(2));
	case 1:
		return json_integer((json_int_t)choose_number());
	case 2:
		return wire_text(text);
	default:
		return json_pack("[o]", wire_text(text));
	}
}

static json_t *requests_choose(void)
{
	static const char *const keys[] = { "verb", "session", "names", "filter", "level" };
	json_t *requests = json_array();

	for (uint32_t count = choose(6); count; count--) {
		json_t *request = json_object();

		for (uint32_t members = choose(4); members; members--) {
			const char *key = CHOOSE(keys);

			json_object_set_new(request, key, value_choose());
		}
		json_array_append_new(requests, request);
	}
	return requests;
}

/* Returns the requests, or NULL. Each place, and any fault's, must be a line of the file. */
static json_t *parse(const char *text, size_t size_bytes, json_t *lines)
{
	AUTO_JSON *requests = json_array(), *places = json_array();
	unsigned long nr_lines = 1, last = 0;
	FILE *file = must(fopen(path, "we"));
	struct error error;
	json_t *place;
	int failed;
	size_t i;

	fwrite(text, 1, size_bytes, file);
	fclose(file);
	for (i = 0; i < size_bytes; i++)
		nr_lines += text[i] == '\n';
	failed = saved_file_read(path, requests, places, &error);
	REQUIRE(json_array_size(places) == json_array_size(requests), "%s", path);
	if (failed)
		json_array_append_new(places, wire_text(error.text));
	json_array_foreach(places, i, place) {
		const char *said = json_string_value(place);
		unsigned long line = strtoul(said + strlen(path) + 1, NULL, 10);

		REQUIRE(!strncmp(said, path, strlen(path)) && line && line >= last &&
				line <= nr_lines,
			"%s", said);
		json_array_append_new(lines, json_integer((json_int_t)line));
		last = line;
	}
	return failed ? NULL : json_incref(requests);
}

/* Returns the file's text, which the caller frees. */
static char *round_trip(const json_t *requests)
{
	AUTO_JSON *found = NULL;
	size_t capacity = 0;
	struct error error;
	char *text = NULL;
	FILE *file;

	REQUIRE(!saved_file_write(path, requests, true, &error), "%s", error.text);
	file = must(fopen(path, "re"));
	REQUIRE(getdelim(&text, &capacity, '\0', file) > 0, "%m");
	fclose(file);
	found = parse(text, strlen(text), NULL);
	REQUIRE(json_equal(requests, found), "%s", text);
	return text;
}

/* Adds what changes no meaning, and to @lines the new number of each request's line. */
static struct bytes edit(const char *text, json_t *lines)
{
	static const char *const asides[] = { "\n", " \t\r\n", "# {\"end\": true}\n",
					      " #\xff\r\n" };
	static const char *const ends[] = { "\n", "\r\n", " \n" };
	struct bytes edited;
	FILE *out = must(open_memstream(&edited.data, &edited.size_bytes));
	int number = 1;

	fputs(choose(2) ? "\xef\xbb\xbf" : "", out);
	for (const char *line = text, *end; (end = strchr(line, '\n')); line = end + 1, number++) {
		for (; one_in(4); number++)
			fputs(CHOOSE(asides), out);
		fprintf(out, "%*s%.*s", (int)choose(3), "", (int)(end - line), line);
		fputs(end[1] || choose(2) ? CHOOSE(ends) : "", out);
		if (line != text && end[1])
			json_array_append_new(lines, json_integer(number));
	}
	fclose(out);
	return edited;
}

void harness_run(void)
{
	static const char *const words[] = {
		"\n",
		"#",
		"\"",
		"{",
		"[",
		"<",
		"\\u0000",
		"\n{\"end\": true}\n",
		"\n{\"weft_session\": 1}\n",
		"\n{\"weft_session\": 2}\n",
	};
	AUTO_JSON *requests = requests_choose(), *lines = json_array(), *said = json_array();
	AUTO_FREE char *text = round_trip(requests);
	struct bytes edited = edit(text, lines);
	size_t cut_bytes = choose((uint32_t)strlen(text) - 1);
	json_t *found = parse(edited.data, edited.size_bytes, said);

	REQUIRE(json_equal(requests, found) && json_equal(lines, said), "%s", edited.data);
	json_decref(found);
	REQUIRE(!parse(text, cut_bytes, NULL), "cut to %zu bytes: %s", cut_bytes, text);

	damage(&edited, words, ARRAY_SIZE(words));
	found = parse(edited.data, edited.size_bytes, NULL);
	REACHED(!found, "damaged, and refused");
	REACHED(found && !json_equal(requests, found), "damaged into other requests");
	if (found)
		free(round_trip(found));
	json_decref(found);
	free(edited.data);
}
