/* SPDX-License-Identifier: MIT */
/*
 * What the events of --call have beyond those of WEFT_SPAN. Their identity has the thread id 0, and
 * a serial number that counts all calls of the recording.
 */
#ifndef WEFTD_BASE_CALL_FORMAT_H
#define WEFTD_BASE_CALL_FORMAT_H

#define WEFT_CALL_UNWOUND_FIELD "unwound"

/* The values of that field of an end. The time of the last two is not that of the call's end. */
enum weft_call_end {
	WEFT_CALL_RETURNED,
	WEFT_CALL_UNWOUND, /* an exception, a jump or an exec left it */
	WEFT_CALL_UNSEEN, /* no probe saw its end */
	WEFT_CALL_LOST, /* its end may be among records that were lost */
};

#endif
