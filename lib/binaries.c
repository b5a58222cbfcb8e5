// SPDX-License-Identifier: MIT
#include "binaries.h"

#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "lib/shared/describe.h"
#include "lib/shared/dump.h"
#include "elf-file.h"
#include "identity.h"
#include "loaded.h"
#include "register.h"

#define BATCH_BYTES (16 * 1024UL)

/* It tells readers whether a loss has hidden an unload. The daemon never fires it. */
DESCRIBE(unloads, "lttng_ust_lib:weft_unloads", (u64, count), (u8, lost_start));
#define EVENT_UNLOADS WEFT_NR_DUMP_EVENTS

/* An item is never freed, and a binary that comes back takes its old one. */
struct item {
	struct item *next;
	bool loaded;
	bool is_pic;
	uint8_t build_id_bytes;
	uintptr_t address;
	size_t size_bytes;
	unsigned long seen_at; /* the latest renewal that found it still there, or 0 */
	/* These two are for a binary with no build id. */
	uint64_t stamp; /* of its file, as it was listed */
	struct weft_fingerprint fingerprint; /* zeroes until it is first dumped */
	size_t link_bytes; /* 0 until it is first dumped */
	char link[WEFT_DEBUG_LINK_BYTES];
	uint8_t build_id[WEFT_MAX_BUILD_ID_BYTES];
	char path[];
};

/* Changed by whoever holds the bit in the unforked page; probes only follow @first. */
static struct {
	struct item *first, *last;
	uint8_t *room;
	size_t room_bytes;
	/* The loader's counts at the latest renewal. The first is one more, since musl's starts at
	 * 0. */
	unsigned long long nr_adds, nr_subs;
	unsigned long nr_renewals;
	bool is_apart; /* dlmopen() has loaded this copy of libweft */
	bool has_plugins; /* the list has changed, or something is listed after the loader */
	bool has_news; /* the list has changed since it was last repeated */
	unsigned long nr_unloads; /* since this process dumped it */
	uint32_t lost_slots; /* handed on by the threads that renewed the list */
	uint32_t startless_slots; /* they dropped the dump's start, and have had no count since */
	struct weft_event events[EVENT_UNLOADS + 1];
} list;

/*
 * The slots that have dropped an event of this thread since its last count of unloads. If threads
 * shared this, one with a full ring would have another fire a count for each count that it fires.
 */
static __thread uint32_t lost_slots WEFT_TLS_MODEL;

/* One look at the loader's list. */
struct renewal {
	bool adding;
	bool may_be_reused; /* binaries have both gone and come, perhaps at one address */
};

static bool is_enabled(enum weft_dump_event event)
{
	return READ_ONCE(*list.events[event].enabled);
}

static COLD void fire(enum weft_dump_event event, void *scalars, struct weft_part *parts, void *arg)
{
	if (is_enabled(event))
		list.events[event].emit(&list.events[event], scalars, parts, NULL);
	if (event == WEFT_DUMP_START)
		WRITE_ONCE(list.startless_slots, lost_slots);
}

/* Differs for another file at that path, and is 0 for none. */
static COLD NOINLINE uint64_t file_stamp(const char *path)
{
	struct stat st;

	if (!path || stat(path, &st))
		return 0;
	return st.st_ino + ((uint64_t)(st.st_mtim.tv_sec + st.st_mtim.tv_nsec) << 32);
}

static COLD void item_fire(enum weft_dump_event event, const struct item *item)
{
	struct weft_binary binary = {
		.address = item->address,
		.size_bytes = item->size_bytes,
		.path = item->path,
		.is_pic = item->is_pic,
		.build_id = item->build_id,
		.build_id_bytes = item->build_id_bytes,
		.debug_link = item->link,
		.debug_link_bytes = READ_ONCE(item->link_bytes),
		.fingerprint = item->fingerprint,
	};

	weft_dump_binary(event, &binary, fire, NULL);
}

static COLD void item_dump(enum weft_dump_event event, struct item *item)
{
	if (!is_enabled(event) && !is_enabled(event + 1) && !is_enabled(event + 2))
		return;
	/* By the time that a child dumps, the path may lead elsewhere, as after chroot(). */
	if (item->build_id_bytes || item->stamp == file_stamp(item->path))
		WRITE_ONCE(item->link_bytes,
			   weft_elf_examine(item->path, item->link,
					    item->build_id_bytes || item->fingerprint.loaded ?
						    NULL :
						    &item->fingerprint));
	item_fire(event, item);
}

/* A repeat reads no file, since it comes at any time, and a seccomp filter may forbid that. */
static COLD NOINLINE void items_dump(bool is_repeat)
{
	for (struct item *item = load_acquire(&list.first); item;
	     item = load_acquire(&item->next)) {
		if (!load_acquire(&item->loaded))
			continue;
		if (!is_repeat)
			item_dump(WEFT_DUMP_BINARY, item);
		else if (item->build_id_bytes || item->fingerprint.loaded)
			item_fire(WEFT_DUMP_BINARY, item);
	}
}

void weft_binaries_dump_once(void)
{
	char procname[WEFT_PROCNAME_BYTES];

	if (!load_acquire(&list.first) || exchange(&weft_process.unforked->dumped, 1))
		return;
	WRITE_ONCE(list.nr_unloads, 0);
	lost_slots = 0;
	if (!weft_identity_is_fresh() && is_enabled(WEFT_DUMP_PROCNAME))
		weft_identity_refresh();
	memcpy(procname, weft_thread.procname, sizeof(procname));
	/* A start has readers forget the map, of which a copy that is apart lists only a part. */
	if (!list.is_apart)
		weft_dump_start(procname, fire, NULL);
	items_dump(false);
	fire(WEFT_DUMP_END, NULL, NULL, NULL);
}

/* Returns false if there is nothing to tell, or if a renewal may have fired only some unloads. */
static COLD NOINLINE bool unloads_tell(void)
{
	const struct weft_unforked *unforked = weft_process.unforked;
	bool lost_start = READ_ONCE(list.startless_slots);

	if (!(lost_start || load_acquire(&list.has_plugins)) || !is_enabled(EVENT_UNLOADS) ||
	    !READ_ONCE(unforked->dumped) || load_acquire(&unforked->listing))
		return false;
	fire(EVENT_UNLOADS, (uint64_t[]){ READ_ONCE(list.nr_unloads), lost_start }, NULL, NULL);
	return true;
}

/* Another program's events may have filled the buffers, and readers cannot tell whose were lost. */
static COLD __attribute__((destructor)) void program_end(void)
{
	int saved_errno = errno;

	unloads_tell();
	errno = saved_errno;
}

/* Readers ignore the repeated list from the next unload on, since that may have overtaken it. */
static COLD NOINLINE void slot_recover(uint32_t bit)
{
	lost_slots &= ~bit;
	__atomic_fetch_and(&list.lost_slots, ~bit, __ATOMIC_RELAXED);
	if (!unloads_tell() || lost_slots & bit)
		return;
	if (__atomic_fetch_and(&list.startless_slots, ~bit, __ATOMIC_RELAXED) & bit ||
	    READ_ONCE(list.has_news)) {
		WRITE_ONCE(list.has_news, false);
		items_dump(true);
	}
}

void weft_binaries_note_write(unsigned int slot, bool was_recorded)
{
	uint32_t bit = 1U << slot;

	if (!was_recorded)
		lost_slots |= bit;
	else if ((lost_slots | READ_ONCE(list.lost_slots)) & bit &&
		 !READ_ONCE(weft_process.unforked->listing))
		slot_recover(bit);
}

static struct item *item_add(const char *path)
{
	size_t size_bytes = ALIGN_UP(sizeof(struct item) + strlen(path) + 1, 8);
	struct item *item;

	if (size_bytes > list.room_bytes) {
		void *batch = mmap(NULL, BATCH_BYTES, PROT_READ | PROT_WRITE,
				   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

		if (batch == MAP_FAILED)
			return NULL;
		list.room = batch;
		list.room_bytes = BATCH_BYTES;
	}
	item = (void *)list.room;
	list.room += size_bytes;
	list.room_bytes -= size_bytes;
	memcpy(item->path, path, strlen(path) + 1);
	/* Pairs with the acquires in weft_binaries_dump_once(). */
	store_release(list.last ? &list.last->next : &list.first, item);
	return list.last = item;
}

static struct item *item_find_loaded(const struct weft_binary *binary)
{
	struct item *item = list.first;

	while (item && !(item->loaded && item->address == binary->address &&
			 item->size_bytes == binary->size_bytes &&
			 item->build_id_bytes == binary->build_id_bytes &&
			 (!item->build_id_bytes ||
			  !memcmp(item->build_id, binary->build_id, item->build_id_bytes))))
		item = item->next;
	return item;
}

static void item_load(const struct dl_phdr_info *info, const struct weft_binary *binary,
		      const char *path)
{
	struct item *item = list.first;

	while (path && item && (item->loaded || strcmp(item->path, path) != 0))
		item = item->next;
	if (!path || (!item && !(item = item_add(path))))
		return;
	item->address = (uintptr_t)binary->address;
	item->size_bytes = (size_t)binary->size_bytes;
	item->seen_at = 0;
	item->link_bytes = 0;
	item->fingerprint = (struct weft_fingerprint){ 0 };
	item->is_pic = info->dlpi_addr;
	item->build_id_bytes = (uint8_t)binary->build_id_bytes;
	if (binary->build_id_bytes)
		memcpy(item->build_id, binary->build_id, binary->build_id_bytes);
	else
		item->stamp = file_stamp(path);
	store_release(&item->loaded, true);
}

/* Marks those that are still there, or adds the others. */
static COLD int binary_visit(struct dl_phdr_info *info, size_t info_bytes, void *arg)
{
	const struct renewal *renewal = arg;
	struct weft_loaded loaded = { 0 };
	char buffer[PATH_MAX];
	struct item *item;

	weft_loaded_measure(info, &loaded);
	item = item_find_loaded(&loaded.binary);
	if (renewal->adding) {
		if (!item && loaded.binary.address != getauxval(AT_SYSINFO_EHDR))
			item_load(info, &loaded.binary, weft_loaded_path(&loaded, buffer));
	} else if (item && (item->build_id_bytes || !renewal->may_be_reused || !*loaded.name ||
			    (item->stamp &&
			     item->stamp == file_stamp(weft_loaded_path(&loaded, buffer))))) {
		item->seen_at = list.nr_renewals;
	}
	return 0;
}

static COLD void list_renew(const struct dl_phdr_info *info)
{
	static const struct weft_desc *const no_enums[] = { NULL };
	struct renewal renewal = {
		.may_be_reused =
			info->dlpi_adds + 1 != list.nr_adds && info->dlpi_subs != list.nr_subs,
	};
	bool first = !list.first;

#ifdef __GLIBC__
	list.is_apart = *info->dlpi_name;
#endif
	for (int i = 0; first && i <= EVENT_UNLOADS; i++)
		weft_event_register(&list.events[i],
				    i == EVENT_UNLOADS ? &unloads.head : weft_dump_descs[i],
				    no_enums);
	weft_binaries_dump_once();

	list.nr_renewals++;
	/* Those that went come first, since a new one may be at the same address. */
	dl_iterate_phdr(binary_visit, &renewal);
	for (struct item *item = list.first; item; item = item->next) {
		if (item->loaded && item->seen_at != list.nr_renewals) {
			WRITE_ONCE(item->loaded, false);
			WRITE_ONCE(list.nr_unloads, list.nr_unloads + 1);
			fire(WEFT_DUMP_UNLOAD, &(uint64_t){ item->address }, NULL, NULL);
		}
	}
	renewal.adding = true;
	dl_iterate_phdr(binary_visit, &renewal);
	for (struct item *item = list.first; item; item = item->next) {
		if (item->loaded && !item->seen_at && READ_ONCE(weft_process.unforked->dumped))
			item_dump(WEFT_DUMP_LOAD, item);
	}
	weft_binaries_dump_once();
	/* A plugin may have brought libweft. A copy that is apart sees only a part of the unloads.
	 */
	if (!list.is_apart && list.last != list.first &&
	    (!first || list.last->address != getauxval(AT_BASE)))
		store_release(&list.has_plugins, true);
	WRITE_ONCE(list.has_news, !first);
	/* This thread may fire nothing more. */
	__atomic_fetch_or(&list.lost_slots, lost_slots, __ATOMIC_RELAXED);
	/* Last, so that a child which another thread forks meanwhile does it all again. */
	WRITE_ONCE(list.nr_adds, info->dlpi_adds + 1);
	WRITE_ONCE(list.nr_subs, info->dlpi_subs);
}

static int program_note(struct dl_phdr_info *info, size_t info_bytes, void *copy)
{
	memcpy(copy, info, offsetof(struct dl_phdr_info, dlpi_tls_modid));
	return 1;
}

/*
 * Files are read and events fired outside dl_iterate_phdr(), whose lock would stay held in a child
 * that another thread forks. In a constructor, glibc's other lock keeps the loader's list still,
 * and fork() releases that one. musl never reuses an address.
 */
COLD void weft_binaries_update(void)
{
	uint32_t *busy = &weft_process.unforked->listing;
	struct dl_phdr_info info;

	/* Whoever was busy looks again, on behalf of the threads that it turned away. */
	while (dl_iterate_phdr(program_note, &info) &&
	       (info.dlpi_adds + 1 != READ_ONCE(list.nr_adds) ||
		info.dlpi_subs != READ_ONCE(list.nr_subs)) &&
	       !exchange(busy, 1)) {
		list_renew(&info);
		exchange(busy, 0);
	}
}
