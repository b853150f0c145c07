/* Calls a kernel from Python, in a fraction of the time that ctypes takes.
 *
 * A plan holds one set of shapes. Its function returns the kernel's status, or None, with nothing
 * run, unless every array fits the plan exactly. Python then finds out why.
 * The few declarations below are from Python's stable ABI, so its headers are not needed. */
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

typedef struct PyObject PyObject;
typedef struct {
    void *buf;
    PyObject *obj;
    ptrdiff_t len, itemsize;
    int readonly, ndim;
    char *format;
    ptrdiff_t *shape, *strides, *suboffsets;
    void *internal;
} Py_buffer;
typedef struct {
    const char *name;
    PyObject *(*function)(PyObject *, PyObject *const *, ptrdiff_t);
    int flags;
    const char *doc;
} PyMethodDef;
enum { METH_FASTCALL = 0x80, PyBUF_FORMAT = 0x4, PyBUF_C_CONTIGUOUS = 0x38 };

extern PyObject _Py_NoneStruct;
extern int PyObject_GetBuffer(PyObject *, Py_buffer *, int);
extern void PyBuffer_Release(Py_buffer *), PyErr_Clear(void), Py_IncRef(PyObject *);
extern PyObject *PyLong_FromLong(long), *PyTuple_GetItem(PyObject *, ptrdiff_t);
extern PyObject *PyCFunction_NewEx(PyMethodDef *, PyObject *, PyObject *);
extern char *PyBytes_AsString(PyObject *);
extern void *PyEval_SaveThread(void);
extern void PyEval_RestoreThread(void *);

enum { OUT_OF_MEMORY = -1, ALIGNMENT = 64 };

/* All fields are 64 bits wide, so Python can write a plan as a list of integers. */
typedef struct {
    int (*run)(void *const *buffers, const int64_t *sizes, void *workspace, void *parallel_for);
    void *parallel_for;
    int64_t *workspace; /* starts with a flag that says it is in use */
    int64_t workspace_size, inputs, outputs, constants, sizes;
    /* Then each constant's address; each size; each array's kind, item size, rank and extents. */
    int64_t rest[];
} Plan;

static int kind_of(const char *format) {
    if (!format) return 0;
    if (format[0] == '2' && format[1] == 'x' && !format[2]) return 'V'; /* bfloat16 */
    if (!format[0] || format[1]) return 0; /* a byte order or a structure */
    switch (format[0]) {
    case '?': return 'b';
    case 'b': case 'h': case 'i': case 'l': case 'q': return 'i';
    case 'B': case 'H': case 'I': case 'L': case 'Q': return 'u';
    case 'e': case 'f': case 'd': return 'f';
    default: return 0;
    }
}

static int fits(const Py_buffer *view, const int64_t *expected) {
    if (kind_of(view->format) != expected[0] || view->itemsize != expected[1]) return 0;
    if (view->ndim != expected[2] || ((uintptr_t)view->buf & (uintptr_t)(view->itemsize - 1))) return 0;
    for (int axis = 0; axis < view->ndim; axis++)
        if (view->shape[axis] != expected[3 + axis]) return 0;
    return 1;
}

static int is_free_to_write(const Py_buffer *views, int64_t output) {
    const uintptr_t begin = (uintptr_t)views[output].buf, end = begin + (uintptr_t)views[output].len;
    for (int64_t other = 0; other < output; other++) {
        const uintptr_t start = (uintptr_t)views[other].buf;
        if (start < end && begin < start + (uintptr_t)views[other].len && begin < end) return 0;
    }
    return !views[output].readonly;
}

static int run(const Plan *plan, void *const *buffers) {
    /* A second caller at the same time gets a workspace of its own. */
    const int is_shared =
        plan->workspace_size == 0 || !__atomic_exchange_n(plan->workspace, 1, __ATOMIC_ACQUIRE);
    void *workspace = is_shared ? (char *)plan->workspace + ALIGNMENT
                                : aligned_alloc(ALIGNMENT, (size_t)plan->workspace_size);
    if (!workspace) return OUT_OF_MEMORY;
    void *thread = PyEval_SaveThread();
    const int status = plan->run(buffers, plan->rest + plan->constants, workspace, plan->parallel_for);
    PyEval_RestoreThread(thread);
    if (!is_shared) free(workspace);
    else if (plan->workspace_size) __atomic_store_n(plan->workspace, 0, __ATOMIC_RELEASE);
    return status;
}

/* `self` is a tuple of the plan's bytes and of what must stay alive with it. */
static PyObject *call(PyObject *self, PyObject *const *arrays, ptrdiff_t count) {
    const Plan *plan = (const Plan *)PyBytes_AsString(PyTuple_GetItem(self, 0));
    PyObject *result = 0;
    if (count == plan->inputs + plan->outputs) {
        Py_buffer views[count];
        void *buffers[count + plan->constants];
        const int64_t *expected = plan->rest + plan->constants + plan->sizes;
        int64_t held = 0;
        int is_ready = 1;
        for (; is_ready && held < count; held++, expected += 3 + expected[2]) {
            if (PyObject_GetBuffer(arrays[held], &views[held], PyBUF_C_CONTIGUOUS | PyBUF_FORMAT)) {
                PyErr_Clear();
                is_ready = 0;
                break;
            }
            const int is_input = held < plan->inputs;
            is_ready = fits(&views[held], expected) && (is_input || is_free_to_write(views, held));
            buffers[is_input ? held : held + plan->constants] = views[held].buf;
        }
        for (int64_t i = 0; i < plan->constants; i++) buffers[plan->inputs + i] = (void *)plan->rest[i];
        if (is_ready) result = PyLong_FromLong(run(plan, buffers));
        while (held > 0) PyBuffer_Release(&views[--held]);
    }
    if (!result) Py_IncRef(result = &_Py_NoneStruct);
    return result;
}

PyObject *tc_bind(PyObject *self) {
    static PyMethodDef method = {"call", call, METH_FASTCALL, 0};
    return PyCFunction_NewEx(&method, self, 0);
}
