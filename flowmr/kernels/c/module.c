/* The extension's entry point, which adds the functions and types that the files registered. */
#include "module.h"

static Export *exports;

void register_export(Export *entry) {
    entry->next = exports;
    exports = entry;
}

static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "_native", .m_size = -1};

PyMODINIT_FUNC PyInit__native(void) {
    PyObject *module = PyModule_Create(&definition);
    for (Export *entry = exports; module && entry; entry = entry->next) {
        int status = entry->type ? PyModule_AddType(module, entry->type)
                                 : PyModule_AddFunctions(module, entry->functions);
        if (status < 0) Py_CLEAR(module);
    }
    return module;
}
