#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# Filters and tracking in sessions, and what is said of a rule that cannot match.

load ../lib/instance

# refused_at COLUMN CAUSE FILTER: the caret is under that column.
refused_at()
{
	run ! weft enable-event -u 'sal_*' -f "$3"
	[[ ${lines[0]} == *"column $1: "*"$2"* ]]
	[ "${lines[1]}" = "      $3" ]
	[ "${lines[2]}" = "$(printf '%*s' $((6 + $1)) ^)" ]
}

# repeated COUNT TEXT
repeated()
{
	printf "%$1s" | sed "s/ /$2/g"
}

@test "a bad filter is refused at its column, and leaves no channel behind" {
	weft create s -o trace
	refused_at 3 'no arithmetic' 'n + 1 == 2'
	refused_at 3 'written ==' 'n = 1'
	refused_at 8 '")" is expected' '(n == 1'
	refused_at 9 'no closing quote' 'text == "tea'
	refused_at 6 'strings take == and !=' 'text < "a"'
	refused_at 6 'does not fit' 'n == 18446744073709551616'
	refused_at 6 'no context "nothing"' "\$ctx.nothing"
	refused_at 14 'is expected' 'text == "é" &'
	[ "$(weft status --json | jq '.channels | length')" -eq 0 ]
}

@test "a filter at each limit works, and one past it is refused" {
	weft create s -o trace
	weft enable-event -u 'sal_*' -f "$(repeated 32 '(')n == 1$(repeated 32 ')')"
	run ! weft enable-event -u 'sal_*' -f "$(repeated 33 '(')n == 1$(repeated 33 ')')"
	[[ $output == *"limit of 32"* ]]
	weft enable-event -u 'sal_*' -f "n == 3$(printf '%16378s' '')"
	run ! weft enable-event -u 'sal_*' -f "n == 3$(printf '%16379s' '')"
	[[ $output == *"limit is 16384"* ]]
	weft enable-event -u 'sal_*' -f "$(repeated 255 'n==99||')n==5"
	run ! weft enable-event -u 'sal_*' -f "$(repeated 256 'n==99||')n==5"
	[[ $output == *"limit of 1024"* ]]
	weft start
	"$PUPPET" emit 10
	weft stop
	numbers_are "1-1 3-3 5-5"
}

@test "a filter on a field that no matching event has is reported" {
	"$PUPPET"
	weft create s -o trace
	run weft enable-event -u 'sal_*' -f 'count > 1'
	[[ $output == *'has the field "count"'* ]]
	weft start
	"$PUPPET" emit 5
	run weft stop
	[[ $output == *'has the field "count"'* && $output == *"nothing was recorded"* ]]
}

@test "a filter that is added later reaches a running program, each channel its own" {
	weft create s -o trace
	weft enable-channel -u c
	weft start
	weft create other -o other
	weft enable-event -u 'sal_*' -f 'n & 8'
	weft start
	"$PUPPET" emit 10 touch began await go emit 10 3>&- &
	eventually test -e began
	weft enable-event -s s -u -c c 'sal_*' -f 'n < 12 || n > 17'
	touch go
	wait $!
	weft destroy -a
	numbers_are "10-11 18-19"
	numbers_are 8-15 other
}

@test "a filter's first comparison rejects an event only for the rule that has it" {
	weft create s -o trace
	weft enable-event -u 'sal_*' -f 'n > 5 && -1 < n && n != 8'
	weft start
	"$PUPPET" emit 10
	weft enable-event -u 'sal_p*' -f 'n == 1'
	"$PUPPET" emit 3
	weft disable-event -u 'sal_p*'
	weft create other -o other
	weft enable-event -u 'sal_*'
	weft start
	"$PUPPET" emit 4
	weft destroy -a
	numbers_are "6-7 9-9 1-1"
	numbers_are 0-3 other
}

@test "a filter sees a NULL string as (null), and a NULL array as empty" {
	cat >null.c <<-'EOF'
		#include <weft/weft.h>
		WEFT_EVENT(t, e, (u8, row), (string, text), (array(u8), list), (array(u8, 2), pair));
		int main(void)
		{
			static const unsigned char two[] = { 7, 8 };

			weft_trace(t, e, 0, NULL, NULL, 5, NULL);
			weft_trace(t, e, 1, "a", two, 2, two);
		}
	EOF
	cc -I"$TOP/lib/include" -o null null.c "$WEFT_BUILD/lib/libweft.a"
	record -f 'text == "(null)" && pair[1] == 0' ./null
	[ "$(events | cut -d, -f1)" = "t:e: { row = 0" ]
	record -f 'list[0] >= 0' ./null
	[ "$(events | cut -d, -f1)" = "t:e: { row = 1" ]
}

@test "a rule that matches nothing is reported at stop, with the nearest names" {
	weft create s -o trace
	weft enable-event -u 'sal_pupet:step,s*'
	weft start
	"$PUPPET" emit 3
	[ "$(weft status --json | jq -c '[.channels[0].rules[].matches]')" = "[0,2]" ]
	run weft stop
	[[ $output == *'"sal_pupet:step" matched none of the events; the nearest are sal_puppet:step'* ]]
}

@test "a rule that matches nothing names its log level and its exclusions as causes" {
	weft create s -o trace
	weft enable-event -u sal_puppet:step --loglevel EMERG
	weft enable-event -u 'sal_*' --exclude 'sal_p*'
	weft start
	"$PUPPET" emit 3
	run weft stop
	[[ $output == *'"sal_puppet:step" matched none of the events at its log level;'* ]]
	[[ $output == *'"sal_*" matched none of the events that it does not exclude'* ]]
}

@test "tracking follows changes while two programs run" {
	local one two

	session --buffers-pid
	"$PUPPET" await a emit 1 touch a1 await b emit 1 touch b1 await c emit 1 3>&- &
	one=$!
	"$PUPPET" await a emit 1 touch a2 await b emit 1 touch b2 await c emit 1 3>&- &
	two=$!
	weft track -u --pid "$one"
	touch a && eventually test -e a1 -a -e a2
	weft track -u --vpid="$two"
	weft untrack -u --vpid="$one"
	touch b && eventually test -e b1 -a -e b2
	weft track -u --vpid --all
	touch c && wait "$one" "$two"
	weft stop
	trace_text trace | sed -E 's/.*vpid = ([0-9]+).*n = ([0-9]).*/\2 \1/' | sort >found
	printf '%s\n' "0 $one" "1 $two" "2 $one" "2 $two" | sort | diff - found
}

@test "tracking a user leaves the others out" {
	need_other_users
	session
	weft track -u --vuid=54321
	as 54321 "$PUPPET" emit 3
	as 54322 "$PUPPET" emit 5
	"$PUPPET" emit 7
	weft stop
	numbers_are 0-2
}
