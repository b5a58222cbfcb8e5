// SPDX-License-Identifier: MIT
/* A library whose functions are named after COLOUR. Names of one length give the same code. */
#ifdef WITH_EVENT
#include <weft/weft.h>

WEFT_EVENT(plugin, work);
#endif

#ifndef COLOUR
#define COLOUR grey
#endif
#define JOIN(colour, name) colour##_##name
#define NAMED(colour, name) JOIN(colour, name)

static __attribute__((constructor)) void NAMED(COLOUR, setup)(void)
{
}

static __attribute__((destructor)) void NAMED(COLOUR, finish)(void)
{
}

static void NAMED(COLOUR, work)(void)
{
#ifdef WITH_EVENT
	weft_trace(plugin, work);
#endif
}

void (*const work)(void) = NAMED(COLOUR, work);
