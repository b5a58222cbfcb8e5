# SPDX-License-Identifier: MIT
# shellcheck shell=dash
#
# Records a control loop with planted overruns, for deadlines.bats to report on.

mkdir -p /lib/weft/lttng
ln -s /lib /lib/weft/lttng/lib
recording loop 'weft record -o trace --backend=module --kernel --locks -- looper'
