#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# "weft boot" with no module: which sessions it starts, and which boots it keeps.

load ../lib/flight

# boot [FLAG]...: ends the sessions and triggers of the boot before.
boot()
{
	local name

	[ -S "$WEFT_RUNDIR/weft-1-$EUID.socket" ] || weftd --no-kernel --daemonize
	weft destroy -a >/dev/null 2>&1 || :
	for name in $(weft list-triggers --json | jq -r '.[].trigger'); do
		weft remove-trigger "$name"
	done
	mkdir -p saved
	weft boot --no-module -i saved -o boots "$@"
}

# past NUMBER ENDING SECONDS: that boot's recording takes 100 KiB.
past()
{
	local trace

	printf -v trace boots/boot-%08d/recovered/s/kernel "$1"
	mkdir -p "$trace"
	printf 'env {\n\tweft_ended = "%s";\n\tweft_alive_ns = %s000000000;\n};\n' "$2" "$3" >"$trace/metadata"
	head -c 102400 /dev/zero >"$trace/channel0_0"
}

# numbers [FOLDER]
numbers()
{
	find "${1:-boots}" -mindepth 1 -maxdepth 1 -name 'boot-*' | sort | sed 's/.*boot-0*//' | xargs
}

has_snapshot()
{
	compgen -G "$1/*"
}

@test "with nothing saved, a default session records all programs" {
	run -0 boot
	[[ $output == *'no persistent region'* ]]
	"$PUPPET" emit 2
	weft snapshot record
	[ "$(trace_text boots/boot-00000001/sessions/black-box | grep -c sal_puppet:step)" -eq 2 ]
	run -0 weft boot --no-module -i saved -o boots
	[ "$output" = "Session black-box is there already." ]
}

@test "the default session ends with no warning if no program ran" {
	boot
	run -0 weft destroy black-box
	[[ $output != *warning* ]]
}

@test "a loop keeps its first boot and the newest, however many good boots came before" {
	local n

	for n in 1 2 3; do
		past $n shutdown 9000
	done
	past 4 panic 9000
	for n in 5 6 7 8; do
		past $n reset 20
	done
	boot --keep 450k
	[ "$(numbers)" = "4 5 7 8 9" ]
	# The boots that showed 4 and 5 to be first ones have gone.
	for n in 9 10 11; do
		past $n reset 20
		touch -d @0 boots/boot-*
		boot --keep 1
	done
	[ "$(numbers)" = "4 5 11 12" ]
}

@test "the first boots of earlier loops go last, and 100 boots stay by default" {
	local n

	past 1 panic 9000
	past 2 panic 9000
	past 3 shutdown 9000
	for n in 4 5 6 7; do
		past $n panic 9000
	done
	boot --keep 450k
	[ "$(numbers)" = "1 4 6 7 8" ]
	for n in {8..120}; do
		mkdir -p "$(printf boots/boot-%08d/sessions "$n")"
	done
	boot --keep 0
	[ "$(numbers | wc -w)" -eq 118 ]
	boot
	[ "$(numbers)" = "1 4 $(echo {24..121})" ]
}

@test "the snapshots that a trigger takes in each boot are held to the limit too" {
	local n

	weftd --no-kernel --daemonize
	weft create s --snapshot -o own
	weft enable-event -u 'sql:*'
	weft add-trigger --condition event-rule-matches --name 'sql:*' --action snapshot-session s \
		--action snapshot-session s --path "$PWD/other"
	weft save -o saved
	mkdir -p own/mine
	for n in 1 2 3 4 5; do
		boot --keep 1
		"$PUPPET" other x
		eventually has_snapshot own/boot-0000000$n
		eventually has_snapshot other/boot-0000000$n
		# What is saved now names this boot's folders.
		weft save --force -o saved
	done
	[ "$(numbers own), $(numbers other)" = "1 4 5, 1 4 5" ]
	[ -d own/mine ]
}

@test "a saved session that cannot work is named, and something records all the same" {
	mkdir saved
	echo nonsense >saved/s.weft
	run -1 boot
	[[ $output == *'s.weft:1: '*'default session records instead'* ]]
	weft stop black-box

	printf '%s\n' '{"weft_session": 2}' '{"verb": "create", "session": "s", "snapshot": true, "persistent": true}' \
		'{"verb": "enable-event", "names": ["*"]}' '{"end": true}' >saved/s.weft
	run -1 boot
	[[ $output == *'"s" has no persistent region'* ]]
	weft stop s

	sed -i 's/enable-event/nonsense/' saved/s.weft
	run -1 boot
	[[ $output == *'s.weft:3: '*'default session records instead'* ]]
	weft stop black-box
}
