// SPDX-License-Identifier: MIT
#define TRACEPOINT_CREATE_PROBES
#define TRACEPOINT_DEFINE
#include "tests/system/programs/lttng/fields.h"
