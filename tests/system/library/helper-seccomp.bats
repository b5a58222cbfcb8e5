#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# The preload helpers in a program that installs a seccomp filter.

load ../lib/common
load ../lib/program

# confined_program <SOURCE: after its call of confine(), any call but futex and exit_group kills it.
confined_program()
{
	cat - /dev/fd/4 <<-'EOF' | program -includelinux/{filter,seccomp}.h
		static void confine(void) {
			struct sock_filter steps[] = {
				BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
				BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_futex, 2, 0),
				BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_exit_group, 1, 0),
				BPF_STMT(BPF_RET, SECCOMP_RET_KILL_PROCESS),
				BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW) };
			if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
			    syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &(struct sock_fprog){ 5, steps }))
				abort(); }
	EOF
} 4<&0

@test "a program with a seccomp filter and no events of its own lives to exit" {
	confined_program <<<'int main(void) { confine(); }'
	for flag in --locks --malloc --functions; do
		record "$flag" -- ./program
		[ "$(events | grep -c ^weft_process:exit)" -eq 1 ]
	done
}

@test "a program and its child lock under a seccomp filter, up to their last destructor" {
	cc -shared -fPIC -o late.so -include pthread.h -xc - <<-'EOF'
		pthread_mutex_t late;
		__attribute__((destructor)) static void end(void) { pthread_mutex_lock(&late); }
	EOF
	confined_program <<-'EOF'
		int main(void) {
			static pthread_mutex_t mutex = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
			int status = 0;
			dlopen("./late.so", RTLD_NOW);
			if (fork()) wait(&status);
			confine();
			return pthread_mutex_lock(&mutex) || pthread_mutex_unlock(&mutex) || status; }
	EOF
	./program
	record --locks --malloc -- ./program
	[ "$(events | grep -c 'mutex_lock_acq:')" -eq 4 ]
	[ "$(events | grep -c ^weft_process:exit)" -eq 2 ]
}
