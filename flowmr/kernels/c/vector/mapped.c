/* A column in memory that several processes map, each at an address of its own.
 *
 * Its slots are a vector's, except that a text holds an offset in place of a pointer. So no kernel
 * can read it as it is: `take_mapped` makes a vector of the rows that are wanted.
 */
#include "vector/mapped.h"

#include "hash/keys.h"

static PyObject *new_array(size_t size, char **data) {
    PyObject *bytes = PyBytes_FromStringAndSize(NULL, size + PADDING);
    if (!bytes) return NULL;
    *data = PyBytes_AS_STRING(bytes);
    memset(*data + size, 0, PADDING);
    Py_SETREF(bytes, PyPickleBuffer_FromObject(bytes));
    return bytes;
}

PyObject *export_array(const void *data, size_t size) {
    char *copy;
    PyObject *array = new_array(size, &copy);
    if (array && size) memcpy(copy, data, size);
    return array;
}

void *import_array(PyObject *array, size_t size) {
    Py_buffer view;
    if (PyObject_GetBuffer(array, &view, PyBUF_SIMPLE) < 0) return NULL;
    void *data = view.len >= PADDING && (size_t)view.len - PADDING >= size ? view.buf : NULL;
    PyBuffer_Release(&view);
    if (!data) PyErr_SetString(PyExc_ValueError, "a mapped array is too short");
    return data;
}

/* The slots, and after them the text that they point to. */
static PyObject *export_texts(const Vector *v) {
    size_t offset = v->length * sizeof(Text), size = offset;
    for (Py_ssize_t row = 0; row < v->length; row++) size += v->texts[row].size;
    char *data;
    PyObject *array = new_array(size, &data);
    for (Py_ssize_t row = 0; array && row < v->length; row++) {
        Text text = v->texts[row];
        ((Text *)data)[row] = (Text){(const char *)offset, text.size};
        memcpy(data + offset, text.data, text.size);
        offset += text.size;
    }
    return array;
}

static bool can_map(const Vector *v) {
    return !is_constant(v) && !has_cells(v) && v->kind != KIND_LIST;
}

static PyObject *export_column(PyObject *module, PyObject *args) {
    Vector *v;
    if (!PyArg_ParseTuple(args, "O!", &VectorType, &v)) return NULL;
    if (!can_map(v)) Py_RETURN_NONE;
    size_t size = v->length * slot_size(v->kind);
    return Py_BuildValue("NN", has_texts(v) ? export_texts(v) : export_array(v->values, size),
                         v->nulls ? export_array(v->nulls, v->length) : Py_NewRef(Py_None));
}

/* The rows of the column itself, without those of its fields. */
static Vector *take_slots(const Vector *model, Py_ssize_t length, PyObject *slots, PyObject *nulls,
                          const Vector *rows) {
    for (Py_ssize_t i = 0; i < rows->length; i++) {
        if ((uint64_t)rows->ints[i] >= (uint64_t)length) {
            return (Vector *)PyErr_Format(PyExc_IndexError, "no such row");
        }
    }
    Vector *whole = vector_alias(model), *taken = NULL;
    if (!whole) return NULL;
    Py_CLEAR(whole->text_owners);
    Py_XSETREF(whole->children, has_fields(model) ? PyTuple_New(0) : NULL);
    whole->length = length;
    whole->values = import_array(slots, length * slot_size(model->kind));
    whole->nulls = nulls == Py_None || !whole->values ? NULL : import_array(nulls, length);
    if (!PyErr_Occurred()) taken = vector_take(whole, rows->ints, rows->length);
    if (taken && has_texts(taken)) {
        for (Text *text = taken->texts; text < taken->texts + taken->length; text++) {
            text->data = (const char *)whole->values + (size_t)text->data;
        }
        if (vector_keep(taken, slots) < 0) Py_CLEAR(taken);
    }
    Py_DECREF(whole);
    return taken;
}

static bool are_fields(const Vector *model, PyObject *fields, Py_ssize_t length) {
    if (PyTuple_GET_SIZE(fields) != child_count(model)) return false;
    for (Py_ssize_t i = 0; i < child_count(model); i++) {
        PyObject *field = PyTuple_GET_ITEM(fields, i);
        if (!is_vector(field) || ((Vector *)field)->length != length) return false;
    }
    return true;
}

static PyObject *take_mapped(PyObject *module, PyObject *args) {
    Vector *model, *given;
    Py_ssize_t length;
    PyObject *slots, *nulls, *fields;
    if (!PyArg_ParseTuple(args, "O!n(OO)O!O!", &VectorType, &model, &length, &slots, &nulls,
                          &PyTuple_Type, &fields, &VectorType, &given)) {
        return NULL;
    }
    if (!can_map(model) || length < 0 || !are_fields(model, fields, given->length)) {
        return PyErr_Format(PyExc_ValueError, "expected a column that was exported");
    }
    Vector *rows = dense_ints((PyObject *)given);
    Vector *taken = rows ? take_slots(model, length, slots, nulls, rows) : NULL;
    if (taken && has_fields(taken)) Py_SETREF(taken->children, Py_NewRef(fields));
    Py_XDECREF(rows);
    return (PyObject *)taken;
}

EXPORT_FUNCTIONS({"export_column", export_column, METH_VARARGS},
                 {"take_mapped", take_mapped, METH_VARARGS})
