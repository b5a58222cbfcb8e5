#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# "weft recover" on the module's own region. tests/system/flight/region.bats has the rest.

load guest

# A ring of 16 MiB and three of 4 MiB, of which the kernel's has been lapped.
region_write()
{
	awk 'BEGIN {
		print "kernel 1 16777216 1048576\nuser 1000 2 4194304 262144\nnote 1 {\"name\":\"box\"}"
		for (n = 0; n < 200000; n++)
			print n, 0, "switch a 1 0 b 2\n" n, n % 3, "t:tick 7 n=" n
		print "300000 panic 0 1 a the end"
	}' | "$PROGRAMS/region-writer" "$1" >/dev/null
}

results()
{
	local region=$BATS_FILE_TMPDIR/region

	[ -e "$region" ] || region_write "$region"
	guest_once recover armhf recover.sh --memory 128M --region "$region" --timeout 600 \
		--append 'cma=0 slub_debug=- log_buf_len=256K' \
		--add "$WEFT_BUILD/bin/weft" --add "$WEFT_BUILD/bin/weftd" --add "$PROGRAMS/puppet"
	enter_part "$1"
}

@test "root alone recovers a full region in a small guest, and only then is it discarded" {
	local written earlier

	results left
	read -r _ written _ earlier _ < <(grep '^events: .* 0 lost$' summary)
	((written + earlier == 400001 && earlier < 10000))
	grep '^How it ended' summary
}

@test "a live session is read while its writers run, and is not discarded" {
	local trace

	results live
	[ "$(grep -c '^events: .* 0 lost$' summary)" -eq 6 ]
	run ! grep -r weft_ended first
	[ "$(ls first)" = box ]
	trace_text first | sed -nE 's/.* n = ([0-9]+) .*/\1/p' | diff - <(seq 0 99)
	for trace in busy?; do
		trace_text "$trace" | sed -nE 's/.* n = ([0-9]+) .*/\1/p' >numbers
		[ -s numbers ]
		[ -z "$(awk '$1 > 99' numbers | sort | uniq -d)" ]
	done
}
