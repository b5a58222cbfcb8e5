// SPDX-License-Identifier: MIT
#include "tools/observe/space.h"

#include <signal.h>
#include <string.h>

#define MAX_ANCESTORS 16

static pid_t ancestors[MAX_ANCESTORS];
static size_t nr_ancestors;

/* Returns the index of the first region that ends after @address. */
static size_t region_seek(const struct space *space, uint64_t address)
{
	size_t low = 0, high = space->nr_regions;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (space->regions[middle].end <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

const struct region *space_find(const struct space *space, uint64_t address)
{
	size_t i = region_seek(space, address);

	return i < space->nr_regions && space->regions[i].start <= address ? &space->regions[i] :
									     NULL;
}

struct space *space_create(const struct space *origin)
{
	struct space *space = NEW(struct space);

	space->nr_users = 1;
	if (!origin || !origin->nr_regions)
		return space;
	space->nr_regions = origin->nr_regions;
	space->regions = must(calloc(space->nr_regions, sizeof(*space->regions)));
	memcpy(space->regions, origin->regions, space->nr_regions * sizeof(*space->regions));
	return space;
}

static void unwinder_drop(struct space *space)
{
	if (space->unwinder)
		space->unwinder_free(space->unwinder);
	space->unwinder = NULL;
}

void space_release(struct space *space)
{
	if (--space->nr_users)
		return;
	unwinder_drop(space);
	free(space->regions);
	free(space);
}

/*
 * A mapping begins at a page, which may also hold the end of the segment before. It is of the
 * segment of code that it overlaps, if there is one.
 */
static bool bias_find(const struct image *image, const struct mapping *mapping, uint64_t *bias)
{
	bool found = false;

	for (size_t i = 0; i < image->nr_segments; i++) {
		const GElf_Phdr *segment = &image->segments[i];

		if (segment->p_type != PT_LOAD ||
		    segment->p_offset + segment->p_filesz <= mapping->offset ||
		    segment->p_offset >= mapping->offset + (mapping->end - mapping->start))
			continue;
		*bias = mapping->start - mapping->offset + segment->p_offset - segment->p_vaddr;
		found = true;
		if (segment->p_flags & PF_X)
			break;
	}
	return found;
}

void spaces_add_ancestor(pid_t pid)
{
	if (nr_ancestors < MAX_ANCESTORS)
		ancestors[nr_ancestors++] = pid;
}

static struct image *image_find(pid_t pid, const struct mapping *mapping)
{
	struct image *image;

	if (!mapping->inode)
		return strcmp(mapping->path, "[vdso]") != 0 ? NULL : image_of_vdso();
	image = image_of_mapping(pid, mapping);
	/* A process that has ended already had the files of those that it came from. */
	for (size_t i = 0; !image && i < nr_ancestors && kill(pid, 0) && errno == ESRCH; i++)
		image = image_of_mapping(ancestors[i], mapping);
	return image;
}

static struct region region_make(pid_t pid, const struct mapping *mapping)
{
	struct region region = { mapping->start, mapping->end, 0, image_find(pid, mapping) };
	struct mapping whole = *mapping;

	/* The kernel gives no meaningful offset for the vDSO. */
	whole.offset = mapping->inode ? mapping->offset : 0;
	if (region.image && !bias_find(region.image, &whole, &region.bias))
		region.image = NULL;
	return region;
}

static const struct region *region_insert(struct space *space, struct region region)
{
	size_t first = region_seek(space, region.start), end = first, nr_pieces = 0, index;
	struct region pieces[3];

	for (; end < space->nr_regions && space->regions[end].start < region.end; end++) {
		const struct region *old = &space->regions[end];

		if (old->image != region.image || old->bias != region.bias)
			unwinder_drop(space);
	}
	if (end > first && space->regions[first].start < region.start) {
		pieces[nr_pieces] = space->regions[first];
		pieces[nr_pieces++].end = region.start;
	}
	index = first + nr_pieces;
	pieces[nr_pieces++] = region;
	if (end > first && space->regions[end - 1].end > region.end) {
		pieces[nr_pieces] = space->regions[end - 1];
		pieces[nr_pieces++].start = region.end;
	}
	space->regions = must(reallocarray(space->regions, space->nr_regions + ARRAY_SIZE(pieces),
					   sizeof(region)));
	memmove(&space->regions[first + nr_pieces], &space->regions[end],
		(space->nr_regions - end) * sizeof(region));
	memcpy(&space->regions[first], pieces, nr_pieces * sizeof(region));
	space->nr_regions += nr_pieces - (end - first);
	return &space->regions[index];
}

const struct region *space_add(struct space *space, pid_t pid, const struct mapping *mapping)
{
	return region_insert(space, region_make(pid, mapping));
}

void space_refresh(struct space *space, pid_t pid,
		   void (*visit)(const struct region *region, void *arg), void *arg)
{
	struct process process;

	process_read_all(pid, &process);
	for (size_t i = 0; i < process.nr_mappings; i++) {
		const struct region *old = space_find(space, process.mappings[i].start);
		struct region region;

		if (!process.mappings[i].executable)
			continue;
		region = region_make(pid, &process.mappings[i]);
		if (old && old->end >= region.end && old->image == region.image &&
		    old->bias == region.bias)
			continue;
		old = region_insert(space, region);
		if (visit)
			visit(old, arg);
	}
	process_free(&process);
}
