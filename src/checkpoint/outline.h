/* What a model's keys say about its layers, before any tensor is looked at. */
#pragma once

#include "checkpoint/families.h"

#include <vkmoe/checkpoint.h>

enum { VKMOE_MAX_FILE_LAYERS = 10000 };

/* vkmoe's own key, in config.json and under a GGUF's architecture, for a layer's group_best. */
#define VKMOE_GROUP_BEST_KEY "vkmoe_group_best"

/* What the keys say about the whole model. Its layers can be read whatever is wrong with this. */
typedef struct vkmoe_whole_outline {
    vkmoe_status status;
    vkmoe_error problem;             /* does not name the file */
    vkmoe_architecture architecture; /* not yet valid. A GGUF's tensors say the rest */
    vkmoe_block *blocks;             /* the architecture's, without their MLPs */
    vkmoe_expert_description dense;
} vkmoe_whole_outline;

/* A key that changes the maths. A family with none of `traits` does not read it, and refuses it
 * unless it has the `neutral` value. A flag counts as 0 or 1. */
typedef struct vkmoe_key_rule {
    const char *name;
    unsigned traits; /* vkmoe_whole_traits */
    double neutral;
} vkmoe_key_rule;

typedef struct vkmoe_outline {
    const vkmoe_family *family;
    vkmoe_checkpoint_info info;
    /* Not yet valid. A dense layer has no experts. A hash layer has hash_rows, which its table
     * overrules, as the tensors overrule the formats. */
    vkmoe_description *layers;
    bool may_select_by_bias; /* a GGUF layer has a selection bias if it has the tensor */
    vkmoe_checkpoint_params params;
    uint32_t draft_experts, draft_top_k; /* of the blocks that are no layers. 0: as in a layer */
    char *config_path;                   /* NULL for a GGUF */
    vkmoe_whole_outline whole;
} vkmoe_outline;

/* Makes `count` layers like `layer`. `key` is where the count came from. */
vkmoe_status vkmoe_outline_fill(vkmoe_outline *outline, const char *key, uint32_t count,
                                const vkmoe_description *layer, vkmoe_error *error);

/* A layer's rules, where a dense layer is one expert that every token takes. */
vkmoe_description vkmoe_outline_describe(const vkmoe_outline *outline, uint32_t layer);

/* Starts the architecture with what the family implies, or refuses its kind of attention. */
vkmoe_status vkmoe_outline_start_whole(vkmoe_outline *outline, vkmoe_error *error);

/* YaRN's factor for the size of queries and keys, which DeepSeek gives a weight other than 1. */
double vkmoe_yarn_magnitude(double factor, double weight);

/* Check the number in a key and narrow it. An infinite clamp is none. */
vkmoe_status vkmoe_scale_convert(const char *key, double value, float *scale, vkmoe_error *error);
vkmoe_status vkmoe_clamp_convert(const char *key, double value, float *clamp, vkmoe_error *error);

/* Gives the gate, up and down weights one format. */
void vkmoe_formats_set(vkmoe_expert_description *expert, vkmoe_format format);
