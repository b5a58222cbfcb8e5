// SPDX-License-Identifier: MIT
#include "tools/observe/debug-frame.h"

#include <stddef.h>

#include "tools/locate/debug-files.h"

#define COMMON_ID UINT32_MAX
#define MAX_SECTION_BYTES (256 * MIB)

/* A common entry has only the first two members. The length leaves itself out. */
struct head {
	uint32_t length;
	uint32_t common_at;
	unsigned long start;
	unsigned long size_bytes;
};

#define COMMON_HEAD_BYTES offsetof(struct head, start)

struct piece {
	uint64_t start, end;
	size_t at;
};

struct debug_frame {
	const uint8_t *bytes;
	size_t size_bytes;
	struct piece *pieces;
	size_t count;
};

/* Returns the size of the entry at that offset, or 0 if none fits there. */
static size_t head_read(const struct debug_frame *section, size_t at, struct head *head)
{
	size_t left_bytes = at < section->size_bytes ? section->size_bytes - at : 0;

	*head = (struct head){ 0 };
	if (left_bytes < COMMON_HEAD_BYTES)
		return 0;
	memcpy(head, section->bytes + at, left_bytes < sizeof(*head) ? left_bytes : sizeof(*head));
	if (head->length < sizeof(head->common_at) ||
	    head->length > left_bytes - sizeof(head->length))
		return 0;
	return sizeof(head->length) + head->length;
}

static Elf_Data *data_find(Elf *elf)
{
	GElf_Shdr header;
	Elf_Scn *section = elf ? section_find(elf, ".debug_frame", &header) : NULL;
	GElf_Chdr packed;

	if (!section || header.sh_size > MAX_SECTION_BYTES)
		return NULL;
	if (header.sh_flags & SHF_COMPRESSED &&
	    (!gelf_getchdr(section, &packed) || packed.ch_size > MAX_SECTION_BYTES ||
	     elf_compress(section, 0, 0) < 0))
		return NULL;
	return elf_getdata(section, NULL);
}

struct debug_frame *debug_frame_read(struct code_file *file)
{
	Elf_Data *data = data_find(file->elf);
	struct debug_frame *section;
	struct head head;

	data = data ? data : data_find(debug_files_get(file)->separate.elf);
	if (!data || !data->d_buf)
		return NULL;
	section = NEW(struct debug_frame);
	*section = (struct debug_frame){ .bytes = data->d_buf, .size_bytes = data->d_size };
	for (size_t at = 0, size_bytes; (size_bytes = head_read(section, at, &head));
	     at += size_bytes) {
		/* The entry of a function that the linker has dropped starts at 0. */
		if (head.common_at != COMMON_ID && size_bytes >= sizeof(head) && head.start)
			*APPEND(section->pieces, section->count) =
				(struct piece){ head.start, head.start + head.size_bytes, at };
	}
	SORT_BY_ADDRESS(section->pieces, section->count);
	return section;
}

/* Version 4 has two sizes after its empty text, and .eh_frame has no such version. */
static void version_lower(uint8_t *body, size_t size_bytes)
{
	static const uint8_t fourth[] = { 4, '\0', sizeof(long), 0 };

	if (size_bytes < sizeof(fourth) || memcmp(body, fourth, sizeof(fourth)) != 0)
		return;
	body[0] = 3;
	memmove(body + 2, body + sizeof(fourth), size_bytes - sizeof(fourth));
	/* A rule of 0 does nothing. */
	memset(body + size_bytes - 2, 0, 2);
}

size_t debug_frame_convert(const struct debug_frame *section, uint64_t address, uint64_t bias,
			   uint8_t *to, size_t room_bytes, size_t *own_at)
{
	size_t count = COUNT_UP_TO(section->pieces, section->count, address), own_bytes,
	       common_bytes;
	const struct piece *piece = count ? &section->pieces[count - 1] : NULL;
	struct head own, common;

	if (!piece || address >= piece->end)
		return 0;
	own_bytes = head_read(section, piece->at, &own);
	common_bytes = head_read(section, own.common_at, &common);
	if (!common_bytes || common.common_at != COMMON_ID || own_bytes + common_bytes > room_bytes)
		return 0;
	memcpy(mempcpy(to, section->bytes + own.common_at, common_bytes),
	       section->bytes + piece->at, own_bytes);
	/* In .eh_frame, the common entry has the id 0, and the other says how far back that is. */
	own.common_at = (uint32_t)(common_bytes + sizeof(own.length));
	own.start += bias;
	common.common_at = 0;
	memcpy(to, &common, COMMON_HEAD_BYTES);
	memcpy(to + common_bytes, &own, sizeof(own));
	version_lower(to + COMMON_HEAD_BYTES, common_bytes - COMMON_HEAD_BYTES);
	*own_at = common_bytes;
	return own_bytes + common_bytes;
}
