#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# Two guests talk over a network of their own. The server's clock is seconds ahead, and is slewed.

load guest
load ../system/lib/report

SPANS=(--span 'talk:asked,talk:heard,id' --span 'talk:answered,talk:told,id')

# On a busy host, a guest's own calibration can be out by a large factor. No host is within 1% of this
# rate, so the guest does not refine it later either.
TSC_KHZ=3050000

# board_run ROLE NUMBER OTHER-ROLE
board_run()
{
	local wire="local.type=unix,local.path=$SOCKETS/$1,remote.type=unix,remote.path=$SOCKETS/$3"
	local pause_us=3000

	[ -z "$WEFT_MANY" ] || pause_us=100000
	"$VM/run" --add "$WEFT_BUILD/bin/weft" --add "$WEFT_BUILD/bin/weftd" --add "$WEFT_BUILD/tests/vm/talker" \
		--cpus 1 --memory 256M --append "role=$1 pause=$pause_us tsc_early_khz=$TSC_KHZ" \
		--qemu "-netdev dgram,id=wire,$wire -device virtio-net-pci,netdev=wire,romfile=,mac=52:54:00:00:00:0$2" \
		--qemu "-object memory-backend-file,id=both,size=1M,share=on,mem-path=$SOCKETS/memory" \
		--qemu "-device ivshmem-plain,memdev=both" \
		x86-6.1 "$VM/two-boards.sh" "$BATS_FILE_TMPDIR/$1" >"$BATS_FILE_TMPDIR/$1.log" 2>&1 3>&-
}

# boards TRANSPORT [PART]: makes "trace" of both guests' recordings, or of that part of each.
boards()
{
	local role server

	need python3 jq
	if [ ! -e "$BATS_FILE_TMPDIR/client.log" ]; then
		"$VM/kernel" x86-6.1 virtio_net >/dev/null
		# The path of a socket must be short.
		SOCKETS=$(mktemp -d /tmp/weft-XXXXXX)
		truncate -s 1M "$SOCKETS/memory"
		board_run server 2 client &
		server=$!
		board_run client 1 server || :
		wait $server || :
		rm -r "$SOCKETS"
	fi
	mkdir trace
	for role in client server; do
		tail -n 30 "$BATS_FILE_TMPDIR/$role.log"
		grep -qx "PASS x86-6.1" "$BATS_FILE_TMPDIR/$role.log"
		cp -r "$BATS_FILE_TMPDIR/$role/$1/${2-}" trace/$role
	done
}

# is_true TRANSPORT [FLAG]...
is_true()
{
	report "${@:2}"
	holds '.clocks | map(.status) == ["reference", "aligned"] and .[1].offset_ns > 3e9 and
		.[1].sent >= 150 and .[1].received >= 150'
	weft view --json "${@:2}" trace | "$VM/two-boards.py" "$BATS_FILE_TMPDIR"/{client,server}/"$1.truth"
}

@test "two guests are aligned by their TCP segments, and the truth is within the bound" {
	boards tcp
	is_true tcp
}

@test "two guests are aligned by their UDP datagrams" {
	boards udp
	is_true udp
}

@test "two guests are aligned by spans with keys, which then have ranges" {
	boards tcp ust
	is_true tcp "${SPANS[@]}"
	holds '[.spans[] | [.finished, (.ranges.median_ns | length)]] == [[200, 2], [200, 2]]'
}
