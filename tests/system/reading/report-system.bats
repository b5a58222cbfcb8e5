#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
# shellcheck disable=SC2016 # The dollars are jq's.
#
# Load, interrupts, frequency, reclaim and block requests, in traces whose answers are known to the
# microsecond. The traces have no contexts, as LTTng's have none by default.

load ../lib/common
load ../lib/report

APP='@vpid=10 @vtid=10 @procname=app'
READ=4
WRITE=1
FLUSH=1280

# rq TIME CPU EVENT SECTOR COUNT [FLAGS] [ERROR]: on the disk 8:0.
rq()
{
	echo "$1 $2 block_rq_$3 dev=8388608 sector=$4 nr_sector=$5 rwbs=${6-$READ} error=${7-0}"
}

# soft BEGIN END CPU VECTOR [LINE]...
soft()
{
	printf '%s\n' "$1 $3 irq_softirq_entry vec=$4" "${@:5}" "$2 $3 irq_softirq_exit vec=$4"
}

# hard BEGIN END CPU NAME [LINE]...
hard()
{
	printf '%s\n' "$1 $3 irq_handler_entry irq=5 name=$4" "${@:5}" "$2 $3 irq_handler_exit irq=5"
}

# timer BEGIN END CPU
timer()
{
	printf '%s\n' "$1 $3 timer_hrtimer_expire_entry" "$2 $3 timer_hrtimer_expire_exit"
}

# speed TIME CPU MHZ, and the same for its limit. CPU 0 fires them.
speed()
{
	echo "$1 0 power_cpu_frequency state=${3}000 cpu_id=$2"
}

limit()
{
	echo "$1 0 power_cpu_frequency_limits max_freq=${3}000 cpu_id=$2"
}

# policy CPUS MHZ LIMIT: a "+" ends the number before it, as a space would, and keeps a list in one word.
policy()
{
	echo "0 0 lttng_statedump_cpufreq khz=${2}000 limit_khz=${3}000 cpus=+${1// /+}" \
		"frequencies=+600000+1500000+1000000"
}

# rows_are TABLE FILTER JSON: times are in microseconds.
rows_are()
{
	jq -c "[.$1[] | with_entries(if (.key | endswith(\"_ns\")) and .value then .value /= 1000 else . end) | $2]" \
		report.json | diff -u <(jq -c . <<<"$3") -
}

# causes_are <EXPECTED: of the slowest span, each with its microseconds and its detail.
causes_are()
{
	jq -r '.slowest[0].causes[] | "\(.duration_ns / 1000) \(.text)\(if .detail then ": " + .detail else "" end)"' \
		report.json | diff -u /dev/fd/4 -
} 4<&0

@test "a CPU's time is divided among threads, interrupts and idleness, and each interrupt has only its own" {
	write <<-END
		$(switch 0 0 swapper/0 0 app/10)
		0 0 a:job_begin $APP
		$(soft 100 400 0 3 "$(hard 150 200 0 eth0)" "$(timer 300 320 0)")
		$(soft 500 560 0 8 "$(timer 510 550 0)")
		$(hard 600 700 0 arch_timer "$(timer 610 690 0)")
		1000 0 a:job_end $APP
		$(switch 1000 0 app/10 0 hog/20; switch 1200 0 hog/20 1 swapper/0)
		$(hard 1500 1510 0 eth0)
		$(switch 1600 1 swapper/1 0 late/30 | sed 's/prev_tid=1/prev_tid=0/')
		$(switch 1900 0 swapper/0 0 hog/20; switch 2000 0 hog/20 1 swapper/0)
	END
	report
	section_is CPUs <<-END
		CPU    busy   threads      irqs  softirqs      idle  not recorded  longest busy       from  mostly
		0     65.5%  840.0 us  180.0 us  290.0 us  690.0 us          0 ns      1.200 ms  0.000000s  app 10 (27%), hog 20 (15%)
		1    100.0%  400.0 us      0 ns      0 ns      0 ns      1.600 ms      400.0 us  0.001600s  late 30 (100%)
	END
	rows_are interrupts '[.name, .count, .max_ns, .total_ns, .max_at_ns]' '[["softirq NET_RX", 1, 230, 230, 100],
		["irq arch_timer", 1, 100, 100, 600], ["softirq HRTIMER", 1, 60, 60, 500],
		["irq eth0", 2, 50, 60, 150], ["a timer", 1, 20, 20, 300]]'
	causes_are <<-END
		540 running
		230 interrupted by softirq NET_RX
		100 interrupted by irq arch_timer
		60 interrupted by softirq HRTIMER
		50 interrupted by irq eth0
		20 interrupted by a timer
	END
	holds 'noted("no-reclaim") and noted("no-frequency")'
	weft report --html page.html trace
	grep -q '<h2 id="cpus">CPUs</h2>' page.html
	grep -q '>softirq NET_RX</td>' page.html
	weft report --brief trace >brief
	run -1 grep CPUs$ brief
}

@test "load is unknown amid a loss, between switches that disagree, and while a CPU is offline" {
	write <<-END
		$(switch 0 0 swapper/0 0 app/10; switch 100 0 app/10 1 swapper/0)
		$(switch 300 0 ghost/40 1 app/10)
		400 0 irq_handler_entry irq=5 name=eth0
		600 0 lost 3
		650 0 irq_handler_exit irq=5
		$(switch 700 0 app/10 1 swapper/0; switch 700 1 app/11 1 swapper/0)
		800 0 cpuhp_enter cpu=1 target=0 idx=90
		$(switch 810 1 swapper/0 0 cpuhp/15; switch 820 1 cpuhp/15 1 swapper/0)
		1800 0 cpuhp_enter cpu=1 target=200 idx=1
		$(switch 1900 1 swapper/0 0 app/11; switch 2000 0 swapper/0 0 app/10)
	END
	report
	rows_are cpus '[.threads_ns, .irq_ns, .idle_ns, .unknown_ns]' '[[200, 0, 1300, 500], [100, 0, 100, 1800]]'
	holds '.interrupts == []'
}

@test "requests keep their times through merges, requeues, partial ends and flushes" {
	write <<-END
		0 0 lttng_statedump_block_device dev=8388608 diskname=<sda>
		$(switch 0 0 swapper/0 0 app/10; switch 0 1 swapper/0 0 peer/20)
		$(rq 10 0 insert 108 8; rq 20 1 insert 116 8; rq 30 1 insert 900 8)
		$(rq 50 1 issue 100 24; rq 1050 0 complete 100 24)
		$(rq 1100 1 issue 900 8; rq 1110 1 requeue 900 8; rq 1120 0 insert 900 8; rq 1200 0 issue 900 8)
		$(rq 1300 0 complete 900 8 $READ -5)
		$(rq 2000 0 issue 200 16 $WRITE; rq 2100 0 complete 200 8 $WRITE; rq 2110 0 requeue 208 8 $WRITE)
		$(rq 2150 1 issue 208 8 $WRITE; rq 2300 0 complete 208 8 $WRITE)
		$(rq 3000 1 issue 0 0 $FLUSH; rq 3200 0 complete -1 0 $FLUSH; rq 3201 0 complete 0 0 $WRITE)
		$(rq 4000 0 issue 300 8; rq 4100 1 issue 300 8; rq 4200 0 complete 300 8; rq 9000 0 complete 300 8)
		$(rq 9050 0 insert 700 8; rq 9100 0 complete 700 8; rq 9150 0 issue 700 8; rq 9160 0 complete 700 8)
		$(rq 9200 0 issue 500 8)
		9300 0 lost 2
		$(rq 19000 0 complete 500 8)
	END
	report
	rows_are requests '[.kind, .sector, .bytes, .queued_ns, .device_ns, .requeues, .errno, .issuer.tid]' '[
		["read", 900, 4096, 1160, 110, 1, 5, 20], ["read", 100, 12288, 40, 1000, 0, 0, 10],
		["write", 200, 8192, 40, 260, 1, 0, 10], ["flush", null, null, null, 200, 0, 0, null],
		["read", 700, 4096, null, 10, 0, 0, 10]]'
	rows_are disks '[.device, .kind, .count, .untimed]' \
		'[["<sda>", "read", 3, 4], ["<sda>", "write", 1, 0], ["<sda>", "flush", 1, 0]]'
	weft report --html page.html trace
	grep -q '&lt;sda&gt;' page.html
	run -1 grep '<sda>' page.html
}

# sleep_ends STATE LINE...: app issues a read and sleeps, and the lines wake it at 1000 on CPU 0.
sleep_ends()
{
	write <<-END
		$(switch 0 0 swapper/0 0 app/10; switch 0 1 swapper/0 0 peer/20)
		0 0 a:job_begin $APP
		$(rq 0 0 issue 8 8; rq 0 1 issue 64 128 $WRITE; rq 0 1 issue 0 0 $FLUSH; switch 0 0 app/10 "$1" swapper/0)
		$(printf '%s\n' "${@:2}")
		$(switch 1001 0 swapper/0 0 app/10)
		1001 0 a:job_end $APP
	END
	weft report --json trace >report.json
	jq -r '.slowest[0].causes[0].detail' report.json
}

@test "a wait names a request only if the end of that request made the wake-up" {
	local wake own other

	wake=$(wake 1000 0 app/10 0) own=$(rq 990 0 complete 8 8) other=$(rq 995 0 complete 64 128 $WRITE)
	[ "$(sleep_ends 2 "$(soft 980 1001 0 4 "$own" "$wake" "${other/995/1000}")")" = "woken by a read of 4 KiB on 8:0" ]
	holds '.slowest[0].causes[0].request == {device: "8:0", kind: "read", bytes: 4096} and
		(.requests | map([.sector, .woke.tid]) | sort) == [[8, 10], [64, null]]'
	[ "$(sleep_ends 2 "$(hard 980 1001 0 nvme "$own" "$other" "$wake")")" = "woken by a write of 64 KiB on 8:0" ]
	[ "$(sleep_ends 2 "$(hard 980 1001 0 nvme "$(rq 990 0 complete -1 0 $FLUSH; rq 991 0 complete 0 0 $WRITE)" "$wake")")" = \
		"woken by a flush on 8:0" ]
	[ "$(sleep_ends 2 "$(switch 900 0 swapper/0 0 mmc/30)" "$own" "$wake" "$(switch 1000 0 mmc/30 1 swapper/0)")" = \
		"woken by a read of 4 KiB on 8:0" ]

	# The request ends in an earlier interrupt, on another CPU, or around the interrupt that wakes.
	[ "$(sleep_ends 2 "$(soft 980 992 0 4 "$own"; hard 995 1001 0 i2c "$wake")")" = "woken by irq i2c" ]
	[ "$(sleep_ends 2 "$(soft 980 1001 1 4 "$(rq 990 1 complete 8 8)"; hard 995 1001 0 i2c "$wake")")" = "woken by irq i2c" ]
	[ "$(sleep_ends 2 "$(soft 980 1001 0 4 "$own" "$(hard 995 1000 0 i2c "$wake")")")" = "woken by irq i2c" ]
	# The handler has other work too, or the sleep is not one for a disk.
	[ "$(sleep_ends 2 "$(soft 980 1001 0 1 "$other" "$wake")")" = "woken by softirq TIMER" ]
	[ "$(sleep_ends 1 "$(hard 980 1001 0 xhci "$own" "$wake")")" = "woken by irq xhci" ]
	[ "$(sleep_ends 2 "$(hard 980 1001 0 nvme "$own" "$(rq 995 0 complete 0 0 0)" "$wake")")" = "woken by irq nvme" ]
}

@test "a note asks for block requests if a wait may be for one" {
	write <<-END
		$(switch 0 0 swapper/0 0 app/10)
		0 0 a:job_begin $APP
		$(switch 0 0 app/10 2 swapper/0; hard 980 1001 0 nvme "$(wake 1000 0 app/10 0)"; switch 1001 0 swapper/0 0 app/10)
		1001 0 a:job_end $APP
	END
	report
	holds 'noted("no-requests") and (noted("no-reclaim") | not)'
}

@test "time in reclaim is a cause for the thread that reclaims, and kswapd's nap is not reclaim" {
	write <<-END
		$(switch 0 0 swapper/0 0 app/10; switch 0 1 swapper/0 0 kswapd0/50)
		0 0 a:job_begin $APP
		5 0 mm_vmscan_memcg_reclaim_end nr_reclaimed=9
		10 1 mm_vmscan_kswapd_wake nid=0
		100 0 mm_vmscan_direct_reclaim_begin order=0
		200 1 mm_vmscan_kswapd_wake nid=0
		$(switch 300 0 app/10 2 swapper/0; hard 690 700 0 rtc "$(wake 700 0 app/10 0)"; switch 700 0 swapper/0 0 app/10)
		$(switch 710 1 kswapd0/50 1 swapper/0)
		800 0 mm_vmscan_direct_reclaim_end nr_reclaimed=32
		850 0 compaction_begin sync=1
		900 0 compaction_end status=0
		950 0 mm_vmscan_node_reclaim_begin order=0
		1000 0 a:job_end $APP
		$(switch 1100 1 swapper/0 0 kswapd0/50)
		1110 1 mm_vmscan_kswapd_sleep nid=0
		1200 0 mm_vmscan_memcg_reclaim_begin order=0
		$(switch 1300 1 kswapd0/50 1 swapper/0)
	END
	report
	causes_are <<-END
		400 blocked in direct reclaim: woken by irq rtc
		300 running in direct reclaim
		250 running
		50 running in compaction
	END
	section_is 'Memory reclaim' <<-END
		thread      in                     count          max        total     max at  pages freed
		app 10      direct reclaim             1     700.0 us     700.0 us  0.000100s           32
		kswapd0 50  background reclaim         1     700.0 us     700.0 us  0.000010s            -
		app 10      memory cgroup reclaim      1  >= 100.0 us  >= 100.0 us  0.001200s            -
		app 10      compaction                 1     50.00 us     50.00 us  0.000850s            -
	END
}

# runs_amid LINE...: app runs a span on CPU 1, from 0 to 1000.
runs_amid()
{
	write <<-END
		$(switch 0 1 swapper/0 0 app/10)
		0 1 a:job_begin $APP
		$(printf '%s\n' "$@")
		1000 1 a:job_end $APP
		$(switch 1000 1 app/10 1 swapper/0)
	END
	report
}

@test "a CPU is throttled only while it runs at the limit that its own cooling device has set" {
	local cool='thermal_cdev_update type=cpufreq-cpu0'

	runs_amid "$(policy '0 1' 1500 1500; policy 2 1500 1500)" \
		"100 0 $cool target=1" "$(limit 100 0 1000; speed 100 0 1000; speed 100 1 1000)" \
		"$(speed 500 0 600; speed 500 1 600; limit 700 0 600)" \
		"850 0 $cool target=0" "$(limit 850 0 1500; speed 850 0 1500; speed 850 1 1500)"
	causes_are <<-END
		400 running on a throttled CPU: at 1 GHz of 1.5 GHz, held there by the cooling device cpufreq-cpu0
		250 running
		200 running: at 600 MHz of 1.5 GHz
		150 running: at 600 MHz of 1.5 GHz, which was its limit
	END
	section_is 'Limits on frequency' <<-END
		CPUs       from       for  down to  for cooling  by
		0-1   0.000100s  750.0 us  600 MHz     600.0 us  cpufreq-cpu0
	END
	section_is 'CPU frequencies' <<-END
		CPUs  highest  changes  mostly
		0-1   1.5 GHz        3  1 GHz (40%), 600 MHz (35%), 1.5 GHz (25%)
		2     1.5 GHz        0  1.5 GHz (100%)
	END

	# Another policy is cooled, and so is a device that could be either's.
	runs_amid "$(policy 1 1000 1000; policy 0 1500 1500)" "10 0 $cool target=1" \
		"$(limit 10 0 1000; speed 10 0 1000)" "20 0 thermal_cdev_update type=thermal-cpufreq-0 target=1"
	causes_are <<<'1000 running: at 1 GHz of 1.5 GHz, which was its limit'
	holds '.throttling[0] | .name == "1" and .by == null and .at_least == ["duration"]'

	# It was throttled before the trace began, until a loss leaves that in doubt.
	runs_amid "$(policy '0 1' 600 600)" '0 0 lttng_statedump_cooling type=thermal-cpufreq-0 state=2' \
		"$(speed 600 3 600; limit 600 3 600)" "600 0 thermal_cdev_update type=fan target=1" \
		'700 0 lost 1' "$(switch 750 1 swapper/0 0 app/10)"
	causes_are <<-END
		600 running on a throttled CPU: at 600 MHz of 1.5 GHz, held there by the cooling device thermal-cpufreq-0
		250 running
		150 not recorded
	END
}

@test "with no state dump, a frequency counts from its event, against the highest so far" {
	runs_amid "$(speed 100 1 2000; speed 300 1 800; speed 400 0 400)"
	causes_are <<-END
		700 running: at 800 MHz of 2 GHz
		300 running
	END
	holds 'noted("no-cooling") and (.slowest[0].causes[0] | .khz == 800000 and .highest_khz == 2000000)'
	rows_are frequencies '[.name, .unknown_ns]' '[["0", 400], ["1", 100]]'

	runs_amid "$(speed 0 1 2000)" "100 0 thermal_cdev_update type=cpufreq-cpu1 target=3" \
		"$(limit 150 1 800; speed 200 1 800)" "300 0 hw_pressure_update hw_pressure=100 cpu=2" \
		"400 0 hw_pressure_update hw_pressure=0 cpu=2"
	holds '.slowest[0] | spent(.kind == "throttled") == 800000'
	rows_are throttling '[.name, .duration_ns, .by]' '[["1", 850, "cpufreq-cpu1"], ["2", 100, "the hardware"]]'
}

@test "a state dump says nothing of a frequency whose changes are not recorded" {
	runs_amid "$(policy 1 600 600)"
	causes_are <<<'1000 running'
	holds '.frequencies == [] and .throttling == []'
}
