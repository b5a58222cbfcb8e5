#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# Each limit of Documentation/reference/limits.md: what is at it works, and one more is refused with its number.
# Those of records, filters and user channels are in values.bats, rules.bats and channels.bats.

load ../lib/instance

# refused CAUSE COMMAND...
refused()
{
	run ! "${@:2}"
	echo "${output:0:300}"
	[[ $output == *"$1"* ]]
}

# answers TEXT <REQUEST
answers()
{
	socat -t 60 - "UNIX-CONNECT:$WEFT_RUNDIR/weft-1-$EUID.socket" >reply || true
	head -c 300 reply
	grep -qF "$1" reply
}

letters()
{
	printf "%0$1d" 0
}

crowd()
{
	"$PROGRAMS/crowd" "$WEFT_RUNDIR/weft-1-$EUID.socket" "$@" >replies
}

# fits SCENARIO LIMIT: see excess.c.
fits()
{
	record -e 'excess:*' -- "$PROGRAMS/excess" "$1" "$2"
	[ "$(events | grep -c '^excess:')" -eq 1 ]
	record -e 'excess:*' -- "$PROGRAMS/excess" "$1" $(($2 + 1))
	[ "$(counted recorded)" -eq 0 ]
	grep -q '1 lost: .* past a limit' summary
}

@test "an event past the limit of its name, a field's name, its fields or its description is counted" {
	fits name 255
	fits field-name 255
	fits fields 128
	fits description 65536
}

@test "the compiler takes 32 fields, and names the 33rd" {
	for count in 32 33; do
		printf '#include <weft/weft.h>\nWEFT_EVENT(a, b%s);\n' "$(seq -s '' -f ', (u8, f%g)' $count)" >$count.c
	done
	cc -fsyntax-only -I"$TOP/lib/include" 32.c
	refused AT_MOST_32_FIELDS_f33 cc -fsyntax-only -I"$TOP/lib/include" 33.c
}

@test "the registry holds 130,000 events, and counts those that come after it is full" {
	record -e 'excess:e*129999' -- "$PROGRAMS/excess" events 130000
	[ "$(counted recorded)" -eq 1 ]
	[ "$(counted lost)" -eq 0 ]
	record -e 'excess:e*0' -- "$PROGRAMS/excess" large-events 300
	[ "$(counted recorded)" -eq 26 ]
	grep -q ' 4 lost: the registry is full' summary
}

@test "a daemon has 256 sessions" {
	weftd --daemonize
	seq -f '{"verb": "create", "session": "s%g"}' 256 | answers '"s256"'
	run ! grep error reply
	refused "256 sessions, which is its limit" weft create one-more -o trace
	[ ! -e trace ]
	weft destroy s1
	weft create one-more -o trace
}

@test "names and paths" {
	refused "longer than 200 bytes" weft create "$(letters 201)" -o trace
	refused "longer than 4095 bytes" weft create s -o "$PWD/deep$(printf '/%099d' {1..41})"
	[ ! -e deep ]
	weft create "$(letters 200)"
	refused "longer than 200 bytes" weft enable-channel -u "$(letters 201)"
	weft enable-channel -u --subbuf-size=4k --tracefile-size=4k "$(letters 200)"
	refused "longer than 255 bytes" weft enable-event -u -c "$(letters 200)" "$(letters 256)"
	weft enable-event -u -c "$(letters 200)" "$(letters 255),sal_*"
	weft start
	"$PUPPET" emit 10
	weft destroy
	numbers_are 0-9 lttng-traces
	mkdir "$WEFT_RUNDIR/$(letters 100)"
	WEFT_RUNDIR+=/$(letters 100) refused "too long for a socket" weft create s -o trace
}

@test "rules, exclusions and tracked ids" {
	session --subbuf-size=4k
	refused "at most 200 exclusions" weft enable-event -u -c c 'x*' -x "$(seq -s , -f x%g 201)"
	weft enable-event -u -c c 'x*' -x "$(seq -s , -f x%g 200)"
	refused "at most 2048 rules" weft enable-event -u -c c "$(seq -s , -f e%g 2047)"
	weft enable-event -u -c c "$(seq -s , -f e%g 2046)" >/dev/null
	refused "the limit is 128 KiB" weft enable-event -u -c d "$(seq -s , -f %0200g 500)"
	refused "at most 1024 ids" weft track -u --vuid="$(seq -s , "$EUID" $((EUID + 1024)))"
	weft track -u --vuid="$(seq -s , "$EUID" $((EUID + 1023)))" >/dev/null
	"$PUPPET" emit 10
	[ "$(channel_has '.rules | length')" -eq 2048 ]
	weft destroy 2>/dev/null
	numbers_are 0-9
}

@test "only the first few rules that match nothing cost a search for the nearest names" {
	session --subbuf-size=4k
	"$PUPPET"
	weft enable-event -u -c c "$(seq -s , -f e%g 100)" >/dev/null
	[ "$(channel_has '[.rules[] | select(.nearest != [])] | length')" -eq 16 ]
}

@test "a request has 1 MiB, and a list in it 4,096 items" {
	session --subbuf-size=4k
	printf '%-1048576s\n' '{"verb": "hello"}' | answers '"version"'
	printf '%-1048577s\n' '{"verb": "hello"}' | answers "limit of 1 MiB"
	# The refusal does not wait for the end of the line.
	printf '%1048577s' '' | answers "limit of 1 MiB"
	jq -cn '{verb: "track", session: "s", attribute: "vpid", values: [range(4096) | 1]}' >list
	answers '{"session":"s"}' <list
	sed 's/\[/[1,/' list | answers "4097 items, and the limit is 4096"
}

@test "a session that is too large to load is not saved" {
	weft create s -o trace
	weft enable-event -u "$(seq -s , -f e%g 60)" -f "n == 1$(printf '%16000s' '')" >/dev/null
	weft save -o .
	weft load --force -i s.weft
	weft enable-event -u "$(seq -s , -f f%g 10)" -f "n == 1$(printf '%16000s' '')" >/dev/null
	refused "limit of 1 MiB" weft save --force -o .
	weft load --force -i s.weft
	printf '%100000s\n' '' >>s.weft
	refused "limit of 1 MiB" weft load --force -i s.weft
}

@test "clients that stall before, inside or after a request hold up no other, and can go on" {
	weftd --daemonize
	for kind in mute half deaf; do
		crowd 3 $kind sh -c "weft create $kind --no-output && weft destroy $kind"
		[ "$(grep -c '^{"version"' replies)" -eq 3 ]
	done
}

@test "past 128 clients, the oldest is told so and makes room" {
	weftd --daemonize
	crowd 127 half weft list
	[ "$(grep -c '^{"version"' replies)" -eq 127 ]
	crowd 130 half weft list
	[ "$(grep -c '^{"version"' replies)" -eq 127 ]
	[ "$(grep '^{' replies | head -n 3 | grep -c '128 clients, which is its limit')" -eq 3 ]
}

@test "stalled clients do not keep others out of a daemon that is short of descriptors" {
	need_no_sanitizer "a sanitizer needs descriptors of its own"
	weftd --daemonize
	prlimit --pid "$(own_daemon)" --nofile=40
	crowd 60 half weft list
	grep -q 'clients, which is its limit' replies
}
