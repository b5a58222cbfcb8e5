#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# What a probe is given is what babeltrace2 reads.

load ../lib/common

AWKWARD=$PROGRAMS/awkward
# A record takes at most 131056 bytes, with its header, its contexts and the blob's length.
MAX_BLOB_BYTES=$((131056 - 16 - 24 - 4))

around_the_limit()
{
	record -- "$AWKWARD" limit $MAX_BLOB_BYTES
	events 2>warnings | cmp - out
	[ "$(counted recorded)" -eq 3 ]
	[ "$(counted lost)" -eq 4 ]
	grep -Eq '^weft: +4 lost: too large' summary
}

@test "every kind of field has its exact value, and spans end with their block" {
	record -- "$PROGRAMS/tour"
	events_are <"$TOP/tests/system/programs/tour.txt"
	took_rseq
}

@test "the spare rings give the same values" {
	without_rseq record -- "$PROGRAMS/tour"
	events_are <"$TOP/tests/system/programs/tour.txt"
	took_spares
}

@test "any choice of contexts gives the same values" {
	record --no-contexts -- "$PROGRAMS/tour"
	events_are <"$TOP/tests/system/programs/tour.txt"
	run -0 trace_text trace
	[[ $output != *vpid* ]]

	record --no-contexts -t procname -- "$PROGRAMS/order" turn 5
	run -0 trace_text trace
	[[ $output == *' }, { procname = "order" }, { n = 5 }' ]]

	record --no-contexts -t vtid -- sh -c "echo \$\$; exec '$PROGRAMS/order' turn 5"
	run -0 trace_text trace
	[[ $output == *" }, { vtid = $(cat out) }, { n = 5 }" ]]
}

@test "arguments are evaluated once, and only when the event is enabled" {
	record -- "$PROGRAMS/tour"
	[ "$(cat out)" = "enabled 1, evaluated 1 1 1" ]
	record -e 'tour:*' -- "$PROGRAMS/tour"
	[ "$(cat out)" = "enabled 0, evaluated 0 0 0" ]
	record -e 'lazy:span*' -- "$PROGRAMS/tour"
	[ "$(cat out)" = "enabled 0, evaluated 0 1 0" ]
}

@test "weft_printf gives the text that printf does, and marks one that it cuts" {
	record -- "$AWKWARD" formats
	events_are <out
}

@test "NULL for a string or an array spoils no later field" {
	record -- "$AWKWARD" nulls
	events_are <<-'END'
	awkward:nulls: { text = "(null)", _blob_length = 0, blob = [ ], _some_length = 0, some = [ ], two = [ [0] = 0, [1] = 0 ], after = 42 }
	END
}

@test "strings and blobs of every short length are exact, and nothing past them is read" {
	record -- "$AWKWARD" lengths 300
	events_are <out
	without_rseq record -- "$AWKWARD" lengths 300
	events_are <out
}

@test "a blob is exact up to the size limit, and counted as too large beyond it" {
	around_the_limit
	took_rseq
}

@test "the spare rings have the same size limit" {
	without_rseq around_the_limit
	took_spares
}

@test "names from CTF's grammar, names like a length's, and quotes in labels stay distinct" {
	record -- "$AWKWARD" names
	events >all
	sed 2d all | diff -u - <(
		cat <<-'END'
		awkward:keywords: { struct = 1, event = 2, integer = 3, string = 4, align = 5, typealias = 6, enum = 7, stream = 8, _stream = 9, errno = 10 }
		awkward:label: { value = ( "say \"hi\"" : container = 0 ) }
		awkward:label: { value = ( "back\\slash" : container = 1 ) }
		awkward:label: { value = ( "}; /* two\nlines" : container = 2 ) }
		linux:unix: { id = 1, timestamp = 2, vpid = 3 }
		END
	)
	# The program's names are kept, so it is the generated one that has to give way.
	[[ $(sed -n 2p all) == 'awkward:lengths: { _data_length = 100, '*' = 2, data = [ [0] = 7, [1] = 8 ], data_length_2 = 101, __data_length = 102 }' ]]
	[ -z "$(sed -n 2p all | grep -Eo '\w+ = ' | sort | uniq -d)" ]
}
