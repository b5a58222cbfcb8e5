// SPDX-License-Identifier: MIT
/* What all parts need: the CPUs, the rows of tables, and the members of causes. */
#include "tools/system/parts.h"

static GHashTable *causes; /* their members, by detail */

struct core *core_new(struct system *system, int number)
{
	struct core *core = g_new0(struct core, 1);

	core->number = number;
	core->since_ns = system->events->first_ns;
	system->nr_cores = MAX(system->nr_cores, number + 1);
	return system->cores[number] = core;
}

struct core *core_named(struct system *system, const struct event *event, int slot)
{
	int64_t number = event_integer(event, slot);

	return number >= 0 && number < MAX_CPUS ? core_get(system, (int)number) : NULL;
}

const char *cause_define(char *detail, json_t *members)
{
	const char *interned = g_intern_string(detail);

	if (!causes)
		causes = g_hash_table_new(NULL, NULL);
	json_decref(g_hash_table_lookup(causes, interned));
	g_hash_table_insert(causes, (void *)interned, members);
	g_free(detail);
	return interned;
}

json_t *system_cause_members(const char *detail)
{
	return causes ? g_hash_table_lookup(causes, detail) : NULL;
}

json_t *row_name(const struct system *system, const char *name)
{
	const char *host = system->machine->has_others ? system->machine->name : NULL;
	g_autofree char *text = g_strconcat(name, host ? " on " : NULL, host, NULL);

	return wire_text(text);
}

void row_add(json_t *report, const char *table, json_t *row)
{
	if (!json_object_get(report, table))
		json_object_set_new(report, table, json_array());
	json_array_append_new(json_object_get(report, table), row);
}

json_t *tally_describe(const struct system *system, const struct tally *tally, json_t *row)
{
	if (!tally->count) {
		json_object_update_new(row, json_pack("{si sn sn sn sn}", "count", 0, "total_ns",
						      "mean_ns", "max_ns", "max_at_ns"));
		return row;
	}
	json_object_update_new(row, json_pack("{sI sI sI sI sI}", "count", (json_int_t)tally->count,
					      "total_ns", (json_int_t)tally->total_ns, "mean_ns",
					      (json_int_t)(tally->total_ns / (int64_t)tally->count),
					      "max_ns", (json_int_t)tally->max_ns, "max_at_ns",
					      moment_of(system, tally->max_begin_ns)));
	return row;
}
