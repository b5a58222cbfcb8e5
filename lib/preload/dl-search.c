// SPDX-License-Identifier: MIT
#include "dl-search.h"

#include <ctype.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "lib/loaded.h"
#include "lib/shared/sys.h"

#ifdef __GLIBC__

/* Like the loader, takes code that is in no binary for the program's. */
static struct link_map *map_at(const void *address)
{
	struct link_map *map;
	Dl_info unused;

	return dladdr1(address, &unused, (void **)&map, RTLD_DL_LINKMAP) ? map : _r_debug.r_map;
}

static size_t origin_token_length(const char *text)
{
	size_t length = strlen("$ORIGIN");

	if (!strncmp(text, "${ORIGIN}", length + 2))
		return length + 2;
	if (strncmp(text, "$ORIGIN", length) != 0)
		return 0;
	return isalnum((unsigned char)text[length]) || text[length] == '_' ? 0 : length;
}

static NOINLINE void *open_from_origin(const struct link_map *caller, const char *name, int flags,
				       dl_open_fn *open, const void *arg)
{
	char buffer[PATH_MAX], expanded[PATH_MAX], *end = expanded;
	const char *path = weft_loaded_path(caller->l_name, buffer);
	const char *slash = path ? strrchr(path, '/') : NULL;

	for (const char *at = name; slash && *at;) {
		size_t token = origin_token_length(at), length = token ? (size_t)(slash - path) : 1;

		if (length >= (size_t)(expanded + sizeof(expanded) - end))
			return open(name, flags, arg);
		end = mempcpy(end, token ? path : at, length);
		at += token ? token : 1;
	}
	*end = '\0';
	return open(slash ? expanded : name, flags, arg);
}

/* The folders that @map searches, in order; or NULL. malloc() would show up as the program's. */
static Dl_serinfo *folders_get(struct link_map *map)
{
	Dl_serinfo size, *folders;

	if (dlinfo(map, RTLD_DI_SERINFOSIZE, &size))
		return NULL;
	folders = mmap(NULL, size.dls_size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1,
		       0);
	if (folders == MAP_FAILED)
		return NULL;
	folders->dls_size = size.dls_size;
	folders->dls_cnt = size.dls_cnt;
	if (dlinfo(map, RTLD_DI_SERINFO, folders))
		folders->dls_cnt = 0;
	return folders;
}

static void folders_put(Dl_serinfo *folders)
{
	if (folders)
		munmap(folders, folders->dls_size);
}

/* The loader passes over a library for another kind of machine. */
static bool is_candidate(const char *path, const ElfW(Ehdr) * ours)
{
	int fd = (int)syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
	ElfW(Ehdr) header;
	bool foreign;

	if (fd < 0)
		return false;
	foreign = syscall(SYS_read, fd, &header, sizeof(header)) == sizeof(header) &&
		  !memcmp(header.e_ident, ELFMAG, SELFMAG) &&
		  (header.e_ident[EI_CLASS] != ours->e_ident[EI_CLASS] ||
		   header.e_machine != ours->e_machine);
	syscall(SYS_close, fd);
	return !foreign;
}

/* Both lists end with the system's folders, which the loader's cache goes before. */
static bool path_find(struct link_map *caller, const char *name, char path[PATH_MAX])
{
	extern HIDDEN const ElfW(Ehdr) __ehdr_start;
	Dl_serinfo *theirs = folders_get(caller), *ours = folders_get(map_at(&__ehdr_start));
	unsigned int count = theirs && ours ? theirs->dls_cnt : 0;
	bool found = false;

	for (unsigned int i = count ? ours->dls_cnt : 0; count && i; count--, i--) {
		const Dl_serpath *their_list = theirs->dls_serpath, *our_list = ours->dls_serpath;

		if (strcmp(their_list[count - 1].dls_name, our_list[i - 1].dls_name) != 0)
			break;
	}
	for (unsigned int i = 0; i < count && !found; i++) {
		const Dl_serpath *list = theirs->dls_serpath;

		found = snprintf(path, PATH_MAX, "%s/%s", list[i].dls_name, name) < PATH_MAX &&
			is_candidate(path, &__ehdr_start);
	}
	folders_put(theirs);
	folders_put(ours);
	return found;
}

static NOINLINE void *open_from_run_path(struct link_map *caller, const char *name, int flags,
					 dl_open_fn *open, const void *arg)
{
	int saved_errno = errno;
	char path[PATH_MAX];
	bool found = path_find(caller, name, path);
	/* A library that is loaded already under this name wins over any file. */
	void *handle = found ? open(name, flags | RTLD_NOLOAD, arg) : NULL;

	errno = saved_errno;
	return handle ? handle : open(found ? path : name, flags, arg);
}

void *dl_open_as(const void *caller, const char *name, int flags, dl_open_fn *open, const void *arg)
{
	if (name && *name && !strchr(name, '/'))
		return open_from_run_path(map_at(caller), name, flags, open, arg);
	if (name && strchr(name, '$'))
		return open_from_origin(map_at(caller), name, flags, open, arg);
	return open(name, flags, arg);
}

#else

/* musl's search is the same for every caller. */
void *dl_open_as(const void *caller, const char *name, int flags, dl_open_fn *open, const void *arg)
{
	return open(name, flags, arg);
}

#endif
