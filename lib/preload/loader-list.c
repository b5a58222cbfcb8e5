// SPDX-License-Identifier: MIT
#include "loader-list.h"

#include "loader-lock.h"

#ifdef __GLIBC__

/* glibc's struct link_map has its program headers well within this many words. */
#define MAX_HEADERS_WORD 160

/* Three members of the private part of struct link_map. */
struct headers {
	const ElfW(Phdr) * segments;
	ElfW(Addr) entry;
	ElfW(Half) nr_segments;
};

/* How many words into a struct link_map they are, or 0 if that is unknown. */
static size_t headers_word;

static const struct headers *headers_at(const struct link_map *map, size_t word)
{
	return (const void *)((const long *)map + word);
}

static int headers_seek(struct dl_phdr_info *info, size_t info_bytes, void *unused)
{
	const struct link_map *program = _r_debug.r_map;

	if (!program || program->l_name != info->dlpi_name)
		return 1;
	for (size_t word = 1; word < MAX_HEADERS_WORD && !headers_word; word++) {
		if (headers_at(program, word)->segments == info->dlpi_phdr &&
		    headers_at(program, word)->nr_segments == info->dlpi_phnum)
			WRITE_ONCE(headers_word, word);
	}
	return 1;
}

static __attribute__((constructor(101))) void headers_find(void)
{
	dl_iterate_phdr(headers_seek, NULL);
}

/* dlclose() unmaps a library before it unlists it, and other memory may have taken its place. */
static bool is_mapped(const struct link_map *map, const struct headers *headers)
{
	const ElfW(Phdr) *segment = headers->segments, *end = segment + headers->nr_segments;

	if (segment == end || !weft_touch(segment) || !weft_touch(&end[-1].p_align) ||
	    !weft_touch(map->l_ld))
		return false;
	while (segment < end && segment->p_type != PT_DYNAMIC)
		segment++;
	return segment < end && map->l_addr + segment->p_vaddr == (uintptr_t)map->l_ld;
}

/* No thread can change the list, since none can take the lock. */
static int unlocked_walk(loader_visit_fn *visit, void *arg)
{
	int saved_errno = errno, result = 0;

	for (const struct link_map *map = _r_debug.r_map; map && !result; map = map->l_next) {
		const struct headers *headers = headers_at(map, headers_word);
		struct dl_phdr_info info = { .dlpi_addr = map->l_addr,
					     .dlpi_name = map->l_name,
					     .dlpi_phdr = headers->segments,
					     .dlpi_phnum = headers->nr_segments };

		if (is_mapped(map, headers))
			result = visit(&info, sizeof(info), arg);
	}
	errno = saved_errno;
	return result;
}

#endif

int loader_list_walk(loader_visit_fn *visit, void *arg)
{
	int result;

#ifdef __GLIBC__
	if (unlikely(loader_is_stuck()) && READ_ONCE(headers_word))
		return unlocked_walk(visit, arg);
#endif
	loader_use_begin();
	result = dl_iterate_phdr(visit, arg);
	loader_use_end();
	return result;
}
