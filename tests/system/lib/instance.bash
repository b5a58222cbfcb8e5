# SPDX-License-Identifier: MIT
# shellcheck shell=bash
#
# Gives each test an instance and a home of its own, which other users can enter too.

load "$(dirname "${BASH_SOURCE[0]}")/common"

# Or a test that boots a guest would fetch its kernel and libraries again, into the home below.
export WEFT_KERNEL_CACHE=${WEFT_KERNEL_CACHE:-$HOME/.cache/weft/kernels}
export WEFT_SYSROOT_CACHE=${WEFT_SYSROOT_CACHE:-$HOME/.cache/weft/sysroots}

setup()
{
	WEFT_RUNDIR=$(mktemp -d -p /dev/shm weft-test-XXXXXX)
	work=$(mktemp -d -p /tmp)
	chmod 1777 "$WEFT_RUNDIR" "$work"
	cd "$work" || return
	export WEFT_RUNDIR HOME=$work LTTNG_HOME=$work
	export PUPPET=$PROGRAMS/puppet
	file_skip_apply
}

teardown()
{
	local file pid

	for file in "$WEFT_RUNDIR"/*.pid; do
		pid=$(cat "$file" 2>/dev/null) || continue
		kill -CONT "$pid" 2>/dev/null && kill "$pid" && eventually is_gone "$pid"
	done
	cd / && rm -rf "$WEFT_RUNDIR" "$work"
}

# The first thread is a zombie while the others still hold the files.
is_gone()
{
	! ps -L -o stat= -p "$1" | grep -q '^[^Z]'
}

own_daemon()
{
	cat "$WEFT_RUNDIR/weft-1-$EUID.pid"
}

# Other users may be unable to reach the build folder, so they get a copy.
need_other_users()
{
	((EUID == 0)) || skip "it takes root"
	mkdir copy
	(cd "$WEFT_BUILD" && cp --parents bin/weft{,d} lib/libweft.so.1 tests/system/programs/puppet "$work/copy")
	chmod -R a+rX copy
	PATH=$work/copy/bin:$PATH PUPPET=$work/copy/tests/system/programs/puppet
}

# as UID[,GROUP] COMMAND...
as()
{
	setpriv --reuid="${1%,*}" --regid="${1%,*}" --groups="${1#*,}" "${@:2}"
}

# session [CHANNEL-FLAG]...: starts the session "s", which records the puppet into "trace".
session()
{
	weft create s -o trace
	weft enable-channel -u "$@" c
	weft enable-event -u -c c 'sal_*'
	weft start
}

# ranges <TEXT: the puppet's steps that babeltrace2 has printed, as in "0-9 20-29".
ranges()
{
	awk '
		/ sal_puppet:step: / {
			n = $(NF - 1)
			if (count++ && n == last + 1) {
				last = n
				next
			}
			if (count > 1)
				printf "%d-%d ", first, last
			first = last = n
		}
		END { if (count) printf "%d-%d\n", first, last }'
}

# numbers [FOLDER]: the same of a trace.
numbers()
{
	local -

	set -o pipefail
	trace_text "${1:-trace}" 2>warnings | ranges
}

# numbers_are RANGES [FOLDER]
numbers_are()
{
	local found

	found=$(numbers "${@:2}")
	echo "the trace holds: $found"
	[ "$found" = "$1" ]
}

# request JSON: sends a line to the daemon, and prints its reply.
request()
{
	socat -t 60 - "UNIX-CONNECT:$WEFT_RUNDIR/weft-1-${2:-$EUID}.socket" <<<"$1"
}

# channel_has JQ-EXPRESSION: a value from the status of the first channel of "s".
channel_has()
{
	request '{"verb": "status", "session": "s"}' | jq ".status.channels[0] | $1"
}
