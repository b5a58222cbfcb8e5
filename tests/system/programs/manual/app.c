// SPDX-License-Identifier: MIT
/* The "./app" of the manual's examples. It has each event that they name. */
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#include <weft/weft.h>

#define NR_ORDERS 200
#define STALL_US 30000

WEFT_EVENT(shop, order, (u64, id), (string, item), (u32, size));
WEFT_EVENT(shop, poll, (u32, size));
WEFT_EVENT(db, query, (u32, size));
WEFT_EVENT(app, named, (string, name));
WEFT_EVENT(app, failed, (i32, code));
WEFT_SPAN(app, request);
WEFT_EVENT(camera, frame, (u32, frame_id));
WEFT_EVENT(brake, command, (u32, frame_id));
WEFT_EVENT(ros2, rclcpp_callback_register, (ptr, callback), (string, symbol));
WEFT_EVENT(ros2, callback_start, (ptr, callback));
WEFT_EVENT(ros2, callback_end, (ptr, callback));

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void order_take(unsigned int id)
{
	weft_trace(shop, order, id, id % 4 ? "coffee" : "tea", id * 32);
}

static void stall(void)
{
	weft_scope(app, request);

	weft_trace(ros2, callback_start, &lock);
	pthread_mutex_lock(&lock);
	usleep(STALL_US);
	pthread_mutex_unlock(&lock);
	weft_trace(ros2, callback_end, &lock);
}

int main(void)
{
	void *volatile block = malloc(5000);

	weft_trace(app, named, "till");
	weft_trace(ros2, rclcpp_callback_register, &lock, "on_frame");
	for (unsigned int id = 1; id < NR_ORDERS; id++)
		order_take(id);
	weft_trace(shop, poll, 8192);
	weft_trace(db, query, 100);
	weft_trace(db, query, 5000);
	weft_trace(camera, frame, 7);
	stall();
	weft_trace(brake, command, 7);
	order_take(NR_ORDERS);
	weft_trace(app, failed, 11);
	weft_trace(app, failed, 12);
	free(block);
	return 0;
}
