// SPDX-License-Identifier: MIT
#include "called.h"

extern "C" PROBED long throws(long id)
{
	call_enter(id);
	if (call_leave(id))
		throw id;
	return 0;
}

void scene_throw(void)
{
	long id = call_open("throws");

	try {
		throws(id);
	} catch (long) {
		call_close(id, "unwound");
	}
}

/* The exception lands in this function, and then goes on. */
extern "C" PROBED long cleans(long id)
{
	struct guard {
		long id, inner;

		~guard()
		{
			call_close(inner, "unwound");
			scene_throw();
			call_leave(id);
		}
	} guard = { id, (call_enter(id), call_open("throws")) };

	return throws(guard.inner);
}

extern "C" PROBED long catches(long id)
{
	long inner;

	call_enter(id);
	inner = call_open("cleans");
	try {
		cleans(inner);
	} catch (long) {
		call_close(inner, "unwound");
	}
	return call_leave(id);
}

void scene_cleanup(void)
{
	CALL(catches);
}

namespace shop
{
struct cart {
	long add(long id);
	long add(const char *name);
	long operator()(long id);
};

PROBED long cart::add(long id)
{
	call_enter(id);
	return call_leave(id);
}

PROBED long cart::add(const char *name)
{
	return *name;
}

PROBED long cart::operator()(long id)
{
	call_enter(id);
	return call_leave(id);
}
} // namespace shop

void scene_method(void)
{
	shop::cart cart;
	long id = call_open("shop::cart::add[long]");

	call_check(id, cart.add(id));
	id = call_open("cart::operator()");
	call_check(id, cart(id));
}
