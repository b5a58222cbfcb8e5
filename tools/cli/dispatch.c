// SPDX-License-Identifier: MIT
#include "tools/cli/dispatch.h"

#include <err.h>
#include <string.h>

#include "tools/cli/control.h"
#include "tools/cli/leftovers.h"

static const struct flag general_flags[] = {
	{ "no-sessiond", 'n', NULL, "never start a daemon" },
	{ "sessiond-path", FLAG_LONG_ONLY, "PATH", "start this daemon, if one is needed" },
	{ "group", 'g', "GROUP", "as root, have that daemon serve this group" },
	{ "quiet", 'q', NULL, "print only listings, warnings and errors" },
	{ "verbose", 'v', NULL, "print each request to the daemon" },
	{ "version", 'V', NULL, "print the version" },
	{ 0 },
};

static int print_overview(const struct command *const *commands)
{
	printf("Usage: weft COMMAND [FLAG]... [OPERAND]...\n\n"
	       "Records what programs and the Linux kernel do, on one timeline.\n\nCommands:\n");
	for (size_t i = 0; commands[i]; i++)
		printf("  %-17s%s\n", commands[i]->name, commands[i]->summary);
	printf("\n\"weft COMMAND --help\" explains one. These flags go before the command:\n");
	flags_print(general_flags);
	return EXIT_SUCCESS;
}

static int print_help(const struct command *command)
{
	printf("Usage: weft %s%s %s\n\n%s.\n", command->name, command->flags ? " [FLAG]..." : "",
	       command->operands, command->summary);
	if (command->details)
		printf("%s\n", command->details);
	if (command->flags)
		printf("\n");
	flags_print(command->flags);
	return EXIT_SUCCESS;
}

static const struct command *command_find(const struct command *const *commands, const char *name)
{
	for (size_t i = 0; commands[i]; i++) {
		if (!strcmp(commands[i]->name, name))
			return commands[i];
	}
	usage_error("\"%s\" is not a command", name);
}

static void __attribute__((noreturn)) print_version(void)
{
	/* Scripts that were written for LTTng check the version that follows its name. */
	if (runs_as_lttng())
		printf("lttng (LTTng Trace Control) 2.13.0 - ");
	printf("weft %s\n", WEFT_VERSION);
	exit(EXIT_SUCCESS);
}

static void general_flag_take(int key, const char *value)
{
	control.no_daemon |= key == 'n';
	control.quiet |= key == 'q';
	control.verbose |= key == 'v';
	if (key == 'g')
		control.group = value;
	else if (key == FLAG_LONG_ONLY)
		control.daemon_path = value;
	else if (key == 'V')
		print_version();
}

static int command_run(const struct command *command, int argc, char **argv)
{
	int first = flags_parse(
		command, command->take_flag ? command->take_flag : control_take_flag, argc, argv);

	if (first == FLAGS_HELP)
		return print_help(command);
	if (!control.no_daemon && !command->spares_leftovers)
		leftovers_recover();
	return command->run(argc - first, argv + first);
}

static int dispatch(const struct command *const *commands, int argc, char **argv)
{
	static const struct command weft = { .flags = general_flags, .runs_command = true };
	int first = flags_parse(&weft, general_flag_take, argc, argv);

	if (first == FLAGS_HELP)
		return print_overview(commands);
	argc -= first;
	argv += first;
	if (!argc)
		usage_error("a command is needed, such as \"weft record -- ./program\"");
	if (!strcmp(argv[0], "version"))
		print_version();
	if (!strcmp(argv[0], "help"))
		return argc > 1 ? print_help(command_find(commands, argv[1])) :
				  print_overview(commands);
	return command_run(command_find(commands, argv[0]), argc, argv);
}

int command_line_run(const struct command *const *commands, int argc, char **argv)
{
	int status = dispatch(commands, argc, argv);

	if ((fflush(stdout) || ferror(stdout)) && errno != EPIPE && status == EXIT_SUCCESS)
		err(EXIT_FAILURE, "cannot write the output");
	return status;
}
