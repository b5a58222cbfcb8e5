// SPDX-License-Identifier: MIT
/* weft: the table of commands, in the order in which --help lists them. */
#include "tools/cli/dispatch.h"

extern const struct command add_context_command, add_trigger_command, boot_command, clear_command,
	create_command, destroy_command, disable_channel_command, disable_event_command,
	disable_rotation_command, doctor_command, enable_channel_command, enable_event_command,
	enable_rotation_command, export_command, list_command, list_triggers_command, load_command,
	record_command, recover_command, regenerate_command, remove_trigger_command, report_command,
	rotate_command, save_command, set_session_command, share_command, snapshot_command,
	start_command, status_command, stop_command, track_command, untrack_command, view_command,
	why_command;

static const struct command *const commands[] = {
	&why_command,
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
	&share_command,
	&recover_command,
	&boot_command,
	NULL,
};

int main(int argc, char **argv)
{
	return command_line_run(commands, argc, argv);
}
