// SPDX-License-Identifier: MIT
/*
 * Usage: loader [STEP VALUE]...
 * Calls the loader, and prints all that it can tell of each result. It is also built as a library,
 * to which the step "enter" passes the remaining steps.
 */
#include <alloca.h>
#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#ifndef __GLIBC__
#define dlmopen(space, name, flags) dlopen(name, flags)
#endif

static void *last;

static void *result_print(const char *name, void *handle)
{
	int cause = errno;
	const char *said = dlerror(), *error = strdupa(said ? said : "fine");
	int (*which)(void) = handle ? (int (*)(void))dlsym(handle, "which") : NULL;
	struct link_map *map = NULL;
	long space = 0;

	if (handle) {
		last = handle;
		dlinfo(handle, RTLD_DI_LINKMAP, &map);
#ifdef __GLIBC__
		dlinfo(handle, RTLD_DI_LMID, &space);
#endif
	}
	dlerror();
	dprintf(STDOUT_FILENO, "  %s: \"%s\" gives %d in space %ld; errno %d; %s\n", name,
		map ? map->l_name : "", which ? which() : 0, space, cause, error);
	return handle;
}

static void next_print(const char *name)
{
	void *address = dlsym(RTLD_NEXT, name);
	Dl_info found;

	dprintf(STDOUT_FILENO, "  %s: %s\n", name,
		address && dladdr(address, &found) ? found.dli_fname : dlerror());
}

int steps_take(char **args);

static int library_enter(void *handle, char **args)
{
	return !handle || ((int (*)(char **))dlsym(handle, "steps_take"))(args);
}

int steps_take(char **args)
{
	for (; *args; args += 2) {
		const char *step = args[0], *name = args[1];

		errno = EDOM;
		if (!strcmp(step, "open"))
			result_print(name, dlopen(name, RTLD_NOW));
		else if (!strcmp(step, "probe"))
			result_print(name, dlopen(name, RTLD_NOW | RTLD_NOLOAD));
		else if (!strcmp(step, "flagless"))
			result_print(name, dlopen(name, 0));
		else if (!strcmp(step, "apart"))
			result_print(name, dlmopen(LM_ID_NEWLM, name, RTLD_NOW));
		else if (!strcmp(step, "close") && last)
			dprintf(STDOUT_FILENO, "  closed: %d\n", dlclose(last));
		else if (!strcmp(step, "next"))
			next_print(name);
		else if (!strcmp(step, "enter"))
			return library_enter(dlopen(name, RTLD_NOW), args + 2);
		else if (!strcmp(step, "enter-apart"))
			return library_enter(dlmopen(LM_ID_NEWLM, name, RTLD_NOW), args + 2);
		else if ((!strcmp(step, "chdir") && chdir(name)) ||
			 (!strcmp(step, "unlink") && unlink(name)))
			return 1;
	}
	return 0;
}

int main(int argc, char **argv)
{
	return steps_take(argv + 1);
}
