#include "util/replacing.h"

#include "util/text.h"

#ifdef _WIN32

char *vkmoe_replacing_follow(const char *path) { return vkmoe_text_print("%s", path); }

FILE *vkmoe_replacing_create(const char *path, const char *old) {
    (void)old;
    return vkmoe_platform_create(path);
}

void vkmoe_replacing_hold_signals(void (*work)(void *user), void *user) { work(user); }

bool vkmoe_replacing_is_interrupted(void) { return false; }

#else

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MAX_LINKS = 40, MAX_LINK_BYTES = 4096 };

static const int STOP_SIGNALS[] = {SIGINT, SIGTERM, SIGHUP, SIGXFSZ};

char *vkmoe_replacing_follow(const char *path) {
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

/* Another group does not get the old one's rights. A file system that has no permissions refuses
 * all of this, and loses nothing by it. */
static void inherit(int file, const struct stat *old) {
    const bool same_group =
        !fchown(file, old->st_uid, old->st_gid) || !fchown(file, (uid_t)-1, old->st_gid);
    fchmod(file, old->st_mode & (same_group ? 0777 : 0707));
}

FILE *vkmoe_replacing_create(const char *path, const char *old) {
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

void vkmoe_replacing_hold_signals(void (*work)(void *user), void *user) {
    sigset_t held, before;
    sigemptyset(&held);
    for (size_t i = 0; i < VKMOE_COUNT(STOP_SIGNALS); i++) sigaddset(&held, STOP_SIGNALS[i]);
    pthread_sigmask(SIG_BLOCK, &held, &before);
    work(user);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

bool vkmoe_replacing_is_interrupted(void) {
    sigset_t waiting;
    sigpending(&waiting);
    for (size_t i = 0; i < VKMOE_COUNT(STOP_SIGNALS); i++)
        if (sigismember(&waiting, STOP_SIGNALS[i])) return true;
    return false;
}

#endif
