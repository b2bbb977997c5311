/* The registry of scalar kernels: chooses one by its operands' kinds, and runs it. */
#include "scalar/kernel.h"

#include "vector/allowance.h"

#define MAX_OPTIONAL_OPERANDS 3
#define BUCKETS 256

/* The registered kernels, in chains by the hash of their operation. */
static Kernel *buckets[BUCKETS];

static Kernel **bucket_of(const char *operation) {
    unsigned hash = 0;
    while (*operation) hash = 31 * hash + *operation++;
    return &buckets[hash % BUCKETS];
}

void register_kernels(Kernel *kernels, size_t count) {
    for (Kernel *kernel = kernels; kernel < kernels + count; kernel++) {
        Kernel **last = bucket_of(kernel->operation);
        while (*last) last = &(*last)->next;
        *last = kernel;
    }
}

int fall_back_all(KernelCall *call) {
    EACH_ROW(call) fall_back(call, row);
    Py_XSETREF(call->result, vector_new(KIND_NONE, call->length));
    return call->result ? 0 : -1;
}

int identity(KernelCall *call) {
    call->result = (Vector *)Py_NewRef(call->operands[0]);
    return 0;
}

int fall_back_on_error(KernelCall *call, Py_ssize_t row) {
    if (!PyErr_ExceptionMatches(PyExc_Exception) || PyErr_ExceptionMatches(PyExc_MemoryError))
        return -1;
    PyErr_Clear();
    fall_back(call, row);
    return 0;
}

int store_str(KernelCall *call, Arena *arena, Py_ssize_t row, PyObject *text) {
    Py_ssize_t size = 0;
    const char *data = text ? PyUnicode_AsUTF8AndSize(text, &size) : NULL;
    char *room = data ? arena_reserve(arena, size) : NULL;
    arena->vector->texts[row] = EMPTY_TEXT;
    if (room) {
        memcpy(room, data, size);
        arena->vector->texts[row] = arena_commit(arena, size);
        arena->vector->ascii &= PyUnicode_IS_ASCII(text) != 0;
    }
    Py_XDECREF(text);
    return room ? 0 : fall_back_on_error(call, row);
}

/* The kind that each letter stands for. */
static const Kind KINDS[128] = {
    ['b'] = KIND_BOOL, ['i'] = KIND_INT,      ['d'] = KIND_FLOAT,     ['f'] = KIND_FLOAT,
    ['s'] = KIND_STR,  ['t'] = KIND_TUPLE,    ['l'] = KIND_LIST,      ['c'] = KIND_DECIMAL,
    ['a'] = KIND_DATE, ['m'] = KIND_DATETIME, ['e'] = KIND_TIMEDELTA,
};

static bool takes(char letter, Kind kind) {
    if (letter == 'x') return true;
    if (kind == KIND_NONE) return Py_ISUPPER(letter);
    int lower = Py_TOLOWER(letter);
    return lower == 'i' || lower == 'f' ? kind <= KINDS[lower] : kind == KINDS[lower];
}

static const char *next_letter(const char *letter) {
    return letter[1] == '*' ? letter : letter + 1;
}

static bool fits(const char *letter, Vector *const *operands, Py_ssize_t count) {
    for (Py_ssize_t i = 0; i < count; i++, letter = next_letter(letter)) {
        if (!takes(*letter, operands[i]->kind)) return false;
    }
    while (Py_ISUPPER(*letter)) letter++;
    return *letter == '\0' || *letter == '>' || letter[1] == '*';
}

/* The kind in which a kernel gets an operand that `letter` takes. */
static Kind widened_kind(char letter, Kind kind) {
    if (kind == KIND_NONE) return kind;
    return Py_TOLOWER(letter) == 'i' ? KIND_INT : Py_TOLOWER(letter) == 'f' ? KIND_FLOAT : kind;
}

/* The number of steps, from bool to int to float, by which the operands must be widened. */
static Py_ssize_t widening_cost(const char *letter, Vector *const *operands, Py_ssize_t count) {
    Py_ssize_t cost = 0;
    for (Py_ssize_t i = 0; i < count; i++, letter = next_letter(letter)) {
        cost += widened_kind(*letter, operands[i]->kind) - operands[i]->kind;
    }
    return cost;
}

static const Kernel *choose(const char *operation, Vector *const *operands, Py_ssize_t count) {
    static const Kernel none = {"", "x*", fall_back_all};
    const Kernel *best = &none;
    Py_ssize_t least_cost = PY_SSIZE_T_MAX;
    const Kernel *kernel = *bucket_of(operation);
    for (; kernel && least_cost > 0; kernel = kernel->next) {
        if (strcmp(kernel->operation, operation) || !fits(kernel->signature, operands, count)) {
            continue;
        }
        Py_ssize_t cost = widening_cost(kernel->signature, operands, count);
        if (cost < least_cost) best = kernel, least_cost = cost;
    }
    return best;
}

static Vector *widened(Vector *v, Kind kind) {
    if (v->kind == kind) return (Vector *)Py_NewRef(v);
    Vector *wide = vector_new(kind, is_constant(v) ? 1 : v->length);
    if (!wide) return NULL;
    for (Py_ssize_t slot = 0; slot < wide->length; slot++) {
        int64_t value = v->kind == KIND_BOOL ? v->bools[slot] : v->ints[slot];
        if (kind == KIND_INT) wide->ints[slot] = value;
        if (kind == KIND_FLOAT) wide->floats[slot] = (double)value;
    }
    wide->length = v->length;
    wide->row_mask = v->row_mask;
    return wide;
}

static int prepare_operands(KernelCall *call, const char *letter, Vector *const *given) {
    for (Py_ssize_t i = 0; i < call->count; i++, letter = next_letter(letter)) {
        Vector *v = given[i];
        if (Py_ISUPPER(*letter) && v->kind == KIND_NONE) continue;
        if (*letter != 'x' && v->nulls) {
            EACH_ROW(call) call->row_status[row] |= null_at(v, row);
        }
        call->operands[i] = widened(v, widened_kind(*letter, v->kind));
        if (!call->operands[i]) return -1;
    }
    return 0;
}

static int prepare_result(KernelCall *call, const char *signature) {
    const char *arrow = strchr(signature, '>');
    if (!arrow) return 0;
    call->result = arrow[1] == 'v' ? vector_of_views(call->operands[0], call->length)
                                   : vector_new(KINDS[(int)arrow[1]], call->length);
    return call->result ? 0 : -1;
}

static bool are_operands(PyObject *const *objects, Py_ssize_t count, Py_ssize_t length) {
    for (Py_ssize_t i = 0; i < count; i++) {
        if (!is_vector(objects[i]) || ((Vector *)objects[i])->length != length) return false;
    }
    return true;
}

static PyObject *run_kernel(PyObject *module, PyObject *const *args, Py_ssize_t arg_count) {
    if (arg_count < 3 || !PyByteArray_Check(args[1]) ||
        !are_operands(args + 2, arg_count - 2, PyByteArray_GET_SIZE(args[1]))) {
        PyErr_SetString(PyExc_TypeError,
                        "expected an operation, a row status, and vectors of its length");
        return NULL;
    }
    const char *operation = PyUnicode_AsUTF8(args[0]);
    if (!operation) return NULL;
    Vector *const *given = (Vector *const *)args + 2;
    const Kernel *kernel = choose(operation, given, arg_count - 2);
    KernelCall call = {
        .operation = operation,
        .operands = PyMem_Calloc(arg_count + MAX_OPTIONAL_OPERANDS, sizeof(Vector *)),
        .count = arg_count - 2,
        .length = PyByteArray_GET_SIZE(args[1]),
        .row_status = (uint8_t *)PyByteArray_AS_STRING(args[1]),
        .variant = kernel->variant,
    };
    if (!call.operands) return PyErr_NoMemory();
    buffer_allowance = output_allowance(call.length);
    if (prepare_operands(&call, kernel->signature, given) < 0 ||
        prepare_result(&call, kernel->signature) < 0 || kernel->run(&call) < 0) {
        Py_CLEAR(call.result);
    }
    buffer_allowance = PY_SSIZE_T_MAX;
    for (Py_ssize_t i = 0; i < call.count; i++) Py_XDECREF(call.operands[i]);
    PyMem_Free(call.operands);
    return (PyObject *)call.result;
}

EXPORT_FUNCTIONS({"run_kernel", (PyCFunction)run_kernel, METH_FASTCALL})
