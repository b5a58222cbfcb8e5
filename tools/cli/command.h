/* SPDX-License-Identifier: MIT */
/* The commands of weft, one to a file. Their tables drive both the parsing and --help. */
#ifndef WEFT_COMMAND_H
#define WEFT_COMMAND_H

#include "daemon/base/wire.h"

#define EXIT_USAGE 2

/* The key of a flag that has no short form is this or more. */
#define FLAG_LONG_ONLY 0x100

struct flag {
	const char *name;
	int key; /* its letter, if it has one */
	/*
	 * What --help calls its value: in brackets if it may be left out, NULL if it takes none.
	 * With "..." in it, the flag may be repeated. Otherwise a second value is refused.
	 */
	const char *value;
	const char *help;
};

struct command {
	const char *name;
	const char *operands; /* as --help shows them */
	const char *summary;
	const char *details; /* a paragraph for --help, or NULL */
	const struct flag *flags; /* ends with an empty one; may be NULL */
	bool runs_command; /* the first operand ends the flags */
	bool ignores_flags; /* they are operands, whatever they are */
	/* Takes one flag, or ends in usage_error(). If NULL, control_take_flag() takes them all. */
	void (*take_flag)(int key, const char *value);
	/* Gets the operands, and returns the exit status. */
	int (*run)(int argc, char **argv);
};

extern const struct command add_context_command, clear_command, create_command, destroy_command,
	disable_channel_command, disable_event_command, doctor_command, enable_channel_command,
	enable_event_command, disable_rotation_command, enable_rotation_command, recover_command,
	rotate_command, snapshot_command, list_command, load_command, record_command,
	regenerate_command, save_command, set_session_command, start_command, status_command,
	stop_command, track_command, untrack_command, view_command;
extern const struct command add_trigger_command, list_triggers_command, remove_trigger_command;
extern const struct command export_command, report_command;

/* Whether it was run by the name "lttng". */
bool runs_as_lttng(void);

/* Adds the names in @text, which has commas between them, to a list that it makes if need be. */
void names_add(json_t **list, const char *text);

/* Starts a new part of the command line, in which each flag may have a value again. */
void flags_forget(void);

/* Refuses more than @most operands, or fewer than @least, which are @what. */
void operands_expect(int argc, char **argv, int least, int most, const char *what);

/* Prints the message, and where to find the running command's help, and exits. */
void usage_error(const char *format, ...) PRINTF_LIKE(1) __attribute__((noreturn));

#endif
