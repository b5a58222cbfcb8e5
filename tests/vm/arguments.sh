# SPDX-License-Identifier: MIT
# shellcheck shell=dash
#
# Runs in a guest that has not loaded the module, and makes the traces that arguments.bats judges.

OPEN='do_sys_openat2(i32 folder, string path)'
FUTEX='do_futex(ptr _, u32 op, hex8 count, ptr _, ptr second, u32 _, hex32 bits)'

recorded()
{
	weft record -o trace --function "$OPEN" --function "$FUTEX" -- marked kernel /no/such/recorded
}

# The session is loaded from a file, and then outlives its daemon.
kept()
{
	weft create s -o trace
	weft enable-event -k open --function="$OPEN" --filter='path == "/no/such/*"'
	weft enable-event -k wrong --function='do_futex(f64 real)' 2>refusals || :
	weft enable-event -k wrong --function='do_futex(ptr ip)' 2>>refusals || :
	weft enable-event -k wrong --function='do_futex(ptr)' 2>>refusals || :
	weft save -o saved
	weft destroy
	rm -rf trace
	weft load -i saved s
	weft start
	marked kernel /no/such/loaded
	weft stop
	daemon_end -KILL
	weft start
	marked kernel /no/such/resumed
	weft destroy
	cat /sys/kernel/tracing/dynamic_events >left
}

operands()
{
	weft record -o trace \
		--userspace-probe 'sdt:marked:app:values(i64 small, i32 tiny, i32 middle, i64 large, string text)' \
		--userspace-probe 'sdt:marked:app:spelled(i32 high, i32 low, i32 middle, string text)' \
		-- marked values
	weft record -o jobs --userspace-probe 'sdt:marked:app:job__start(string what)' -- marked jobs one jump
	[ -e /bin/marked-thumb ] || return 0
	weft record -o thumb --userspace-probe 'sdt:marked-thumb:app:hit(i32 n)' -- true 2>refusals || :
	weft record -o thumb --userspace-probe sdt:marked-thumb:app:hit -- true 2>>refusals || :
}

semaphores()
{
	weft record -o trace --userspace-probe 'sdt:marked-lld:app:hit(i32 n)' \
		--userspace-probe sdt:marked-lld:app:other -- marked-lld hits
}

export HOME=/out
for name in recorded kept operands semaphores; do
	part "tracefs/$name" $name
done
daemon_end
insmod /weft.ko
for name in recorded kept semaphores; do
	part "module/$name" $name
done
daemon_end
rmmod weft
