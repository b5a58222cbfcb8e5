#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# A status shows the events that wait in the buffers.

load ../lib/flight

channel_has()
{
	weft status --json s | jq -e ".channels[] | select(.name == \"c\") | $1"
}

@test "events are buffered until they are recorded" {
	session
	"$PUPPET" emit 100
	# A status that meets a drain may find the packet in neither count.
	eventually channel_has '.buffered + .recorded == 100'
	weft stop
	channel_has '[.buffered, .recorded] == [0, 100]'
	run -0 weft status
	[[ $output != *'In the buffers'* ]]
}

@test "a snapshot session shows what its buffers hold, and a bound once they have wrapped" {
	flight_session --subbuf-size=4k --num-subbuf=4
	"$PUPPET" cpu 0 emit 100
	channel_has '[.buffered, .buffered_is_upper_bound] == [100, false]'
	weft status | grep 'In the buffers: 100 more'
	"$PUPPET" cpu 0 emit 100000
	held=$(trace_text "$(snapshot)" | grep -c sal_puppet:step)
	channel_has ".buffered_is_upper_bound and .buffered >= $held and .buffered < 4 * $held"
	weft status | grep 'In the buffers: at most'
	weft clear
	channel_has '[.buffered, .buffered_is_upper_bound] == [0, false]'
}
