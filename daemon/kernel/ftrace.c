// SPDX-License-Identifier: MIT
/* A kernel channel with no module: an instance of tracefs, which nobody else uses. */
#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <traceevent/kbuffer.h>

#include "daemon/base/cpus.h"
#include "daemon/kernel/pump.h"
#include "daemon/base/tracefs.h"
#include "daemon/base/module.h"
#include "daemon/session/session.h"

#define INSTANCE_PREFIX "weft-"
#define MIN_KERNEL_BYTES (1 * MIB)
#define MAX_KERNEL_BYTES (64 * MIB)
#define MAX_FILTERED_CALLS 32

static const char helper_origins[NR_HELPERS][28] = {
	[HELPER_SYS_ENTER] = "raw_syscalls:sys_enter",
	[HELPER_SYS_EXIT] = "raw_syscalls:sys_exit",
	[HELPER_NEW_TASK] = "task:task_newtask",
	[HELPER_RENAME] = "task:task_rename",
	[HELPER_FORK] = "sched:sched_process_fork",
	[HELPER_EXEC] = "sched:sched_process_exec",
	[HELPER_SWITCH] = "sched:sched_switch",
	[HELPER_UNSHARE] = "syscalls:sys_exit_unshare",
	[HELPER_SETNS] = "syscalls:sys_exit_setns",
	[HELPER_STACK] = "ftrace:kernel_stack",
};

struct instance {
	struct pump pump;
	char *path; /* within tracefs, once it is made */
	int guard_fd; /* when it closes, as at a kill, the kernel stops and frees the buffers */
	pthread_t thread;
	bool running;
	struct cpus cpus;
	bool selected; /* anything is */
	bool nobody; /* is tracked, which an empty list of the kernel's cannot say */
	uint8_t enabled[UINT16_MAX + 1]; /* by the kernel's id */
};

static struct instance *instance_of(struct buffer *buffer)
{
	return caa_container_of(buffer, struct instance, pump.kernel.buffer);
}

#define SET(instance, file, ...) kernel_file_write((instance)->pump.folder_fd, file, __VA_ARGS__)

/* Those of daemons that were killed. The kernel refuses to remove one that has a file open. */
static void leftovers_remove(int root)
{
	DIR *folder = fdopendir(openat(root, "instances", O_RDONLY | O_DIRECTORY | O_CLOEXEC));
	struct dirent *entry;

	while (folder && (entry = readdir(folder))) {
		char *end;
		long pid;

		if (strncmp(entry->d_name, INSTANCE_PREFIX, strlen(INSTANCE_PREFIX)) != 0)
			continue;
		pid = strtol(entry->d_name + strlen(INSTANCE_PREFIX), &end, 10);
		if (pid > 0 && *end == '.' && kill((pid_t)pid, 0) && errno == ESRCH)
			unlinkat(dirfd(folder), entry->d_name, AT_REMOVEDIR);
	}
	if (folder)
		closedir(folder);
}

static int folder_make(struct instance *instance)
{
	static unsigned int serial;
	int root = tracefs_root();

	if (root < 0)
		return root;
	leftovers_remove(root);
	while (!instance->path) {
		char *path = format_text("instances/" INSTANCE_PREFIX "%d.%u", getpid(), serial++);
		int err = mkdirat(root, path, 0700) ? -errno : 0;

		if (!err)
			instance->path = path;
		else
			free(path);
		if (err && err != -EEXIST)
			return err;
	}
	instance->pump.folder_fd = openat(root, instance->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	instance->guard_fd = openat(instance->pump.folder_fd, "free_buffer", O_WRONLY | O_CLOEXEC);
	return instance->guard_fd < 0 ? -errno : SET(instance, "tracing_on", "0");
}

/* An instance starts with the options of the top level, whatever someone has made them. */
static int options_set(struct instance *instance)
{
	const struct channel *channel = instance->pump.kernel.buffer.channel;
	bool stacks = contexts_mask(&channel->contexts) & 1U << WEFT_CONTEXT_CALLSTACK;
	const char *const options[] = { "nooverwrite",	   "event-fork",
					"disable_on_free", "nouserstacktrace",
					"norecord-cmd",	   stacks ? "stacktrace" : "nostacktrace" };
	int err = SET(instance, "trace_clock",
		      channel->clock_source == WEFT_CLOCK_TSC ? "x86-tsc" : "mono");

	for (size_t i = 0; !err && i < ARRAY_SIZE(options); i++)
		err = SET(instance, "trace_options", "%s", options[i]);
	return err;
}

/* Gives a ring to each CPU that has come online. The kernel has been recording there already. */
static void cpus_equip(struct instance *instance)
{
	struct pump *pump = &instance->pump;
	struct buffer *buffer = &pump->kernel.buffer;

	for (unsigned int i = 0; i < buffer->nr_rings; i++) {
		struct pump_cpu *cpu = &pump->cpus[i];
		AUTO_FREE char *path = format_text("per_cpu/cpu%u/trace_pipe_raw", i);
		AUTO_FREE char *stats =
			cpu->fd < 0 ? kernel_file_read(pump->folder_fd, "per_cpu/cpu%u/stats", i) :
				      NULL;

		/* It may have left records, and be offline again. */
		if (!stats || (!instance->cpus.online[i] && !strncmp(stats, "entries: 0\n", 11)))
			continue;
		cpu->fd = openat(pump->folder_fd, path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
		if (cpu->fd < 0)
			continue;
		cpu->reader = must(
			kbuffer_alloc(pump->long_bytes == 8 ? KBUFFER_LSIZE_8 : KBUFFER_LSIZE_4,
				      KBUFFER_ENDIAN_LITTLE));
		cpu->page = must(malloc((size_t)getpagesize()));
		cpu->data = must(malloc(buffer->rings[i].ring_bytes));
		cpu->control.absent = 0;
		kernel_ring_arrive(&pump->kernel, &buffer->rings[i], cpu->data);
	}
}

static void instance_sync(struct buffer *buffer)
{
	struct instance *instance = instance_of(buffer);

	cpus_read(&instance->cpus);
	pthread_mutex_lock(&instance->pump.lock);
	cpus_equip(instance);
	pump_round(&instance->pump, true);
	pthread_mutex_unlock(&instance->pump.lock);
}

static void pump_prepare(struct pump *pump)
{
	struct buffer *buffer = &pump->kernel.buffer;

	kernel_buffer_prepare(&pump->kernel, cpus_possible());
	buffer->state = &pump->state;
	pump->cpus = must(calloc(buffer->nr_rings, sizeof(*pump->cpus)));
	for (unsigned int i = 0; i < buffer->nr_rings; i++) {
		pump->cpus[i].fd = -1;
		pump->cpus[i].control.absent = 1;
		buffer->rings[i].control = &pump->cpus[i].control;
	}
	pump->header_bytes = sizeof(struct weft_record) + contexts_bytes(pump->kernel.context_mask);
	pump->long_bytes = kernel_long_bytes();
	pump->proc_has_tids = in_first_pid_namespace();
	pump->scratch = must(malloc((size_t)getpagesize()));
	for (uint32_t id = WEFT_KERNEL_SYSCALLS; is_syscall_id(id); id++)
		pump->nr_strings[id - WEFT_KERNEL_SYSCALLS] =
			(uint8_t)__builtin_popcount(syscall_strings(id));
	for (unsigned int i = 0; i < NR_HELPERS; i++) {
		pump->helpers[i] = kernel_format_load(helper_origins[i], "");
		if (pump->helpers[i])
			pump->routes[pump->helpers[i]->tap.event].helper = (uint8_t)(i + 1);
	}
}

static int instance_open(struct buffer *buffer, struct error *error)
{
	struct instance *instance = instance_of(buffer);
	struct channel *channel = buffer->channel;
	uint64_t kernel_bytes =
		MIN(MAX(2ULL * channel_ring_bytes(channel), MIN_KERNEL_BYTES), MAX_KERNEL_BYTES);
	int err;

	kernel_filters_add_contexts(channel);
	if (contexts_mask(&channel->contexts) & ~(TASK_CONTEXTS | 1U << WEFT_CONTEXT_CALLSTACK))
		return fail(error, "the counters of channel \"%s\" need the weft module.\n%s",
			    channel->name, module_cure());
	err = options_set(instance);
	if (err)
		return tracefs_refuse(err, error);
	err = SET(instance, "buffer_size_kb", "%u", (unsigned int)(kernel_bytes / KIB));
	if (err)
		return fail(
			error,
			"the kernel cannot give channel \"%s\" %s for each CPU: %s.\nChoose smaller buffers.",
			channel->name, SIZE_TEXT(kernel_bytes), strerror(-err));
	if (!instance->pump.cpus)
		pump_prepare(&instance->pump);
	instance_sync(buffer);
	err = pthread_create(&instance->thread, NULL, pump_run, &instance->pump);
	if (err)
		return fail(error, "cannot start a thread for channel \"%s\": %s.", channel->name,
			    strerror(err));
	pthread_setname_np(instance->thread, "weftd-pump");
	instance->running = true;
	return 0;
}

static void instance_free(struct buffer *buffer)
{
	struct instance *instance = instance_of(buffer);
	struct pump *pump = &instance->pump;

	WRITE_ONCE(pump->stopping, true);
	if (instance->running)
		pthread_join(instance->thread, NULL);
	for (struct pump_cpu *cpu = pump->cpus; cpu && cpu < pump->cpus + buffer->nr_rings; cpu++) {
		close_at(&cpu->fd);
		kbuffer_free(cpu->reader);
		free(cpu->page);
		free(cpu->data);
	}
	close_at(&instance->guard_fd);
	close_at(&pump->folder_fd);
	if (instance->path)
		unlinkat(tracefs_root(), instance->path, AT_REMOVEDIR);
	for (unsigned int i = 0; i < NR_HELPERS; i++)
		kernel_format_free(pump->helpers[i]);
	kernel_buffer_fini(&pump->kernel);
	tracker_reset(&pump->alone, true);
	free(pump->cpus);
	free(pump->tasks);
	free(pump->scratch);
	free(instance->path);
	free(instance);
}

static void instance_release(struct buffer *buffer, struct ring *ring)
{
	uint32_t *tail_pos = &instance_of(buffer)->pump.cpus[ring - buffer->rings].control.tail_pos;

	/* Pairs with room_await(). */
	store_release(tail_pos, ring->tail_pos);
	weft_futex_wake(tail_pos);
}

static void instance_sleep(struct buffer *buffer, unsigned int thread, uint64_t timeout_ns)
{
	const uint32_t *bell = &instance_of(buffer)->pump.bell;
	uint32_t rung = load_acquire(bell);

	if (!buffer_needs_drain(buffer, thread))
		weft_futex(bell, FUTEX_WAIT, rung, timeout_ns);
}

/*
 * Returns how many numbers are selected. Where they are few, the kernel need not record the rest.
 */
static unsigned int calls_narrow(struct instance *instance,
				 const struct weft_event_selection *selection)
{
	char filter[(MAX_FILTERED_CALLS + 2) * sizeof("id==1023||")], *end = filter;
	unsigned int count = 0;

	for (uint32_t id = WEFT_KERNEL_SYSCALLS; is_syscall_id(id); id++) {
		if (selection_has_syscall(selection, id) && count++ < MAX_FILTERED_CALLS)
			end += sprintf(end, "id==%u||", id % WEFT_MAX_SYSCALLS);
	}
	sprintf(end, "id==%d||id==%d", SYS_execve, I386_EXECVE);
	for (int set = 0; set < WEFT_NR_SYSCALL_SETS; set++) {
		if (selection_has_syscall(selection, SYSCALL_ID(set, WEFT_MAX_SYSCALLS - 1)))
			count += MAX_FILTERED_CALLS;
	}
	/* If the kernel refuses a filter it has none, and that costs only time. */
	if (count)
		SET(instance, "events/raw_syscalls/filter", "%s",
		    count > MAX_FILTERED_CALLS ? "0" : filter);
	return count;
}

static unsigned int helpers_needed(struct instance *instance,
				   const struct weft_event_selection *selection)
{
	uint32_t contexts = instance->pump.kernel.context_mask;
	unsigned int needed = 1U << HELPER_NEW_TASK | 1U << HELPER_RENAME;

	if (calls_narrow(instance, selection))
		needed |= 1U << HELPER_SYS_ENTER | 1U << HELPER_SYS_EXIT | 1U << HELPER_EXEC;
	if (selection->events)
		needed |= 1U << HELPER_FORK;
	if (selection->events ||
	    contexts & (1U << WEFT_CONTEXT_VIDS | 1U << WEFT_CONTEXT_NAMESPACES))
		needed |= 1U << HELPER_UNSHARE | 1U << HELPER_SETNS;
	return needed | (contexts & 1U << WEFT_CONTEXT_PRIORITY ? 1U << HELPER_SWITCH : 0);
}

static int event_switch(struct instance *instance, const struct kernel_format *format, bool on)
{
	uint8_t *enabled = &instance->enabled[format->tap.event];
	int err = 0;

	if (*enabled != on)
		err = SET(instance, "set_event", "%s%s\n", on ? "" : "!", format->origin);
	*enabled = on && !err;
	return on ? err : 0;
}

static void recording_switch(struct instance *instance, bool on)
{
	SET(instance, "tracing_on", "%d", on && instance->selected && !instance->nobody);
}

/* The caller holds the pump's lock. */
static int events_switch(struct instance *instance, unsigned int helpers)
{
	struct pump *pump = &instance->pump;
	struct kernel_format *format;
	int err = 0;

	cds_list_for_each_entry(format, &pump->kernel.formats, link) {
		struct route *route = &pump->routes[format->tap.event];

		if (format->doubted)
			instance->enabled[format->tap.event] &= !format->wanted && !format->gone;
		format->doubted = false;
		if (route->format == format)
			route->format = NULL;
	}
	cds_list_for_each_entry(format, &pump->kernel.formats, link) {
		struct route *route = &pump->routes[format->tap.event];
		bool helps = route->helper && helpers >> (route->helper - 1) & 1;
		int cause =
			format->gone ? 0 : event_switch(instance, format, format->wanted || helps);

		format->enabled = format->wanted && !cause;
		if (format->enabled)
			route->format = format;
		if (cause)
			kernel_format_note_refusal(&pump->kernel, format, -cause);
	}
	for (unsigned int i = 0; i < HELPER_STACK; i++) {
		format = pump->helpers[i];
		if (format)
			event_switch(instance, format,
				     helpers >> i & 1 || pump->routes[format->tap.event].format);
		if (i <= HELPER_SYS_EXIT && helpers >> i & 1 &&
		    !(format && instance->enabled[format->tap.event]))
			err = -1;
	}
	return err;
}

static int instance_select(struct kernel_buffer *kernel,
			   const struct weft_event_selection *selection, struct error *error)
{
	static const struct weft_event_selection none;
	struct instance *instance = instance_of(&kernel->buffer);
	struct pump *pump = &instance->pump;
	bool any = memcmp(selection, &none, sizeof(none)) != 0, was_idle = !instance->selected;
	struct kernel_format *format;
	int err;

	cds_list_for_each_entry(format, &kernel->formats, link)
		any |= format->wanted;
	if (!any)
		recording_switch(instance, false);
	pthread_mutex_lock(&pump->lock);
	pump_round(pump, false);
	pump->selection = *selection;
	err = events_switch(instance, any ? helpers_needed(instance, selection) : 0);
	/* What it knew of threads is from before a gap. */
	if (any && was_idle) {
		free(pump->tasks);
		pump->tasks = NULL;
		for (size_t i = 0; i < kernel->pids.count; i++) {
			if ((pid_t)kernel->pids.values[i] > 0)
				kernel_threads_for_each((pid_t)kernel->pids.values[i],
							pump_task_load, pump);
		}
	}
	pthread_mutex_unlock(&pump->lock);
	instance->selected = any;
	recording_switch(instance, true);
	return err ? fail(error, "this kernel has no tracepoints for system calls.") : 0;
}

static void thread_list(pid_t tid, void *list)
{
	fprintf(list, "%d ", tid);
}

static void threads_keep(struct instance *instance, const struct tracker *pids, FILE *list)
{
	AUTO_FREE char *text = kernel_file_read(instance->pump.folder_fd, "set_event_pid");
	char *at = text;

	for (long tid; at && (tid = strtol(at, &at, 10)) > 0;) {
		if (!kernel_task_leaves((pid_t)tid, &instance->pump.kernel.pids, pids))
			thread_list((pid_t)tid, list);
	}
}

/* The kernel's list can shrink only by way of an empty one, which lets every process through. */
static void threads_clear(struct instance *instance, bool narrowed, bool any_left)
{
	const struct channel *channel = instance->pump.kernel.buffer.channel;

	if (narrowed && instance->pump.kernel.pids.narrowed) {
		recording_switch(instance, false);
		if (any_left && instance->selected && !instance->nobody)
			session_note(
				channel->session,
				"with no module, channel \"%s\" paused while a process was untracked. Events of that moment are missing and not counted.",
				channel->name);
	}
	close(openat(instance->pump.folder_fd, "set_event_pid", O_WRONLY | O_TRUNC | O_CLOEXEC));
}

static int instance_track(struct kernel_buffer *kernel, const struct tracker *pids,
			  struct error *error)
{
	struct instance *instance = instance_of(&kernel->buffer);
	const struct tracker *before = &kernel->pids;
	struct pump *pump = &instance->pump;
	bool only_adds = before->narrowed && pids->narrowed && before->count;
	AUTO_FREE char *text = NULL;
	size_t text_bytes;
	FILE *list;
	int err;

	if (pids->count && !in_first_pid_namespace())
		return fail_as(
			error, "no-kernel",
			"with no module, processes cannot be tracked from within a pid namespace.\nRecord from outside the container, or load the module.");
	list = must(open_memstream(&text, &text_bytes));
	for (size_t i = 0; i < before->count; i++)
		only_adds &= tracker_has(pids, before->values[i]);
	if (!only_adds && pids->count)
		threads_keep(instance, pids, list);
	for (size_t i = 0; i < pids->count; i++) {
		if ((pid_t)pids->values[i] > 0 &&
		    !(before->narrowed && tracker_has(before, pids->values[i])))
			kernel_threads_for_each((pid_t)pids->values[i], thread_list, list);
	}
	fclose(list);

	pthread_mutex_lock(&pump->lock);
	if (!only_adds)
		threads_clear(instance, pids->narrowed, text_bytes);
	pump_round(pump, false);
	tracker_reset(&pump->alone, true);
	if (pids->alone)
		tracker_copy(&pump->alone, pids);
	pthread_mutex_unlock(&pump->lock);
	err = text_bytes ? SET(instance, "set_event_pid", "%s", text) : 0;
	instance->nobody =
		pids->narrowed && (err || (!text_bytes && (!only_adds || instance->nobody)));
	recording_switch(instance, true);
	if (err == -EPERM)
		return tracefs_refuse(err, error);
	return err ? fail(error, "cannot track those processes: %s.", strerror(-err)) : 0;
}

static const struct kernel_source instance_source = {
	.ops = {
		.open = instance_open,
		.shut = kernel_buffer_shut,
		.free = instance_free,
		.describe = kernel_buffer_describe,
		.release = instance_release,
		.sleep = instance_sleep,
		.sync = instance_sync,
	},
	.select = instance_select,
	.track = instance_track,
};

/* tracefs can stamp with the TSC, but with no other CPU's counter. */
static void clock_choose(struct session *session)
{
	struct channel *channel;

	if (session->clock_source == WEFT_CLOCK_TSC ||
	    session->clock_source == WEFT_CLOCK_MONOTONIC)
		return;
	session->clock_source = WEFT_CLOCK_MONOTONIC;
	cds_list_for_each_entry(channel, &session->channels, link) {
		if (!channel->opened)
			channel->clock_source = WEFT_CLOCK_MONOTONIC;
		else
			session_note(
				session,
				"channel \"%s\" started on another clock than the kernel's events have, so those that are close in time may be out of order.",
				channel->name);
	}
}

struct buffer *kernel_instance_create(struct channel *channel, struct error *error)
{
	struct instance *instance = NEW(struct instance);
	struct kernel_buffer *kernel = &instance->pump.kernel;
	int err;

	instance->pump.folder_fd = instance->guard_fd = -1;
	pthread_mutex_init(&instance->pump.lock, NULL);
	kernel->direct_events = 1ULL << WEFT_KERNEL_SCHED_PROCESS_FORK_NS;
	kernel_buffer_init(kernel, &instance_source, channel);
	err = folder_make(instance);
	if (err) {
		tracefs_refuse(err, error);
		buffer_destroy(&kernel->buffer);
		return NULL;
	}
	clock_choose(channel->session);
	return &kernel->buffer;
}
