// SPDX-License-Identifier: MIT
#include "tools/read/out-file.h"

#include <err.h>
#include <fcntl.h>
#include <glib.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>

#include "daemon/base/tree.h"
#include "daemon/base/util.h"
#include "tools/cli/text.h"

static const char *final_path;
static char *partial_path;

static void partial_remove(void)
{
	if (partial_path)
		unlink(partial_path);
}

static void signal_take(int signal_number)
{
	partial_remove();
	raise(signal_number);
}

static void __attribute__((noreturn)) out_file_fail(void)
{
	int cause = errno;
	AUTO_FREE char *shown = text_escape(final_path);

	errx(EXIT_FAILURE, "cannot write \"%s\": %s.\n      Name another file.", shown,
	     strerror(cause));
}

FILE *out_file_open(const char *path)
{
	struct sigaction action = { .sa_handler = signal_take, .sa_flags = SA_RESETHAND };
	struct stat status;
	int fd;

	final_path = path;
	if (!strcmp(path, "-"))
		return stdout;
	/* A link, a pipe or a device is written through, and not replaced. */
	if (!lstat(path, &status) && !S_ISREG(status.st_mode)) {
		fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
	} else {
		partial_path = format_text("%s.XXXXXX", path);
		fd = g_mkstemp_full(partial_path, O_WRONLY | O_CLOEXEC, 0666);
	}
	if (fd < 0)
		out_file_fail();
	atexit(partial_remove);
	sigaction(SIGINT, &action, NULL);
	sigaction(SIGTERM, &action, NULL);
	return must(fdopen(fd, "w"));
}

/* Takes 0 or a negative errno. */
static void sync_check(int err)
{
	errno = -err;
	if (err)
		out_file_fail();
}

void out_file_close(FILE *out)
{
	g_autofree char *folder = NULL;

	if (out == stdout)
		return;
	if (fflush(out) || ferror(out))
		out_file_fail();
	sync_check(file_sync(fileno(out)));
	if (fclose(out) || (partial_path && rename(partial_path, final_path)))
		out_file_fail();
	if (!partial_path)
		return;
	partial_path = NULL;
	folder = g_path_get_dirname(final_path);
	sync_check(folder_sync_upwards(AT_FDCWD, folder));
}
