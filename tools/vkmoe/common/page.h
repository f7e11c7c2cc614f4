/* An HTML page that grows in memory. */
#pragma once

#include <stdbool.h>

#include "output.h"

typedef struct page {
    struct printbuf *bytes;
    bool incomplete; /* something could not be added */
} page;

extern const char PAGE_STYLE[];

/* Fails if `path` exists and is not an HTML page, which keeps a slip from destroying results or a
 * model. page_save checks too, but only after the work. Returns an exit code. */
int page_check_path(const char *path);

/* Starts a page that can neither run nor load anything, up to its heading. `title` is markup. */
page page_open(const char *title);

/* Ends the page, writes it whole or not at all, and frees it. Returns an exit code. */
int page_save(page *out, const char *path);

/* Markup. Nothing that came from a file may pass through these two. */
void page_raw(page *out, const char *markup);
void page_add(page *out, const char *format, ...) VKMOE_PRINTF(2);

/* Any text, escaped for an element or a quoted attribute, between two pieces of markup. */
void page_text(page *out, const char *before, const char *text, const char *after);
