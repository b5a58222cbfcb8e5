/* SPDX-License-Identifier: MIT */
/* Finds what was stripped from a binary. A file of another build is never used. */
#ifndef WEFT_LOCATE_DEBUG_FILES_H
#define WEFT_LOCATE_DEBUG_FILES_H

#include "tools/locate/code-file.h"

struct debug_file {
	Elf *elf; /* NULL if there is no such file */
	int fd;
};

struct debug_files {
	struct debug_file separate; /* by the build id, or by .gnu_debuglink */
	Elf *embedded; /* .gnu_debugdata, or NULL */
	char *embedded_image;
};

const struct debug_files *debug_files_get(struct code_file *file);
void debug_files_free(struct debug_files *debug);

/* Seeks the file that has this build id: where the id leads, and then at @path, unless it is NULL.
 */
struct debug_file debug_file_by_id(const struct code_file *file, const void *id, size_t id_bytes,
				   const char *path);
void debug_file_close(struct debug_file *debug);

#endif
