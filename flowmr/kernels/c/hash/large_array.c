/* Memory for state that grows with the number of keys.
 *
 * Large arrays are mapped from the system. In malloc's heap, each doubling and each spill would
 * leave holes that still count against the memory limit.
 */
#include "hash/keys.h"

#include <sys/mman.h>

#ifdef __SANITIZE_ADDRESS__
#define MIN_MAPPED SIZE_MAX /* the sanitizer sees only the ends of what malloc gives */
#else
#define MIN_MAPPED (256 << 10)
#endif
#define HUGE_PAGE (2 << 20)

/* Comes before each array, and holds the size of both. */
typedef struct {
    _Alignas(16) size_t size;
} ArrayHeader;

/* Linux aligns a mapping for huge pages only if its size is a multiple of theirs. Otherwise, moving
 * it to make it larger would break them into small ones. */
static size_t size_with_header(size_t count, size_t item_size) {
    size_t size = sizeof(ArrayHeader) + count * item_size;
    return size < HUGE_PAGE ? size : (size + HUGE_PAGE - 1) / HUGE_PAGE * HUGE_PAGE;
}

static void *init_header(ArrayHeader *header, size_t size) {
    if (!header || header == MAP_FAILED) return PyErr_NoMemory();
#ifdef MADV_HUGEPAGE
    if (size >= HUGE_PAGE) madvise(header, size, MADV_HUGEPAGE);
#endif
    header->size = size;
    return header + 1;
}

void *array_new(size_t count, size_t item_size) {
    if (count > PY_SSIZE_T_MAX / item_size) return PyErr_NoMemory();
    size_t size = size_with_header(count, item_size);
    if (size < MIN_MAPPED) return init_header(PyMem_RawCalloc(size, 1), size);
    return init_header(mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0),
                       size);
}

void array_free(void *array) {
    if (!array) return;
    ArrayHeader *header = (ArrayHeader *)array - 1;
    if (header->size < MIN_MAPPED) {
        PyMem_RawFree(header);
    } else {
        munmap(header, header->size);
    }
}

static void *enlarge(void *array, size_t count, size_t item_size) {
    if (!array) return array_new(count, item_size);
    ArrayHeader *header = (ArrayHeader *)array - 1;
    if (size_with_header(count, item_size) <= header->size) return array;
#ifdef MREMAP_MAYMOVE
    if (header->size >= MIN_MAPPED) {
        size_t size = size_with_header(count, item_size);
        return init_header(mremap(header, header->size, size, MREMAP_MAYMOVE), size);
    }
#endif
    void *larger = array_new(count, item_size);
    if (!larger) return NULL;
    memcpy(larger, array, header->size - sizeof(ArrayHeader));
    array_free(array);
    return larger;
}

int reserve_items(void *array, Py_ssize_t *capacity, Py_ssize_t needed, size_t item_size) {
    if (needed <= *capacity) return 0;
    Py_ssize_t enough = Py_MAX(needed, 2 * *capacity);
    void *items;
    memcpy(&items, array, sizeof items);
    if (!(items = enlarge(items, enough, item_size))) return -1;
    memcpy(array, &items, sizeof items);
    *capacity = enough;
    return 0;
}
