// SPDX-License-Identifier: MIT
/* The hooks of -finstrument-functions. */
#include "functions.h"

HELPER_EVENT(lttng_ust_cyg_profile, func_entry, (ptr, addr), (ptr, call_site));
HELPER_EVENT(lttng_ust_cyg_profile, func_exit, (ptr, addr), (ptr, call_site));
HELPER_EVENT(lttng_ust_cyg_profile, weft_frames, (array(hex64), stacks), (u32, newer));
HELPER_EVENT(lttng_ust_cyg_profile, weft_frame, (hex64, stack), (u8, flags), (ptr, addr));

#include "shadow-stack.h"

void __cyg_profile_func_enter(void *function, void *call_site)
{
	uintptr_t interrupted;

	helper_start();
	interrupted = shadow_enter(function, call_site, CALLER_SP);
	func_entry_fire(function, call_site, function);
	shadow_entered(interrupted);
}

void __cyg_profile_func_exit(void *function, void *call_site)
{
	uintptr_t interrupted = shadow_exit(function, call_site, CALLER_SP, CALLER_FP, CALL_SITE);

	func_exit_fire(function, call_site, function);
	shadow_exited(interrupted);
}
