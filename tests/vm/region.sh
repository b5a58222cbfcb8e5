# SPDX-License-Identifier: MIT
# shellcheck shell=dash
#
# For region.bats, which reads the console. weft.ko gets one half of the reserved memory, and
# shadow.ko the other. $ENDING is the command that ends the guest, and $BRIEF
# leaves out most of what is the same on each machine.

address=${WEFT_REGION#*@}
half=$((${WEFT_REGION%@*} / 2))

# try NAME VALUE: prints whether the module works with persistent=VALUE, or why it refuses.
try()
{
	dmesg -c >/dev/null
	if insmod /weft.ko early_kib=0 "persistent=$2" 2>/dev/null; then
		echo "$1 taken, and $(region an_earlier_mapping_comes_to_show_the_extent)"
		rmmod weft
	else
		echo "$1 refused: $(dmesg | grep -m1 'persistent region')"
	fi
}

# first_mib PATTERN: the first whole MiB of the last such range of /proc/iomem.
first_mib()
{
	local first

	first=$(grep "$1" /proc/iomem | tail -n 1 | sed 's/^ *//; s/-.*//')
	printf '1M@%#x' $(((0x$first + 0xfffff) & ~0xfffff))
}

# The device tree's node, or the harness's parameter, gives the whole range.
# shellcheck disable=SC2086
insmod /weft.ko $WEFT_INSMOD early_kib=0
region an_earlier_mapping_comes_to_show_the_extent | sed 's/^/whole range: /'
rmmod weft

insmod /shadow.ko address="$address" half_bytes=$half
dmesg -n 3
if [ -z "$BRIEF" ]; then
	try small "512K@$address"
	try misaligned "1M@$((address + 8))"
	try garbled 1M@
	try unknown no-such-name
	try kernel "$(first_mib 'Kernel code')"
	try wrapping 2M@0xfffffffffff00000
	try device "1M@$DEVICE"
	try unreserved "1M@$((address - 0x1000000))"
	try claimed "1M@$((address + half))"
fi
for name in $NAMES; do
	try "$name" "$name"
done
dmesg -n 5

export WEFT_INSMOD="persistent=$half@$address early_kib=0 write_back_ms=10"
# shellcheck disable=SC2086
insmod /weft.ko $WEFT_INSMOD
region || :
write-back ${BRIEF:+every_committed_line_is_written_back} || :

echo 0 >/sys/module/shadow/parameters/watch
rmmod weft
# shellcheck disable=SC2086
insmod /weft.ko $WEFT_INSMOD write_back_ms=60000
write-back --last-words
echo '<2>the last line' >/dev/kmsg
eval "$ENDING"
