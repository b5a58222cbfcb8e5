// SPDX-License-Identifier: MIT
/* A kernel channel in the module. */
#include <fcntl.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include "daemon/arena/arenas.h"
#include "daemon/base/cpus.h"
#include "daemon/drain/region.h"
#include "daemon/drain/state-folder.h"
#include "daemon/kernel/filter.h"
#include "daemon/kernel/kprobe-misses.h"
#include "daemon/kernel/missing.h"
#include "daemon/kernel/source.h"
#include "daemon/kernel/task.h"

#define REOPEN_TRIES 1000
#define REOPEN_PAUSE_US 10000

/* How long the drain threads may take to make room for the early channel's events. */
#define SUCCESSION_WAIT_MS 3000

struct module_buffer {
	struct kernel_buffer kernel;
	int fd;
	int poll_fds[WEFT_MAX_DOORBELLS];
	uint64_t key; /* or 0 */
	uint64_t paused_ns; /* when the module stopped a killed daemon's channel, or 0 */
	pthread_mutex_t sync_lock; /* held to map the rings of new CPUs */
	uint64_t mapped_ns; /* when all rings were last found mapped */
	bool lacks_ring;
	pthread_mutex_t review_lock;
	struct weft_channel_request request;
	uint8_t *controls;
};

static struct module_buffer *module_of(struct buffer *buffer)
{
	return caa_container_of(buffer, struct module_buffer, kernel.buffer);
}

static void *map(const struct module_buffer *module, uint64_t offset, size_t size_bytes)
{
	void *address = mmap(NULL, size_bytes, PROT_READ, MAP_SHARED, module->fd, (off_t)offset);

	return address == MAP_FAILED ? NULL : address;
}

/* Maps the rings that are not mapped yet. */
static int rings_map(struct module_buffer *module)
{
	const struct weft_channel_request *request = &module->request;
	struct buffer *buffer = &module->kernel.buffer;

	for (unsigned int i = 0; i < buffer->nr_rings; i++) {
		struct ring *ring = &buffer->rings[i];
		const void *data;

		/* Pairs with the module's release, or the first tail could be wrong. */
		if (ring->data || load_acquire(&ring->control->absent))
			continue;
		data = map(module, request->control_bytes + (uint64_t)i * request->ring_bytes,
			   request->ring_bytes);
		if (!data)
			return -1;
		kernel_ring_arrive(&module->kernel, ring, data);
	}
	return 0;
}

static int controls_map(struct module_buffer *module)
{
	struct buffer *buffer = &module->kernel.buffer;
	const struct weft_ring_control *controls;

	module->controls = map(module, 0, module->request.control_bytes);
	if (!module->controls)
		return -1;
	buffer->state = (const void *)module->controls;
	controls = (const void *)(buffer->state + 1);
	kernel_buffer_prepare(&module->kernel, module->request.nr_rings);
	for (unsigned int i = 0; i < buffer->nr_rings; i++) {
		buffer->rings[i].control = &controls[i];
		buffer->rings[i].is_modules = true;
	}
	return 0;
}

/* Until its first selection, a channel that may succeed the early one can get events from then. */
static void early_expect(struct module_buffer *module)
{
	struct buffer *buffer = &module->kernel.buffer;
	struct weft_clock_pair began;

	if (buffer->config->internal || ioctl(module->fd, WEFT_IOC_EARLY, &began))
		return;
	if (buffer->config->clock_source != WEFT_CLOCK_MONOTONIC)
		clock_reach_back(began);
	state_note_clock(buffer->config->clock_source);
	buffer->settled_ticks = began.ticks;
	for (unsigned int i = 0; i < buffer->nr_rings; i++)
		buffer->rings[i].clean_ns = began.ns;
}

static int selection_apply(struct module_buffer *module,
			   const struct weft_event_selection *selection)
{
	struct buffer *buffer = &module->kernel.buffer;
	struct weft_succession succession = {
		.selection = *selection, .wait_ms = buffer->config->drained ? SUCCESSION_WAIT_MS : 0
	};
	int result = buffer->settled_ticks ? ioctl(module->fd, WEFT_IOC_SUCCEED, &succession) : -1;

	/* Pairs with buffer_settled_ticks(). */
	store_release(&buffer->settled_ticks, 0);
	return result ? ioctl(module->fd, WEFT_IOC_SELECT, selection) : 0;
}

/* Edge-triggered, so that a thread does not spin on a ring that is another's to drain. */
static int polls_create(struct module_buffer *module)
{
	for (unsigned int i = 0; i < module->kernel.buffer.nr_threads; i++) {
		struct epoll_event event = { .events = EPOLLIN | EPOLLET };

		module->poll_fds[i] = epoll_create1(EPOLL_CLOEXEC);
		if (module->poll_fds[i] < 0 ||
		    epoll_ctl(module->poll_fds[i], EPOLL_CTL_ADD, module->fd, &event))
			return -1;
	}
	return 0;
}

static int strings_declare(const struct module_buffer *module)
{
	for (uint32_t id = WEFT_KERNEL_SYSCALLS; is_syscall_id(id); id++) {
		struct weft_strings_request request = { id, syscall_strings(id) };

		if (request.arguments && ioctl(module->fd, WEFT_IOC_STRINGS, &request))
			return -1;
	}
	return 0;
}

/* A killed daemon may release its pid file before it has closed the channel. */
static int channel_reopen(struct module_buffer *module, struct weft_reopen_request *kept)
{
	MAY_WAIT;

	for (int tries = 0; ioctl(module->fd, WEFT_IOC_REOPEN, kept); tries++) {
		if (errno != EBUSY || tries == REOPEN_TRIES)
			return -1;
		usleep(REOPEN_PAUSE_US);
	}
	return 0;
}

/*
 * Has the module free the kept channel if the state folder goes while no daemon runs. The channel
 * of a "weft record" also stops by itself, so that no probe stays for a recording that may be over.
 * Returns when it did that, or 0.
 */
static uint64_t channel_anchor(const struct module_buffer *module)
{
	struct weft_anchor_request request = { .folder_fd = state_folder->fd,
					       .flags = arenas_are_transient() ?
								WEFT_ANCHOR_PAUSES :
								0 };

	ioctl(module->fd, WEFT_IOC_ANCHOR, &request);
	return request.paused_ns;
}

static void rings_size(struct module_buffer *module, uint32_t ring_bytes, uint32_t block_bytes)
{
	struct channel_settings *settings = &module->kernel.buffer.config->settings;

	module->request.ring_bytes = ring_bytes;
	settings->block_bytes = module->request.block_bytes = block_bytes;
	settings->blocks = ring_bytes / block_bytes;
}

static int channel_create(struct module_buffer *module)
{
	const struct channel_config *config = module->kernel.buffer.config;
	struct weft_channel layout;

	if (config->persistent && !config->settings.sized) {
		region_fit(&layout, config, cpus_possible());
		rings_size(module, layout.ring_bytes, layout.block_bytes);
	}
	/* The kernel allocates and clears the rings. */
	MAY_WAIT;

	if (ioctl(module->fd, WEFT_IOC_CHANNEL, &module->request) || strings_declare(module))
		return -1;
	if (!module->key)
		return 0;
	channel_anchor(module);
	return ioctl(module->fd, WEFT_IOC_KEEP, &module->key);
}

static int channel_make(struct module_buffer *module)
{
	struct weft_reopen_request kept = { .key = module->key };

	if (module->kernel.buffer.inherited && !channel_reopen(module, &kept)) {
		module->paused_ns = channel_anchor(module);
		if (module->kernel.buffer.config->persistent)
			rings_size(module, kept.channel.ring_bytes, kept.channel.block_bytes);
		module->request.nr_rings = kept.channel.nr_rings;
		module->request.control_bytes = kept.channel.control_bytes;
		errno = EEXIST;
		return memcmp(&module->request, &kept.channel, sizeof(kept.channel)) ? -1 : 0;
	}
	/* The key is still taken. The session then replaces the buffer, and stores a gap. */
	if (module->kernel.buffer.inherited && errno == EBUSY)
		return -1;
	module->kernel.buffer.inherited = NULL;
	module->kernel.has_kept_pids = false;
	return channel_create(module);
}

static int counters_install(int fd, const struct contexts *contexts, struct error *error)
{
	if (!contexts->counters.nr_counters || !ioctl(fd, WEFT_IOC_COUNTERS, &contexts->counters))
		return 0;
	/* The module has kept the channel of a daemon that died, and its counters count on. */
	if (errno == EEXIST)
		return 0;
	if (errno == ENOSYS)
		return fail(
			error,
			"the channel's counters are absent: this kernel was built without CONFIG_PERF_EVENTS.\nBuild it with that option.");
	if (errno == EBUSY)
		return fail(
			error,
			"a CPU has no room left for the channel's counters.\nChoose fewer, or end what else counts, such as another session.");
	return fail(error, "the module cannot open the channel's counters: %s.", strerror(errno));
}

static int module_open(struct buffer *buffer, struct error *error)
{
	struct module_buffer *module = module_of(buffer);
	struct channel_config *config = buffer->config;

	kernel_filters_add_contexts(config);
	module->mapped_ns = clock_now_ns();
	module->request = (struct weft_channel_request){
		.ring_bytes = channel_ring_bytes(config),
		.block_bytes = (uint32_t)config->settings.block_bytes,
		.mode = config->settings.mode,
		.clock_source = config->clock_source,
		.flags = channel_flags(config) | (config->persistent ? WEFT_CHANNEL_PERSISTENT : 0),
		.context_mask = contexts_mask(&config->contexts),
	};
	if (!channel_make(module) &&
	    (!config->persistent || !ioctl(module->fd, WEFT_IOC_REGION_SEED, &buffer->seed)) &&
	    !controls_map(module) && !rings_map(module) && !polls_create(module)) {
		early_expect(module);
		return counters_install(module->fd, &config->contexts, error);
	}
	if (errno == ENOSPC && config->persistent)
		return region_refuse(config->name, module->request.ring_bytes, error);
	if (errno == EPERM)
		return fail_as(error, "no-kernel",
			       "kernel events need CAP_SYS_ADMIN outside any container.");
	if (errno == EBUSY && buffer->inherited)
		return fail(error, "another process still holds the rings of channel \"%s\".",
			    config->name);
	if (errno == EEXIST)
		return fail(error, "the module keeps another channel in the place of \"%s\".",
			    config->name);
	return fail(
		error,
		"the kernel cannot give channel \"%s\" %s for each CPU: %s.\nChoose smaller buffers.",
		config->name, SIZE_TEXT(module->request.ring_bytes), strerror(errno));
}

static void module_free(struct buffer *buffer)
{
	struct module_buffer *module = module_of(buffer);

	for (unsigned int i = 0; i < buffer->nr_rings; i++) {
		if (buffer->rings[i].data)
			munmap((void *)buffer->rings[i].data, buffer->rings[i].ring_bytes);
	}
	if (module->controls)
		munmap(module->controls, module->request.control_bytes);
	for (size_t i = 0; i < ARRAY_SIZE(module->poll_fds); i++)
		close_at(&module->poll_fds[i]);
	{
		/* The kernel waits until no CPU is inside one of the channel's probes. */
		MAY_WAIT;

		if (module->key)
			ioctl(module->fd, WEFT_IOC_DROP, &module->key);
		close(module->fd);
	}
	kernel_buffer_fini(&module->kernel);
	free(module);
}

static void format_review(struct module_buffer *module, struct kernel_format *format,
			  struct kprobe_misses *misses)
{
	const struct channel_config *config = module->kernel.buffer.config;
	struct weft_review_request request = { .event = format->tap.event };
	uint64_t now_ns = clock_now_ns();
	bool was_watched = format->is_watched;

	if (format->tap.flags & WEFT_TAP_PROBE)
		request.nr_missed = kprobe_misses_of(misses, format->origin);
	/* If the tap is not recording, this leaves no flag. */
	ioctl(module->fd, WEFT_IOC_REVIEW, &request);
	format->is_watched = request.flags & WEFT_REVIEW_AGAIN;
	if (request.flags & WEFT_REVIEW_HIDDEN) {
		kernel_gap_note(config, GAP_EVENT_HIDDEN, "type", format->description->name,
				format->vouched_ns, GAP_OPEN);
		return;
	}
	if (request.flags & WEFT_REVIEW_NEW_CPU)
		kernel_gap_note(config, GAP_CPU_UNPROBED, "type", format->description->name,
				format->vouched_ns, clock_now_ns());
	format->vouched_ns = now_ns;
	if (was_watched || format->is_watched)
		kernel_gap_end(config, GAP_EVENT_HIDDEN, "type", format->description->name);
}

/* Counts what kprobes have missed, and keeps the gaps of events that another tool can hide. */
static void formats_review(struct module_buffer *module, bool all)
{
	struct kernel_buffer *kernel = &module->kernel;
	struct kprobe_misses misses = { 0 };
	bool is_watched = false;

	pthread_mutex_lock(&module->review_lock);
	for_each_kernel_format(format, kernel) {
		if (!READ_ONCE(format->gone) && (all || format->is_watched)) {
			format_review(module, format, &misses);
			is_watched |= format->is_watched;
		}
	}
	WRITE_ONCE(kernel->is_watched, is_watched || READ_ONCE(module->lacks_ring));
	pthread_mutex_unlock(&module->review_lock);
	kprobe_misses_free(&misses);
}

static void module_review(struct buffer *buffer)
{
	formats_review(module_of(buffer), false);
}

/* Events wait in a ring that cannot be mapped yet, so it is tried again at each check. */
static void module_sync(struct buffer *buffer)
{
	struct module_buffer *module = module_of(buffer);
	uint64_t now_ns = clock_now_ns();

	pthread_mutex_lock(&module->sync_lock);
	if (rings_map(module)) {
		kernel_gap_note(buffer->config, GAP_CPU_UNREAD, "new CPUs", NULL, module->mapped_ns,
				GAP_OPEN);
		WRITE_ONCE(module->lacks_ring, true);
		WRITE_ONCE(module->kernel.is_watched, true);
	} else {
		kernel_gap_end(buffer->config, GAP_CPU_UNREAD, "new CPUs", NULL);
		WRITE_ONCE(module->lacks_ring, false);
		module->mapped_ns = now_ns;
	}
	pthread_mutex_unlock(&module->sync_lock);
}

static void module_release(struct buffer *buffer, struct ring *ring)
{
	struct weft_tail_request request = { (uint32_t)(ring - buffer->rings), ring->tail_pos };

	ioctl(module_of(buffer)->fd, WEFT_IOC_SET_TAIL, &request);
}

static void module_sleep(struct buffer *buffer, unsigned int thread, uint64_t timeout_ns)
{
	struct epoll_event event;

	if (!buffer_needs_drain(buffer, thread))
		epoll_wait(module_of(buffer)->poll_fds[thread], &event, 1,
			   (int)(timeout_ns / NS_PER_MS) + 1);
}

/* Taps a tracepoint in place of the module's own probe, where that does not fit the kernel. */
static int stand_in(struct module_buffer *module, int probe, const char *origin, uint32_t flag)
{
	struct kernel_format *format;
	struct weft_tap_request tap;

	if (module->kernel.direct_events >> probe & 1)
		return 0;
	format = kernel_format_load(origin, origin);
	errno = ENOENT;
	if (!format)
		return -1;
	tap = format->tap;
	tap.flags = flag;
	kernel_format_free(format);
	return ioctl(module->fd, WEFT_IOC_TAP, &tap) < 0 ? -1 : 0;
}

static int module_select(struct kernel_buffer *kernel, const struct weft_event_selection *selection,
			 struct error *error)
{
	const struct weft_event_selection none = { 0 };
	struct module_buffer *module = module_of(&kernel->buffer);
	struct kernel_format *format;
	int cause = 0;

	formats_review(module, true);
	cds_list_for_each_entry(format, &kernel->formats, link) {
		int result = format->wanted ? ioctl(module->fd, WEFT_IOC_TAP, &format->tap) : -1;

		format->enabled = result >= 0;
		/* A channel that the module has kept has its taps already. */
		format->starts = result == WEFT_TAP_STARTS;
		if (format->wanted && !format->enabled)
			kernel_format_note_refusal(kernel, format, errno);
	}
	if (memcmp(selection->syscalls, none.syscalls, sizeof(none.syscalls)) != 0 &&
	    (stand_in(module, WEFT_PROBE_SYSCALL_ENTRY, "raw_syscalls:sys_enter",
		      WEFT_TAP_SYSCALL_ENTRY) ||
	     stand_in(module, WEFT_PROBE_SYSCALL_EXIT, "raw_syscalls:sys_exit",
		      WEFT_TAP_SYSCALL_EXIT)))
		cause = errno;
	if (selection_apply(module, selection))
		cause = errno;
	formats_review(module, true);
	if (module->paused_ns)
		gap_note(kernel->buffer.config->notes,
			 &(struct gap){ .cause = GAP_DAEMON_KILLED,
					.domain = DOMAIN_KERNEL,
					.begin_ns = module->paused_ns,
					.end_ns = clock_now_ns() },
			 "the kernel");
	module->paused_ns = 0;
	if (!cause)
		return 0;
	return fail(error, "the kernel cannot record the events of channel \"%s\": %s.",
		    kernel->buffer.config->name,
		    cause == ENOENT ? "it lacks one of their tracepoints" : strerror(cause));
}

static void module_follow(struct kernel_buffer *kernel, struct weft_follow_request *request)
{
	ioctl(module_of(&kernel->buffer)->fd, WEFT_IOC_FOLLOW, request);
}

struct tracking {
	struct module_buffer *module;
	const struct tracker *pids;
	int cause;
};

static void track_call(struct tracking *tracking, pid_t pid, uint32_t flags)
{
	struct weft_track_request request = {
		pid, flags | (tracking->pids->alone ? WEFT_TRACK_ALONE : 0)
	};

	if (ioctl(tracking->module->fd, WEFT_IOC_TRACK, &request) && errno != ESRCH)
		tracking->cause = errno;
}

static void thread_untrack(pid_t tid, void *arg)
{
	struct tracking *tracking = arg;

	if (kernel_task_leaves(tid, &tracking->module->kernel.pids, tracking->pids))
		track_call(tracking, tid, WEFT_TRACK_REMOVE);
}

static int module_track(struct kernel_buffer *kernel, const struct tracker *pids,
			struct error *error)
{
	struct tracking tracking = { module_of(&kernel->buffer), pids, 0 };
	const struct tracker *before = &kernel->pids;
	/*
	 * The set of processes in a kept channel stays, since it has descendants that @pids lacks.
	 */
	bool stays = before->narrowed ? before->alone || !pids->alone : kernel->has_kept_pids;

	if (!pids->narrowed)
		track_call(&tracking, 0, WEFT_TRACK_ALL);
	else if (!stays || !pids->count)
		track_call(&tracking, 0, WEFT_TRACK_ALL | WEFT_TRACK_REMOVE);
	else if (before->narrowed)
		kernel_threads_for_each(0, thread_untrack, &tracking);
	kernel->has_kept_pids = false;
	for (size_t i = 0; i < pids->count; i++) {
		if (!before->narrowed || before->alone != pids->alone ||
		    !tracker_has(before, pids->values[i]))
			track_call(&tracking, (pid_t)pids->values[i], 0);
	}
	return tracking.cause ?
		       fail(error, "cannot track those processes: %s.", strerror(tracking.cause)) :
		       0;
}

static json_t *module_save(struct buffer *buffer)
{
	/* The state folder may have been made again. */
	channel_anchor(module_of(buffer));
	return json_pack("{sI}", "key", (json_int_t)module_of(buffer)->key);
}

static const struct kernel_source module_source = {
	.ops = {
		.open = module_open,
		.shut = kernel_buffer_shut,
		.free = module_free,
		.describe = kernel_buffer_describe,
		.release = module_release,
		.sleep = module_sleep,
		.sync = module_sync,
		.review = module_review,
		.save = module_save,
		.dump_state = kernel_buffer_dump,
	},
	.select = module_select,
	.track = module_track,
	.follow = module_follow,
};

/* With a key, the module goes on recording if the daemon dies. Time and pid make it unique. */
static void key_choose(struct module_buffer *module, const json_t *saved)
{
	struct buffer *buffer = &module->kernel.buffer;

	buffer->inherited = saved;
	if (buffer->inherited)
		module->key = json_count(buffer->inherited, "key");
	else if (state_folder && !buffer->config->mortal)
		module->key = weft_now_ns() ^ (uint64_t)getpid() << 40;
}

/* Only a channel that nobody has open can be reopened. */
void kernel_buffer_abandon(const json_t *saved)
{
	struct weft_reopen_request kept = { .key = json_count(saved, "key") };
	MAY_WAIT;
	AUTO_CLOSE int fd = kept.key ? open(WEFT_DEVICE_PATH, O_RDWR | O_CLOEXEC) : -1;

	if (fd >= 0 && !ioctl(fd, WEFT_IOC_REOPEN, &kept))
		ioctl(fd, WEFT_IOC_DROP, &kept.key);
}

struct buffer *kernel_module_create(struct channel_config *config, const json_t *saved)
{
	int fd = geteuid() ? -1 : open(WEFT_DEVICE_PATH, O_RDWR | O_CLOEXEC);
	struct module_buffer *module;
	uint64_t probes;

	if (fd < 0 || ioctl(fd, WEFT_IOC_PROBES, &probes)) {
		close_at(&fd);
		return NULL;
	}
	module = NEW(struct module_buffer);
	module->fd = fd;
	pthread_mutex_init(&module->sync_lock, NULL);
	pthread_mutex_init(&module->review_lock, NULL);
	memset(module->poll_fds, -1, sizeof(module->poll_fds));
	module->kernel.direct_events = probes;
	module->kernel.in_module = true;
	kernel_buffer_init(&module->kernel, &module_source, config);
	key_choose(module, saved);
	return &module->kernel.buffer;
}
