/* SPDX-License-Identifier: MIT */
/*
 * The kernel's events that a report uses, as globs with commas between. A kernel may lack any of
 * them, so enable each glob by itself, and pass over the errors "no-event" and "no-kernel".
 */
#ifndef WEFT_CLI_KERNEL_SETS_H
#define WEFT_CLI_KERNEL_SETS_H

#define KERNEL_SCHEDULER_EVENTS \
	"sched_switch,sched_waking,sched_wakeup*,sched_migrate_task,sched_process_f*,sched_process_ex*"

#define KERNEL_INTERRUPT_EVENTS "irq_handler_*,irq_softirq_*,timer_hrtimer_expire_*"

/* These fire a few times for each block request, change of frequency, or round of reclaim. */
#define KERNEL_SYSTEM_EVENTS                                                                \
	"block_rq_insert,block_rq_issue,block_rq_requeue,block_rq_complete,"                \
	"power_cpu_frequency*,thermal_temperature,thermal_zone_trip,thermal_cdev_update,"   \
	"hw_pressure_update,cpuhp_enter,mm_vmscan_*_reclaim_begin,mm_vmscan_*_reclaim_end," \
	"module_init_*,"                                                                    \
	"mm_vmscan_kswapd_wake,mm_vmscan_kswapd_sleep,compaction_begin,compaction_end"

#endif
