/* Does one operation in CPython, on copies of its operands, while the rest of the row stays native.
 *
 * That is the same as Python's own run only if no user code can see the copies, and if nothing can
 * tell them from the originals afterwards. So every object among the operands must be *inert*, as
 * the linker decides, and the originals are frozen if the result may refer to their copies.
 */
#include "machine/interpreter/machine.h"

#include <time.h>

/* A row may copy this many values, and more in proportion to its heap. Past that it falls back,
 * since Python needs no copies to pass one large table again and again. */
#define FREE_COPIES 20000
#define STEPS_FOR_A_CALL 256

static bool is_inert(Machine *machine, PyObject *key, KeyKind kind) {
    const Link *link = find_link(machine, machine->inert, key, kind, 0, NULL);
    return link && link->answer == LINK_IN_PYTHON;
}

static bool can_copy_all(Machine *machine, const Value *values, uint32_t count, int depth);

static bool can_copy(Machine *machine, Value value, int depth) {
    if (value.type < TYPE_OBJECT) return true;
    if (value.type == TYPE_OBJECT) {
        return PyCallable_Check(value.object)
                   ? is_inert(machine, value.object, KEY_ITSELF)
                   : is_inert(machine, (PyObject *)Py_TYPE(value.object), KEY_CLASS_OF_OBJECT);
    }
    if (has_list(value)) {
        return (!value.list->cls || is_inert(machine, value.list->cls, KEY_CLASS_OF_VALUE)) &&
               can_copy_all(machine, value.list->items, value.list->size, depth + 1);
    }
    if (!has_dict(value)) return false;
    const Dict *dict = value.dict;
    /* A copy of a set may iterate in another order, and reading a defaultdict may change it. */
    if (dict->is_set ? dict->size > 1 : dict->factory.type != TYPE_NONE) return false;
    if (value.type == TYPE_INSTANCE && !is_inert(machine, dict->cls, KEY_CLASS_OF_VALUE))
        return false;
    return can_copy_all(machine, dict->keys, dict->size, depth + 1) &&
           (dict->is_set || can_copy_all(machine, dict->values, dict->size, depth + 1));
}

static bool can_copy_all(Machine *machine, const Value *values, uint32_t count, int depth) {
    machine->boxed += count;
    if (depth >= MAX_NESTING || machine->boxed > FREE_COPIES + (int64_t)machine->run.heap.size) {
        return false;
    }
    for (uint32_t i = 0; i < count; i++) {
        /* Within a container, Python compares a NaN by its identity. */
        bool is_nan = values[i].type == TYPE_FLOAT && isnan(values[i].real);
        if (is_nan || !can_copy(machine, values[i], depth)) return false;
    }
    return true;
}

static bool is_view(Value value) { return value.type >= TYPE_KEYS && value.type <= TYPE_ITEMS; }

/* A new reference, or NULL. An iterator must have been drained into a list. */
static PyObject *box(Machine *machine, Value value) {
    static const char *const views[] = {"keys", "values", "items"};
    if (value.type == TYPE_RANGE) {
        const Range *range = value.range;
        return PyObject_CallFunction((PyObject *)&PyRange_Type, "LLL", (long long)range->start,
                                     (long long)range->stop, (long long)range->step);
    }
    Value whole = is_view(value) ? (Value){TYPE_DICT, .dict = value.dict} : value;
    PyObject *object = can_copy(machine, whole, 0) ? value_to_object(whole) : NULL;
    if (!object || !is_view(value)) return object;
    Py_SETREF(object, PyObject_CallMethod(object, views[value.type - TYPE_KEYS], NULL));
    return object;
}

/* The values have passed `can_copy`, so they hold no cycle. */
static void freeze(const Value *values, uint32_t count) {
    for (const Value *value = values; value < values + count; value++) {
        if (has_list(*value)) {
            value->list->frozen = true;
            freeze(value->list->items, value->list->size);
        } else if (has_dict(*value) || is_view(*value)) {
            value->dict->frozen = true;
            if (!value->dict->is_set) freeze(value->dict->values, value->dict->size);
        }
    }
}

/* Whether any of the values, just converted from Python, is also reachable from elsewhere. */
static bool may_alias(const Value *values, uint32_t count) {
    for (const Value *value = values; value < values + count; value++) {
        if (value->type == TYPE_OBJECT && !PyLong_CheckExact(value->object)) return true;
        if (has_list(*value) && ((value->type == TYPE_LIST && value->list->frozen) ||
                                 may_alias(value->list->items, value->list->size))) {
            return true;
        }
        if (has_dict(*value) &&
            (value->dict->frozen ||
             (!value->dict->is_set && may_alias(value->dict->values, value->dict->size)))) {
            return true;
        }
    }
    return false;
}

bool is_fresh(const Machine *machine, Value value) {
    const List *fresh = value.type == TYPE_OBJECT ? machine->fresh : NULL;
    for (uint32_t i = fresh ? fresh->size : 0; i > 0; i--) {
        if (fresh->items[i - 1].object == value.object) return true;
    }
    return false;
}

typedef struct {
    Iterator base;
    PyObject *iterator;
} PythonIterator;

static Outcome next_in_python(Run *run, Iterator *self, Value *item) {
    TRY(spend(run, STEPS_FOR_A_CALL));
    PyObject *object = heap_own(&run->heap, PyIter_Next(((PythonIterator *)self)->iterator));
    if (!object) return PyErr_Occurred() ? catch_python_error(run) : EXHAUSTED;
    return give(item, value_from_object(&run->heap, object, Py_REFCNT(object) > 1));
}

static Value unbox(Machine *machine, PyObject *object) {
    Heap *heap = &machine->run.heap;
    bool is_new = Py_REFCNT(object) == 1;
    Value value = value_from_object(heap, object, !is_new);
    if (value.type == TYPE_OBJECT && is_new) {
        if (!machine->fresh) machine->fresh = new_list(heap, TYPE_LIST, 4).list;
        list_append(heap, machine->fresh, value);
    }
    return value;
}

static PyObject *call_boxed(const Site *site, PyObject *const *args) {
    size_t positional = site->count - (site->keywords ? PyTuple_GET_SIZE(site->keywords) : 0);
    if (site->member == Py_None)
        return PyObject_Vectorcall(site->target, args, positional, site->keywords);
    return site->is_method
               ? PyObject_VectorcallMethod(site->member, args, positional, site->keywords)
               : PyObject_GetAttr(args[0], site->member);
}

static Outcome call_with_copies(Machine *machine, Site *site, const Value *given, Value *result) {
    Run *run = &machine->run;
    Heap *heap = &run->heap;
    PyObject **args = heap_alloc(heap, site->count * sizeof *args), *drained = NULL;
    Value *operands = list_from(heap, TYPE_LIST, given, site->count).list->items;
    for (int i = 0; i < site->count; i++) {
        if (given[i].type != TYPE_ITERATOR) continue;
        const List *items;
        if (drained || all_items(run, given[i], &items) != DONE) return ABANDONED;
        operands[i] = (Value){TYPE_LIST, .list = (List *)items};
        PyObject *list = heap_own(heap, box(machine, operands[i]));
        if (!list || !(args[i] = drained = heap_own(heap, PyObject_GetIter(list))))
            return ABANDONED;
    }
    for (int i = 0; i < site->count; i++) {
        if (given[i].type == TYPE_ITERATOR) continue;
        if (!(args[i] = heap_own(heap, box(machine, given[i])))) return ABANDONED;
    }
    PyObject *object = heap_own(heap, call_boxed(site, args));
    if (!object) {
        /* These two depend on what else the process is doing. */
        bool is_accident = PyErr_ExceptionMatches(PyExc_MemoryError) ||
                           PyErr_ExceptionMatches(PyExc_RecursionError);
        Outcome outcome = catch_python_error(run);
        return is_accident || drained ? ABANDONED : outcome;
    }
    /* Python would not have made the items that the call left unread. */
    if (drained && PyObject_LengthHint(drained, 1) != 0) return ABANDONED;
    Value value = unbox(machine, object);
    if (may_alias(&value, 1)) freeze(operands, site->count);
    if (value.type != TYPE_OBJECT || !PyIter_Check(object)) return give(result, value);
    if (!is_fresh(machine, value)) return ABANDONED;
    PythonIterator *iterator = heap_alloc(heap, sizeof *iterator);
    *iterator = (PythonIterator){{next_in_python}, object};
    return give(result, make_iterator(&iterator->base));
}

static double seconds_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + 1e-9 * now.tv_nsec;
}

Outcome call_in_python(Machine *machine, Site *site, const Value *given, Value *result) {
    TRY(spend(&machine->run, STEPS_FOR_A_CALL));
    TRY(check_deadline());
    /* Draining an iterator may make other calls, whose time must not count twice. */
    double start = seconds_now(), before = machine->python_seconds;
    Outcome outcome = call_with_copies(machine, site, given, result);
    machine->python_seconds = before + (seconds_now() - start);
    return outcome;
}
