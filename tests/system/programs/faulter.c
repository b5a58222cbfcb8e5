// SPDX-License-Identifier: MIT
/*
 * faulter PAGES: touches that many new pages within a span. It prints, as JSON, the first page's
 * address and how many faults getrusage() has counted in the span.
 */
#include <sys/mman.h>
#include <sys/resource.h>

#include <weft/weft.h>

#include "testing.h"

WEFT_SPAN(faulter, rehearsal);
WEFT_SPAN(faulter, touch);

static long faults_now(void)
{
	struct rusage usage;

	CHECK(!getrusage(RUSAGE_THREAD, &usage));
	return usage.ru_minflt + usage.ru_majflt;
}

int main(int argc, char **argv)
{
	size_t page_bytes = (size_t)getpagesize(), nr_pages;
	volatile char *pages;
	long nr_faults;

	CHECK(argc == 2);
	nr_pages = strtoul(argv[1], NULL, 10);
	pages = mmap(NULL, nr_pages * page_bytes, PROT_READ | PROT_WRITE,
		     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	CHECK(pages != MAP_FAILED);
	madvise((void *)pages, nr_pages * page_bytes, MADV_NOHUGEPAGE);
	/* A thread's first probe has faults of its own. */
	weft_trace(faulter, rehearsal_begin);
	weft_trace(faulter, rehearsal_end);
	faults_now();

	weft_trace(faulter, touch_begin);
	nr_faults = -faults_now();
	for (size_t i = 0; i < nr_pages; i++)
		pages[i * page_bytes] = 1;
	nr_faults += faults_now();
	weft_trace(faulter, touch_end);
	printf("{ \"pid\": %d, \"first\": \"%lX\", \"faults\": %ld }\n", getpid(),
	       (unsigned long)pages, nr_faults);
	return 0;
}
