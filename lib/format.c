// SPDX-License-Identifier: MIT
#include "format.h"

#include <errno.h>
#include <float.h>
#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/types.h>
#include <wchar.h>

#include "quad.h"

#define MAX_WIDTH 1000000

/* With a double and no more digits than this, snprintf() works on its stack alone. */
#define MAX_FLOAT_DIGITS 64

/* strerror() translates, under a lock. This does not, and glibc has had it since 2.32. */
extern const char *glibc_strerrordesc(int error) __asm__("strerrordesc_np")
	__attribute__((weak, visibility("default")));

struct output {
	char *buffer;
	size_t size_bytes;
	size_t length;
};

struct spec {
	bool left, zero, alternate;
	char sign; /* what goes before a positive number: '+', ' ' or nothing */
	size_t width;
	int precision; /* negative if none was given */
	char size; /* a length modifier; 'H' is hh and 'L' is also ll */
	char conversion;
};

static size_t room(const struct output *out, size_t wanted)
{
	size_t left = out->length < out->size_bytes ? out->size_bytes - out->length : 0;

	return wanted < left ? wanted : left;
}

static void put(struct output *out, const char *text, size_t length)
{
	if (room(out, length))
		memcpy(out->buffer + out->length, text, room(out, length));
	out->length += length;
}

static void fill(struct output *out, char c, size_t length)
{
	if (room(out, length))
		memset(out->buffer + out->length, c, room(out, length));
	out->length += length;
}

static void put_padded(struct output *out, const struct spec *spec, const char *prefix,
		       size_t zeroes, const char *text, size_t length)
{
	size_t used = strlen(prefix) + zeroes + length;
	size_t padding = spec->width > used ? spec->width - used : 0;

	fill(out, ' ', !spec->left && !spec->zero ? padding : 0);
	put(out, prefix, strlen(prefix));
	fill(out, '0', zeroes + (!spec->left && spec->zero ? padding : 0));
	put(out, text, length);
	fill(out, ' ', spec->left ? padding : 0);
}

static void put_string(struct output *out, struct spec *spec, const char *text)
{
	size_t most = spec->precision < 0 ? SSIZE_MAX : (size_t)spec->precision;

	text = text ? text : "(null)";
	spec->zero = false;
	put_padded(out, spec, "", 0, text, strnlen(text, most));
}

/* Wide characters come out as UTF-8, whatever the locale. */
static size_t utf8_encode(char *bytes, uint32_t c)
{
	size_t length = c < 0x80 ? 1 : c < 0x800 ? 2 : c < 0x10000 ? 3 : 4;

	for (size_t i = length - 1; i; i--, c >>= 6)
		bytes[i] = (char)(0x80 | (c & 0x3f));
	bytes[0] = (char)(length == 1 ? c : (0xf00U >> length | c));
	return length;
}

static COLD NOINLINE void put_wide(struct output *out, const struct spec *spec, const wchar_t *text)
{
	size_t most = spec->precision < 0 ? SIZE_MAX : (size_t)spec->precision;
	size_t length = 0, count = 0, padding;
	char bytes[4];

	text = text ? text : L"(null)";
	while (length < most && text[count] &&
	       utf8_encode(bytes, (uint32_t)text[count]) <= most - length)
		length += utf8_encode(bytes, (uint32_t)text[count++]);
	padding = spec->width > length ? spec->width - length : 0;
	fill(out, ' ', spec->left ? 0 : padding);
	for (size_t i = 0; i < count; i++)
		put(out, bytes, utf8_encode(bytes, (uint32_t)text[i]));
	fill(out, ' ', spec->left ? padding : 0);
}

static void put_integer(struct output *out, struct spec *spec, const char *prefix, uint64_t value)
{
	const char *digits = spec->conversion == 'X' ? "0123456789ABCDEF" : "0123456789abcdef";
	unsigned int base = spec->conversion == 'o' ? 8 : strchr("xXp", spec->conversion) ? 16 : 10;
	size_t least = spec->precision < 0 ? 1 : (size_t)spec->precision, length = 0;
	char text[22];

	for (; value; value /= base)
		text[sizeof(text) - ++length] = digits[value % base];
	if (spec->alternate && base == 8 && least <= length)
		least = length + 1;
	spec->zero &= spec->precision < 0;
	put_padded(out, spec, prefix, least > length ? least - length : 0,
		   text + sizeof(text) - length, length);
}

static void put_signed(struct output *out, struct spec *spec, int64_t value)
{
	char sign[] = { (char)(value < 0 ? '-' : spec->sign), '\0' };

	put_integer(out, spec, sign, value < 0 ? -(uint64_t)value : (uint64_t)value);
}

static void put_unsigned(struct output *out, struct spec *spec, uint64_t value)
{
	bool hex = spec->alternate && value && strchr("xX", spec->conversion);

	put_integer(out, spec, !hex ? "" : spec->conversion == 'X' ? "0X" : "0x", value);
}

static void put_pointer(struct output *out, struct spec *spec, const void *pointer)
{
	spec->precision = -1;
	if (pointer)
		put_integer(out, spec, "0x", (uintptr_t)pointer);
	else
		put_string(out, spec, "(nil)");
}

static COLD NOINLINE double narrow(long double value)
{
#if LDBL_MANT_DIG == 113 && __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__
	return weft_quad_narrow(&value);
#else
	return (double)value;
#endif
}

static void put_float(struct output *out, struct spec *spec, double value)
{
	char format[8] = "%", text[320 + MAX_FLOAT_DIGITS], prefix[4] = "";
	char *end = format + 1;
	size_t skip;

	if (spec->alternate)
		*end++ = '#';
	if (spec->sign)
		*end++ = spec->sign;
	*stpcpy(end, ".*") = spec->conversion;
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wformat-nonliteral"
	snprintf(text, sizeof(text), format,
		 spec->precision > MAX_FLOAT_DIGITS ? MAX_FLOAT_DIGITS : spec->precision, value);
#pragma GCC diagnostic pop

	skip = strspn(text, "+- ");
	spec->zero &= __builtin_isfinite(value);
	if (__builtin_isfinite(value) && strchr("aA", spec->conversion))
		skip += strlen("0x");
	memcpy(prefix, text, skip);
	put_padded(out, spec, prefix, 0, text + skip, strlen(text + skip));
}

static void put_error(struct output *out, struct spec *spec, int error)
{
	const char *text = glibc_strerrordesc ? glibc_strerrordesc(error) : NULL;

	if (text)
		put_string(out, spec, text);
	else
		put_integer(out, spec, "errno ", (unsigned int)error);
}

/* Fetches an integer, and returns how many bits of it count. */
static unsigned int integer_fetch(const struct spec *spec, va_list *args, uint64_t *value)
{
	if (spec->size == 'L' || spec->size == 'q' || spec->size == 'j') {
		*value = va_arg(*args, unsigned long long);
		return 64;
	}
	if (spec->size == 'l' || spec->size == 'z' || spec->size == 't') {
		*value = va_arg(*args, unsigned long);
		return 8 * sizeof(long);
	}
	*value = va_arg(*args, unsigned int);
	return spec->size == 'H' ? 8 : spec->size == 'h' ? 16 : 32;
}

static bool convert(struct output *out, struct spec *spec, va_list *args)
{
	unsigned int unused_bits;
	uint64_t value;

	if (strchr("diouxX", spec->conversion)) {
		unused_bits = 64 - integer_fetch(spec, args, &value);
		if (strchr("di", spec->conversion))
			put_signed(out, spec, (int64_t)(value << unused_bits) >> unused_bits);
		else
			put_unsigned(out, spec, value << unused_bits >> unused_bits);
	} else if (strchr("fFeEgGaA", spec->conversion)) {
		put_float(out, spec,
			  spec->size == 'L' ? narrow(va_arg(*args, long double)) :
					      va_arg(*args, double));
	} else if (spec->conversion == 's' && spec->size == 'l') {
		put_wide(out, spec, va_arg(*args, const wchar_t *));
	} else if (spec->conversion == 's') {
		put_string(out, spec, va_arg(*args, const char *));
	} else if (spec->conversion == 'c' && spec->size == 'l') {
		put_wide(out, spec, (wchar_t[]){ (wchar_t)va_arg(*args, wint_t), 0 });
	} else if (spec->conversion == 'c') {
		put_padded(out, spec, "", 0, (char[]){ (char)va_arg(*args, int) }, 1);
	} else if (spec->conversion == 'p') {
		put_pointer(out, spec, va_arg(*args, const void *));
	} else if (spec->conversion == 'm') {
		put_error(out, spec, errno);
	} else if (spec->conversion == 'n') {
		(void)va_arg(*args, void *);
	} else if (spec->conversion == '%') {
		put(out, "%", 1);
	} else {
		return false;
	}
	return true;
}

static int number_parse(const char **format, va_list *args)
{
	int number = 0;

	if (**format == '*') {
		number = va_arg(*args, int);
		++*format;
		return number < -MAX_WIDTH ? -MAX_WIDTH : number > MAX_WIDTH ? MAX_WIDTH : number;
	}
	for (; **format >= '0' && **format <= '9'; ++*format)
		number = number < MAX_WIDTH ? 10 * number + (**format - '0') : MAX_WIDTH;
	return number;
}

/* Returns the address of the conversion's letter. */
static const char *spec_parse(struct spec *spec, const char *format, va_list *args)
{
	int width;

	*spec = (struct spec){ .precision = -1 };
	for (; *format && strchr("-0#+ '", *format); format++) {
		spec->left |= *format == '-';
		spec->zero |= *format == '0';
		spec->alternate |= *format == '#';
		if (*format == '+' || (*format == ' ' && !spec->sign))
			spec->sign = *format;
	}
	width = number_parse(&format, args);
	spec->left |= width < 0;
	spec->width = (size_t)(width < 0 ? -width : width);
	if (*format == '.') {
		format++;
		spec->precision = number_parse(&format, args);
	}
	for (; *format && strchr("hlLqjzt", *format); format++)
		spec->size = (char)(spec->size != *format ? *format : *format == 'h' ? 'H' : 'L');
	spec->conversion = *format;
	return format;
}

size_t weft_format(char *buffer, size_t size_bytes, const char *format, va_list args)
{
	struct output out = { buffer, size_bytes, 0 };
	const char *percent;
	struct spec spec;
	va_list copy;

	va_copy(copy, args);
	while ((percent = strchr(format, '%'))) {
		put(&out, format, (size_t)(percent - format));
		format = spec_parse(&spec, percent + 1, &copy) + 1;
		if (!spec.conversion || !convert(&out, &spec, &copy)) {
			format = percent;
			break;
		}
	}
	put(&out, format, strlen(format));
	va_end(copy);
	return out.length;
}
