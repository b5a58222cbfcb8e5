// SPDX-License-Identifier: MIT
#include "tools/plant/sdt.h"

#include <string.h>

#include <uapi/span.h>

#include "daemon/base/call-format.h"
#include "daemon/base/nearest.h"
#include "daemon/event/sdt-note.h"
#include "lib/shared/rules.h"
#include "tools/cli/control.h"
#include "tools/cli/probe-pairs.h"
#include "tools/plant/binaries.h"
#include "tools/plant/sdt-events.h"
#include "tools/plant/sdt-semaphores.h"

#define MAX_SDT_SITES 4096

/* One value of the flag. */
struct request {
	char *file, *provider, *name; /* the last two are globs */
	bool is_glob;
	struct arguments arguments;
};

/* A probe that a binary has. It lasts until the command ends. */
struct known_probe {
	struct known_probe *next;
	const struct image *image;
	struct sdt_note *notes; /* one for each site */
	size_t nr_notes;
	const struct request *request; /* that names it, or NULL */
	bool is_wanted; /* it is named, or it is the other half of one that is */
	bool is_half;
	struct probe_half half;
	struct sdt_probe probe;
	struct sdt_site *sites;
};

static struct known_probe *known;
static size_t nr_sites;

#define for_each_known(probe) for (struct known_probe *probe = known; probe; probe = probe->next)

static void request_free(struct request *request)
{
	free(request->file);
}

/* A list has no colon, so the last two end the file and the provider. */
static int request_parse(const char *value, struct request *request, struct error *error)
{
	const char *list = strchrnul(strrchr(value, ':'), '(');
	char *name, *provider;

	request->file = must(strndup(value + 4, (size_t)(list - value - 4)));
	name = strrchr(request->file, ':');
	provider = name ? memrchr(request->file, ':', (size_t)(name - request->file)) : NULL;
	if (!provider || provider == request->file || provider + 1 == name || !name[1] ||
	    strlen(provider + 1) > WEFT_MAX_NAME)
		return fail(
			error,
			"an SDT probe is sdt:FILE:PROVIDER:NAME[(KIND NAME, ...)], not \"%.300s\".",
			value);
	request->is_glob = strchr(provider, '*');
	*provider = *name = '\0';
	request->provider = provider + 1;
	request->name = name + 1;
	if (arguments_parse(list, &request->arguments, error))
		return -1;
	for (unsigned int i = 0; i < request->arguments.count; i++) {
		name = request->arguments.names[i];
		if (!strcmp(name, WEFT_CALL_UNWOUND_FIELD) || !strcmp(name, WEFT_SPAN_FIELD))
			return fail(
				error,
				"a span has a field \"%s\" of its own.\nGive the argument another name.",
				name);
	}
	return 0;
}

bool sdt_is_observed(const char *value)
{
	const char *name = strrchr(value, ':'), *provider;

	if (strncmp(value, "sdt:", 4) != 0)
		return false;
	provider = memrchr(value, ':', (size_t)(name - value));
	return strchr(name, '(') || strchr(provider ? provider : name, '*');
}

int sdt_check(const char *value, struct error *error)
{
	struct request request;
	int err = request_parse(value, &request, error);

	request_free(&request);
	return err;
}

static struct known_probe *known_find(const struct image *image, const char *provider,
				      const char *name)
{
	for_each_known(probe) {
		if (probe->image == image && !strcmp(probe->notes->name, name) &&
		    !strcmp(probe->notes->provider, provider))
			return probe;
	}
	return NULL;
}

/* Notes are a stranger's text, and their names go into messages and into the trace's metadata. */
static bool is_plain(const char *name)
{
	return *name && strlen(name) < WEFT_MAX_NAME / 2 &&
	       !name[strspn(name,
			    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.$")];
}

static void note_keep(const struct sdt_note *note, void *image)
{
	struct known_probe *probe = known_find(image, note->provider, note->name);

	if (!is_plain(note->provider) || !is_plain(note->name))
		return;
	if (!probe) {
		probe = NEW(struct known_probe);
		*probe = (struct known_probe){ .next = known, .image = image };
		known = probe;
	}
	for (size_t i = 0; i < probe->nr_notes; i++) {
		if (probe->notes[i].address == note->address)
			return;
	}
	probe->notes = must(reallocarray(probe->notes, probe->nr_notes + 1, sizeof(*note)));
	probe->notes[probe->nr_notes++] = *note;
}

static bool glob_matches(const char *glob, const char *text)
{
	return weft_glob_matches(glob, strlen(glob), text, strlen(text));
}

/* A probe's own name counts before a glob, and else the first value that names it does. */
static bool image_match(const struct image *image, const struct request *request,
			struct nearest *nearest)
{
	bool found = false;

	sdt_notes_for_each(image->elf, image->fd, note_keep, (void *)image);
	for_each_known(probe) {
		const struct sdt_note *note = probe->notes;
		AUTO_FREE char *name = format_text("%s:%s", note->provider, note->name);

		if (probe->image != image)
			continue;
		nearest_consider(name, nearest);
		if (!glob_matches(request->provider, note->provider) ||
		    !glob_matches(request->name, note->name))
			continue;
		found = probe->is_wanted = true;
		if (!probe->request || (probe->request->is_glob && !request->is_glob))
			probe->request = request;
	}
	return found;
}

static int request_match(const struct request *request, struct error *error)
{
	AUTO_FREE char *wanted = format_text("%s:%s", request->provider, request->name);
	struct nearest nearest = { .wanted = wanted };
	struct binaries binaries;
	bool found = false;

	if (binaries_find(request->file, &binaries, error))
		return -1;
	for (size_t i = 0; i < binaries.count; i++)
		found |= image_match(binaries.images[i], request, &nearest);
	free(binaries.images);
	if (found)
		return 0;
	return fail(error, "\"%s\" has no SDT probe \"%s\".\n%s%s.", request->file, wanted,
		    nearest.count ? "The nearest is " : "\"readelf -n\" shows those that it has",
		    nearest.names[0]);
}

static bool sibling_exists(const char *name, const void *arg)
{
	const struct known_probe *probe = arg;

	return known_find(probe->image, probe->notes->provider, name);
}

/* A pair such as "start" and "done" has no stem, and takes its provider's name. */
static char *known_name(const struct known_probe *probe)
{
	const struct sdt_note *note = probe->notes;

	if (!probe->is_half)
		return must(strdup(note->name));
	return must(probe->half.stem_bytes ? strndup(note->name, probe->half.stem_bytes) :
					     strdup(note->provider));
}

/*
 * Makes both halves wanted. Spans of one name are one pair, whichever binaries have them.
 */
static void pair_make(const struct known_probe *named)
{
	AUTO_FREE char *name = known_name(named);
	struct sdt_pair *pair = named->probe.pair;

	if (!pair) {
		pair = NEW(struct sdt_pair);
		pair->nests = named->half.is_call;
		sdt_pair_declare(pair, name);
	}
	for_each_known(probe) {
		AUTO_FREE char *other = known_name(probe);

		if (!probe->is_half || strcmp(name, other) != 0)
			continue;
		probe->probe.pair = pair;
		probe->probe.begins = probe->half.begins;
		probe->is_wanted |= probe->image == named->image &&
				    !strcmp(probe->notes->provider, named->notes->provider);
	}
}

/* Returns whether there are any. */
static bool pairs_make(void)
{
	bool found = false;

	for_each_known(probe)
		probe->is_half =
			probe_half_find(probe->notes->name, sibling_exists, probe, &probe->half);
	for_each_known(probe) {
		if (probe->request && probe->is_half) {
			pair_make(probe);
			found = true;
		}
	}
	return found;
}

static int argument_refuse(const struct known_probe *probe, unsigned int index, const char *text,
			   const char *why, struct error *error)
{
	const struct sdt_note *note = probe->notes;

	if (!text)
		return fail(error, "\"%s:%s\" has %u argument%s, and the list names %u.",
			    note->provider, note->name, index, index == 1 ? "" : "s",
			    probe->request->arguments.count);
	return fail(
		error,
		"cannot record \"%s\" of \"%s:%s\" (%.100s): it %s.\nName that argument _ to pass over it.",
		probe->request->arguments.names[index], note->provider, note->name, text, why);
}

/*
 * With a glob, a probe has the leading arguments that all of its sites can give. Running out of
 * arguments, or of pointers for strings, is then to be expected.
 */
static int operands_parse(struct known_probe *probe, const struct sdt_note *note,
			  struct sdt_site *site, struct error *error)
{
	const char *operands = note->operands;

	for (unsigned int i = 0; probe->request && i < probe->probe.nr_arguments; i++) {
		const struct field *field = &probe->probe.arguments->fields[i];
		AUTO_FREE char *text = operand_take(&operands);
		const char *why = NULL;

		if (text && !(field->flags & WEFT_FIELD_HIDDEN))
			why = operand_parse(text, probe->image, note->address, field,
					    &site->operands[i]);
		if (text && !why)
			continue;
		if (!probe->request->is_glob)
			return argument_refuse(probe, i, text, why, error);
		if (text && !site->operands[i].is_other_kind)
			say("warning: \"%s:%s\" is recorded without \"%s\" and what follows: it %s.",
			    note->provider, note->name, field->name, why);
		probe->probe.nr_arguments = i;
	}
	return 0;
}

static int known_add(struct known_probe *probe, struct error *error)
{
	struct sdt_site *sites = must(calloc(probe->nr_notes, sizeof(*sites)));
	AUTO_FREE char *name = known_name(probe);

	probe->sites = sites;
	nr_sites += probe->nr_notes;
	if (nr_sites > MAX_SDT_SITES)
		return fail(error, "the SDT probes are in more than %d places.\nName fewer.",
			    MAX_SDT_SITES);
	if (probe->request) {
		probe->probe.arguments = &probe->request->arguments;
		probe->probe.nr_arguments = probe->request->arguments.count;
	}
	for (size_t i = 0; i < probe->nr_notes; i++) {
		if (probe->notes[i].is_thumb)
			return fail(
				error,
				"\"%s:%s\" is in Thumb code, which the kernel cannot probe.\nBuild it with -marm.",
				probe->notes->provider, probe->notes->name);
		if (operands_parse(probe, &probe->notes[i], &sites[i], error))
			return -1;
	}
	sdt_probe_declare(&probe->probe, name);
	for (size_t i = 0; i < probe->nr_notes; i++) {
		const struct sdt_note *note = &probe->notes[i];
		bool is_taken = sdt_semaphore_take(probe->image->elf, probe->image->fd, note);

		sites[i].probe = &probe->probe;
		if (sdt_site_add(&sites[i], probe->image, note->address,
				 is_taken ? 0 : note->semaphore, error))
			return -1;
	}
	return 0;
}

int sdts_add(const char *const *values, size_t count, struct error *error)
{
	static struct request *requests;

	if (!count)
		return 0;
	requests = must(calloc(count, sizeof(*requests)));
	for (size_t i = 0; i < count; i++) {
		if (request_parse(values[i], &requests[i], error) ||
		    request_match(&requests[i], error))
			return -1;
	}
	if (pairs_make() && sdt_pairs_start(error))
		return -1;
	for_each_known(probe) {
		if (probe->is_wanted && known_add(probe, error))
			return -1;
	}
	return sdt_semaphores_follow(error);
}
