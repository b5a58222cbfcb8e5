# SPDX-License-Identifier: MIT
# shellcheck shell=bash
#
# What the tests of compression share. Their judges are zstd and babeltrace2.

load "$(dirname "${BASH_SOURCE[0]}")/disk"

# compressed_session [CHANNEL-FLAG]...: as session, but programs wait for room.
compressed_session()
{
	weft create s --compress -o trace
	weft enable-channel -u --blocking-timeout=inf "$@" c
	weft enable-event -u -c c 'sal_*'
	weft start
}

# segments [FOLDER]
segments()
{
	find "${1:-trace}" -name '*.plain[0-9]*' ! -name '*.idx'
}

has_segments()
{
	[ -n "$(segments "$@")" ]
}

# is_compressed [FOLDER]: each stream is a .zst file with an index that fits it, and nothing else is there.
is_compressed()
{
	python3 "$TOP/tests/system/lib/check-frames.py" "${1:-trace}"
}

# decompress [FOLDER]: leaves a plain copy in "plain".
decompress()
{
	rm -rf plain
	cp -r "${1:-trace}" plain
	find plain -name '[!.]*.zst' -exec zstd -qd --rm {} +
}

# unpacks_to RANGES [FOLDER]: babeltrace2 reads these steps with no complaint, and believes the indexes.
unpacks_to()
{
	is_compressed "${@:2}"
	decompress "${@:2}"
	numbers_are "$1" plain
	cat warnings
	[ ! -s warnings ]
	babeltrace2 --log-level=I plain -c sink.utils.dummy 2>log
	! grep -E 'Indexing stream file|Invalid LTTng trace index' log
}

# hold CALL GLOB: a watched daemon waits in such a call, until "release".
hold()
{
	: >disk/log
	echo "$1 $2" >disk/hold.next
	mv disk/hold.next disk/hold
}

is_held()
{
	grep -q '^held ' disk/log
}

release()
{
	rm -f disk/hold
}
