// SPDX-License-Identifier: MIT
#include "dl-caller.h"

#include <limits.h>
#include <link.h>
#include <string.h>

#include "loader-list.h"

struct survey {
	const char *name;
	uintptr_t caller;
	bool caller_is_found;
	bool paths_differ;
	bool is_loaded;
};

static bool binary_holds(const struct dl_phdr_info *info, uintptr_t address)
{
	for (unsigned int i = 0; i < info->dlpi_phnum; i++) {
		const ElfW(Phdr) *segment = &info->dlpi_phdr[i];

		if (segment->p_type == PT_LOAD &&
		    address - info->dlpi_addr - segment->p_vaddr < segment->p_memsz)
			return true;
	}
	return false;
}

static const ElfW(Dyn) * tag_find(const struct dl_phdr_info *info, long tag)
{
	for (unsigned int i = 0; i < info->dlpi_phnum; i++) {
		const ElfW(Dyn) *entry =
			(const void *)(info->dlpi_addr + info->dlpi_phdr[i].p_vaddr);

		for (; info->dlpi_phdr[i].p_type == PT_DYNAMIC && entry->d_tag != DT_NULL;
		     entry++) {
			if (entry->d_tag == tag)
				return entry;
		}
	}
	return NULL;
}

static bool has_soname(const struct dl_phdr_info *info, const char *name)
{
	const ElfW(Dyn) *soname = tag_find(info, DT_SONAME), *table = tag_find(info, DT_STRTAB);
	uintptr_t strings = table ? table->d_un.d_ptr : 0;

	if (!soname || !table)
		return false;
	/* The loader relocates the entry, unless it is read-only. */
	strings += binary_holds(info, strings) ? 0 : info->dlpi_addr;
	return !strcmp((const char *)strings + soname->d_un.d_val, name);
}

/* The helper's own run path is its folder. */
static NOINLINE bool folder_may_have(const char *file, const char *name)
{
	const char *slash = strrchr(file, '/');
	size_t length = slash ? (size_t)(slash + 1 - file) : 0;
	char path[PATH_MAX];

	if (length + strlen(name) >= sizeof(path))
		return true;
	memcpy(mempcpy(path, file, length), name, strlen(name) + 1);
	return !access(path, F_OK);
}

static int binary_survey(struct dl_phdr_info *info, size_t info_bytes, void *arg)
{
	struct survey *survey = arg;
	bool is_caller = binary_holds(info, survey->caller);
	const ElfW(Dyn) * flags;

	survey->caller_is_found |= is_caller;
	if (strchr(survey->name, '/'))
		return is_caller;
	flags = tag_find(info, DT_FLAGS_1);
	survey->is_loaded |= has_soname(info, survey->name);
	/* The caller may have inherited a DT_RPATH from any binary. */
	if (tag_find(info, DT_RPATH) ||
	    (is_caller &&
	     (tag_find(info, DT_RUNPATH) || (flags && (flags->d_un.d_val & DF_1_NODEFLIB)))) ||
	    (binary_holds(info, (uintptr_t)binary_survey) &&
	     folder_may_have(info->dlpi_name, survey->name)))
		survey->paths_differ = true;
	return 0;
}

enum dl_dependence dl_dependence_of(const char *name, const void *caller, bool in_own_space)
{
	struct survey survey = { .name = name, .caller = (uintptr_t)caller };

	if (!name || !*name)
		return DL_SAME_FOR_ALL;
	if (strchr(name, '$'))
		return DL_CALLER_MATTERS;
	/* This sees only the helper's namespace. */
	loader_list_walk(binary_survey, &survey);
	if (!survey.caller_is_found)
		return DL_CALLER_MATTERS;
	if (!survey.paths_differ)
		return DL_SAME_FOR_ALL;
	return survey.is_loaded && in_own_space ? DL_LOADED : DL_CALLER_MATTERS;
}
