// SPDX-License-Identifier: MIT
/* The hooks of -finstrument-functions. */
#include "functions.h"

HELPER_EVENT(lttng_ust_cyg_profile, func_entry, (ptr, addr), (ptr, call_site));
HELPER_EVENT(lttng_ust_cyg_profile, func_exit, (ptr, addr), (ptr, call_site));
HELPER_EVENT(lttng_ust_cyg_profile, weft_frames, (array(hex64), stacks), (u32, newer));
HELPER_EVENT(lttng_ust_cyg_profile, weft_frame, (hex64, stack), (u8, flags), (ptr, addr),
	     (hex64, caller));
HELPER_EVENT(lttng_ust_cyg_profile, weft_jump, (hex64, from), (hex64, to), (u8, flags));

ALWAYS_INLINE void entry_fire(void *function, void *call_site)
{
	func_entry_fire(function, call_site, function);
}

ALWAYS_INLINE void exit_fire(void *function, void *call_site)
{
	func_exit_fire(function, call_site, function);
}

#include "shadow-stack.h"
