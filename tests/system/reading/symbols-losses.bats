#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
# shellcheck disable=SC2030,SC2031 # Each test sets APP for itself.
#
# A loss may hide that one library has replaced another. An address then has its true name or none.

load ../lib/instance
load ../lib/report

SOURCES=$TOP/tests/system/programs/symbols
HELPERS=$WEFT_BUILD/lib/weft/lttng/lib

# The program needs old.so. red.so and tan.so have one layout, and so take turns at one address.
setup_file()
{
	local name

	cd "$BATS_FILE_TMPDIR" || return
	for name in old red tan; do
		cc -g -finstrument-functions -shared -fPIC -DCOLOUR=$name -o $name.so "$SOURCES/plugin.c"
	done
	cc -g -finstrument-functions -pthread -DCOLOUR=own -o app "$SOURCES/app.c" \
		-Wl,--no-as-needed "$PWD/old.so" -ldl
}

session_start()
{
	weft create s -o trace
	weft enable-channel -u --subbuf-size 16K --num-subbuf 4 small
	weft enable-event -u -c small "${1:-*}"
	weft add-context -u -t vpid -t vtid
	weft start
}

# app_start STEP...: on one CPU, so that the program has one ring. It returns at the first "await".
app_start()
{
	ln -sf "$BATS_FILE_TMPDIR"/{app,red.so,tan.so} .
	: >out
	NR_AWAITS=1
	LD_PRELOAD="$HELPERS/liblttng-ust-dl.so $HELPERS/liblttng-ust-cyg-profile.so" \
		taskset -c "$(taskset -cp $$ | sed 's/.*[ ,-]//')" "${PROGRAM:-./app}" "$@" >out 3>&- &
	APP=$!
	eventually has_awaited
}

has_awaited()
{
	[ "$(wc -l <out)" -eq "$NR_AWAITS" ]
}

# proceed FILE: lets the program run to its next "await".
proceed()
{
	NR_AWAITS=$((NR_AWAITS + 1))
	touch "$1"
	eventually has_awaited
}

# overflow FILE: the same with the daemon stopped, which then empties the ring.
overflow()
{
	stop_process "$(own_daemon)"
	proceed "$1"
	kill -CONT "$(own_daemon)"
	eventually has_drained
}

# Several blocks are on disk, so at least the first of them is free again.
has_drained()
{
	[ "$(weft view trace | grep -c "func_entry.*own_work")" -gt 300 ]
}

finish()
{
	touch "$1"
	wait "$APP"
	weft destroy
}

# entries_are TEXT [FLAG]...: the functions that were entered, in order. A run of own_work counts once.
entries_are()
{
	local got

	got=$(weft view --json --event '*:func_entry' "${@:2}" trace |
		jq -r 'select(.fields.addr) | .symbols[.fields.addr] // "none"' | sed 's/ .*//' |
		awk '$0 != "own_work" || $0 != last; { last = $0 }' | xargs)
	echo "$got"
	[[ $got =~ ^$1$ ]]
}

@test "a plugin that replaces another while the buffers are full never has the other's names" {
	session_start
	app_start keep ./red.so await 1 flood drop keep ./tan.so await 2 use use call
	overflow 1
	finish 2
	[ "$(weft view --json --event '*:func_entry' trace | jq -r .fields.addr | sort -u | wc -l)" -eq 8 ]
	entries_are 'old_setup main red_setup red_work own_work none tan_work own_work old_finish tan_finish'
	report
	holds '[.. | objects | select(.name? == "red_work") | .count // empty] | unique == [1]'
}

@test "a program whose whole map is lost after exec never has the names of the one before it" {
	local name

	for name in own new; do
		cc -g -no-pie -finstrument-functions -pthread -DCOLOUR=$name -o $name "$SOURCES/app.c" -ldl
	done
	[ "$(nm own | grep own_work | cut -c -16)" = "$(nm new | grep new_work | cut -c -16)" ]
	session_start
	PROGRAM=./own app_start await 1 flood exec ./new await 2 call call
	overflow 1
	finish 2
	entries_are 'main own_work (none|new_work) new_work'
}

@test "a session that leaves out the counts has no wrong names, even if a reading starts after the loss" {
	local begin

	session_start 'lttng_ust_cyg_profile:*,lttng_ust_statedump:*,lttng_ust_lib:*oad,lttng_ust_lib:build_id'
	app_start keep ./red.so await 1 flood drop keep ./tan.so await 2 call use quit
	overflow 1
	finish 2
	begin=$(TZ=UTC weft view --event '*:func_entry' trace | tail -n 1 | grep -oE '[0-9:]{8}\.[0-9]+' | head -n 1)
	[ "$(weft view --event '*:func_entry' trace | grep -c 'addr=[^ ]*<red_work')" -eq 1 ]
	entries_are none --begin "$begin"
}

@test "a plugin that has brought libweft itself counts unloads, and keeps its names through a stop" {
	cc -g -shared -fPIC -DCOLOUR=red -DWITH_EVENT -o red.so "$SOURCES/plugin.c" -I"$TOP/lib/include" \
		-L"$WEFT_BUILD/lib" -lweft -Wl,-rpath,"$WEFT_BUILD/lib"
	cc -g -o host "$SOURCES/app.c" -pthread -ldl
	weft create s -o trace
	weft enable-event -u -a
	weft add-context -u -t vpid -t ip
	weft start
	./host keep ./red.so await 1 use >out 3>&- &
	APP=$!
	eventually test -s out
	weft stop
	weft start
	finish 1
	[ "$(weft view --event plugin:work trace | grep -c '<red_work')" -eq 2 ]
	weft view trace | grep -q 'weft_unloads.*count=0'
}

@test "a plugin that stays through a loss keeps its names, even if the program ends with no word" {
	session_start
	app_start keep ./tan.so drop keep ./red.so await 1 flood await 2 use use quit
	overflow 1
	finish 2
	weft view trace | grep -q -- '--- lost'
	entries_are '.* red_setup red_work own_work red_work red_work'
}

@test "a plugin keeps its names through another program's loss" {
	local bystander

	session_start
	app_start keep ./red.so await 3 use
	bystander=$APP
	app_start await 1 flood await 2 call
	overflow 1
	touch 2
	wait "$APP"
	APP=$bystander
	finish 3
	weft view trace | grep -q -- '--- lost'
	entries_are '.* own_work old_finish red_work old_finish red_finish'
}

@test "a plugin that replaces another while the session is stopped has its own names" {
	session_start
	app_start keep ./red.so await 1 drop keep ./tan.so await 2 use call
	weft stop
	proceed 1
	weft start
	finish 2
	entries_are 'old_setup main red_setup red_work tan_work own_work old_finish tan_finish'
}

@test "a plugin that goes while the session is stopped leaves no names, and one that stays has them" {
	session_start
	app_start keep ./tan.so keep ./red.so await 1 drop await 2 mark call
	weft stop
	proceed 1
	weft start
	finish 2
	entries_are '.* red_work none own_work old_finish tan_finish'
}

@test "a program that the daemon has dumped keeps its names and its libraries' through a loss" {
	app_start await 1 flood await 2 call
	session_start
	overflow 1
	finish 2
	weft view trace | grep -q -- '--- lost'
	entries_are 'own_work old_finish'
}

# script_write <LINES: in them, "RED" and "TAN" describe a library, and "NOTE" has the address of its work.
script_write()
{
	local folder=$BATS_FILE_TMPDIR address

	printf -v address 0x%x $((0x400000 + 0x$(nm "$folder/red.so" | awk '$3 == "red_work" { print $1 }')))
	sed -E "s|NOTE|a:note at=$address|; s|(RED\|TAN)|baddr=0x400000 memsz=99999 path=$folder/\L\1.so|
		s|^([0-9]+ 0 [a-z_]+:[a-z_]+)|\1 @vpid=5 @vtid=5|" | write
}

# notes_are TEXT [FLAG]...
notes_are()
{
	local got

	got=$(weft view --json --event a:note "${@:2}" trace |
		jq -r 'select(.fields.at) | .symbols[.fields.at] // "none"' | sed 's/ .*//' | xargs)
	echo "$got"
	[ "$got" = "$1" ]
}

@test "a trace with no counts of unloads has no names for a plugin from a loss until its next dump" {
	script_write <<-'END'
		1 0 lttng_ust_lib:load RED
		2 0 NOTE
		3 0 a:other
		4 0 lost: 2
		5 0 NOTE
		6 0 a:other
		7 1 a:other @vpid=5 @vtid=5
	END
	notes_are 'red_work none'
	notes_are none --begin 4us
}

@test "a count that shows a missing unload takes the names, whatever later counts say" {
	script_write <<-'END'
		1 0 lttng_ust_lib:load RED
		2 0 lost: 2
		3 0 NOTE
		4 0 lttng_ust_lib:weft_unloads count=0
		5 0 lost: 2
		6 0 NOTE
		7 0 lttng_ust_lib:weft_unloads count=1
		8 0 NOTE
		9 0 lttng_ust_lib:weft_unloads count=1
		10 0 NOTE
		11 0 lttng_ust_statedump:bin_info TAN
		12 0 NOTE
		13 0 lttng_ust_lib:weft_unloads count=1
	END
	notes_are 'red_work none none none tan_work'
}

@test "a count that says that its program's start was lost takes even the program's names" {
	script_write <<-'END'
		1 0 lttng_ust_statedump:start
		2 0 lttng_ust_statedump:bin_info RED
		3 0 lttng_ust_statedump:bin_info baddr=0x900000 memsz=9 path=/none/libc.so.6
		4 0 NOTE
		5 0 lost: 9
		6 0 NOTE
		7 0 lttng_ust_lib:weft_unloads count=0 lost_start=1
		8 0 NOTE
		9 0 lttng_ust_statedump:bin_info TAN
		10 0 NOTE
	END
	notes_are 'red_work none none tan_work'
}

@test "a repeated map that an unload has overtaken is ignored" {
	script_write <<-'END'
		1 0 lttng_ust_lib:load RED
		2 0 lttng_ust_lib:weft_unloads count=0
		3 0 lttng_ust_lib:unload baddr=0x400000
		4 0 lttng_ust_lib:load TAN
		5 0 lttng_ust_statedump:bin_info RED
		6 0 NOTE
	END
	notes_are tan_work
}
