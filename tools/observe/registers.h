/* SPDX-License-Identifier: MIT */
/* The registers that unwinding needs: the number that perf gives each, by libunwind's number. */
#ifndef WEFT_OBSERVE_REGISTERS_H
#define WEFT_OBSERVE_REGISTERS_H

/* clang-format off */
#if defined(__x86_64__)
#define PERF_REGISTERS { 0, 3, 2, 1, 4, 5, 6, 7, 16, 17, 18, 19, 20, 21, 22, 23, 8 }
#define REGISTER_MASK 0xff01ffULL
#define REGISTER_SP 7
#define REGISTER_PC 16
#elif defined(__i386__)
#define PERF_REGISTERS { 0, 3, 2, 1, 4, 5, 6, 7, 8 }
#define REGISTER_MASK 0x1ffULL
#define REGISTER_SP 7
#define REGISTER_PC 8
#elif defined(__aarch64__)
#define PERF_REGISTERS { 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, \
			 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31, 32 }
#define REGISTER_MASK 0x1ffffffffULL
#define REGISTER_LINK 30
#define REGISTER_SP 31
#define REGISTER_PC 32
#elif defined(__arm__)
#define PERF_REGISTERS { 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15 }
#define REGISTER_MASK 0xffffULL
#define REGISTER_LINK 14
#define REGISTER_SP 13
#define REGISTER_PC 15
#else
/* Stacks are refused on this machine. */
#define PERF_REGISTERS { 0, 0 }
#define REGISTER_MASK 0ULL
#define REGISTER_SP 0
#define REGISTER_PC 1
#endif
/* clang-format on */

#define NR_REGISTERS (REGISTER_PC + 1)

#endif
