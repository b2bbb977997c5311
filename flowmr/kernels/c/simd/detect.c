/* Detects what the processor offers, and lets tests run the portable kernels. */
#include "module.h"
#include "simd/simd.h"

bool simd_enabled;

static bool simd_supported(void) {
#if defined(__x86_64__)
    __builtin_cpu_init(); /* at load time, the compiler's runtime may not have done this yet */
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi") &&
           __builtin_cpu_supports("bmi2") && __builtin_cpu_supports("popcnt");
#elif defined(__aarch64__)
    return true;
#else
    return false;
#endif
}

ON_LOAD(detect_simd) { simd_enabled = simd_supported(); }

static PyObject *use_simd(PyObject *module, PyObject *wanted) {
    simd_enabled = wanted == Py_True && simd_supported();
    return PyBool_FromLong(simd_enabled);
}

EXPORT_FUNCTIONS({"use_simd", use_simd, METH_O})
