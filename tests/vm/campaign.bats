#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# The fault campaign with the module's arenas, and with kernel events. "make campaign" runs 100 rounds.

load guest

@test "6.1: after any faults, what the programs counted is recorded, counted as lost, or in a gap" {
	rounds=${WEFT_GUEST_ROUNDS:-3} plugins=$(pkg-config --variable=libdir babeltrace2)/babeltrace2/plugins
	cat >script <<-EOF
		mkdir -p $plugins /tmp/work
		mv /lib/babeltrace-plugin-* $plugins
		mv /lib/tripwire.so /bin
		cd /tmp/work
		/bin/campaign ${WEFT_SEED:-1} $rounds >/out/tally ||
			{ cp -r failed /out; false; }
		# Only the last round's module is left, and nothing is planted.
		[ -z "\$(cat /sys/kernel/tracing/[ku]probe_events; ls /sys/kernel/tracing/instances | grep -vx weft.ko)" ]
	EOF
	added=()
	for file in "$WEFT_BUILD"/bin/weft{,d} "$PROGRAMS"/campaign.d/{campaign,writer,tripwire.so} \
		"$(command -v babeltrace2)" "$plugins"/babeltrace-plugin-{ctf,text,utils}.so; do
		added+=(--add "$file")
	done
	"$VM/run" "${added[@]}" --memory 2G --timeout $((120 + 60 * rounds)) x86-6.1 script out ||
		{ tail -n 80 out/console.log && false; }
	sed 's/^/# /' out/tally >&3
	grep -x " *$rounds rounds" out/tally
}
