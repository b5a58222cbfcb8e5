/* SPDX-License-Identifier: MIT */
/* Parses the structures of fields that daemon/ctf/metadata.c writes, and no others. */
#ifndef WEFT_DECODE_STRUCTURES_H
#define WEFT_DECODE_STRUCTURES_H

#include "tools/decode/layout.h"
#include "tools/decode/tokens.h"

/* Takes "struct { ... }". The type is in @pool, and means nothing if @tokens has failed. */
const struct field_type *structure_parse(struct tokens *tokens, GPtrArray *pool);

#endif
