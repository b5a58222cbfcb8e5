# SPDX-License-Identifier: MIT
# shellcheck shell=dash
#
# One boot of kills.py, which sets ROUND and ENDING. It hands what it recovers of the last boot to
# the host, and records until it is stopped.

mkdir found
weft recover -o found >summary 2>&1 || echo "status $?" >>summary
for disk in /sys/block/vd*; do
	[ "$(cat "$disk/serial")" != found ] || tar cf - summary found | dd of="/dev/${disk##*/}" bs=64k conv=fsync
done
echo "now: recovered"
[ "$ENDING" != none ] || sleep 100

# On a busy host the daemon may be late for a new user's first program, which then counts losses.
su user -c steps || :
weft create box --snapshot --persistent -o /tmp/box
weft enable-channel -k k --subbuf-size 4k --num-subbuf 32
weft enable-channel -u u --subbuf-size 4k --num-subbuf 32
weft enable-event -k -c k sched_switch
weft enable-event -k -c k --syscall dup3
weft enable-event -u -c u 'box:*'
weft start
su user -c "steps $ROUND" &
until grep -qs '^Threads:.4' /proc/"$(pidof steps)"/status; do
	sleep 0.05
done
echo "now: stepping"
if [ "$ENDING" = panic ]; then
	sleep 0.5
	echo c >/proc/sysrq-trigger
fi
sleep 100
