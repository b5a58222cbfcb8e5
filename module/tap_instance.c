// SPDX-License-Identifier: GPL-2.0
/*
 * Taps by way of ftrace. Events are enabled in an instance of the module's own, which nobody reads.
 * The kernel shows each record of any instance to the hooks of register_ftrace_export(), in the
 * context that fired it, just before it commits the record.
 */

#include <linux/ring_buffer.h>
#include <linux/trace.h>
#include <linux/trace_events.h>

#include "tap_instance.h"

#if WEFT_HAS_EVENT_EXPORTS && WEFT_HAS_TRACE_GET_EVENT_FILE

#define INSTANCE_NAME "weft.ko"

static unsigned int nr_members;
static struct trace_array *instance;
static struct trace_buffer *buffer;

static DEFINE_PER_CPU(unsigned long, own_page); /* the latest that is known to be the buffer's */

/*
 * The hook is not told whose record it has, and another tool may have enabled the same event.
 *
 * A ring buffer lets one context hold two reservations, and refuses a third. So if this context
 * gets two more, the record that it is writing is in another buffer. A reservation also shows which
 * page is ours at present, which spares the test for the rest of that page.
 */
static bool is_in_own_buffer(const void *entry)
{
	struct ring_buffer_event *first, *second;
	unsigned long irq_flags;

	if (((unsigned long)entry & PAGE_MASK) == this_cpu_read(own_page))
		return true;
	/* An interrupt's own test would find the second reservation taken. */
	local_irq_save(irq_flags);
	first = ring_buffer_lock_reserve(buffer, sizeof(struct trace_entry));
	second = first ? ring_buffer_lock_reserve(buffer, sizeof(struct trace_entry)) : NULL;
	if (second)
		ring_buffer_discard_commit(buffer, second);
	if (first) {
		this_cpu_write(own_page, (unsigned long)first & PAGE_MASK);
		ring_buffer_discard_commit(buffer, first);
	}
	local_irq_restore(irq_flags);
	return !second;
}

static void on_export(struct trace_export *export, const void *raw, unsigned int raw_bytes)
{
	struct weft_tapped *event = weft_tapped_find(((const struct trace_entry *)raw)->type);

	if (event && READ_ONCE(event->in_instance) && is_in_own_buffer(raw))
		weft_taps_record(event, raw, raw_bytes, 0);
}

static struct trace_export hook = { .write = on_export, .flags = TRACE_EXPORT_EVENT };

/* An instance is opaque, but to reserve a record of any of its events names its buffer. */
static int buffer_find(void)
{
	struct trace_event_file *file =
		trace_get_event_file(INSTANCE_NAME, "module", "module_free");
	struct trace_event_buffer record;
	int err = -EBUSY;

	if (IS_ERR(file))
		return PTR_ERR(file);
	/* With a filter, which someone would have had to set, the record is built elsewhere. */
	if (!file->flags && trace_event_buffer_reserve(&record, file, sizeof(struct trace_entry))) {
		buffer = record.buffer;
		ring_buffer_discard_commit(buffer, record.event);
		err = 0;
	}
	trace_put_event_file(file);
	return err;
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

	instance = weft_instance_get(INSTANCE_NAME);
	if (!instance)
		return -ENOMEM;
	err = buffer_find();
	if (err) {
		instance_remove();
		return err;
	}
	/* An instance starts with the options of the top level, whatever someone has made them. */
	ring_buffer_change_overwrite(buffer, true);
	for_each_possible_cpu(cpu)
		per_cpu(own_page, cpu) = 0;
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

int weft_instance_switch(const struct weft_tapped *event, bool on)
{
	return trace_array_set_clr_event(instance, event->system, event->name, on);
}

#endif
