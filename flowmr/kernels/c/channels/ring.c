/* A single-producer, single-consumer byte ring in memory that two processes share.
 *
 * Layout: [tail, origin | head, writer_asleep | data], each header half on its own 128-byte line.
 * `tail` and `head` count all bytes ever written and read, and the byte numbered `origin` went to
 * the start of the data. Fresh memory is zero, which is an empty ring.
 *
 * A writer that finds the ring empty moves `origin` up to `tail`. So a ring whose reader keeps up
 * touches only its first pages, and the rest are never allocated.
 *
 * A writer that lacks room marks itself asleep, then checks the ring again; the reader publishes
 * its position, then checks that mark. All four accesses are sequentially consistent, so at least
 * one side sees the other and no wake-up is lost.
 */
#include "module.h"

#include <stdatomic.h>

typedef struct {
    _Alignas(128) _Atomic uint64_t tail;
    _Atomic uint64_t origin;
    _Alignas(128) _Atomic uint64_t head;
    _Atomic uint32_t writer_asleep;
} RingHeader;

typedef struct {
    PyObject_HEAD
    Py_buffer memory;
    RingHeader *header;
    char *data;
    size_t capacity;
} Ring;

static PyObject *ring_new(PyTypeObject *type, PyObject *args, PyObject *kwargs) {
    Ring *ring = (Ring *)type->tp_alloc(type, 0);
    if (!ring) return NULL;
    if (!PyArg_ParseTuple(args, "w*", &ring->memory)) goto fail;
    if ((size_t)ring->memory.len <= sizeof(RingHeader) || (uintptr_t)ring->memory.buf % 128) {
        PyErr_SetString(PyExc_ValueError, "a ring needs aligned memory, larger than its header");
        goto fail;
    }
    ring->header = ring->memory.buf;
    ring->data = (char *)(ring->header + 1);
    ring->capacity = ring->memory.len - sizeof(RingHeader);
    return (PyObject *)ring;
fail:
    Py_DECREF(ring);
    return NULL;
}

static void ring_dealloc(Ring *ring) {
    PyBuffer_Release(&ring->memory);
    Py_TYPE(ring)->tp_free(ring);
}

static size_t filled(Ring *ring) {
    return atomic_load(&ring->header->tail) - atomic_load(&ring->header->head);
}

static size_t offset_of(Ring *ring, uint64_t position) {
    return (position - atomic_load(&ring->header->origin)) % ring->capacity;
}

static PyObject *ring_write(Ring *ring, PyObject *source) {
    Py_buffer bytes;
    if (PyObject_GetBuffer(source, &bytes, PyBUF_SIMPLE) < 0) return NULL;
    RingHeader *header = ring->header;
    if (ring->capacity - filled(ring) < (size_t)bytes.len) atomic_store(&header->writer_asleep, 1);
    size_t room = ring->capacity - filled(ring);
    size_t count = Py_MIN(room, (size_t)bytes.len);
    uint64_t tail = atomic_load(&header->tail);
    if (room == ring->capacity) atomic_store(&header->origin, tail);
    size_t at = offset_of(ring, tail), first = Py_MIN(count, ring->capacity - at);
    memcpy(ring->data + at, bytes.buf, first);
    memcpy(ring->data, (char *)bytes.buf + first, count - first);
    PyBuffer_Release(&bytes);
    atomic_store(&header->tail, tail + count);
    return PyLong_FromSize_t(count);
}

static PyObject *ring_read_into(Ring *ring, PyObject *target) {
    Py_buffer bytes;
    if (PyObject_GetBuffer(target, &bytes, PyBUF_WRITABLE) < 0) return NULL;
    RingHeader *header = ring->header;
    size_t ready = filled(ring);
    size_t count = Py_MIN(ready, (size_t)bytes.len);
    uint64_t head = atomic_load(&header->head);
    size_t at = offset_of(ring, head), first = Py_MIN(count, ring->capacity - at);
    memcpy(bytes.buf, ring->data + at, first);
    memcpy((char *)bytes.buf + first, ring->data, count - first);
    PyBuffer_Release(&bytes);
    atomic_store(&header->head, head + count);
    int wake = count && atomic_exchange(&header->writer_asleep, 0);
    return Py_BuildValue("nO", (Py_ssize_t)count, wake ? Py_True : Py_False);
}

static PyMethodDef ring_methods[] = {
    {"write", (PyCFunction)ring_write, METH_O},
    {"read_into", (PyCFunction)ring_read_into, METH_O},
    {NULL},
};

static PyTypeObject RingType = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "flowmr.kernels._native.Ring",
    .tp_basicsize = sizeof(Ring),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = ring_new,
    .tp_dealloc = (destructor)ring_dealloc,
    .tp_methods = ring_methods,
};

EXPORT_TYPE(RingType)
