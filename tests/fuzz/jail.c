// SPDX-License-Identifier: MIT
#include "jail.h"

#include <err.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <stddef.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "fuzz.h"

static int root_fd, folder_fd, jail_fd;

static void proc_write(const char *path, const char *text)
{
	AUTO_CLOSE int fd = open(path, O_WRONLY);

	if (write(fd, text, strlen(text)) < 0)
		err(JAIL_IMPOSSIBLE, "cannot write %s", path);
}

#define DENY(name)                                             \
	BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##name, 0, 1), \
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EACCES)

static void calls_deny(void)
{
	struct sock_filter steps[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		DENY(socket),
		DENY(perf_event_open),
		DENY(bpf),
		DENY(mount),
		DENY(fsopen),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog program = { ARRAY_SIZE(steps), steps };

	if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
	    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program))
		err(JAIL_IMPOSSIBLE, "cannot filter system calls");
}

static void mounts_undo(void)
{
	umount2(scratch_folder(), MNT_DETACH);
}

void jail_init(void)
{
	AUTO_FREE char *uid = format_text("0 %u 1", geteuid());
	AUTO_FREE char *gid = format_text("0 %u 1", getegid());
	AUTO_FREE char *rundir = format_text("%s" JAIL_RUNDIR, scratch_folder());

	if (unshare(CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWNET))
		err(JAIL_IMPOSSIBLE, "cannot make namespaces");
	proc_write("/proc/self/setgroups", "deny");
	proc_write("/proc/self/uid_map", uid);
	proc_write("/proc/self/gid_map", gid);
	if (mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) ||
	    mount("tmpfs", scratch_folder(), "tmpfs", 0, "size=4M") || mkdir(rundir, 0700) ||
	    mount("tmpfs", rundir, "tmpfs", 0, "size=8M,mode=700"))
		err(JAIL_IMPOSSIBLE, "cannot mount on %s", scratch_folder());
	atexit(mounts_undo);
	calls_deny();
	root_fd = open("/", O_PATH);
	folder_fd = open(".", O_PATH);
	jail_fd = open(scratch_folder(), O_PATH);
	before_report = jail_leave;

	jail_enter();
	REQUIRE(access("/../../dev", F_OK) && access("../sys", F_OK), "the jail is open");
	REQUIRE(socket(AF_UNIX, SOCK_STREAM, 0) < 0, "the jail allows sockets");
	jail_leave();
}

void jail_enter(void)
{
	REQUIRE(!chroot(scratch_folder()) && !chdir("/"), "%m");
}

void jail_leave(void)
{
	if (fchdir(root_fd) || chroot(".") || fchdir(folder_fd))
		err(EXIT_FAILURE, "cannot leave the jail");
}

void jail_empty(void)
{
	scratch_empty(jail_fd, ".");
}
