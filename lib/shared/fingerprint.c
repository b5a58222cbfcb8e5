// SPDX-License-Identifier: MIT
#include "lib/shared/fingerprint.h"

#include <endian.h>
#include <unistd.h>

uint64_t weft_section_hash(int fd, size_t offset, size_t size_bytes)
{
	uint64_t hash = size_bytes, words[256];

	while (size_bytes) {
		size_t nr_bytes = size_bytes < sizeof(words) ? size_bytes : sizeof(words);

		words[(nr_bytes - 1) / sizeof(*words)] = 0;
		if (pread(fd, words, nr_bytes, (off_t)offset) != (ssize_t)nr_bytes)
			break;
		for (size_t i = 0; i * sizeof(*words) < nr_bytes; i++) {
			hash = (hash ^ le64toh(words[i])) * 0x9e3779b97f4a7c15ULL;
			hash ^= hash >> 32;
		}
		offset += nr_bytes;
		size_bytes -= nr_bytes;
	}
	return hash;
}
