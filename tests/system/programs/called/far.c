// SPDX-License-Identifier: MIT
#include "called.h"

static volatile long zero;

long far_away(long id, long (*last)(long id))
{
	return last(id) + zero;
}
