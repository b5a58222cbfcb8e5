// SPDX-License-Identifier: MIT
/* weft._native: Python's calls and log records as events. One build serves 3.10 and later. */
#include "calls.h"

#include <weft/weft.h>

WEFT_EVENT(lttng_python, event, (string, asctime), (string, msg), (string, logger_name),
	   (string, funcName), (u32, lineno), (u32, int_loglevel), (u32, thread),
	   (string, threadName));

/* run_traced(function, *args, **kwargs): a thread's start, which adds no frame to its stack. */
static PyObject *run_traced(PyObject *module, PyObject *all, PyObject *keywords)
{
	PyObject *function = PyTuple_GetItem(all, 0), *args, *result;

	args = function ? PyTuple_GetSlice(all, 1, PyTuple_Size(all)) : NULL;
	if (!args)
		return NULL;
	calls_trace();
	result = PyObject_Call(function, args, keywords);
	Py_DecRef(args);
	return result;
}

static PyObject *log_enabled(PyObject *module, PyObject *unused)
{
	return PyBool_FromLong(weft_enabled(lttng_python, event));
}

static PyObject *log_emit(PyObject *module, PyObject *args)
{
	const char *time, *message, *logger, *function, *thread_name;
	unsigned int line, level, thread;

	if (!PyArg_ParseTuple(args, "yyyyIIIy", &time, &message, &logger, &function, &line, &level,
			      &thread, &thread_name))
		return NULL;
	weft_trace(lttng_python, event, time, message, logger, function, line, level, thread,
		   thread_name);
	return Py_BuildValue("");
}

static PyMethodDef methods[] = {
	{ "trace_thread", calls_trace_thread, METH_NOARGS, NULL },
	{ "run_traced", (PyCFunction)(void (*)(void))run_traced, METH_VARARGS | METH_KEYWORDS,
	  NULL },
	{ "log_enabled", log_enabled, METH_NOARGS, NULL },
	{ "log_emit", log_emit, METH_VARARGS, NULL },
	{ 0 },
};

static struct PyModuleDef definition = {
	PyModuleDef_HEAD_INIT,
	.m_name = "weft._native",
	.m_size = -1,
	.m_methods = methods,
};

PyMODINIT_FUNC PyInit__native(void);

PyMODINIT_FUNC PyInit__native(void)
{
	return calls_init(&definition) ? PyModule_Create(&definition) : NULL;
}
