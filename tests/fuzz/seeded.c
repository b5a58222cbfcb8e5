// SPDX-License-Identifier: MIT
/*
 * Usage: HARNESS COUNT [FOLDER]
 *
 * Stands in for libFuzzer: runs a harness on COUNT inputs, made from the seeds WEFT_SEED and up.
 * With FOLDER, it also saves them there, as a corpus.
 */
#include <err.h>
#include <inttypes.h>
#include <signal.h>

#include <sanitizer/common_interface_defs.h>

#include "fuzz.h"
#include "tests/system/programs/testing.h"

#define INPUT_WORDS 1024

extern struct outcome *__start_outcomes[], *__stop_outcomes[];

static uint64_t seed;

static void seed_print(void)
{
	fprintf(stderr, "To repeat the last input: WEFT_SEED=%" PRIu64 " %s 1\n", seed,
		program_invocation_name);
}

static void on_abort(int signal_number)
{
	seed_print();
}

static void input_save(const char *folder, const void *input, size_t size_bytes)
{
	AUTO_FREE char *path = format_text("%s/seed-%" PRIu64, folder, seed);
	FILE *file = fopen(path, "we");

	CHECK(file && fwrite(input, size_bytes, 1, file) == 1 && !fclose(file));
}

int main(int argc, char **argv)
{
	const char *first = getenv("WEFT_SEED");
	uint64_t input[INPUT_WORDS];
	int status = 0;

	if (argc < 2 || argc > 3)
		errx(2, "usage: %s COUNT [FOLDER]", argv[0]);
	LLVMFuzzerInitialize(&argc, &argv);
	__sanitizer_set_death_callback(seed_print);
	signal(SIGABRT, on_abort);
	seed = first ? number(first) : 1;
	for (uint64_t count = number(argv[1]); count; count--, seed++) {
		for (size_t i = 0; i < INPUT_WORDS; i++)
			input[i] = mix(mix(seed) + i);
		if (argc == 3)
			input_save(argv[2], input, sizeof(input));
		LLVMFuzzerTestOneInput((const uint8_t *)input, sizeof(input));
	}
	for (struct outcome **at = __start_outcomes; at < __stop_outcomes; at++) {
		printf("%8" PRIu64 " %s\n", (*at)->count, (*at)->name);
		status |= !(*at)->count && argc == 2;
	}
	if (status)
		warnx("some cases were never met");
	return status;
}
