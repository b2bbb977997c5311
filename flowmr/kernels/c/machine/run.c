/* What a row's operations need from Python: its exceptions, its results, and its signals. */
#include "machine/operation.h"

#define STEPS_BETWEEN_CHECKS (1 << 20)

/* The CPU time at which this thread's runs raise `deadline_error`, unless that is NULL. */
static _Thread_local double deadline;
static _Thread_local PyObject *deadline_error;

Outcome catch_python_error(Run *run) {
    if (!PyErr_ExceptionMatches(PyExc_Exception)) return ABANDONED;
    PyObject *type, *error, *traceback;
    PyErr_Fetch(&type, &error, &traceback);
    PyErr_NormalizeException(&type, &error, &traceback);
    Py_XDECREF(type);
    Py_XDECREF(traceback);
    run->error = heap_own(&run->heap, error);
    run->error_type = (PyObject *)Py_TYPE(error);
    return RAISED;
}

Outcome give_object(Run *run, Value *result, PyObject *object) {
    if (!heap_own(&run->heap, object)) return catch_python_error(run);
    return give(result, value_from_object(&run->heap, object, false));
}

/* On entering any function, the interpreter lets a waiting thread run, handles signals, and raises
 * an exception that another thread has set. Its C API has no call that does the last. */
Outcome check_interrupt(Run *run) {
    static PyObject *empty_function;
    run->fuel = STEPS_BETWEEN_CHECKS;
    if (!empty_function) {
        PyObject *globals = PyDict_New();
        if (globals) empty_function = PyRun_String("lambda: None", Py_eval_input, globals, globals);
        Py_XDECREF(globals);
    }
    PyObject *result = empty_function ? PyObject_CallNoArgs(empty_function) : NULL;
    Py_XDECREF(result);
    return result ? check_deadline() : ABANDONED;
}

Outcome check_deadline(void) {
    if (!deadline_error) return DONE;
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    if (now.tv_sec + 1e-9 * now.tv_nsec < deadline) return DONE;
    PyErr_SetNone(deadline_error);
    return ABANDONED;
}

static PyObject *set_deadline(PyObject *module, PyObject *args) {
    PyObject *error;
    if (!PyArg_ParseTuple(args, "dO", &deadline, &error)) return NULL;
    Py_XSETREF(deadline_error, error == Py_None ? NULL : Py_NewRef(error));
    Py_RETURN_NONE;
}

EXPORT_FUNCTIONS({"set_deadline", set_deadline, METH_VARARGS})
