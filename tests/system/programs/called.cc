// SPDX-License-Identifier: MIT
/* For -finstrument-functions: calls with mangled names, one of which is left by longjmp(). */
#include <pthread.h>
#include <setjmp.h>
#include <stdlib.h>
#include <unistd.h>

namespace shop
{
static jmp_buf back;
static pthread_mutex_t till = PTHREAD_MUTEX_INITIALIZER;
static void *volatile kept;

template <typename T> struct Cart {
	static void weigh(T)
	{
		usleep(20000);
	}
};

static void flee()
{
	longjmp(back, 1);
}

static void *pay(void *)
{
	pthread_mutex_lock(&till);
	pthread_mutex_unlock(&till);
	return kept = malloc(54321);
}

static void order(int count)
{
	for (int i = 0; i < count; i++)
		Cart<long>::weigh(i);
	if (!setjmp(back))
		flee();
}
} // namespace shop

int main()
{
	pthread_t payer;

	pthread_mutex_lock(&shop::till);
	pthread_create(&payer, NULL, shop::pay, NULL);
	/* glibc's mutex turns to 2 once it has a waiter. */
	while (__atomic_load_n(&shop::till.__data.__lock, __ATOMIC_RELAXED) != 2)
		usleep(1000);
	shop::order(3);
	pthread_mutex_unlock(&shop::till);
	return pthread_join(payer, NULL);
}
