#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# Exports of traces that are written here, decoded by protoc. Real ones are tested with the report.

load ../lib/common
load ../lib/report

# exported_is <EXPECTED: with times in microseconds.
exported_is()
{
	sed -E 's/^36000*([0-9]+)000 /\1 /' exported.txt | sort -sn | diff -u /dev/fd/4 -
} 4<&0

@test "the export has scheduling, calls, spans with their fields, and counters" {
	local app='@vpid=1 @vtid=1 @procname=app @perf_thread_page_faults'

	need protoc
	write <<-END
		$(switch 1 0 swapper/0 0 app/10)
		2 0 a:job_begin $app=5 n=-7 text=$(printf 'caf\xc3\xa9\xff') at=0x10
		3 0 syscall_entry_read fd=3
		$(switch 4 0 app/10 1 swapper/0)
		5 1 irq_handler_entry irq=9 name=disk
		$(wake 6 1 app/10 0)
		7 1 irq_handler_exit irq=9 ret=1
		8 1 power_cpu_frequency state=1200000 cpu_id=1
		9 1 block_rq_complete sector=77 rwbs=R
		$(switch 10 0 swapper/0 0 app/10)
		11 0 syscall_exit_read ret=2
		12 0 a:note $app=5 why=because
		13 0 a:job_end $app=8
		14 0 lost: 4
	END
	exported
	exported_is <<-'END'
		1 cpu0 sched_switch swapper 0 120 0 app 10 120
		2 10 BEGIN a:job n=-7 text=caf\303\251\357\277\275 at=16
		2 10/page-faults COUNTER 5
		3 10 BEGIN read fd=3
		4 cpu0 sched_switch app 10 120 1 swapper 0 120
		5 cpu1 irq_handler_entry 9 disk
		6 cpu1 sched_waking app 10 120 0
		7 cpu1 irq_handler_exit 9 1
		8 cpu1 cpu_frequency 1200000 1
		9 cpu1 generic block_rq_complete sector 77 rwbs R
		10 cpu0 sched_switch swapper 0 120 0 app 10 120
		11 10 END read ret=2
		12 10 INSTANT a:note why=because
		13 10 END a:job
		13 10/page-faults COUNTER 8
		13 lost events INSTANT lost 4 events of ust/c_0
	END
	grep -q 'release: "6.1.0"' decoded.txt
	weft export --perfetto trace | cmp - trace.pb
}

@test "spans that overlap are cut, or get tracks of their own" {
	local app='@vpid=1 @vtid=1' other='@vpid=2 @vtid=2'

	need protoc
	write <<-END
		1 0 a:x_begin $app
		2 0 a:y_begin $app
		3 0 a:x_end $app
		4 0 a:y_end $app
		5 0 a:sent $app id=1
		6 0 a:sent $app id=2
		7 0 a:got $other id=1
		8 0 a:sent $app id=3
	END
	exported --span a:sent,a:got,id --by id
	exported_is <<-END
		1 1 BEGIN a:x
		2 1 BEGIN a:y
		3 1 END a:y
		3 1 END a:x
		3 1 BEGIN a:y
		4 1 END a:y
		5 a:sent -> a:got BEGIN a:sent -> a:got[id=1] id=1
		6 a:sent -> a:got BEGIN a:sent -> a:got[id=2] id=2
		7 a:sent -> a:got END a:sent -> a:got[id=1] id=1
		8 a:sent -> a:got BEGIN a:sent -> a:got[id=3] id=3
	END
	[ "$(grep -c 'name: "a:sent -> a:got"$' decoded.txt)" -eq 2 ]
}

@test "the export needs a format, and keeps off a terminal" {
	need script
	echo '1 0 a:b @vtid=1' | write
	run -2 weft export trace
	[[ $output == *--perfetto* ]]
	run -2 script -qec 'weft export --perfetto trace' /dev/null
	[[ $output == *'name a file with -o'* ]]
}
