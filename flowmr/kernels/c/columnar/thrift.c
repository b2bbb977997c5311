/* Thrift's compact protocol, in which Parquet writes its footer and its page headers.
 *
 * A struct becomes a dict by field number. One that lies deeper than was asked for becomes its
 * offset, to be read if it is ever wanted: a footer may describe a million column chunks.
 */
#include "columnar/byte_reader.h"

#define MAX_DEPTH 32

enum { STOP, YES, NO, BYTE, I16, I32, I64, DOUBLE, BINARY, LIST, SET, MAP, STRUCT };

typedef struct {
    ByteReader reader;
    const uint8_t *first;
    int depth, wanted_depth;
} ThriftDecoder;

static PyObject *read_value(ThriftDecoder *decoder, int type);

static int64_t read_signed(ByteReader *reader) {
    uint64_t zigzag = read_varint(reader);
    return (int64_t)(zigzag >> 1) ^ -(int64_t)(zigzag & 1);
}

static PyObject *read_list(ThriftDecoder *decoder) {
    ByteReader *reader = &decoder->reader;
    int head = read_byte(reader), type = head & 15;
    uint64_t count = head >> 4 == 15 ? read_varint(reader) : (uint64_t)head >> 4;
    PyObject *list = PyList_New(0);
    for (uint64_t i = 0; list && i < count && !reader->overrun; i++) {
        PyObject *item = type == YES || type == NO ? PyBool_FromLong(read_byte(reader) == YES)
                                                   : read_value(decoder, type);
        if (!item || PyList_Append(list, item) < 0) Py_CLEAR(list);
        Py_XDECREF(item);
    }
    return list;
}

static PyObject *read_struct(ThriftDecoder *decoder) {
    ByteReader *reader = &decoder->reader;
    Py_ssize_t offset = reader->at - decoder->first;
    PyObject *fields = PyDict_New();
    int64_t number = 0;
    for (int head; fields && (head = read_byte(reader)) != STOP;) {
        number = head >> 4 ? number + (head >> 4) : (int16_t)read_signed(reader);
        PyObject *value = read_value(decoder, head & 15);
        PyObject *key = value ? PyLong_FromLongLong(number) : NULL;
        if (!key || PyDict_SetItem(fields, key, value) < 0) Py_CLEAR(fields);
        Py_XDECREF(key);
        Py_XDECREF(value);
    }
    if (fields && decoder->depth > decoder->wanted_depth) {
        Py_SETREF(fields, PyLong_FromSsize_t(offset));
    }
    return fields;
}

static PyObject *read_value(ThriftDecoder *decoder, int type) {
    ByteReader *reader = &decoder->reader;
    if (type == YES || type == NO) return PyBool_FromLong(type == YES);
    if (type == BYTE) return PyLong_FromLong((int8_t)read_byte(reader));
    if (type >= I16 && type <= I64) return PyLong_FromLongLong(read_signed(reader));
    if (type == DOUBLE || type == BINARY) {
        Text bytes = read_bytes(reader, type == DOUBLE ? 8 : read_varint(reader));
        return PyBytes_FromStringAndSize(bytes.data, bytes.size);
    }
    if (decoder->depth == MAX_DEPTH || (type != LIST && type != SET && type != STRUCT)) {
        return damaged("Thrift");
    }
    decoder->depth++;
    PyObject *value = type == STRUCT ? read_struct(decoder) : read_list(decoder);
    decoder->depth--;
    return value;
}

static PyObject *read_thrift(PyObject *module, PyObject *args) {
    Py_buffer data;
    Py_ssize_t offset;
    ThriftDecoder decoder = {.wanted_depth = MAX_DEPTH};
    if (!PyArg_ParseTuple(args, "y*n|i", &data, &offset, &decoder.wanted_depth)) return NULL;
    decoder.first = data.buf;
    decoder.reader = reader_over(&data);
    read_bytes(&decoder.reader, offset);
    PyObject *fields = read_struct(&decoder);
    if (fields && decoder.reader.overrun) Py_SETREF(fields, damaged("Thrift"));
    Py_ssize_t end = decoder.reader.at - decoder.first;
    PyBuffer_Release(&data);
    return Py_BuildValue("Nn", fields, end);
}

EXPORT_FUNCTIONS({"read_thrift", read_thrift, METH_VARARGS})
