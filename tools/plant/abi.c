// SPDX-License-Identifier: MIT
#include "tools/plant/abi.h"

#include <sys/param.h>

#include "daemon/base/tracefs.h"

/* clang-format off */
static const struct abi abis[] = {
#if defined(__x86_64__) || defined(__i386__)
	{ EM_X86_64, 8, 8, 6, 8, { "%di", "%si", "%dx", "%cx", "%r8", "%r9" }, "%sp", NULL,
	  { "%ax" }, UINT64_MAX },
	{ EM_386, 4, 4, 0, 0, { NULL }, "%sp", NULL, { "%ax", "%dx" }, UINT32_MAX },
#elif defined(__aarch64__) || defined(__arm__)
	/* The top of a return address may have a signature. */
	{ EM_AARCH64, 8, 0, 8, 8, { "%x0", "%x1", "%x2", "%x3", "%x4", "%x5", "%x6", "%x7" }, "%sp",
	  "%x30", { "%x0" }, UINT64_MAX >> 16 },
	{ EM_ARM, 4, 0, 4, 8, { "%r0", "%r1", "%r2", "%r3" }, "%sp", "%lr", { "%r0", "%r1" },
	  UINT32_MAX },
#endif
	{ EM_NONE },
};
/* clang-format on */

const struct abi *abi_of(const struct image *image)
{
	GElf_Ehdr header;

	if (!gelf_getehdr(image->elf, &header))
		return NULL;
	for (const struct abi *abi = abis; abi->machine; abi++) {
		/* A 64-bit ARM kernel has no uprobes for 32-bit code. */
		if (abi->machine == header.e_machine &&
		    abi->word_bytes == (header.e_ident[EI_CLASS] == ELFCLASS64 ? 8 : 4) &&
		    (abi->word_bytes == kernel_long_bytes() || abi->machine == EM_386))
			return abi;
	}
	return NULL;
}

static void register_add(struct fetch_list *list, const char *name, bool is_text)
{
	struct fetch *fetch = &list->items[list->count++];

	snprintf(fetch->place, sizeof(fetch->place), "%s", name);
	fetch->is_text = is_text;
}

static void slot_add(const struct abi *abi, struct fetch_list *list, int32_t offset, bool is_text)
{
	char place[sizeof(list->items->place)];

	snprintf(place, sizeof(place), "%+d(%s)", offset, abi->stack);
	register_add(list, place, is_text);
}

void abi_fetch_stack(const struct abi *abi, struct fetch_list *list)
{
	register_add(list, abi->stack, false);
}

void abi_fetch_return_address(const struct abi *abi, int32_t stack_bytes, struct fetch_list *list)
{
	if (abi->link)
		register_add(list, abi->link, false);
	else
		slot_add(abi, list, stack_bytes, false);
}

void abi_fetch_result(const struct abi *abi, bool as_text, struct fetch_list *list)
{
	register_add(list, abi->results[0], as_text);
	if (abi->results[1])
		register_add(list, abi->results[1], false);
}

static unsigned int nr_words_of(const struct abi *abi, const struct field *field)
{
	return field->size_bytes > abi->word_bytes && !(field->flags & WEFT_FIELD_POINTER) ? 2 : 1;
}

static unsigned int float_registers_of(const struct abi *abi, const struct image *image)
{
	GElf_Ehdr header;

	if (abi->machine != EM_ARM)
		return abi->nr_float_registers;
	/* ARM's sixteen registers for floats are also its eight for doubles. */
	return gelf_getehdr(image->elf, &header) && header.e_flags & EF_ARM_ABI_FLOAT_HARD ?
		       2 * abi->nr_float_registers :
		       0;
}

int abi_fetch_arguments(const struct image *image, const struct arguments *arguments,
			int32_t stack_bytes, struct fetch_list *list, struct error *error)
{
	const struct abi *abi = abi_of(image);
	unsigned int nr_floats = float_registers_of(abi, image), next_float = 0;
	unsigned int next_register = 0, next_slot = 0;

	for (unsigned int i = 0; i < arguments->count; i++) {
		const struct field *field = &arguments->fields[i];
		bool is_text = field->shape == WEFT_SHAPE_STRING;
		bool is_wanted = !(field->flags & WEFT_FIELD_HIDDEN);
		bool is_float = field->type == WEFT_TYPE_FLOAT && nr_floats;
		unsigned int nr_words = nr_words_of(abi, field);
		unsigned int alignment = abi->machine == EM_ARM ? nr_words : 1;

		if (is_float && (next_float += alignment) <= nr_floats) {
			if (is_wanted)
				return fail(
					error,
					"\"%s\" is passed in a floating-point register, which a probe cannot read.\nName it \"_\", or leave it out.",
					field->name);
			continue;
		}
		if (is_text && is_wanted && abi->word_bytes != kernel_long_bytes())
			return fail(
				error,
				"a 64-bit kernel cannot fetch the string \"%s\" of a 32-bit program.\nAsk for it as a ptr.",
				field->name);
		if (!is_float)
			next_register = roundup(next_register, alignment);
		if (is_float || next_register >= abi->nr_registers)
			next_slot = roundup(next_slot, alignment);
		while (nr_words--) {
			bool in_register = !is_float && next_register < abi->nr_registers;
			unsigned int index = in_register ? next_register++ : next_slot++;

			if (is_wanted && in_register)
				register_add(list, abi->registers[index], is_text);
			else if (is_wanted)
				slot_add(abi, list,
					 stack_bytes + (int32_t)(abi->pushed_bytes +
								 index * abi->word_bytes),
					 is_text);
		}
	}
	return 0;
}

struct fetched abi_take(const struct abi *abi, const struct field *field,
			const struct fetched **values)
{
	struct fetched value = *(*values)++;

	if (abi->word_bytes == 4)
		value.word &= UINT32_MAX;
	if (nr_words_of(abi, field) == 2)
		value.word |= (*values)++->word << 32;
	return value;
}
