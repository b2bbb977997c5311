/* A hash table that numbers keys 0, 1, 2... as it first sees them. A number is called a group.
 *
 * Slots are probed linearly. Each holds a hash and a group, so growing never touches a key, and
 * a miss seldom does. A slot's place is the top of its hash, so growing also writes in order.
 */
#include "hash/key_probe.h"
#include "text/byte_masks.h"

#define FIRST_SLOT_BITS 10
/* A table smaller than this stays in cache anyway, and is kept sparser. */
#define CACHED_SLOT_BITS 17
#define MOST_SLOT_BITS 32
#define MARK_BITS 8
#define STRIDE 4

typedef struct {
    uint64_t head[2];
    /* The mark. Above it, for a LONG key, one more than the place of its rest in `overflow`. */
    uint64_t tail;
} Key;

typedef struct {
    PyObject_HEAD
    Slots slots;
    Key *keys; /* key 0 equals no other; key `g + 1` is that of group `g` */
    Py_ssize_t count, key_capacity;
    char *overflow; /* for each LONG key, its size and the bytes after its head */
    Py_ssize_t overflow_size, overflow_capacity;
} KeyTable;

static size_t slot_count(Slots slots) { return (size_t)1 << slots.bits; }

ALWAYS_INLINE Slot *after(Slots slots, Slot *slot) {
    return slot + 1 == slots.first + slot_count(slots) ? slots.first : slot + 1;
}

/* Earlier keys take the places nearest home: they are likelier to be the frequent ones. */
static void place(Slots slots, Slot moving) {
    Slot *slot = home_of(slots, moving.hash);
    for (; slot->key; slot = after(slots, slot)) {
        if (slot->key < moving.key) continue;
        Slot later = *slot;
        *slot = moving;
        moving = later;
    }
    *slot = moving;
}

static int resize(KeyTable *table, int bits) {
    Slots old = table->slots, slots = {old.seed, NULL, bits};
    if (bits > MOST_SLOT_BITS) {
        PyErr_SetString(PyExc_OverflowError, "too many keys for one table");
        return -1;
    }
    if (!(slots.first = array_new(slot_count(slots), sizeof(Slot)))) return -1;
    for (size_t at = 0; old.first && at < slot_count(old); at++) {
        if (old.first[at].key) place(slots, old.first[at]);
    }
    array_free(old.first);
    table->slots = slots;
    return 0;
}

static int make_room(KeyTable *table, Py_ssize_t more) {
    size_t needed = table->count + more;
    size_t most = slot_count(table->slots) / 8 * (table->slots.bits < CACHED_SLOT_BITS ? 2 : 5);
    if (needed > most && resize(table, table->slots.bits + 1) < 0) return -1;
    return reserve_items(&table->keys, &table->key_capacity, needed + 1, sizeof(Key));
}

ALWAYS_INLINE uint64_t heads_differ(const Key *key, const Probe *probe) {
    return (key->head[0] ^ probe->head[0]) | (key->head[1] ^ probe->head[1]);
}

static bool has_rest(const KeyTable *table, const Key *key, Text text) {
    const char *stored = table->overflow + (key->tail >> MARK_BITS) - 1;
    return word_at(stored) == (uint64_t)text.size &&
           !memcmp(stored + 8, text.data + HEAD, text.size - HEAD);
}

/* The slot that holds the key of probe `i`, or else the free one where it belongs. */
ALWAYS_INLINE Slot *seek(const KeyTable *table, const Probes *run, Py_ssize_t i) {
    const Probe *probe = &run->probes[i];
    for (Slot *slot = home_of(table->slots, probe->hash);; slot = after(table->slots, slot)) {
        if (!slot->key) return slot;
        if (slot->hash != probe->hash) continue;
        const Key *key = &table->keys[slot->key];
        if (heads_differ(key, probe) || (uint8_t)key->tail != probe->mark) continue;
        if (!is_long(probe->mark) || has_rest(table, key, run->texts[i])) return slot;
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
        key.tail |= (uint64_t)(start + 1) << MARK_BITS;
    }
    table->keys[++table->count] = key;
    *slot = (Slot){probe->hash, table->count};
    return 0;
}

/* Settles the keys that are short and in their home slots, and lists the other probes in order.
 *
 * Nothing here branches on what it loads, so a whole run's cache misses overlap. Nor does a store's
 * address depend on it: in many virtual machines, every later load would wait for that address.
 */
static Py_ssize_t try_homes(const KeyTable *table, const Probe *probes, Py_ssize_t count,
                            int64_t *restrict groups, uint32_t *restrict unsettled) {
    const Slots slots = table->slots;
    const Key *keys = table->keys;
    for (Py_ssize_t i = 0; i < count; i++) {
        Slot slot = *home_of(slots, probes[i].hash);
        groups[i] = slot.key & -(uint32_t)(slot.hash == probes[i].hash);
        __builtin_prefetch(&keys[groups[i]]);
    }
    char differs[RUN_ROWS] = {0};
    for (Py_ssize_t i = 0; i < count; i++) {
        const Key *key = &keys[groups[i]--];
        differs[i] = (heads_differ(key, &probes[i]) | (key->tail ^ probes[i].mark)) != 0;
    }
    uint32_t *next = unsettled;
    for (Py_ssize_t start = 0; start < count; start += WINDOW) {
        next = append_offsets(next, start, match_portable(differs + start, 1), STRIDE);
    }
    return next - unsettled;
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
        if (fresh && make_room(table, count) < 0) goto fail;
        if (prepare_probes(&run, table->slots, keys, start, count) < 0) goto fail;
        uint32_t unsettled[RUN_ROWS + STRIDE];
        Py_ssize_t left = try_homes(table, run.probes, count, found, unsettled);
        for (Py_ssize_t next = 0; next < left; next++) {
            Py_ssize_t i = unsettled[next];
            Slot *slot = seek(table, &run, i);
            if (fresh && !slot->key) {
                if (occupy(table, slot, &run, i) < 0) goto fail;
                fresh->ints[fresh->length++] = start + i;
            }
            found[i] = (int64_t)slot->key - 1;
        }
    }
    array_free(run.encodings.data);
    return groups;
fail:
    array_free(run.encodings.data);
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
    memcpy(&table->slots.seed, seed, size);
    if (resize(table, FIRST_SLOT_BITS) < 0 || make_room(table, 1) < 0) Py_CLEAR(table);
    if (table) table->keys[0] = (Key){.tail = UINT64_MAX};
    return (PyObject *)table;
}

static void table_dealloc(KeyTable *table) {
    array_free(table->slots.first);
    array_free(table->keys);
    array_free(table->overflow);
    Py_TYPE(table)->tp_free(table);
}

static Py_ssize_t length(KeyTable *table) { return table->count; }

static PyObject *get_nbytes(KeyTable *table, void *unused) {
    size_t slot_bytes = slot_count(table->slots) * sizeof(Slot);
    return PyLong_FromSize_t(slot_bytes + table->count * sizeof(Key) + table->overflow_size);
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
