// SPDX-License-Identifier: MIT
/* Turns a channel's rules into what its source is to record. */
#include <string.h>
#include <sys/param.h>

#include "daemon/base/cpus.h"
#include "daemon/base/kernel-limits.h"
#include "daemon/base/module.h"
#include "daemon/base/tracefs-refusal.h"
#include "daemon/base/tracefs.h"
#include "daemon/drain/drain.h"
#include "daemon/kernel/filter.h"
#include "daemon/kernel/hotplug.h"
#include "daemon/kernel/probe.h"
#include "daemon/kernel/source.h"

static const struct kernel_source *source_of(const struct kernel_buffer *kernel)
{
	return caa_container_of(kernel->buffer.ops, const struct kernel_source, ops);
}

void kernel_buffer_init(struct kernel_buffer *kernel, const struct kernel_source *source,
			struct channel_config *config)
{
	CDS_INIT_LIST_HEAD(&kernel->formats);
	pthread_mutex_init(&kernel->formats_lock, NULL);
	kernel->made_in_lockdown = kernel_events_are_restricted();
	buffer_init(&kernel->buffer, &source->ops, config);
}

void kernel_buffer_fini(struct kernel_buffer *kernel)
{
	struct kernel_format *format, *next;

	cds_list_for_each_entry_safe(format, next, &kernel->formats, link)
		kernel_format_free(format);
	gates_free(kernel->gates);
	tracker_reset(&kernel->pids, true);
	free(kernel->described);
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
		WRITE_ONCE(format->gone, true);
	}
	format = kernel->nr_reissued <= UINT16_MAX ? kernel_format_load(origin, name) : NULL;
	if (!format)
		return NULL;
	/* The kernel may reuse an event's id, but not while our module is holding that event. */
	format->id = WEFT_KERNEL_TAPS + format->tap.event;
	pthread_mutex_lock(&kernel->formats_lock);
	cds_list_for_each_entry(other, &kernel->formats, link) {
		if (other->id != format->id)
			continue;
		WRITE_ONCE(other->gone, true);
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
	struct rule *rule;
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

	/* Under lockdown only the module can record these, and this channel was made without it. */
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
	struct cds_list_head *rules = &kernel->buffer.config->rules;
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
		kernel_rule_find_fields(choice->rule);
	}
	return result;
}

/*
 * A rule may be older than the lockdown, or come from a saved session. A channel does not start
 * with a rule that can record nothing. One that is recording goes on with the rest, and a note.
 */
static int rules_review(struct kernel_buffer *kernel, struct error *error)
{
	const struct channel_config *config = kernel->buffer.config;
	bool starts = !kernel->recording && !kernel->buffer.inherited;
	const struct rule *rule;
	struct error cause;

	if (!kernel_events_are_restricted())
		return 0;
	if (starts && !kernel->in_module)
		return tracefs_refuse(-EPERM, error);
	cds_list_for_each_entry(rule, &config->rules, link) {
		enum rule_reach reach =
			rule->enabled ? kernel_rule_reach(rule, &cause) : REACH_WHOLE;

		if (reach == REACH_NONE && starts)
			return fail_as(error, cause.code, "%s Or disable that rule.", cause.text);
		if (reach == REACH_NONE || (reach == REACH_PART && !kernel->made_in_lockdown) ||
		    !kernel->in_module)
			note(config->notes,
			     LOCKDOWN_CAUSE
			     ", so channel \"%s\" now records %s. The rest is missing and not counted.",
			     config->name,
			     kernel->in_module ? "only the module's own probes" : "nothing");
	}
	return 0;
}

static void gates_apply(struct kernel_buffer *kernel)
{
	if (!kernel->gates)
		return;
	/* Records that are already in the rings are filtered by the old rules. */
	if (kernel->recording && kernel->buffer.config->drained &&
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

void kernel_filters_add_contexts(struct channel_config *config)
{
	const struct rule *rule;

	cds_list_for_each_entry(rule, &config->rules, link)
		config->contexts.unshown_mask |= filter_context_mask(rule->filter);
}

void kernel_format_note_refusal(struct kernel_buffer *kernel, const struct kernel_format *format,
				int cause)
{
	note(kernel->buffer.config->notes, "the kernel does not let %s be recorded: %s.",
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

	hotplug_listen();
	kernel->context_mask = contexts_mask(&buffer->config->contexts);

	/* A machine may have room for far more CPUs than it has. */
	cpus_read(cpus);
	buffer_rings_init(buffer, nr_rings, 0);
	buffer->nr_threads = MIN(buffer->nr_threads, drain_threads_for(cpus->nr_online));
	for (unsigned int i = 0; i < nr_rings; i++) {
		buffer->rings[i].ring_bytes = channel_ring_bytes(buffer->config);
		buffer->rings[i].block_bytes = (uint32_t)buffer->config->settings.block_bytes;
	}

	/*
	 * Inherited rings may hold the records of any rule, even a disabled one, so the formats of
	 * all rules are loaded.
	 */
	rules_choose(&choice, true, &ignored);
	formats_unwant(kernel);
	gates_apply(kernel);
}

int kernel_buffer_select(struct buffer *buffer, bool recording, struct error *error)
{
	struct kernel_buffer *kernel = kernel_of(buffer);
	struct choice choice = { .kernel = kernel };
	int result;

	result = recording ? rules_choose(&choice, false, error) : 0;
	if (recording && !result)
		result = rules_review(kernel, error);
	gates_apply(kernel);
	/* Readers go by the declared events, so these are declared even if they never occur. */
	for (unsigned int i = 0; i < WEFT_NR_KERNEL_EVENTS; i++) {
		if (choice.declared_mask >> i & 1)
			event_class_get(&buffer->classes, choice.declared[i]);
	}
	if (!result) {
		MAY_WAIT;

		result = source_of(kernel)->select(kernel, &choice.selection, error);
	}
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
	{
		MAY_WAIT;

		if (source_of(kernel)->track(kernel, pids, error))
			return -1;
	}
	tracker_reset(&kernel->pids, true);
	tracker_copy(&kernel->pids, pids);
	return 0;
}

int kernel_filter_check(const struct channel_config *config, const struct filter *filter,
			struct error *error)
{
	if (!(filter_context_mask(filter) & ~contexts_mask(&config->contexts)))
		return 0;
	return fail_as(
		error, "started",
		"channel \"%s\" has been recording without a context that this filter needs.\nAdd the rule before \"weft start\", or to a new channel.",
		config->name);
}

void kernel_ring_arrive(struct kernel_buffer *kernel, struct ring *ring, const void *data)
{
	pthread_mutex_lock(&ring->lock);
	WRITE_ONCE(ring->tail_pos, ring->control->tail_pos);
	WRITE_ONCE(ring->data, data);
	pthread_mutex_unlock(&ring->lock);
	add_relaxed(&kernel->buffer.memory_bytes, ring->ring_bytes);
}

void kernel_buffer_reselect(struct buffer *buffer)
{
	struct kernel_buffer *kernel = kernel_of(buffer);
	struct kernel_format *format;
	struct error error;

	/* A kernel module that was removed took its events along, and may return with others. */
	cds_list_for_each_entry(format, &kernel->formats, link) {
		if (kernel->in_module || format->gone)
			continue;
		WRITE_ONCE(format->gone, !kernel_format_is_current(format));
		format->doubted = true;
	}
	if (kernel->recording && kernel_buffer_select(&kernel->buffer, true, &error))
		note(kernel->buffer.config->notes, "%s", error.text);
}

void kernel_buffer_keep_pids(struct buffer *buffer)
{
	kernel_of(buffer)->has_kept_pids = true;
}

/* tracefs can stamp events with the TSC, but with no other CPU's counter. */
bool kernel_buffer_has_clock(struct buffer *buffer, enum weft_clock_source source)
{
	return kernel_of(buffer)->in_module || source == WEFT_CLOCK_TSC ||
	       source == WEFT_CLOCK_MONOTONIC;
}
