#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# The kernel's events on their way to a relay.

load ../../system/lib/instance

@test "6.1: kernel and user events stream together, live, also from a CPU that comes later" {
	local file added=()

	need lttng-relayd
	for file in "$WEFT_BUILD"/bin/weft{,d} "$PUPPET" "$PROGRAMS/order" \
		"$(command -v lttng-relayd)" "$(command -v babeltrace2)" "$(command -v chrt)" \
		/usr/lib/*/babeltrace2/plugins/babeltrace-plugin-{ctf,text,utils}.so; do
		added+=(--add "$file")
	done
	"$TOP/tests/vm/run" --timeout 900 "${added[@]}" x86-6.1 "$BATS_TEST_DIRNAME/relay.sh" guest
	cd guest
	diff /dev/null s.warnings
	trace_text relayed >text
	cmp text s.live
	[ "$(counted recorded) $(counted lost)" = "$(wc -l <text) 0" ]
	[ "$(grep -c ' syscall_entry_getppid: ' text)" -ge 200 ]
	[ "$(grep -c ' order:turn: ' text)" -eq 201 ]
	[ "$(grep 'cpu_id = 1' text | ranges)" = 0-99 ]
	grep ' sched_process_exec: { cpu_id = 1 }.*"/bin/puppet"' text
	# The new CPU's first event has kept its time.
	grep 'cpu_id = 1' text | grep -m1 -e '"/bin/puppet"' -e sal_puppet:step | grep sched_process_exec
}
