// SPDX-License-Identifier: MIT
#include "daemon/base/socket.h"

#include <pthread.h>
#include <signal.h>
#include <sys/time.h>
#include <unistd.h>

#define INTERRUPT_PERIOD_US 500

/* The process has one timer, and its signal goes to the one thread that has it unblocked. */
static pthread_mutex_t timer_lock = PTHREAD_MUTEX_INITIALIZER;

static void interrupt(int signal_number)
{
}

static void alarm_mask(int how)
{
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, SIGALRM);
	pthread_sigmask(how, &set, NULL);
}

static void timer_set(long period_us)
{
	struct timeval period = { .tv_usec = period_us };

	setitimer(ITIMER_REAL, &(struct itimerval){ period, period }, NULL);
}

void socket_close_init(void)
{
	alarm_mask(SIG_BLOCK);
	sigaction(SIGALRM, &(struct sigaction){ .sa_handler = interrupt }, NULL);
}

/* The kernel does not linger while a signal is pending. */
void socket_close_promptly(int fd)
{
	pthread_mutex_lock(&timer_lock);
	alarm_mask(SIG_UNBLOCK);
	timer_set(INTERRUPT_PERIOD_US);
	close(fd);
	timer_set(0);
	alarm_mask(SIG_BLOCK);
	pthread_mutex_unlock(&timer_lock);
}
