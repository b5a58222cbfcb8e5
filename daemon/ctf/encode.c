// SPDX-License-Identifier: MIT
#include "daemon/ctf/encode.h"

#include <string.h>
#include <sys/param.h>

#include "daemon/ctf/event-header.h"

/*
 * Copies whole words, and so may go past @size_bytes. That is safe because a record never reaches
 * the end of its block, and an event never reaches the end of its packet's memory.
 */
ALWAYS_INLINE uint8_t *scalars_copy(uint8_t *out, const uint8_t *in, uint32_t size_bytes)
{
	for (uint32_t done = 0; done < size_bytes; done += sizeof(uint64_t)) {
		memcpy(out + done, in + done, sizeof(uint64_t));
		/*
		 * Keep the compiler from turning the loop into a call, which costs more than
		 * copying a few words.
		 */
		__asm__("" : "+r"(done));
	}
	return out + size_bytes;
}

static uint8_t *part_encode(uint8_t *out, const struct step *step, const uint8_t *in,
			    uint32_t size_bytes)
{
	switch (step->kind) {
	case STEP_STRING:
		/*
		 * The string may have been shortened while the probe copied it, so look for a NUL
		 * in our copy.
		 */
		*(uint8_t *)mempcpy(out, in, size_bytes) = '\0';
		return out + strlen((char *)out) + 1;
	case STEP_ARRAY:
		if (!size_bytes)
			return (uint8_t *)memset(out, 0, step->size_bytes) + step->size_bytes;
		return size_bytes == step->size_bytes ? mempcpy(out, in, size_bytes) : NULL;
	case STEP_VERBATIM:
		return mempcpy(out, in, size_bytes);
	case STEP_SEQUENCE:
		if (size_bytes % step->size_bytes)
			return NULL;
		return mempcpy(PUT(out, uint32_t, size_bytes / step->size_bytes), in, size_bytes);
	default:
		return out;
	}
}

/* Returns the end of the output, or NULL if the record does not agree with its class. */
ALWAYS_INLINE uint8_t *fields_encode(uint8_t *out, const struct event_class *class,
				     const uint8_t *record, uint32_t size_bytes)
{
	const struct step *step = class->steps, *end = step + class->nr_steps;
	const uint8_t *scalars = record + sizeof(struct weft_record);
	uint32_t used = class->fixed_bytes;

	if (unlikely(used > size_bytes))
		return NULL;
	for (; step < end; step++) {
		uint32_t part_bytes;

		if (likely(step->kind == STEP_COPY)) {
			out = scalars_copy(out, scalars + step->offset, step->size_bytes);
			continue;
		}
		if (step->kind == STEP_STACK) {
			const uint64_t *stack = (const void *)(scalars + step->offset);
			uint64_t count = READ_ONCE(*stack);

			if (count > (size_bytes - used) / sizeof(*stack))
				return NULL;
			part_bytes = (uint32_t)(count * sizeof(*stack));
			out = mempcpy(PUT(out, uint32_t, count), stack + 1, part_bytes);
			scalars += part_bytes;
			used += part_bytes;
			continue;
		}
		if (used == size_bytes)
			return NULL;
		part_bytes = READ_ONCE(*(const uint32_t *)(const void *)(record + used));
		used += sizeof(part_bytes);
		if (part_bytes > size_bytes - used)
			return NULL;
		out = part_encode(out, step, record + used, part_bytes);
		if (!out)
			return NULL;
		used += ALIGN_UP(part_bytes, WEFT_PART_ALIGN);
	}
	return likely(size_bytes - used < WEFT_RECORD_ALIGN) ? out : NULL;
}

struct progress {
	uint8_t *out;
	const uint8_t *out_limit;
	uint64_t last_ns;
	uint64_t nr_events;
	bool closed; /* the next record is another CPU's, or might not fit */
	/* By id, modulo the size. Storing a byte for each event is cheaper than setting a bit. */
	bool has_id[8 * CTF_ID_SET_BYTES];
};

/*
 * The fast path. Encodes records while they are flat and nothing about them is unusual, and returns
 * where it stopped. It makes no call, so that its state stays in registers. A flat event is shorter
 * than its record, so limiting the input keeps the output within the packet.
 */
static NOINLINE const uint8_t *flat_encode(const struct encoding *encoding, struct progress *at,
					   const uint8_t *in, const uint8_t *end)
{
	const struct clock_cursor clock = encoding->clock;
	uint64_t last_ns = at->last_ns, nr_events = at->nr_events;
	const struct event_class *class = NULL;
	uint32_t class_id = 0;
	uint8_t *out = at->out;

	end = in + MIN(end - in, MAX(at->out_limit - out, 0));
	for (; end - in > (ptrdiff_t)sizeof(struct weft_record); nr_events++) {
		const struct weft_record *record = (const void *)in;
		uint32_t id = READ_ONCE(record->id_cpu) & WEFT_RECORD_ID_MASK;
		uint32_t size_bytes = READ_ONCE(record->size_bytes), flat_bytes, ctf_id;
		uint64_t ticks = READ_ONCE(record->ticks), ns;

		if (id != class_id || !class) {
			class = event_class_find(encoding->classes, id);
			class_id = id;
			if (unlikely(!class || !class->flat_bytes))
				break;
		}
		if (unlikely(size_bytes != class->fixed_bytes || size_bytes > (size_t)(end - in) ||
			     !clock_covers(&clock, ticks)))
			break;
		ns = clock_interpolate(&clock, ticks);
		if (unlikely(ns < last_ns))
			break;
		flat_bytes = class->flat_bytes;
		ctf_id = class->ctf_id;
		at->has_id[ctf_id % ARRAY_SIZE(at->has_id)] = true;
		out = scalars_copy(header_encode(out, ctf_id, ns, ns - last_ns),
				   in + sizeof(*record), flat_bytes);
		last_ns = ns;
		in += size_bytes;
	}
	at->out = out;
	at->last_ns = last_ns;
	at->nr_events = nr_events;
	return in;
}

/* Encodes records from @in on. Returns where it stopped, or NULL at an end mark or at damage. */
ALWAYS_INLINE const uint8_t *records_encode(struct encoding *encoding, struct packet *packet,
					    struct progress *at, const uint8_t *in,
					    const uint8_t *end, bool spare)
{
	record_test_fn *passes = load_acquire(&encoding->classes->passes);

	while (in < end) {
		const struct weft_record *record = (const void *)in;
		uint32_t size_bytes = READ_ONCE(record->size_bytes),
			 id_cpu = READ_ONCE(record->id_cpu);
		const struct event_class *class;
		uint8_t *out;
		uint64_t ns;

		if (unlikely(size_bytes < sizeof(*record) || size_bytes > (size_t)(end - in) ||
			     size_bytes % WEFT_RECORD_ALIGN)) {
			encoding->nr_damaged += size_bytes != 0;
			return NULL;
		}
		if (unlikely(at->out + size_bytes > at->out_limit) && at->nr_events) {
			at->closed = true;
			break;
		}
		if (spare && id_cpu >> WEFT_RECORD_ID_BITS != packet->cpu) {
			at->closed = at->nr_events;
			if (at->closed)
				break;
			packet->cpu = id_cpu >> WEFT_RECORD_ID_BITS;
		}
		in += size_bytes;

		if (unlikely(passes) &&
		    !passes(encoding->classes->source, record, size_bytes, packet->cpu)) {
			encoding->nr_filtered++;
			continue;
		}
		class = event_class_get(encoding->classes, id_cpu & WEFT_RECORD_ID_MASK);
		if (unlikely(!class || class->array_bytes > encoding->most_array_bytes)) {
			++*(class ? &encoding->nr_too_large : &encoding->nr_damaged);
			continue;
		}
		ns = clock_convert(&encoding->clock, READ_ONCE(record->ticks));
		ns = ns > at->last_ns ? ns : at->last_ns;
		if (unlikely(!at->nr_events))
			packet->begin_ns = at->last_ns = ns;
		out = header_encode(at->out, class->ctf_id, ns, ns - at->last_ns);
		out = fields_encode(out, class, (const uint8_t *)record, size_bytes);
		if (unlikely(!out)) {
			encoding->nr_damaged++;
			continue;
		}
		/* An event is longer than its record if it has NULL arrays. */
		if (unlikely(out > at->out_limit) && at->nr_events) {
			at->closed = true;
			return in - size_bytes;
		}
		at->out = out;
		at->last_ns = ns;
		at->nr_events++;
		at->has_id[class->ctf_id % ARRAY_SIZE(at->has_id)] = true;
		if (class->flat_bytes && !spare && !passes && encoding->clock.span_ticks)
			in = flat_encode(encoding, at, in, end);
	}
	return in;
}

void encode_packet(struct encoding *encoding, struct packet *packet)
{
	struct progress at = {
		.out = packet->bytes + sizeof(struct ctf_packet),
		.out_limit = packet->bytes + encoding->packet_bytes,
		.last_ns = encoding->last_ns,
	};

	while (encoding->pos != encoding->head_pos && !at.closed) {
		uint32_t to_head = encoding->head_pos - encoding->pos;
		uint32_t to_next =
			encoding->block_bytes - (encoding->pos & (encoding->block_bytes - 1));
		uint32_t skip = to_head < to_next ? to_head : to_next;
		uint32_t usable = to_head < to_next ? to_head : to_next - WEFT_RECORD_ALIGN;
		const uint8_t *in = encoding->ring + (encoding->pos & (encoding->ring_bytes - 1));
		const uint8_t *stop =
			encoding->spare ?
				records_encode(encoding, packet, &at, in, in + usable, true) :
				records_encode(encoding, packet, &at, in, in + usable, false);

		encoding->pos += stop && stop < in + usable ? (uint32_t)(stop - in) : skip;
	}
	packet->size_bytes = (size_t)(at.out - packet->bytes);
	packet->nr_events = at.nr_events;
	packet->end_ns = encoding->last_ns = at.last_ns;
	packet->ring_pos = encoding->pos;
	memset(packet->event_ids, 0, sizeof(packet->event_ids));
	for (uint32_t id = 0; id < ARRAY_SIZE(at.has_id); id++) {
		if (at.has_id[id])
			id_set_add(packet->event_ids, id);
	}
}
