#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# Sessions change while providers and their callers come and go. lttng/host.c explains the steps.

load ../lib/instance
load ../lib/lttng

RED=$BATS_FILE_TMPDIR/red BLUE=$BATS_FILE_TMPDIR/blue

setup_file()
{
	plugins "$BATS_FILE_TMPDIR"
}

host()
{
	"$BATS_FILE_TMPDIR/host" "$@"
}

@test "two providers are recorded in every order of rule, providers, callers and start" {
	fire=("!$RED-caller.so" "!$BLUE-caller.so")
	for order in $(orders 0 1 2 3); do
		arguments=()
		for i in 0 1 2 3; do
			case ${order:i:1} in
			0) arguments+=("\$weft enable-event -a -u") ;;
			1) arguments+=(+{"$RED","$BLUE"}-provider.so) ;;
			2) arguments+=(+{"$RED","$BLUE"}-caller.so) ;;
			3) arguments+=("\$weft start") ;;
			esac
		done
		rm -rf trace
		weft create s -o trace
		weft enable-channel -u channel0 --subbuf-size=16k --num-subbuf=4
		host "${arguments[@]}" "${fire[@]}" {-,+}"$RED-provider.so" "${fire[@]}" \
			{-,+}"$BLUE-caller.so" "${fire[@]}"
		weft destroy
		own_events | diff -u <(steps red:1 blue:2 red:3 blue:4 red:5 blue:6) -
	done
}

# reloads_while_toggled STEP...: takes 1,000 laps of the steps, each of which fires once.
reloads_while_toggled()
{
	local toggler arguments=()

	weft create s -o trace
	weft enable-event -u red:step
	weft start
	while [ ! -e finished ]; do
		weft disable-event -u red:step
		weft enable-event -u red:step
		echo >>toggles
	done >/dev/null 3>&- &
	toggler=$!
	host '[100' "$@" ']' "\$sleep 0.1" '[100' "$@" ']' '#' '[800' "$@" ']' '#' >memory || echo crashed >memory
	touch finished
	wait $toggler
	cat memory
	[ "$(wc -l <memory) $(uniq memory | wc -l)" = "2 1" ]
	[ -s toggles ]
	weft stop
	own_events | sed -E 's/^red:step: \{ n = ([0-9]+) \}$/\1/' >numbers
	sort -cnu numbers
	[ "$(grep -cvxFf <(seq 1000) numbers)" -eq 0 ]

	# Toggled between laps, it is on for just the odd hundreds.
	weft clear
	weft start
	for _ in {1..5}; do
		arguments+=("\$weft disable-event -u red:step" '[100' "$@" ']')
		arguments+=("\$weft enable-event -u red:step" '[100' "$@" ']')
	done
	host "${arguments[@]}"
	weft destroy
	own_events | diff -u <(seq -f 'red:step: { n = %g }' 1000 | awk 'int((NR - 1) / 100) % 2') -
}

@test "a plugin with its own provider is reloaded 1,000 times while its event is toggled" {
	reloads_while_toggled {+,!,-}"$RED-both.so"
}

@test "a provider and its caller are reloaded 1,000 times while their event is toggled" {
	reloads_while_toggled +"$RED"-{provider,caller}.so "!$RED-caller.so" -"$RED"-{provider,caller}.so
}

# addresses_are_in FUNCTION...: the "ip" of each event of a.out lies in that function.
addresses_are_in()
{
	rm -rf trace
	weft create s -o trace
	weft enable-event -a -u
	weft add-context -u -t ip
	weft start
	env LD_PRELOAD="${preload-}" ./a.out
	weft destroy
	[ "$(own_events | grep -o 'ip = 0x[0-9A-F]*' | cut -d ' ' -f 3 | addr2line -fi -e a.out |
		grep -v '^weft_tp_fire\|:' | xargs)" = "$*" ]
}

@test "ip lies in the function that has the tracepoint, or where TP_IP_PARAM says" {
	provider p <<<'TRACEPOINT_EVENT(p, e, TP_ARGS(void *, where), TP_FIELDS())'
	program p.h 'one(); two(); three();'
	sed -i '1a #include <lttng/tracelog.h>\n#include <lttng/tracef.h>\
		__attribute__((noinline)) void three(void) { tracelog(TRACE_INFO, "3"); }\
		__attribute__((noinline)) void two(void) { tracef("2"); }\
		__attribute__((noinline)) void one(void) { tracepoint(p, e, (void *)three); }' main.c
	build cc -O2 -g -no-pie main.c p.c
	addresses_are_in one two three
	build cc -O2 -g -no-pie -DTP_IP_PARAM=where main.c p.c
	addresses_are_in three two three
	build cc -O2 -shared -fPIC -o p.so -DTRACEPOINT_CREATE_PROBES -xc p.h
	build cc -O2 -g -no-pie -DTRACEPOINT_DEFINE -DTRACEPOINT_PROBE_DYNAMIC_LINKAGE main.c
	preload=./p.so addresses_are_in one two three
}

@test "filters see the fields that are not written, and text that has no NUL" {
	provider p <<<'TRACEPOINT_EVENT(p, e, TP_ARGS(int, n, const char *, text), TP_FIELDS(
		ctf_integer_nowrite(int, twice, 2 * n) ctf_sequence_text_nowrite(char, start, text, int, 2)
		ctf_array_nowrite(int, array, &n, 1) ctf_integer(int, n, n)))'
	program p.h 'for (int n = 0; n < 6; n++) tracepoint(p, e, n, n % 2 ? "odd" : "even");'
	build cc main.c p.c
	weft create s -o trace
	weft enable-event -u p:e --filter 'twice > 2 && start == "od" || array[0] == 0'
	weft start
	./a.out
	weft destroy
	own_events | diff -u <(printf 'p:e: { n = %d }\n' 0 3 5) -
}
