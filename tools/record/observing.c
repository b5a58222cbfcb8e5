// SPDX-License-Identifier: MIT
#include "tools/record/observing.h"

#include <inttypes.h>
#include <string.h>

#include "lib/shared/rules.h"
#include "tools/cli/control.h"
#include "tools/observe/observer.h"
#include "tools/plant/plant.h"
#include "tools/record/probe-load.h"
#include "tools/record/slower.h"

static struct {
	bool is_running;
	int64_t epoch_offset_ns;
	struct observer_totals totals;
} observing;

bool observing_is_wanted(void)
{
	return options.stacks || options.nr_calls || options.nr_sdts;
}

int observing_check(struct recording *recording)
{
	if (!observing_is_wanted())
		return 0;
	if (recording->streaming)
		return fail(
			&recording->error,
			"stacks, calls and the arguments of probes are written to a folder, not to a relay.\nRecord with -o.");
	if ((options.nr_calls || options.nr_sdts) && plant_check(&recording->error))
		return -1;
	return observer_check(&recording->error);
}

static bool records_sched_switch(void)
{
	bool found = options.kernel;
	json_t *name;
	size_t i;

	json_array_foreach(options.kernel_events, i, name)
		found |= weft_patterns_match(json_string_value(name), json_string_length(name) + 1,
					     "sched_switch");
	return found;
}

int observing_start(struct recording *recording, const pid_t *pids, size_t nr_pids,
		    const char *command)
{
	struct observer_config config = {
		.output = recording->output,
		.session_name = RECORDING_SESSION,
		.epoch_offset_ns = recording->epoch_offset_ns,
		.compress = options.compress,
		.pids = pids,
		.nr_pids = nr_pids,
		.from_exec = command,
		.stacks = options.stacks,
		/* From these the sieve knows which threads are asleep where a stretch begins. */
		.switches = options.slower_than_ns || !records_sched_switch(),
	};
	struct plant_config probes = { .calls = options.calls,
				       .nr_calls = options.nr_calls,
				       .sdts = options.sdts,
				       .nr_sdts = options.nr_sdts,
				       .command = command };

	if (!observing_is_wanted())
		return 0;
	if (options.nr_calls || options.nr_sdts)
		probe_load_watch();
	config.pipe_fd = slower_observer_fd();
	config.is_for_snapshots = options.flight;
	observing.is_running = true;
	observing.epoch_offset_ns = recording->epoch_offset_ns;
	if (!observer_prepare(&config, &recording->error) &&
	    !plant_start(&probes, &recording->error) && !observer_start(&recording->error))
		return 0;
	observing_finish(NULL);
	return -1;
}

void observing_halt(void)
{
	slower_halt();
	if (observing.is_running)
		observer_halt();
}

void observing_finish(json_t *status)
{
	const struct observer_totals *totals = &observing.totals;
	AUTO_JSON *gaps = NULL;

	if (!observing.is_running)
		return;
	observing.is_running = false;
	observer_stop(&observing.totals);
	plant_stop();
	json_array_append_new(json_object_get(status, "channels"),
			      json_pack("{so so s{so so so}}", "recorded",
					json_integer((json_int_t)totals->recorded), "written_bytes",
					json_integer((json_int_t)totals->written_bytes), "lost",
					"unread", json_integer((json_int_t)totals->lost),
					"unread_stacks",
					json_integer((json_int_t)totals->lost_stacks), "unwritten",
					json_integer((json_int_t)totals->unwritten)));
	gaps = gap_list_json(&totals->gaps, observing.epoch_offset_ns);
	json_array_extend(json_object_get(status, "gaps"), gaps);
	if (totals->write_errno && json_is_null(json_object_get(status, "write_error")))
		json_object_set_new(status, "write_error",
				    json_string(strerror(totals->write_errno)));
}

void observing_print(void)
{
	const struct observer_totals *totals = &observing.totals;

	if (options.stacks && !options.explains)
		say("stacks:  %" PRIu64 " taken, %" PRIu64 " of them whole", totals->stacks,
		    totals->whole_stacks);
	probe_load_print();
	if (totals->failure)
		say("warning: %s", totals->failure);
}

bool observing_lacked_kernel(void)
{
	return options.stacks && !observing.totals.sees_kernel;
}
