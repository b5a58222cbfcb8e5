# SPDX-License-Identifier: MIT
"""Writes CTF traces, with the metadata that Weft's daemon writes."""

import struct
import uuid

PREAMBLE = """/* CTF 1.8 */

typealias integer { size = 8; align = 8; signed = false; } := uint8_t;
typealias integer { size = 16; align = 8; signed = false; } := uint16_t;
typealias integer { size = 32; align = 8; signed = false; } := uint32_t;
typealias integer { size = 64; align = 8; signed = false; } := uint64_t;

trace {
\tmajor = 1;
\tminor = 8;
\tbyte_order = le;
\tuuid = "%(uuid)s";
\tpacket.header := struct {
\t\tuint32_t magic;
\t\tuint8_t uuid[16];
\t\tuint32_t stream_id;
\t\tuint64_t stream_instance_id;
\t};
};

env {
%(environment)s};

clock {
\tname = "monotonic";
\tuuid = "%(boot)s";
\tdescription = "Monotonic Clock";
\tfreq = 1000000000;
\tabsolute = true;
\toffset = %(offset)d;
};

typealias integer { size = 32; align = 8; signed = false; map = clock.monotonic.value; } \
:= time32_t;
typealias integer { size = 64; align = 8; signed = false; map = clock.monotonic.value; } \
:= time64_t;

struct packet_context {
\ttime64_t timestamp_begin;
\ttime64_t timestamp_end;
\tuint64_t content_size;
\tuint64_t packet_size;
\tuint64_t packet_seq_num;
\tuint64_t events_discarded;
\tuint32_t cpu_id;
};

struct event_header {
\tenum : uint8_t { compact = 0 ... 253, wide = 254, extended = 255 } id;
\tvariant <id> {
\t\tstruct { time32_t timestamp; } compact;
\t\tstruct { uint16_t id; time32_t timestamp; } wide;
\t\tstruct { uint32_t id; time64_t timestamp; } extended;
\t} v;
};

"""

PACKET = struct.Struct("<I16sIQQQQQQQI")
MAGIC = 0xC1FC1FC1
INTEGER = "integer { size = %d; signed = %d; encoding = %s; base = %d; align = 8; }"
CODES = {"u8": "B", "u32": "I", "u64": "Q", "i32": "i", "i64": "q", "x64": "Q"}


def declare(kind, name):
    if kind == "text":
        return f"\t\tstring _{name};\n"
    if kind == "comm":
        return f"\t\t{INTEGER % (8, 0, 'UTF8', 10)} _{name}[16];\n"
    if kind.endswith("[]"):
        return f"\t\tuint32_t __{name}_length;\n" + declare(kind[:-2], f"{name}[__{name}_length]")
    base = 16 if kind[0] == "x" else 10
    return f"\t\t{INTEGER % (int(kind[1:]), kind[0] == 'i', 'none', base)} _{name};\n"


def encode(kind, value):
    if kind == "text":
        return value.encode() + b"\0"
    if kind == "comm":
        return value.encode().ljust(16, b"\0")
    if kind.endswith("[]"):
        return struct.pack(f"<I{len(value)}{CODES[kind[:-2]]}", len(value), *value)
    return struct.pack("<" + CODES[kind], value)


class Fields:
    """A structure, from a text such as "i32:tid comm:name x64[]:stacks"."""

    def __init__(self, text):
        self.members = [word.split(":") for word in text.split()]
        self.kinds = [kind for kind, _ in self.members]
        self.fixed = None
        if all(kind in CODES for kind in self.kinds):
            self.fixed = struct.Struct("<" + "".join(CODES[kind] for kind in self.kinds))

    def declare(self, key):
        members = "".join(declare(*member) for member in self.members)
        return f"\t{key} := struct {{\n{members}\t}};\n"

    def encode(self, values):
        if self.fixed:
            return self.fixed.pack(*values)
        return b"".join(encode(*pair) for pair in zip(self.kinds, values, strict=True))


class EventType:
    def __init__(self, name, fields=""):
        self.name = name
        self.fields = Fields(fields)


class Trace:
    """One folder with metadata and streams. Times are the world's; the host has the clock."""

    def __init__(self, folder, host, domain, contexts, identity):
        self.folder, self.host, self.domain = folder, host, domain
        self.contexts = Fields(contexts)
        self.uuid = uuid.UUID(int=identity)
        self.ids = {}
        self.nr_streams = 0

    def _event(self, event):
        number = self.ids.setdefault(event.type, len(self.ids))
        head = struct.pack("<BI", number, (event.ns + self.host.uptime_ns) & 0xFFFFFFFF)
        return head + self.contexts.encode(event.contexts) + event.type.fields.encode(event.values)

    def write_stream(self, name, cpu, packets):
        """Each packet is (begin_ns, end_ns, events, how many the stream has lost by its end)."""
        self.folder.mkdir(parents=True, exist_ok=True)
        with open(self.folder / name, "wb") as out:
            for number, (begin_ns, end_ns, events, lost) in enumerate(packets):
                body = b"".join(map(self._event, events))
                bits = 8 * (PACKET.size + len(body))
                out.write(PACKET.pack(MAGIC, self.uuid.bytes, 0, self.nr_streams,
                                      begin_ns + self.host.uptime_ns, end_ns + self.host.uptime_ns,
                                      bits, bits + 32, number, lost, cpu) + body + bytes(4))
        self.nr_streams += 1

    def _environment(self, weft):
        tracer = {"kernel": "lttng-modules", "ust": "lttng-ust", "gaps": "weft"}[self.domain]
        settings = {"domain": self.domain, "tracer_name": tracer}
        if self.domain != "gaps":
            settings.update(tracer_major=2, tracer_minor=13)
        if weft:
            settings.update(weft_version="0.1.0", weft_format=1)
        settings.update(hostname=self.host.name, trace_name="simulated",
                        trace_creation_datetime="20270101T000000+0000")
        if self.domain == "ust":
            settings.update(tracer_buffering_scheme="uid", tracer_buffering_id=0,
                            architecture_bit_width=64)
        return "".join(f'\t{key} = "{value}";\n' if isinstance(value, str) else
                       f"\t{key} = {value};\n" for key, value in settings.items())

    def write_metadata(self, weft):
        """Without Weft's marks, the trace passes for LTTng's."""
        if not self.nr_streams:
            return
        text = PREAMBLE % {"uuid": self.uuid, "environment": self._environment(weft),
                           "boot": self.host.boot_id, "offset": self.host.clock_offset_ns}
        text += ("stream {\n\tid = 0;\n\tevent.header := struct event_header;\n"
                 "\tpacket.context := struct packet_context;\n")
        if self.contexts.members:
            text += self.contexts.declare("event.context")
        text += "};\n\n"
        for kind, number in self.ids.items():
            text += (f'event {{\n\tname = "{kind.name}";\n\tid = {number};\n\tstream_id = 0;\n'
                     f'{kind.fields.declare("fields")}}};\n\n')
        (self.folder / "metadata").write_text(text)
