/* The extension's entry point. Each family of kernels adds its own functions and types. */
#include <Python.h>

#define FAMILIES(X) \
    X(simd)         \
    X(block)        \
    X(vector_type)  \
    X(kernel)       \
    X(fates)        \
    X(row_numbers)  \
    X(route)        \
    X(key_table)    \
    X(accumulator)  \
    X(leaders)      \
    X(postings)     \
    X(ring)         \
    X(arrow_unpack) \
    X(arrow_pack)   \
    X(thrift)       \
    X(snappy)       \
    X(pages)        \
    X(spelling)     \
    X(nesting)      \
    X(lines)        \
    X(record_ends)  \
    X(csv_columns)  \
    X(json_fields)  \
    X(sort)         \
    X(sort_key)     \
    X(grouping)     \
    X(raw_lines)    \
    X(key_fields)   \
    X(awaitables)   \
    X(windows)      \
    /* end */

#define DECLARE(family) int add_##family(PyObject *module);
FAMILIES(DECLARE)

static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "_native", .m_size = -1};

PyMODINIT_FUNC PyInit__native(void) {
    PyObject *module = PyModule_Create(&definition);
#define ADD(family) \
    if (module && add_##family(module) < 0) Py_CLEAR(module);
    FAMILIES(ADD)
    return module;
}
