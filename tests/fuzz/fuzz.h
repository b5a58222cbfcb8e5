/* SPDX-License-Identifier: MIT */
/*
 * A harness turns bytes into choices, builds a valid input from them, and checks the result against
 * a model. Then it damages that input, and checks what must hold for any. So random bytes, which
 * seeded.c supplies, reach as deep as libFuzzer's do.
 */
#ifndef WEFT_TESTS_FUZZ_H
#define WEFT_TESTS_FUZZ_H

#include <fcntl.h>
#include <string.h>

#include "daemon/base/util.h"

/* Each harness has these. The first runs once, before there is a second thread. */
void harness_init(void);
void harness_run(void);

/* A number below @limit. Once the bytes run out it is 0, which must be the simplest choice. */
uint32_t choose(uint32_t limit);
#define CHOOSE(array) ((array)[choose(ARRAY_SIZE(array))])

static inline bool one_in(uint32_t count)
{
	return choose(count) == count - 1;
}

/* Often at the edge of some width. */
uint64_t choose_number(void);

/* Up to @most bytes, none of them NUL. The caller frees it. */
char *choose_text(size_t most);

struct bytes {
	char *data; /* followed by a NUL */
	size_t size_bytes;
};

/* Changes a few bytes. The second may also add and remove some, and add one of @words. */
void scribble(void *data, size_t size_bytes);
void damage(struct bytes *bytes, const char *const *words, size_t nr_words);

/* A copy with no room after it, so that the sanitizer sees a read past its end. */
void *exact_copy(const void *data, size_t size_bytes);

void violated(const char *file, int line, const char *condition, const char *format, ...)
	PRINTF_LIKE(4) __attribute__((noreturn));
#define REQUIRE(condition, ...) \
	((condition) ? (void)0 : violated(__FILE__, __LINE__, #condition, __VA_ARGS__))

/* Names a case that a seeded run must meet, or its properties would hold for want of trying. */
struct outcome {
	const char *name;
	uint64_t count;
};

#define REACHED(condition, text)                                                          \
	do {                                                                              \
		static struct outcome outcome = { text, 0 };                              \
		static struct outcome *entry __attribute__((section("outcomes"), used)) = \
			&outcome;                                                         \
		outcome.count += !!(condition);                                           \
	} while (0)

/* A folder of this process's own. It is removed at exit, and left for a look after a failure. */
const char *scratch_folder(void);

/* Removes all that is in a folder, but for other mounts. */
void scratch_empty(int parent_fd, const char *path);

/* If set, it runs before a failure is reported. */
extern void (*before_report)(void);

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes);

#endif
