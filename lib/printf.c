// SPDX-License-Identifier: MIT
/* The event weft:printf. A static link takes this file only if the program uses it. */
#include <alloca.h>
#include <string.h>

#include <weft/weft.h>

#include "attach.h"
#include "early.h"
#include "format.h"
#include "lib/shared/sys.h"

/* The text lives on the caller's stack, so only a long one takes more than the first size. */
#define SHORT_TEXT_BYTES 256
#define MAX_TEXT_BYTES 4096

static const struct __attribute__((packed)) printf_layout {
	struct weft_desc head;
	char name[sizeof("weft:printf")];
	struct weft_field_desc field;
	char field_names[sizeof("msg\0")];
} printf_desc WEFT_DESCRIPTION = {
	{ WEFT_DESC_EVENT, sizeof(struct printf_layout), 1, WEFT_LEVEL_MAX, 0 },
	"weft:printf",
	{ WEFT_TYPE_UNSIGNED, WEFT_SHAPE_STRING, 1, WEFT_FIELD_TEXT, 0 },
	"msg\0",
};

struct weft_event weft_printf_event = { .enabled = &weft_never_enabled };

static COLD void printf_register(void)
{
	const struct weft_desc *const no_enums[] = { NULL };

	weft_register(&weft_printf_event, &printf_desc.head, no_enums);
	if (weft_attach())
		weft_early_register();
}

/* In a static link it must come before the program's constructors, whose priorities start at 101.
 */
static void (*constructor)(void)
	__attribute__((section(".init_array.00100"), used)) = printf_register;

static void __attribute__((format(printf, 1, 2))) printf_emit(const char *format, ...)
{
	char short_text[SHORT_TEXT_BYTES], *text = short_text;
	int saved_errno = errno;
	struct weft_part part;
	size_t length;
	va_list args;

	va_start(args, format);
	length = weft_format(text, sizeof(short_text), format, args);
	if (length > sizeof(short_text)) {
		size_t size_bytes = length < MAX_TEXT_BYTES ? length : MAX_TEXT_BYTES;

		text = alloca(size_bytes);
		errno = saved_errno;
		/* Another thread may be changing a string, so the two lengths can differ. */
		length = weft_format(text, size_bytes, format, args);
		if (length > size_bytes) {
			length = size_bytes;
			memset(text + length - 3, '.', 3);
		}
	}
	va_end(args);

	part = (struct weft_part){ text, length };
	weft_printf_event.emit(&weft_printf_event, NULL, &part, __builtin_return_address(0));
	errno = saved_errno;
}

void (*const weft_printf_call)(const char *format, ...) = printf_emit;
