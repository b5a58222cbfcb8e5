// SPDX-License-Identifier: MIT
/*
 * Usage: wander MODE [SEED]
 *
 * Makes random calls to functions with all kinds of frame, through few call sites. Each call has a
 * number, which it fires just after its entry and just before its exit. Build it with
 * -finstrument-functions.
 */
#include <alloca.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include <weft/weft.h>

WEFT_EVENT(truth, in, (u32, call));
WEFT_EVENT(truth, out, (u32, call));

#define UNSEEN static __attribute__((no_instrument_function, noinline))
#define APART static __attribute__((noinline))
#define USE(pointer) __asm__ volatile("" : : "r"(pointer) : "memory")

#define NR_FIBERS 4
#define FIBER_BYTES (128 << 10)

/* Where a call may jump to. */
struct landing {
	sigjmp_buf place;
};

static struct fiber {
	ucontext_t context, *host;
	bool done;
} fibers[NR_FIBERS], *running;

static const char *mode;
static unsigned int seed, nr_calls, nr_signals;
static bool throws, jumps, raises;
static landing *volatile alarm_landing;

UNSEEN bool is(const char *name)
{
	return strstr(mode, name);
}

UNSEEN unsigned int pick(unsigned int count)
{
	return __atomic_add_fetch(&seed, 0x9e3779b9, __ATOMIC_RELAXED) % 65521 * 40503 / 7 % count;
}

UNSEEN unsigned int in()
{
	unsigned int call = __atomic_add_fetch(&nr_calls, 1, __ATOMIC_RELAXED);

	weft_trace(truth, in, call);
	return call;
}

UNSEEN void out(unsigned int call)
{
	weft_trace(truth, out, call);
}

/* gcc records the exit of a call that an exception leaves, and clang does not. */
#ifdef __clang__
#define BODY(...)                         \
	do {                              \
		unsigned int call = in(); \
		__VA_ARGS__;              \
		out(call);                \
	} while (0)
#else
#define BODY(...)                         \
	do {                              \
		unsigned int call = in(); \
		try {                     \
			__VA_ARGS__;      \
		} catch (int) {           \
			out(call);        \
			throw;            \
		}                         \
		out(call);                \
	} while (0)
#endif

UNSEEN void onward(int depth, landing *back);

APART void plain(int depth, landing *back)
{
	BODY(onward(depth, back));
}

static inline __attribute__((always_inline)) void inlined(int depth, landing *back)
{
	BODY(onward(depth, back));
}

UNSEEN void take_many(long a, long b, long c, long d, long e, long f, long g, long h, long i)
{
	USE(a + b + c + d + e + f + g + h + i);
}

APART void host(int depth, landing *back)
{
	static auto *volatile take = take_many;

	BODY(take(1, 2, 3, 4, 5, 6, 7, 8, 9); inlined(depth, back);
	     take(1, 2, 3, 4, 5, 6, 7, 8, 9));
}

APART void large(int depth, landing *back)
{
	char bytes[5000];

	BODY(USE(bytes); onward(depth, back));
}

APART void allocating(int depth, landing *back)
{
	BODY(USE(alloca(1 + pick(600))); onward(depth, back));
}

APART void variable(int depth, landing *back)
{
	BODY(char bytes[1 + pick(600)]; USE(bytes); inlined(depth, back));
}

/* Each level has the same call site. Any of them may be where an exception or a jump ends. */
APART void recursive(int levels, int depth, landing *back)
{
	landing here;

	BODY(
		bool catches = !pick(3); if (!levels) onward(depth, back);
		else if (!jumps || !catches || !sigsetjmp(here.place, 0)) try {
			recursive(levels - 1, depth, catches ? &here : back);
		} catch (int) {
			if (!catches)
				throw;
		});
}

/* The same with a small frame, and an exit hook that is a tail call. */
APART void catching(int levels, int depth, landing *back)
{
	BODY(
		if (!levels) onward(depth, back);
		else try { catching(levels - 1, depth, back); } catch (int) {
			if (pick(2))
				throw;
		});
}

/* Its exit lies below the calls that it has just caught. */
APART void growing(int levels)
{
	BODY(
		if (!levels) throw 1;
		try { growing(levels - 1); } catch (int) { USE(alloca(4000)); });
}

APART void yield()
{
	BODY(swapcontext(&running->context, running->host));
}

UNSEEN void onward(int depth, landing *back)
{
	static void (*const kinds[])(int, landing *) = { plain, host, large, allocating, variable };

	if (running && !pick(3))
		yield();
	if (raises && !pick(20))
		raise(SIGALRM);
	if (throws && !pick(8))
		throw 1;
	if (jumps && !pick(8))
		siglongjmp(back->place, 1);
	for (int i = depth ? 1 + pick(2) : 0; i; i--) {
		unsigned int kind = pick(7);

		if (kind == 5)
			recursive(is("deep") ? pick(90) : pick(4), depth - 1, back);
		else if (kind == 6)
			catching(is("deep") ? pick(90) : pick(4), depth - 1, back);
		else
			kinds[kind](depth - 1, back);
	}
}

APART void round()
{
	landing here;

	BODY(
		if (!sigsetjmp(here.place, 1)) try {
			alarm_landing = is("escape") ? &here : nullptr;
			onward(5, &here);
		} catch (int) {} alarm_landing = nullptr);
}

APART void *rounds(void *)
{
	BODY(for (int i = 0; i < (is("deep") ? 4 : 20) || (is("timer") && nr_signals < 40); i++)
		     round());
	return nullptr;
}

APART void handler(int)
{
	BODY(nr_signals++; if (alarm_landing && !pick(2)) siglongjmp(alarm_landing->place, 1));
}

APART void fiber_run()
{
	BODY(round(); yield(); round(); running->done = true);
}

/* As a scheduler in a library, which fires nothing after the fiber has left its thread. */
UNSEEN void *fiber_resume(void *)
{
	ucontext_t here;

	running->host = &here;
	swapcontext(&here, &running->context);
	return nullptr;
}

UNSEEN void fiber_start()
{
	fiber_run();
	setcontext(running->host);
}

APART void fibers_run(char *stacks)
{
	unsigned int call = in();
	pthread_t thread;

	for (int i = 0; i < NR_FIBERS; i++) {
		getcontext(&fibers[i].context);
		fibers[i].context.uc_stack = { stacks + i * FIBER_BYTES, 0, FIBER_BYTES };
		makecontext(&fibers[i].context, fiber_start, 0);
	}
	for (int left = NR_FIBERS; left;) {
		running = &fibers[pick(NR_FIBERS)];
		if (running->done)
			continue;
		if (is("moving") && pick(2) &&
		    !pthread_create(&thread, nullptr, fiber_resume, nullptr))
			pthread_join(thread, nullptr);
		else
			fiber_resume(nullptr);
		left -= running->done;
	}
	running = nullptr;
	out(call);
}

UNSEEN void signals_prepare()
{
	stack_t alternate = { malloc(FIBER_BYTES), 0, FIBER_BYTES };
	struct sigaction action = {};
	itimerval often = { { 0, 50 }, { 0, 50 } };

	action.sa_handler = handler;
	action.sa_flags = is("alternate") ? SA_ONSTACK : 0;
	sigaltstack(&alternate, nullptr);
	sigaction(SIGALRM, &action, nullptr);
	if (is("timer"))
		setitimer(ITIMER_REAL, &often, nullptr);
}

APART void run()
{
	char carved[NR_FIBERS * FIBER_BYTES];
	unsigned int call = in();
	pthread_t threads[3];

	if (is("fibers")) {
		fibers_run(is("carved") ? carved : (char *)malloc(sizeof(carved)));
	} else if (is("threads")) {
		for (pthread_t &thread : threads)
			pthread_create(&thread, nullptr, rounds, nullptr);
		for (pthread_t thread : threads)
			pthread_join(thread, nullptr);
	} else if (is("growing")) {
		growing(3);
	} else {
		if (is("fork") && fork())
			wait(nullptr);
		rounds(nullptr);
	}
	out(call);
}

__attribute__((no_instrument_function)) int main(int argc, char **argv)
{
	mode = argv[1];
	seed = argc > 2 ? strtol(argv[2], nullptr, 10) * 1000003 : 0;
	throws = is("throw");
	jumps = is("jump");
	raises = is("raise");
	signals_prepare();
	run();
	signal(SIGALRM, SIG_IGN);
}
