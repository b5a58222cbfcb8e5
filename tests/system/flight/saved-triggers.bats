#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# Triggers in saved sessions.

load ../lib/flight

SAVED=.weft/sessions/s.weft

# on NAME EVENT ACTION...: an empty name leaves it to the daemon.
on()
{
	weft add-trigger ${1:+--name "$1"} --condition event-rule-matches --name "$2" --action "${@:3}"
}

triggers()
{
	weft list-triggers --json | jq -r "map($1) | sort | join(\" \")"
}

snapshots_are()
{
	[ "$(find "$1" -mindepth 1 -maxdepth 1 ! -name '.*' | wc -l)" -eq "$2" ]
}

@test "a session's triggers are saved with it, and act after a load" {
	flight_session
	on shot sql:other snapshot-session s --path "$PWD/shots" --keep-count 7
	weft add-trigger --condition span-exceeds --name frame --limit 5ms --action stop-session s
	on unrelated sql:other stop-session elsewhere
	weft remove-trigger unrelated
	weft list-triggers --json | jq -S . >before
	on unrelated sql:other stop-session elsewhere
	weft save
	weft destroy
	for name in shot trigger0 unrelated; do
		weft remove-trigger $name
	done

	weft load
	weft list-triggers --json | jq -S . | diff before -
	"$PUPPET" other x
	eventually snapshots_are shots 1
}

@test "a second load adds no trigger twice, even if two sessions share it" {
	weft create t --snapshot -o t
	flight_session
	on both sql:other stop-session s --action stop-session t
	on '' sal_third stop-session s --action stop-session t
	weft save
	weft load --force
	[ "$(triggers .trigger)" = "both trigger0" ]
	weft destroy -a
	weft remove-trigger both
	weft remove-trigger trigger0
	# This one has the name that the saved one had.
	on '' sal_else stop-session elsewhere
	weft load --force
	[ "$(triggers '.trigger + ":" + .event')" = "both:sql:other trigger0:sal_else trigger1:sal_third" ]
}

@test "another trigger of the same name fails the whole load, unless it is to be replaced" {
	flight_session
	on first sql:other stop-session s
	on second sql:other stop-session s
	weft save
	weft destroy
	weft remove-trigger first
	weft remove-trigger second
	on second sal_else stop-session s

	run -1 weft load
	[[ $output == *'s.weft:'*'already a trigger "second"'*--force*'Nothing was loaded'* ]]
	[ "$(weft list --json | jq '.sessions | length')" -eq 0 ]
	[ "$(triggers .event)" = sal_else ]

	sed '$i{"verb": "nonsense"}' "$SAVED" >bad
	run -1 weft load --force -i bad
	[ "$(triggers .event)" = sal_else ]

	weft load --force
	[ "$(triggers '.trigger + ":" + .event')" = "first:sql:other second:sql:other" ]
}

@test "a renamed session gets triggers of its own, and --no-triggers leaves them out" {
	flight_session
	on halt sql:other stop-session s
	weft save
	weft save --no-triggers -o bare
	[ "$(grep -c add-trigger bare/s.weft)" -eq 0 ]
	weft load --no-triggers --override-name bare
	weft load --override-name copy
	[ "$(triggers '.actions[0].session')" = "copy s" ]
}

@test "each user saves only their own triggers, and owns those that they load" {
	local member

	need_other_users
	member=60001,$(getent group users | cut -d : -f 3)
	weftd --no-kernel --group=users --daemonize
	as "$member" weft create s --snapshot -o snapshots
	as "$member" weft add-trigger --name theirs --condition event-rule-matches --name a --action stop-session s
	on roots b stop-session s
	as "$member" weft save -o theirs
	run -0 weft save -o roots
	[[ $output == *'"theirs" is user 60001'*'not saved'* ]]
	[ "$(jq -r '.trigger // empty' theirs/s.weft roots/s.weft | xargs)" = "theirs roots" ]

	chmod -R a+rX roots
	as "$member" weft load --force -i roots
	[ "$(triggers '"\(.trigger):\(.uid)"')" = "roots:0 roots:60001 theirs:60001" ]
}
