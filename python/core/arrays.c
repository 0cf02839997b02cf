#include "python/core/core.h"

/* A view, or the memory after it. */
typedef struct borrowed {
    struct borrowed *next;
    Py_buffer view;
} borrowed;

static borrowed *add_to_loan(loan *l, size_t further_bytes)
{
    borrowed *b = PyMem_Calloc(1, sizeof *b + further_bytes);
    if (!b)
        return (borrowed *)PyErr_NoMemory();
    b->next = l->first;
    return l->first = b;
}

void end_loan(loan *l)
{
    while (l->first) {
        borrowed *b = l->first;
        l->first = b->next;
        PyBuffer_Release(&b->view);
        PyMem_Free(b);
    }
}

static void *room_for(loan *l, PyObject *list, size_t bytes_each)
{
    borrowed *b = add_to_loan(l, (size_t)PyList_Size(list) * bytes_each);
    return b ? b + 1 : NULL;
}

static const Py_buffer *view_of(loan *l, PyObject *array, int flags)
{
    borrowed *b = add_to_loan(l, 0);
    return b && PyObject_GetBuffer(array, &b->view, flags | PyBUF_FORMAT) == 0 ? &b->view : NULL;
}

static bool take_dtype(const Py_buffer *view, lw_dtype *out)
{
    /* In the order of lw_dtype, on a machine whose long has 64 bits. */
    static const char letters[] = "fdebBhHiIlL?";
    const char letter = (char)(*view->format == 'q'   ? 'l'
                               : *view->format == 'Q' ? 'L'
                                                      : *view->format);
    const char *found = letter && !view->format[1] ? strchr(letters, letter) : NULL;
    if (found)
        *out = (lw_dtype)(found - letters);
    else
        PyErr_Format(PyExc_TypeError, "an array's elements must be real numbers, not '%s'",
                     view->format);
    return found != NULL;
}

static bool take_tensor(loan *l, PyObject *item, lw_tensor *out)
{
    const Py_buffer *view = PyTuple_Check(item) ? NULL : view_of(l, item, PyBUF_C_CONTIGUOUS);
    if (!PyTuple_Check(item) && (!view || !take_dtype(view, &out->dtype)))
        return false;
    const Py_ssize_t rank = view ? view->ndim : PyTuple_Size(item);
    if (rank > LW_MAX_RANK)
        return refuse("an array has too many dimensions");
    out->data = view ? view->buf : NULL;
    out->shape.rank = (int)rank;
    for (int axis = 0; axis < rank; axis++)
        out->shape.dims[axis] =
            view ? view->shape[axis] : PyLong_AsLongLong(PyTuple_GetItem(item, axis));
    return !PyErr_Occurred();
}

lw_tensor *lend_tensors(loan *l, PyObject *list)
{
    lw_tensor *tensors = room_for(l, list, sizeof *tensors);
    for (Py_ssize_t i = 0; tensors && i < PyList_Size(list); i++)
        if (PyList_GetItem(list, i) != Py_None &&
            !take_tensor(l, PyList_GetItem(list, i), &tensors[i]))
            return NULL;
    return tensors;
}

static bool take_frame(const Py_buffer *view, bool is_blue_first, lw_frame *out)
{
    const Py_ssize_t channels = view->ndim == 3 ? view->shape[2] : view->ndim == 2;
    if (strcmp(view->format, "B") != 0 || (channels != 1 && channels != 3 && channels != 4) ||
        (view->shape[1] > 1 && view->strides[1] != channels) ||
        (channels > 1 && view->strides[2] != 1))
        return refuse("a frame is uint8, of [height, width] or [height, width, 1, 3 or 4]");
    static const lw_pixel_format formats[][2] = {
        [1] = {LW_GREY, LW_GREY}, [3] = {LW_RGB, LW_BGR}, [4] = {LW_RGBX, LW_BGRX}};
    *out = (lw_frame){view->buf, (size_t)view->shape[1], (size_t)view->shape[0],
                      view->shape[0] > 1 ? view->strides[0] : 0, formats[channels][is_blue_first]};
    return true;
}

lw_frame *lend_frames(loan *l, PyObject *list, bool is_blue_first)
{
    lw_frame *frames = room_for(l, list, sizeof *frames);
    for (Py_ssize_t i = 0; frames && i < PyList_Size(list); i++) {
        const Py_buffer *view = view_of(l, PyList_GetItem(list, i), PyBUF_STRIDES);
        if (!view || !take_frame(view, is_blue_first, &frames[i]))
            return NULL;
    }
    return frames;
}

void **lend_outputs(loan *l, PyObject *list, const size_t **bytes)
{
    size_t *sizes = room_for(l, list, sizeof *sizes);
    void **outputs = sizes ? room_for(l, list, sizeof(void *)) : NULL;
    *bytes = sizes;
    for (Py_ssize_t i = 0; outputs && i < PyList_Size(list); i++) {
        if (PyList_GetItem(list, i) == Py_None)
            continue;
        const Py_buffer *view =
            view_of(l, PyList_GetItem(list, i), PyBUF_C_CONTIGUOUS | PyBUF_WRITABLE);
        if (!view)
            return NULL;
        outputs[i] = view->buf;
        sizes[i] = (size_t)view->len;
    }
    return outputs;
}

/* DLPack's DLTensor, with which its capsules start. */
typedef struct dlpack_tensor {
    char *data;
    int32_t device_type, device_id, rank;
    uint8_t code, bits;
    uint16_t lanes;
    const int64_t *shape, *strides;
    uint64_t byte_offset;
} dlpack_tensor;

static PyObject *tuple_from(const int64_t *numbers, int rank)
{
    lw_shape list = {.rank = rank};
    for (int axis = 0; axis < rank; axis++)
        list.dims[axis] = numbers[axis];
    return tuple_of(&list);
}

/* The capsule is not consumed, so it frees the tensor itself when it goes. */
PyObject *read_dlpack(PyObject *module, PyObject *capsule)
{
    (void)module;
    const dlpack_tensor *t = PyCapsule_GetPointer(capsule, "dltensor");
    if (!t)
        return NULL;
    if (t->rank > LW_MAX_RANK || t->lanes != 1) {
        refuse("an array has too many dimensions, or vectors as elements");
        return NULL;
    }
    return Py_BuildValue("NiiNN", PyLong_FromVoidPtr(t->data + t->byte_offset), t->code, t->bits,
                         tuple_from(t->shape, t->rank),
                         t->strides ? tuple_from(t->strides, t->rank) : Py_BuildValue(""));
}
