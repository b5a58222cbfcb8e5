// SPDX-License-Identifier: GPL-2.0
/* A module with no trace events, whose init function sleeps and then returns what it is told to. */

#include <linux/delay.h>
#include <linux/module.h>

static int result;
module_param(result, int, 0);

static int __init sleepy_init(void)
{
	msleep(50);
	return result;
}
module_init(sleepy_init);

static void __exit sleepy_exit(void)
{
}
module_exit(sleepy_exit);

MODULE_DESCRIPTION("A slow init function for Weft's tests");
MODULE_LICENSE("GPL");
