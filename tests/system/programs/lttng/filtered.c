// SPDX-License-Identifier: MIT
/* Fires each event of filtered.h with each row of values. */
#define TRACEPOINT_CREATE_PROBES
#define TRACEPOINT_DEFINE
#include "tests/system/programs/lttng/filtered.h"

#include <math.h>

static const struct {
	int64_t n;
	double x;
	const char *text;
	int16_t v[3];
} rows[] = {
	{ 0, 0, "tea", { 0, 0, 0 } },
	{ 1, 0.5, "teapot", { 1, 2, 3 } },
	{ -1, -1.5, "a*b\\c", { -1, -2, -3 } },
	{ 5, 5, "\0\0\0", { 5, 300, 7 } },
	{ 255, 1e10, "green tea", { 255, 0, 1 } },
	{ 256, 0.1, "say \"tea\"", { 2, 2, 2 } },
	{ INT64_MAX, NAN, "Tea", { 3, 1, 4 } },
	{ INT64_MIN, INFINITY, "caf\xc3\xa9", { 9, 9, -9 } },
};

#define DEFINE_FIRE(name)                                                              \
	static void fire_##name(int i)                                                 \
	{                                                                              \
		tracepoint(f, name, i, rows[i].n, rows[i].x, rows[i].text, rows[i].v); \
	}
#define FIRE(name) fire_##name(i);

EVERY_EVENT(DEFINE_FIRE)

int main(void)
{
	for (int i = 0; i < (int)(sizeof(rows) / sizeof(*rows)); i++) {
		EVERY_EVENT(FIRE)
	}
	return 0;
}
