/* SPDX-License-Identifier: MIT */
/* Writes stacks as flame-graph tools take them: a line for each, with its frames and a number. */
#ifndef WEFT_EXPORT_FOLDED_H
#define WEFT_EXPORT_FOLDED_H

#include <stdbool.h>
#include <stdio.h>

/*
 * The number is that of samples, or if @of_waits, the microseconds off the CPUs. It closes @out,
 * and returns the exit status.
 */
int folded_export(const char *folder, FILE *out, bool of_waits);

#endif
