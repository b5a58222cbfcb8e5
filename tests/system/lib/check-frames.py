# SPDX-License-Identifier: MIT
"""Usage: check-frames.py FOLDER

Holds each trace in the folder to the layout of a compressed trace, in formats.md. Prints how many
frames it found, and for how many of those the index has event ids.
"""
import struct
import subprocess
import sys
from pathlib import Path

ENTRY = struct.Struct(">11Q32s")
HEADER = struct.Struct("<I16sIQ6Q")


def block_end(data, at):
    """Returns where the zstd block at that offset ends, and whether it is the frame's last."""
    word = int.from_bytes(data[at:at + 3], "little")
    return at + 3 + (1 if word >> 1 & 3 == 1 else word >> 3), word & 1


def frame_measure(data, start):
    """Returns the size of the frame at that offset, and that of its content. See RFC 8878."""
    assert data[start:start + 4] == b"\x28\xb5\x2f\xfd", "no ordinary frame"
    flags = data[start + 4]
    assert flags & 4, "no checksum"
    assert not flags & 3, "a dictionary"
    is_single = flags >> 5 & 1
    width = (is_single, 2, 4, 8)[flags >> 6]
    assert width, "no content size"
    at = start + 6 - is_single
    content = int.from_bytes(data[at:at + width], "little") + (256 if width == 2 else 0)
    at, is_last = at + width, False
    while not is_last:
        at, is_last = block_end(data, at)
    return at + 4 - start, content


def stream_check(path):
    data = path.read_bytes()
    plain = subprocess.run(["zstd", "-dc", path], check=True, stdout=subprocess.PIPE).stdout
    index = (path.parent / "index" / (path.stem + ".idx")).read_bytes()
    assert struct.unpack(">4I", index[:16]) == (0xc1f1dcc1, 1, 1, ENTRY.size)
    at = offset = 0
    entries = list(ENTRY.iter_unpack(index[16:]))
    for entry in entries:
        size, content = frame_measure(data, at)
        magic, _, stream, instance, begin, end, used, bits, sequence, lost = \
            HEADER.unpack_from(plain, offset)
        assert (magic, bits) == (0xc1fc1fc1, 8 * content), "not one packet in a frame"
        assert entry[:-1] == (offset, bits, used, begin, end, lost, stream, instance, sequence,
                              at, size), f"{path}: the entry for {at} is wrong"
        at, offset = at + size, offset + content
    assert entries and (at, offset) == (len(data), len(plain)), f"{path}: the index is short"
    return entries


def main():
    entries = []
    for metadata in Path(sys.argv[1]).rglob("metadata"):
        if metadata.parent.name == "gaps":
            continue
        streams = set(metadata.parent.glob("[!.]*")) - {metadata, metadata.parent / "index"}
        assert all(path.suffix == ".zst" for path in streams), streams
        assert len(list(metadata.parent.glob("index/*"))) == len(streams), "an index is left over"
        for path in streams:
            entries += stream_check(path)
    assert entries, "no packet"
    print(len(entries), sum(any(entry[-1]) for entry in entries))


main()
