// SPDX-License-Identifier: MIT
/* What a round must not leave behind. */
#include <fnmatch.h>
#include <glob.h>
#include <sys/stat.h>

#include "round.h"

/* Slots retire, and arenas that nothing maps are freed, in the background. */
#define SETTLE_NS (10 * NS_PER_S)

/* The largest registry, and the control words of rings, which are never freed. */
#define MAX_IDLE_ARENA_BYTES (20 << 20)

/* Returns the name of a file that the daemon has open and should not, or NULL. */
static const char *leaked_file(pid_t pid)
{
	static const char *const allowed[] = { "anon_inode:*", "/dev/null",	      "/dev/weft",
					       RUNDIR,	       RUNDIR "/weft-1*[!)]", "/sys/*",
					       "/proc/*" };
	static char target[PATH_MAX];
	unsigned int nr_sockets = 0, nr_mounts = 0;
	bool is_leak = false;
	glob_t paths;

	snprintf(target, sizeof(target), "/proc/%d/fd/*", pid);
	CHECK(!glob(target, 0, NULL, &paths));
	for (size_t i = 0; !is_leak && i < paths.gl_pathc; i++) {
		ssize_t length = readlink(paths.gl_pathv[i], target, sizeof(target) - 1);

		if (length < 0)
			continue;
		target[length] = '\0';
		/* It has its socket and its beacon, and may listen for the kernel's news. */
		is_leak = !!fnmatch("socket:*", target, 0) || ++nr_sockets > 2U + !!R->bystander;
		/* This is the name of its one mount of tracefs. */
		is_leak &= strcmp(target, "/") != 0 || ++nr_mounts > 1;
		for (size_t j = 0; j < ARRAY_SIZE(allowed); j++)
			is_leak &= !!fnmatch(allowed[j], target, 0);
		is_leak |= !fnmatch("*.state/[0-9]*", target, 0);
	}
	globfree(&paths);
	return is_leak ? target : NULL;
}

void daemon_leaks_check(pid_t pid)
{
	uint64_t deadline_ns = weft_now_ns() + SETTLE_NS;
	const char *leak;

	while ((leak = leaked_file(pid))) {
		if (weft_now_ns() > deadline_ns) {
			command_run("ls -l /proc/%d/fd", pid);
			round_fail("the daemon still has %s open", leak);
		}
		usleep(2000);
	}
}

void file_leaks_check(void)
{
	struct stat st;
	glob_t paths;

	glob("{" RUNDIR "/*," RUNDIR
	     "/*/*,disk/trace/.[!.]*,disk/trace/archives/.[!.]*,recording-*/.[!.]*}",
	     GLOB_BRACE, NULL, &paths);
	for (size_t i = 0; i < paths.gl_pathc; i++) {
		const char *path = paths.gl_pathv[i];

		/* The file of lives is a part of the recording. */
		if (!fnmatch("*/.lives", path, 0))
			continue;
		CHECK(!lstat(path, &st));
		/* A ruined arena may pass for one of an earlier boot, which is set aside. */
		if (fnmatch(R->ruined ? RUNDIR "/weft-1-*.arena*" : RUNDIR "/weft-1-*.arena", path,
			    FNM_PATHNAME))
			round_fail("%s is left behind", path);
		if (st.st_blocks * 512 > MAX_IDLE_ARENA_BYTES && !R->ruined)
			round_fail("%s still holds rings", path);
	}
	globfree(&paths);
}
