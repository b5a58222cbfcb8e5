/* SPDX-License-Identifier: MIT */
/* The description of a command. Its tables drive both the parsing and --help. */
#ifndef WEFT_COMMAND_H
#define WEFT_COMMAND_H

#include <stdbool.h>

/* Flags that have no short form take their keys from here upwards. */
#define FLAG_LONG_ONLY 0x100

struct flag {
	const char *name;
	int key; /* the letter of the short form, or at least FLAG_LONG_ONLY */
	/*
	 * The name of the flag's value in --help, or NULL if the flag takes none. Brackets mark an
	 * optional value. "..." lets the flag be repeated; otherwise a second value is refused.
	 */
	const char *value;
	const char *help;
};

struct command {
	const char *name;
	const char *operands; /* as --help shows them */
	const char *summary;
	const char *details; /* a paragraph for --help, or NULL */
	const struct flag *flags; /* ends with an empty entry; may be NULL */
	bool runs_command; /* the first operand ends the flags */
	bool spares_leftovers; /* it does not first finish the recordings that were killed */
	bool ignores_flags; /* every word is an operand, even if it starts with "-" */
	/* Handles one flag, and may call usage_error(). NULL stands for control_take_flag(). */
	void (*take_flag)(int key, const char *value);
	/* Runs the command on its operands, and returns the exit status. */
	int (*run)(int argc, char **argv);
};

#endif
