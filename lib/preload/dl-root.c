// SPDX-License-Identifier: MIT
/*
 * Records chroot(). A program inside can name its binaries only from its own root, and cannot learn
 * where that is. So the one who goes in tells readers where to look.
 */
#include <dlfcn.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

#include <weft/weft.h>

#include "lib/shared/sys.h"

WEFT_EVENT(lttng_ust_lib, chroot, (string, path));

static int (*next_chroot)(const char *path);

/* Done ahead of time, since a child of fork() may not be able to call the loader. */
static __attribute__((constructor)) void next_find(void)
{
	int saved_errno = errno;

	WRITE_ONCE(next_chroot, (__typeof__(next_chroot))dlsym(RTLD_NEXT, "chroot"));
	errno = saved_errno;
}

WEFT_API int chroot(const char *path)
{
	int saved_errno = errno, result;
	char root[PATH_MAX];
	bool has_folder = weft_enabled(lttng_ust_lib, chroot) && getcwd(root, sizeof(root));

	errno = saved_errno;
	if (!READ_ONCE(next_chroot))
		next_find();
	result = READ_ONCE(next_chroot)(path);
	if (result)
		return result;
	if (*path == '/') {
		weft_trace(lttng_ust_lib, chroot, path);
	} else if (has_folder && strlen(root) + 1 + strlen(path) < sizeof(root)) {
		memcpy(stpcpy(strchr(root, '\0'), "/"), path, strlen(path) + 1);
		weft_trace(lttng_ust_lib, chroot, root);
	}
	return 0;
}
