/* Splits a result file into its documents. */
#include <ctype.h>

#include "comparison.h"
#include "util/json.h"

enum { MAX_FILE_MIB = 32 };

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

static vkmoe_bytes after(vkmoe_bytes text, size_t bytes) {
    return (vkmoe_bytes){text.data + bytes, text.size - bytes};
}

/* Files that were joined have a mark before each document. */
static vkmoe_bytes skip_gap(vkmoe_bytes text) {
    for (;;) {
        if (vkmoe_bytes_start_with(text, BYTE_ORDER_MARK))
            text = after(text, sizeof BYTE_ORDER_MARK - 1);
        else if (text.size && isspace(text.data[0])) text = after(text, 1);
        else return text;
    }
}

static int refuse_json(const char *path, vkmoe_bytes file, vkmoe_bytes rest,
                       enum json_tokener_error cause) {
    if (cause == json_tokener_continue) return FAIL("%s: the JSON is cut short", path);
    unsigned number = 1;
    for (const uint8_t *at = file.data; at < rest.data; at++) number += *at == '\n';
    return FAIL("%s: line %u is not JSON: %s", path, number, json_tokener_error_desc(cause));
}

static int add_documents(comparison *all, const char *path, vkmoe_bytes file,
                         json_tokener *parser) {
    if (file.size > (size_t)MAX_FILE_MIB << 20)
        return FAIL("%s: at more than %d MiB, it is too large for a result file", path,
                    MAX_FILE_MIB);
    vkmoe_error error;
    TRY_LIBRARY(vkmoe_file_blame(path, vkmoe_json_check(file, &error), &error));
    vkmoe_bytes rest = skip_gap(file);
    if (!rest.size) return FAIL("%s: the file is empty", path);
    while (rest.size) {
        json_tokener_reset(parser);
        json_object *document =
            json_tokener_parse_ex(parser, (const char *)rest.data, (int)rest.size);
        rest = after(rest, json_tokener_get_parse_end(parser));
        const enum json_tokener_error cause = json_tokener_get_error(parser);
        if (cause != json_tokener_success) return refuse_json(path, file, rest, cause);
        const int code = comparison_add(all, document, path);
        json_object_put(document);
        TRY(code);
        rest = skip_gap(rest);
    }
    return EXIT_OK;
}

int comparison_add_file(comparison *all, const char *path) {
    vkmoe_error error;
    vkmoe_bytes file;
    TRY_LIBRARY(vkmoe_file_blame(path, vkmoe_file_map(path, &file, &error), &error));
    json_tokener *parser = json_tokener_new();
    const int code = parser ? add_documents(all, path, file, parser) : FAIL("out of host memory");
    if (parser) json_tokener_free(parser);
    vkmoe_platform_unmap(file);
    return code;
}
