/* A limit on what native code makes of one batch. Past it comes a MemoryError, and the operator
 * tries again with fewer rows. */
#ifndef FLOWMR_ALLOWANCE_H
#define FLOWMR_ALLOWANCE_H

#include "module.h"

static inline Py_ssize_t output_allowance(Py_ssize_t rows) { return (16 << 20) + 64 * rows; }

/* The bytes that this thread's new Buffers may still take. It is lowered only while a kernel runs.
 */
extern _Thread_local Py_ssize_t buffer_allowance;

#endif
