// SPDX-License-Identifier: MIT
#include "daemon/kernel/ftrace-events.h"

#include "daemon/kernel/probe.h"

#define SYSCALL_HELPERS (1U << HELPER_SYS_ENTER | 1U << HELPER_SYS_EXIT)
#define FAMILY_HELPERS (1U << HELPER_NEW_TASK | 1U << HELPER_EXIT)
#define MAX_FILTER_BYTES 4000 /* the kernel takes less than a page */

static const char helper_origins[NR_HELPERS][28] = {
	[HELPER_SYS_ENTER] = "raw_syscalls:sys_enter",
	[HELPER_SYS_EXIT] = "raw_syscalls:sys_exit",
	[HELPER_FORK] = "sched:sched_process_fork",
	[HELPER_STACK] = "ftrace:kernel_stack",
	[HELPER_NEW_TASK] = "task:task_newtask",
	[HELPER_EXIT] = "sched:sched_process_exit",
	[HELPER_RENAME] = "task:task_rename",
	[HELPER_EXEC] = "sched:sched_process_exec",
#if defined(__x86_64__) || defined(__aarch64__)
	[HELPER_NATIVE_EXEC] = "syscalls:sys_exit_execve",
	[HELPER_NATIVE_EXEC_AT] = "syscalls:sys_exit_execveat",
#endif
	[HELPER_SWITCH] = "sched:sched_switch",
	[HELPER_UNSHARE] = "syscalls:sys_exit_unshare",
	[HELPER_SETNS] = "syscalls:sys_exit_setns",
};

void helpers_load(struct pump *pump)
{
	for (unsigned int i = 0; i < NR_HELPERS; i++) {
		pump->helpers[i] =
			*helper_origins[i] ? kernel_format_load(helper_origins[i], "") : NULL;
		if (pump->helpers[i])
			pump->routes[pump->helpers[i]->tap.event].helper = (uint8_t)(i + 1);
	}
}

static enum lane lane_of(enum helper helper)
{
	return helper <= HELPER_STACK ? LANE_CHANNEL : LANE_HELPERS;
}

static bool is_enabled(const struct switches *switches, enum lane lane,
		       const struct kernel_format *format)
{
	return format && switches->enabled[format->tap.event] >> lane & 1;
}

static int event_switch(struct switches *switches, struct pump *pump, enum lane lane,
			const struct kernel_format *format, bool on)
{
	int err;

	if (!format || is_enabled(switches, lane, format) == on)
		return 0;
	err = LANE_SET(&pump->instance, lane, "set_event", "%s%s\n", on ? "" : "!", format->origin);
	if (on && err)
		return err;
	switches->enabled[format->tap.event] ^= (uint8_t)(1U << lane);
	return 0;
}

/* @helper is the entry or the exit. A number may stand for a native call and for a 32-bit one. */
static bool number_is_selected(const struct weft_event_selection *selection, enum helper helper,
			       uint32_t number)
{
	uint32_t exit = helper == HELPER_SYS_EXIT;

	return number < WEFT_MAX_SYSCALLS &&
	       (selection_has_syscall(selection, SYSCALL_ID(WEFT_SYSCALL_ENTRY + exit, number)) ||
		selection_has_syscall(selection,
				      SYSCALL_ID(WEFT_SYSCALL_COMPAT_ENTRY + exit, number)));
}

/*
 * Keeps the kernel from recording the calls that are not selected. Returns whether any call is. If
 * the kernel has no filter, it records every call, and the pump leaves out the others.
 */
static bool calls_narrow(struct pump *pump, const struct weft_event_selection *selection,
			 enum helper helper)
{
	const struct kernel_format *format = pump->helpers[helper];
	char filter[MAX_FILTER_BYTES + sizeof("||id>=1022&&id<=1022")], *end = filter;
	uint32_t count = 0, first = 0;

	for (uint32_t number = 0; number < WEFT_MAX_SYSCALLS; number++) {
		if (!number_is_selected(selection, helper, number)) {
			first = number + 1;
			continue;
		}
		count++;
		if (number_is_selected(selection, helper, number + 1) ||
		    end > filter + MAX_FILTER_BYTES - 1)
			continue;
		if (number == WEFT_MAX_SYSCALLS - 1)
			end += sprintf(end, "||id>=%u||id<0", first);
		else if (first == number)
			end += sprintf(end, "||id==%u", number);
		else
			end += sprintf(end, "||id>=%u&&id<=%u", first, number);
	}
	/* A rule may also name the kernel's own event, which has all calls. */
	if (format && (count || pump->routes[format->tap.event].format)) {
		bool all = count == WEFT_MAX_SYSCALLS || end > filter + MAX_FILTER_BYTES - 1 ||
			   pump->routes[format->tap.event].format;

		LANE_SET(&pump->instance, LANE_CHANNEL,
			 helper == HELPER_SYS_EXIT ? "events/raw_syscalls/sys_exit/filter" :
						     "events/raw_syscalls/sys_enter/filter",
			 "%s", all ? "0" : filter + strlen("||"));
	}
	return count;
}

static unsigned int helpers_needed(struct pump *pump, const struct weft_event_selection *selection)
{
	unsigned int needed = FAMILY_HELPERS | 1U << HELPER_RENAME | 1U << HELPER_EXEC;
	uint32_t contexts = pump->kernel.context_mask;

	for (enum helper helper = HELPER_SYS_ENTER; helper <= HELPER_SYS_EXIT; helper++) {
		if (calls_narrow(pump, selection, helper))
			needed |= 1U << helper;
	}
	if (selection->events)
		needed |= 1U << HELPER_FORK;
	if (selection->events ||
	    contexts & (1U << WEFT_CONTEXT_VIDS | 1U << WEFT_CONTEXT_NAMESPACES))
		needed |= 1U << HELPER_UNSHARE | 1U << HELPER_SETNS;
	if (needed & SYSCALL_HELPERS)
		needed |= 1U << HELPER_NATIVE_EXEC | 1U << HELPER_NATIVE_EXEC_AT;
	return needed | (contexts & 1U << WEFT_CONTEXT_PRIORITY ? 1U << HELPER_SWITCH : 0);
}

/* An empty list would mean all threads to the kernel. */
static bool tracks_nobody(const struct pump *pump)
{
	return pump->pids.narrowed && !pump->progress->has_lists;
}

static void lane_switch(struct pump *pump, enum lane lane, bool on)
{
	int state = on && !tracks_nobody(pump);

	LANE_SET(&pump->instance, lane, "tracing_on", "%d", state);
	if (lane == LANE_CHANNEL && pump->has_hardware_lane)
		LANE_SET(&pump->instance, LANE_HARDWARE, "tracing_on", "%d", state);
}

/*
 * The pump follows tracked threads even while nothing is selected, since it has to know which of
 * them were untracked. It reads all threads again if it has been missing news of them.
 */
static void helpers_switch(struct switches *switches, struct pump *pump, unsigned int needed)
{
	unsigned int news;

	needed |= pump->progress->has_lists ? FAMILY_HELPERS | 1U << HELPER_EXEC : 0;
	news = needed & ~switches->helpers & ~(SYSCALL_HELPERS | 1U << HELPER_FORK);
	for (enum helper i = 0; i < NR_HELPERS; i++) {
		const struct kernel_format *format = pump->helpers[i];

		if (format && i != HELPER_STACK)
			event_switch(switches, pump, lane_of(i), format,
				     needed >> i & 1 || (lane_of(i) == LANE_CHANNEL &&
							 pump->routes[format->tap.event].format));
	}
	switches->helpers = needed;
	lane_switch(pump, LANE_HELPERS, needed);
	if (!news)
		return;
	pthread_mutex_lock(&pump->lock);
	pump_round(pump, false);
	pump_tasks_reload(pump);
	pthread_mutex_unlock(&pump->lock);
}

static bool is_own_uprobe(const struct pump *pump, const struct kernel_format *format)
{
	const struct rule *rule;

	cds_list_for_each_entry(rule, &pump->kernel.buffer.config->rules, link) {
		if (rule->probe && rule->probe->kind == PROBE_USER &&
		    !strncmp(format->origin, rule->probe->system, strlen(rule->probe->system)))
			return true;
	}
	return false;
}

/* The records that the kernel has made so far go by the old routes. */
static void routes_set(struct switches *switches, struct pump *pump,
		       const struct weft_event_selection *selection)
{
	struct kernel_format *format;
	CDS_LIST_HEAD(stopped);

	pthread_mutex_lock(&pump->lock);
	pump_uprobes_stop(pump, &stopped);
	pump_round(pump, true);
	pump->progress->has_uprobes = !cds_list_empty(&pump->uprobes);
	pump->progress->selection = *selection;
	cds_list_for_each_entry(format, &pump->kernel.formats, link) {
		struct route *route = &pump->routes[format->tap.event];

		if (format->doubted && (format->wanted || format->gone))
			switches->enabled[format->tap.event] &= 1U << LANE_HELPERS;
		format->doubted = false;
		if (route->format == format)
			route->format = NULL;
	}
	cds_list_for_each_entry(format, &pump->kernel.formats, link) {
		if (format->wanted && !format->gone)
			pump->routes[format->tap.event].format = format;
	}
	pthread_mutex_unlock(&pump->lock);
	pump_uprobes_remove(pump, &stopped);
}

static void format_switch(struct switches *switches, struct pump *pump,
			  struct kernel_format *format, unsigned int helpers)
{
	unsigned int helper = pump->routes[format->tap.event].helper;
	bool helps = helper && lane_of(helper - 1) == LANE_CHANNEL && helpers >> (helper - 1) & 1;
	int err = 0;

	if (format->wanted &&
	    (format->tap.flags & WEFT_TAP_FAULTS || is_own_uprobe(pump, format))) {
		pthread_mutex_lock(&pump->lock);
		err = pump_uprobe_plant(pump, format);
		pthread_mutex_unlock(&pump->lock);
	} else if (format->is_of_hardware && pump->has_hardware_lane) {
		event_switch(switches, pump, LANE_CHANNEL, format, false);
		err = event_switch(switches, pump, LANE_HARDWARE, format, format->wanted);
	} else if (!format->gone) {
		err = event_switch(switches, pump, LANE_CHANNEL, format, format->wanted || helps);
	}
	format->enabled = format->wanted && !err;
	if (err)
		kernel_format_note_refusal(&pump->kernel, format, -err);
}

int switches_select(struct switches *switches, struct pump *pump,
		    const struct weft_event_selection *selection)
{
	const struct weft_event_selection none = { 0 };
	bool any = memcmp(selection, &none, sizeof(none)) != 0;
	struct kernel_format *format;
	unsigned int helpers;

	cds_list_for_each_entry(format, &pump->kernel.formats, link)
		any |= format->wanted;
	if (!any)
		lane_switch(pump, LANE_CHANNEL, false);
	routes_set(switches, pump, selection);
	helpers = any ? helpers_needed(pump, selection) : 0;
	helpers_switch(switches, pump, helpers);
	cds_list_for_each_entry(format, &pump->kernel.formats, link)
		format_switch(switches, pump, format, helpers);
	switches->selected = any;
	lane_switch(pump, LANE_CHANNEL, any);
	pump_catch_up(pump);

	for (enum helper i = HELPER_SYS_ENTER; i <= HELPER_SYS_EXIT; i++) {
		if (helpers >> i & 1 && !is_enabled(switches, LANE_CHANNEL, pump->helpers[i]))
			return -1;
	}
	return 0;
}

int switches_track(struct switches *switches, struct pump *pump, const struct tracker *pids)
{
	const struct kernel_format *exit = pump->helpers[HELPER_EXIT];
	bool was_enabled = is_enabled(switches, LANE_CHANNEL, exit), adds = false;
	bool recording = switches->selected && !tracks_nobody(pump);
	int err;

	for (size_t i = 0; i < pids->count; i++)
		adds |= !tracker_has(&pump->pids, pids->values[i]);
	/* An exit in the channel's lane proves that a short-lived thread was on its list. */
	event_switch(switches, pump, LANE_CHANNEL, exit, was_enabled || (adds && recording));
	if (tracks_nobody(pump))
		switches->helpers &= ~FAMILY_HELPERS;
	err = pump_track(pump, pids, recording);
	event_switch(switches, pump, LANE_CHANNEL, exit, was_enabled);
	/* The selection that follows turns on what has been off. */
	for (enum lane lane = 0; tracks_nobody(pump) && lane < NR_TRACKING_LANES; lane++)
		lane_switch(pump, lane, false);
	return err;
}

static bool list_has(const char *list, const struct kernel_format *format)
{
	AUTO_FREE char *line = format ? format_text("\n%s\n", format->origin) : NULL;

	return line && strstr(list, line);
}

void switches_read(struct switches *switches, struct pump *pump)
{
	for (enum lane lane = 0; lane < NR_LANES; lane++) {
		AUTO_FREE char *text =
			kernel_file_read(pump->instance.folder_fds[lane], "set_event");
		AUTO_FREE char *list = format_text("\n%s", text ? text : "");
		struct kernel_format *format;

		for (enum helper i = 0; i < NR_HELPERS; i++) {
			if (list_has(list, pump->helpers[i]))
				switches->enabled[pump->helpers[i]->tap.event] |=
					(uint8_t)(1U << lane);
		}
		cds_list_for_each_entry(format, &pump->kernel.formats, link) {
			if (lane == LANE_HELPERS || !list_has(list, format))
				continue;
			switches->enabled[format->tap.event] |= (uint8_t)(1U << lane);
			pump->routes[format->tap.event].format = format;
			format->enabled = true;
		}
	}
}
