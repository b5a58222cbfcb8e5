// SPDX-License-Identifier: MIT
/* Turns a channel's rules into what its source is to record. */
#include <linux/netlink.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>

#include "daemon/base/cpus.h"
#include "daemon/drain/drain.h"
#include "daemon/kernel/filter.h"
#include "daemon/base/kernel-limits.h"
#include "daemon/kernel/probe.h"
#include "daemon/kernel/source.h"
#include "daemon/base/tracefs.h"
#include "daemon/base/module.h"
#include "daemon/session/session.h"

bool kernel_buffers_refused;

static CDS_LIST_HEAD(open_buffers);
static int watch_fd = -1;

static const struct kernel_source *source_of(const struct kernel_buffer *kernel)
{
	return caa_container_of(kernel->buffer.ops, const struct kernel_source, ops);
}

struct buffer *kernel_buffer_create(struct channel *channel, struct error *error)
{
	struct buffer *buffer;

	if (kernel_buffers_refused) {
		(void)fail_as(error, "no-kernel",
			      "the daemon was started with --no-kernel.\nStart it again without.");
		return NULL;
	}
	if (kernel_events_refresh() && kernel_events_are_restricted() && !module_probes()) {
		tracefs_refuse(-EPERM, error);
		return NULL;
	}
	buffer = kernel_module_create(channel);
	return buffer ? buffer : kernel_instance_create(channel, error);
}

void kernel_buffer_init(struct kernel_buffer *kernel, const struct kernel_source *source,
			struct channel *channel)
{
	CDS_INIT_LIST_HEAD(&kernel->link);
	CDS_INIT_LIST_HEAD(&kernel->formats);
	pthread_mutex_init(&kernel->formats_lock, NULL);
	kernel->made_in_lockdown = kernel_events_are_restricted();
	buffer_init(&kernel->buffer, &source->ops, channel);
}

void kernel_buffer_fini(struct kernel_buffer *kernel)
{
	struct kernel_format *format, *next;

	cds_list_del(&kernel->link);
	cds_list_for_each_entry_safe(format, next, &kernel->formats, link)
		kernel_format_free(format);
	gates_free(kernel->gates);
	tracker_reset(&kernel->pids, true);
	free(kernel->described);
	kernel_probes_sweep();
}

struct kernel_format *kernel_buffer_format(struct kernel_buffer *kernel, const char *origin,
					   const char *name)
{
	struct kernel_format *format, *other;

	cds_list_for_each_entry(format, &kernel->formats, link) {
		if (format->gone || strcmp(format->origin, origin) != 0)
			continue;
		if (format->enabled || format->wanted || kernel_format_is_current(format))
			return format;
		format->gone = true;
	}
	format = kernel->nr_reissued <= UINT16_MAX ? kernel_format_load(origin, name) : NULL;
	if (!format)
		return NULL;
	/* The module holds on to its events, so only with tracefs is an id ever given out again. */
	format->id = WEFT_KERNEL_TAPS + format->tap.event;
	pthread_mutex_lock(&kernel->formats_lock);
	cds_list_for_each_entry(other, &kernel->formats, link) {
		if (other->id != format->id)
			continue;
		other->gone = true;
		if (!kernel->in_module)
			format->id = 2 * WEFT_KERNEL_TAPS + kernel->nr_reissued++;
	}
	cds_list_add(&format->link, &kernel->formats);
	pthread_mutex_unlock(&kernel->formats_lock);
	return format;
}

const struct description *kernel_buffer_describe(void *buffer, uint32_t id)
{
	struct kernel_buffer *kernel = kernel_of(buffer);
	const struct description *found = NULL;
	const struct kernel_format *format;

	if (id < WEFT_KERNEL_TAPS) {
		free(kernel->described);
		return kernel->described = fixed_event_describe(id);
	}
	pthread_mutex_lock(&kernel->formats_lock);
	cds_list_for_each_entry(format, &kernel->formats, link) {
		if (format->id == id && !found)
			found = format->description;
	}
	pthread_mutex_unlock(&kernel->formats_lock);
	return found;
}

static bool record_passes(void *buffer, const struct weft_record *record, uint32_t size_bytes,
			  uint32_t cpu)
{
	const struct kernel_buffer *kernel = kernel_of(buffer);

	return gates_pass(kernel->gates, kernel->context_mask, record, size_bytes, cpu);
}

struct choice {
	struct kernel_buffer *kernel;
	const struct rule *rule;
	struct weft_event_selection selection;
	uint32_t declared[WEFT_NR_KERNEL_EVENTS];
	uint64_t declared_mask;
};

static void event_choose(const struct kernel_event *event, void *arg)
{
	struct choice *choice = arg;
	struct kernel_buffer *kernel = choice->kernel;
	const struct filter *filter = choice->rule->filter;
	AUTO_FREE struct description *fixed = NULL;
	struct kernel_format *format = NULL;
	uint32_t id = event->id;

	/* The module has been loaded since the channel was made, and only it is allowed these. */
	if (kernel_events_are_restricted() && !kernel->in_module)
		return;
	if (id == GENERIC_EVENT ||
	    (id < WEFT_NR_KERNEL_EVENTS && !(kernel->direct_events >> id & 1))) {
		format = kernel_buffer_format(kernel, event->origin, event->name);
		if (!format)
			return;
		id = format->id;
	} else if (filter) {
		fixed = fixed_event_describe(id);
	}
	if (kernel->gates &&
	    !gates_draft(kernel->gates, id, filter, format ? format->description : fixed))
		return;

	if (event->id < WEFT_NR_KERNEL_EVENTS) {
		choice->declared[event->id] = id;
		choice->declared_mask |= 1ULL << event->id;
	}
	if (format)
		format->wanted = true;
	else if (id < WEFT_NR_KERNEL_EVENTS)
		choice->selection.events |= 1ULL << id;
	else if (is_syscall_id(id))
		choice->selection.syscalls[(id - WEFT_KERNEL_SYSCALLS) / WEFT_MAX_SYSCALLS]
					  [id % WEFT_MAX_SYSCALLS / 64] |= 1ULL << id % 64;
}

/* Marks the formats that the rules want, and drafts the gates. */
static int rules_choose(struct choice *choice, bool disabled_too, struct error *error)
{
	struct kernel_buffer *kernel = choice->kernel;
	struct cds_list_head *rules = &kernel->buffer.channel->rules;
	int result = 0;

	cds_list_for_each_entry(choice->rule, rules, link) {
		if (choice->rule->filter && !kernel->gates)
			kernel->gates = gates_create();
	}
	kernel_events_refresh();
	cds_list_for_each_entry(choice->rule, rules, link) {
		if (!choice->rule->enabled && !disabled_too)
			continue;
		if (choice->rule->probe && !kernel_events_are_restricted())
			result |= kernel_probe_define(choice->rule, error);
		kernel_rule_for_each(choice->rule, event_choose, choice);
	}
	return result;
}

/*
 * A rule may be older than the lockdown, or come from a saved session. A channel does not start
 * with a rule that can record nothing. One that is recording goes on with the rest, and a note.
 */
static int rules_review(struct kernel_buffer *kernel, struct error *error)
{
	const struct channel *channel = kernel->buffer.channel;
	bool starts = !kernel->recording && !kernel->buffer.inherited;
	const struct rule *rule;
	struct error cause;

	if (!kernel_events_are_restricted())
		return 0;
	if (starts && !kernel->in_module)
		return tracefs_refuse(-EPERM, error);
	cds_list_for_each_entry(rule, &channel->rules, link) {
		enum rule_reach reach =
			rule->enabled ? kernel_rule_reach(rule, &cause) : REACH_WHOLE;

		if (reach == REACH_NONE && starts)
			return fail_as(error, cause.code, "%s Or disable that rule.", cause.text);
		if (reach == REACH_NONE || (reach == REACH_PART && !kernel->made_in_lockdown) ||
		    !kernel->in_module)
			session_note(
				channel->session,
				LOCKDOWN_CAUSE
				", so channel \"%s\" now records %s. The rest is missing and not counted.",
				channel->name,
				kernel->in_module ? "only the module's own probes" : "nothing");
	}
	return 0;
}

static void gates_apply(struct kernel_buffer *kernel)
{
	if (!kernel->gates)
		return;
	/* What is in the rings is judged by the rules of its own time. */
	if (kernel->recording && kernel->buffer.channel->drained &&
	    gates_would_change(kernel->gates))
		drain_flush(&kernel->buffer);
	gates_publish(kernel->gates);
	/* Pairs with the encoder, which must see the gates if it sees this. */
	store_release(&kernel->buffer.classes.passes, record_passes);
}

static void formats_unwant(struct kernel_buffer *kernel)
{
	struct kernel_format *format;

	cds_list_for_each_entry(format, &kernel->formats, link)
		format->wanted = false;
}

static void watch_start(void)
{
	struct sockaddr_nl address = { .nl_family = AF_NETLINK, .nl_groups = 1 };

	if (watch_fd >= 0)
		return;
	watch_fd = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK,
			  NETLINK_KOBJECT_UEVENT);
	if (watch_fd >= 0 && bind(watch_fd, (const void *)&address, sizeof(address))) {
		close(watch_fd);
		watch_fd = -1;
	}
}

void kernel_filters_add_contexts(struct channel *channel)
{
	const struct rule *rule;

	cds_list_for_each_entry(rule, &channel->rules, link)
		channel->contexts.unshown_mask |= filter_context_mask(rule->filter);
}

void kernel_format_note_refusal(struct kernel_buffer *kernel, const struct kernel_format *format,
				int cause)
{
	session_note(
		kernel->buffer.channel->session, "the kernel does not let %s be recorded: %s.",
		format->description->name,
		cause == EINTR ?
			"another tool is using that uprobe, in a way that cannot be shared.\nMake a new one at the same place, with --userspace-probe" :
			strerror(cause));
}

void kernel_buffer_prepare(struct kernel_buffer *kernel, unsigned int nr_rings)
{
	struct buffer *buffer = &kernel->buffer;
	struct choice choice = { .kernel = kernel };
	AUTO_FREE struct cpus *cpus = NEW(struct cpus);
	struct error ignored;

	watch_start();
	cds_list_del(&kernel->link);
	cds_list_add(&kernel->link, &open_buffers);
	kernel->context_mask = contexts_mask(&buffer->channel->contexts);

	/* A machine may have room for far more CPUs than it has. */
	cpus_read(cpus);
	buffer_rings_init(buffer, nr_rings, 0);
	buffer->nr_threads = MIN(buffer->nr_threads, drain_threads_for(cpus->nr_online));
	for (unsigned int i = 0; i < nr_rings; i++) {
		buffer->rings[i].ring_bytes = channel_ring_bytes(buffer->channel);
		buffer->rings[i].block_bytes = (uint32_t)buffer->channel->settings.block_bytes;
	}

	/*
	 * Rings that are taken over hold the records of any of the rules, before any is selected.
	 */
	rules_choose(&choice, true, &ignored);
	formats_unwant(kernel);
	gates_apply(kernel);
}

int kernel_buffer_select(struct buffer *buffer, bool recording, struct error *error)
{
	struct kernel_buffer *kernel = kernel_of(buffer);
	struct choice choice = { .kernel = kernel };
	int result = recording ? rules_choose(&choice, false, error) : 0;

	if (recording && !result)
		result = rules_review(kernel, error);
	gates_apply(kernel);
	/* Readers decide what they can analyse by what is declared, so do not wait for these. */
	for (unsigned int i = 0; i < WEFT_NR_KERNEL_EVENTS; i++) {
		if (choice.declared_mask >> i & 1)
			event_class_get(&buffer->classes, choice.declared[i]);
	}
	if (!result)
		result = source_of(kernel)->select(kernel, &choice.selection, error);
	formats_unwant(kernel);
	if (!result)
		kernel->recording = recording;
	return result;
}

void kernel_buffer_shut(struct buffer *buffer)
{
	struct error ignored;

	kernel_buffer_select(buffer, false, &ignored);
}

int kernel_buffer_track(struct buffer *buffer, const struct tracker *pids, struct error *error)
{
	struct kernel_buffer *kernel = kernel_of(buffer);

	if (trackers_are_equal(&kernel->pids, pids))
		return 0;
	if (source_of(kernel)->track(kernel, pids, error))
		return -1;
	tracker_reset(&kernel->pids, true);
	tracker_copy(&kernel->pids, pids);
	return 0;
}

int kernel_filter_check(const struct channel *channel, const struct filter *filter,
			struct error *error)
{
	if (!channel->opened || !(filter_context_mask(filter) & ~contexts_mask(&channel->contexts)))
		return 0;
	return fail_as(
		error, "started",
		"channel \"%s\" has been recording without a context that this filter needs.\nAdd the rule before \"weft start\", or to a new channel.",
		channel->name);
}

void kernel_ring_arrive(struct kernel_buffer *kernel, struct ring *ring, const void *data)
{
	pthread_mutex_lock(&ring->lock);
	WRITE_ONCE(ring->tail_pos, ring->control->tail_pos);
	WRITE_ONCE(ring->data, data);
	pthread_mutex_unlock(&ring->lock);
	kernel->buffer.memory_bytes += ring->ring_bytes;
}

int kernel_watch_fd(void)
{
	return watch_fd;
}

static void buffer_reselect(struct kernel_buffer *kernel)
{
	struct kernel_format *format;
	struct error error;

	/* A module that went took its events with it, and may be back with others. */
	cds_list_for_each_entry(format, &kernel->formats, link) {
		if (kernel->in_module || format->gone)
			continue;
		format->gone = !kernel_format_is_current(format);
		format->doubted = true;
	}
	if (kernel->recording && kernel_buffer_select(&kernel->buffer, true, &error))
		session_note(kernel->buffer.channel->session, "%s", error.text);
}

void kernel_watch_update(void)
{
	struct kernel_buffer *kernel;
	bool modules = false;
	char news[256] = "";
	ssize_t got;

	/* Each starts as "add@/module/name". If some were lost, any may have been that. */
	while ((got = recv(watch_fd, news, sizeof(news) - 1, 0)) > 0 ||
	       (got < 0 && errno == ENOBUFS))
		modules |= got < 0 || strstr(news, "@/module/");
	cds_list_for_each_entry(kernel, &open_buffers, link) {
		if (!kernel->buffer.open || kernel->buffer.finished)
			continue;
		kernel->buffer.ops->sync(&kernel->buffer);
		if (modules)
			buffer_reselect(kernel);
	}
}
