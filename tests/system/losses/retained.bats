#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# A snapshot or a chunk that lacks retained events says so.

load ../lib/flight

# names_session CREATE-FLAG...: retains the names, and makes a program wait for room in its ring.
names_session()
{
	weft create s "$@"
	request '{"verb": "enable-channel", "session": "s", "channel": "names", "retain": true, "mode": "block"}'
	weft enable-event -u --retain big:name
	weft start
	cc -I"$TOP/lib/include" -o names -xc - -L"$WEFT_BUILD/lib" -Wl,-rpath,"$WEFT_BUILD/lib" -lweft <<-'EOF'
		#include <stdio.h>
		#include <string.h>
		#include <weft/weft.h>
		WEFT_EVENT(big, name, (string, text));
		static char text[20000];
		int main(void) {
			memset(text, 'x', sizeof(text) - 1);
			for (int count; scanf("%d", &count) == 1; puts("done"), fflush(stdout))
				while (count--) weft_trace(big, name, text); }
	EOF
	mkfifo asked told
	./names <asked >told 3>&- &
	exec 5>asked 6<told
}

# names_emit COUNT: the program emits so many names of 20 kB, and goes on running.
names_emit()
{
	echo "$1" >&5
	read -r <&6
}

gaps_in()
{
	babeltrace2 "$1/gaps" 2>/dev/null | grep -c 'weft:gap.*retained_full' || true
}

# Printing the names would take long.
events_in()
{
	babeltrace2 "$1/ust" -c sink.utils.counter -p step=+0 | awk '/ Event message/ { print $1 }'
}

@test "snapshots that lack retained events have a gap, also after a killed daemon" {
	names_session --snapshot -o snapshots
	names_emit 2
	[ "$(gaps_in "$(snapshot)")" -eq 0 ]
	names_emit 1500
	kill_daemon
	weft list 5>&- 6<&-
	shot=$(snapshot)
	(($(events_in "$shot") < 1500))
	[ "$(gaps_in "$shot")" -eq 1 ]
	[ "$(jq -r '.gaps[].cause' snapshot.json)" = retained_full ]
}

@test "each chunk that lacks retained events has a gap" {
	names_session -o trace
	names_emit 900
	first=$(rotate) second=$(rotate) third=$(rotate)
	(($(events_in "$first") >= 900))
	(($(events_in "$second") < 900))
	[ "$(gaps_in "$first") $(gaps_in "$second") $(gaps_in "$third")" = "0 1 1" ]
}
