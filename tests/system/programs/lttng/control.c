// SPDX-License-Identifier: MIT
/*
 * Usage: control FOLDER COMMAND
 * Records the command through liblttng-ctl, and prints what each call returned.
 */
#include <lttng/lttng.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SHOW(call) printf("%s: %d\n", #call, (int)(call))

static void sessions_show(void)
{
	struct lttng_session *sessions = NULL;
	int count = lttng_list_sessions(&sessions);

	printf("%d sessions\n", count);
	for (int i = 0; i < count; i++)
		printf("%s, enabled: %u, in %s\n", sessions[i].name, sessions[i].enabled,
		       strrchr(sessions[i].path, '/'));
	free(sessions);
}

static int rule_add(struct lttng_handle *handle, const char *name, const char *filter,
		    char *exclusion, int level)
{
	struct lttng_event *event = lttng_event_create();
	int result;

	snprintf(event->name, sizeof(event->name), "%s", name);
	event->type = LTTNG_EVENT_TRACEPOINT;
	event->loglevel_type = level < 0 ? LTTNG_EVENT_LOGLEVEL_ALL : LTTNG_EVENT_LOGLEVEL_RANGE;
	event->loglevel = level;
	if (exclusion)
		result = lttng_enable_event_with_exclusions(handle, event, "c", filter, 1,
							    &exclusion);
	else if (filter)
		result = lttng_enable_event_with_filter(handle, event, "c", filter);
	else
		result = lttng_enable_event(handle, event, "c");
	lttng_event_destroy(event);
	return result;
}

static void channel_set_up(struct lttng_handle *handle)
{
	struct lttng_event_context context = { .ctx = LTTNG_EVENT_CONTEXT_PROCNAME };
	struct lttng_channel *channel = lttng_channel_create(&handle->domain);

	channel->name[0] = 'c';
	/* LTTng 2.16 records nothing in a channel that is created without this. */
	channel->enabled = 1;
	channel->attr.overwrite = 0;
	channel->attr.subbuf_size = 32768;
	channel->attr.num_subbuf = 2;
	channel->attr.read_timer_interval = 200;
	channel->attr.output = LTTNG_EVENT_MMAP;
	SHOW(lttng_enable_channel(handle, channel));
	lttng_channel_destroy(channel);

	SHOW(lttng_add_context(handle, &context, NULL, "c"));
	SHOW(rule_add(handle, "all:ten", NULL, NULL, -1));
	SHOW(rule_add(handle, "all:ten", NULL, NULL, -1));
	SHOW(rule_add(handle, "all:enums", "wide == 0", NULL, -1));
	SHOW(rule_add(handle, "all:enums", "wide ==", NULL, -1));
	SHOW(rule_add(handle, "all:*", NULL, (char[]){ "all:integers" }, LTTNG_LOGLEVEL_WARNING));
	SHOW(rule_add(handle, "all:route", NULL, NULL, -1));
	SHOW(lttng_disable_event(handle, "all:route", "c"));
	SHOW(lttng_disable_event(handle, "all:none", "c"));
	SHOW(lttng_disable_channel(handle, "none"));
}

static void session_clear(void)
{
	struct lttng_clear_handle *handle;
	enum lttng_error_code result;

	SHOW(lttng_clear_session("s", &handle));
	SHOW(lttng_clear_handle_wait_for_completion(handle, -1));
	SHOW(lttng_clear_handle_get_result(handle, &result));
	SHOW(result);
	lttng_clear_handle_destroy(handle);
}

static void snapshot_take(struct lttng_domain *domain, const char *folder, const char *command)
{
	struct lttng_snapshot_output *output = lttng_snapshot_output_create(), *listed;
	struct lttng_handle *handle = lttng_create_handle("t", domain);
	struct lttng_snapshot_output_list *list;

	SHOW(lttng_create_session_snapshot("t", NULL));
	SHOW(lttng_snapshot_output_set_name("mine", output));
	SHOW(lttng_snapshot_output_set_size(1 << 30, output));
	SHOW(lttng_snapshot_output_set_ctrl_url(folder, output));
	SHOW(lttng_snapshot_add_output("t", output));
	SHOW(lttng_snapshot_add_output("t", output));
	SHOW(lttng_snapshot_list_output("t", &list));
	while ((listed = lttng_snapshot_output_list_get_next(list)))
		printf("%u: %s\n", lttng_snapshot_output_get_id(listed),
		       lttng_snapshot_output_get_name(listed));
	lttng_snapshot_output_list_destroy(list);
	SHOW(rule_add(handle, "all:ten", NULL, NULL, -1));
	SHOW(lttng_start_tracing("t"));
	SHOW(system(command)); /* NOLINT(cert-env33-c): the test's own command */
	SHOW(lttng_snapshot_record("t", NULL, 1));
	SHOW(lttng_snapshot_del_output("t", output));
	SHOW(lttng_destroy_session("t"));
	lttng_snapshot_output_destroy(output);
	lttng_destroy_handle(handle);
}

int main(int argc, char **argv)
{
	struct lttng_domain domain = { .type = LTTNG_DOMAIN_UST, .buf_type = LTTNG_BUFFER_PER_UID };
	struct lttng_handle *handle = lttng_create_handle("s", &domain);
	struct lttng_event *events = NULL;

	setvbuf(stdout, NULL, _IOLBF, 0);
	SHOW(lttng_session_daemon_alive());
	SHOW(lttng_start_tracing("s"));
	if (argc != 3)
		return puts(lttng_strerror(lttng_start_tracing("s"))) < 0;
	SHOW(lttng_create_session("s", argv[1]));
	SHOW(lttng_create_session("s", argv[1]));
	SHOW(lttng_start_tracing("s"));
	channel_set_up(handle);
	SHOW(lttng_list_tracepoints(handle, &events) >= 0);
	free(events);
	lttng_destroy_handle(handle);
	sessions_show();
	SHOW(lttng_start_tracing("s"));
	SHOW(lttng_start_tracing("s"));
	sessions_show();
	SHOW(system(argv[2])); /* NOLINT(cert-env33-c): the test's own command */
	session_clear();
	SHOW(system(argv[2])); /* NOLINT(cert-env33-c): the test's own command */
	SHOW(lttng_stop_tracing("s"));
	SHOW(lttng_stop_tracing("s"));
	SHOW(lttng_data_pending("s"));
	SHOW(lttng_destroy_session("s"));
	SHOW(lttng_destroy_session("s"));
	sessions_show();
	snapshot_take(&domain, argv[1], argv[2]);
	return 0;
}
