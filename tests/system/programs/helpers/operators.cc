// SPDX-License-Identifier: MIT
/* Calls each form of "new" and "delete", and prints the events that this should cause. */
#include <cinttypes>
#include <cstdio>
#include <cstdlib>
#include <new>

static constexpr std::align_val_t wide{ 64 };
static void *reserve;

static void *made(void *block, size_t size_bytes, bool aligned)
{
	printf("%ssize = %zu, ptr = 0x%" PRIXPTR " }\n",
	       aligned ? "memalign: { alignment = 64, " : "malloc: { ", size_bytes,
	       (uintptr_t)block);
	return block;
}

static void *gone(void *block)
{
	printf("free: { ptr = 0x%" PRIXPTR " }\n", (uintptr_t)block);
	return block;
}

#define PLAIN(call, size_bytes) gone(made(call, size_bytes, false))
#define WIDE(call, size_bytes) gone(made(call, size_bytes, true))

#define EACH_FORM(make, release)                                  \
	release(PLAIN(make(0), 0));                               \
	release(PLAIN(make(12), 12), 12);                         \
	release(PLAIN(make(13, std::nothrow), 13), std::nothrow); \
	release(WIDE(make(14, wide), 14), wide);                  \
	release(WIDE(make(15, wide), 15), 15, wide);              \
	release(WIDE(make(16, wide, std::nothrow), 16), wide, std::nothrow)

extern "C" int forms(void)
{
	EACH_FORM(operator new, operator delete);
	EACH_FORM(operator new[], operator delete[]);
	return 0;
}

static void reserve_release()
{
	free(reserve);
	std::set_new_handler(nullptr);
}

/* Leaks only the block of 4242 bytes. */
static int failures()
{
	volatile size_t too_much = PTRDIFF_MAX / 2;

	reserve = malloc(5000);
	std::set_new_handler(reserve_release);
	try {
		return operator new[](too_much) != nullptr;
	} catch (const std::bad_alloc &) {
		return operator new(too_much, std::nothrow) || !malloc(4242);
	}
}

int main(int argc, char **)
{
	static char buffer[BUFSIZ];

	setvbuf(stdout, buffer, _IOFBF, sizeof(buffer));
	return argc > 1 ? failures() : forms();
}
