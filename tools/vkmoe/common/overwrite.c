#include "overwrite.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "output.h"
#include "util/file.h"

enum { LENGTH_BYTES = 8 }; /* before the JSON of a safetensors file */

/* The tensors of a result, which always has the first. */
static const char *const LAYER_TENSORS[] = {"output", "expert_ids", "expert_weights", NULL};
static const char *const MODEL_TENSORS[] = {"logits", "token_ids", NULL};

static bool is_result(const vkmoe_file_start *file, const char *const *tensors) {
    /* The parser must stop at the header's end, since it would take data for a comment. */
    const int length = (unsigned char)file->text[0] | (unsigned char)file->text[1] << 8;
    char text[sizeof file->text];
    snprintf(text, sizeof text, "%.*s", length, file->text + LENGTH_BYTES);
    json_object *header = json_tokener_parse(text);
    if (!header) return false;
    const bool has_first = json_object_object_get(header, tensors[0]);
    json_object_object_del(header, "__metadata__");
    for (; *tensors; tensors++) json_object_object_del(header, *tensors);
    const bool nothing_else = json_object_object_length(header) == 0;
    json_object_put(header);
    return has_first && nothing_else;
}

/* Judging by content protects every model's files, under any name and through any link. */
static const char *judge_result(const vkmoe_file_start *file, const void *tensors) {
    const char *start = file->text;
    if (!memcmp(start, "GGUF", 4)) return "a GGUF file";
    if (start[LENGTH_BYTES - 1] == '\0' && start[LENGTH_BYTES] == '{')
        return is_result(file, tensors) ? NULL : "a safetensors file that is not a result";
    return start[strspn(start, " \t\r\n\xef\xbb\xbf")] == '{' ? "a JSON file" : NULL;
}

static bool create_and_remove(const char *name, void *unused) {
    (void)unused;
    FILE *file = vkmoe_platform_create(name);
    if (!file) return false;
    fclose(file);
    vkmoe_platform_remove(name);
    return true;
}

/* Makes the temporary file that writing will start with, and removes it again. */
static vkmoe_status try_creating(const char *output, vkmoe_error *error) {
    char *target = vkmoe_platform_resolve(output), *name;
    const vkmoe_status status =
        vkmoe_temporary_create(target ? target : output, create_and_remove, NULL, &name, error);
    free(target);
    free(name);
    return vkmoe_file_blame(output, status, error);
}

static int check(const char *output, vkmoe_file_guard guard) {
    vkmoe_error error;
    if (!output) return EXIT_OK;
    TRY_LIBRARY(vkmoe_file_may_replace(output, &guard, &error));
    TRY_LIBRARY(try_creating(output, &error));
    return EXIT_OK;
}

int overwrite_check(const char *output, const char *input, const char *bias) {
    return check(output,
                 (vkmoe_file_guard){"--output", {input, bias}, judge_result, LAYER_TENSORS});
}

int overwrite_check_logits(const char *output, const char *input) {
    return check(output, (vkmoe_file_guard){"--logits", {input}, judge_result, MODEL_TENSORS});
}
