/* Memory for state that grows with the number of keys. */
#include "keys.h"

#include <sys/mman.h>
#include <unistd.h>

#define LARGE (4 << 20)

void prefer_huge_pages(void *memory, size_t size) {
#ifdef MADV_HUGEPAGE
    if (size < LARGE) return;
    /* Advice that leaves part of a mapping out would split it, and `realloc` would then copy. */
    size_t lead = (uintptr_t)memory % sysconf(_SC_PAGESIZE);
    madvise((void *)((uintptr_t)memory - lead), size + lead, MADV_HUGEPAGE);
#endif
}

int reserve_items(void *array, Py_ssize_t *capacity, Py_ssize_t needed, size_t item_size) {
    if (needed <= *capacity) return 0;
    Py_ssize_t enough = Py_MAX(needed, *capacity + *capacity / 2);
    void *items;
    memcpy(&items, array, sizeof items);
    if (!(items = PyMem_RawRealloc(items, enough * item_size))) {
        PyErr_NoMemory();
        return -1;
    }
    prefer_huge_pages(items, enough * item_size);
    memcpy(array, &items, sizeof items);
    *capacity = enough;
    return 0;
}
