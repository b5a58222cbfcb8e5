#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# Compressed recordings, snapshots and chunks, when nothing goes wrong.

load ../lib/compress
load ../lib/relay

@test "a recording is frames of one packet each, which zstd -d makes into the program's events" {
	record --compress -- "$PROGRAMS/stress" run "$MANY"
	is_compressed >frames
	read -r nr_frames nr_with_ids <frames
	((nr_frames > 4 && nr_with_ids == nr_frames))
	size=$(find trace -type f -printf '%s\n' | awk '{ sum += $1 } END { printf "%.1f", sum / 1048576 }')
	grep -E "^weft: trace: +trace, $size MiB, compressed from [0-9.]+ MiB" summary
	decompress
	rm -r trace && mv plain trace
	all_arrived
}

@test "a trace of spans takes less than a fifth of its plain size" {
	record --compress -- "$WEFT_BUILD/bench/report-load" spans 400000
	decompress
	((5 * $(du -sb trace | cut -f 1) < $(du -sb plain | cut -f 1)))
}

@test "an event that is larger than a packet, and bytes that do not compress, come back exact" {
	weft create s --compress -o trace
	weft enable-channel -u --subbuf-size 4M c
	weft enable-event -u -c c 'sql:*'
	weft start
	head -c 270000 /dev/urandom | base64 -w 120000 >noise
	mapfile -t lines <noise
	"$PUPPET" cpu 0 large 1500000 other "${lines[0]}" other "${lines[1]}" other "${lines[2]}"
	weft destroy
	is_compressed
	decompress
	trace_text plain | cut -d '"' -f 2 >texts
	{ head -c 1500000 /dev/zero | tr '\0' x && echo && cat noise; } | cmp - texts
}

@test "while the compressor is stuck, the drain takes a burst whole, and the daemon's memory stays small" {
	watched weftd --daemonize 3>&-
	compressed_session
	hold pwrite '*.zst'
	"$PUPPET" cpu 0 emit 6000000
	eventually is_held
	(($(session_has .compression.waiting_bytes) > 60000000))
	weft status | grep -E 'Compression: zstd, with [0-9.]+ MiB still to compress'
	[ -n "${WEFT_SANITIZED:-}" ] || (($(awk '/RssAnon/ { print $2 }' "/proc/$(own_daemon)/status") < 8192))
	grep -q '^held weftd-compress .*\.zst' disk/log
	run -1 grep '^pwrite weftd-drain .*\.zst' disk/log
	release
	weft stop 2>&1 | grep '6000000 recorded, 0 lost'
	weft status | grep -x '  Compression: zstd'
	weft status | grep 'MiB written before compression'
	is_compressed
	decompress
	babeltrace2 plain -c sink.utils.counter -p step=+0 | grep ' 6000000 Event messages'
}

@test "events that trickle in are compressed with no command" {
	compressed_session
	"$PUPPET" cpu 0 emit 10
	eventually compgen -G 'trace/ust/uid/*/*/c_[0-9]*.zst'
	eventually eval '! has_segments'
	unpacks_to 0-9
}

@test "each stop leaves only compressed files, synced, and a start goes on in the same ones" {
	watched weftd --daemonize 3>&-
	compressed_session
	"$PUPPET" cpu 0 emit 50000 touch 1 await go emit 50000 3>&- &
	eventually test -e 1
	weft stop
	is_synced trace
	unpacks_to 0-49999
	weft start
	touch go
	wait $!
	weft stop
	is_synced trace
	unpacks_to 0-99999
	[ "$(find trace -name '*.zst' | wc -l)" -eq 1 ]
}

@test "the trace reports the same losses as the status" {
	weft create s --compress -o trace
	weft enable-channel -u --subbuf-size 4k c
	weft enable-event -u -c c 'sal_*'
	weft start
	stop_process "$(own_daemon)"
	"$PUPPET" cpu 0 emit 20000
	kill -CONT "$(own_daemon)"
	weft destroy 2>summary
	is_compressed
	decompress
	numbers_are "0-$(($(counted recorded) - 1))" plain
	grep "Tracer discarded $((20000 - $(counted recorded))) events" warnings
}

@test "--tracefile-size counts the bytes before compression, and the oldest files go" {
	compressed_session --tracefile-size 64k --tracefile-count 3
	"$PUPPET" cpu 0 emit 100000
	weft destroy
	is_compressed
	[ "$(find trace -name '*.zst' | wc -l)" -eq 3 ]
	decompress
	[ -z "$(find plain -name 'c_*' -size +64k)" ]
	[ "$(cat plain/ust/uid/*/*/c_* | wc -c)" -gt 65536 ]
	[[ $(numbers plain) =~ ^8[0-9]{4}-99999$|^9[0-9]{4}-99999$ ]]
	[ ! -e trace/gaps ]
}

channel_meets()
{
	[ "$(channel_has "$1")" = true ]
}

@test "a file that is replaced while it is being compressed does not come back" {
	watched weftd --daemonize 3>&-
	compressed_session --tracefile-size 64k --tracefile-count 2
	hold pwrite '*.zst'
	"$PUPPET" cpu 0 emit 20000 await go emit 500000 3>&- &
	eventually is_held
	touch go
	wait $!
	eventually channel_meets '.recorded == 520000'
	(($(segments | wc -l) <= 2))
	release
	weft destroy
	is_compressed
	decompress
	[[ $(numbers plain) =~ ^51[0-9]{4}-519999$ ]]
	[ ! -e trace/gaps ]
}

@test "clear removes the compressed files and the segments, even one that is being compressed" {
	watched weftd --daemonize 3>&-
	compressed_session
	hold pwrite '*.zst'
	"$PUPPET" cpu 0 emit 1000000 touch 1 await go emit 10 3>&- &
	writer=$!
	eventually test -e 1
	eventually is_held
	weft clear 3>&- &
	eventually grep -q '^unlinkat .*\.zst' disk/log
	release
	wait $!
	[ -z "$(find trace -name 'c_*')" ]
	touch go
	wait $writer
	weft destroy
	unpacks_to 1000000-1000009
	[ ! -e trace/gaps ]
}

@test "a chunk gets its name only once it is compressed and synced, and recording goes on meanwhile" {
	watched weftd --daemonize 3>&-
	compressed_session
	hold pwrite '*.zst'
	"$PUPPET" cpu 0 emit 2000000 touch 1 await go emit 1000000 3>&- &
	writer=$!
	eventually test -e 1
	rotate >first 3>&- &
	eventually compgen -G 'trace/archives/.*.unsynced'
	touch go
	wait $writer
	[ -z "$(ls trace/archives)" ]
	release
	wait $!
	is_synced "$(<first)"
	unpacks_to 0-1999999 "$(<first)"
	unpacks_to 2000000-2999999 "$(rotate)"
}

@test "rotation's --size counts the bytes before compression, and --keep those on the disk" {
	compressed_session
	weft enable-rotation --size 1M --keep 2M
	for ((i = 1; i <= 4; i++)); do
		"$PUPPET" cpu 0 emit 90000
		eventually eval "((\$(session_has .rotation.archived) == $i))"
	done
	weft destroy
	is_compressed
	compgen -G 'trace/archives/*-0'
	decompress
	[ "$(numbers plain)" = '0-89999 0-89999 0-89999 0-89999' ]
}

@test "snapshot record --compress compresses that snapshot alone" {
	watched weftd --daemonize 3>&-
	flight_session
	"$PUPPET" other name emit 20000
	folder=$(snapshot --compress)
	jq -e '.compressed and .events >= 20001' snapshot.json
	is_synced "$folder"
	unpacks_to 0-19999 "$folder"
	holds 1 sql:other plain
	numbers_are 0-19999 "$(snapshot)"
	jq -e '.compressed == false' snapshot.json
	run -1 grep -x weftd-compress "/proc/$(own_daemon)"/task/*/comm
}

@test "a session that was created with --compress compresses every snapshot, a trigger's too" {
	weft create s --snapshot --compress -o snapshots
	weft enable-event -u 'sal_*'
	weft start
	weft add-trigger --condition event-rule-matches --type user --name 'sql:*' \
		--action snapshot-session s --name shot
	"$PUPPET" emit 1000 other now
	eventually compgen -G 'snapshots/shot-*'
	unpacks_to 0-999 snapshots/shot-*
	unpacks_to 0-999 "$(snapshot)"
}

@test "record --flight compresses its snapshot" {
	record --flight --compress -- "$PUPPET" emit 1000
	grep -E '^weft: trace: .*, compressed from ' summary
	unpacks_to 0-999
}

follower_prints()
{
	"$PUPPET" emit 1
	grep -q sal_puppet:step followed
}

@test "a follower of a session that compresses gets the events" {
	compressed_session
	weft view --follow >followed 3>&- &
	eventually follower_prints
	weft destroy
	wait $!
	is_compressed
}

@test "save and load keep the setting" {
	weft create s --compress -o trace
	weft enable-event -u 'sal_*'
	weft save -o .
	weft destroy
	weft load -i s.weft --override-url="file://$PWD/loaded"
	weft start
	"$PUPPET" emit 100
	weft destroy
	unpacks_to 0-99 loaded
}

@test "--compress is refused where there is no file to compress" {
	run -2 weft create s --compress --no-output
	[[ $output == *'nothing for --compress'* ]]
	relay_start
	run -2 weft create s --compress --set-url "$URL"
	[[ $output == *'a relay takes only plain packets'* ]]
	run -2 weft record --compress --set-url "$URL" -- touch ran
	[[ $output == *'a relay takes only plain packets'* && ! -e ran ]]
	weft create s --snapshot --no-output --compress
	run -2 weft snapshot add-output --compress snapshots
	[[ $output == *'give it to "weft create"'* ]]
	request '{"verb": "create", "session": "t", "compress": true}' | grep 'nothing to compress'
	request "$(jq -nc --arg url "$URL" '{verb: "create", session: "t", compress: true, $url}')" |
		grep 'only plain packets'
	[ "$(weft list --json | jq '.sessions | length')" -eq 1 ]
}

@test "root's daemon compresses with the owner's rights, and no capability" {
	need_other_users
	watched weftd --daemonize --group users 3>&-
	member="60001,$(getent group users | cut -d : -f 3)"
	as "$member" weft create s --compress -o trace
	as "$member" weft enable-event -u 'sal_*'
	as "$member" weft start
	as "$member" "$PUPPET" emit 1000
	eventually grep -q '^unlinkat weftd-compress .*\.plain0 ' disk/log
	as "$member" "$PUPPET" emit 1000
	as "$member" weft destroy
	grep -E ' [^ ]*(\.zst|\.plain[0-9]+|\.idx)' disk/log >calls
	run -1 grep -vE '^[a-z]+ [^ ]+ 60001 0 ' calls
	[ -z "$(find trace ! -uid 60001)" ]
	unpacks_to '0-999 0-999'
}
