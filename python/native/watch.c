/* Telling whether memory has changed: from the page tables where the system allows, and else from
 * its bytes. The former follows Linux's Documentation/admin-guide/mm/pagemap.rst. */
#include "native.h"

static uint64_t mix(uint64_t state, uint64_t word) {
    state = (state ^ word) * 0x9e3779b97f4a7c15;
    return (state << 29 | state >> 35) * 0xd1342543de82ef95;
}

/* `mix` is a bijection in either argument, so a change within one word always shows. Any other is
 * missed by a chance of about 2^-64. The lanes keep the multiplier busy. */
static uint64_t digest(const char *bytes, size_t size) {
    enum { LANES = 4 };
    uint64_t lanes[LANES] = {0}, word, rest[LANES] = {0}, result = size;
    const size_t whole = size - size % sizeof lanes;
    for (size_t at = 0; at < whole; at += sizeof lanes)
        for (size_t i = 0; i < LANES; i++) {
            memcpy(&word, bytes + at + i * sizeof word, sizeof word);
            lanes[i] = mix(lanes[i] + 1, word);
        }
    memcpy(rest, bytes + whole, size - whole);
    for (size_t i = 0; i < LANES; i++) result = mix(mix(result, lanes[i]), rest[i]);
    return result;
}

PyObject *native_digest(PyObject *Py_UNUSED(module), PyObject *args) {
    Py_buffer view;
    if (!PyArg_ParseTuple(args, "y*", &view)) return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    const uint64_t result = digest(view.buf, (size_t)view.len);
    PyEval_RestoreThread(thread);
    PyBuffer_Release(&view);
    return PyLong_FromUnsignedLongLong(result);
}

#ifdef __linux__
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define WATCH "vkmoe.watch"

/* These came with Linux 5.7 and 6.7, and a wheel may be built with older headers. */
enum { PROTECT_UNPOPULATED = 1 << 13, PROTECT_ASYNC = 1 << 15 };
enum { SCAN_ONLY_WATCHED = 1 << 1, PAGE_WRITTEN = 1 << 1 };
typedef struct page_scan {
    uint64_t size, flags, start, end, walk_end, regions, region_count, max_pages;
    uint64_t inverted, all_of, any_of, returned;
} page_scan;
#define SCAN_PAGES _IOWR('f', 16, page_scan)
typedef struct protection {
    struct uffdio_range range;
    uint64_t on;
} protection;
#define PROTECT_PAGES _IOWR(UFFDIO, 6, protection)

typedef struct watch {
    int descriptor;
    pid_t process;
    struct uffdio_range range;
} watch;

/* A forked child shares the descriptor: closing alone may not end the watch, and the child's
 * request would end the parent's. */
static void drop_watch(PyObject *capsule) {
    watch *self = PyCapsule_GetPointer(capsule, WATCH);
    if (self->process == getpid()) ioctl(self->descriptor, UFFDIO_UNREGISTER, &self->range);
    if (self->descriptor >= 0) close(self->descriptor);
    free(self);
}

/* The kernel itself lifts the protection from a page that is written, so no write waits or fails.
 * It gives a page to one descriptor at a time, so no watch can wipe what another has seen. */
PyObject *native_watch_pages(PyObject *Py_UNUSED(module), PyObject *args) {
    unsigned long long start, size;
    if (!PyArg_ParseTuple(args, "KK", &start, &size)) return NULL;
    watch *self = malloc(sizeof *self);
    PyObject *capsule = self ? PyCapsule_New(self, WATCH, drop_watch) : NULL;
    if (!capsule) {
        free(self);
        return PyErr_NoMemory();
    }
    const int descriptor = (int)syscall(SYS_userfaultfd, O_CLOEXEC | 1 /* UFFD_USER_MODE_ONLY */);
    *self = (watch){descriptor, 0, {start, size}};
    struct uffdio_api api = {.api = UFFD_API, .features = PROTECT_UNPOPULATED | PROTECT_ASYNC};
    struct uffdio_register claim = {.range = self->range, .mode = UFFDIO_REGISTER_MODE_WP};
    protection protect = {self->range, 1};
    if (descriptor >= 0 && !ioctl(descriptor, UFFDIO_API, &api) &&
        !ioctl(descriptor, UFFDIO_REGISTER, &claim))
        self->process = getpid();
    if (self->process && !ioctl(descriptor, PROTECT_PAGES, &protect)) return capsule;
    Py_DECREF(capsule);
    return Py_NewRef(Py_None);
}

PyObject *native_are_pages_untouched(PyObject *Py_UNUSED(module), PyObject *args) {
    unsigned long long start, end;
    if (!PyArg_ParseTuple(args, "KK", &start, &end)) return NULL;
    uint64_t region[3];
    page_scan scan = {.size = sizeof scan,
                      .flags = SCAN_ONLY_WATCHED,
                      .start = start,
                      .end = end,
                      .regions = (uintptr_t)region,
                      .region_count = 1,
                      .max_pages = 1,
                      .all_of = PAGE_WRITTEN,
                      .returned = PAGE_WRITTEN};
    const int pages = open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
    const bool untouched = pages >= 0 && ioctl(pages, SCAN_PAGES, &scan) == 0;
    if (pages >= 0) close(pages);
    return PyBool_FromLong(untouched);
}
#else
PyObject *native_watch_pages(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args)) {
    return Py_NewRef(Py_None);
}

PyObject *native_are_pages_untouched(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args)) {
    return Py_NewRef(Py_False);
}
#endif
