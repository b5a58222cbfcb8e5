/* SPDX-License-Identifier: MIT */
#ifndef CAMPAIGN_ROUND_H
#define CAMPAIGN_ROUND_H

#define WEFT_NO_PROBES
#include "board.h"
#include "lib/shared/sys.h"
#include "tests/system/programs/sequence.h"

/*
 * The first user is root. The first three users have two writers each from the start. The session's
 * other writers come late, if at all, and the last two run under "weft record".
 */
#define NR_USERS 6
#define NR_FIRST_USERS 3
#define NR_SESSION_WRITERS (3 * NR_USERS)
#define NR_WRITERS (NR_SESSION_WRITERS + 2)

/* For the faults of a round, and again for reading each of its traces. */
#define TIMEOUT_S 120

/* On a tmpfs of the round's own. Other users may be unable to reach the current folder. */
#define SHM "/dev/shm"
#define RUNDIR SHM "/campaign"

enum kind {
	KIND_PLAIN,
	KIND_ROTATING,
	KIND_SNAPSHOTS,
	KIND_RELAYED,
	NR_KINDS
};

struct round {
	uint64_t seed;
	uint64_t random;
	enum kind kind;
	bool lossless; /* the rings hold all, or writers wait; and the disk has never been full */
	bool may_have_gaps; /* a fault has destroyed buffers or hidden programs */
	bool has_module;
	bool tracks;
	bool compresses;
	pid_t bystander; /* if not 0, the kernel is recorded too, and tracks this process at times
			  */
	uint64_t triggered_ns; /* when the trigger was added, or 0 */
	pid_t relay;
	unsigned int nr_recordings;
	bool disk_is_full;
	bool disk_was_full;
	int victim; /* the only user whose arena may be ruined */
	bool ruined;
	struct writer *writers;
	int board_fd;
	pid_t pids[NR_SESSION_WRITERS]; /* 0 until the writer is started */
	bool doomed[NR_WRITERS];
	struct tripwire *wire;
	uint32_t nr_trips_seen;
	pid_t daemons[256];
	unsigned int nr_daemons;
	unsigned int nr_copies;
	FILE *log;
};

extern struct round round_now;
#define R (&round_now)

static inline uid_t user_uid(int user)
{
	return user ? 60000U + (uid_t)user : 0;
}

static inline int writer_user(int index)
{
	return index < NR_SESSION_WRITERS ? index % NR_USERS : 0;
}

static inline bool user_is_ruined(int user)
{
	return R->ruined && user == R->victim;
}

static inline uint32_t below(uint32_t limit)
{
	return (uint32_t)((R->random = mix(R->random + 1)) % limit);
}

/* main.c */

#define PRINTF_LIKE __attribute__((format(printf, 1, 2)))
void note(const char *format, ...) PRINTF_LIKE;
void round_fail(const char *format, ...) PRINTF_LIKE __attribute__((noreturn));

/* Starts words with spaces between them. Their output goes to the file, or if NULL to the log. */
pid_t command_start(const char *output, const char *words);
bool command_run(const char *format, ...) PRINTF_LIKE;

/* The path of the writers' program, a descriptor for it, and whether the whole machine is ours. */
extern char writer_path[];
extern int writer_fd;
extern bool in_guest;

/* Counts something that the campaign has met, for its report. */
void tally(const char *what, uint64_t count);

/* writers.c */

/* Starts the program, with one argument, as that user. */
pid_t writer_spawn(int user, const char *argument);
void writer_start(int index);
void writers_start(void);
void writer_grant(int index, uint32_t count);
void writers_grant(void);
void writer_kill(void);
void writer_stop(void);
void writers_resume(void);

/* Lets the writers that can finish do so, and then kills all. */
void writers_end(void);

/* faults.c */

void fault_inject(void);

/* Ends every fault, but may leave the disk full. */
void faults_end(void);
pid_t daemon_pid(void);

/* Whether daemon_pid() has returned it in this round. */
bool has_served(pid_t pid);

/* Takes the wire away, and makes sure that a daemon runs. */
void daemon_revive(void);

/* Waits for one of the @states of waitid(), and leaves the child unreaped. */
void process_await(pid_t pid, int states);
bool process_is(pid_t pid, int states);

/* upkeep.c: what administrators, new users and other tools do. Each returns whether it applied. */

bool files_remove(void);
bool arena_remove(void);
bool arena_lose(void);
bool module_reload(void);
bool accounts_arrive(void);
bool registry_fill(void);
bool tracker_change(void);
bool recording_kill(void);

void module_load(void);
void relay_start(void);
bool relay_disturb(void);

/* verdict.c */

/* Each event that the folder has is one that was emitted, and is there once and in order. */
void folder_check(const char *folder);

/* The same for all that the session has left, whose counts must add up to those in "reply". */
void session_check(void);

/* The same for the trace of a "weft record" of one writer. */
void recording_check(const char *folder, int index);

/* leaks.c */

/* Call the first when the daemon has no session and no program is left, and the second after it. */
void daemon_leaks_check(pid_t pid);
void file_leaks_check(void);

#endif
