#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# The arguments of kernel functions and of SDT probes, on each machine. arguments.sh records.

load guest
load ../system/lib/report

SOURCES=$TOP/tests/system/programs/sdt

# marked_build TARGET NAME [FLAG]...: sys/sdt.h is the same for all machines.
marked_build()
(
	include=$BATS_FILE_TMPDIR/include
	mkdir -p "$include/sys" "${2%/*}"
	cp /usr/include/"$(gcc -print-multiarch)"/sys/sdt{,-config}.h "$include/sys/"
	[ "$1" = x86-6.12 ] || eval "$("$VM/cross" "$1")"
	ln -sf "$(command -v ld.lld)" "$include/ld.lld"
	"${CROSS_COMPILE-}gcc" ${SYSROOT:+--sysroot="$SYSROOT"} -B "$include" -I "$include" -O2 "${@:3}" \
		-o "$2" "$SOURCES/marked.c"
)

# results FLAVOUR PART
results()
{
	local programs=$BATS_FILE_TMPDIR/programs-$1 flags=() options=() file

	if [ ! -e "$programs" ]; then
		[ "$1" != armhf ] || marked_build armhf "$programs/marked-thumb" -mthumb
		[ "$1" != armhf ] || flags=(-marm)
		marked_build "$1" "$programs/marked" "${flags[@]}"
		marked_build "$1" "$programs/marked-lld" "${flags[@]}" -fuse-ld=lld
	fi
	for file in "$programs"/* "$WEFT_BUILD"/bin/weft{,d}; do
		options+=(--add "$file")
	done
	guest_once "$1" "$1" arguments.sh --no-insmod --timeout 900 "${options[@]}"
	enter_part "$2"
	trace_text trace >text
}

functions_have_arguments()
{
	local source

	for source in tracefs module; do
		results "$1" $source/recorded
		grep -q ' do_sys_openat2_entry: .*parent_ip = 0x[0-9A-F]*, folder = -100, path = "/no/such/recorded" }' text
		grep -q ' do_futex_entry: .*, op = 10, count = 0x5, second = 0x0, bits = 0xBEEF }' text
		grep -q ' do_futex_return: .*, retval = 0 }' text

		results "$1" $source/kept
		[ "$(sed -n 's/.* open_entry: .* path = "\(.*\)" }/\1/p' text | xargs)" = '/no/such/loaded /no/such/resumed' ]
		run -1 grep open_return text
		grep -q 'cannot record "real": .*only integers' refusals
		grep -q 'cannot record "ip": .*field of that name' refusals
		grep -q 'arguments are written (KIND NAME' refusals
		[ ! -s left ]
	done
}

probes_have_arguments()
{
	local source

	results "$1" tracefs/operands
	grep -v ' weft_[a-z]*:' text | sed -E 's/^\[[0-9]+\] //; s/: \{ cpu_id.*\}, \{/: {/' |
		diff -u "$SOURCES/values.txt" -
	weft report --json jobs >report.json
	holds 'span("job") | [.count, .unwound + .unpaired, .open] == [1, 1, 0]'
	for source in tracefs module; do
		results "$1" $source/semaphores
		[ "$(grep -c ' hit: .* n = [123] }' text) $(grep -c ' other: ' text)" = '3 3' ]
	done
}

@test "6.12: a kernel function has its arguments, also in a session that is loaded and resumed" {
	functions_have_arguments x86-6.12
}

@test "6.12: SDT probes have their arguments, and fire in a program from lld" {
	probes_have_arguments x86-6.12
}

@test "arm64: a kernel function has its arguments, also in a session that is loaded and resumed" {
	functions_have_arguments arm64
}

@test "arm64: SDT probes have their arguments, and fire in a program from lld" {
	probes_have_arguments arm64
}

@test "armhf: a kernel function has its arguments, also in a session that is loaded and resumed" {
	functions_have_arguments armhf
}

@test "armhf: SDT probes have their arguments, and those in Thumb code are refused on both routes" {
	results armhf tracefs/operands
	[ "$(grep -c 'Thumb code, which the kernel cannot probe' refusals)" -eq 2 ]
	probes_have_arguments armhf
}
