// SPDX-License-Identifier: MIT
#include "tools/recover/traces.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "daemon/ctf/gap-trace.h"
#include "tools/recover/early.h"
#include "tools/recover/log.h"
#include "tools/recover/rings.h"
#include "tools/recover/state.h"

/* An old line may bring back an entry that has moved, and its extent must be read once. */
static bool is_replaced(const struct recording *recording, const struct weft_region_entry *entry)
{
	for_each_entry(other, recording)
	{
		if (other > entry && channel_entry_is_sound(other) &&
		    other->channel.seed == entry->channel.seed)
			return true;
	}
	return false;
}

/* By their serials, so the early channel comes first. */
static void channels_write(struct recording *recording)
{
	struct recovered_channel *channels[MAX_ENTRIES];
	size_t count = 0;

	for_each_entry(entry, recording)
	{
		if (entry->kind != WEFT_EXTENT_KERNEL && entry->kind != WEFT_EXTENT_USER)
			continue;
		if (!channel_entry_is_sound(entry)) {
			recording_note_damage(recording, "the directory", 0);
		} else if (!is_replaced(recording, entry)) {
			channels[count] = channel_open(recording, entry);
			recording->has_channels[channels[count]->catalog.domain] = true;
			rings_write(channels[count++]);
		}
	}
	early_free(recording);
	recording->earliest_ns = MIN(recording->earliest_ns, recording->alive_ns);
	for (size_t i = 0; i < count; i++) {
		state_write(channels[i], recording->earliest_ns - MIN(recording->earliest_ns, 1));
		channel_close(channels[i]);
	}
}

/* A session that was stopped before the last write-back had nothing left in the caches. */
static void unwritten_note(struct recording *recording)
{
	const json_t *gaps = json_object_get(recording->session, "gaps");
	const struct weft_region_ending *ending = recording->log.ending;
	uint64_t stopped_ns = json_count(gaps, "stopped_ns");

	/* Write-backs go on after a shutdown has begun, and it may hang until a reset. */
	if (recording->ended == ENDED_NOT ||
	    (ending && ending->pair.ns >= recording->written_back_ns) ||
	    (stopped_ns && stopped_ns <= recording->written_back_ns))
		return;
	for (enum domain domain = 0; domain < NR_DOMAINS; domain++) {
		if (recording->has_channels[domain])
			gap_note(&recording->notes,
				 &(struct gap){ .cause = GAP_NOT_WRITTEN_BACK,
						.domain = domain,
						.uid = GAP_ANY_USER,
						.begin_ns = recording->written_back_ns,
						.end_ns = GAP_OPEN },
				 domain == DOMAIN_KERNEL ? "the kernel" : "any program");
	}
}

static int gaps_store(struct recording *recording)
{
	AUTO_FREE struct gap_record *record = NEW(struct gap_record);
	int err;

	record->gaps = recording_gaps(recording);
	err = gap_trace_store(&recording->output, &recording->identity, record);
	free(record->gaps.items);
	return err;
}

static char *settings_make(const struct recording *recording)
{
	static const char *const tokens[] = {
		[ENDED_PANIC] = "panic", [ENDED_SHUTDOWN] = "shutdown", [ENDED_LEFT] = "left",
		[ENDED_RESET] = "reset", [ENDED_UNKNOWN] = "unknown",
	};

	if (recording->ended == ENDED_NOT)
		return NULL;
	return format_text("\tweft_ended = \"%s\";\n\tweft_alive_ns = %" PRIu64
			   ";\n\tweft_written_back_ns = %" PRIu64 ";\n",
			   tokens[recording->ended], recording->alive_ns,
			   recording->written_back_ns);
}

/* As for a snapshot, the metadata comes last. It is what makes a folder a trace. */
static int traces_complete(struct recording *recording)
{
	AUTO_FREE char *settings = settings_make(recording);
	struct file_sink *files = &recording->files;
	struct trace *trace;
	int err = 0, sync_err;

	/* This makes the folder of a trace that has no packet. */
	cds_list_for_each_entry(trace, &recording->traces, link)
		err = err ? err : trace_commit(trace);
	err = err ? err : -files->sink.write_errno;
	err = err ? err : state_write_lives(recording);
	err = err ? err : file_sink_sync(files);
	files->withholds_metadata = false;
	recording->machine.settings = settings;
	cds_list_for_each_entry(trace, &recording->traces, link) {
		trace->identity.window_ns[0] = recording->window_begin_ns;
		trace->identity.window_ns[1] = recording_window_end_ns(recording);
		trace->identity.nr_earlier = recording->nr_earlier;
		err = err ? err : trace_redate(trace, recording->identity.epoch_offset_ns);
	}
	err = err ? err : gaps_store(recording);
	recording->machine.settings = NULL;
	sync_err = file_sink_sync(files);
	err = err ? err : sync_err;
	return err ? err : -files->sink.write_errno;
}

int traces_write(struct recording *recording, const char *path, struct error *error)
{
	struct trace *trace, *next;
	int err;

	output_init(&recording->output, path,
		    &(struct rights){ .uid = geteuid(), .gid = getegid() });
	if (output_claim(&recording->output, error)) {
		output_free(&recording->output);
		return -1;
	}
	file_sink_init(&recording->files, &recording->output);
	recording->files.withholds_metadata = true;
	channels_write(recording);
	if (recording->ended == ENDED_PANIC)
		log_write_panic(recording);
	unwritten_note(recording);
	err = traces_complete(recording);
	cds_list_for_each_entry_safe(trace, next, &recording->traces, link)
		trace_destroy(trace);
	output_free(&recording->output);
	if (!err && !recording->image->read_errno)
		return 0;
	tree_remove(path);
	if (!err)
		return fail(error, "it cannot be read: %s.",
			    strerror(recording->image->read_errno));
	return fail(
		error,
		"writing to \"%s\" failed: %s.\nNothing was discarded. Make room, or name another folder with -o.",
		path, path_strerror(-err));
}
