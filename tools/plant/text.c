// SPDX-License-Identifier: MIT
#include "tools/plant/text.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>
#include <sys/uio.h>

#define WORD_BYTES 8U
#define PAGE_BYTES 4096U /* the least of any machine */

/* Before Linux 5.16, perf drops a record of more than 2 KiB. */
#define ALL_TEXT_WORDS 192

unsigned int text_nr_words(unsigned int nr_texts)
{
	return MIN(MAX_TEXT_BYTES / WORD_BYTES, ALL_TEXT_WORDS / MAX(nr_texts, 1));
}

/* The kernel gives zeroes for what it cannot read, so any other byte in the page will do. */
static bool was_readable(const struct task *task, uint64_t address, const char *bytes, size_t size)
{
	ssize_t in_page = (ssize_t)(address % PAGE_BYTES);
	struct iovec there = { (void *)(uintptr_t)address, 1 };
	char byte;

	for (ssize_t i = -MIN(in_page, WORD_BYTES);
	     i < MIN((ssize_t)size, (ssize_t)PAGE_BYTES - in_page); i++) {
		if (bytes[i])
			return true;
	}
	return process_vm_readv(task->tid, &(struct iovec){ &byte, 1 }, 1, &there, 1, 0) == 1 &&
	       !byte;
}

/* On ARM, a word that reaches into a missing page is not copied up to that page. */
static bool may_be_cut(uint64_t address, const char *bytes, size_t length, size_t size)
{
#if defined(__x86_64__) || defined(__i386__)
	return false;
#else
	uint64_t word = address + length - length % WORD_BYTES;

	for (size_t i = length; i < size; i++) {
		if (bytes[i])
			return false;
	}
	return word % PAGE_BYTES > PAGE_BYTES - WORD_BYTES && length % WORD_BYTES <= 1;
#endif
}

const char *text_decode(const struct task *task, uint64_t address, const char *words,
			unsigned int nr_words, char text[MAX_TEXT_BYTES])
{
	const char *bytes = words + WORD_BYTES;
	size_t size = (size_t)(nr_words - 1) * WORD_BYTES, length = strnlen(bytes, size);

	if (!address)
		return "(null)";
	if (!length && !was_readable(task, address, bytes, size))
		snprintf(text, MAX_TEXT_BYTES, "(nothing read at %#" PRIx64 ")", address);
	else
		snprintf(text, MAX_TEXT_BYTES, "%.*s%s", (int)length, bytes,
			 length == size || may_be_cut(address, bytes, length, size) ? "..." : "");
	return text;
}
