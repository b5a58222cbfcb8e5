// SPDX-License-Identifier: MIT
#include "tools/boot/black-box.h"

#include "tools/cli/control.h"
#include "tools/cli/kernel-sets.h"

static int call(const char *verb, json_t *members)
{
	AUTO_JSON *reply = control_try(control_request(verb, members));

	return reply ? 0 : -1;
}

/* Whether the call failed only since this machine lacks what it asked for. */
static bool is_lacking(void)
{
	return error_is(&control.error, "no-event") || error_is(&control.error, "no-kernel");
}

static int contexts_add(bool kernel, const char *list)
{
	json_t *names = NULL;

	names_add(&names, list);
	return call("add-context", json_pack("{sb so}", "kernel", kernel, "names", names));
}

static int kernel_add(bool persistent)
{
	AUTO_JSON *globs = NULL;
	bool any = false;
	json_t *glob;
	size_t i;

	names_add(&globs, KERNEL_SCHEDULER_EVENTS "," KERNEL_INTERRUPT_EVENTS
						  "," KERNEL_SYSTEM_EVENTS ",lttng_statedump_*");
	json_array_foreach(globs, i, glob) {
		if (!call("enable-event", json_pack("{sb s[O]}", "kernel", true, "names", glob)))
			any = true;
		else if (!is_lacking())
			return -1;
	}
	/* A hog's last switch may be long gone. Without the module, its priority costs much. */
	if (any)
		return contexts_add(true, "pid,tid,procname,interrupt") ||
		       (persistent && contexts_add(true, "prio"));
	say("warning: the session has no kernel events: %s", control.error.text);
	return 0;
}

static int programs_add(void)
{
	return call("enable-event", json_pack("{s[s]}", "names", "*")) ||
	       contexts_add(false, "vpid,vtid,procname,pid_ns,ip");
}

int black_box_start(const char *output, bool persistent)
{
	AUTO_JSON *requests =
		json_pack("[{ss ss sb sb so}]", "verb", "create", "session", BLACK_BOX_NAME,
			  "snapshot", true, "persistent", persistent, "output", wire_text(output));
	struct error cause;

	/* Unlike "create" by itself, a load works even if the folder cannot be made yet. */
	control.session = NULL;
	if (call("load", json_pack("{sO}", "requests", requests)))
		return -1;
	control.session = BLACK_BOX_NAME;
	if (!kernel_add(persistent) && !programs_add() && !call("start", NULL) &&
	    !call("set-session", NULL)) {
		tell("Session " BLACK_BOX_NAME " is recording.");
		return 0;
	}
	cause = control.error;
	call("destroy", NULL);
	control.error = cause;
	return -1;
}
