/* JSON through json-c, with bounded memory and typed access. A null counts as an absent value. */
#pragma once

#include "util/file.h"

#include <json.h>

#define VKMOE_MAX_JSON_BYTES (100U << 20) /* just above the safetensors format's own limit */

/* Whether the text is within the limits, and there is memory to parse it. */
vkmoe_status vkmoe_json_check(vkmoe_bytes text, vkmoe_error *error);

/* Parses one object, to be released by json_object_put. */
vkmoe_status vkmoe_json_parse(vkmoe_bytes text, json_object **object, vkmoe_error *error);

/* The same for a file. The caller names it in the message. */
vkmoe_status vkmoe_json_load(const char *path, json_object **object, vkmoe_error *error);

/* NULL also where `object` is no object. */
json_object *vkmoe_json_member(const json_object *object, const char *key);

/* Adds a member, and takes over `value`. Returns it, or NULL if memory ran out, here or in making
 * `object` or `value`, which may therefore be NULL. */
json_object *vkmoe_json_set(json_object *object, const char *key, json_object *value);

/* The length of a list, and 0 for anything else. */
size_t vkmoe_json_length(const json_object *list);

/* Whether the value is a whole number that is not negative. 2.0 is one. */
bool vkmoe_json_to_count(const json_object *value, uint64_t *count);

/* The text, which the value owns, or NULL if memory ran out. `flags` are json-c's. */
const char *vkmoe_json_print(json_object *value, int flags);

/* The value as a message shows it. */
const char *vkmoe_json_show(json_object *value);

/* The members of an object, with the first failure in reading them. */
typedef struct vkmoe_json_keys {
    json_object *object;
    vkmoe_error *error;
    vkmoe_status status;
} vkmoe_json_keys;

/* Each gives `otherwise`, or NULL, where the key is absent or its value is refused. */
uint32_t vkmoe_json_read_count(vkmoe_json_keys *keys, const char *key, uint32_t otherwise);
double vkmoe_json_read_real(vkmoe_json_keys *keys, const char *key, double otherwise);
bool vkmoe_json_read_flag(vkmoe_json_keys *keys, const char *key, bool otherwise);
const char *vkmoe_json_read_text(vkmoe_json_keys *keys, const char *key);

/* The place of a string among `choices`, which end with NULL, or 0 if it is refused. `key` is for
 * the message. */
unsigned vkmoe_json_choose(vkmoe_json_keys *keys, json_object *value, const char *key,
                           const char *const *choices);

/* The same for a member, which may be absent. */
unsigned vkmoe_json_read_choice(vkmoe_json_keys *keys, const char *key, const char *const *choices,
                                unsigned otherwise);
