#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# The ports to arm64 and 32-bit ARM. Guests record, and babeltrace2 reads their traces here.

load guest
load ../system/lib/counters
load ../system/lib/identities
load ../system/lib/report

# results FLAVOUR NAME
results()
{
	local files=("$WEFT_BUILD"/bin/weft{,d} "$WEFT_BUILD"/tests/vm/{dated,device}) file options=()

	files+=("$PROGRAMS"/{aligned,counted,faulter,identities,order,soak,steady,stress,tour,victims} "$TOP/tests/system/lib/soak.sh")
	files+=("$1-musl:$PROGRAMS"/threads/{plugin.so,opener,linked})
	if [ "$1" = arm64 ]; then
		files+=("armhf:$PROGRAMS"/{order,stress})
	else
		files+=("armhf-arm:$PROGRAMS"/{aligned,stress})
	fi
	for file in "${files[@]}"; do
		options+=(--add "$file")
	done
	guest_once "$1" "$1" arm.sh --memory $((1024 + MANY / 10000))M \
		--timeout $((900 + MANY / 5000)) "${options[@]}"
	enter "$2"
}

# An event can take a spare ring here too, if it is restarted again and again.
took_the_fast_path()
{
	grep -q '^weft: backend: .*, clock: cntvct$' summary
	took_rseq
}

events_are_exact()
{
	results "$@"
	all_arrived
	took_the_fast_path
}

stress_is_exact()
{
	events_are_exact "$@"
	[ "$(tallied found)" -gt $((MANY / 10)) ]
	[ "$(tallied migrations)" -gt 0 ]
}

rseq_is_what_protects()
{
	results "$1" disarmed
	run ! sequences_hold trace out
	[[ $output == *"wrong: "* ]]
	[ "$(grep -c 'was full' summary)" -eq 0 ]
}

values_are_exact()
{
	results "$1" tour
	events_are <"$TOP/tests/system/programs/tour.txt"
	results "$1" threads
	threads_expected | identities_are
	results "$1" fibers
	fibers_expected | identities_are
	results "$1" jumps
	jumps_expected 9 3 | identities_are
	results "$1" aligned
	payloads_are_as_printed
	[ "$(counted spare)" -lt 10 ]
}

events_keep_order()
{
	results "$1" getppid
	took_the_fast_path
	calls_lie_between 1000
	results "$1" token
	run -0 turns trace
	[ "$output" = "400 turns up to 399 on 2 CPUs, 0 inversions" ]
}

filter_chooses()
{
	local line wide

	results "$1" filter
	grep -E 'text = "c.{4,59}",' out | while read -r line; do
		wide=${line#*wide = } wide=${wide%%,*}
		((10#${wide: -2} % 4 != 1)) || echo "$line"
	done >expected
	[ "$(wc -l <expected)" -gt 2 ]
	trace_text trace | grep -o '{ at = .*' | diff -u expected -
}

probes_are_steady()
{
	results "$1" realtime
	sequences_hold trace out --gaps
	[ "$(tallied found)" -eq "$(counted recorded)" ]
	[ $(($(counted recorded) + $(counted lost))) -eq 20000 ]
}

counters_count()
{
	results "$1" counters
	run ! grep warning summary
	child_counts_its_own trace
	results "$1" cpu-counters
	aliases_agree trace/kernel perf_cpu_faults perf_cpu_page_faults
	[ "$(grep -o 'perf_cpu_faults = [0-9]*' aliased | sort -u | wc -l)" -gt 4 ]
}

# faults_are_counted FLAVOUR NAME
faults_are_counted()
{
	results "$@"
	[ "$(counted lost)" -eq 0 ]
	report
	# shellcheck disable=SC2016 # The dollars are jq's.
	holds '$out.faults >= 1000 and (slowest("faulter:touch") | spent(.kind == "faulting") > 0 and
		(.counters["page-faults"] | near($out.faults; 1; 1.005)))' --argjson out "$(cat out)"
	trace_text trace | grep ' exceptions_page_fault_user: ' >text
	grep -q " tid = $(jq .pid out), .* interrupt = 0 }, { address = 0x$(jq -r .first out), ip = 0x" text
	run -1 grep " pid = $(jq .pid stranger)," text

	results "$1" "$2-hotplug"
	jq -e '.gaps == []' before.json
	jq -e '.gaps | length > 0 and all(.cause == "cpu_unprobed")' status.json
	[ "$(trace_text trace/kernel | grep -c "cpu_id = 1 }, { pid = $(jq .pid out) }")" -ge 100 ]
}

chunks_open_alone()
{
	local chunk seconds speed

	results "$1" soak
	read -r seconds speed <rate
	for chunk in trace/archives/*; do
		trace_text "$chunk" || echo "$chunk does not open" >&2
	done 2>complaints | WEFT_DISABLE=1 "$PROGRAMS/soak" check "$seconds" "$speed"
	diff /dev/null complaints
	grep -q ' recorded, 0 lost' summary
	[ "$(find trace/archives -mindepth 1 -maxdepth 1 | wc -l)" -ge 3 ]
}

everything_is_recorded()
{
	local name

	results "$1" everything
	trace_text trace >text 2>warnings
	run -1 grep -v 'Tracer discarded' warnings
	jq -c '.. | objects | select(.lost) | [.recorded, .lost, .rules[0].matches]' status.json
	jq -e --argjson found "$(wc -l <text)" '[.. | objects | select(.lost)][0] |
		.recorded == $found and .lost.damaged == 0 and .rules[0].matches > 400' status.json
	for name in sched_switch irq_handler_entry irq_softirq_entry kmem_mm_page_alloc \
		timer_hrtimer_start lttng_statedump_end synced; do
		grep -q "^[^ ]* $name: " text
	done
	grep -q ' signal_deliver: .* sig = 10,' text
	grep -q ' syscall_entry_openat: .*dfd = -100, filename = "/etc/passwd"' text
}

musl_takes_the_fast_path()
{
	events_are_exact "$1" opened
	[ "$(tallied found)" -gt 6000 ]
	events_are_exact "$1" linked
}

@test "arm64: 8 threads and their signal handlers emit exact events, by rseq and the counter" {
	stress_is_exact arm64 stress
}

@test "arm64: control: with rseq disarmed, the same events are spoilt" {
	rseq_is_what_protects arm64
}

@test "arm64: a normal user records without the module, on the counter too" {
	events_are_exact arm64 user
}

@test "arm64: each kind of field is exact, and strings at every length and alignment" {
	values_are_exact arm64
}

@test "arm64: system calls and other CPUs' events keep their place among a program's" {
	events_keep_order arm64
}

@test "arm64: writers that are killed in mid-event cost no other event" {
	events_are_exact arm64 victims
}

@test "arm64: a filter chooses by integer, text and real number" {
	filter_chooses arm64
}

@test "arm64: a real-time probe takes no page fault and makes no system call" {
	probes_are_steady arm64
}

@test "arm64: musl: detached threads take rseq, in a library that is opened and in a static program" {
	musl_takes_the_fast_path arm64
}

@test "arm64: programs' and the kernel's events carry software counters" {
	counters_count arm64
}

@test "arm64: a span has the page faults that getrusage counts, with the module and without" {
	faults_are_counted arm64 faults
	faults_are_counted arm64 faults-tracefs
}

@test "arm64: strings of 1 KiB survive rotations while programs come and go on busy CPUs" {
	chunks_open_alone arm64
}

@test "arm64: every kernel event is recorded, and a kprobe" {
	everything_is_recorded arm64
}

@test "arm64: arenas and the clock page work" {
	results arm64 device
}

@test "arm64: 32-bit and 64-bit programs share a session and a timeline" {
	results arm64 mixed
	[ "$(trace_text trace | awk '{ print $(NF - 1) }' | xargs)" = "0 1 2 3 4 5" ]
	stress_is_exact arm64 compat
	results arm64 compat-getppid
	calls_lie_between 500
}

@test "arm64: a writer that is killed at any instruction costs no other event" {
	only_in_long_runs
	results arm64 stepped
	sequences_hold trace out
	[ "$(sed -n 's/^victims: \([0-9]*\) inside.*/\1/p' summary)" -gt 20 ]
}

@test "armhf: 8 threads and their signal handlers emit exact events, by rseq and the counter" {
	stress_is_exact armhf stress
}

@test "armhf: control: with rseq disarmed, the same events are spoilt" {
	rseq_is_what_protects armhf
}

@test "armhf: a normal user records without the module, on the counter too" {
	events_are_exact armhf user
}

@test "armhf: each kind of field is exact, and strings at every length and alignment" {
	values_are_exact armhf
}

@test "armhf: system calls and other CPUs' events keep their place among a program's" {
	events_keep_order armhf
}

@test "armhf: writers that are killed in mid-event cost no other event" {
	events_are_exact armhf victims
}

@test "armhf: a filter chooses by integer, text and real number" {
	filter_chooses armhf
}

@test "armhf: a real-time probe takes no page fault and makes no system call" {
	probes_are_steady armhf
}

@test "armhf: musl: detached threads take rseq, in a library that is opened and in a static program" {
	musl_takes_the_fast_path armhf
}

@test "armhf: programs' and the kernel's events carry software counters" {
	counters_count armhf
}

@test "armhf: a span has the page faults that getrusage counts, with the module and without" {
	faults_are_counted armhf faults
	faults_are_counted armhf faults-tracefs
}

@test "armhf: strings of 1 KiB survive rotations while programs come and go on busy CPUs" {
	chunks_open_alone armhf
}

@test "armhf: every kernel event is recorded, and a kprobe" {
	everything_is_recorded armhf
}

@test "armhf: arenas and the clock page work" {
	results armhf device
}

@test "armhf: ARM code with strict alignment is as exact as Thumb-2" {
	stress_is_exact armhf arm-mode
	results armhf arm-aligned
	payloads_are_as_printed
}

@test "armhf: contexts are exact in every order, and nothing in the guest was misaligned" {
	local order

	results armhf contexts
	trace_text trace >text
	for order in $(find trace -name '*_[01]' -printf '%f\n' | sed 's/_.$//' | sort -u); do
		order=${order//-/ = [^,]*, }
		grep "{ $order = [^,]* }" text | tee -a seen | grep -o '{ at = .*' | diff -u out -
	done
	[ "$(grep 'procname = "aligned"' seen | grep -c "vtid = $(cat pid)\b")" -eq $((6 * 639)) ]
	[ "$(grep -o 'pthread_id = [0-9]*' seen | sort -u | wc -l)" -eq 1 ]
	grep -Eq '^User:\s+0$' "$GUEST/alignment"
	grep -q '^User faults:.*signal' "$GUEST/alignment"
}

@test "armhf: a system call lies between its events after idling 0.2, 5 and 10 s" {
	results armhf idle
	calls_lie_between 6
	awk -F '[][]' 'NR > 1 { gap = ($2 - last) / 1e9 } { last = $2 } NR == 7 && gap < 5 { exit 1 }
		NR == 13 && gap < 10 { exit 1 }' text
}

@test "arm64, armhf: a snapshot dates each channel by its own clock" {
	for flavour in arm64 armhf; do
		results $flavour clocks
		grep 'started on another clock' summary
		trace_text trace | tr -d '[]' >text
		[ "$(grep -c order:turn text)" -eq 4 ]
		# The two clocks agree to well within 10 ms.
		awk '/order:turn/ { first = first ? first : $1; last = $1 }
			/entry_getppid/ { calls[NR] = $1 }
			END {
				for (i in calls)
					count += calls[i] > first - 1e7 && calls[i] < last + 1e7
				exit count < 3
			}' text
	done
}

@test "armhf: the date is right in the year 2040" {
	results armhf late-date
	calls_lie_between 3
	babeltrace2 --clock-gmt --clock-date trace | grep -c '^\[2040-01-01 00:' | grep -x 10
}
