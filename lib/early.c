// SPDX-License-Identifier: MIT
#include "early.h"

#include <link.h>

#include <weft/probe.h>

typedef void constructor_fn(void);

void weft_constructor_follows(void)
{
	/* A linker must not fold this function into another that does nothing. */
	__asm__ volatile("" : : "r"(weft_early_register));
}

static void constructors_run(ElfW(Addr) base, const ElfW(Dyn) * dynamic)
{
	constructor_fn *const *constructors = NULL;
	size_t count = 0;

	for (; dynamic->d_tag != DT_NULL; dynamic++) {
		if (dynamic->d_tag == DT_INIT_ARRAY)
			constructors = (const void *)(base + dynamic->d_un.d_ptr);
		else if (dynamic->d_tag == DT_INIT_ARRAYSZ)
			count = dynamic->d_un.d_val / sizeof(*constructors);
	}
	for (size_t i = 1; constructors && i < count; i++) {
		if (constructors[i - 1] == weft_constructor_follows)
			constructors[i]();
	}
}

static int binary_visit(struct dl_phdr_info *info, size_t info_bytes, void *arg)
{
	for (unsigned int i = 0; i < info->dlpi_phnum; i++) {
		const ElfW(Phdr) *segment = &info->dlpi_phdr[i];

		if (segment->p_type == PT_DYNAMIC)
			constructors_run(info->dlpi_addr,
					 (const void *)(info->dlpi_addr + segment->p_vaddr));
	}
	return 0;
}

void weft_early_register(void)
{
	dl_iterate_phdr(binary_visit, NULL);
}
