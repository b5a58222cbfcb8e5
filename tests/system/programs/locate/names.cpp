// SPDX-License-Identifier: MIT
// Functions whose symbols are far from the names that people write.
#include <cstdio>
#include <stdexcept>
#include <string>

#define KEPT __attribute__((noinline, used))

static volatile int sink;

namespace shop
{
struct Order {
	KEPT Order()
	{
		sink = 1;
	}
	KEPT virtual ~Order()
	{
		sink = 2;
	}
	KEPT int price(int n)
	{
		return n + sink;
	}
	KEPT int price(const char *text)
	{
		return *text + sink;
	}
	KEPT int price(const char *text) const
	{
		return *text - sink;
	}
	KEPT std::string label()
	{
		return std::to_string(sink);
	}
	KEPT int rename(const std::string &to)
	{
		return to[0];
	}
	KEPT int rename(long to)
	{
		return (int)to * 5;
	}
	KEPT int operator()(int n)
	{
		return n * sink;
	}
	KEPT int operator[](int n)
	{
		return n / sink;
	}
	KEPT bool operator<(const Order &) const
	{
		return sink < 4;
	}
	KEPT Order &operator<<(int n)
	{
		sink = n;
		return *this;
	}
	KEPT operator bool() const
	{
		return sink > 9;
	}
	KEPT static void *operator new[](size_t size)
	{
		return ::operator new(size + sink);
	}
};

template <typename T> struct Shelf {
	KEPT T take(T n)
	{
		return n + sink;
	}
};
template struct Shelf<int>;

template <typename T> KEPT T twice(T n)
{
	return 2 * n + sink;
}
template int twice(int);
template long twice(long);

KEPT int total(int n)
{
	return n + 7 * sink;
}
} // namespace shop

namespace
{
KEPT int hidden(int n)
{
	return n ^ sink;
}
} // namespace

KEPT int total(int n)
{
	return n + 9 * sink;
}

KEPT void thrower(int n)
{
	if (n)
		throw std::runtime_error("thrown");
}

KEPT int catcher(int n)
{
	try {
		thrower(n);
	} catch (const std::exception &error) {
		return *error.what();
	}
	return 0;
}

int main(int argc, char **)
{
	shop::Order *volatile order = new shop::Order;

	delete order;
	return catcher(argc) != 't';
}
