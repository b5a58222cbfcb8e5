# SPDX-License-Identifier: MIT
# shellcheck shell=dash
#
# The guest's side of "capture".

record()
{
	weft create box --snapshot --persistent -o /tmp/box
	weft enable-channel -k k --subbuf-size 4k --num-subbuf 4
	weft enable-channel -u u --subbuf-size 4k --num-subbuf 4
	weft enable-event -k -c k sched_switch,signal_generate
	weft enable-event -k -c k --syscall dup3
	weft enable-event -u -c u 'box:*'
	weft start
	su user -c "steps $1" &
	until grep -qs '^Threads:.4' /proc/"$(pidof steps)"/status; do
		sleep 0.05
	done
}

# The host copies the region while the program stands still.
show()
{
	sleep 1
	kill -STOP "$(pidof steps)"
	sleep 0.5
	echo "now: $1 at ${WEFT_REGION#*@};"
	sleep 2
}

record 1
show earlier
kill -KILL "$(pidof steps)"
weft destroy
record 2
show moment
kill -CONT "$(pidof steps)"
sleep 0.3
echo "now: panic"
echo c >/proc/sysrq-trigger
