// SPDX-License-Identifier: MIT
/* The requests that are about snapshots and rotation. */
#include <fcntl.h>
#include <string.h>

#include "daemon/arena/arenas.h"
#include "daemon/base/clock.h"
#include "daemon/base/ticket.h"
#include "daemon/base/wake.h"
#include "daemon/control/request.h"
#include "daemon/session/archives.h"
#include "daemon/session/dump.h"
#include "daemon/session/publish.h"
#include "daemon/session/rotation.h"
#include "daemon/session/snapshot.h"

/* A smaller size has no room for an event, and a disk cannot make folders much faster. */
#define MIN_SIZE_BYTES (4 * KIB)
#define MIN_PERIOD_US 10000
#define MAX_PERIOD_US (INT64_MAX / NS_PER_US / 2)

/* Each snapshot holds a copy of the rings, so further commands wait before they take one. */
#define MAX_ASKED_SNAPSHOTS 4

int snapshot_output_parse(struct snapshot_output *output, const json_t *object, struct error *error)
{
	const json_t *name = json_object_get(object, "name");
	const json_t *path = json_object_get(object, "output");

	*output = (struct snapshot_output){ name ? wire_bytes(name) : NULL,
					    path ? wire_bytes(path) : NULL,
					    json_count(object, "max_bytes"),
					    json_flag(object, "compress") };
	if (output->most_bytes && output->most_bytes < MIN_SIZE_BYTES)
		fail(error, "a snapshot cannot be limited to less than 4 KiB.");
	else if (!(name && name_check("snapshot", output->name, error)) &&
		 !(path && folder_check(output->path, error)))
		return 0;
	snapshot_output_free(output);
	return -1;
}

static void snapshot_admit(struct snapshots *snapshots)
{
	uint32_t ticket = ++snapshots->nr_asked - MAX_ASKED_SNAPSHOTS;

	MAY_WAIT_IF((int32_t)(snapshots->nr_answered - ticket) < 0);
	ticket_await(&snapshots->nr_answered, ticket);
}

static int run_snapshot(struct request *request)
{
	struct snapshots *snapshots = &request->session->snapshots;
	struct snapshot_output wanted;
	struct snapshot *snapshot;
	json_t *result;

	if (snapshot_output_parse(&wanted, request->message, &request->error))
		return -1;
	snapshot_admit(snapshots);
	snapshot = snapshot_create(request->session, &wanted, request->client, &request->error);
	if (snapshot)
		snapshot_copy(snapshot);
	snapshot_output_free(&wanted);
	result = snapshot && !snapshot_write(snapshot, &request->error) ?
			 snapshot_end(snapshot, &request->error) :
			 NULL;
	ticket_serve(&snapshots->nr_answered);
	if (result)
		reply_set(request, "snapshot", result);
	return result ? 0 : -1;
}

int snapshot_folder_make(const char *path, const struct rights *rights, struct error *error)
{
	ON_FILES_OF(rights);
	int err = folders_make(AT_FDCWD, path);
	AUTO_CLOSE int fd = err ? err : path_find(AT_FDCWD, path);

	if (fd < 0 || faccessat(fd, ".", W_OK | X_OK, AT_EACCESS))
		err = fd < 0 ? fd : -errno;
	return err ? fail(error, "cannot write snapshots to \"%s\": %s.\nChoose another folder.",
			  path, path_strerror(-err)) :
		     0;
}

int snapshot_folder_vet(const char *path, const struct rights *rights, struct error *error)
{
	ON_FILES_OF(rights);
	AUTO_CLOSE int fd = path_find(AT_FDCWD, path);

	return fd == -EPROCLINK ? snapshot_folder_make(path, rights, error) : 0;
}

static int run_add_output(struct request *request)
{
	struct session *session = request->session;
	struct snapshot_output output;

	if (session_streams(session))
		return fail_as(&request->error, "not-snapshot",
			       "session \"%s\" was not made with --snapshot.", session->name);
	if (session->snapshots.output.path)
		return fail_as(
			&request->error, "output-exists",
			"session \"%s\" has an output for snapshots, and can have only one.\nUse \"weft snapshot del-output 1\" first.",
			session->name);
	if (snapshot_output_parse(&output, request->message, &request->error))
		return -1;
	if (!output.path) {
		snapshot_output_free(&output);
		return fail(&request->error, "an output for snapshots needs a folder.");
	}
	if (!request->loading &&
	    snapshot_folder_make(output.path, &session->output.rights, &request->error)) {
		snapshot_output_free(&output);
		return -1;
	}
	output.name = output.name ? output.name : must(strdup(DEFAULT_SNAPSHOT_NAME));
	session->snapshots.output = output;
	return 0;
}

static int run_del_output(struct request *request)
{
	struct snapshot_output *output = &request->session->snapshots.output;
	AUTO_FREE char *name = member_text(request, "name");

	if (!output->path || (name && strcmp(name, output->name) != 0))
		return fail_as(&request->error, "no-output",
			       "session \"%s\" has no such output for snapshots.",
			       request->session->name);
	snapshot_output_free(output);
	free(request->session->output_parent);
	request->session->output_parent = NULL;
	return 0;
}

static int run_rotate(struct request *request)
{
	AUTO_FREE char *path = rotation_run(request->session, &request->error);

	if (path)
		reply_set(request, "archive", wire_text(path));
	return path ? 0 : -1;
}

static int schedule_check(struct request *request)
{
	uint64_t period_us = json_count(request->message, "period_us");

	if (rotation_check(request->session, &request->error))
		return -1;
	if (member(request, "period_us") &&
	    (period_us < MIN_PERIOD_US || period_us > MAX_PERIOD_US))
		return fail(&request->error,
			    "the time between rotations is from 10 ms to 100 years.");
	if ((member(request, "size_bytes") &&
	     json_count(request->message, "size_bytes") < MIN_SIZE_BYTES) ||
	    (member(request, "keep_bytes") &&
	     json_count(request->message, "keep_bytes") < MIN_SIZE_BYTES))
		return fail(&request->error, "a size for rotation is at least 4 KiB.");
	return 0;
}

static int run_enable_rotation(struct request *request)
{
	struct session *session = request->session;
	struct rotation *rotation = &session->rotation;

	if (schedule_check(request))
		return -1;
	if (member(request, "size_bytes"))
		WRITE_ONCE(session->files.sink.chunk_limit_bytes,
			   json_count(request->message, "size_bytes"));
	if (member(request, "period_us")) {
		rotation->period_ns = json_count(request->message, "period_us") * NS_PER_US;
		rotation->due_ns = clock_now_ns() + rotation->period_ns;
	}
	if (member(request, "keep_bytes"))
		WRITE_ONCE(rotation->keep_bytes, json_count(request->message, "keep_bytes"));
	if (!session->recording)
		return 0;
	/* The main thread keeps the time for the schedule. */
	wake_main_thread();
	archives_prune(&session->output, rotation->keep_bytes);
	if (session_apply(session, &request->error))
		return -1;
	session_dump_new_channels(session);
	return 0;
}

static int run_disable_rotation(struct request *request)
{
	struct rotation *rotation = &request->session->rotation;
	const struct {
		const char *name;
		uint64_t *value;
	} schedules[] = { { "size", &request->session->files.sink.chunk_limit_bytes },
			  { "timer", &rotation->period_ns },
			  { "keep", &rotation->keep_bytes } };

	for (size_t i = 0; i < ARRAY_SIZE(schedules); i++) {
		if (member_is_true(request, schedules[i].name) && !*schedules[i].value)
			return fail_as(&request->error, "no-schedule",
				       "session \"%s\" has no --%s for rotation.",
				       request->session->name, schedules[i].name);
	}
	for (size_t i = 0; i < ARRAY_SIZE(schedules); i++) {
		if (member_is_true(request, schedules[i].name))
			WRITE_ONCE(*schedules[i].value, 0);
	}
	return 0;
}

#define OUTPUT_MEMBERS "name:s output:s max_bytes:n"

const struct verb flight_verbs[] = {
	{ "snapshot", VERB_SESSION | VERB_NO_TURN, OUTPUT_MEMBERS " compress:b", run_snapshot },
	{ "add-snapshot-output", VERB_SESSION | VERB_LOADABLE, OUTPUT_MEMBERS, run_add_output },
	{ "del-snapshot-output", VERB_SESSION, "name:s", run_del_output },
	{ "rotate", VERB_SESSION, "", run_rotate },
	{ "enable-rotation", VERB_SESSION | VERB_LOADABLE, "size_bytes:n period_us:n keep_bytes:n",
	  run_enable_rotation },
	{ "disable-rotation", VERB_SESSION, "size:b timer:b keep:b", run_disable_rotation },
	{ .name = "" },
};
