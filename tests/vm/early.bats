#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# The channel that records from the moment that the module is loaded. ftrace is the witness.

load guest

results()
{
	local modules=$BATS_FILE_TMPDIR/modules

	[ -d "$modules" ] || test_modules_build x86-6.1 "$modules"
	guest_once early x86-6.1 early.sh --no-insmod --timeout 600 --add "$modules/sleepy.ko" \
		--add "$WEFT_BUILD/bin/weft" --add "$WEFT_BUILD/bin/weftd"
	enter_part "$1"
	trace_text trace >text 2>warnings
}

# Prints the programs that were run, as ftrace does.
programs()
{
	sed -nE 's/.* sched_process_exec: .* filename = "(.*)", tid = ([0-9]+),.*/filename=\1 pid=\2/p' text
}

# Prints each init's name and result. It fails unless the init lasted as long as its sleep.
inits()
{
	awk '/ module_init_begin: / { began = substr($1, 2) }
	     / module_init_end: / { if (substr($1, 2) - began < 40e6) exit 1; sub(/.*{ name = /, ""); print }' text
}

# Each switch on a CPU starts from the thread that the one before went to, which is also its context.
switches_are_unbroken()
{
	sed -nE 's/.* sched_switch: . cpu_id = ([0-9]+) ., . tid = ([0-9]+),.* prev_tid = ([0-9]+),.* next_tid = ([0-9]+),.*/\1 \2 \3 \4/p' text |
		awk '$2 != $3 || ($1 in last && last[$1] != $3) { print; exit 1 } { last[$1] = $4 } END { if (NR < 100) exit 1 }'
}

@test "the first session with scheduler events gets all since the module was loaded, each once" {
	results seamless
	[ ! -s warnings ]
	diff <(sort witnessed) <(programs | sort)
	switches_are_unbroken
	[ "$(grep -cvE ' (sched_switch|sched_process_exec|module_init_(begin|end)): ' text)" -eq 0 ]
	# Busybox tries a second way to load a module that has failed.
	inits >found
	uniq found | diff - <(printf '"sleepy", ret = %s }\n' -19 0)
	# A later session has only the command that stops it.
	[ "$(trace_text second | wc -l)" -eq 1 ]
}

@test "what the early channel has overwritten is counted, and dated before the rest" {
	local lost

	results overwritten
	lost=$(jq '[.. | .overwritten? | numbers] | max' status.json)
	[ "$lost" -gt 0 ]
	[ $((lost + $(programs | wc -l))) -eq "$(wc -l <witnessed)" ]
	[ "$(awk '{ sum += $4 } END { print sum }' warnings)" -eq "$lost" ]
	[ "$(programs | grep -cvxFf witnessed)" -eq 0 ]
}

@test "a snapshot counts those events as earlier ones" {
	results snapshot
	jq -e --argjson all "$(wc -l <witnessed)" '.earlier > 0 and .lost == 0 and .earlier + .events == $all' snapshot.json
}

@test "weft record shows the inits from before it began, and those of its command" {
	results recorded
	grep -o 'module_init_end .* ret=[-0-9]*' viewed | uniq | diff - <(printf 'module_init_end name="sleepy" ret=%s\n' -5 0)
}

@test "with no region there is no early channel unless it is asked for, and a bad size is refused" {
	results unasked
	grep -q ' sched_switch: ' text
	[ -z "$(inits)" ]
	[ "$(cat negative)" -eq 22 ]
	[ "$(cat huge)" -eq 12 ]
}
