/* The `Machine` type, which runs a procedure on each row of a batch. */
#include "machine/interpreter/machine.h"
#include "value/conversion/aliases.h"
#include "vector/allowance.h"
#include "vector/builder.h"

/* A row that needs more falls back, and so do the rest of its batch, which may well be like it. */
#define ROW_LIMIT (64 << 20)
/* Large arguments, such as a whole group, raise that limit. Python would need more for them. */
#define ARGUMENT_LIMIT (1 << 30)
#define BYTES_PER_ARGUMENT_BYTE 3
#define OUTPUT_LIMIT (256 << 20)
#define MAX_ARITY 4
#define ALIASED_RESULT "a result that holds one container twice"

/* What is wanted of each row's result, as in compiler/result.py. */
typedef enum { FORM_VALUE, FORM_TRUTH, FORM_ITEMS, FORM_TAGGED_ITEMS } ResultForm;

typedef struct {
    Procedure *procedure;
    const Vector *arguments[MAX_ARITY];
    int arity, form, may_change_records;
    Py_ssize_t length, row, count; /* `count` rows before `row` have succeeded */
    Heap output;
    VectorBuilder results;
    Dict *increments;
    PyObject *fallback_rows, *reasons;
} MapBatch;

/* Calls a procedure for one row, and checks that it left nothing for Python to finish. */
static Outcome finish_call(Machine *machine, const MapBatch *batch, const Value *args,
                           Value *result) {
    TRY(call_procedure(machine, batch->procedure, args, batch->arity, NULL, result));
    if (batch->form == FORM_TRUTH) {
        bool truth;
        TRY(truth_of(*result, &truth));
        *result = make_bool(truth);
    } else if (batch->form == FORM_ITEMS && result->type != TYPE_LIST) {
        const List *items;
        TRY(all_items(&machine->run, *result, &items));
        List *list = heap_alloc(&machine->run.heap, sizeof(List));
        *list = (List){items->items, items->size, items->size};
        *result = (Value){TYPE_LIST, .list = list};
    }
    /* Python would close such a generator, and so run its `finally`. */
    return machine->unfinished_handlers ? ABANDONED : DONE;
}

static Outcome run_row(Machine *machine, const MapBatch *batch, bool copies, Value *result) {
    Heap *heap = &machine->run.heap;
    Value args[MAX_ARITY];
    heap_reset(heap);
    start_call(machine);
    heap->limit = ARGUMENT_LIMIT;
    for (int i = 0; i < batch->arity; i++) {
        args[i] = (batch->may_change_records ? value_at : frozen_value_at)(
            heap, batch->arguments[i], batch->row);
        if (copies && !copy_value(heap, heap, false, args[i], &args[i])) return ABANDONED;
    }
    heap->limit = ROW_LIMIT + BYTES_PER_ARGUMENT_BYTE * heap->size;
    return finish_call(machine, batch, args, result);
}

/* A mixed column's values arrive frozen. A row that tries to change one starts again on a copy. */
static Outcome run_row_copying_if_needed(Machine *machine, const MapBatch *batch, Value *result) {
    bool copies = batch->may_change_records && machine->copies_records;
    Outcome outcome = run_row(machine, batch, copies, result);
    if (LIKELY(outcome != ABANDONED) || copies || !batch->may_change_records || PyErr_Occurred())
        return outcome;
    const Site *site = machine->stopped_at;
    if (site && PyUnicode_GET_LENGTH(site->name) == 0) return outcome;
    outcome = run_row(machine, batch, true, result);
    machine->copies_records = outcome == DONE;
    return outcome;
}

/* Adds the row's increments to the batch's. False, with none added, if a sum could overflow. */
static bool add_increments(const Machine *machine, MapBatch *batch) {
    const List *pairs = machine->increments;
    for (uint32_t i = 0; i < pairs->size; i += 2) {
        Value by = pairs->items[i + 1];
        if (by.type != TYPE_FLOAT && by.integer != (int32_t)by.integer) return false;
    }
    /* Once adding begins, the output must not overflow and leave the row half counted. */
    for (uint32_t i = 0; i < pairs->size; i += 2) {
        Value name = pairs->items[i];
        if (dict_find(batch->increments, name) >= 0) continue;
        copy_value(&batch->output, NULL, true, name, &name);
        dict_store(&batch->output, batch->increments, name, make_int(0));
    }
    for (uint32_t i = 0; i < pairs->size; i += 2) {
        Value *total = &batch->increments->values[dict_find(batch->increments, pairs->items[i])];
        Value by = pairs->items[i + 1];
        if (total->type == TYPE_INT && by.type != TYPE_FLOAT) {
            total->integer += by.integer;
        } else {
            *total = make_float((total->type == TYPE_INT ? total->integer : total->real) +
                                (by.type == TYPE_FLOAT ? by.real : by.integer));
        }
    }
    return true;
}

/* Counts the row under `reason`, which is stolen: its line, its operation, and what happened. */
static int fall_back(MapBatch *batch, PyObject *reason) {
    PyObject *row = reason ? PyLong_FromSsize_t(batch->row) : NULL;
    PyObject *before = row ? PyDict_GetItemWithError(batch->reasons, reason) : NULL;
    PyObject *count =
        PyErr_Occurred() ? NULL : PyLong_FromSsize_t(1 + (before ? PyLong_AsSsize_t(before) : 0));
    int status = !count || PyDict_SetItem(batch->reasons, reason, count) < 0
                     ? -1
                     : PyList_Append(batch->fallback_rows, row);
    Py_XDECREF(reason);
    Py_XDECREF(row);
    Py_XDECREF(count);
    return status;
}

PyObject *describe_stop(const Machine *machine, Outcome outcome) {
    const Site *site = machine->stopped_at;
    PyObject *error = outcome == RAISED ? machine->run.error_type : Py_None;
    return site ? PyTuple_Pack(3, site->where, site->name, error)
                : Py_BuildValue("ssO", "", "", error);
}

/* Whether a record of this result holds one mutable container twice. */
static bool has_aliases(const MapBatch *batch, Value result) {
    if (!is_container(result)) return false;
    if (batch->form == FORM_TAGGED_ITEMS && result.type == TYPE_TUPLE && result.list->size == 2)
        result = result.list->items[1];
    return batch->form != FORM_VALUE && result.type == TYPE_LIST
               ? values_have_aliases(result.list->items, result.list->size)
               : values_have_aliases(&result, 1);
}

static int run_rows(Machine *machine, MapBatch *batch) {
    batch->increments = new_dict(&batch->output, TYPE_DICT, 0).dict;
    /* The results' columns lower the heap's limit, and all else adds to its size. */
    size_t least_room = OUTPUT_LIMIT - Py_MIN(output_allowance(batch->length), OUTPUT_LIMIT);
    for (; batch->row < batch->length; batch->row++) {
        if (UNLIKELY(batch->output.size + least_room > batch->output.limit))
            return PyErr_NoMemory(), -1;
        Value result;
        Outcome outcome = run_row_copying_if_needed(machine, batch, &result);
        bool is_aliased = false;
        if (LIKELY(outcome == DONE) &&
            builder_append(&batch->results, &machine->run.heap, &result) &&
            !(is_aliased = has_aliases(batch, result)) &&
            (!machine->increments || add_increments(machine, batch))) {
            batch->count++;
            continue;
        }
        if (outcome == DONE) builder_truncate(&batch->results, batch->count);
        if (PyErr_Occurred()) return -1;
        PyObject *reason = is_aliased ? Py_BuildValue("ssO", ALIASED_RESULT, "", Py_None)
                                      : describe_stop(machine, outcome);
        if (fall_back(batch, reason) < 0) return -1;
    }
    return 0;
}

static __attribute__((noinline)) int run_within_limits(Machine *machine, MapBatch *batch) {
    if (!heap_overflows(&machine->run.heap)) {
        memcpy(batch->output.overflow, machine->run.heap.overflow, sizeof(jmp_buf));
        memcpy(machine->program.overflow, machine->run.heap.overflow, sizeof(jmp_buf));
        return run_rows(machine, batch);
    }
    builder_truncate(&batch->results, batch->count);
    for (; batch->row < batch->length; batch->row++) {
        if (fall_back(batch, Py_BuildValue("ssO", "", "", PyExc_MemoryError)) < 0) return -1;
    }
    return 0;
}

static PyObject *collect_results(Machine *machine, MapBatch *batch, PyObject *arguments) {
    PyObject *owner =
        PyTuple_Pack(4, batch->output.blocks, batch->output.objects, machine, arguments);
    Vector *values = owner ? builder_finish(&batch->results, owner) : NULL;
    Py_XDECREF(owner);
    if (!values) return NULL;
    PyObject *increments = batch->increments
                               ? value_to_object((Value){TYPE_DICT, .dict = batch->increments})
                               : PyDict_New();
    return Py_BuildValue("NOOdN", values, batch->fallback_rows, batch->reasons,
                         machine->python_seconds, increments);
}

static bool read_arguments(MapBatch *batch, PyObject *arguments) {
    batch->arity = PyTuple_GET_SIZE(arguments);
    bool fits = batch->arity >= 1 && batch->arity <= MAX_ARITY &&
                batch->arity == batch->procedure->parameter_count;
    for (int i = 0; fits && i < batch->arity; i++) {
        batch->arguments[i] = (Vector *)PyTuple_GET_ITEM(arguments, i);
        fits = is_vector(batch->arguments[i]) &&
               batch->arguments[i]->length == batch->arguments[0]->length;
    }
    if (!fits)
        PyErr_SetString(PyExc_TypeError, "expected a vector for each parameter, all of one length");
    batch->length = fits ? batch->arguments[0]->length : 0;
    return fits;
}

static PyObject *machine_run(Machine *machine, PyObject *args) {
    MapBatch batch = {0};
    PyObject *linker, *capsule, *arguments, *answer = NULL;
    if (!PyArg_ParseTuple(args, "OOO!ip", &linker, &capsule, &PyTuple_Type, &arguments, &batch.form,
                          &batch.may_change_records) ||
        !(batch.procedure = procedure_of(capsule)) || !read_arguments(&batch, arguments)) {
        return NULL;
    }
    if (machine->linker) return PyErr_Format(PyExc_RuntimeError, "the machine is already running");
    batch.fallback_rows = PyList_New(0);
    batch.reasons = PyDict_New();
    if (batch.fallback_rows && batch.reasons && heap_init(&batch.output, OUTPUT_LIMIT) == 0) {
        batch.results = (VectorBuilder){&batch.output, batch.length};
        start_batch(machine, linker);
        if (run_within_limits(machine, &batch) == 0)
            answer = collect_results(machine, &batch, arguments);
        machine->linker = NULL;
        heap_reset(&machine->run.heap);
        heap_free(&batch.output);
    }
    builder_free(&batch.results);
    Py_XDECREF(batch.fallback_rows);
    Py_XDECREF(batch.reasons);
    return answer;
}

static __attribute__((noinline)) int prepare(Machine *machine) {
    if (heap_overflows(&machine->program)) return PyErr_NoMemory(), -1;
    machine->captured = new_dict(&machine->program, TYPE_DICT, 0).dict;
    machine->captured_objects = new_dict(&machine->program, TYPE_SET, 0).dict;
    machine->callbacks = new_site(machine, 0);
    machine->inert = new_site(machine, 0);
    machine->callbacks->name = heap_own(&machine->program, PyUnicode_FromString("()"));
    machine->inert->name = heap_own(&machine->program, PyUnicode_FromString("is_inert"));
    return PyErr_Occurred() ? -1 : 0;
}

static PyObject *machine_new(PyTypeObject *type, PyObject *args, PyObject *keywords) {
    Machine *machine = (Machine *)type->tp_alloc(type, 0);
    if (!machine) return NULL;
    machine->run.call = call_back;
    if (heap_init(&machine->run.heap, ROW_LIMIT) < 0 ||
        heap_init(&machine->program, UINT32_MAX) < 0 || prepare(machine) < 0) {
        Py_CLEAR(machine);
    }
    return (PyObject *)machine;
}

static void machine_dealloc(Machine *machine) {
    for (Choice *choice = machine->choices; choice; choice = choice->older)
        Py_XDECREF(choice->state);
    heap_free(&machine->run.heap);
    heap_free(&machine->program);
    Py_TYPE(machine)->tp_free(machine);
}

static PyMethodDef machine_methods[] = {
    {"define", (PyCFunction)define_procedure, METH_O},
    {"run", (PyCFunction)machine_run, METH_VARARGS},
    {NULL},
};

PyTypeObject MachineType = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "flowmr.kernels._native.Machine",
    .tp_basicsize = sizeof(Machine),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = machine_new,
    .tp_dealloc = (destructor)machine_dealloc,
    .tp_methods = machine_methods,
};

EXPORT_TYPE(MachineType)
