// SPDX-License-Identifier: MIT
#include "tools/cli/flags.h"

#include <ctype.h>
#include <err.h>
#include <getopt.h>
#include <stdarg.h>
#include <string.h>

#define MAX_FLAGS 64

/* The name of the command whose flags were parsed, or NULL while weft's own flags are. */
static const char *command_name;

/* The value that was given to each flag, indexed like the table of flags. */
static const char *values_given[MAX_FLAGS];

void usage_error(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vwarnx(format, args);
	va_end(args);
	fprintf(stderr, "      See \"weft %s%s--help\".\n", command_name ? command_name : "",
		command_name ? " " : "");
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
		usage_error("\"%s\" needs %s", command_name, what);
	if (argc > most)
		usage_error("\"%s\" takes %s, so \"%s\" is one too many", command_name, what,
			    argv[most]);
}

void flags_print(const struct flag *flags)
{
	for (const struct flag *flag = flags; flag && flag->name; flag++) {
		int width = flag->key < FLAG_LONG_ONLY ? printf("  -%c, ", flag->key) :
							 printf("      ");

		width += printf("--%s%s%s", flag->name, flag->value ? "=" : "",
				flag->value ? flag->value : "");
		printf("%*s%s\n", width < 30 ? 32 - width : 2, "", flag->help);
	}
}

static void refuse_flag(int key, const char *word)
{
	char letter[] = { '-', (char)optopt, '\0' };
	bool is_long = !optopt || optopt >= FLAG_LONG_ONLY || !strncmp(word, "--", 2);

	if (key == ':')
		usage_error("%s needs a value", is_long ? word : letter);
	usage_error("\"%s\" does not support %s", command_name ? command_name : "weft",
		    is_long ? word : letter);
}

/* getopt finds an optional value only after "=". Accept "--pid 12" and "--live 5s" too. */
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

/* "-p $(pidof NAME)" gives several words, and the first operand would be taken for a command. */
static bool pid_follows(const struct command *command, int key, const char *word)
{
	return command->runs_command && key == 'p' && word && *word &&
	       !word[strspn(word, "0123456789")];
}

int flags_parse(const struct command *command, void (*take)(int key, const char *value), int argc,
		char **argv)
{
	const struct flag *flags = command->flags;
	struct option options[MAX_FLAGS + 2] = { { "help", no_argument, NULL, 'h' } };
	char letters[3 * MAX_FLAGS + 4];
	char *end = stpcpy(letters, command->runs_command ? "+:h" : ":h");
	struct option *option = options + 1;
	int key;

	command_name = command->name;
	if (command->ignores_flags)
		return 1;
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
			return FLAGS_HELP;
		if (key == '?' || key == ':')
			refuse_flag(key, argv[optind - 1]);
		value_take(flags, key, argc, argv);
		take(key, optarg);
		while (pid_follows(command, key, argv[optind]))
			take(key, argv[optind++]);
	}
	return optind;
}
