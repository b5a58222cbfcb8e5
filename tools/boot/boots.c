// SPDX-License-Identifier: MIT
#include "tools/boot/boots.h"

#include <fnmatch.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "daemon/base/output.h"
#include "daemon/base/path.h"
#include "daemon/base/tree.h"
#include "tools/cli/control.h"

#define PREFIX "boot-"
#define NR_DIGITS 8
#define NAME_GLOB PREFIX "[0-9][0-9][0-9][0-9][0-9][0-9][0-9][0-9]"
#define ENDING_FILE "ending"
#define REMOVED_NAME ".boot-removed"

#define MOST_BOOTS 100
#define DEFAULT_BYTES (1024 * MIB)
#define DISK_PARTS 10 /* by default, the boots take at most one part in this many */
#define BRIEF_NS (600 * NS_PER_S)

/* A loop is a run of boots that have one of these traits. */
enum trait {
	TRAIT_FAILED,
	TRAIT_BRIEF,
	NR_TRAITS
};

struct boot {
	unsigned int number;
	uint64_t size_bytes;
	bool has[NR_TRAITS];
	bool is_first[NR_TRAITS]; /* the boot before did not have that trait */
	bool stays;
};

struct boot_list {
	struct boot *items; /* oldest first */
	size_t count;
};

char *boot_folder(const char *root, unsigned int number)
{
	return format_text("%s/" PREFIX "%0*u", root, NR_DIGITS, number);
}

const char *boot_folder_find(const char *path)
{
	while (*path && fnmatch("/" NAME_GLOB, path, FNM_LEADING_DIR))
		path++;
	return path;
}

static const char *root_at(const struct boots *boots, size_t index)
{
	return item_text(json_array_get(boots->roots, index));
}

static char *member_path(const struct boots *boots, unsigned int number, const char *name)
{
	AUTO_FREE char *folder = boot_folder(root_at(boots, 0), number);

	return format_text("%s/%s", folder, name);
}

static int number_compare(const void *left, const void *right)
{
	const struct boot *a = left, *b = right;

	return (a->number > b->number) - (a->number < b->number);
}

static void list_add(struct boot_list *list, unsigned int number)
{
	for (size_t i = 0; i < list->count; i++) {
		if (list->items[i].number == number)
			return;
	}
	list->items = must(reallocarray(list->items, list->count + 1, sizeof(*list->items)));
	list->items[list->count++] = (struct boot){ .number = number };
}

static struct boot_list list_read(const struct boots *boots)
{
	struct boot_list list = { 0 };

	for (size_t i = 0; i < json_array_size(boots->roots); i++) {
		AUTO_CLOSE int fd = path_find(AT_FDCWD, root_at(boots, i));
		AUTO_JSON *names = path_glob(fd, NAME_GLOB);

		for (size_t j = 0; j < json_array_size(names); j++) {
			const char *name = json_string_value(json_array_get(names, j));

			list_add(&list, (unsigned int)strtoul(name + strlen(PREFIX), NULL, 10));
		}
	}
	if (list.count)
		qsort(list.items, list.count, sizeof(*list.items), number_compare);
	return list;
}

unsigned int boots_next_number(const struct boots *boots)
{
	struct boot_list list = list_read(boots);
	unsigned int newest = list.count ? list.items[list.count - 1].number : 0;

	free(list.items);
	return newest + 1;
}

/* A recovery that a reset has cut short may have discarded what it wrote, so its folder stays. */
unsigned int boots_last_number(const struct boots *boots)
{
	unsigned int next = boots_next_number(boots);
	AUTO_FREE char *recovered = member_path(boots, next - 1, BOOT_RECOVERED);
	AUTO_FREE char *ending = member_path(boots, next - 1, ENDING_FILE);

	return next == 1 || path_exists(AT_FDCWD, recovered) || path_exists(AT_FDCWD, ending) ?
		       next :
		       next - 1;
}

/* Returns the text after the key in the env of a trace's metadata, or NULL. */
static const char *env_find(const char *metadata, const char *key)
{
	AUTO_FREE char *label = format_text("\n\t%s = ", key);
	const char *found = metadata ? strstr(metadata, label) : NULL;

	return found ? found + strlen(label) : NULL;
}

/* Adds the traits that the traces show. Returns whether any trace tells how it ended. */
static bool traits_add(struct boot *boot, int folder_fd, const char *pattern)
{
	AUTO_JSON *paths = path_glob(folder_fd, pattern);
	bool any = false;

	for (size_t i = 0; i < json_array_size(paths); i++) {
		AUTO_FREE char *metadata = whole_file_read(
			folder_fd, json_string_value(json_array_get(paths, i)), &(size_t){ 0 });
		const char *ended = env_find(metadata, "weft_ended");
		const char *alive_ns = env_find(metadata, "weft_alive_ns");

		if (!ended || !alive_ns)
			continue;
		any = true;
		boot->has[TRAIT_FAILED] |=
			!fnmatch("\"panic\"*", ended, 0) || !fnmatch("\"reset\"*", ended, 0);
		boot->has[TRAIT_BRIEF] |= strtoull(alive_ns, NULL, 10) < BRIEF_NS;
	}
	return any;
}

/* A boot that left no recording is taken to be like the one before, and the very first as brief. */
static void ending_judge(const struct boots *boots, struct boot *boot, const struct boot *before)
{
	AUTO_FREE char *recovered = member_path(boots, boot->number, BOOT_RECOVERED);
	AUTO_CLOSE int fd = path_find(AT_FDCWD, recovered);
	bool is_known = traits_add(boot, fd, "*/kernel/metadata");

	is_known |= traits_add(boot, fd, "*/ust/uid/*/*/metadata");
	for (int trait = 0; trait < NR_TRAITS; trait++) {
		if (!is_known)
			boot->has[trait] = before ? before->has[trait] : trait == TRAIT_BRIEF;
		boot->is_first[trait] = boot->has[trait] && !(before && before->has[trait]);
	}
}

static const char *const trait_keys[NR_TRAITS][2] = {
	[TRAIT_FAILED] = { "failed", "first_failed" },
	[TRAIT_BRIEF] = { "brief", "first_brief" },
};

/* The boot before may be removed, so the judgement is stored. If that fails, it is made again. */
static void ending_settle(const struct boots *boots, struct boot *boot, const struct boot *before)
{
	AUTO_FREE char *path = member_path(boots, boot->number, ENDING_FILE);
	AUTO_JSON *stored = json_load_file(path, 0, NULL);
	AUTO_JSON *judged = json_object();

	if (!stored)
		ending_judge(boots, boot, before);
	for (int trait = 0; trait < NR_TRAITS; trait++) {
		boot->has[trait] |= json_flag(stored, trait_keys[trait][0]);
		boot->is_first[trait] |= json_flag(stored, trait_keys[trait][1]);
		json_object_set_new(judged, trait_keys[trait][0], json_boolean(boot->has[trait]));
		json_object_set_new(judged, trait_keys[trait][1],
				    json_boolean(boot->is_first[trait]));
	}
	if (!stored && !json_dump_file(judged, path, 0))
		tree_sync(AT_FDCWD, path);
}

static uint64_t boot_bytes(const struct boots *boots, unsigned int number)
{
	uint64_t size_bytes = 0;

	for (size_t i = 0; i < json_array_size(boots->roots); i++) {
		AUTO_FREE char *folder = boot_folder(root_at(boots, i), number);

		size_bytes += tree_bytes(folder);
	}
	return size_bytes;
}

/* Each folder is hidden first, so that a reset leaves no part that could pass for the whole. */
static void boot_remove(const struct boots *boots, unsigned int number)
{
	for (size_t i = 0; i < json_array_size(boots->roots); i++) {
		AUTO_FREE char *folder = boot_folder(root_at(boots, i), number);
		AUTO_FREE char *hidden = format_text("%s/" REMOVED_NAME, root_at(boots, i));

		tree_remove(hidden);
		/* On a disk that is full, even a new name may be refused. */
		if (!rename(folder, hidden))
			tree_remove(hidden);
		else if (errno == ENOSPC || errno == EDQUOT)
			tree_remove(folder);
	}
}

static uint64_t limit_bytes(const struct boots *boots)
{
	uint64_t most_bytes = DEFAULT_BYTES;
	struct statvfs disk;

	if (!boots->fits_disk)
		return boots->most_bytes ? boots->most_bytes : UINT64_MAX;
	for (size_t i = 0; i < json_array_size(boots->roots); i++) {
		if (!statvfs(root_at(boots, i), &disk) && disk.f_blocks)
			most_bytes = MIN(most_bytes,
					 (uint64_t)disk.f_blocks * disk.f_frsize / DISK_PARTS);
	}
	return most_bytes;
}

/* The newest boot has not been recovered yet, so how it ended is not known. */
static uint64_t list_survey(const struct boots *boots, const struct boot_list *list)
{
	struct boot *latest_first[NR_TRAITS] = { 0 };
	uint64_t total_bytes = 0;

	for (size_t i = 0; i < list->count; i++) {
		struct boot *boot = &list->items[i];

		if (i + 1 < list->count)
			ending_settle(boots, boot, i ? boot - 1 : NULL);
		boot->stays = i + 2 >= list->count;
		boot->size_bytes = boot_bytes(boots, boot->number);
		total_bytes += boot->size_bytes;
		for (int trait = 0; trait < NR_TRAITS; trait++)
			latest_first[trait] = boot->is_first[trait] ? boot : latest_first[trait];
	}
	for (int trait = 0; trait < NR_TRAITS; trait++) {
		if (latest_first[trait])
			latest_first[trait]->stays = true;
	}
	return total_bytes;
}

void boots_prune(const struct boots *boots)
{
	struct boot_list list = list_read(boots);
	uint64_t total_bytes = list_survey(boots, &list), most_bytes = limit_bytes(boots);
	size_t most_count = boots->fits_disk || boots->most_bytes ? MOST_BOOTS : SIZE_MAX;
	size_t count = list.count;

	for (int firsts_too = 0; firsts_too < 2; firsts_too++) {
		for (size_t i = 0; i < list.count; i++) {
			struct boot *boot = &list.items[i];
			bool is_first = boot->is_first[TRAIT_FAILED] || boot->is_first[TRAIT_BRIEF];

			if (boot->stays || is_first != firsts_too ||
			    (total_bytes <= most_bytes && count <= most_count))
				continue;
			boot_remove(boots, boot->number);
			total_bytes -= boot->size_bytes;
			count--;
		}
	}
	free(list.items);
}
