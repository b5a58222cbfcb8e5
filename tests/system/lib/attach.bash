# SPDX-License-Identifier: MIT
# shellcheck shell=bash disable=SC2034,SC2154
#
# What the tests of -p share. Each has an instance of its own. See kin.c for the target.

load "$(dirname "${BASH_SOURCE[0]}")/instance"

KIN=$PROGRAMS/kin
ROLES='main new-child new-thread old-child old-thread orphan program'

eval "instance_$(declare -f teardown)"

# Whatever a test has started ends once these files exist.
teardown()
{
	local pid

	touch go last
	for pid in ${started-}; do
		kill -KILL "$pid" 2>/dev/null || :
		wait "$pid" 2>/dev/null || :
	done
	instance_teardown
}

# start COMMAND...: runs it in the background, and leaves its pid in $target.
start()
{
	"$@" 3>&- &
	target=$!
	started+=" $target"
}

# kin SCENARIO NUMBER [WRAPPER]...: starts a family, and waits until it is ready.
kin()
{
	start "${@:3}" "$KIN" "$1" "$2"
	eventually test -e "ready.$2"
}

has_attached()
{
	grep -qs '^weft: recording ' "$1" || is_gone "$RECORDER"
}

# attach_as NAME COMMAND...: runs a weft command with -p until it records. It prints to NAME.said.
attach_as()
{
	rm -f "$1.said"
	"${@:2}" >"$1.out" 2>"$1.said" 3>&- &
	RECORDER=$!
	started+=" $RECORDER"
	eventually has_attached "$1.said"
	cat "$1.said"
	grep -q '^weft: recording ' "$1.said"
}

# attach FLAG...: records into "trace".
attach()
{
	rm -rf trace
	attach_as trace weft record -o trace "$@"
}

# finish [NAME]: waits for the recorder, which must succeed.
finish()
{
	local status=0

	wait "$RECORDER" || status=$?
	cp "${1:-trace}.said" summary
	cat summary
	return $status
}

# run_families: lets the families run to their ends.
run_families()
{
	touch go last
}

# members [FOLDER]: each event of kin.c, as FAMILY:ROLE.
members()
{
	trace_text "${1:-trace}" | sed -nE 's/.* kin:member: .*role = "(.*)", family = ([0-9]+) .*/\2:\1/p' | sort | xargs
}

# whole_families_are FOLDER NUMBER...: the trace has each event of those once, and no other.
whole_families_are()
{
	local family role

	diff -u <(for family in "${@:2}"; do for role in $ROLES; do echo "$family:$role"; done; done | xargs) <(members "$1")
}

# marks [FOLDER]: how many system calls each family has marked, as COUNT:FAMILY.
marks()
{
	trace_text "${1:-trace}" | sed -nE 's/.*syscall_entry_getpgid: .* pid = 50*([0-9]+) }$/\1/p' |
		sort | uniq -c | awk '{ print $1 ":" $2 }' | xargs
}

# Lists the run folder, but for the arenas of programs.
daemons_files()
{
	find "$WEFT_RUNDIR" -mindepth 1 ! -name '*.arena' -printf '%P\n'
}

has_no_daemon()
{
	[ -z "$(daemons_files)" ]
}

# refused STATUS TEXT ARGUMENT...: weft fails with that text, and leaves nothing.
refused()
{
	run "-$1" weft "${@:3}"
	echo "$output"
	[[ $output == *"$2"* ]]
	has_no_daemon
	[ -z "$(find . -maxdepth 1 -name 'weft-trace-*')" ]
}

# Other users get copies of the programs.
need_other_kin()
{
	need_other_users
	cp "$KIN" copy/tests/system/programs/
	KIN=$PWD/copy/tests/system/programs/kin
	AS=(setpriv --reuid=1001 --regid=1001 --clear-groups)
}
