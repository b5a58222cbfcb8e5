// SPDX-License-Identifier: MIT
/*
 * Debian builds the daemon's libraries only for glibc. These are their calls that musl lacks, in
 * Debian 12 or later. Each passes its arguments to musl's plain function.
 */
#include <dirent.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* The formats are those of the libraries. */
#pragma GCC diagnostic ignored "-Wformat-nonliteral"

/* Defines the symbol @name, which returns @call. It is weak, since an older musl has some itself.
 */
#define FORWARD(type, name, parameters, call)                              \
	__attribute__((weak)) type glibc_##name parameters __asm__(#name); \
	type glibc_##name parameters                                       \
	{                                                                  \
		return call;                                               \
	}

/* The same for a function whose arguments after "format" reach @call as "args". */
#define FORWARD_LIST(name, parameters, call)        \
	int glibc_##name parameters __asm__(#name); \
	int glibc_##name parameters                 \
	{                                           \
		va_list args;                       \
		int result;                         \
                                                    \
		va_start(args, format);             \
		result = call;                      \
		va_end(args);                       \
		return result;                      \
	}

/* clang-format off */
FORWARD_LIST(__printf_chk, (int flag, const char *format, ...), vprintf(format, args))
FORWARD_LIST(__fprintf_chk, (FILE *file, int flag, const char *format, ...),
	     vfprintf(file, format, args))
FORWARD_LIST(__sprintf_chk, (char *text, int flag, size_t room, const char *format, ...),
	     vsnprintf(text, room < INT_MAX ? room : INT_MAX, format, args))
FORWARD_LIST(__snprintf_chk, (char *text, size_t size, int flag, size_t room, const char *format, ...),
	     vsnprintf(text, size, format, args))
FORWARD_LIST(__asprintf_chk, (char **text, int flag, const char *format, ...),
	     vasprintf(text, format, args))
FORWARD_LIST(__isoc23_sscanf, (const char *text, const char *format, ...),
	     vsscanf(text, format, args))

/* NOLINTNEXTLINE(clang-analyzer-security.insecureAPI.strcpy) */
FORWARD(char *, __strcpy_chk, (char *to, const char *from, size_t room), strcpy(to, from))
FORWARD(int, __vfprintf_chk, (FILE *file, int flag, const char *format, va_list args),
	vfprintf(file, format, args))
FORWARD(int, __vsnprintf_chk,
	(char *text, size_t size, int flag, size_t room, const char *format, va_list args),
	vsnprintf(text, size, format, args))
FORWARD(int, __vasprintf_chk, (char **text, int flag, const char *format, va_list args),
	vasprintf(text, format, args))
FORWARD(char *, __strncpy_chk, (char *to, const char *from, size_t size), strncpy(to, from, size))
FORWARD(void *, __memcpy_chk, (void *to, const void *from, size_t size), memcpy(to, from, size))
FORWARD(ssize_t, __pread_chk, (int fd, void *to, size_t size, off_t at), pread(fd, to, size, at))

FORWARD(long, __isoc23_strtol, (const char *text, char **end, int base), strtol(text, end, base))
FORWARD(long long, __isoc23_strtoll, (const char *text, char **end, int base),
	strtoll(text, end, base))
FORWARD(unsigned long, __isoc23_strtoul, (const char *text, char **end, int base),
	strtoul(text, end, base))
FORWARD(unsigned long long, __isoc23_strtoull, (const char *text, char **end, int base),
	strtoull(text, end, base))

FORWARD(int, stat64, (const char *path, struct stat *status), stat(path, status))
FORWARD(off_t, lseek64, (int fd, off_t offset, int whence), lseek(fd, offset, whence))
FORWARD(struct dirent *, readdir64, (DIR *folder), readdir(folder))
/* clang-format on */
