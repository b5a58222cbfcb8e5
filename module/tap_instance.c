// SPDX-License-Identifier: GPL-2.0
/*
 * Taps by way of ftrace. Events are enabled in an instance of the module's own, which nobody reads.
 * The kernel shows each record of any instance to the hooks of register_ftrace_export(), in the
 * context that fired it, just before it commits the record.
 */

#include <linux/ring_buffer.h>
#include <linux/trace.h>
#include <linux/trace_events.h>

#include "contexts.h"
#include "tap_instance.h"

#if WEFT_HAS_EVENT_EXPORTS && WEFT_HAS_TRACE_GET_EVENT_FILE

static unsigned int nr_members;
static struct trace_array *instance;
static struct trace_buffer *buffer;

struct instance_cpu {
	unsigned long page; /* of the buffer, in that jiffy */
	unsigned long jiffy;
	const struct weft_tapped *taken[WEFT_IN_NMI + 1]; /* the latest, at each interrupt level */
};
static DEFINE_PER_CPU(struct instance_cpu, cpus);

/*
 * The hook is not told whose record it has, and another tool may have enabled the same event.
 *
 * A ring buffer lets one context hold two reservations, and refuses a third. So if this context
 * gets two more, the record that it is writing is in another buffer. A reservation also shows which
 * page is ours at present, which spares the test for a while.
 */
static bool is_in_own_buffer(const void *entry)
{
	struct instance_cpu *cpu = this_cpu_ptr(&cpus);
	struct ring_buffer_event *first, *second;
	unsigned long irq_flags;

	if (((unsigned long)entry & PAGE_MASK) == cpu->page && jiffies == cpu->jiffy)
		return true;
	/* An interrupt's own test would find the second reservation taken. */
	local_irq_save(irq_flags);
	first = ring_buffer_lock_reserve(buffer, sizeof(struct trace_entry));
	second = first ? ring_buffer_lock_reserve(buffer, sizeof(struct trace_entry)) : NULL;
	if (second)
		ring_buffer_discard_commit(buffer, second);
	if (first) {
		cpu->page = (unsigned long)first & PAGE_MASK;
		cpu->jiffy = jiffies;
		ring_buffer_discard_commit(buffer, first);
	}
	local_irq_restore(irq_flags);
	return !second;
}

static void on_export(struct trace_export *export, const void *raw, unsigned int raw_bytes)
{
	struct weft_tapped *event = weft_tapped_find(((const struct trace_entry *)raw)->type);
	unsigned long ip = 0;

	if (!event || !READ_ONCE(event->in_instance) || !is_in_own_buffer(raw))
		return;
	if (event->ip_offset && (u64)event->ip_offset + sizeof(ip) <= raw_bytes)
		memcpy(&ip, raw + event->ip_offset, sizeof(ip));
	weft_taps_record(event, raw, raw_bytes, ip);
	this_cpu_write(cpus.taken[weft_interrupt_level()], event);
}

/* A kprobe serves ftrace and then perf, and nothing else runs at its level in between. */
bool weft_instance_took(const struct weft_tapped *event)
{
	const struct weft_tapped **taken = &this_cpu_ptr(&cpus)->taken[weft_interrupt_level()];

	if (*taken != event)
		return false;
	*taken = NULL;
	return true;
}

static struct trace_export hook = { .write = on_export, .flags = TRACE_EXPORT_EVENT };

/*
 * An instance is opaque, but to reserve a record of one of its events names its buffer. Returns
 * NULL if someone has switched the instance off, or has given the event other @flags or a filter.
 */
static struct trace_buffer *buffer_find(const char *system, const char *name, unsigned long flags)
{
	struct trace_event_file *file = trace_get_event_file(WEFT_INSTANCE_NAME, system, name);
	const unsigned long deciding = EVENT_FILE_FL_ENABLED | EVENT_FILE_FL_FILTERED |
				       EVENT_FILE_FL_SOFT_DISABLED | EVENT_FILE_FL_PID_FILTER;
	struct trace_buffer *found = NULL;
	struct trace_event_buffer record;
	struct trace_event_file copy;

	if (IS_ERR(file))
		return NULL;
	/* With a filter, the record would be built elsewhere. Nobody can give the copy one. */
	copy = (struct trace_event_file){ .event_call = file->event_call, .tr = file->tr };
	if ((READ_ONCE(file->flags) & deciding) == flags &&
	    trace_event_buffer_reserve(&record, &copy, sizeof(struct trace_entry))) {
		found = record.buffer;
		ring_buffer_discard_commit(found, record.event);
	}
	trace_put_event_file(file);
	return found;
}

/* If someone has one of its files open, the instance stays, and is taken up again the next time. */
static void instance_remove(void)
{
	trace_array_put(instance);
	trace_array_destroy(instance);
}

static int instance_create(void)
{
	int cpu, err;

	instance = weft_instance_get(WEFT_INSTANCE_NAME);
	if (!instance)
		return -ENOMEM;
	buffer = buffer_find("module", "module_free", 0);
	if (!buffer) {
		instance_remove();
		return -EBUSY;
	}
	/* An instance starts with the options of the top level, whatever someone has made them. */
	ring_buffer_change_overwrite(buffer, true);
	for_each_possible_cpu(cpu)
		per_cpu(cpus, cpu) = (struct instance_cpu){ 0 };
	err = register_ftrace_export(&hook);
	if (err)
		instance_remove();
	return err;
}

int weft_instance_join(void)
{
	int err = nr_members ? 0 : instance_create();

	nr_members += !err;
	return err;
}

void weft_instance_leave(void)
{
	if (--nr_members)
		return;
	unregister_ftrace_export(&hook);
	/* Other instances' events may still be in the hook. */
	weft_tapped_synchronize();
	instance_remove();
}

/*
 * When an event goes that was ever enabled in an instance, the kernel pauses that instance to clear
 * it, and so loses the firings of the other events. weft_instance_empty() clears it with no pause.
 */
int weft_instance_switch(const struct weft_tapped *event, bool on)
{
	int err = trace_array_set_clr_event(instance, event->system, event->name, on);
	struct trace_event_file *file;

	if (err || !on)
		return err;
	file = trace_get_event_file(WEFT_INSTANCE_NAME, event->system, event->name);
	if (!IS_ERR(file)) {
		clear_bit(EVENT_FILE_FL_WAS_ENABLED_BIT, &file->flags);
		trace_put_event_file(file);
	}
	return 0;
}

void weft_instance_empty(void)
{
	unsigned long nr_left;
	int cpu;

	if (!nr_members)
		return;
	for_each_possible_cpu(cpu) {
		nr_left = ring_buffer_entries_cpu(buffer, cpu);
		while (nr_left-- && ring_buffer_consume(buffer, cpu, NULL, NULL))
			cond_resched();
	}
}

bool weft_instance_takes(const struct weft_tapped *event)
{
	return buffer_find(event->system, event->name, EVENT_FILE_FL_ENABLED) == buffer;
}

#endif
