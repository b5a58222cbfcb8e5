// SPDX-License-Identifier: MIT
/* A kernel channel with no module: an instance of tracefs, which nobody else uses. */
#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <traceevent/kbuffer.h>

#include "daemon/base/cpus.h"
#include "daemon/base/module.h"
#include "daemon/base/tracefs-refusal.h"
#include "daemon/base/tracefs.h"
#include "daemon/kernel/pump.h"

#define FOLDER_PREFIX "weft-"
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

struct ftrace {
	struct pump pump;
	char *path; /* of the instance within tracefs; NULL until the instance is made */
	/* When this closes, even at a kill, the kernel stops recording and frees the buffers. */
	int guard_fd;
	pthread_t thread;
	bool running;
	struct cpus cpus;
	bool selected; /* at least one event is selected */
	bool nobody; /* no process is tracked; an empty list would mean all to the kernel */
	uint8_t enabled[UINT16_MAX + 1]; /* by the kernel's id */
};

static struct ftrace *ftrace_of(struct buffer *buffer)
{
	return caa_container_of(buffer, struct ftrace, pump.kernel.buffer);
}

#define SET(ftrace, file, ...) kernel_file_write((ftrace)->pump.folder_fd, file, __VA_ARGS__)

/*
 * Removes the tracefs instances of killed daemons. The kernel refuses to remove an instance that
 * has an open file.
 */
static void leftovers_remove(int root)
{
	DIR *folder = fdopendir(openat(root, "instances", O_RDONLY | O_DIRECTORY | O_CLOEXEC));
	struct dirent *entry;

	while (folder && (entry = readdir(folder))) {
		char *end;
		long pid;

		if (strncmp(entry->d_name, FOLDER_PREFIX, strlen(FOLDER_PREFIX)) != 0)
			continue;
		pid = strtol(entry->d_name + strlen(FOLDER_PREFIX), &end, 10);
		if (pid > 0 && *end == '.' && kill((pid_t)pid, 0) && errno == ESRCH)
			unlinkat(dirfd(folder), entry->d_name, AT_REMOVEDIR);
	}
	if (folder)
		closedir(folder);
}

static int folder_make(struct ftrace *ftrace)
{
	MAY_WAIT;
	static unsigned int serial;
	int root = tracefs_root();

	if (root < 0)
		return root;
	leftovers_remove(root);
	while (!ftrace->path) {
		char *path = format_text("instances/" FOLDER_PREFIX "%d.%u", getpid(),
					 add_relaxed(&serial, 1) - 1);
		int err = mkdirat(root, path, 0700) ? -errno : 0;

		if (!err)
			ftrace->path = path;
		else
			free(path);
		if (err && err != -EEXIST)
			return err;
	}
	ftrace->pump.folder_fd = openat(root, ftrace->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	ftrace->guard_fd = openat(ftrace->pump.folder_fd, "free_buffer", O_WRONLY | O_CLOEXEC);
	return ftrace->guard_fd < 0 ? -errno : SET(ftrace, "tracing_on", "0");
}

/* A tracefs instance inherits the options of the top level, which anyone may have changed. */
static int options_set(struct ftrace *ftrace)
{
	const struct channel_config *config = ftrace->pump.kernel.buffer.config;
	bool stacks = contexts_mask(&config->contexts) & 1U << WEFT_CONTEXT_CALLSTACK;
	const char *const options[] = { "nooverwrite",	   "event-fork",
					"disable_on_free", "nouserstacktrace",
					"norecord-cmd",	   stacks ? "stacktrace" : "nostacktrace" };
	int err = SET(ftrace, "trace_clock",
		      config->clock_source == WEFT_CLOCK_TSC ? "x86-tsc" : "mono");

	for (size_t i = 0; !err && i < ARRAY_SIZE(options); i++)
		err = SET(ftrace, "trace_options", "%s", options[i]);
	return err;
}

/* Gives a ring to each CPU that has come online. The kernel has been recording there already. */
static void cpus_equip(struct ftrace *ftrace)
{
	struct pump *pump = &ftrace->pump;
	struct buffer *buffer = &pump->kernel.buffer;

	for (unsigned int i = 0; i < buffer->nr_rings; i++) {
		struct pump_cpu *cpu = &pump->cpus[i];
		AUTO_FREE char *path = format_text("per_cpu/cpu%u/trace_pipe_raw", i);
		AUTO_FREE char *stats =
			cpu->fd < 0 ? kernel_file_read(pump->folder_fd, "per_cpu/cpu%u/stats", i) :
				      NULL;

		/* A CPU that is offline again still needs a ring if it has left records. */
		if (!stats || (!ftrace->cpus.online[i] && !strncmp(stats, "entries: 0\n", 11)))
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

static void ftrace_sync(struct buffer *buffer)
{
	MAY_WAIT;
	struct ftrace *ftrace = ftrace_of(buffer);

	pthread_mutex_lock(&ftrace->pump.lock);
	cpus_read(&ftrace->cpus);
	cpus_equip(ftrace);
	pump_round(&ftrace->pump, true);
	pthread_mutex_unlock(&ftrace->pump.lock);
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

static int ftrace_open(struct buffer *buffer, struct error *error)
{
	struct ftrace *ftrace = ftrace_of(buffer);
	struct channel_config *config = buffer->config;
	uint64_t kernel_bytes =
		MIN(MAX(2ULL * channel_ring_bytes(config), MIN_KERNEL_BYTES), MAX_KERNEL_BYTES);
	int err;

	kernel_filters_add_contexts(config);
	if (contexts_mask(&config->contexts) & ~(TASK_CONTEXTS | 1U << WEFT_CONTEXT_CALLSTACK))
		return fail(error, "the counters of channel \"%s\" need the weft module.\n%s",
			    config->name, module_cure());
	err = options_set(ftrace);
	if (err)
		return tracefs_refuse(err, error);
	err = SET(ftrace, "buffer_size_kb", "%u", (unsigned int)(kernel_bytes / KIB));
	if (err)
		return fail(
			error,
			"the kernel cannot give channel \"%s\" %s for each CPU: %s.\nChoose smaller buffers.",
			config->name, SIZE_TEXT(kernel_bytes), strerror(-err));
	if (!ftrace->pump.cpus)
		pump_prepare(&ftrace->pump);
	ftrace_sync(buffer);
	err = pthread_create(&ftrace->thread, NULL, pump_run, &ftrace->pump);
	if (err)
		return fail(error, "cannot start a thread for channel \"%s\": %s.", config->name,
			    strerror(err));
	pthread_setname_np(ftrace->thread, "weftd-pump");
	ftrace->running = true;
	return 0;
}

static void ftrace_remove(struct ftrace *ftrace)
{
	MAY_WAIT;
	struct pump *pump = &ftrace->pump;
	const struct buffer *buffer = &pump->kernel.buffer;

	WRITE_ONCE(pump->stopping, true);
	if (ftrace->running)
		pthread_join(ftrace->thread, NULL);
	for (struct pump_cpu *cpu = pump->cpus; cpu && cpu < pump->cpus + buffer->nr_rings; cpu++) {
		close_at(&cpu->fd);
		kbuffer_free(cpu->reader);
		free(cpu->page);
		free(cpu->data);
	}
	close_at(&ftrace->guard_fd);
	close_at(&pump->folder_fd);
	if (ftrace->path)
		unlinkat(tracefs_root(), ftrace->path, AT_REMOVEDIR);
}

static void ftrace_free(struct buffer *buffer)
{
	struct ftrace *ftrace = ftrace_of(buffer);
	struct pump *pump = &ftrace->pump;

	ftrace_remove(ftrace);
	for (unsigned int i = 0; i < NR_HELPERS; i++)
		kernel_format_free(pump->helpers[i]);
	kernel_buffer_fini(&pump->kernel);
	tracker_reset(&pump->alone, true);
	free(pump->cpus);
	free(pump->tasks);
	free(pump->scratch);
	free(ftrace->path);
	free(ftrace);
}

static void ftrace_release(struct buffer *buffer, struct ring *ring)
{
	uint32_t *tail_pos = &ftrace_of(buffer)->pump.cpus[ring - buffer->rings].control.tail_pos;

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

/*
 * Returns how many system call numbers are selected. If they are few, a filter keeps the kernel
 * from recording the other calls.
 */
static unsigned int calls_narrow(struct ftrace *ftrace,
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
	/* If the kernel refuses the filter, it records every call, which costs only time. */
	if (count)
		SET(ftrace, "events/raw_syscalls/filter", "%s",
		    count > MAX_FILTERED_CALLS ? "0" : filter);
	return count;
}

static unsigned int helpers_needed(struct ftrace *ftrace,
				   const struct weft_event_selection *selection)
{
	uint32_t contexts = ftrace->pump.kernel.context_mask;
	unsigned int needed = 1U << HELPER_NEW_TASK | 1U << HELPER_RENAME;

	if (calls_narrow(ftrace, selection))
		needed |= 1U << HELPER_SYS_ENTER | 1U << HELPER_SYS_EXIT | 1U << HELPER_EXEC;
	if (selection->events)
		needed |= 1U << HELPER_FORK;
	if (selection->events ||
	    contexts & (1U << WEFT_CONTEXT_VIDS | 1U << WEFT_CONTEXT_NAMESPACES))
		needed |= 1U << HELPER_UNSHARE | 1U << HELPER_SETNS;
	return needed | (contexts & 1U << WEFT_CONTEXT_PRIORITY ? 1U << HELPER_SWITCH : 0);
}

static int event_switch(struct ftrace *ftrace, const struct kernel_format *format, bool on)
{
	uint8_t *enabled = &ftrace->enabled[format->tap.event];
	int err = 0;

	if (*enabled != on)
		err = SET(ftrace, "set_event", "%s%s\n", on ? "" : "!", format->origin);
	*enabled = on && !err;
	return on ? err : 0;
}

static void recording_switch(struct ftrace *ftrace, bool on)
{
	SET(ftrace, "tracing_on", "%d", on && ftrace->selected && !ftrace->nobody);
}

/* The caller holds the pump's lock. */
static int events_switch(struct ftrace *ftrace, unsigned int helpers)
{
	struct pump *pump = &ftrace->pump;
	struct kernel_format *format;
	int err = 0;

	cds_list_for_each_entry(format, &pump->kernel.formats, link) {
		struct route *route = &pump->routes[format->tap.event];

		if (format->doubted)
			ftrace->enabled[format->tap.event] &= !format->wanted && !format->gone;
		format->doubted = false;
		if (route->format == format)
			route->format = NULL;
	}
	cds_list_for_each_entry(format, &pump->kernel.formats, link) {
		struct route *route = &pump->routes[format->tap.event];
		bool helps = route->helper && helpers >> (route->helper - 1) & 1;
		int cause =
			format->gone ? 0 : event_switch(ftrace, format, format->wanted || helps);

		format->enabled = format->wanted && !cause;
		if (format->enabled)
			route->format = format;
		if (cause)
			kernel_format_note_refusal(&pump->kernel, format, -cause);
	}
	for (unsigned int i = 0; i < HELPER_STACK; i++) {
		format = pump->helpers[i];
		if (format)
			event_switch(ftrace, format,
				     helpers >> i & 1 || pump->routes[format->tap.event].format);
		if (i <= HELPER_SYS_EXIT && helpers >> i & 1 &&
		    !(format && ftrace->enabled[format->tap.event]))
			err = -1;
	}
	return err;
}

static int ftrace_select(struct kernel_buffer *kernel, const struct weft_event_selection *selection,
			 struct error *error)
{
	static const struct weft_event_selection none;
	struct ftrace *ftrace = ftrace_of(&kernel->buffer);
	struct pump *pump = &ftrace->pump;
	bool any = memcmp(selection, &none, sizeof(none)) != 0, was_idle = !ftrace->selected;
	struct kernel_format *format;
	int err;

	cds_list_for_each_entry(format, &kernel->formats, link)
		any |= format->wanted;
	if (!any)
		recording_switch(ftrace, false);
	pthread_mutex_lock(&pump->lock);
	pump_round(pump, false);
	pump->selection = *selection;
	err = events_switch(ftrace, any ? helpers_needed(ftrace, selection) : 0);
	/* What the pump knows of threads may have changed while nothing was recorded. */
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
	ftrace->selected = any;
	recording_switch(ftrace, true);
	return err ? fail(error, "this kernel has no tracepoints for system calls.") : 0;
}

static void thread_list(pid_t tid, void *list)
{
	fprintf(list, "%d ", tid);
}

static void threads_keep(struct ftrace *ftrace, const struct tracker *pids, FILE *list)
{
	AUTO_FREE char *text = kernel_file_read(ftrace->pump.folder_fd, "set_event_pid");
	char *at = text;

	for (long tid; at && (tid = strtol(at, &at, 10)) > 0;) {
		if (!kernel_task_leaves((pid_t)tid, &ftrace->pump.kernel.pids, pids))
			thread_list((pid_t)tid, list);
	}
}

/*
 * The kernel's list of threads can shrink only by being emptied first, and an empty list lets every
 * process through.
 */
static void threads_clear(struct ftrace *ftrace, bool narrowed, bool any_left)
{
	const struct channel_config *config = ftrace->pump.kernel.buffer.config;

	if (narrowed && ftrace->pump.kernel.pids.narrowed) {
		recording_switch(ftrace, false);
		if (any_left && ftrace->selected && !ftrace->nobody)
			note(config->notes,
			     "with no module, channel \"%s\" paused while a process was untracked. Events of that moment are missing and not counted.",
			     config->name);
	}
	close(openat(ftrace->pump.folder_fd, "set_event_pid", O_WRONLY | O_TRUNC | O_CLOEXEC));
}

static int ftrace_track(struct kernel_buffer *kernel, const struct tracker *pids,
			struct error *error)
{
	struct ftrace *ftrace = ftrace_of(&kernel->buffer);
	const struct tracker *before = &kernel->pids;
	struct pump *pump = &ftrace->pump;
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
		threads_keep(ftrace, pids, list);
	for (size_t i = 0; i < pids->count; i++) {
		if ((pid_t)pids->values[i] > 0 &&
		    !(before->narrowed && tracker_has(before, pids->values[i])))
			kernel_threads_for_each((pid_t)pids->values[i], thread_list, list);
	}
	fclose(list);

	pthread_mutex_lock(&pump->lock);
	if (!only_adds)
		threads_clear(ftrace, pids->narrowed, text_bytes);
	pump_round(pump, false);
	tracker_reset(&pump->alone, true);
	if (pids->alone)
		tracker_copy(&pump->alone, pids);
	pthread_mutex_unlock(&pump->lock);
	err = text_bytes ? SET(ftrace, "set_event_pid", "%s", text) : 0;
	ftrace->nobody = pids->narrowed && (err || (!text_bytes && (!only_adds || ftrace->nobody)));
	recording_switch(ftrace, true);
	if (err == -EPERM)
		return tracefs_refuse(err, error);
	return err ? fail(error, "cannot track those processes: %s.", strerror(-err)) : 0;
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
		.dump_state = kernel_buffer_dump,
	},
	.select = ftrace_select,
	.track = ftrace_track,
};

struct buffer *kernel_ftrace_create(struct channel_config *config, struct error *error)
{
	struct ftrace *ftrace = NEW(struct ftrace);
	struct kernel_buffer *kernel = &ftrace->pump.kernel;
	int err;

	ftrace->pump.folder_fd = ftrace->guard_fd = -1;
	pthread_mutex_init(&ftrace->pump.lock, NULL);
	kernel->direct_events = 1ULL << WEFT_KERNEL_SCHED_PROCESS_FORK_NS;
	kernel_buffer_init(kernel, &ftrace_source, config);
	err = folder_make(ftrace);
	if (err) {
		tracefs_refuse(err, error);
		buffer_put(&kernel->buffer);
		return NULL;
	}
	return &kernel->buffer;
}
