// SPDX-License-Identifier: GPL-2.0
/* Claiming and mapping the region, once it is clear that nothing in this kernel uses it. */

#include <linux/io.h>
#include <linux/ioport.h>
#include <linux/slab.h>
#include <linux/vmalloc.h>

#include "../compat/compat.h"
#include "memory.h"
#include "region.h"

#define HOW_TO_RESERVE                                                    \
	(IS_ENABLED(CONFIG_X86) ? "memmap=SIZE$ADDRESS or reserve_mem=" : \
				  "a reserved-memory node or reserve_mem=")

struct weft_region_memory weft_region;

/* The kernel counts the range as its own RAM, so it has pages and cannot be requested. */
static bool is_system_ram;

/* Returns what /proc/iomem shows inside System RAM and in the range, other than reservations. */
static const char *find_tenant(u64 first, u64 last)
{
	const struct resource *outer, *inner;

	/* The tree's lock is not exported, but this level of it is made as the kernel starts. */
	for (outer = iomem_resource.child; outer; outer = outer->sibling) {
		if ((outer->flags & IORESOURCE_SYSTEM_RAM) != IORESOURCE_SYSTEM_RAM)
			continue;
		for (inner = outer->child; inner; inner = inner->sibling) {
			if (inner->start <= last && first <= inner->end && inner->name &&
			    strcasecmp(inner->name, "reserved"))
				return inner->name;
		}
	}
	return NULL;
}

static bool pages_are_reserved(unsigned long pfn, unsigned long nr_pages)
{
	for (; nr_pages--; pfn++) {
		if (!pfn_valid(pfn) || !PageReserved(pfn_to_page(pfn)))
			return false;
	}
	return true;
}

/* Unlike memremap(), this is right for a range that lies partly in high memory. */
static void *map_pages(unsigned long pfn, unsigned long nr_pages)
{
	struct page **pages = kvmalloc_array(nr_pages, sizeof(*pages), GFP_KERNEL);
	unsigned long i;
	void *base;

	if (!pages)
		return NULL;
	for (i = 0; i < nr_pages; i++)
		pages[i] = pfn_to_page(pfn + i);
	base = vmap(pages, nr_pages, VM_MAP, PAGE_KERNEL);
	kvfree(pages);
	return base;
}

static int map_system_ram(const struct weft_region_place *place)
{
	const char *tenant = find_tenant(place->address, place->address + place->size_bytes - 1);
	unsigned long pfn = PHYS_PFN(place->address), nr_pages = PHYS_PFN(place->size_bytes);

	if (tenant)
		return weft_region_refuse(place, "it overlaps \"%s\" in /proc/iomem. Move it.",
					  tenant);
	/* The kernel's early allocations are in reserved pages too, so those prove nothing. */
	if (!place->is_reserved || !pages_are_reserved(pfn, nr_pages))
		return weft_region_refuse(
			place, "it is not reserved, so the kernel uses it. Reserve it with %s.",
			HOW_TO_RESERVE);
	weft_region.base = map_pages(pfn, nr_pages);
	return 0;
}

static int map_other_ram(const struct weft_region_place *place)
{
	if (!request_mem_region(place->address, place->size_bytes, "weft"))
		return weft_region_refuse(
			place,
			"another driver has claimed some of it, or it spans two ranges of /proc/iomem. Give Weft a range of its own.");
	weft_region.base = memremap(place->address, place->size_bytes, MEMREMAP_WB);
	if (!weft_region.base)
		release_mem_region(place->address, place->size_bytes);
	return 0;
}

int __init weft_region_map(const struct weft_region_place *place)
{
	int err;

	if (!WEFT_CAN_WRITE_BACK)
		return weft_region_refuse(
			place, "Weft cannot write this machine's caches back. Use persistent=off.");
	is_system_ram = region_intersects(place->address, place->size_bytes, IORESOURCE_SYSTEM_RAM,
					  IORES_DESC_NONE) != REGION_DISJOINT;
	err = is_system_ram ? map_system_ram(place) : map_other_ram(place);
	if (err)
		return err;
	if (!weft_region.base)
		return weft_region_refuse(
			place,
			"the kernel has no room to map it. Make it smaller, or raise vmalloc=.");
	weft_region.address = place->address;
	weft_region.size_bytes = place->size_bytes;
	return 0;
}

void weft_region_unmap(void)
{
	if (is_system_ram) {
		vunmap(weft_region.base);
	} else {
		memunmap(weft_region.base);
		release_mem_region(weft_region.address, weft_region.size_bytes);
	}
	weft_region = (struct weft_region_memory){};
}

u64 weft_region_bytes(void)
{
	return weft_region.size_bytes;
}

int weft_region_map_readonly(struct vm_area_struct *vma, const void *memory, size_t size_bytes)
{
	unsigned long mapped_bytes = vma->vm_end - vma->vm_start;

	if (vma->vm_flags & (VM_WRITE | VM_EXEC))
		return -EACCES;
	if (mapped_bytes > PAGE_ALIGN(size_bytes))
		return -EINVAL;
	vm_flags_mod(vma, 0, VM_MAYWRITE | VM_MAYEXEC);
	return remap_pfn_range(vma, vma->vm_start, weft_region_pfn(memory), mapped_bytes,
			       vma->vm_page_prot);
}
