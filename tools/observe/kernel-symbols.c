// SPDX-License-Identifier: MIT
#include "tools/observe/kernel-symbols.h"

#include <fcntl.h>
#include <string.h>
#include <sys/param.h>

#include "daemon/base/tracefs.h"

/* The list gives no sizes, and the last function of a module is followed by a hole. */
#define MAX_FUNCTION_BYTES (64 * KIB)

static struct {
	char *text;
	struct kernel_symbol *by_address;
	struct kernel_symbol **by_name; /* made when it is first needed */
	size_t count;
} symbols;

/* Of several names for one address, the first in the list comes last, and is the one that is used.
 */
static int address_compare(const void *left, const void *right)
{
	const struct kernel_symbol *a = left, *b = right;

	if (a->address != b->address)
		return a->address < b->address ? -1 : 1;
	return (a->name < b->name) - (a->name > b->name);
}

/* A line is "ADDRESS TYPE NAME", and may go on with a tab and "[MODULE]". */
static void line_take(char *line)
{
	struct kernel_symbol symbol = { .address = strtoull(line, &line, 16), .module = "" };

	if (!symbol.address || strlen(line) < strlen(" T x") || !strchr("tTwW", line[1]))
		return;
	line += strlen(" T ");
	symbol.name = strsep(&line, "\t");
	/* These mark the padding before a function, and ARM's kinds of code. */
	if (!strncmp(symbol.name, "__pfx_", strlen("__pfx_")) || *symbol.name == '$')
		return;
	if (line && *line++ == '[')
		symbol.module = strsep(&line, "]");
	if (symbols.count % 4096 == 0)
		symbols.by_address = must(
			reallocarray(symbols.by_address, symbols.count + 4096, sizeof(symbol)));
	symbols.by_address[symbols.count++] = symbol;
}

bool kernel_symbols_read(void)
{
	symbols.text = kernel_file_read(AT_FDCWD, "/proc/kallsyms");
	for (char *rest = symbols.text; rest;)
		line_take(strsep(&rest, "\n"));
	if (!symbols.count)
		return false;
	qsort(symbols.by_address, symbols.count, sizeof(*symbols.by_address), address_compare);
	for (size_t i = 0; i < symbols.count; i++) {
		struct kernel_symbol *symbol = &symbols.by_address[i];

		symbol->size_bytes = (uint32_t)MIN(
			i + 1 < symbols.count ? symbol[1].address - symbol->address : UINT64_MAX,
			MAX_FUNCTION_BYTES);
	}
	return true;
}

static int address_place(const void *address, const void *item)
{
	const struct kernel_symbol *symbol = item;
	uint64_t wanted = *(const uint64_t *)address;

	return wanted < symbol->address ? -1 : wanted - symbol->address >= symbol->size_bytes;
}

struct kernel_symbol *kernel_symbol_at(uint64_t address)
{
	return symbols.count ? bsearch(&address, symbols.by_address, symbols.count,
				       sizeof(*symbols.by_address), address_place) :
			       NULL;
}

static int name_compare(const void *left, const void *right)
{
	return strcmp((*(const struct kernel_symbol *const *)left)->name,
		      (*(const struct kernel_symbol *const *)right)->name);
}

const struct kernel_symbol *kernel_symbol_named(const char *name)
{
	const struct kernel_symbol *wanted = &(struct kernel_symbol){ .name = name };
	struct kernel_symbol **found;

	if (!symbols.count)
		return NULL;
	if (!symbols.by_name) {
		symbols.by_name = must(calloc(symbols.count, sizeof(*symbols.by_name)));
		for (size_t i = 0; i < symbols.count; i++)
			symbols.by_name[i] = &symbols.by_address[i];
		qsort(symbols.by_name, symbols.count, sizeof(*symbols.by_name), name_compare);
	}
	found = bsearch(&wanted, symbols.by_name, symbols.count, sizeof(*symbols.by_name),
			name_compare);
	return found ? *found : NULL;
}
