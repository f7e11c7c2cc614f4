#include "report.h"

#include "../output.h"

bool report_may_write(const char *path) { return path != NULL; }

bool report_write_html(const char *path, struct json_object *const *files,
                       const char *const *labels, size_t count) {
    (void)files, (void)labels, (void)count;
    complain("cannot write %s: this build has no charts", path);
    return false;
}
