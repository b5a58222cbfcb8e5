/* SPDX-License-Identifier: MIT */
/*
 * The metadata that describes the layouts of ctf.h. Weft's reader knows a trace that it can decode
 * by these texts, so they are part of version 1 of the format.
 */
#ifndef WEFTD_CTF_CTF_TEXT_H
#define WEFTD_CTF_CTF_TEXT_H

static const char ctf_plain_types[] =
	"/* CTF 1.8 */\n\n"
	"typealias integer { size = 8; align = 8; signed = false; } := uint8_t;\n"
	"typealias integer { size = 16; align = 8; signed = false; } := uint16_t;\n"
	"typealias integer { size = 32; align = 8; signed = false; } := uint32_t;\n"
	"typealias integer { size = 64; align = 8; signed = false; } := uint64_t;\n\n";

static const char ctf_packet_header[] = "\tpacket.header := struct {\n"
					"\t\tuint32_t magic;\n"
					"\t\tuint8_t uuid[16];\n"
					"\t\tuint32_t stream_id;\n"
					"\t\tuint64_t stream_instance_id;\n"
					"\t};\n";

static const char ctf_timed_types[] =
	"typealias integer { size = 32; align = 8; signed = false; map = clock.monotonic.value; }"
	" := time32_t;\n"
	"typealias integer { size = 64; align = 8; signed = false; map = clock.monotonic.value; }"
	" := time64_t;\n\n"
	"struct packet_context {\n"
	"\ttime64_t timestamp_begin;\n"
	"\ttime64_t timestamp_end;\n"
	"\tuint64_t content_size;\n"
	"\tuint64_t packet_size;\n"
	"\tuint64_t packet_seq_num;\n"
	"\tuint64_t events_discarded;\n"
	"\tuint32_t cpu_id;\n"
	"};\n\n"
	"struct event_header {\n"
	"\tenum : uint8_t { compact = 0 ... 253, wide = 254, extended = 255 } id;\n"
	"\tvariant <id> {\n"
	"\t\tstruct { time32_t timestamp; } compact;\n"
	"\t\tstruct { uint16_t id; time32_t timestamp; } wide;\n"
	"\t\tstruct { uint32_t id; time64_t timestamp; } extended;\n"
	"\t} v;\n"
	"};\n\n";

#endif
