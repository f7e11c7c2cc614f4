/* Reading a Hugging Face config.json. The caller names the file in the messages. */
#pragma once

#include "checkpoint/outline.h"
#include "util/json.h"

/* V4.1's blocks for multi-token prediction have their own counts. */
#define VKMOE_DRAFT_EXPERTS_KEY "dspark_n_routed_experts"
#define VKMOE_DRAFT_TOP_K_KEY "dspark_num_experts_per_tok"

/* transformers respells this key when it saves a model, so any spelling serves any family. */
extern const char *const vkmoe_expert_count_keys[3];

/* The key for the width of a routed expert, in a family with these traits. */
const char *vkmoe_config_width_key(unsigned traits);

/* The spelling that counts the experts in `config`, or with none there, the family's own. */
const char *vkmoe_config_experts_key(const json_object *config, const vkmoe_family *family);

/* A count from 1 to `limit` that must be there. */
uint32_t vkmoe_config_require(vkmoe_json_keys *keys, const char *key, uint32_t limit);

/* Changes `config`: the keys of a nested text_config move to the top, and defaults are added. */
vkmoe_status vkmoe_config_read(json_object *config, vkmoe_outline *outline, vkmoe_error *error);
