/* SPDX-License-Identifier: MIT */
/* Sessions. Only the main thread changes them. */
#ifndef WEFTD_SESSION_H
#define WEFTD_SESSION_H

#include "daemon/arena/arena.h"
#include "daemon/session/channel.h"
#include "daemon/session/rotation.h"
#include "daemon/session/snapshot.h"
#include "daemon/ctf/trace.h"
#include "daemon/event/tracker.h"

#define MAX_NOTES 8

struct session {
	struct cds_list_head link;
	char *name;
	time_t created;
	struct output output; /* its rights are those of the session's owner */
	char *output_parent; /* if the folder was named for the date */
	bool recording;
	bool loading; /* it is part of a load that may yet fail */
	const struct inspector *inspector; /* if it only serves a trigger, and no client sees it */
	struct snapshots snapshots;
	struct rotation rotation;
	uint32_t first_stream_id; /* predecessors have used the lower ones */
	uint64_t began_ns; /* when it was first started, or last cleared; 0 before that */
	uint64_t applied_ns; /* no event that its latest rules let through is earlier */
	/* The same for all its traces, or readers would show them skewed against each other. */
	enum weft_clock_source clock_source;
	int64_t epoch_offset_ns;
	struct tracker trackers[NR_USER_TRACKERS];
	struct tracker kernel_pids; /* whose own doings the kernel records */
	struct cds_list_head channels;
	struct cds_list_head traces;
	char *notes[MAX_NOTES]; /* what went wrong while no command was there to fail */
};

extern struct cds_list_head sessions;

/* @path may be NULL. The folder is claimed by the first start, if not before. */
struct session *session_create(const char *name, const char *path, const struct rights *owner);
void session_destroy(struct session *session);

int session_start(struct session *session, struct error *error);

/* Makes programs and the kernel record what the session now asks for, as far as they can. */
int session_apply(struct session *session, struct error *error);

/* Where its traces or its snapshots go, or NULL. */
const char *session_folder(const struct session *session);

/* How far the machine's date has been set since the session took it; 0 for mere drift. */
int64_t session_date_shift_ns(const struct session *session);

/* Visits those that are open. */
void session_for_each_buffer(struct session *session,
			     void (*visit)(struct buffer *buffer, void *arg), void *arg);
void session_flush(struct session *session);

/* Dates its traces by the machine's present idea of the time. */
int session_redate(struct session *session, struct error *error);

/* When it returns, every event that was committed is on disk or counted as lost. */
void session_stop(struct session *session);

/* Stops it for good. A probe that was under way at a stop can no longer change the counts. */
void session_finish(struct session *session);

/* The kernel's trace, or a user's, which is made when it is first asked for. */
struct trace *session_trace(struct session *session, enum domain domain, uid_t uid,
			    struct error *error);

/* The attributes that can be tracked, up to a NULL; and the tracker of one, or NULL. */
extern const char *const tracker_names[];
struct tracker *session_tracker(struct session *session, const char *name);

void session_note(struct session *session, const char *format, ...) PRINTF_LIKE(2);

json_t *session_notes_json(const struct session *session);

/* Tells running programs that a session would like to have their state again. */
void sessions_ask_for_state(void);

/* Makes the arena's programs record what all sessions now ask for. */
void sessions_publish(struct arena *arena);

/* Extends every session to a new arena. */
void sessions_adopt(struct arena *arena);

/* Ends every session's use of an arena. */
void sessions_forget(struct arena *arena);

#endif
