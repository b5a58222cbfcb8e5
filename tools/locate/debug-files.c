// SPDX-License-Identifier: MIT
#include "tools/locate/debug-files.h"

#include <lzma.h>

#include "daemon/base/elf-info.h"

#define DEBUG_FOLDER "/usr/lib/debug"
#define MAX_ID_BYTES 64
#define MAX_EMBEDDED_BYTES (256 * MIB)

/* A file is known by its build id if it has one, and else by its checksum. */
struct identity {
	const void *id;
	size_t id_bytes;
	uint32_t crc;
};

static bool has_identity(const struct debug_file *debug, const struct identity *identity)
{
	struct weft_binary binary = { 0 };
	uint8_t bytes[16 * KIB];
	uint32_t crc = 0;
	ssize_t got;

	if (identity->id_bytes) {
		elf_describe(debug->elf, &binary);
		return binary.build_id_bytes == identity->id_bytes &&
		       !memcmp(binary.build_id, identity->id, identity->id_bytes);
	}
	for (off_t at = 0; (got = pread(debug->fd, bytes, sizeof(bytes), at)) > 0; at += got)
		crc = lzma_crc32(bytes, (size_t)got, crc);
	return crc == identity->crc;
}

void debug_file_close(struct debug_file *debug)
{
	elf_end(debug->elf);
	close_at(&debug->fd);
	*debug = (struct debug_file){ .fd = -1 };
}

/* Does nothing if @debug has been found already. It frees @path. */
static void debug_file_try(struct debug_file *debug, const struct code_file *file,
			   const struct identity *identity, char *path)
{
	const char *roots[] = { file->root, "" };

	for (size_t i = !*file->root; i < ARRAY_SIZE(roots) && !debug->elf; i++) {
		AUTO_FREE char *whole = format_text("%s%s", roots[i], path);

		debug->fd = regular_file_open(whole);
		debug->elf = debug->fd < 0 ? NULL : elf_begin(debug->fd, ELF_C_READ, NULL);
		if (elf_kind(debug->elf) != ELF_K_ELF || !has_identity(debug, identity))
			debug_file_close(debug);
	}
	free(path);
}

struct debug_file debug_file_by_id(const struct code_file *file, const void *id, size_t id_bytes,
				   const char *path)
{
	struct identity identity = { .id = id, .id_bytes = id_bytes };
	struct debug_file debug = { .fd = -1 };
	char hex[2 * MAX_ID_BYTES + 1];

	if (!id_bytes || id_bytes > MAX_ID_BYTES)
		return debug;
	for (size_t i = 0; i < id_bytes; i++)
		snprintf(hex + 2 * i, 3, "%02x", ((const uint8_t *)id)[i]);
	debug_file_try(&debug, file, &identity,
		       format_text(DEBUG_FOLDER "/.build-id/%.2s/%s.debug", hex, hex + 2));
	if (path)
		debug_file_try(&debug, file, &identity, must(strdup(path)));
	return debug;
}

static struct debug_file separate_find(const struct code_file *file)
{
	const char *slash = strrchr(file->path, '/'), *folder = slash ? file->path : ".", *link;
	int length = slash ? (int)(slash - file->path) : 1;
	struct weft_binary binary = { 0 };
	struct identity identity;
	struct debug_file debug;
	size_t name_bytes;

	elf_describe(file->elf, &binary);
	identity = (struct identity){ .id = binary.build_id, .id_bytes = binary.build_id_bytes };
	debug = debug_file_by_id(file, identity.id, identity.id_bytes, NULL);
	if (binary.debug_link_bytes <= sizeof(identity.crc))
		return debug;
	link = (const char *)binary.debug_link;
	name_bytes = binary.debug_link_bytes - sizeof(identity.crc);
	if (!memchr(link, 0, name_bytes) || strchr(link, '/'))
		return debug;
	memcpy(&identity.crc, link + name_bytes, sizeof(identity.crc));
	debug_file_try(&debug, file, &identity,
		       format_text("%.*s/.debug/%s", length, folder, link));
	debug_file_try(&debug, file, &identity,
		       format_text(DEBUG_FOLDER "%.*s/%s", length, folder, link));
	/* This comes last, since it may be the binary itself. */
	debug_file_try(&debug, file, &identity, format_text("%.*s/%s", length, folder, link));
	return debug;
}

static void embedded_read(struct debug_files *debug, Elf *elf)
{
	GElf_Shdr header;
	Elf_Data *data = elf_rawdata(section_find(elf, ".gnu_debugdata", &header), NULL);
	lzma_ret result = LZMA_BUF_ERROR;
	size_t image_bytes = 0;

	if (!data || !data->d_buf)
		return;
	for (size_t room = MIB; result == LZMA_BUF_ERROR && room <= MAX_EMBEDDED_BYTES; room *= 4) {
		free(debug->embedded_image);
		debug->embedded_image = must(malloc(room));
		result = lzma_stream_buffer_decode(
			&(uint64_t){ MAX_EMBEDDED_BYTES }, 0, NULL, data->d_buf, &(size_t){ 0 },
			data->d_size, (uint8_t *)debug->embedded_image, &image_bytes, room);
	}
	if (result == LZMA_OK)
		debug->embedded = elf_memory(debug->embedded_image, image_bytes);
}

const struct debug_files *debug_files_get(struct code_file *file)
{
	if (file->debug)
		return file->debug;
	file->debug = NEW(struct debug_files);
	file->debug->separate = separate_find(file);
	if (!file->debug->separate.elf)
		embedded_read(file->debug, file->elf);
	return file->debug;
}

void debug_files_free(struct debug_files *debug)
{
	if (!debug)
		return;
	debug_file_close(&debug->separate);
	elf_end(debug->embedded);
	free(debug->embedded_image);
	free(debug);
}
