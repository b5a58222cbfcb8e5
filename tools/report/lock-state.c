// SPDX-License-Identifier: MIT
#include "tools/report/lock-state.h"

const char *lock_name(struct analysis *analysis, struct lock *lock)
{
	if (!lock->name)
		lock->name =
			maps_place(&analysis->maps, lock->object.process, lock->object.address);
	return lock->name;
}

const char *lock_site_name(struct analysis *analysis, const struct lock *lock, struct holder holder)
{
	return holder.site ? maps_place(&analysis->maps, lock->object.process, holder.site) : NULL;
}

struct cause lock_cause(struct analysis *analysis, struct lock *lock)
{
	return (struct cause){ CAUSE_LOCK, lock_name(analysis, lock),
			       lock_site_name(analysis, lock, lock->blamed),
			       (const struct thread *)lock->blamed.task, NULL };
}
