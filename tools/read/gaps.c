// SPDX-License-Identifier: MIT
#include "tools/read/gaps.h"

#include <fcntl.h>
#include <string.h>

#include "daemon/base/recording-files.h"
#include "tools/decode/clock-map.h"

/* A gap is looked for among this many before it, which is more than a few sessions can have. */
#define MAX_COMPARED 1024

struct collection {
	GArray *losses;
	const struct reader_hooks *hooks;
};

static const char *text_member(struct field_ref payload, const char *name)
{
	const char *text = field_text(field_member(payload, name));

	return g_intern_string(text ? text : "");
}

/* The limits keep differences of times from overflowing. */
static int64_t time_member(struct field_ref payload, const char *name)
{
	int64_t ns = field_integer(field_member(payload, name), 0);

	return CLAMP(ns, LEAST_TIME_NS, MOST_TIME_NS);
}

/* Snapshots are dated one by one, so their copies of one gap may differ by a date that was set. */
static bool gap_merge(struct trace_loss *a, const struct trace_loss *b)
{
	if (!a->cause || a->cause != b->cause || a->subject != b->subject ||
	    a->kernel != b->kernel || a->host != b->host || a->boot_id != b->boot_id)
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

static bool event_take(struct event_run *run, int64_t until_ns, void *data)
{
	GArray *losses = ((struct collection *)data)->losses;
	const struct event_mark *mark = run->next++;
	const struct event_layout *layout = run->layouts[mark->id];
	struct field_ref context = { layout->context, run->bytes + mark->offset };
	struct field_ref payload = { layout->payload, field_end(context) };
	int64_t end_ns = time_member(payload, "end_ns");
	int64_t shift_ns =
		clock_redating_ns(clock_map_of(layout->trace), layout->trace->epoch_offset_ns);
	struct trace_loss added = {
		.kernel = !strcmp(text_member(payload, "domain"), "kernel"),
		.host = layout->trace->host,
		.boot_id = layout->trace->boot_id,
		.count = (uint64_t)field_integer(field_member(payload, "count"), 0),
		.has_times = true,
		.begin_ns = time_add(time_member(payload, "begin_ns"), shift_ns, 0),
		.end_ns = end_ns ? time_add(end_ns, shift_ns, 0) : LOSS_OPEN,
		.stream = text_member(payload, "channel"),
	};

	if (field_member(payload, "cause").type) {
		added.cause = text_member(payload, "cause");
		added.subject = text_member(payload, "subject");
		added.detail = text_member(payload, "detail");
	} else if (!added.kernel) {
		added.uid = field_integer(field_member(payload, "uid"), -1);
		added.has_uid = (uint32_t)added.uid != UINT32_MAX;
	}
	for (guint i = losses->len; i && losses->len - i < MAX_COMPARED; i--) {
		if (gap_merge(&g_array_index(losses, struct trace_loss, i - 1), &added))
			return true;
	}
	g_array_append_val(losses, added);
	return true;
}

/* The stream's count of losses only repeats what its events say. But damage may hide a gap. */
static bool loss_take(const struct trace_loss *loss, void *data)
{
	struct trace_loss added = *loss;

	if (!loss->cause)
		return true;
	added.stream = "";
	added.subject = g_intern_string(loss->subject);
	added.detail = g_intern_string(loss->detail);
	g_array_append_val(((struct collection *)data)->losses, added);
	return true;
}

static void stream_take(const struct stream_facts *stream, enum stream_stage stage, void *data)
{
}

static void damage_take(const char *message, void *data)
{
	const struct reader_hooks *hooks = ((struct collection *)data)->hooks;

	hooks->damage(message, hooks->data);
}

int stored_losses_read(GArray *losses, const char *root, const GPtrArray *folders,
		       const struct reader_hooks *hooks, struct error *error)
{
	const struct reader_hooks own = { event_take, loss_take, stream_take, damage_take,
					  &(struct collection){ losses, hooks } };
	struct reader *reader = reader_open(root, folders, &own, false, error);
	int err = reader ? reader_run(reader, INT64_MIN) : -1;

	reader_close(reader);
	return err;
}

bool recording_is_unfinished(const char *folder, int64_t *started_ns, bool *is_live)
{
	AUTO_FREE char *path = format_text("%s/" UNFINISHED_MARK, folder);
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	struct flock lock = { .l_type = F_RDLCK };
	struct stat st;

	/* A daemon removes the mark before it lets go of its lock. */
	if (fd < 0 || fcntl(fd, F_OFD_GETLK, &lock))
		return false;
	*is_live = lock.l_type != F_UNLCK;
	if (*is_live || fstat(fd, &st) || !st.st_nlink)
		return false;
	*started_ns = (int64_t)CLAMP(st.st_mtim.tv_sec, 0, UINT32_MAX) * (int64_t)NS_PER_S +
		      st.st_mtim.tv_nsec;
	return true;
}

void stored_losses_add_unfinished(GArray *losses, const char *folder, int64_t started_ns,
				  int64_t end_ns)
{
	for (int kernel = 0; kernel <= 1; kernel++) {
		AUTO_FREE char *trace = format_text("%s/%s", folder, kernel ? "kernel" : "ust");
		struct trace_loss added = {
			.kernel = kernel,
			.has_times = true,
			/* The mark of a copy may be later than the events. */
			.begin_ns = end_ns == INT64_MIN ? started_ns : MIN(started_ns, end_ns),
			.end_ns = LOSS_OPEN,
			.stream = "",
			.cause = "unfinished",
			.subject = kernel ? "the kernel" : "all programs",
			.detail =
				"The trace was being recorded when its daemon was killed, the power failed, or it was copied. It lacks its last events.",
		};

		if (!access(trace, F_OK))
			g_array_append_val(losses, added);
	}
}

void stored_losses_add_unobserved(GArray *losses, int64_t from_ns)
{
	struct trace_loss added = {
		.has_times = true,
		.begin_ns = from_ns,
		.end_ns = LOSS_OPEN,
		.stream = "",
		.cause = "unfinished",
		.subject = "calls and stacks",
		.detail =
			"The trace was being recorded when \"weft record\" was killed, the power failed, or it was copied. It lacks its last events.",
	};

	g_array_append_val(losses, added);
}

static int latest_first(const void *left, const void *right)
{
	const struct trace_loss *a = left, *b = right;

	if (a->begin_ns != b->begin_ns)
		return a->begin_ns > b->begin_ns ? -1 : 1;
	return g_strcmp0(b->subject, a->subject);
}

void stored_losses_sort(GArray *losses)
{
	g_array_sort(losses, latest_first);
}
