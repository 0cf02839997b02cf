/* Models, config files and converters. */
#include "python/core/core.h"

static PyObject *load_model(PyObject *module, PyObject *arguments)
{
    (void)module;
    const char *path = NULL;
    if (!PyArg_ParseTuple(arguments, "y", &path))
        return NULL;
    lw_error err;
    lw_status status = LW_OK;
    lw_model *model = NULL;
    WITHOUT_GIL(status, lw_model_load(path, NULL, &model, &err));
    succeeded(status, &err);
    return wrap_model(model);
}

static PyObject *parse_model(PyObject *module, PyObject *arguments)
{
    (void)module;
    Py_buffer bytes;
    if (!PyArg_ParseTuple(arguments, "y*", &bytes))
        return NULL;
    lw_error err;
    lw_status status = LW_OK;
    lw_model *model = NULL;
    WITHOUT_GIL(status, lw_model_parse(bytes.buf, (size_t)bytes.len, NULL, &model, &err));
    PyBuffer_Release(&bytes);
    succeeded(status, &err);
    return wrap_model(model);
}

static PyObject *list_texts(const char *const *texts, size_t count)
{
    PyObject *list = PyList_New(0);
    for (size_t i = 0; i < count; i++)
        list = appended(list, text_of(texts[i]));
    return list;
}

static PyObject *describe_model(PyObject *module, PyObject *handle)
{
    (void)module;
    const lw_model *model = NULL;
    if (!as_model(handle, (void *)&model))
        return NULL;
    const lw_model_info *info = lw_model_describe(model);
    const char *const texts[] = {info->producer, info->graph_name, info->domain, info->description,
                                 info->graph_description};
    return Py_BuildValue("NLN", list_texts(texts, sizeof texts / sizeof *texts),
                         (long long)info->version,
                         list_texts(info->metadata, 2 * info->properties));
}

static PyObject *count_gpus(PyObject *module, PyObject *nothing)
{
    (void)module, (void)nothing;
    lw_machine_info info = LW_MACHINE_INFO_INIT;
    lw_error err;
    lw_status status = LW_OK;
    WITHOUT_GIL(status, lw_machine_describe(&info, &err));
    return succeeded(status, &err) ? PyLong_FromSize_t(info.gpu_count) : NULL;
}

static PyObject *list_ports(const lw_model *model, const lw_port *(*get)(const lw_model *, size_t))
{
    PyObject *list = PyList_New(0);
    const lw_port *port = NULL;
    for (size_t i = 0; list && (port = get(model, i)); i++)
        list = appended(
            list, Py_BuildValue("NiNNN", text_of(port->name), (int)port->dtype,
                                tuple_of(&port->shape), list_texts(port->axis_names, LW_MAX_RANK),
                                PyBool_FromLong(port->is_parameter || port->is_constant)));
    return list;
}

static PyObject *ports(PyObject *module, PyObject *handle)
{
    (void)module;
    const lw_model *model = NULL;
    return as_model(handle, (void *)&model) ? Py_BuildValue("NN", list_ports(model, lw_model_input),
                                                            list_ports(model, lw_model_output))
                                            : NULL;
}

static PyObject *load_configs(PyObject *module, PyObject *arguments)
{
    (void)module;
    const char *path = NULL;
    if (!PyArg_ParseTuple(arguments, "y", &path))
        return NULL;
    lw_error err;
    lw_status status = LW_OK;
    lw_config_file *configs = NULL;
    WITHOUT_GIL(status, lw_config_load(path, &configs, &err));
    succeeded(status, &err);
    return wrap_configs(configs);
}

static PyObject *list_front(const lw_config_file *configs, lw_front front)
{
    PyObject *list = PyList_New(0);
    for (size_t i = 0; list && lw_front_point(configs, front, i); i++)
        list = appended(list, PyLong_FromSize_t(lw_front_point(configs, front, i)->index));
    return list;
}

static PyObject *list_hurt_samples(const lw_config_file *configs, size_t index)
{
    size_t count = 0;
    const size_t *samples = lw_config_hurt_samples(configs, index, &count);
    PyObject *list = PyList_New(0);
    for (size_t i = 0; list && i < count; i++)
        list = appended(list, PyLong_FromSize_t(samples[i]));
    return list;
}

static PyObject *describe_configs(PyObject *module, PyObject *handle)
{
    (void)module;
    const lw_config_file *configs = NULL;
    if (!as_configs(handle, (void *)&configs))
        return NULL;
    PyObject *points = PyList_New(0);
    const lw_point *p = NULL;
    for (size_t i = 0; points && (p = lw_config_point(configs, i)); i++)
        points =
            appended(points, Py_BuildValue("Ndddd(dd)NN", text_of(p->name), p->speedup, p->energy,
                                           p->accuracy, p->loss, p->loss_low, p->loss_high,
                                           text_of(lw_config_changes(configs, i)),
                                           list_hurt_samples(configs, i)));
    return Py_BuildValue("NN[NNN]", text_of(lw_config_method(configs)), points,
                         list_front(configs, LW_FRONT_SPEEDUP),
                         list_front(configs, LW_FRONT_ENERGY), list_front(configs, LW_FRONT_JOINT));
}

static PyObject *find_boxes(PyObject *module, PyObject *arguments)
{
    (void)module;
    lw_box_query query = {0};
    PyObject *outputs = NULL;
    if (!PyArg_ParseTuple(arguments, "sO!k(kk)f", &query.layout, &PyList_Type, &outputs,
                          &query.sample, &query.input_width, &query.input_height,
                          &query.least_score))
        return NULL;
    loan l = {0};
    const lw_tensor *tensors = lend_tensors(&l, outputs);
    query.output = tensors && PyList_Size(outputs) > 0 ? tensors : NULL;
    query.second_output = tensors && PyList_Size(outputs) > 1 ? tensors + 1 : NULL;
    lw_box boxes[LW_MOST_BOXES];
    size_t count = 0;
    lw_error err;
    const lw_status status = tensors ? lw_find_boxes(&query, boxes, &count, &err) : LW_OK;
    end_loan(&l);
    PyObject *list = succeeded(status, &err) ? PyList_New(0) : NULL;
    for (const lw_box *b = boxes; list && b < boxes + count; b++)
        list = appended(list, Py_BuildValue("(ffff)fI", b->left, b->top, b->right, b->bottom,
                                            b->score, b->class_number));
    return list;
}

static PyObject *create_converter(PyObject *module, PyObject *arguments)
{
    (void)module;
    const lw_model *model = NULL;
    lw_converter_options o = LW_CONVERTER_OPTIONS_INIT;
    int bgr = 0;
    if (!PyArg_ParseTuple(arguments, "O&(kkkk)skf(kk)p(fff)(fff)s", as_model, &model, &o.crop_x,
                          &o.crop_y, &o.crop_width, &o.crop_height, &o.fit, &o.resize, &o.fill,
                          &o.width, &o.height, &bgr, &o.mean[0], &o.mean[1], &o.mean[2],
                          &o.scale[0], &o.scale[1], &o.scale[2], &o.filter))
        return NULL;
    o.bgr = bgr;
    lw_error err;
    lw_converter *converter = NULL;
    if (!succeeded(lw_converter_create(model, &o, &converter, &err), &err))
        return NULL;
    PyObject *shape = tuple_of(lw_converter_shape(converter));
    return Py_BuildValue("NN", wrap_converter(converter), shape);
}

static PyObject *convert(PyObject *module, PyObject *arguments)
{
    (void)module;
    lw_converter *converter = NULL;
    PyObject *list = NULL;
    PyObject *out = NULL;
    int bgr = 0;
    if (!PyArg_ParseTuple(arguments, "O&O!pO!", as_converter, &converter, &PyList_Type, &list, &bgr,
                          &PyList_Type, &out))
        return NULL;
    loan l = {0};
    const lw_frame *frames = lend_frames(&l, list, bgr);
    void **outputs = frames ? lend_outputs(&l, out, &(const size_t *){0}) : NULL;
    const size_t count = (size_t)PyList_Size(list);
    lw_error err;
    lw_status status = LW_OK;
    if (outputs)
        WITHOUT_GIL(status, lw_converter_run(converter, frames, count, *outputs, &err));
    end_loan(&l);
    return succeeded(status, &err) ? Py_BuildValue("") : NULL;
}

static PyObject *map_frame(PyObject *module, PyObject *arguments)
{
    (void)module;
    lw_converter *converter = NULL;
    size_t width = 0;
    size_t height = 0;
    lw_frame_mapping m;
    lw_error err;
    if (!PyArg_ParseTuple(arguments, "O&kk", as_converter, &converter, &width, &height) ||
        !succeeded(lw_converter_mapping(converter, width, height, &m, &err), &err))
        return NULL;
    return Py_BuildValue("(dd)(dd)", m.x_scale, m.y_scale, m.x_offset, m.y_offset);
}

PyMethodDef file_functions[] = {{"load_model", load_model, METH_VARARGS, NULL},
                                {"parse_model", parse_model, METH_VARARGS, NULL},
                                {"describe_model", describe_model, METH_O, NULL},
                                {"count_gpus", count_gpus, METH_NOARGS, NULL},
                                {"ports", ports, METH_O, NULL},
                                {"load_configs", load_configs, METH_VARARGS, NULL},
                                {"describe_configs", describe_configs, METH_O, NULL},
                                {"find_boxes", find_boxes, METH_VARARGS, NULL},
                                {"create_converter", create_converter, METH_VARARGS, NULL},
                                {"map_frame", map_frame, METH_VARARGS, NULL},
                                {"convert", convert, METH_VARARGS, NULL},
                                {0}};
