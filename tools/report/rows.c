// SPDX-License-Identifier: MIT
/* Helpers for the rows of the report's tables, which all parts of the analysis use. */
#include "tools/report/analysis.h"

json_t *thread_describe(const struct thread *thread)
{
	if (!thread || thread->tid < 0)
		return json_null();
	return json_pack("{so sI so* so* so*}", "name", wire_text(thread->name), "tid",
			 (json_int_t)thread->tid, "pid",
			 thread->pid ? json_integer(thread->pid) : NULL, "host",
			 thread->machine->has_others && thread->machine->host ?
				 wire_text(thread->machine->host) :
				 NULL,
			 "machine",
			 thread->machine->host && thread->machine->name != thread->machine->host ?
				 wire_text(thread->machine->name) :
				 NULL);
}

/* Breaks ties by the first member, which names the row, so that the order is reproducible. */
static int row_compare(const void *first, const void *second, void *order)
{
	json_t *a = *(json_t *const *)first, *b = *(json_t *const *)second;
	double more = json_number_value(json_object_get(b, order)) -
		      json_number_value(json_object_get(a, order));

	if (more != 0)
		return more > 0 ? 1 : -1;
	return g_strcmp0(json_string_value(json_object_iter_value(json_object_iter(a))),
			 json_string_value(json_object_iter_value(json_object_iter(b))));
}

void report_add_rows(struct analysis *analysis, const char *key, json_t *rows, const char *order)
{
	g_autoptr(GPtrArray) items = g_ptr_array_new();
	json_t *sorted = json_array(), *row;
	size_t i;

	json_array_foreach(rows, i, row)
		g_ptr_array_add(items, row);
	g_ptr_array_sort_with_data(items, row_compare, (void *)order);
	for (i = 0; i < items->len; i++)
		json_array_append(sorted, items->pdata[i]);
	json_object_set_new(analysis->report, key, sorted);
	json_decref(rows);
}

void count_add(json_t *row, const char *key, uint64_t count)
{
	json_object_set_new(
		row, key,
		json_integer(json_integer_value(json_object_get(row, key)) + (json_int_t)count));
}
