/* What a container held at one moment, to tell later, exactly, whether it has changed.
 *
 * The entries list the container's objects depth first. A *leaf* is an object that cannot change,
 * or a container that was listed earlier. Any other is marked OPEN, and followed by its length,
 * its `factory_of`, and its own entries. Each entry holds a reference, so an equal address means
 * the same object, and a check never reads a leaf's memory.
 */
#include "hash/keys.h"

#define OPEN 1
#define MAX_DEPTH 32
/* A tuple that is small and near the top is cheaper to list again than to remember. */
#define SMALL_TUPLE 16

typedef struct {
    PyObject_HEAD uintptr_t *entries;
    Py_ssize_t count, capacity;
    Py_ssize_t items; /* at every depth, including those in tuples */
    Py_ssize_t open;  /* the number of entries that are OPEN */
} Snapshot;

typedef struct {
    Snapshot *snapshot;
    PyObject *accepts;
    PyObject *listed; /* the addresses of the containers that may be met again */
    Py_ssize_t max_items;
} Walk;

typedef enum { ERROR = -1, REFUSED, CONSTANT, CHANGEABLE } Finding;

static PyObject *object_of(uintptr_t entry) { return (PyObject *)(entry & ~(uintptr_t)OPEN); }

static bool is_scalar(PyObject *object) {
    PyTypeObject *type = Py_TYPE(object);
    return type == &PyUnicode_Type || type == &PyLong_Type || type == &PyFloat_Type ||
           type == &PyBool_Type || type == &PyBytes_Type || object == Py_None;
}

static bool is_immutable(PyObject *container) {
    return PyTuple_Check(container) || PyFrozenSet_Check(container);
}

static bool is_exact_container(PyObject *object) {
    return PyDict_CheckExact(object) || PyList_CheckExact(object) || PyTuple_CheckExact(object) ||
           PyAnySet_CheckExact(object);
}

static Py_ssize_t length_of(PyObject *container) {
    return PyDict_Check(container)     ? PyDict_GET_SIZE(container)
           : PyAnySet_Check(container) ? PySet_GET_SIZE(container)
                                       : Py_SIZE(container);
}

/* Borrows the next item, with its value if this is a dict. Safe although the container changes. */
ALWAYS_INLINE bool next_item(PyObject *container, Py_ssize_t *position, PyObject **item,
                             PyObject **value) {
    if (PyDict_Check(container)) return PyDict_Next(container, position, item, value);
    *value = NULL;
    if (PyList_Check(container) || PyTuple_Check(container)) {
        if (*position >= Py_SIZE(container)) return false;
        *item = PySequence_Fast_ITEMS(container)[(*position)++];
        return true;
    }
    const PySetObject *set = (PySetObject *)container;
    while (*position <= set->mask) {
        const setentry *slot = &set->table[(*position)++];
        if ((*item = slot->key) && slot->hash != -1) return true;
    }
    return false;
}

/* Borrows the one part of a defaultdict that is not an item. Gives None for any other container. */
static PyObject *factory_of(PyObject *container) {
    if (!PyDict_Check(container) || PyDict_CheckExact(container)) return Py_None;
    PyObject *factory = PyObject_GetAttrString(container, "default_factory");
    if (!factory) PyErr_Clear();
    Py_XDECREF(factory);
    return factory ? factory : Py_None;
}

static int push(Snapshot *self, PyObject *object, uintptr_t flag) {
    if (UNLIKELY(self->count + 3 > self->capacity) &&
        reserve_items(&self->entries, &self->capacity, self->count + 3, sizeof(uintptr_t)) < 0) {
        return -1;
    }
    self->entries[self->count++] = (uintptr_t)Py_NewRef(object) | flag;
    if (flag) {
        self->entries[self->count++] = length_of(object);
        self->entries[self->count++] = (uintptr_t)Py_NewRef(factory_of(object));
        self->open++;
    }
    return 0;
}

static void drop_entries(Snapshot *self, Py_ssize_t start) {
    for (Py_ssize_t at = start; at < self->count; at++) {
        uintptr_t entry = self->entries[at];
        Py_DECREF(object_of(entry));
        if (entry & OPEN) at++, self->open--;
    }
    self->count = start;
}

/* 1 if the container has been listed before; else it is remembered, if it may be met again. */
static int was_listed(Walk *walk, PyObject *container, bool is_shared, int depth) {
    bool is_cheap = is_immutable(container) && depth < 2 && length_of(container) <= SMALL_TUPLE;
    if (!is_shared || is_cheap) return 0;
    PyObject *address = PyLong_FromVoidPtr(container);
    int found = address ? PySet_Contains(walk->listed, address) : -1;
    if (!found) found = PySet_Add(walk->listed, address);
    Py_XDECREF(address);
    return found;
}

static Finding add(Walk *walk, PyObject *object, int depth);

static Finding add_container(Walk *walk, PyObject *container, int depth) {
    Snapshot *self = walk->snapshot;
    Py_ssize_t start = self->count;
    self->items += length_of(container) * (PyDict_Check(container) ? 2 : 1);
    if (depth > MAX_DEPTH || self->items > walk->max_items) return REFUSED;
    if (push(self, container, OPEN) < 0) return ERROR;
    Finding found = is_immutable(container) ? CONSTANT : CHANGEABLE;
    Py_ssize_t count = 0;
    PyObject *item, *value;
    for (Py_ssize_t position = 0; next_item(container, &position, &item, &value); count++) {
        bool is_held = value && !is_scalar(item);
        if (is_held) Py_INCREF(value);
        Finding first = add(walk, item, depth + 1);
        Finding second = value && first > REFUSED ? add(walk, value, depth + 1) : first;
        if (is_held) Py_DECREF(value);
        if (second <= REFUSED) return second;
        found = Py_MAX(found, Py_MAX(first, second));
    }
    /* `accepts` lets other threads run, and one of them may have changed the container. */
    if ((uintptr_t)count != self->entries[start + 1]) return REFUSED;
    if (found == CONSTANT && depth) {
        drop_entries(self, start);
        if (push(self, container, 0) < 0) return ERROR;
    }
    return found;
}

static Finding add_other(Walk *walk, PyObject *object, bool is_shared, int depth) {
    if (!is_exact_container(object)) {
        PyObject *answer = PyObject_CallOneArg(walk->accepts, object);
        if (!answer) return ERROR;
        Py_DECREF(answer);
        if (answer != Py_True) return REFUSED;
    }
    bool is_container = PyDict_Check(object) || PyList_Check(object) || PyTuple_Check(object) ||
                        PyAnySet_Check(object);
    if (!is_container && !depth) return REFUSED;
    int is_leaf = is_container ? was_listed(walk, object, is_shared, depth) : 1;
    if (!is_leaf) return add_container(walk, object, depth);
    return is_leaf < 0 || push(walk->snapshot, object, 0) < 0 ? ERROR : CONSTANT;
}

static Finding add(Walk *walk, PyObject *object, int depth) {
    if (depth && is_scalar(object)) return push(walk->snapshot, object, 0) < 0 ? ERROR : CONSTANT;
    bool is_shared = Py_REFCNT(object) > 1;
    Py_INCREF(object);
    Finding found = add_other(walk, object, is_shared, depth);
    Py_DECREF(object);
    return found;
}

static PyObject *take(PyTypeObject *type, PyObject *args) {
    PyObject *root;
    Walk walk = {.max_items = PY_SSIZE_T_MAX};
    if (!PyArg_ParseTuple(args, "OO|n", &root, &walk.accepts, &walk.max_items)) return NULL;
    walk.snapshot = (Snapshot *)type->tp_alloc(type, 0);
    walk.listed = walk.snapshot ? PySet_New(NULL) : NULL;
    Finding found = walk.listed ? add(&walk, root, 0) : ERROR;
    Py_XDECREF(walk.listed);
    if (found > REFUSED) return (PyObject *)walk.snapshot;
    Py_XDECREF(walk.snapshot);
    return found == ERROR ? NULL : Py_NewRef(Py_None);
}

static const uintptr_t *match_container(const uintptr_t *entry, PyObject *container);

/* These give the entry after those of the object, or NULL if it differs from them. */
ALWAYS_INLINE const uintptr_t *match(const uintptr_t *entry, PyObject *object) {
    if (LIKELY(*entry == (uintptr_t)object)) return entry + 1;
    return *entry == ((uintptr_t)object | OPEN) ? match_container(entry, object) : NULL;
}

static const uintptr_t *match_container(const uintptr_t *entry, PyObject *container) {
    if (entry[1] != (uintptr_t)length_of(container)) return NULL;
    if (entry[2] != (uintptr_t)factory_of(container)) return NULL;
    entry += 3;
    PyObject *item, *value;
    for (Py_ssize_t position = 0; entry && next_item(container, &position, &item, &value);) {
        entry = match(entry, item);
        if (entry && value) entry = match(entry, value);
    }
    return entry;
}

static PyObject *is_current(Snapshot *self, PyObject *unused) {
    return PyBool_FromLong(match_container(self->entries, object_of(self->entries[0])) != NULL);
}

static PyObject *find_shared_parts(Snapshot *self, PyObject *unused) {
    PyObject *addresses = PyList_New(0);
    for (Py_ssize_t at = 2, left = self->open - 1; addresses && left; at++) {
        if (!(self->entries[at] & OPEN)) continue;
        PyObject *part = object_of(self->entries[at++]);
        left--;
        /* Its container holds one reference, and this snapshot another. */
        if (Py_REFCNT(part) <= 2) continue;
        PyObject *address = PyLong_FromVoidPtr(part);
        if (!address || PyList_Append(addresses, address) < 0) Py_CLEAR(addresses);
        Py_XDECREF(address);
    }
    return addresses;
}

static PyObject *get_root(Snapshot *self, void *unused) {
    return Py_NewRef(object_of(self->entries[0]));
}

static PyObject *get_holders(Snapshot *self, void *unused) {
    return PyLong_FromSsize_t(Py_REFCNT(object_of(self->entries[0])) - 1);
}

static PyObject *get_items(Snapshot *self, void *unused) { return PyLong_FromSsize_t(self->items); }

static void snapshot_dealloc(Snapshot *self) {
    drop_entries(self, 0);
    array_free(self->entries);
    Py_TYPE(self)->tp_free(self);
}

static PyTypeObject SnapshotType = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "flowmr.kernels._native.Snapshot",
    .tp_basicsize = sizeof(Snapshot),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .tp_dealloc = (destructor)snapshot_dealloc,
    .tp_methods =
        (PyMethodDef[]){
            {"take", (PyCFunction)take, METH_VARARGS | METH_CLASS},
            {"is_current", (PyCFunction)is_current, METH_NOARGS},
            {"find_shared_parts", (PyCFunction)find_shared_parts, METH_NOARGS},
            {NULL},
        },
    .tp_getset =
        (PyGetSetDef[]){
            {"root", (getter)get_root},
            {"holders", (getter)get_holders},
            {"items", (getter)get_items},
            {NULL},
        },
};

EXPORT_TYPE(SnapshotType)
