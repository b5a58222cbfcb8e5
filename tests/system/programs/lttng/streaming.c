// SPDX-License-Identifier: MIT
/* Usage: streaming URL DEAD-URL. Makes sessions through liblttng-ctl, and prints the results. */
#include <stdio.h>
#include <stdlib.h>

#include <lttng/lttng.h>

int main(int argc, char **argv)
{
	struct lttng_session *sessions;
	int count;

	if (argc != 3)
		return 2;
	printf("%d ", lttng_create_session("plain", argv[1]));
	printf("%d ", lttng_create_session_live("live", argv[1], 250000));
	printf("%d ", lttng_create_session("dead", argv[2]) == -LTTNG_ERR_RELAYD_CONNECT_FAIL);
	printf("%d ", lttng_create_session("bad", "net://") == -LTTNG_ERR_INVALID);
	printf("%d ", lttng_create_session_live("local", "/tmp", 250000) == -LTTNG_ERR_INVALID);
	printf("%d\n", lttng_create_session_live("timeless", argv[1], 0) == -LTTNG_ERR_INVALID);
	count = lttng_list_sessions(&sessions);
	for (int i = 0; i < count; i++)
		printf("%s %s %u\n", sessions[i].name, sessions[i].path,
		       sessions[i].live_timer_interval);
	if (count >= 0)
		free(sessions);
	return count < 0;
}
