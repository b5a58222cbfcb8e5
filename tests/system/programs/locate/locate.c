// SPDX-License-Identifier: MIT
/*
 * Usage: locate [--root FOLDER] FILE WHAT [NAME]...
 *
 * Prints what tools/locate finds, with addresses in hex. WHAT is one of: function, import, inlined,
 * callers, importers, landings, and "all", which gives each function of the symbol tables.
 */
#include <err.h>
#include <fcntl.h>
#include <inttypes.h>

#include "tools/locate/body.h"
#include "tools/locate/symbols.h"

static const char *const results[] = { "found",	  "missing",   "stripped", "misspelled",
				       "inlined", "ambiguous", "refused" };

static void spot_print(const char *kind, const struct spot *spot, const char *more)
{
	printf("%s %" PRIx64 " %" PRIx64 " %d%s%s\n", kind, spot->address, spot->offset,
	       spot->stack_bytes, more ? " " : "", more ?: "");
}

static void function_print(const struct located *function)
{
	static const char *const kinds[] = { "return", "import", "unknown", "loop" };

	printf("function %s\n", function->name);
	for (size_t i = 0; i < function->nr_entries; i++) {
		const struct function_entry *entry = &function->entries[i];
		AUTO_FREE char *more = format_text("%s %" PRIx64 "%s", entry->symbol, entry->start,
						   entry->has_other_arguments ? " altered" : "");

		spot_print("entry", &entry->spot, more);
	}
	for (size_t i = 0; i < function->nr_exits; i++)
		spot_print(kinds[function->exits[i].kind], &function->exits[i].spot,
			   function->exits[i].symbol);
}

static void callers_print(struct code_file *file, const struct located *function, bool is_own)
{
	AUTO_FREE struct spot *spots = NULL;
	size_t count = locate_callers(file, function, is_own, &spots);

	for (size_t i = 0; i < count; i++)
		spot_print("caller", &spots[i], NULL);
}

static int name_show(struct code_file *file, const char *what, char *name)
{
	struct located function = { .symbol = name, .is_exported = true };
	enum locate_result result;
	struct error error;

	if (!strcmp(what, "importers")) {
		callers_print(file, &function, false);
		return 0;
	}
	result = (strcmp(what, "import") ? locate_function : locate_import)(file, name, &function,
									    &error);
	if (result) {
		printf("%s: %s\n", results[result], error.text);
	} else if (!strcmp(what, "callers")) {
		callers_print(file, &function, true);
	} else if (!strcmp(what, "inlined")) {
		AUTO_FREE char *note = locate_inlined(file, &function);

		puts(note ?: "nowhere");
	} else {
		function_print(&function);
	}
	located_free(&function);
	return result != LOCATE_FOUND;
}

static void all_show(struct code_file *file)
{
	const struct symbols *symbols = symbols_get(file);

	for (size_t i = 0; i < symbols->count; i++) {
		const struct symbol *symbol = &symbols->all[i];
		AUTO_FREE char *name = format_text("%s@%#" PRIx64, symbol->name, symbol->address);

		if (!strstr(name, ".cold") && (!i || symbol[-1].address != symbol->address))
			name_show(file, "function", name);
	}
}

static void landings_show(struct code_file *file)
{
	static const char *const kinds[] = { "exception", "longjmp", "context" };
	AUTO_FREE struct landing *landings = NULL;
	size_t count = locate_landings(file, &landings);

	for (size_t i = 0; i < count; i++)
		spot_print(kinds[landings[i].kind], &landings[i].spot, NULL);
}

int main(int argc, char **argv)
{
	const char *root = argc > 2 && !strcmp(argv[1], "--root") ? argv[2] : NULL;
	AUTO_FREE char *path = NULL;
	struct code_file *file;
	int fd, status = 0;
	Elf *elf;

	argc -= root ? 2 : 0;
	argv += root ? 2 : 0;
	if (argc < 3 || !argv[2])
		errx(2, "usage: locate [--root FOLDER] FILE WHAT [NAME]...");
	path = format_text("%s%s", root ?: "", argv[1]);
	fd = open(path, O_RDONLY);
	elf_version(EV_CURRENT);
	elf = elf_begin(fd, ELF_C_READ, NULL);
	if (elf_kind(elf) != ELF_K_ELF)
		errx(1, "%s is not an ELF file", path);
	file = locate_open(elf, fd, argv[1], root);
	if (!strcmp(argv[2], "all"))
		all_show(file);
	if (!strcmp(argv[2], "landings"))
		landings_show(file);
	for (int i = 3; i < argc; i++)
		status |= name_show(file, argv[2], argv[i]);
	locate_close(file);
	elf_end(elf);
	return status;
}
