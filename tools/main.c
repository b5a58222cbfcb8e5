// SPDX-License-Identifier: MIT
#include <ctype.h>
#include <err.h>
#include <getopt.h>
#include <stdarg.h>
#include <string.h>

#include "tools/cli/control.h"

#define MAX_FLAGS 64

static const struct command *const commands[] = {
	&record_command,
	&view_command,
	&report_command,
	&export_command,
	&list_command,
	&doctor_command,
	&create_command,
	&enable_channel_command,
	&disable_channel_command,
	&enable_event_command,
	&disable_event_command,
	&add_context_command,
	&track_command,
	&untrack_command,
	&start_command,
	&stop_command,
	&status_command,
	&set_session_command,
	&clear_command,
	&regenerate_command,
	&destroy_command,
	&save_command,
	&load_command,
	&snapshot_command,
	&rotate_command,
	&enable_rotation_command,
	&disable_rotation_command,
	&add_trigger_command,
	&list_triggers_command,
	&remove_trigger_command,
	&recover_command,
};

static const struct flag general_flags[] = {
	{ "no-sessiond", 'n', NULL, "never start a daemon" },
	{ "sessiond-path", FLAG_LONG_ONLY, "PATH", "start this daemon, if one is needed" },
	{ "group", 'g', "GROUP", "as root, have that daemon serve this group" },
	{ "quiet", 'q', NULL, "print only listings, warnings and errors" },
	{ "verbose", 'v', NULL, "print each request to the daemon" },
	{ "version", 'V', NULL, "print the version" },
	{ 0 },
};

static const struct command *running;

/* The value that each flag has had, by its place in the table. */
static const char *values_given[MAX_FLAGS];

void usage_error(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vwarnx(format, args);
	va_end(args);
	fprintf(stderr, "      See \"weft %s%s--help\".\n", running ? running->name : "",
		running ? " " : "");
	exit(EXIT_USAGE);
}

bool runs_as_lttng(void)
{
	return !strcmp(program_invocation_short_name, "lttng");
}

void names_add(json_t **list, const char *text)
{
	AUTO_FREE char *copy = must(strdup(text));

	if (!*list)
		*list = json_array();
	for (char *rest = copy; rest;) {
		char *name = strsep(&rest, ","), *end = strchr(name, '\0');

		while (end > name && end[-1] == ' ')
			*--end = '\0';
		json_array_append_new(*list, wire_text(name + strspn(name, " ")));
	}
}

void operands_expect(int argc, char **argv, int least, int most, const char *what)
{
	if (argc < least)
		usage_error("\"%s\" needs %s", running->name, what);
	if (argc > most)
		usage_error("\"%s\" takes %s, so \"%s\" is one too many", running->name, what,
			    argv[most]);
}

static void print_flags(const struct flag *flags)
{
	for (const struct flag *flag = flags; flag && flag->name; flag++) {
		int width = flag->key < FLAG_LONG_ONLY ? printf("  -%c, ", flag->key) :
							 printf("      ");

		width += printf("--%s%s%s", flag->name, flag->value ? "=" : "",
				flag->value ? flag->value : "");
		printf("%*s%s\n", width < 30 ? 32 - width : 2, "", flag->help);
	}
}

static int print_overview(void)
{
	printf("Usage: weft COMMAND [FLAG]... [OPERAND]...\n\n"
	       "Records what programs and the Linux kernel do, on one timeline.\n\nCommands:\n");
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		printf("  %-17s%s\n", commands[i]->name, commands[i]->summary);
	printf("\n\"weft COMMAND --help\" explains one. These flags go before the command:\n");
	print_flags(general_flags);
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
	print_flags(command->flags);
	return EXIT_SUCCESS;
}

static void refuse_flag(int key, const char *word)
{
	char letter[] = { '-', (char)optopt, '\0' };
	bool is_long = !optopt || optopt >= FLAG_LONG_ONLY || !strncmp(word, "--", 2);

	if (key == ':')
		usage_error("%s needs a value", is_long ? word : letter);
	usage_error("\"%s\" does not support %s", running ? running->name : "weft",
		    is_long ? word : letter);
}

/* A value that may be left out may also be the next word, as in "--pid 12", or "--live 5s". */
static void optional_value_find(const struct flag *flag, int argc, char **argv)
{
	if (*flag->value == '[' && !optarg && optind < argc && *argv[optind] != '-' &&
	    (strcmp(flag->value, "[DELAY]") != 0 || isdigit((unsigned char)*argv[optind])))
		optarg = argv[optind++];
}

void flags_forget(void)
{
	memset(values_given, 0, sizeof(values_given));
}

static void value_take(const struct flag *flags, int key, int argc, char **argv)
{
	const char *value;
	size_t i = 0;

	while (flags && flags[i].key != key)
		i++;
	if (!flags || !flags[i].value)
		return;
	optional_value_find(&flags[i], argc, argv);
	value = optarg ? optarg : "";
	if (values_given[i] && strcmp(values_given[i], value) != 0 &&
	    !strstr(flags[i].value, "..."))
		usage_error("--%s takes one value, and was given \"%s\" and \"%s\"%s",
			    flags[i].name, values_given[i], value,
			    !strcmp(flags[i].name, "filter") ? "; join them with && or ||" : "");
	values_given[i] = value;
}

static void flags_parse(const struct flag *flags, bool in_order, int argc, char **argv,
			void (*take)(int key, const char *value))
{
	struct option options[MAX_FLAGS + 2] = { { "help", no_argument, NULL, 'h' } };
	char letters[3 * MAX_FLAGS + 4];
	char *end = stpcpy(letters, in_order ? "+:h" : ":h");
	struct option *option = options + 1;
	int key;

	for (const struct flag *flag = flags; flag && flag->name; flag++) {
		int colons = !flag->value ? 0 : *flag->value == '[' ? 2 : 1;

		*option++ = (struct option){ flag->name, colons, NULL, flag->key };
		if (flag->key < FLAG_LONG_ONLY)
			end += sprintf(end, "%c%.*s", flag->key, colons, "::");
	}
	optind = 0;
	flags_forget();
	while ((key = getopt_long(argc, argv, letters, options, NULL)) != -1) {
		if (key == 'h')
			exit(running ? print_help(running) : print_overview());
		if (key == '?' || key == ':')
			refuse_flag(key, argv[optind - 1]);
		value_take(flags, key, argc, argv);
		take(key, optarg);
	}
}

static const struct command *command_find(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++) {
		if (!strcmp(commands[i]->name, name))
			return commands[i];
	}
	usage_error("\"%s\" is not a command", name);
}

static void __attribute__((noreturn)) print_version(void)
{
	/* Scripts compare the number after LTTng's name. */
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

static int dispatch(int argc, char **argv)
{
	flags_parse(general_flags, true, argc, argv, general_flag_take);
	argc -= optind;
	argv += optind;
	if (!argc)
		usage_error("a command is needed, such as \"weft record -- ./program\"");
	if (!strcmp(argv[0], "version"))
		print_version();
	if (!strcmp(argv[0], "help"))
		return argc > 1 ? print_help(command_find(argv[1])) : print_overview();
	running = command_find(argv[0]);
	if (running->ignores_flags)
		return running->run(argc - 1, argv + 1);
	flags_parse(running->flags, running->runs_command, argc, argv,
		    running->take_flag ? running->take_flag : control_take_flag);
	return running->run(argc - optind, argv + optind);
}

int main(int argc, char **argv)
{
	int status = dispatch(argc, argv);

	if ((fflush(stdout) || ferror(stdout)) && errno != EPIPE && status == EXIT_SUCCESS)
		err(EXIT_FAILURE, "cannot write the output");
	return status;
}
