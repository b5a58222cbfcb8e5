// SPDX-License-Identifier: MIT
#include <inttypes.h>
#include <linux/perf_event.h>

#include "tools/ctl/call.h"

/* In the order of enum lttng_event_context_type. The daemon knows which of them it has. */
/* clang-format off */
static const char *const context_names[] = {
	"pid", "perf:cpu", "procname", "prio", "nice", "vpid", "tid", "vtid", "ppid", "vppid",
	"pthread_id", "hostname", "ip", "perf:cpu", "perf:thread", "$app", "interruptible",
	"preemptible", "need_reschedule", "migratable", "callstack-kernel", "callstack-user",
	"cgroup_ns", "ipc_ns", "mnt_ns", "net_ns", "pid_ns", "user_ns", "uts_ns", "uid", "euid",
	"suid", "gid", "egid", "sgid", "vuid", "veuid", "vsuid", "vgid", "vegid", "vsgid", "time_ns",
};
/* clang-format on */
_Static_assert(ARRAY_SIZE(context_names) == LTTNG_EVENT_CONTEXT_TIME_NS + 1, "a name for each");

struct lttng_event *lttng_event_create(void)
{
	return calloc(1, sizeof(struct lttng_event));
}

void lttng_event_destroy(struct lttng_event *event)
{
	free(event);
}

static int events_list(bool kernel, enum lttng_event_type type, struct lttng_event **events)
{
	AUTO_JSON *reply = NULL;
	json_t *item;
	size_t i;
	int err;

	if (!events)
		return ctl_fail(LTTNG_ERR_INVALID, "the place for the events is NULL.");
	err = ctl_call(
		"events",
		json_pack("{sb sb}", "kernel", kernel, "syscall", type == LTTNG_EVENT_SYSCALL),
		&reply);
	if (err)
		return err;
	*events = must(
		calloc(json_array_size(json_object_get(reply, "events")) + 1, sizeof(**events)));
	json_array_foreach(json_object_get(reply, "events"), i, item) {
		struct lttng_event *event = *events + i;

		NAME_COPY(event->name, item, "name");
		event->type = type;
		event->enabled = -1;
		event->loglevel = (int)json_integer_value(json_object_get(item, "level"));
	}
	return (int)i;
}

int lttng_list_tracepoints(struct lttng_handle *handle, struct lttng_event **events)
{
	int err = ctl_domain_check(handle);

	return err ? err :
		     events_list(handle->domain.type == LTTNG_DOMAIN_KERNEL, LTTNG_EVENT_TRACEPOINT,
				 events);
}

int lttng_list_syscalls(struct lttng_event **events)
{
	return events_list(true, LTTNG_EVENT_SYSCALL, events);
}

/* The caller gives the name of the field, such as perf_thread_cpu_cycles. */
static char *counter_name(const char *kind, const struct lttng_event_perf_counter_ctx *counter)
{
	AUTO_FREE char *field = must(strndup(counter->name, sizeof(counter->name)));
	AUTO_FREE char *prefix = format_text("perf_%s_", kind + strlen("perf:"));
	char *own = strncmp(field, prefix, strlen(prefix)) ? field : field + strlen(prefix);
	char *end;

	/* As the command names it, with the number in the field's name. */
	if (counter->type == PERF_TYPE_RAW && !strncmp(own, "raw_r", strlen("raw_r")) &&
	    strtoull(own + strlen("raw_r"), &end, 16) == counter->config && *end == '_')
		return format_text("%s:raw:%.*s:%s", kind, (int)(end - own - strlen("raw_")),
				   own + strlen("raw_"), end + 1);
	if (counter->type == PERF_TYPE_RAW)
		return format_text("%s:raw:r%" PRIx64 ":%s", kind, counter->config, own);
	for (char *at = own; (at = strchr(at, '_'));)
		*at = '-';
	return format_text("%s:%s", kind, own);
}

int lttng_add_context(struct lttng_handle *handle, struct lttng_event_context *context,
		      const char *event_name, const char *channel_name)
{
	AUTO_FREE char *counter = NULL;
	const char *name;

	if (!context || (size_t)context->ctx >= ARRAY_SIZE(context_names))
		return ctl_fail(LTTNG_ERR_INVALID, "the context is NULL, or of no known type.");
	name = context_names[context->ctx];
	if (!strncmp(name, "perf:", strlen("perf:")))
		name = counter = counter_name(name, &context->u.perf_counter);
	return ctl_domain_call(handle, channel_name, "add-context",
			       json_pack("{s[o]}", "names", wire_text(name)));
}

int lttng_enable_event_with_exclusions(struct lttng_handle *handle, struct lttng_event *event,
				       const char *channel_name, const char *filter,
				       int nr_exclusions, char **exclusions)
{
	AUTO_JSON *rule = NULL;
	int err;

	if (!event || (nr_exclusions > 0 && !exclusions))
		return ctl_fail(LTTNG_ERR_INVALID, "the event or its exclusions are NULL.");
	if (event->type > LTTNG_EVENT_TRACEPOINT && event->type != LTTNG_EVENT_SYSCALL)
		return ctl_fail(LTTNG_ERR_NOT_SUPPORTED,
				"this library enables only tracepoints and system calls.");
	rule = json_pack("{s[o] s[] so* so* sb sb}", "names",
			 *event->name ? NAME_JSON(event->name) : json_string("*"), "exclusions",
			 "filter", filter ? wire_text(filter) : NULL, "level",
			 event->loglevel_type ? json_integer(event->loglevel) : NULL, "level_only",
			 event->loglevel_type == LTTNG_EVENT_LOGLEVEL_SINGLE, "syscall",
			 event->type == LTTNG_EVENT_SYSCALL);
	for (int i = 0; i < nr_exclusions; i++)
		json_array_append_new(json_object_get(rule, "exclusions"),
				      wire_text(exclusions[i]));
	err = ctl_domain_call(handle, channel_name, "enable-event", json_copy(rule));
	if (err || event->type != LTTNG_EVENT_ALL || handle->domain.type != LTTNG_DOMAIN_KERNEL ||
	    (*event->name && strcmp(event->name, "*") != 0))
		return err;
	json_object_set_new(rule, "syscall", json_true());
	return ctl_domain_call(handle, channel_name, "enable-event", json_copy(rule));
}

int lttng_enable_event_with_filter(struct lttng_handle *handle, struct lttng_event *event,
				   const char *channel_name, const char *filter)
{
	return lttng_enable_event_with_exclusions(handle, event, channel_name, filter, 0, NULL);
}

int lttng_enable_event(struct lttng_handle *handle, struct lttng_event *event,
		       const char *channel_name)
{
	return lttng_enable_event_with_filter(handle, event, channel_name, NULL);
}

int lttng_disable_event(struct lttng_handle *handle, const char *name, const char *channel_name)
{
	return ctl_domain_call(handle, channel_name, "disable-event",
			       name ? json_pack("{s[o]}", "names", wire_text(name)) :
				      json_pack("{sb}", "all", true));
}
