#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# Providers and their callers come and go. lttng/host.c explains the steps.

load ../lib/common
load ../lib/lttng

setup_file()
{
	plugins "$BATS_FILE_TMPDIR"
}

setup()
{
	cd "$BATS_TEST_TMPDIR" && ln -s "$BATS_FILE_TMPDIR"/* .
}

RED=./red-caller.so BLUE=./blue-caller.so
RED_PROBES=./red-provider.so BLUE_PROBES=./blue-provider.so

@test "two preloaded providers serve callers that are opened later" {
	steps red:1 blue:2 red:3 | traces env LD_PRELOAD=$RED_PROBES:$BLUE_PROBES \
		./host +$RED +$BLUE !$RED !$BLUE -$RED +$RED !$RED
}

@test "two providers and two callers meet in every order" {
	files=("$RED" "$BLUE" "$RED_PROBES" "$BLUE_PROBES")
	for order in $(orders 0 1 2 3); do
		echo ./host "+${files[${order:0:1}]} +${files[${order:1:1}]} +${files[${order:2:1}]}" \
			"+${files[${order:3:1}]} !$RED !$BLUE"
	done >script
	[ "$(wc -l <script)" -eq 24 ]
	for _ in {1..24}; do steps red:1 blue:2; done | traces sh -e script
}

@test "events stop when their provider is unloaded, and resume when it is back" {
	steps red:2 blue:3 blue:5 red:6 red:7 | traces ./host +$RED +$BLUE !$RED \
		+$RED_PROBES +$BLUE_PROBES !$RED !$BLUE -$RED_PROBES !$RED !$BLUE +$RED_PROBES !$RED \
		-$RED -$RED_PROBES +$RED_PROBES +$RED !$RED
}

@test "a second copy of a provider takes over from the first" {
	cp $RED_PROBES copy.so
	steps red:1 red:2 | traces ./host +$RED +$RED_PROBES +./copy.so !$RED -$RED_PROBES !$RED -./copy.so !$RED
}

@test "dlclose waits for a thread that is inside the provider" {
	steps red:1 | traces ./host +$RED +$RED_PROBES ">$RED" -$RED_PROBES !$RED
}

@test "a provider comes and goes 1,000 times under threads that call it" {
	record --discard --buffer-size=64k ./host +$RED +$BLUE +$BLUE_PROBES "*$RED" "*$RED" = \
		'[1000' +$RED_PROBES -$RED_PROBES ']' +$RED_PROBES = -$RED_PROBES
	[ "$(counted recorded)" -gt 0 ]
}

@test "a provider whose arguments differ from the caller's is not called" {
	provider red <<<'TRACEPOINT_EVENT(red, step, TP_ARGS(const char *, text), TP_FIELDS(ctf_string(text, text)))'
	build cc -shared -fPIC -o other.so red.c
	steps red:2 | traces ./host +$RED +./other.so !$RED +$RED_PROBES !$RED
}

@test "two plugins that give one event different fields each keep their own" {
	provider red <<<'TRACEPOINT_EVENT(red, step, TP_ARGS(int, n), TP_FIELDS(ctf_float(double, half, n / 2.0)))'
	echo 'void fire(int n) { tracepoint(red, step, n); }' >>red.c
	build cc -shared -fPIC -o other.so red.c
	traces ./host +./red-both.so +./other.so !./other.so !./red-both.so <<-'EOF'
		red:step: { half = 0.5 }
		red:step: { n = 2 }
	EOF
}

@test "two libraries that are linked together keep their own fields if they hide their definitions" {
	for name in one two; do
		provider p <<<"TRACEPOINT_EVENT(p, e, TP_ARGS(), TP_FIELDS(ctf_string($name, \"here\")))"
		echo "void $name(void) { tracepoint(p, e); }" >>p.c
		build cc -shared -fPIC -DTRACEPOINT_HIDDEN_DEFINITION -o $name.so p.c
	done
	echo 'void one(void), two(void); int main(void) { one(); two(); }' >main.c
	compile cc main.c ./one.so ./two.so
	printf 'p:e: { %s = "here" }\n' one two | traces ./a.out
}

@test "a library's destructor is recorded after that of the preloaded provider" {
	echo 'void fire(int n, void *hook); __attribute__((destructor)) static void last(void) { fire(1, 0); }' >last.c
	compile cc -shared -fPIC -o last.so last.c "$PWD/$RED"
	provider own <<<'TRACEPOINT_EVENT(own, e, TP_ARGS(), TP_FIELDS())'
	program own.h ''
	compile cc -DTRACEPOINT_DEFINE -DTRACEPOINT_PROBE_DYNAMIC_LINKAGE main.c -Wl,--no-as-needed ./last.so -ldl
	steps red:1 | traces env LD_PRELOAD=$RED_PROBES ./a.out
}
