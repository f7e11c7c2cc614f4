#include "util/json.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* A tensor needs 3 containers in a header, and 1 value in an index. */
enum { MAX_CONTAINERS = 500000, MAX_VALUES = 2000000 };

/* The most that json-c spends on each, and the copies that it makes of a long string. */
enum { CONTAINER_BYTES = 900, VALUE_BYTES = 320, TEXT_COPIES = 3 };

/* json-c 0.16 crashes, or drops text, where an allocation fails in its parser. */
static vkmoe_status check_memory(size_t bytes, vkmoe_error *error) {
    void *volatile room = malloc(bytes);
    const bool fits = room;
    free(room);
    if (fits) return VKMOE_OK;
    return VKMOE_FAIL(error, VKMOE_ERROR_MEMORY,
                      "out of host memory: reading the JSON may take %zu MiB", (bytes >> 20) + 1);
}

vkmoe_status vkmoe_json_check(vkmoe_bytes text, vkmoe_error *error) {
    if (vkmoe_bytes_start_with(text, "\xff\xfe") || vkmoe_bytes_start_with(text, "\xfe\xff") ||
        (text.size > 1 && !text.data[0] != !text.data[1]))
        return VKMOE_FAIL(error, VKMOE_ERROR_FILE, "it is UTF-16; save it as UTF-8");
    if (text.size > VKMOE_MAX_JSON_BYTES)
        return VKMOE_FAIL(error, VKMOE_ERROR_FILE, "the JSON has %zu bytes; the limit is %u",
                          text.size, VKMOE_MAX_JSON_BYTES);
    size_t containers = 0, values = 0;
    for (size_t i = 0; i < text.size; i++) {
        containers += text.data[i] == '{' || text.data[i] == '[';
        values += text.data[i] == ',';
    }
    if (containers > MAX_CONTAINERS || values > MAX_VALUES)
        return VKMOE_FAIL(error, VKMOE_ERROR_FILE,
                          "the JSON has %zu objects and lists, and %zu values; the limits are %d "
                          "and %d",
                          containers, values, MAX_CONTAINERS, MAX_VALUES);
    return check_memory((containers + 1) * CONTAINER_BYTES + (containers + values) * VALUE_BYTES +
                            text.size * TEXT_COPIES,
                        error);
}

static vkmoe_status fail_syntax(vkmoe_bytes text, size_t at, const char *cause,
                                vkmoe_error *error) {
    size_t line = 1;
    for (size_t i = 0; i < at && i < text.size; i++) line += text.data[i] == '\n';
    return VKMOE_FAIL(error, VKMOE_ERROR_FILE, "expected a JSON object in UTF-8; at line %zu: %s",
                      line, cause);
}

vkmoe_status vkmoe_json_parse(vkmoe_bytes text, json_object **object, vkmoe_error *error) {
    VKMOE_TRY(vkmoe_json_check(text, error));
    if (vkmoe_bytes_start_with(text, "\xef\xbb\xbf"))
        text = (vkmoe_bytes){text.data + 3, text.size - 3};
    json_tokener *tokener = json_tokener_new();
    if (!tokener) return VKMOE_FAIL_MEMORY(error);
    errno = 0;
    json_object *root = json_tokener_parse_ex(tokener, (const char *)text.data, (int)text.size);
    /* json-c 0.16 has no error code for this: it stops early, and reports success. */
    const bool out_of_memory = errno == ENOMEM;
    const enum json_tokener_error cause = json_tokener_get_error(tokener);
    const size_t end = json_tokener_get_parse_end(tokener);
    json_tokener_free(tokener);

    if (cause == json_tokener_continue)
        return fail_syntax(text, end, "it ends early, as a truncated file does", error);
    if (cause != json_tokener_success)
        return fail_syntax(text, end, json_tokener_error_desc(cause), error);
    if (end < text.size || !json_object_is_type(root, json_type_object)) {
        json_object_put(root);
        if (out_of_memory) return VKMOE_FAIL_MEMORY(error);
        return fail_syntax(text, end, end < text.size ? "more follows" : "another value", error);
    }
    *object = root;
    return VKMOE_OK;
}

vkmoe_status vkmoe_json_load(const char *path, json_object **object, vkmoe_error *error) {
    vkmoe_bytes text;
    VKMOE_TRY(vkmoe_file_map(path, &text, error));
    const vkmoe_status status = vkmoe_json_parse(text, object, error);
    vkmoe_platform_unmap(text);
    return status;
}

json_object *vkmoe_json_member(const json_object *object, const char *key) {
    return json_object_object_get(object, key);
}

json_object *vkmoe_json_set(json_object *object, const char *key, json_object *value) {
    if (object && value && json_object_object_add(object, key, value) == 0) return value;
    json_object_put(value);
    return NULL;
}

size_t vkmoe_json_length(const json_object *list) {
    return json_object_is_type(list, json_type_array) ? json_object_array_length(list) : 0;
}

static bool is_number(const json_object *value) {
    return json_object_is_type(value, json_type_int) ||
           json_object_is_type(value, json_type_double);
}

bool vkmoe_json_to_count(const json_object *value, uint64_t *count) {
    if (!is_number(value)) return false;
    const double real = json_object_get_double(value);
    if (!(real >= 0 && real < 0x1p53) || real != floor(real)) return false;
    *count = (uint64_t)real;
    return true;
}

const char *vkmoe_json_print(json_object *value, int flags) {
    errno = 0;
    const char *text =
        json_object_to_json_string_ext(value, flags | JSON_C_TO_STRING_NOSLASHESCAPE);
    /* json-c 0.16 leaves out what does not fit, and goes on. */
    return errno == ENOMEM ? NULL : text;
}

const char *vkmoe_json_show(json_object *value) {
    const char *text = vkmoe_json_print(value, 0);
    return text ? text : "?";
}

/* Whether there is a value to take. One that is not `valid` is refused. */
static bool is_usable(vkmoe_json_keys *keys, const char *key, bool valid, const char *expected) {
    json_object *value = vkmoe_json_member(keys->object, key);
    if (value && !valid)
        VKMOE_KEEP_FAIL(keys, VKMOE_ERROR_FILE, "%s is %.60s, but must be %s", key,
                        vkmoe_json_show(value), expected);
    return valid;
}

uint32_t vkmoe_json_read_count(vkmoe_json_keys *keys, const char *key, uint32_t otherwise) {
    uint64_t count = 0;
    const bool valid =
        vkmoe_json_to_count(vkmoe_json_member(keys->object, key), &count) && count <= UINT32_MAX;
    return is_usable(keys, key, valid, "a whole number from 0 to 4294967295") ? (uint32_t)count
                                                                              : otherwise;
}

double vkmoe_json_read_real(vkmoe_json_keys *keys, const char *key, double otherwise) {
    const json_object *value = vkmoe_json_member(keys->object, key);
    return is_usable(keys, key, is_number(value), "a number") ? json_object_get_double(value)
                                                              : otherwise;
}

bool vkmoe_json_read_flag(vkmoe_json_keys *keys, const char *key, bool otherwise) {
    const json_object *value = vkmoe_json_member(keys->object, key);
    uint64_t number = 0;
    const bool valid = json_object_is_type(value, json_type_boolean) ||
                       (vkmoe_json_to_count(value, &number) && number <= 1);
    return is_usable(keys, key, valid, "true or false") ? json_object_get_boolean(value)
                                                        : otherwise;
}

const char *vkmoe_json_read_text(vkmoe_json_keys *keys, const char *key) {
    json_object *value = vkmoe_json_member(keys->object, key);
    const bool valid = json_object_is_type(value, json_type_string);
    return is_usable(keys, key, valid, "a string") ? json_object_get_string(value) : NULL;
}

unsigned vkmoe_json_choose(vkmoe_json_keys *keys, json_object *value, const char *key,
                           const char *const *choices) {
    const bool is_text = json_object_is_type(value, json_type_string);
    char known[256] = "";
    for (unsigned i = 0; choices[i]; i++) {
        if (is_text && strcmp(json_object_get_string(value), choices[i]) == 0) return i;
        vkmoe_list_append(known, sizeof known, choices[i]);
    }
    VKMOE_KEEP_FAIL(keys, VKMOE_ERROR_UNSUPPORTED, "%s is %.60s; vkmoe supports %s", key,
                    vkmoe_json_show(value), known);
    return 0;
}

unsigned vkmoe_json_read_choice(vkmoe_json_keys *keys, const char *key, const char *const *choices,
                                unsigned otherwise) {
    json_object *value = vkmoe_json_member(keys->object, key);
    return value ? vkmoe_json_choose(keys, value, key, choices) : otherwise;
}
