// SPDX-License-Identifier: MIT
#include "tools/record/options.h"

#include <ctype.h>
#include <limits.h>
#include <string.h>

#include "daemon/event/context.h"
#include "tools/cli/control.h"
#include "tools/plant/daemon-probe.h"
#include "tools/cli/realtime.h"
#include "tools/cli/streaming.h"
#include "tools/cli/value.h"
#include "tools/plant/calls.h"
#include "tools/plant/sdt-semaphores.h"
#include "tools/plant/sdt.h"
#include "tools/record/helpers.h"

enum {
	FLAG_KERNEL = FLAG_LONG_ONLY,
	FLAG_PACKETS,
	FLAG_SYSCALL,
	FLAG_STACKS,
	FLAG_CALL,
	FLAG_NO_CONTEXTS,
	FLAG_BACKEND,
	FLAG_CLOCK,
	FLAG_DISCARD,
	FLAG_BUFFER_SIZE,
	FLAG_COMPRESS,
	FLAG_FLIGHT,
	FLAG_RETAIN,
	FLAG_DURATION,
	FLAG_SLOWER_THAN,
	FLAG_KEEP,
	FLAG_DEADLINE,
	FLAG_PROBES,
	FLAG_LAST_PROBE = FLAG_PROBES + NR_PROBE_KINDS - 1,
};

const struct flag options_why_flags[] = {
	{ "deadline", FLAG_DEADLINE, "LIMIT...",
	  "[SPAN=]TIME: list each span that took longer, and why" },
	/* The rest are those of "weft record" too. */
	{ "pid", 'p', "PID,...", "record these running processes, and what they start" },
	{ "duration", FLAG_DURATION, "TIME", "stop after this time, such as 10s" },
	{ "output", 'o', "DIR", "write the trace here (default: ./weft-trace-DATE-TIME)" },
	{ "compress", FLAG_COMPRESS, NULL, "compress the trace with zstd" },
	STREAMING_FLAGS,
	{ "event", 'e', "GLOB,...", "record only these of the program's events" },
	{ "filter", 'f', "EXPRESSION", "and only when this is true, as in 'size > 4096'" },
	{ "kernel", FLAG_KERNEL, NULL, "add scheduling, and the command's system calls" },
	{ "kernel-event", 'k', "GLOB,...", "add these kernel events" },
	{ "packets", FLAG_PACKETS, NULL, "add the packets by which several machines are aligned" },
	{ "syscall", FLAG_SYSCALL, "GLOB,...",
	  "add these system calls of the command, and no others" },
	{ "stacks", FLAG_STACKS, NULL, "add the stacks at which threads run and block" },
	{ "call", FLAG_CALL, "FUNCTION...",
	  "add each call as a span: [FILE:]FUNCTION[(KIND NAME, ...)]" },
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
	{ "slower-than", FLAG_SLOWER_THAN, "TIME",
	  "keep only the surroundings of spans that took longer" },
	{ "keep", FLAG_KEEP, "SIZE", "and of those at most this (default: 1G, or what fits)" },
	{ "buffer-size", FLAG_BUFFER_SIZE, "SIZE", "for each CPU (default: 4M, or what fits)" },
	REALTIME_FLAGS,
	{ 0 },
};

struct record_options options = { .backend = "auto" };

/* The SDT probes with no glob and no list, until it is known who plants them. */
static const char **plain_sdts;
static size_t nr_plain_sdts;

/* Adds a probe. Its event is named after the part of @place between the last colon and any list. */
static void probe_add(enum probe_kind kind, const char *place)
{
	json_t *members = probe_members(kind, place);
	const char *last = strrchr(place, ':') ? strrchr(place, ':') + 1 : place;
	AUTO_FREE char *name = must(strndup(last, strcspn(last, "(@")));
	AUTO_FREE char *whole = wire_bytes(json_object_get(members, probe_member_name(kind)));

	if (kind == PROBE_USER && !strncmp(whole, "sdt:", 4))
		sdt_semaphores_share(whole);
	json_object_update_new(members,
			       json_pack("{sb s[o]}", "kernel", true, "names", wire_text(name)));
	options.probes = options.probes ? options.probes : json_array();
	json_array_append_new(options.probes, members);
}

/* Takes pids with commas or blanks between them. */
static void pids_add(const char *value)
{
	static const char separators[] = ", \t\n";
	const char *at = value + strspn(value, separators);

	/* A flag in this place was the next word, after a substitution that gave none. */
	if (!*at || (*at == '-' && (at[1] < '0' || at[1] > '9')))
		usage_error(
			"-p got no pid. If that was to come from pidof or pgrep, no process has the name");
	while (*at) {
		size_t length = strcspn(at, separators);
		long long pid = strtoll(at, NULL, 10);

		if (strspn(at, "0123456789") != length)
			usage_error(
				"-p takes pids, not \"%.*s\". For a name, write -p \"$(pidof NAME)\"",
				(int)length, at);
		if (!pid || pid > INT_MAX)
			usage_error("-p takes pids, and no process can have %.*s", (int)length, at);
		options.pids = options.pids ? options.pids : json_array();
		json_array_append_new(options.pids, json_integer(pid));
		at += length + strspn(at + length, separators);
	}
}

/* A bare number would count as microseconds, which nobody means here. */
static uint64_t time_parse(const char *flag, const char *value, const char *example)
{
	uint64_t time_ns = isdigit((unsigned char)*value) ? duration_parse(flag, value) : 0;

	if (!time_ns || isdigit((unsigned char)value[strlen(value) - 1]))
		usage_error("%s needs a time with a unit, such as %s, not \"%s\"", flag, example,
			    value);
	return time_ns;
}

static void checked_add(const char ***list, size_t *count, const char *text,
			int (*check)(const char *text, struct error *error))
{
	struct error error;

	if (check && check(text, &error)) {
		say("%s", error.text);
		exit(EXIT_USAGE);
	}
	*list = must(reallocarray(*list, *count + 1, sizeof(text)));
	(*list)[(*count)++] = text;
}

void options_take_flag(int key, const char *value)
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
	case 'p':
		pids_add(value);
		break;
	case FLAG_DURATION:
		options.duration_ns = time_parse("--duration", value, "10s");
		break;
	case 'e':
		names_add(&options.events, value);
		break;
	case 'k':
		names_add(&options.kernel_events, value);
		break;
	case FLAG_PACKETS:
		names_add(&options.kernel_events, "net_dev_queue,net_if_receive_skb");
		break;
	case FLAG_RETAIN:
		names_add(&options.retained, value);
		break;
	case FLAG_SLOWER_THAN:
		options.slower_than_ns = time_parse("--slower-than", value, "20ms");
		break;
	case FLAG_KEEP:
		options.keep_bytes = size_parse("--keep", value);
		if (options.keep_bytes < MIB)
			usage_error("--keep is at least 1M, not %s", value);
		break;
	case FLAG_DEADLINE:
		deadline_add(&options.deadlines, value);
		break;
	case FLAG_FLIGHT:
		options.flight = true;
		break;
	case FLAG_CALL:
		checked_add(&options.calls, &options.nr_calls, value, call_check);
		break;
	case FLAG_SYSCALL:
		names_add(&options.syscalls, value);
		break;
	case 't':
		names_add(&options.contexts, value);
		break;
	case FLAG_PROBES ... FLAG_LAST_PROBE:
		if (key == FLAG_PROBES + PROBE_USER && sdt_is_observed(value))
			checked_add(&options.sdts, &options.nr_sdts, value, sdt_check);
		else if (key == FLAG_PROBES + PROBE_USER && !strncmp(value, "sdt:", 4))
			checked_add(&plain_sdts, &nr_plain_sdts, value, NULL);
		else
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
		options.stacks |= key == FLAG_STACKS;
		options.compress |= key == FLAG_COMPRESS;
		options.no_contexts |= key == FLAG_NO_CONTEXTS;
		options.discard |= key == FLAG_DISCARD || key == FLAG_REALTIME;
		realtime_flag_take(&options.realtime, key, value);
	}
}

bool options_record_kernel(void)
{
	return options.kernel || options.kernel_events || options.syscalls || options.probes;
}

static void contexts_check(void)
{
	json_t *name;
	size_t i;

	json_array_foreach(options.contexts, i, name) {
		if (context_is_counter(json_string_value(name), DOMAIN_KERNEL) &&
		    !options_record_kernel())
			usage_error(
				"%s is for kernel events: add --kernel, or use perf:thread:NAME",
				json_string_value(name));
		if (!context_may_exist(json_string_value(name), DOMAIN_USER) &&
		    !context_may_exist(json_string_value(name), DOMAIN_KERNEL))
			usage_error("-t takes what \"weft add-context --list\" shows, not \"%s\"",
				    json_string_value(name));
	}
}

/* The spans of the daemon's probes are kernel events, which --slower-than does not time. */
static void plain_sdts_add(void)
{
	for (size_t i = 0; i < nr_plain_sdts; i++) {
		if (options.slower_than_ns)
			checked_add(&options.sdts, &options.nr_sdts, plain_sdts[i], sdt_check);
		else
			probe_add(PROBE_USER, plain_sdts[i]);
	}
	nr_plain_sdts = 0;
}

void options_check(void)
{
	plain_sdts_add();
	if (options.retained && !options.flight)
		usage_error("--retain is for --flight: any other recording keeps every event");
	if (options.keep_bytes && !options.slower_than_ns)
		usage_error("--keep is for --slower-than: any other recording keeps every event");
	if (options.slower_than_ns && options.flight)
		usage_error(
			"--slower-than keeps slow spans and --flight the last events: choose one");
	if (options.slower_than_ns && options.no_contexts)
		usage_error(
			"--slower-than pairs events by their thread, so it excludes --no-contexts");
	if (options.pids && helpers_flag())
		usage_error(
			"%s loads a library as a program starts, so it excludes -p. Start the program with \"weft record %s -- COMMAND\"",
			helpers_flag(), helpers_flag());
	if (options.pids && strcmp(options.backend, "auto") != 0)
		usage_error("a program chooses its backend as it starts, so -p excludes --backend");
	contexts_check();
}
