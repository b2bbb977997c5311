/* Thrift's compact protocol, in which Parquet writes its footer and its page headers.
 *
 * A struct becomes a dict by field number. One that lies deeper than was asked for becomes its
 * offset, to be read if it is ever wanted: a footer may describe a million column chunks.
 */
#include "columnar/byte_reader.h"

#define DEEPEST 32

enum { STOP, YES, NO, BYTE, I16, I32, I64, DOUBLE, BINARY, LIST, SET, MAP, STRUCT };

typedef struct {
    Cursor cursor;
    const uint8_t *first;
    int depth, wanted_depth;
} Reader;

static PyObject *read_value(Reader *reader, int type);

static int64_t read_signed(Cursor *cursor) {
    uint64_t zigzag = read_varint(cursor);
    return (int64_t)(zigzag >> 1) ^ -(int64_t)(zigzag & 1);
}

static PyObject *read_list(Reader *reader) {
    Cursor *cursor = &reader->cursor;
    int head = read_byte(cursor), type = head & 15;
    uint64_t count = head >> 4 == 15 ? read_varint(cursor) : (uint64_t)head >> 4;
    PyObject *list = PyList_New(0);
    for (uint64_t i = 0; list && i < count && !cursor->overrun; i++) {
        PyObject *item = type == YES || type == NO ? PyBool_FromLong(read_byte(cursor) == YES)
                                                   : read_value(reader, type);
        if (!item || PyList_Append(list, item) < 0) Py_CLEAR(list);
        Py_XDECREF(item);
    }
    return list;
}

static PyObject *read_struct(Reader *reader) {
    Cursor *cursor = &reader->cursor;
    Py_ssize_t offset = cursor->at - reader->first;
    PyObject *fields = PyDict_New();
    int64_t number = 0;
    for (int head; fields && (head = read_byte(cursor)) != STOP;) {
        number = head >> 4 ? number + (head >> 4) : (int16_t)read_signed(cursor);
        PyObject *value = read_value(reader, head & 15);
        PyObject *key = value ? PyLong_FromLongLong(number) : NULL;
        if (!key || PyDict_SetItem(fields, key, value) < 0) Py_CLEAR(fields);
        Py_XDECREF(key);
        Py_XDECREF(value);
    }
    if (fields && reader->depth > reader->wanted_depth) {
        Py_SETREF(fields, PyLong_FromSsize_t(offset));
    }
    return fields;
}

static PyObject *read_value(Reader *reader, int type) {
    Cursor *cursor = &reader->cursor;
    if (type == YES || type == NO) return PyBool_FromLong(type == YES);
    if (type == BYTE) return PyLong_FromLong((int8_t)read_byte(cursor));
    if (type >= I16 && type <= I64) return PyLong_FromLongLong(read_signed(cursor));
    if (type == DOUBLE || type == BINARY) {
        Text bytes = read_bytes(cursor, type == DOUBLE ? 8 : read_varint(cursor));
        return PyBytes_FromStringAndSize(bytes.data, bytes.size);
    }
    if (reader->depth == DEEPEST || (type != LIST && type != SET && type != STRUCT)) {
        return damaged("Thrift");
    }
    reader->depth++;
    PyObject *value = type == STRUCT ? read_struct(reader) : read_list(reader);
    reader->depth--;
    return value;
}

static PyObject *read_thrift(PyObject *module, PyObject *args) {
    Py_buffer data;
    Py_ssize_t offset;
    Reader reader = {.wanted_depth = DEEPEST};
    if (!PyArg_ParseTuple(args, "y*n|i", &data, &offset, &reader.wanted_depth)) return NULL;
    reader.first = data.buf;
    reader.cursor = cursor_over(&data);
    read_bytes(&reader.cursor, offset);
    PyObject *fields = read_struct(&reader);
    if (fields && reader.cursor.overrun) Py_SETREF(fields, damaged("Thrift"));
    Py_ssize_t end = reader.cursor.at - reader.first;
    PyBuffer_Release(&data);
    return Py_BuildValue("Nn", fields, end);
}

static PyMethodDef functions[] = {{"read_thrift", read_thrift, METH_VARARGS}, {NULL}};

int add_thrift(PyObject *module) { return PyModule_AddFunctions(module, functions); }
