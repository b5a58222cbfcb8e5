/* SPDX-License-Identifier: MIT */
/*
 * How the macros of weft.h expand. Nothing here is for programs to use.
 *
 * Names that the user chose reach # or ## before they can be expanded, so a field may be called
 * errno and a provider linux. That is what the empty parameter "e" is for: "e##x" is x, unexpanded.
 */
#ifndef WEFT_EXPAND_H
#define WEFT_EXPAND_H

#pragma GCC system_header

#include "enabled.h"
#include "probe.h"

/* clang-format off */

#define WEFT_CAT(a, ...) WEFT_CAT_(a, __VA_ARGS__)
#define WEFT_CAT_(a, ...) a##__VA_ARGS__
#define WEFT_CALL(f, ...) f(__VA_ARGS__)
#define WEFT_INLINE static inline __attribute__((always_inline, no_instrument_function, unused))

#ifdef __cplusplus
#define WEFT_LOCAL(...) namespace { __VA_ARGS__ }
#define WEFT_BOOL bool
#define WEFT_NULL nullptr
#define WEFT_ADDRESS(p) reinterpret_cast<uintptr_t>(p)
#define WEFT_TO_U64(value) static_cast<uint64_t>(value)
#else
#define WEFT_LOCAL(...) __VA_ARGS__
#define WEFT_BOOL _Bool
#define WEFT_NULL ((void *)0)
#define WEFT_ADDRESS(p) ((uintptr_t)(p))
#define WEFT_TO_U64(value) ((uint64_t)(value))
#endif

/* A kind: how it is passed, its C type, then type, flags, length, enum name and enum. */
#define WEFT_NUMBER(ctype, type, flags) SCALAR, ctype, WEFT_TYPE_##type, flags, 0, "",
#define WEFT_KIND_i8 WEFT_NUMBER(int8_t, SIGNED, 0)
#define WEFT_KIND_i16 WEFT_NUMBER(int16_t, SIGNED, 0)
#define WEFT_KIND_i32 WEFT_NUMBER(int32_t, SIGNED, 0)
#define WEFT_KIND_i64 WEFT_NUMBER(int64_t, SIGNED, 0)
#define WEFT_KIND_u8 WEFT_NUMBER(uint8_t, UNSIGNED, 0)
#define WEFT_KIND_u16 WEFT_NUMBER(uint16_t, UNSIGNED, 0)
#define WEFT_KIND_u32 WEFT_NUMBER(uint32_t, UNSIGNED, 0)
#define WEFT_KIND_u64 WEFT_NUMBER(uint64_t, UNSIGNED, 0)
#define WEFT_KIND_hex8 WEFT_NUMBER(uint8_t, UNSIGNED, WEFT_FIELD_HEX)
#define WEFT_KIND_hex16 WEFT_NUMBER(uint16_t, UNSIGNED, WEFT_FIELD_HEX)
#define WEFT_KIND_hex32 WEFT_NUMBER(uint32_t, UNSIGNED, WEFT_FIELD_HEX)
#define WEFT_KIND_hex64 WEFT_NUMBER(uint64_t, UNSIGNED, WEFT_FIELD_HEX)
#define WEFT_KIND_hex WEFT_KIND_hex64
#define WEFT_KIND_f32 WEFT_NUMBER(float, FLOAT, 0)
#define WEFT_KIND_f64 WEFT_NUMBER(double, FLOAT, 0)
#define WEFT_KIND_bool WEFT_NUMBER(WEFT_BOOL, UNSIGNED, WEFT_FIELD_BOOL)
#define WEFT_KIND__Bool WEFT_KIND_bool
#define WEFT_KIND_ptr \
	POINTER, uint64_t, WEFT_TYPE_UNSIGNED, WEFT_FIELD_HEX | WEFT_FIELD_POINTER, 0, "",
#define WEFT_KIND_string STRING, char, WEFT_TYPE_UNSIGNED, WEFT_FIELD_TEXT, 0, "",
#define WEFT_KIND_bytes BYTES, uint8_t, WEFT_TYPE_UNSIGNED, WEFT_FIELD_HEX, 0, "",
#define WEFT_KIND_enum(name) \
	ENUM, int64_t, WEFT_TYPE_SIGNED, 0, 0, #name, weft_enum_##name
#define WEFT_KIND_array(...) WEFT_ARRAY_PICK(__VA_ARGS__, WEFT_ARRAY, WEFT_SEQUENCE, ~) \
	(WEFT_KIND_##__VA_ARGS__)
#define WEFT_ARRAY_PICK(kind, length, macro, ...) macro
#define WEFT_ARRAY(...) WEFT_ARRAY_(__VA_ARGS__)
#define WEFT_ARRAY_(pass, ctype, type, flags, zero, text, labels, length) \
	WEFT_ELEMENT_MUST_BE_##pass(ARRAY), ctype, type, flags, length, "",
#define WEFT_SEQUENCE(...) WEFT_SEQUENCE_(__VA_ARGS__)
#define WEFT_SEQUENCE_(pass, ctype, type, flags, ...) \
	WEFT_ELEMENT_MUST_BE_##pass(SEQUENCE), ctype, type, flags, 0, "",
#define WEFT_ELEMENT_MUST_BE_SCALAR(pass) pass

/* Turns "(kind, name), ..." into the list "(kind's properties, "name", argument)(...)...". */
#define WEFT_FIELDS(e, ...) WEFT_FIELDS_(, e##__VA_ARGS__, \
	(,), (,), (,), (,), (,), (,), (,), (,), (,), (,), (,), (,), (,), (,), (,), (,), (,), \
	(,), (,), (,), (,), (,), (,), (,), (,), (,), (,), (,), (,), (,), (,), (,), (,), ~)
#define WEFT_FIELDS_(e, a1, a2, a3, a4, a5, a6, a7, a8, a9, a10, a11, a12, a13, a14, a15, a16, \
		     a17, a18, a19, a20, a21, a22, a23, a24, a25, a26, a27, a28, a29, a30, a31, \
		     a32, a33, ...) \
	WEFT_F e##a1 WEFT_F e##a2 WEFT_F e##a3 WEFT_F e##a4 WEFT_F e##a5 WEFT_F e##a6 \
	WEFT_F e##a7 WEFT_F e##a8 WEFT_F e##a9 WEFT_F e##a10 WEFT_F e##a11 WEFT_F e##a12 \
	WEFT_F e##a13 WEFT_F e##a14 WEFT_F e##a15 WEFT_F e##a16 WEFT_F e##a17 WEFT_F e##a18 \
	WEFT_F e##a19 WEFT_F e##a20 WEFT_F e##a21 WEFT_F e##a22 WEFT_F e##a23 WEFT_F e##a24 \
	WEFT_F e##a25 WEFT_F e##a26 WEFT_F e##a27 WEFT_F e##a28 WEFT_F e##a29 WEFT_F e##a30 \
	WEFT_F e##a31 WEFT_F e##a32 WEFT_EXCESS e##a33
#define WEFT_F(kind, name) WEFT_KEEP(WEFT_KIND_##kind, #name, weft_arg_##name)
#define WEFT_EXCESS(kind, name) WEFT_AT_MOST_32_FIELDS_##name
#define WEFT_AT_MOST_32_FIELDS_
#define WEFT_KIND_ NONE
#define WEFT_KEEP(...) WEFT_KEEP_(__VA_ARGS__)
#define WEFT_KEEP_(pass, ...) WEFT_KEEP_##pass((pass, __VA_ARGS__))
#define WEFT_KEEP_NONE(field)
#define WEFT_KEEP_SCALAR(field) field
#define WEFT_KEEP_POINTER(field) field
#define WEFT_KEEP_ENUM(field) field
#define WEFT_KEEP_STRING(field) field
#define WEFT_KEEP_BYTES(field) field
#define WEFT_KEEP_ARRAY(field) field
#define WEFT_KEEP_SEQUENCE(field) field

/* Walks such a list: OP_A and OP_B each take one item and leave the other's name behind. */
#define WEFT_EACH(op, list) WEFT_FINISH(op##_A list)
#define WEFT_FINISH(...) WEFT_FINISH_(__VA_ARGS__)
#define WEFT_FINISH_(...) __VA_ARGS__##_END

/* The members of an event's description, and their values. */
#define WEFT_MEMBER_A(...) WEFT_MEMBER(__VA_ARGS__) WEFT_MEMBER_B
#define WEFT_MEMBER_B(...) WEFT_MEMBER(__VA_ARGS__) WEFT_MEMBER_A
#define WEFT_MEMBER_A_END
#define WEFT_MEMBER_B_END
#define WEFT_MEMBER(pass, ctype, type, flags, length, text, labels, name, arg) \
	struct weft_field_desc arg##_desc; \
	char arg##_names[sizeof(name "\0" text)];

#define WEFT_VALUE_A(...) WEFT_VALUE(__VA_ARGS__) WEFT_VALUE_B
#define WEFT_VALUE_B(...) WEFT_VALUE(__VA_ARGS__) WEFT_VALUE_A
#define WEFT_VALUE_A_END
#define WEFT_VALUE_B_END
#define WEFT_VALUE(pass, ctype, type, flags, length, text, labels, name, arg) \
	{ type, WEFT_SHAPE_OF_##pass, sizeof(ctype), flags, length }, name "\0" text,
#define WEFT_SHAPE_OF_SCALAR WEFT_SHAPE_SCALAR
#define WEFT_SHAPE_OF_POINTER WEFT_SHAPE_SCALAR
#define WEFT_SHAPE_OF_IDENTITY WEFT_SHAPE_SCALAR
#define WEFT_SHAPE_OF_ENUM WEFT_SHAPE_SCALAR
#define WEFT_SHAPE_OF_STRING WEFT_SHAPE_STRING
#define WEFT_SHAPE_OF_BYTES WEFT_SHAPE_SEQUENCE
#define WEFT_SHAPE_OF_ARRAY WEFT_SHAPE_ARRAY
#define WEFT_SHAPE_OF_SEQUENCE WEFT_SHAPE_SEQUENCE

/* Picks one of three: for a scalar, for an enum, for a part. */
#define WEFT_PICK_SCALAR(scalar, labelled, part) scalar
#define WEFT_PICK_POINTER(scalar, labelled, part) scalar
#define WEFT_PICK_IDENTITY(scalar, labelled, part) scalar
#define WEFT_PICK_ENUM(scalar, labelled, part) labelled
#define WEFT_PICK_STRING(scalar, labelled, part) part
#define WEFT_PICK_BYTES(scalar, labelled, part) part
#define WEFT_PICK_ARRAY(scalar, labelled, part) part
#define WEFT_PICK_SEQUENCE(scalar, labelled, part) part
#define WEFT_KEEP_ALL(...) __VA_ARGS__
#define WEFT_DROP_ALL(...)

#define WEFT_COUNT_A(...) +1 WEFT_COUNT_B
#define WEFT_COUNT_B(...) +1 WEFT_COUNT_A
#define WEFT_COUNT_A_END
#define WEFT_COUNT_B_END

#define WEFT_PARTS_A(pass, ...) WEFT_PICK_##pass(, , +1) WEFT_PARTS_B
#define WEFT_PARTS_B(pass, ...) WEFT_PICK_##pass(, , +1) WEFT_PARTS_A
#define WEFT_PARTS_A_END
#define WEFT_PARTS_B_END

#define WEFT_ENUMS_A(...) WEFT_ENUMS(__VA_ARGS__) WEFT_ENUMS_B
#define WEFT_ENUMS_B(...) WEFT_ENUMS(__VA_ARGS__) WEFT_ENUMS_A
#define WEFT_ENUMS_A_END
#define WEFT_ENUMS_B_END
#define WEFT_ENUMS(pass, ctype, type, flags, length, text, labels, name, arg) \
	WEFT_PICK_##pass(WEFT_DROP_ALL, WEFT_KEEP_ALL, WEFT_DROP_ALL)(&labels.head,)

/* The scalars as they lie in a record. */
#define WEFT_SLOT_A(...) WEFT_SLOT(__VA_ARGS__) WEFT_SLOT_B
#define WEFT_SLOT_B(...) WEFT_SLOT(__VA_ARGS__) WEFT_SLOT_A
#define WEFT_SLOT_A_END
#define WEFT_SLOT_B_END
#define WEFT_SLOT(pass, ctype, type, flags, length, text, labels, name, arg) \
	WEFT_PICK_##pass(ctype arg;, ctype arg;, )

/* The parameters of the function that fires the event. */
#define WEFT_PARAM_A(...) WEFT_PARAM(__VA_ARGS__) WEFT_PARAM_B
#define WEFT_PARAM_B(...) WEFT_PARAM(__VA_ARGS__) WEFT_PARAM_A
#define WEFT_PARAM_A_END
#define WEFT_PARAM_B_END
#define WEFT_PARAM(pass, ctype, type, flags, length, text, labels, name, arg) \
	WEFT_PARAM_##pass(ctype, arg)
#define WEFT_PARAM_IDENTITY(ctype, arg)
#define WEFT_PARAM_SCALAR(ctype, arg) ctype arg,
#define WEFT_PARAM_POINTER(ctype, arg) const volatile void *arg,
#define WEFT_PARAM_STRING(ctype, arg) const char *arg,
#define WEFT_PARAM_BYTES(ctype, arg) const void *arg, size_t count_##arg,
#define WEFT_PARAM_ARRAY(ctype, arg) const ctype *arg,
#define WEFT_PARAM_SEQUENCE(ctype, arg) const ctype *arg, size_t count_##arg,
#ifdef __cplusplus
extern "C++" {
/* Takes an enum class too, which would not convert by itself. */
struct weft_any_enum {
	template <typename T> constexpr weft_any_enum(T value) : number(static_cast<int64_t>(value)) {}
	constexpr operator int64_t() const { return number; }
	int64_t number;
};
}
#define WEFT_PARAM_ENUM(ctype, arg) weft_any_enum arg,
#else
#define WEFT_PARAM_ENUM(ctype, arg) ctype arg,
#endif

/* The statements that stage those parameters. */
#define WEFT_STAGE_A(...) WEFT_STAGE(__VA_ARGS__) WEFT_STAGE_B
#define WEFT_STAGE_B(...) WEFT_STAGE(__VA_ARGS__) WEFT_STAGE_A
#define WEFT_STAGE_A_END
#define WEFT_STAGE_B_END
#define WEFT_STAGE(pass, ctype, type, flags, length, text, labels, name, arg) \
	WEFT_STAGE_##pass(ctype, length, arg);
#define WEFT_STAGE_SCALAR(ctype, length, arg) weft_scalars.arg = arg
#define WEFT_STAGE_IDENTITY(ctype, length, arg) weft_span = WEFT_IDENTIFY(weft_how, &weft_scalars.arg)
#define WEFT_STAGE_ENUM WEFT_STAGE_SCALAR
#define WEFT_STAGE_POINTER(ctype, length, arg) weft_scalars.arg = WEFT_ADDRESS(arg)
#define WEFT_STAGE_STRING(ctype, length, arg) WEFT_STAGE_PART(arg, WEFT_PART_STRING)
#define WEFT_STAGE_ARRAY(ctype, length, arg) WEFT_STAGE_PART(arg, sizeof(ctype) * (length))
#define WEFT_STAGE_SEQUENCE(ctype, length, arg) \
	WEFT_STAGE_PART(arg, weft_part_bytes(count_##arg, sizeof(ctype)))
#define WEFT_STAGE_BYTES WEFT_STAGE_SEQUENCE
#define WEFT_STAGE_PART(address, size) weft_next->data = address, weft_next++->size_bytes = size

/* The members of an enum's description, and their values. */
#define WEFT_LABEL_MEMBER_A(...) WEFT_LABEL_MEMBER(__COUNTER__, __VA_ARGS__) WEFT_LABEL_MEMBER_B
#define WEFT_LABEL_MEMBER_B(...) WEFT_LABEL_MEMBER(__COUNTER__, __VA_ARGS__) WEFT_LABEL_MEMBER_A
#define WEFT_LABEL_MEMBER_A_END
#define WEFT_LABEL_MEMBER_B_END
#define WEFT_LABEL_MEMBER(n, text, ...) \
	struct weft_label_desc WEFT_CAT(label_, n); \
	char WEFT_CAT(text_, n)[sizeof(text)];

#define WEFT_LABEL_VALUE_A(...) WEFT_LABEL_VALUE(__VA_ARGS__) WEFT_LABEL_VALUE_B
#define WEFT_LABEL_VALUE_B(...) WEFT_LABEL_VALUE(__VA_ARGS__) WEFT_LABEL_VALUE_A
#define WEFT_LABEL_VALUE_A_END
#define WEFT_LABEL_VALUE_B_END
#define WEFT_LABEL_VALUE(text, first, last, automatic) \
	{ WEFT_TO_U64(first), WEFT_TO_U64(last), automatic }, text,

#define WEFT_EVENT_(e, provider, prefix, name, ...) \
	WEFT_DEFINE_EVENT(provider ":" #name, prefix##name, WEFT_FIELDS(, e##__VA_ARGS__))
#define WEFT_IDENTITY_FIELD \
	(IDENTITY, uint64_t, WEFT_TYPE_UNSIGNED, WEFT_FIELD_HEX, 0, "", , "weft_span", \
	 weft_arg_weft_span)
#define WEFT_SPAN_(e, provider, prefix, name, ...) \
	WEFT_DEFINE_EVENT(provider ":" #name "_end", prefix##name##_end, WEFT_IDENTITY_FIELD); \
	WEFT_INLINE void weft_leave_##prefix##name(struct weft_guard *const *weft_open) \
	{ \
		WEFT_END(weft_event_##prefix##name##_end, *weft_open != WEFT_NULL, *weft_open, 0); \
	} \
	WEFT_INLINE void weft_finish_##prefix##name##_end(weft_span_t weft_span) \
	{ \
		WEFT_END(weft_event_##prefix##name##_end, 0, WEFT_NULL, weft_span); \
	} \
	WEFT_DEFINE_EVENT(provider ":" #name "_begin", prefix##name##_begin, \
			  WEFT_FIELDS(, e##__VA_ARGS__) WEFT_IDENTITY_FIELD)
#define WEFT_BEGIN(id, ...) \
	(WEFT_ENABLED(weft_event_##id##_begin, ~) ? weft_fire_##id##_begin(__VA_ARGS__) : 0)

/* The cleanup belongs to a pointer to the guard, so a disabled scope writes nothing to memory. */
#define WEFT_SCOPE_(e, n, ...) \
	WEFT_SCOPE(WEFT_CAT(weft_guard_, n), WEFT_CAT(weft_scope_, n), e##__VA_ARGS__, \
		   WEFT_ADDRESS(&WEFT_CAT(weft_guard_, n)))
#define WEFT_SCOPE(guard, open, id, ...) \
	struct weft_guard guard, *const open __attribute__((cleanup(weft_leave_##id), unused)) = \
		WEFT_ENABLED(weft_event_##id##_begin, ~) ? \
			(WEFT_ARM(guard, weft_event_##id##_end), \
			 (void)weft_fire_##id##_begin(__VA_ARGS__), &guard) : WEFT_NULL

/*
 * The last parameter lets an event with no fields be called like any other. It and the result mean
 * something only for the events of a span.
 */
#define WEFT_DEFINE_FIRE(id, fields, emit) \
	WEFT_LOCAL(struct __attribute__((packed, aligned(8))) weft_scalars_##id { \
		WEFT_EACH(WEFT_SLOT, fields) char weft_end; \
	};) \
	WEFT_INLINE weft_span_t weft_fire_##id(WEFT_EACH(WEFT_PARAM, fields) uintptr_t weft_how) \
	{ \
		struct weft_scalars_##id weft_scalars; \
		struct weft_part weft_parts[1 WEFT_EACH(WEFT_PARTS, fields)]; \
		struct weft_part *weft_next = weft_parts; \
		weft_span_t weft_span = 0; \
		\
		WEFT_EACH(WEFT_STAGE, fields) \
		(void)weft_next; \
		(void)weft_how; \
		emit; \
		return weft_span; \
	}

#define WEFT_CHECK_NAME(name) \
	WEFT_STATIC_ASSERT(sizeof(name) <= WEFT_MAX_NAME + 1, "a name has at most 255 bytes")

#ifdef WEFT_NO_PROBES

/* Naming the event makes a misspelt one an error: C would take its function on trust. */
#define WEFT_ENABLED(event, ...) (sizeof(event) == 0)
#define WEFT_DEFINE_ENUM(name, id, labels) WEFT_CHECK_NAME(name)
#define WEFT_DEFINE_EVENT(name, id, fields) \
	enum { weft_event_##id }; \
	WEFT_DEFINE_FIRE(id, fields, (void)weft_scalars) WEFT_CHECK_NAME(name)
/* GCC 16 checks a format in a dead statement, but not under sizeof or in a dead branch of "?:". */
#define WEFT_PRINTF(...) __extension__({ if (0) weft_printf_call(__VA_ARGS__); })
#define WEFT_IDENTIFY(how, field) 0
#define WEFT_ARM(guard, event) ((void)0)
#define WEFT_END(event, begun, guard, span) ((void)(guard), (void)(span))
#define WEFT_STATE_WANTED(seen) (sizeof(weft_state_wanted_call(seen)) == 0)

#else

#define WEFT_ENABLED(event, ...) __builtin_expect(weft_is_set((event).enabled), 0)
#define WEFT_PRINTF(...) \
	(WEFT_ENABLED(weft_printf_event, ~) ? weft_printf_call(__VA_ARGS__) : (void)0)
#define WEFT_IDENTIFY(how, field) weft_span_begin_call(how, field)
#define WEFT_ARM(guard, event) ((void)(guard.end = &event))
/*
 * libweft must hear of the end of a block that it saw begin, even if the event is disabled. The asm
 * prevents a tail call, which would give the event the address of this function's caller.
 */
#define WEFT_END(event, begun, guard, span) \
	do { \
		if (__builtin_expect(begun, 0) || WEFT_ENABLED(event, ~)) { \
			weft_span_end_call(&event, guard, span); \
			__asm__ __volatile__(""); \
		} \
	} while (0)
#define WEFT_STATE_WANTED(seen) weft_state_wanted_call(seen)
#define WEFT_DESCRIPTION __attribute__((section(WEFT_DESC_SECTION), aligned(WEFT_DESC_ALIGN), unused))

/* What an event's word is until it is registered, and where tracing is off. */
static const uint32_t weft_never_enabled __attribute__((unused)) = 0;

/* The analyzer runs no constructor, and would report a call through a null pointer. */
#ifdef __clang_analyzer__
void weft_no_emit(const struct weft_event *, void *, struct weft_part *, const void *);
#define WEFT_NO_EMIT weft_no_emit
#else
#define WEFT_NO_EMIT WEFT_NULL
#endif

#define WEFT_DEFINE_ENUM(name, id, labels) \
	WEFT_LOCAL(struct __attribute__((packed)) id##_layout { \
		struct weft_desc head; \
		char weft_name[sizeof(name)]; \
		WEFT_EACH(WEFT_LABEL_MEMBER, labels) \
	};) \
	static const struct id##_layout id WEFT_DESCRIPTION = { \
		{ WEFT_DESC_ENUM, sizeof(struct id##_layout), 0 WEFT_EACH(WEFT_COUNT, labels), 0, 0 }, \
		name, WEFT_EACH(WEFT_LABEL_VALUE, labels) \
	}; \
	WEFT_CHECK_NAME(name)

/*
 * Everything is static, so two files may give one name different fields. Each event has a
 * constructor rather than a place in a section, since no linker or optimiser ever drops those. It
 * runs before the program's own, which may fire events and have priorities from 101 on.
 */
#define WEFT_DEFINE_EVENT(name, id, fields) \
	static struct weft_event weft_event_##id = { &weft_never_enabled, WEFT_NO_EMIT, 0, 0, 0 }; \
	WEFT_DEFINE_FIRE(id, fields, \
		weft_event_##id.emit(&weft_event_##id, &weft_scalars, weft_parts, WEFT_NULL)) \
	WEFT_LOCAL(struct __attribute__((packed)) weft_layout_##id { \
		struct weft_desc head; \
		char weft_name[sizeof(name)]; \
		WEFT_EACH(WEFT_MEMBER, fields) \
	};) \
	static const struct weft_layout_##id weft_desc_##id WEFT_DESCRIPTION = { \
		{ WEFT_DESC_EVENT, sizeof(struct weft_layout_##id), \
		  0 WEFT_EACH(WEFT_COUNT, fields), WEFT_LEVEL_DEFAULT, 0 }, \
		name, WEFT_EACH(WEFT_VALUE, fields) \
	}; \
	__attribute__((no_instrument_function)) static void weft_init_##id(void) \
	{ \
		const struct weft_desc *const weft_enums[] = { \
			WEFT_EACH(WEFT_ENUMS, fields) WEFT_NULL \
		}; \
		\
		if (weft_event_##id.enabled == &weft_never_enabled) \
			weft_register(&weft_event_##id, &weft_desc_##id.head, weft_enums); \
	} \
	static void (*weft_constructors_##id[2])(void) \
		__attribute__((section(".init_array.00100"), used, aligned(sizeof(void *)))) = { \
		weft_constructor_follows, weft_init_##id \
	}; \
	WEFT_CHECK_NAME(name)

#endif

/* clang-format on */

#endif
