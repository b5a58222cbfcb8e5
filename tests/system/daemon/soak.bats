#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# Rotation while programs come and go on a busy machine. "make soak" runs it for ten minutes.

load ../lib/instance

# Prints the events of each chunk, read alone, and removes it, until the file "over" exists.
chunks_read()
{
	local chunk last=false

	until $last; do
		[ ! -e over ] || last=true
		for chunk in trace/archives/*; do
			[ -d "$chunk" ] || continue
			trace_text "$chunk" 2>>complaints || echo "$chunk does not open" >>complaints
			echo "$chunk" >>chunks
			rm -r "$chunk"
		done
		sleep 0.2
	done
}

@test "strings of 1 KiB at 30 MB/s survive rotations by size and time, and each chunk opens alone" {
	local seconds=${WEFT_SOAK_SECONDS:-3} size=10000000 period=450ms status=0

	((seconds < 60)) || size=100000000 period=30s
	chunks_read 3>&- | WEFT_DISABLE=1 "$PROGRAMS/soak" check "$seconds" 30000000 >tally 3>&- &
	PATH=$PROGRAMS:$PATH "$TOP/tests/system/lib/soak.sh" "$seconds" 30000000 $size $period || status=$?
	touch over
	wait $! || status=$?
	echo "# $(cat tally), in $(wc -l <chunks) chunks" >&3
	diff /dev/null complaints
	((status == 0))
	grep -q ' recorded, 0 lost' summary
	# Chunks run over their size by what the daemon is behind.
	(($(wc -l <chunks) >= seconds * 30000000 / size / 3))
	[ ! -e trace/ust ]
}
