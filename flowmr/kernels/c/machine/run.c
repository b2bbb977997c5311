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

Outcome check_interrupt(Run *run) {
    run->fuel = STEPS_BETWEEN_CHECKS;
    /* Lets another thread run, such as the one that would end this process. */
    PyEval_RestoreThread(PyEval_SaveThread());
    /* Signals reach only the main thread. Any other is interrupted by this field. */
    PyThreadState *thread = PyThreadState_Get();
    if (thread->async_exc) {
        PyErr_SetNone(thread->async_exc);
        Py_CLEAR(thread->async_exc);
        return ABANDONED;
    }
    return PyErr_CheckSignals() < 0 ? ABANDONED : check_deadline();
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
