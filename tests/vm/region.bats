#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# The module's persistent region, by itself. The cases are in region.c and write-back.c.

load guest

PANIC='echo c >/proc/sysrq-trigger'
PANICKED='cause 1, by "sh": "sysrq triggered crash"'
SHUT_DOWN='cause 2, by "": ""'

# Nodes that the module must not take, well away from all that QEMU loads.
NODES=(--tree '-tx /reserved-memory/lent reg 0 60000000 0 400000'
	--tree '/reserved-memory/lent reusable'
	--tree '-ts /reserved-memory/lent compatible shared-dma-pool'
	--tree '-tx /reserved-memory/others reg 0 61000000 0 100000'
	--tree '-ts /reserved-memory/others compatible some,driver'
	--tree '-tx /reserved-memory/moving size 0 100000'
	--tree '-tx /reserved-memory/plain reg 0 62000000 0 100000')

# guest FLAVOUR ENDING [OPTION]...: runs region.sh, and checks all that is the same for each guest.
guest()
{
	local programs=${WEFT_BUILD:-$TOP/build}/tests/vm device=0xfec00000 nr_cases

	cd "$BATS_TEST_TMPDIR" || return
	[[ $1 == x86* ]] || device=0x9000000
	test_modules_build "$1" "$PWD/shadow" shadow
	mkdir -p overlay
	cp shadow/shadow.ko overlay/
	{ echo "ENDING='$2' DEVICE=$device NAMES='${NAMES-}' BRIEF=${BRIEF-}" && cat "$VM/region.sh"; } >script
	truncate -s 4M image
	# Before Linux 5.13, shadow.ko cannot follow a huge mapping.
	"$VM/run" --add "$programs/region" --add "$programs/write-back" --overlay overlay --no-insmod \
		--append 'nokaslr nohugeiomap' --region image --ends-at 'the last line' "${@:3}" "$1" script out
	cat out/console.log

	"$programs/write-back" --show image "${HALF:-shadow}" >ending
	cat ending
	grep -q '^whole range: ok' out/console.log
	grep -q '^ok every_committed_line' out/console.log
	[ "$(grep -c '^not ok' out/console.log)" -eq 0 ]
	[ -z "${BRIEF-}" ] || return 0

	nr_cases=$(cat "$VM"/{region,write-back}.c | grep -c '^		CASE(')
	[ "$(grep -c '^ok ' out/console.log)" -eq "$nr_cases" ]
	refused small 'Give it from 1 MiB'
	refused misaligned 'is misaligned'
	refused garbled 'not SIZE@ADDRESS'
	refused unknown 'Check the name'
	refused kernel 'overlaps "Kernel code"'
	refused wrapping 'as usable RAM'
	refused device 'as usable RAM'
	refused unreserved 'it is not reserved'
}

refused()
{
	grep "^$1 refused: " out/console.log | grep -F "$2"
}

# ended LINE: both copies of the ending say that, and the console's tail is there.
ended()
{
	[ "$(grep -cxF "$1" ending)" -eq 2 ]
	grep -q 'the last line' ending
}

arm_guest()
{
	NAMES='lent others moving plain' guest "$@" "${NODES[@]}"
	refused lent 'is reusable'
	refused others 'belongs to another driver'
	refused moving 'may lie elsewhere'
	grep -q '^plain taken, and ok' out/console.log
}

@test "6.1: a region from memmap= works in 128 MiB, and a panic is written back" {
	local memory=128M

	# A kernel with KASAN takes most of that for itself.
	[[ ${WEFT_GUEST_KERNEL-} != *-debug ]] || memory=512M
	guest x86-6.1 "$PANIC" --memory $memory
	refused claimed 'another driver has claimed'
	ended "$PANICKED"
}

@test "arm64: a region with no-map works, and a reboot is written back" {
	BRIEF=yes arm_guest arm64 'reboot -f'
	ended "$SHUT_DOWN"
}

@test "armhf: a region in high memory works, and an emergency restart is written back with no ending" {
	only_in_long_runs
	arm_guest armhf 'echo b >/proc/sysrq-trigger' --region-mapped
	[ ! -s ending ]
}

@test "arm64: a region that the kernel maps works in 128 MiB" {
	only_in_long_runs
	guest arm64 "$PANIC" --region-mapped --memory 128M
	ended "$PANICKED"
}

@test "armhf: a region with no-map works in 128 MiB" {
	only_in_long_runs
	guest armhf "$PANIC" --memory 128M
	refused claimed 'another driver has claimed'
	ended "$PANICKED"
}

@test "6.12: reserve_mem= gives a region, and a panic is written back before kdump" {
	only_in_long_runs
	eval "$("$VM/kernel" "${WEFT_GUEST_KERNEL:-x86-6.12}")"
	mkdir "$BATS_TEST_TMPDIR/overlay"
	cp "$GUEST_FILES/vmlinuz" "$BATS_TEST_TMPDIR/overlay/"
	# The shadow's kprobe does not fire inside the one that sees kdump begin.
	HALF=memory NAMES=box guest x86-6.12 "write-back --kdump /vmlinuz; $PANIC" \
		--append 'reserve_mem=2M:4096:box crashkernel=192M'
	grep -q '^box taken, and ok' out/console.log
	sed -n '/Kernel panic/,$p' out/console.log | grep -q 'Unable to mount root'
	ended "$PANICKED"
}

@test "the region works on PREEMPT_RT, and on the oldest and the newest kernel" {
	only_in_long_runs
	for flavour in x86-6.1-rt x86-5.10 x86-newest; do
		rm -rf "${BATS_TEST_TMPDIR:?}"/*
		guest $flavour "$PANIC"
		ended "$PANICKED"
	done
}
