// SPDX-License-Identifier: MIT
#include "tools/record/watch.h"

#include <inttypes.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/param.h>
#include <sys/resource.h>

#include "daemon/base/clock.h"
#include "daemon/base/lives-format.h"
#include "daemon/base/output.h"
#include "daemon/base/process.h"
#include "tools/record/descendants.h"
#include "tools/record/images.h"
#include "tools/record/observing.h"

#ifndef SYS_pidfd_open
#define SYS_pidfd_open 434
#endif

/* The rounds are frequent while the command is young, so that they see a short one too. */
#define MIN_PERIOD_NS (2 * NS_PER_MS)
#define USUAL_PERIOD_NS (50 * NS_PER_MS)
#define MAX_PERIOD_NS (250 * NS_PER_MS)

/* The rounds take at most one part in this many of a CPU, beyond what they have saved up. */
#define CPU_PARTS 100
#define MAX_SAVED_NS NS_PER_S

/* The ends of further processes are known only to within a round. */
#define MAX_PIDFDS 256

/* Past this number of ended lives, the shortest are dropped. */
#define MAX_ENDED 16384

/* An exec takes more page faults than this, unless the new program has no libc. */
#define FEW_FAULTS 16

/* Reading /proc can hang for as long as a process does, and the main thread then goes on. */
#define PATIENCE_S 1

struct life {
	pid_t tid; /* in our namespace */
	pid_t own_pid;
	uint32_t pid_ns;
	unsigned int round; /* in which it was last seen */
	bool is_brief; /* it was seen only once */
	uint64_t first_ns, last_ns;
	struct thread_facts facts;
};

struct life_list {
	struct life *items;
	size_t count;
};

struct watched {
	struct watched *next;
	pid_t pid;
	int pidfd; /* or -1 */
	int64_t started_ns;
	uint64_t image; /* of the program that it runs */
	uint64_t memory_bytes; /* when its mappings were last searched for an arena */
	bool uses_weft; /* only then are its threads watched */
	bool has_kept_image; /* its remains show that it made no exec after the last round */
	uint64_t nr_faults; /* before it was last seen to run a program that uses Weft, or 0 */
	struct thread_facts last; /* of its main thread, when that last had memory */
	uint64_t earliest_ns; /* when it was last seen to run an earlier program that used Weft */
	uint64_t alive_ns; /* its pidfd showed no end yet at this time */
	struct life_list threads;
};

static struct {
	pthread_mutex_t lock; /* the watcher holds it except while it sleeps */
	struct family family;
	struct watched *processes;
	struct life_list ended;
	uint64_t since_ns; /* when the recording of running processes began, or 0 */
	uint64_t least_ns; /* shorter lives are not kept */
	int64_t boot_offset_ns;
	unsigned int round;
	unsigned int nr_pidfds;
} watch = { .lock = PTHREAD_MUTEX_INITIALIZER };

static struct life *life_append(struct life_list *list, const struct life *life)
{
	if (list->count % 16 == 0)
		list->items = must(reallocarray(list->items, list->count + 16, sizeof(*life)));
	list->items[list->count] = *life;
	return &list->items[list->count++];
}

static bool life_is_long(const struct life *life)
{
	return life->last_ns - life->first_ns >= watch.least_ns;
}

static void life_end(const struct life *life)
{
	struct life_list *ended = &watch.ended;

	if (!life->is_brief && life_is_long(life))
		life_append(ended, life);
	while (ended->count > MAX_ENDED) {
		size_t kept = 0;

		watch.least_ns += watch.least_ns / 4 + MIN_PERIOD_NS;
		for (size_t i = 0; i < ended->count; i++) {
			if (life_is_long(&ended->items[i]))
				ended->items[kept++] = ended->items[i];
		}
		ended->count = kept;
	}
}

static void lives_end(struct life_list *list)
{
	for (size_t i = 0; i < list->count; i++)
		life_end(&list->items[i]);
	list->count = 0;
}

/* The kernel lists threads in the same order each time, so the search starts at @hint. */
static struct life *life_find(const struct life_list *list, pid_t tid, size_t hint)
{
	for (size_t i = 0; i < list->count; i++) {
		struct life *life = &list->items[(hint + i) % list->count];

		if (life->tid == tid)
			return life;
	}
	return NULL;
}

static struct life *life_begin(struct watched *process, const struct thread_facts *facts,
			       uint64_t seen_ns)
{
	int64_t first_ns = MAX(facts->started_ns - watch.boot_offset_ns, 0);
	struct life life = { .tid = facts->tid, .is_brief = true };
	struct process_identity identity;

	if (!process_identify(process->pid, &identity))
		return NULL;
	life.own_pid = identity.ids.pid;
	life.pid_ns = identity.namespaces.pid;
	if (facts->tid != process->pid && !process_identify(facts->tid, &identity))
		return NULL;
	life.facts = *facts;
	life.facts.own_tid = identity.ids.tid;
	life.first_ns = MAX(MAX((uint64_t)first_ns, process->earliest_ns), watch.since_ns);
	life.first_ns = MIN(life.first_ns, seen_ns);
	return life_append(&process->threads, &life);
}

static void exec_note(const struct watched *process, uint64_t last_ns, const char *name)
{
	images_note(process->pid, (uint64_t)MAX(process->started_ns - watch.boot_offset_ns, 0),
		    last_ns, name);
}

/* An exec ends the lives, or a span that it left would seem to last through the next program. */
static void program_check(struct watched *process, const struct thread_facts *facts)
{
	bool is_new = facts->image != process->image, was_traced = process->uses_weft;
	uint64_t now_ns;
	enum image_kind kind;

	if (is_new) {
		for (size_t i = 0; i < process->threads.count; i++)
			process->earliest_ns =
				MAX(process->earliest_ns, process->threads.items[i].last_ns);
		lives_end(&process->threads);
		process->image = facts->image;
		process->memory_bytes = 0;
		process->uses_weft = false;
	}
	if (process->uses_weft || process->memory_bytes == facts->memory_bytes)
		return;
	now_ns = clock_now_ns();
	kind = image_examine(process->pid, facts);
	process->memory_bytes = facts->memory_bytes;
	process->uses_weft = kind == IMAGE_TRACED;
	/* A traced program may also have come and gone between two rounds. */
	if (is_new && kind == IMAGE_UNTRACED)
		exec_note(process, now_ns, NULL);
	else if (is_new && was_traced)
		exec_note(process, process->earliest_ns, NULL);
	/* Events with another name are those of an earlier program. */
	if (process->uses_weft && facts->tid == process->pid &&
	    image_has_name(process->pid, facts->name))
		exec_note(process, now_ns, facts->name);
}

static void threads_update(struct watched *process)
{
	uint64_t seen_ns = clock_now_ns();
	struct life_list *list = &process->threads;
	size_t count, hint = 0, kept = 0;
	AUTO_FREE struct thread_facts *threads = threads_read(process->pid, &count);

	for (size_t i = 0; i < count; i++) {
		const struct thread_facts *facts = &threads[i];
		struct life *life;

		/* The thread is ending, or we may not look at it. */
		if (!facts->image)
			continue;
		program_check(process, facts);
		if (!process->uses_weft)
			continue;
		life = life_find(list, facts->tid, hint);
		if (life && life->facts.started_ns != facts->started_ns)
			continue;
		if (life)
			life->is_brief = false;
		else if (!(life = life_begin(process, facts, seen_ns)))
			continue;
		hint = (size_t)(life - list->items) + 1;
		life->round = watch.round;
		life->last_ns = seen_ns;
		memcpy(life->facts.name, facts->name, sizeof(facts->name));
	}
	/* A thread stays for one more round, in case it has gone because its process is ending. */
	for (size_t i = 0; i < list->count; i++) {
		if (watch.round - list->items[i].round <= 1)
			list->items[kept++] = list->items[i];
		else
			life_end(&list->items[i]);
	}
	list->count = kept;
}

static bool process_look(const struct watched *process, struct thread_facts *facts)
{
	return thread_read(process->pid, process->pid, facts) &&
	       facts->started_ns == process->started_ns;
}

static bool is_watched(pid_t pid)
{
	const struct watched *process = watch.processes;

	while (process && process->pid != pid)
		process = process->next;
	return process;
}

static void process_add(pid_t pid)
{
	struct thread_facts facts;
	struct watched *process;

	if ((watch.family.has && is_watched(pid)) || !thread_read(pid, pid, &facts))
		return;
	process = NEW(struct watched);
	*process = (struct watched){ .next = watch.processes,
				     .pid = pid,
				     .pidfd = -1,
				     .started_ns = facts.started_ns,
				     .last = facts };
	watch.processes = process;
}

/* Of the program that a process ran last, only its name and its counts are left. */
static void remains_take(struct watched *process)
{
	struct life *life = life_find(&process->threads, process->pid, 0);
	uint64_t nr_faults = image_count_faults(process->pid);
	struct thread_facts facts;

	if (!process_look(process, &facts))
		return;
	process->has_kept_image =
		process->nr_faults && nr_faults - process->nr_faults <= FEW_FAULTS;
	if (!strcmp(facts.name, process->last.name))
		return;
	process->has_kept_image = false;
	process->nr_faults = 0;
	exec_note(process, clock_now_ns(), facts.name);
	memcpy(process->last.name, facts.name, sizeof(facts.name));
	if (life) {
		memcpy(life->facts.name, facts.name, sizeof(facts.name));
		life->is_brief = false;
	}
}

static void process_end(struct watched **link)
{
	struct watched *process = *link;
	struct life *life = life_find(&process->threads, process->pid, 0);

	remains_take(process);
	if (life && process->has_kept_image && process->alive_ns > life->last_ns) {
		life->last_ns = process->alive_ns;
		life->is_brief = false;
	}
	lives_end(&process->threads);
	watch.nr_pidfds -= process->pidfd >= 0;
	close_at(&process->pidfd);
	*link = process->next;
	free(process->threads.items);
	free(process);
}

/* Returns false if the process has gone. */
static bool process_update(struct watched *process)
{
	uint64_t nr_faults = process->uses_weft ? image_count_faults(process->pid) : 0;
	struct thread_facts facts;

	if (!process_look(process, &facts))
		return false;
	if (facts.image)
		program_check(process, &facts);
	/* A program that is set-user-ID hides its addresses. */
	else if (facts.memory_bytes && process->uses_weft &&
		 strcmp(facts.name, process->last.name) != 0)
		exec_note(process, clock_now_ns(), facts.name);
	if (facts.image)
		process->nr_faults = process->uses_weft ? nr_faults : 0;
	if (facts.memory_bytes)
		process->last = facts;
	/* The main thread may have ended before the others. */
	if (process->uses_weft || !facts.image)
		threads_update(process);
	if (process->uses_weft && process->pidfd < 0 && watch.nr_pidfds < MAX_PIDFDS) {
		process->pidfd = (int)syscall(SYS_pidfd_open, process->pid, 0);
		watch.nr_pidfds += process->pidfd >= 0;
	}
	return true;
}

static void round_run(void)
{
	watch.round++;
	descendants_find(&watch.family);
	for (struct watched **link = &watch.processes; *link;) {
		if (process_update(*link))
			link = &(*link)->next;
		else
			process_end(link);
	}
}

static nfds_t pidfds_list(struct pollfd fds[MAX_PIDFDS])
{
	nfds_t count = 0;

	for (const struct watched *process = watch.processes; process; process = process->next) {
		if (process->pidfd >= 0)
			fds[count++] = (struct pollfd){ process->pidfd, POLLIN, 0 };
	}
	return count;
}

/* How long this thread has waited for a CPU, or 0 if the kernel does not count that. */
static uint64_t run_delay_ns(void)
{
	AUTO_CLOSE int fd = open("/proc/thread-self/schedstat", O_RDONLY | O_CLOEXEC);
	char text[80] = "";
	const char *second = read(fd, text, sizeof(text) - 1) > 0 ? strchr(text, ' ') : NULL;

	return second ? strtoull(second, NULL, 10) : 0;
}

static long nr_sleeps(void)
{
	struct rusage usage = { 0 };

	getrusage(RUSAGE_THREAD, &usage);
	return usage.ru_nvcsw;
}

/*
 * Returns when the thread was woken, which is no later than the end of any of the processes.
 * Returns 0 if it did not sleep, or was also stopped, since an end may then have been much earlier.
 */
static uint64_t ends_await(struct pollfd *fds, nfds_t count, uint64_t timeout_ns)
{
	long sleeps = nr_sleeps();
	uint64_t delay_ns = run_delay_ns(), now_ns;

	poll(fds, count, (int)howmany(timeout_ns, NS_PER_MS));
	now_ns = clock_now_ns();
	delay_ns = run_delay_ns() - delay_ns;
	return nr_sleeps() == sleeps + 1 && delay_ns < now_ns ? now_ns - delay_ns : 0;
}

static void sleep_until(uint64_t due_ns)
{
	struct pollfd fds[MAX_PIDFDS];

	for (uint64_t now_ns; (now_ns = clock_now_ns()) < due_ns;) {
		nfds_t count = pidfds_list(fds), i = 0;
		uint64_t woken_ns;

		pthread_mutex_unlock(&watch.lock);
		woken_ns = ends_await(fds, count, due_ns - now_ns);
		pthread_mutex_lock(&watch.lock);
		for (struct watched **link = &watch.processes; *link;) {
			bool has_pidfd = (*link)->pidfd >= 0;

			if (has_pidfd)
				(*link)->alive_ns = MAX((*link)->alive_ns, woken_ns);
			if (has_pidfd && fds[i++].revents)
				process_end(link);
			else
				link = &(*link)->next;
		}
	}
}

static void *watcher_run(void *unused)
{
	uint64_t began_ns = clock_now_ns(), used_ns = 0;
	int64_t paid_ns = 0; /* the time by which the rounds so far are within their share */

	pthread_mutex_lock(&watch.lock);
	for (uint64_t now_ns = began_ns;; now_ns = clock_now_ns()) {
		uint64_t age_ns = now_ns - began_ns, cost_ns = clock_thread_cpu_ns() - used_ns;
		uint64_t period_ns = MIN(MIN_PERIOD_NS + age_ns / 4,
					 MIN(USUAL_PERIOD_NS + age_ns / 256, MAX_PERIOD_NS));

		used_ns += cost_ns;
		paid_ns = MAX(paid_ns, (int64_t)(now_ns - MAX_SAVED_NS)) +
			  (int64_t)(cost_ns * CPU_PARTS);
		sleep_until(MAX(now_ns + period_ns, (uint64_t)paid_ns));
		round_run();
	}
	return NULL;
}

static void watcher_start(const pid_t *pids, size_t count)
{
	pthread_t thread;

	clock_init();
	images_init(observing_is_wanted());
	watch.boot_offset_ns = clock_boot_offset_ns();
	watch.family.add = process_add;
	for (size_t i = 0; i < count; i++)
		process_add(pids[i]);
	if (!pthread_create(&thread, NULL, watcher_run, NULL))
		pthread_detach(thread);
}

void watch_start(pid_t command)
{
	if (!proc_is_ours())
		return;
	descendants_find(&watch.family);
	watcher_start(&command, 1);
}

void watch_attach(const pid_t *pids, size_t count, pid_t daemon, uint64_t since_ns)
{
	watch.family = (struct family){ .has = is_watched, .stranger = daemon };
	watch.since_ns = since_ns;
	watcher_start(pids, count);
}

static bool lock_take(void)
{
	struct timespec limit;

	clock_gettime(CLOCK_REALTIME, &limit);
	limit.tv_sec += PATIENCE_S;
	return !pthread_mutex_timedlock(&watch.lock, &limit);
}

void watch_note_end(pid_t pid)
{
	if (!lock_take())
		return;
	for (struct watched *process = watch.processes; process; process = process->next) {
		if (process->pid == pid)
			remains_take(process);
	}
	pthread_mutex_unlock(&watch.lock);
}

/* Takes the lock once the watcher has seen the ends that have happened, or has had its time. */
static bool lock_take_settled(void)
{
	struct pollfd fds[MAX_PIDFDS];

	for (int i = 0; lock_take(); i++) {
		if (i == 1000 * PATIENCE_S || poll(fds, pidfds_list(fds), 0) <= 0)
			return true;
		pthread_mutex_unlock(&watch.lock);
		usleep(1000);
	}
	return false;
}

static void lives_print(FILE *out, const struct life_list *list)
{
	for (size_t i = 0; i < list->count && ftell(out) < LIVES_MAX_BYTES / 4; i++) {
		const struct life *life = &list->items[i];

		fprintf(out, LIVES_THREAD_LINE, life->facts.own_tid, life->own_pid, life->pid_ns,
			life->first_ns, life->last_ns, life->facts.name);
	}
}

void watch_store(const char *folder)
{
	AUTO_FREE char *path = format_text("%s/" LIVES_FILE, folder);
	AUTO_CLOSE int fd = path_open(AT_FDCWD, path, O_WRONLY);
	AUTO_FREE char *text = NULL;
	size_t size_bytes;
	struct stat st;
	FILE *out;

	if (fd < 0 || fstat(fd, &st) || !S_ISREG(st.st_mode) || !lock_take_settled())
		return;
	out = must(open_memstream(&text, &size_bytes));
	images_print(out);
	lives_print(out, &watch.ended);
	for (const struct watched *process = watch.processes; process; process = process->next)
		lives_print(out, &process->threads);
	pthread_mutex_unlock(&watch.lock);
	fclose(out);
	signal(SIGXFSZ, SIG_IGN);
	output_append(fd, (uint64_t)st.st_size, text, size_bytes);
}
