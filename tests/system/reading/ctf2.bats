#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
# shellcheck disable=SC2154 # "run --separate-stderr" sets stderr and stderr_lines.
#
# A trace that LTTng 2.16 wrote in CTF 2, and its twin in CTF 1.8. ctf2/record made them.

load ../lib/common

READERS=(view report 'export --perfetto')

setup()
{
	cd "$BATS_TEST_TMPDIR" && tar -xf "$BATS_TEST_DIRNAME/ctf2/traces.tar.xz"
	METADATA=$(find ctf-2 -name metadata)
}

library_reads_ctf2()
{
	pkg-config --atleast-version=2.1 babeltrace2
}

need_ctf2()
{
	library_reads_ctf2 || skip "CTF 2 needs libbabeltrace2 2.1"
}

# Shows that a trace is the recording, with its BLOBs, its spans and its loss.
recording_is_in()
{
	weft view --no-symbols "$1" >seen
	sed -nE 's/.* (shop:order_begin .*) \[ip=.*/\1/p' seen | diff -u /dev/fd/4 - 4<<-END
		shop:order_begin tag=[0x1,0xff] body=[]
		shop:order_begin tag=[0x1,0xff] body=[0x1,0xff,0x10]
	END
	[ $(($(grep -c shop:flood seen) + $(sed -nE 's/.* lost ([0-9]+) events.*/\1/p' seen))) -eq 1000 ]
	weft report "$1" | grep -E '^  shop:order +2 '
}

@test "a trace of LTTng 2.16 in CTF 1.8 is read" {
	recording_is_in ctf-1.8
}

@test "with libbabeltrace2 2.0, each reader says that CTF 2 needs 2.1, and how to get CTF 1.8" {
	local reader

	! library_reads_ctf2 || skip "this libbabeltrace2 reads CTF 2"
	for reader in "${READERS[@]}"; do
		# shellcheck disable=SC2086 # a command and its flags
		run -1 --separate-stderr weft $reader ctf-2
		[[ -z $output && ${#stderr_lines[@]} -eq 2 ]]
		[[ ${stderr_lines[0]} == *'"ctf-2/ust/'*'is CTF 2, which needs libbabeltrace2 2.1, and this is 2.0.' ]]
		[[ ${stderr_lines[1]} == *'lttng create --trace-format=ctf-1.8'* ]]
	done
}

@test "view, report and export give the same for CTF 2 as for CTF 1.8" {
	local format reader keyed='--span shop:order_begin,shop:order_begin,tag --by body'

	need_ctf2
	recording_is_in ctf-2
	for reader in "${READERS[@]}" {view,report}' --json' "report $keyed"; do
		for format in ctf-2 ctf-1.8; do
			ln -sfn $format trace
			# shellcheck disable=SC2086 # a command and its flags
			weft $reader trace >$format.out
		done
		[ -s ctf-2.out ]
		cmp ctf-2.out ctf-1.8.out
	done
}

@test "what overlapping chunks of CTF 2 share is read once" {
	need_ctf2
	mkdir trace
	cp -r ctf-2 trace/first
	cp -r ctf-2 trace/second
	recording_is_in trace
}

@test "metadata of CTF 2 that is cut short is named" {
	need_ctf2
	truncate -s 300 "$METADATA"
	run -1 weft view ctf-2
	[[ $output == *"\"$METADATA\" is cut short"* ]]
}

@test "view shows the kinds of field that CTF 2 has and LTTng does not write" {
	local byte='"length": 8, "byte-order": "little-endian"'

	need_ctf2
	mkdir trace
	sed 's/^{/\x1e{/' >trace/metadata <<-END
		{ "type": "preamble", "version": 2 }
		{ "type": "data-stream-class" }
		{ "type": "event-record-class", "name": "kinds", "payload-field-class": {
		  "type": "structure", "member-classes": [
		    { "name": "bits", "field-class": { "type": "fixed-length-bit-array", $byte } },
		    { "name": "has", "field-class": { "type": "fixed-length-boolean", $byte } },
		    { "name": "n", "field-class": { "type": "optional",
		      "selector-field-location": { "path": ["has"] },
		      "field-class": { "type": "variable-length-unsigned-integer" } } } ] } }
	END
	printf '\xa5\x01\xac\x02\x0f\x00' >trace/stream
	weft view trace | diff -u /dev/fd/4 - 4<<-END
		kinds bits=0xa5 has=true n=300
		kinds bits=0xf has=false n=none
	END
	weft view --json trace | grep -F '"fields":{"bits":"0xf","has":false,"n":null}'
}
