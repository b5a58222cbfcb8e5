#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# The same sources and the same script, under Debian's LTTng and under Weft.

load ../lib/instance
load ../lib/lttng

# Usage: programs_build FOLDER, for whichever tracer pkg-config finds.
programs_build()
{
	local ust ctl

	read -ra ust < <(pkg-config --cflags --libs lttng-ust)
	read -ra ctl < <(pkg-config --cflags --libs lttng-ctl)
	mkdir -m 777 "$1"
	cc -w -I"$TOP" -o "$1/fields" "$SOURCES"/fields{,-provider}.c "${ust[@]}"
	cc -w -I"$TOP" -o "$1/filtered" "$SOURCES/filtered.c" "${ust[@]}"
	cc -Wall -Werror -o "$1/control" "$SOURCES/control.c" "${ctl[@]}"
	cp "$SOURCES"/{script,rules.txt,filters.txt} "$1"
}

# Root's LTTng daemon is one for the whole machine, so both tracers run as a plain user.
setup_file()
{
	need /usr/bin/lttng-sessiond
	BOTH=$(mktemp -d -p /tmp)
	export BOTH
	cp -a "$WEFT_BUILD"/{bin,lib} "$BOTH"
	PKG_CONFIG_PATH='' programs_build "$BOTH/lttng"
	PKG_CONFIG_PATH=$BOTH/lib/weft/lttng/lib/pkgconfig programs_build "$BOTH/weft"
	chmod -R a+rX "$BOTH"
}

teardown_file()
{
	rm -rf "$BOTH"
}

# both SCENARIO: leaves what the script printed in "lttng.txt" and "weft.txt".
both()
{
	local user=()

	((EUID)) || user=(as 54321)
	(cd "$BOTH/lttng" && PATH=/usr/bin:/bin "${user[@]}" ./script "$1") >lttng.txt 3>&- &
	(cd "$BOTH/weft" && PATH=$BOTH/lib/weft/lttng/bin:/usr/bin:/bin "${user[@]}" ./script "$1") >weft.txt 3>&-
	wait $!
}

# differences_are <EXPECTED: the lines that only LTTng printed, after "<", and only Weft, after ">".
differences_are()
{
	diff lttng.txt weft.txt | sed -n 's/ *$//; /^[<>]/p' | diff -u /dev/fd/4 -
} 4<&0

# newer_differences_are <EXPECTED: LTTng 2.16 has these differences, and LTTng 2.13 has none.
newer_differences_are()
{
	if [[ $(/usr/bin/lttng --version) == *' 2.13.'* ]]; then
		differences_are </dev/null
	else
		differences_are
	fi
}

@test "each build uses its own tracer" {
	ldd "$BOTH"/lttng/{fields,control} >theirs
	ldd "$BOTH"/weft/{fields,control} >ours
	grep -q liblttng-ust.so theirs
	grep -q liblttng-ctl.so theirs
	run ! grep libweft theirs
	run ! grep liblttng ours
}

@test "every field macro gives the same names, levels and payloads" {
	both fields
	[ "$(grep -c '{' weft.txt)" -eq 19 ]
	differences_are </dev/null
}

@test "a table of rules selects the same events" {
	both rules
	[ "$(grep -c '{' weft.txt)" -gt 100 ]
	newer_differences_are <<-'EOF'
		< enable-event -u all:ten; start; start; stop; stop => start: done
		< enable-event -u all:ten; start; start; stop; stop => stop: done
		> enable-event -u all:ten; start; start; stop; stop => start: refused
		> enable-event -u all:ten; start; start; stop; stop => stop: refused
	EOF
}

@test "a table of filters accepts, refuses and selects the same" {
	both filters
	[ "$(grep -c '=> done [0-7]' weft.txt)" -gt 100 ]
	# Documentation/lttng/moving-from-lttng.md gives the reason for each.
	differences_are <<-'EOF'
		< n == 0XFF => refused
		> n == 0XFF => done 4
		< (n && 7) == 1 => done
		> (n && 7) == 1 => done 1234567
		< list[1] != 0 => done 123567
		> list[1] != 0 => done 2367
		< x => done
		< 0.5 => refused
		> x => done 23467
		> 0.5 => done
		< text < "u" => done 01234567
		> text < "u" => refused
		< text == "*\"tea\"" => refused
		> text == "*\"tea\"" => done 5
		< $ctx.nothing == 1 => done
		< $ctx.ip != 0 => done
		> $ctx.nothing == 1 => refused
		> $ctx.ip != 0 => done 01234567
		< array[0][0] == 1 => done 1
		> array[0][0] == 1 => done
	EOF
}

@test "a client of liblttng-ctl gets the same results and the same trace" {
	both control
	[ "$(grep -c 'procname = "fields"' weft.txt)" -eq 3 ]
	newer_differences_are <<-'EOF'
		< rule_add(handle, "all:enums", "wide ==", NULL, -1): -97
		> rule_add(handle, "all:enums", "wide ==", NULL, -1): -106
		< lttng_disable_channel(handle, "none"): -146
		> lttng_disable_channel(handle, "none"): -59
	EOF
}

@test "snapshots, chunks and a trigger give the same folders and events" {
	both flight
	[ "$(grep -c 'metadata: 1$' weft.txt)" -eq 3 ]
	differences_are </dev/null
}

@test "a client of liblttng-ctl is told why a call failed" {
	run "$BOTH/weft/control"
	[ "${lines[0]}" = "lttng_session_daemon_alive(): 0" ]
	[[ $output == *"no daemon is running"* ]]
	weftd -d
	run "$BOTH/weft/control"
	[[ $output == *'there is no session "s"'* ]]
}
