// SPDX-License-Identifier: MIT
#include "tools/locate/indirect.h"

#include "tools/locate/imports.h"
#include "tools/locate/symbols.h"
#include "tools/locate/unwind-table.h"

static bool is_function_start(struct code_file *file, uint64_t address)
{
	const struct fde *fde = fde_around(file, address);

	return is_code(file, address) &&
	       (symbol_at(file, address) || (fde && fde->start == address));
}

/* glibc looks for time() and gettimeofday() in the vDSO, by the name of their version. */
static bool is_vdso_version(struct code_file *file, uint64_t address)
{
	static const char version[] = "LINUX_2.6";
	char text[sizeof(version) - 1];

	return code_read(file, address, text, sizeof(text)) == sizeof(text) &&
	       !memcmp(text, version, sizeof(text));
}

/* Returns false if there are too many. */
static bool constant_consider(struct code_file *file, uint64_t constant,
			      struct implementations *found)
{
	found->is_in_vdso |= is_vdso_version(file, constant);
	if (!is_function_start(file, constant))
		return true;
	for (size_t i = 0; i < found->count; i++) {
		if (found->starts[i] == constant)
			return true;
	}
	if (found->count == MAX_IMPLEMENTATIONS)
		return false;
	found->starts[found->count++] = constant;
	return true;
}

/* A page may have been put in the register before a jump, so each one that it ever holds is tried.
 */
static bool page_offset_consider(struct code_file *file, const struct body *body,
				 const struct instruction *add, struct implementations *found)
{
	for (size_t i = 0; i < body->count; i++) {
		const struct instruction *page = &body->insns[i];

		if (page->to == add->base && is_direct(page) &&
		    !constant_consider(file, page->value + add->value, found))
			return false;
	}
	return true;
}

/* Whether what the resolver returns at @insn is, or may be, among its constants. */
static bool returns_constant(struct code_file *file, const struct body *body,
			     const struct instruction *insn)
{
	uint8_t reg = registers_of(file)->result;

	while ((insn = body_setter(body, insn, reg)) && insn->flow == FLOW_NEXT &&
	       insn->operation == OP_ADDRESS)
		reg = insn->base;
	return !insn || reg == NO_REGISTER ||
	       (insn->flow == FLOW_NEXT && insn->operation != OP_LOAD &&
		insn->operation != OP_LOAD_INDEXED);
}

static bool instruction_consider(struct code_file *file, const struct body *body,
				 const struct instruction *insn, struct implementations *found)
{
	uint64_t constant;

	if (insn->flow == FLOW_RETURN)
		return returns_constant(file, body, insn);
	if (insn->flow == FLOW_JUMP)
		return is_direct(insn) ? body_has(body, insn->value) : true;
	if (insn->flow != FLOW_NEXT || insn->operation != OP_ADDRESS)
		return true;
	if (file->machine == EM_386 && !file->is_fixed)
		return constant_consider(file, (uint32_t)(imports_get(file)->table + insn->value),
					 found);
	/* On arm64, a page alone is not yet an address. */
	if (file->machine == EM_AARCH64 && is_direct(insn) && !(insn->value % MIN_PAGE_BYTES) &&
	    code_read_number(file, insn->address, 4) >> 31)
		return true;
	if (body_constant(body, insn, &constant))
		return constant_consider(file, constant, found);
	return file->machine != EM_AARCH64 || page_offset_consider(file, body, insn, found);
}

void implementations_find(struct code_file *file, uint64_t resolver, struct implementations *found)
{
	struct body *body = body_read(file, resolver);
	bool is_plain = body && file->machine != EM_ARM && body->count < 4 * KIB;

	*found = (struct implementations){ 0 };
	for (size_t i = 0; body && body->count < 4 * KIB && i < body->count; i++)
		is_plain &= instruction_consider(file, body, &body->insns[i], found);
	if (!is_plain || found->is_in_vdso)
		found->count = 0;
	body_free(body);
}
