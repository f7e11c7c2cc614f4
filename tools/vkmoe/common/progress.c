#include "progress.h"

#include <unistd.h>

#include "output.h"
#include "util/monotonic.h"

#define QUIET_SECONDS 1.0
#define LOG_SECONDS 5.0

enum { MAX_COLUMNS = 79 }; /* a line that wraps cannot be rewritten */

/* There is one standard error. */
static double due_seconds;
static int shown_columns;

double seconds_now(void) { return vkmoe_monotonic_seconds(); }

void progress_clear(void) {
    if (shown_columns) fprintf(stderr, "\r%*s\r", shown_columns, "");
    shown_columns = 0;
}

void progress_show(const char *activity) {
    const double now = seconds_now();
    if (due_seconds == 0) due_seconds = now + QUIET_SECONDS;
    if (now < due_seconds) return;
    if (isatty(STDERR_FILENO)) {
        progress_clear();
        shown_columns = fprintf(stderr, "%.*s", MAX_COLUMNS, activity);
    } else {
        fprintf(stderr, "%s\n", activity);
        due_seconds = now + LOG_SECONDS;
    }
}

void progress_show_bytes(void *activity, uint64_t done_bytes, uint64_t total_bytes) {
    const line text = line_of("%s: %s of %s", (const char *)activity, bytes_line(done_bytes).text,
                              bytes_line(total_bytes).text);
    progress_show(text.text);
}
