// SPDX-License-Identifier: MIT
/*
 * Part of the dl helper: announces an exec, since the new program may record nothing. libc's
 * functions call each other directly, so each one has a wrapper.
 */
#include <alloca.h>
#include <dlfcn.h>
#include <stdarg.h>

#include "process.h"

/* A program may test whether a function exists, so the helper has only those that its libc has. */
#if defined(__GLIBC__) && __GLIBC_MINOR__ >= 34
#define HAS_EXECVEAT
#endif

typedef char *const words_t[];

static struct {
	int (*execv)(const char *path, words_t argv);
	int (*execvp)(const char *file, words_t argv);
	int (*execve)(const char *path, words_t argv, words_t envp);
	int (*execvpe)(const char *file, words_t argv, words_t envp);
	int (*fexecve)(int fd, words_t argv, words_t envp);
	int (*execveat)(int fd, const char *path, words_t argv, words_t envp, int flags);
	int (*execl)(const char *path, const char *first, ...);
	int (*execlp)(const char *file, const char *first, ...);
	int (*execle)(const char *path, const char *first, ...);
} next;

#define FIND(name) WRITE_ONCE(next.name, (__typeof__(next.name))dlsym(RTLD_NEXT, #name))

/* Ahead of time, since a signal handler or the child of a threaded program may not call dlsym(). */
static __attribute__((constructor)) void next_find(void)
{
	FIND(execv);
	FIND(execvp);
	FIND(execve);
	FIND(execvpe);
	FIND(fexecve);
	FIND(execl);
	FIND(execlp);
	FIND(execle);
#ifdef HAS_EXECVEAT
	FIND(execveat);
#endif
}

#define NEXT(name) (READ_ONCE(next.name) ? (void)0 : next_find(), READ_ONCE(next.name))

#define ANNOUNCED(name, ...)                                 \
	({                                                   \
		__typeof__(next.name) call = NEXT(name);     \
		bool is_announced = process_exec_announce(); \
		int result = call(__VA_ARGS__);              \
                                                             \
		if (is_announced)                            \
			process_exec_retract();              \
		result;                                      \
	})

WEFT_API int execv(const char *path, words_t argv)
{
	return ANNOUNCED(execv, path, argv);
}

WEFT_API int execvp(const char *file, words_t argv)
{
	return ANNOUNCED(execvp, file, argv);
}

WEFT_API int execve(const char *path, words_t argv, words_t envp)
{
	return ANNOUNCED(execve, path, argv, envp);
}

WEFT_API int execvpe(const char *file, words_t argv, words_t envp)
{
	return ANNOUNCED(execvpe, file, argv, envp);
}

WEFT_API int fexecve(int fd, words_t argv, words_t envp)
{
	return ANNOUNCED(fexecve, fd, argv, envp);
}

#ifdef HAS_EXECVEAT
WEFT_API int execveat(int fd, const char *path, words_t argv, words_t envp, int flags)
{
	return ANNOUNCED(execveat, fd, path, argv, envp, flags);
}
#endif

enum list_kind {
	LIST_WITH_PATH,
	LIST_WITH_FILE,
	LIST_WITH_ENVIRONMENT,
};

/* As in libc, the first word counts even if it is NULL. */
static size_t list_length(va_list *rest)
{
	size_t count = 1;
	va_list copy;

	va_copy(copy, *rest);
	while (va_arg(copy, const char *))
		count++;
	va_end(copy);
	return count;
}

#define SHORT_LIST_WORDS 16
#define FOUR(words) (words)[0], (words)[1], (words)[2], (words)[3]
#define SHORT_LIST(words) FOUR(words), FOUR((words) + 4), FOUR((words) + 8), FOUR((words) + 12)

/*
 * Another library may define only some of these functions, so a short list is padded, and goes to
 * the function that was called. A long one can only become an array, on the stack as in libc.
 */
static int list_exec(enum list_kind kind, const char *path, const char *first, va_list *rest)
{
	size_t nr_words = list_length(rest) + 1 + (kind == LIST_WITH_ENVIRONMENT);
	char **words = alloca((nr_words + SHORT_LIST_WORDS) * sizeof(*words));
	char *last = NULL;
	bool is_short = nr_words <= SHORT_LIST_WORDS;

	words[0] = (char *)first;
	for (size_t i = 1; i < SHORT_LIST_WORDS; i++)
		words[i] = NULL;
	for (size_t i = 1; i < nr_words; i++)
		words[i] = last = va_arg(*rest, char *);
	if (kind == LIST_WITH_ENVIRONMENT)
		return is_short ? ANNOUNCED(execle, path, SHORT_LIST(words)) :
				  ANNOUNCED(execve, path, words, (void *)last);
	if (kind == LIST_WITH_FILE)
		return is_short ? ANNOUNCED(execlp, path, SHORT_LIST(words)) :
				  ANNOUNCED(execvp, path, words);
	return is_short ? ANNOUNCED(execl, path, SHORT_LIST(words)) : ANNOUNCED(execv, path, words);
}

#define LIST_WRAPPER(name, kind)                                    \
	WEFT_API int name(const char *path, const char *first, ...) \
	{                                                           \
		va_list rest;                                       \
		int result;                                         \
                                                                    \
		va_start(rest, first);                              \
		result = list_exec(kind, path, first, &rest);       \
		va_end(rest);                                       \
		return result;                                      \
	}

LIST_WRAPPER(execl, LIST_WITH_PATH)
LIST_WRAPPER(execlp, LIST_WITH_FILE)
LIST_WRAPPER(execle, LIST_WITH_ENVIRONMENT)
