/* SPDX-License-Identifier: MIT */
/*
 * What each release of Python lets us know of a coroutine, which here is also an asynchronous
 * generator. The limited API tells none of it. No function here leaves an exception set.
 */
#ifndef WEFT_PYTHON_COROUTINE_H
#define WEFT_PYTHON_COROUTINE_H

#define Py_LIMITED_API 0x030a0000
#include <Python.h>

#include <stdbool.h>

/* The 11 of Python 3.11. */
extern int python_minor;

/*
 * From now on, @finalize stands in for the finalizer of every coroutine, and must call
 * coroutine_finalize(). @release is called before each is deallocated, which may be before its
 * finalizer. Neither keeps anything alive, and a program sees neither.
 */
void coroutines_watch(destructor finalize, destructor release);
void coroutine_finalize(PyObject *coroutine);

bool coroutines_init(void);

/* Returns a borrowed reference, or NULL if @frame is that of a function or a plain generator. */
PyObject *coroutine_of(PyFrameObject *frame);

/* At an entry: whether the coroutine has not run before. */
bool coroutine_is_starting(PyFrameObject *frame);

/* At an exit that gives @value, or NULL for an exception: whether the coroutine can go on. */
bool coroutine_is_suspending(PyObject *coroutine, PyFrameObject *frame, PyObject *value);

#endif
