// SPDX-License-Identifier: MIT
#include "tools/plant/binaries.h"

#include <string.h>

#include "daemon/base/elf-info.h"
#include "tools/cli/list-file.h"
#include "tools/observe/task.h"
#include "tools/plant/loader.h"

struct target {
	pid_t pid; /* 0 for a command that has yet to run, and sees the files that the caller does
		    */
	const struct image *program;
};

static struct {
	struct binaries own; /* the targets' programs and libraries */
	struct binaries all; /* those, and what may be loaded later */
	struct binaries *found;
	struct target *targets;
	size_t nr_targets;
} known;

static void list_add(struct binaries *list, const struct image *image)
{
	for (size_t i = 0; i < list->count; i++) {
		if (list->images[i] == image)
			return;
	}
	if (!image || image->fd < 0)
		return;
	list->images = must(reallocarray(list->images, list->count + 1, sizeof(image)));
	list->images[list->count++] = image;
}

void binaries_add(const struct image *image)
{
	list_add(&known.all, image);
}

const struct image *binaries_get(size_t index)
{
	return index < known.all.count ? known.all.images[index] : NULL;
}

static void own_add(const struct image *image)
{
	list_add(&known.own, image);
	binaries_add(image);
}

static void found_add(const struct image *image)
{
	list_add(known.found, image);
}

static void target_add(pid_t pid, const struct image *program)
{
	if (!program)
		return;
	known.targets =
		must(reallocarray(known.targets, known.nr_targets + 1, sizeof(*known.targets)));
	known.targets[known.nr_targets++] = (struct target){ pid, program };
	own_add(program);
}

/* A leader that has ended shows no program, but its other threads do. */
static void program_learn(struct task *task, void *last_space)
{
	AUTO_FREE char *link = NULL;

	if (*(struct space **)last_space == task->space)
		return;
	*(struct space **)last_space = task->space;
	link = format_text("/proc/%d/exe", task->tid);
	target_add(task->tid, loader_open(0, link));
}

static void libraries_learn(struct task *task, void *last_space)
{
	for (size_t i = 0;
	     *(struct space **)last_space != task->space && i < task->space->nr_regions; i++)
		own_add(task->space->regions[i].image);
	*(struct space **)last_space = task->space;
}

static void command_learn(const char *command)
{
	const struct image *program = loader_program(command);
	const char *variable = getenv("LD_PRELOAD");
	AUTO_FREE char *preloads = must(strdup(variable ? variable : ""));

	if (!program)
		return;
	target_add(0, program);
	known.own.nr_programs = known.own.count;
	for (char *rest = preloads, *name; (name = strsep(&rest, ": "));) {
		if (*name)
			loader_seek(0, program, name, own_add);
	}
	for (size_t i = 0; i < known.own.count; i++)
		loader_needs(0, known.own.images[i], program, own_add);
}

void binaries_learn(const char *command)
{
	if (command) {
		command_learn(command);
	} else {
		tasks_for_each(program_learn, &(struct space *){ NULL });
		known.own.nr_programs = known.own.count;
		tasks_for_each(libraries_learn, &(struct space *){ NULL });
	}
	/* glibc loads the unwinder only when it needs it, as for pthread_exit(). */
	for (size_t i = 0; i < known.nr_targets; i++) {
		if (!i || known.targets[i].program != known.targets[i - 1].program)
			loader_seek(known.targets[i].pid, known.targets[i].program, "libgcc_s.so.1",
				    binaries_add);
	}
}

/* A file that is mapped comes first: the path may be another file's by now. */
static void mapped_find(const char *file)
{
	AUTO_FREE char *whole = strchr(file, '/') ? realpath(file, NULL) : NULL;
	const char *path = whole ? whole : file;

	for (size_t i = 0; i < known.own.count; i++) {
		const char *own = known.own.images[i]->path;

		if (strchr(file, '/') ? !strncmp(own, path, strlen(path)) &&
						(!own[strlen(path)] ||
						 !strcmp(own + strlen(path), " (deleted)")) :
					loader_is_called(own, file))
			found_add(known.own.images[i]);
	}
}

static void unmapped_find(const char *file)
{
	AUTO_FREE char *path = file_locate(file);
	const struct image *here;
	size_t nr_known = known.all.count;
	int cause;

	for (size_t i = 0; i < known.nr_targets; i++) {
		if (*file == '/')
			found_add(loader_open(known.targets[i].pid, file));
		else if (!strchr(file, '/'))
			loader_seek(known.targets[i].pid, known.targets[i].program, file,
				    found_add);
	}
	here = known.found->count && !strchr(file, '/') ? NULL : loader_open(0, path);
	cause = errno;
	found_add(here);
	for (size_t i = 0; i < known.found->count; i++)
		binaries_add(known.found->images[i]);
	for (size_t i = nr_known; i < known.all.count; i++)
		loader_needs(known.nr_targets ? known.targets[0].pid : 0, known.all.images[i],
			     known.all.images[nr_known], binaries_add);
	errno = cause;
}

int binaries_find(const char *file, struct binaries *found, struct error *error)
{
	*found = (struct binaries){ 0 };
	known.found = found;
	if (!file) {
		for (size_t i = 0; i < known.own.count; i++)
			found_add(known.own.images[i]);
		found->nr_programs = known.own.nr_programs;
		return found->count ?
			       0 :
			       fail(error,
				    "cannot read the program's binary.\nName the file, as in FILE:FUNCTION.");
	}
	mapped_find(file);
	if (!found->count || strchr(file, '/'))
		unmapped_find(file);
	if (found->count)
		return 0;
	if (strchr(file, '/') || errno == ENOEXEC)
		return fail(error, "cannot read \"%s\": %s.", file,
			    errno == ENOEXEC ? "it is not an ELF binary" : strerror(errno));
	return fail(
		error,
		"\"%s\" is neither the program, nor a library that it can load, nor a program on PATH.\nGive the file's path.",
		file);
}
