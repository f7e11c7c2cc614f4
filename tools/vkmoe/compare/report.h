/* One self-contained HTML page from bench's documents. */
#ifndef VKMOE_PROGRAM_COMPARE_REPORT_H
#define VKMOE_PROGRAM_COMPARE_REPORT_H

#include <json.h>
#include <stdbool.h>
#include <stddef.h>

/* Fails if `path` exists and is not an HTML page, which keeps a slip from destroying results or a
 * model. Worth calling before a long measurement. Prints its own error. */
bool report_may_write(const char *path);

/* Writes the page whole or not at all, and prints its own error. `labels` say where each document
 * came from, and may be NULL. */
bool report_write_html(const char *path, struct json_object *const *files,
                       const char *const *labels, size_t count);

#endif
