// SPDX-License-Identifier: MIT
#include "tools/commands/saved-file.h"

#include <fcntl.h>
#include <libgen.h>
#include <string.h>
#include <sys/stat.h>

#include "daemon/base/tree.h"

#define VERSION_KEY "weft_session"
#define END_KEY "end"
#define FORMAT_VERSION 2 /* 1 had no triggers and no persistent sessions */
#define MAX_FILE_BYTES MAX_REQUEST_BYTES
#define FRAME_BYTES 64 /* room for the version line and the end line */

static int lines_write(int fd, const json_t *requests)
{
	FILE *file = must(fdopen(fd, "w"));
	json_t *request;
	size_t i;

	fprintf(file, "{\"" VERSION_KEY "\": %d}\n", FORMAT_VERSION);
	json_array_foreach(requests, i, request) {
		json_dumpf(request, file, 0);
		fputc('\n', file);
	}
	fputs("{\"" END_KEY "\": true}\n", file);
	return (fflush(file) || ferror(file) || fsync(fd)) | fclose(file);
}

int saved_file_write(const char *path, const json_t *requests, bool replace, struct error *error)
{
	AUTO_FREE char *draft = format_text("%s.XXXXXX", path);
	AUTO_FREE char *folder = must(strdup(path));
	size_t size_bytes = json_dumpb(requests, NULL, 0, 0) + FRAME_BYTES;
	int fd;

	if (size_bytes > MAX_FILE_BYTES)
		return fail(
			error,
			"%s would have %s, and could not be loaded past the limit of %s.\nUse fewer rules, or shorter filters.",
			path, SIZE_TEXT(size_bytes), SIZE_TEXT(MAX_FILE_BYTES));
	if (!replace && !access(path, F_OK))
		return fail(error, "%s exists.\nReplace it with --force.", path);
	fd = mkostemp(draft, O_CLOEXEC);
	if (fd >= 0 && !lines_write(fd, requests) && !rename(draft, path)) {
		errno = -folder_sync_upwards(AT_FDCWD, dirname(folder));
		if (!errno)
			return 0;
	}
	fail(error, "cannot write %s: %s.", path, strerror(errno));
	if (fd >= 0)
		unlink(draft);
	return -1;
}

static int version_check(const json_t *object, const char *place, struct error *error)
{
	const json_t *version = json_object_get(object, VERSION_KEY);

	if (!json_is_integer(version))
		return fail(error, "%s: a saved session starts with {\"" VERSION_KEY "\": %d}.",
			    place, FORMAT_VERSION);
	if (json_integer_value(version) < 1 || json_integer_value(version) > FORMAT_VERSION)
		return fail(error,
			    "%s: the format has version %" JSON_INTEGER_FORMAT
			    ", and this release reads versions 1 to %d.",
			    place, json_integer_value(version), FORMAT_VERSION);
	return 0;
}

static json_t *line_parse(const char *line, size_t length, const char *place, struct error *error)
{
	json_error_t cause;
	json_t *object = json_loadb(line, length, JSON_REJECT_DUPLICATES, &cause);

	if (json_is_object(object))
		return object;
	if (memchr(line, '\0', length))
		fail(error, "%s: the line has NUL bytes, as UTF-16 has.\nSave the file as UTF-8.",
		     place);
	else if (*line == '<')
		fail(error,
		     "%s: this is XML, as LTTng saves, and Weft does not read it.\nMake the session with commands, and save it again.",
		     place);
	else
		fail(error, "%s: each line is one JSON object: %s.", place,
		     object ? "this is a list" : cause.text);
	json_decref(object);
	return NULL;
}

/* A trigger's request has a member of the same name. */
static bool is_end_mark(const json_t *object)
{
	return json_object_get(object, END_KEY) && !json_object_get(object, "verb");
}

static int lines_read(FILE *file, const char *path, json_t *requests, json_t *places,
		      struct error *error)
{
	static const char byte_order_mark[] = "\xef\xbb\xbf";
	bool begun = false, ended = false;
	AUTO_FREE char *buffer = NULL;
	unsigned int number = 0;
	size_t capacity = 0;
	ssize_t length;

	while ((length = getline(&buffer, &capacity, file)) > 0) {
		AUTO_FREE char *place = format_text("%s:%u", path, ++number);
		char *line = buffer + (strncmp(buffer, byte_order_mark, 3) ? 0 : 3);
		AUTO_JSON *object = NULL;

		line += strspn(line, " \t\r\n");
		if (line == buffer + length || *line == '#')
			continue;
		object = line_parse(line, (size_t)(buffer + length - line), place, error);
		if (!object || ((!begun || ended) && version_check(object, place, error)))
			return -1;
		if (begun && !ended && !is_end_mark(object)) {
			json_array_append(requests, object);
			json_array_append_new(places, wire_text(place));
		}
		begun = true;
		ended = is_end_mark(object);
	}
	if (!ended)
		return fail(error, "%s:%u: the file %s.", path, number ? number : 1,
			    begun ? "is cut short: its last line should be {\"" END_KEY
				    "\": true}" :
				    "is empty");
	return 0;
}

int saved_file_read(const char *path, json_t *requests, json_t *places, struct error *error)
{
	AUTO_FREE char *bytes = must(malloc(MAX_FILE_BYTES + 1));
	FILE *file = fopen(path, "re");
	size_t size_bytes = file ? fread(bytes, 1, MAX_FILE_BYTES + 1, file) : 0;
	int result = !file || ferror(file) ?
			     fail(error, "cannot read %s: %s.", path, strerror(errno)) :
			     0;

	if (file)
		fclose(file);
	if (result)
		return result;
	if (size_bytes > MAX_FILE_BYTES)
		return fail(error, "%s is larger than the limit of %s.", path,
			    SIZE_TEXT(MAX_FILE_BYTES));
	file = must(fmemopen(bytes, size_bytes, "r"));
	result = lines_read(file, path, requests, places, error);
	fclose(file);
	return result;
}
