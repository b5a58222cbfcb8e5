#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
# shellcheck disable=SC2154 # "run --separate-stderr" sets stderr.
#
# What view's flags select, and its other forms of output.

load ../lib/common
load ../lib/report

two_programs()
{
	write <<-END
		$(switch 0 0 swapper/0 0 app/10)
		1000000 0 a:one @vpid=10 @vtid=10
		2000000 0 syscall_entry_read fd=3
		2500000 1 b:two @vpid=20 @vtid=21
		2600000 1 lost: 2
		$(switch 3000000 0 app/10 1 hog/40)
		3500000 0 syscall_entry_write fd=3
		$(wake 4000000 0 app/10 0)
		5000000 1 a:three @vpid=20 @vtid=20
	END
}

# selects EXPECTED FLAG...
selects()
{
	local seen

	seen=$(weft view --json "${@:2}" trace | jq -r '.event // "LOST"' | xargs)
	echo "$seen"
	[ "$seen" = "$1" ]
}

@test "view selects by name, process, thread and time" {
	two_programs
	selects 'a:one LOST syscall_entry_write a:three' --event 'a:*' --event '*write,none'
	selects 'sched_switch a:one syscall_entry_read LOST sched_switch sched_waking' --tid 10
	selects 'b:two LOST a:three' --pid 20
	selects 'b:two LOST syscall_entry_write' --tid 21,40 --event 'b:*,sys*'
	selects 'syscall_entry_read b:two LOST' --begin 2s --end 2500ms
	selects 'syscall_entry_write sched_waking' --begin 01:00:03.25 --end 01:00:04
	TZ=UTC+1 selects 'a:three' --begin 00:00:05
	run -0 --separate-stderr weft view --begin 1h trace
	[[ -z $output && $stderr == *'select none'* ]]
	for flags in '--begin 5' '--end 25:00:00' '--pid me' '--color red' '--begin 2s --end 1s'; do
		# shellcheck disable=SC2086 # a list of words
		run -2 weft view $flags trace
	done
}

@test "view's globs are those of a rule: only a star is special, and a backslash escapes" {
	write <<-'END'
		1000000 0 t:e @vpid=10 @vtid=10
		2000000 0 t:? @vpid=10 @vtid=10
		3000000 0 t:* @vpid=10 @vtid=10
	END
	selects 't:e t:? t:*' --event 't:*'
	selects 't:?' --event 't:?'
	selects 't:*' --event 't:\*'
	selects 't:e' --event 't:\e'
	selects '' --event 't:[e]'
}

@test "view gives every kind of field as JSON" {
	record -- "$PROGRAMS/view-kinds"
	weft view --json trace >lines
	jq -es 'length == 5 and all(.context.procname == "view-kinds" and .time_ns > 1e18 and .cpu >= 0)' lines
	sed -E 's/.*"fields":(.*),"context".*/\1/' lines | diff -u - <(
		cat <<-END
			{"small":-1,"least":-9223372036854775808,"most":18446744073709551615,"mask":"0xbeef","yes":1,"address":"0x0"}
			{"single":0.1,"tenth":0.1,"sum":0.30000000000000004}
			{"named":{"labels":["few"],"value":2},"unnamed":{"labels":[],"value":-7}}
			{"pair":[1,-2],"some":[1,-2,3],"empty":[],"raw":["0x1","0xff"],"_own_length":5}
			{}
		END
	)
}

@test "view has colour on a terminal, unless it is refused" {
	need script
	two_programs
	export TERM=xterm NO_COLOR=
	script -qec 'weft view trace' /dev/null >coloured
	grep -qF $'\e[1;32ma:one\e[m' coloured
	sed $'s/\e\\[[0-9;]*m//g; s/\r//' coloured | diff - <(weft view trace)
	[[ $(NO_COLOR=1 script -qec 'weft view trace' /dev/null) != *$'\e'* ]]
	[[ $(script -qec 'weft view --color never trace' /dev/null) != *$'\e'* ]]
	[[ $(weft view --color always trace) == *$'\e'* ]]
}
