// SPDX-License-Identifier: MIT
#include "daemon/event/settings.h"
#include "tools/ctl/call.h"

static uint64_t default_block_bytes(const struct lttng_domain *domain)
{
	return domain->type == LTTNG_DOMAIN_KERNEL ? DEFAULT_KERNEL_BLOCK_BYTES :
						     DEFAULT_USER_BLOCK_BYTES;
}

void lttng_channel_set_default_attr(struct lttng_domain *domain, struct lttng_channel_attr *attr)
{
	if (domain && attr)
		*attr = (struct lttng_channel_attr){
			.overwrite = -1,
			.subbuf_size = default_block_bytes(domain),
			.num_subbuf = DEFAULT_BLOCKS,
			.output = LTTNG_EVENT_MMAP,
		};
}

struct lttng_channel *lttng_channel_create(struct lttng_domain *domain)
{
	struct lttng_channel *channel = domain ? calloc(1, sizeof(*channel)) : NULL;

	if (channel)
		lttng_channel_set_default_attr(domain, &channel->attr);
	return channel;
}

void lttng_channel_destroy(struct lttng_channel *channel)
{
	free(channel);
}

int lttng_channel_set_blocking_timeout(struct lttng_channel *channel, int64_t timeout)
{
	if (!channel || timeout < -1)
		return ctl_fail(LTTNG_ERR_INVALID,
				"the channel is NULL, or the time-out below -1.");
	channel->attr.weft_blocking_timeout = timeout;
	return 0;
}

/* A channel that exists takes no settings, so defaults are left unsaid. */
static void number_set(json_t *settings, const char *key, uint64_t value, uint64_t usual)
{
	if (value != usual)
		json_object_set_new(settings, key, json_integer((json_int_t)value));
}

int lttng_enable_channel(struct lttng_handle *handle, struct lttng_channel *channel)
{
	const struct lttng_channel_attr *attr;
	json_t *settings;

	if (!handle || !channel)
		return ctl_fail(LTTNG_ERR_INVALID, "the handle or the channel is NULL.");
	attr = &channel->attr;
	if (attr->overwrite > 0 && attr->weft_blocking_timeout)
		return ctl_fail(LTTNG_ERR_INVALID, "a channel cannot both overwrite and wait.");
	settings = json_pack(
		"{so ss*}", "channel",
		*channel->name ? NAME_JSON(channel->name) : json_string(DEFAULT_CHANNEL), "mode",
		attr->weft_blocking_timeout ? "block" :
		attr->overwrite > 0	    ? "overwrite" :
		attr->overwrite		    ? NULL :
					      "discard");
	if (attr->weft_blocking_timeout > 0)
		number_set(settings, "timeout_us", (uint64_t)attr->weft_blocking_timeout, 0);
	number_set(settings, "block_bytes", attr->subbuf_size,
		   default_block_bytes(&handle->domain));
	number_set(settings, "blocks", attr->num_subbuf, DEFAULT_BLOCKS);
	number_set(settings, "switch_timer_us", attr->switch_timer_interval, 0);
	number_set(settings, "read_timer_us", attr->read_timer_interval, 0);
	number_set(settings, "file_bytes", attr->tracefile_size, 0);
	number_set(settings, "file_count", attr->tracefile_count, 0);
	if (handle->domain.type == LTTNG_DOMAIN_UST &&
	    handle->domain.buf_type == LTTNG_BUFFER_PER_PID)
		json_object_set_new(settings, "per_pid", json_true());
	return ctl_domain_call(handle, NULL, "enable-channel", settings);
}

int lttng_disable_channel(struct lttng_handle *handle, const char *name)
{
	return ctl_domain_call(handle, name, "disable-channel", NULL);
}
