#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# What several snapshots of one session share is read once.

load ../lib/flight
load ../lib/perfetto
load ../lib/reading

# puppet_snapshots COUNT...: one puppet emits that many steps before each snapshot. A count may have
# the snapshot's flags after it.
puppet_snapshots()
{
	local steps=(cpu 0) i

	for ((i = 1; i <= $#; i++)); do
		steps+=(emit "${!i%% *}" touch "emitted$i" await "taken$i")
	done
	"$PUPPET" "${steps[@]}" 3>&- &
	for ((i = 1; i <= $#; i++)); do
		eventually test -e "emitted$i"
		# shellcheck disable=SC2046 # a list of words
		ln -s "$(snapshot $(cut -s -d ' ' -f 2- <<<"${!i}"))" "s$i"
		touch "taken$i"
	done
	wait $!
}

# Prints the ranges of the steps that babeltrace2 finds in any snapshot.
union()
{
	local folder

	for folder in snapshots/*; do
		trace_text "$folder" | grep -F sal_puppet:step
	done | awk '{ print " sal_puppet:step:", $(NF - 1), "}" }' | sort -un -k 2 | ranges
}

# reported JQ-FILTER
reported()
{
	weft report --json snapshots | jq -c "$1"
}

@test "three snapshots of the same events count them once" {
	flight_session
	"$PUPPET" other named emit 100
	for _ in 1 2 3; do
		snapshot
	done
	[ "$(reported '[.events[] | select(.name | test("^s")) | .name, .count]')" = \
		'["sal_puppet:step",100,"sql:other",1]' ]
	[ "$(reported '[.notes[].code] | index("overlap")')" = null ]
	steps_are 0 0-99 snapshots
}

@test "snapshots of a ring that wraps give each event that any of them has" {
	flight_session --subbuf-size 16k --num-subbuf 4
	puppet_snapshots 1000 1000 1 1500 10000 '300 --compress'
	compgen -G 's6/ust/uid/*/*/c_*.zst'
	cp -r snapshots packed
	find snapshots -name '*.zst' -exec zstd -qd --rm {} +
	[[ $(union) == 0-3500\ *-13800 ]]
	steps_are 0 "$(union)" snapshots
	steps_are 0 "$(union)" packed
}

@test "a snapshot that its size limit made shorter hides nothing of another" {
	flight_session --subbuf-size 64k --num-subbuf 4
	puppet_snapshots '3000 --max-size 16k' 1000 '1000 --max-size 32k' '5000 --max-size 16k'
	[[ $(numbers s1) != 0-* && $(union) == 0-4999\ *-9999 ]]
	steps_are 0 "$(union)" snapshots
}

@test "events that look alike are matched, even if the two snapshots date them differently" {
	local drift file

	flight_session --subbuf-size 16k --num-subbuf 4
	puppet_snapshots 2000 1500
	[[ $(numbers s2) != 0-* && $(union) == 0-3499 ]]
	rm -r s[12]/ust/uid/*/*/index
	for file in s[12]/ust/uid/*/*/c_*; do
		packets blank "$file"
	done
	file=$(echo s2/ust/uid/*/*/c_*)
	for drift in 0 3 -7003 200000; do
		echo "another $drift ns"
		packets drift "$file" $drift
		[ "$(reported '.events[] | select(.name == "sal_puppet:step").count')" -eq 3500 ]
	done
}

@test "snapshots with different dates are merged" {
	flight_session
	puppet_snapshots 100 100
	sed -i 's/^\toffset = /\toffset_s = 3600;\n&/' s2/ust/uid/*/*/metadata
	steps_are 0 0-199 snapshots
}

@test "a loss that several snapshots report is counted once" {
	flight_session --discard --subbuf-size 16k --num-subbuf 4
	"$PUPPET" cpu 0 emit 10000
	snapshot
	"$PUPPET" cpu 0 emit 500
	snapshot
	snapshot
	[ "$(reported '.trace.lost_events + (.events[] | select(.name == "sal_puppet:step").count)')" -eq 10500 ]
}

@test "events that were too large are counted once, and anew after a clear" {
	weft create s --snapshot -o snapshots
	weft enable-channel -u --subbuf-size 16k --num-subbuf 4 c
	weft enable-event -u -c c 'sal_*,sql:*'
	weft start
	for _ in 1 2; do
		"$PUPPET" cpu 0 large 100000 emit 10000
		snapshot
	done
	[ "$(reported .trace.lost_events)" -eq 2 ]
	weft clear
	"$PUPPET" cpu 0 large 100000 large 100000 large 100000 emit 10
	snapshot
	[ "$(jq .lost snapshot.json)" -eq 3 ]
	[ "$(reported .trace.lost_events)" -eq 5 ]
}

# kernel_snapshots BUFFER-SIZE: two snapshots of a shell that sleeps 300 times before each.
kernel_snapshots()
{
	mkfifo go finished
	# shellcheck disable=SC2016 # for the inner shell
	bash -c 'exec 4<>go; while read -r -u 4; do
		for i in {1..300}; do read -r -t 0.0002 -u 4; done; echo >finished; done' 3>&- &
	SLEEPER=$!
	weft create s --snapshot -o trace
	weft enable-channel -k --subbuf-size "$1" --num-subbuf 2 k
	weft enable-event -k -c k 'sched_switch,lttng_statedump_*'
	weft track -k --pid $SLEEPER
	weft start
	for _ in 1 2; do
		echo >go
		cat finished
		snapshot >>folders
		date +%s%N >>dates
	done
	kill $SLEEPER
	exported
}

# sleeps_in FOLDER...: prints when the sleeper went to sleep, by babeltrace2.
sleeps_in()
{
	local folder

	for folder; do
		babeltrace2 --clock-seconds "$folder"
	done | sed -nE "s/^\[([0-9]+)\.([0-9]+)\].* prev_tid = $SLEEPER, .* prev_state = 1, .*/\1\2/p" | sort -u
}

@test "the export of overlapping kernel snapshots has each sleep once" {
	need_tracefs
	need_perfetto
	kernel_snapshots 256k
	sleeps_in trace/* >sleeps
	(($(wc -l <sleeps) > $(sleeps_in "$(head -n 1 folders)" | wc -l)))
	rows_are "SELECT ts FROM states WHERE tid = $SLEEPER AND state = 'S' ORDER BY ts" <sleeps
}

@test "the export has no sleep that lasts from one kernel snapshot into another" {
	need_tracefs
	need_perfetto
	kernel_snapshots 4k
	sleeps_in trace/* >sleeps
	(($(wc -l <sleeps) < 300))
	# The first snapshot's last sleep ended in the time that the second has overwritten.
	rows_are "SELECT count(*) > 10 FROM states WHERE tid = $SLEEPER AND state = 'S'" \
		"SELECT count(*) FROM states WHERE tid = $SLEEPER AND state = 'S' AND
			ts = $(sleeps_in "$(head -n 1 folders)" | tail -n 1) AND ts + dur > $(head -n 1 dates)" <<<$'1\n0'
}

@test "retained events that are alike are each read once" {
	flight_session
	"$PUPPET" other a other b other a other b other a
	snapshot
	"$PUPPET" other b
	snapshot
	[ "$(weft view --json --event sql:other snapshots | jq -j .fields.text)" = ababab ]
}

@test "damage where two snapshots join doubles no event" {
	local file

	flight_session --subbuf-size 256k --num-subbuf 4
	puppet_snapshots 40000 10000
	file=$(echo s1/ust/uid/*/*/c_*)
	packets poke "$file" 84 07
	steps_are 1 "$(numbers s2)" snapshots
}

@test "the time between two snapshots is a gap, unless they overlap" {
	flight_session --subbuf-size 16k --num-subbuf 4
	puppet_snapshots 2000 1000 10000
	[ "$(reported '[.gaps[].cause]')" = '["between_snapshots"]' ]
	weft view --event 'sal_*' snapshots | grep -B 1 -e '--- gap' | grep ' n=2999$'
	rm -r "$(readlink s3)"
	[ "$(reported .gaps)" = '[]' ]
}

@test "a span that began before a snapshot's window has no time" {
	need_two_cpus
	weft create s --snapshot -o snapshots
	weft enable-channel -u --subbuf-size 16k --num-subbuf 4 c
	weft enable-event -u -c c 'sal_*,sql:*'
	weft add-context -u -t vpid -t vtid
	weft start
	"$PUPPET" cpu 0 other begin cpu 1 emit 10000
	snapshot
	weft stop 2>said
	run -1 grep 'matched none' said
	weft report --json --span sql:other,sal_puppet:step snapshots |
		jq -e '.slowest == [] and (.spans[0] | .count == 0 and .near_loss > 0)'
}
