/* One self-contained HTML page from bench's documents. */
#pragma once

#include "comparison.h"

/* Each returns an exit code. */
int comparison_write_html(const comparison *all, const char *path);
int report_write_html(const char *path, json_object *const *documents, size_t count);
