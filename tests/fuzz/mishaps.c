/* Linked into the program: what the environment names happens at the worst moment.
 *   VKMOE_TEST_SIGNAL    is sent to the process when a file is written, but not yet renamed.
 *   VKMOE_TEST_SHORTEN   loses all but its first page once a layer's headers are read. */
#include "util/platform.h"

#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>
#include <vkmoe/model.h>

/* As a driver's thread may be, this one is open to every signal. */
static void *send_signal(void *number) {
    sigset_t none;
    sigemptyset(&none);
    pthread_sigmask(SIG_SETMASK, &none, NULL);
    raise((int)strtol(number, NULL, 10));
    return NULL;
}

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's names */
bool __real_vkmoe_platform_sync(FILE *file);
bool __wrap_vkmoe_platform_sync(FILE *file) {
    char *number = getenv("VKMOE_TEST_SIGNAL");
    pthread_t thread;
    if (number && !pthread_create(&thread, NULL, send_signal, number)) pthread_join(thread, NULL);
    return __real_vkmoe_platform_sync(file);
}

vkmoe_status __real_vkmoe_weights_validate(const vkmoe_weights *weights, vkmoe_error *error);
vkmoe_status __wrap_vkmoe_weights_validate(const vkmoe_weights *weights, vkmoe_error *error) {
    const char *path = getenv("VKMOE_TEST_SHORTEN");
    if (path && truncate(path, sysconf(_SC_PAGESIZE))) abort();
    return __real_vkmoe_weights_validate(weights, error);
}
/* NOLINTEND(bugprone-reserved-identifier) */
