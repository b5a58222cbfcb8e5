// SPDX-License-Identifier: MIT
#include "daemon/user/statedump.h"

#include <string.h>

#include "daemon/arena/arena.h"
#include "daemon/drain/drain.h"
#include "daemon/event/record-subject.h"
#include "daemon/user/buffer.h"
#include "lib/shared/registry.h"

/* One program's dump, as it is being made. */
struct dump {
	struct weft_subject subject;
	const struct statedump *statedump;
	struct process_identity identity;
	struct buffer *buffer;
	FILE *records;
};

void statedump_init(struct statedump *statedump)
{
	for (int i = 0; i < WEFT_NR_DUMP_EVENTS; i++)
		statedump->descriptions[i] =
			must(description_parse(weft_dump_descs[i], weft_dump_descs[i]->size_bytes));
}

void statedump_free(struct statedump *statedump)
{
	for (int i = 0; i < WEFT_NR_DUMP_EVENTS; i++)
		description_free(statedump->descriptions[i]);
}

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

static void pad(FILE *out, long alignment)
{
	while (ftell(out) % alignment)
		fputc(0, out);
}

static void record_write(struct dump *dump, uint32_t id)
{
	uint32_t mask = contexts_mask(&dump->buffer->config->contexts),
		 fixed_bytes = contexts_bytes(mask);
	struct weft_record header = { .id_cpu = id, .ticks = dump->statedump->ns };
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
	const struct description *description = dump->statedump->descriptions[event];
	struct weft_piece piece = { description->raw, (uint32_t)description->raw_bytes };
	struct record_shape shape = record_shape_of(description);
	uint32_t id;

	dump->subject = (struct weft_subject){ scalars, shape.scalars_bytes, parts, shape.nr_parts,
					       context_get };
	if (!dump->statedump->wants(dump->statedump->arg, description, &dump->subject))
		return;
	id = weft_registry_intern(&dump->buffer->arena->view, &piece, 1) / WEFT_ENTRY_ALIGN;
	user_buffer_describe_own(dump->buffer, event, id, description);
	record_write(dump, id);
}

void statedump_write(const struct statedump *statedump, struct buffer *buffer,
		     const struct program *program)
{
	struct dump dump = { .statedump = statedump,
			     .identity = program->identity,
			     .buffer = buffer };
	AUTO_FREE char *records = NULL;
	size_t size_bytes;

	dump.records = must(open_memstream(&records, &size_bytes));
	weft_dump_start(dump.identity.procname, event_take, &dump);
	for (size_t i = 0; i < program->nr_binaries; i++)
		weft_dump_binary(WEFT_DUMP_BINARY, &program->binaries[i], event_take, &dump);
	event_take(WEFT_DUMP_END, NULL, NULL, &dump);
	/* The encoder copies by whole words. */
	fwrite(&(uint64_t){ 0 }, sizeof(uint64_t), 1, dump.records);
	fclose(dump.records);
	drain_inject(buffer, &buffer->own, must(records),
		     (uint32_t)(size_bytes - sizeof(uint64_t)));
}
