#include "overwrite.h"

#include <stdbool.h>
#include <string.h>

#include "output.h"
#include "util/file.h"

enum { LENGTH_BYTES = 8 }; /* before the JSON of a safetensors file */

static bool is_result(const vkmoe_file_start *file) {
    static const char *const KEYS[] = {"output", "expert_ids", "expert_weights", "__metadata__"};
    /* The parser must stop at the header's end, since it would take data for a comment. */
    const int length = (unsigned char)file->text[0] | (unsigned char)file->text[1] << 8;
    char text[sizeof file->text];
    snprintf(text, sizeof text, "%.*s", length, file->text + LENGTH_BYTES);
    json_object *header = json_tokener_parse(text);
    if (!header) return false;
    for (size_t i = 0; i < VKMOE_COUNT(KEYS); i++) json_object_object_del(header, KEYS[i]);
    const bool nothing_else = json_object_object_length(header) == 0;
    json_object_put(header);
    return nothing_else;
}

/* Judging by content protects every model's files, under any name and through any link. */
static const char *judge_result(const vkmoe_file_start *file, const void *unused) {
    (void)unused;
    const char *start = file->text;
    if (!memcmp(start, "GGUF", 4)) return "a GGUF file";
    if (start[LENGTH_BYTES - 1] == '\0' && start[LENGTH_BYTES] == '{')
        return is_result(file) ? NULL : "a safetensors file that is not a result";
    return start[strspn(start, " \t\r\n\xef\xbb\xbf")] == '{' ? "a JSON file" : NULL;
}

int overwrite_check(const char *output, const char *input, const char *bias) {
    vkmoe_error error;
    const vkmoe_file_guard guard = {"--output", {input, bias}, judge_result, NULL};
    if (output) TRY_LIBRARY(vkmoe_file_may_replace(output, &guard, &error));
    return EXIT_OK;
}
