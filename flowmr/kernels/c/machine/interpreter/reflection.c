/* A value's class and identity, and the operations that only lowered code uses. */
#include "machine/interpreter/machine.h"

static PyTypeObject *library_type(LibraryClass which) {
    PyObject *cls = library_class(which);
    if (!cls) PyErr_Clear();
    return (PyTypeObject *)cls;
}

PyTypeObject *type_of(Value value) {
    switch (value.type) {
    case TYPE_NONE: return Py_TYPE(Py_None);
    case TYPE_BOOL: return &PyBool_Type;
    case TYPE_INT: return &PyLong_Type;
    case TYPE_FLOAT: return &PyFloat_Type;
    case TYPE_STR: return &PyUnicode_Type;
    case TYPE_BYTES: return &PyBytes_Type;
    case TYPE_DECIMAL: return library_type(CLASS_DECIMAL);
    case TYPE_DATE: return library_type(CLASS_DATE);
    case TYPE_DATETIME: return library_type(CLASS_DATETIME);
    case TYPE_TIME: return library_type(CLASS_TIME);
    case TYPE_TIMEDELTA: return library_type(CLASS_TIMEDELTA);
    case TYPE_OBJECT: return Py_TYPE(value.object);
    case TYPE_TUPLE: return value.list->cls ? (PyTypeObject *)value.list->cls : &PyTuple_Type;
    case TYPE_LIST: return &PyList_Type;
    case TYPE_INSTANCE:
    case TYPE_DICT: return value.dict->cls ? (PyTypeObject *)value.dict->cls : &PyDict_Type;
    case TYPE_SET: return &PySet_Type;
    case TYPE_FROZENSET: return &PyFrozenSet_Type;
    case TYPE_MATCH: return library_type(CLASS_MATCH);
    case TYPE_KEYS: return &PyDictKeys_Type;
    case TYPE_VALUES: return &PyDictValues_Type;
    case TYPE_ITEMS: return &PyDictItems_Type;
    case TYPE_RANGE: return &PyRange_Type;
    default: return NULL;
    }
}

/* Values that differ are not identical. Equal ones may be, unless they are mutable and new. */
Outcome test_identity(Value a, Value b, bool *same) {
    *same = a.type == b.type && (a.type == TYPE_NONE || a.integer == b.integer);
    if (a.type != b.type || a.type == TYPE_NONE || a.type == TYPE_BOOL) return DONE;
    if (a.type == TYPE_INT)
        return !*same || (a.integer >= -5 && a.integer <= 256) ? DONE : ABANDONED;
    if (a.type == TYPE_OBJECT &&
        (*same || equal_by_identity(a.object) || Py_TYPE(a.object) != Py_TYPE(b.object))) {
        return DONE;
    }
    if (*same && (has_list(a) || has_dict(a))) return DONE;
    if (a.type == TYPE_LIST && !(a.list->frozen && b.list->frozen)) return DONE;
    if (has_dict(a) && a.type != TYPE_FROZENSET && !(a.dict->frozen && b.dict->frozen)) return DONE;
    *same = false;
    return equality_of_values(a, b) & (IS_UNEQUAL & ~UNORDERED) ? DONE : ABANDONED;
}

Outcome check_method(Machine *machine, Instruction *at, Value receiver) {
    const Site *site = at->site;
    PyTypeObject *type = type_of(receiver);
    if (receiver.type >= TYPE_OBJECT && receiver.type != TYPE_LIST && receiver.type != TYPE_DICT) {
        if (!type || receiver.type == TYPE_OBJECT) return DONE;
        if (receiver.type == TYPE_INSTANCE && dict_find(receiver.dict, site->constant) >= 0)
            return DONE;
    }
    if (!type || type->tp_getattro != PyObject_GenericGetAttr) return ABANDONED;
    if (!_PyType_Lookup(type, site->member))
        return raise_error(&machine->run, PyExc_AttributeError);
    bool has_class =
        has_list(receiver) ? receiver.list->cls != NULL : has_dict(receiver) && receiver.dict->cls;
    if (!has_class) at->cache |= UINT32_C(1) << receiver.type;
    return DONE;
}

static Outcome get_type(Run *run, const Call *call, Value *result) {
    PyTypeObject *type = type_of(call->args[0]);
    return type ? give(result, make_object((PyObject *)type)) : ABANDONED;
}

/* Whether a class decides what its instances are by `type`'s own rule, or by ABCMeta's. */
static Outcome test_subclass(PyTypeObject *type, PyObject *cls, bool *found) {
    static PyObject *hook_name;
    if (!hook_name && !(hook_name = PyUnicode_InternFromString("__instancecheck__")))
        return ABANDONED;
    if (!PyType_Check(cls)) return ABANDONED;
    PyTypeObject *meta = Py_TYPE(cls);
    if (meta == &PyType_Type ||
        _PyType_Lookup(meta, hook_name) == _PyType_Lookup(&PyType_Type, hook_name)) {
        *found = PyType_IsSubtype(type, (PyTypeObject *)cls);
        return DONE;
    }
    int answer = strcmp(meta->tp_name, "ABCMeta") ? -1 : PyObject_IsSubclass((PyObject *)type, cls);
    *found = answer > 0;
    return answer < 0 ? ABANDONED : DONE;
}

/* An iterator's exact class is not kept, but it is known to be none of these. */
static bool is_builtin_container(PyObject *cls) {
    PyTypeObject *type = (PyTypeObject *)cls;
    return type == &PyUnicode_Type || type == &PyBytes_Type || type == &PyTuple_Type ||
           type == &PyList_Type || type == &PyDict_Type;
}

static Outcome is_instance(Run *run, const Call *call, Value *result) {
    Value value = call->args[0], classes = call->args[1];
    const Value *each = classes.type == TYPE_TUPLE ? classes.list->items : &classes;
    uint32_t count = classes.type == TYPE_TUPLE ? classes.list->size : 1;
    PyTypeObject *type = type_of(value);
    bool found = false;
    for (uint32_t i = 0; i < count && !found; i++) {
        if (each[i].type != TYPE_OBJECT) return ABANDONED;
        if (value.type == TYPE_ITERATOR && is_builtin_container(each[i].object)) continue;
        if (!type) return ABANDONED;
        TRY(test_subclass(type, each[i].object, &found));
    }
    /* A proxy may claim another class. */
    bool is_proxy = value.type == TYPE_OBJECT && type->tp_getattro != PyObject_GenericGetAttr &&
                    !PyType_Check(value.object);
    return !found && is_proxy ? ABANDONED : give(result, make_bool(found));
}

static Outcome has_type_flag(Run *run, const Call *call, Value *result) {
    PyTypeObject *type = type_of(call->args[0]);
    return type ? give(result, make_bool(type->tp_flags & call->variant)) : ABANDONED;
}

/* `getattr` with a computed name, of what an instance or a namedtuple stores. */
static Outcome get_stored(Run *run, const Call *call, Value *result) {
    Value owner = call->args[0], name = call->args[1];
    if (owner.type == TYPE_INSTANCE) {
        Py_ssize_t found = dict_find(owner.dict, name);
        return found < 0 ? ABANDONED : give(result, owner.dict->values[found]);
    }
    static PyObject *key;
    if (!key && !(key = PyUnicode_InternFromString("_fields"))) return ABANDONED;
    PyObject *fields = _PyType_Lookup(type_of(owner), key);
    if (!fields || !PyTuple_Check(fields) || PyTuple_GET_SIZE(fields) != owner.list->size)
        return ABANDONED;
    for (uint32_t i = 0; i < owner.list->size; i++) {
        Py_ssize_t size;
        const char *data = PyUnicode_AsUTF8AndSize(PyTuple_GET_ITEM(fields, i), &size);
        if (!data) return ABANDONED;
        if (size == name.size && !memcmp(data, name.data, size))
            return give(result, owner.list->items[i]);
    }
    return ABANDONED;
}

/* `{**a, **b}`. In a call, which is the variant, a key that comes twice is an error. */
static Outcome merge_dict(Run *run, const Call *call, Value *result) {
    Dict *target = call->args[0].dict;
    const Dict *source = call->args[1].dict;
    size_t wanted = (size_t)target->size + source->size;
    for (uint32_t i = 0; i < source->size; i++) {
        if (!dict_store(&run->heap, target, source->keys[i], source->values[i])) return ABANDONED;
    }
    return call->variant && target->size != wanted ? ABANDONED : give(result, NONE);
}

/* A namedtuple of these items. Python words the error for any other number of them. */
static Outcome make_namedtuple(Run *run, const Call *call, Value *result) {
    const List *items;
    TRY(all_items(run, call->args[0], &items));
    if (items->size != call->args[2].integer) return raise_error(run, PyExc_TypeError);
    *result = list_from(&run->heap, TYPE_TUPLE, items->items, items->size);
    result->list->cls = call->args[1].object;
    return DONE;
}

static Outcome require_type(Run *run, const Call *call, Value *result) {
    return (PyObject *)type_of(call->args[0]) == call->args[1].object ? give(result, NONE)
                                                                      : ABANDONED;
}

static Outcome require_exception(Run *run, const Call *call, Value *result) {
    return PyExceptionInstance_Check(call->args[0].object) ? give(result, NONE) : ABANDONED;
}

static Outcome accept_operand(Run *run, const Call *call, Value *result) {
    return give(result, NONE);
}

/* A value that can be hashed has no list, dict or set for a row to change. */
static Outcome require_hashable(Run *run, const Call *call, Value *result) {
    uint64_t hash;
    return hash_value(call->args[0], &hash) ? give(result, call->args[0]) : ABANDONED;
}

/* What a cache returns is shared by its callers, so the row must not change it. */
static Outcome share_result(Run *run, const Call *call, Value *result) {
    return copy_value(&run->heap, &run->heap, true, call->args[0], result) ? DONE : ABANDONED;
}

/* `fm.increment`, which waits until its row has succeeded. */
static Outcome increment(Run *run, const Call *call, Value *result) {
    if (run->call != call_back) return UNHANDLED;
    Machine *machine = machine_of(run);
    if (!machine->increments) machine->increments = new_list(&run->heap, TYPE_LIST, 4).list;
    list_append(&run->heap, machine->increments, call->args[0]);
    list_append(&run->heap, machine->increments,
                call->args[1].type == TYPE_MISSING ? make_int(1) : call->args[1]);
    return give(result, NONE);
}

REGISTER_OPERATIONS(
    {"type", "any", get_type},
    {".__class__", "any", get_type},
    {"isinstance", "any, object|tuple", is_instance},
    {"getattr", "instance|tuple, str, any?", get_stored},
    {"flowmr.increment", "name: str, by?: number", increment},
    {"is_sequence", "any", has_type_flag, Py_TPFLAGS_SEQUENCE},
    {"is_mapping", "any", has_type_flag, Py_TPFLAGS_MAPPING},
    {"merge_dict", "dict, dict", merge_dict, false},
    {"merge_keywords", "dict, dict", merge_dict, true},
    {"make_namedtuple", "iterable, object, int", make_namedtuple},
    {"require_type", "any, object", require_type},
    {"require_exception", "object", require_exception},
    {"require_iterator", "iterator", accept_operand},
    {"require_hashable", "any", require_hashable},
    {"share_result", "any", share_result}
)
