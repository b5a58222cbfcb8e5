/* SPDX-License-Identifier: MIT */
/* What the two sources of kernel events share: the module, and an instance of tracefs. */
#ifndef WEFTD_KERNEL_SOURCE_H
#define WEFTD_KERNEL_SOURCE_H

#include "daemon/base/control-lock.h"
#include "daemon/drain/drain.h"
#include "daemon/kernel/buffer.h"
#include "daemon/kernel/fixed.h"
#include "daemon/kernel/format.h"

struct kernel_buffer;

struct kernel_source {
	struct buffer_ops ops; /* the source is found through the buffer's pointer to these */
	/* These two are called without the control lock. */
	/*
	 * Starts to record @selection and the wanted formats, and marks those formats as enabled.
	 */
	int (*select)(struct kernel_buffer *kernel, const struct weft_event_selection *selection,
		      struct error *error);
	/* Narrows recording to @pids. During the call, the buffer's own tracker has the old ids. */
	int (*track)(struct kernel_buffer *kernel, const struct tracker *pids, struct error *error);
	/* As WEFT_IOC_FOLLOW. Only the module has it. */
	void (*follow)(struct kernel_buffer *kernel, struct weft_follow_request *request);
};

/* Each source's own structure starts with this. */
struct kernel_buffer {
	struct buffer buffer;
	uint64_t direct_events; /* a mask of the events that need no format from tracefs */
	uint32_t context_mask;
	bool in_module;
	bool made_in_lockdown;
	bool recording;
	bool resumes; /* until the first selection: a killed daemon had the channel */
	struct tracker pids;
	bool has_kept_pids; /* the kernel still tracks the processes that the last daemon did */
	struct gates *gates;
	json_t *noted; /* NOTE_KERNEL_EVENTS if the channel is persistent, or else NULL */

	bool is_watched; /* the source wants to be reviewed and synced from time to time */
	uint64_t checked_ns; /* when that was last done */
	uint64_t modules_mark; /* of the kernel modules when the rules were last matched */
	uint64_t modules_same_ns; /* when that mark was last found unchanged */
	uint64_t unattended_ns; /* until the first selection: when the last daemon died; or 0 */

	/* Held to add a format. Other threads hold it to read the list. */
	pthread_mutex_t formats_lock;
	struct cds_list_head formats;
	uint32_t nr_reissued; /* formats whose usual id was taken */
	struct description *described; /* the latest description of a fixed event */
};

static inline struct kernel_buffer *kernel_of(struct buffer *buffer)
{
	return caa_container_of(buffer, struct kernel_buffer, buffer);
}

/* Returns NULL if there is no module that this daemon can use. */
struct buffer *kernel_module_create(struct channel_config *config, const json_t *saved);
struct buffer *kernel_ftrace_create(struct channel_config *config, const json_t *saved,
				    struct error *error);

/* The sources call these, which are listed in the order of a buffer's life. */
void kernel_buffer_init(struct kernel_buffer *kernel, const struct kernel_source *source,
			struct channel_config *config);
void kernel_filters_add_contexts(struct channel_config *config);
void kernel_buffer_prepare(struct kernel_buffer *kernel, unsigned int nr_rings);
const struct description *kernel_buffer_describe(void *buffer, uint32_t id);
bool kernel_buffer_dump(struct buffer *buffer, struct ring *to, uint64_t ns); /* dump.c */
void kernel_buffer_shut(struct buffer *buffer);
void kernel_buffer_fini(struct kernel_buffer *kernel);

/* Returns the buffer's format of an event, which is loaded on first use, or NULL. It waits. */
struct kernel_format *kernel_buffer_format(struct kernel_buffer *kernel, const char *origin,
					   const char *name);

/*
 * Any thread may walk the formats with this, and wait meanwhile. The list only grows, and only at
 * its head.
 */
struct cds_list_head *kernel_formats_first(struct kernel_buffer *kernel);
#define for_each_kernel_format(format, kernel)                                                 \
	for (struct kernel_format *format =                                                    \
		     cds_list_entry(kernel_formats_first(kernel), struct kernel_format, link); \
	     &format->link != &(kernel)->formats;                                              \
	     format = cds_list_entry(format->link.next, struct kernel_format, link))

/* Opens a gap for an event that the kernel refused. The session goes on without that event. */
void kernel_format_note_refusal(struct kernel_buffer *kernel, const struct kernel_format *format,
				int cause);

/* Gives the drain threads the ring of a CPU that has come online. */
void kernel_ring_arrive(struct kernel_buffer *kernel, struct ring *ring, const void *data);

static inline bool selection_has_syscall(const struct weft_event_selection *selection, uint32_t id)
{
	uint32_t number = id % WEFT_MAX_SYSCALLS;

	return selection->syscalls[(id - WEFT_KERNEL_SYSCALLS) / WEFT_MAX_SYSCALLS][number / 64] >>
		       number % 64 &
	       1;
}

#endif
