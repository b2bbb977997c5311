/* Tells one process which of its peers have news for it, in memory that they all share.
 *
 * Layout: [rung | a bit for each peer], in 64-bit words. Fresh memory is zero, which is no news.
 *
 * A peer sets its bit and then `rung`, and wakes the owner only if `rung` was clear. The owner
 * clears `rung` and then takes the bits. All four accesses are sequentially consistent, so either
 * the owner sees the bit or the peer wakes it again.
 */
#include "module.h"

#include <stdatomic.h>

typedef struct {
    _Atomic uint64_t rung;
    _Atomic uint64_t peers[];
} DoorbellWords;

typedef struct {
    PyObject_HEAD
    Py_buffer memory;
    DoorbellWords *words;
    size_t peer_words;
} Doorbell;

static PyObject *doorbell_new(PyTypeObject *type, PyObject *args, PyObject *kwargs) {
    Doorbell *bell = (Doorbell *)type->tp_alloc(type, 0);
    if (!bell) return NULL;
    if (!PyArg_ParseTuple(args, "w*", &bell->memory)) goto fail;
    if (bell->memory.len < 16 || (uintptr_t)bell->memory.buf % 8) {
        PyErr_SetString(PyExc_ValueError, "a doorbell needs two words of aligned memory");
        goto fail;
    }
    bell->words = bell->memory.buf;
    bell->peer_words = bell->memory.len / 8 - 1;
    return (PyObject *)bell;
fail:
    Py_DECREF(bell);
    return NULL;
}

static void doorbell_dealloc(Doorbell *bell) {
    PyBuffer_Release(&bell->memory);
    Py_TYPE(bell)->tp_free(bell);
}

static PyObject *doorbell_ring(Doorbell *bell, PyObject *number) {
    size_t peer = PyLong_AsSize_t(number);
    if (peer / 64 >= bell->peer_words) return PyErr_Format(PyExc_IndexError, "no such peer");
    atomic_fetch_or(&bell->words->peers[peer / 64], UINT64_C(1) << peer % 64);
    return PyBool_FromLong(!atomic_exchange(&bell->words->rung, 1));
}

static PyObject *doorbell_answer(Doorbell *bell, PyObject *unused) {
    PyObject *peers = PyList_New(0);
    atomic_store(&bell->words->rung, 0);
    for (size_t word = 0; peers && word < bell->peer_words; word++) {
        uint64_t bits = atomic_exchange(&bell->words->peers[word], 0);
        for (; peers && bits; bits &= bits - 1) {
            PyObject *peer = PyLong_FromSize_t(64 * word + __builtin_ctzll(bits));
            if (!peer || PyList_Append(peers, peer) < 0) Py_CLEAR(peers);
            Py_XDECREF(peer);
        }
    }
    return peers;
}

static PyMethodDef doorbell_methods[] = {
    {"ring", (PyCFunction)doorbell_ring, METH_O},
    {"answer", (PyCFunction)doorbell_answer, METH_NOARGS},
    {NULL},
};

static PyTypeObject DoorbellType = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "flowmr.kernels._native.Doorbell",
    .tp_basicsize = sizeof(Doorbell),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = doorbell_new,
    .tp_dealloc = (destructor)doorbell_dealloc,
    .tp_methods = doorbell_methods,
};

EXPORT_TYPE(DoorbellType)
