// SPDX-License-Identifier: MIT
/* weft record: one command and its descendants, in an instance of their own. */
#include <dirent.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>

#include "tools/record/child.h"
#include "tools/cli/control.h"
#include "daemon/event/context.h"
#include "daemon/base/output.h"
#include "tools/cli/probe.h"
#include "tools/record/helpers.h"
#include "tools/cli/realtime.h"
#include "tools/record/record.h"
#include "tools/cli/value.h"
#include "tools/cli/streaming.h"

/* As env and timeout have it, so that it is not taken for the command's own. */
#define EXIT_WEFT_FAILED 125

/* As for perf record. The command does not get it. */
#define SNAPSHOT_SIGNAL SIGUSR2

enum {
	FLAG_KERNEL = FLAG_LONG_ONLY,
	FLAG_SYSCALL,
	FLAG_NO_CONTEXTS,
	FLAG_BACKEND,
	FLAG_CLOCK,
	FLAG_DISCARD,
	FLAG_BUFFER_SIZE,
	FLAG_FLIGHT,
	FLAG_RETAIN,
	FLAG_PROBES,
	FLAG_LAST_PROBE = FLAG_PROBES + NR_PROBE_KINDS - 1,
};

static const struct flag flags[] = {
	{ "output", 'o', "DIR", "write the trace here (default: ./weft-trace-DATE-TIME)" },
	STREAMING_FLAGS,
	{ "event", 'e', "GLOB,...", "record only these of the program's events" },
	{ "filter", 'f', "EXPRESSION", "and only when this is true, as in 'size > 4096'" },
	{ "kernel", FLAG_KERNEL, NULL, "add scheduling, and the command's system calls" },
	{ "kernel-event", 'k', "GLOB,...", "add these kernel events" },
	{ "syscall", FLAG_SYSCALL, "GLOB,...",
	  "add these system calls of the command, and no others" },
	{ "locks", FLAG_LOCKS, NULL, "add mutexes, read-write locks and condition variables" },
	{ "malloc", FLAG_MALLOC, NULL, "add each allocation and release of memory" },
	{ "functions", FLAG_FUNCTIONS, NULL,
	  "add the calls of code built with -finstrument-functions" },
	{ "python", FLAG_PYTHON, NULL, "add Python's calls and returns" },
	PROBE_FLAGS(FLAG_PROBES, "..."),
	{ "context", 't', "NAME,...", "add a context, such as ip or perf:thread:cycles" },
	{ "no-contexts", FLAG_NO_CONTEXTS, NULL,
	  "leave out vpid, vtid and procname, unless -t names them" },
	{ "backend", FLAG_BACKEND, "KIND", "where the buffers are: auto, module or shm" },
	{ "clock", FLAG_CLOCK, "KIND", "ordered, or fast, which may misorder across CPUs" },
	{ "discard", FLAG_DISCARD, NULL, "lose events rather than wait for room" },
	{ "flight", FLAG_FLIGHT, NULL, "write only the last events, at the end and on SIGUSR2" },
	{ "retain", FLAG_RETAIN, "GLOB,...", "and with them these, however old they are" },
	{ "buffer-size", FLAG_BUFFER_SIZE, "SIZE", "for each CPU (default: 4M, or what fits)" },
	REALTIME_FLAGS,
	{ 0 },
};

struct record_options options = { .backend = "auto" };

/* The event is named for the last word of its place. */
static void probe_add(enum probe_kind kind, const char *place)
{
	json_t *members = probe_members(kind, place);
	const char *colon = strrchr(place, ':');

	json_object_update_new(members, json_pack("{sb s[o]}", "kernel", true, "names",
						  wire_text(colon ? colon + 1 : place)));
	options.probes = options.probes ? options.probes : json_array();
	json_array_append_new(options.probes, members);
}

static void take_flag(int key, const char *value)
{
	if (streaming_take_flag(key, value))
		return;
	switch (key) {
	case 'U':
		value = client_url_folder(value);
		__attribute__((fallthrough));
	case 'o':
		if (!*value)
			usage_error("-o needs the name of a folder");
		if (options.output && strcmp(options.output, value) != 0)
			usage_error("a recording takes one of --output and --set-url");
		options.output = value;
		break;
	case 'e':
		names_add(&options.events, value);
		break;
	case 'k':
		names_add(&options.kernel_events, value);
		break;
	case FLAG_RETAIN:
		names_add(&options.retained, value);
		break;
	case FLAG_FLIGHT:
		options.flight = true;
		break;
	case FLAG_SYSCALL:
		names_add(&options.syscalls, value);
		break;
	case 't':
		names_add(&options.contexts, value);
		break;
	case FLAG_PROBES ... FLAG_LAST_PROBE:
		probe_add(key - FLAG_PROBES, value);
		break;
	case FLAG_BACKEND:
		if (strcmp(value, "auto") != 0 && strcmp(value, "module") != 0 &&
		    strcmp(value, "shm") != 0)
			usage_error("--backend is auto, module or shm, not \"%s\"", value);
		options.backend = value;
		break;
	case FLAG_CLOCK:
		options.fast_clock = clock_kind_is_fast(value);
		break;
	case 'f':
		options.filter = wire_text(value);
		break;
	case FLAG_BUFFER_SIZE:
		options.ring_bytes = size_parse("--buffer-size", value);
		if (options.ring_bytes < 2ULL * WEFT_MIN_BLOCK_BYTES ||
		    options.ring_bytes > WEFT_MAX_RING_BYTES)
			usage_error("--buffer-size is from 8k to 1G, not %s", value);
		break;
	default:
		helpers_take_flag(key);
		options.kernel |= key == FLAG_KERNEL;
		options.no_contexts |= key == FLAG_NO_CONTEXTS;
		options.discard |= key == FLAG_DISCARD || key == FLAG_REALTIME;
		realtime_flag_take(&options.realtime, key, value);
	}
}

static char *default_output(void)
{
	AUTO_FREE char *stem = format_text("weft-trace-%s", DATE_STAMP());
	char *path = must(strdup(stem));

	for (int serial = 2; mkdir(path, 0770) && errno == EEXIST; serial++) {
		free(path);
		path = format_text("%s-%d", stem, serial);
	}
	return path;
}

static int output_choose(struct recording *recording)
{
	DIR *folder = options.output ? opendir(options.output) : NULL;
	bool has_trace = false, has_files = false;
	struct dirent *entry;

	recording->streaming = streaming_members(options.output);
	if (options.flight && recording->streaming)
		usage_error("--flight writes snapshots to a folder, so it excludes a relay");
	if (recording->streaming) {
		recording->output = wire_bytes(json_object_get(recording->streaming, "url"));
		return 0;
	}
	recording->output = options.output ? must(strdup(options.output)) : default_output();
	recording->output_existed = folder;
	while (folder && (entry = readdir(folder))) {
		has_files |= strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
		has_trace |= !strcmp(entry->d_name, "ust") || !strcmp(entry->d_name, "kernel");
	}
	if (folder)
		closedir(folder);
	else if (options.output && errno != ENOENT)
		return fail(&recording->error,
			    "cannot use \"%s\" as the output folder: %s.\nChoose another with -o.",
			    options.output, strerror(errno));
	if (!has_files)
		return 0;
	return fail(&recording->error, "\"%s\" %s.\nChoose a new or empty folder with -o.",
		    options.output, has_trace ? "already holds a trace" : "is not empty");
}

/* The daemon made sure that the output had no such folder, so all that is in it is its own. */
static void trace_remove(const char *output, const char *folder)
{
	AUTO_FREE char *path = format_text("%s/%s", output, folder);

	tree_remove(path);
}

static int give_up(struct recording *recording, int status)
{
	say("%s", recording->error.text);
	if (recording->created) {
		trace_remove(recording->output, "ust");
		trace_remove(recording->output, "kernel");
	}
	if (recording->client.connection)
		client_close(&recording->client);
	if (!recording->output_existed && !recording->streaming)
		rmdir(recording->output);
	return status;
}

static int daemon_start(struct recording *recording)
{
	AUTO_FREE char *rundir = NULL;

	if (client_start_private(&recording->client, options.backend, &recording->error))
		return -1;
	recording->hello = client_call(&recording->client, json_pack("{ss}", "verb", "hello"),
				       &recording->error);
	if (!recording->hello)
		return -1;
	rundir = wire_bytes(json_object_get(recording->hello, "rundir"));
	setenv("WEFT_RUNDIR", rundir, true);
	setenv("WEFT_BACKEND",
	       json_is_null(json_object_get(recording->hello, "fallback")) ? "module" : "shm",
	       true);
	return 0;
}

static struct client *flight_client;

static void flight_signalled(void)
{
	json_decref(flight_snapshot(flight_client, "snapshot"));
}

static void contexts_check(void)
{
	json_t *name;
	size_t i;

	json_array_foreach(options.contexts, i, name) {
		if (context_is_counter(json_string_value(name), DOMAIN_KERNEL) && !options.kernel &&
		    !options.kernel_events && !options.syscalls && !options.probes)
			usage_error(
				"%s is for kernel events: add --kernel, or use perf:thread:NAME",
				json_string_value(name));
		if (!context_may_exist(json_string_value(name), DOMAIN_USER) &&
		    !context_may_exist(json_string_value(name), DOMAIN_KERNEL))
			usage_error("-t takes what \"weft add-context --list\" shows, not \"%s\"",
				    json_string_value(name));
	}
}

static int run(int argc, char **argv)
{
	static struct recording recording;
	struct child child = { .on_own_signal = flight_signalled };
	int status;

	if (!argc)
		usage_error("a command to record is needed, as in \"weft record -- ./program\"");
	if (options.retained && !options.flight)
		usage_error("--retain is for --flight: any other recording keeps every event");
	contexts_check();
	child_plug_descriptors();
	if (output_choose(&recording) || daemon_start(&recording) ||
	    helpers_prepare(argv, options.events, &options.contexts, &recording.error))
		return give_up(&recording, EXIT_WEFT_FAILED);

	child_become_keeper();
	if (child_prepare(&child, argv, &recording.error))
		return give_up(&recording, EXIT_WEFT_FAILED);
	if (recording_start(&recording, child.pid)) {
		child_abandon(&child);
		return give_up(&recording, EXIT_WEFT_FAILED);
	}
	status = child_release(&child, &recording.error);
	if (status)
		return give_up(&recording, status);

	flight_client = &recording.client;
	child.own_signal = options.flight ? SNAPSHOT_SIGNAL : 0;
	status = child_wait(&child);
	return (options.flight ? flight_finish : recording_finish)(&recording, argv[0]) || status ?
		       status :
		       EXIT_WEFT_FAILED;
}

const struct command record_command = {
	.name = "record",
	.operands = "[--] COMMAND [ARGUMENT]...",
	.summary = "Run a command, and record it and its descendants",
	.details = "It exits with the command's status, or with 125 if the recording fails.",
	.flags = flags,
	.runs_command = true,
	.take_flag = take_flag,
	.run = run,
};
