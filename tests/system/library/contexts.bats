#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# The values of contexts, and the state dump that turns an address into a line.

load ../lib/instance

setup_file()
{
	local flags=(-D_GNU_SOURCE -O1 -g -fno-omit-frame-pointer -I"$TOP/lib/include"
		"$TOP/tests/system/programs/located.c" -L"$WEFT_BUILD/lib" -lweft "-Wl,-rpath,$WEFT_BUILD/lib")

	export LOCATED=$BATS_FILE_TMPDIR/located
	cc -o "$LOCATED" "${flags[@]}"
	cc -o "$LOCATED-fixed" -no-pie "${flags[@]}"
	cc -o "$LOCATED.so" -shared -fPIC "${flags[@]}"
}

# The trace has one event of ours, and babeltrace2 finds its binary, function and line.
is_located_in()
{
	local line

	line=$(grep -n 'weft_trace(located, here, 1)' "$TOP/tests/system/programs/located.c" | cut -d: -f1)
	babeltrace2 --debug-info trace | grep located:here | tee found
	[ "$(wc -l <found)" -eq 1 ]
	grep -Eq "bin = \"$1[+@]0x[0-9a-f]+\", func = \"inner\+0x[0-9a-f]+\", src = \"located.c:$line\"" found
}

located_session()
{
	weft create s -o trace
	weft enable-event -u -a
	weft add-context -u -t vpid -t ip
	weft start
}

@test "ids are those that the program itself sees" {
	record --no-contexts -t vpid,vtid,pthread_id,procname "$LOCATED" fork
	trace_text trace | grep -F "{ $(cat out), procname = \"located\" }"
}

@test "user and group ids are each their own" {
	need_other_users
	record --no-contexts -t vuid,veuid,vsuid,vgid,vegid,vsgid \
		setpriv --reuid=54321 --regid=54322 --clear-groups "$PUPPET" emit 1
	trace_text trace | grep -F 'vuid = 54321, veuid = 54321, vsuid = 54321, vgid = 54322, vegid = 54322, vsgid = 54322'
}

@test "namespaces are those of the program, not the daemon's" {
	local kinds=(cgroup ipc mnt net pid user uts) expected='' kind

	need_user_namespaces
	record --no-contexts "${kinds[@]/*/-t&_ns}" unshare -r --uts --net \
		sh -c "cd /proc/self/ns && stat -Lc '%n_ns = %i' ${kinds[*]} && exec $PUPPET emit 1"
	while read -r kind; do expected+="$kind, "; done <out
	trace_text trace | grep -F "{ ${expected%, } }"
	run ! grep -q "uts_ns = $(stat -Lc %i /proc/self/ns/uts)" out
}

@test "callstack-user has the callers, innermost first" {
	record -e 'located:*' -t callstack-user "$LOCATED-fixed"
	trace_text trace | grep located:here | grep -o '\] = 0x[0-9A-F]*' | cut -c5- |
		addr2line -fipe "$LOCATED-fixed" | sed -E '/^weft_/d; s/.*by\) //; s/ .*//' | xargs | grep '^inner outer main'
}

@test "a trace with callstack-user and no event opens" {
	record -t callstack-user -e nothing -- true
	babeltrace2 trace
}

@test "callstack-user survives frame pointers that lead anywhere" {
	record -e 'located:*' -t callstack-user "$LOCATED" wild
	[ "$(trace_text trace | grep -c 'located:here.* n = 2 ')" -eq 61 ]
}

@test "an address is located in a program that exits at once" {
	located_session
	"$LOCATED"
	weft stop
	is_located_in located
}

@test "an address is located in a program that ran before the session" {
	"$LOCATED" wait go >out 3>&- &
	eventually test -s out
	located_session
	touch go
	wait $!
	weft stop
	is_located_in located
	readelf -n "$LOCATED" | sed -n 's/.*Build ID: //p' >id
	trace_text trace | grep statedump:build_id | head -1 | grep -o '\] = 0x[0-9A-F]*' | cut -c5- |
		xargs printf %02x | grep -Fxf id
}

@test "an address is located after a fork, at a fixed address, and in a plugin" {
	record -t ip "$LOCATED" fork
	is_located_in located
	record -t ip "$LOCATED-fixed"
	is_located_in located-fixed
	record -t ip "$LOCATED" load "$LOCATED.so"
	is_located_in located.so
}

@test "an address is located through a debug link" {
	objcopy --only-keep-debug "$LOCATED" split.debug
	objcopy --strip-all -R .note.gnu.build-id --add-gnu-debuglink=split.debug "$LOCATED" split
	record -t ip ./split
	is_located_in split
}

@test "regenerating the state dump states a running program again" {
	located_session
	"$LOCATED" wait go >out 3>&- &
	eventually test -s out
	weft regenerate statedump
	touch go
	wait $!
	weft stop
	[ "$(trace_text trace | grep -c "statedump:bin_info.*path = \"$LOCATED\"")" -eq 2 ]
	is_located_in located
}
