/* SPDX-License-Identifier: MIT */
/*
 * From a function's name to the instructions at which its calls begin and end.
 *
 * A call begins at an entry, with some stack pointer S. It ends at a return that runs with the same
 * S. Other functions may share a return, so one that runs with another S means nothing.
 *
 * Addresses are those of the binary's own headers. Nothing here runs a binary's code, and only one
 * thread at a time may use a binary.
 */
#ifndef WEFT_LOCATE_LOCATE_H
#define WEFT_LOCATE_LOCATE_H

#include <libelf.h>

#include "daemon/base/util.h"

/* The start of an instruction that the kernel can probe. */
struct spot {
	uint64_t address;
	uint64_t offset; /* in the file */
	int32_t stack_bytes; /* add this to the stack pointer there, as `pop {r4, pc}` adds 8 */
};

/*
 * A function has several entries if the compiler made copies of it, or if it is indirect: then each
 * implementation that its resolver can choose is an entry.
 *
 * If the kernel cannot probe the first instruction, the spot is a later one that every call passes
 * once. On arm64, the link register may then have a signature in its top 16 bits. An entry may be a
 * return as well, as in an empty function.
 */
struct function_entry {
	struct spot spot;
	uint64_t start; /* what callers call */
	char *symbol; /* as the binary has it, such as "parse.isra.0" */
	/*
	 * The registers need not hold the arguments of the source. That is so in GCC's copies, and
	 * in a static function that LLVM built, unless its DWARF shows otherwise.
	 */
	bool has_other_arguments;
	bool has_other_result; /* the compiler may have dropped the return value */
};

enum exit_kind {
	/* The return register has the value. On ARM, the kernel fires only if the condition holds.
	 */
	EXIT_RETURN,
	/* A tail call to @symbol, which the loader binds. The call ends at that function's exits.
	 */
	EXIT_IMPORT,
	/* A tail call to code that is not known. The call ends at its return address. */
	EXIT_UNKNOWN,
	/* A jump back to an entry, which then begins no new call. It may be conditional. */
	EXIT_LOOP,
};

struct function_exit {
	enum exit_kind kind;
	struct spot
		spot; /* but for a return, its offset is 0 if the kernel cannot probe the jump */
	char *symbol; /* NAME or NAME@VERSION, for locate_import(); else NULL */
};

struct located {
	char *name; /* in full, as a person would write it, with no parameters */
	struct function_entry *entries;
	/* With those of cold parts, and of the functions in this binary that it tail-calls. */
	struct function_exit *exits;
	size_t nr_entries, nr_exits;
	char *symbol; /* under which other binaries call it */
	uint64_t resolver; /* of an indirect function */
	bool is_indirect;
	bool is_split; /* the compiler may have inlined its first lines into its callers */
	bool is_exported;
};

/*
 * Failures, from the one that says least to the one that says most. A caller that searches several
 * binaries shows the error of the highest.
 */
enum locate_result {
	LOCATE_FOUND,
	LOCATE_MISSING,
	LOCATE_STRIPPED, /* missing, and the binary names only what it exports */
	LOCATE_MISSPELLED, /* missing, and the error has names that are much like it */
	LOCATE_INLINED, /* it has no code of its own */
	LOCATE_AMBIGUOUS,
	LOCATE_REFUSED, /* it is there, and cannot be probed safely */
};

struct code_file;

/*
 * @elf and @fd must outlast the result, which is never NULL. @path is the binary's name under
 * @root, and in messages. Debug files are sought under @root, such as "/proc/PID/root", and then
 * under "/".
 * @root may be NULL. Tables are read when they are first needed.
 */
struct code_file *locate_open(Elf *elf, int fd, const char *path, const char *root);
void locate_close(struct code_file *file);

/*
 * @name is a symbol, or a C++ or Rust name with as many of its scopes as it takes. These may
 * follow:
 *
 *   [int, char const*]   the parameters of an overload, with " const" after them if it has that
 *   @VERSION             a version of the symbol other than the default
 *   @parse.c             the source file of a static function
 *   @0x1234              the address, where nothing else tells two functions apart
 *
 * So a name may hold "::", commas, blanks and, as in "operator()" or a template's arguments,
 * parentheses. It never holds a single colon. @function is all zeroes after a failure.
 */
enum locate_result locate_function(struct code_file *file, const char *name,
				   struct located *function, struct error *error);

/* The same for the symbol of an EXIT_IMPORT. It looks only at what the binary exports. */
enum locate_result locate_import(struct code_file *file, const char *symbol,
				 struct located *function, struct error *error);

void located_free(struct located *function);

/*
 * Returns a sentence that says where the compiler inlined the function, so that those calls are not
 * seen. The caller frees it. It is NULL if there is no such place, or no DWARF, and on a board.
 */
char *locate_inlined(struct code_file *file, const struct located *function);

/* Returns the kind of the function's result, such as "i32", or NULL if DWARF shows no number. */
const char *locate_result_kind(struct code_file *file, const struct located *function);

/*
 * Gives the return addresses of the direct calls of @function in @file, also of those that reach it
 * by tail calls. If @is_own is false, another binary has the function, and these are the calls
 * through the PLT or the GOT. A return address that the kernel cannot probe is left out. At each
 * spot, the stack pointer plus stack_bytes is the S of the call that has returned. Jumps may lead
 * there too. Returns the number of spots, and the caller frees them.
 */
size_t locate_callers(struct code_file *file, const struct located *function, bool is_own,
		      struct spot **spots);

/* The same for all calls through a pointer, to whatever function. Gives none if there are more. */
size_t locate_pointer_calls(struct code_file *file, size_t most, struct spot **spots);

/* For a return address that a running program gave. Returns whether it is safe to probe. */
bool locate_return_address(struct code_file *file, uint64_t address, struct spot *spot);

enum landing_kind {
	LANDING_EXCEPTION, /* in a handler or a cleanup */
	LANDING_LONGJMP,
	LANDING_CONTEXT, /* setcontext() or swapcontext(): the stack may be another one */
};

/*
 * The last instruction before control lands in an older frame. The stack pointer there, plus
 * stack_bytes, is the one that the frame goes on with. On x86, the calls whose S is below that have
 * been left. On ARM, where a call pushes nothing, so have those whose S equals it.
 */
struct landing {
	enum landing_kind kind;
	struct spot spot;
};

/* Most binaries have none, which is quick to tell. Returns their number. The caller frees them. */
size_t locate_landings(struct code_file *file, struct landing **landings);

#endif
