// SPDX-License-Identifier: MIT
#include "tools/report/span-counters.h"

#include <string.h>

struct total {
	const char *name;
	uint64_t count, nr_unknown, most;
	double sum;
	double paired_sum; /* over the spans that have both instructions and cycles */
};

static bool counter_rise(const struct event *begin, const struct event *end, unsigned int counter,
			 uint64_t *amount)
{
	const struct counter_context *wanted = &begin->type->counters[counter];
	uint64_t first, last;

	for (unsigned int i = 0; i < end->type->nr_counters; i++) {
		if (end->type->counters[i].name != wanted->name ||
		    end->type->counters[i].of_cpu != wanted->of_cpu)
			continue;
		if (!event_counter(begin, counter, &first) || !event_counter(end, i, &last))
			return false;
		*amount = last - first;
		return last >= first;
	}
	return false;
}

static const struct rise *rise_find(const struct rises *rises, const char *name)
{
	for (unsigned int i = 0; i < rises->count; i++) {
		if (rises->items[i].known && !strcmp(rises->items[i].name, name))
			return &rises->items[i];
	}
	return NULL;
}

void rises_measure(struct rises *rises, const struct span *span, const struct event *end,
		   struct task *end_task)
{
	const struct event_type *type = span->begin.type;
	const struct machine *machine = type->machine;
	bool one_cpu = span->begin.cpu == end->cpu && machine == end->type->machine;
	/* While a task or a fiber waits, its thread counts the work of others. */
	bool one_thread = task_of(span->thread) == end_task && task_is_followed(end_task) &&
			  !span->is_task && !span->was_parked;
	bool counts_faults = false;

	rises->count = 0;
	for (unsigned int i = 0; i < type->nr_counters; i++) {
		struct rise *rise = &rises->items[rises->count];

		/* One thread's count, or one CPU's, cannot be taken from another's. */
		if (type->counters[i].of_cpu ? !one_cpu : !one_thread)
			continue;
		rise->name = type->counters[i].name;
		rise->known = counter_rise(&span->begin, end, i, &rise->amount);
		counts_faults |= !strcmp(rise->name, "page-faults");
		rises->count++;
	}
	if (machine->declared_meanings[MEANING_PAGE_FAULT] && one_thread && !counts_faults)
		rises->items[rises->count++] =
			(struct rise){ "page-faults",
				       !machine_was_blind(machine, true, span->begin_ns) &&
					       thread_is_joined(span->thread) &&
					       processors_of(machine)->stray_fault_ns <
						       span->begin_ns,
				       end_task->nr_faults - span->mark };
}

/* Returns false unless both are known. */
static bool pair_find(const struct rises *rises, const struct rise *pair[2])
{
	pair[0] = rise_find(rises, "instructions");
	pair[1] = pair[0] ? rise_find(rises, "cycles") : NULL;
	if (pair[0] && !pair[1])
		pair[1] = rise_find(rises, "cpu-cycles");
	return pair[1] && pair[1]->amount;
}

void rises_describe(const struct rises *rises, json_t *row)
{
	json_t *counters = json_object();
	const struct rise *pair[2];

	for (const struct rise *rise = rises->items; rise < rises->items + rises->count; rise++)
		json_object_set_new(counters, rise->name,
				    rise->known ? json_integer((json_int_t)rise->amount) :
						  json_null());
	json_object_set_new(row, "counters", counters);
	if (pair_find(rises, pair))
		json_object_set_new(row, "instructions_per_cycle",
				    json_real((double)pair[0]->amount / (double)pair[1]->amount));
}

static struct total *total_get(GArray *totals, const char *name)
{
	struct total added = { .name = name };

	for (guint i = 0; i < totals->len; i++) {
		if (g_array_index(totals, struct total, i).name == name)
			return &g_array_index(totals, struct total, i);
	}
	g_array_append_val(totals, added);
	return &g_array_index(totals, struct total, totals->len - 1);
}

void rises_total(const struct rises *rises, GArray **totals)
{
	const struct rise *pair[2];
	bool paired = pair_find(rises, pair);

	if (rises->count && !*totals)
		*totals = g_array_new(false, false, sizeof(struct total));
	for (const struct rise *rise = rises->items; rise < rises->items + rises->count; rise++) {
		struct total *total = total_get(*totals, rise->name);

		total->nr_unknown += !rise->known;
		if (!rise->known)
			continue;
		total->count++;
		total->sum += (double)rise->amount;
		total->most = MAX(total->most, rise->amount);
		if (paired && (rise == pair[0] || rise == pair[1]))
			total->paired_sum += (double)rise->amount;
	}
}

void totals_describe(const GArray *totals, const char *span_name, json_t *rows)
{
	double instructions = 0, cycles = 0;

	for (guint i = 0; totals && i < totals->len; i++) {
		const struct total *total = &g_array_index(totals, struct total, i);

		*(strcmp(total->name, "instructions") != 0 ? &cycles : &instructions) +=
			total->paired_sum;
		json_array_append_new(
			rows,
			json_pack("{so so sI sI so? so?}", "span", wire_text(span_name), "counter",
				  wire_text(total->name), "count", (json_int_t)total->count,
				  "unread", (json_int_t)total->nr_unknown, "mean",
				  total->count ? json_real(total->sum / (double)total->count) :
						 NULL,
				  "max",
				  total->count ? json_integer((json_int_t)total->most) : NULL));
	}
	if (cycles > 0)
		json_array_append_new(rows, json_pack("{so ss sf}", "span", wire_text(span_name),
						      "counter", "instructions per cycle", "mean",
						      instructions / cycles));
}
