// SPDX-License-Identifier: GPL-2.0
/* Which memory the parameter or the device tree names, and whether the firmware lets us have it. */

#include <linux/ctype.h>
#include <linux/moduleparam.h>
#include <linux/of.h>
#include <linux/of_address.h>
#include <linux/of_reserved_mem.h>
#include <linux/sizes.h>

#include "../compat/compat.h"
#include "../uapi/region.h"
#include "memory.h"

#define COMPATIBLE "weft,persistent"

static char *persistent;
module_param(persistent, charp, 0444);
MODULE_PARM_DESC(persistent, "SIZE@ADDRESS, a reserved-memory node, a reserve_mem= name, or off");

#ifdef CONFIG_OF_RESERVED_MEM
static bool is_given_to_device(const struct device_node *node)
{
	struct device_node *user;
	u32 phandle, i;

	for_each_node_with_property(user, "memory-region")
	{
		for (i = 0; !of_property_read_u32_index(user, "memory-region", i, &phandle); i++) {
			if (phandle == node->phandle) {
				of_node_put(user);
				return true;
			}
		}
	}
	return false;
}

static int check_node(const struct weft_region_place *place, struct device_node *node)
{
	if (of_property_read_bool(node, "reusable"))
		return weft_region_refuse(
			place,
			"%pOF is reusable, so the kernel lends its pages out. Remove that property.",
			node);
	if ((of_find_property(node, "compatible", NULL) &&
	     !of_device_is_compatible(node, COMPATIBLE)) ||
	    is_given_to_device(node))
		return weft_region_refuse(
			place, "%pOF belongs to another driver. Give Weft a node of its own.",
			node);
	if (!of_find_property(node, "reg", NULL))
		return weft_region_refuse(
			place, "%pOF may lie elsewhere in the next boot. Give it a \"reg\".", node);
	return 0;
}

static bool is_wanted(struct device_node *node)
{
	if (!persistent)
		return of_device_is_compatible(node, COMPATIBLE);
	return of_node_name_eq(node, persistent) || !strcmp(kbasename(node->full_name), persistent);
}

static int take_node(struct weft_region_place *place, struct device_node *node)
{
	const struct reserved_mem *reserved = of_reserved_mem_lookup(node);

	place->name = persistent ?: COMPATIBLE;
	if (!reserved || !reserved->size)
		return weft_region_refuse(
			place, "the kernel has not reserved %pOF. Check its \"reg\".", node);
	place->address = reserved->base;
	place->size_bytes = reserved->size;
	return 0;
}

static int check_overlap(struct weft_region_place *place, struct device_node *node)
{
	const struct reserved_mem *reserved = of_reserved_mem_lookup(node);
	u64 end = place->address + place->size_bytes;

	if (!reserved || reserved->base >= end ||
	    (u64)reserved->base + reserved->size <= place->address)
		return 0;
	if (reserved->base <= place->address && end <= (u64)reserved->base + reserved->size)
		place->is_reserved = true;
	return check_node(place, node);
}

/* With @by_name it looks for the wanted node, and without, it checks those that overlap @place. */
static int visit_nodes(struct weft_region_place *place, bool by_name)
{
	struct device_node *parent = of_find_node_by_path("/reserved-memory"), *node;
	int err = 0;

	if (!parent)
		return 0;
	for_each_available_child_of_node(parent, node)
	{
		if (!by_name && !err)
			err = check_overlap(place, node);
		else if (by_name && !place->name && is_wanted(node))
			err = take_node(place, node);
	}
	of_node_put(parent);
	return err;
}

#else
#define visit_nodes(place, by_name) 0
#endif

#ifdef CONFIG_X86
#define FIRMWARE_MAP "/sys/firmware/memmap"

static const char *read_map(char *text, size_t room_bytes, unsigned int nr, const char *name)
{
	struct file *file;
	ssize_t size_bytes;
	loff_t pos = 0;

	snprintf(text, room_bytes, FIRMWARE_MAP "/%u/%s", nr, name);
	file = filp_open(text, O_RDONLY, 0);
	if (IS_ERR(file))
		return "";
	size_bytes = kernel_read(file, text, room_bytes - 1, &pos);
	fput(file);
	text[max_t(ssize_t, size_bytes, 0)] = '\0';
	return text;
}

/*
 * memmap= makes any range look reserved, as the firmware's own are. The firmware's map tells them
 * apart, and new kernels let a module have it only from sysfs.
 */
static bool is_ram(const struct weft_region_place *place)
{
	u64 first, last, end = place->address + place->size_bytes, ram_bytes = 0;
	unsigned int nr;
	char text[64];

	for (nr = 0; !kstrtou64(read_map(text, sizeof(text), nr, "start"), 0, &first) &&
		     !kstrtou64(read_map(text, sizeof(text), nr, "end"), 0, &last);
	     nr++) {
		if (first >= end || last < place->address)
			continue;
		if (strcmp(read_map(text, sizeof(text), nr, "type"), "System RAM\n"))
			return false;
		ram_bytes += min(last + 1, end) - max(first, place->address);
	}
	if (!nr && !place->is_reserved)
		pr_err("weft: cannot read " FIRMWARE_MAP ". Mount sysfs first.\n");
	return place->is_reserved || ram_bytes >= place->size_bytes;
}
#else
/* Memory that mem= keeps from the kernel is still in the memory nodes. */
static bool is_ram(const struct weft_region_place *place)
{
	u64 last = place->address + place->size_bytes - 1;
	bool has_nodes = false, found = false;
	struct device_node *node;
	struct resource range;
	int i;

	for_each_node_by_type(node, "memory")
	{
		has_nodes = true;
		for (i = 0; !of_address_to_resource(node, i, &range); i++)
			found |= range.start <= place->address && last <= range.end;
	}
	/* EFI may have removed them all, and then the reservation is all that we have. */
	return has_nodes ? found : place->is_reserved;
}
#endif

static int parse_range(struct weft_region_place *place)
{
	char *rest;

	place->name = persistent;
	place->size_bytes = memparse(persistent, &rest);
	if (rest[0] == '@' && isdigit(rest[1])) {
		place->address = memparse(rest + 1, &rest);
		if (!*rest)
			return 0;
	}
	return weft_region_refuse(place, "this is not SIZE@ADDRESS, such as 16M@0x40000000.");
}

static int find_by_name(struct weft_region_place *place)
{
	phys_addr_t address, size_bytes;
	int err = visit_nodes(place, true);

	if (place->name || !persistent)
		return err;
	place->name = persistent;
	if (!reserve_mem_find_by_name(persistent, &address, &size_bytes))
		return weft_region_refuse(
			place,
			"no reserved-memory node has this name, nor has a reserve_mem= region, which needs Linux 6.11. Check the name, or give SIZE@ADDRESS.");
	place->address = address;
	place->size_bytes = size_bytes;
	place->is_reserved = true;
	return 0;
}

static int check_shape(const struct weft_region_place *place)
{
	if (place->size_bytes < WEFT_REGION_MIN_BYTES || place->size_bytes > SZ_2G)
		return weft_region_refuse(place, "it has %llu bytes. Give it from 1 MiB to 2 GiB.",
					  place->size_bytes);
	if (!IS_ALIGNED(place->address | place->size_bytes, PAGE_SIZE))
		return weft_region_refuse(
			place, "it is misaligned. Make its address and its size multiples of %lu.",
			PAGE_SIZE);
	return 0;
}

int __init weft_region_find(struct weft_region_place *place)
{
	u64 end;
	int err;

	if (persistent && (!*persistent || !strcmp(persistent, "off")))
		return 0;
	err = persistent && isdigit(*persistent) ? parse_range(place) : find_by_name(place);
	if (err || !place->name)
		return err;
	err = check_shape(place) ?: visit_nodes(place, false);
	if (err)
		return err;

	end = place->address + place->size_bytes;
	if (end < place->address || (phys_addr_t)(end - 1) != end - 1 || !is_ram(place))
		return weft_region_refuse(
			place,
			"the firmware does not list all of it as usable RAM, so it may be a device's or the firmware's own. Reserve a part of what /proc/iomem calls System RAM.");
	return 0;
}
