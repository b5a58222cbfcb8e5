// SPDX-License-Identifier: MIT
#include "tools/boot/module.h"

#include <fcntl.h>
#include <libgen.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/klog.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "daemon/base/module.h"
#include "daemon/base/tracefs.h"

#define PARAMETER_PREFIX "weft."

/* How the module begins its line in the kernel's log when it refuses a region. */
#define REFUSAL_PREFIX "weft: "
#define REFUSAL_LEAD REFUSAL_PREFIX "persistent region "
#define LOG_TAIL_BYTES (16 * KIB)
#define SYSLOG_ACTION_READ_ALL 3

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

static size_t parameters_count(char **parameters)
{
	size_t count = 0;

	while (parameters[count])
		count++;
	return count;
}

static int modprobe_run(char **parameters, struct error *error)
{
	AUTO_FREE char **argv = NULL;
	size_t count = parameters_count(parameters);
	int status, err;
	pid_t pid;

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

static int load_try(const char *path, char **parameters, struct error *error)
{
	AUTO_FREE char *self = realpath("/proc/self/exe", NULL);
	AUTO_FREE char *boards = format_text("%s/../weft.ko", self ? dirname(self) : "");

	if (path || !access(boards, F_OK))
		return file_insert(path ? path : boards, parameters, error);
	return modprobe_run(parameters, error);
}

/* Returns the module's latest refusal of a region, or NULL. */
static char *refusal_read(void)
{
	AUTO_FREE char *log = must(calloc(1, LOG_TAIL_BYTES + 1));
	const char *last = NULL;
	int length = klogctl(SYSLOG_ACTION_READ_ALL, log, LOG_TAIL_BYTES);

	for (const char *at = log; length > 0 && (at = strstr(at, REFUSAL_LEAD)); at++)
		last = at + strlen(REFUSAL_PREFIX);
	return last ? must(strndup(last, strcspn(last, "\n"))) : NULL;
}

/* The last of two values for a parameter holds. */
static int load_without_region(const char *path, char **parameters)
{
	size_t count = parameters_count(parameters);
	AUTO_FREE char **all = must(calloc(count + 2, sizeof(*all)));
	char off[] = "persistent=off";
	struct error ignored;

	memcpy(all, parameters, count * sizeof(*all));
	all[count] = off;
	return load_try(path, all, &ignored);
}

int module_load(const char *path, char **parameters, struct error *error)
{
	AUTO_FREE char *refusal = NULL;

	if (module_probes() || !access("/sys/module/weft", F_OK) ||
	    !load_try(path, parameters, error))
		return 0;
	/* The line may be an old one. It is not if the module then loads without a region. */
	refusal = refusal_read();
	if (!refusal || load_without_region(path, parameters))
		return -1;
	return fail_as(error, "no-region", "the module refused the %s", refusal);
}
