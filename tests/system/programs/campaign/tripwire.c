// SPDX-License-Identifier: MIT
/* A preload that kills weftd at the call that the file $WEFT_TRIPWIRE names. */
#undef _FILE_OFFSET_BITS
#undef _TIME_BITS
#include <dlfcn.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "board.h"
#include "daemon/ctf/ctf.h"
#include "lib/shared/sys.h"

static struct tripwire *wire;

static __attribute__((constructor)) void wire_map(void)
{
	const char *path = getenv("WEFT_TRIPWIRE");
	int fd;

	if (!path || strcmp(program_invocation_short_name, "weftd") != 0)
		return;
	fd = open(path, O_RDWR);
	wire = mmap(NULL, sizeof(*wire), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (wire == MAP_FAILED)
		abort();
	close(fd);
}

/* @own is the trip that counts only calls like this one, if there is such a trip. */
static bool is_due(enum trip own)
{
	return wire && load_acquire(&wire->countdown) > 0 &&
	       (READ_ONCE(wire->trip) == own || READ_ONCE(wire->trip) < TRIP_INSIDE_PACKET) &&
	       !add_relaxed(&wire->countdown, -1);
}

static void die(void)
{
	WRITE_ONCE(wire->victim, getpid());
	add_relaxed(&wire->nr_trips, 1);
	raise(SIGKILL);
}

#define REAL(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))

ssize_t pwrite64(int fd, const void *data, size_t size_bytes, off64_t offset)
{
	bool is_packet = size_bytes >= sizeof(struct ctf_packet) &&
			 ((const struct ctf_packet *)data)->magic == CTF_PACKET_MAGIC;

	if (is_due(is_packet ? TRIP_INSIDE_PACKET : TRIP_BEFORE)) {
		if (wire->trip != TRIP_BEFORE)
			REAL(pwrite64)
		(fd, data, size_bytes / (wire->trip == TRIP_AFTER ? 1 : 2), offset);
		die();
	}
	return REAL(pwrite64)(fd, data, size_bytes, offset);
}

#define WRAP(name, parameters, ...)                                                       \
	int name parameters                                                               \
	{                                                                                 \
		if (is_due(strstr(#name, "rename") ? TRIP_BEFORE_RENAME : TRIP_BEFORE)) { \
			if (wire->trip == TRIP_AFTER)                                     \
				REAL(name)(__VA_ARGS__);                                  \
			die();                                                            \
		}                                                                         \
		return REAL(name)(__VA_ARGS__);                                           \
	}

WRAP(rename, (const char *from, const char *to), from, to)
WRAP(renameat, (int from_fd, const char *from, int to_fd, const char *to), from_fd, from, to_fd, to)
WRAP(mkdirat, (int fd, const char *path, mode_t mode), fd, path, mode)
WRAP(unlinkat, (int fd, const char *path, int flags), fd, path, flags)
WRAP(ftruncate64, (int fd, off64_t size_bytes), fd, size_bytes)
