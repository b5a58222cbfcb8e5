// SPDX-License-Identifier: MIT
#include "tools/plant/sdt-semaphores.h"

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#include "daemon/base/clock.h"
#include "daemon/base/elf-info.h"
#include "daemon/base/tracefs.h"
#include "daemon/event/semaphore.h"
#include "tools/observe/tap.h"
#include "tools/observe/unwatched.h"

#define LOADING_NS (10 * NS_PER_S)
#define POLL_US 20
/* A static program's C library protects its RELRO within so many stops, two for a system call. */
#define STATIC_STOPS 64
#define STATIC_WAIT_NS NS_PER_S

/* The observer's thread and the one that follows the command both raise them. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct semaphore *semaphores;

/* What this process maps before that time is raised before it runs. */
static struct {
	pid_t pid;
	uint64_t until_ns;
} followed;

/* The processes that may be loading a binary, which belong to the observer's thread. */
static struct loading {
	pid_t pid;
	uint64_t since_ns;
	bool is_late; /* it may run before they are raised */
} * loadings;
static size_t nr_loadings;

bool sdt_semaphore_take(Elf *elf, int fd, const struct sdt_note *note)
{
	return semaphore_take(&semaphores, elf, fd, note);
}

/* Returns whether the process is still loading a binary that has some. */
static bool process_raise(const struct process *process)
{
	bool is_loading;

	pthread_mutex_lock(&lock);
	is_loading = semaphores_raise(semaphores, process);
	pthread_mutex_unlock(&lock);
	return is_loading;
}

static void loading_add(pid_t pid, uint64_t ns, bool is_late)
{
	size_t i = 0;

	while (i < nr_loadings && loadings[i].pid != pid)
		i++;
	if (i == nr_loadings)
		loadings = must(reallocarray(loadings, ++nr_loadings, sizeof(*loadings)));
	else if (loadings[i].is_late)
		return;
	loadings[i] = (struct loading){ pid, ns, is_late };
}

static void loadings_review(uint64_t ns)
{
	for (size_t i = nr_loadings; i--;) {
		struct loading *loading = &loadings[i];
		struct process process;
		bool is_loading;

		process_read(loading->pid, &process);
		is_loading = process_raise(&process);
		process_free(&process);
		if (is_loading && ns < loading->since_ns + LOADING_NS)
			continue;
		if (loading->is_late || is_loading)
			unwatched_note_semaphore(loading->pid, loading->since_ns, !is_loading);
		*loading = loadings[--nr_loadings];
	}
}

static void loadings_finish(uint64_t ns)
{
	for (size_t i = 0; i < nr_loadings; i++) {
		if (loadings[i].is_late)
			unwatched_note_semaphore(loadings[i].pid, loadings[i].since_ns, true);
	}
}

static void task_note(struct task *task, void *arg)
{
	loading_add(task->pid, clock_now_ns(), false);
}

/* A child has its parent's raised semaphores, but only until any hold on them ends. */
static void fork_note(struct task *parent, struct task *child, struct moment at)
{
	if (child->pid != parent->pid)
		loading_add(child->pid, at.ns, false);
}

static void mapping_note(struct task *task, const struct region *region, struct moment at)
{
	bool is_followed;

	if (!region->image || !semaphores_are_in(semaphores, region->image->fd))
		return;
	pthread_mutex_lock(&lock);
	is_followed = task->pid == followed.pid && at.ns < followed.until_ns;
	pthread_mutex_unlock(&lock);
	if (!is_followed)
		loading_add(task->pid, at.ns, true);
}

int sdt_semaphores_follow(struct error *error)
{
	static const struct tap_listener listener = { .forked = fork_note,
						      .mapped = mapping_note,
						      .passed = loadings_review,
						      .finished = loadings_finish };

	if (!semaphores)
		return 0;
	if (semaphores_define(semaphores, error))
		return -1;
	tap_listen(&listener);
	tasks_for_each(task_note, NULL);
	loadings_review(0);
	return 0;
}

struct shared {
	const char *wanted;
	Elf *elf;
	int fd;
	bool is_taken;
};

static void note_share(const struct sdt_note *note, void *arg)
{
	AUTO_FREE char *name = format_text("%s:%s", note->provider, note->name);
	struct shared *shared = arg;

	if (!strcmp(name, shared->wanted))
		shared->is_taken |= sdt_semaphore_take(shared->elf, shared->fd, note);
}

/* The daemon reports whatever is wrong with the place. The descriptor stays open if it is needed.
 */
void sdt_semaphores_share(const char *place)
{
	AUTO_FREE char *path = must(strdup(place + strlen("sdt:")));
	char *colon = memrchr(path, ':', (size_t)(strrchr(path, ':') - path));
	struct shared shared = { .wanted = colon + 1, .fd = -1 };
	AUTO_CLOSE int place_fd = -1;

	*colon = '\0';
	place_fd = open(path, O_PATH | O_CLOEXEC);
	shared.elf = elf_reopen(place_fd, &shared.fd);
	if (shared.elf)
		sdt_notes_for_each(shared.elf, shared.fd, note_share, &shared);
	elf_end(shared.elf);
	if (!shared.is_taken)
		close_at(&shared.fd);
}

struct command {
	pid_t pid;
	void (*release)(void *arg);
	void *arg;
	bool is_static;
	uint64_t loader_inode; /* of the file that made its first system call */
	unsigned int nr_stops;
};

/* Returns the status of the next stop, or 0 if the command has ended or is slow to stop. */
static int stop_await(const struct command *command)
{
	uint64_t deadline_ns = weft_now_ns() + (command->is_static ? STATIC_WAIT_NS : LOADING_NS);
	siginfo_t info = { 0 };

	/* A tracer hears of stops whatever it asks for. The command's end is left for its parent.
	 */
	while (!waitid(P_PID, (id_t)command->pid, &info, WEXITED | WNOHANG | WNOWAIT) &&
	       !info.si_pid && weft_now_ns() < deadline_ns)
		usleep(POLL_US);
	return info.si_pid && info.si_code == CLD_TRAPPED ? info.si_status : 0;
}

/* Takes a stop at a system call. Returns whether the command has yet to run code of its own. */
static bool call_take(struct command *command)
{
	AUTO_FREE char *call = kernel_file_read(AT_FDCWD, "/proc/%d/syscall", command->pid);
	const char *pc = call ? strrchr(call, ' ') : NULL;
	const struct mapping *caller;
	struct process process;
	uint64_t inode;

	process_read(command->pid, &process);
	process_raise(&process);
	caller =
		pc ? process_mapping_at(&process, (void *)(uintptr_t)strtoull(pc, NULL, 16)) : NULL;
	inode = caller ? caller->inode : 0;
	if (!command->nr_stops++) {
		command->loader_inode = inode;
		command->is_static = true;
		for (size_t i = 0; i < process.nr_mappings; i++)
			command->is_static &= process.mappings[i].inode == inode;
	}
	process_free(&process);
	return inode && inode == command->loader_inode &&
	       (!command->is_static || command->nr_stops < STATIC_STOPS);
}

static void followed_set(pid_t pid, uint64_t until_ns)
{
	pthread_mutex_lock(&lock);
	followed.pid = pid;
	followed.until_ns = until_ns;
	pthread_mutex_unlock(&lock);
}

/* The kernel lets the command go when this thread ends, in whichever way. */
static void *command_follow(void *arg)
{
	struct command *command = arg;
	bool is_seized = !ptrace(PTRACE_SEIZE, command->pid, NULL,
				 (void *)(PTRACE_O_TRACEEXEC | PTRACE_O_TRACESYSGOOD));

	followed_set(command->pid, is_seized ? UINT64_MAX : 0);
	command->release(command->arg);
	for (int status; is_seized && (status = stop_await(command));) {
		bool is_call = status == (SIGTRAP | 0x80);

		if (is_call ? call_take(command) : status >> 8 == PTRACE_EVENT_EXEC) {
			ptrace(PTRACE_SYSCALL, command->pid, NULL, NULL);
			continue;
		}
		followed_set(command->pid, clock_now_ns());
		/* Any other stop is for a signal, which the command gets as it would have. */
		ptrace(PTRACE_DETACH, command->pid, NULL,
		       (void *)(long)(is_call || status >> 8 ? 0 : status));
		return NULL;
	}
	followed_set(command->pid, is_seized ? clock_now_ns() : 0);
	return NULL;
}

void sdt_command_start(pid_t pid, void (*release)(void *arg), void *arg)
{
	struct command command = { .pid = pid, .release = release, .arg = arg };
	pthread_t thread;
	struct error error;
	bool is_ready;

	/* A user who may not define them relies on the daemon, which raises them a little later. */
	pthread_mutex_lock(&lock);
	is_ready = semaphores && !semaphores_define(semaphores, &error);
	pthread_mutex_unlock(&lock);
	if (semaphores)
		atexit(sdt_semaphores_lower);
	if (is_ready && !pthread_create(&thread, NULL, command_follow, &command))
		pthread_join(thread, NULL);
	else
		release(arg);
}

void sdt_semaphores_lower(void)
{
	semaphores_free(semaphores);
	semaphores = NULL;
}
