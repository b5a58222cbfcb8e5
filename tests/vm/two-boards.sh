# SPDX-License-Identifier: MIT
# shellcheck shell=dash
#
# One of the two guests of two-boards.bats. They have the same name.

role=$(sed 's/.*role=\([a-z]*\).*/\1/' /proc/cmdline)
pause=$(sed 's/.*pause=\([0-9]*\).*/\1/' /proc/cmdline)
card=$(dirname "$(grep -l 0x1110 /sys/bus/pci/devices/*/device)")
echo 1 >"$card/enable"
modprobe virtio_net
if [ "$role" = server ]; then
	ip address add 10.0.0.2/24 dev eth0
	date -s "@$(($(date +%s) + 600))"
else
	ip address add 10.0.0.1/24 dev eth0
fi
ip link set eth0 up
for transport in tcp udp; do
	weft record -o $transport --packets -- \
		talker "$role" $transport "$card/resource2" "$pause" >$transport.truth
done
