#include "python/core/core.h"

static PyObject *create_scheduler(PyObject *module, PyObject *nothing)
{
    (void)module, (void)nothing;
    lw_error err;
    lw_scheduler *scheduler = NULL;
    return succeeded(lw_scheduler_create(&scheduler, &err), &err) ? wrap_scheduler(scheduler)
                                                                  : NULL;
}

static PyObject *create_session(PyObject *module, PyObject *arguments)
{
    (void)module;
    const lw_model *model = NULL;
    lw_session_options o = LW_SESSION_OPTIONS_INIT;
    PyObject *inputs = NULL;
    int spins = 1;
    int is_realtime = 0;
    if (!PyArg_ParseTuple(arguments, "O&O&O!kidzzpkzkzkO&dp", as_model, &model, as_configs,
                          &o.configs, &PyList_Type, &inputs, &o.batch, &o.threads, &o.max_loss,
                          &o.device, &o.cpus, &spins, &o.memory_limit, &o.clock_trace, &o.seed,
                          &o.precision, &o.streams, as_scheduler, &o.scheduler, &o.weight,
                          &is_realtime))
        return NULL;
    loan l = {0};
    o.inputs = lend_tensors(&l, inputs);
    o.input_count = (size_t)PyList_Size(inputs);
    o.never_spins = !spins;
    o.realtime = is_realtime;
    o.sequence = o.streams > 0;
    o.on_notice = warn;
    o.dynamic_shapes = true;
    lw_error err;
    lw_status status = LW_OK;
    lw_session *session = NULL;
    if (o.inputs)
        WITHOUT_GIL(status, lw_session_create(model, &o, &session, &err));
    end_loan(&l);
    PyObject *owners = succeeded(status, &err) ? PyTuple_GetSlice(arguments, 0, 2) : NULL;
    PyObject *capsule = wrap_session(session, owners);
    Py_XDECREF(owners);
    return capsule;
}

static PyObject *describe_session(PyObject *module, PyObject *handle)
{
    (void)module;
    lw_session *session = NULL;
    if (!as_session(handle, (void *)&session))
        return NULL;
    const lw_session_info *info = lw_session_describe(session);
    return Py_BuildValue("sN", info->kernels, PyBool_FromLong(info->depends_on_data));
}

/* The shape and type of each of the last batch's outputs. */
static PyObject *describe_outputs(PyObject *module, PyObject *handle)
{
    (void)module;
    lw_session *session = NULL;
    PyObject *list = as_session(handle, (void *)&session) ? PyList_New(0) : NULL;
    const lw_tensor *output = NULL;
    for (size_t i = 0; list && (output = lw_session_output(session, i)); i++)
        list = appended(list, Py_BuildValue("Ni", tuple_of(&output->shape), (int)output->dtype));
    return list;
}

/* Only for an output that lies in the session's own buffer. */
static PyObject *copy_output(PyObject *module, PyObject *arguments)
{
    (void)module;
    static const Py_ssize_t sizes[] = {4, 8, 2, 1, 1, 2, 2, 4, 4, 8, 8, 1}; /* by lw_dtype */
    lw_session *session = NULL;
    size_t index = 0;
    if (!PyArg_ParseTuple(arguments, "O&k", as_session, &session, &index))
        return NULL;
    const lw_tensor *output = lw_session_output(session, index);
    Py_ssize_t bytes = sizes[output->dtype];
    for (int axis = 0; axis < output->shape.rank; axis++)
        bytes *= output->shape.dims[axis];
    return PyByteArray_FromStringAndSize(output->data, bytes);
}

static PyObject *report_of(const lw_session *session)
{
    const lw_report *r = lw_session_report(session);
    PyObject *configs = PyDict_New();
    for (size_t i = 0; configs && i < r->config_count; i++) {
        if (r->config_samples[i] == 0)
            continue;
        PyObject *name = text_of(r->config_names[i]);
        PyObject *samples = PyLong_FromSize_t(r->config_samples[i]);
        if (!name || !samples || PyDict_SetItem(configs, name, samples) != 0)
            Py_CLEAR(configs);
        Py_XDECREF(name);
        Py_XDECREF(samples);
    }
    PyObject *route = PyList_New(0);
    for (size_t i = 0; i < r->route_length; i++)
        route = appended(route, text_of(r->config_names[r->route[i]]));
    return Py_BuildValue("NddNdNddNddddkzNNNN(y#k)", text_of(r->config_names[r->config]),
                         r->expected_loss, r->late_ms, PyBool_FromLong(r->missed), r->ms, configs,
                         r->waited_ms, r->energy_mj, PyBool_FromLong(r->simulated), r->planning_ms,
                         r->changed_share, r->recomputed_share, r->deferred_share,
                         r->oldest_tile_age, lw_cause_name(r->cause),
                         PyBool_FromLong(r->front_too_narrow), PyBool_FromLong(r->clock_disagrees),
                         route, PyBool_FromLong(r->restarted), r->tiles,
                         (Py_ssize_t)(r->tile_rows * r->tile_columns), r->tile_columns);
}

static PyObject *serve(PyObject *module, PyObject *arguments)
{
    (void)module;
    lw_session *session = NULL;
    lw_request r = LW_REQUEST_INIT;
    PyObject *lists[3];
    int bgr = 0;
    int refuses_stale = 0;
    int has_gpu_operands = 0;
    PyObject *cuda_stream = NULL;
    if (!PyArg_ParseTuple(arguments, "O&O!O!O!O&pddpkpO!", as_session, &session, &PyList_Type,
                          &lists[0], &PyList_Type, &lists[1], &PyList_Type, &lists[2], as_converter,
                          &r.converter, &bgr, &r.ready, &r.due, &refuses_stale, &r.stream,
                          &has_gpu_operands, &PyLong_Type, &cuda_stream))
        return NULL;
    r.has_gpu_operands = has_gpu_operands;
    r.gpu_stream = PyLong_AsVoidPtr(cuda_stream);
    if (PyErr_Occurred())
        return NULL;
    loan l = {0};
    r.inputs = lend_tensors(&l, lists[0]);
    r.input_count = (size_t)PyList_Size(lists[0]);
    r.typed_outputs = r.inputs ? lend_outputs(&l, lists[1], &r.output_bytes) : NULL;
    r.frames = r.typed_outputs ? lend_frames(&l, lists[2], bgr) : NULL;
    r.frame_count = (size_t)PyList_Size(lists[2]);
    r.refuse_stale = refuses_stale;
    lw_error err;
    lw_status status = LW_OK;
    if (r.frames)
        WITHOUT_GIL(status, lw_session_serve(session, &r, &err));
    end_loan(&l);
    return succeeded(status, &err) ? report_of(session) : NULL;
}

#define DEFINE_CALL(name, format, type)                                              \
    static PyObject *name(PyObject *module, PyObject *arguments)                     \
    {                                                                                \
        (void)module;                                                                \
        lw_session *session = NULL;                                                  \
        type value = 0;                                                              \
        if (!PyArg_ParseTuple(arguments, "O&" format, as_session, &session, &value)) \
            return NULL;                                                             \
        lw_error err;                                                                \
        lw_status status = LW_OK;                                                    \
        WITHOUT_GIL(status, lw_session_##name(session, value, &err));                \
        return succeeded(status, &err) ? Py_BuildValue("") : NULL;                   \
    }

DEFINE_CALL(set_deadline, "d", double)
DEFINE_CALL(set_max_loss, "d", double)
DEFINE_CALL(set_miss_rate, "d", double)
DEFINE_CALL(set_energy_budget, "d", double)
DEFINE_CALL(set_policy, "s", const char *)
DEFINE_CALL(reset_stream, "k", size_t)
DEFINE_CALL(use, "y", const char *)
DEFINE_CALL(save_timings, "y", const char *)
DEFINE_CALL(load_timings, "y", const char *)

static PyObject *prepare(PyObject *module, PyObject *handle)
{
    (void)module;
    lw_session *session = NULL;
    lw_error err;
    lw_status status = LW_OK;
    if (as_session(handle, (void *)&session))
        WITHOUT_GIL(status, lw_session_prepare(session, &err));
    return succeeded(status, &err) ? Py_BuildValue("") : NULL;
}

static PyObject *time_baseline(PyObject *module, PyObject *handle)
{
    (void)module;
    lw_session *session = NULL;
    lw_error err;
    lw_status status = LW_OK;
    double ms = 0;
    if (as_session(handle, (void *)&session))
        WITHOUT_GIL(status, lw_session_time_baseline(session, &ms, &err));
    return succeeded(status, &err) ? PyFloat_FromDouble(ms) : NULL;
}

static PyObject *statistics(PyObject *module, PyObject *arguments)
{
    (void)module;
    lw_session *session = NULL;
    size_t configs = 0;
    if (!PyArg_ParseTuple(arguments, "O&k", as_session, &session, &configs))
        return NULL;
    lw_statistics s = LW_STATISTICS_INIT;
    s.config_samples = PyMem_Calloc(configs, sizeof *s.config_samples);
    s.config_ms = PyMem_Calloc(configs, sizeof *s.config_ms);
    lw_error err;
    PyObject *list = !s.config_samples || !s.config_ms                           ? PyErr_NoMemory()
                     : succeeded(lw_session_statistics(session, &s, &err), &err) ? PyList_New(0)
                                                                                 : NULL;
    for (size_t i = 0; list && s.config_samples && s.config_ms && i < configs; i++)
        list = appended(list, Py_BuildValue("kd", s.config_samples[i], s.config_ms[i]));
    PyMem_Free(s.config_samples);
    PyMem_Free(s.config_ms);
    PyObject *causes = PyList_New(0);
    for (lw_cause cause = 1; lw_cause_name(cause); cause++)
        causes = appended(causes, Py_BuildValue("skk", lw_cause_name(cause), s.missed_by[cause],
                                                s.switched_by[cause]));
    return Py_BuildValue("(kkkkddddddd)NN", s.batches, s.samples, s.missed, s.stale, s.mean_ms,
                         s.median_ms, s.p90_ms, s.p99_ms, s.p999_ms, s.max_ms, s.expected_loss,
                         list, causes);
}

static PyObject *reset_statistics(PyObject *module, PyObject *handle)
{
    (void)module;
    lw_session *session = NULL;
    if (!as_session(handle, (void *)&session))
        return NULL;
    lw_session_reset_statistics(session);
    Py_RETURN_NONE;
}

static PyObject *metrics(PyObject *module, PyObject *handle)
{
    (void)module;
    lw_session *session = NULL;
    lw_error err;
    char *page = NULL;
    PyObject *text = as_session(handle, (void *)&session) &&
                             succeeded(lw_session_metrics(session, &page, &err), &err)
                         ? text_of(page)
                         : NULL;
    free(page);
    return text;
}

#define FUNCTION(name, flags)    \
    {                            \
#name, name, flags, NULL \
    }

PyMethodDef session_functions[] = {FUNCTION(create_scheduler, METH_NOARGS),
                                   FUNCTION(create_session, METH_VARARGS),
                                   FUNCTION(describe_session, METH_O),
                                   FUNCTION(describe_outputs, METH_O),
                                   FUNCTION(copy_output, METH_VARARGS),
                                   FUNCTION(read_dlpack, METH_O),
                                   FUNCTION(serve, METH_VARARGS),
                                   FUNCTION(set_deadline, METH_VARARGS),
                                   FUNCTION(set_max_loss, METH_VARARGS),
                                   FUNCTION(set_miss_rate, METH_VARARGS),
                                   FUNCTION(set_energy_budget, METH_VARARGS),
                                   FUNCTION(set_policy, METH_VARARGS),
                                   FUNCTION(use, METH_VARARGS),
                                   FUNCTION(reset_stream, METH_VARARGS),
                                   FUNCTION(save_timings, METH_VARARGS),
                                   FUNCTION(load_timings, METH_VARARGS),
                                   FUNCTION(prepare, METH_O),
                                   FUNCTION(time_baseline, METH_O),
                                   FUNCTION(statistics, METH_VARARGS),
                                   FUNCTION(reset_statistics, METH_O),
                                   FUNCTION(metrics, METH_O),
                                   {0}};
