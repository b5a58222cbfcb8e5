# SPDX-License-Identifier: MIT
# shellcheck shell=dash
#
# Starts the manual's black box and a service that hangs, for endings.bats. The next boot, which
# finds the recording, explains it.

if weft list | grep -q 'weft recover'; then
	weft recover -o crash >opening
	exit
fi
sh -e /black-box.sh
if grep -q scenario=deadlock /proc/cmdline; then
	modprobe softdog soft_panic=1
	set -- deadlock
else
	set -- spin
fi
# As the manual has it for a service.
LD_PRELOAD=/lib/liblttng-ust-pthread-wrapper.so stuck "$1"
