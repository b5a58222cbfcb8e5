#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# What a command has called written survives a power cut. power-cut.sh records. In the cases that are
# named "unsynced", fsync() does nothing, which shows that the disk drops what was not synced.

load guest
load ../system/lib/instance

# after_the_cut CASE: copies what its disk holds into the folder CASE.
after_the_cut()
{
	local name disk drives=()

	need mke2fs e2fsck debugfs
	for name in {snapshot,rotate,stop}{,-unsynced} restart; do
		disk=$BATS_FILE_TMPDIR/$name.disk
		[ -e "$disk" ] || mke2fs -q -t ext4 -b 4096 "$disk" 16M
		drives+=(--qemu "-drive file=$disk,format=raw,if=none,id=$name,cache=unsafe")
		drives+=(--qemu "-device virtio-blk-pci,drive=$name,serial=$name")
	done
	guest_once cut x86-6.1 power-cut.sh --resets --no-insmod --timeout 240 "${drives[@]}" \
		--add "$WEFT_BUILD/bin/weft" --add "$WEFT_BUILD/bin/weftd" --add "$PUPPET" \
		--add "$PROGRAMS/disk/disk.so"
	e2fsck -y -E journal_only "$BATS_FILE_TMPDIR/$1.disk"
	mkdir "$1"
	debugfs -R "rdump /new $1" "$BATS_FILE_TMPDIR/$1.disk"
	find "$1" -type f -printf '%s %p\n'
}

# survives CASE GLOB: the trace of that name has all of the program's events, but not without the sync.
survives()
{
	after_the_cut "$1"
	numbers_are 0-19999 "$(compgen -G "$1/new/$2")"
	[ ! -s warnings ]
	after_the_cut "$1-unsynced"
	[ -z "$(numbers "$1-unsynced")" ]
}

@test "6.1: a snapshot is whole after a power cut" {
	survives snapshot 'trace/snapshot-1-*'
}

@test "6.1: a chunk is whole after a power cut" {
	survives rotate 'trace/archives/*-0'
	weft recover rotate/new/trace
	numbers_are 0-19999 rotate/new/trace
}

@test "6.1: a stopped session's trace is whole after a power cut" {
	survives stop trace
}

@test "6.1: metadata that was replaced after a stop still describes the promised events" {
	after_the_cut restart
	grep -q sql:other restart/new/trace/ust/uid/*/*/metadata
	weft recover restart/new/trace
	numbers_are 0-19999 restart/new/trace
}
