// SPDX-License-Identifier: MIT
/* Hands each event to the part that it concerns, and puts the parts' tables together. */
#include "tools/system/parts.h"

/* The rows with the most of @order come first. Without one they stay as they were added. */
static const struct {
	const char *key, *order;
} tables[] = {
	{ "cpus", NULL },
	{ "interrupts", "max_ns" },
	{ "frequencies", NULL },
	{ "throttling", "duration_ns" },
	{ "thermal_zones", "max_millicelsius" },
	{ "cooling", "max_state" },
	{ "reclaim", "total_ns" },
	{ "disks", "max_ns" },
	{ "requests", "duration_ns" },
};

struct system *system_new(const struct machine *machine, const struct events *events,
			  const struct system_hooks *hooks)
{
	struct system *system = g_new0(struct system, 1);

	system->machine = machine;
	system->events = events;
	system->hooks = *hooks;
	system->interrupts = g_hash_table_new(NULL, NULL);
	system->stalls = g_hash_table_new(NULL, NULL);
	system->zones = g_hash_table_new(g_str_hash, g_str_equal);
	system->coolers = g_hash_table_new(g_str_hash, g_str_equal);
	system->policies = g_ptr_array_new();
	system->limits = json_array();
	return system;
}

void system_take(struct system *system, const struct event *event, const struct thread *thread,
		 bool is_seen)
{
	switch (event->type->meaning) {
	case MEANING_DISK_STATE:
		requests_take_disk(system, event);
		break;
	case MEANING_REQUEST_INSERT:
	case MEANING_REQUEST_ISSUE:
	case MEANING_REQUEST_REQUEUE:
	case MEANING_REQUEST_COMPLETE:
		if (is_seen && event->cpu >= 0)
			requests_take(system, event, thread);
		break;
	case MEANING_HOTPLUG:
		if (is_seen)
			load_take_hotplug(system, event);
		break;
	case MEANING_TEMPERATURE:
	case MEANING_TRIP:
		thermal_take(system, event);
		break;
	case MEANING_COOLING:
		thermal_take(system, event);
		speed_take(system, event, is_seen);
		break;
	default:
		speed_take(system, event, is_seen);
	}
}

void system_forget(struct system *system, int64_t now_ns)
{
	for (int i = 0; i < system->nr_cores; i++) {
		if (system->cores[i])
			load_forget(system, system->cores[i], now_ns);
	}
	speed_forget(system, now_ns);
	requests_forget(system);
}

void system_report(struct system *system, bool is_partial, json_t *report)
{
	system_forget(system, system->machine->kernel_last_ns);
	for (int i = 0; i < system->nr_cores; i++) {
		if (system->cores[i])
			load_report(system, system->cores[i], is_partial || system->lacks_switches,
				    report);
	}
	interrupts_report(system, report);
	speed_report(system, report);
	thermal_report(system, report);
	reclaim_report(system, report);
	requests_report(system, report);
}

/* Ties are broken by the whole rows, so that the order is reproducible. */
static int row_compare(const void *first, const void *second, void *order)
{
	const json_t *a = *(json_t *const *)first, *b = *(json_t *const *)second;
	json_int_t of_a = json_integer_value(json_object_get(a, order));
	json_int_t of_b = json_integer_value(json_object_get(b, order));
	AUTO_FREE char *text_a = of_a == of_b ? json_dumps(a, 0) : NULL;
	AUTO_FREE char *text_b = of_a == of_b ? json_dumps(b, 0) : NULL;

	return of_a == of_b ? g_strcmp0(text_a, text_b) : of_a < of_b ? 1 : -1;
}

void system_report_finish(json_t *report)
{
	for (size_t i = 0; i < ARRAY_SIZE(tables); i++) {
		g_autoptr(GPtrArray) rows = g_ptr_array_new();
		json_t *sorted = json_array(), *row;
		size_t j;

		json_array_foreach(json_object_get(report, tables[i].key), j, row)
			g_ptr_array_add(rows, row);
		if (tables[i].order)
			g_ptr_array_sort_with_data(rows, row_compare, (void *)tables[i].order);
		for (j = 0; j < rows->len; j++)
			json_array_append(sorted, rows->pdata[j]);
		json_object_set_new(report, tables[i].key, sorted);
	}
}
