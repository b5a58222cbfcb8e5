// SPDX-License-Identifier: MIT
#include "tools/code/kernel-symbols.h"

#include "lib/shared/rules.h"
#include "tools/read/memo.h"

/* A kernel with all its modules has fewer functions. */
#define MAX_SYMBOLS 500000

struct kernel_symbol {
	struct site site; /* its offset is the address */
	uint64_t size_bytes;
};

struct kernel_symbols {
	GTree *tree;
	struct memo *recent; /* NULL until there is a symbol */
};

static struct site unknown_function = { .name = "[unknown]", .kind = SITE_KERNEL };

static const char *const entry_globs[] = {
	"entry_*",
	"asm_*",
	"do_syscall_*",
	"*do_fast_syscall_32",
	"do_int80_*",
	"*_sys_call",
	"error_entry",
	"error_return",
	"common_interrupt_return",
	"swapgs_restore_*",
	"syscall_return_via_sysret",
	"syscall_enter_from_user_mode*",
	"syscall_trace_e*",
	"syscall_exit_*",
	"irqentry_*",
	"exit_to_user_mode*",
	"ret_from_fork*",
	"el0*",
	"do_el0_svc*",
	"invoke_syscall*",
	"do_notify_resume",
	"ret_fast_syscall",
	"ret_to_user*",
	"do_work_pending",
	"slow_work_pending",
	NULL,
};

static const char *const scheduler_globs[] = {
	"schedule",
	"__schedule",
	"schedule_*timeout*",
	"schedule_preempt_disabled",
	"schedule_tail",
	"schedule_rtlock",
	"io_schedule*",
	"preempt_schedule*",
	"*_cond_resched",
	"finish_task_switch*",
	NULL,
};

static const char *const tracer_globs[] = {
	"perf_trace_*",
	"perf_syscall_*",
	"perf_tp_event",
	"*perf_sw_event*",
	"*perf_event_task_sched_*",
	"trace_event_raw_event_*",
	"__traceiter_*",
	"uprobe_notify_resume",
	"arch_uprobe_*",
	"exc_int3",
	"exc_debug*",
	"noist_exc_debug",
	"uprobe_*_handler",
	"kprobe_*_handler",
	NULL,
};

static bool globs_match(const char *const *globs, const char *name)
{
	for (; *globs; globs++) {
		if (weft_glob_matches(*globs, strlen(*globs), name, strlen(name)))
			return true;
	}
	return false;
}

static enum site_kind kind_of(const char *name, const char *module)
{
	if (!g_strcmp0(module, "weft") || globs_match(tracer_globs, name))
		return SITE_TRACER;
	if (globs_match(scheduler_globs, name))
		return SITE_SCHEDULER;
	return globs_match(entry_globs, name) ? SITE_ENTRY : SITE_KERNEL;
}

/* The highest address comes first, so that a lower bound is the symbol at or below an address. */
static int address_compare(const void *first, const void *second)
{
	const uint64_t *a = first, *b = second;

	return (*a < *b) - (*a > *b);
}

struct kernel_symbols *kernel_symbols_new(void)
{
	struct kernel_symbols *symbols = g_new0(struct kernel_symbols, 1);

	symbols->tree = g_tree_new(address_compare);
	return symbols;
}

void kernel_symbols_take(struct kernel_symbols *symbols, const struct event *event)
{
	uint64_t address = (uint64_t)event_integer(event, 0);
	struct kernel_symbol *symbol = g_tree_lookup(symbols->tree, &address);
	const char *name, *module;

	if (g_tree_nnodes(symbols->tree) >= MAX_SYMBOLS)
		return;
	name = g_intern_string(event_text(event, 2));
	module = *event_text(event, 3) ? g_intern_string(event_text(event, 3)) : NULL;
	if (!*name || (symbol && symbol->site.name == name))
		return;
	symbol = g_new(struct kernel_symbol, 1);
	*symbol = (struct kernel_symbol){
		.site = { .offset = address,
			  .name = name,
			  .module = module,
			  .kind = kind_of(name, module) },
		.size_bytes = (uint64_t)event_integer(event, 1),
	};
	g_tree_replace(symbols->tree, &symbol->site.offset, symbol);
	if (!symbols->recent)
		symbols->recent = g_new0(struct memo, 1);
	memo_forget(symbols->recent);
}

struct site *kernel_symbols_find(struct kernel_symbols *symbols, uint64_t address)
{
	const struct memo_entry *known;
	struct kernel_symbol *symbol;
	GTreeNode *node;

	if (!symbols->recent)
		return &unknown_function;
	known = memo_find(symbols->recent, address, 0);
	if (known)
		return known->answer;
	node = g_tree_lower_bound(symbols->tree, &address);
	symbol = node ? g_tree_node_value(node) : NULL;
	return memo_keep(symbols->recent, address, 0,
			 symbol && address - symbol->site.offset < symbol->size_bytes ?
				 &symbol->site :
				 &unknown_function);
}
