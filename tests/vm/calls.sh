# SPDX-License-Identifier: MIT
# shellcheck shell=dash
#
# Records the program "called" for calls.bats.

# shellcheck source=tests/system/lib/called.sh
. /called.sh

record()
{
	weft record -o trace "$@" >out 2>summary
}

scenes()
{
	with_calls record -- called plain recursion tail method throw cleanup jump thread signal fibers \
		fork exec
}

arguments()
{
	with_arguments record -- "$called" arguments
}

# The C library of 32-bit ARM is Thumb code, so no probe sees a jump.
thumb()
{
	with_calls record -- "$called" plain recursion tail jump
}

# start FLAG...: attaches to the target, and records into $folder.
start()
{
	rm -f summary
	weft record -o "$folder" "$@" -p "$target" 2>summary 5>&- &
	recorder=$!
	until grep -qs '^weft: recording ' summary; do
		kill -0 $recorder
		sleep 0.1
	done
}

# has_waited COUNT
has_waited()
{
	until [ "$(grep -c ^waiting out)" -ge "$1" ]; do
		sleep 0.1
	done
}

# Of two recordings, the first is killed. Its janitor goes too, and a daemon sweeps meanwhile.
attached()
{
	mkfifo input
	: >out
	called early throw jump late <input >out &
	target=$!
	exec 5>input
	has_waited 1
	folder=killed
	with_calls start
	grep -c weft_probe_ /sys/kernel/tracing/uprobe_events
	kill -KILL "$(pidof weft-janitor)" "$recorder"
	wait "$recorder" || :
	folder=trace
	with_calls start
	echo >&5
	has_waited 2
	kill -TERM "$recorder"
	wait "$recorder"
	echo >&5
	wait "$target"
	cat /sys/kernel/tracing/uprobe_events >left
}

export CALLED_RESULT=i32 LD_LIBRARY_PATH=/lib/armhf-arm
mount -t tracefs tracefs /sys/kernel/tracing 2>/dev/null || :
if [ -e /bin/called ]; then
	called=called
	part scenes scenes
	part attached attached
else
	called=called.armhf-arm
	part thumb thumb
fi
part arguments arguments
