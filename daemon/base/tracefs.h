/* SPDX-License-Identifier: MIT */
/* The files of tracefs, which need not be mounted anywhere. */
#ifndef WEFTD_BASE_TRACEFS_H
#define WEFTD_BASE_TRACEFS_H

#include "daemon/base/util.h"

#define TRACEFS_PATH "/sys/kernel/tracing"

/* Each daemon of root removes the probes under such a system that nobody has a claim on. */
#define PROBE_SYSTEM_PREFIX "weft_probe_"

/* Returns the top folder of tracefs, which stays open; or a negative errno. */
int tracefs_root(void);

/*
 * Returns the top folder of a new mount, or a negative errno. The mount is attached nowhere, so
 * nobody else sees it, and it goes with the descriptor.
 */
int kernel_fs_mount(const char *type);

/*
 * Reads the whole of a file that reports no size, as in tracefs or /proc. Returns NULL if the file
 * cannot be read.
 */
char *kernel_file_read(int folder_fd, const char *path_format, ...) PRINTF_LIKE(2);

/*
 * Reads a file by its path within tracefs, or returns NULL and sets errno. It waits, since tracefs
 * has one lock, which another tool can hold while it waits for a disk.
 */
char *tracefs_read(const char *path_format, ...) PRINTF_LIKE(1);

/* Appends to a file of tracefs or of an instance. It waits. Returns a negative errno. */
int kernel_file_write(int folder_fd, const char *path, const char *format, ...) PRINTF_LIKE(3);

/* Visits the last name of each path within the folder that matches @glob. It waits. */
void kernel_folder_for_each(int folder_fd, const char *glob, void (*visit)(const char *name));

/*
 * A daemon claims the name of each thing that it keeps in tracefs, before it makes the thing. To
 * remove a thing it seizes the name, which fails while any daemon has a claim, in whichever
 * namespace. Both last until the descriptor that they return is closed, so they end with the
 * daemon. Both wait, and may return a negative errno.
 */
int tracefs_claim(const char *name);
int tracefs_seize(const char *name);

/* It waits. */
bool tracefs_is_claimed(const char *name);

uint64_t text_hash(const char *text);

/* The size of the kernel's long, which a 32-bit daemon need not share. */
unsigned int kernel_long_bytes(void);

#endif
