// SPDX-License-Identifier: MIT
#include "tools/plant/calls.h"

#include <string.h>

#include <uapi/span.h>

#include "daemon/base/call-format.h"
#include "tools/cli/control.h"
#include "tools/plant/binaries.h"
#include "tools/plant/exits.h"

#define RESULT_NAME "ret"

struct request {
	char *file; /* or NULL */
	char *name;
	struct arguments arguments;
	struct field result; /* its name is NULL unless the list gives its kind */
};

struct entry {
	const struct function *function;
	const struct arguments *arguments; /* NULL if this copy of the function has others */
	const struct function_entry *located;
	uint32_t id;
};

/* Returns the list at the end of @text, or its NUL. A C++ name may have parentheses of its own. */
static const char *list_find(const char *text)
{
	const char *end = text + strlen(text), *open = strrchr(text, '(');
	unsigned int depth = 0;

	if (open && !strchr(open, ')'))
		return open;
	for (const char *at = end; at > text && (depth || at == end);) {
		at--;
		depth += *at == ')';
		if (*at == '(' && !--depth)
			return at - text >= 8 && !strcmp(at - 8, "operator()") ? end : at;
	}
	return end;
}

/* Returns the last colon that is not one of a pair, or NULL. */
static char *colon_find(char *text)
{
	for (char *at = text + strlen(text); at-- > text;) {
		if (*at == ':' && at > text && at[-1] == ':')
			at--;
		else if (*at == ':')
			return at;
	}
	return NULL;
}

/* The item named "ret" gives the result's kind, and holds no argument's place. */
static int result_take(struct request *request, struct error *error)
{
	struct arguments *arguments = &request->arguments;
	unsigned int count = 0;

	for (unsigned int i = 0; i < arguments->count; i++) {
		const struct field *field = &arguments->fields[i];

		if (!strcmp(field->name, WEFT_SPAN_FIELD) ||
		    !strcmp(field->name, WEFT_CALL_UNWOUND_FIELD))
			return fail(
				error,
				"a call's events have their own field \"%s\".\nGive the argument another name.",
				field->name);
		if (strcmp(field->name, RESULT_NAME) != 0)
			arguments->fields[count++] = *field;
		else
			request->result = *field;
	}
	arguments->count = count;
	if (request->result.name && request->result.type == WEFT_TYPE_FLOAT)
		return fail(
			error,
			"a float is returned in a floating-point register, which a probe cannot read.\nLeave \"ret\" out.");
	return 0;
}

/* @request->file, or else its name, is the start of the memory that it keeps. */
static int request_parse(const char *text, struct request *request, struct error *error)
{
	const char *list = list_find(text);
	size_t length = (size_t)(list - text);
	char *colon;

	while (length && text[length - 1] == ' ')
		length--;
	*request = (struct request){ .name = must(strndup(text, length)) };
	colon = colon_find(request->name);
	if (colon) {
		*colon = '\0';
		request->file = request->name;
		request->name = colon + 1;
	}
	if (!*request->name || (colon && !*request->file))
		return fail(error, "--call takes [FILE:]FUNCTION[(KIND NAME, ...)], not \"%s\".",
			    text);
	return arguments_parse(list, &request->arguments, error) ? -1 : result_take(request, error);
}

int call_check(const char *text, struct error *error)
{
	struct request request;
	int err = request_parse(text, &request, error);

	free(request.file ? request.file : request.name);
	return err;
}

static void entry_hit(void *arg, const struct hit *hit, const struct fetched *values)
{
	const struct entry *entry = arg;
	const struct function *function = entry->function;
	struct position at = { hit, values[0].word + entry->located->spot.stack_bytes,
			       values[1].word & function->abi->address_mask };
	struct payload payload;

	payload.size_bytes = 0;
	values += 2;
	for (unsigned int i = 0; entry->arguments && i < entry->arguments->count; i++) {
		const struct field *field = &entry->arguments->fields[i];

		if (!(field->flags & WEFT_FIELD_HIDDEN))
			payload_add(&payload, field, abi_take(function->abi, field, &values));
	}
	pairing_begin(&at, &(struct beginning){ function, entry->id, &payload,
						function->result.name &&
							!entry->located->has_other_result });
	/* A return address is best probed before a tail call needs it. */
	if (function->ends_at_callers && !exits_cover(&at, function, at.return_address) &&
	    function->may_vanish)
		pairing_abandon(&at);
}

static int entry_add(const struct request *request, const struct function *function,
		     const struct function_entry *located, struct error *error)
{
	struct entry *entry = NEW(struct entry);
	struct field fields[MAX_ARGUMENTS];
	unsigned int nr_fields = payload_fields(&request->arguments, fields);
	struct fetch_list list = { 0 };

	*entry = (struct entry){ .function = function,
				 .arguments = &request->arguments,
				 .located = located };
	if (nr_fields && located->has_other_arguments) {
		say("note: the compiler changed the arguments of \"%s\", so its calls are recorded without them.\nTo keep them, give the function __attribute__((noipa)).",
		    located->symbol);
		entry->arguments = NULL;
		nr_fields = 0;
	}
	entry->id = pairing_declare(request->name, false, fields, nr_fields);
	abi_fetch_stack(function->abi, &list);
	abi_fetch_return_address(function->abi, located->spot.stack_bytes, &list);
	if (nr_fields && abi_fetch_arguments(function->image, entry->arguments,
					     located->spot.stack_bytes, &list, error)) {
		free(entry);
		return -1;
	}
	return site_add(&(struct site){ function->image, located->spot.address, 0, list.items,
					list.count, entry_hit, entry },
			error);
}

/* Without a type, the register could be half garbage, or hold no result. So it gets no field. */
static struct field result_infer(const struct function *function)
{
	const char *kind = locate_result_kind(exits_file_of(function->image), &function->located);
	AUTO_FREE char *list = kind ? format_text("(%s " RESULT_NAME ")", kind) : NULL;
	struct arguments arguments;
	struct error error;

	if (!list || arguments_parse(list, &arguments, &error))
		return (struct field){ 0 };
	arguments.fields->name = RESULT_NAME;
	return *arguments.fields;
}

static int function_add(const struct request *request, struct function *function,
			const struct function *earlier, struct error *error)
{
	AUTO_FREE char *inlined =
		locate_inlined(exits_file_of(function->image), &function->located);

	for (; earlier; earlier = earlier->next) {
		if (earlier->image == function->image &&
		    earlier->located.entries->start == function->located.entries->start)
			return fail(
				error,
				"\"%s\" and \"%s\" are the same code in \"%s\".\nGive --call only one of them.",
				earlier->located.name, request->name, function->image->path);
	}
	function->result = request->result.name ? request->result : result_infer(function);
	if (function->result.name)
		function->end_id = pairing_declare(request->name, true, &function->result, 1);
	function->bare_end_id = pairing_declare(request->name, true, NULL, 0);
	for (size_t i = 0; i < function->located.nr_entries; i++) {
		if (entry_add(request, function, &function->located.entries[i], error))
			return -1;
	}
	if (inlined)
		say("note: %s", inlined);
	return 0;
}

struct search {
	const struct request *request;
	struct function *found;
	enum locate_result worst;
	struct error error; /* of the worst */
};

static void image_search(struct search *search, const struct image *image, bool is_library)
{
	struct function function = { .image = image, .abi = abi_of(image), .next = search->found };
	enum locate_result result = LOCATE_REFUSED;
	struct error error;

	if (function.abi)
		result = locate_function(exits_file_of(image), search->request->name,
					 &function.located, &error);
	else
		fail(&error,
		     "this kernel cannot probe the code of \"%s\", which is for another machine or word size.",
		     image->path);
	if (result == LOCATE_FOUND) {
		search->found = NEW(struct function);
		*search->found = function;
		return;
	}
	/* Nearly every library is stripped, and has some name that is like any other. */
	if (is_library && result < LOCATE_INLINED &&
	    (result != LOCATE_MISSPELLED || search->worst != LOCATE_MISSING))
		return;
	if (result > search->worst) {
		search->worst = result;
		search->error = error;
	}
}

/* Among libraries, those that export the name come first. Copies of one library count as one. */
static int libraries_choose(struct search *search, struct error *error)
{
	bool any_exports = false;

	for (const struct function *function = search->found; function; function = function->next)
		any_exports |= function->located.is_exported;
	for (struct function **link = &search->found, *function; (function = *link);) {
		if (any_exports && !function->located.is_exported) {
			*link = function->next;
			located_free(&function->located);
			free(function);
			continue;
		}
		if (strcmp(basename(function->image->path), basename(search->found->image->path)) !=
		    0)
			return fail(
				error,
				"both \"%s\" and \"%s\" have a function \"%s\".\nName one of them, as in --call '%s:%s'.",
				function->image->path, search->found->image->path,
				search->request->name, basename(function->image->path),
				search->request->name);
		link = &function->next;
	}
	return 0;
}

static int request_search(struct search *search, struct error *error)
{
	struct binaries binaries;
	size_t nr_first;
	int err = binaries_find(search->request->file, &binaries, error);

	nr_first = search->request->file ? binaries.count : binaries.nr_programs;
	for (size_t i = 0; i < nr_first; i++)
		image_search(search, binaries.images[i], false);
	if (!search->found && search->worst < LOCATE_AMBIGUOUS) {
		for (size_t i = nr_first; i < binaries.count; i++)
			image_search(search, binaries.images[i], true);
		err = err ? err : libraries_choose(search, error);
	}
	free(binaries.images);
	if (err || search->found)
		return err;
	if (nr_first == binaries.count || search->worst >= LOCATE_INLINED)
		return fail(error, "%s", search->error.text);
	return fail(
		error,
		"%s\nThe program's libraries lack it too. For a file that is loaded or run later, write FILE:%s.",
		search->error.text, search->request->name);
}

int calls_add(const char *const *texts, size_t count, struct error *error)
{
	static struct request *requests;
	struct function *functions = NULL;

	if (!count)
		return 0;
	requests = must(calloc(count, sizeof(*requests)));
	for (size_t i = 0; i < count; i++) {
		struct search search = { .request = &requests[i] };

		if (request_parse(texts[i], &requests[i], error) || request_search(&search, error))
			return -1;
		for (struct function *function; (function = search.found);) {
			search.found = function->next;
			function->next = functions;
			functions = function;
			if (function_add(&requests[i], function, function->next, error))
				return -1;
		}
	}
	pairing_start();
	return exits_add(functions, error);
}
