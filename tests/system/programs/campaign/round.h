/* SPDX-License-Identifier: MIT */
#ifndef CAMPAIGN_ROUND_H
#define CAMPAIGN_ROUND_H

#define WEFT_NO_PROBES
#include "board.h"
#include "lib/shared/sys.h"
#include "tests/system/programs/sequence.h"

/* The first user is root. Writer N is user N % NR_USERS, so each ring has two. */
#define NR_USERS 3
#define NR_WRITERS (2 * NR_USERS)
#define MAX_QUOTA 4096

/* For the faults of a round, and again for reading each of its traces. */
#define TIMEOUT_S 120

/* On a tmpfs of the round's own. Other users may be unable to reach the current folder. */
#define SHM "/dev/shm"
#define RUNDIR SHM "/campaign"

enum kind {
	KIND_PLAIN,
	KIND_ROTATING,
	KIND_SNAPSHOTS,
	NR_KINDS
};

struct round {
	uint64_t seed;
	uint64_t random;
	enum kind kind;
	bool lossless; /* the rings hold all, or writers wait; and the disk has never been full */
	bool disk_is_full;
	bool disk_was_full;
	int victim; /* the only user whose arena may be ruined */
	bool ruined;
	struct writer *writers;
	pid_t pids[NR_WRITERS];
	bool doomed[NR_WRITERS];
	struct tripwire *wire;
	uint32_t nr_trips_seen;
	pid_t daemons[64];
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

/* Counts something that the campaign has met, for its report. */
void tally(const char *what, uint64_t count);

/* faults.c */

void writers_start(int writer_fd, int board_fd);
void writers_grant(void);
void fault_inject(void);

/* Ends every fault, and lets the writers that can finish do so. */
void faults_end(void);
pid_t daemon_pid(void);

/* Whether daemon_pid() has returned it in this round. */
bool has_served(pid_t pid);

/* verdict.c */

/* Each event that the folder has is one that was emitted, and is there once and in order. */
void folder_check(const char *folder);

/* The same for all that the session has left, whose counts must add up to those in "reply". */
void session_check(void);

#endif
