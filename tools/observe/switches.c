// SPDX-License-Identifier: MIT
#include "tools/observe/switches.h"

#include "tools/observe/sleepers.h"
#include "tools/observe/source.h"

static struct {
	bool wanted, finds_sleepers;
	uint32_t off_id, on_id, exit_id, found_id;
} switches;

static void switch_take(const struct record *record, struct task *task, void *unused)
{
	uint8_t preempted = !!(record->header.misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT);

	task->has_switched = true;
	if (!(record->header.misc & PERF_RECORD_MISC_SWITCH_OUT)) {
		sleeper_remove(task);
		writer_put(LANE_CALLS, switches.on_id, record->at, &task->ids, NULL, 0);
		return;
	}
	writer_put(LANE_CALLS, switches.off_id, record->at, &task->ids, &preempted, 1);
	if (switches.finds_sleepers && !preempted)
		sleeper_add(task, record->at, NULL, NULL);
}

int switches_prepare(bool wanted, bool finds_sleepers, struct error *error)
{
	static const struct field preempted = UNSIGNED_FIELD("preempted", 1);
	static const struct field running = UNSIGNED_FIELD("running", 1);
	static const struct source_kind kind = {
		.attr = { .type = PERF_TYPE_SOFTWARE,
			  .config = PERF_COUNT_SW_DUMMY,
			  .exclude_kernel = true,
			  .context_switch = true },
		.role = RING_CALLS,
		.what = "follow the threads of",
		.take = switch_take,
	};

	switches.wanted = wanted;
	switches.finds_sleepers = finds_sleepers;
	switches.found_id = writer_declare(LANE_CALLS, "weft_thread:found", &running, 1);
	if (!wanted)
		return 0;
	switches.off_id = writer_declare(LANE_CALLS, "weft_thread:off", &preempted, 1);
	switches.on_id = writer_declare(LANE_CALLS, "weft_thread:on", NULL, 0);
	switches.exit_id = writer_declare(LANE_CALLS, "weft_thread:exit", NULL, 0);
	return source_kind_add(&kind, error);
}

void switches_put_found(const struct task *task, struct moment at, bool is_running)
{
	writer_put(LANE_CALLS, switches.found_id, at, &task->ids, &(uint8_t){ is_running }, 1);
}

void switches_put_exit(const struct task *task, struct moment at)
{
	if (switches.wanted)
		writer_put(LANE_CALLS, switches.exit_id, at, &task->ids, NULL, 0);
}
