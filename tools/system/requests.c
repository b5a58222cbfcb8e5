// SPDX-License-Identifier: MIT
/*
 * Follows block requests from the queue, through the device, to the thread that their end wakes.
 * The kernel's events know a request only by its disk and its sectors. Where two requests have the
 * same, nothing tells them apart, and they get no time.
 */
#include <inttypes.h>

#include <uapi/repack.h>

#include "tools/cli/text.h"
#include "tools/system/parts.h"

#define SECTOR_BYTES 512
#define MINOR_BITS 20

/* Requests whose ends are missing would pile up, so past this many all are forgotten. */
#define MAX_PENDING 65536
#define MAX_DISKS 10000

/* Past this many different causes for one disk, the others give no size. */
#define MAX_SIZED_CAUSES 256

/*
 * Where no event marks the end of the handler that ended a request, its wake-up must follow within
 * this time, and this much more for each sector.
 */
#define MAX_WAKE_DELAY_NS 200000
#define MAX_WAKE_DELAY_PER_SECTOR_NS 500

enum kind {
	KIND_READ,
	KIND_WRITE,
	KIND_DISCARD,
	KIND_FLUSH,
	KIND_OTHER,
	NR_KINDS
};

static const char *const kind_names[NR_KINDS] = { "read", "write", "discard", "flush", "request" };

struct disk {
	uint32_t number;
	const char *name;
	GHashTable *causes; /* their words, by size and kind */
	struct tally tallies[NR_KINDS];
	uint64_t sizes_bytes[NR_KINDS], nr_untimed[NR_KINDS];
};

struct request {
	struct disk *disk;
	enum kind kind;
	uint64_t sector, nr_sectors; /* of the part that has yet to end */
	uint64_t first_sector, size_bytes, serial;
	int64_t begin_ns, issued_ns, device_ns, duration_ns, error;
	unsigned int nr_twins; /* other requests that are pending with the same sector */
	unsigned int nr_requeues;
	bool was_inserted, is_unsure;
	const struct thread *issuer, *woken;
};

struct requests {
	GHashTable *disks;
	GSequence *queued; /* in the order of request_compare() */
	GHashTable *issued;
	uint64_t nr_queued, nr_ended;
	GArray *slowest; /* the slowest first */
};

static int request_compare(const void *first, const void *second, void *unused)
{
	const struct request *a = first, *b = second;

	if (a->disk != b->disk)
		return a->disk->number < b->disk->number ? -1 : 1;
	if (a->kind != b->kind)
		return a->kind < b->kind ? -1 : 1;
	return (a->sector > b->sector) - (a->sector < b->sector);
}

static gboolean requests_match(const void *first, const void *second)
{
	return !request_compare(first, second, NULL);
}

static guint request_hash(const void *item)
{
	const struct request *request = item;

	return (guint)((request->sector + request->disk->number) * 0x9e3779b97f4a7c15ULL >> 32);
}

/* Returns NULL if there are too many. */
static struct disk *disk_get(struct system *system, uint32_t number)
{
	struct requests *all = system->requests;
	struct disk *disk;
	char name[32];

	if (!all) {
		all = system->requests = g_new0(struct requests, 1);
		all->disks = g_hash_table_new(NULL, NULL);
		all->queued = g_sequence_new(g_free);
		all->issued = g_hash_table_new_full(request_hash, requests_match, g_free, NULL);
		all->slowest = g_array_new(false, false, sizeof(struct request));
	}
	disk = g_hash_table_lookup(all->disks, GUINT_TO_POINTER(number));
	if (disk || g_hash_table_size(all->disks) == MAX_DISKS)
		return disk;
	snprintf(name, sizeof(name), "%u:%u", number >> MINOR_BITS,
		 number & ((1U << MINOR_BITS) - 1));
	disk = g_new0(struct disk, 1);
	disk->number = number;
	disk->name = g_intern_string(name);
	disk->causes = g_hash_table_new(NULL, NULL);
	g_hash_table_insert(all->disks, GUINT_TO_POINTER(number), disk);
	return disk;
}

void requests_take_disk(struct system *system, const struct event *event)
{
	struct disk *disk = disk_get(system, (uint32_t)event_integer(event, 0));

	if (!disk || !*event_text(event, 1))
		return;
	disk->name = g_intern_string(event_text(event, 1));
	g_hash_table_remove_all(disk->causes);
}

void requests_forget(struct system *system)
{
	struct requests *all = system->requests;

	if (!all)
		return;
	g_sequence_remove_range(g_sequence_get_begin_iter(all->queued),
				g_sequence_get_end_iter(all->queued));
	all->nr_queued = 0;
	g_hash_table_remove_all(all->issued);
}

static enum kind kind_of(int64_t flags)
{
	return flags & WEFT_RWBS_FLUSH	 ? KIND_FLUSH :
	       flags & WEFT_RWBS_DISCARD ? KIND_DISCARD :
	       flags & WEFT_RWBS_WRITE	 ? KIND_WRITE :
	       flags & WEFT_RWBS_READ	 ? KIND_READ :
					   KIND_OTHER;
}

static struct request *request_copy(const struct request *request)
{
	return memcpy(g_new(struct request, 1), request, sizeof(*request));
}

/* Takes over @request. */
static void queued_add(struct requests *all, struct request *request)
{
	GSequenceIter *place = g_sequence_lookup(all->queued, request, request_compare, NULL);
	struct request *known = place ? g_sequence_get(place) : NULL;

	if (!known) {
		g_sequence_insert_sorted(all->queued, request, request_compare, NULL);
		all->nr_queued++;
		return;
	}
	/* The kernel may tell again of the insertion of a request that it has requeued. */
	if (!known->nr_requeues || request->nr_requeues) {
		known->nr_twins++;
		known->is_unsure = true;
	}
	g_free(request);
}

/* Takes over @request. */
static void issued_add(struct requests *all, struct request *request)
{
	struct request *known = g_hash_table_lookup(all->issued, request);

	if (!known) {
		g_hash_table_add(all->issued, request);
		return;
	}
	known->nr_twins++;
	known->is_unsure = true;
	g_free(request);
}

/* Returns a request that the caller then owns, or NULL. */
static struct request *issued_take(struct requests *all, const struct request *told)
{
	struct request *request = g_hash_table_lookup(all->issued, told);

	if (request && request->nr_twins) {
		request->nr_twins--;
		request = request_copy(request);
		request->nr_twins = 0;
	} else if (request) {
		g_hash_table_steal(all->issued, request);
	}
	return request;
}

/* Returns where the first queued request is that does not precede @request. */
static GSequenceIter *queued_seek(struct requests *all, struct request *request)
{
	GSequenceIter *place = g_sequence_search(all->queued, request, request_compare, NULL);

	return !g_sequence_iter_is_begin(place) &&
			       requests_match(g_sequence_get(g_sequence_iter_prev(place)),
					      request) ?
		       g_sequence_iter_prev(place) :
		       place;
}

/*
 * In its queue a request may grow at either end, and swallow others. So one that is issued stands
 * for all the queued ones within its sectors, and is as old as the oldest. If those overlap, they
 * were not merged, and the time in the queue is not known.
 */
static void queued_absorb(struct requests *all, struct request *request)
{
	GSequenceIter *place = queued_seek(all, request), *next;
	struct request oldest = *request;
	uint64_t reached = 0;
	bool is_sure = true;

	for (; !g_sequence_iter_is_end(place); place = next) {
		struct request *part = g_sequence_get(place);
		uint64_t offset = part->sector - request->sector;

		next = g_sequence_iter_next(place);
		if (part->disk != request->disk || part->kind != request->kind ||
		    offset >= MAX(request->nr_sectors, 1))
			break;
		if (offset + part->nr_sectors > request->nr_sectors && !part->is_unsure)
			continue;
		is_sure &= !part->is_unsure && offset >= reached;
		reached = offset + part->nr_sectors;
		if (part->begin_ns <= oldest.begin_ns)
			oldest = *part;
		if (part->nr_twins) {
			part->nr_twins--;
		} else {
			g_sequence_remove(place);
			all->nr_queued--;
		}
	}
	request->issuer = is_sure ? oldest.issuer : NULL;
	if (!is_sure)
		return;
	request->begin_ns = oldest.begin_ns;
	request->was_inserted = oldest.was_inserted;
	request->device_ns = oldest.device_ns;
	request->nr_requeues = oldest.nr_requeues;
	/* It may have been requeued after a part of it had ended. */
	if (oldest.nr_requeues && oldest.nr_sectors == request->nr_sectors) {
		request->first_sector = oldest.first_sector;
		request->size_bytes = oldest.size_bytes;
	}
}

static void requeue_take(struct requests *all, const struct request *told)
{
	struct request *request = issued_take(all, told);

	if (!request)
		return;
	request->device_ns += told->begin_ns - request->issued_ns;
	request->nr_requeues++;
	queued_add(all, request);
}

static void request_count(struct requests *all, struct request *request, int64_t now_ns)
{
	struct disk *disk = request->disk;
	guint rank = all->slowest->len;

	request->serial = ++all->nr_ended;
	request->device_ns += now_ns - request->issued_ns;
	request->duration_ns = now_ns - request->begin_ns;
	tally_add(&disk->tallies[request->kind], request->begin_ns, request->duration_ns);
	disk->sizes_bytes[request->kind] += request->size_bytes;
	while (rank && g_array_index(all->slowest, struct request, rank - 1).duration_ns <
			       request->duration_ns)
		rank--;
	if (rank == MAX_RANKED)
		return;
	g_array_insert_val(all->slowest, rank, *request);
	g_array_set_size(all->slowest, MIN(all->slowest->len, MAX_RANKED));
}

static void completion_take(struct system *system, const struct event *event,
			    const struct request *told)
{
	struct core *core = core_get(system, event->cpu);
	struct requests *all = system->requests;
	struct request *request = issued_take(all, told);
	bool is_sure = request && !request->is_unsure;
	struct request unseen = *told;

	core->completion = (struct completion){
		.disk = told->disk,
		.kind = told->kind,
		.issuer = is_sure ? request->issuer : NULL,
		.size_bytes = is_sure ? request->size_bytes : 0,
		.at_ns = event->time_ns,
		.level = event_context_integer(event, CONTEXT_INTERRUPT, -1),
		.depth = core->depth,
	};
	/* Tracking has hidden its issue, if an untracked thread ran the queue. */
	if (!request && all->nr_queued)
		queued_absorb(all, &unseen);
	if (is_sure && !request->error)
		request->error = event_integer(event, REQUEST_ERROR);
	if (is_sure && told->nr_sectors < request->nr_sectors) {
		request->sector += told->nr_sectors;
		request->nr_sectors -= told->nr_sectors;
		issued_add(all, request);
		return;
	}
	if (is_sure) {
		request_count(all, request, event->time_ns);
		core->completion.serial = request->serial;
	} else {
		told->disk->nr_untimed[told->kind]++;
	}
	g_free(request);
}

/* An interrupt issues requests for others, and a flush is for all who have asked for one. */
static bool is_issuer(struct system *system, const struct event *event, const struct thread *thread,
		      enum kind kind)
{
	return thread && thread->tid > 0 && kind != KIND_FLUSH &&
	       !core_get(system, event->cpu)->depth &&
	       !event_context_integer(event, CONTEXT_INTERRUPT, 0);
}

void requests_take(struct system *system, const struct event *event, const struct thread *thread)
{
	struct request told = {
		.disk = disk_get(system, (uint32_t)event_integer(event, REQUEST_DISK)),
		.kind = kind_of(event_integer(event, REQUEST_FLAGS)),
		.nr_sectors = (uint32_t)event_integer(event, REQUEST_NR_SECTORS),
		.begin_ns = event->time_ns,
		.issued_ns = event->time_ns,
	};
	struct requests *all = system->requests;

	/*
	 * A command to a device has no sectors. Neither has the second end of a write that needed a
	 * flush, which follows the end of its data or of that flush, and leaves that as the latest.
	 */
	if (!told.disk || (!told.nr_sectors && told.kind != KIND_FLUSH)) {
		if (told.kind != KIND_WRITE)
			core_get(system, event->cpu)->completion.disk = NULL;
		return;
	}
	/* The events of one flush give it different sectors. */
	if (told.kind != KIND_FLUSH)
		told.first_sector = told.sector = (uint64_t)event_integer(event, REQUEST_SECTOR);
	told.size_bytes = told.nr_sectors * SECTOR_BYTES;
	told.issuer = is_issuer(system, event, thread, told.kind) ? thread : NULL;
	if (all->nr_queued + g_hash_table_size(all->issued) >= MAX_PENDING)
		requests_forget(system);
	switch (event->type->meaning) {
	case MEANING_REQUEST_INSERT:
		told.was_inserted = true;
		queued_add(all, request_copy(&told));
		break;
	case MEANING_REQUEST_ISSUE:
		if (all->nr_queued)
			queued_absorb(all, &told);
		issued_add(all, request_copy(&told));
		break;
	case MEANING_REQUEST_REQUEUE:
		requeue_take(all, &told);
		break;
	default:
		completion_take(system, event, &told);
	}
}

static const char *completion_words(const struct completion *done)
{
	struct disk *disk = done->disk;
	uint64_t size_bytes = done->size_bytes <= INT32_MAX ? done->size_bytes : 0;
	const char *detail;

	/* A size is a multiple of SECTOR_BYTES, which leaves room for the kind. */
	detail = g_hash_table_lookup(disk->causes, GUINT_TO_POINTER(size_bytes + done->kind));
	if (detail)
		return detail;
	if (g_hash_table_size(disk->causes) >= MAX_SIZED_CAUSES)
		size_bytes = 0;
	detail = cause_define(
		g_strdup_printf("a %s%s%s on %s", kind_names[done->kind], size_bytes ? " of " : "",
				size_bytes ? SIZE_TEXT(size_bytes) : "", disk->name),
		json_pack("{s{so ss so*}}", "request", "device", wire_text(disk->name), "kind",
			  kind_names[done->kind], "bytes",
			  size_bytes ? json_integer((json_int_t)size_bytes) : NULL));
	g_hash_table_insert(disk->causes, GUINT_TO_POINTER(size_bytes + done->kind),
			    (void *)detail);
	return detail;
}

/*
 * The kernel tells of a request's end, and then wakes its waiters from the same handler. A handler
 * with other work may go on to wake anyone, so there only the issuer counts. Waits for a disk are
 * uninterruptible, except in the calls for asynchronous I/O.
 */
static bool completion_wakes(const struct core *core, const struct event *event,
			     const struct sleeper *sleeper)
{
	const struct completion *done = &core->completion;
	bool is_own = done->issuer == sleeper->thread;

	if (done->depth != core->depth ||
	    done->level != event_context_integer(event, CONTEXT_INTERRUPT, -1))
		return false;
	if (!sleeper->is_uninterruptible &&
	    !(is_own && sleeper->call && g_str_has_prefix(sleeper->call, "io_")))
		return false;
	if (core->depth && core->frames[core->depth - 1].has_one_job)
		return true;
	return is_own && event->time_ns - done->at_ns <=
				 MAX_WAKE_DELAY_NS + (int64_t)(done->size_bytes / SECTOR_BYTES) *
							     MAX_WAKE_DELAY_PER_SECTOR_NS;
}

const char *requests_find_waker(struct system *system, const struct event *event,
				const struct sleeper *sleeper)
{
	const struct core *core = system->cores[event->cpu];
	GArray *slowest;

	if (likely(!core || !core->completion.disk) || !completion_wakes(core, event, sleeper))
		return NULL;
	slowest = system->requests->slowest;
	for (guint i = 0; i < slowest->len; i++) {
		struct request *request = &g_array_index(slowest, struct request, i);

		if (request->serial == core->completion.serial &&
		    (!request->woken || request->issuer == sleeper->thread))
			request->woken = sleeper->thread;
	}
	return completion_words(&core->completion);
}

static json_t *request_describe(const struct system *system, const struct request *request)
{
	bool has_sectors = request->kind != KIND_FLUSH;

	return json_pack(
		"{so ss so? so? sI sI so? sI si sI so so}", "device",
		row_name(system, request->disk->name), "kind", kind_names[request->kind], "sector",
		has_sectors ? json_integer((json_int_t)request->first_sector) : NULL, "bytes",
		has_sectors ? json_integer((json_int_t)request->size_bytes) : NULL, "at_ns",
		moment_of(system, request->begin_ns), "duration_ns",
		(json_int_t)request->duration_ns, "queued_ns",
		request->was_inserted || request->nr_requeues ?
			json_integer(request->duration_ns - request->device_ns) :
			NULL,
		"device_ns", (json_int_t)request->device_ns, "requeues", (int)request->nr_requeues,
		"errno", (json_int_t)(0 - (uint64_t)request->error), "issuer",
		system->hooks.describe(request->issuer), "woke",
		system->hooks.describe(request->woken));
}

void requests_report(struct system *system, json_t *report)
{
	const struct requests *all = system->requests;
	g_autoptr(GList) disks = all ? g_hash_table_get_values(all->disks) : NULL;

	for (const GList *item = disks; item; item = item->next) {
		const struct disk *disk = item->data;

		for (enum kind kind = 0; kind < NR_KINDS; kind++) {
			json_t *row;

			if (!disk->tallies[kind].count && !disk->nr_untimed[kind])
				continue;
			row = json_pack("{so ss sI sI}", "device", row_name(system, disk->name),
					"kind", kind_names[kind], "bytes",
					(json_int_t)disk->sizes_bytes[kind], "untimed",
					(json_int_t)disk->nr_untimed[kind]);
			row_add(report, "disks", tally_describe(system, &disk->tallies[kind], row));
		}
	}
	for (guint i = 0; all && i < all->slowest->len; i++)
		row_add(report, "requests",
			request_describe(system, &g_array_index(all->slowest, struct request, i)));
}
