// SPDX-License-Identifier: MIT
#include "tools/decode/babeltrace-traces.h"

#include <byteswap.h>
#include <fcntl.h>

#include "tools/cli/text.h"

#define METADATA_MAGIC 0x75d11d57U
/* The metadata of CTF 2 is a sequence of JSON texts, and this byte starts each of them. */
#define RECORD_SEPARATOR 0x1e

/* How a packet of metadata starts, in CTF 1.8. */
struct metadata_packet {
	uint32_t magic;
	uint8_t uuid[16];
	uint32_t checksum;
	uint32_t content_bits;
	uint32_t size_bits;
};

/* LTTng writes its metadata in packets, and libbabeltrace2 2.0 spins for ever on a partial one. */
static bool metadata_is_cut(int fd)
{
	off_t size_bytes = lseek(fd, 0, SEEK_END);
	struct metadata_packet packet;

	for (off_t at = 0; pread(fd, &packet, sizeof(packet), at) == sizeof(packet);
	     at += packet.size_bits / CHAR_BIT) {
		if (packet.magic == bswap_32(METADATA_MAGIC)) {
			packet.content_bits = bswap_32(packet.content_bits);
			packet.size_bits = bswap_32(packet.size_bits);
		} else if (packet.magic != METADATA_MAGIC) {
			return at != 0;
		}
		if (packet.content_bits / CHAR_BIT < sizeof(packet) ||
		    packet.content_bits > packet.size_bits ||
		    (off_t)(packet.content_bits / CHAR_BIT) > size_bytes - at)
			return true;
	}
	return false;
}

static bool metadata_is_ctf2(int fd)
{
	char first;

	return pread(fd, &first, 1, 0) == 1 && first == RECORD_SEPARATOR;
}

/* Takes over @params. Returns NULL if the plugin has no answer. */
static const bt_value *traces_query(const bt_component_class_source *ctf, const char *object,
				    const bt_value *params)
{
	bt_query_executor *query = must(bt_query_executor_create(
		bt_component_class_source_as_component_class_const(ctf), object, params));
	const bt_value *result = NULL;

	bt_query_executor_set_logging_level(query, BT_LOGGING_LEVEL_NONE);
	if (bt_query_executor_query(query, &result))
		bt_current_thread_clear_error();
	bt_query_executor_put_ref(query);
	bt_value_put_ref(params);
	return result;
}

/* What the CTF plugin makes of the folder's metadata, or NULL if it cannot parse that. */
static const bt_value *support_query(const bt_component_class_source *ctf, const char *folder)
{
	bt_value *params = must(bt_value_map_create());

	if (bt_value_map_insert_string_entry(params, "type", "directory") ||
	    bt_value_map_insert_string_entry(params, "input", folder))
		must(NULL);
	return traces_query(ctf, "babeltrace.support-info", params);
}

/* Folders with one UUID are chunks of one trace. Read together, their overlap is dropped. */
static void chunk_add(bt_value *traces, bt_value *by_uuid, const char *folder, const char *uuid)
{
	bt_value *chunks = uuid ? bt_value_map_borrow_entry_value(by_uuid, uuid) : NULL;

	if (!chunks && (bt_value_array_append_empty_array_element(traces, &chunks) ||
			(uuid && bt_value_map_insert_entry(by_uuid, uuid, chunks))))
		must(NULL);
	if (bt_value_array_append_string_element(chunks, folder))
		must(NULL);
}

static int trace_add(const bt_component_class_source *ctf, bt_value *traces, bt_value *by_uuid,
		     const char *folder, struct error *error)
{
	AUTO_FREE char *path = format_text("%s/metadata", folder);
	AUTO_FREE char *shown = text_escape(folder);
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
	const bt_value *support, *uuid = NULL;

	/* CTF 2 came with version 1 of the library's message protocol. */
	if (!bt_get_maximal_mip_version() && metadata_is_ctf2(fd))
		return fail(
			error,
			"the trace in \"%s\" is CTF 2, which needs libbabeltrace2 2.1, and this is %u.%u.\n"
			"      Read it where that is installed, or record with \"lttng create --trace-format=ctf-1.8\".",
			shown, bt_version_get_major(), bt_version_get_minor());
	support = metadata_is_cut(fd) ? NULL : support_query(ctf, folder);
	if (!support)
		return fail(error,
			    "\"%s/metadata\" is cut short, damaged, or not CTF metadata.\n"
			    "      If this is a copy of a trace, copy it again.",
			    shown);
	if (bt_value_is_map(support))
		uuid = bt_value_map_borrow_entry_value_const(support, "group");
	chunk_add(traces, by_uuid, folder, uuid ? bt_value_string_get(uuid) : NULL);
	bt_value_put_ref(support);
	return 0;
}

bt_value *traces_group(const bt_component_class_source *ctf, const GPtrArray *folders,
		       struct error *error)
{
	bt_value *traces = must(bt_value_array_create()), *by_uuid = must(bt_value_map_create());

	for (guint i = 0; traces && i < folders->len; i++) {
		if (trace_add(ctf, traces, by_uuid, folders->pdata[i], error))
			BT_VALUE_PUT_REF_AND_RESET(traces);
	}
	bt_value_put_ref(by_uuid);
	return traces;
}

static const bt_value *entry_of(const bt_value *map, const char *key)
{
	return map && bt_value_is_map(map) ? bt_value_map_borrow_entry_value_const(map, key) : NULL;
}

static int64_t chunks_end_ns(const bt_component_class_source *ctf, bt_value *chunks)
{
	bt_value *params = must(bt_value_map_create());
	const bt_value *infos, *streams = NULL;
	int64_t end_ns = INT64_MIN;

	if (bt_value_map_insert_entry(params, "inputs", chunks))
		must(NULL);
	infos = traces_query(ctf, "babeltrace.trace-infos", params);
	if (infos && !bt_value_array_is_empty(infos))
		streams = entry_of(bt_value_array_borrow_element_by_index_const(infos, 0),
				   "stream-infos");
	for (uint64_t i = 0; streams && i < bt_value_array_get_length(streams); i++) {
		const bt_value *stream = bt_value_array_borrow_element_by_index_const(streams, i);
		const bt_value *end = entry_of(entry_of(stream, "range-ns"), "end");

		if (end && bt_value_integer_signed_get(end) > end_ns)
			end_ns = bt_value_integer_signed_get(end);
	}
	bt_value_put_ref(infos);
	return end_ns;
}

int64_t traces_end_ns(const bt_component_class_source *ctf, bt_value *traces)
{
	int64_t end_ns = INT64_MIN;

	for (uint64_t i = 0; i < bt_value_array_get_length(traces); i++) {
		int64_t ns = chunks_end_ns(ctf, bt_value_array_borrow_element_by_index(traces, i));

		end_ns = MAX(end_ns, ns);
	}
	return end_ns;
}
