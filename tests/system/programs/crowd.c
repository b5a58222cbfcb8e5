// SPDX-License-Identifier: MIT
/*
 * Usage: crowd SOCKET COUNT mute|half|deaf COMMAND...
 *
 * Runs COMMAND while COUNT clients of a daemon stall: before a request, inside one, or with replies
 * that they do not read. Then each goes on, and the first line that it gets is printed.
 */
#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "testing.h"

#define MAX_CLIENTS 512

static const char request[] = "{\"verb\": \"hello\"}\n";

/* Until the daemon takes no more, which is when it cannot get rid of its replies. */
static void flood(int fd)
{
	static char requests[1000 * (sizeof(request) - 1) + 1];

	for (char *at = requests; at < requests + sizeof(requests) - 1;)
		at = stpcpy(at, request);
	do {
		while (send(fd, requests, strlen(requests), MSG_DONTWAIT | MSG_NOSIGNAL) > 0)
			;
	} while (poll(&(struct pollfd){ .fd = fd, .events = POLLOUT }, 1, 200) == 1);
}

int main(int argc, char **argv)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	size_t count, sent_bytes;
	int fds[MAX_CLIENTS];
	char line[1024];
	pid_t pid;

	CHECK(argc > 4 && number(argv[2]) <= MAX_CLIENTS);
	alarm(120);
	count = number(argv[2]);
	sent_bytes = strcmp(argv[3], "half") ? 0 : sizeof(request) / 2;
	snprintf(address.sun_path, sizeof(address.sun_path), "%s", argv[1]);
	for (size_t i = 0; i < count; i++) {
		fds[i] = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
		CHECK(!connect(fds[i], (struct sockaddr *)&address, sizeof(address)));
		send(fds[i], request, sent_bytes, MSG_NOSIGNAL);
		if (!strcmp(argv[3], "deaf"))
			flood(fds[i]);
	}

	pid = fork_flushed();
	if (!pid)
		CHECK(!execvp(argv[4], argv + 4));
	CHECK(wait_for(pid) == 0);

	for (size_t i = 0; i < count; i++) {
		FILE *in = fdopen(fds[i], "r");

		send(fds[i], request + sent_bytes, strlen(request + sent_bytes),
		     MSG_DONTWAIT | MSG_NOSIGNAL);
		fputs(fgets(line, sizeof(line), in) ? line : "nothing\n", stdout);
		fclose(in);
	}
	return 0;
}
