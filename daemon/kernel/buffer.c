// SPDX-License-Identifier: MIT
/* Turns a channel's rules into what its source is to record. */
#include <string.h>
#include <sys/param.h>

#include "daemon/base/cpus.h"
#include "daemon/base/kernel-limits.h"
#include "daemon/base/module.h"
#include "daemon/base/tracefs-refusal.h"
#include "daemon/base/tracefs.h"
#include "daemon/base/wake.h"
#include "daemon/drain/drain.h"
#include "daemon/drain/region.h"
#include "daemon/kernel/filter.h"
#include "daemon/kernel/hotplug.h"
#include "daemon/kernel/missing.h"
#include "daemon/kernel/probe.h"
#include "daemon/kernel/source.h"

#define CHECK_PERIOD_NS NS_PER_S

#define TRACKED_CHILDREN "earlier children of tracked processes"

static const struct kernel_source *source_of(const struct kernel_buffer *kernel)
{
	return caa_container_of(kernel->buffer.ops, const struct kernel_source, ops);
}

void kernel_buffer_init(struct kernel_buffer *kernel, const struct kernel_source *source,
			struct channel_config *config)
{
	CDS_INIT_LIST_HEAD(&kernel->formats);
	pthread_mutex_init(&kernel->formats_lock, NULL);
	kernel->noted = config->persistent ? json_object() : NULL;
	kernel->made_in_lockdown = kernel_events_are_restricted();
	buffer_init(&kernel->buffer, &source->ops, config);
}

void kernel_buffer_fini(struct kernel_buffer *kernel)
{
	struct kernel_format *format, *next;

	cds_list_for_each_entry_safe(format, next, &kernel->formats, link)
		kernel_format_free(format);
	gates_free(kernel->gates);
	json_decref(kernel->noted);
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
	/* The kernel reuses the id of an event that has gone, whose records may be in the rings. */
	format->id = format->tap.record_id;
	pthread_mutex_lock(&kernel->formats_lock);
	cds_list_for_each_entry(other, &kernel->formats, link) {
		if (other->id != format->id)
			continue;
		WRITE_ONCE(other->gone, true);
		if (!kernel->in_module || other->was_enabled)
			format->id = 2 * WEFT_KERNEL_TAPS + kernel->nr_reissued++;
	}
	format->tap.record_id = format->id;
	cds_list_add(&format->link, &kernel->formats);
	pthread_mutex_unlock(&kernel->formats_lock);
	return format;
}

struct cds_list_head *kernel_formats_first(struct kernel_buffer *kernel)
{
	struct cds_list_head *first;

	pthread_mutex_lock(&kernel->formats_lock);
	first = kernel->formats.next;
	pthread_mutex_unlock(&kernel->formats_lock);
	return first;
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

static json_t *description_json(const struct description *event)
{
	json_t *list = json_pack("[o]", wire_text(event->name));

	for (const struct field *field = event->fields; field < event->fields + event->nr_fields;
	     field++)
		json_array_append_new(list, json_pack("[oiiiii]", wire_text(field->name),
						      field->type, field->shape, field->size_bytes,
						      field->flags, field->length));
	return list;
}

static void event_note(struct kernel_buffer *kernel, uint32_t id,
		       const struct kernel_format *format)
{
	AUTO_FREE char *key = format_text("%u", syscall_entry_of(id));

	/* A system call with no name has no text, and is left out. */
	json_object_set_new(kernel->noted, key,
			    format ? description_json(format->description) :
				     json_string(fixed_event_text(id)));
}

static void events_store(struct kernel_buffer *kernel)
{
	AUTO_FREE char *text = NULL;

	for (uint32_t id = DUMP_START; id <= DUMP_LAST; id++)
		event_note(kernel, id, NULL);
	text = wire_encode(kernel->noted);
	region_note(kernel->buffer.config->notes, NOTE_KERNEL_EVENTS, kernel->buffer.seed, text,
		    strlen(text));
}

struct choice {
	struct kernel_buffer *kernel;
	struct rule *rule;
	struct weft_event_selection selection;
	uint32_t declared[WEFT_NR_KERNEL_EVENTS];
	uint64_t declared_mask;
	bool is_late; /* the rule at hand */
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
		if (event->origin)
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

	if (kernel->noted)
		event_note(kernel, id, format);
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
 * with a rule that can record nothing. One that is recording goes on with the rest, and a gap.
 */
static int rules_review(struct kernel_buffer *kernel, struct error *error)
{
	const struct channel_config *config = kernel->buffer.config;
	bool starts = !kernel->recording && !kernel->resumes;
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
		if (rule->enabled && (reach == REACH_NONE || !kernel->in_module ||
				      (reach == REACH_PART && !kernel->made_in_lockdown)))
			kernel_gap_note(config, GAP_LOCKDOWN, "rule", rule->patterns,
					clock_now_ns(), GAP_OPEN);
	}
	return 0;
}

/* Lockdown never ends, so its gaps last as long as their rules are in force. */
static void rules_mark_in_force(struct kernel_buffer *kernel, bool recording)
{
	const struct channel_config *config = kernel->buffer.config;
	struct rule *rule;

	cds_list_for_each_entry(rule, &config->rules, link) {
		rule->in_force = recording && rule->enabled;
		if (!rule->in_force)
			kernel_gap_end(config, GAP_LOCKDOWN, "rule", rule->patterns);
	}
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
	const struct channel_config *config = kernel->buffer.config;

	if (format->wanted)
		kernel_gap_note(config, GAP_EVENT_REFUSED, "type", format->description->name,
				clock_now_ns(), GAP_OPEN);
	/* The gap's own words cover a uprobe that another tool has taken. */
	if (cause != EINTR)
		note(config->notes, "the kernel refused to record %s: %s.",
		     format->description->name, strerror(cause));
}

static void refusal_end(struct kernel_buffer *kernel, const struct kernel_format *format)
{
	kernel_gap_end(kernel->buffer.config, GAP_EVENT_REFUSED, "type", format->description->name);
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

/* A kernel module that was removed took its events along, and may return with others. */
static void formats_doubt(struct kernel_buffer *kernel)
{
	struct kernel_format *format;

	cds_list_for_each_entry(format, &kernel->formats, link) {
		if (format->gone)
			continue;
		WRITE_ONCE(format->gone, !kernel_format_is_current(format));
		format->doubted = true;
	}
}

static struct weft_follow_request follow(struct kernel_buffer *kernel, enum weft_follow_step step)
{
	struct weft_follow_request request = { .step = step };
	MAY_WAIT;

	source_of(kernel)->follow(kernel, &request);
	return request;
}

/*
 * Comes before the rules are matched. If a kernel module may have run its init function since they
 * last were, and the source cannot tell when, it returns the earliest such time. Otherwise it
 * returns 0.
 */
static uint64_t modules_survey(struct kernel_buffer *kernel)
{
	uint64_t same_ns = kernel->modules_same_ns, before = kernel->modules_mark;

	kernel->modules_same_ns = clock_now_ns();
	kernel->modules_mark = kernel->in_module ? follow(kernel, WEFT_FOLLOW_BEGIN).nr_failed :
						   hotplug_modules_mark();
	if (kernel->modules_mark == before)
		return 0;
	formats_doubt(kernel);
	if (kernel->in_module)
		return 0;
	return kernel->recording ? same_ns : kernel->unattended_ns;
}

/* Comes after the selection. Returns that time for any source, or 0 if no module was ahead of it.
 */
static uint64_t modules_settle(struct kernel_buffer *kernel, bool recording, uint64_t surveyed_ns)
{
	if (kernel->in_module)
		return follow(kernel, recording ? WEFT_FOLLOW_END : WEFT_FOLLOW_STOP).late_ns;
	if (surveyed_ns || !recording || hotplug_modules_mark() == kernel->modules_mark)
		return surveyed_ns;
	return kernel->modules_same_ns;
}

static void event_note_lateness(const struct kernel_event *event, void *arg)
{
	struct choice *choice = arg;
	const struct kernel_format *format;

	cds_list_for_each_entry(format, &choice->kernel->formats, link) {
		if (format->starts && !(format->tap.flags & WEFT_TAP_PROBE) && event->origin &&
		    !strcmp(format->origin, event->origin))
			choice->is_late = true;
	}
}

/* Notes a gap for each rule that was in force, and has only now got some of its events. */
static void rules_note_lateness(struct choice *choice, uint64_t begin_ns)
{
	const struct channel_config *config = choice->kernel->buffer.config;
	uint64_t end_ns = clock_now_ns();

	cds_list_for_each_entry(choice->rule, &config->rules, link) {
		choice->is_late = false;
		if (choice->rule->enabled && (choice->rule->in_force || !choice->kernel->recording))
			kernel_rule_for_each(choice->rule, event_note_lateness, choice);
		if (choice->is_late)
			kernel_gap_note(config, GAP_MODULE_LOADED, "rule", choice->rule->patterns,
					begin_ns, end_ns);
	}
}

/* The sites of a uprobe have one name, and so share a gap. */
static bool has_refused_site(struct kernel_buffer *kernel, const struct kernel_format *format)
{
	const struct kernel_format *other;

	if (!(format->tap.flags & WEFT_TAP_OWN))
		return false;
	cds_list_for_each_entry(other, &kernel->formats, link) {
		if (other->wanted && !other->enabled &&
		    !strcmp(other->description->name, format->description->name))
			return true;
	}
	return false;
}

static int source_select(struct choice *choice, struct error *error)
{
	struct kernel_buffer *kernel = choice->kernel;
	struct kernel_format *format;
	int result;
	MAY_WAIT;

	cds_list_for_each_entry(format, &kernel->formats, link) {
		format->starts = format->wanted && !format->enabled;
		if (!format->wanted)
			refusal_end(kernel, format);
	}
	result = source_of(kernel)->select(kernel, &choice->selection, error);
	cds_list_for_each_entry(format, &kernel->formats, link) {
		format->was_enabled |= format->enabled;
		if (format->enabled && !has_refused_site(kernel, format))
			refusal_end(kernel, format);
		/* That one of these never occurred tells a reader something too. */
		if (format->enabled &&
		    (format->is_of_hardware || strstr(format->origin, "vmscan:")))
			event_class_get(&kernel->buffer.classes, format->id);
	}
	return result;
}

int kernel_buffer_select(struct buffer *buffer, bool recording, struct error *error)
{
	struct kernel_buffer *kernel = kernel_of(buffer);
	uint64_t late_ns = recording ? modules_survey(kernel) : 0;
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
	if (!result && recording && kernel->noted)
		events_store(kernel);
	if (!result)
		result = source_select(&choice, error);
	late_ns = modules_settle(kernel, result ? kernel->recording : recording, late_ns);
	kernel->unattended_ns = 0;
	formats_unwant(kernel);
	if (result)
		return result;

	if (recording && late_ns)
		rules_note_lateness(&choice, late_ns);
	rules_mark_in_force(kernel, recording);
	kernel_gap_end(buffer->config, GAP_RULES_UNAPPLIED, "the rules", NULL);
	kernel->recording = recording;
	kernel->resumes = false;
	/* The main thread keeps the time for checks. */
	wake_main_thread();
	return 0;
}

uint64_t kernel_buffer_check_ns(struct buffer *buffer)
{
	const struct kernel_buffer *kernel = kernel_of(buffer);
	bool watches_modules = !kernel->in_module && kernel->modules_mark;

	if (!kernel->recording || (!watches_modules && !READ_ONCE(kernel->is_watched)))
		return UINT64_MAX;
	return kernel->checked_ns + CHECK_PERIOD_NS;
}

void kernel_buffer_check(struct buffer *buffer)
{
	struct kernel_buffer *kernel = kernel_of(buffer);

	kernel->checked_ns = clock_now_ns();
	if (READ_ONCE(kernel->is_watched)) {
		drain_sync(buffer);
		drain_review(buffer);
	}
	if (kernel->in_module)
		return;
	/* The kernel announces a module only when its init function has returned. */
	if (hotplug_modules_mark() == kernel->modules_mark)
		kernel->modules_same_ns = kernel->checked_ns;
	else
		kernel_buffer_reselect(buffer);
}

void kernel_buffer_shut(struct buffer *buffer)
{
	struct error ignored;

	kernel_buffer_select(buffer, false, &ignored);
}

int kernel_buffer_track(struct buffer *buffer, const struct tracker *pids, struct error *error)
{
	struct kernel_buffer *kernel = kernel_of(buffer);

	if (!pids->count || pids->alone)
		kernel_gap_end(buffer->config, GAP_CHILDREN_FORGOTTEN, TRACKED_CHILDREN, NULL);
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
	uint64_t matched_ns = kernel->modules_same_ns;
	struct error error;

	if (!kernel->recording || !kernel_buffer_select(buffer, true, &error))
		return;
	note(buffer->config->notes, "%s", error.text);
	kernel_gap_note(buffer->config, GAP_RULES_UNAPPLIED, "the rules", NULL, matched_ns,
			GAP_OPEN);
}

void kernel_buffer_keep_pids(struct buffer *buffer)
{
	kernel_of(buffer)->has_kept_pids = true;
}

void kernel_buffer_review_pids(struct buffer *buffer, const struct tracker *pids)
{
	if (pids->count && !pids->alone && !kernel_of(buffer)->has_kept_pids)
		kernel_gap_note(buffer->config, GAP_CHILDREN_FORGOTTEN, TRACKED_CHILDREN, NULL,
				clock_now_ns(), GAP_OPEN);
}

/* tracefs can stamp events with the TSC, but with no other CPU's counter. */
bool kernel_buffer_has_clock(struct buffer *buffer, enum weft_clock_source source)
{
	return kernel_of(buffer)->in_module || source == WEFT_CLOCK_TSC ||
	       source == WEFT_CLOCK_MONOTONIC;
}
