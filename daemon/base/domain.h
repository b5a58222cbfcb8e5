/* SPDX-License-Identifier: MIT */
/* The two sources of events. */
#ifndef WEFTD_BASE_DOMAIN_H
#define WEFTD_BASE_DOMAIN_H

enum domain {
	DOMAIN_USER,
	DOMAIN_KERNEL,
};

#define NR_DOMAINS (DOMAIN_KERNEL + 1)

static inline const char *domain_name(enum domain domain)
{
	return domain == DOMAIN_KERNEL ? "kernel" : "user";
}

#endif
