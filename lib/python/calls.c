// SPDX-License-Identifier: MIT
/* Python's global lock guards everything here that is not a thread's own. */
#include "calls.h"

#include <pthread.h>

#include <uapi/span.h>
#include <weft/weft.h>

#include "lib/shared/sys.h"
#include "table.h"

WEFT_EVENT(python, function_entry, (string, function), (string, file), (i32, line),
	   (hex64, weft_span));
WEFT_EVENT(python, function_exit, (string, function), (string, file), (i32, line),
	   (hex64, weft_span));

/* Outside the limited API, and yet the same in every release. */
enum step {
	STEP_CALL = 0,
	STEP_RETURN = 3,
	STEP_BUILTIN_CALL = 4,
};
void PyEval_SetProfile(int (*hook)(PyObject *, PyFrameObject *, int, PyObject *), PyObject *arg);

struct thread {
	/*
	 * By frame, since greenlets share a thread and end their calls in any order. A call that
	 * was under way when tracing began is not here, and gets no exit.
	 */
	struct table calls;
	uint64_t tid_bits; /* as they lie in an identity; 0 until they are needed */
	uint32_t serial;
	PyObject *last_builtin; /* the one that is being called, if nothing has happened since */
};

static __thread struct thread this_thread;
static pthread_key_t thread_key;

/* By coroutine. Each is removed before its address can be used again. */
static struct table coroutines;

static uint32_t nr_forks;
static PyModuleDef *definition;
static PyObject *function_key, *file_key, *builtin_key;

struct text {
	PyObject *owner;
	const char *bytes;
};

/* Takes over @string, which may be NULL. A file's name can hold bytes that are not UTF-8. */
static struct text text_of(PyObject *string)
{
	const char *bytes = string ? PyUnicode_AsUTF8AndSize(string, NULL) : NULL;
	PyObject *encoded = NULL;

	if (bytes)
		return (struct text){ string, bytes };
	PyErr_Clear();
	if (string)
		encoded = PyUnicode_AsEncodedString(string, "utf-8", "backslashreplace");
	PyErr_Clear();
	Py_DecRef(string);
	return (struct text){ encoded, encoded ? PyBytes_AsString(encoded) : "?" };
}

static bool step_is_enabled(bool entry)
{
	return entry ? weft_enabled(python, function_entry) : weft_enabled(python, function_exit);
}

static void step_emit(bool entry, const char *function, const char *file, int line,
		      uint64_t identity)
{
	if (entry)
		weft_trace(python, function_entry, function, file, line, identity);
	else
		weft_trace(python, function_exit, function, file, line, identity);
}

static void code_emit(bool entry, PyObject *code, int line, uint64_t identity)
{
	struct text function = text_of(PyObject_GetAttr(code, function_key));
	struct text file = text_of(PyObject_GetAttr(code, file_key));

	step_emit(entry, function.bytes, file.bytes, line, identity);
	Py_DecRef(file.owner);
	Py_DecRef(function.owner);
}

static void frame_emit(bool entry, PyFrameObject *frame, uint64_t identity)
{
	PyObject *code;

	if (!step_is_enabled(entry))
		return;
	code = (PyObject *)PyFrame_GetCode(frame);
	code_emit(entry, code, PyFrame_GetLineNumber(frame), identity);
	Py_DecRef(code);
}

static void builtin_emit(bool entry, PyObject *callable, uint64_t identity)
{
	struct text function;

	if (!step_is_enabled(entry))
		return;
	function = text_of(PyObject_GetAttr(callable, builtin_key));
	step_emit(entry, function.bytes, "<built-in>", 0, identity);
	Py_DecRef(function.owner);
}

/* The start differs from that of an earlier thread with this id, and of this one before an exec. */
static COLD void serials_start(struct thread *thread)
{
	thread->tid_bits = (uint64_t)syscall(SYS_gettid) << WEFT_SPAN_TID_SHIFT;
	thread->serial = (uint32_t)(weft_now_ns() * 0x9e3779b97f4a7c15ULL >> 32);
}

/* Gives @call an identity that has no mode yet. */
ALWAYS_INLINE void call_begin(struct thread *thread, struct open_call *call)
{
	if (unlikely(!thread->tid_bits))
		serials_start(thread);
	thread->serial = (thread->serial + 1) & WEFT_SPAN_SERIAL_MASK;
	thread->serial += !thread->serial;
	call->identity = thread->tid_bits | thread->serial;
	call->nr_forks = nr_forks;
}

static uint64_t identity_of(const struct open_call *call, enum weft_span_mode mode)
{
	return call->identity | (uint64_t)mode << WEFT_SPAN_MODE_SHIFT;
}

static uint64_t last_identity_of(const struct open_call *call, enum weft_span_mode mode)
{
	return identity_of(call, call->nr_forks == nr_forks ? mode : WEFT_SPAN_FORKED);
}

/* Returns the identity for the step, or 0 if it has no event. */
ALWAYS_INLINE uint64_t plain_step(struct thread *thread, bool entry, uintptr_t key)
{
	struct open_call *call =
		entry ? table_add(&thread->calls, key) : table_find(&thread->calls, key);
	uint64_t identity;

	if (!call)
		return 0;
	if (entry)
		call_begin(thread, call);
	identity = last_identity_of(call, WEFT_SPAN_BLOCK) | (uint64_t)WEFT_SPAN_NO_DEPTH
								     << WEFT_SPAN_DEPTH_SHIFT;
	if (!entry)
		table_remove(&thread->calls, call);
	return identity;
}

/*
 * Any call into Python may collect garbage, and so change the table of coroutines. Hence none of
 * the following keeps a pointer into it across such a call.
 */
static void coroutine_enter(struct thread *thread, PyObject *coroutine, PyFrameObject *frame)
{
	struct open_call *call = table_find(&coroutines, (uintptr_t)coroutine);
	bool starting = !call && coroutine_is_starting(frame);

	if (!call) {
		call = table_add(&coroutines, (uintptr_t)coroutine);
		if (!call)
			return;
		call_begin(thread, call);
		call->code = PyFrame_GetCode(frame);
		call->line = 0;
	}
	call->running = true;
	frame_emit(true, frame, identity_of(call, starting ? WEFT_SPAN_TASK : WEFT_SPAN_RESUMED));
}

/* Fires the last exit, after an entry if the trace does not show the coroutine as running. */
static void coroutine_end(struct open_call *slot)
{
	struct open_call call = *slot;

	table_remove(&coroutines, slot);
	if (!call.running && step_is_enabled(true))
		code_emit(true, call.code, call.line, identity_of(&call, WEFT_SPAN_RESUMED));
	if (step_is_enabled(false))
		code_emit(false, call.code, call.line, last_identity_of(&call, WEFT_SPAN_TASK));
	Py_DecRef(call.code);
}

static void coroutine_exit(PyObject *coroutine, PyFrameObject *frame, PyObject *value)
{
	bool suspending = coroutine_is_suspending(coroutine, frame, value);
	struct open_call *call = table_find(&coroutines, (uintptr_t)coroutine);

	if (!call)
		return;
	if (step_is_enabled(false))
		call->line = PyFrame_GetLineNumber(frame);
	if (!suspending) {
		coroutine_end(call);
	} else if (call->running) {
		call->running = false;
		frame_emit(false, frame, identity_of(call, WEFT_SPAN_SUSPENDED));
	}
}

/* An interpreter that has a lock of its own shares Python's types, but cannot import this module.
 */
static struct open_call *coroutine_find(PyObject *coroutine)
{
	if (!READ_ONCE(coroutines.nr_used) ||
	    (PyInterpreterState_GetID(PyInterpreterState_Get()) && !PyState_FindModule(definition)))
		return NULL;
	return table_find(&coroutines, (uintptr_t)coroutine);
}

/* The coroutine will never run again, and no traced thread saw it end. */
static void coroutine_abandon(struct open_call *call)
{
	PyObject *type, *value, *traceback;

	PyErr_Fetch(&type, &value, &traceback);
	coroutine_end(call);
	PyErr_Restore(type, value, traceback);
}

/* Python's finalizer runs a coroutine once more, or hands it to the event loop, or does nothing. */
static void finalize(PyObject *coroutine)
{
	Py_ssize_t nr_references = Py_REFCNT(coroutine);
	struct open_call *call;

	coroutine_finalize(coroutine);
	call = coroutine_find(coroutine);
	if (call && Py_REFCNT(coroutine) <= nr_references)
		coroutine_abandon(call);
}

static void release(PyObject *coroutine)
{
	struct open_call *call = coroutine_find(coroutine);

	if (call && PyObject_GC_IsFinalized(coroutine))
		coroutine_abandon(call);
}

/* Python sets any exception aside while this runs. */
static int step_take(PyObject *unused, PyFrameObject *frame, int step, PyObject *arg)
{
	bool entry = step == STEP_CALL || step == STEP_BUILTIN_CALL;
	bool builtin = step != STEP_CALL && step != STEP_RETURN;
	PyObject *coroutine = builtin ? NULL : coroutine_of(frame);
	struct thread *thread = &this_thread;
	uint64_t identity;

	/* Or the compiler looks the thread's variables up again for each use. */
	__asm__("" : "+r"(thread));
	thread->last_builtin = step == STEP_BUILTIN_CALL ? arg : NULL;
	if (coroutine) {
		if (entry)
			coroutine_enter(thread, coroutine, frame);
		else
			coroutine_exit(coroutine, frame, arg);
		return 0;
	}

	/* A built-in comes with its caller's frame, which calls one at a time. */
	identity = plain_step(thread, entry, (uintptr_t)frame + builtin);
	if (identity && builtin)
		builtin_emit(entry, arg, identity);
	else if (identity)
		frame_emit(entry, frame, identity);
	return 0;
}

void calls_trace(void)
{
	pthread_setspecific(thread_key, &this_thread);
	coroutines_watch(finalize, release);
	PyEval_SetProfile(step_take, NULL);
}

PyObject *calls_trace_thread(PyObject *module, PyObject *unused)
{
	/*
	 * If the hook did not see this very call, then another profiler has had its place. Calls
	 * have ended unseen, and new frames may have their addresses.
	 */
	if (this_thread.last_builtin !=
	    PyDict_GetItemString(PyModule_GetDict(module), "trace_thread"))
		table_clear(&this_thread.calls);
	calls_trace();
	return Py_BuildValue("");
}

static void thread_end(void *thread)
{
	table_clear(&((struct thread *)thread)->calls);
}

static void child_start(void)
{
	nr_forks++;
	this_thread.tid_bits = 0;
}

bool calls_init(PyModuleDef *module)
{
	if (!definition) {
		errno = pthread_key_create(&thread_key, thread_end) ?:
				pthread_atfork(NULL, NULL, child_start);
		if (errno)
			return PyErr_SetFromErrno(PyExc_OSError);
	}
	definition = module;
	if (!coroutines_init())
		return false;
	function_key = PyUnicode_InternFromString(python_minor > 10 ? "co_qualname" : "co_name");
	file_key = PyUnicode_InternFromString("co_filename");
	builtin_key = PyUnicode_InternFromString("__qualname__");
	return function_key && file_key && builtin_key;
}
