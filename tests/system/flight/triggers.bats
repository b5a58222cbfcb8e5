#!/usr/bin/env bats
# SPDX-License-Identifier: MIT

load ../lib/flight

trigger_has()
{
	weft list-triggers --json | jq -r ".[0] | $1"
}

trigger_reaches()
{
	[ "$(trigger_has "$1")" -ge "$2" ]
}

snapshots()
{
	find snapshots -mindepth 1 -maxdepth 1 ! -name '.*' | sort
}

has_snapshot()
{
	[ -n "$(snapshots)" ]
}

on_event()
{
	weft add-trigger --condition event-rule-matches --type user --name "$@"
}

on_slow_callback()
{
	weft add-trigger --condition span-exceeds --begin frame:callback_start \
		--end frame:callback_end "$@"
}

trigger_is_idle()
{
	[ "$(trigger_has .busy)" = false ]
}

# Emits an event that the latest trigger matches, and waits until all that it set off is done.
fire()
{
	local before

	before=$(trigger_has .fired)
	"$PUPPET" other "${1:-x}"
	eventually trigger_reaches .fired $((before + 1))
	eventually trigger_is_idle
}

# The calls before the stall lap the rings many times, and those after it fit in them. So the result
# does not depend on when the daemon runs. The limit is far above the stalls of a busy machine.
@test "one stall among a million calls gives one snapshot, with the stall and the names" {
	flight_session --subbuf-size 256k --num-subbuf 8
	on_slow_callback --limit 1s --action snapshot-session s
	"$CALLBACKS" stall 1000000 999000 1100
	eventually has_snapshot
	eventually trigger_is_idle
	[ "$(trigger_has .fired)" -eq 1 ]
	weft destroy
	[ "$(snapshots | wc -l)" -eq 1 ]
	trace_text "$(snapshots)" | grep -E 'named|callback = 2' >found
	[ "$(grep -c named found)" -eq 3 ]
	grep 'callback = 2, symbol = "on_stall"' found
	grep callback_ found | tr -d '[]' | awk '
		/callback_start.*n = 999000/ { start = $1 }
		/callback_end/ { end = $1 }
		END { exit !(start && end - start >= 1100000000) }'
}

@test "a span that is still open when an earlier snapshot ends gets its own, with its end" {
	flight_session
	on_slow_callback --limit 20ms --action snapshot-session s
	# The first snapshot waits a second for a span that never ends. The next span outlasts that.
	"$CALLBACKS" hang 7
	eventually trigger_reaches .fired 1
	sleep 0.5
	"$CALLBACKS" stall 1 0 600
	eventually trigger_is_idle
	holds 2 'callback_.*callback = 2' "$(snapshots | tail -n 1)"
}

@test "a span fires though its end never comes, unless its filter is false" {
	flight_session
	on_slow_callback --limit 20ms --filter 'callback == 7' --action snapshot-session s
	"$CALLBACKS" hang 6
	"$CALLBACKS" hang 7
	eventually has_snapshot
	holds 1 'callback = 7' "$(snapshots)"
	[ "$(trigger_has .fired)" -eq 1 ]
}

@test "spans nest, so the ends of quick ones do not end the slow one" {
	flight_session
	weft add-trigger --condition span-exceeds --name frame:job --filter 'depth == 0' \
		--limit 100ms --action stop-session s
	"$CALLBACKS" nest 200
	eventually trigger_reaches '.actions[0].runs' 1
	[ "$(trigger_has .fired) $(session_has .recording)" = "1 false" ]
}

@test "a span that ends in another thread, or is left by a jump, does not fire" {
	flight_session
	weft add-trigger --condition span-exceeds --name id:span --limit 1s --action stop-session s
	"$PROGRAMS/identities" quick
	eventually trigger_reaches '.actions[0].runs' 1
	[ "$(trigger_has .fired)" -eq 1 ]
}

@test "only its own end closes a span, whatever overlaps it or a child inherits" {
	flight_session
	weft add-trigger --condition span-exceeds --name id:span --filter 'n == 9999' --limit 100ms \
		--action stop-session s
	"$PROGRAMS/identities" overlap
	eventually trigger_reaches .fired 1
}

@test "the beginning of one span and the end of another still pair by thread" {
	flight_session
	weft add-trigger --condition span-exceeds --begin id:span_begin --end id:other_end --limit 1s \
		--action stop-session s
	"$PROGRAMS/identities" crossed
	eventually trigger_reaches '.actions[0].runs' 1
	[ "$(trigger_has .fired)" -eq 1 ]
}

@test "a key pairs events of different threads" {
	flight_session
	on_slow_callback --limit 1s --key callback --action stop-session s
	on_slow_callback --limit 1100ms --action stop-session s
	"$CALLBACKS" handover 20
	eventually bash -c 'weft list-triggers --json | jq -e ".[1].fired == 20"'
	[ "$(trigger_has .fired)" -eq 0 ]
}

@test "events that came too fast to be seen are counted, and fire nothing" {
	flight_session
	on_slow_callback --limit 1s --action stop-session s
	stop_process "$(own_daemon)"
	"$CALLBACKS" stall 400000 -1 0
	kill -CONT "$(own_daemon)"
	eventually trigger_reaches .unseen 1
	"$CALLBACKS" hang 1
	eventually trigger_reaches .fired 1
	[ "$(trigger_has .fired)" -eq 1 ]
	weft list-triggers | grep 'came too fast'
}

@test "an event's snapshot has that event, and with --after what follows, before the next action" {
	flight_session --subbuf-size 4k
	on_event sal_puppet:step --filter 'n == 5' --action snapshot-session s --after 3s \
		--name late --action stop-session s
	"$PUPPET" emit 6 await go emit 100 3>&- &
	eventually bash -c 'ls -d snapshots/.late-*'
	touch go
	wait $!
	eventually has_snapshot
	numbers_are 0-105 snapshots/late-*
	eventually trigger_is_idle
	[ "$(session_has .recording)" = false ]
}

@test "an event that no session records starts, rotates and stops one" {
	weft create s -o trace
	weft enable-event -u 'sal_*'
	for action in start rotate stop; do
		weft add-trigger --name t --condition event-rule-matches --type user:tracepoint \
			--name 'sql:*' --filter "text == \"$action\"" --action "$action-session" s
		"$PUPPET" emit 3
		fire $action
		weft remove-trigger t
	done
	"$PUPPET" emit 9
	numbers_are 0-2 trace/archives
	numbers_are 0-2 trace/ust
	[ "$(weft list --json | jq '.sessions | length')" -eq 1 ]
}

@test "rate policies count every match, however fast they come" {
	flight_session
	on_event sql:other --action snapshot-session s --name each --rate-policy every:2 \
		--action snapshot-session s --name once --rate-policy once-after:3
	for _ in 1 2 3 4 5 6; do
		fire
	done
	[ "$(snapshots | sed 's|.*/||; s/-.*//' | xargs)" = "each each each once" ]
	weft remove-trigger trigger0
	on_event 'sal_*' --action stop-session s --rate-policy once-after:100000
	"$PUPPET" emit 99999
	eventually trigger_reaches .fired 99999
	[ "$(session_has .recording)" = true ]
	"$PUPPET" emit 1
	eventually trigger_reaches '.actions[0].runs' 1
	[ "$(session_has .recording)" = false ]
}

@test "a trigger outlives its daemon, and its session's end" {
	flight_session
	on_event sql:other --action snapshot-session s --rate-policy once-after:2 --after 1h
	fire
	weft stop
	weft start
	kill_daemon
	weft list
	"$PUPPET" other x
	eventually bash -c 'ls -d snapshots/.snapshot*'
	weft destroy
	holds 2 sql:other "$(snapshots)"
	fire
	[ "$(trigger_has '.actions[0].runs')" -eq 1 ]
}

@test "a trigger cannot act on another user's session, or be seen by one" {
	need_other_users
	weftd --daemonize --group "$(getent group 1 | cut -d: -f1)"
	session
	as 1001,1 weft add-trigger --condition event-rule-matches --name sql:other \
		--action stop-session s
	fire
	[ "$(session_has .recording)" = true ]
	[ "$(trigger_has .failure)" = 'there was no session "s".' ]
	[ "$(as 1002,1 weft list-triggers --json)" = "[]" ]
	run -1 as 1002,1 weft remove-trigger trigger0
}

@test "triggers that cannot work are refused with the cause" {
	local event=(--condition event-rule-matches) span=(--condition span-exceeds) status cause
	local act=(--action stop-session s)

	refused()
	{
		status=$1 cause=$2
		run "-$status" weft add-trigger "${@:3}"
		[[ $output == *"$cause"* ]]
	}
	flight_session
	refused 2 "needs a --condition and an --action" "${event[@]}"
	refused 2 "a session after each --action" "${event[@]}" --action stop-session
	refused 2 "needs --limit" "${span[@]}" --name a:b "${act[@]}"
	refused 2 "needs a unit" "${span[@]}" --name a:b --limit 10 "${act[@]}"
	refused 2 "--begin and --end" "${span[@]}" --begin a:b --limit 1s "${act[@]}"
	refused 2 "every:COUNT" "${event[@]}" "${act[@]}" --rate-policy often
	refused 2 "notify is not supported" "${event[@]}" --action notify
	refused 1 "at least 1" "${event[@]}" "${act[@]}" --rate-policy every:0
	refused 1 'not "end-session"' "${event[@]}" --action end-session s
	refused 1 "only a snapshot" "${event[@]}" "${act[@]}" --after 1s
	refused 1 "a >" "${event[@]}" --filter 'a >' "${act[@]}"
	for _ in {1..14}; do
		on_event a:b "${act[@]}"
	done
	refused 1 "already a trigger" --name trigger3 "${event[@]}" "${act[@]}"
	refused 1 "remove a trigger" "${event[@]}" "${act[@]}"
	[ "$(weft list-triggers --json | jq length)" -eq 14 ]
}

sleeps()
{
	awk '/^voluntary/ { sum += $2 } END { print sum }' /proc/"$(own_daemon)"/task/*/status
}

# Looking every 10 ms would make it 50.
is_quiet()
{
	local before

	before=$(sleeps)
	sleep 0.5
	(($(sleeps) - before < 10))
}

@test "a span whose program has gone does not keep the daemon awake" {
	need_no_thread_sanitizer
	flight_session
	on_slow_callback --limit 400ms --action stop-session s
	"$CALLBACKS" hang 7
	eventually trigger_reaches .fired 1
	eventually is_quiet
}
