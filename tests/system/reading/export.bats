#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# Exports of traces that are written here, as Perfetto's trace processor reads them.

load ../lib/common
load ../lib/perfetto
load ../lib/report

SLICES='SELECT at, took, place, category, name, fields FROM bars ORDER BY ts, id'

@test "the export has scheduling, calls, spans with their fields, and counters" {
	local app='@vpid=1 @vtid=1 @procname=app @perf_thread_page_faults'

	need_perfetto
	write <<-END
		$(switch 1 0 swapper/0 0 app/10)
		2 0 a:job_begin $app=5 n=-7 at=0x10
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
		$(switch 15 0 app/10 256 swapper/0)
	END
	exported
	rows_are "$SLICES" 'SELECT at, took, cpu, who, end_state, priority FROM runs' \
		'SELECT at, took, tid, state, waker FROM states' 'SELECT at, tid, name, value FROM counts ORDER BY ts' \
		"SELECT micros(ts), cpu, fields(arg_set_id) FROM ftrace_event WHERE name = 'block_rq_complete'" \
		"SELECT str_value FROM metadata WHERE name = 'system_release'" <<-'END'
			2 11 10 span a:job at=0x10 n=-7
			3 8 10 syscall read fd=3 ret=2
			5 2 Irq Cpu 1 irq IRQ (disk) ret=handled
			12 0 10 event a:note why=because
			13 0 lost events loss lost 4 events of ust/c_0 -
			1 3 0 10 S 120
			4 6 0 0 R 120
			10 5 0 10 R+ 120
			15 -1 0 0 NULL 120
			1 3 10 Running -
			4 2 10 S -
			6 4 10 R (interrupt)
			10 5 10 Running -
			15 -1 10 R+ -
			2 10 page-faults 5
			8 NULL cpufreq 1200000
			13 10 page-faults 8
			9 1 rwbs=R sector=77
			6.1.0
		END
	weft export --perfetto trace | cmp - trace.pb
}

@test "texts of any length arrive, and bytes that are not UTF-8 are replaced" {
	local length text

	need_perfetto
	for ((length = 100; length < 140; length++)); do
		printf -v text '%0*d' $length 0
		echo "$length 0 a:note @vtid=1 text=${text//0/y}"
		echo "$length 0 some_event text=${text//0/y}"
	done >script
	printf '200 0 a:note @vtid=1 text=%b\n' 'caf\xc3\xa9\xff' '\xffand_then_more' >>script
	write <script
	exported
	rows_are "SELECT count(*) FROM bars WHERE extract_arg(arg_set_id, 'debug.text') = printf('%.*c', at, 'y')" \
		"SELECT count(*) FROM ftrace_event WHERE extract_arg(arg_set_id, 'text') = printf('%.*c', micros(ts), 'y')" \
		"SELECT hex(substr(fields, 6, 5)) FROM bars WHERE at = 200" <<-END
			40
			40
			636166C3A9EFBFBD
			EFBFBD616E645F
		END
}

@test "spans that overlap are cut, and keyed ones get tracks of their own and flows" {
	local app='@vpid=1 @vtid=1' other='@vpid=2 @vtid=2'

	need_perfetto
	write <<-END
		1 0 a:x_begin $app
		2 0 a:y_begin $app
		3 0 a:x_end $app
		4 0 a:y_end $app
		5 0 a:sent $app id=1
		6 0 a:sent $app id=2
		7 0 a:got $other id=1
		8 0 a:sent $app id=3
		9 0 a:sent $app id=3
		10 0 a:got $other id=3
		11 0 a:done $app id=3
	END
	exported --span a:sent,a:got,id --span a:got,a:done,id --by id
	rows_are "SELECT at, took, depth, place, name FROM bars WHERE category = 'span'" \
		"SELECT count(DISTINCT track_id) FROM bars WHERE place = 'a:sent -> a:got'" \
		'SELECT at, source, tail, tail_fields, head_at, target, head FROM flows' <<-END
			1 2 0 1 a:x
			2 1 1 1 a:y
			3 1 0 1 a:y
			5 2 0 a:sent -> a:got a:sent -> a:got[id=1]
			6 -1 0 a:sent -> a:got a:sent -> a:got[id=2]
			7 -1 0 a:got -> a:done a:got -> a:done[id=1]
			8 1 0 a:sent -> a:got a:sent -> a:got[id=3]
			9 1 0 a:sent -> a:got a:sent -> a:got[id=3]
			10 1 0 a:got -> a:done a:got -> a:done[id=3]
			2
			5 1 a:sent id=1 7 2 a:got
			9 1 a:sent id=3 10 2 a:got
			10 2 a:got id=3 11 1 a:done
		END
}

@test "a span has the name that --names has given by its beginning" {
	need_perfetto
	write <<-END
		1 0 a:x_begin @vtid=1 id=7
		2 0 a:x_end @vtid=1
		3 0 a:named @vtid=1 id=7 text=seven
		4 0 a:x_begin @vtid=1 id=7
	END
	exported --by id --names a:named,text
	rows_are "SELECT name FROM bars WHERE category = 'span'" <<-END
		a:x[id=7]
		a:x[seven]
	END
}

@test "spans that nest deeper than Perfetto's tracks keep their durations" {
	need_perfetto
	{
		seq 1 600 | sed 's/$/ 0 a:x_begin @vpid=1 @vtid=1/'
		seq 601 1200 | sed 's/$/ 0 a:x_end @vpid=1 @vtid=1/'
	} | write
	exported
	rows_are 'SELECT count(*), count(DISTINCT track_id) FROM bars WHERE took = 1201 - 2 * at AND tid = 1' <<<'600 3'
}

@test "an address has the symbol of the binary that is mapped at the time" {
	local app='@vpid=5 @vtid=5' address

	printf -v address 0x%x $((0x400000 + 0x$(nm "$PROGRAMS/planted" | awk '$3 == "hold_table" { print $1 }')))
	need_perfetto
	write <<-END
		1 0 a:note $app at=$address
		2 0 lttng_ust_lib:load $app baddr=0x400000 memsz=99999 path=$PROGRAMS/planted
		3 0 a:note $app at=$address
		4 0 a:note @vpid=6 @vtid=6 at=$address
		5 0 a:note $app at=$address
		6 0 lttng_ust_lib:unload $app baddr=0x400000
		7 0 a:note $app at=$address
	END
	exported
	rows_are "SELECT at, rtrim(fields, '0123456789)>') = 'at=$address<hold_table (planted.c:', fields = 'at=$address'
		FROM bars WHERE name = 'a:note'" <<-END
			1 0 1
			3 1 0
			4 0 1
			5 1 0
			7 0 1
		END
}

@test "an export that cannot be written fails, and names the cause" {
	seq 1 50000 | sed 's/$/ 0 a:b @vtid=1/' | write
	run -1 weft export --perfetto -o /dev/full trace
	[[ $output == *'cannot write "/dev/full": No space left on device'* ]]
	run -1 sh -c 'weft export --perfetto trace >/dev/full'
	[[ $output == *'No space left on device'* ]]
}

@test "the export needs a format, and keeps off a terminal" {
	need script
	echo '1 0 a:b @vtid=1' | write
	run -2 weft export trace
	[[ $output == *--perfetto* ]]
	run -2 script -qec 'weft export --perfetto trace' /dev/null
	[[ $output == *'name a file with -o'* ]]
}
