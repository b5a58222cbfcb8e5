# SPDX-License-Identifier: MIT
# shellcheck shell=dash disable=SC2016
#
# Makes the traces that causes.bats judges, first without the module and then with it.

# A ping over the loopback is received within its system call. A move to another CPU takes an IPI.
levels()
{
	weft record -o trace --syscall sendto \
		-k 'sched_switch,sched_waking,irq_handler_*,irq_softirq_e*,timer_hrtimer_expire_*' \
		-k 'x86_irq_vectors_*_entry,x86_irq_vectors_*_exit' -- sh -c \
		'for cpu in 0 1 0 1; do ping -c 1 127.0.0.1; taskset -c $cpu usleep 20000; done
		ping -c 1 127.0.0.1'
}

ip link set lo up
echo 1 >/sys/kernel/rcu_expedited
export HOME=/out

part tracefs/levels levels
daemon_end
insmod /weft.ko
part module/levels levels
