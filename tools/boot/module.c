// SPDX-License-Identifier: MIT
#include "tools/boot/module.h"

#include <fcntl.h>
#include <libgen.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "daemon/base/module.h"
#include "daemon/base/tracefs.h"

#define PARAMETER_PREFIX "weft."

static void word_append(char **text, const char *word)
{
	AUTO_FREE char *before = *text;

	*text = format_text("%s %s", before, word);
}

/* modprobe takes parameters from the kernel's command line, but the kernel itself does not. */
static char *parameters_join(char **parameters)
{
	AUTO_FREE char *line = kernel_file_read(AT_FDCWD, "/proc/cmdline");
	char *text = must(strdup("")), *rest = line, *word;

	while ((word = strsep(&rest, " \n")) && strcmp(word, "--") != 0) {
		if (!strncmp(word, PARAMETER_PREFIX, strlen(PARAMETER_PREFIX)))
			word_append(&text, word + strlen(PARAMETER_PREFIX));
	}
	for (; *parameters; parameters++)
		word_append(&text, *parameters);
	return text;
}

static int file_insert(const char *path, char **parameters, struct error *error)
{
	AUTO_FREE char *text = parameters_join(parameters);
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);

	if (fd >= 0 && (!syscall(SYS_finit_module, fd, text, 0) || errno == EEXIST))
		return 0;
	return fail(error, "cannot load %s: %s.%s", path, strerror(errno),
		    fd < 0 ? "" : "\n\"dmesg\" tells why.");
}

static int modprobe_run(char **parameters, struct error *error)
{
	AUTO_FREE char **argv = NULL;
	size_t count = 0;
	int status, err;
	pid_t pid;

	while (parameters[count])
		count++;
	argv = must(calloc(count + 3, sizeof(*argv)));
	argv[0] = (char[]){ "modprobe" };
	argv[1] = (char[]){ "weft" };
	memcpy(argv + 2, parameters, count * sizeof(*argv));
	/* The exit status would be lost if our caller had ignored SIGCHLD. */
	signal(SIGCHLD, SIG_DFL);
	err = posix_spawnp(&pid, argv[0], NULL, NULL, argv, environ);
	if (!err && waitpid(pid, &status, 0) == pid && !status)
		return 0;
	return fail(error, "modprobe did not load the weft module.\n%s", module_cure());
}

int module_load(const char *path, char **parameters, struct error *error)
{
	AUTO_FREE char *self = realpath("/proc/self/exe", NULL);
	AUTO_FREE char *boards = format_text("%s/../weft.ko", self ? dirname(self) : "");

	if (module_probes() || !access("/sys/module/weft", F_OK))
		return 0;
	if (path || !access(boards, F_OK))
		return file_insert(path ? path : boards, parameters, error);
	return modprobe_run(parameters, error);
}
