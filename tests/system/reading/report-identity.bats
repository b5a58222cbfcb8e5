#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
# shellcheck disable=SC2016 # The dollars are jq's.
#
# Which thread fired an event, what it is called and how long it lived, on traces written by hand.

load ../lib/common
load ../lib/report

INNER_NS=4026532000

# task TID: the field with the identity of a task that the thread began.
task()
{
	printf 'weft_span=0x%x' $(($1 << 42 | 2 << 39 | 1))
}

# job BEGIN END CPU CONTEXTS
job()
{
	echo "$1 $3 a:job_begin $4"
	echo "$2 $3 a:job_end $4"
}

# fork TIME CPU PARENT CHILD
fork()
{
	echo "$1 $2 sched_process_fork parent_comm=${3%/*} parent_tid=${3#*/} parent_pid=${3#*/}" \
		"child_comm=${4%/*} child_tid=${4#*/} child_pid=${4#*/}"
}

# reuse_script EVENT: a task stays open, and two later processes with its pid fire EVENT.
reuse_script()
{
	local app='@vpid=10 @vtid=10 @procname=app'

	cat <<-END
		$(switch 0 0 sh/5 1 app/10)
		10 0 a:job_begin $app $(task 10)
		$(switch 50 0 app/10 16 sh/5)
		$(fork 100 0 sh/5 app/10)
		$(switch 110 0 sh/5 1 app/10)
		120 0 $1 $app
		$(switch 200 0 app/10 16 sh/5)
		$(fork 300 0 sh/5 app/10)
		$(switch 310 0 sh/5 1 app/10)
		320 0 $1 $app
		$(switch 330 0 app/10 1 app/11)
		340 0 a:note @vpid=10 @vtid=11 @procname=app
		$(switch 400 0 app/11 1 sh/5)
		500 0 a:job_end @vpid=20 @vtid=20 @procname=other $(task 20)
	END
}

@test "an open task does not last through later processes that the kernel gave its pid" {
	reuse_script a:note | write
	report
	holds '[.slowest[] | select(.open == "end").duration_ns] == [40000]'
}

@test "an open task does not last through later processes of which only a dump shows the birth" {
	reuse_script lttng_ust_statedump:start | grep -v sched_process_fork | write
	sed -i 's/^env {/& weft_format = 1;/' trace/*/metadata
	report
	holds '[.slowest[] | select(.open == "end").duration_ns] == [40000]'
}

@test "a thread has the name of its first event, though the kernel saw it take another before" {
	write <<-END
		$(fork 0 0 sh/5 sh/10)
		$(switch 10 0 sh/5 1 sh/10)
		$(switch 20 0 app/10 0 sh/5)
		$(switch 30 0 sh/5 1 app/10)
		$(job 40 50 0 '@vpid=10 @vtid=10 @procname=worker')
	END
	report
	holds 'slowest("a:job").thread.name == "worker"'
}

@test "a renamed thread in a namespace is the one that has just come back from a system call" {
	local ids='@vpid=1 @vtid=2 @procname=old'

	for contexts in "$ids" "$ids @pid_ns=$INNER_NS"; do
		write <<-END
			$(switch 0 0 sh/5 1 new/10)
			5 0 syscall_exit_read ret=0
			10 0 a:job_begin $contexts
			$(switch 20 0 new/10 0 sh/5)
			$(switch 50 0 sh/5 1 new/10)
			60 0 a:job_end $contexts
		END
		report
		holds 'slowest("a:job") | .thread.tid == 10 and spent(.kind == "preempted") == 30000'
	done
}

@test "a thread that is in a system call has fired no event that bears another name" {
	write <<-END
		$(switch 0 0 sh/5 1 new/10)
		5 0 syscall_exit_read ret=0
		6 0 syscall_entry_read fd=0
		$(job 10 60 0 "@vpid=1 @vtid=2 @procname=old @pid_ns=$INNER_NS")
	END
	report
	holds 'slowest("a:job").thread | .tid == 2 and .name == "old"'
}

@test "amid a loss, an id in a namespace is not taken for the kernel's id of another thread" {
	write <<-END
		$(switch 0 0 idle/0 0 sh/5)
		$(switch 0 1 idle/0 0 other/6)
		$(switch 20 0 other/7 1 sh/5)
		$(job 30 40 0 "@vpid=1 @vtid=5 @procname=app @pid_ns=$INNER_NS")
		100 1 lost 3
		$(switch 110 1 other/6 1 idle/0)
	END
	report
	holds 'slowest("a:job").thread | .name == "app" and .pid == 1'
}
