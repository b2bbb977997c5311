/* A hash table that numbers keys 0, 1, 2... as it first sees them. A number is called a group.
 *
 * Slots are probed linearly. Each holds a hash and a group, so growing never touches a key, and
 * a miss seldom does. A slot's place is the top of its hash, so growing also writes in order.
 */
#include "key_probe.h"

#define FIRST_SLOT_BITS 10
/* Up to here the table stays in cache, and is kept sparse so that branches are predictable. */
#define CACHED_SLOT_BITS 18
#define MOST_SLOT_BITS 32
#define MARK_BITS 8

typedef struct {
    uint32_t hash;
    uint32_t taken; /* one more than the group, or 0 if the slot is free */
} Slot;

typedef struct {
    uint64_t head[2];
    uint64_t tail; /* the mark; above it, where a LONG key's size and rest are in `overflow` */
} Key;

typedef struct {
    PyObject_HEAD
    Seed seed;
    Slot *slots;
    int slot_bits;
    Key *keys;
    Py_ssize_t count, key_capacity;
    char *overflow;
    Py_ssize_t overflow_size, overflow_capacity;
} KeyTable;

static size_t slot_count(const KeyTable *table) { return (size_t)1 << table->slot_bits; }

ALWAYS_INLINE size_t home_of(uint32_t hash, int slot_bits) { return hash >> (32 - slot_bits); }

/* Earlier groups take the places nearest home: they are likelier to be the frequent keys. */
static void place(Slot *slots, int slot_bits, Slot slot) {
    size_t mask = ((size_t)1 << slot_bits) - 1, at = home_of(slot.hash, slot_bits);
    for (; slots[at].taken; at = (at + 1) & mask) {
        if (slots[at].taken < slot.taken) continue;
        Slot later = slots[at];
        slots[at] = slot;
        slot = later;
    }
    slots[at] = slot;
}

static int resize(KeyTable *table, int slot_bits) {
    Slot *slots = slot_bits > MOST_SLOT_BITS ? NULL : PyMem_RawCalloc((size_t)1 << slot_bits, sizeof(Slot));
    if (!slots) {
        PyErr_NoMemory();
        return -1;
    }
    for (size_t at = 0; table->slots && at < slot_count(table); at++) {
        if (table->slots[at].taken) place(slots, slot_bits, table->slots[at]);
    }
    PyMem_RawFree(table->slots);
    table->slots = slots;
    table->slot_bits = slot_bits;
    return 0;
}

static int make_room(KeyTable *table, Py_ssize_t more) {
    size_t needed = table->count + more;
    size_t most = slot_count(table) / (table->slot_bits < CACHED_SLOT_BITS ? 4 : 2);
    if (needed > most && resize(table, table->slot_bits + 1) < 0) return -1;
    return reserve_items(&table->keys, &table->key_capacity, needed, sizeof(Key));
}

static bool has_rest(const KeyTable *table, const Key *key, Text text) {
    const char *stored = table->overflow + (key->tail >> MARK_BITS);
    return word_at(stored) == (uint64_t)text.size && !memcmp(stored + 8, text.data + HEAD, text.size - HEAD);
}

/* The slot that holds the key of probe `i`, or else the free one where it belongs. */
ALWAYS_INLINE Slot *seek(const KeyTable *table, const Probes *run, Py_ssize_t i) {
    const Probe *probe = &run->probes[i];
    for (size_t at = home_of(probe->hash, table->slot_bits);; at = (at + 1) & (slot_count(table) - 1)) {
        Slot *slot = &table->slots[at];
        if (UNLIKELY(!slot->taken)) return slot;
        if (UNLIKELY(slot->hash != probe->hash)) continue;
        const Key *key = &table->keys[slot->taken - 1];
        uint64_t heads_differ = (key->head[0] ^ probe->head[0]) | (key->head[1] ^ probe->head[1]);
        if (UNLIKELY(heads_differ | (uint8_t)(key->tail ^ probe->mark))) continue;
        if (LIKELY(!is_long(probe->mark)) || has_rest(table, key, run->texts[i])) return slot;
    }
}

static int occupy(KeyTable *table, Slot *slot, const Probes *run, Py_ssize_t i) {
    const Probe *probe = &run->probes[i];
    Key key = {{probe->head[0], probe->head[1]}, probe->mark};
    if (is_long(probe->mark)) {
        Text text = run->texts[i];
        Py_ssize_t start = table->overflow_size, end = start + 8 + text.size - HEAD;
        if (reserve_items(&table->overflow, &table->overflow_capacity, end, 1) < 0) return -1;
        memcpy(table->overflow + start, &text.size, 8);
        memcpy(table->overflow + start + 8, text.data + HEAD, text.size - HEAD);
        table->overflow_size = end;
        key.tail |= (uint64_t)start << MARK_BITS;
    }
    table->keys[table->count++] = key;
    *slot = (Slot){probe->hash, table->count};
    return 0;
}

/* Starts a whole run's cache misses at once: first the slots, then the keys that they point to. */
static void prefetch(const KeyTable *table, const Probe *probes, Py_ssize_t count) {
    if (table->slot_bits <= CACHED_SLOT_BITS) return;
    for (Py_ssize_t i = 0; i < count; i++) {
        __builtin_prefetch(&table->slots[home_of(probes[i].hash, table->slot_bits)]);
    }
    for (Py_ssize_t i = 0; i < count; i++) {
        Slot slot = table->slots[home_of(probes[i].hash, table->slot_bits)];
        __builtin_prefetch(&table->keys[(slot.taken - 1) & -(uint32_t)(slot.hash == probes[i].hash && slot.taken)]);
    }
}

/* Gives each key's group. With `fresh`, adds the keys that are new, and notes their rows there. */
ALWAYS_INLINE Vector *look_up(KeyTable *table, PyObject *keys, Py_ssize_t length, Vector *fresh) {
    Vector *groups = vector_new(KIND_INT, length);
    if (!groups) return NULL;
    Probes run;
    run.encodings.data = NULL;
    run.encodings.capacity = 0;
    for (Py_ssize_t start = 0; start < length; start += RUN_ROWS) {
        Py_ssize_t count = Py_MIN(RUN_ROWS, length - start);
        int64_t *found = groups->ints + start;
        if (prepare_probes(&run, table->seed, keys, start, count) < 0) goto fail;
        if (fresh && make_room(table, count) < 0) goto fail;
        prefetch(table, run.probes, count);
        for (Py_ssize_t i = 0; i < count; i++) {
            Slot *slot = seek(table, &run, i);
            if (fresh && UNLIKELY(!slot->taken)) {
                if (occupy(table, slot, &run, i) < 0) goto fail;
                fresh->ints[fresh->length++] = start + i;
            }
            found[i] = (int64_t)slot->taken - 1;
        }
    }
    PyMem_RawFree(run.encodings.data);
    return groups;
fail:
    PyMem_RawFree(run.encodings.data);
    Py_DECREF(groups);
    return NULL;
}

static PyObject *insert(KeyTable *table, PyObject *keys) {
    Py_ssize_t length = count_keys(keys);
    Vector *fresh = length < 0 ? NULL : vector_new(KIND_INT, length);
    if (!fresh) return NULL;
    fresh->length = 0;
    return Py_BuildValue("NN", look_up(table, keys, length, fresh), fresh);
}

static Vector *find(KeyTable *table, PyObject *keys) {
    Py_ssize_t length = count_keys(keys);
    return length < 0 ? NULL : look_up(table, keys, length, NULL);
}

static PyObject *table_new(PyTypeObject *type, PyObject *args, PyObject *keywords) {
    const char *seed;
    Py_ssize_t size;
    if (!PyArg_ParseTuple(args, "y#", &seed, &size)) return NULL;
    if (size != sizeof(Seed)) return PyErr_Format(PyExc_ValueError, "a seed is 16 bytes");
    KeyTable *table = (KeyTable *)type->tp_alloc(type, 0);
    if (!table) return NULL;
    memcpy(&table->seed, seed, size);
    if (resize(table, FIRST_SLOT_BITS) < 0) Py_CLEAR(table);
    return (PyObject *)table;
}

static void table_dealloc(KeyTable *table) {
    PyMem_RawFree(table->slots);
    PyMem_RawFree(table->keys);
    PyMem_RawFree(table->overflow);
    Py_TYPE(table)->tp_free(table);
}

static Py_ssize_t length(KeyTable *table) { return table->count; }

static PyObject *get_nbytes(KeyTable *table, void *unused) {
    return PyLong_FromSize_t(slot_count(table) * sizeof(Slot) + table->count * sizeof(Key) + table->overflow_size);
}

static PyTypeObject KeyTableType = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "flowmr.kernels._native.KeyTable",
    .tp_basicsize = sizeof(KeyTable),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = table_new,
    .tp_dealloc = (destructor)table_dealloc,
    .tp_as_sequence = &(PySequenceMethods){.sq_length = (lenfunc)length},
    .tp_methods = (PyMethodDef[]){
        {"insert", (PyCFunction)insert, METH_O},
        {"find", (PyCFunction)find, METH_O},
        {NULL},
    },
    .tp_getset = (PyGetSetDef[]){{"nbytes", (getter)get_nbytes}, {NULL}},
};

int add_key_table(PyObject *module) { return PyModule_AddType(module, &KeyTableType); }
