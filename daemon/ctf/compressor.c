// SPDX-License-Identifier: MIT
#include "daemon/ctf/compressor.h"

#include <fnmatch.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "daemon/base/output.h"
#include "daemon/ctf/packet-file.h"

/* On a busy CPU, programs and drain threads get nine times as much time as the compressor. */
#define NICENESS 10

struct compressor {
	const struct rights *rights;
	struct notes *notes;
	struct frame_writer *writer; /* for the thread that has a segment in hand */
	pthread_t thread;
	bool has_thread;

	pthread_mutex_t lock; /* guards what follows, and is not held during compression */
	pthread_cond_t changed;
	struct cds_list_head folders;
	struct cds_list_head queue;
	struct cds_list_head aside; /* these are older than any queued segment of their targets */
	struct segment *in_hand; /* it is in neither list */
	unsigned int nr_helpers; /* threads that are waiting to take the next segment */
	uint64_t nr_added;
	uint64_t nr_tried;
	uint64_t waiting_bytes; /* it is also read atomically */
	int err; /* the latest failure */
	bool is_held;
	bool is_ending;
};

static struct compressor *lock_take(struct compressor *compressor)
{
	pthread_mutex_lock(&compressor->lock);
	return compressor;
}

static void lock_leave(struct compressor *const *compressor)
{
	pthread_mutex_unlock(&(*compressor)->lock);
}

/* Holds the lock until the end of the enclosing block. */
#define LOCKED(compressor)                                                       \
	struct compressor *locked __attribute__((cleanup(lock_leave), unused)) = \
		lock_take(compressor)

/* Takes over @fd. */
static struct segment_folder *folder_get(struct compressor *compressor, int fd,
					 const struct stat *st)
{
	struct segment_folder *folder;

	cds_list_for_each_entry(folder, &compressor->folders, link) {
		if (folder->device == st->st_dev && folder->inode == st->st_ino) {
			close(fd);
			folder->nr_users++;
			return folder;
		}
	}
	folder = NEW(struct segment_folder);
	*folder = (struct segment_folder){
		.nr_users = 1, .fd = fd, .device = st->st_dev, .inode = st->st_ino
	};
	cds_list_add(&folder->link, &compressor->folders);
	return folder;
}

struct segment *compressor_new_segment(struct compressor *compressor, int parent_fd,
				       const char *folder, const char *name,
				       const struct trace *trace)
{
	int fd = path_find(parent_fd, folder);
	struct segment *segment;
	struct stat st;

	if (fd < 0 || fstat(fd, &st)) {
		errno = fd < 0 ? -fd : errno;
		close_at(&fd);
		return NULL;
	}
	segment = NEW(struct segment);
	CDS_INIT_LIST_HEAD(&segment->link);
	segment->target = format_text("%s" CTF_COMPRESSED_SUFFIX, name);
	LOCKED(compressor);
	segment->folder = folder_get(compressor, fd, &st);
	if (trace)
		WRITE_ONCE(segment->folder->trace, trace);
	return segment;
}

/* The lock is held. */
static void segment_free(struct compressor *compressor, struct segment *segment)
{
	struct segment_folder *folder = segment->folder;

	if (!--folder->nr_users) {
		cds_list_del(&folder->link);
		close(folder->fd);
		free(folder);
	}
	if (segment->serial)
		add_relaxed(&compressor->waiting_bytes, -segment->size_bytes);
	cds_list_del(&segment->link);
	free(segment->target);
	free(segment->name);
	free(segment);
}

void compressor_free_segment(struct compressor *compressor, struct segment *segment)
{
	LOCKED(compressor);
	segment_free(compressor, segment);
}

static void segments_free(struct compressor *compressor, struct cds_list_head *list)
{
	struct segment *segment, *next;

	cds_list_for_each_entry_safe(segment, next, list, link)
		segment_free(compressor, segment);
}

static bool has_target_of(const struct segment *segment, const struct segment *like)
{
	return segment && segment->folder == like->folder && !strcmp(segment->target, like->target);
}

/* Moves the segments with the target of @like from one list to the end of another. */
static void segments_move(struct cds_list_head *from, const struct segment *like,
			  struct cds_list_head *to)
{
	struct segment *segment, *next;

	cds_list_for_each_entry_safe(segment, next, from, link) {
		if (!has_target_of(segment, like))
			continue;
		cds_list_del(&segment->link);
		cds_list_add_tail(&segment->link, to);
	}
}

static void aside_requeue(struct compressor *compressor)
{
	cds_list_splice(&compressor->aside, &compressor->queue);
	CDS_INIT_LIST_HEAD(&compressor->aside);
	pthread_cond_broadcast(&compressor->changed);
}

static void failure_handle(struct compressor *compressor, struct segment *failed, int err)
{
	struct segment *segment;
	CDS_LIST_HEAD(stuck);

	compressor->err = err;
	if (compressor->notes)
		note(compressor->notes,
		     "compressing failed: %s. Those packets stay plain until a later try, or \"weft recover\", succeeds.",
		     packet_file_strerror(-err));
	cds_list_add(&failed->link, &stuck);
	segments_move(&compressor->queue, failed, &stuck);
	/* A stop may now call them written. */
	cds_list_for_each_entry(segment, &stuck, link)
		segment->may_be_synced = true;
	if (failed->folder->is_archived)
		segments_free(compressor, &stuck);
	else
		cds_list_splice(&stuck, &compressor->aside);
}

/* Compresses the first segment. The caller holds the lock, which this lets go of meanwhile. */
static void first_compress(struct compressor *compressor)
{
	struct segment *segment = cds_list_first_entry(&compressor->queue, struct segment, link);
	int err;

	cds_list_del_init(&segment->link);
	compressor->in_hand = segment;
	pthread_mutex_unlock(&compressor->lock);
	err = segment_compress(segment, compressor->writer);
	pthread_mutex_lock(&compressor->lock);

	/* We may have made the target again since it was removed. */
	if (segment->is_dropped)
		packet_file_remove(segment->folder->fd, segment->target);
	if (err && !segment->is_dropped)
		failure_handle(compressor, segment, err);
	else
		segment_free(compressor, segment);
	compressor->in_hand = NULL;
	compressor->nr_tried++;
	pthread_cond_broadcast(&compressor->changed);
}

static bool has_work(struct compressor *compressor)
{
	return !compressor->is_held && (compressor->in_hand || !cds_list_empty(&compressor->queue));
}

static void in_hand_await(struct compressor *compressor)
{
	for (uint64_t nr_tried = compressor->nr_tried; nr_tried == compressor->nr_tried;)
		pthread_cond_wait(&compressor->changed, &compressor->lock);
}

/* There is work. The caller's priority is higher than our thread's, so it goes before that. */
static void work_share(struct compressor *compressor)
{
	if (!compressor->in_hand) {
		first_compress(compressor);
		return;
	}
	compressor->nr_helpers++;
	in_hand_await(compressor);
	compressor->nr_helpers--;
	pthread_cond_broadcast(&compressor->changed);
}

static void *thread_run(void *arg)
{
	struct compressor *compressor = arg;

	/* Linux keeps this for each thread. */
	setpriority(PRIO_PROCESS, 0, getpriority(PRIO_PROCESS, 0) + NICENESS);
	WITH_RIGHTS(compressor->rights);
	LOCKED(compressor);
	while (!compressor->is_ending) {
		if (has_work(compressor) && !compressor->in_hand && !compressor->nr_helpers)
			first_compress(compressor);
		else
			pthread_cond_wait(&compressor->changed, &compressor->lock);
	}
	return NULL;
}

struct compressor *compressor_create(const struct rights *rights, struct notes *notes)
{
	struct compressor *compressor = NEW(struct compressor);

	compressor->rights = rights;
	compressor->notes = notes;
	compressor->writer = frame_writer_create();
	pthread_mutex_init(&compressor->lock, NULL);
	pthread_cond_init(&compressor->changed, NULL);
	CDS_INIT_LIST_HEAD(&compressor->folders);
	CDS_INIT_LIST_HEAD(&compressor->queue);
	CDS_INIT_LIST_HEAD(&compressor->aside);
	/* If no thread is to be had, those who wait do all the work. */
	compressor->has_thread =
		rights && !pthread_create(&compressor->thread, NULL, thread_run, compressor);
	if (compressor->has_thread)
		pthread_setname_np(compressor->thread, "weftd-compress");
	return compressor;
}

void compressor_destroy(struct compressor *compressor)
{
	pthread_mutex_lock(&compressor->lock);
	compressor->is_ending = true;
	pthread_cond_broadcast(&compressor->changed);
	pthread_mutex_unlock(&compressor->lock);
	if (compressor->has_thread)
		pthread_join(compressor->thread, NULL);
	segments_free(compressor, &compressor->aside);
	segments_free(compressor, &compressor->queue);
	frame_writer_destroy(compressor->writer);
	free(compressor);
}

void compressor_add(struct compressor *compressor, struct segment *segment)
{
	LOCKED(compressor);
	segment->serial = ++compressor->nr_added;
	add_relaxed(&compressor->waiting_bytes, segment->size_bytes);
	cds_list_add_tail(&segment->link, &compressor->queue);
	aside_requeue(compressor);
}

/* Of two segments of one target, the one with the shorter name has the lower number. */
static int oldest_first(const void *a, const void *b)
{
	const char *left = *(const char *const *)a, *right = *(const char *const *)b;
	int difference = (int)strlen(left) - (int)strlen(right);

	return difference ? difference : strcmp(left, right);
}

static bool segment_adopt(struct compressor *compressor, int folder_fd, const char *name)
{
	const char *infix = strrchr(name, '.');
	AUTO_FREE char *stem = must(strndup(name, (size_t)(infix - name)));
	AUTO_CLOSE int fd = path_open(folder_fd, name, O_RDONLY);
	AUTO_FREE char *index = format_text("index/%s.idx", name);
	struct ctf_packet first;
	struct segment *segment;

	if (*name == '.' || fnmatch(CTF_SEGMENT_INFIX "[0-9]*", infix, 0) ||
	    !fnmatch(CTF_SEGMENT_INFIX "*[!0-9]*", infix, 0))
		return false;
	/* One that starts with damage must hold back the later ones, so its index vouches for it.
	 */
	if (fd < 0 || (!packet_header_read(fd, 0, &first) && !path_exists(folder_fd, index)))
		return false;
	/* If the user has decompressed the target, its index is in use, and the trace is plain. */
	if (path_exists(folder_fd, stem))
		return false;
	segment = compressor_new_segment(compressor, folder_fd, ".", stem, NULL);
	if (!segment)
		return false;
	segment->name = must(strdup(name));
	segment->size_bytes = (uint64_t)lseek(fd, 0, SEEK_END);
	segment->first_sequence = strtoull(infix + strlen(CTF_SEGMENT_INFIX), NULL, 10);
	segment->may_be_synced = true;
	compressor_add(compressor, segment);
	return true;
}

unsigned int compressor_adopt(struct compressor *compressor, int folder_fd)
{
	AUTO_JSON *found = path_glob(folder_fd, "*" CTF_SEGMENT_INFIX "*");
	size_t count = json_array_size(found);
	AUTO_FREE const char **names = must(calloc(count + 1, sizeof(*names)));
	unsigned int nr_adopted = 0;

	for (size_t i = 0; i < count; i++)
		names[i] = json_string_value(json_array_get(found, i));
	qsort(names, count, sizeof(*names), oldest_first);
	for (size_t i = 0; i < count; i++)
		nr_adopted += segment_adopt(compressor, folder_fd, names[i]);
	return nr_adopted;
}

void compressor_hold(struct compressor *compressor, bool held)
{
	LOCKED(compressor);
	compressor->is_held = held;
	pthread_cond_broadcast(&compressor->changed);
}

static void target_add(json_t *targets, const struct segment *segment, const struct segment *like)
{
	if (segment && segment->folder == like->folder)
		json_object_set_new_nocheck(targets, segment->target, json_true());
}

json_t *compressor_targets(struct compressor *compressor, const struct segment *like)
{
	LOCKED(compressor);
	json_t *targets = json_object();
	struct segment *segment;

	aside_requeue(compressor);
	target_add(targets, compressor->in_hand, like);
	cds_list_for_each_entry(segment, &compressor->queue, link)
		target_add(targets, segment, like);
	return targets;
}

void compressor_visit(struct compressor *compressor, const struct segment *like,
		      void (*visit)(struct segment *segment, void *arg), void *arg)
{
	LOCKED(compressor);
	struct segment *segment;

	aside_requeue(compressor);
	cds_list_for_each_entry(segment, &compressor->queue, link) {
		if (has_target_of(segment, like))
			visit(segment, arg);
	}
}

static void segment_drop(struct segment *segment)
{
	WRITE_ONCE(segment->is_dropped, true);
	if (segment->name)
		packet_file_remove(segment->folder->fd, segment->name);
}

/* The oldest packets go first, so a kill in between leaves no hole. */
void compressor_drop(struct compressor *compressor, const struct segment *like, bool waits)
{
	LOCKED(compressor);
	bool is_in_hand = has_target_of(compressor->in_hand, like);
	struct segment *segment;
	CDS_LIST_HEAD(dropped);

	if (is_in_hand)
		WRITE_ONCE(compressor->in_hand->is_dropped, true);
	packet_file_remove(like->folder->fd, like->target);
	if (is_in_hand)
		segment_drop(compressor->in_hand);
	segments_move(&compressor->aside, like, &dropped);
	segments_move(&compressor->queue, like, &dropped);
	cds_list_for_each_entry(segment, &dropped, link)
		segment_drop(segment);
	segments_free(compressor, &dropped);
	if (is_in_hand && waits)
		in_hand_await(compressor);
}

void compressor_archive(struct compressor *compressor)
{
	LOCKED(compressor);
	struct segment_folder *folder;

	cds_list_for_each_entry(folder, &compressor->folders, link)
		folder->is_archived = true;
}

bool compressor_advance(struct compressor *compressor)
{
	LOCKED(compressor);

	if (!has_work(compressor))
		return false;
	work_share(compressor);
	return true;
}

static bool has_work_up_to(struct compressor *compressor, uint64_t serial)
{
	const struct segment *segment = compressor->in_hand;

	if (segment && segment->serial <= serial)
		return true;
	cds_list_for_each_entry(segment, &compressor->queue, link) {
		if (segment->serial <= serial)
			return true;
	}
	return false;
}

int compressor_await(struct compressor *compressor)
{
	LOCKED(compressor);
	uint64_t serial = compressor->nr_added;

	aside_requeue(compressor);
	while (has_work(compressor) && has_work_up_to(compressor, serial))
		work_share(compressor);
	return cds_list_empty(&compressor->aside) ? 0 : compressor->err;
}

uint64_t compressor_waiting_bytes(const struct compressor *compressor)
{
	return READ_ONCE(compressor->waiting_bytes);
}
