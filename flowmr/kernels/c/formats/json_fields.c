/* JSON objects as columns, in two steps: the text of some fields, and then a column's values.
 *
 * Every byte of an object is checked, wanted or not. If either step gives None, Python parses them.
 */
#include "formats/json_scan.h"
#include "hash/keys.h"
#include "text/text.h"

static Py_ssize_t index_of(const Vector *names, Text name) {
    for (Py_ssize_t i = 0; i < names->length; i++) {
        Text each = names->texts[i];
        if (each.size == name.size && same_bytes(each.data, name.data, name.size)) return i;
    }
    return -1;
}

/* With `exact`, the object must have just these names, in this order. */
static bool find_fields(Text object, const Vector *names, bool exact, Vector **columns,
                        Py_ssize_t row) {
    const char *end = end_of(object), *at = skip_token(object.data, end, '{');
    for (Py_ssize_t count = 1; at && at < end && *at == '"'; count++) {
        /* A name with an escape in it could equal any wanted name. */
        const char *quote = next_special(at + 1, end);
        if (!quote || *quote != '"') return false;
        Py_ssize_t index = index_of(names, text_between(at + 1, quote));
        const char *value = skip_token(quote + 1, end, ':');
        if (!(at = skip_value(value, end, 1)) || (exact && index != count - 1)) return false;
        if (index >= 0) columns[index]->texts[row] = text_between(value, at);
        const char *next = skip_token(at, end, ',');
        if (!next) return skip_token(at, end, '}') == end && (!exact || count == names->length);
        at = next;
    }
    return false;
}

static PyObject *json_fields(PyObject *module, PyObject *args) {
    Vector *objects, *names;
    int exact;
    if (!PyArg_ParseTuple(args, "O!O!p", &VectorType, &objects, &VectorType, &names, &exact)) {
        return NULL;
    }
    if (!is_flat(objects, KIND_STR) || !is_flat(names, KIND_STR)) Py_RETURN_NONE;
    PyObject *list = PyList_New(names->length);
    if (!list) return NULL;
    Vector **columns = (Vector **)PySequence_Fast_ITEMS(list);
    for (Py_ssize_t i = 0; list && i < names->length; i++) {
        Vector *column = columns[i] = vector_of_views(objects, objects->length);
        for (Py_ssize_t row = 0; column && row < column->length; row++) {
            column->texts[row] = EMPTY_TEXT;
        }
        if (!column) Py_CLEAR(list);
    }
    for (Py_ssize_t row = 0; list && row < objects->length; row++) {
        if (find_fields(objects->texts[row], names, exact, columns, row)) continue;
        Py_DECREF(list);
        Py_RETURN_NONE;
    }
    return list;
}

static Kind kind_of(Text value) {
    switch (value.size ? *value.data : 'n') {
    case 'n': return KIND_NONE;
    case 't':
    case 'f': return KIND_BOOL;
    case '"': return KIND_STR;
    case '{': return KIND_DICT;
    case '[': return KIND_LIST;
    }
    const char *end = end_of(value);
    return skip_digits(value.data + (*value.data == '-'), end) == end ? KIND_INT : KIND_FLOAT;
}

static FillResult read_string(Arena *arena, Text value, Text *text) {
    if (value.size < 2) return DECLINED;
    *text = (Text){value.data + 1, value.size - 2};
    if (LIKELY(!next_special(text->data, end_of(*text)))) return FILLED;
    char *room = arena_reserve(arena, text->size), *next = room;
    if (!room) return FAILED;
    for (const char *at = text->data, *end = end_of(*text); at < end;) {
        if (*at != '\\') {
            *next++ = *at++;
            continue;
        }
        /* Python's decoder knows how `\u` escapes pair up. */
        const char *escapes = "\"\\/bfnrt", *found = memchr(escapes, at[1], 8);
        if (!found) return DECLINED;
        *next++ = "\"\\/\b\f\n\r\t"[found - escapes];
        at += 2;
    }
    *text = arena_commit(arena, next - room);
    return FILLED;
}

static FillResult read_scalar(Arena *arena, Py_ssize_t row, Text value) {
    Vector *v = arena->vector;
    Kind kind = kind_of(value);
    if (kind == KIND_NONE) return vector_set_null(v, row) < 0 ? FAILED : FILLED;
    if (kind != v->kind) return DECLINED;
    if (kind == KIND_STR) return read_string(arena, value, &v->texts[row]);
    if (kind == KIND_INT) return parse_int(value.data, value.size, &v->ints[row]);
    if (kind == KIND_FLOAT) return parse_float(value.data, value.size, &v->floats[row]);
    v->bools[row] = *value.data == 't';
    return FILLED;
}

static PyObject *json_scalars(PyObject *module, Vector *values) {
    if (!is_vector(values) || !is_flat(values, KIND_STR)) Py_RETURN_NONE;
    Kind kind = KIND_NONE;
    for (Py_ssize_t row = 0; kind == KIND_NONE && row < values->length; row++) {
        kind = kind_of(values->texts[row]);
    }
    if (kind > KIND_STR) Py_RETURN_NONE;
    Arena arena = {kind == KIND_STR ? vector_of_views(values, values->length)
                                    : vector_new(kind, values->length)};
    if (!arena.vector) return NULL;
    FillResult status = FILLED;
    for (Py_ssize_t row = 0; status == FILLED && row < values->length; row++) {
        status = read_scalar(&arena, row, values->texts[row]);
    }
    if (status == FILLED) return (PyObject *)arena.vector;
    Py_DECREF(arena.vector);
    return status == DECLINED ? Py_NewRef(Py_None) : NULL;
}

EXPORT_FUNCTIONS(
    {"json_fields", json_fields, METH_VARARGS},
    {"json_scalars", (PyCFunction)json_scalars, METH_O}
)
