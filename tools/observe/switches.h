/* SPDX-License-Identifier: MIT */
/* Records when the watched threads leave a CPU and get one. That needs no root. */
#ifndef WEFT_OBSERVE_SWITCHES_H
#define WEFT_OBSERVE_SWITCHES_H

#include "tools/observe/task.h"

/*
 * Unless @wanted, only switches_put_found() records anything. With @finds_sleepers, the stack of
 * each thread that falls asleep is asked for.
 */
int switches_prepare(bool wanted, bool finds_sleepers, struct error *error);

/* Records the state of a thread that was there at the start. */
void switches_put_found(const struct task *task, struct moment at, bool is_running);
void switches_put_exit(const struct task *task, struct moment at);

#endif
