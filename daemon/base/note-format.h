/* SPDX-License-Identifier: MIT */
/*
 * The notes that the daemon stores in the persistent region (uapi/region.h), and that "weft
 * recover" reads in a later boot, on any machine. This is a stored format: a later release may add
 * topics and members, and a reader passes over those that it does not know. Any note may be
 * missing.
 *
 * Times are by CLOCK_MONOTONIC. Texts in JSON are as wire_text() makes them.
 */
#ifndef WEFTD_BASE_NOTE_FORMAT_H
#define WEFTD_BASE_NOTE_FORMAT_H

#include <uapi/ring.h>

enum note_topic {
	/*
	 * With no seed. A JSON object, which is stored before a channel in it takes events:
	 *
	 *   name, created (seconds since 1970), boot_id
	 *   long_bytes  of the kernel
	 *   since_ns    when the first start, or the latest clear, had taken effect; or 0
	 *   paused_ns   only if the session is stopped: it recorded everything until this time
	 *   gaps        as gaps_save() gives them. Its "began_ns" is the session's beginning, and
	 *               its "stopped_ns" is -1 while the session records
	 *   channels    [{ name, retain, contexts, buffers }]
	 *     contexts  [[field name, enum weft_context_group]], in the trace's order. A group from
	 *               WEFT_CONTEXT_COUNTERS on is a counter; known_contexts has the others
	 *     buffers   [{ seed, starts }]. The seed is signed here
	 *       starts  [[records, losses]] for each ring: the writers' counts at the latest clear,
	 *               with the channel's own losses in the first ring. A count of records wraps,
	 *               so it holds only if the ring has a record from before "since_ns". Retained
	 *               events outlast a clear
	 */
	NOTE_SESSION = 1,

	/*
	 * With no seed. The file of lives (lives-format.h). Its "until" is the time of the note,
	 * which is stored again some seconds after threads have come or gone. It may be cut short.
	 */
	NOTE_LIVES,

	/*
	 * With the seed of a kernel channel. A JSON object of the events that were ever selected,
	 * which is stored before they can occur. Its keys are the records' ids, in decimal.
	 *
	 * An event of kernel/fixed.h is a string for fixed_event_parse(). A system call's exit has
	 * the string of its entry, and only the entry is listed. A call that has no name is not.
	 *
	 * Any other is [name, [name, type, shape, size_bytes, flags, length]...], by struct field.
	 *
	 * A persistent channel has no kernel filters.
	 */
	NOTE_KERNEL_EVENTS,

	/*
	 * With the seed of a kernel channel. The records of the latest state dump, side by side.
	 * They have nanoseconds for ticks, and the channel's contexts, whose seal means nothing.
	 */
	NOTE_KERNEL_STATE,

	/*
	 * With the seed of a channel of retained events. Those events, each as a struct
	 * retained_entry and the rest of its record, in no order. The channel's catalog describes
	 * them. The note has a record before the ring's tail passes it, so the events are those of
	 * the note, and those of the rings that the note lacks.
	 */
	NOTE_RETAINED,
};

/*
 * The rest of the record follows an entry. The record's ticks are nanoseconds, and its id includes
 * its CPU. A record that the daemon has made has a ring past the last, and its seal means nothing.
 */
struct retained_entry {
	__u32 ring;
	__u32 number; /* of the ring's records before this one: one less than its seal's */
	struct weft_record record;
};

#endif
