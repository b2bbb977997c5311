/* Chooses the kernel for an operation by the kinds of its operands, and runs it. */
#include "scalar/kernel.h"

#define MOST_OPTIONAL_OPERANDS 3

extern const Kernel INTEGER_KERNELS[], FLOAT_KERNELS[], COMPARISON_KERNELS[], CONVERSION_KERNELS[],
    SPLIT_KERNELS[], SEARCH_KERNELS[], SUBSTRING_KERNELS[], JOIN_KERNELS[], LETTER_KERNELS[],
    LIST_KERNELS[], LIST_FOLD_KERNELS[];

/* The first kernel that fits is chosen, so ints come before floats, which would take them too. */
static const Kernel *const FAMILIES[] = {
    INTEGER_KERNELS, FLOAT_KERNELS,  COMPARISON_KERNELS, CONVERSION_KERNELS,
    SPLIT_KERNELS,   SEARCH_KERNELS, SUBSTRING_KERNELS,  JOIN_KERNELS,
    LETTER_KERNELS,  LIST_KERNELS,   LIST_FOLD_KERNELS,  NULL,
};

int trip_all(Call *call) {
    EACH_ROW(call) trip(call, row);
    Py_XSETREF(call->result, vector_new(KIND_NONE, call->length));
    return call->result ? 0 : -1;
}

int identity(Call *call) {
    call->result = (Vector *)Py_NewRef(call->operands[0]);
    return 0;
}

int trip_on_error(Call *call, Py_ssize_t row) {
    if (!PyErr_ExceptionMatches(PyExc_Exception)) return -1;
    PyErr_Clear();
    trip(call, row);
    return 0;
}

int store_str(Call *call, Arena *arena, Py_ssize_t row, PyObject *text) {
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
    return room ? 0 : trip_on_error(call, row);
}

static bool takes(char letter, Kind kind) {
    if (Py_ISUPPER(letter) && kind == KIND_NONE) return true;
    switch (Py_TOLOWER(letter)) {
    case 'b': return kind == KIND_BOOL;
    case 'i': return kind == KIND_BOOL || kind == KIND_INT;
    case 'f': return kind == KIND_BOOL || kind == KIND_INT || kind == KIND_FLOAT;
    case 'd': return kind == KIND_FLOAT;
    case 's': return kind == KIND_STR;
    case 't': return kind == KIND_TUPLE;
    case 'l': return kind == KIND_LIST;
    default: return letter == 'x';
    }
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

static const Kernel *choose(const char *operation, Vector *const *operands, Py_ssize_t count) {
    static const Kernel none = {"", "x*", trip_all};
    for (const Kernel *const *family = FAMILIES; *family; family++) {
        for (const Kernel *kernel = *family; kernel->operation; kernel++) {
            if (*kernel->operation != *operation || strcmp(kernel->operation, operation)) continue;
            if (fits(kernel->signature, operands, count)) return kernel;
        }
    }
    return &none;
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

static int prepare_operands(Call *call, const char *letter, Vector *const *given) {
    for (Py_ssize_t i = 0; i < call->count; i++, letter = next_letter(letter)) {
        Vector *v = given[i];
        if (Py_ISUPPER(*letter) && v->kind == KIND_NONE) continue;
        if (*letter != 'x' && v->nulls) {
            EACH_ROW(call) call->fates[row] |= null_at(v, row);
        }
        char plain = Py_TOLOWER(*letter);
        call->operands[i] = widened(v, plain == 'i'   ? KIND_INT
                                       : plain == 'f' ? KIND_FLOAT
                                                      : v->kind);
        if (!call->operands[i]) return -1;
    }
    return 0;
}

static int prepare_result(Call *call, const char *signature) {
    const char *arrow = strchr(signature, '>');
    if (!arrow) return 0;
    switch (arrow[1]) {
    case 'b': call->result = vector_new(KIND_BOOL, call->length); break;
    case 'i': call->result = vector_new(KIND_INT, call->length); break;
    case 'd': call->result = vector_new(KIND_FLOAT, call->length); break;
    case 's': call->result = vector_new(KIND_STR, call->length); break;
    default: call->result = vector_of_views(call->operands[0], call->length);
    }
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
                        "expected an operation, fates, and vectors of their length");
        return NULL;
    }
    const char *operation = PyUnicode_AsUTF8(args[0]);
    if (!operation) return NULL;
    Vector *const *given = (Vector *const *)args + 2;
    const Kernel *kernel = choose(operation, given, arg_count - 2);
    Call call = {
        .operation = operation,
        .operands = PyMem_Calloc(arg_count + MOST_OPTIONAL_OPERANDS, sizeof(Vector *)),
        .count = arg_count - 2,
        .length = PyByteArray_GET_SIZE(args[1]),
        .fates = (uint8_t *)PyByteArray_AS_STRING(args[1]),
        .variant = kernel->variant,
    };
    if (!call.operands) return PyErr_NoMemory();
    if (prepare_operands(&call, kernel->signature, given) < 0 ||
        prepare_result(&call, kernel->signature) < 0 || kernel->run(&call) < 0) {
        Py_CLEAR(call.result);
    }
    for (Py_ssize_t i = 0; i < call.count; i++) Py_XDECREF(call.operands[i]);
    PyMem_Free(call.operands);
    return (PyObject *)call.result;
}

int add_kernel(PyObject *module) {
    static PyMethodDef functions[] = {{"run_kernel", (PyCFunction)run_kernel, METH_FASTCALL},
                                      {NULL}};
    return PyModule_AddFunctions(module, functions);
}
