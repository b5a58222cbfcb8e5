// SPDX-License-Identifier: MIT
#include "tools/cli/real-lttng.h"

#include "daemon/base/process.h"
#include "tools/cli/control.h"
#include "tools/cli/list-file.h"

/* Matches liblttng-ust, and the library that a program with dynamic probe linkage opens. */
static bool is_lttng_library(const char *name)
{
	return strstr(name, "liblttng-ust.so.") || strstr(name, "liblttng-ust-tracepoint.so.");
}

static void process_consider(const struct process *process, void *found)
{
	struct process_identity identity;

	for (size_t i = 0; i < process->nr_mappings; i++) {
		AUTO_FREE char *name = NULL;

		if (!is_lttng_library(process->mappings[i].path) ||
		    !process_identify(process->pid, &identity))
			continue;
		name = format_text("%s (pid %d)", identity.procname, process->pid);
		json_array_append_new(found, wire_text(name));
		return;
	}
}

json_t *real_lttng_find(const char *command)
{
	AUTO_FREE char *path = command ? file_locate(command) : NULL;
	json_t *found = json_array();
	struct file_events file;
	struct error ignored;

	if (!command) {
		processes_for_each(process_consider, found);
		return found;
	}
	if (!file_events_read(path, &file, &ignored) &&
	    (file.has_lttng_probes || (file.libraries && is_lttng_library(file.libraries))))
		json_array_append_new(found, wire_text(command));
	file_events_free(&file);
	return found;
}

bool real_lttng_warn(const char *command)
{
	AUTO_JSON *found = real_lttng_find(command);

	if (json_array_size(found))
		say("still linked to the real LTTng, which keeps its events: %s.\n" REAL_LTTNG_CURE,
		    texts_join(found, ", "));
	return json_array_size(found);
}
