# SPDX-License-Identifier: MIT
# shellcheck shell=dash
#
# Runs in a guest where a nanosecond is one instruction, and leaves a line in "rows" for each case.
# Both tracers overwrite their buffers, which are large enough, and neither is read meanwhile.

bursts=21
count=1000
tracefs=/sys/kernel/tracing

# row NAME SCENARIO EVENTS-PER-OPERATION FTRACE-EVENTS ENABLE-EVENT-ARGUMENT...
row()
{
	local name="$1" scenario="$2" each="$3" events="$4" bare weft ftrace

	shift 4
	bare=$(kernel-cost "$scenario" $bursts $count)

	weft create bench --snapshot ${persistent:+--persistent} -o "/out/$name-weft"
	weft enable-channel -k channel0 --subbuf-size=1M --num-subbuf=8
	weft enable-event -k -c channel0 "$@"
	[ -z "${ids-}" ] || weft add-context -k -c channel0 -t pid -t tid
	weft start
	weft=$(kernel-cost "$scenario" $bursts $count)
	weft stop
	weft snapshot record
	weft destroy

	echo >$tracefs/trace
	echo "$events" >$tracefs/set_event
	ftrace=$(kernel-cost "$scenario" $bursts $count)
	echo >$tracefs/set_event
	cat $tracefs/trace >"$name-ftrace"
	echo "$name $each $((bursts * count * each)) $bare $weft $ftrace" >>rows
}

uname -r >version
echo 8192 >$tracefs/buffer_size_kb
row calls calls 2 "sys_enter_getppid sys_exit_getppid" --syscall getppid
row switches switches 1 sched_switch sched_switch
# A persistent channel always has the thread's ids, so the difference of these two is the seal.
ids=yes row named switches 1 sched_switch sched_switch
persistent=yes row sealed switches 1 sched_switch sched_switch
row tap renames 1 task_rename task_rename
echo 'p:probed __set_task_comm' >$tracefs/kprobe_events
row kprobe renames 1 probed probed --probe=__set_task_comm
daemon_end
