#include "python/core/core.h"

static PyObject *from_errors(const char *name)
{
    PyObject *module = PyImport_ImportModule("leeway.errors");
    PyObject *found = module ? PyObject_GetAttrString(module, name) : NULL;
    Py_XDECREF(module);
    return found;
}

static bool fail_with(const char *exception, const char *message)
{
    PyObject *kind = from_errors(exception);
    if (kind)
        PyErr_Format(kind, "%s", message);
    Py_XDECREF(kind);
    return false;
}

bool succeeded(lw_status status, const lw_error *err)
{
    static const char *const kinds[] = {[LW_INVALID] = "InvalidError",
                                        [LW_UNSUPPORTED] = "UnsupportedError",
                                        [LW_IO] = "FileError",
                                        [LW_NO_MEMORY] = "OutOfMemoryError",
                                        [LW_STALE] = "StaleError"};
    if (PyErr_Occurred())
        return false;
    if (status == LW_OK)
        return true;
    return fail_with(kinds[status], err->message);
}

bool refuse(const char *message)
{
    return fail_with("InvalidError", message);
}

void warn(void *context, const char *message)
{
    (void)context;
    const PyGILState_STATE state = PyGILState_Ensure();
    PyObject *kind = PyErr_Occurred() ? NULL : from_errors("LeewayWarning");
    if (kind)
        PyErr_WarnFormat(kind, 1, "%s", message);
    Py_XDECREF(kind);
    PyGILState_Release(state);
}

static PyObject *with_owners(PyObject *capsule, PyObject *owners)
{
    if (capsule && PyCapsule_SetContext(capsule, owners) == 0)
        Py_XINCREF(owners);
    return capsule;
}

#define DEFINE_HANDLE(name, destroy)                                                    \
    int as_##name(PyObject *object, void *out)                                          \
    {                                                                                   \
        *(void **)out = object == Py_None ? NULL : PyCapsule_GetPointer(object, #name); \
        return object == Py_None || *(void **)out;                                      \
    }                                                                                   \
    static void destroy_##name(PyObject *capsule)                                       \
    {                                                                                   \
        destroy(PyCapsule_GetPointer(capsule, #name));                                  \
        Py_XDECREF(PyCapsule_GetContext(capsule));                                      \
    }                                                                                   \
    static PyObject *capsule_of_##name(void *handle)                                    \
    {                                                                                   \
        PyObject *capsule =                                                             \
            PyErr_Occurred() ? NULL : PyCapsule_New(handle, #name, destroy_##name);     \
        if (!capsule)                                                                   \
            destroy(handle);                                                            \
        return capsule;                                                                 \
    }

DEFINE_HANDLE(model, lw_model_destroy)
DEFINE_HANDLE(configs, lw_config_destroy)
DEFINE_HANDLE(converter, lw_converter_destroy)
DEFINE_HANDLE(scheduler, lw_scheduler_destroy)
DEFINE_HANDLE(session, lw_session_destroy)

PyObject *wrap_model(lw_model *model)
{
    return capsule_of_model(model);
}

PyObject *wrap_configs(lw_config_file *configs)
{
    return capsule_of_configs(configs);
}

PyObject *wrap_scheduler(lw_scheduler *scheduler)
{
    return capsule_of_scheduler(scheduler);
}

PyObject *wrap_converter(lw_converter *converter)
{
    return capsule_of_converter(converter);
}

PyObject *wrap_session(lw_session *session, PyObject *owners)
{
    return with_owners(capsule_of_session(session), owners);
}

PyObject *text_of(const char *name)
{
    return PyUnicode_DecodeUTF8(name, (Py_ssize_t)strlen(name), "surrogateescape");
}

PyObject *appended(PyObject *list, PyObject *item)
{
    if (list && (!item || PyList_Append(list, item) != 0))
        Py_CLEAR(list);
    Py_XDECREF(item);
    return list;
}

/* None for an undeclared rank. */
PyObject *tuple_of(const lw_shape *shape)
{
    if (shape->rank < 0)
        Py_RETURN_NONE;
    PyObject *list = PyList_New(0);
    for (int axis = 0; axis < shape->rank; axis++)
        list = appended(list, PyLong_FromLongLong(shape->dims[axis]));
    PyObject *tuple = list ? PyList_AsTuple(list) : NULL;
    Py_XDECREF(list);
    return tuple;
}
