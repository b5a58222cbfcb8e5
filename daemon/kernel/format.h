/* SPDX-License-Identifier: MIT */
/* What tracefs says of one event's records, as a description and as a plan for repacking them. */
#ifndef WEFTD_KERNEL_FORMAT_H
#define WEFTD_KERNEL_FORMAT_H

#include <urcu/list.h>

#include <uapi/device.h>

#include "daemon/event/description.h"
#include "daemon/base/util.h"

/* Where tracefs lacks this event, Weft makes it from perf's count of page faults. */
#define FAULT_ORIGIN "exceptions:page_fault_user"

struct kernel_format {
	char *origin; /* "system:event" */
	struct description *description;
	struct weft_tap_request tap;
	uint64_t inode; /* of its folder in tracefs */

	/* These belong to the buffer that has the format. */
	struct cds_list_head link;
	uint32_t id; /* of its records */
	bool gone; /* tracefs now has no such event, or another one of that name */
	bool wanted; /* by the selection that is being made */
	bool is_of_hardware; /* it tells of a disk or of a CPU's speed, which all processes share */
	bool enabled;
	bool doubted; /* the kernel may have disabled the event since it was enabled */
	bool starts; /* the latest selection wanted it, and found it not enabled */
	bool was_enabled; /* at any time */
	bool is_watched; /* the module wants it reviewed again */
	uint64_t vouched_ns; /* when the module last said that nothing hides it */
};

/*
 * @name is the event's name in the trace. It waits. Returns NULL if tracefs does not give the
 * event.
 */
struct kernel_format *kernel_format_load(const char *origin, const char *name);
void kernel_format_free(struct kernel_format *format);

/* Whether tracefs still has this very event, and not one that took its name and id. It waits. */
bool kernel_format_is_current(const struct kernel_format *format);

/*
 * Returns the offset of a scalar in the kernel's own record, or 0 if there is no such field. @name
 * is the field's name in the description.
 */
unsigned int kernel_format_offset(const struct kernel_format *format, const char *name);

#endif
