#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
# shellcheck disable=SC2016 # The dollars are jq's, the loader's, and another shell's.
#
# An address has the name that it had in the running program, or none.

load ../lib/instance
load ../lib/report

SOURCES=$TOP/tests/system/programs/symbols
HELPERS=$WEFT_BUILD/lib/weft/lttng/lib
NO_ID=-Wl,--build-id=none

# app FILE NAME [FLAG]...: a program whose main() calls NAME_work().
app()
{
	cc -g -finstrument-functions -pthread -DCOLOUR="$2" -o "$1" "$SOURCES/app.c" "${@:3}" -ldl
}

# plugin NAME [FLAG]...: NAME.so, with NAME_setup(), NAME_work() and NAME_finish().
plugin()
{
	cc -g -finstrument-functions -shared -fPIC -DCOLOUR="$1" -o "$1.so" "$SOURCES/plugin.c" "${@:2}"
}

# calls_are TEXT [FLAG]...: the names of the functions that were entered, with how often.
calls_are()
{
	local got

	got=$(weft view --json --event '*:func_entry' "${@:2}" trace | jq -r '.symbols[.fields.addr] // "none"' |
		sed 's/ .*//; s/+0x.*/+/' | LC_ALL=C sort | uniq -c | awk '{ print $2 "=" $1 }' | xargs)
	echo "$got"
	[ "$got" = "$1" ]
}

helped()
{
	LD_PRELOAD="$HELPERS/liblttng-ust-dl.so $HELPERS/liblttng-ust-cyg-profile.so" "$@"
}

session_start()
{
	weft create s -o trace
	weft enable-event -u "${1:-*}"
	weft add-context -u -t vpid -t vtid
	weft start
}

# dumped_by_daemon COMMAND...: the command runs app with "await go call", and the session starts meanwhile.
dumped_by_daemon()
{
	local pid

	helped "$@" >out 3>&- &
	pid=$!
	eventually test -s out
	${MEANWHILE:-:}
	session_start
	touch "${GO:-go}"
	wait $pid
	weft destroy
	rm out "${GO:-go}"
}

need_mounts()
{
	((EUID == 0)) || skip "it takes root"
	unshare --mount true || skip "root may not mount here"
}

# jail_make: "jail" runs programs under the helpers, if the instance is mounted in it.
jail_make()
{
	local file

	mkdir -p "jail$PWD"
	for file in "$HELPERS"/liblttng-ust-{dl,cyg-profile}.so \
		$(ldd "$HELPERS/liblttng-ust-dl.so" | grep -o '/[^ ]* (' | tr -d '('); do
		install -D "$file" "jail$file"
	done
}

JAILED=(unshare --mount sh -c 'mkdir -p "jail$WEFT_RUNDIR" &&
	mount --bind "$WEFT_RUNDIR" "jail$WEFT_RUNDIR" && exec chroot jail "$@"' -)

@test "constructors and destructors are named: of a plugin, its dependency, and a library from the start" {
	local id

	for id in -Wl,--build-id "$NO_ID"; do
		plugin low "$id"
		plugin old "$id"
		plugin red "$id" -Wl,--no-as-needed "$PWD/low.so"
		plugin tan "$id"
		app app own "$id" -Wl,--no-as-needed,-rpath,'$ORIGIN' "$PWD/old.so"
		record --functions -- ./app plugin ./red.so plugin tan.so plugin ./tan.so
		calls_are 'low_finish=1 low_setup=1 main=1 old_finish=1 old_setup=1 red_finish=1 red_setup=1 red_work=1 tan_finish=2 tan_setup=2 tan_work=2'
	done
}

@test "plugins of one size with no build id keep their names while threads take turns at one address" {
	plugin red "$NO_ID"
	plugin tan "$NO_ID"
	app app own
	record --functions -- ./app race ./red.so ./tan.so plugin ./red.so plugin ./tan.so
	calls_are 'main=1 red_finish=301 red_setup=301 red_work=301 tan_finish=301 tan_setup=301 tan_work=301'
	weft view --json --event lttng_ust_lib:load trace |
		jq -es 'group_by(.fields.baddr) | any(map(.fields.path) | unique | length == 2)'
}

@test "with no dl helper, a plugin does not get the names of the one that it replaces" {
	local name

	for name in red tan; do
		plugin $name "$NO_ID" -DWITH_EVENT -I"$TOP/lib/include" -L"$WEFT_BUILD/lib" -lweft -Wl,-rpath,"$WEFT_BUILD/lib"
	done
	app app own
	record -t ip -- ./app plugin ./red.so plugin ./tan.so
	[ "$(weft view --event plugin:work trace | grep -o '<[a-z]*_work' | xargs)" = '<red_work <tan_work' ]
	[ "$(weft view --json --event plugin:work trace | jq .context.ip | uniq | wc -l)" -eq 1 ]
}

@test "names are right in a child, and after exec into a program at the same address" {
	plugin red
	app first one -no-pie "$NO_ID"
	app second two -no-pie "$NO_ID"
	record --functions -- ./first call fork plugin ./red.so call exec ./second call
	calls_are 'main=2 one_work=2 red_finish=1 red_setup=1 red_work=1 two_work=1'
}

@test "a program's own dump drops its earlier map, and the daemon's does not" {
	plugin red
	app app own
	session_start
	helped ./app keep ./red.so await go mark exec ./app mark >out 3>&- &
	eventually test -s out
	weft regenerate statedump
	touch go
	wait $!
	weft destroy
	calls_are 'main=2 none=1 red_setup=1 red_work=2'
}

@test "a second libweft in another namespace of the loader does not drop the map" {
	plugin red -DWITH_EVENT -I"$TOP/lib/include" -L"$WEFT_BUILD/lib" -lweft -Wl,-rpath,"$WEFT_BUILD/lib"
	app app own
	record --functions -- ./app apart ./red.so call
	calls_are 'main=1 own_work=1'
}

@test "names are right however the program was started" {
	local loader command

	mkdir sub
	app app own "$NO_ID"
	app sub/app bad "$NO_ID"
	loader=$(readelf -l app | sed -n 's/.*interpreter: \(.*\)]/\1/p')
	printf '#!%s call\n' "$PWD/app" >script
	chmod +x script
	for command in "$loader ./app call" './link call' ./script; do
		ln -sf app link
		# shellcheck disable=SC2086 # It has several words.
		record --functions -- $command
		ln -sf sub/app link
		calls_are 'main=1 own_work=1'
	done
	record --functions -- ./sub/app fexec ./app call
	calls_are 'main=2 own_work=1'
}

@test "a library that was opened by a relative path is found after chdir" {
	mkdir sub
	plugin bad "$NO_ID"
	mv bad.so sub/red.so
	plugin red "$NO_ID"
	app app own
	# libweft comes only with the second library.
	record --functions -- env -u LD_PRELOAD ./app keep ./red.so chdir sub hooks "$HELPERS/liblttng-ust-cyg-profile.so" mark
	calls_are 'red_work=1'
}

@test "a program in a memfd has names if a copy is at hand" {
	app first one
	mkdir tree
	app tree/second two
	record --functions -- ./first memfd tree/second call
	calls_are 'main=1 memfd:app+=2'
	calls_are 'main=2 two_work=1' --debug-dir tree
}

@test "a file that is replaced while it runs lends no names, in a child or in the daemon's dump" {
	mkdir tree
	app tree/kept own "$NO_ID"
	app other bad "$NO_ID"
	cp tree/kept app
	cp other next
	MEANWHILE='mv next app' dumped_by_daemon ./app await go call fork call
	calls_are 'app+=2'
	calls_are 'app+=1 own_work=1' --debug-dir tree

	cp tree/kept app
	record --functions -- ./app rename other app fork call
	calls_are 'app+=2'
	calls_are 'main=1 own_work=1' --debug-dir tree
}

@test "a changed file with no build id is refused, and an unchanged copy is used" {
	local change

	app app own "$NO_ID"
	install -D app "root$PWD/app"
	record --functions -- ./app call
	touch app "root$PWD/app"
	calls_are 'main=1 own_work=1'
	for change in 'bad' 'own -DSTATUS=1'; do
		# shellcheck disable=SC2086 # It has several words.
		app app $change "$NO_ID"
		calls_are 'app+=2'
		install -D app "changed$PWD/app"
		calls_are 'app+=2' --sysroot changed
		calls_are 'main=1 own_work=1' --sysroot root
	done
	report
	grep -F "no symbols for $PWD/app: the file of that name is another build" report.txt

	strip -o app "root$PWD/app"
	record --functions -- ./app call
	calls_are 'main=1 own_work=1' --sysroot root
}

@test "a trace with no fingerprint goes by time and size" {
	app app own "$NO_ID"
	session_start 'lttng_ust_cyg_profile:*,lttng_ust_statedump:bin_info'
	helped ./app call
	weft destroy
	calls_are 'main=1 own_work=1'
	sleep 0.1
	install -D app "root$PWD/app"
	app app bad "$NO_ID"
	touch -d yesterday app
	calls_are 'app+=2'
	report
	grep -F 'may have changed' report.txt
	calls_are 'main=1 own_work=1' --sysroot root
	app "root$PWD/app" own "$NO_ID" -DPADDING=9999
	calls_are 'app+=2' --sysroot root
}

@test "a debug link's file must have the link's checksum" {
	app whole own "$NO_ID"
	objcopy --only-keep-debug whole app.debug
	objcopy --strip-all --add-gnu-debuglink=app.debug whole app
	record --functions -- ./app call
	calls_are 'main=1 own_work=1'
	app whole bad "$NO_ID"
	objcopy --only-keep-debug whole app.debug
	calls_are 'app+=2'
}

@test "a debug link is found before many other sections" {
	app whole own "$NO_ID"
	objcopy --only-keep-debug whole app.debug
	objcopy --strip-all --add-gnu-debuglink=app.debug whole app
	objcopy --add-section=.more{1..12}="$SOURCES/plugin.c" app
	record --functions -- ./app call
	calls_are 'main=1 own_work=1'
}

@test "one build under two paths is one binary, even if the first has gone" {
	app first own
	cp first second
	record --functions -- sh -c './first call; ./second call; rm first; cp second third; ./third call; rm third'
	weft view --event '*:func_entry' trace | tail -n 4 | grep -c '<own_work' | grep -x 2
	report
	holds 'all(.notes[]; .code != "no-symbols")'
}

@test "the daemon gives the outside path of a program that has called chroot" {
	((EUID == 0)) || skip "it takes root"
	app app own "$NO_ID"
	mkdir -p "jail$PWD"
	app "jail$PWD/app" bad "$NO_ID"
	GO=jail/go dumped_by_daemon ./app chroot jail await /go call fork call
	trace_text trace >text
	grep -q "bin_info.*path = \"$PWD/app\"" text
	calls_are 'app+=1 own_work=1'
}

@test "a program that starts in a chroot is not taken for its namesake outside" {
	local id

	need_mounts
	jail_make
	for id in -Wl,--build-id "$NO_ID"; do
		app "jail$PWD/app" own "$id"
		app app bad "$id"
		record --functions -- "${JAILED[@]}" "$PWD/app" call
		calls_are 'main=1 own_work=1'

		rm -r trace
		session_start 'lttng_ust_cyg_profile:*,lttng_ust_statedump:*'
		helped "${JAILED[@]}" "$PWD/app" call
		weft destroy
		calls_are 'app+=2'
		calls_are 'main=1 own_work=1' --sysroot jail

		rm -r trace
		GO=jail/go dumped_by_daemon "${JAILED[@]}" "$PWD/app" await /go call
		trace_text trace | grep "bin_info.*path = \"$PWD/jail$PWD/app\""
		calls_are 'own_work=1'
	done
}

@test "a program in another mount namespace is not taken for its namesake outside" {
	need_mounts
	mkdir inner outer
	app inner/app own "$NO_ID"
	app outer/app bad "$NO_ID"
	dumped_by_daemon unshare --mount sh -c 'mount --bind inner outer && exec outer/app await go call'
	calls_are 'app+=1'
	calls_are 'own_work=1' --debug-dir inner
}

@test "the daemon describes no file but the one that is mapped" {
	app app own -Wl,--build-id=0x01010101
	app secret bad -Wl,--build-id=0x02020202
	ln -s secret 'app (deleted)'
	MEANWHILE='rm app' dumped_by_daemon ./app await go call
	trace_text trace | grep -o ' build_id = .*' >ids
	grep -F '[ [0] = 0x1, [1] = 0x1,' ids
	run -1 grep -F '[ [0] = 0x2, [1] = 0x2,' ids
}

@test "the daemon knows a mapped file on an overlay, with no right to follow map_files" {
	need_mounts
	need setpriv
	mkdir lower upper merged
	app lower/app own "$NO_ID"
	setpriv --bounding-set=-sys_admin,-checkpoint_restore weftd --daemonize
	plugin red "$NO_ID"
	mv red.so lower
	dumped_by_daemon unshare --mount sh -c 'mount -t tmpfs none upper &&
		mount -t overlay -o lowerdir=upper:lower none merged && exec merged/app keep merged/red.so await go call mark'
	calls_are 'own_work=1 red_finish=1 red_work=1' --debug-dir lower
}

@test "root's daemon tells nothing from a file that the program's user may run but not read" {
	local mode pid

	need_other_users
	cp "$WEFT_BUILD/lib/libweft.so.1" .
	app whole own "$NO_ID" -Wl,--no-as-needed,-rpath,"$PWD" libweft.so.1
	plugin red -DWITH_EVENT -I"$TOP/lib/include" libweft.so.1
	objcopy --add-gnu-debuglink=whole whole app
	for mode in 755 711 700; do
		chmod $((mode == 700 ? 755 : mode)) app
		as 54323 ./app keep ./red.so await go >out 3>&- &
		pid=$!
		eventually test -s out
		chmod $mode app
		session_start
		weft destroy
		touch go
		wait $pid
		trace_text trace | grep -oE 'filename = "whole"|loaded = 0x0,' >"told-$mode"
		rm -r trace go out
	done
	[ "$(<told-755)" = 'filename = "whole"' ]
	[ "$(<told-711)" = 'loaded = 0x0,' ]
	[ "$(<told-700)" = 'loaded = 0x0,' ]
}
