// SPDX-License-Identifier: MIT
#include "tools/read/gaps.h"

#include <fcntl.h>
#include <string.h>

#include "daemon/base/recording-files.h"
/* A gap is looked for among this many before it, which is more than a few sessions can have. */
#define MAX_COMPARED 1024

static const char *text_member(const bt_field *payload, const char *name)
{
	const char *text = field_text(trace_member(payload, name));

	return g_intern_string(text ? text : "");
}

static int64_t number_member(const bt_field *payload, const char *name)
{
	int64_t number = 0;

	trace_integer(trace_member(payload, name), &number);
	return number;
}

/* Snapshots are dated one by one, so their copies of one gap may differ by a date that was set. */
static bool gap_merge(struct stored_loss *known, const struct stored_loss *added)
{
	struct trace_loss *a = &known->loss;
	const struct trace_loss *b = &added->loss;

	if (!a->cause || a->cause != b->cause || a->subject != b->subject ||
	    known->kernel != added->kernel)
		return false;
	/* One copy was stored while the gap was still open. */
	if (a->begin_ns == b->begin_ns && MAX(a->end_ns, b->end_ns) == LOSS_OPEN)
		a->end_ns = MIN(a->end_ns, b->end_ns);
	else if (a->begin_ns == b->begin_ns || a->end_ns == b->end_ns)
		a->end_ns = MAX(a->end_ns, b->end_ns);
	else
		return false;
	a->begin_ns = MIN(a->begin_ns, b->begin_ns);
	return true;
}

void stored_losses_add(GArray *losses, const bt_event *event)
{
	const bt_field *payload = bt_event_borrow_payload_field_const(event);
	int64_t end_ns = number_member(payload, "end_ns");
	struct stored_loss added = {
		.loss = { .count = (uint64_t)number_member(payload, "count"),
			  .has_times = true,
			  .begin_ns = number_member(payload, "begin_ns"),
			  .end_ns = end_ns ? end_ns : LOSS_OPEN,
			  .stream = text_member(payload, "channel") },
		.kernel = !strcmp(text_member(payload, "domain"), "kernel"),
	};

	if (trace_member(payload, "cause")) {
		added.loss.cause = text_member(payload, "cause");
		added.loss.subject = text_member(payload, "subject");
		added.loss.detail = text_member(payload, "detail");
	} else if (!added.kernel) {
		added.loss.has_uid = trace_integer(trace_member(payload, "uid"), &added.loss.uid) &&
				     (uint32_t)added.loss.uid != UINT32_MAX;
	}
	for (guint i = losses->len; i && losses->len - i < MAX_COMPARED; i--) {
		if (gap_merge(&g_array_index(losses, struct stored_loss, i - 1), &added))
			return;
	}
	g_array_append_val(losses, added);
}

void stored_losses_add_unfinished(GArray *losses, const char *folder)
{
	AUTO_FREE char *path = format_text("%s/" UNFINISHED_MARK, folder);
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	struct flock lock = { .l_type = F_RDLCK };
	int64_t begin_ns, end_ns;
	struct stat st;

	/* A daemon removes the mark before it lets go of its lock. */
	if (fd < 0 || fcntl(fd, F_OFD_GETLK, &lock) || lock.l_type != F_UNLCK || fstat(fd, &st) ||
	    !st.st_nlink)
		return;
	/* The mark dates from the session's start. That of a copy may be later than the events. */
	begin_ns = (int64_t)MIN(MAX(st.st_mtim.tv_sec, 0), UINT32_MAX) * (int64_t)NS_PER_S +
		   st.st_mtim.tv_nsec;
	end_ns = trace_end_ns(folder);
	if (end_ns != INT64_MIN)
		begin_ns = MIN(begin_ns, end_ns);
	for (int kernel = 0; kernel <= 1; kernel++) {
		AUTO_FREE char *trace = format_text("%s/%s", folder, kernel ? "kernel" : "ust");
		struct stored_loss added = {
			.loss = { .has_times = true,
				  .begin_ns = begin_ns,
				  .end_ns = LOSS_OPEN,
				  .stream = "",
				  .cause = "unfinished",
				  .subject = kernel ? "the kernel" : "all programs",
				  .detail =
					  "The trace was being recorded when its daemon was killed, the power failed, or it was copied. It lacks its last events." },
			.kernel = kernel,
		};

		if (!access(trace, F_OK))
			g_array_append_val(losses, added);
	}
}

static int latest_first(const void *left, const void *right)
{
	const struct stored_loss *a = left, *b = right;

	if (a->loss.begin_ns != b->loss.begin_ns)
		return a->loss.begin_ns > b->loss.begin_ns ? -1 : 1;
	return g_strcmp0(b->loss.subject, a->loss.subject);
}

void stored_losses_sort(GArray *losses)
{
	g_array_sort(losses, latest_first);
}
