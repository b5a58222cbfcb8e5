// SPDX-License-Identifier: MIT
#include "binaries.h"

#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>

#include "lib/shared/dump.h"
#include "elf-file.h"
#include "identity.h"
#include "loaded.h"
#include "register.h"

#define BATCH_BYTES (16 * 1024UL)

/* An item is never freed, and a binary that comes back takes its old one. */
struct item {
	struct item *next;
	bool loaded;
	bool seen;
	bool is_pic;
	uint8_t build_id_bytes;
	uintptr_t address;
	size_t size_bytes;
	uint8_t build_id[WEFT_MAX_BUILD_ID_BYTES];
	char path[];
};

/* Changed by whoever holds the bit in the unforked page; probes only follow @first. */
static struct {
	struct item *first, *last;
	uint8_t *room;
	size_t room_bytes;
	unsigned long long nr_changes;
	struct weft_event events[WEFT_NR_DUMP_EVENTS];
} list;

static bool is_enabled(enum weft_dump_event event)
{
	return READ_ONCE(*list.events[event].enabled);
}

static void fire(enum weft_dump_event event, void *scalars, struct weft_part *parts, void *arg)
{
	if (is_enabled(event))
		list.events[event].emit(&list.events[event], scalars, parts, NULL);
}

static void item_dump(enum weft_dump_event event, const struct item *item)
{
	struct weft_binary binary = {
		.address = item->address,
		.size_bytes = item->size_bytes,
		.path = item->path,
		.is_pic = item->is_pic,
		.build_id = item->build_id,
		.build_id_bytes = item->build_id_bytes,
	};
	char link[NAME_MAX + 9];

	if (!is_enabled(event) && !is_enabled(event + 1) && !is_enabled(event + 2))
		return;
	binary.debug_link = link;
	binary.debug_link_bytes =
		weft_elf_section(item->path, ".gnu_debuglink", link, sizeof(link));
	weft_dump_binary(event, &binary, fire, NULL);
}

void weft_binaries_dump_once(void)
{
	char procname[WEFT_PROCNAME_BYTES];
	const struct item *item = load_acquire(&list.first);

	if (!item || exchange(&weft_process.unforked->dumped, 1))
		return;
	if (!weft_identity_is_fresh() && is_enabled(WEFT_DUMP_PROCNAME))
		weft_identity_refresh();
	memcpy(procname, weft_thread.procname, sizeof(procname));
	weft_dump_start(procname, fire, NULL);
	for (; item; item = load_acquire(&item->next)) {
		if (load_acquire(&item->loaded))
			item_dump(WEFT_DUMP_BINARY, item);
	}
	fire(WEFT_DUMP_END, NULL, NULL, NULL);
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

static void item_load(const struct dl_phdr_info *info, const struct weft_binary *binary)
{
	char buffer[PATH_MAX];
	const char *path = weft_loaded_path(info->dlpi_name, buffer);
	struct item *item = list.first;

	while (path && item && (item->loaded || strcmp(item->path, path) != 0))
		item = item->next;
	if (!path || (!item && !(item = item_add(path))))
		return;
	item->address = (uintptr_t)binary->address;
	item->size_bytes = (size_t)binary->size_bytes;
	item->is_pic = info->dlpi_addr;
	item->build_id_bytes = (uint8_t)binary->build_id_bytes;
	if (binary->build_id_bytes)
		memcpy(item->build_id, binary->build_id, binary->build_id_bytes);
	store_release(&item->loaded, true);
	if (READ_ONCE(weft_process.unforked->dumped))
		item_dump(WEFT_DUMP_LOAD, item);
}

/* Marks those that are still there; or, if @adding, adds the others. */
static int binary_visit(struct dl_phdr_info *info, size_t info_bytes, void *adding)
{
	struct weft_binary binary = { 0 };
	struct item *item;

	weft_loaded_measure(info, &binary);
	item = item_find_loaded(&binary);
	if (item && !adding)
		item->seen = true;
	else if (!item && adding && binary.address != getauxval(AT_SYSINFO_EHDR))
		item_load(info, &binary);
	return 0;
}

static int changes_count(struct dl_phdr_info *info, size_t info_bytes, void *count)
{
	*(unsigned long long *)count = 1 + info->dlpi_adds + info->dlpi_subs;
	return 1;
}

static COLD void list_renew(void)
{
	static const struct weft_desc *const no_enums[] = { NULL };
	bool first = !list.first;

	for (int i = 0; first && i < WEFT_NR_DUMP_EVENTS; i++)
		weft_event_register(&list.events[i], weft_dump_descs[i], no_enums);
	weft_binaries_dump_once();

	/* Those that went come first, since a new one may be at the same address. */
	dl_iterate_phdr(binary_visit, NULL);
	for (struct item *item = list.first; item; item = item->next) {
		if (item->loaded && !item->seen) {
			WRITE_ONCE(item->loaded, false);
			fire(WEFT_DUMP_UNLOAD, &(uint64_t){ item->address }, NULL, NULL);
		}
		item->seen = false;
	}
	dl_iterate_phdr(binary_visit, &list);
	weft_binaries_dump_once();
}

void weft_binaries_update(void)
{
	uint32_t *busy = &weft_process.unforked->listing;
	unsigned long long nr_changes = 0;

	/* Whoever is busy looks again afterwards, on behalf of the threads that it turned away. */
	for (;;) {
		dl_iterate_phdr(changes_count, &nr_changes);
		if (nr_changes == READ_ONCE(list.nr_changes) || exchange(busy, 1))
			return;
		WRITE_ONCE(list.nr_changes, nr_changes);
		list_renew();
		exchange(busy, 0);
	}
}
