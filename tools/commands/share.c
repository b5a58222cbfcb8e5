// SPDX-License-Identifier: MIT
/* weft share: makes the folder through which a container's programs are recorded. */
#include <err.h>
#include <fcntl.h>

#include "daemon/base/shared-folder.h"
#include "lib/shared/instance.h"
#include "tools/cli/control.h"

static bool all_users;

static void take_flag(int key, const char *value)
{
	all_users = true;
}

/* The name may be taken by anything, since anyone can write in the run folder. */
static void folder_make(const char *path)
{
	mode_t mode = all_users ? 01777 : S_IRWXU;
	AUTO_CLOSE int fd = -1;
	struct stat st;

	/* Daemons look at a folder as it appears, so it has its mode from the start. */
	umask(0);
	if (mkdir(path, mode) && errno != EEXIST)
		errx(EXIT_FAILURE, "cannot make %s: %s.", path, strerror(errno));
	fd = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	if (fd < 0 || fstat(fd, &st) || st.st_uid != geteuid())
		errx(EXIT_FAILURE, "%s is not a folder of this user's. Choose another name.", path);
	if (fchmod(fd, mode) ||
	    (mknodat(fd, SHARED_FOLDER_MARK, S_IFREG | 0444, 0) && errno != EEXIST))
		errx(EXIT_FAILURE, "cannot prepare %s: %s.", path, strerror(errno));
}

static int run(int argc, char **argv)
{
	AUTO_FREE char *path = NULL, *rundir = NULL;

	operands_expect(argc, argv, 1, 1, "a name for the folder");
	if (!*argv[0] || strchr(argv[0], '/'))
		usage_error("the name \"%s\" is empty, or has a slash", argv[0]);
	if (all_users && geteuid() != 0)
		errx(EXIT_FAILURE,
		     "only root's daemon records other users, so --all-users is for root.");
	errno = -weft_rundir_make(getenv("WEFT_RUNDIR"));
	if (errno || !(rundir = realpath(client_rundir(), NULL)))
		errx(EXIT_FAILURE, "cannot use the run folder %s: %s.", client_rundir(),
		     strerror(errno));
	if (strstr(rundir, "/" WEFT_PRIVATE_PREFIX))
		errx(EXIT_FAILURE,
		     "\"weft record\" has no shared folders. Use a session, from \"weft create\".");
	path = format_text("%s/" SHARED_FOLDER_PREFIX "%s", rundir, argv[0]);
	if (strlen(path) > WEFT_MAX_RUNDIR)
		errx(EXIT_FAILURE, "the path %s has more than %d bytes. Choose a shorter name.",
		     path, WEFT_MAX_RUNDIR);
	folder_make(path);

	/* A daemon looks for new folders before it answers, so it is then ready for the container.
	 */
	json_decref(control_try(json_pack("{ss}", "verb", "hello")));
	puts(path);
	return EXIT_SUCCESS;
}

const struct command share_command = {
	.name = "share",
	.operands = "NAME",
	.summary = "Make a folder through which sessions record a container, and print its path",
	.details = "Mount the folder in the container, and name it in the container's WEFT_RUNDIR.",
	.flags =
		(const struct flag[]){
			{ "all-users", FLAG_OWN, NULL, "for a container that runs as other users" },
			{ 0 },
		},
	.take_flag = take_flag,
	.run = run,
};
