#include "page.h"

#include <stdarg.h>
#include <string.h>
#include <strings.h>

#include "util/file.h"

#define PAGE_DOCTYPE "<!DOCTYPE html"

static const char *judge_page(const vkmoe_file_start *file, const void *unused) {
    (void)unused;
    const bool is_page = !strncasecmp(file->text, PAGE_DOCTYPE, strlen(PAGE_DOCTYPE));
    return is_page || !file->size ? NULL : "not an HTML page";
}

int page_check_path(const char *path) {
    vkmoe_error error;
    const vkmoe_file_guard guard = {.writer = "--html", .judge = judge_page};
    TRY_LIBRARY(vkmoe_file_may_replace(path, &guard, &error));
    return EXIT_OK;
}

static void append(page *out, const char *bytes, size_t count) {
    if (!out->bytes || printbuf_memappend(out->bytes, bytes, (int)count) < 0)
        out->incomplete = true;
}

void page_raw(page *out, const char *markup) { append(out, markup, strlen(markup)); }

void page_add(page *out, const char *format, ...) {
    char markup[1024];
    va_list arguments;
    va_start(arguments, format);
    const int length = vsnprintf(markup, sizeof markup, format, arguments);
    va_end(arguments);
    if (length < 0 || (size_t)length >= sizeof markup) out->incomplete = true;
    else page_raw(out, markup);
}

void page_text(page *out, const char *before, const char *text, const char *after) {
    const line printable = line_of("%s", text);
    page_raw(out, before);
    for (const char *at = printable.text; *at; at++) {
        if (strchr("<>&\"'", *at)) page_add(out, "&#%d;", *at);
        else append(out, at, 1);
    }
    page_raw(out, after);
}

page page_open(const char *title) {
    page out = {printbuf_new(), false};
    /* The policy is a second guard, behind escaping. */
    page_add(&out,
             PAGE_DOCTYPE ">\n<html lang='en'><head><meta charset='utf-8'>\n"
                          "<meta http-equiv='Content-Security-Policy' content=\"default-src "
                          "'none'; style-src 'unsafe-inline'\">\n"
                          "<meta name='viewport' content='width=device-width,initial-scale=1'>\n"
                          "<title>%s</title><style>\n",
             title);
    page_raw(&out, PAGE_STYLE);
    page_add(&out, "</style></head><body><h1>%s</h1>\n", title);
    return out;
}

static int write_page(const page *made, const char *path) {
    TRY(page_check_path(path));
    if (made->incomplete) return FAIL("out of host memory");
    vkmoe_error error;
    const vkmoe_bytes bytes = {(const uint8_t *)made->bytes->buf, (size_t)made->bytes->bpos};
    TRY_LIBRARY(vkmoe_file_blame(path, vkmoe_file_write(path, &bytes, 1, &error), &error));
    return EXIT_OK;
}

int page_save(page *out, const char *path) {
    page_raw(out, "</body></html>\n");
    const int code = write_page(out, path);
    printbuf_free(out->bytes);
    return code;
}
