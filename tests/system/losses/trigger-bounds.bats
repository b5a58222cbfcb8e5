#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# A trigger's rate and space are bounded, and it counts what it leaves out.

load ../lib/flight

trigger_has()
{
	weft list-triggers --json | jq -r ".[0] | $1"
}

trigger_is()
{
	[ "$(trigger_has "$1")" = true ]
}

snapshots()
{
	find "${1:-snapshots}" -mindepth 1 -maxdepth 1 | sort -V
}

# The last part of each snapshot's name is its number.
numbers_kept()
{
	snapshots | sed 's/.*-//' | xargs
}

on_other()
{
	weft add-trigger --condition event-rule-matches --name sql:other "$@"
}

# other_session [CHANNEL-FLAG]...: as flight_session, but nothing is retained.
other_session()
{
	weft create s --snapshot -o snapshots
	weft enable-channel -u "$@" c
	weft enable-event -u -c c 'sal_*,sql:*'
	weft start
}

# fire TEXT...: fires once for each, and waits until its actions have run or wait for their rate.
fire()
{
	local text before

	for text; do
		before=$(trigger_has .fired)
		"$PUPPET" other "$text"
		eventually trigger_is ".fired > $before and (.busy == false or
			(.fired as \$n | .actions[0] | .waiting and .runs + .skipped + 1 == \$n))"
	done
}

@test "by default a storm gives a few snapshots, with its first and last firing, and counts the rest" {
	local steps=() began=$SECONDS

	other_session
	on_other --action snapshot-session s
	fire first 2 3 4 5 6 7 8 9 10 11 12
	for _ in {1..200}; do
		steps+=(other more)
	done
	"$PUPPET" "${steps[@]}" other last
	eventually trigger_is '.fired == 213'
	weft destroy
	eventually trigger_is '.busy | not'
	(($(snapshots | wc -l) <= 7 + (SECONDS - began) / 10))
	holds 1 '"first"' "$(snapshots | head -n 1)"
	holds 1 '"last"' "$(snapshots | tail -n 1)"
	trigger_is ".actions[0] | .runs - .failed == $(snapshots | wc -l) and .runs + .skipped == 213"
	weft list-triggers | grep "firings with no run of their own: $(trigger_has '.actions[0].skipped')$"
}

@test "a snapshot that waits keeps its firing through a flood, and holds up no other action" {
	other_session --subbuf-size 4k --num-subbuf 2
	weft create other -o other
	on_other --action snapshot-session s --burst 1 --interval 1h \
		--action snapshot-session other --rate-policy once-after:3
	fire first early
	"$PUPPET" cpu 0 emit 5000 cpu "$(($(nproc) - 1))" emit 5000
	fire late
	eventually trigger_is '.actions[1].runs == 1'
	"$PUPPET" cpu 0 emit 5000 cpu "$(($(nproc) - 1))" emit 5000
	[ "$(numbers_kept)" = 0 ]
	weft remove-trigger trigger0
	[ "$(numbers_kept)" = "0 1" ]
	holds 1 '"late"' snapshots/*-1
	[ -z "$(babeltrace2 snapshots/*-1 2>&1 >/dev/null)" ]
}

@test "a snapshot that waits is written when its interval is over, with its time after" {
	other_session
	on_other --action snapshot-session s --burst 1 --interval 1s --after 50ms
	fire first
	"$PUPPET" other second
	eventually trigger_is '.fired == 2 and .busy == false'
	holds 1 '"second"' snapshots/*-1
}

@test "each action keeps its first and latest snapshots, also over a killed daemon" {
	other_session
	on_other --action snapshot-session s --interval 0 --keep-count 4 \
		--action snapshot-session s --interval 0 --keep 1 --path small
	fire 1 2 3 4 5
	kill_daemon
	weft list
	fire 6 7 8
	[ "$(for shot in $(snapshots); do trace_text "$shot" | grep -c sql:other; done | xargs)" = "1 2 7 8" ]
	# Each of these is larger than the bound.
	[ "$(for shot in $(snapshots small); do trace_text "$shot" | grep -c sql:other; done | xargs)" = "1 8" ]
	[ "$(trigger_has '[.actions[].removed, .outages] | join(" ")')" = "4 6 1" ]
	weft list-triggers >shown
	grep 'snapshots removed .*: 6$' shown
	grep 'saw nothing while no daemon ran; outages: 1,' shown
}

@test "by default the snapshots take a tenth of a small disk" {
	need_user_namespaces
	mkdir snapshots
	unshare --map-root-user --mount sh -c 'mount -t tmpfs -o size=4M none snapshots && exec weftd' 3>&- &
	eventually test -S "$WEFT_RUNDIR/weft-1-0.socket"
	ln -s "/proc/$!/root$PWD/snapshots" disk
	inside()
	{
		nsenter --target $! --user --mount --preserve-credentials --wd="$PWD" "$@"
	}
	inside sh -ec "weft create s --snapshot -o $PWD/snapshots; weft enable-event -u 'sal_*'; weft start
		weft add-trigger --condition event-rule-matches --name sql:other --action snapshot-session s --interval 0
		$PUPPET emit 6000
		for i in \$(seq 10); do
			$PUPPET other x
			until weft list-triggers --json | jq -e \".[0] | .fired == \$i and .busy == false\"; do :; done
		done"
	(($(find disk/ -type f -printf '%s+' && echo 0) <= 4 * 1024 * 1024 / 10))
	(($(snapshots disk/ | wc -l) >= 3))
}

@test "a snapshot that was moved, replaced, added to or written by another is never removed" {
	other_session
	on_other --action snapshot-session s --interval 0 --keep-count 6
	fire 0 1 2 3 4 5
	mv snapshots/*-3 snapshots/moved-3
	touch "$(echo snapshots/*-4)/notes"
	mv "$(echo snapshots/*-5)"{,.old}
	for old in snapshots/*.old; do
		cp -a "$old" "${old%.old}"
		rm -r "$old"
	done
	weft snapshot record
	fire 7 8 9 10 11
	[ "$(numbers_kept | tr ' ' '\n' | sort -n | xargs)" = "0 1 2 3 4 5 6 9 10 11" ]
	[ "$(trigger_has '.actions[0].removed')" -eq 2 ]
}

@test "the next daemon takes the snapshot that waited, and counts one that was being written as failed" {
	other_session
	on_other --action snapshot-session s --burst 1 --interval 1h
	fire first last
	eventually grep -q '"owed":true' "$WEFT_RUNDIR"/*/sessions
	kill_daemon
	eventually trigger_is '.actions[0].waiting'
	weft remove-trigger trigger0
	holds 1 '"last"' snapshots/*-1

	on_other --action snapshot-session s --path growing --after 1h --keep-count 1
	for count in 1 2 3; do
		"$PUPPET" other x
		eventually trigger_is ".actions[0].runs == $count"
		((count == 3)) || { kill_daemon && weft list; }
	done
	[ "$(trigger_has '.actions[0].failed')" -eq 2 ]
	weft remove-trigger trigger0
	[ "$(snapshots growing | wc -l)" -eq 1 ]
}

@test "rotations keep to their rate, and the last one is made up for" {
	session
	on_other --action rotate-session s --burst 2 --interval 1h
	fire 1 2 3 4 5 6
	"$PUPPET" emit 3
	[ "$(snapshots trace/archives | wc -l)" -eq 2 ]
	[ "$(trigger_has '.actions[0].skipped')" -eq 3 ]
	weft remove-trigger trigger0
	numbers_are 0-2 trace/archives
	on_other --action rotate-session s --burst 1 --interval 500ms
	fire 1 2
	eventually trigger_is '.actions[0].runs == 2'
}

@test "bounds that make no sense are refused" {
	other_session
	run -1 on_other --action stop-session s --interval 1s
	[[ $output == *'only a snapshot or a rotation'* ]]
	run -1 on_other --action rotate-session s --keep 1M
	[[ $output == *'enable-rotation --keep'* ]]
	run -1 on_other --action snapshot-session s --burst 0
	run -1 on_other --action snapshot-session s --interval 2h
	run -2 on_other --action snapshot-session s --interval 5
	run -2 on_other --keep 1M --action snapshot-session s
	request '{"verb": "add-trigger", "event": "a:b", "actions": [{"action": "snapshot-session", "session": "s", "keep_bytes": -1}]}' |
		grep negative
	[ "$(weft list-triggers --json)" = "[]" ]
}

@test "spans that a trigger gives up are counted, and an event that lacks the key is named" {
	cc -I"$TOP/lib/include" -o opens -xc - -L"$WEFT_BUILD/lib" -Wl,-rpath,"$WEFT_BUILD/lib" -lweft <<-'EOF'
		#include <stdlib.h>
		#include <weft/weft.h>
		WEFT_EVENT(job, begin, (u64, id));
		int main(int argc, char **argv) { for (int i = atoi(argv[1]); i--;) weft_trace(job, begin, i); }
	EOF
	other_session
	weft add-trigger --condition span-exceeds --begin job:begin --end sql:other --key id --limit 1h \
		--action stop-session s
	./opens $((65536 + 1000))
	eventually trigger_is '.forgotten == 1000'
	"$PUPPET" other x
	eventually trigger_is '.notes | any(contains("sql:other has no field \"id\""))'

	stop_process "$(own_daemon)"
	taskset -c 0 ./opens 400000
	kill -CONT "$(own_daemon)"
	eventually trigger_is '.forgotten + .unseen == 401000'
	weft list-triggers | grep "$(trigger_has .forgotten) open spans were given up"
}

@test "a trigger that a new daemon cannot add again stays in the list, with the cause" {
	other_session
	on_other --action snapshot-session s
	kill_daemon
	# This stands for a daemon of another release, or for a probed binary that is gone.
	sed -i 's/snapshot-session/unknown-session/' "$WEFT_RUNDIR"/*/sessions
	weft list-triggers | grep 'it sees nothing, since a new daemon could not add it again: .*unknown-session'
	kill_daemon
	[ "$(trigger_has .trigger)" = trigger0 ]
	weft remove-trigger trigger0
	[ "$(weft list-triggers --json)" = "[]" ]
}

@test "a snapshot whose folder cannot be made is a failed run, and the daemon goes on" {
	local daemon

	other_session
	daemon=$(own_daemon)
	on_other --action snapshot-session s --path "$PWD/place/snapshots"
	rm -rf place
	touch place
	fire first
	trigger_is '.actions[0] | .runs == 1 and .failed == 1'
	rm place
	fire second
	holds 1 '"second"' "$(snapshots place/snapshots)"
	[ "$(own_daemon)" = "$daemon" ]
}
