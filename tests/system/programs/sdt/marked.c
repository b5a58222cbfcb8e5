// SPDX-License-Identifier: MIT
/* A program with SDT probes. The tests build it, with each linker and for each machine. */
#define _SDT_HAS_SEMAPHORES 1
#include <fcntl.h>
#include <linux/futex.h>
#include <setjmp.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sdt.h>
#include <sys/syscall.h>
#include <unistd.h>

#define SEMAPHORE(name) \
	volatile unsigned short app_##name##_semaphore __attribute__((section(".probes")))
#define NOINLINE __attribute__((noinline))

/* A site with those operands. STAP_PROBE_ASM() would take their commas for its own. */
#define SPELLED(name, operands)                                                                   \
	"1: nop\n.pushsection .note.stapsdt, \"\", \"note\"\n.balign 4\n.4byte 8, 3f - 2f, 3\n"   \
	".asciz \"stapsdt\"\n2: .dc.a 1b, 0, 0\n.asciz \"app\", \"" name "\", \"" operands "\"\n" \
	"3: .balign 4\n.popsection\n"

SEMAPHORE(hit);
SEMAPHORE(other);
SEMAPHORE(values);
SEMAPHORE(real);
SEMAPHORE(job__start);
SEMAPHORE(job__done);
SEMAPHORE(job__step__start);
SEMAPHORE(job__step__done);
SEMAPHORE(walk__entry);
SEMAPHORE(walk__return);

struct totals {
	int16_t small;
	uint8_t tiny;
	int32_t middle;
	int64_t large;
	const char *text;
	double real;
} __attribute__((aligned(64))) totals = { -2, 200, -70000, -5000000000, "global", 2.5 };

static jmp_buf recovery;

static NOINLINE void hit(int number)
{
	if (app_hit_semaphore)
		STAP_PROBE1(app, hit, number);
	if (app_other_semaphore)
		STAP_PROBE(app, other);
}

/* The sites of one probe have their operands in constants, registers, memory and a variable. */
static NOINLINE void values(volatile struct totals *at, int16_t small, uint8_t tiny, int32_t middle,
			    int64_t large, const char *text)
{
	struct totals *copy = malloc(sizeof(*copy));

	*copy = *at;
	__asm__ volatile("" : "+r"(copy), "+r"(text), "+r"(small), "+r"(tiny) : : "memory");
	__asm__ volatile("" : "+r"(middle), "+r"(large));
	STAP_PROBE5(app, values, (int16_t)-1, (uint8_t)100, -3, (int64_t)4, text);
	STAP_PROBE5(app, values, small, tiny, middle, large, text);
	STAP_PROBE5(app, values, copy->small, copy->tiny, copy->middle, copy->large, copy->text);
	STAP_PROBE1(app, real, copy->real);
	free(copy);
}

/* Which operands a compiler chooses is up to it, so the rarer ones are spelled out. */
static NOINLINE void spelled(void)
{
	/* clang-format off */
#if defined(__x86_64__)
	__asm__ volatile("movabs $0x11223344556680f7, %%rax; mov %%rax, %%r9;"
			 SPELLED("spelled", "-1@%%ah 1@%%r9b -4@4+totals(%%rip) 8@totals+16(%%rip)")
			 SPELLED("spelled", "-1@$-128 1@$0xf7 -4@totals+4(%%rip) 8@16+totals(%%rip)")
			 SPELLED("indexed", "1@%%al 4@(%%rax,%%r9,4) 2@%%r9w")
			 : : : "rax", "r9");
#elif defined(__aarch64__)
	__asm__ volatile("mov x9, #0x80; mov x10, #0x1f7; adrp x11, totals\n"
			 SPELLED("spelled", "-1@x9 1@w10 -4@[x11, #:lo12:totals+4] 8@[x11, :lo12:totals+16]")
			 "add x11, x11, :lo12:totals; add x11, x11, 16\n"
			 SPELLED("spelled", "-1@-128 1@247 -4@[x11, -12] 8@[x11]")
			 : : : "x9", "x10", "x11");
#elif defined(__arm__)
	__asm__ volatile("mov r8, #0x80; mov r10, #0xf7; add ip, %0, #16\n"
			 SPELLED("spelled", "-1@r8 1@sl -4@[ip, #-12] 4@[r12]")
			 SPELLED("spelled", "-1@#-128 1@#247 -4@[ip, #-12] 4@[ip, #0]")
			 : : "r"(&totals) : "r8", "r10", "ip");
#endif
	/* clang-format on */
}

static NOINLINE void step(const char *what)
{
	STAP_PROBE1(app, job__step__start, 7);
	if (!strcmp(what, "jump"))
		longjmp(recovery, 1);
	usleep(20000);
	if (!strcmp(what, "exit"))
		_exit(0);
	STAP_PROBE(app, job__step__done);
}

static NOINLINE void job(const char *what)
{
	STAP_PROBE1(app, job__start, what);
	step(what);
	if (strcmp(what, "fail") != 0)
		STAP_PROBE1(app, job__done, what);
}

/* Each of the words is a job, but for "nest", which is one within another in the same frame. */
static NOINLINE void jobs(char **words)
{
	for (char **volatile word = words; *word; word++) {
		if (!strcmp(*word, "nest")) {
			STAP_PROBE1(app, job__start, *word);
			STAP_PROBE1(app, job__start, *word);
			STAP_PROBE1(app, job__done, *word);
			STAP_PROBE1(app, job__done, *word);
		} else if (!setjmp(recovery)) {
			job(*word);
		}
	}
}

/* As an interpreter does, it enters all its calls from one frame. */
static NOINLINE void walk(void)
{
	for (int depth = 0; depth < 3; depth++)
		STAP_PROBE1(app, walk__entry, depth);
	for (int depth = 3; depth--;)
		STAP_PROBE1(app, walk__return, depth);
}

/* Answers each line with the semaphore's value and a sum of the code that has the probe. */
static void serve(void)
{
	char line[32];

	while (fgets(line, sizeof(line), stdin)) {
		unsigned int sum = 0;

		hit((int)strtol(line, NULL, 10));
		for (size_t i = 0; i < 32; i++)
			sum = 31 * sum + ((const volatile unsigned char *)hit)[i];
		printf("%s %x\n", app_hit_semaphore ? "raised" : "lowered", sum);
		fflush(stdout);
	}
}

int main(int argc, char **argv)
{
	if (!strcmp(argv[1], "hits")) {
		for (int i = 1; i <= 3; i++)
			hit(i);
	} else if (!strcmp(argv[1], "values")) {
		values(&totals, -300, 250, -100000, -6000000000, argv[1]);
		spelled();
	} else if (!strcmp(argv[1], "jobs")) {
		jobs(argv + 2);
	} else if (!strcmp(argv[1], "kernel")) {
		open(argv[2], O_RDONLY);
		syscall(SYS_futex, &argc, FUTEX_WAKE_BITSET, 5, NULL, NULL, 0xbeef);
	} else if (!strcmp(argv[1], "walk")) {
		walk();
	} else {
		serve();
	}
	return 0;
}
