#!/usr/bin/env bats
# SPDX-License-Identifier: MIT

load ../lib/flight

@test "twenty snapshots of a quiet buffer all have its old events" {
	flight_session
	"$PUPPET" emit 1000
	for _ in {1..20}; do
		numbers_are 0-999 "$(snapshot)"
	done
	[ "$(find snapshots -mindepth 1 -maxdepth 1 -name 'snapshot-1-2*' | wc -l)" -eq 20 ]
	[ "$(jq .earlier,.lost snapshot.json | xargs)" = "0 0" ]
}

@test "a snapshot has the newest events, counts the earlier ones, and states its window" {
	need_two_cpus
	flight_session --subbuf-size 4k --num-subbuf 4
	"$PUPPET" cpu 0 emit 5 cpu 1 emit 99995
	folder=$(snapshot)
	[[ $(numbers "$folder") =~ ^0-4\ ([0-9]+)-99999$ ]]
	first=${BASH_REMATCH[1]}
	[ "$(jq .earlier snapshot.json)" -eq $((first - 5)) ]
	# The idle CPU goes further back, but only from the busy one's first event is nothing missing.
	begin=$(sed -n 's/.*weft_window_begin_ns = \(.*\);/\1/p' "$folder"/ust/uid/*/*/metadata)
	trace_text "$folder" | grep -E "^\[0*$begin\] sal_puppet:step: .* n = $first }"
	weft snapshot record | grep 'all CPUs cover 20.* to 20'
}

@test "snapshots taken under a flood are exact and have no hole" {
	flight_session --subbuf-size 16k --num-subbuf 4
	"$PUPPET" cpu 0 emit 1 touch flooding flood enough >/dev/null 3>&- &
	eventually test -e flooding
	for _ in {1..30}; do
		[[ $(numbers "$(snapshot)") =~ ^[0-9]+-[0-9]+$ ]]
	done
	touch enough
	wait $!
}

@test "a snapshot has the names and binaries of programs that flooded the buffer and ended" {
	weft create s --snapshot -o snapshots
	weft enable-channel -u --subbuf-size 4k c
	weft enable-event -u -c c -a
	weft enable-event -u --retain frame:named
	weft add-context -u -t ip -t vpid
	weft start
	"$CALLBACKS" stall 100000 -1 0
	folder=$(snapshot)
	holds 3 'frame:named' "$folder"
	holds 1 'bin_info.*tests/system/programs/callbacks' "$folder"
	# The names come before their first use, and a reader can resolve addresses.
	[ "$(grep -m3 frame: held.txt | grep -c named)" -eq 3 ]
	babeltrace2 --debug-info "$folder" | grep -m1 'callback_start.*bin = "callbacks+0x'
}

@test "a snapshot has the binaries of a program that started before the session" {
	"$PUPPET" touch running await go emit 3 3>&- &
	eventually test -e running
	flight_session
	touch go
	wait $!
	holds 1 'bin_info.*tests/system/programs/puppet' "$(snapshot)"
}

@test "a running program's names outlast thousands of other programs" {
	flight_session
	"$PUPPET" other keeper touch running await go 3>&- &
	eventually test -e running
	filler=$(printf '%020000d' 0)
	for _ in {1..200}; do
		"$PUPPET" other "$filler"
	done
	folder=$(snapshot)
	touch go
	holds 1 '"keeper"' "$folder"
	(($(grep -c sql:other held.txt) < 120))
	holds 1 "bin_info.*vpid = $! .*puppet" "$folder"
}

@test "--max-size keeps the newest events of all CPUs" {
	need_two_cpus
	flight_session
	"$PUPPET" cpu 0 emit 5000 cpu 1 emit 5000 cpu 0 emit 100
	folder=$(snapshot --max-size 12k --name small elsewhere)
	[[ $folder == "$PWD"/elsewhere/small-2* ]]
	numbers_are 9588-10099 "$folder"
	[ "$(jq .earlier snapshot.json)" -eq 9588 ]
	(($(cat "$folder"/ust/uid/*/*/c_* | wc -c) <= 12288))
}

@test "a snapshot of buffers that discard ends its window where they filled" {
	flight_session --discard --subbuf-size 4k --num-subbuf 2
	"$PUPPET" cpu 0 emit 1000
	folder=$(snapshot)
	numbers_are 0-339 "$folder"
	grep 'discarded 660 events' warnings
	end=$(sed -n 's/.*weft_window_end_ns = \(.*\);/\1/p' "$folder"/ust/uid/*/*/metadata)
	trace_text "$folder" | grep -E "^\[0*$end\] sal_puppet:step: .* n = 339 }"
}

@test "a stopped session, spare rings and clear all work with snapshots" {
	flight_session
	"$PUPPET" emit 10
	weft clear
	without_rseq "$PUPPET" emit 5
	weft stop
	numbers_are 0-4 "$(snapshot)"
}

@test "outputs are added, listed, removed, saved and loaded" {
	weft create s --snapshot --no-output
	weft enable-event -u 'sal_*'
	[ "$(channel_has .settings.mode)" = '"overwrite"' ]
	run -1 weft snapshot record
	[[ $output == *"has never recorded"* ]]
	weft start
	run -1 weft snapshot record
	[[ $output == *"has no folder for snapshots"* ]]
	weft snapshot add-output -n mine -m 1M "file://$PWD/there"
	run -1 weft snapshot add-output other
	[[ $output == *"can have only one"* ]]
	weft save
	weft destroy
	weft load s
	weft set-session s
	weft snapshot list-output | grep -F "[1] mine: $PWD/there, at most 1 MiB"
	"$PUPPET" emit 3
	numbers_are 0-2 "$(snapshot)"
	run -1 weft snapshot del-output yours
	weft snapshot del-output 1
	[ "$(weft snapshot list-output --json)" = "[]" ]
}

@test "what cannot work with snapshots is refused with its cause" {
	session
	run -1 weft snapshot record
	[[ $output == *"weft create --snapshot"* ]]
	weft create t --snapshot -o t
	run -1 weft enable-channel -u --blocking-timeout=inf c
	[[ $output == *"cannot wait"* ]]
	run -1 weft enable-event -u --retain a:b --filter 'x > 1'
	[[ $output == *"by name alone"* ]]
	weft enable-event -u -a
	weft start
	run -1 weft snapshot record /proc/none
	[[ $output == *'"/proc/none/'* ]]
	run -1 weft snapshot record --name ../up
	[[ $output == *"has a slash"* ]]
	run -1 weft rotate
	[[ $output == *"weft snapshot record"* ]]
	run -2 weft snapshot take
	[[ $output == *"not take"* ]]
}

@test "root's snapshot has each user's events, and another user can take none" {
	need_other_users
	flight_session
	as 1001 "$PUPPET" emit 4
	numbers_are 0-3 "$(snapshot)/ust/uid/1001"
	run -1 as 1001 weft snapshot record -s s theirs
	[ ! -e theirs ]
}

@test "a program states its names again for a late session, and only then" {
	"$CALLBACKS" restate enough >said 3>&- &
	eventually grep -q started said
	weft create s -o trace
	weft enable-event -u 'frame:*'
	[ "$(grep -c stated said)" -eq 0 ]
	weft start
	eventually grep -q stated said
	weft regenerate statedump
	eventually awk '/stated/ { count++ } END { exit count != 2 }' said
	touch enough
	wait $!
	weft stop
	holds 6 frame:named trace
}
