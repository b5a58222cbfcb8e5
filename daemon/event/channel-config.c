// SPDX-License-Identifier: MIT
#include "daemon/event/channel-config.h"

#include <string.h>

struct channel_config *channel_config_create(const char *name, enum domain domain,
					     const struct channel_settings *settings)
{
	struct channel_config *config = NEW(struct channel_config);

	config->nr_users = 1;
	config->name = must(strdup(name));
	config->domain = domain;
	config->settings = *settings;
	CDS_INIT_LIST_HEAD(&config->rules);
	return config;
}

void channel_config_put(struct channel_config *config)
{
	struct rule *rule, *next;

	if (--config->nr_users)
		return;
	cds_list_for_each_entry_safe(rule, next, &config->rules, link)
		rule_destroy(rule);
	free(config->name);
	free(config);
}
