// SPDX-License-Identifier: MIT
#include "tools/read/machine.h"

static void name_lengthen(struct machine *machine)
{
	g_autofree char *name = g_strdup_printf("%s/%.8s", machine->host ? machine->host : "",
						machine->boot_id ? machine->boot_id : "");

	machine->name = g_intern_string(name);
}

static void namesakes_tell_apart(const GPtrArray *machines, struct machine *added)
{
	for (guint i = 0; i < machines->len; i++) {
		if (((struct machine *)machines->pdata[i])->host != added->host)
			continue;
		name_lengthen(machines->pdata[i]);
		name_lengthen(added);
	}
}

struct machine *machine_get(GPtrArray *machines, const struct trace_facts *trace)
{
	const struct blindness never = { INT64_MIN, INT64_MIN, 0 };
	struct machine *machine;

	for (guint i = machines->len; i--;) {
		machine = machines->pdata[i];
		if (machine->host == trace->host && machine->boot_id == trace->boot_id)
			return machine;
	}
	machine = g_new(struct machine, 1);
	*machine =
		(struct machine){ .host = trace->host,
				  .boot_id = trace->boot_id,
				  .name = trace->host ? trace->host : "unnamed",
				  .index = machines->len,
				  .clock = clock_map_of(trace),
				  .folders = g_hash_table_new_full(g_str_hash, g_str_equal, free,
								   NULL),
				  .blind = { never, never },
				  .blind_until_ns = INT64_MIN,
				  .kernel_threads = g_hash_table_new(g_int64_hash, g_int64_equal),
				  .running = g_new0(struct thread *, MAX_CPUS),
				  .running_until_ns = INT64_MAX };
	namesakes_tell_apart(machines, machine);
	g_ptr_array_add(machines, machine);
	machine->has_others = ((struct machine *)machines->pdata[0])->has_others =
		machines->len > 1;
	return machine;
}

static bool loss_names(const struct trace_loss *loss, const struct machine *machine)
{
	return loss->host == machine->host && loss->boot_id == machine->boot_id;
}

bool loss_concerns(const struct trace_loss *loss, const GPtrArray *machines,
		   const struct machine *machine)
{
	if (loss_names(loss, machine))
		return true;
	for (guint i = 0; i < machines->len; i++) {
		if (loss_names(loss, machines->pdata[i]))
			return false;
	}
	return true;
}

bool loss_blinds(const struct trace_loss *loss)
{
	static const char *const harmless[] = { "unattached",
						"arena_unreachable",
						"arena_refused",
						"folder_removed",
						"retained_full",
						"dump_hung",
						"cpu_unprobed",
						"module_loaded",
						"rules_unapplied",
						"not_written_back",
						NULL };
	static const char *const of_one_event[] = { "event_refused", "event_hidden", NULL };

	if (loss->only_stacks)
		return false;
	if (!loss->cause)
		return true;
	if (g_strv_contains(of_one_event, loss->cause))
		return g_regex_match_simple("sched_|sys|irq|timer|fault|\\*|and others",
					    loss->subject, G_REGEX_RAW, 0);
	return !g_strv_contains(harmless, loss->cause);
}
