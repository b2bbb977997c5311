/* How a file adds functions and types to `flowmr.kernels._native`.
 *
 * Each file registers its own as the shared library is loaded, so no list of files is kept.
 * Declare them to Python in _native.pyi. Include this header first, since it includes Python.h.
 */
#ifndef FLOWMR_MODULE_H
#define FLOWMR_MODULE_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

/* Defines a function that runs before the module is created. It must not call Python. */
#define ON_LOAD(name) __attribute__((constructor)) static void name(void)

/* Either a table of functions, or a type. */
typedef struct Export {
    PyMethodDef *functions;
    PyTypeObject *type;
    struct Export *next;
} Export;

void register_export(Export *entry);

/* Takes the initializers of one or more PyMethodDefs. */
#define EXPORT_FUNCTIONS(...)                                   \
    ON_LOAD(export_functions) {                                 \
        static PyMethodDef functions[] = {__VA_ARGS__, {NULL}}; \
        static Export entry = {.functions = functions};         \
        register_export(&entry);                                \
    }

#define EXPORT_TYPE(name)                      \
    ON_LOAD(export_##name) {                   \
        static Export entry = {.type = &name}; \
        register_export(&entry);               \
    }

#endif
