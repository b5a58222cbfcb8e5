/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/*
 * Turns one of the kernel's own trace records into the fields of a ring record. The daemon makes
 * the plan from the event's format. The module follows it, and so does a daemon with no module.
 */
#ifndef WEFT_UAPI_REPACK_H
#define WEFT_UAPI_REPACK_H

#ifdef __KERNEL__
#include <linux/string.h>
#else
#include <string.h>
#endif

#include "ring.h"

#define WEFT_MAX_REPACK_STEPS 30

enum weft_repack_kind {
	/* Each of these adds a part. The first two read a length and a place, of 16 bits each. */
	WEFT_REPACK_DATA_LOC,
	WEFT_REPACK_REL_LOC, /* the place counts from the end of those 32 bits */
	WEFT_REPACK_REST, /* all that follows the offset */

	/* These change 32 bits among the scalars into what LTTng has there. */
	WEFT_REPACK_PRIORITY, /* less 100 */
	WEFT_REPACK_RWBS, /* a block request's letters become flags */
	WEFT_NR_REPACK_KINDS
};

struct weft_repack_step {
	__u16 kind;
	__u16 offset;
};

/* The scalars are the bytes from @start up to @end. Offsets are those of the kernel's record. */
struct weft_repack {
	__u16 start;
	__u16 end;
	__u32 nr_steps;
	struct weft_repack_step steps[WEFT_MAX_REPACK_STEPS];
};
WEFT_ASSERT_SIZE(struct weft_repack, 128);

#define WEFT_ROUND_UP(value, power) (((value) + (power)-1) & -(__u32)(power))

static inline int weft_repack_is_valid(const struct weft_repack *plan)
{
	__u32 i;

	if (plan->start > plan->end || plan->nr_steps > WEFT_MAX_REPACK_STEPS)
		return 0;
	for (i = 0; i < plan->nr_steps; i++) {
		const struct weft_repack_step *step = &plan->steps[i];

		if (step->kind >= WEFT_NR_REPACK_KINDS || step->offset < plan->start ||
		    step->offset + (step->kind == WEFT_REPACK_REST ? 0 : 4) > plan->end)
			return 0;
	}
	return 1;
}

/* Returns the size of a step's part, which is 0 if it is not within the record. */
static inline __u32 weft_repack_locate(const struct weft_repack_step *step, const char *raw,
				       __u32 raw_bytes, __u32 *place)
{
	__u32 word;

	*place = step->offset;
	if (step->kind == WEFT_REPACK_REST)
		return raw_bytes - *place;
	memcpy(&word, raw + step->offset, sizeof(word));
	*place = (word & 0xffff) + (step->kind == WEFT_REPACK_REL_LOC ? step->offset + 4 : 0);
	if (*place + (word >> 16) <= raw_bytes)
		return word >> 16;
	*place = 0;
	return 0;
}

/* Here and below, the plan is valid and @raw_bytes is at least its end. */
static inline __u32 weft_repack_bytes(const struct weft_repack *plan, const char *raw,
				      __u32 raw_bytes)
{
	__u32 i, place, total = WEFT_ROUND_UP(plan->end - plan->start, WEFT_RECORD_ALIGN);

	for (i = 0; i < plan->nr_steps; i++) {
		if (plan->steps[i].kind <= WEFT_REPACK_REST)
			total += WEFT_ROUND_UP(
				4 + weft_repack_locate(&plan->steps[i], raw, raw_bytes, &place),
				WEFT_PART_ALIGN);
	}
	return WEFT_ROUND_UP(total, WEFT_RECORD_ALIGN);
}

/* LTTng's flags for a block request. */
enum weft_rwbs_flag {
	WEFT_RWBS_WRITE = 1 << 0,
	WEFT_RWBS_DISCARD = 1 << 1,
	WEFT_RWBS_READ = 1 << 2,
	WEFT_RWBS_AHEAD = 1 << 3,
	WEFT_RWBS_SYNC = 1 << 5,
	WEFT_RWBS_META = 1 << 6,
	WEFT_RWBS_SECURE = 1 << 7,
	WEFT_RWBS_FLUSH = 1 << 8,
	WEFT_RWBS_FUA = 1 << 9,
	WEFT_RWBS_FLUSH_FIRST = 1 << 10,
};

/*
 * The kernel's letters are F for a flush first, then the operation, then a letter for each flag.
 * An operation may have several letters, which mean nothing alone: ZR resets a zone, and is no
 * read.
 */
static inline __u32 weft_rwbs_flags(const char *letters, __u32 most)
{
	/* The first that fits counts. */
	static const struct {
		char letters[4];
		__u16 flags;
	} operations[] = {
		{ "R", WEFT_RWBS_READ },
		{ "W", WEFT_RWBS_WRITE },
		{ "F", WEFT_RWBS_FLUSH },
		{ "DE", WEFT_RWBS_DISCARD | WEFT_RWBS_SECURE },
		{ "D", WEFT_RWBS_DISCARD },
		{ "ZA", WEFT_RWBS_WRITE },
		{ "ZRA", 0 },
		{ "ZF", 0 },
		{ "", 0 },
	};
	char text[16] = "", *at = text;
	__u32 i, flags = 0;

	memcpy(text, letters, most < sizeof(text) ? most : sizeof(text) - 1);
	if (text[0] == 'F' && text[1] && strchr("WDRFNZ", text[1])) {
		flags = WEFT_RWBS_FLUSH_FIRST;
		at++;
	}
	for (i = 0; strncmp(at, operations[i].letters, strlen(operations[i].letters)) != 0; i++)
		;
	flags |= operations[i].flags;
	for (at += strlen(operations[i].letters); *at; at++)
		flags |= *at == 'F' ? WEFT_RWBS_FUA :
			 *at == 'A' ? WEFT_RWBS_AHEAD :
			 *at == 'S' ? WEFT_RWBS_SYNC :
			 *at == 'M' ? WEFT_RWBS_META :
				      0;
	return flags;
}

/* Scalars are few, and for those a call of memcpy() costs more than the copy. */
static inline __attribute__((__always_inline__)) void
weft_repack_scalars(char *to, const char *from, unsigned long size_bytes)
{
	unsigned long done;

	if (size_bytes < 8) {
		memcpy(to, from, size_bytes);
		return;
	}
	for (done = 0; done < size_bytes - 8; done += 8)
		memcpy(to + done, from + done, 8);
	memcpy(to + size_bytes - 8, from + size_bytes - 8, 8);
}

static inline void weft_repack(char *to, const struct weft_repack *plan, const char *raw,
			       __u32 raw_bytes)
{
	char *part = to + WEFT_ROUND_UP(plan->end - plan->start, WEFT_RECORD_ALIGN);
	__u32 i, word, place;

	weft_repack_scalars(to, raw + plan->start, plan->end - plan->start);
	for (i = 0; i < plan->nr_steps; i++) {
		const struct weft_repack_step *step = &plan->steps[i];

		if (step->kind <= WEFT_REPACK_REST) {
			word = weft_repack_locate(step, raw, raw_bytes, &place);
			memcpy(part, &word, sizeof(word));
			memcpy(part + sizeof(word), raw + place, word);
			part += WEFT_ROUND_UP(4 + word, WEFT_PART_ALIGN);
			continue;
		}
		memcpy(&word, raw + step->offset, sizeof(word));
		word = step->kind == WEFT_REPACK_PRIORITY ?
			       word - 100 :
			       weft_rwbs_flags(raw + step->offset, plan->end - step->offset);
		memcpy(to + (step->offset - plan->start), &word, sizeof(word));
	}
}

#endif
