#include "stopping.h"

#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "output.h"

static volatile sig_atomic_t deferred, caught_signal;

/* Whoever takes it out owns it: on Windows, a handler runs on a thread of its own. */
static char *_Atomic kept_text;

static void print_kept(void) {
    const char *text = atomic_exchange(&kept_text, NULL);
    for (ssize_t written = 1; text && *text && written > 0; text += written > 0 ? written : 0)
        written = write(STDOUT_FILENO, text, (unsigned)strlen(text));
}

/* A shell stops its script only if the program dies of the signal. */
static void die_of(int number) {
    print_kept();
    signal(number, SIG_DFL);
    raise(number);
}

static void stop(int number) {
    if (deferred) caught_signal = number;
    else die_of(number);
}

#ifdef _WIN32

void stopping_prepare(void) {}

void stopping_defer(void) {
    deferred = true;
    signal(SIGINT, stop);
    signal(SIGTERM, stop);
}

#else

#include <pthread.h>

static pthread_t writer;

/* The library holds these signals back while it writes a file, so the system gives them to a
 * driver's thread if there is one. Passed on, they wait until the library has cleaned up. */
static void pass_on(int number) {
    if (pthread_equal(pthread_self(), writer)) stop(number);
    else pthread_kill(writer, number);
}

void stopping_prepare(void) {
    writer = pthread_self();
    static const int STOP_SIGNALS[] = {SIGINT, SIGTERM, SIGHUP};
    const struct sigaction stopping = {.sa_handler = pass_on, .sa_flags = SA_RESTART};
    for (size_t i = 0; i < VKMOE_COUNT(STOP_SIGNALS); i++) {
        struct sigaction before;
        sigaction(STOP_SIGNALS[i], NULL, &before);
        /* One that is ignored, as under nohup, stays so. */
        if (before.sa_handler != SIG_IGN) sigaction(STOP_SIGNALS[i], &stopping, NULL);
    }
    signal(SIGXFSZ, SIG_IGN); /* so that a limit on file sizes fails a write */
}

void stopping_defer(void) { deferred = true; }

#endif

bool stopping_is_due(void) { return caught_signal; }

void stopping_resume(void) {
    fflush(stdout);
    deferred = false;
    if (caught_signal) die_of(caught_signal);
}

static size_t printed_bytes; /* of the document that is kept */

/* Up to the last line of the last object in the last list: what a further object leaves alone. */
static size_t settled_bytes(const char *json) {
    const char *end = strrchr(json, ']');
    while (*end != '}') end--;
    while (end[-1] != '\n') end--;
    return (size_t)(end - json);
}

void stopping_keep_json(json_object *document, bool early) {
    put_flag(document, "interrupted", true);
    const char *json = json_text(document);
    if (!json) return;
    const size_t settled = early ? settled_bytes(json) : 0, bytes = strlen(json + settled) + 2;
    char *rest = malloc(bytes);
    if (!rest) return;
    snprintf(rest, bytes, "%s\n", json + settled);
    stopping_defer(); /* which on Windows installs the handlers */
    fwrite(json + printed_bytes, 1, settled - printed_bytes, stdout);
    printed_bytes = settled;
    free(atomic_exchange(&kept_text, rest));
    stopping_resume();
}

void stopping_print_json(json_object *document) {
    put_flag(document, "interrupted", false);
    progress_clear();
    stopping_defer();
    free(atomic_exchange(&kept_text, NULL));
    puts(json_text(document) + printed_bytes);
    printed_bytes = 0;
    stopping_resume();
}
