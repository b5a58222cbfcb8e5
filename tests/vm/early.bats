#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# "weft boot", persistent kernel channels, and the channel that records from the moment that the module
# is loaded. For that one, ftrace is the witness.

load guest
load ../system/lib/markdown

# Makes busybox init the first process, with the manual's line between the two halves of our own init.
overlay_make()
{
	mkdir -p "$1"/{etc,usr/bin}
	ln -s /bin/weft "$1/usr/bin/weft"
	{ sed '/^insmod=0/,$d' "$VM/init" && echo 'exec /bin/init'; } >"$1/init"
	{ echo 'export PATH=/bin' && sed -n '/^insmod=0/,$p' "$VM/init"; } >"$1/rest"
	chmod +x "$1/init"
	{ example always-on '::wait:' && echo '::once:/bin/sh /rest'; } >"$1/etc/inittab"
	example always-on 'weft save mine' >"$1/saving"
}

boots_run()
{
	local files=$BATS_FILE_TMPDIR
	local options=(--region "$files/region" --add "$files/modules/sleepy.ko")

	if [ ! -d "$files/overlay" ]; then
		overlay_make "$files/overlay"
		# No ring fills with timer interrupts, however slow the guest is.
		truncate -s 64M "$files/region"
		test_modules_build x86-6.1 "$files/modules"
		# shellcheck disable=SC2016 # for the guest
		printf '%s\n' 'insmod /bin/sleepy.ko' 'echo "range $WEFT_REGION"' 'echo c >/proc/sysrq-trigger' >panic.sh
		"$VM/run" "${options[@]}" --ends-at 'sysrq triggered crash' x86-6.1 panic.sh "$files/panic"
	fi
	guest_once early x86-6.1 early.sh "${options[@]}" --no-insmod --timeout 600 --overlay "$files/overlay" \
		--append "weft.persistent=$(grep -aoP '^range \K\S+' "$files/panic/console.log")" \
		--add "$WEFT_BUILD/bin/weft" --add "$WEFT_BUILD/bin/weftd" --add "$PROGRAMS/puppet"
}

# results PART [TRACE]
results()
{
	boots_run
	enter_part "$1"
	trace_text "${2:-trace}" >text 2>warnings
}

is_persistent()
{
	grep -q '"persistent": true' "$1"
}

# Prints the programs that were run, as ftrace does.
programs()
{
	sed -nE 's/.* sched_process_exec: .* filename = "(.*)", tid = ([0-9]+),.*/filename=\1 pid=\2/p' text
}

# Prints each init's name and result. It fails unless the init lasted as long as its sleep.
inits()
{
	awk '/ module_init_begin: / { began = substr($1, 2) }
	     / module_init_end: / { if (substr($1, 2) - began < 40e6) exit 1; sub(/.*{ name = /, ""); print }' text
}

# Each switch on a CPU starts from the thread that the one before went to, which is also its context.
switches_are_unbroken()
{
	sed -nE 's/.* sched_switch: . cpu_id = ([0-9]+) ., [^}]* tid = ([0-9]+)[ ,].* prev_tid = ([0-9]+),.* next_tid = ([0-9]+),.*/\1 \2 \3 \4/p' text |
		awk '$2 != $3 || ($1 in last && last[$1] != $3) { print; exit 1 } { last[$1] = $4 } END { if (NR < 100) exit 1 }'
}

@test "under busybox init, weft boot recovers a boot that panicked before any daemon" {
	results first_boot crash
	[ "$(inits)" = '"sleepy", ret = 0 }' ]
	grep -q ' sched_switch: ' text
	grep -q ' weft_panic: .*sysrq triggered crash' text
}

@test "the default session has the kernel from before its daemon, and all programs" {
	results first_boot
	is_persistent black-box.weft
	grep -q 'there already' again
	[ ! -e trace/gaps ]
	[ "$(programs | grep -c '/weftd ')" -eq 1 ]
	switches_are_unbroken
	grep -q ' irq_softirq_entry: ' text
	[ "$(grep -c ' sal_puppet:step: ' text)" -eq 3 ]
	[ "$(xargs <folders)" = "boot-00000001 boot-00000002 boot-00000003 last" ]
	grep -q ' irq_softirq_entry: .* prio = ' text
	grep -q ' sal_puppet:step: .* ip = ' text
	grep -q 'Run this as root' unprivileged
}

@test "every record of a persistent channel is sealed, however it was written" {
	results sealed
	[ ! -e trace/s/gaps ]
	diff <(trace_text snapshots | cut -d ' ' -f 3-) <(grep -v lttng_statedump text | cut -d ' ' -f 3-)
	grep -A 1 ' sched_process_exec: { cpu_id = 1 }.* callstack_kernel = \[ \[0\].*"/bin/true"' text | grep ' nested: '
}

@test "a disk that is full or read-only costs no evidence, and the saved session still records" {
	results full_disk evidence
	[ "$(xargs <statuses)" = "1 1" ]
	grep -q 'No space left' full
	grep -q 'Read-only' read-only
	[ "$(grep -c ' sal_puppet:step: ' text)" -eq 4 ]
	run -1 is_persistent fallback/mine.weft
	is_persistent mine.weft
	[ "$(trace_text kept/boot-*/sessions/mine | grep -c ' sql:other: ')" -eq 1 ]
}

@test "the first session with scheduler events gets all since the module was loaded, each once" {
	results seamless
	[ ! -s warnings ]
	diff <(sort witnessed) <(programs | sort)
	switches_are_unbroken
	[ "$(grep -cvE ' (sched_switch|sched_process_exec|module_init_(begin|end)): ' text)" -eq 0 ]
	# Busybox tries a second way to load a module that has failed.
	inits >found
	uniq found | diff - <(printf '"sleepy", ret = %s }\n' -19 0)
	# A later session has only the command that stops it.
	[ "$(trace_text second | wc -l)" -eq 1 ]
}

@test "what the early channel has overwritten is counted, and dated before the rest" {
	local lost

	results overwritten
	lost=$(jq '[.. | .overwritten? | numbers] | max' status.json)
	[ "$lost" -gt 0 ]
	[ $((lost + $(programs | wc -l))) -eq "$(wc -l <witnessed)" ]
	[ "$(awk '{ sum += $4 } END { print sum }' warnings)" -eq "$lost" ]
	[ "$(programs | grep -cvxFf witnessed)" -eq 0 ]
}

@test "a snapshot counts those events as earlier ones" {
	only_in_long_runs
	results snapshot
	jq -e --argjson all "$(wc -l <witnessed)" '.earlier > 0 and .lost == 0 and .earlier + .events == $all' snapshot.json
}

@test "weft record shows the inits from before it began, and those of its command" {
	only_in_long_runs
	results recorded
	grep -o 'module_init_end .* ret=[-0-9]*' viewed | uniq | diff - <(printf 'module_init_end name="sleepy" ret=%s\n' -5 0)
}

@test "a recovery has those events too, even after a killed daemon" {
	only_in_long_runs
	results inherited
	[ ! -e trace/s/gaps ]
	grep -q " $(jq .earlier snapshot.json) earlier ones gone, 0 lost" recovered
	[ $(($(jq .earlier snapshot.json) + $(programs | wc -l))) -eq "$(wc -l <witnessed)" ]
	[ "$(trace_text snapshots | cut -d ' ' -f 1 | uniq | wc -l)" -eq "$(programs | wc -l)" ]
}

@test "the early events get the session's clock, if the kernel has changed its own" {
	only_in_long_runs
	results other_clock
	grep -q monotonic status.json
	diff <(sort witnessed) <(programs | sort)
	switches_are_unbroken
	[ "$(inits)" = '"sleepy", ret = 0 }' ]
}

@test "with no region there is no early channel unless it is asked for, and a bad size is refused" {
	only_in_long_runs
	results unasked
	grep -q ' sched_switch: ' text
	[ -z "$(inits)" ]
	[ "$(cat negative)" -eq 22 ]
	[ "$(cat huge)" -eq 12 ]
}

@test "a region that the module refuses is named with its cure, and the module is loaded with none" {
	boots_run
	enter_part wrong_region
	cat said
	[ "$(cat result)" -eq 1 ]
	grep -q 'refused the persistent region 16M@0x1000000: it is not reserved.*memmap=' said
	grep -q 'Session .* \[active\]' state
	run -1 grep Persistent state
}
