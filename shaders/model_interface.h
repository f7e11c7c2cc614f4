/* What the host hands to the shaders of a whole model, besides what interface.h has. */
#ifndef VKMOE_SHADERS_MODEL_INTERFACE_H
#define VKMOE_SHADERS_MODEL_INTERFACE_H

#include "interface.h"

/* vkmoe_head_norm. */
#define VKMOE_NORM_EACH 1U
#define VKMOE_NORM_ALL 2U

/* A step's inputs are a quad for each token, then one for each tile of a prompt's attention, then
 * the draws, and then their sets of seen ids. */
VKMOE_STRUCT(vkmoe_step_token) { VKMOE_UINT id, position, sequence, padding; };

/* Consecutive rows of one sequence, where each token has a row for each head of a group. */
VKMOE_STRUCT(vkmoe_step_tile) { VKMOE_UINT token, first_head, rows, padding; };

/* An output, and its vkmoe_sampling. */
#define VKMOE_DRAW_WORDS 12U
VKMOE_STRUCT(vkmoe_draw) {
    VKMOE_UINT token;
    VKMOE_UINT target;  /* the id whose probability is wanted. VKMOE_NONE: the one that is drawn */
    VKMOE_UINT seen_at; /* words from the first draw to a bit for each id, unless `penalty` is 1 */
    VKMOE_UINT top_k;
    float penalty, top_p, min_p;
    float rate; /* halvings of an id's weight for each unit of its logit. 0: the best wins */
    VKMOE_UINT keys[2], padding[2];
};

VKMOE_STRUCT(vkmoe_embed_push) {
    VKMOE_ADDRESS tokens, weights, result;
    VKMOE_UINT first_id;
};

VKMOE_STRUCT(vkmoe_norm_push) {
    vkmoe_norm norm;
    VKMOE_ADDRESS source, result;
    VKMOE_ADDRESS draws; /* 0: the source's rows are the result's */
};

VKMOE_STRUCT(vkmoe_project_push) {
    vkmoe_norm norm;
    VKMOE_ADDRESS weights, source, result;
};

VKMOE_STRUCT(vkmoe_sample_push) { VKMOE_ADDRESS logits, draws, predictions; };

/* What attention reads and writes, in words from the start of the scratch. All is f32 but
 * `prepared`, and lies as [token][head][column]. */
VKMOE_STRUCT(vkmoe_attention_places) {
    VKMOE_UINT queries, keys, values;
    VKMOE_UINT absorbed; /* latent queries, times their heads' key expansions */
    VKMOE_UINT prepared; /* queries as f16, in [KV head][token][head of its group] */
    VKMOE_UINT attended;
    VKMOE_UINT splits, split_sums; /* a row for each split of a head, and the log of its weight */
};

/* The cache lies as [sequence][KV head][position], with a key and then a value in f16. */
VKMOE_STRUCT(vkmoe_attend_push) {
    VKMOE_ADDRESS tokens, tiles, scratch, cache;
    VKMOE_ADDRESS rotations; /* [position][pair] of a cosine and a sine */
    VKMOE_ADDRESS block;     /* the layer's weights, with the three places below */
    vkmoe_attention_places at;
    VKMOE_UINT query_norm, key_norm, sinks; /* the last may be VKMOE_NONE */
    VKMOE_UINT token_count, context, window, splits;
    float epsilon;
};

/* The merge takes this many values of a row in a workgroup. */
#define VKMOE_MERGED_COLUMNS 64U

#endif
