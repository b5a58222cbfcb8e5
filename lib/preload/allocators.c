// SPDX-License-Identifier: MIT
#include "allocators.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <stdlib.h>

#include "definitions.h"
#include "helper.h"
#include "lib/shared/instance.h"
#include "table.h"

#define NAME(name, ...) NAME_(name)
#define NAME_(name) #name,

/* The way of one function's calls from one page of code. Its key is that page plus the function. */
struct local_route {
	struct table_item item;
	void *function;
	bool has_rivals;
	uint32_t era; /* in which it was found, or 0 */
};

/* Its key is the block. */
struct maker {
	struct table_item item;
	const void *ip;
};

static const char *const names[] = { ALLOCATOR_FUNCTIONS(NAME) };

/* The functions of the binaries that the program started with. They serve every caller, for good.
 */
static struct {
	void *functions[NR_ALLOCATOR_FUNCTIONS];
	bool has_own_operators, has_own_free;
	bool found;
} global;

static struct table local_routes, makers;

/* A library may go while a call of dlclose() runs, and the routes of earlier eras with it. */
static uint32_t era = 1, nr_closing;
static int (*next_dlclose)(void *handle);

/* Threads that race here store the same values. */
static NOINLINE void global_find(void)
{
	struct definition found[NR_ALLOCATOR_FUNCTIONS] = { 0 };

	if (load_acquire(&global.found))
		return;
	definitions_find(names, ARRAY_SIZE(names), found);
	for (size_t id = 0; id < ARRAY_SIZE(names); id++) {
		WRITE_ONCE(global.functions[id], found[id].function);
		if (id < ALLOCATOR_free && found[id].is_shadowed)
			WRITE_ONCE(global.has_own_operators, true);
	}
	WRITE_ONCE(global.has_own_free, found[ALLOCATOR_free].is_shadowed);
	store_release(&global.found, true);
}

/* That is by the first allocation, and so before any dlopen() has added a library. */
HELPER_ON_START(global_find);

static __attribute__((constructor)) void own_allocator_report(void)
{
	const char *rundir = secure_getenv("WEFT_RUNDIR");
	int saved_errno = errno, folder, fd;
	char path[PATH_MAX] = "";

	global_find();
	if (!rundir || (!global.has_own_operators && !global.has_own_free))
		return;
	folder = open(rundir, O_PATH | O_DIRECTORY | O_CLOEXEC);
	fd = openat(folder, WEFT_OWN_ALLOCATORS,
		    O_WRONLY | O_APPEND | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	if (fd >= 0) {
		ssize_t length = readlink("/proc/self/exe", path, sizeof(path) - 1);

		syscall(SYS_write, fd, path, length + 1);
		close(fd);
	}
	if (folder >= 0)
		close(folder);
	errno = saved_errno;
}

static NOINLINE void local_find(enum allocator_function id, uintptr_t ip,
				struct allocator_route *route)
{
	struct local_route *known =
		table_get(&local_routes, ip - ip % MIN_PAGE_BYTES + id, sizeof(*known));
	uint32_t now = load_acquire(&nr_closing) ? 0 : load_acquire(&era);
	struct definition found;

	if (known && now && load_acquire(&known->era) == now) {
		route->function = READ_ONCE(known->function);
		route->has_rivals = READ_ONCE(known->has_rivals);
		return;
	}
	found = definition_find_local(names[id], ip);
	route->function = found.function;
	route->has_rivals = found.has_rivals;
	if (!known)
		return;
	WRITE_ONCE(known->function, found.function);
	WRITE_ONCE(known->has_rivals, found.has_rivals);
	/* Pairs with the acquire above. A library that comes later may bring a missing operator. */
	store_release(&known->era, found.function || id > ALLOCATOR_free ? now : 0);
}

struct allocator_route allocator_route(enum allocator_function id, const void *ip)
{
	struct allocator_route route = { 0 };

	if (unlikely(!load_acquire(&global.found)))
		global_find();
	route.function = READ_ONCE(global.functions[id]);
	route.is_recorded = id < ALLOCATOR_free ? !READ_ONCE(global.has_own_operators) :
						  !READ_ONCE(global.has_own_free);
	if (unlikely(!route.function))
		local_find(id, (uintptr_t)ip, &route);
	/* A jemalloc that came with a plug-in does not serve malloc(), which is thus its rival. */
	if (id == ALLOCATOR_mallocx || id == ALLOCATOR_rallocx)
		route.has_rivals = route.function && !READ_ONCE(global.functions[id]);
	return route;
}

void allocator_note_maker(const void *block, const void *ip)
{
	struct maker *maker = table_get(&makers, (uintptr_t)block, sizeof(*maker));

	if (maker)
		WRITE_ONCE(maker->ip, ip);
}

/* Libraries look for these, and give them the blocks of malloc(). */
static bool is_sought(enum allocator_function id)
{
	return id == ALLOCATOR_free_sized || id == ALLOCATOR_free_aligned_sized ||
	       id == ALLOCATOR_dallocx || id == ALLOCATOR_sdallocx;
}

struct allocator_route allocator_route_release(enum allocator_function id, const void *block,
					       const void *ip)
{
	struct maker *maker =
		unlikely(READ_ONCE(makers.nr_items)) ? table_find(&makers, (uintptr_t)block) : NULL;
	const void *made_at = maker ? exchange(&maker->ip, NULL) : NULL;
	struct allocator_route route = allocator_route(id, made_at ? made_at : ip);

	if (!made_at && is_sought(id) && route.function != READ_ONCE(global.functions[id]) &&
	    allocator_route(ALLOCATOR_mallocx, ip).has_rivals)
		route.function = NULL;
	return route;
}

WEFT_API int dlclose(void *handle)
{
	int result;

	if (!READ_ONCE(next_dlclose))
		WRITE_ONCE(next_dlclose, (int (*)(void *))dlsym(RTLD_NEXT, "dlclose"));
	__atomic_add_fetch(&nr_closing, 1, __ATOMIC_SEQ_CST);
	result = READ_ONCE(next_dlclose)(handle);
	__atomic_add_fetch(&era, 1, __ATOMIC_SEQ_CST);
	__atomic_sub_fetch(&nr_closing, 1, __ATOMIC_SEQ_CST);
	return result;
}
