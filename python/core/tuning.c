#include "python/core/core.h"

#include <math.h>

#include "base/tensor.h"

/* Each may be None. */
typedef struct callbacks {
    PyObject *progress, *measure;
} callbacks;

/*
 * An exception, such as KeyboardInterrupt, ends the search. It is raised after the front is saved.
 */
static bool report_progress(void *context, const char *stage, double share)
{
    const PyGILState_STATE state = PyGILState_Ensure();
    PyObject *progress = ((const callbacks *)context)->progress;
    if (!PyErr_Occurred() && PyErr_CheckSignals() == 0 && progress != Py_None)
        Py_XDECREF(PyObject_CallFunction(progress, "sd", stage, share));
    const bool goes_on = !PyErr_Occurred();
    PyGILState_Release(state);
    return goes_on;
}

/* A pair of bytes and a shape for each. They are copies, since the caller may keep them. */
static PyObject *list_outputs(const lw_tensor *outputs, size_t count)
{
    PyObject *list = PyList_New(0);
    for (const lw_tensor *t = outputs; list && t < outputs + count; t++) {
        const size_t bytes = t->data ? lw_shape_count(&t->shape) * sizeof(float) : 0;
        list =
            appended(list, Py_BuildValue("y#N", t->data, (Py_ssize_t)bytes, tuple_of(&t->shape)));
    }
    return list;
}

/* After an interrupt the front is still measured, so that exception is set aside meanwhile. */
static double measure_sample(void *context, size_t sample, const lw_tensor *exact,
                             const lw_tensor *ours, size_t count)
{
    const PyGILState_STATE state = PyGILState_Ensure();
    PyObject *earlier[3];
    PyErr_Fetch(&earlier[0], &earlier[1], &earlier[2]);
    PyObject *result = PyObject_CallFunction(((const callbacks *)context)->measure, "kNN", sample,
                                             list_outputs(exact, count), list_outputs(ours, count));
    const double loss = result ? PyFloat_AsDouble(result) : NAN;
    Py_XDECREF(result);
    if (earlier[0])
        PyErr_Restore(earlier[0], earlier[1], earlier[2]);
    PyGILState_Release(state);
    return loss;
}

/* NULL on failure. Release it with PyMem_Free(). */
static const lw_model **list_models(PyObject *list)
{
    const lw_model **models = PyMem_Calloc((size_t)PyList_Size(list) + 1, sizeof(const lw_model *));
    if (!models)
        PyErr_NoMemory();
    for (Py_ssize_t i = 0; models && i < PyList_Size(list); i++) {
        if (!as_model(PyList_GetItem(list, i), (void *)&models[i])) {
            PyMem_Free((void *)models);
            return NULL;
        }
    }
    return models;
}

/* Tunes the model, or only measures `configs` if they are given. */
static PyObject *tune(PyObject *module, PyObject *arguments)
{
    (void)module;
    const lw_model *model = NULL;
    const lw_config_file *configs = NULL;
    const char *path = NULL;
    lw_tune_options o = LW_TUNE_OPTIONS_INIT;
    PyObject *lists[4];
    callbacks calls;
    int resumes = 0;
    int is_sequence = 0;
    if (!PyArg_ParseTuple(arguments, "O&O&yO!O!O!zOpkikOdzdO!p", as_model, &model, as_configs,
                          &configs, &path, &PyList_Type, &lists[0], &PyList_Type, &lists[1],
                          &PyList_Type, &lists[2], &o.measure, &calls.measure, &is_sequence,
                          &o.batch, &o.threads, &o.seed, &calls.progress, &o.max_loss, &o.knobs,
                          &o.time_limit, &PyList_Type, &lists[3], &resumes))
        return NULL;
    o.context = &calls;
    o.measure_sample = calls.measure == Py_None ? NULL : measure_sample;
    o.resumes = resumes;
    o.sequence = is_sequence;
    o.siblings = list_models(lists[3]);
    o.sibling_count = (size_t)PyList_Size(lists[3]);
    loan l = {0};
    const size_t count = (size_t)PyList_Size(lists[0]);
    const lw_tensor *samples = o.siblings ? lend_tensors(&l, lists[0]) : NULL;
    o.inputs = samples ? lend_tensors(&l, lists[1]) : NULL;
    const lw_tensor *labels = o.inputs ? lend_tensors(&l, lists[2]) : NULL;
    o.labels = PyList_Size(lists[2]) > 0 ? labels : NULL;
    o.on_notice = warn;
    o.on_progress = report_progress;
    lw_error err;
    lw_status status = LW_OK;
    lw_config_file *result = NULL;
    if (labels)
        WITHOUT_GIL(status, configs ? lw_config_measure(model, configs, samples, count, &o, path,
                                                        &result, &err)
                                    : lw_tune(model, samples, count, &o, path, &result, &err));
    end_loan(&l);
    PyMem_Free((void *)o.siblings);
    succeeded(status, &err);
    return wrap_configs(result);
}

PyMethodDef tuning_functions[] = {{"tune", tune, METH_VARARGS, NULL}, {0}};
