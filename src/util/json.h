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

/* Each of these leaves its result as it is where the key is absent. */
vkmoe_status vkmoe_json_read_count(const json_object *object, const char *key, uint32_t *count,
                                   vkmoe_error *error);
vkmoe_status vkmoe_json_read_real(const json_object *object, const char *key, double *real,
                                  vkmoe_error *error);
vkmoe_status vkmoe_json_read_flag(const json_object *object, const char *key, bool *flag,
                                  vkmoe_error *error);
vkmoe_status vkmoe_json_read_text(const json_object *object, const char *key, const char **text,
                                  vkmoe_error *error);

/* Finds a string among `choices`, which end with NULL. `key` is for the message. */
vkmoe_status vkmoe_json_choose(json_object *value, const char *key, const char *const *choices,
                               unsigned *choice, vkmoe_error *error);

/* The same for a member, which may be absent. */
vkmoe_status vkmoe_json_read_choice(const json_object *object, const char *key,
                                    const char *const *choices, unsigned *choice,
                                    vkmoe_error *error);
