/* SPDX-License-Identifier: MIT */
/* LTTng-UST's tracepoints, on Weft. Documentation/lttng/lttng-instrumentation.md is the manual. */
#pragma GCC system_header

#ifndef WEFT_TP_TRACEPOINT_H
#define WEFT_TP_TRACEPOINT_H

/* Programs rely on getting these from here, some of them inside extern "C". */
#ifdef __cplusplus
extern "C++" {
#endif
#include <assert.h>
#include <dlfcn.h>
#include <errno.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/types.h>
#include <unistd.h>
#ifdef __has_include
#if __has_include(<urcu/compiler.h>)
#include <urcu/compiler.h>
#endif
#endif
#ifdef __cplusplus
}
#endif

#include "ust-api-compat.h"
#include "ust-compiler.h"
#include "ust-config.h"
#include "ust-utils.h"
#include "ust-version.h"
#include "weft-site.h"

/* clang-format off */

enum {
	LTTNG_UST_TRACEPOINT_LOGLEVEL_EMERG = 0,
	LTTNG_UST_TRACEPOINT_LOGLEVEL_ALERT = 1,
	LTTNG_UST_TRACEPOINT_LOGLEVEL_CRIT = 2,
	LTTNG_UST_TRACEPOINT_LOGLEVEL_ERR = 3,
	LTTNG_UST_TRACEPOINT_LOGLEVEL_WARNING = 4,
	LTTNG_UST_TRACEPOINT_LOGLEVEL_NOTICE = 5,
	LTTNG_UST_TRACEPOINT_LOGLEVEL_INFO = 6,
	LTTNG_UST_TRACEPOINT_LOGLEVEL_DEBUG_SYSTEM = 7,
	LTTNG_UST_TRACEPOINT_LOGLEVEL_DEBUG_PROGRAM = 8,
	LTTNG_UST_TRACEPOINT_LOGLEVEL_DEBUG_PROCESS = 9,
	LTTNG_UST_TRACEPOINT_LOGLEVEL_DEBUG_MODULE = 10,
	LTTNG_UST_TRACEPOINT_LOGLEVEL_DEBUG_UNIT = 11,
	LTTNG_UST_TRACEPOINT_LOGLEVEL_DEBUG_FUNCTION = 12,
	LTTNG_UST_TRACEPOINT_LOGLEVEL_DEBUG_LINE = 13,
	LTTNG_UST_TRACEPOINT_LOGLEVEL_DEBUG = 14
};

#define LTTNG_UST_TRACEPOINT_NAME_LEN_MAX 256
#define LTTNG_UST_STAP_PROBEV(...)

#define LTTNG_UST_TP_ARGS(...) __VA_ARGS__
#define LTTNG_UST__TP_PARAMS(...) __VA_ARGS__

#define LTTNG_UST_TRACEPOINT_EVENT WEFT_TP_IN_PASS(EVENT)
#define LTTNG_UST_TRACEPOINT_EVENT_CLASS WEFT_TP_IN_PASS(CLASS)
#define LTTNG_UST_TRACEPOINT_EVENT_INSTANCE(class_provider, class_name, provider, name, args) \
	WEFT_TP_IN_PASS(INSTANCE)(class_provider, class_name, provider, name, (args))
#define LTTNG_UST_TRACEPOINT_ENUM(provider, name, values) \
	WEFT_TP_IN_PASS(ENUM)(provider, name, values)
#define LTTNG_UST_TRACEPOINT_LOGLEVEL(provider, name, level) \
	WEFT_TP_IN_PASS(LEVEL)(provider, name, level)
#define LTTNG_UST_TRACEPOINT_MODEL_EMF_URI(provider, name, uri)

/* The tracepoint's name is the first of the "...", since ISO C wants at least one of those. */
#define lttng_ust_tracepoint_enabled(provider, name) \
	__builtin_expect(WEFT_TP_ENABLED(WEFT_TP_SITE(provider, name, ~), __ATOMIC_RELAXED), 0)
#define lttng_ust_do_tracepoint(provider, ...) \
	WEFT_TP_FIRE(provider, __VA_ARGS__, ~) WEFT_TP_TAIL(WEFT_TP_EMPTY, __VA_ARGS__)
#define lttng_ust_tracepoint(provider, ...) \
	do { \
		if (__builtin_expect(WEFT_TP_ENABLED(WEFT_TP_SITE(provider, __VA_ARGS__, ~), \
						     __ATOMIC_RELAXED), 0)) \
			WEFT_TP_FIRE(provider, __VA_ARGS__, ~) \
				WEFT_TP_TAIL(WEFT_TP_EMPTY, __VA_ARGS__); \
	} while (0)

#if WEFT_TP_V0
#define TP_ARGS LTTNG_UST_TP_ARGS
#define TP_PARAMS LTTNG_UST__TP_PARAMS
#define _TP_PARAMS LTTNG_UST__TP_PARAMS
#define TRACEPOINT_EVENT LTTNG_UST_TRACEPOINT_EVENT
#define TRACEPOINT_EVENT_CLASS LTTNG_UST_TRACEPOINT_EVENT_CLASS
#define TRACEPOINT_EVENT_INSTANCE(provider, class_name, name, args) \
	WEFT_TP_IN_PASS(INSTANCE)(provider, class_name, provider, name, (args))
#define TRACEPOINT_ENUM LTTNG_UST_TRACEPOINT_ENUM
#define TRACEPOINT_LOGLEVEL LTTNG_UST_TRACEPOINT_LOGLEVEL
#define TRACEPOINT_MODEL_EMF_URI LTTNG_UST_TRACEPOINT_MODEL_EMF_URI
#define tracepoint lttng_ust_tracepoint
#define tracepoint_enabled lttng_ust_tracepoint_enabled
#define do_tracepoint lttng_ust_do_tracepoint

#define TRACE_EMERG LTTNG_UST_TRACEPOINT_LOGLEVEL_EMERG
#define TRACE_ALERT LTTNG_UST_TRACEPOINT_LOGLEVEL_ALERT
#define TRACE_CRIT LTTNG_UST_TRACEPOINT_LOGLEVEL_CRIT
#define TRACE_ERR LTTNG_UST_TRACEPOINT_LOGLEVEL_ERR
#define TRACE_WARNING LTTNG_UST_TRACEPOINT_LOGLEVEL_WARNING
#define TRACE_NOTICE LTTNG_UST_TRACEPOINT_LOGLEVEL_NOTICE
#define TRACE_INFO LTTNG_UST_TRACEPOINT_LOGLEVEL_INFO
#define TRACE_DEBUG_SYSTEM LTTNG_UST_TRACEPOINT_LOGLEVEL_DEBUG_SYSTEM
#define TRACE_DEBUG_PROGRAM LTTNG_UST_TRACEPOINT_LOGLEVEL_DEBUG_PROGRAM
#define TRACE_DEBUG_PROCESS LTTNG_UST_TRACEPOINT_LOGLEVEL_DEBUG_PROCESS
#define TRACE_DEBUG_MODULE LTTNG_UST_TRACEPOINT_LOGLEVEL_DEBUG_MODULE
#define TRACE_DEBUG_UNIT LTTNG_UST_TRACEPOINT_LOGLEVEL_DEBUG_UNIT
#define TRACE_DEBUG_FUNCTION LTTNG_UST_TRACEPOINT_LOGLEVEL_DEBUG_FUNCTION
#define TRACE_DEBUG_LINE LTTNG_UST_TRACEPOINT_LOGLEVEL_DEBUG_LINE
#define TRACE_DEBUG LTTNG_UST_TRACEPOINT_LOGLEVEL_DEBUG
#endif

#if defined(LTTNG_UST_TRACEPOINT_HIDDEN_DEFINITION) || defined(TRACEPOINT_HIDDEN_DEFINITION)
#define WEFT_TP_SITE_VISIBILITY WEFT_TP_HIDDEN
#else
#define WEFT_TP_SITE_VISIBILITY WEFT_TP_PUBLIC
#endif

/* clang-format on */

#endif

/* Outside the guard, since a file may have included tracef.h before it asked for this. */
#if !defined(WEFT_TP_READING) && \
	(defined(LTTNG_UST_TRACEPOINT_DEFINE) || (WEFT_TP_V0 && defined(TRACEPOINT_DEFINE)))
#include "weft-define.h"
#endif
