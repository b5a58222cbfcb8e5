/* SPDX-License-Identifier: MIT */
#ifndef WEFT_DESCRIBE_H
#define WEFT_DESCRIBE_H

#include <weft/weft.h>

/* Descriptions alone: they are in no section, and no constructor registers them. */
/* clang-format off */
#define DESCRIBE(id, name, ...) DESCRIBE_FIELDS(id, name, WEFT_FIELDS(, __VA_ARGS__))
#define DESCRIBE_FIELDS(id, name, fields) \
	static const struct __attribute__((packed)) id##_layout { \
		struct weft_desc head; \
		char weft_name[sizeof(name)]; \
		WEFT_EACH(WEFT_MEMBER, fields) \
	} id = { \
		{ WEFT_DESC_EVENT, sizeof(struct id##_layout), 0 WEFT_EACH(WEFT_COUNT, fields), \
		  WEFT_LEVEL_DEFAULT, 0 }, \
		name, WEFT_EACH(WEFT_VALUE, fields) \
	}
/* clang-format on */

#endif
