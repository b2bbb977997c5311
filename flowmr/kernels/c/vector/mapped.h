/* Arrays that one process pickles out of band, and others read in place, from shared memory. */
#ifndef FLOWMR_MAPPED_H
#define FLOWMR_MAPPED_H

#include "vector/vector.h"

/* A PickleBuffer with a copy of the bytes, and PADDING more. */
PyObject *export_array(const void *data, size_t size);
/* The start of an exported array of at least `size` bytes, valid for as long as `array` lives. */
void *import_array(PyObject *array, size_t size);

#endif
