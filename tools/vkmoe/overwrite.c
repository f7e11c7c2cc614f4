#include "overwrite.h"

#include <stdbool.h>
#include <string.h>
#include <sys/stat.h>

#include "output.h"

enum {
    LENGTH_BYTES = 8,  /* before the JSON of a safetensors file */
    START_BYTES = 4096 /* far more than the header of a result */
};

/* Size and time tell files apart where a system reports no inodes. */
static bool is_same_file(const struct stat *file, const char *path) {
    struct stat other;
    return !stat(path, &other) && file->st_dev == other.st_dev && file->st_ino == other.st_ino &&
           file->st_size == other.st_size && file->st_mtime == other.st_mtime;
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
static const char *model_file_kind(const char *path) {
    char start[START_BYTES + 1] = "";
    FILE *file = fopen(path, "rb");
    if (!file) return "a file that cannot be read";
    start[fread(start, 1, START_BYTES, file)] = '\0';
    fclose(file);
    if (!memcmp(start, "GGUF", 4)) return "a GGUF file";
    if (start[LENGTH_BYTES - 1] == '\0' && start[LENGTH_BYTES] == '{')
        return is_result_header(start + LENGTH_BYTES) ? NULL
                                                      : "a safetensors file that is not a result";
    return start[strspn(start, " \t\r\n\xef\xbb\xbf")] == '{' ? "a JSON file" : NULL;
}

int overwrite_check(const char *output, const char *input) {
    struct stat file;
    if (stat(output, &file)) return EXIT_OK;
    const char *kind = !S_ISREG(file.st_mode)                ? "not a regular file"
                       : input && is_same_file(&file, input) ? "the input"
                                                             : model_file_kind(output);
    return kind ? FAIL("--output will not replace %s, which is %s", output, kind) : EXIT_OK;
}
