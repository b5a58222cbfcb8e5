// SPDX-License-Identifier: MIT
/* A kernel channel with no module: instances of tracefs, which nobody else uses. */
#include <sys/param.h>

#include "daemon/base/cpus.h"
#include "daemon/base/module.h"
#include "daemon/base/tracefs-refusal.h"
#include "daemon/kernel/ftrace-events.h"
#include "daemon/kernel/kprobe-misses.h"

#define MIN_KERNEL_BYTES (1 * MIB)
#define MAX_KERNEL_BYTES (64 * MIB)

struct ftrace {
	struct pump pump;
	struct switches switches;
	pthread_t thread;
	bool running;
	struct cpus cpus;
	pthread_mutex_t
		misses_lock; /* held to count them, and to change which events are enabled */
};

static struct ftrace *ftrace_of(struct buffer *buffer)
{
	return caa_container_of(buffer, struct ftrace, pump.kernel.buffer);
}

/* A tracefs instance inherits the options of the top level, which anyone may have changed. */
static int options_set(struct pump *pump, enum lane lane)
{
	const struct channel_config *config = pump->kernel.buffer.config;
	bool stacks = lane != LANE_HELPERS &&
		      contexts_mask(&config->contexts) & 1U << WEFT_CONTEXT_CALLSTACK;
	const char *const options[] = { "nooverwrite",	"event-fork",
					"markers",	"nouserstacktrace",
					"norecord-cmd", stacks ? "stacktrace" : "nostacktrace" };
	int err = LANE_SET(&pump->instance, lane, "trace_clock",
			   config->clock_source == WEFT_CLOCK_TSC ? "x86-tsc" : "mono");

	for (size_t i = 0; !err && i < ARRAY_SIZE(options); i++)
		err = LANE_SET(&pump->instance, lane, "trace_options", "%s", options[i]);
	return err;
}

static int lane_set_up(struct pump *pump, enum lane lane, struct error *error)
{
	int err = options_set(pump, lane);

	if (err)
		return tracefs_refuse(err, error);
	err = LANE_SET(&pump->instance, lane, "buffer_size_kb", "%u",
		       (unsigned int)(pump->lane_bytes[lane] / KIB));
	if (err)
		return fail(
			error,
			"the kernel cannot give channel \"%s\" %s for each CPU: %s.\nChoose smaller buffers.",
			pump->kernel.buffer.config->name, SIZE_TEXT(pump->lane_bytes[lane]),
			strerror(-err));
	return 0;
}

static int hardware_lane_add(struct pump *pump, struct error *error)
{
	bool is_needed = false;
	int err;

	for_each_kernel_format(format, &pump->kernel)
		is_needed |= format->wanted && format->is_of_hardware;
	if (!is_needed || !pump->pids.narrowed || pump->has_hardware_lane)
		return 0;
	/* That instance sees every process, which a machine that others use may not allow. */
	if (getenv("WEFT_ONLY_TRACKED"))
		return 0;
	close_at(&pump->instance.folder_fds[LANE_HARDWARE]);
	err = instance_add(&pump->instance, LANE_HARDWARE);
	if (!err && pump->progress_fd < 0)
		err = instance_guard(&pump->instance);
	if (err)
		return tracefs_refuse(err, error);
	if (lane_set_up(pump, LANE_HARDWARE, error))
		return -1;
	pthread_mutex_lock(&pump->lock);
	pump->has_hardware_lane = true;
	for_each_pump_cpu(cpu, pump) {
		if (cpu->data)
			pump_lanes_open(pump, cpu);
	}
	pthread_mutex_unlock(&pump->lock);
	return 0;
}

/* A CPU that is offline again still needs a ring if it has left records. */
static bool cpu_needs_ring(const struct ftrace *ftrace, const struct pump_cpu *cpu)
{
	AUTO_FREE char *stats = NULL;

	if (ftrace->cpus.online[cpu->number] || !cpu->control->absent)
		return true;
	stats = kernel_file_read(ftrace->pump.instance.folder_fds[LANE_CHANNEL],
				 "per_cpu/cpu%u/stats", cpu->number);
	return stats && strncmp(stats, "entries: 0\n", 11) != 0;
}

/* Gives a ring to each CPU that has come online. The kernel has been recording there already. */
static void cpus_equip(struct ftrace *ftrace)
{
	struct pump *pump = &ftrace->pump;

	cpus_read(&ftrace->cpus);
	for_each_pump_cpu(cpu, pump) {
		if (cpu->data || !cpu_needs_ring(ftrace, cpu))
			continue;
		pump_lanes_open(pump, cpu);
		if (!cpu->data)
			continue;
		cpu->control->absent = 0;
		kernel_ring_arrive(&pump->kernel, &pump->kernel.buffer.rings[cpu->number],
				   cpu->data);
	}
}

static void ftrace_sync(struct buffer *buffer)
{
	MAY_WAIT;
	struct ftrace *ftrace = ftrace_of(buffer);

	pthread_mutex_lock(&ftrace->pump.lock);
	cpus_equip(ftrace);
	pump_round(&ftrace->pump, true);
	pthread_mutex_unlock(&ftrace->pump.lock);
}

static void pump_prepare(struct pump *pump)
{
	struct buffer *buffer = &pump->kernel.buffer;

	kernel_buffer_prepare(&pump->kernel, cpus_possible());
	buffer->state = &pump->progress->state;
	pump->cpus = must(calloc(buffer->nr_rings, sizeof(*pump->cpus)));
	pump->due = must(calloc(buffer->nr_rings, NR_FEEDS * sizeof(void *)));
	for_each_pump_cpu(cpu, pump) {
		cpu->number = (unsigned int)(cpu - pump->cpus);
		cpu->progress = &pump->progress->cpus[cpu->number];
		buffer->rings[cpu->number].control = cpu->control = &cpu->progress->control;
		cpu->control->absent |= !buffer->inherited;
		for (unsigned int kind = 0; kind < NR_FEEDS; kind++)
			cpu->feeds[kind] = (struct feed){ cpu, kind, .fd = -1 };
	}
	pump->header_bytes = sizeof(struct weft_record) + contexts_bytes(pump->kernel.context_mask);
	pump->long_bytes = kernel_long_bytes();
	pump->proc_has_tids = in_first_pid_namespace();
	pump->scratch = must(malloc((size_t)getpagesize()));
	for (uint32_t id = WEFT_KERNEL_SYSCALLS; is_syscall_id(id); id++)
		pump->nr_strings[id - WEFT_KERNEL_SYSCALLS] =
			(uint8_t)__builtin_popcount(syscall_strings(id));
	helpers_load(pump);
}

/* Finds out what the last daemon had the kernel record, before any of the records is read. */
static void ftrace_take_over(struct ftrace *ftrace)
{
	MAY_WAIT;
	struct pump *pump = &ftrace->pump;
	struct pump_progress *progress = pump->progress;

	if (!progress->missing_ns && (progress->has_uprobes || progress->is_remade))
		progress->missing_ns = progress->settled_ns;
	progress->all_are_missing |= progress->is_remade;
	pump->kernel.unattended_ns = progress->is_remade ? 0 : progress->settled_ns;
	progress->has_uprobes = false;
	if (progress->is_remade) {
		progress->has_lists = progress->narrowed = progress->alone = false;
		progress->nr_pids = 0;
		pump->kernel.has_kept_pids = false;
		for_each_pump_cpu(cpu, pump)
			pump_lanes_forget(cpu);
	}
	progress->is_remade = false;
	tracker_copy(&pump->pids, &(struct tracker){ progress->narrowed, progress->alone,
						     progress->pids, progress->nr_pids, false });
	switches_read(&ftrace->switches, pump);
	pump_tasks_reload(pump);
}

static bool has_probes(const struct channel_config *config)
{
	const struct rule *rule;

	cds_list_for_each_entry(rule, &config->rules, link) {
		if (rule->probe)
			return true;
	}
	return false;
}

static int ftrace_prepare(struct ftrace *ftrace, struct error *error)
{
	struct pump *pump = &ftrace->pump;
	struct buffer *buffer = &pump->kernel.buffer;
	bool is_remade = buffer->inherited && pump->progress->is_remade;
	int err;

	if ((!buffer->inherited || is_remade) &&
	    (lane_set_up(pump, LANE_HELPERS, error) || lane_set_up(pump, LANE_CHANNEL, error)))
		return -1;
	/* The probes' definitions went with the instance, and their records' ids with them. */
	if (is_remade && has_probes(buffer->config)) {
		pump_memory_close(pump);
		buffer->inherited = NULL;
		pump->kernel.has_kept_pids = false;
	}
	if (!pump->progress) {
		pump_memory_open(pump, false);
		pump->progress->counted_ns = pump->progress->settled_ns = clock_now_ns();
	}
	/* An instance whose records no daemon could take over stops when this daemon ends. */
	err = pump->progress_fd < 0 ? instance_guard(&pump->instance) : 0;
	if (err)
		return tracefs_refuse(err, error);
	pump_prepare(pump);
	if (buffer->inherited) {
		ftrace_take_over(ftrace);
		tracker_copy(&pump->kernel.pids, &pump->pids);
	}
	return 0;
}

static int ftrace_open(struct buffer *buffer, struct error *error)
{
	struct ftrace *ftrace = ftrace_of(buffer);
	struct channel_config *config = buffer->config;
	struct pump *pump = &ftrace->pump;
	uint32_t contexts;
	int err;

	kernel_filters_add_contexts(config);
	contexts = contexts_mask(&config->contexts);
	if (contexts & ~(TASK_CONTEXTS | 1U << WEFT_CONTEXT_CALLSTACK))
		return fail(error, "the counters of channel \"%s\" need the weft module.\n%s",
			    config->name, module_cure());
	pump->lane_bytes[LANE_CHANNEL] =
		MIN(MAX(2ULL * channel_ring_bytes(config), MIN_KERNEL_BYTES), MAX_KERNEL_BYTES);
	pump->lane_bytes[LANE_HARDWARE] = MAX(pump->lane_bytes[LANE_CHANNEL] / 8, MIN_KERNEL_BYTES);
	/* The pump learns priorities from every switch. */
	pump->lane_bytes[LANE_HELPERS] = contexts & 1U << WEFT_CONTEXT_PRIORITY ?
						 pump->lane_bytes[LANE_CHANNEL] :
						 MIN_KERNEL_BYTES;
	if (!pump->cpus && ftrace_prepare(ftrace, error))
		return -1;
	/* Until the rings are drained again, the last daemon's records are best left in the kernel.
	 */
	pump->is_held = buffer->inherited;
	buffer->settled_ticks = pump->is_held ? pump->progress->settled_ticks : 0;
	ftrace_sync(buffer);
	err = pthread_create(&ftrace->thread, NULL, pump_run, pump);
	if (err)
		return fail(error, "cannot start a thread for channel \"%s\": %s.", config->name,
			    strerror(err));
	pthread_setname_np(ftrace->thread, "weftd-pump");
	ftrace->running = true;
	return 0;
}

static void ftrace_stop(struct ftrace *ftrace)
{
	MAY_WAIT;
	struct pump *pump = &ftrace->pump;

	WRITE_ONCE(pump->stopping, true);
	if (ftrace->running)
		pthread_join(ftrace->thread, NULL);
	for_each_pump_cpu(cpu, pump) {
		pump_lanes_close(cpu);
		pump_uprobes_close(pump, cpu);
	}
}

static void ftrace_free(struct buffer *buffer)
{
	struct ftrace *ftrace = ftrace_of(buffer);
	struct pump *pump = &ftrace->pump;

	ftrace_stop(ftrace);
	pump_memory_close(pump);
	instance_remove(&pump->instance);
	for (unsigned int i = 0; i < NR_HELPERS; i++)
		kernel_format_free(pump->helpers[i]);
	kernel_buffer_fini(&pump->kernel);
	tracker_reset(&pump->pids, true);
	pump_tasks_free(pump);
	free(pump->cpus);
	free(pump->due);
	free(pump->scratch);
	free(ftrace);
}

static void ftrace_release(struct buffer *buffer, struct ring *ring)
{
	uint32_t *tail_pos = &ftrace_of(buffer)->pump.cpus[ring - buffer->rings].control->tail_pos;

	/* Pairs with room_await(). */
	store_release(tail_pos, ring->tail_pos);
	weft_futex_wake(tail_pos);
}

static void ftrace_sleep(struct buffer *buffer, unsigned int thread, uint64_t timeout_ns)
{
	const uint32_t *bell = &ftrace_of(buffer)->pump.bell;
	uint32_t rung = load_acquire(bell);

	if (!buffer_needs_drain(buffer, thread))
		weft_futex(bell, FUTEX_WAIT, rung, timeout_ns);
}

/* Returns the kernel's sum of the misses of the enabled kprobes. */
static uint64_t misses_read(struct kernel_buffer *kernel)
{
	struct kprobe_misses misses = { 0 };
	bool has_kprobes = false;
	uint64_t total = 0;

	for_each_kernel_format(format, kernel) {
		if (!format->enabled || !(format->tap.flags & WEFT_TAP_PROBE))
			continue;
		total += kprobe_misses_of(&misses, format->origin);
		has_kprobes |= misses.definitions && *misses.definitions;
	}
	kprobe_misses_free(&misses);
	WRITE_ONCE(kernel->is_watched, has_kprobes);
	return total;
}

static void misses_count(struct pump *pump)
{
	uint64_t total = misses_read(&pump->kernel), before = pump->progress->nr_kprobe_misses;

	if (total <= before)
		return;
	pump->progress->nr_kprobe_misses = total;
	add_relaxed(&pump->cpus->control->lost_skipped, total - before);
}

static void ftrace_review(struct buffer *buffer)
{
	struct ftrace *ftrace = ftrace_of(buffer);

	if (!READ_ONCE(ftrace->pump.kernel.is_watched))
		return;
	pthread_mutex_lock(&ftrace->misses_lock);
	misses_count(&ftrace->pump);
	pthread_mutex_unlock(&ftrace->misses_lock);
}

static int ftrace_select(struct kernel_buffer *kernel, const struct weft_event_selection *selection,
			 struct error *error)
{
	struct ftrace *ftrace = ftrace_of(&kernel->buffer);
	struct pump *pump = &ftrace->pump;
	struct pump_progress *progress = pump->progress;
	int err;

	WRITE_ONCE(pump->is_held, false);
	if (hardware_lane_add(pump, error))
		return -1;
	pthread_mutex_lock(&ftrace->misses_lock);
	misses_count(pump);
	err = switches_select(&ftrace->switches, pump, selection);
	progress->nr_kprobe_misses = misses_read(kernel);
	pthread_mutex_unlock(&ftrace->misses_lock);
	if (progress->missing_ns)
		pump_gap(pump, GAP_DAEMON_KILLED, progress->missing_ns,
			 progress->all_are_missing ? "" : PERF_SUBJECT);
	progress->missing_ns = 0;
	progress->all_are_missing = false;
	return err ? fail(error, "this kernel has no tracepoints for system calls.") : 0;
}

static int ftrace_track(struct kernel_buffer *kernel, const struct tracker *pids,
			struct error *error)
{
	struct ftrace *ftrace = ftrace_of(&kernel->buffer);
	int err;

	if (pids->count && !in_first_pid_namespace())
		return fail_as(
			error, "no-kernel",
			"with no module, processes cannot be tracked from within a pid namespace.\nRecord from outside the container, or load the module.");
	WRITE_ONCE(ftrace->pump.is_held, false);
	err = switches_track(&ftrace->switches, &ftrace->pump, pids);
	if (err == -EPERM)
		return tracefs_refuse(err, error);
	return err ? fail(error, "cannot track those processes: %s.", strerror(-err)) : 0;
}

static json_t *ftrace_save(struct buffer *buffer)
{
	return json_pack("{ss}", "instance", ftrace_of(buffer)->pump.instance.name);
}

static const struct kernel_source ftrace_source = {
	.ops = {
		.open = ftrace_open,
		.shut = kernel_buffer_shut,
		.free = ftrace_free,
		.describe = kernel_buffer_describe,
		.release = ftrace_release,
		.sleep = ftrace_sleep,
		.sync = ftrace_sync,
		.review = ftrace_review,
		.save = ftrace_save,
		.dump_state = kernel_buffer_dump,
	},
	.select = ftrace_select,
	.track = ftrace_track,
};

/* Another daemon may have removed the instance as a leftover. The rings are still good then. */
static bool ftrace_inherit(struct ftrace *ftrace, const json_t *saved)
{
	const char *name = json_string_value(json_object_get(saved, "instance"));
	struct pump *pump = &ftrace->pump;
	bool is_remade = false;

	if (!name || instance_adopt(&pump->instance, name, &is_remade) ||
	    pump_memory_open(pump, true)) {
		instance_remove(&pump->instance);
		return false;
	}
	pump->progress->is_remade |= is_remade;
	pump->has_hardware_lane = instance_has(&pump->instance, LANE_HARDWARE);
	return true;
}

struct buffer *kernel_ftrace_create(struct channel_config *config, const json_t *saved,
				    struct error *error)
{
	struct ftrace *ftrace = NEW(struct ftrace);
	struct pump *pump = &ftrace->pump;
	struct kernel_buffer *kernel = &pump->kernel;
	int err;

	pump->instance = NO_INSTANCE;
	pump->progress_fd = -1;
	CDS_INIT_LIST_HEAD(&pump->uprobes);
	pthread_mutex_init(&pump->lock, NULL);
	pthread_mutex_init(&ftrace->misses_lock, NULL);
	kernel->direct_events = 1ULL << WEFT_KERNEL_SCHED_PROCESS_FORK_NS;
	kernel_buffer_init(kernel, &ftrace_source, config);
	kernel->buffer.inherited = ftrace_inherit(ftrace, saved) ? saved : NULL;
	err = kernel->buffer.inherited ? 0 : instance_make(&pump->instance);
	if (err) {
		tracefs_refuse(err, error);
		buffer_put(&kernel->buffer);
		return NULL;
	}
	return &kernel->buffer;
}
