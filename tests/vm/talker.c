// SPDX-License-Identifier: MIT
/*
 * Usage: talker client|server tcp|udp MEMORY PAUSE_US
 *
 * One of two guests that exchange messages, and that share the file MEMORY. The server slews its
 * clock. Both print what their time-stamp counters show around some events, and how far the other's
 * is ahead at least. Those counters are the host's plus a constant, whatever the clocks do.
 */
#include <arpa/inet.h>
#include <fcntl.h>
#include <inttypes.h>
#include <netinet/tcp.h>
#include <sys/mman.h>
#include <sys/timex.h>
#include <weft/weft.h>

#include "../system/programs/testing.h"

WEFT_EVENT(talk, asked, (u32, id));
WEFT_EVENT(talk, heard, (u32, id));
WEFT_EVENT(talk, answered, (u32, id));
WEFT_EVENT(talk, told, (u32, id));
WEFT_EVENT(talk, mark, (u32, number));

#define NR_ROUNDS 200
#define NR_MARKS 20
#define NR_LOOKS 100000
#define LOOKS_AT_ONCE 400
#define LONG_BYTES 20000
#define PPM 65536L

struct side {
	uint64_t stage, ticks;
};

static volatile struct side *own, *other;
static bool is_server, is_tcp;
static useconds_t pause_us;

static uint64_t ticks_read(void)
{
#ifdef __x86_64__
	return __builtin_ia32_rdtsc();
#else
	errx(2, "only x86 guests have the host's counter");
#endif
}

static void other_await(void)
{
	for (own->stage++; other->stage < own->stage;)
		usleep(500);
}

/* What the other guest wrote, it had read from its counter before now. */
static void counters_compare(void)
{
	int64_t lead = INT64_MIN;

	other_await();
	for (int i = 0; i < NR_LOOKS; i++) {
		uint64_t theirs = other->ticks, ours = ticks_read();

		own->ticks = ours;
		if (theirs && (int64_t)(theirs - ours) > lead)
			lead = (int64_t)(theirs - ours);
		/* On a busy host, the other guest runs right after this one only if this one
		 * sleeps. */
		if (!(i % LOOKS_AT_ONCE))
			usleep(50);
	}
	other_await();
	if (lead == INT64_MIN)
		lead = (int64_t)(other->ticks - ticks_read());
	printf("lead %" PRId64 "\n", lead);
}

static void marks_make(const char *phase)
{
	static uint32_t count;

	for (int i = 0; i < NR_MARKS; i++, count++) {
		uint64_t before = ticks_read(), after;

		weft_trace(talk, mark, count);
		after = ticks_read();
		printf("mark %s %u %" PRIu64 " %" PRIu64 "\n", phase, count, before, after);
	}
}

static void clock_slew(long ppm)
{
	CHECK(getenv("WEFT_GUEST"));
	CHECK(adjtimex(&(struct timex){ .modes = ADJ_FREQUENCY, .freq = ppm * PPM }) >= 0);
}

static int socket_open(void)
{
	struct sockaddr_in here = {
		AF_INET, htons(7000), { htonl(0x0a000001 + is_server) }, { 0 }
	};
	struct sockaddr_in there = {
		AF_INET, htons(7000), { htonl(0x0a000002 - is_server) }, { 0 }
	};
	int fd = socket(AF_INET, is_tcp ? SOCK_STREAM : SOCK_DGRAM, 0);

	CHECK(!bind(fd, (void *)&here, sizeof(here)));
	CHECK(!is_tcp || !setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int)));
	CHECK(!is_tcp || !is_server || !listen(fd, 1));
	other_await();
	if (is_tcp && is_server)
		return accept(fd, NULL, NULL);
	CHECK(!connect(fd, (void *)&there, sizeof(there)));
	return fd;
}

/* Some messages fill many segments. */
static void message_pass(int fd, uint32_t id, bool sends)
{
	static uint32_t words[LONG_BYTES / sizeof(uint32_t)];
	ssize_t size_bytes = is_tcp && id % 10 == 9 ? LONG_BYTES : 12;

	words[0] = id;
	CHECK((sends ? send(fd, words, (size_t)size_bytes, 0) :
		       recv(fd, words, (size_t)size_bytes, MSG_WAITALL)) == size_bytes);
	CHECK(words[0] == id);
}

static void round_play(int fd, uint32_t id)
{
	if (is_server) {
		message_pass(fd, id, false);
		weft_trace(talk, heard, id);
		weft_trace(talk, answered, id);
		message_pass(fd, id, true);
		return;
	}
	weft_trace(talk, asked, id);
	message_pass(fd, id, true);
	message_pass(fd, id, false);
	weft_trace(talk, told, id);
	usleep(pause_us);
}

int main(int argc, char **argv)
{
	struct side *sides;
	int fd;

	CHECK(argc == 5);
	pause_us = (useconds_t)number(argv[4]);
	is_server = !strcmp(argv[1], "server");
	is_tcp = !strcmp(argv[2], "tcp");
	sides = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, open(argv[3], O_RDWR), 0);
	CHECK(sides != MAP_FAILED);
	own = &sides[is_server];
	other = &sides[!is_server];
	if (is_server)
		clock_slew(450);
	else
		marks_make("before");
	counters_compare();
	marks_make("start");
	fd = socket_open();
	for (uint32_t id = 0; id < NR_ROUNDS; id++) {
		if (is_server && id == NR_ROUNDS / 3)
			clock_slew(150);
		if (is_server && id == NR_ROUNDS / 2)
			marks_make("middle");
		round_play(fd, id);
	}
	marks_make("end");
	counters_compare();
	if (!is_server)
		marks_make("after");
	return 0;
}
