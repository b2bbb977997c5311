/* Detects what the processor offers, and lets tests run the portable kernels. */
#include <Python.h>

#include "simd.h"

bool simd_enabled;

static bool simd_supported(void) {
#if HAVE_AVX2
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi") &&
           __builtin_cpu_supports("bmi2") && __builtin_cpu_supports("popcnt");
#else
    return false;
#endif
}

static PyObject *use_simd(PyObject *module, PyObject *wanted) {
    simd_enabled = wanted == Py_True && simd_supported();
    return PyBool_FromLong(simd_enabled);
}

int add_simd(PyObject *module) {
    static PyMethodDef functions[] = {{"use_simd", use_simd, METH_O}, {NULL}};
    simd_enabled = simd_supported();
    return PyModule_AddFunctions(module, functions);
}
