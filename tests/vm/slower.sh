# SPDX-License-Identifier: MIT
# shellcheck shell=dash disable=SC2016
#
# Makes the traces that slower.bats judges, through the module.

waits()
{
	weft record -o trace --slower-than 1s --kernel --stacks -- \
		requests hold fast=1000 idle=2000 fast=10 held=1500 >out 2>summary
}

# Only the module gives a packet's headers, whose size varies. The open span has everything kept.
headers()
{
	weft record -o trace --slower-than 1ms -k 'net_*' -- sh -c \
		'requests outer touch=ready await=go & until [ -e ready ]; do usleep 10000; done
		ping -c 1 127.0.0.1; ping6 -c 1 ::1; nc 127.0.0.1 9; touch go; wait' >out 2>summary
}

ip link set lo up
export HOME=/out

part waits waits
part headers headers
