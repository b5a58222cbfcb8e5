// SPDX-License-Identifier: MIT
#include "daemon/base/util.h"

#include <err.h>
#include <fcntl.h>
#include <stdarg.h>
#include <sys/stat.h>

NOINLINE void *must(void *pointer)
{
	if (!pointer)
		errx(EXIT_FAILURE, "out of memory");
	return pointer;
}

NOINLINE void *zeros_alloc(size_t bytes)
{
	return must(calloc(1, bytes));
}

char *format_text(const char *format, ...)
{
	va_list args;
	char *text;
	int length;

	va_start(args, format);
	length = vasprintf(&text, format, args);
	va_end(args);
	return must(length < 0 ? NULL : text);
}

int fail(struct error *error, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vsnprintf(error->text, sizeof(error->text), format, args);
	error->code = NULL;
	va_end(args);
	return -1;
}

const char *size_text(char text[16], uint64_t bytes)
{
	static const char units[][4] = { "B", "KiB", "MiB", "GiB", "TiB" };
	double value = (double)bytes;
	size_t unit = 0;

	for (; value >= 1024 && unit + 1 < ARRAY_SIZE(units); unit++)
		value /= 1024;
	snprintf(text, 16, "%.*f %s", value != (double)(uint64_t)value, value, units[unit]);
	return text;
}

const char *date_stamp(char text[32])
{
	time_t now = time(NULL);
	struct tm local;

	strftime(text, 32, "%Y%m%d-%H%M%S", localtime_r(&now, &local));
	return text;
}

bool file_is_at(int fd, int folder_fd, const char *path)
{
	struct stat held, named;

	return !fstat(fd, &held) && !fstatat(folder_fd, path, &named, AT_SYMLINK_NOFOLLOW) &&
	       held.st_dev == named.st_dev && held.st_ino == named.st_ino;
}
