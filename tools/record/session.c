// SPDX-License-Identifier: MIT
#include <fcntl.h>
#include <sys/param.h>

#include "daemon/event/context.h"
#include "tools/cli/control.h"
#include "tools/cli/kernel-sets.h"
#include "tools/cli/value.h"
#include "tools/record/helpers.h"
#include "tools/record/observing.h"
#include "tools/record/record.h"
#include "tools/record/slower.h"
#include "tools/record/targets.h"

#define CHANNEL "channel0"
#define DEFAULT_RING_BYTES (4 * MIB)

/* "weft why" takes this for each CPU, as long as they take no more than the total together. */
#define BUSY_RING_BYTES (16 * MIB)
#define BUSY_TOTAL_BYTES (256 * MIB)

#define BLOCK_BYTES (128 * KIB)
#define MIN_BLOCKS 4

/*
 * How long a program waits for room in the buffers. This is long enough for a slow disk, and limits
 * the delay that a stopped or dead daemon can cause.
 */
#define WAIT_US 5000000

static int call(struct recording *recording, const char *verb, json_t *request)
{
	AUTO_JSON *reply = daemon_ask(recording, verb, request);

	return reply ? 0 : -1;
}

static int call_each(struct recording *recording, const char *verb, bool kernel, json_t *names,
		     bool syscall)
{
	AUTO_JSON *reply = NULL;
	json_t *warning;
	size_t i;

	if (!json_array_size(names))
		return 0;
	reply = daemon_ask(recording, verb,
			   json_pack("{sb sO sO*}", "kernel", kernel, "names", names, "syscall",
				     syscall ? json_true() : NULL));
	json_array_foreach(json_object_get(reply, "warnings"), i, warning)
		say("warning: %s", item_text(warning));
	return reply ? 0 : -1;
}

static json_t *contexts_for(enum domain domain)
{
	json_t *names = json_array(), *name;
	size_t i;

	json_array_foreach(options.contexts, i, name) {
		if (context_may_exist(json_string_value(name), domain))
			json_array_append(names, name);
	}
	return names;
}

/* The kernel's probes cannot wait for room, and with -p a program's must not. */
static uint64_t ring_bytes_choose(const struct recording *recording, bool kernel)
{
	uint64_t ring_bytes = BUSY_RING_BYTES;

	if (options.ring_bytes)
		return power_of_2_from(options.ring_bytes);
	if (!options.explains || options.flight || (!kernel && !recording->has_programs))
		return DEFAULT_RING_BYTES;
	while (ring_bytes > DEFAULT_RING_BYTES &&
	       ring_bytes * (uint64_t)sysconf(_SC_NPROCESSORS_ONLN) > BUSY_TOTAL_BYTES)
		ring_bytes /= 2;
	return ring_bytes;
}

static int channel_add(struct recording *recording, bool kernel)
{
	uint64_t ring_bytes = ring_bytes_choose(recording, kernel);
	uint64_t block_bytes = MAX(MIN(ring_bytes / MIN_BLOCKS, BLOCK_BYTES), WEFT_MIN_BLOCK_BYTES);
	json_t *request = json_pack("{ss sb si si sb sb}", "channel", CHANNEL, "kernel", kernel,
				    "block_bytes", (int)block_bytes, "blocks",
				    (int)(ring_bytes / block_bytes), "sized",
				    options.ring_bytes != 0, "fast_clock", options.fast_clock);
	AUTO_JSON *chosen = contexts_for(kernel ? DOMAIN_KERNEL : DOMAIN_USER);
	AUTO_JSON *defaults = NULL;

	json_object_update(request, options.realtime);
	/* A running server must not be held up by a recording that it knows nothing of. */
	if (!kernel && !options.discard && !options.flight && !options.pids)
		json_object_update_new(
			request, json_pack("{ss si}", "mode", "block", "timeout_us", WAIT_US));
	/*
	 * The report needs "interrupt" to tell who woke a thread, and "pid_ns" to match a program's
	 * ids with the kernel's.
	 */
	if (!options.no_contexts)
		names_add(&defaults, kernel ? "pid,tid,procname,interrupt" : "vpid,vtid,procname");
	if (!options.no_contexts && !kernel &&
	    (options.kernel || options.slower_than_ns || targets.has_container ||
	     helpers_record_possessions() || observing_is_wanted()))
		names_add(&defaults, "pid_ns");
	return call(recording, "enable-channel", request) ||
	       call_each(recording, "add-context", kernel, defaults, false) ||
	       call_each(recording, "add-context", kernel, chosen, false);
}

/*
 * Enables the kernel events that explain a wait. A kernel may lack some of them, and one in
 * lockdown refuses some.
 */
static int kernel_defaults_add(struct recording *recording)
{
	AUTO_JSON *refused = json_array();
	AUTO_JSON *names = NULL;
	struct error refusal = { 0 };
	json_t *name;
	size_t i;

	names_add(&names,
		  KERNEL_SCHEDULER_EVENTS "," KERNEL_INTERRUPT_EVENTS "," KERNEL_SYSTEM_EVENTS
					  ",*_page_fault_user,lttng_statedump_*");
	json_array_foreach(names, i, name) {
		if (!call(recording, "enable-event",
			  json_pack("{sb s[O]}", "kernel", true, "names", name)) ||
		    error_is(&recording->error, "no-event") ||
		    error_is(&recording->error, "rule-exists"))
			continue;
		if (!error_is(&recording->error, "no-kernel"))
			return -1;
		json_array_append(refused, name);
		refusal = recording->error;
	}
	if (json_array_size(refused) == json_array_size(names))
		return -1;
	if (json_array_size(refused))
		say("warning: --kernel leaves out %s.\n%s", texts_join(refused, ", "),
		    refusal.text);
	return 0;
}

static int probes_add(struct recording *recording)
{
	json_t *members;
	size_t i;

	json_array_foreach(options.probes, i, members) {
		if (call(recording, "enable-event", json_incref(members)))
			return -1;
	}
	return 0;
}

static int kernel_add(struct recording *recording, pid_t pid)
{
	if (options.kernel && !options.syscalls)
		names_add(&options.syscalls, "*");
	if (!options.kernel_events && !options.syscalls && !options.probes)
		return 0;
	return channel_add(recording, true) || probes_add(recording) ||
	       call_each(recording, "enable-event", true, options.kernel_events, false) ||
	       (options.kernel && kernel_defaults_add(recording)) ||
	       call_each(recording, "enable-event", true, options.syscalls, true) ||
	       (pid &&
		call(recording, "track",
		     json_pack("{sb ss s[i]}", "kernel", true, "attribute", "pid", "values", pid)));
}

static bool records_addresses(void)
{
	bool found = helpers_record_addresses();
	json_t *name;
	size_t i;

	json_array_foreach(options.contexts, i, name)
		found |= !strcmp(json_string_value(name), "ip") ||
			 !strcmp(json_string_value(name), "callstack-user");
	return found;
}

/*
 * The map of binaries is recorded only where it is needed, or asked for by name. It and the events
 * that tell processes apart are not subject to the filter.
 */
static int user_rules_add(struct recording *recording)
{
	AUTO_JSON *dump = json_pack("[ss]", "lttng_ust_statedump:*", "lttng_ust_lib:*");
	json_t *name;
	size_t i;

	if (!options.events)
		names_add(&options.events, "*");
	json_array_foreach(options.events, i, name) {
		bool asked = !strncmp(json_string_value(name), "lttng_ust_", strlen("lttng_ust_"));

		if (call(recording, "enable-event",
			 json_pack("{s[O] sO* sO*}", "names", name, "filter", options.filter,
				   "exclusions", asked ? NULL : dump)) &&
		    !error_is(&recording->error, "rule-exists"))
			return -1;
	}
	if (options.retained &&
	    call(recording, "enable-event",
		 json_pack("{sO sb}", "names", options.retained, "retain", true)))
		return -1;
	if (helpers_record_addresses() &&
	    call(recording, "enable-event", json_pack("{s[s]}", "names", "weft_process:*")) &&
	    !error_is(&recording->error, "rule-exists"))
		return -1;
	return records_addresses() && call_each(recording, "enable-event", false, dump, false) &&
	       !error_is(&recording->error, "rule-exists");
}

char *mark_path(const struct recording *recording)
{
	return format_text(RECORDING_MARK_FORMAT, recording->output,
			   strrchr(recording->rundir, '/') + 1);
}

/* If this fails, so does the writing of the trace, which says why. */
static void mark_make(struct recording *recording)
{
	AUTO_FREE char *path = mark_path(recording);

	close_at(&(int){ open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0660) });
}

static int session_make(struct recording *recording)
{
	AUTO_FREE char *folder = recording->is_guest && !recording->streaming ?
					 path_absolute(recording->output) :
					 must(strdup(recording->output));
	json_t *request = recording->streaming ?
				  json_copy(recording->streaming) :
				  json_pack("{so sb sb}", "output", wire_text(folder), "snapshot",
					    options.flight, "compress", options.compress);
	AUTO_JSON *reply = NULL;

	if (options.pids)
		json_object_set_new(request, "tied", json_true());
	if (slower_start(recording, observing_is_wanted(), request)) {
		json_decref(request);
		return -1;
	}
	reply = daemon_ask(recording, "create", request);
	if (!reply)
		return -1;
	recording->epoch_offset_ns = json_integer_value(json_object_get(reply, "epoch_offset_ns"));
	recording->created = !recording->streaming;
	if (recording->created && !options.pids)
		mark_make(recording);
	return 0;
}

int recording_start(struct recording *recording, pid_t pid)
{
	return session_make(recording) || kernel_add(recording, pid) ||
	       channel_add(recording, false) || user_rules_add(recording) ||
	       (options.pids && tracking_add(recording)) || call(recording, "start", json_object());
}
