# SPDX-License-Identifier: MIT
#
# Works out each kernel event's interrupt level from the entries and exits on its CPU, and compares
# the context "interrupt" with it. Prints each event that is wrong, and the kinds that it has seen.

function number_after(key)
{
	match($0, key " = [0-9]+")
	return substr($0, RSTART + length(key) + 3, RLENGTH - length(key) - 3) + 0
}

{
	cpu = number_after("cpu_id")
	tid = number_after("tid")
}

# A trace may begin within an interrupt, but no switch happens in one.
/ sched_switch: / { known[cpu] = 1 }
!known[cpu] { next }

/ (irq_handler|x86_irq_vectors_[a-z_]*)_entry: / { hard[cpu]++ }
/ irq_softirq_entry: / { soft[cpu]++ }
/ syscall_entry_/ { in_call[tid] = 1 }
/ syscall_exit_/ { in_call[tid] = 0 }

{
	level = hard[cpu] ? 2 : soft[cpu] ? 1 : 0
	# The kernel wakes ksoftirqd after the last handler, while it still serves softirqs.
	if (!level && / sched_waking: .*interrupt = 1 .* comm = "ksoftirqd/)
		next
	if (number_after("interrupt") != level)
		print "wrong: not at level " level ": " $0
}

/ timer_hrtimer_expire_entry: / { seen["timer"] }
/ x86_irq_vectors_(call_function|reschedule)[a-z_]*_entry: / { seen["IPI"] }
/ irq_softirq_entry: .* procname = "ksoftirqd/ { seen["softirq in ksoftirqd"] }
/ irq_softirq_entry: / && in_call[tid] { seen["softirq in a call"] }
/ sched_waking: / { seen["wake-up at level " level] }

/ (irq_handler|x86_irq_vectors_[a-z_]*)_exit: / { hard[cpu]-- }
/ irq_softirq_exit: / { soft[cpu]-- }

END {
	for (kind in seen)
		print kind
}
