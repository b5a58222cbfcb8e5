/* SPDX-License-Identifier: MIT */
/* What the parts of "weft record" share. */
#ifndef WEFT_RECORD_H
#define WEFT_RECORD_H

#include "daemon/base/recording-files.h"
#include "tools/client/client.h"
#include "tools/record/options.h"

/* env and timeout use this status too, so that it is not mistaken for the command's own. */
#define EXIT_WEFT_FAILED 125

/* This signal takes a snapshot, as it does for perf record. It is not passed on to the command. */
#define SNAPSHOT_SIGNAL SIGUSR2

struct recording {
	struct client client;
	json_t *hello;
	const char *session;
	char *rundir; /* the private folder, or NULL */
	bool is_guest; /* the daemon serves others too, and the session is tied to the connection */
	pid_t daemon_pid; /* with -p, as are the next two */
	bool has_programs; /* some target was seen to use libweft */
	bool lacks_own_events; /* their instance is out of reach */
	json_t *streaming; /* the members of "create", if the output is a relay */
	char *output;
	bool output_existed;
	bool created;
	bool has_sieve; /* the output may have its files */
	char *trace; /* once it has ended: the folder to read, or NULL if that has no event */
	char *kernel_refusal; /* why "weft why" got no kernel events from root's daemon, or NULL */
	int64_t epoch_offset_ns; /* of the session's traces */
	struct error error;
};

/* record.c: records the command @argv, or the processes of -p. Returns the exit status. */
int record_run(struct recording *recording, int argc, char **argv);

/*
 * setup.c: starts the session, as recording_start() does. For "weft why" it has the kernel's events
 * if that is possible.
 */
int recording_open(struct recording *recording, pid_t pid);

/* Sets the output from the options, and checks that it is free. */
int output_choose(struct recording *recording);

/* Prints the error, undoes what was done, and returns @status. */
int recording_give_up(struct recording *recording, int status);

/* Call it as the recording begins. Returns -1, or a descriptor that is readable when it is to end.
 */
int ending_open(void);

/* attach.c: records the processes of -p, and returns the exit status. */
int attached_record(struct recording *recording);

/*
 * join.c: connects to a daemon of the targets' instance, and names that in the environment. If
 * there can be none, it starts a private daemon.
 */
int daemon_join(struct recording *recording);

/* Disconnects from a daemon of either kind. If that then ends, waits for it. */
void daemon_leave(struct recording *recording);

/* tracking.c: tells the session of the targets that it does not know yet. */
int tracking_add(struct recording *recording);

/* Makes it forget what it has told, for a new session. */
void tracking_reset(void);

/*
 * The session follows new descendants by itself, unless /proc hides their ancestors. This adds
 * those, with a gap from @since_ns, when the targets were updated the time before.
 */
void tracking_follow(struct recording *recording, uint64_t since_ns);

/* daemon.c: starts the private daemon, and names its instance in the environment. */
int daemon_start(struct recording *recording);

/* The caller frees the list, and not its texts. */
char **environment_copy(void);

/* Starts a successor to a daemon that has gone. Returns false if none can take over. */
bool daemon_replace(struct recording *recording);

/* Sends a request on the session, again to a successor if need be. @name may be NULL. */
json_t *daemon_call(struct recording *recording, const char *verb, const char *name);

/* Sends and frees @request, which is about the session. It is not sent again. */
json_t *daemon_ask(struct recording *recording, const char *verb, json_t *request);

/* session.c: makes the session that the options ask for, and starts it. @pid is 0 with -p. */
int recording_start(struct recording *recording, pid_t pid);

/* Returns the path of the mark in the trace's folder. The caller frees it. */
char *mark_path(const struct recording *recording);

/* outcome.c: each prints what was recorded, and returns whether the trace is complete. */
bool recording_finish(struct recording *recording, const char *command);
bool flight_finish(struct recording *recording, const char *command);

/* Returns @path as an operand in a shell's command line. The caller frees it. */
char *operand_quote(const char *path);

/*
 * Takes a snapshot and returns the daemon's description of it, or prints why not and returns NULL.
 */
json_t *flight_snapshot(struct recording *recording, const char *name);

#endif
