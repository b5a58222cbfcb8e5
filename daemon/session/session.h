/* SPDX-License-Identifier: MIT */
/*
 * Sessions and their channels, which the control lock guards.
 *
 * A command that changes a session also has the session's turn. It keeps the turn while it waits,
 * so no other command changes the session meanwhile, and commands on other sessions go on. Without
 * the turn, a thread may read a session, take a snapshot of it, or add buffers for a new arena.
 */
#ifndef WEFTD_SESSION_SESSION_H
#define WEFTD_SESSION_SESSION_H

#include "daemon/ctf/files.h"
#include "daemon/drain/buffer.h"
#include "daemon/event/tracker.h"
#include "daemon/relay/relay.h"

#define NEVER UINT64_MAX

struct channel {
	struct cds_list_head link;
	struct session *session;
	struct channel_config *config;
	bool enabled;
	bool opened; /* it has been recording, so its contexts are fixed */
	bool dumped; /* since it last started, it has had a state dump */
	struct cds_list_head buffers; /* one in each arena, or one in the kernel */
	bool has_past; /* a buffer that had streams is gone */
	struct counts past_counts; /* of the buffers that are gone */
	uint64_t past_untold; /* of their losses, those that their streams could not report */
	struct counts cleared_counts; /* all counts, when the session was last cleared */
};

struct snapshot_output {
	char *name;
	char *path; /* NULL if there is none */
	uint64_t most_bytes; /* or 0 */
	bool compresses; /* even if the session does not */
};

struct snapshots {
	bool mode; /* the session writes nothing else */
	struct snapshot_output output;
	uint64_t count; /* the number in the next snapshot's name */
	uint64_t nr_taken; /* that are complete */
	unsigned int nr_running;
	uint32_t nr_asked; /* by commands, so far */
	uint32_t nr_answered;
	json_t *unfinished; /* the folders that are being written, as keys */
};

struct rotation {
	/* Each of these is 0 if it is not set. The limit on a chunk's size is the sink's. */
	uint64_t period_ns;
	uint64_t keep_bytes;

	uint64_t nr_chunks; /* that are archived; it changes only while all rings are held */
	uint64_t nr_complete; /* of those, the ones whose rotation has ended */
	bool asked; /* there has been a rotation, or a try */
	bool switching; /* files are being moved, so a new buffer must not write yet */
	uint64_t due_ns;
	uint64_t retry_ns; /* after a failure */
	time_t began; /* the present chunk; 0 until the session has recorded into it */
	char *archiving; /* the name of the archive that is being made */
};

/* See gap-store.h. The serials are those of the session's list of gaps. */
struct gap_store {
	uint64_t saved_serial; /* in the state folder */
	uint64_t stored_serial;
	uint64_t archived_serial; /* as of the latest chunk */
	uint64_t stored_untold;
	uint64_t updated_ns;
	bool has_failed;
	bool has_mark;
	int mark_fd; /* of UNFINISHED_MARK, if it has that */
	struct stream stream; /* to a relay, once there has been a gap */
};

/* See lives.h. */
struct session_lives {
	json_t *pause_times; /* a beginning, an end, a beginning and so on */
	char *threads; /* the lines that the latest survey gave, or NULL */
	uint64_t since_ns; /* when the first start, or the latest clear, had taken effect */
	uint64_t chunk_ns; /* earlier chunks have the lives that ended before this */
	uint64_t widened_ns; /* when it last began to record more while it was recording, or 0 */
	int64_t boot_offset_ns; /* as of the latest start */
	uint64_t nr_asked; /* surveys; a worker is at them while the two counts differ */
	uint64_t nr_answered;
	uint64_t asked_ns;
};

/* See persistence.h and thread-notes.h. */
struct persistence {
	uint64_t recording; /* in the region; 0 unless the session is persistent */
	bool leaves; /* the recording is to outlast the session */
	char *stored; /* the session's note */
	uint64_t threads_mark;
	uint64_t watch_ns;
};

/* What a session has to do with no client asking. See chores.h. */
enum chore {
	CHORE_FINISH_BUFFERS = 1 << 0, /* that are abandoned */
	CHORE_CPUS = 1 << 1,
	CHORE_MODULES = 1 << 2,
	CHORE_THREADS = 1 << 3, /* store them in the persistent region */
};

enum session_phase {
	SESSION_RESUMING, /* a new daemon is mending its files, and its buffers are not open yet */
	SESSION_LIVE,
	SESSION_ENDING, /* it takes no new buffer and no new snapshot */
	SESSION_FINISHED, /* its counts are final */
	SESSION_GONE, /* only the structure is left, for those who wait for its turn */
};

struct session {
	struct cds_list_head link;
	unsigned int nr_users;
	uint32_t next_turn;
	uint32_t present_turn;
	enum session_phase phase;
	bool hidden; /* a create or a load is building it, and may yet fail */

	char *name;
	time_t created;
	char *pipe_path; /* where its packets go instead of its folder; or NULL */
	bool compresses; /* its trace, or its snapshots */
	bool recording;
	bool has_told_failure; /* the reply to the latest stop had a write error */
	bool shown_recording; /* it follows @recording once a start or a stop has taken effect */
	/* Not NULL if the session only serves a trigger. No client sees such a session. */
	const struct consumer *condition;
	const void *tie; /* if not NULL, it ends with this connection, and is never saved */
	json_t *inheritance; /* what a killed daemon saved of it, or NULL */

	struct output output; /* its rights are those of the session's owner */
	char *output_parent; /* if the folder was named for the date */
	struct file_sink files;
	struct relay *relay;
	char *url; /* of the relay */
	struct sink *sink; /* one of those two, or sink_none */

	struct snapshots snapshots;
	struct rotation rotation;
	struct cds_list_head followers;
	unsigned int chores; /* that are due */
	unsigned int chores_in_hand;
	bool has_chore_worker;

	uint32_t first_stream_id; /* earlier daemons have used the lower ones */
	uint64_t began_ns; /* when it was first started, or last cleared; 0 before that */
	uint64_t applied_ns; /* no event that its latest rules let through is earlier */
	enum weft_clock_source clock_source; /* for new channels */
	int64_t epoch_offset_ns; /* one for all its traces, or readers would show them skewed */
	struct tracker trackers[NR_USER_TRACKERS];
	struct tracker kernel_pids; /* whose own doings the kernel records */
	struct cds_list_head channels;
	struct cds_list_head traces;
	struct notes notes;
	struct gap_store gap_store;
	struct session_lives lives;
	struct persistence persistence;
};

extern struct cds_list_head sessions;

/*
 * Saves what the next daemon needs of all sessions. Call it after a change, and before programs or
 * the file system can see that change. The hook is the control layer's, and may be NULL.
 */
void sessions_save(void);
extern void (*sessions_save_hook)(void);

/* Calls sessions_save() if some session's gaps have changed since the last call. */
void sessions_save_gaps(void);

/* Makes a hidden session with no sink. The caller has its turn. */
struct session *session_create(const char *name, const struct rights *owner);

/* Makes the session write its traces under @path, which is claimed by its first start at latest. */
void session_set_folder(struct session *session, const char *path);

/* These keep the structure from being freed, though not the session from being destroyed. */
struct session *session_get(struct session *session);
void session_put(struct session *session);

/*
 * It waits. Turns are given in order. Returns false, with no turn, if the session is gone by then.
 */
bool session_take_turn(struct session *session);
void session_end_turn(struct session *session);

/* Sets @applied_ns, which a state dump may take as its time until the caller's turn ends. */
void session_date_change(struct session *session);

/* Returns the oldest session of that name, whoever's it is and even if it is hidden; or NULL. */
struct session *session_find(const char *name);

/* Returns the session of that name that the client may use, or NULL. */
struct session *session_find_for(const char *name, const struct rights *client);

/* Whether the session is neither hidden nor a trigger's. */
bool session_is_public(const struct session *session);
bool session_is_visible(const struct session *session, const struct rights *client);

/* Whether its events are written as they come, to files or to a relay. */
static inline bool session_streams(const struct session *session)
{
	return sink_takes_packets(session->sink);
}

/* Whether it writes its traces in a folder, and has claimed that. */
static inline bool session_has_folder(const struct session *session)
{
	return session->sink == &session->files.sink && session->output.fd >= 0;
}

/* Where its traces or its snapshots go, or NULL. */
const char *session_destination(const struct session *session);

/* Fails if the session's sink is neither files nor none. @done is a word such as "cleared". */
int session_refuse_unless_local(const struct session *session, const char *done,
				struct error *error);

static inline uint64_t rotation_size_bytes(const struct session *session)
{
	return READ_ONCE(session->files.sink.chunk_limit_bytes);
}

static inline bool rotation_is_used(const struct session *session)
{
	return rotation_size_bytes(session) || session->rotation.period_ns ||
	       session->rotation.asked;
}

void snapshot_output_free(struct snapshot_output *output);

/* How far the machine's date has been set since the session took it; 0 for mere drift. */
int64_t session_date_shift_ns(const struct session *session);

/* Returns what all of the session's traces have in common. */
struct trace_identity session_identity(const struct session *session);

/* Returns the kernel's trace, or a user's, which is made when it is first asked for. */
struct trace *session_trace(struct session *session, enum domain domain, uid_t uid);

/* Calls @visit for each open buffer. Only with the session's turn may @visit wait. */
void session_for_each_buffer(struct session *session,
			     void (*visit)(struct buffer *buffer, void *arg), void *arg);

/* It waits until the sink has every event and every loss up to now. */
void session_flush(struct session *session);

/* The names of the attributes that can be tracked. The list ends with NULL. */
extern const char *const tracker_names[];

/* Returns NULL for any other name. */
struct tracker *session_tracker(struct session *session, const char *name);

#endif
