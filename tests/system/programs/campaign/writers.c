// SPDX-License-Identifier: MIT
/* Starts, steers and ends the session's writers. */
#include <grp.h>
#include <signal.h>
#include <sys/param.h>

#include "round.h"

pid_t writer_spawn(int user, const char *argument)
{
	char rundir[] = "WEFT_RUNDIR=" RUNDIR, tunables[] = "GLIBC_TUNABLES=glibc.pthread.rseq=0";
	char name[] = "writer";
	uid_t uid = user_uid(user);
	bool rseq = below(4);
	pid_t pid = fork_flushed();

	if (pid)
		return pid;
	CHECK(!dup2(R->board_fd, STDIN_FILENO) && !setgroups(0, NULL) && !setgid(uid) &&
	      !setuid(uid));
	fexecve(writer_fd, (char *[]){ name, strdup(argument), NULL },
		(char *[]){ rundir, rseq ? NULL : tunables, NULL });
	err(127, "writer");
}

void writer_start(int index)
{
	char word[16];

	snprintf(word, sizeof(word), "%d", index);
	R->pids[index] = writer_spawn(writer_user(index), word);
}

void writers_start(void)
{
	for (int i = 0; i < 2 * NR_USERS; i++) {
		if (writer_user(i) < NR_FIRST_USERS)
			writer_start(i);
	}
	for (int i = 0; i < NR_SESSION_WRITERS; i++) {
		while (R->pids[i] && !load_acquire(&R->writers[i].pid))
			usleep(500);
	}
}

void writer_grant(int index, uint32_t count)
{
	struct writer *writer = &R->writers[index];

	store_release(&writer->quota, MIN(writer->quota + count, MAX_QUOTA));
	weft_futex_wake(&writer->quota);
}

void writers_grant(void)
{
	for (int i = 0; i < NR_SESSION_WRITERS; i++) {
		if (R->pids[i])
			writer_grant(i, below(2) ? below(400) : below(20));
	}
}

static void writer_signal(int signal_number)
{
	int index = (int)below(NR_SESSION_WRITERS);
	uint32_t delay_ns = 1000 + below(20000);

	while (!R->pids[index])
		index = (index + 1) % NR_SESSION_WRITERS;
	if (R->doomed[index])
		return;
	note("writer %d gets signal %d", index, signal_number);
	R->doomed[index] = signal_number == SIGKILL;
	WRITE_ONCE(R->writers[index].delay_ns, delay_ns);
	store_release(&R->writers[index].signal_number, signal_number);
	writer_grant(index, 500);
}

void writer_kill(void)
{
	writer_signal(SIGKILL);
}

void writer_stop(void)
{
	writer_signal(SIGSTOP);
}

void writers_resume(void)
{
	for (int i = 0; i < NR_SESSION_WRITERS; i++) {
		if (R->pids[i])
			kill(R->pids[i], SIGCONT);
	}
}

void writers_end(void)
{
	for (int i = 0; i < NR_SESSION_WRITERS; i++) {
		const struct writer *writer = &R->writers[i];

		if (!R->pids[i])
			continue;
		while (!R->doomed[i] && !user_is_ruined(writer_user(i)) &&
		       load_acquire(&writer->nr_finished) != writer->quota) {
			if (process_is(R->pids[i], WEXITED))
				round_fail("writer %d has ended before its quota", i);
			kill(R->pids[i], SIGCONT);
			usleep(500);
		}
		kill(R->pids[i], SIGKILL);
		process_await(R->pids[i], WEXITED);
	}
}
