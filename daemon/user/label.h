/* SPDX-License-Identifier: MIT */
#ifndef WEFTD_USER_LABEL_H
#define WEFTD_USER_LABEL_H

#include <uapi/label.h>

#include "daemon/drain/buffer.h"

/* Fills in the label of a user buffer, whose channel has @generation. */
void label_write(struct weft_label *label, const struct buffer *buffer, uint32_t generation);

/* Brings the label's clock pairs and date up to the present. */
void label_refresh(struct weft_label *label);

/* These two implement the operations note_ring() and note_gaps() of a buffer. */
void label_note_ring(struct weft_label *label, const struct buffer *buffer, const struct ring *ring,
		     bool starts);
void label_note_gaps(struct weft_label *label, const struct buffer *buffer);

#endif
