// SPDX-License-Identifier: MIT
#include "fuzz.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdarg.h>
#include <sys/param.h>
#include <sys/stat.h>

static const uint8_t *input, *input_end;
static char scratch[] = "/dev/shm/weft-fuzz-XXXXXX";

void (*before_report)(void);

uint32_t choose(uint32_t limit)
{
	uint32_t value = 0;

	for (uint32_t rest = limit - 1; rest && input < input_end; rest >>= 8)
		value = value << 8 | *input++;
	return value % limit;
}

uint64_t choose_number(void)
{
	uint64_t value;

	switch (choose(4)) {
	case 0:
		return choose(4);
	case 1:
		return choose(256);
	case 2:
		value = 1ULL << choose(64);
		value += choose(3) - 1ULL;
		return one_in(4) ? -value : value;
	default:
		value = (uint64_t)choose(UINT32_MAX) << 32;
		return value | choose(UINT32_MAX);
	}
}

char *choose_text(size_t most)
{
	static const char awkward[] = "ab_*\"\\ \n/.%\x1b\xc3\xa9\xee\xbe\xff";
	size_t length = choose((uint32_t)most + 1);
	char *text = must(calloc(1, length + 1));
	bool any = one_in(4);

	for (size_t i = 0; i < length; i++)
		text[i] = any ? (char)(1 + choose(255)) : awkward[choose(sizeof(awkward) - 1)];
	return text;
}

void scribble(void *data, size_t size_bytes)
{
	for (uint32_t count = 1 + choose(3); size_bytes && count; count--) {
		size_t offset = choose((uint32_t)size_bytes);
		uint8_t *at = (uint8_t *)data + offset;
		uint64_t value = choose_number();
		size_t width = 1U << choose(4);

		if (one_in(3))
			*at ^= (uint8_t)(1U << choose(8));
		else
			memcpy(at, &value, MIN(width, size_bytes - offset));
	}
}

void damage(struct bytes *bytes, const char *const *words, size_t nr_words)
{
	for (uint32_t count = 1 + choose(3); count; count--) {
		size_t offset = choose((uint32_t)bytes->size_bytes + 1);
		size_t rest = bytes->size_bytes - offset, removed = one_in(16) ? rest : choose(4);
		AUTO_FREE char *text = choose_text(4);
		const char *added =
			nr_words && choose(4) ? words[choose((uint32_t)nr_words)] : text;
		char *old = bytes->data;
		FILE *out;

		if (one_in(3)) {
			scribble(old, bytes->size_bytes);
			continue;
		}
		removed = MIN(removed, rest);
		out = must(open_memstream(&bytes->data, &bytes->size_bytes));
		fwrite(old, 1, offset, out);
		for (uint32_t times = one_in(16) ? choose(600) : 1; times; times--)
			fputs(added, out);
		fwrite(old + offset + removed, 1, rest - removed, out);
		fclose(out);
		free(old);
	}
}

void *exact_copy(const void *data, size_t size_bytes)
{
	return memcpy(must(malloc(size_bytes)), data, size_bytes);
}

/* The sanitizers call these. */
void __asan_on_error(void);
void __ubsan_on_report(void);

void __asan_on_error(void)
{
	if (before_report)
		before_report();
}

void __ubsan_on_report(void)
{
	__asan_on_error();
}

void violated(const char *file, int line, const char *condition, const char *format, ...)
{
	va_list args;

	__asan_on_error();
	fprintf(stderr, "%s:%d: not true: %s\n", file, line, condition);
	va_start(args, format);
	vfprintf(stderr, format, args);
	va_end(args);
	fputc('\n', stderr);
	abort();
}

/* By descriptor, since an input may have made a path longer than a system call takes. */
static void entries_remove(int fd)
{
	DIR *folder = must(fdopendir(fd));
	struct stat top, st;

	REQUIRE(!fstat(fd, &top), "%m");
	for (struct dirent *entry; (entry = readdir(folder));) {
		const char *name = entry->d_name;

		if (!strcmp(name, ".") || !strcmp(name, "..") ||
		    fstatat(fd, name, &st, AT_SYMLINK_NOFOLLOW) || st.st_dev != top.st_dev)
			continue;
		if (S_ISDIR(st.st_mode))
			entries_remove(openat(fd, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW));
		unlinkat(fd, name, S_ISDIR(st.st_mode) ? AT_REMOVEDIR : 0);
	}
	closedir(folder);
}

void scratch_empty(int parent_fd, const char *path)
{
	entries_remove(openat(parent_fd, path, O_RDONLY | O_DIRECTORY));
}

static void scratch_remove(void)
{
	scratch_empty(AT_FDCWD, scratch);
	rmdir(scratch);
}

const char *scratch_folder(void)
{
	return scratch;
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
	REQUIRE(mkdtemp(scratch), "%m");
	atexit(scratch_remove);
	harness_init();
	return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes)
{
	input = data;
	input_end = data + size_bytes;
	harness_run();
	return 0;
}
