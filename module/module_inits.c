// SPDX-License-Identifier: GPL-2.0
/*
 * Direct probes on the init functions of kernel modules. The tracepoints give only a function's
 * address, so the modules that are on their way in are kept in a list.
 */

#include <linux/module.h>
#include <linux/rculist.h>
#include <linux/slab.h>
#include <trace/events/initcall.h>

#include "kernel_channel.h"

struct newcomer {
	struct list_head link;
	const struct module *module;
	initcall_t init;
	char name[MODULE_NAME_LEN];
	struct rcu_head rcu;
};

static DEFINE_MUTEX(newcomers_lock);
static LIST_HEAD(newcomers);

static void record_init(struct weft_kernel_channel *channel, enum weft_kernel_event event,
			const char *name, const void *scalars, u32 scalars_bytes)
{
	u32 name_bytes = strlen(name);
	struct weft_write write;
	void *fields;

	fields = weft_write_begin(&write, &channel->rings, event,
				  scalars_bytes + weft_last_part_bytes(name_bytes));
	if (!fields)
		return;
	memcpy(fields, scalars, scalars_bytes);
	weft_write_last_part(fields + scalars_bytes, name, name_bytes);
	weft_write_commit(&write);
}

static void record_if_module(void *channel, enum weft_kernel_event event, initcall_t init,
			     const void *scalars, u32 scalars_bytes)
{
	const struct newcomer *newcomer;

	rcu_read_lock();
	list_for_each_entry_rcu(newcomer, &newcomers, link) {
		if (newcomer->init == init)
			record_init(channel, event, newcomer->name, scalars, scalars_bytes);
	}
	rcu_read_unlock();
}

static void on_start(void *channel, initcall_t init)
{
	record_if_module(channel, WEFT_KERNEL_MODULE_INIT_BEGIN, init, "", 0);
}

static void on_finish(void *channel, initcall_t init, int result)
{
	const struct weft_module_init fields = { result };

	record_if_module(channel, WEFT_KERNEL_MODULE_INIT_END, init, &fields, sizeof(fields));
}

const struct weft_probe weft_init_probes[WEFT_NR_KERNEL_EVENTS] = {
	[WEFT_KERNEL_MODULE_INIT_BEGIN] = WEFT_PROBE(initcall_start, on_start),
	[WEFT_KERNEL_MODULE_INIT_END] = WEFT_PROBE(initcall_finish, on_finish),
};

/* An allocation this small does not fail unless the loader has been killed. */
static void newcomer_add(const struct module *module)
{
	struct newcomer *newcomer = kzalloc(sizeof(*newcomer), GFP_KERNEL);

	if (!newcomer)
		return;
	newcomer->module = module;
	newcomer->init = module->init;
	strscpy(newcomer->name, module->name, sizeof(newcomer->name));
	list_add_rcu(&newcomer->link, &newcomers);
}

/* NULL stands for every module. */
static void newcomer_remove(const struct module *module)
{
	struct newcomer *newcomer, *next;

	list_for_each_entry_safe(newcomer, next, &newcomers, link) {
		if (module && newcomer->module != module)
			continue;
		list_del_rcu(&newcomer->link);
		kfree_rcu(newcomer, rcu);
	}
}

static int on_module(struct notifier_block *block, unsigned long state, void *module)
{
	mutex_lock(&newcomers_lock);
	if (state == MODULE_STATE_COMING)
		newcomer_add(module);
	else
		newcomer_remove(module);
	mutex_unlock(&newcomers_lock);
	return NOTIFY_DONE;
}

static struct notifier_block module_block = { .notifier_call = on_module };

int weft_module_inits_init(void)
{
	return register_module_notifier(&module_block);
}

void weft_module_inits_exit(void)
{
	unregister_module_notifier(&module_block);
	newcomer_remove(NULL);
}
