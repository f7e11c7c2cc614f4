/* Writing a file under a temporary name, and renaming it once it is whole. */
#include "util/file.h"

#include <errno.h>
#include <stdlib.h>

#ifdef _WIN32

/* On Windows an output replaces a link, gets new permissions, and holds back no signals. */
typedef int signal_mask;
#define follow_links(path) vkmoe_text_print("%s", path)
#define create_like(path, old) vkmoe_platform_create(path)
#define hold_signals() 0
#define restore_signals(before) (void)(before)
#define is_signal_waiting() false

#else

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MAX_LINKS = 40, MAX_LINK_BYTES = 4096 };

static const int STOP_SIGNALS[] = {SIGINT, SIGTERM, SIGHUP, SIGXFSZ};

/* Where a path's symbolic links end, whether a file is there or not. To be freed. */
static char *follow_links(const char *path) {
    char *current = vkmoe_text_print("%s", path);
    for (int links = 0; current && links < MAX_LINKS; links++) {
        char target[MAX_LINK_BYTES];
        const int length = (int)readlink(current, target, sizeof target);
        if (length <= 0) return current;
        const char *slash = target[0] == '/' ? NULL : strrchr(current, '/');
        char *next = vkmoe_text_print("%.*s%.*s", slash ? (int)(slash - current) + 1 : 0, current,
                                      length, target);
        free(current);
        current = next;
    }
    const int cause = current ? ELOOP : ENOMEM;
    free(current);
    errno = cause;
    return NULL;
}

/* If the group cannot be kept, the new group gets no rights. Failures are ignored, since a file
 * system without permissions refuses these calls. */
static void inherit(int file, const struct stat *old) {
    const bool same_group =
        !fchown(file, old->st_uid, old->st_gid) || !fchown(file, (uid_t)-1, old->st_gid);
    fchmod(file, old->st_mode & (same_group ? 0777 : 0707));
}

/* As vkmoe_platform_create, with the permissions of the file `old`, if there is one, and as far as
 * allowed, its owner and group. */
static FILE *create_like(const char *path, const char *old) {
    struct stat status;
    const bool inherits = stat(old, &status) == 0;
    const int file = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, inherits ? 0600 : 0666);
    if (file < 0) return NULL;
    if (inherits) inherit(file, &status);
    FILE *stream = fdopen(file, "wb");
    if (stream) return stream;
    close(file);
    unlink(path);
    errno = ENOMEM;
    return NULL;
}

typedef sigset_t signal_mask;

/* Makes the signals that ask a process to stop wait in this thread. Returns the mask before. */
static signal_mask hold_signals(void) {
    sigset_t held, before;
    sigemptyset(&held);
    for (size_t i = 0; i < VKMOE_COUNT(STOP_SIGNALS); i++) sigaddset(&held, STOP_SIGNALS[i]);
    pthread_sigmask(SIG_BLOCK, &held, &before);
    return before;
}

static void restore_signals(const signal_mask *before) {
    pthread_sigmask(SIG_SETMASK, before, NULL);
}

static bool is_signal_waiting(void) {
    sigset_t waiting;
    sigpending(&waiting);
    for (size_t i = 0; i < VKMOE_COUNT(STOP_SIGNALS); i++)
        if (sigismember(&waiting, STOP_SIGNALS[i])) return true;
    return false;
}

#endif

enum { STEP_BYTES = 16 << 20 }; /* between two looks for a signal */

typedef struct writer {
    const char *path;
    const vkmoe_bytes *pieces;
    size_t count;
    vkmoe_error *error;
    FILE *file;
    bool interruptible, interrupted; /* by a signal */
} writer;

static bool is_interrupted(writer *work) {
    work->interrupted |= work->interruptible && is_signal_waiting();
    return work->interrupted;
}

static bool write_piece(writer *work, vkmoe_bytes piece) {
    for (size_t done = 0; done < piece.size && !is_interrupted(work); done += STEP_BYTES) {
        const size_t left = piece.size - done;
        if (fwrite(piece.data + done, left < STEP_BYTES ? left : STEP_BYTES, 1, work->file) != 1)
            return false;
    }
    return true;
}

static vkmoe_status write_and_close(writer *work, bool sync) {
    FILE *file = work->file;
    bool written = true;
    for (size_t i = 0; written && i < work->count; i++)
        written = write_piece(work, work->pieces[i]);
    written =
        written && !fflush(file) && (!sync || is_interrupted(work) || vkmoe_platform_sync(file));
    const vkmoe_status status = written ? VKMOE_OK : vkmoe_file_fail("write", work->error);
    return fclose(file) && written ? vkmoe_file_fail("write", work->error) : status;
}

static bool create_temporary(const char *name, void *user) {
    writer *work = user;
    work->file = create_like(name, work->path);
    return work->file;
}

static vkmoe_status write_and_rename(writer *work) {
    char *temporary;
    VKMOE_TRY(vkmoe_temporary_create(work->path, create_temporary, work, &temporary, work->error));
    vkmoe_status status = write_and_close(work, true);
    if (status == VKMOE_OK && !is_interrupted(work) &&
        !vkmoe_platform_replace(temporary, work->path))
        status = vkmoe_file_fail("replace", work->error);
    if (status != VKMOE_OK || work->interrupted) vkmoe_platform_remove(temporary);
    free(temporary);
    return status;
}

static vkmoe_status write_with_signals_held(writer *work, bool interruptible) {
    work->interruptible = interruptible;
    work->interrupted = false;
    const signal_mask before = hold_signals();
    const vkmoe_status status = write_and_rename(work);
    restore_signals(&before);
    return status;
}

vkmoe_status vkmoe_file_write(const char *path, const vkmoe_bytes *pieces, size_t count,
                              vkmoe_error *error) {
    writer work = {.pieces = pieces, .count = count, .error = error};
    const vkmoe_path_kind kind = vkmoe_platform_classify(path);
    /* Renaming would put a file in the place of a device such as /dev/null. */
    if (kind != VKMOE_PATH_FILE && kind != VKMOE_PATH_ABSENT) {
        work.file = vkmoe_platform_open(path, "wb");
        return work.file ? write_and_close(&work, false) : vkmoe_file_fail("write", error);
    }
    char *target = follow_links(path);
    if (!target) return vkmoe_file_fail("write", error);
    work.path = target;
    vkmoe_status status = write_with_signals_held(&work, true);
    /* The process has outlived the signal, so it still wants its file. */
    if (work.interrupted) status = write_with_signals_held(&work, false);
    free(target);
    return status;
}
