// SPDX-License-Identifier: MIT
#include "tools/record/helpers.h"

#include <fcntl.h>
#include <gelf.h>
#include <libgen.h>
#include <string.h>

#include "lib/shared/instance.h"
#include "tools/cli/control.h"
#include "tools/cli/list-file.h"

#define HELPER_FOLDER "lttng/lib"

/* The helpers, in the order of their flags' keys. */
static struct helper {
	const char *flag;
	const char *provider;
	const char *file; /* under lib/weft/ */
	bool chosen;
} helpers[] = {
	{ "--locks", "lttng_ust_pthread", HELPER_FOLDER "/liblttng-ust-pthread-wrapper.so", false },
	{ "--malloc", "lttng_ust_libc", HELPER_FOLDER "/liblttng-ust-libc-wrapper.so", false },
	{ "--functions", "lttng_ust_cyg_profile", HELPER_FOLDER "/liblttng-ust-cyg-profile.so",
	  false },
	{ "--python", "python", "python/weft/_native.abi3.so", false },
};

static bool is_chosen(int key)
{
	return helpers[key - FLAG_LOCKS].chosen;
}

void helpers_take_flag(int key)
{
	if (key >= FLAG_LOCKS && key <= FLAG_PYTHON)
		helpers[key - FLAG_LOCKS].chosen = true;
}

const char *helpers_flag(void)
{
	for (size_t i = 0; i < ARRAY_SIZE(helpers); i++) {
		if (helpers[i].chosen)
			return helpers[i].flag;
	}
	return NULL;
}

bool helpers_record_possessions(void)
{
	return is_chosen(FLAG_LOCKS) || is_chosen(FLAG_MALLOC);
}

bool helpers_record_addresses(void)
{
	return helpers_record_possessions() || is_chosen(FLAG_FUNCTIONS);
}

static void variable_prepend(const char *name, const char *value)
{
	const char *old = getenv(name);
	AUTO_FREE char *joined = old && *old ? format_text("%s:%s", value, old) : NULL;

	setenv(name, joined ? joined : value, true);
}

/*
 * The loader splits LD_PRELOAD at spaces. If the path has one, preload the bare file name, which
 * the loader then finds through LD_LIBRARY_PATH.
 */
static void preload(const char *top, const char *file)
{
	AUTO_FREE char *path = format_text("%s/%s", top, file);

	variable_prepend("LD_PRELOAD", strchr(top, ' ') ? strrchr(path, '/') + 1 : path);
}

static void preloading_prepare(const char *top)
{
	AUTO_FREE char *folder = format_text("%s/" HELPER_FOLDER, top);

	if (strchr(top, ' '))
		variable_prepend("LD_LIBRARY_PATH", folder);
	/*
	 * The dl helper records the libraries that are loaded later, so their addresses get names.
	 */
	preload(top, HELPER_FOLDER "/liblttng-ust-dl.so");
	/*
	 * AddressSanitizer refuses to start unless it is the first library. The helpers pass each
	 * call on to it, so that check can be turned off.
	 */
	variable_prepend("ASAN_OPTIONS", "verify_asan_link_order=0");
}

static void python_prepare(const char *top, char **argv)
{
	AUTO_FREE char *folders = format_text("%s/python/startup:%s/python", top, top);

	variable_prepend("PYTHONPATH", folders);
	if (!strstr(argv[0], "python"))
		return;
	for (argv++; *argv && (*argv)[0] == '-' && (*argv)[1] && (*argv)[1] != '-'; argv++) {
		size_t nr_letters = strcspn(*argv, "cmWX");

		if (strcspn(*argv, "EIS") < nr_letters)
			say("with %s, Python skips the module that --python adds. Leave that out.",
			    *argv);
		if ((*argv)[nr_letters] == 'c' || (*argv)[nr_letters] == 'm')
			break;
		argv += (*argv)[nr_letters] && !(*argv)[nr_letters + 1] && argv[1];
	}
}

enum symbol_use {
	SYMBOL_ABSENT,
	SYMBOL_IMPORTED,
	SYMBOL_DEFINED,
};

/* Looks in the dynamic symbols, and with SHT_SYMTAB as @table in those that strip removes. */
static enum symbol_use symbol_find(Elf *elf, unsigned int table, const char *name)
{
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		Elf_Data *data;
		GElf_Shdr header;
		GElf_Sym symbol;

		if (!gelf_getshdr(section, &header) || header.sh_type != table)
			continue;
		data = elf_getdata(section, NULL);
		for (int i = 0; gelf_getsym(data, i, &symbol); i++) {
			const char *found = elf_strptr(elf, header.sh_link, symbol.st_name);

			if (found && !strcmp(found, name))
				return symbol.st_shndx == SHN_UNDEF ? SYMBOL_IMPORTED :
								      SYMBOL_DEFINED;
		}
	}
	return SYMBOL_ABSENT;
}

/* Returns the first of @names, which ends with NULL, that @elf has in that way; or NULL. */
static const char *symbol_find_any(Elf *elf, const char *const *names, enum symbol_use use)
{
	while (*names && symbol_find(elf, SHT_DYNSYM, *names) != use &&
	       (use != SYMBOL_DEFINED || symbol_find(elf, SHT_SYMTAB, *names) != use))
		names++;
	return *names;
}

static void allocator_check(Elf *elf, const char *command)
{
	static const char *const plain[] = { "malloc", NULL };
	static const char *const operators[] = { "_Znwm", "_Znwj", "_Znam", "_Znaj", NULL };
	static const char *const prefixed[] = { "je_malloc",
						"je_mallocx",
						"_rjem_malloc",
						"_rjem_mallocx",
						"tc_malloc",
						"tc_calloc",
						"tc_new",
						"mi_malloc",
						"mi_zalloc",
						"mi_calloc",
						"mi_malloc_aligned",
						"mi_new",
						"mi_heap_malloc",
						NULL };
	const char *name = symbol_find_any(elf, prefixed, SYMBOL_DEFINED);

	if (symbol_find_any(elf, plain, SYMBOL_DEFINED))
		say("%s has its own malloc, so its allocations are not recorded.\nLink its allocator as a shared library, or leave it out.",
		    command);
	else if (name || (name = symbol_find_any(elf, prefixed, SYMBOL_IMPORTED)))
		say("%s allocates with %s, and those blocks are not recorded.\nBuild it to use malloc.",
		    command, name);
	else if (symbol_find_any(elf, operators, SYMBOL_DEFINED))
		say("%s has its own operator new, so only what that takes from malloc is recorded.\nAdd -t callstack-user to see who calls it.",
		    command);
}

static bool has_loader(Elf *elf)
{
	GElf_Phdr segment;

	for (int i = 0; gelf_getphdr(elf, i, &segment); i++) {
		if (segment.p_type == PT_INTERP)
			return true;
	}
	return false;
}

static Elf *elf_read(int fd)
{
	return fd >= 0 && elf_version(EV_CURRENT) ? elf_begin(fd, ELF_C_READ_MMAP, NULL) : NULL;
}

/* Returns whether @path is a program that allocator_check() has yet to see. */
static bool is_new_program(const char *path)
{
	static json_t *seen;
	AUTO_FREE char *real = realpath(path, NULL);

	seen = seen ? seen : json_object();
	return real && !json_object_get(seen, real) &&
	       !json_object_set_new_nocheck(seen, real, json_true());
}

static char *own_allocators_path(void)
{
	return format_text("%s/" WEFT_OWN_ALLOCATORS, getenv("WEFT_RUNDIR"));
}

void helpers_finish(void)
{
	AUTO_FREE char *list_path = own_allocators_path();
	FILE *list = is_chosen(FLAG_MALLOC) ? fopen(list_path, "re") : NULL;
	AUTO_FREE char *path = NULL;
	size_t room_bytes = 0;

	if (!list)
		return;
	while (getdelim(&path, &room_bytes, '\0', list) > 0) {
		AUTO_CLOSE int fd =
			is_new_program(path) ? open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;
		Elf *elf = elf_read(fd);

		allocator_check(elf, path);
		elf_end(elf);
	}
	fclose(list);
}

/*
 * Warns if the helpers cannot see into @command. That is no error, because the user may be after
 * its libraries, or the programs that it starts.
 */
static void command_check(const char *command)
{
	AUTO_FREE char *path = file_locate(command);
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	Elf *elf = elf_read(fd);

	if (elf_kind(elf) == ELF_K_ELF && !has_loader(elf))
		say("%s is linked statically, so no helper can be preloaded into it.\nLink it without -static.",
		    command);
	else if (elf_kind(elf) == ELF_K_ELF && is_chosen(FLAG_FUNCTIONS) &&
		 symbol_find(elf, SHT_DYNSYM, "__cyg_profile_func_enter") == SYMBOL_ABSENT)
		say("the functions of %s itself will not be recorded.\nBuild it with -finstrument-functions.",
		    command);
	if (elf_kind(elf) == ELF_K_ELF && has_loader(elf) && is_chosen(FLAG_MALLOC) &&
	    is_new_program(path))
		allocator_check(elf, command);
	elf_end(elf);
}

/* Adds all events of @provider, unless -e has already chosen some of them. */
static void events_add(json_t *events, const char *provider)
{
	AUTO_FREE char *glob = format_text("%s:*", provider);
	json_t *name;
	size_t i;

	json_array_foreach(events, i, name) {
		if (!strncmp(json_string_value(name), glob, strlen(glob) - 1))
			return;
	}
	json_array_append_new(events, json_string(glob));
}

int helpers_prepare(char **argv, json_t *events, json_t **contexts, struct error *error)
{
	AUTO_FREE char *daemon = client_daemon_path();
	AUTO_FREE char *top = format_text("%s/lib/weft", dirname(dirname(daemon)));

	for (const struct helper *helper = helpers; helper < helpers + ARRAY_SIZE(helpers);
	     helper++) {
		AUTO_FREE char *path = format_text("%s/%s", top, helper->file);
		bool python = helper == &helpers[FLAG_PYTHON - FLAG_LOCKS];

		if (!helper->chosen)
			continue;
		if (access(path, R_OK))
			return fail(
				error, "%s needs %s: %s.\n%s", helper->flag, path, strerror(errno),
				python ?
					"Install Python's headers (python3-dev), and build Weft again." :
					"Install lib/ beside bin/, as \"make install\" does.");
		if (strpbrk(top, ":;"))
			return fail(
				error,
				"%s cannot name \"%s\" in a search path.\nInstall Weft in a folder with no : or ; in its name.",
				helper->flag, top);
		if (python)
			python_prepare(top, argv);
		else
			preload(top, helper->file);
		if (events)
			events_add(events, helper->provider);
	}
	if (helpers_record_addresses()) {
		preloading_prepare(top);
		command_check(argv[0]);
	}
	if (is_chosen(FLAG_MALLOC)) {
		AUTO_FREE char *path = own_allocators_path();

		close_at(&(int){ open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600) });
	}
	if (helpers_record_possessions())
		names_add(contexts, "ip");
	return 0;
}
