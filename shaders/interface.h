/* What the host hands to the shaders: specialization constants and push constants. */
#ifndef VKMOE_SHADERS_INTERFACE_H
#define VKMOE_SHADERS_INTERFACE_H

#include "layout.h"

/* Name, constant id, and a placeholder that lets every shader compile. Id 0 is the workgroup size.
 * A subgroup size of 0 marks a shader that uses no subgroups. */
#define VKMOE_CONSTANTS(X)                                                                         \
    X(THREADS, 1, 128)                                                                             \
    X(SUBGROUP_SIZE, 2, 32)                                                                        \
    /* The two matrices of a product: gate and up, or for down the routed and the shared one. */   \
    X(FORMAT_0, 3, 0)                                                                              \
    X(FORMAT_1, 4, 0)                                                                              \
    X(COLUMNS_0, 5, 32)                                                                            \
    X(COLUMNS_1, 6, 32)                                                                            \
    X(GATED, 7, 0)      /* the product is gate and up with the activation, not one matrix */       \
    X(ACTIVATION, 8, 0) /* vkmoe_activation */                                                     \
    X(RAGGED, 9, 0)     /* some row of f32 values is no whole number of vec4 */                    \
    X(AHEAD, 10, 1)     /* pieces of a row that a thread loads before it needs them */             \
    /* Routing, as in vkmoe_description. With EXPERTS 0, a mat-vec selects none itself. */         \
    X(EXPERTS, 11, 1)                                                                              \
    X(TOP_K, 12, 1)                                                                                \
    X(SCORING, 13, 0)                                                                              \
    X(GROUPS, 14, 0)                                                                               \
    X(GROUPS_KEPT, 15, 0)                                                                          \
    X(GROUP_BEST, 16, 0)                                                                           \
    X(HASH_ROWS, 17, 0)                                                                            \
    X(NORMALIZE, 18, 0)                                                                            \
    X(ROUTER_BIAS_AT, 19, 0)                                                                       \
    X(SELECTION_BIAS_AT, 20, 0)                                                                    \
    X(HASH_TABLE_AT, 21, 0)                                                                        \
    X(MOST_SPLITS, 22, 1)                                                                          \
    /* A tile: its tokens, its rows in each of two sides, and how many subgroups share a row. */   \
    X(TILE_TOKENS, 23, 16)                                                                         \
    X(TILE_ROWS, 24, 64)                                                                           \
    X(TOKEN_GROUPS, 25, 1)                                                                         \
    /* Matrix units: see matrix.comp. */                                                           \
    X(MATRIX_M, 26, 16)                                                                            \
    X(MATRIX_N, 27, 16)                                                                            \
    X(MATRIX_K, 28, 16)                                                                            \
    X(IN_REGISTERS, 29, 0)                                                                         \
    X(STEP_PIECES, 30, 2)                                                                          \
    X(STAGE_COLUMNS, 31, 64)                                                                       \
    X(SHARED_QUADS, 32, 1)                                                                         \
    X(LANE_ROW_SHIFT, 33, 0)                                                                       \
    X(LANE_PIECE_SHIFT, 34, 0)                                                                     \
    X(K_ORDER_LOW, 35, 0)                                                                          \
    X(K_ORDER_HIGH, 36, 0)                                                                         \
    X(UNROLLED_COLUMNS, 37, 64)                                                                    \
    X(ROUTER, 38, 0) /* the weights are a router's, and not reached through the table */           \
    X(SHARED_GATED, 39, 0)                                                                         \
    X(STRIP, 40, 16) /* consecutive rows of one side of a tile */

/* vkmoe_scoring and vkmoe_activation. */
#define VKMOE_SOFTMAX 0U
#define VKMOE_SIGMOID 1U
#define VKMOE_GPT_OSS 1U

/* The table has each routed expert's address, or 0, then the shared expert's, then always a 0. So a
 * lookup needs no branch, under which lavapipe would load from a wrong address all the same. */
#define VKMOE_SHARED_ENTRY(experts) (experts)
#define VKMOE_EMPTY_ENTRY(experts) ((experts) + 1U)

#define VKMOE_BLOCK 16U       /* activations that share a scale in the f16 mat-vec */
#define VKMOE_TILE_CLASSES 4U /* tiles of 16, 32, 64 and 128 tokens */
#define VKMOE_SMALLEST_TILE 16U
#define VKMOE_LEVELS 16U /* of the nonlinear formats, kept in shared memory */
#define VKMOE_PACK_THREADS (VKMOE_BAND * VKMOE_SUPER_PIECES)

/* Matrix tiles pad each row in shared memory by one quad (16 bytes) against bank conflicts. */
#define VKMOE_PITCH_QUADS(f16_columns) ((f16_columns) / 8U + 1U)
#define VKMOE_RESULT_PITCH_QUADS(strip) (2U * (strip) / 4U + 1U)

/* Rows of activations. As f32, `values` holds rows of `stride` floats. Narrowed to f16, it holds
 * rows of `stride` halves, and `scales` has one f32 a row for the matrix kernels, or a scale and a
 * sum for each block for the mat-vec. */
VKMOE_STRUCT(vkmoe_rows) {
    VKMOE_ADDRESS values, scales;
    VKMOE_UINT columns, stride;
};

/* One or two matrices of an expert. Places count words from the expert's address. */
VKMOE_STRUCT(vkmoe_product) {
    VKMOE_UINT rows;
    VKMOE_UINT matrix_at[2];
    VKMOE_UINT bias_at[2]; /* VKMOE_NONE: no bias */
    float clamp;           /* 0: none */
};

/* Each token's experts and weights, and what they are chosen from. */
VKMOE_STRUCT(vkmoe_routing) {
    VKMOE_ADDRESS ids, weights;
    VKMOE_ADDRESS router; /* 0: ids and weights are already there */
    VKMOE_ADDRESS logits; /* [token][split][expert], to be summed over the splits */
    VKMOE_ADDRESS token_ids;
    VKMOE_UINT splits;
    float scale;
};

/* What a token's output is made of, besides its routed experts' products. */
VKMOE_STRUCT(vkmoe_output) {
    VKMOE_ADDRESS values, residual; /* [token][hidden]; residual may be 0 */
    VKMOE_ADDRESS weights;          /* of the routed experts */
    VKMOE_ADDRESS shared_entry;     /* of the table: the shared expert's, or the empty one */
    VKMOE_ADDRESS shared_logits;    /* of its gate */
};

VKMOE_STRUCT(vkmoe_pack_push) {
    VKMOE_ADDRESS source, scales, destination;
    VKMOE_UINT at, rows, columns, first_band;
    VKMOE_UINT source_pitch_words, scale_pitch_words, block_weights, block_bytes;
};

VKMOE_STRUCT(vkmoe_narrow_push) { vkmoe_rows source, result; };

VKMOE_STRUCT(vkmoe_select_push) {
    vkmoe_routing routing;
    VKMOE_ADDRESS counts; /* 0: no bucketing follows */
    VKMOE_ADDRESS table, ranks;
};

VKMOE_STRUCT(vkmoe_clear_push) { VKMOE_ADDRESS counts; };

VKMOE_STRUCT(vkmoe_bucket_push) {
    VKMOE_ADDRESS counts, ids, ranks, row_tokens, tiles;
    VKMOE_ADDRESS dispatches; /* [class][up, down] of a VkDispatchIndirectCommand in 16 bytes */
    VKMOE_UINT pairs, classes, tiles_per_class;
    VKMOE_UINT row_blocks[VKMOE_TILE_CLASSES * 2U];
};

VKMOE_STRUCT(vkmoe_tile_push) {
    vkmoe_rows source;
    VKMOE_ADDRESS result;
    VKMOE_ADDRESS table; /* or a ROUTER's weights */
    VKMOE_ADDRESS tiles;
    VKMOE_ADDRESS row_tokens; /* 0: the source's rows are the result's */
    vkmoe_product product;
    VKMOE_UINT tokens; /* nonzero: not the tiles, but so many rows in order, on the first entry */
    VKMOE_UINT result_stride;
};

VKMOE_STRUCT(vkmoe_combine_push) {
    vkmoe_output sum;
    VKMOE_ADDRESS pair_rows, routed_results, shared_results;
    VKMOE_UINT hidden;
};

VKMOE_STRUCT(vkmoe_score_push) {
    VKMOE_ADDRESS tokens, logits;
    VKMOE_ADDRESS entry; /* of the table, or a ROUTER's weights */
    VKMOE_UINT rows, matrix_at;
};

VKMOE_STRUCT(vkmoe_up_push) {
    VKMOE_ADDRESS source, source_scales, result, result_scales;
    VKMOE_ADDRESS table; /* for the shared expert, which has no ids, it starts at its entry */
    vkmoe_routing routing;
    vkmoe_product product;
};

VKMOE_STRUCT(vkmoe_down_push) {
    vkmoe_output sum;
    VKMOE_ADDRESS sources[2], source_scales[2];
    VKMOE_ADDRESS table, ids;

    vkmoe_product product;
};

/* The probe's answer. Matrices have at most 16 x 16 elements, and subgroups at most 64 lanes. */
#define VKMOE_PROBE_ELEMENTS 256U
#define VKMOE_PROBE_LANES 64U
#define VKMOE_PROBE_HELD 16U
VKMOE_STRUCT(vkmoe_probe_answer) {
    float loaded[VKMOE_PROBE_ELEMENTS];   /* A x B, with B loaded from shared memory */
    float assigned[VKMOE_PROBE_ELEMENTS]; /* the same, with B assigned element by element */
    VKMOE_UINT held[VKMOE_PROBE_LANES * VKMOE_PROBE_HELD]; /* n * K + k of each lane's elements */
    VKMOE_UINT held_count;                                 /* elements of B in a lane */
};
VKMOE_STRUCT(vkmoe_probe_push) { VKMOE_ADDRESS answer; };

/* Element `index` of the probe's A, by rows, and B, by columns. B is subnormal in f16, because
 * small F16 weights reach the matrix units as they are; it counts units of 2^-24. */
#define VKMOE_PROBE_A(index) ((index)*7U % 13U + 1U)
#define VKMOE_PROBE_B(index) ((index) + 1U)

#endif
