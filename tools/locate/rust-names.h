/* SPDX-License-Identifier: MIT */
/* Reads the paths in Rust's symbols. */
#ifndef WEFT_LOCATE_RUST_NAMES_H
#define WEFT_LOCATE_RUST_NAMES_H

/*
 * Returns "crate::module::Type::method", also for a trait's method, or NULL if @symbol is not
 * Rust's. The caller frees it.
 */
char *rust_demangle(const char *symbol);

#endif
