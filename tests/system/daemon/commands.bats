#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# The commands that control sessions, as a person or a script meets them.

load ../lib/instance

PREFIX_BIN=$WEFT_BUILD/lib/weft/lttng/bin

@test "a script for LTTng gets its folders, its pid file and its daemon's name" {
	PATH=$PREFIX_BIN:$PATH
	lttng create my-session
	lttng enable-event --userspace 'sal_*'
	lttng start
	"$PUPPET" emit 3
	lttng stop
	[ "$(lttng view | grep -c sal_puppet:step)" -eq 3 ]
	lttng destroy
	ls lttng-traces/my-session-????????-??????/ust/uid/"$EUID"/64-bit/{metadata,index}
	[ "$(cat "/proc/$(own_daemon)/comm")" = lttng-sessiond ]
	((EUID == 0)) || [ "$(cat .lttng/lttng-sessiond.pid)" = "$(own_daemon)" ]
}

@test "commands go to the current session, or to the one that is named" {
	weft create one -o one
	weft create two -o two
	weft enable-event -u 'sal_*' -f 'n > 1'
	weft enable-event -s one -u 'sal_*'
	weft start
	weft set-session one
	weft start
	[ "$(weft list --json | jq -c '[.current, .sessions[].recording]')" = '["one",true,true]' ]
	"$PUPPET" emit 4
	weft destroy
	run ! weft status
	[[ $output == *"no current session"* ]]
	weft destroy two
	numbers_are 0-3 one
	numbers_are 2-3 two
}

@test "a session that is started again goes on in the same trace" {
	session
	"$PUPPET" emit 2 touch a await b emit 2 touch c await d emit 2 3>&- &
	eventually test -e a
	weft stop
	touch b && eventually test -e c
	weft start
	touch d && wait $!
	weft stop
	numbers_are "0-1 4-5"
}

@test "status shows what each rule matches, and each channel's counts and memory" {
	session --subbuf-size=4k --num-subbuf=2 --read-timer=1h
	"$PUPPET" cpu 0 emit 1000
	weft stop
	run weft status
	[[ $output == *"Rule sal_*: matches 1 event"* && $output == *"Memory: "*iB* ]]
	[[ $output == *"$(channel_has .recorded) recorded, $(channel_has .lost.full) lost"* ]]
	[[ $output == *"lost: the buffers were full"* ]]
}

@test "every listing has JSON" {
	session
	"$PUPPET"
	weft list --json | jq -e '.sessions[0].name == "s"'
	weft list s --json | jq -e '.channels[0].rules[0].name == "sal_*"'
	weft list s -d --json | jq -e '.domains == ["user"]'
	weft status --json | jq -e '.recording'
	weft list -u --json | jq -e '.events[] | select(.name == "sql:other").fields[0].kind == "string"'
	weft add-context --list --json | jq -e '.user | index("callstack-user")'
	weft doctor --json | jq -e '.checks | length >= 6'
	weft list -u --fields | grep -A1 '^sal_puppet:step' | grep 'u64 n'
}

@test "a flag that is not supported is refused by name, and changes nothing" {
	local words

	session
	weft status --json >before
	while read -ra words; do
		run -2 weft "${words[@]:1}"
		[[ $output == *"${words[0]}"* ]]
	done <<-EOF
		--mi --mi xml list
		--shm-path create t --shm-path=/tmp
		--jul enable-event --jul name
		-l enable-event -l name
		--output=splice enable-channel -u d --output=splice
		--monitor-timer enable-channel -u d --monitor-timer=1000
		--buffers-global enable-channel -u d --buffers-global
		--subbuf-size enable-channel -u d --subbuf-size=big
		--overwrite enable-channel -u d --overwrite --blocking-timeout=5
		--loglevel enable-event -u name --loglevel=LOUD
		-u enable-event name
	EOF
	run -2 weftd --agent-tcp-port=1
	[[ $output == *--agent-tcp-port* ]]
	weft status --json | diff before -
}

@test "a second value for a flag that takes one is refused, and changes nothing" {
	local words

	session
	weft status --json >before
	while read -ra words; do
		run -2 "${words[@]:1}"
		[[ $output == *"${words[0]} takes one value, and was given \"1\" and \"2\""* ]]
	done <<-EOF
		--filter weft record -f 1 --filter=2 true
		--output weft record -o 1 -o 2 true
		--filter weft enable-event -u name -f 1 -f 2
		--session weft enable-event -u name -s 1 -s 2
		--num-subbuf weft enable-channel -u d --read-timer=1 --num-subbuf=1 --num-subbuf=2
		--html weft report --html 1 --html 2
		--group weft -g 1 -g 2 list
		--name weft add-trigger -n t --condition=event-rule-matches -n 1 -n 2
		--path weft add-trigger --condition=span-exceeds --action=snapshot-session s --path 1 --url 2
		--pidfile weftd -p 1 -p 2
	EOF
	while read -ra words; do
		run -2 weft "${words[@]}"
		[[ $output == *"takes one of"* ]]
	done <<-EOF
		record -o 1 --set-url=file://$PWD/2 true
		enable-channel -u d --buffers-pid --buffers-uid
		add-trigger --condition=event-rule-matches -n 1 -E 2
	EOF
	run -2 weft report --compare --threshold=1%,2% 1 2
	[[ $output == *"two limits of one kind"* ]]
	weft status --json | diff before -
	[[ ! -e 1 && ! -e 2 ]]
}

@test "a list may be given in parts, a value may be said twice, and each action has its own" {
	record -o trace -e sal_puppet:step -e 'sql:*' -t vuid -t vgid "$PUPPET" emit 2
	[ "$(trace_text trace | grep -c 'sal_puppet:step.* vuid = .* vgid = ')" -eq 2 ]
	weft create s --snapshot -o snapshots
	weft add-trigger -n t --condition=event-rule-matches -n a:b -x c -x d \
		--action=snapshot-session s -n first --action=snapshot-session s -n second
	weft list-triggers --json | jq -e '[.. | .name? | strings] | index("first") and index("second")'
}

@test "names stay text in listings, in folders and in the metadata" {
	local name=$'a "b" \e[2J\\ \xff $(x)'

	weft create "$name"
	weft enable-event -u -c "$name" 'sal_*'
	weft start
	"$PUPPET" emit 2
	weft stop
	{ weft list && weft status; } >shown
	run ! grep -q $'\e' shown
	weft list --json | jq -e .current
	numbers_are 0-1 "lttng-traces/$name"-*
	run ! weft create ../up
	[[ $output == *"has a slash"* ]]
}

@test "doctor checks each part, and gives a cure for each fault" {
	run -0 weft doctor --json
	[ "$(jq -r '[.checks[].name][:6] | join(",")' <<<"$output")" = "module,rseq,clock,shared memory,counters,tracefs" ]
	jq -e 'all(.checks[]; (.verdict == "ok") == (.cure == null))' <<<"$output"
	without_rseq weft doctor | grep '^limited  *rseq'
	WEFT_RUNDIR=/dev/null/run run -1 weft doctor
	[[ $output == *"cannot use /dev/null/run"*"Mount a tmpfs"* ]]
}

@test "doctor and an empty recording point out a program that has the real LTTng" {
	pkg-config --print-errors --exists lttng-ust
	printf '#include <lttng/tracef.h>\nint main(int n, char **v) { tracef("x"); return n > 1 && getchar(); }' |
		cc -w -xc -o old - -llttng-ust
	export LTTNG_UST_REGISTER_TIMEOUT=0
	run -1 weft doctor ./old
	[[ $output == *"still linked to the real LTTng"* ]]
	record ./old
	grep 'real LTTng' summary
	run -0 weft doctor "$PUPPET"

	rm -r trace
	mkfifo input
	./old wait <input 3>&- &
	exec 4>input
	eventually grep -q liblttng-ust "/proc/$!/maps"
	session
	run weft stop
	exec 4>&-
	[[ $output == *"real LTTng"*old* ]]
}
