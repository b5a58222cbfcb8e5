// SPDX-License-Identifier: MIT
#include "tools/plant/loader.h"

#include <dirent.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "daemon/base/elf-info.h"
#include "tools/cli/list-file.h"

/* Debian's loader searches its machine's own folders even if there is no cache. */
#define MULTIARCH(triplet) "/lib/" triplet ":/usr/lib/" triplet ":"
/* clang-format off */
#define USUAL_FOLDERS MULTIARCH("x86_64-linux-gnu") MULTIARCH("i386-linux-gnu") \
	MULTIARCH("aarch64-linux-gnu") MULTIARCH("arm-linux-gnueabihf") \
	"/lib64:/usr/lib64:/lib:/usr/local/lib:/usr/lib"
/* clang-format on */
#define MAX_CACHE_BYTES (64 * MIB)
#define MAX_INTERPRETERS 4
#define MAX_LINKS 40

struct search {
	pid_t pid;
	const struct image *user;
	const char *name;
	bool is_exact;
	image_visit_fn *visit;
};

/* A link's absolute target is in the process's own root. Only a path's last name is followed so. */
static int rooted_open(pid_t pid, const char *path)
{
	AUTO_FREE char *whole = NULL;
	char target[PATH_MAX];
	ssize_t length;

	if (!pid)
		return regular_file_open(path);
	whole = format_text("/proc/%d/%s/%s", pid, *path == '/' ? "root" : "cwd", path);
	for (int i = 0; i < MAX_LINKS; i++) {
		char *before = whole;

		length = readlink(whole, target, sizeof(target) - 1);
		if (length <= 0)
			break;
		target[length] = '\0';
		*strrchr(before, '/') = '\0';
		whole = *target == '/' ? format_text("/proc/%d/root%s", pid, target) :
					 format_text("%s/%s", before, target);
		free(before);
	}
	return regular_file_open(whole);
}

/* An image is known by the numbers of its mappings, and on overlayfs or Btrfs stat() has others. */
const struct image *loader_open(pid_t pid, const char *path)
{
	AUTO_CLOSE int fd = rooted_open(pid, path);
	void *memory = fd < 0 ? MAP_FAILED : mmap(NULL, 1, PROT_READ, MAP_PRIVATE, fd, 0);
	const struct mapping *mapping;
	const struct image *image;
	struct process self;

	if (memory == MAP_FAILED) {
		if (!access(path, R_OK))
			errno = ENOEXEC;
		return NULL;
	}
	process_read(0, &self);
	mapping = process_mapping_at(&self, memory);
	image = mapping ? image_of_mapping(getpid(), mapping) : NULL;
	process_free(&self);
	munmap(memory, 1);
	errno = ENOEXEC;
	return image;
}

/* Returns the program that a script's first line names, also by way of env; or NULL. */
static char *interpreter_read(const char *path)
{
	AUTO_CLOSE int fd = regular_file_open(path);
	char line[256] = "", *rest, *word;

	if (fd < 0 || read(fd, line, sizeof(line) - 1) < 2 || strncmp(line, "#!", 2) != 0)
		return NULL;
	line[strcspn(line, "\n")] = '\0';
	word = strtok_r(line + 2, " \t", &rest);
	if (word && !strcmp(basename(word), "env")) {
		do
			word = strtok_r(NULL, " \t", &rest);
		while (word && (*word == '-' || strchr(word, '=')));
	}
	return word ? file_locate(word) : NULL;
}

/* As execvp(), this passes over the working folder, which file_locate() tries first. */
static char *command_locate(const char *command)
{
	const char *variable = getenv("PATH");
	AUTO_FREE char *folders = must(strdup(variable ? variable : "/bin:/usr/bin"));
	struct stat status;

	for (char *rest = folders, *folder;
	     !strchr(command, '/') && (folder = strsep(&rest, ":"));) {
		char *path = format_text("%s/%s", *folder ? folder : ".", command);

		if (!stat(path, &status) && S_ISREG(status.st_mode) && !access(path, X_OK))
			return path;
		free(path);
	}
	return must(strdup(command));
}

const struct image *loader_program(const char *command)
{
	AUTO_FREE char *path = command_locate(command);

	for (int i = 0; i < MAX_INTERPRETERS; i++) {
		char *interpreter = interpreter_read(path);

		if (!interpreter)
			break;
		free(path);
		path = interpreter;
	}
	return loader_open(0, path);
}

/* What may follow a library's name is a version and ".so", as in "-2.31.so" or ".so.6". */
static bool is_stem(const char *file, const char *name)
{
	const char *rest = file + strlen(name);

	if (strncmp(file, name, strlen(name)) != 0)
		return false;
	if (strstr(name, ".so"))
		return !*rest || *rest == '.';
	if (*rest == '-')
		rest += strspn(rest, "-0123456789.") - 1;
	return !*rest || (!strncmp(rest, ".so", 3) && (!rest[3] || rest[3] == '.'));
}

bool loader_is_called(const char *path, const char *name)
{
	const char *last = strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
	AUTO_FREE char *file = must(strdup(last));
	char *deleted = strstr(file, " (deleted)");

	if (deleted)
		*deleted = '\0';
	return is_stem(file, name) || (!strncmp(file, "lib", 3) && is_stem(file + 3, name));
}

static bool path_try(const struct search *search, const char *path)
{
	const struct image *image = loader_open(search->pid, path);
	GElf_Ehdr own, users;

	if (!image || !gelf_getehdr(image->elf, &own) || !gelf_getehdr(search->user->elf, &users) ||
	    own.e_machine != users.e_machine || own.e_ident[EI_CLASS] != users.e_ident[EI_CLASS])
		return false;
	search->visit(image);
	return true;
}

static bool folder_search(const struct search *search, const char *folder)
{
	AUTO_FREE char *path = NULL;
	bool found = false;
	DIR *listing;

	if (search->is_exact)
		return path_try(search, path = format_text("%s/%s", folder, search->name));
	path = format_text("/proc/%d/%s/%s", search->pid ? search->pid : getpid(),
			   *folder == '/' ? "root" : "cwd", folder);
	listing = opendir(path);
	for (const struct dirent *entry; listing && (entry = readdir(listing));) {
		if (!strstr(entry->d_name, ".so") || !loader_is_called(entry->d_name, search->name))
			continue;
		free(path);
		found |= path_try(search, path = format_text("%s/%s", folder, entry->d_name));
	}
	if (listing)
		closedir(listing);
	return found;
}

/* @owner is the binary whose folder $ORIGIN stands for. */
static bool folders_search(const struct search *search, const char *list, const struct image *owner)
{
	AUTO_FREE char *copy = list ? must(strdup(list)) : NULL;
	const char *slash = strrchr(owner->path, '/');

	for (char *rest = copy, *folder; (folder = strsep(&rest, ":"));) {
		size_t skip = !strncmp(folder, "$ORIGIN", 7)   ? 7 :
			      !strncmp(folder, "${ORIGIN}", 9) ? 9 :
								 0;
		AUTO_FREE char *whole =
			format_text("%.*s%s", skip && slash ? (int)(slash - owner->path) : 0,
				    owner->path, *folder ? folder + skip : ".");

		if (folder_search(search, whole))
			return true;
	}
	return false;
}

/* Each format of the cache has its paths as C strings. All builds for the hardware are visited. */
static bool cache_search(const struct search *search)
{
	AUTO_CLOSE int fd = rooted_open(search->pid, "/etc/ld.so.cache");
	off_t size_bytes = fd < 0 ? 0 : lseek(fd, 0, SEEK_END);
	AUTO_FREE char *cache = NULL;
	bool found = false;

	if (size_bytes <= 0 || size_bytes > (off_t)MAX_CACHE_BYTES)
		return false;
	cache = must(calloc(1, (size_t)size_bytes + 1));
	size_bytes = pread(fd, cache, (size_t)size_bytes, 0);
	for (const char *path = cache; path < cache + size_bytes; path += strlen(path) + 1) {
		if (*path == '/' &&
		    (search->is_exact ? !strcmp(strrchr(path, '/') + 1, search->name) :
					loader_is_called(path, search->name)))
			found |= path_try(search, path);
	}
	return found;
}

/* Returns the string of the dynamic entry with that tag that follows @nr_skipped others, or NULL.
 */
static const char *dynamic_text(const struct image *image, int64_t tag, unsigned int nr_skipped)
{
	for (Elf_Scn *section = NULL; (section = elf_nextscn(image->elf, section));) {
		GElf_Shdr header;
		Elf_Data *data;
		GElf_Dyn entry;

		if (!gelf_getshdr(section, &header) || header.sh_type != SHT_DYNAMIC)
			continue;
		data = elf_getdata(section, NULL);
		for (int i = 0; data && gelf_getdyn(data, i, &entry) && entry.d_tag; i++) {
			if (entry.d_tag == tag && !nr_skipped--)
				return elf_strptr(image->elf, header.sh_link, entry.d_un.d_val);
		}
	}
	return NULL;
}

static void library_search(const struct search *search, const struct image *program)
{
	const struct image *user = search->user;
	const char *run_path = dynamic_text(user, DT_RUNPATH, 0);
	AUTO_FREE char *variable =
		search->pid ? process_variable(search->pid, "LD_LIBRARY_PATH") : NULL;

	if (strchr(search->name, '/')) {
		path_try(search, search->name);
		return;
	}
	if (!run_path && (folders_search(search, dynamic_text(user, DT_RPATH, 0), user) ||
			  folders_search(search, dynamic_text(program, DT_RPATH, 0), program)))
		return;
	if (!folders_search(search, search->pid ? variable : getenv("LD_LIBRARY_PATH"), program) &&
	    !folders_search(search, run_path, user) && !cache_search(search))
		folders_search(search, USUAL_FOLDERS, user);
}

void loader_seek(pid_t pid, const struct image *user, const char *name, image_visit_fn *visit)
{
	library_search(&(struct search){ pid, user, name, false, visit }, user);
}

void loader_needs(pid_t pid, const struct image *user, const struct image *program,
		  image_visit_fn *visit)
{
	const char *name;

	for (unsigned int i = 0; (name = dynamic_text(user, DT_NEEDED, i)); i++)
		library_search(&(struct search){ pid, user, name, true, visit }, program);
	/* In musl, the loader is also the C library. */
	for (size_t i = 0; i < user->nr_segments; i++) {
		char path[PATH_MAX] = "";

		if (user->segments[i].p_type == PT_INTERP &&
		    pread(user->fd, path, sizeof(path) - 1, (off_t)user->segments[i].p_offset) > 0)
			path_try(&(struct search){ pid, user, path, true, visit }, path);
	}
}
