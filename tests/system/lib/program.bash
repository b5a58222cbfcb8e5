# SPDX-License-Identifier: MIT
# shellcheck shell=bash
#
# Small programs that a test carries in itself.

# program [FLAG]... <SOURCE: builds "program" from C that needs no #include for libc.
program()
{
	cc -w -g -D_GNU_SOURCE -fno-builtin -pthread -o program \
		-include{dlfcn,fcntl,pthread,semaphore,signal,spawn,stdio,stdlib,string,unistd}.h \
		-includesys/{mman,prctl,syscall,wait}.h -xc - -xnone "$@"
}
