#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
# shellcheck disable=SC2154 # "run --separate-stderr" sets stderr.
# shellcheck disable=SC2030,SC2031 # Each test sets FILE for itself.
#
# A damaged packet is named and skipped, and the rest is read.

load ../lib/instance
load ../lib/reading

LAST=99999

# Records the steps up to $LAST into $FILE. Its second packet is at $OFFSET, and has $SIZE bytes and
# the steps $FIRST to $END. $OTHERS has the ranges of the rest.
puppet_record()
{
	session --subbuf-size 1M --num-subbuf 4
	"$PUPPET" cpu 0 emit $((LAST + 1))
	weft destroy
	FILE=$(echo trace/ust/uid/*/*/c_*)
	read -r OFFSET SIZE FIRST END < <(packets list "$FILE" | sed -n 2p)
	((END < LAST))
	OTHERS="0-$((FIRST - 1)) $((END + 1))-$LAST"
	cp "$FILE" whole
}

# skipped_for FAULT: the second packet is skipped, and named with that.
skipped_for()
{
	steps_are 1 "$OTHERS" trace
	[ "$(head -n 1 errors)" = "weft: \"$FILE\" is damaged at offset $OFFSET: $1." ]
	[ "$(wc -l <errors)" -eq 2 ]
	[ "$(grep -c -- '--- gap: ' viewed)" -eq 1 ]
	run -1 grep -- '--- lost' viewed
}

@test "a packet with damage in any part of its header, or in an event's, is skipped and named" {
	local index at bytes fault

	puppet_record
	for index in with without; do
		while read -r at bytes fault; do
			echo "$index the index: $bytes at $at"
			cp whole "$FILE"
			packets poke "$FILE" $((OFFSET + at)) "$bytes"
			[[ $index == without && $fault == *index ]] && fault='a packet is out of order'
			skipped_for "$fault"
		done <<-END
			0 00 no packet starts there
			4 0000000000 a packet has the UUID of another trace
			20 09 a packet is of a channel that the metadata lacks
			39 01 a packet's times are impossible
			47 01 a packet differs from its index
			55 01 a packet's size is impossible
			61 01 a packet's size is impossible
			70 01 a packet differs from its index
			79 7f a packet differs from its index
			84 07 an event has an id that the metadata lacks
			97 ff00000000ffffffffffffffff an event's time is outside its packet
		END
		rm -rf "${FILE%/*}/index"
	done
}

@test "each reader gives all that is whole, says what is not, and exits with 1" {
	puppet_record
	packets poke "$FILE" "$OFFSET" 00
	run -1 --separate-stderr weft report --json trace
	[[ $stderr == *"\"$FILE\" is damaged at offset $OFFSET"* ]]
	jq -e --arg file "$FILE" --argjson count $((LAST - END + FIRST)) \
		'.trace.events == $count and [.gaps[] | .cause, .subject] == ["damaged", $file]' <<<"$output"
	run -1 --separate-stderr weft report trace
	[[ ${lines[0]} != *'none lost'* ]]
	run -1 weft export --perfetto -o trace.pb trace
	[[ $output == *"is damaged at offset $OFFSET"* && $(stat -c %s trace.pb) -gt $LAST ]]
}

@test "bytes that were taken out of a packet, or put between two, cost no other packet" {
	puppet_record
	{ head -c $((OFFSET + 1000)) whole && tail -c +$((OFFSET + 1008)) whole; } >"$FILE"
	steps_are 1 "$OTHERS" trace
	{ head -c "$OFFSET" whole && echo noise && tail -c +$((OFFSET + 1)) whole; } >"$FILE"
	steps_are 1 "0-$LAST" trace
}

@test "a file that is cut short is named, even if the cut is between two packets" {
	local more

	puppet_record
	for more in $((SIZE - 1)) 90 10 0; do
		truncate -s $((OFFSET + more)) "$FILE"
		steps_are 1 "0-$((FIRST - 1))" trace
		grep -F "\"$FILE\" is cut short at offset $OFFSET." errors
		grep -F 'may be missing between here and the end' viewed
	done
}

@test "a file that is no stream is named, and a damaged index is only not used" {
	puppet_record
	yes | head -c 1000 >"${FILE%/*}/index/${FILE##*/}.idx"
	steps_are 0 "0-$LAST" trace
	echo hello >"${FILE%/*}/"$'notes\e.txt'
	steps_are 1 "0-$LAST" trace
	grep -F 'notes\x1b.txt" is damaged at offset 0: no packet starts there.' errors
}

@test "a changed byte in a compressed packet is found by its checksum" {
	local index

	weft create s -o trace --compress
	weft enable-channel -u --subbuf-size 1M --num-subbuf 4 c
	weft enable-event -u -c c 'sal_*'
	weft start
	"$PUPPET" cpu 0 emit $((LAST + 1))
	weft destroy
	FILE=$(echo trace/ust/uid/*/*/c_*.zst)
	zstd -qd "$FILE" -o plain
	read -r _ _ FIRST END < <(packets list plain | sed -n 2p)
	index=$(echo "${FILE%/*}"/index/*)
	read -r OFFSET SIZE < <(od -An --endian=big -t u8 -j $((16 + 120 + 72)) -N 16 "$index")
	OTHERS="0-$((FIRST - 1)) $((END + 1))-$LAST"
	packets poke "$FILE" $((OFFSET + SIZE - 4)) 00000000
	skipped_for 'the checksum of a frame is wrong'
}

@test "only the first few of many damaged places are named" {
	local offset

	session --subbuf-size 1M --num-subbuf 4
	for _ in {1..25}; do
		"$PUPPET" cpu 0 emit 1
		weft stop
		weft start
	done
	weft destroy
	FILE=$(echo trace/ust/uid/*/*/c_*)
	for offset in $(packets list "$FILE" | awk 'NF > 2 { print $1 }'); do
		packets poke "$FILE" $((offset + 84)) 07
	done
	steps_are 1 '' trace
	[ "$(grep -c 'is damaged at offset' errors)" -eq 20 ]
	grep -Fx 'weft: 5 more places are damaged.' errors
}

@test "a damaged length takes little memory, through either back end" {
	local reader file at byte

	need time
	need_no_sanitizer "a sanitizer holds freed memory back"
	record -e kinds:arrays -- "$PROGRAMS/view-kinds"
	file=$(echo trace/ust/uid/*/*/channel0_*)
	cp "$file" whole
	at=$(grep -obUaP '\x03\x00\x00\x00\x01\x00' "$file" | tail -n 1 | cut -d: -f1)
	for byte in 2 3; do
		cp whole "$file"
		packets poke "$file" $((at + byte)) 7f
		for reader in direct babeltrace; do
			WEFT_READER=$reader run -1 time -q -f %M -o peak weft report trace
			echo "$reader: $(<peak) KiB: $output"
			[[ $output == *damaged* && $(<peak) -lt 100000 ]]
		done
	done
}

@test "events that take no room do not keep libbabeltrace2 going for ever" {
	mkdir trace
	cat >trace/metadata <<-END
		/* CTF 1.8 */
		trace { major = 1; minor = 8; byte_order = le; };
		event { name = "nothing"; fields := struct { }; };
	END
	echo >trace/stream
	run -1 --separate-stderr timeout 60 weft view trace
	[[ $stderr == *'"trace"'* ]]
}

@test "a stream or a metadata file that a copy lacks is named" {
	puppet_record
	cp -r trace/ust/uid/$EUID trace/ust/uid/4242
	rm trace/ust/uid/4242/*/metadata
	steps_are 1 "0-$LAST" trace
	grep -F -- '-bit" has streams, but no metadata.' errors
	rm -r trace/ust/uid/4242 "$FILE"
	steps_are 1 '' trace
	grep -F "\"$FILE\" is missing, though its index is there." errors
}

@test "a missing chunk is a gap, for a reader of all the chunks" {
	session
	for _ in 1 2 3; do
		"$PUPPET" emit 10
		weft rotate
	done
	weft rotate
	weft destroy
	weft report --json trace | jq -e '.gaps == []'
	rm -r trace/archives/*-1
	weft report --json trace | jq -e '[.gaps[].cause] == ["chunk_missing"] and .trace.events >= 20'
	weft report --json trace/archives/*-2 | jq -e '.gaps == []'
}

@test "an interrupted zstd -d costs nothing, and an emptied file of gaps is named" {
	local file

	record --compress -e 'sal_*' -- "$PUPPET" cpu 0 emit $((LAST + 1))
	file=$(echo trace/ust/uid/*/*/channel0_*.zst)
	zstd -qdc "$file" | head -c 500000 >"${file%.zst}"
	steps_are 0 "0-$LAST" trace
	mkdir trace/gaps
	sed 's/domain = "ust"/domain = "gaps"/' "${file%/*}/metadata" >trace/gaps/metadata
	touch trace/gaps/gaps
	steps_are 1 "0-$LAST" trace
	grep -F '"trace/gaps/gaps" is cut short' errors
}

@test "a small compressed file cannot ask for much memory" {
	need time
	need_no_sanitizer "a sanitizer holds freed memory back"
	puppet_record
	rm -r "$FILE" "${FILE%/*}/index"
	head -c 84 whole >header
	packets poke header 48 00000000010000000000000001000000
	cat header <(head -c $((1 << 29)) /dev/zero) | zstd -q >"$FILE.zst"
	run -1 time -q -f %M -o peak weft view trace
	[[ $output == *'too large for so small a file'* && $(<peak) -lt 160000 ]]
}
