/* Padded memory for vectors and for the text that they point into.
 *
 * malloc gives large freed regions back to the system, so each batch would fault its pages in
 * again. Sizes are therefore rounded up to a few classes, and freed memory waits in a small pool.
 */
#include "vector/allowance.h"
#include "vector/vector.h"

#define MIN_POOLED (4 << 10)
#define MAX_POOLED (8 << 20)
#define CLASSES (4 * 24)

#ifdef __SANITIZE_ADDRESS__
#define POOL_BYTES 0 /* recycling and rounding would hide faults from the sanitizer */
#else
#define POOL_BYTES (24 << 20)
#endif

/* Each free region starts with a pointer to the next of its class. */
static void *free_regions[CLASSES];
static size_t pooled_bytes;

static bool is_pooled(size_t size) {
    return POOL_BYTES && size >= MIN_POOLED && size <= MAX_POOLED;
}

/* Rounds `size` up to one of four steps between powers of two, and gives that size class. */
static int round_to_class(size_t *size) {
    int shift = 61 - __builtin_clzll(*size - 1);
    size_t quarters = ((*size - 1) >> shift) + 1;
    *size = quarters << shift;
    return 4 * shift + (int)quarters - 5;
}

static void *region_new(size_t size) {
    if (!is_pooled(size)) return PyMem_RawMalloc(size + PADDING);
    void **head = &free_regions[round_to_class(&size)];
    void *region = *head;
    if (!region) return PyMem_RawMalloc(size + PADDING);
    *head = *(void **)region;
    pooled_bytes -= size;
    return region;
}

static void empty_pool(void) {
    for (void **head = free_regions; head < free_regions + CLASSES; head++) {
        while (*head) {
            void *region = *head;
            *head = *(void **)region;
            PyMem_RawFree(region);
        }
    }
    pooled_bytes = 0;
}

static void region_free(void *region, size_t size) {
    if (!is_pooled(size)) {
        PyMem_RawFree(region);
        return;
    }
    void **head = &free_regions[round_to_class(&size)];
    /* Emptying a full pool keeps sizes that are no longer in use from filling it for good. */
    if (pooled_bytes + size > POOL_BYTES) empty_pool();
    *(void **)region = *head;
    *head = region;
    pooled_bytes += size;
}

_Thread_local Py_ssize_t buffer_allowance = PY_SSIZE_T_MAX;

Buffer *buffer_new(Py_ssize_t size) {
    char *data = size >= 0 && size < buffer_allowance - PADDING ? region_new(size) : NULL;
    if (!data) return (Buffer *)PyErr_NoMemory();
    buffer_allowance -= size;
    Buffer *buffer = PyObject_New(Buffer, &BufferType);
    if (!buffer) {
        region_free(data, size);
        return NULL;
    }
    buffer->data = data;
    buffer->size = size;
    return buffer;
}

static PyObject *buffer_construct(PyTypeObject *type, PyObject *args, PyObject *kwargs) {
    Py_ssize_t size;
    return PyArg_ParseTuple(args, "n", &size) ? (PyObject *)buffer_new(size) : NULL;
}

static void buffer_dealloc(Buffer *buffer) {
    region_free(buffer->data, buffer->size);
    PyObject_Free(buffer);
}

static Py_ssize_t buffer_length(Buffer *buffer) { return buffer->size; }

static int buffer_export(Buffer *buffer, Py_buffer *view, int flags) {
    return PyBuffer_FillInfo(view, (PyObject *)buffer, buffer->data, buffer->size, false, flags);
}

PyTypeObject BufferType = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "flowmr.kernels._native.Buffer",
    .tp_basicsize = sizeof(Buffer),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = buffer_construct,
    .tp_dealloc = (destructor)buffer_dealloc,
    .tp_as_sequence = &(PySequenceMethods){.sq_length = (lenfunc)buffer_length},
    .tp_as_buffer = &(PyBufferProcs){.bf_getbuffer = (getbufferproc)buffer_export},
};

EXPORT_TYPE(BufferType)
