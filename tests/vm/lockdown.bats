#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# Kernels in lockdown. Debian's trusts no key that a test could hold, so a module that was loaded
# before the lockdown stands for a signed one.

load refusals
load ../system/lib/markdown

SECRET='lockdown (confidentiality)'
USER_EVENT=' order:[a-z_]+: '

loaded()
{
	trying_guest loaded x86-6.1 lockdown.sh
}

# Signs a copy of the module by the manual's commands, and leaves it as signed.ko in folder $1.
module_sign()
{
	local KDIR

	eval "$("$VM/kernel" x86-6.1 | grep ^KDIR=)"
	MAKEFLAGS='' flock "$WEFT_BUILD/module.lock" \
		make -s -C "$TOP" -f module/module.mk B="$WEFT_BUILD" module-for-x86-6.1
	flock "$WEFT_BUILD/module.lock" cp "$WEFT_BUILD/module/x86-6.1/weft.ko" .
	{ example signing 'openssl req' && example signing 'sign-file'; } | sed '/^KDIR=/d' >sign.sh
	KDIR=$KDIR sh -e sign.sh
	install -D weft.ko "$1/signed.ko"
}

booted_with_integrity()
{
	[ -e "$BATS_FILE_TMPDIR/signed" ] || module_sign "$BATS_FILE_TMPDIR/signed"
	trying_guest integrity x86-6.1 lockdown.sh --no-insmod --append lockdown=integrity \
		--overlay "$BATS_FILE_TMPDIR/signed"
}

booted_with_confidentiality()
{
	trying_guest confidentiality x86-6.1 lockdown.sh --no-insmod --append lockdown=confidentiality
}

every_kind_is_recorded()
{
	has_events integrity-kernel ' sched_switch: ' ' timer_hrtimer_expire_entry: ' "$USER_EVENT"
	run -1 grep lockdown summary
	has_events integrity-other ' kmem_mm_page_alloc: '
	has_events integrity-probe ' do_exit: '
	has_events integrity-function ' ksys_sync_return: '
	has_events integrity-uprobe ' main: '
}

@test "integrity, with the module: every kind of event is recorded" {
	loaded
	every_kind_is_recorded
	has_events integrity-cpu-counter 'perf_cpu_cpu_clock = [1-9]'
	[[ $(finding integrity-doctor lockdown) == ok*integrity* ]]
}

@test "integrity, without the module: tracefs records every kind of event" {
	booted_with_integrity
	every_kind_is_recorded
	has_events integrity-thread-counter 'perf_thread_cpu_migrations = '
}

@test "what needs the module says that it must be signed, and what demands that" {
	local name

	booted_with_integrity
	for name in integrity-{doctor,user-doctor}; do
		[[ $(finding "$name" module) == limited*'not loaded'*'lockdown (integrity)'*signed*signing.md* ]]
	done
	is_refused integrity-backend 'lockdown (integrity)' signed
	is_refused integrity-cpu-counter 'lockdown (integrity)' signed
	loaded
	[[ $(finding enforced-doctor module) == limited*module.sig_enforce*signed* ]]
}

@test "the manual's commands sign the module, and the kernel then lacks only the key" {
	booted_with_integrity
	[ "$(cat "$GUEST"/insmod{,-signed}/status | grep -cvx 0)" -eq 2 ]
	[ "$(tail -c 28 "$BATS_FILE_TMPDIR/signed/signed.ko")" = '~Module signature appended~' ]
	# A signature that the kernel cannot parse gives another error, and never reaches lockdown.
	grep 'Operation not permitted' "$GUEST/insmod-signed/summary"
	grep 'Lockdown: insmod: unsigned module loading is restricted' "$GUEST/kernel.log"
}

@test "confidentiality, with the module: programs, its own probes and counters are recorded" {
	loaded
	has_events secret-user "$USER_EVENT"
	has_events secret-direct ' sched_switch: '
	run -1 grep warning.*lockdown summary
	enter secret-syscall
	calls_lie_between 100
	has_events secret-thread-counter 'perf_thread_cpu_migrations = '
	has_events secret-cpu-counter 'perf_cpu_cpu_clock = [1-9]'
}

@test "confidentiality, with the module: --kernel and the report say what is left out" {
	loaded
	has_events secret-kernel ' sched_switch: ' ' irq_softirq_entry: ' ' syscall_entry_getppid: ' "$USER_EVENT"
	grep 'leaves out timer_hrtimer_expire_\*, block_rq_insert, .*, \*_page_fault_user' summary
	grep -F "$SECRET" summary
	weft report --json trace >report.json
	jq -e '[.notes[].code] | index("lockdown") and (index("no-scheduler") | not)' report.json
	weft report trace | grep -F "$SECRET"
}

@test "confidentiality, with the module: other tracepoints and probes are refused" {
	local name

	loaded
	for name in other by-system probe function uprobe; do
		is_refused "secret-$name" "$SECRET" "the module's own probes" lockdown=integrity
	done
	[[ $(finding secret-doctor lockdown) == limited*confidentiality* ]]
	[[ $(finding secret-doctor tracefs) == limited*"$SECRET"* ]]
}

@test "confidentiality, with the module: a glob and the list say that they are narrowed" {
	loaded
	has_events secret-glob ' sched_waking: '
	grep -F "\"sched_*\" is narrowed to 9 of the kernel's events: the kernel is in $SECRET" summary
	enter secret-all
	grep "\"\*\" is narrowed .*$SECRET" summary
	enter secret-list
	grep -F "$SECRET" summary
	grep -q '^net_dev_queue' out
	run -1 grep kmem out
	enter secret-list-calls
	grep -q '^getppid' out
}

@test "confidentiality, without the module: only programs are recorded" {
	local name

	booted_with_confidentiality
	[ "$(cat "$GUEST/insmod/status")" -ne 0 ]
	has_events secret-user "$USER_EVENT"
	has_events secret-thread-counter 'perf_thread_cpu_migrations = '
	for name in list list-calls kernel direct other all syscall probe function uprobe cpu-counter; do
		is_refused "secret-$name" "$SECRET" 'signed weft.ko'
	done
	for name in secret-{doctor,user-doctor}; do
		[[ $(finding "$name" module) == limited*"$SECRET"*signed* ]]
		[[ $(finding "$name" tracefs) == limited*"$SECRET"* ]]
	done

	booted_with_integrity
	is_refused secret-kernel "$SECRET"
	is_refused secret-probe "$SECRET"
	[[ $(finding secret-doctor tracefs) == limited*"$SECRET"* ]]
}

# session_outlasts_lockdown CALLS GAPS: the trace has that many calls, and that many rules have a gap.
session_outlasts_lockdown()
{
	has_events session ' kmem_mm_page_alloc: ' "$USER_EVENT"
	# The shells ask for their parents too.
	(($(grep -c ' syscall_entry_getppid: ' text) / 100 == $1 / 100))
	is_refused session-rule "$SECRET"
	enter session-change
	[ "$(grep -c 'events of rule .* The kernel is in lockdown' summary)" -eq "$2" ]
	grep 'events of rule "kmem_mm_page_alloc" in channel "channel0", from .* to ' summary
	run -1 grep 'kmem.*matched none' summary
	is_refused session-restart "$SECRET"
}

@test "a session that lockdown overtakes keeps its trace, and has a gap for each rule that it loses" {
	loaded
	session_outlasts_lockdown 200 1
	enter session-cured
	booted_with_integrity
	session_outlasts_lockdown 100 3
}

@test "a session that is resumed in lockdown goes on with the rules that can still record" {
	loaded
	enter resumed
	jq -e '.gaps | any(.cause == "lockdown")' status.json
	run -1 grep 'disable that rule' status.json summary
}
