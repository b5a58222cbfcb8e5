#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# "weft list -u" streams its answer.

load ../lib/instance

names()
{
	seq -f 'excess:e%012g' 0 $(($1 - 1))
}

daemon_peak_kib()
{
	awk '/^VmHWM/ { print $2 }' "/proc/$(own_daemon)/status"
}

# list_measure COUNT: sets how many KiB a listing adds to the daemon's peak, and the command's peak.
list_measure()
{
	local before

	"$PROGRAMS/excess" events "$1"
	# This has the daemon copy the registry.
	weft status >/dev/null
	before=$(daemon_peak_kib)
	/usr/bin/time -f %M -o peak weft list -u --json >listed
	daemon_kib=$(($(daemon_peak_kib) - before)) command_kib=$(<peak)
	echo "$1 events: the daemon grew by $daemon_kib KiB, and the command took $command_kib KiB"
	jq -r '.events[].name' listed | grep ^excess: | diff <(names "$1") -
	jq . listed | cmp - listed
}

@test "listing 16,000 events takes about the memory of 1,000" {
	local small_kib

	need /usr/bin/time
	need_no_sanitizer "a sanitizer holds freed memory back"
	weft create s --no-output
	weft enable-event -u 'none:*'
	list_measure 1000
	small_kib=$command_kib
	list_measure 16000
	((daemon_kib < 2048 && command_kib < small_kib + 2048))
}

@test "events of one name are all listed, in the order of their texts and as the verb gives them" {
	[ "$(weft list -u --json | jq -c .)" = '{"events":[]}' ]
	"$PROGRAMS/excess" events 500
	for count in {1..40}; do
		"$PROGRAMS/excess" fields "$count"
	done
	request '{"verb": "events"}' | jq -c '.events[]' >given
	sort -uc given
	[ "$(grep -c excess:e000000000000 given)" -eq 40 ]
	[ "$(grep -c excess: given)" -eq 539 ]
	weft list -u --json | jq -c '.events[]' | cmp - given
	[ "$(weft list -u --fields | wc -l)" -eq "$(jq -s 'map(1 + (.fields | length)) | add' given)" ]
}

daemon_holds_no_arena()
{
	! grep -q "$WEFT_RUNDIR/.*(deleted)" "/proc/$(own_daemon)/maps"
}

@test "a reader that stalls holds up no one, and outlasts the arena that it is reading" {
	weft list -u
	"$PROGRAMS/excess" events 8000
	mkfifo slow
	weft list -u >slow 3>&- &
	exec 4<slow
	read -r first <&4
	session
	"$PUPPET" emit 3
	weft destroy
	numbers_are 0-2
	[ "$(weft list -u | grep -c ^excess:)" -eq 8000 ]

	rm "$WEFT_RUNDIR"/*.arena
	weft list
	eventually daemon_holds_no_arena
	{ echo "$first" && cat <&4; } | cut -d ' ' -f 1 >listed
	wait $!
	(($(wc -l <listed) < 8000))
	diff <(names "$(wc -l <listed)") listed
}
