// SPDX-License-Identifier: MIT
/* weftd: a user's or the system's daemon, or the private one that "weft record" starts. */
#include <err.h>
#include <fcntl.h>
#include <getopt.h>
#include <malloc.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>

#include "daemon/arena/adoption.h"
#include "daemon/arena/arenas.h"
#include "daemon/arena/registry.h"
#include "daemon/base/beacon.h"
#include "daemon/base/clock.h"
#include "daemon/base/recording-files.h"
#include "daemon/base/socket.h"
#include "daemon/base/wake.h"
#include "daemon/control/listener.h"
#include "daemon/control/recording.h"
#include "daemon/control/resume.h"
#include "daemon/control/run-folder.h"
#include "daemon/control/server.h"
#include "daemon/control/state.h"
#include "daemon/drain/state-folder.h"
#include "daemon/kernel/buffer.h"
#include "daemon/relay/link.h"
#include "daemon/session/coverage.h"
#include "daemon/session/lifecycle.h"
#include "daemon/session/publish.h"
#include "daemon/session/session.h"
#include "daemon/startup.h"
#include "daemon/trigger/trigger.h"
#include "lib/shared/instance.h"

static const char usage[] =
	"Usage: weftd [FLAG]...\n\n"
	"Runs this user's sessions; as root, those of the whole system. \"weft create\" starts it.\n\n"
	"  -d, --daemonize    return once it is ready, and let go of the terminal\n"
	"  -b, --background   the same, but keep writing to the terminal\n"
	"  -g, --group=NAME   as root, also serve this group (default: tracing)\n"
	"  -p, --pidfile=FILE write the pid there too\n"
	"  -S, --sig-parent   send SIGUSR1 to the parent once it is ready\n"
	"      --no-kernel    refuse kernel channels\n"
	"  -q, --quiet        print nothing once it is ready\n"
	"  -V, --version      print the version\n";

enum {
	FLAG_NO_KERNEL = 0x100,
	FLAG_PRIVATE,
	FLAG_RESUME,
	FLAG_RECOVER,
	FLAG_WHILE_NEEDED
};

static const struct option flags[] = {
	{ "daemonize", no_argument, NULL, 'd' },
	{ "background", no_argument, NULL, 'b' },
	{ "group", required_argument, NULL, 'g' },
	{ "pidfile", required_argument, NULL, 'p' },
	{ "sig-parent", no_argument, NULL, 'S' },
	{ "no-kernel", no_argument, NULL, FLAG_NO_KERNEL },
	{ "quiet", no_argument, NULL, 'q' },
	{ "version", no_argument, NULL, 'V' },
	{ "help", no_argument, NULL, 'h' },
	{ "private", required_argument, NULL, FLAG_PRIVATE },
	{ "resume", required_argument, NULL, FLAG_RESUME },
	{ "recover", required_argument, NULL, FLAG_RECOVER },
	{ "while-needed", required_argument, NULL, FLAG_WHILE_NEEDED },
	{ 0 },
};

/* Returns a descriptor that becomes readable when the daemon is told to end. */
static int process_setup(void)
{
	struct rlimit files;
	sigset_t ending;

	/* Each stream has two files. */
	if (!getrlimit(RLIMIT_NOFILE, &files)) {
		files.rlim_cur = files.rlim_max;
		setrlimit(RLIMIT_NOFILE, &files);
	}
	/*
	 * Pin the mmap threshold. glibc would raise it after a large free, and then keep each copy
	 * of a ring on its heap.
	 */
#ifdef M_MMAP_THRESHOLD
	mallopt(M_MMAP_THRESHOLD, 256 * KIB);
#endif
	/* The kernel may clear a huge page in one go, while a real-time thread waits for the CPU.
	 */
	prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
	signal(SIGXFSZ, SIG_IGN);
	signal(SIGPIPE, SIG_IGN);
	sigemptyset(&ending);
	sigaddset(&ending, SIGTERM);
	sigaddset(&ending, SIGINT);
	sigaddset(&ending, SIGHUP);
	sigprocmask(SIG_SETMASK, &ending, NULL);

	arena_guard_install();
	registry_thread_enter();
	clock_init();
	wake_init();
	socket_close_init();
	thread_checks_init();
	control_lock();
	return signalfd(-1, &ending, SFD_CLOEXEC);
}

static void sessions_end(void (*state_end)(void))
{
	triggers_end();
	sessions_destroy_all();
	triggers_destroy();
	state_end();
	arenas_close();
}

static const char *rundir_setting(void)
{
	const char *rundir = getenv("WEFT_RUNDIR");

	return rundir && *rundir ? rundir : NULL;
}

static int rundir_make(struct error *error)
{
	int err = weft_rundir_make(rundir_setting());

	if (!err)
		return 0;
	return fail(error,
		    "cannot make the run folder %s: %s.\nSet WEFT_RUNDIR to a folder on a tmpfs.",
		    rundir_setting(), strerror(-err));
}

static struct arenas_config arenas_config_for(const char *rundir, bool transient)
{
	return (struct arenas_config){ .rundir = rundir,
				       .transient = transient,
				       .hooks = { .adopt = sessions_adopt,
						  .forget = sessions_forget,
						  .reserve = resume_reserve,
						  .holds_events = sessions_hold_events },
				       .gap = sessions_note_gap };
}

static int private_begin(int key, const char *value, enum backend *backend, struct error *error)
{
	const char *parent = rundir_setting() ? rundir_setting() : WEFT_DEFAULT_RUNDIR;
	AUTO_FREE char *real_parent = NULL;

	if (key != FLAG_PRIVATE)
		return recording_inherit(value, key == FLAG_RECOVER, backend, error);
	if (strcmp(value, "auto") != 0)
		*backend = !strcmp(value, "module") ? BACKEND_MODULE : BACKEND_SHM;
	if (rundir_make(error))
		return -1;
	real_parent = realpath(parent, NULL);
	return recording_begin(real_parent ? real_parent : parent, error);
}

static json_t *error_reply(const struct error *error)
{
	return json_pack("{so ss*}", "error", wire_text(error->text), "code", error->code);
}

/*
 * Serves one client, on standard input, in an instance that ends with that client. The flag
 * --private=BACKEND makes the instance, and --resume=FOLDER takes it over from a killed daemon.
 * With --recover=FOLDER the daemon serves no request: it ends that instance, and sends the outcome.
 */
static int private_main(int key, const char *value)
{
	struct arenas_config config = arenas_config_for(NULL, true);
	struct server_config server = { process_setup(), -1, -1 };
	AUTO_JSON *reply = NULL;
	struct error error;
	int result = private_begin(key, value, &config.backend, &error);
	bool has_folder = !result;

	config.rundir = run_folder_path();
	sessions_save_hook = recording_save;
	if (has_folder)
		result = arenas_open(&config, &error);
	if (!result) {
		resume_finish(recording_is_wanted);
		if (key != FLAG_RECOVER) {
			/* With a copy, the client sees the end only when the daemon has gone. */
			server.client_fd = dup(STDIN_FILENO);
			server.guest_fd = beacon_hold(config.rundir, RECORDING_BEACON_GUESTS);
			server_run(&server);
			close_at(&server.guest_fd);
		}
		reply = recording_end();
	}
	/* After a failure, the next daemon may yet succeed with what a killed one has left. */
	if (has_folder && (!result || key == FLAG_PRIVATE)) {
		sessions_end(state_folder_remove);
		rmdir(run_folder_path());
		relay_links_finish();
	}
	if (result)
		reply = error_reply(&error);
	if (result || key == FLAG_RECOVER)
		wire_send(STDIN_FILENO, reply);
	return result ? EXIT_FAILURE : EXIT_SUCCESS;
}

/*
 * With --while-needed=[FOLDER], the daemon ends once it has no client, session or trigger. FOLDER
 * has the arenas of another instance, and the run folder was made only to serve those.
 */
static int lasting_run(struct startup *startup, const char *group, struct error *error)
{
	AUTO_FREE char *rundir = rundir_setting() ? realpath(rundir_setting(), NULL) : NULL;
	struct arenas_config config = arenas_config_for(rundir, false);
	struct server_config server = { .client_fd = -1, .guest_fd = -1 };
	const char *folder = rundir ? rundir : WEFT_DEFAULT_RUNDIR;
	AUTO_FREE char *state_path = format_text(WEFT_STATE_FOLDER_FORMAT, folder, geteuid());

	if (rundir_setting() && !rundir)
		return fail(error, "cannot use WEFT_RUNDIR, %s: %s.", rundir_setting(),
			    strerror(errno));
	if (arenas_check_folder(folder, error) || startup_begin(startup, error))
		return -1;
	if (startup->while_needed)
		server.client_fd = dup(STDIN_FILENO);
	config.foreign_folder = startup->foreign_folder;
	server.signal_fd = process_setup();
	if (run_folder_claim(folder, geteuid(), error) || listener_claim(folder, error) ||
	    run_folder_open(0, error))
		return -1;
	sessions_save_hook = state_save;
	resume_begin(state_path);
	if (arenas_open(&config, error) || listener_open(group, error) ||
	    startup_finish(startup, error)) {
		listener_close();
		return -1;
	}
	/* A killed daemon may have left the file that tells new programs to wait for it. */
	if (!sessions_are_being_rebuilt)
		adoption_announce(false);
	resume_finish(NULL);
	server_run(&server);
	sessions_end(state_leave);
	if (startup->while_needed)
		arenas_remove_unused();
	startup_undo(startup);
	listener_close();
	if (startup->foreign_folder)
		rmdir(folder);
	relay_links_finish();
	return 0;
}

static void value_take(const char **value, const char *flag)
{
	if (*value && strcmp(*value, optarg) != 0)
		errx(2, "%s takes one value, and was given \"%s\" and \"%s\"", flag, *value,
		     optarg);
	*value = optarg;
}

int main(int argc, char **argv)
{
	const char *group = NULL;
	struct startup startup = { 0 };
	struct error error;
	int key;

	opterr = 0;
	while ((key = getopt_long(argc, argv, ":dbg:p:SqVh", flags, NULL)) != -1) {
		startup.while_needed |= key == FLAG_WHILE_NEEDED;
		startup.detach |= key == 'd' || key == 'b' || startup.while_needed;
		startup.silent |= key == 'd' || key == 'q' || startup.while_needed;
		startup.signal_parent |= key == 'S';
		kernel_buffers_refused |= key == FLAG_NO_KERNEL;
		if (key == 'g')
			value_take(&group, "--group");
		else if (key == 'p')
			value_take(&startup.pid_path, "--pidfile");
		else if (key == FLAG_WHILE_NEEDED)
			startup.foreign_folder = *optarg ? optarg : NULL;
		else if (key == FLAG_PRIVATE || key == FLAG_RESUME || key == FLAG_RECOVER)
			return private_main(key, optarg);
		else if (key == 'V' || key == 'h')
			return fputs(key == 'h' ? usage : "weftd " WEFT_VERSION "\n", stdout) < 0;
		else if (key == ':')
			errx(2, "%s needs a value", argv[optind - 1]);
		else if (key == '?' && optopt && strncmp(argv[optind - 1], "--", 2) != 0)
			errx(2, "-%c is not supported; see --help", optopt);
		else if (key == '?')
			errx(2, "%s is not supported; see --help", argv[optind - 1]);
	}
	if (optind < argc)
		errx(2, "\"%s\" is not a flag; see --help", argv[optind]);
	/* The group's commands would turn from their own daemons to one that is about to end. */
	if (!group)
		group = startup.while_needed ? "" : "tracing";
	if (!rundir_make(&error) && !lasting_run(&startup, group, &error))
		return EXIT_SUCCESS;
	if (startup.while_needed)
		return wire_send(STDIN_FILENO, error_reply(&error)) ? EXIT_FAILURE : EXIT_SUCCESS;
	errx(error.code && !strcmp(error.code, "running") ? WEFT_EXIT_DAEMON_RUNNING : EXIT_FAILURE,
	     "%s", error.text);
}
