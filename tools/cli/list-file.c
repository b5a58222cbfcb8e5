// SPDX-License-Identifier: MIT
#include "tools/cli/list-file.h"

#include <ar.h>
#include <endian.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <gelf.h>
#include <string.h>
#include <sys/stat.h>

#include "lib/shared/compose.h"
#include "tools/cli/text.h"

#define HOST_ELF_DATA (BYTE_ORDER == LITTLE_ENDIAN ? ELFDATA2LSB : ELFDATA2MSB)

/* Copies of descriptions. Two NULs follow each copy, so the names in it are always terminated. */
struct pieces {
	struct weft_desc **items;
	size_t count;
};

struct scan {
	const char *shown; /* the file's name, ready to print */
	int fd;
	off_t size_bytes;
	struct file_events *found;
	struct error *error;
	struct pieces classes, class_events;
};

static const char *const system_libraries[] = {
	"ld-*",		  "ld64.so*",	   "libc.*",
	"libm.so*",	  "libdl.so*",	   "librt.so*",
	"libpthread.so*", "libutil.so*",   "libresolv.so*",
	"libgcc_s.so*",	  "libatomic.so*", "libstdc++.so*",
	"libc++*.so*",	  "libgomp.so*",   "lib[altu]*san.so*",
	"libselinux.so*", "libweft.so*",   "libweft-lttng.so*",
};

static int refuse(const struct scan *scan, const char *cause, const char *cure)
{
	return fail(scan->error, "\"%s\" %s.\n      %s.", scan->shown, cause, cure);
}

static int refuse_damaged(const struct scan *scan)
{
	return refuse(scan, "is cut short or damaged", "Build or copy it again");
}

static int event_add(struct scan *scan, const void *bytes, size_t size_bytes)
{
	struct description *event = description_parse(bytes, size_bytes);
	struct file_events *found = scan->found;

	if (!event)
		return refuse_damaged(scan);
	found->events =
		must(realloc(found->events, (found->nr_events + 1) * sizeof(struct description *)));
	found->events[found->nr_events++] = event;
	return 0;
}

static void piece_add(struct pieces *pieces, const struct weft_desc *desc)
{
	pieces->items = must(realloc(pieces->items, (pieces->count + 1) * sizeof(void *)));
	pieces->items[pieces->count++] =
		memcpy(must(calloc(1, (size_t)desc->size_bytes + 2)), desc, desc->size_bytes);
}

static void pieces_free(struct pieces *pieces)
{
	while (pieces->count)
		free(pieces->items[--pieces->count]);
	free(pieces->items);
}

static int class_find(const void *name, const void *class)
{
	return strcmp(name, desc_name(*(struct weft_desc *const *)class));
}

static int classes_compare(const void *first, const void *second)
{
	return class_find(desc_name(*(struct weft_desc *const *)first), second);
}

/*
 * Joins each event that takes its fields from an LTTng event class with that class. If the class
 * is in another file, the event is listed with no fields.
 */
static int class_events_add(struct scan *scan)
{
	static const struct __attribute__((packed)) {
		struct weft_desc head;
		char name[1];
	} absent = { .head.size_bytes = sizeof(absent) };
	const struct pieces *classes = &scan->classes;

	if (classes->count)
		qsort(classes->items, classes->count, sizeof(void *), classes_compare);
	for (size_t i = 0; i < scan->class_events.count; i++) {
		const struct weft_desc *class_event = scan->class_events.items[i];
		struct weft_desc **found =
			classes->count ? bsearch(desc_past_name(class_event), classes->items,
						 classes->count, sizeof(void *), class_find) :
					 NULL;
		const struct weft_desc *class = found ? *found : &absent.head;
		AUTO_FREE struct weft_desc *event =
			must(malloc((size_t)class_event->size_bytes + class->size_bytes));

		if (desc_past_name(class) > (const char *)class + class->size_bytes)
			return refuse_damaged(scan);
		desc_compose(event, class_event, class);
		if (event_add(scan, event, event->size_bytes))
			return -1;
	}
	return 0;
}

static int scan_descriptions(struct scan *scan, const Elf_Data *data)
{
	const char *bytes = data->d_buf;

	for (size_t at = 0; at + sizeof(struct weft_desc) <= data->d_size;) {
		const struct weft_desc *desc = (const void *)(bytes + at);

		if (!desc->magic) {
			at += WEFT_DESC_ALIGN;
			continue;
		}
		if (desc->magic != WEFT_DESC_EVENT && desc->magic != WEFT_DESC_ENUM &&
		    desc->magic != WEFT_DESC_CLASS && desc->magic != WEFT_DESC_INSTANCE)
			return refuse(scan, "has event descriptions in an unknown format",
				      "List it with the version of Weft that it was built with");
		if (desc->size_bytes < sizeof(*desc) || desc->size_bytes > data->d_size - at)
			return refuse_damaged(scan);
		if (desc->magic == WEFT_DESC_EVENT && event_add(scan, desc, desc->size_bytes))
			return -1;
		if (desc->magic == WEFT_DESC_CLASS)
			piece_add(&scan->classes, desc);
		if (desc->magic == WEFT_DESC_INSTANCE)
			piece_add(&scan->class_events, desc);
		at += ALIGN_UP((size_t)desc->size_bytes, WEFT_DESC_ALIGN);
	}
	return 0;
}

/* weft:printf is described in libweft. A file that uses it has only a reference to its symbol. */
static int scan_symbols(struct scan *scan, Elf *elf, const GElf_Shdr *header, Elf_Data *data)
{
	static const struct __attribute__((packed)) {
		struct weft_desc head;
		char name[sizeof("weft:printf")];
		struct weft_field_desc msg;
		char msg_names[sizeof("msg\0")];
	} desc = {
		.head = { WEFT_DESC_EVENT, sizeof(desc), .nr_items = 1, .level = WEFT_LEVEL_MAX },
		.name = "weft:printf",
		.msg = { WEFT_TYPE_UNSIGNED, WEFT_SHAPE_STRING, 1, .flags = WEFT_FIELD_TEXT },
		.msg_names = "msg",
	};
	GElf_Sym symbol;

	for (int i = 0; gelf_getsym(data, i, &symbol); i++) {
		const char *name = elf_strptr(elf, header->sh_link, symbol.st_name);

		if (name && !strcmp(name, "weft_printf_event"))
			return event_add(scan, &desc, sizeof(desc));
	}
	return 0;
}

static void library_add(struct file_events *found, const char *name)
{
	AUTO_FREE char *shown = text_escape(name);
	char *others = found->libraries;

	for (size_t i = 0; i < ARRAY_SIZE(system_libraries); i++) {
		if (!fnmatch(system_libraries[i], name, 0))
			return;
	}
	found->libraries = format_text("%s%s%s", others ? others : "", others ? ", " : "", shown);
	free(others);
}

static void scan_needed(struct scan *scan, Elf *elf, const GElf_Shdr *header, Elf_Data *data)
{
	GElf_Dyn entry;

	for (int i = 0; gelf_getdyn(data, i, &entry); i++) {
		const char *name = entry.d_tag == DT_NEEDED ?
					   elf_strptr(elf, header->sh_link, entry.d_un.d_val) :
					   NULL;

		if (name)
			library_add(scan->found, name);
	}
}

static int scan_section(struct scan *scan, Elf *elf, Elf_Scn *section, size_t names_index)
{
	GElf_Shdr header;
	const char *name = gelf_getshdr(section, &header) ?
				   elf_strptr(elf, names_index, header.sh_name) :
				   NULL;
	bool has_events = name && !strcmp(name, WEFT_DESC_SECTION);
	Elf_Data *data;

	if (!name)
		return refuse_damaged(scan);
	scan->found->has_lttng_probes |=
		!strcmp(name, "lttng_ust_tracepoints") || !strcmp(name, "__tracepoints");
	if (has_events && header.sh_type == SHT_NOBITS)
		return refuse(scan, "holds only debugging information",
			      "List the program or library that it was split from");
	if (!has_events && header.sh_type != SHT_DYNAMIC && header.sh_type != SHT_DYNSYM &&
	    header.sh_type != SHT_SYMTAB)
		return 0;
	data = elf_getdata(section, NULL);
	if (!data)
		return refuse_damaged(scan);
	if (has_events)
		return scan_descriptions(scan, data);
	if (header.sh_type != SHT_DYNAMIC)
		return scan_symbols(scan, elf, &header, data);
	scan_needed(scan, elf, &header, data);
	return 0;
}

static int scan_elf(struct scan *scan, Elf *elf)
{
	size_t nr_sections, names_index;
	GElf_Ehdr header;

	if (!gelf_getehdr(elf, &header))
		return refuse_damaged(scan);
	if (header.e_ident[EI_DATA] != HOST_ELF_DATA)
		return refuse(scan, "is for a machine of the other byte order", "List it there");
	if (!header.e_shoff)
		return refuse(scan, "has no section headers, by which its events are found",
			      "List a copy from before it was packed or stripped of them");
	/* libelf counts no sections if their table lies past the end of the file. */
	if (elf_getshdrnum(elf, &nr_sections) || !nr_sections ||
	    elf_getshdrstrndx(elf, &names_index))
		return refuse_damaged(scan);
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		if (scan_section(scan, elf, section, names_index))
			return -1;
	}
	return 0;
}

static int scan_archive(struct scan *scan, Elf *archive)
{
	Elf_Cmd next = ELF_C_READ;
	off_t end = SARMAG;
	int err = 0;

	for (Elf *member; !err && (member = elf_begin(scan->fd, next, archive)); elf_end(member)) {
		const Elf_Arhdr *header = elf_getarhdr(member);

		if (header)
			end = elf_getbase(member) + header->ar_size;
		if (elf_kind(member) == ELF_K_ELF)
			err = scan_elf(scan, member);
		next = elf_next(member);
	}
	/*
	 * libelf treats a damaged member as the end of the archive, so check that the last member
	 * reaches the end of the file. A member may be followed by one byte of padding.
	 */
	if (!err && end != scan->size_bytes && end + 1 != scan->size_bytes)
		return refuse_damaged(scan);
	return err;
}

static int refuse_foreign(const struct scan *scan)
{
	char start[SARMAG] = "";

	if (pread(scan->fd, start, sizeof(start), 0) < 0)
		return fail(scan->error, "cannot read \"%s\": %s.", scan->shown, strerror(errno));
	if (!memcmp(start, ELFMAG, SELFMAG))
		return refuse_damaged(scan);
	if (!memcmp(start, "#!", 2))
		return refuse(scan, "is a script, and only compiled code defines events",
			      "If it is a wrapper, list the program that it runs");
	if (!memcmp(start, "!<thin>\n", SARMAG))
		return refuse(scan, "is a thin archive, which holds no code",
			      "List the objects that \"ar t\" names");
	return refuse(scan, scan->size_bytes ? "is not an ELF file" : "is empty",
		      "Name a compiled program, a library or an object file");
}

static int scan_file(struct scan *scan)
{
	struct stat status;
	Elf *elf;
	int err;

	if (scan->fd < 0 || fstat(scan->fd, &status))
		return fail(scan->error, "cannot read \"%s\": %s.", scan->shown, strerror(errno));
	if (S_ISDIR(status.st_mode))
		return refuse(scan, "is a folder",
			      "Name a program or a library; \"weft view\" shows a trace");
	if (!S_ISREG(status.st_mode))
		return refuse(scan, "is not a regular file", "Name a program or a library");
	scan->size_bytes = status.st_size;
	elf_version(EV_CURRENT);
	elf = elf_begin(scan->fd, ELF_C_READ, NULL);
	if (elf_kind(elf) == ELF_K_ELF)
		err = scan_elf(scan, elf);
	else if (elf_kind(elf) == ELF_K_AR)
		err = scan_archive(scan, elf);
	else
		err = refuse_foreign(scan);
	elf_end(elf);
	err = err ? err : class_events_add(scan);
	pieces_free(&scan->classes);
	pieces_free(&scan->class_events);
	return err;
}

static int events_compare(const void *first, const void *second)
{
	const struct description *a = *(struct description *const *)first;
	const struct description *b = *(struct description *const *)second;
	int order = strcmp(a->name, b->name);

	if (order)
		return order;
	if (a->raw_bytes != b->raw_bytes)
		return a->raw_bytes < b->raw_bytes ? -1 : 1;
	return memcmp(a->raw, b->raw, a->raw_bytes);
}

/*
 * Sorts the events and drops duplicates. An event that is defined in a header is described once for
 * each file that includes the header.
 */
static void events_sort(struct file_events *found)
{
	size_t nr_kept = 1;

	qsort(found->events, found->nr_events, sizeof(struct description *), events_compare);
	for (size_t i = 1; i < found->nr_events; i++) {
		if (events_compare(&found->events[nr_kept - 1], &found->events[i]))
			found->events[nr_kept++] = found->events[i];
		else
			description_free(found->events[i]);
	}
	found->nr_events = nr_kept;
}

int file_events_read(const char *path, struct file_events *found, struct error *error)
{
	AUTO_FREE char *shown = text_escape(path);
	/* Without O_NONBLOCK, opening a FIFO would wait for a writer. */
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	struct scan scan = { .shown = shown, .fd = fd, .found = found, .error = error };

	*found = (struct file_events){ 0 };
	if (scan_file(&scan))
		return -1;
	if (found->nr_events)
		events_sort(found);
	return 0;
}

void file_events_free(struct file_events *found)
{
	for (size_t i = 0; i < found->nr_events; i++)
		description_free(found->events[i]);
	free(found->events);
	free(found->libraries);
}

char *file_locate(const char *name)
{
	const char *folders = getenv("PATH");
	AUTO_FREE char *copy = NULL;
	struct stat status;

	if (!folders || strchr(name, '/') || (!stat(name, &status) && !S_ISDIR(status.st_mode)))
		return must(strdup(name));
	copy = must(strdup(folders));
	for (char *rest = copy, *folder; (folder = strsep(&rest, ":"));) {
		char *path = format_text("%s/%s", *folder ? folder : ".", name);

		if (!stat(path, &status) && S_ISREG(status.st_mode) && !access(path, X_OK))
			return path;
		free(path);
	}
	return must(strdup(name));
}
