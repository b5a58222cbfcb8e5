#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# The next boot recovers all that the rings held. kills.py judges, and "make check-kills" is the long run.

load guest

# recovers FLAVOUR
recovers()
{
	"$VM/kills.py" "$1" boots panic kill | tee verdicts
	grep -qE "^$1: panic 1: [1-9]" verdicts
	grep -qE "^$1: kill 2: [1-9]" verdicts
}

@test "6.1: after a panic and after a kill, the next boot recovers each kernel and user event" {
	recovers x86-6.1
}

@test "arm64: after a panic and after a kill, the next boot recovers each kernel and user event" {
	recovers arm64
}

@test "armhf: after a panic and after a kill, the next boot recovers each kernel and user event" {
	recovers armhf
}
