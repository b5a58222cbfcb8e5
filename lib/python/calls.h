/* SPDX-License-Identifier: MIT */
/* The events python:function_entry and python:function_exit. */
#ifndef WEFT_PYTHON_CALLS_H
#define WEFT_PYTHON_CALLS_H

#include "coroutine.h"

/* Sets an exception if it fails. */
bool calls_init(PyModuleDef *module);

/* Traces the calling thread from now on. The second is the same, for Python to call. */
void calls_trace(void);
PyObject *calls_trace_thread(PyObject *module, PyObject *unused);

#endif
