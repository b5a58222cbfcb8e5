// SPDX-License-Identifier: MIT
#include "daemon/user/statedump.h"

#include <string.h>

#include "daemon/drain/drain.h"
#include "daemon/base/elf-info.h"
#include "daemon/kernel/buffer.h"
#include "lib/shared/filter.h"
#include "lib/shared/registry.h"
#include "lib/shared/rules.h"
#include "daemon/event/filter.h"
#include "daemon/event/record-subject.h"
#include "daemon/session/retained-channel.h"

const char *const statedump_globs[] = { "lttng_ust_statedump:*", "lttng_ust_lib:*", NULL };

bool statedump_has(const char *name)
{
	for (const char *const *glob = statedump_globs; *glob; glob++) {
		if (weft_glob_matches(*glob, strlen(*glob), name, strlen(name)))
			return true;
	}
	return false;
}

struct dump {
	struct weft_subject subject;
	struct process_identity identity;
	struct buffer *buffer;
	struct description *descriptions[WEFT_NR_DUMP_EVENTS];
	FILE *records;
};

static const void *context_get(const struct weft_subject *subject, unsigned int group,
			       uint64_t *scratch)
{
	const struct process_identity *identity = &((const struct dump *)subject)->identity;

	*scratch = 0;
	switch (group) {
	case WEFT_CONTEXT_VIDS:
		return &identity->ids;
	case WEFT_CONTEXT_PROCNAME:
		return identity->procname;
	case WEFT_CONTEXT_CREDENTIALS:
		return &identity->credentials;
	case WEFT_CONTEXT_NAMESPACES:
		return &identity->namespaces;
	default:
		return weft_context_bytes(group) <= sizeof(*scratch) ? scratch : NULL;
	}
}

static bool filter_passes(const struct filter *filter, const struct description *event,
			  const struct weft_subject *subject)
{
	size_t size_bytes = filter_code(filter)->size_bytes;
	AUTO_FREE struct weft_filter *code =
		memcpy(must(malloc(size_bytes)), filter_code(filter), size_bytes);

	return weft_filter_bind(code, size_bytes, weft_desc_locate, event->raw) &&
	       weft_filter_run(code, size_bytes, subject);
}

/* With no subject, whether it could want the event. */
static bool channel_wants(const struct channel *channel, const struct description *event,
			  const struct weft_subject *subject)
{
	const struct channel *retaining = retention_find(channel->session);
	const struct rule *rule;

	if (retaining && retaining != channel && retaining->enabled &&
	    channel_wants(retaining, event, NULL))
		return false;
	cds_list_for_each_entry(rule, &channel->rules, link) {
		if (rule->enabled && rule_matches(rule, event) &&
		    (!subject || !rule->filter || filter_passes(rule->filter, event, subject)))
			return true;
	}
	return false;
}

static void pad(FILE *out, long alignment)
{
	while (ftell(out) % alignment)
		fputc(0, out);
}

static void record_write(struct dump *dump, uint32_t id)
{
	const struct channel *channel = dump->buffer->channel;
	uint32_t mask = contexts_mask(&channel->contexts), fixed_bytes = contexts_bytes(mask);
	struct weft_record header = { .id_cpu = id, .ticks = channel->session->applied_ns };
	const struct weft_subject *subject = &dump->subject;
	uint8_t contexts[WEFT_MAX_CONTEXT_BYTES + sizeof(uint64_t)] = { 0 };
	AUTO_FREE char *body = NULL;
	size_t body_bytes;
	FILE *out = must(open_memstream(&body, &body_bytes));

	weft_subject_stage(subject, mask, fixed_bytes, contexts);
	fwrite(contexts, 1,
	       fixed_bytes + (mask & 1U << WEFT_CONTEXT_CALLSTACK ? sizeof(uint64_t) : 0), out);
	if (subject->scalars_bytes)
		fwrite(subject->scalars, 1, subject->scalars_bytes, out);
	pad(out, WEFT_RECORD_ALIGN);
	for (size_t i = 0; i < subject->nr_parts; i++) {
		const struct weft_part *part = &subject->parts[i];
		uint32_t size_bytes =
			(uint32_t)(part->size_bytes == WEFT_PART_STRING ? strlen(part->data) :
									  part->size_bytes);

		fwrite(&size_bytes, sizeof(size_bytes), 1, out);
		fwrite(part->data, 1, size_bytes, out);
		pad(out, WEFT_PART_ALIGN);
	}
	pad(out, WEFT_RECORD_ALIGN);
	fclose(out);
	header.size_bytes = (uint32_t)(sizeof(header) + body_bytes);
	fwrite(&header, sizeof(header), 1, dump->records);
	fwrite(must(body), 1, body_bytes, dump->records);
}

static void event_take(enum weft_dump_event event, void *scalars, struct weft_part *parts,
		       void *arg)
{
	struct dump *dump = arg;
	const struct description *description = dump->descriptions[event];
	struct weft_piece piece = { description->raw, (uint32_t)description->raw_bytes };
	struct record_shape shape = record_shape_of(description);

	dump->subject = (struct weft_subject){ scalars, shape.scalars_bytes, parts, shape.nr_parts,
					       context_get };
	if (channel_wants(dump->buffer->channel, description, &dump->subject))
		record_write(dump, weft_registry_intern(&dump->buffer->arena->view, &piece, 1) /
					   WEFT_ENTRY_ALIGN);
}

static bool same_file(const struct mapping *a, const struct mapping *b)
{
	return a->device == b->device && a->inode == b->inode;
}

/* A binary is a file that is mapped from its start, and in part executable. */
static void binary_dump(struct dump *dump, const struct process *process,
			const struct mapping *first)
{
	struct weft_binary binary = { .address = first->start,
				      .path = first->path,
				      .is_pic = true };
	const struct mapping *end = process->mappings + process->nr_mappings;
	AUTO_FREE char *path = NULL;
	AUTO_CLOSE int fd = -1;
	bool executable = false;
	Elf *elf;

	for (const struct mapping *at = first; at < end && same_file(at, first); at++) {
		executable |= at->executable;
		binary.size_bytes = at->end - first->start;
	}
	if (first->offset || !executable ||
	    (first > process->mappings && same_file(first - 1, first)))
		return;
	path = format_text("/proc/%d/root%s", process->pid, first->path);
	elf = elf_open(path, &fd);
	if (elf)
		elf_describe(elf, &binary);
	weft_dump_binary(WEFT_DUMP_BINARY, &binary, event_take, dump);
	elf_end(elf);
}

static bool is_tracked(const struct session *session, const struct process_identity *identity)
{
	return tracker_has(&session->trackers[TRACK_VPID], (uint32_t)identity->ids.pid) &&
	       tracker_has(&session->trackers[TRACK_VUID], identity->credentials.uid) &&
	       tracker_has(&session->trackers[TRACK_VGID], identity->credentials.gid);
}

struct search {
	struct mapping arena; /* programs that use it map the same file */
	program_fn *visit;
	void *arg;
};

static void process_consider(const struct process *process, void *arg)
{
	const struct search *search = arg;
	struct process_identity identity;
	bool traced = false;

	/* Another daemon maps the same file, but not read-only and in pieces, as a program does. */
	for (const struct mapping *at = process->mappings;
	     at < process->mappings + process->nr_mappings; at++)
		traced |= same_file(at, &search->arena) && at->offset == WEFT_STATE_OFFSET;
	if (traced && process_identify(process->pid, &identity))
		search->visit(process, &identity, search->arg);
}

void programs_for_each(const struct arena *arena, program_fn *visit, void *arg)
{
	struct search search = { .visit = visit, .arg = arg };

	if (own_mapping_find(arena->base, &search.arena))
		processes_for_each(process_consider, &search);
}

static void program_dump(const struct process *process, const struct process_identity *identity,
			 void *arg)
{
	AUTO_FREE char *records = NULL;
	struct dump *dump = arg;
	size_t size_bytes;

	if (!is_tracked(dump->buffer->channel->session, identity))
		return;
	dump->identity = *identity;

	dump->records = must(open_memstream(&records, &size_bytes));
	weft_dump_start(dump->identity.procname, event_take, dump);
	for (size_t i = 0; i < process->nr_mappings; i++)
		binary_dump(dump, process, &process->mappings[i]);
	event_take(WEFT_DUMP_END, NULL, NULL, dump);
	/* The encoder copies by whole words. */
	fwrite(&(uint64_t){ 0 }, sizeof(uint64_t), 1, dump->records);
	fclose(dump->records);
	drain_inject(dump->buffer, must(records), (uint32_t)(size_bytes - sizeof(uint64_t)));
}

static void channel_dump(struct dump *dump, struct channel *channel)
{
	for (int i = 0; i < WEFT_DUMP_LOAD; i++)
		channel->dumped |= i != WEFT_DUMP_UNLOAD &&
				   channel_wants(channel, dump->descriptions[i], NULL);
	cds_list_for_each_entry(dump->buffer, &channel->buffers, link) {
		if (channel->dumped && dump->buffer->open)
			programs_for_each(dump->buffer->arena, program_dump, dump);
	}
}

void statedump_new_channels(struct session *session)
{
	struct dump dump = { 0 };
	struct channel *channel;

	for (int i = 0; i < WEFT_NR_DUMP_EVENTS; i++)
		dump.descriptions[i] =
			must(description_parse(weft_dump_descs[i], weft_dump_descs[i]->size_bytes));
	cds_list_for_each_entry(channel, &session->channels, link) {
		if (channel->domain == DOMAIN_USER && channel->enabled && !channel->dumped)
			channel_dump(&dump, channel);
		else if (channel->enabled && channel->opened && !channel->dumped)
			channel->dumped = kernel_buffer_dump(
				cds_list_first_entry(&channel->buffers, struct buffer, link),
				session->applied_ns);
	}
	for (int i = 0; i < WEFT_NR_DUMP_EVENTS; i++)
		description_free(dump.descriptions[i]);
}

void statedump_session(struct session *session)
{
	struct channel *channel;

	cds_list_for_each_entry(channel, &session->channels, link)
		channel->dumped = false;
	statedump_new_channels(session);
	sessions_ask_for_state();
}
