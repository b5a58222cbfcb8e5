#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# The preload helpers in a program that was running before the session.

load ../lib/instance
load ../lib/sharing

@test "each session hears of a shared lock before its first event for it" {
	local turn program

	cc -D_GNU_SOURCE -pthread -o sharing "$TOP/tests/system/programs/helpers/sharing.c" -lrt
	mkfifo orders answers
	LD_PRELOAD=$WEFT_BUILD/lib/weft/lttng/lib/liblttng-ust-pthread-wrapper.so ./sharing obey <orders >answers 3>&- &
	program=$!
	exec 5>orders 6<answers
	echo 1 >&5
	read -r <&6
	for turn in first second; do
		weft create "$turn" -o "$turn" 5>&-
		weft enable-event -u -a
		weft add-context -u -t vpid
		weft start
		echo 3 >&5
		read -r <&6
	done
	exec 5>&-
	wait "$program"
	weft destroy -a
	for turn in first second; do
		ln -sfn "$turn" trace
		[[ $(locks_taken | sort -u) =~ ^[0-9]+:[0-9]+:0$ ]]
	done
}
