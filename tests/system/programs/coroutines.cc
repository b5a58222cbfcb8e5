// SPDX-License-Identifier: MIT
/* Spans in C++20: across exceptions, and in coroutines that overlap and move between threads. */
#include <coroutine>
#include <thread>

#include <weft/weft.h>

WEFT_SPAN(id, span, (u32, n));

namespace
{

struct task {
	struct promise_type {
		task get_return_object()
		{
			return { std::coroutine_handle<promise_type>::from_promise(*this) };
		}
		std::suspend_never initial_suspend()
		{
			return {};
		}
		std::suspend_never final_suspend() noexcept
		{
			return {};
		}
		void return_void()
		{
		}
		void unhandled_exception()
		{
		}
	};
	std::coroutine_handle<> handle;
};

/* Frames that outlive their callers, so that no compiler puts one on the stack. */
task tasks[3];

__attribute__((noinline)) void block(uint32_t n)
{
	weft_scope(id, span, n);
}

task serve(uint32_t n)
{
	weft_scope(id, span, n);

	co_await std::suspend_always{};
	block(n + 10);
}

uint32_t refuse()
{
	throw 1;
}

void throw_from(uint32_t n)
{
	weft_scope(id, span, n);

	if (n < 22)
		throw_from(n + 1);
	weft_scope(id, span, refuse());
}

} // namespace

int main()
{
	weft_scope(id, span, 0);

	for (uint32_t i = 0; i < 3; i++)
		tasks[i] = serve(i + 1);
	tasks[0].handle.resume();
	std::thread([] { tasks[1].handle.resume(); }).join();
	tasks[2].handle.destroy();
	try {
		throw_from(21);
	} catch (int) {
		block(23);
	}
}
