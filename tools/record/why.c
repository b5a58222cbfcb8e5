// SPDX-License-Identifier: MIT
/* weft why: records all that a report can use with the rights that it has, and reports. */
#include <inttypes.h>
#include <signal.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "daemon/base/tree.h"
#include "tools/cli/control.h"
#include "tools/record/observing.h"
#include "tools/record/record.h"

#ifdef WEFT_NO_READERS
#define HAS_REPORT false
#else
#define HAS_REPORT true
#endif

/* Signals have waited for the recording to take them. From here on they end this process. */
static void signals_release(void)
{
	sigset_t signals;

	sigfillset(&signals);
	while (sigtimedwait(&signals, NULL, &(struct timespec){ 0 }) > 0)
		;
	sigprocmask(SIG_UNBLOCK, &signals, NULL);
}

/* The words last until the command ends. */
static char **report_words(char *trace)
{
	static char weft[] = "weft", report[] = "report", brief[] = "--brief", last[] = "--";
	char **argv = must(calloc(json_array_size(options.deadlines) + 6, sizeof(*argv))),
	     **next = argv;
	json_t *deadline;
	size_t i;

	*next++ = weft;
	*next++ = report;
	*next++ = brief;
	json_array_foreach(options.deadlines, i, deadline) {
		const json_t *span = json_object_get(deadline, "span");
		AUTO_FREE char *name = span ? wire_bytes(span) : NULL;

		*next++ = format_text("--deadline=%s%s%" PRIu64 "ns", name ? name : "",
				      name ? "=" : "", json_count(deadline, "ns"));
	}
	*next++ = last;
	*next = trace;
	return argv;
}

/* Returns the status to exit with. A report whose reader has gone, as "head" does, has not failed.
 */
static int report_run(char *trace, char **environment, bool to_errors)
{
	AUTO_FREE char *self = realpath((const char *)getauxval(AT_EXECFN), NULL);
	static char **argv;
	int status = -1;
	pid_t pid;

	argv = report_words(trace);
	signals_release();
	pid = fork();
	if (!pid) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		if (to_errors)
			dup2(STDERR_FILENO, STDOUT_FILENO);
		execve("/proc/self/exe", argv, environment);
		execve(self ? self : argv[0], argv, environment);
		_exit(EXIT_WEFT_FAILED);
	}
	if (pid < 0 || waitpid(pid, &status, 0) < 0 || WEXITSTATUS(status) == EXIT_WEFT_FAILED)
		say("cannot run \"weft report\".");
	else if (WIFSIGNALED(status) && WTERMSIG(status) != SIGPIPE)
		say("the report was cut short: %s.", strsignal(WTERMSIG(status)));
	if (WIFEXITED(status) && WEXITSTATUS(status) == EXIT_SLOWER)
		return EXIT_SLOWER;
	return !status || (WIFSIGNALED(status) && WTERMSIG(status) == SIGPIPE) ? EXIT_SUCCESS :
										 EXIT_WEFT_FAILED;
}

static void rights_explain(const struct recording *recording)
{
	if (options.kernel)
		return;
	if (recording->kernel_refusal)
		say("the kernel's events would show who ended each wait, but %s",
		    recording->kernel_refusal);
	else
		say("as root, the report would also show %sin which call each thread waited, and who woke it.",
		    observing_lacked_kernel() ? "the code of short waits, the kernel's code, " :
						"");
}

/* Returns how much the file on standard output holds, or 0 if it is no file. */
static off_t output_bytes(void)
{
	struct stat output;

	return !fstat(STDOUT_FILENO, &output) && S_ISREG(output.st_mode) ? output.st_size : 0;
}

static int run(int argc, char **argv)
{
	static struct recording recording;
	AUTO_FREE char **environment = environment_copy();
	AUTO_FREE char *word = NULL;
	off_t before_bytes = output_bytes();
	int status;

	options.explains = options.stacks = true;
	if (options.no_contexts)
		usage_error(
			"a report needs to know each event's thread, so \"why\" excludes --no-contexts");
	status = record_run(&recording, argc, argv);
	if (!recording.trace)
		return status;
	word = operand_quote(recording.trace);
	/* A file that the command has written to is the command's, and may be of any format. */
	if (HAS_REPORT) {
		int verdict = report_run(recording.trace, environment,
					 argc && output_bytes() != before_bytes);

		status = status ? status : verdict;
	}
	rights_explain(&recording);
	if (HAS_REPORT)
		say("the trace is kept, %s. For the whole report: weft report %s",
		    SIZE_TEXT(tree_bytes(recording.trace)), word);
	else
		say("this build cannot read traces. Copy the trace, %s, to a host, and run there:\nweft report %s",
		    SIZE_TEXT(tree_bytes(recording.trace)), word);
	return status;
}

const struct command why_command = {
	.name = "why",
	.operands = "-p PID | [--] COMMAND [ARGUMENT]...",
	.summary = "Record a program, and say what was slow and why",
	.details =
		"Records stacks, and as root the kernel's events too, and then prints a report and keeps\n"
		"the trace. Name a span with --call. With --slower-than and no --duration, it ends at the\n"
		"first slow span. A command that still runs then gets SIGTERM; a process of -p runs on.\n"
		"It exits with the command's status, or with 125 if the recording or the report fails,\n"
		"or with 3 if a span missed its --deadline.",
	.flags = options_why_flags,
	.runs_command = true,
	.take_flag = options_take_flag,
	.run = run,
};
