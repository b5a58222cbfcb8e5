/* SPDX-License-Identifier: MIT */
/*
 * Each probed function takes the number of its call, and returns one more. The program reads its
 * clock on both sides of each entry and each end, and check-calls.py holds a trace to that.
 */
#ifndef WEFT_TESTS_CALLED_H
#define WEFT_TESTS_CALLED_H

#ifdef __cplusplus
extern "C" {
#endif

#ifdef __clang__
#define PROBED __attribute__((noinline))
#else
#define PROBED __attribute__((noipa))
#endif

long call_open(const char *name);
void call_enter(long id);
long call_leave(long id);

/* @how lists what the trace may say, of "returned", "unwound", "unseen", "lost", "open" and
 * "absent". */
void call_close(long id, const char *how);
void call_check(long id, long result);

#define CALL(function)                           \
	do {                                     \
		long own = call_open(#function); \
		call_check(own, function(own));  \
	} while (0)

void scene_throw(void);
void scene_cleanup(void);
void scene_method(void);

long far_away(long id, long (*last)(long id));

#ifdef __cplusplus
}
#endif

#endif
