#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""Looks into a plain stream of the puppet's steps, with no context, and changes it.

packets.py list FILE            prints each packet's offset and size, and its first and last step
packets.py poke FILE OFFSET HEX overwrites some bytes
packets.py drift FILE NS        moves all times, as a clock that was thinned since would
packets.py blank FILE           makes all steps look the same
packets.py shorten INDEX        makes an index into one of release 0.1.0
"""
import struct
import sys

HEADER_BYTES = 84
TIMES_OFFSET = 32
EVENT_BYTES = 13
ENTRY_BYTES = 72


def packets(data):
    offset = 0
    while offset < len(data):
        content_bits, packet_bits = struct.unpack_from("<QQ", data, offset + TIMES_OFFSET + 16)
        events = range(offset + HEADER_BYTES, offset + content_bits // 8, EVENT_BYTES)
        yield offset, packet_bits // 8, events
        offset += packet_bits // 8


def add(data, form, offset, amount):
    value = struct.unpack_from(form, data, offset)[0] + amount
    struct.pack_into(form, data, offset, value % 256 ** struct.calcsize(form))


def main(verb, path, *operands):
    with open(path, "rb") as file:
        data = bytearray(file.read())
    if verb == "list":
        for offset, size, events in packets(data):
            ends = (events[0], events[-1]) if events else ()
            print(offset, size, *(struct.unpack_from("<Q", data, at + 5)[0] for at in ends))
        return
    if verb == "poke":
        offset, poked = int(operands[0]), bytes.fromhex(operands[1])
        data[offset:offset + len(poked)] = poked
    elif verb == "shorten":
        size = struct.unpack_from(">I", data, 12)[0]
        entries = (data[at:at + ENTRY_BYTES] for at in range(16, len(data), size))
        data = data[:12] + struct.pack(">I", ENTRY_BYTES) + b"".join(entries)
    elif verb == "drift":
        for offset, _, events in packets(data):
            add(data, "<Q", offset + TIMES_OFFSET, int(operands[0]))
            add(data, "<Q", offset + TIMES_OFFSET + 8, int(operands[0]))
            for at in events:
                add(data, "<I", at + 1, int(operands[0]))
    else:
        for _, _, events in packets(data):
            for at in events:
                struct.pack_into("<Q", data, at + 5, 0)
    with open(path, "wb") as file:
        file.write(data)


main(*sys.argv[1:])
