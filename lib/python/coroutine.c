// SPDX-License-Identifier: MIT
#include "coroutine.h"

/* Every release exports these, but for the function, which came with 3.11. */
extern PyTypeObject PyCoro_Type, PyAsyncGen_Type;
__attribute__((weak, visibility("default"))) PyObject *PyFrame_GetGenerator(PyFrameObject *frame);

/* The start of a frame in Python 3.10, which no longer changes. */
struct frame_3_10 {
	PyVarObject head;
	void *before_depth[7];
	int stack_depth;
	char trace_flags[2];
	PyObject *generator;
	int last_instruction;
	int line;
	int nr_blocks;
	signed char state;
};

#define SUSPENDED_3_10 (-1)
#define YIELD_VALUE_3_14 120

int python_minor;

static struct kind {
	PyTypeObject *type;
	const char *suspended_name;
	PyObject *suspended_key;
	destructor finalize, deallocate; /* Python's own */
} kinds[] = {
	{ .type = &PyCoro_Type, .suspended_name = "cr_suspended" },
	{ .type = &PyAsyncGen_Type, .suspended_name = "ag_suspended" },
};

#define NR_KINDS (sizeof(kinds) / sizeof(*kinds))

static PyObject *offset_key, *bytecode_key, *awaited_key;
static destructor release_hook;

static const struct kind *kind_of(PyObject *coroutine)
{
	return &kinds[Py_TYPE(coroutine) == &PyAsyncGen_Type];
}

static bool is_coroutine(PyObject *object)
{
	return Py_TYPE(object) == &PyCoro_Type || Py_TYPE(object) == &PyAsyncGen_Type;
}

PyObject *coroutine_of(PyFrameObject *frame)
{
	PyObject *owner;

	if (PyFrame_GetGenerator) {
		owner = PyFrame_GetGenerator(frame);
		if (owner)
			Py_DecRef(owner);
	} else {
		owner = ((struct frame_3_10 *)frame)->generator;
	}
	return owner && is_coroutine(owner) ? owner : NULL;
}

static PyObject *attribute_of(PyObject *object, PyObject *key)
{
	PyObject *value = PyObject_GetAttr(object, key);

	if (!value)
		PyErr_Clear();
	return value;
}

static bool attribute_is(PyObject *object, PyObject *key, const PyObject *expected)
{
	PyObject *value = attribute_of(object, key);
	bool same = value == expected;

	Py_DecRef(value);
	return same;
}

/* Whether @frame has an instruction @opcode before its current one, or else at it. Each has two
 * bytes. */
static bool frame_has_opcode(PyFrameObject *frame, unsigned char opcode, bool before)
{
	PyObject *code = (PyObject *)PyFrame_GetCode(frame);
	PyObject *bytecode = attribute_of(code, bytecode_key);
	PyObject *offset = attribute_of((PyObject *)frame, offset_key);
	bool found = false;

	if (bytecode && offset) {
		const unsigned char *bytes = (const unsigned char *)PyBytes_AsString(bytecode);
		long current = PyLong_AsLong(offset);

		found = !before && current >= 0 && bytes[current] == opcode;
		for (long at = 0; before && at < current && !found; at += 2)
			found = bytes[at] == opcode;
	}
	Py_DecRef(offset);
	Py_DecRef(bytecode);
	Py_DecRef(code);
	return found;
}

/* A function's own code starts after its first instruction RESUME. */
bool coroutine_is_starting(PyFrameObject *frame)
{
	unsigned char resume = python_minor < 13 ? 151 : python_minor == 13 ? 149 : 128;

	if (python_minor == 10)
		return ((struct frame_3_10 *)frame)->last_instruction < 0;
	return !frame_has_opcode(frame, resume, true);
}

bool coroutine_is_suspending(PyObject *coroutine, PyFrameObject *frame, PyObject *value)
{
	const struct kind *kind = kind_of(coroutine);

	if (!value)
		return false;
	if (python_minor == 10)
		return ((struct frame_3_10 *)frame)->state == SUSPENDED_3_10;
	/* This lacks ag_suspended. It can return only None, and it wraps what it yields. */
	if (python_minor == 11 && kind->type == &PyAsyncGen_Type)
		return value != Py_None || !attribute_is(coroutine, awaited_key, Py_None);
	/* This tells of a yield before it marks the coroutine as suspended. */
	if (python_minor == 14 && frame_has_opcode(frame, YIELD_VALUE_3_14, false))
		return true;
	return attribute_is(coroutine, kind->suspended_key, Py_True);
}

void coroutine_finalize(PyObject *coroutine)
{
	kind_of(coroutine)->finalize(coroutine);
}

static void deallocate(PyObject *coroutine)
{
	release_hook(coroutine);
	kind_of(coroutine)->deallocate(coroutine);
}

/* Returns what the slot held. A type's layout is private, so the slot is found by its value. */
static destructor slot_replace(PyTypeObject *type, int slot, destructor function)
{
	destructor old = (destructor)PyType_GetSlot(type, slot), *word = (destructor *)type;

	while (*word != old)
		word++;
	*word = function;
	return old;
}

/*
 * A weak reference would not do. Its callback comes before the finalizer, when there is no telling
 * whether the coroutine will run once more.
 */
void coroutines_watch(destructor finalize, destructor release)
{
	if (release_hook)
		return;
	release_hook = release;
	for (struct kind *kind = kinds; kind < kinds + NR_KINDS; kind++) {
		kind->finalize = slot_replace(kind->type, Py_tp_finalize, finalize);
		kind->deallocate = slot_replace(kind->type, Py_tp_dealloc, deallocate);
	}
}

bool coroutines_init(void)
{
	python_minor = (int)strtol(Py_GetVersion() + strlen("3."), NULL, 10);
	for (struct kind *kind = kinds; kind < kinds + NR_KINDS; kind++) {
		kind->suspended_key = PyUnicode_InternFromString(kind->suspended_name);
		if (!kind->suspended_key)
			return false;
	}
	offset_key = PyUnicode_InternFromString("f_lasti");
	bytecode_key = PyUnicode_InternFromString("co_code");
	awaited_key = PyUnicode_InternFromString("ag_await");
	return offset_key && bytecode_key && awaited_key;
}
