/* The process's mapped files. Their list is global, since a handler of SIGBUS needs it. */
#define _DEFAULT_SOURCE  /* NOLINT(bugprone-reserved-identifier) */
#define _DARWIN_C_SOURCE /* NOLINT(bugprone-reserved-identifier) */
#include "util/mapping.h"

#include "util/text.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

typedef struct mapped_file {
    vkmoe_bytes bytes;
    char *name, *path; /* as given, and resolved. A file that is in no folder has no path */
    vkmoe_stamp stamp;
    int descriptor; /* by which to follow a file that has left its path, or -1 */
    bool lost;      /* a page could not be read, and all now read as zeros */
} mapped_file;

static mapped_file *files; /* sorted by address */
static size_t file_count;

/* The caller of this function and the next holds the lock. */
static size_t count_up_to(const void *address) {
    size_t low = 0, high = file_count;
    while (low < high) {
        const size_t middle = low + (high - low) / 2;
        if ((uintptr_t)files[middle].bytes.data <= (uintptr_t)address) low = middle + 1;
        else high = middle;
    }
    return low;
}

static mapped_file *find(const void *address) {
    const size_t count = count_up_to(address);
    if (!count) return NULL;
    mapped_file *file = &files[count - 1];
    return (uintptr_t)address - (uintptr_t)file->bytes.data < file->bytes.size ? file : NULL;
}

#ifdef _WIN32

#include <fcntl.h>
#include <io.h>
#include <windows.h>

static SRWLOCK mutex = SRWLOCK_INIT;
static void lock(void) { AcquireSRWLockExclusive(&mutex); }
static void unlock(void) { ReleaseSRWLockExclusive(&mutex); }

/* Windows lets nobody shorten a mapped file. */
static void update_handler(void) {}

static vkmoe_stamp stamp_descriptor(int descriptor) {
    BY_HANDLE_FILE_INFORMATION about;
    if (descriptor < 0 || !GetFileInformationByHandle((HANDLE)_get_osfhandle(descriptor), &about))
        return (vkmoe_stamp){0};
    const FILETIME time = about.ftLastWriteTime;
    return (vkmoe_stamp){.present = true,
                         .volume = about.dwVolumeSerialNumber,
                         .number = (uint64_t)about.nFileIndexHigh << 32 | about.nFileIndexLow,
                         .size = (uint64_t)about.nFileSizeHigh << 32 | about.nFileSizeLow,
                         .written = (uint64_t)time.dwHighDateTime << 32 | time.dwLowDateTime};
}

vkmoe_stamp vkmoe_stamp_take(const char *path) {
    if (vkmoe_platform_classify(path) != VKMOE_PATH_FILE) return (vkmoe_stamp){0};
    const int descriptor = vkmoe_platform_open_to_map(path);
    const vkmoe_stamp stamp = stamp_descriptor(descriptor);
    if (descriptor >= 0) close(descriptor);
    return stamp;
}

static const void *map(int descriptor, size_t size) {
    (void)size;
    HANDLE section =
        CreateFileMappingW((HANDLE)_get_osfhandle(descriptor), NULL, PAGE_READONLY, 0, 0, NULL);
    const void *data = section ? MapViewOfFile(section, FILE_MAP_READ, 0, 0, 0) : NULL;
    if (section) CloseHandle(section);
    errno = ENOMEM;
    return data;
}

static void unmap(vkmoe_bytes bytes) { UnmapViewOfFile(bytes.data); }

/* An open descriptor would keep others from renaming and deleting the file. */
static bool can_spare(int descriptor) {
    (void)descriptor;
    return false;
}

#else

#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#ifdef __APPLE__
#define st_mtim st_mtimespec
#define st_ctim st_ctimespec
#endif

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static void lock(void) { pthread_mutex_lock(&mutex); }
static void unlock(void) { pthread_mutex_unlock(&mutex); }

static struct sigaction hosts_action;
static bool installed;

/* The lock is safe in a handler here: a thread that holds it reads no mapping, so has no fault. */
static bool put_zeros(const void *address) {
    const int cause = errno;
    lock();
    mapped_file *file = find(address);
    const bool done = file && mmap((void *)file->bytes.data, file->bytes.size, PROT_READ,
                                   MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != MAP_FAILED;
    if (done) file->lost = true;
    unlock();
    errno = cause;
    return done;
}

static bool has_handler(const struct sigaction *action) {
    return action->sa_handler != SIG_DFL && action->sa_handler != SIG_IGN;
}

static void catch_bus_error(int number, siginfo_t *about, void *context) {
    const bool is_fault = about->si_code == BUS_ADRERR || about->si_code == BUS_OBJERR;
    if (is_fault && put_zeros(about->si_addr)) return;
    if (!has_handler(&hosts_action)) {
        sigaction(number, &hosts_action, NULL);
        raise(number);
    } else if (hosts_action.sa_flags & SA_SIGINFO) {
        hosts_action.sa_sigaction(number, about, context);
    } else {
        hosts_action.sa_handler(number);
    }
}

/* Keeps the handler installed only while files are mapped. A handler that the host installs later
 * is left in place: it may pass signals on to this one, which must not pass them back. */
static void update_handler(void) {
    struct sigaction now;
    sigaction(SIGBUS, NULL, &now);
    if (now.sa_sigaction == catch_bus_error) {
        installed = file_count != 0;
        if (!installed) sigaction(SIGBUS, &hosts_action, NULL);
    } else if (file_count && !(installed && has_handler(&now))) {
        const struct sigaction own = {.sa_sigaction = catch_bus_error,
                                      .sa_mask = now.sa_mask,
                                      .sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART};
        hosts_action = now;
        installed = sigaction(SIGBUS, &own, NULL) == 0;
    }
}

static uint64_t nanoseconds(struct timespec time) {
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

static vkmoe_stamp stamp_of(const struct stat *status) {
    return (vkmoe_stamp){.present = true,
                         .volume = status->st_dev,
                         .number = status->st_ino,
                         .size = (uint64_t)status->st_size,
                         .written = nanoseconds(status->st_mtim),
                         .touched = nanoseconds(status->st_ctim),
                         .links = status->st_nlink,
                         .mode = status->st_mode};
}

static vkmoe_stamp stamp_descriptor(int descriptor) {
    struct stat status;
    return descriptor < 0 || fstat(descriptor, &status) ? (vkmoe_stamp){0} : stamp_of(&status);
}

vkmoe_stamp vkmoe_stamp_take(const char *path) {
    struct stat status;
    return stat(path, &status) ? (vkmoe_stamp){0} : stamp_of(&status);
}

static const void *map(int descriptor, size_t size) {
    const void *data = mmap(NULL, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    return data == MAP_FAILED ? NULL : data;
}

static void unmap(vkmoe_bytes bytes) { munmap((void *)bytes.data, bytes.size); }

/* A model may have more shards than the process has descriptors. */
static bool can_spare(int descriptor) { return descriptor < sysconf(_SC_OPEN_MAX) / 2; }

#endif

static vkmoe_status fail_changed(const char *name, const char *how, vkmoe_error *error) {
    return VKMOE_FAIL(error, VKMOE_ERROR_FILE,
                      "%s: the file %s while it was open; let any download or copy finish, and "
                      "open it again",
                      name, how);
}

bool vkmoe_stamp_is_same_file(vkmoe_stamp a, vkmoe_stamp b) {
    return a.present && a.volume == b.volume && a.number == b.number;
}

static vkmoe_status compare(const char *name, vkmoe_stamp then, vkmoe_stamp now,
                            vkmoe_error *error) {
    if (!vkmoe_stamp_is_same_file(now, then)) return fail_changed(name, "was replaced", error);
    if (now.size < then.size) return fail_changed(name, "was cut short", error);
    /* A copying tool can restore mtime but not ctime. A new link or mode also moves ctime. */
    const bool is_unexplained =
        now.touched != then.touched && now.links == then.links && now.mode == then.mode;
    if (now.size != then.size || now.written != then.written || is_unexplained)
        return fail_changed(name, "was changed", error);
    return VKMOE_OK;
}

vkmoe_status vkmoe_stamp_check(const char *path, vkmoe_stamp then, vkmoe_error *error) {
    const vkmoe_stamp now = then.present ? vkmoe_stamp_take(path) : then;
    return now.present ? compare(path, then, now, error) : VKMOE_OK;
}

static vkmoe_status check_file(const mapped_file *file, vkmoe_error *error) {
    vkmoe_stamp now = file->path ? vkmoe_stamp_take(file->path) : (vkmoe_stamp){0};
    if (!vkmoe_stamp_is_same_file(now, file->stamp)) {
        now = stamp_descriptor(file->descriptor);
        if (!now.present) return fail_changed(file->name, "was moved or deleted", error);
        now.touched = file->stamp.touched;
    }
    VKMOE_TRY(compare(file->name, file->stamp, now, error));
    return file->lost ? fail_changed(file->name, "was cut short, or its disk failed,", error)
                      : VKMOE_OK;
}

vkmoe_status vkmoe_mapping_check_all(const void *const *addresses, size_t count,
                                     vkmoe_error *error) {
    const void *checked = NULL;
    for (size_t i = 0; i < count; i++) {
        lock();
        const mapped_file *found = find(addresses[i]);
        const mapped_file file = found ? *found : (mapped_file){0};
        unlock();
        if (!found || file.bytes.data == checked) continue;
        VKMOE_TRY(check_file(&file, error));
        checked = file.bytes.data;
    }
    return VKMOE_OK;
}

vkmoe_status vkmoe_mapping_check(const void *data, vkmoe_status status, vkmoe_error *error) {
    VKMOE_TRY(vkmoe_mapping_check_all(&data, 1, error));
    return status;
}

static bool add_to_list(const mapped_file *file) {
    lock();
    mapped_file *grown = realloc(files, (file_count + 1) * sizeof *files);
    if (grown) {
        files = grown;
        const size_t at = count_up_to(file->bytes.data);
        memmove(files + at + 1, files + at, (file_count++ - at) * sizeof *files);
        files[at] = *file;
        update_handler();
    }
    unlock();
    return grown;
}

static bool fill(mapped_file *file, const char *path) {
    file->descriptor = vkmoe_platform_open_to_map(path);
    file->stamp = stamp_descriptor(file->descriptor);
    if (!file->stamp.present) return false;
    file->bytes.size = (size_t)file->stamp.size;
    errno = EFBIG;
    if (file->bytes.size != file->stamp.size) return false;
    if (!file->bytes.size) return true;
    file->path = vkmoe_platform_resolve(path);
    if (!file->path && errno == ENOMEM) return false;
    file->name = vkmoe_text_print("%s", path);
    if (file->name) file->bytes.data = map(file->descriptor, file->bytes.size);
    if (!file->bytes.data) return false;
    if (!can_spare(file->descriptor)) {
        close(file->descriptor);
        file->descriptor = -1;
    }
    return add_to_list(file);
}

static void release(const mapped_file *file) {
    const int cause = errno;
    if (file->bytes.data) unmap(file->bytes);
    if (file->descriptor >= 0) close(file->descriptor);
    free(file->name);
    free(file->path);
    errno = cause;
}

bool vkmoe_platform_map(const char *path, vkmoe_bytes *mapping) {
    mapped_file file = {0};
    const bool filled = fill(&file, path);
    if (filled) *mapping = file.bytes;
    if (!filled || !file.bytes.size) release(&file);
    return filled;
}

void vkmoe_platform_unmap(vkmoe_bytes mapping) {
    if (!mapping.data) return;
    lock();
    const size_t at = count_up_to(mapping.data) - 1;
    const mapped_file file = files[at];
    memmove(files + at, files + at + 1, (--file_count - at) * sizeof *files);
    if (!file_count) {
        free(files);
        files = NULL;
    }
    update_handler();
    unlock();
    release(&file);
}
