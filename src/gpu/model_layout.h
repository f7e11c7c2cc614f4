/* Where a whole model's weights, and what a step works on, lie in the host's ranges. */
#pragma once

#include "model/architecture.h"
#include "model_interface.h"

/* The most rows of attention's splits in a step, and the fewest rows in one of its tiles. */
enum { VKMOE_MOST_SPLIT_ROWS = 8192, VKMOE_LEAST_TILE_ROWS = 8 };

/* A matrix, or one for each head, as a product's kernels know it. Without padding, so that two can
 * be compared as bytes. Strides count values, from one head or token to the next. */
typedef struct vkmoe_product {
    vkmoe_format format;
    uint32_t heads, rows, columns, input_stride, output_stride;
    uint32_t biased, normed, adds;
    float scale;
} vkmoe_product;

/* Of no heads where the attention lacks it. */
vkmoe_product vkmoe_product_of(const vkmoe_architecture *m, uint32_t layer,
                               vkmoe_projection projection);

/* Of one head's matrix. Any bias follows it. */
uint32_t vkmoe_product_words(const vkmoe_product *product);

/* A layer's part, in words. What it lacks is at VKMOE_NONE. */
typedef struct vkmoe_block_layout {
    uint32_t attention_norm, mlp_norm, query_norm, key_norm, sinks;
    uint64_t projections[VKMOE_PROJECTION_COUNT], end;
} vkmoe_block_layout;

vkmoe_block_layout vkmoe_block_layout_of(const vkmoe_architecture *m, uint32_t layer);

/* The part after the layers' holds the last norm, and from this word on the rotations. */
static inline uint32_t vkmoe_rotations_at(const vkmoe_architecture *m) {
    return VKMOE_ROUND_UP(m->hidden, 32U);
}

/* The embedding and the head are cut into this many runs of rows, each within a matrix's limits. */
uint32_t vkmoe_count_runs(const vkmoe_architecture *m);

typedef struct vkmoe_run {
    uint32_t part, first_id;
    vkmoe_product product;
} vkmoe_run;

vkmoe_run vkmoe_run_of(const vkmoe_architecture *m, bool of_head, uint32_t index);

uint64_t vkmoe_part_bytes(const vkmoe_architecture *m, const vkmoe_model_sizes *sizes,
                          uint32_t part);

/* A step's scratch, in words. The products of one source each have an operand of their own. */
enum { VKMOE_MOST_PRODUCTS_AT_ONCE = 3 };

typedef struct vkmoe_step_scratch {
    uint32_t normed, query_latent, expanded;
    uint32_t operands[VKMOE_MOST_PRODUCTS_AT_ONCE];
    vkmoe_attention_places attention;
    uint64_t end;
} vkmoe_step_scratch;

vkmoe_step_scratch vkmoe_step_scratch_of(const vkmoe_architecture *m, uint32_t tokens);

/* A step's inputs, in bytes from their start, where the tokens lie. */
typedef struct vkmoe_input_layout {
    uint32_t tiles, draws, seen;
} vkmoe_input_layout;

vkmoe_input_layout vkmoe_input_layout_of(uint32_t tokens, uint32_t tiles, uint32_t outputs);

static inline uint32_t vkmoe_seen_words(const vkmoe_architecture *m) {
    return VKMOE_ROUND_UP(m->vocabulary, 128U) / 32;
}

static inline uint32_t vkmoe_group_heads(const vkmoe_attention *a) {
    return a->heads / a->kv_heads;
}

/* The most tiles that attention needs for a step. Each sequence may leave one part empty. */
static inline uint32_t vkmoe_most_attention_tiles(const vkmoe_attention *a, uint32_t tokens,
                                                  uint32_t sequences) {
    return tokens * vkmoe_group_heads(a) / VKMOE_LEAST_TILE_ROWS + sequences;
}
