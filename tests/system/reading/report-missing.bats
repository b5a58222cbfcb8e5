#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
# shellcheck disable=SC2016 # The dollars are jq's.
#
# What a report says of the spans next to a loss, or to the start of the trace.

load ../lib/common
load ../lib/report

APP='@vpid=10 @vtid=10 @procname=app'
PEER='@vpid=10 @vtid=11 @procname=peer'
CALL=lttng_ust_cyg_profile:func
FRAME=lttng_ust_cyg_profile:weft_frame
FIBER='stack=0x70000000 flags=2 addr=0x80 caller=0'
BLOCK=1 TASK=2 RESUMED=6 SUSPENDED=7

# id TID MODE DEPTH SERIAL: the field with a span's identity.
id()
{
	printf 'weft_span=0x%x' $(($1 << 42 | $2 << 39 | $3 << 30 | $4))
}

@test "a fiber's entry that is cut off from its weft_frame does not stay open after its exit" {
	for ender in "$APP" "$PEER"; do
		write <<-END
			0 0 $FRAME $APP $FIBER
			10 0 ${CALL}_entry $APP addr=0x80 call_site=0xa
			20 0 $FRAME $ender $FIBER
			30 0 ${CALL}_exit $ender addr=0x80 call_site=0xa
			90 0 a:tick $APP
		END
		report
		holds 'span("0x80") | .finished == 1 and .open == 0 and .total_ns == 20000'
		report --begin 5us
		figures_are 0x80 0 0 2 null null null
	done
}

@test "the exit of a fiber that was left during a loss takes no later call with it" {
	for ender in "$APP" "$PEER"; do
		write <<-END
			0 0 $FRAME $APP $FIBER
			10 0 ${CALL}_entry $APP addr=0x80 call_site=0xa
			20 0 lost: 2
			30 0 a:tick $APP
			40 0 ${CALL}_entry $APP addr=0x10 call_site=0xb
			50 0 $FRAME $ender $FIBER
			60 0 ${CALL}_exit $ender addr=0x80 call_site=0xa
			70 0 ${CALL}_exit $APP addr=0x10 call_site=0xb
		END
		report
		holds 'span("0x10") | .finished == 1 and .unpaired == 0 and .total_ns == 30000'
		figures_are 0x80 0 0 1 null null null
	done
}

@test "after a jump, an exit is from before the trace unless a call in the trace may be its own" {
	write <<-END
		0 0 ${CALL}_entry $APP addr=0x10 call_site=0xa
		5 0 ${CALL}_entry $PEER addr=0x40 call_site=0xd
		10 0 ${CALL}_exit $APP addr=0x20 call_site=0xb
		20 0 ${CALL}_exit $APP addr=0x30 call_site=0xc
		30 0 ${CALL}_exit $APP addr=0x10 call_site=0xa
		40 0 ${CALL}_exit $APP addr=0x40 call_site=0xd
	END
	report
	figures_are 0x30 0 1 0 20 20 null
	figures_are 0x10 0 0 2 null null null
	holds 'span("0x40").unpaired == 1'
}

@test "a block is open though the only end of its name was lost" {
	write <<-END
		0 0 a:job_begin $APP $(id 10 $BLOCK 0 1)
		10 0 lost: 1
		20 0 a:tick $APP
		30 0 a:job_begin $APP $(id 10 $BLOCK 0 2)
		90 0 a:tick $APP
	END
	report
	figures_are a:job 0 1 1 60 60 60
}

@test "the tree has the time of a recursion once, though a loss hides the caller" {
	write <<-END
		0 0 a:walk_begin $APP $(id 10 $BLOCK 0 1)
		10 0 b:step_start $APP
		20 0 lost: 1
		30 0 a:tick $APP
		40 0 a:walk_begin $APP $(id 10 $BLOCK 1 2)
		70 0 a:walk_end $APP $(id 10 $BLOCK 1 2)
		100 0 a:walk_end $APP $(id 10 $BLOCK 0 1)
		110 0 b:step_start $APP
		120 0 b:step_end $APP
	END
	report
	holds '[.tree[] | select(.name == "a:walk") | .count, .total_ns] == [2, 100000]'
}

@test "an open coroutine is in the total if a loss leaves out the one that awaits it" {
	local call="$APP function=query file=app.py line=1"

	write <<-END
		0 0 python:function_entry $call $(id 10 $TASK 0 1)
		5 0 python:function_exit $call $(id 10 $TASK 0 1)
		10 0 python:function_entry $call $(id 10 $TASK 0 2)
		15 0 python:function_exit $call $(id 10 $SUSPENDED 0 2)
		20 0 lost: 1
		30 0 a:tick $APP
		35 0 python:function_entry $call $(id 10 $RESUMED 0 2)
		40 0 python:function_entry $call $(id 10 $TASK 0 3)
		50 0 python:function_exit $call $(id 10 $SUSPENDED 0 3)
		55 0 python:function_exit $call $(id 10 $SUSPENDED 0 2)
		100 0 a:tick $APP
	END
	report
	holds 'span("query (app.py:1)") | .open == 1 and .unpaired == 1 and .total_ns == 65000'
}
