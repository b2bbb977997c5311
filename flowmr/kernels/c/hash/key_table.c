/* A hash table that numbers keys 0, 1, 2... as it first sees them. A number is called a group.
 *
 * Slots are probed linearly. Each holds a hash and a group, so growing never touches a key, and
 * a miss seldom does. A key's home slot is the top bits of its hash, so growing writes in order.
 */
#include "hash/key_probe.h"
#include "text/byte_masks.h"
#include "text/text.h"
#include "vector/mapped.h"

#define FIRST_SLOT_BITS 10
/* A table smaller than this stays in cache anyway, and is kept sparser. */
#define CACHED_SLOT_BITS 17
#define MAX_SLOT_BITS 32
#define TAG_BITS 8
#define UNROLL 4

typedef struct {
    uint64_t prefix[2];
    /* The tag. Above it, for a LONG key, one more than the offset of its suffix in `overflow`. */
    uint64_t meta;
} Key;

typedef struct {
    PyObject_HEAD
    Slots slots;
    Key *keys; /* key 0 equals no other; key `g + 1` is that of group `g` */
    Py_ssize_t count, key_capacity;
    char *overflow; /* for each LONG key, its size and the bytes after its prefix */
    Py_ssize_t overflow_size, overflow_capacity;
    PyObject *mapped; /* of an unpickled table, which is read-only: what holds its arrays */
} KeyTable;

static size_t slot_count(Slots slots) { return (size_t)1 << slots.bits; }

ALWAYS_INLINE Slot *next_slot(Slots slots, Slot *slot) {
    return slot + 1 == slots.first + slot_count(slots) ? slots.first : slot + 1;
}

/* Earlier keys go nearest to their home slots, since they are likelier to be the frequent ones. */
static void reinsert(Slots slots, Slot moving) {
    Slot *slot = home_slot(slots, moving.hash);
    for (; slot->key; slot = next_slot(slots, slot)) {
        if (slot->key < moving.key) continue;
        Slot later = *slot;
        *slot = moving;
        moving = later;
    }
    *slot = moving;
}

static int resize(KeyTable *table, int bits) {
    Slots old = table->slots, slots = {old.seed, NULL, bits};
    if (bits > MAX_SLOT_BITS) {
        PyErr_SetString(PyExc_OverflowError, "too many keys for one table");
        return -1;
    }
    if (!(slots.first = array_new(slot_count(slots), sizeof(Slot)))) return -1;
    for (size_t at = 0; old.first && at < slot_count(old); at++) {
        if (old.first[at].key) reinsert(slots, old.first[at]);
    }
    array_free(old.first);
    table->slots = slots;
    return 0;
}

static int make_room(KeyTable *table, Py_ssize_t more) {
    size_t needed = table->count + more;
    size_t limit = slot_count(table->slots) / 8 * (table->slots.bits < CACHED_SLOT_BITS ? 2 : 5);
    if (needed > limit && resize(table, table->slots.bits + 1) < 0) return -1;
    return reserve_items(&table->keys, &table->key_capacity, needed + 1, sizeof(Key));
}

ALWAYS_INLINE uint64_t prefixes_differ(const Key *key, const Probe *probe) {
    return (key->prefix[0] ^ probe->prefix[0]) | (key->prefix[1] ^ probe->prefix[1]);
}

ALWAYS_INLINE const char *suffix_of(const KeyTable *table, const Key *key) {
    return table->overflow + (key->meta >> TAG_BITS) - 1;
}

ALWAYS_INLINE bool same_suffix(const KeyTable *table, const Key *key, Text text) {
    const char *stored = suffix_of(table, key);
    return load_word(stored) == (uint64_t)text.size &&
           same_bytes(stored + 8, text.data + PREFIX, text.size - PREFIX);
}

/* The slot that holds the key of probe `i`, or else the free one where it belongs. */
ALWAYS_INLINE Slot *seek(const KeyTable *table, const Probes *tile, Py_ssize_t i) {
    const Probe *probe = &tile->probes[i];
    for (Slot *slot = home_slot(table->slots, probe->hash);; slot = next_slot(table->slots, slot)) {
        if (!slot->key) return slot;
        if (slot->hash != probe->hash) continue;
        const Key *key = &table->keys[slot->key];
        if (prefixes_differ(key, probe) || (uint8_t)key->meta != probe->tag) continue;
        if (!is_long(probe->tag) || same_suffix(table, key, tile->texts[i])) return slot;
    }
}

static int occupy(KeyTable *table, Slot *slot, const Probes *tile, Py_ssize_t i) {
    const Probe *probe = &tile->probes[i];
    Key key = {{probe->prefix[0], probe->prefix[1]}, probe->tag};
    if (is_long(probe->tag)) {
        Text text = tile->texts[i];
        Py_ssize_t start = table->overflow_size, end = start + 8 + text.size - PREFIX;
        if (reserve_items(&table->overflow, &table->overflow_capacity, end + PADDING, 1) < 0)
            return -1;
        memcpy(table->overflow + start, &text.size, 8);
        memcpy(table->overflow + start + 8, text.data + PREFIX, text.size - PREFIX);
        table->overflow_size = end;
        key.meta |= (uint64_t)(start + 1) << TAG_BITS;
    }
    table->keys[++table->count] = key;
    *slot = (Slot){probe->hash, table->count};
    return 0;
}

/* Finds the keys that are short and in their home slots, and lists the other probes as misses.
 *
 * Nothing here branches on what it loads, so a whole tile's cache misses overlap. Nor does a
 * store's address depend on a load: where speculative store bypass is disabled, as in many virtual
 * machines, every later load would wait for that address.
 */
static Py_ssize_t try_home_slots(const KeyTable *table, const Probe *probes, Py_ssize_t count,
                                 int64_t *restrict groups, uint32_t *restrict misses) {
    const Slots slots = table->slots;
    const Key *keys = table->keys;
    for (Py_ssize_t i = 0; i < count; i++) {
        Slot slot = *home_slot(slots, probes[i].hash);
        groups[i] = slot.key & -(uint32_t)(slot.hash == probes[i].hash);
        __builtin_prefetch(&keys[groups[i]]);
    }
    char differs[TILE_ROWS] = {0};
    for (Py_ssize_t i = 0; i < count; i++) {
        const Key *key = &keys[groups[i]--];
        if (table->overflow) __builtin_prefetch(suffix_of(table, key));
        differs[i] = (prefixes_differ(key, &probes[i]) | (key->meta ^ probes[i].tag)) != 0;
    }
    uint32_t *next = misses;
    for (Py_ssize_t start = 0; start < count; start += STRIPE) {
        next = append_offsets(next, start, match_byte(false, differs + start, 1), UNROLL);
    }
    return next - misses;
}

/* Gives each key's group. With `new_rows`, also inserts new keys, and lists their rows there. */
ALWAYS_INLINE Vector *look_up(KeyTable *table, PyObject *keys, Py_ssize_t length,
                              Vector *new_rows) {
    Vector *groups = vector_new(KIND_INT, length);
    if (!groups) return NULL;
    Probes tile;
    tile.encodings.data = NULL;
    tile.encodings.capacity = 0;
    for (Py_ssize_t start = 0; start < length; start += TILE_ROWS) {
        Py_ssize_t count = Py_MIN(TILE_ROWS, length - start);
        int64_t *found = groups->ints + start;
        if (new_rows && make_room(table, count) < 0) goto fail;
        if (prepare_probes(&tile, table->slots, keys, start, count) < 0) goto fail;
        uint32_t misses[TILE_ROWS + UNROLL];
        Py_ssize_t left = try_home_slots(table, tile.probes, count, found, misses);
        for (Py_ssize_t next = 0; next < left; next++) {
            Py_ssize_t i = misses[next];
            Slot *slot = seek(table, &tile, i);
            if (new_rows && !slot->key) {
                if (occupy(table, slot, &tile, i) < 0) goto fail;
                new_rows->ints[new_rows->length++] = start + i;
            }
            found[i] = (int64_t)slot->key - 1;
        }
    }
    array_free(tile.encodings.data);
    return groups;
fail:
    array_free(tile.encodings.data);
    Py_DECREF(groups);
    return NULL;
}

static PyObject *insert(KeyTable *table, PyObject *keys) {
    if (table->mapped) return PyErr_Format(PyExc_TypeError, "a mapped table is read-only");
    Py_ssize_t length = count_keys(keys);
    Vector *new_rows = length < 0 ? NULL : vector_new(KIND_INT, length);
    if (!new_rows) return NULL;
    new_rows->length = 0;
    return Py_BuildValue("NN", look_up(table, keys, length, new_rows), new_rows);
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
    if (table) table->keys[0] = (Key){.meta = UINT8_MAX};
    return (PyObject *)table;
}

/* For other processes of this run, which use the arrays in place. Checkpoints never hold it. */
static PyObject *reduce(KeyTable *table, PyObject *unused) {
    return Py_BuildValue(
        "N(y#NNN)", PyObject_GetAttrString((PyObject *)Py_TYPE(table), "_map"),
        (const char *)table + sizeof(PyObject), (Py_ssize_t)(sizeof *table - sizeof(PyObject)),
        export_array(table->slots.first, slot_count(table->slots) * sizeof(Slot)),
        export_array(table->keys, (table->count + 1) * sizeof(Key)),
        export_array(table->overflow, table->overflow_size));
}

static PyObject *map(PyTypeObject *type, PyObject *args) {
    Text fields;
    PyObject *slots, *keys, *overflow;
    if (!PyArg_ParseTuple(args, "y#OOO", &fields.data, &fields.size, &slots, &keys, &overflow)) {
        return NULL;
    }
    if (fields.size != sizeof(KeyTable) - sizeof(PyObject)) {
        return PyErr_Format(PyExc_ValueError, "a pickled table is damaged");
    }
    KeyTable *table = (KeyTable *)type->tp_alloc(type, 0);
    if (!table) return NULL;
    memcpy((char *)table + sizeof(PyObject), fields.data, fields.size);
    table->mapped = Py_NewRef(args);
    if (!(table->slots.first = import_array(slots, slot_count(table->slots) * sizeof(Slot))) ||
        !(table->keys = import_array(keys, (table->count + 1) * sizeof(Key))) ||
        (table->overflow && !(table->overflow = import_array(overflow, table->overflow_size)))) {
        Py_CLEAR(table);
    }
    return (PyObject *)table;
}

static void table_dealloc(KeyTable *table) {
    if (!table->mapped) {
        array_free(table->slots.first);
        array_free(table->keys);
        array_free(table->overflow);
    }
    Py_XDECREF(table->mapped);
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
        {"__reduce__", (PyCFunction)reduce, METH_NOARGS},
        {"_map", (PyCFunction)map, METH_VARARGS | METH_CLASS},
        {NULL},
    },
    .tp_getset = (PyGetSetDef[]){{"nbytes", (getter)get_nbytes}, {NULL}},
};

EXPORT_TYPE(KeyTableType)
