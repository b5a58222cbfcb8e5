// SPDX-License-Identifier: MIT
/*
 * Records dlopen(), dlmopen() and dlclose(), and has libweft look at what came and went.
 *
 * Where the loader's answer could depend on who calls it, the helper only jumps to the real
 * function, which then returns straight to the program. The events of such a call are fired as the
 * new library starts.
 */
#include <dlfcn.h>
#include <string.h>

#include "dl-caller.h"
#include "helper.h"
#include "jump.h"
#include "lib/elf-file.h"
#include "lib/loaded.h"
#include "lib/shared/hash.h"
#include "loader-list.h"
#include "loader-lock.h"

HELPER_EVENT(lttng_ust_dl, dlopen, (hex, baddr), (u64, memsz), (hex32, flags), (string, path),
	     (u8, has_build_id), (u8, has_debug_link));
HELPER_EVENT(lttng_ust_dl, dlmopen, (hex, baddr), (u64, memsz), (i64, nsid), (hex32, flags),
	     (string, path), (u8, has_build_id), (u8, has_debug_link));
HELPER_EVENT(lttng_ust_dl, build_id, (hex, baddr), (bytes, build_id));
HELPER_EVENT(lttng_ust_dl, debug_link, (hex, baddr), (u32, crc), (string, filename));
HELPER_EVENT(lttng_ust_dl, dlclose, (hex, baddr));

static struct {
	void *(*dlopen)(const char *name, int flags);
	void *(*dlmopen)(long space, const char *name, int flags);
	int (*dlclose)(void *handle);
} next;

/* A call of dlopen() or dlmopen(). */
struct call {
	const void *ip;
	long space;
	bool has_space;
	int flags;
};

#define FIND(name) (__typeof__(next.name))dlsym(RTLD_NEXT, #name)

static void start(void)
{
	if (!load_acquire(&next.dlclose)) {
		int saved_errno = errno;

		WRITE_ONCE(next.dlopen, FIND(dlopen));
#ifdef __GLIBC__
		WRITE_ONCE(next.dlmopen, FIND(dlmopen));
#endif
		store_release(&next.dlclose, FIND(dlclose));
		errno = saved_errno;
	}
	helper_start();
}

/* Every release of libweft renews its list of binaries when an event is registered. */
static int list_renew(struct dl_phdr_info *info, size_t info_bytes, void *arg)
{
	static const struct weft_desc *const no_enums[] = { NULL };
	struct weft_event unused;

	weft_register(&unused, &weft_desc_lttng_ust_dl__dlclose.head, no_enums);
	return 1;
}

/*
 * The walk holds glibc's lock, so a thread that loads a library meanwhile cannot run it before it
 * is listed. If the lock is stuck, nothing can have changed, and libweft would wait for ever.
 */
static void changes_announce(void)
{
	if (!loader_is_stuck())
		loader_list_walk(list_renew, NULL);
}

struct search {
	const struct link_map *map;
	struct weft_loaded *loaded;
};

static int binary_try(struct dl_phdr_info *info, size_t info_bytes, void *arg)
{
	const struct search *search = arg;

	if (info->dlpi_addr != search->map->l_addr || info->dlpi_name != search->map->l_name)
		return 0;
	weft_loaded_measure(info, search->loaded);
	return 1;
}

/*
 * dl_iterate_phdr() shows only our own namespace. In another, the ELF header starts the first
 * segment, but program headers that a tool has moved from behind it may not be mapped.
 */
static bool handle_measure(void *handle, struct weft_loaded *loaded)
{
	const ElfW(Ehdr) * header;
	struct link_map *map;
	Dl_info found;

	if (dlinfo(handle, RTLD_DI_LINKMAP, &map))
		return false;
	if (loader_list_walk(binary_try, &(struct search){ map, loaded }))
		return true;
	if (!dladdr(map->l_ld, &found))
		return false;
	header = found.dli_fbase;
	loaded->binary.address = (uintptr_t)header;
	if (header->e_phoff == sizeof(*header))
		weft_loaded_measure(&(struct dl_phdr_info){ .dlpi_addr = map->l_addr,
							    .dlpi_phdr = (const void *)(header + 1),
							    .dlpi_phnum = header->e_phnum },
				    loaded);
	loaded->name = map->l_name;
	return true;
}

static NOINLINE void binary_record(const struct call *call, const struct weft_loaded *loaded)
{
	const struct weft_binary *binary = &loaded->binary;
	char buffer[PATH_MAX], link[WEFT_DEBUG_LINK_BYTES];
	const char *path = weft_loaded_path(loaded, buffer);
	size_t link_bytes;
	uint32_t crc;

	if (!path)
		return;
	link_bytes = weft_elf_examine(path, link, NULL);
	link_bytes = link_bytes > sizeof(crc) ? link_bytes - sizeof(crc) : 0;
	if (call->has_space)
		dlmopen_fire(binary->address, binary->size_bytes, call->space,
			     (uint32_t)call->flags, path, binary->build_id_bytes != 0,
			     link_bytes != 0, call->ip);
	else
		dlopen_fire(binary->address, binary->size_bytes, (uint32_t)call->flags, path,
			    binary->build_id_bytes != 0, link_bytes != 0, call->ip);
	if (binary->build_id_bytes)
		build_id_fire(binary->address, binary->build_id, binary->build_id_bytes, call->ip);
	if (!link_bytes)
		return;
	__builtin_memcpy(&crc, link + link_bytes, sizeof(crc));
	link[link_bytes] = '\0';
	debug_link_fire(binary->address, crc, link, call->ip);
}

/* Returns @handle, which is what the call gave. */
static __attribute__((unused)) void *handle_record(const struct call *call, const char *name,
						   void *handle)
{
	struct weft_loaded loaded = { 0 };
	int saved_errno = errno;

	/* After a failure, any other call to the loader would clear what dlerror() is to say. */
	if (!handle)
		return NULL;
	if (name && handle_measure(handle, &loaded))
		binary_record(call, &loaded);
	changes_announce();
	errno = saved_errno;
	return handle;
}

#if defined(__GLIBC__) && defined(JUMP_THROUGH)

/* The thread's latest call that went straight to the loader, until its events are fired. */
THREAD_LOCAL struct {
	struct call call; /* its ip is NULL if there is none */
	uint32_t file_hash;
	unsigned int nr_namesakes; /* libraries of that file name, before the call */
} unseen;

THREAD_LOCAL void *reopened;

static uint32_t file_hash(const char *path)
{
	const char *file = strrchr(path, '/') ? strrchr(path, '/') + 1 : path;

	return weft_hash(WEFT_HASH_SEED, file, strlen(file));
}

static int namesake_count(struct dl_phdr_info *info, size_t info_bytes, void *count)
{
	*(unsigned int *)count += file_hash(info->dlpi_name) == unseen.file_hash;
	return 0;
}

/* The loader lists libraries in the order in which they came. */
static int newcomer_record(struct dl_phdr_info *info, size_t info_bytes, void *count)
{
	struct weft_loaded loaded = { 0 };

	namesake_count(info, info_bytes, count);
	if (*(unsigned int *)count <= unseen.nr_namesakes)
		return 0;
	weft_loaded_measure(info, &loaded);
	binary_record(&unseen.call, &loaded);
	return 1;
}

/* Fires the events of the unseen call, if it loaded a library, or else if it gave @closing. */
static void unseen_settle(void *closing)
{
	struct weft_loaded loaded = { 0 };
	int saved_errno = errno;

	if (!unseen.call.ip)
		return;
	if (!loader_list_walk(newcomer_record, &(unsigned int){ 0 }) && closing &&
	    handle_measure(closing, &loaded) && file_hash(loaded.name) == unseen.file_hash)
		binary_record(&unseen.call, &loaded);
	unseen.call.ip = NULL;
	changes_announce();
	errno = saved_errno;
}

/*
 * glibc's start-up code in each library calls this, if anyone defines it, once the library is
 * mapped and before its constructors. Some libraries lack that code, and a program that is built
 * with -pg may define this too. Then a new library is noticed at the thread's next call of the
 * loader, or as the program ends.
 */
WEFT_API void __gmon_start__(void);

void __gmon_start__(void)
{
	unseen_settle(NULL);
	/* List the library before its constructors run, even if libc itself has loaded it. */
	if (READ_ONCE(helper_started))
		changes_announce();
}

static __attribute__((destructor)) void program_end(void)
{
	unseen_settle(NULL);
}

static void *dlopen_recorded(const char *name, int flags)
{
	return handle_record(&(struct call){ CALL_SITE, 0, false, flags }, name,
			     next.dlopen(name, flags));
}

static void *dlmopen_recorded(long space, const char *name, int flags)
{
	return handle_record(&(struct call){ CALL_SITE, space, true, flags }, name,
			     next.dlmopen(space, name, flags));
}

static void *reopened_take(void)
{
	return reopened;
}

/* Returns the function that is to take the call. */
static void *call_route(const struct call *call, const char *name, void *recorded, void *real)
{
	int saved_errno = errno;
	enum dl_dependence dependence;

	unseen_settle(NULL);
	dependence = dl_dependence_of(name, call->ip, call->space == LM_ID_BASE);
	errno = saved_errno;
	if (dependence == DL_SAME_FOR_ALL)
		return recorded;
	/* Another thread may just have unloaded it, and then only the caller's search is right. */
	if (dependence == DL_LOADED) {
		reopened = handle_record(call, name, next.dlopen(name, call->flags | RTLD_NOLOAD));
		if (reopened)
			return reopened_take;
	}
	unseen.call = *call;
	unseen.file_hash = file_hash(name);
	unseen.nr_namesakes = 0;
	loader_list_walk(namesake_count, &unseen.nr_namesakes);
	errno = saved_errno;
	return real;
}

JUMP_CHOOSER(dlopen_choose, const char *name, int flags, long unused, const void *ip)
{
	start();
	return call_route(&(struct call){ ip, LM_ID_BASE, false, flags }, name, dlopen_recorded,
			  next.dlopen);
}

JUMP_CHOOSER(dlmopen_choose, long space, const char *name, int flags, const void *ip)
{
	start();
	return call_route(&(struct call){ ip, space, true, flags }, name, dlmopen_recorded,
			  next.dlmopen);
}

JUMP_THROUGH(dlopen, dlopen_choose);
JUMP_THROUGH(dlmopen, dlmopen_choose);

#else

static void unseen_settle(void *closing)
{
}

/* musl's search is the same for every caller. Under glibc, with no way to jump, nothing is exact.
 */
#ifndef __GLIBC__
WEFT_API void *dlopen(const char *name, int flags)
{
	start();
	return handle_record(&(struct call){ CALL_SITE, 0, false, flags }, name,
			     next.dlopen(name, flags));
}
#endif

#endif

WEFT_API int dlclose(void *handle)
{
	struct weft_loaded loaded = { 0 };
	int result;

	start();
	unseen_settle(handle);
	if (weft_enabled(lttng_ust_dl, dlclose) && handle_measure(handle, &loaded))
		dlclose_fire(loaded.binary.address, CALL_SITE);
	result = next.dlclose(handle);
	changes_announce();
	return result;
}
