/* leeway._core: the C API as plain functions on capsules, which the package wraps in classes. */
#ifndef LW_PYTHON_CORE_H
#define LW_PYTHON_CORE_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <stdlib.h>
#include <string.h>

#include "leeway/leeway.h"

/* conversions.c. A function that fails leaves a Python exception set. */

/* Turns a failed status into an exception. Also returns false if a callback has raised. */
bool succeeded(lw_status status, const lw_error *err);

/* Raises InvalidError, and gives false. */
bool refuse(const char *message);

/* Runs a call that takes `&err` without the GIL, and sets `status`. */
#define WITHOUT_GIL(status, call)                     \
    do {                                              \
        PyThreadState *thread_ = PyEval_SaveThread(); \
        (status) = (call);                            \
        PyEval_RestoreThread(thread_);                \
    } while (0)

/* An lw_notice_fn that gives a LeewayWarning. */
void warn(void *context, const char *message);

/* Converters for PyArg_ParseTuple's "O&". None gives NULL. */
int as_model(PyObject *object, void *out);
int as_configs(PyObject *object, void *out);
int as_converter(PyObject *object, void *out);
int as_scheduler(PyObject *object, void *out);
int as_session(PyObject *object, void *out);

/*
 * These take ownership of the handle, which may be NULL only if an exception is set. A session's
 * capsule keeps a reference to `owners`.
 */
PyObject *wrap_model(lw_model *model);
PyObject *wrap_configs(lw_config_file *configs);
PyObject *wrap_converter(lw_converter *converter);
PyObject *wrap_scheduler(lw_scheduler *scheduler);
PyObject *wrap_session(lw_session *session, PyObject *owners);

/* Decodes with surrogateescape, so that a name that is not UTF-8 can be passed back unchanged. */
PyObject *text_of(const char *name);
PyObject *tuple_of(const lw_shape *shape);

/* Appends `item`, stealing its reference. On failure, or for a NULL list, gives NULL. */
PyObject *appended(PyObject *list, PyObject *item);

/* arrays.c. A loan holds the buffers of the arrays that one call uses in place, without copies. */

typedef struct loan {
    struct borrowed *first;
} loan;

void end_loan(loan *l);

/* Each converts a list into a C array that is valid until end_loan(), or returns NULL. */

/* A tuple stands for a shape without data, and None for nothing. */
lw_tensor *lend_tensors(loan *l, PyObject *list);
lw_frame *lend_frames(loan *l, PyObject *list, bool is_blue_first);
/* Writable arrays, or None. `*bytes` gets a list of their sizes. */
void **lend_outputs(loan *l, PyObject *list, const size_t **bytes);

/* A DLPack capsule's address, type code, bits, shape, and strides in elements or None. */
PyObject *read_dlpack(PyObject *module, PyObject *capsule);

/* The method tables of files.c, sessions.c and tuning.c. */
extern PyMethodDef file_functions[], session_functions[], tuning_functions[];

#endif
