// SPDX-License-Identifier: MIT
#include "tools/observe/names.h"

#include <string.h>
#include <sys/param.h>

#include "daemon/base/elf-info.h"
#include "tools/observe/keep.h"
#include "tools/observe/kernel-symbols.h"

#define MAX_FINGERPRINT_BYTES (256 * MIB)
#define MAX_BUILD_ID_BYTES 64

static struct {
	uint32_t binary_id, symbol_id;
	uint16_t nr_binaries;
} names;

void names_start(void)
{
	static const struct field binary[] = {
		UNSIGNED_FIELD("index", 2),
		STRING_FIELD("path"),
		FIELD("build_id", UNSIGNED, SEQUENCE, 1, WEFT_FIELD_HEX, 0),
		UNSIGNED_FIELD("memsz", 8),
		STRING_FIELD("debug_link"),
		HEX_FIELD("crc", 4),
		HEX_FIELD("loaded", 8),
		HEX_FIELD("names", 8),
	};
	static const struct field symbol[] = { HEX_FIELD("address", 8), UNSIGNED_FIELD("size", 4),
					       STRING_FIELD("name"), STRING_FIELD("module") };

	names.binary_id =
		writer_declare(LANE_NAMES, "weft_stack:binary", binary, ARRAY_SIZE(binary));
	names.symbol_id =
		writer_declare(LANE_NAMES, "weft_stack:kernel_symbol", symbol, ARRAY_SIZE(symbol));
}

/* A name comes just before the stack that needs it, in whatever order a reader takes streams. */
static void name_put(uint32_t id, const struct task *task, struct moment at, FILE *payload,
		     char *const *bytes, const size_t *size_bytes)
{
	at.ns--;
	if (!fclose(payload))
		writer_put(LANE_NAMES, id, at, &task->ids, *bytes, *size_bytes);
}

static void text_write(FILE *payload, const char *text, size_t length)
{
	fwrite(text, 1, length, payload);
	fputc('\0', payload);
}

/* The section has a file's name, padding, and a checksum in its last four bytes. */
static void debug_link_write(FILE *payload, const struct weft_binary *binary)
{
	uint32_t crc = 0;
	size_t room_bytes = MAX(binary->debug_link_bytes, sizeof(crc)) - sizeof(crc);

	if (room_bytes)
		memcpy(&crc, binary->debug_link + room_bytes, sizeof(crc));
	text_write(payload, room_bytes ? binary->debug_link : "",
		   room_bytes ? strnlen(binary->debug_link, room_bytes) : 0);
	fwrite(&crc, sizeof(crc), 1, payload);
}

uint16_t names_binary(struct image *image, const struct task *task, struct moment at)
{
	struct weft_binary binary = { 0 };
	AUTO_FREE char *bytes = NULL;
	uint32_t id_bytes;
	size_t size_bytes;
	FILE *payload;

	if (image->index || names.nr_binaries == UINT16_MAX)
		return image->index;
	image->index = ++names.nr_binaries;
	elf_describe(image->elf, &binary);
	if (binary.build_id_bytes > MAX_BUILD_ID_BYTES)
		binary.build_id_bytes = 0;
	if (!binary.build_id_bytes)
		binary.fingerprint =
			elf_fingerprint(image->elf, image->contents_fd, MAX_FINGERPRINT_BYTES);
	id_bytes = (uint32_t)binary.build_id_bytes;

	payload = must(open_memstream(&bytes, &size_bytes));
	fwrite(&image->index, sizeof(image->index), 1, payload);
	text_write(payload, image->path, strlen(image->path));
	fwrite(&id_bytes, sizeof(id_bytes), 1, payload);
	fwrite(id_bytes ? binary.build_id : "", 1, id_bytes, payload);
	fwrite(&binary.size_bytes, sizeof(binary.size_bytes), 1, payload);
	debug_link_write(payload, &binary);
	fwrite(&binary.fingerprint, sizeof(binary.fingerprint), 1, payload);
	name_put(names.binary_id, task, at, payload, &bytes, &size_bytes);
	keep_if_out_of_reach(image, &binary, task->pid);
	return image->index;
}

void names_kernel_address(uint64_t address, const struct task *task, struct moment at)
{
	struct kernel_symbol *symbol = kernel_symbol_at(address);
	AUTO_FREE char *bytes = NULL;
	size_t size_bytes;
	FILE *payload;

	if (!symbol || symbol->is_told)
		return;
	symbol->is_told = true;
	payload = must(open_memstream(&bytes, &size_bytes));
	fwrite(&symbol->address, sizeof(symbol->address), 1, payload);
	fwrite(&symbol->size_bytes, sizeof(symbol->size_bytes), 1, payload);
	text_write(payload, symbol->name, strlen(symbol->name));
	text_write(payload, symbol->module, strlen(symbol->module));
	name_put(names.symbol_id, task, at, payload, &bytes, &size_bytes);
}
