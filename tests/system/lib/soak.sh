#!/bin/sh
# SPDX-License-Identifier: MIT
#
# Usage: soak.sh SECONDS BYTES-PER-SECOND CHUNK-SIZE CHUNK-TIME [SUBBUF-SIZE]
#
# Records "soak run" into ./trace, and rotates by size and by time. It needs only busybox, with weft,
# weftd and soak on PATH. The summary goes to ./summary, and the chunks to trace/archives/.
set -eu

weft create soak -o trace
weft enable-channel -u --buffers-pid --subbuf-size="${5:-4M}" --num-subbuf=8 c
weft enable-event -u -c c 'soak:*'
weft enable-rotation --size="$3"
weft enable-rotation --timer="$4"
weft start
# A command would put a new daemon in the place of one that had crashed.
pid_file=${WEFT_RUNDIR:-/dev/shm}/weft-1-$(id -u).pid
daemon=$(cat "$pid_file")
soak run "$1" "$2"
weft destroy soak >summary 2>&1
cat summary
[ "$(cat "$pid_file")" = "$daemon" ]
