// SPDX-License-Identifier: MIT
/* An operand is "SIZE@PLACE", where PLACE is in the syntax of the machine's assembler. */
#include "tools/plant/sdt-operand.h"

#include <ctype.h>
#include <gelf.h>
#include <inttypes.h>
#include <string.h>

#include "daemon/base/tracefs.h"

#define SYMBOL_BYTES "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.$"
#define UNKNOWN_FORM "is in a form that Weft does not know"
#define INDEXED "is at the sum of two registers, which a uprobe cannot add"

/* A value is the sum of a register and a number, or else the memory at that sum. */
struct place {
	char base[8]; /* as tracefs names the register, or empty */
	uint64_t number;
	bool has_symbol; /* so @number is an address in the binary's headers */
	bool is_memory;
	unsigned int shift_bits;
};

struct parser {
	const char *at;
	Elf *elf;
	unsigned int machine;
	struct place place;
};

char *operand_take(const char **operands)
{
	const char *start = *operands + strspn(*operands, " "), *end = start;

	for (bool in_brackets = false; *end && (*end != ' ' || in_brackets); end++)
		in_brackets = *end == '[' || (in_brackets && *end != ']');
	*operands = end;
	return end == start ? NULL : must(strndup(start, (size_t)(end - start)));
}

static bool skip(struct parser *parser, const char *text)
{
	parser->at += strspn(parser->at, " ");
	if (strncmp(parser->at, text, strlen(text)) != 0)
		return false;
	parser->at += strlen(text);
	return true;
}

/* Two files may each have a static variable of one name, and the note does not say which. */
static const char *symbol_find(Elf *elf, const char *name, uint64_t *address)
{
	GElf_Shdr header;
	GElf_Sym symbol;

	*address = 0;
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		if (!gelf_getshdr(section, &header) ||
		    (header.sh_type != SHT_SYMTAB && header.sh_type != SHT_DYNSYM))
			continue;
		for (int i = 0; gelf_getsym(elf_getdata(section, NULL), i, &symbol); i++) {
			const char *found = elf_strptr(elf, header.sh_link, symbol.st_name);

			if (symbol.st_shndx == SHN_UNDEF || !found || strcmp(found, name) != 0)
				continue;
			if (*address && *address != symbol.st_value)
				return "is at a symbol that the binary has more than once";
			*address = symbol.st_value;
		}
	}
	return *address ? NULL : "is at a symbol that the binary does not keep";
}

/* Takes numbers and at most one symbol, as in "40+totals" or "-8". It may take nothing. */
static const char *sum_take(struct parser *parser)
{
	for (;;) {
		bool negative = skip(parser, "-"), has_sign = negative || skip(parser, "+");
		size_t length = strspn(parser->at, SYMBOL_BYTES);
		AUTO_FREE char *term = must(strndup(parser->at, length));
		const char *why = NULL;
		uint64_t value = 0;
		char *end;

		if (!length)
			return has_sign ? UNKNOWN_FORM : NULL;
		if (isdigit((unsigned char)*term)) {
			value = strtoull(term, &end, 0);
			why = *end ? UNKNOWN_FORM : NULL;
		} else if (negative || parser->place.has_symbol) {
			why = UNKNOWN_FORM;
		} else {
			why = symbol_find(parser->elf, term, &value);
			parser->place.has_symbol = true;
		}
		if (why)
			return why;
		parser->place.number += negative ? -value : value;
		parser->at += length;
	}
}

/* Each row starts with the name that tracefs has for all of its registers. */
static const char x86_registers[][5][4] = {
	{ "ax", "rax", "eax", "al", "ah" },
	{ "bx", "rbx", "ebx", "bl", "bh" },
	{ "cx", "rcx", "ecx", "cl", "ch" },
	{ "dx", "rdx", "edx", "dl", "dh" },
	{ "si", "rsi", "esi", "sil" },
	{ "di", "rdi", "edi", "dil" },
	{ "bp", "rbp", "ebp", "bpl" },
	{ "sp", "rsp", "esp", "spl" },
	{ "ip", "rip" },
};

/* Whether @name is a letter and a number, with at most one of @suffixes after them. */
static bool is_numbered(const char *name, const char *letters, const char *suffixes,
			unsigned long *number)
{
	char *end;

	if (!*name || !strchr(letters, *name) || !isdigit((unsigned char)name[1]))
		return false;
	*number = strtoul(name + 1, &end, 10);
	return !*end || (strchr(suffixes, *end) && !end[1]);
}

/* Returns true. */
static bool base_set(struct place *place, const char *name)
{
	return snprintf(place->base, sizeof(place->base), "%.7s", name);
}

static bool x86_register_name(const char *name, struct place *place)
{
	unsigned long number;

	if (is_numbered(name, "r", "dwbl", &number) && number >= 8 && number <= 15)
		return snprintf(place->base, sizeof(place->base), "r%lu", number);
	for (size_t row = 0; *name && row < ARRAY_SIZE(x86_registers); row++) {
		for (size_t i = 0; i < ARRAY_SIZE(*x86_registers); i++) {
			if (strcmp(x86_registers[row][i], name) != 0)
				continue;
			place->shift_bits = i == 4 ? 8 : 0;
			return base_set(place, x86_registers[row][0]);
		}
	}
	return false;
}

static bool arm64_register_name(const char *name, struct place *place)
{
	unsigned long number;

	if (is_numbered(name, "xw", "", &number) && number <= 30)
		return snprintf(place->base, sizeof(place->base), "x%lu", number);
	if (!strcmp(name, "sp"))
		return base_set(place, name);
	return !strcmp(name, "xzr") || !strcmp(name, "wzr");
}

static const char arm_registers[][4] = { "r0", "r1", "r2",  "r3", "r4", "r5", "r6", "r7",
					 "r8", "r9", "r10", "fp", "ip", "sp", "lr" };

/* Returns the register's number, or one that is past the table. */
static size_t arm_register_find(const char *name)
{
	unsigned long number = 0;

	if (is_numbered(name, "r", "", &number))
		return number;
	if (!strcmp(name, "sl"))
		return 10;
	while (number < ARRAY_SIZE(arm_registers) && strcmp(arm_registers[number], name) != 0)
		number++;
	return number;
}

static bool arm_register_name(size_t number, struct place *place)
{
	return number < ARRAY_SIZE(arm_registers) && base_set(place, arm_registers[number]);
}

/* Takes nothing, and returns false, unless the name of a general register is next. */
static bool register_take(struct parser *parser, struct place *place)
{
	const char *start = parser->at + strspn(parser->at, " ");
	AUTO_FREE char *name = must(strndup(start, strspn(start, SYMBOL_BYTES)));
	bool found = parser->machine == EM_AARCH64 ? arm64_register_name(name, place) :
		     parser->machine == EM_ARM ? arm_register_name(arm_register_find(name), place) :
						 x86_register_name(name, place);

	if (found)
		parser->at = start + strlen(name);
	return found;
}

/* %eax, $5, $symbol, -8(%rbp), 4+symbol(%rip), symbol, or (%rax,%rdx,8) */
static const char *x86_place_take(struct parser *parser)
{
	struct place *place = &parser->place;
	const char *why;

	if (strchr(parser->at, ':'))
		return "is in thread-local memory, which a uprobe cannot find";
	if (strchr(parser->at, ','))
		return strstr(parser->at, "(,") ?
			       "is at a multiple of a register, which a uprobe cannot compute" :
			       INDEXED;
	if (skip(parser, "%"))
		return register_take(parser, place) ? NULL :
						      "is in a register that a uprobe cannot read";
	place->is_memory = !skip(parser, "$");
	why = sum_take(parser);
	if (why || !place->is_memory || !skip(parser, "("))
		return why;
	if (!skip(parser, "%") || !register_take(parser, place) || !skip(parser, ")"))
		return UNKNOWN_FORM;
	if (!strcmp(place->base, "ip")) {
		*place->base = '\0';
		return place->has_symbol ? NULL : UNKNOWN_FORM;
	}
	/* Only a program with a fixed address adds a register to a symbol. */
	place->has_symbol = false;
	return NULL;
}

/* x0, 5, #5, [sp], [fp, #-8], [x0, #:lo12:symbol+4], or [x0, x1, lsl 3] */
static const char *arm_place_take(struct parser *parser)
{
	struct place *place = &parser->place, index;
	unsigned long number;
	const char *why = NULL;

	if (register_take(parser, place))
		return NULL;
	if (is_numbered(parser->at, "bhsdqv", "", &number))
		return "is in a register that a uprobe cannot read";
	place->is_memory = skip(parser, "[");
	if (!place->is_memory) {
		skip(parser, "#");
		why = sum_take(parser);
		/* A label here stands for memory on ARM, and for its address on arm64. */
		return !why && place->has_symbol && parser->machine == EM_ARM ? UNKNOWN_FORM : why;
	}
	if (!register_take(parser, place))
		return UNKNOWN_FORM;
	if (skip(parser, ",")) {
		bool is_low;

		if (register_take(parser, &index) || skip(parser, "-r"))
			return INDEXED;
		skip(parser, "#");
		is_low = skip(parser, ":lo12:");
		why = sum_take(parser);
		if (!why && is_low != place->has_symbol)
			return UNKNOWN_FORM;
		/* The register has the symbol's page. */
		place->number &= is_low ? 0xfff : UINT64_MAX;
		place->has_symbol = false;
	}
	return why || skip(parser, "]") ? why : UNKNOWN_FORM;
}

/* Takes "-4@" or "8f@". The oldest notes have none, and their operands are words. */
static bool size_take(struct parser *parser, struct operand *operand, bool *is_float)
{
	size_t length = strspn(parser->at, "-0123456789f");

	if (parser->at[length] != '@')
		return true;
	operand->is_signed = *parser->at == '-';
	operand->size_bytes = (unsigned int)strtoul(parser->at + operand->is_signed, NULL, 10);
	*is_float = memchr(parser->at, 'f', length);
	parser->at += length + 1;
	return IS_POWER_OF_2(operand->size_bytes) && operand->size_bytes <= 8;
}

/* Returns false if tracefs has no way to say that. */
static bool fetch_add(struct operand *operand, const struct place *place, bool is_text)
{
	struct fetch *fetch = &operand->fetches[operand->nr_fetches++];

	fetch->is_text = is_text;
	if (!*place->base)
		snprintf(fetch->place, sizeof(fetch->place),
			 place->is_memory ? "+0(\\%" PRIu64 ")" : "\\%" PRIu64, place->number);
	else if (place->is_memory)
		snprintf(fetch->place, sizeof(fetch->place), "%+" PRId64 "(%%%s)",
			 (int64_t)place->number, place->base);
	else
		snprintf(fetch->place, sizeof(fetch->place), "%%%s", place->base);
	return place->is_memory || !*place->base || !place->number;
}

static const char *fetches_make(struct parser *parser, unsigned int word_bytes, bool is_text,
				struct operand *operand)
{
	struct place *place = &parser->place;

	operand->shift_bits = place->shift_bits;
	if (!*place->base && !place->is_memory && !is_text) {
		operand->constant = place->number;
		return NULL;
	}
	if (is_text && place->is_memory && word_bytes != kernel_long_bytes())
		return "is a 32-bit pointer in memory, which a 64-bit kernel cannot follow";
	if (!fetch_add(operand, place, is_text))
		return "is the address of a symbol, which a uprobe cannot compute";
	if (operand->size_bytes <= word_bytes)
		return NULL;
	if (place->is_memory)
		place->number += word_bytes;
	else if (parser->machine != EM_ARM ||
		 !arm_register_name(arm_register_find(place->base) + 1, place))
		return "is in two registers, of which the note names one";
	fetch_add(operand, place, false);
	return NULL;
}

static const char *kind_check(const struct field *field, unsigned int size_bytes,
			      unsigned int word_bytes, bool is_float)
{
	if (field->shape == WEFT_SHAPE_STRING && (size_bytes != word_bytes || is_float))
		return "is no pointer, so it is no string";
	if (field->type == WEFT_TYPE_FLOAT && size_bytes != field->size_bytes)
		return "has another size than that kind";
	if (is_float && field->type != WEFT_TYPE_FLOAT && !(field->flags & WEFT_FIELD_HEX))
		return "is a floating-point number";
	return NULL;
}

const char *operand_parse(const char *text, const struct image *image, uint64_t address,
			  const struct field *field, struct operand *operand)
{
	unsigned int word_bytes = gelf_getclass(image->elf) == ELFCLASS64 ? 8 : 4;
	bool is_text = field->shape == WEFT_SHAPE_STRING, is_float = false, is_x86;
	struct parser parser = { .at = text, .elf = image->elf };
	GElf_Ehdr header = { 0 };
	const char *why;

	gelf_getehdr(image->elf, &header);
	parser.machine = header.e_machine;
	is_x86 = parser.machine == EM_X86_64 || parser.machine == EM_386;
	*operand = (struct operand){ .size_bytes = word_bytes };
	if (!is_x86 && parser.machine != EM_AARCH64 && parser.machine != EM_ARM)
		return UNKNOWN_FORM;
	if (!size_take(&parser, operand, &is_float))
		return "has a size that no kind has";
	why = kind_check(field, operand->size_bytes, word_bytes, is_float);
	operand->is_other_kind = why;
	if (why)
		return why;
	why = !*parser.at ? UNKNOWN_FORM :
	      is_x86	  ? x86_place_take(&parser) :
			    arm_place_take(&parser);
	if (why || *parser.at)
		return why ? why : UNKNOWN_FORM;
	/* Wherever a binary is loaded, a symbol is as far from the site, where the thread is. */
	if (parser.place.has_symbol && header.e_type != ET_EXEC) {
		base_set(&parser.place, is_x86 ? "ip" : "pc");
		parser.place.number -= address;
	}
	return fetches_make(&parser, word_bytes, is_text, operand);
}

struct fetched operand_value(const struct operand *operand, const struct fetched *values)
{
	struct fetched value =
		operand->nr_fetches ? values[0] : (struct fetched){ operand->constant, "" };
	unsigned int spare_bits = 64 - 8 * operand->size_bytes;

	if (operand->nr_fetches == 2)
		value.word = (uint32_t)value.word | values[1].word << 32;
	value.word = value.word >> operand->shift_bits << spare_bits;
	value.word = operand->is_signed ? (uint64_t)((int64_t)value.word >> spare_bits) :
					  value.word >> spare_bits;
	return value;
}
