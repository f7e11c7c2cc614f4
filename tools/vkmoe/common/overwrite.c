#include "overwrite.h"

#include <stdbool.h>
#include <string.h>

#include "output.h"
#include "system.h"
#include "util/platform.h"

enum {
    LENGTH_BYTES = 8,  /* before the JSON of a safetensors file */
    START_BYTES = 4096 /* far more than the header of a result */
};

static bool is_at(FILE *file, const char *path) {
    /* Opening a pipe could wait for ever. */
    if (vkmoe_platform_classify(path) != VKMOE_PATH_FILE) return false;
    FILE *other = vkmoe_platform_open(path, "rb");
    if (!other) return false;
    const bool same = system_is_same_file(file, other);
    fclose(other);
    return same;
}

static bool is_result_header(const char *text) {
    static const char *const KEYS[] = {"output", "expert_ids", "expert_weights", "__metadata__"};
    json_object *header = json_tokener_parse(text);
    if (!header) return false;
    for (size_t i = 0; i < COUNT(KEYS); i++) json_object_object_del(header, KEYS[i]);
    const bool nothing_else = json_object_object_length(header) == 0;
    json_object_put(header);
    return nothing_else;
}

/* Judging by content protects every model's files, under any name and through any link. */
static const char *model_file_kind(FILE *file) {
    char start[START_BYTES + 1] = "";
    start[fread(start, 1, START_BYTES, file)] = '\0';
    if (!memcmp(start, "GGUF", 4)) return "a GGUF file";
    if (start[LENGTH_BYTES - 1] == '\0' && start[LENGTH_BYTES] == '{')
        return is_result_header(start + LENGTH_BYTES) ? NULL
                                                      : "a safetensors file that is not a result";
    return start[strspn(start, " \t\r\n\xef\xbb\xbf")] == '{' ? "a JSON file" : NULL;
}

static const char *protected_kind(const char *output, const char *input) {
    const vkmoe_path_kind found = vkmoe_platform_classify(output);
    if (found == VKMOE_PATH_ABSENT) return NULL;
    if (found != VKMOE_PATH_FILE) return "not a regular file";
    FILE *file = vkmoe_platform_open(output, "rb");
    if (!file) return "a file that cannot be read";
    const char *kind = input && is_at(file, input) ? "the input" : model_file_kind(file);
    fclose(file);
    return kind;
}

int overwrite_check(const char *output, const char *input) {
    const char *kind = protected_kind(output, input);
    return kind ? FAIL("--output will not replace %s, which is %s", output, kind) : EXIT_OK;
}
