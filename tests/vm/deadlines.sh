# SPDX-License-Identifier: MIT
# shellcheck shell=dash
#
# Records a control loop with planted overruns, for deadlines.bats to report on.

mkdir -p /lib/weft/lttng
ln -s /lib /lib/weft/lttng/lib
# Whatever process gets a huge page here holds the CPU for 2 ms, while the kernel clears it.
echo never >/sys/kernel/mm/transparent_hugepage/enabled
recording loop 'weft record -o trace --backend=module --kernel --locks -- looper'
recording why 'weft why -o trace --deadline loop:cycle=800us --locks -- looper'
recording pages 'weft record -o trace -- sh -c "grep -hE \"^(Name|THP_enabled):\" /proc/[0-9]*/status /proc/self/status"'
