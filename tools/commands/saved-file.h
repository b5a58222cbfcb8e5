/* SPDX-License-Identifier: MIT */
/* The file of a saved session: a line with the version, a request on each line, and an end line. */
#ifndef WEFT_SAVED_FILE_H
#define WEFT_SAVED_FILE_H

#include "daemon/base/wire.h"

int saved_file_write(const char *path, const json_t *requests, bool replace, struct error *error);

/* Appends each request to @requests, and to @places the text "PATH:LINE" of each. */
int saved_file_read(const char *path, json_t *requests, json_t *places, struct error *error);

#endif
