// SPDX-License-Identifier: MIT
#include "daemon/control/resume.h"

#include <err.h>
#include <glob.h>
#include <string.h>

#include "daemon/arena/arenas.h"
#include "daemon/drain/buffer.h"
#include "daemon/base/clock.h"
#include "daemon/session/current.h"
#include "daemon/kernel/buffer.h"
#include "daemon/drain/ledger.h"
#include "daemon/control/verbs-relay.h"
#include "daemon/control/request.h"
#include "daemon/arena/slot.h"
#include "daemon/drain/state-folder.h"
#include "daemon/control/state.h"
#include "daemon/trigger/trigger.h"
#include "daemon/ctf/trim.h"

static json_t *state;

/* Of the session that is being made. */
static const json_t *noted;

void resume_begin(const char *rundir)
{
	AUTO_FREE char *text = NULL;
	struct machine machine;
	const char *boot_id;
	size_t size_bytes;

	state_folder_open(rundir);
	text = state_folder ? output_read(state_folder, STATE_SESSIONS, &size_bytes) : NULL;
	state = text ? json_loadb(text, size_bytes, 0, NULL) : NULL;
	boot_id = json_string_value(json_object_get(state, "boot_id"));
	machine_read(&machine);
	/* The clock of another boot is not ours, so its traces cannot go on. */
	if (!boot_id || strcmp(boot_id, machine.boot_id) != 0) {
		json_decref(state);
		state = NULL;
	}
	last_buffer_id = json_count(state, "last_buffer_id");
	state_clock_open(state);
}

bool resume_is_under_way(void)
{
	return state;
}

static bool buffer_is_in(const json_t *buffer, const struct arena *arena)
{
	return !arena || (json_count(buffer, "uid") == arena->uid &&
			  json_count(buffer, "inode") == (arena->module ? 0 : arena->inode));
}

void resume_reserve(struct arena *arena)
{
	json_t *session, *channel, *buffer;
	size_t i, j, k;

	json_array_foreach(json_object_get(state, "sessions"), i, session) {
		json_array_foreach(json_object_get(session, "channels"), j, channel) {
			json_array_foreach(json_object_get(channel, "buffers"), k, buffer) {
				if (!json_flag(channel, "kernel") && buffer_is_in(buffer, arena))
					slot_reserve(arena, buffer);
			}
		}
	}
}

static const json_t *channel_noted(const struct channel *channel)
{
	json_t *object;
	size_t i;

	json_array_foreach(json_object_get(noted, "channels"), i, object) {
		AUTO_FREE char *name = wire_bytes(json_object_get(object, "name"));

		if (!strcmp(name, channel->name) &&
		    json_flag(object, "kernel") == (channel->domain == DOMAIN_KERNEL))
			return object;
	}
	return NULL;
}

const json_t *resume_find(const struct channel *channel, const struct arena *arena)
{
	json_t *buffer;
	size_t i;

	json_array_foreach(json_object_get(channel_noted(channel), "buffers"), i, buffer) {
		if (buffer_is_in(buffer, arena))
			return buffer;
	}
	return NULL;
}

/* Before it has channels, which take its clock. */
static void session_restore(struct session *session)
{
	char **folder =
		session->snapshots.mode ? &session->snapshots.output.path : &session->output.path;
	const json_t *archiving = json_object_get(noted, "archiving");
	struct rotation *rotation = &session->rotation;
	json_t *note;
	size_t i;

	if (session->output_parent) {
		free(*folder);
		*folder = wire_bytes(json_object_get(noted, "folder"));
	}
	session->output.resumed = json_flag(noted, "claimed");
	session->output.write_errno = (int)json_count(noted, "write_errno");
	session->created = (time_t)json_count(noted, "created");
	session->clock_source = (enum weft_clock_source)json_count(noted, "clock");
	session->epoch_offset_ns = (int64_t)json_count(noted, "epoch_offset_ns");
	session->began_ns = json_count(noted, "began_ns");
	session->first_stream_id = (uint32_t)json_count(noted, "streams");
	session->snapshots.count = json_count(noted, "snapshots");
	rotation->nr_chunks = json_count(noted, "chunks");
	rotation->began = (time_t)json_count(noted, "chunk_began");
	rotation->archiving = json_is_string(archiving) ? wire_bytes(archiving) : NULL;
	rotation->asked = json_flag(noted, "rotated");
	current_restore(session, json_object_get(noted, "current"));
	json_array_foreach(json_object_get(noted, "notes"), i, note) {
		AUTO_FREE char *text = wire_bytes(note);

		session_note(session, "%s", text);
	}
}

/* A request that no longer works costs only itself. */
static struct session *session_rebuild(const struct rights *owner, bool *recording)
{
	struct session *session = NULL;
	json_t *message;
	size_t i;

	json_array_foreach(json_object_get(noted, "requests"), i, message) {
		AUTO_JSON *reply = json_object();
		struct request step = { message, owner, session, reply, .loading = true };
		bool failed = request_dispatch(&step);

		if (failed && !session) {
			warnx("a session of the last daemon is lost: %s", step.error.text);
			return NULL;
		}
		if (failed)
			session_note(session, "a new daemon could not restore all of it: %s",
				     step.error.text);
		if (!session)
			session_restore(session = step.session);
		*recording |= json_object_get(reply, "start") != NULL;
	}
	return session;
}

/* The folder may have been moved or removed since it was claimed, and its name used again. */
static bool folder_is_anothers(struct session *session)
{
	static const char *const patterns[] = { "kernel/metadata", "ust/uid/*/*/metadata",
						"archives/*/kernel/metadata",
						"archives/*/ust/uid/*/*/metadata" };
	bool anothers = false;
	size_t count = 0;

	/* The first that is found tells. */
	for (size_t i = 0; !count && i < ARRAY_SIZE(patterns); i++) {
		AUTO_FREE char *pattern = output_path_to(&session->output, patterns[i]);
		AUTO_FREE char *whole = NULL;
		glob_t found = { 0 };

		{
			WITH_RIGHTS(&session->output.rights);

			count = glob(pattern, 0, NULL, &found) ? 0 : found.gl_pathc;
		}
		if (count)
			whole = output_read(&session->output, *found.gl_pathv, &(size_t){ 0 });
		anothers = whole && !metadata_is_of(whole, session->name, session->created);
		globfree(&found);
	}
	return anothers;
}

/* If it fails, the folder is from then on like any that the session has yet to claim. */
static int folder_reclaim(struct session *session, struct error *error)
{
	struct output *output = &session->output;

	if (!output_claim(output, error)) {
		if (!folder_is_anothers(session))
			return 0;
		output_release(output);
		fail(error,
		     "\"%s\" now holds the trace of another session, so this one records no more.\nDestroy it, and create it again.",
		     output->path);
	}
	output->resumed = false;
	return -1;
}

static void files_mend(struct session *session)
{
	json_t *unfinished = json_object_get(noted, "unfinished"), *item;
	struct error error;
	const char *key;

	json_object_foreach(unfinished, key, item) {
		AUTO_FREE char *path = wire_bytes(item);

		snapshot_salvage(session, path);
	}
	if (!session->output.resumed)
		return;
	if (folder_reclaim(session, &error)) {
		session_note(session, "%s", error.text);
		return;
	}
	rotation_resume_files(session);
	{
		WITH_RIGHTS(&session->output.rights);

		trim_folder(session->output.fd, "kernel", &(struct trim){ 0 });
		trim_folder(session->output.fd, "ust", &(struct trim){ 0 });
	}
}

static bool channel_has_buffer(const struct channel *channel, uint64_t id)
{
	const struct buffer *buffer;

	cds_list_for_each_entry(buffer, &channel->buffers, link) {
		if (buffer->open && buffer->id == id)
			return true;
	}
	return false;
}

static void channel_resume(struct channel *channel)
{
	const json_t *object = channel_noted(channel);
	json_t *buffers = json_object_get(object, "buffers"), *buffer;
	bool whole = channel->domain == DOMAIN_USER || json_array_size(buffers);
	struct error error;
	size_t i;

	counts_parse(&channel->past_counts, json_object_get(object, "past"));
	counts_parse(&channel->cleared_counts, json_object_get(object, "cleared"));
	if (!json_flag(object, "opened"))
		return;
	channel->contexts.unshown_mask = (uint32_t)json_count(object, "unshown");
	channel->has_past = channel->dumped = true;
	if (channel_open(channel, &error))
		session_note(channel->session, "%s", error.text);
	json_array_foreach(buffers, i, buffer) {
		if (channel_has_buffer(channel, json_count(buffer, "id")))
			continue;
		ledger_settle(json_count(buffer, "id"), &channel->past_counts);
		whole = false;
	}
	if (!whole)
		session_note(
			channel->session,
			"buffers of channel \"%s\" did not outlive a daemon that was killed. Their last events, and those until the next daemon, are missing and not counted.",
			channel->name);
}

static void session_resume(void)
{
	struct channel *channel;
	struct session *session;
	bool recording = false;
	struct rights owner;

	rights_parse(&owner, json_object_get(noted, "owner"));
	session = session_rebuild(&owner, &recording);
	if (!session)
		return;
	files_mend(session);
	relay_resume(session);
	session->loading = false;
	session->recording = recording;
	session->rotation.due_ns = clock_now_ns() + session->rotation.period_ns;
	session->applied_ns = clock_now_ns();
	cds_list_for_each_entry(channel, &session->channels, link)
		channel_resume(channel);
	rotation_resume_chunk(session);
}

/* Their keys are about to be forgotten, and they would record until the module is removed. */
static void kernel_leftovers_end(void)
{
	json_t *session, *channel;
	size_t i, j;

	json_array_foreach(json_object_get(state, "sessions"), i, session) {
		json_array_foreach(json_object_get(session, "channels"), j, channel) {
			if (json_flag(channel, "kernel"))
				kernel_buffer_abandon(
					json_array_get(json_object_get(channel, "buffers"), 0));
		}
	}
}

void resume_finish(void)
{
	AUTO_JSON *old = state;
	struct session *session;
	struct arena *arena;
	struct error error;
	size_t i;

	json_array_foreach(json_object_get(state, "sessions"), i, noted)
		session_resume();
	noted = NULL;
	kernel_leftovers_end();
	cds_list_for_each_entry(arena, &arenas, link)
		slots_retire_reserved(arena);
	triggers_restore(json_object_get(state, "triggers"));
	state = NULL;
	state_save();
	cds_list_for_each_entry(arena, &arenas, link) {
		if (old)
			sessions_publish(arena);
	}
	cds_list_for_each_entry(session, &sessions, link) {
		if (session_apply(session, &error))
			session_note(session, "%s", error.text);
		if (!session->recording)
			session_flush(session);
	}
	state_save();
}
