# SPDX-License-Identifier: MIT
# shellcheck shell=dash disable=SC2016
#
# Runs in a guest, and makes the recordings that record.bats judges.

record='weft record -o trace --backend=module'
no_rseq=GLIBC_TUNABLES=glibc.pthread.rseq=0

recording getppid "$record --syscall getppid -- order getppid 20000"
recording stress "$record -- stress run $MANY"

if grep -q hpet /sys/devices/system/clocksource/clocksource0/current_clocksource; then
	recording time-namespace "$record -- order time-namespace"
	exit
fi

recording user "su user -c 'weft record -o trace -- stress run $MANY'"
recording kernel "$record --kernel -- tour"
recording spare "$no_rseq $record -- stress run $MANY"

# The rest is judged on 6.1 or its stand-in only. A long run has it on each kernel, for the sake of the kernel's log.
[ "$LONG" ] || [ "$STAND_IN" ] || uname -r | grep -q '^6\.1\.' || exit 0
recording victims "$no_rseq $record -- victims kill-copying 100"
recording shm "weft record -o trace --backend=shm -- stress run 100000"
recording mixed "$record"' -- sh -ec "for n in 0 2 4; do order turn \$n; order.i386 turn \$((n + 1)); done"'
recording i386 "$record -- stress.i386 run 20000"
