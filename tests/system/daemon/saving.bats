#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# Saved sessions.

load ../lib/instance

SAVED=.weft/sessions/s.weft

elaborate_session()
{
	weft create s -o trace
	weft enable-channel -u c --overwrite --subbuf-size=8k --num-subbuf=8 --switch-timer=1s -C 1M -W 3
	weft enable-channel -u off --blocking-timeout=100 --buffers-pid --read-timer=500
	weft add-context -u -c c -t vtid -t ip
	weft enable-event -u -c c 'sal_*' -x sal_other --loglevel DEBUG_LINE -f 'n != 1 /* "é" */'
	weft enable-event -u -c off $'odd \xff',gone --loglevel-only INFO
	weft disable-event -u -c off gone
	weft disable-channel -u off
	weft track -u --vuid="$EUID,7"
}

# refused_at LINE CAUSE: loading "bad" fails there, and makes nothing.
refused_at()
{
	run -1 weft load -i bad
	[[ $output == *"bad:$1: "*"$2"* ]]
	[ "$(weft list --json | jq '.sessions | length')" -eq 0 ]
	[ ! -e trace ]
}

@test "a saved session loads as it was, in another daemon, and records" {
	local daemon

	elaborate_session
	weft status --json >before
	weft save
	daemon=$(own_daemon)
	kill "$daemon" && eventually is_gone "$daemon"
	weft load s
	weft status --json | diff before -
	weft save -o again
	cmp "$SAVED" again/s.weft
	weft start
	"$PUPPET" emit 4
	weft stop
	numbers_are "0-0 2-3"
}

@test "a session that was recording starts as it loads, under another name if asked" {
	session
	weft save s
	weft load s --override-name=t --override-url="file://$PWD/other"
	"$PUPPET" emit 2
	weft destroy -a
	numbers_are 0-1 other
}

@test "neither saving nor loading replaces anything without --force" {
	elaborate_session
	weft save
	run -1 weft save
	[[ $output == *--force* ]]
	weft enable-event -u -c c more
	run -1 weft load
	[[ $output == *--force* ]]
	[ "$(channel_has '.rules | length')" -eq 2 ]
	weft load --force
	[ "$(channel_has '.rules | length')" -eq 1 ]
	weft save --force
}

@test "a damaged file is refused with its line, and nothing is half applied" {
	elaborate_session
	weft save
	weft destroy
	rmdir trace
	sed '5s/"verb"/"verb/' "$SAVED" >bad && refused_at 5 "one JSON object"
	sed '5s/n != 1/n +/' "$SAVED" >bad && refused_at 5 "column 3"
	sed '4s/vtid/nothing/' "$SAVED" >bad && refused_at 4 'no context "nothing"'
	sed '6s/"blocks"/"blocs"/' "$SAVED" >bad && refused_at 6 'no member "blocs"'
	sed '5s/enable-event/destroy/' "$SAVED" >bad && refused_at 5 'cannot hold "destroy"'
	sed '1s/2/3/' "$SAVED" >bad && refused_at 1 "version 3"
	head -6 "$SAVED" >bad && refused_at 6 "cut short"
	: >bad && refused_at 1 empty
	echo '<?xml version="1.0"?>' >bad && refused_at 1 "XML"
	iconv -f latin1 -t utf16 "$SAVED" >bad && refused_at 1 UTF-16
}

@test "one damaged session keeps the others of its load out too" {
	weft create a --no-output
	weft create b --no-output
	weft enable-event -u name
	weft save
	weft destroy -a
	sed -i 's/"name"/""/' .weft/sessions/b.weft
	run -1 weft load
	[[ $output == *"b.weft:4: "*"Nothing was loaded"* ]]
	[ "$(weft list --json | jq '.sessions | length')" -eq 0 ]
	weft load a
}

@test "a file loads after an editor has added a mark, CRLF, blanks and comments" {
	elaborate_session
	weft status --json >before
	weft save
	weft destroy
	{ printf '\xef\xbb\xbf# mine\n\n' && sed 's/^/  /' "$SAVED"; } | sed 's/$/\r/' | head -c -2 >edited
	weft load -i edited
	weft status --json | diff before -
}
