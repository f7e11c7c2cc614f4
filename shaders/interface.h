/* What the host hands to the shaders: specialization constants and push constants. */
#ifndef VKMOE_SHADERS_INTERFACE_H
#define VKMOE_SHADERS_INTERFACE_H

#include "layout.h"

/* Name, constant id, and a placeholder that lets every shader compile. Id 0 is the workgroup size.
 * A subgroup size of 0 marks a shader that uses no subgroups. */
#define VKMOE_CONSTANTS(X)                                                                         \
    X(THREADS, 1, 128)                                                                             \
    X(SUBGROUP_SIZE, 2, 32)                                                                        \
    X(BY_INDEX, 3, 0) /* see address_of() in common.glsl */                                        \
    /* Gate, up and down. The mat-vec's down has the routed and then the shared matrix. Places     \
     * count words from the expert's address, and a bias that is absent is at VKMOE_NONE. */       \
    X(FORMAT_0, 4, 0)                                                                              \
    X(FORMAT_1, 5, 0)                                                                              \
    X(FORMAT_2, 6, 0)                                                                              \
    X(MATRIX_AT_0, 7, 0)                                                                           \
    X(MATRIX_AT_1, 8, 0)                                                                           \
    X(MATRIX_AT_2, 9, 0)                                                                           \
    X(BIAS_AT_0, 10, VKMOE_NONE)                                                                   \
    X(BIAS_AT_1, 11, VKMOE_NONE)                                                                   \
    X(BIAS_AT_2, 12, VKMOE_NONE)                                                                   \
    X(ROWS, 13, 32)                                                                                \
    X(COLUMNS, 14, 32)                                                                             \
    X(SHARED_COLUMNS, 15, 32) /* of the shared expert's down in the mat-vec */                     \
    X(GATED, 16, 0)           /* the product is gate and up with the activation, not one matrix */ \
    X(ROUTER, 17, 0)          /* the weights are a router's, and not reached through the table */  \
    X(ACTIVATION, 18, 0)      /* vkmoe_activation */                                               \
    X(CLAMP_BITS, 19, 0)      /* of the activation's limit as an f32. 0: none */                   \
    X(SHARED_GATED, 20, 0)                                                                         \
    X(AHEAD, 21, 1)     /* pieces of a row that a thread loads before it needs them */             \
    X(SLOT_SPAN, 22, 1) /* see matvec_down.comp */                                                 \
    X(SHARED_SPANS, 23, 1)                                                                         \
    /* The rows that are read, and the output. Strides count values. */                            \
    X(HALF_SOURCE, 24, 0)                                                                          \
    X(HALF_OUTPUT, 25, 0)                                                                          \
    X(INPUT_STRIDE, 26, 32)                                                                        \
    X(OUTPUT_STRIDE, 27, 32)                                                                       \
    X(RAGGED, 28, 0) /* a length or a stride is no multiple of 4 */                                \
    /* Routing, as in vkmoe_description. EXPERTS is 0 for the shared expert's mat-vec. */          \
    X(EXPERTS, 29, 1)                                                                              \
    X(TOP_K, 30, 1)                                                                                \
    X(SCORING, 31, 0)                                                                              \
    X(GROUPS, 32, 0)                                                                               \
    X(GROUPS_KEPT, 33, 0)                                                                          \
    X(GROUP_BEST, 34, 0)                                                                           \
    X(HASH_ROWS, 35, 0)                                                                            \
    X(NORMALIZE, 36, 0)                                                                            \
    X(ROUTER_BIAS_AT, 37, 0)                                                                       \
    X(SELECTION_BIAS_AT, 38, 0)                                                                    \
    X(HASH_TABLE_AT, 39, 0)                                                                        \
    X(SPLITS, 40, 1) /* runs of columns into which the router's product is cut */                  \
    X(SOLO, 41, 0)   /* each thread selects for a token of its own */                              \
    /* A workgroup's tokens, and a tile's rows in each of its two sides. */                        \
    X(TILE_TOKENS, 42, 16)                                                                         \
    X(TILE_ROWS, 43, 64)                                                                           \
    X(STRIP, 44, 16) /* consecutive rows of one side */                                            \
    /* Matrix units: see matrix.glsl. */                                                           \
    X(TOKEN_GROUPS, 45, 1)                                                                         \
    X(WHOLE_TILES, 46, 0)    /* a tile takes as long with fewer tokens */                          \
    X(FLOAT_DECODING, 47, 0) /* weights are decoded in f32, and then rounded */                    \
    X(MATRIX_M, 48, 16)                                                                            \
    X(MATRIX_N, 49, 16)                                                                            \
    X(MATRIX_K, 50, 16)                                                                            \
    X(IN_REGISTERS, 51, 0)                                                                         \
    X(STEP_PIECES, 52, 2)                                                                          \
    X(STAGE_COLUMNS, 53, 64)                                                                       \
    X(UNROLLED_COLUMNS, 54, 64)                                                                    \
    X(SHARED_QUADS, 55, 1024)                                                                      \
    X(LANE_ROW_SHIFT, 56, 0)                                                                       \
    X(LANE_PIECE_SHIFT, 57, 0)                                                                     \
    X(K_ORDER_LOW, 58, 0)                                                                          \
    X(K_ORDER_HIGH, 59, 0)                                                                         \
    X(RUN_COLUMNS, 60, 64) /* f16 hidden values or results with one scale. 0: results are f32 */   \
    X(FILLS, 61, 0)        /* see ceiling_memory.comp */                                           \
    X(MASKED, 62, 0)       /* see vkmoe_switches */                                                \
    /* Blocks: see dots.glsl. */                                                                   \
    X(TOP_BIT, 63, 4)       /* f16 activations lie under 2 to this */                              \
    X(SCALE_BLOCKS, 64, 1)  /* that share a scale: 1 or 2 */                                       \
    X(THREAD_TOKENS, 65, 8) /* see tile_sums.glsl */                                               \
    X(HELD_ROWS, 66, 1)     /* of each side, in a thread of a packed tile */                       \
    /* A whole model's products. The grid's z is the head, which has its own matrix and rows. */   \
    X(DENSE, 67, 0) /* a tile takes all tokens in order, and writes f32 */                         \
    X(HEADS, 68, 1)                                                                                \
    X(HEAD_WORDS, 69, 0)          /* from one head's matrix to the next */                         \
    X(NORMED, 70, 0)              /* a layer's kernels then norm where they are given a norm */    \
    X(ADDS, 71, 0)                /* to what the result holds */                                   \
    X(SCALE_BITS, 72, 0x3f800000) /* of an f32 that multiplies a product or a score */             \
    /* Attention, as in vkmoe_attention and attend.glsl. */                                        \
    X(KV_HEADS, 73, 1)                                                                             \
    X(KEY_SIZE, 74, 64)                                                                            \
    X(VALUE_SIZE, 75, 64)                                                                          \
    X(LATENT, 76, 0)                                                                               \
    X(HEAD_NORM, 77, 0)                                                                            \
    X(ROPE_SIZE, 78, 64)                                                                           \
    X(ROPE_HALVES, 79, 0)                                                                          \
    X(DECODING, 80, 0)                                                                             \
    X(STAGE_KEYS, 81, 16)                                                                          \
    X(ROLLED, 82, 0)

/* vkmoe_scoring. */
#define VKMOE_SOFTMAX 0U
#define VKMOE_SIGMOID 1U

/* The table has each routed expert's address, or 0, then the shared expert's, then always a 0. So a
 * lookup needs no branch, under which lavapipe would load from a wrong address all the same. */
#define VKMOE_SHARED_ENTRY(experts) (experts)
#define VKMOE_EMPTY_ENTRY(experts) ((experts) + 1U)

#define VKMOE_BLOCK 16U       /* narrowed activations with one scale and one sum */
#define VKMOE_TILE_CLASSES 4U /* the most sizes of tile in a plan */

/* The pair whose two values are bytes `odd` and `odd` + 2 of a word. In this order, one shift and
 * one mask make a word of bytes from 4-bit codes. */
#define VKMOE_BYTE_PAIR(word, odd) ((word) / 2U * 4U + (word) % 2U + 2U * (odd))

/* The TOP_BIT with which 16 products of a format's codes still fit in an f16. */
VKMOE_FUNCTION VKMOE_UINT vkmoe_top_bit_of(VKMOE_UINT format) {
    const VKMOE_UINT traits = vkmoe_bits_of(format).traits;
    return (traits & VKMOE_CODE_E2M1) != 0U ? 15U : (traits & VKMOE_CODE_E4M3) != 0U ? 10U : 4U;
}

#define VKMOE_LEVELS 16U /* of the nonlinear formats, kept in shared memory */
#define VKMOE_PACK_THREADS (VKMOE_BAND * VKMOE_SUPER_PIECES)

/* Matrix tiles pad each row in shared memory by one quad (16 bytes) against bank conflicts. */
#define VKMOE_PITCH_QUADS(f16_columns) ((f16_columns) / 8U + 1U)
#define VKMOE_RESULT_PITCH_QUADS(strip) (2U * (strip) / 4U + 1U)

/* A token's sums in a matrix tile are padded likewise after every 32. */
#define VKMOE_SUM_QUAD(column) ((column) / 4U + (column) / 32U)
#define VKMOE_SUM_PITCH_QUADS(side_rows) (VKMOE_SUM_QUAD(2U * (side_rows)) + 2U)

/* The fused kernel's shared memory: staged weights, and each subgroup's tokens, hidden values and
 * results. It takes the expert's width in blocks. */
#define VKMOE_FUSED_BLOCK 64U
#define VKMOE_FUSED_WEIGHT_QUADS(rows, depth)                                                      \
    ((rows)*VKMOE_PITCH_QUADS(VKMOE_MAX(depth, VKMOE_FUSED_BLOCK)))
#define VKMOE_FUSED_TOKEN_QUADS(depth, strip)                                                      \
    (VKMOE_PITCH_QUADS(depth) + VKMOE_PITCH_QUADS(VKMOE_FUSED_BLOCK) +                             \
     VKMOE_RESULT_PITCH_QUADS(strip))

/* The tokens of a chunk: `most`, or as many of them as lie below a count on the device. */
VKMOE_STRUCT(vkmoe_extent) {
    VKMOE_ADDRESS count; /* readable even where it is not used */
    VKMOE_UINT first;    /* the chunk's place in that count. VKMOE_NONE: there is no count */
    VKMOE_UINT most;
};

/* Activations. Where they were narrowed, `scales` has one f32 a row or a run for the f16 matrix
 * kernels, or a scale and a sum for each block for the others. */
VKMOE_STRUCT(vkmoe_values) { VKMOE_ADDRESS values, scales; };

/* The same, in rows that lie `stride` values apart. */
VKMOE_STRUCT(vkmoe_rows) {
    VKMOE_ADDRESS values, scales;
    VKMOE_UINT columns, stride;
};

/* A root mean square norm. */
VKMOE_STRUCT(vkmoe_norm) {
    VKMOE_ADDRESS weights; /* 0: none */
    float epsilon;
    VKMOE_UINT padding;
};

/* Each token's experts and weights, and what they are chosen from. */
VKMOE_STRUCT(vkmoe_routing) {
    VKMOE_ADDRESS ids, weights;
    VKMOE_ADDRESS router; /* 0: ids and weights are already there */
    VKMOE_ADDRESS logits; /* [token][split][expert], to be summed over the splits */
    VKMOE_ADDRESS token_ids;
    float scale;
    VKMOE_UINT padding;
};

/* What a token's output is made of, besides its routed experts' products. */
VKMOE_STRUCT(vkmoe_output) {
    VKMOE_ADDRESS values, residual; /* residual may be 0 */
    VKMOE_ADDRESS weights;          /* of the routed experts */
    VKMOE_ADDRESS shared_entry;     /* of the table: the shared expert's, or the empty one */
    VKMOE_ADDRESS shared_logits;    /* of its gate */
};

VKMOE_STRUCT(vkmoe_pack_push) {
    VKMOE_ADDRESS source, scales, destination;
    VKMOE_UINT rows, columns, first_band;
    VKMOE_UINT source_pitch_words, scale_pitch_words, block_weights, block_bytes;
};

VKMOE_STRUCT(vkmoe_narrow_push) {
    vkmoe_extent extent;
    vkmoe_rows source, result;
    vkmoe_norm norm; /* of a source of f32 */
};

VKMOE_STRUCT(vkmoe_select_push) {
    vkmoe_extent extent;
    vkmoe_routing routing;
    VKMOE_ADDRESS counts; /* 0: no bucketing follows */
    VKMOE_ADDRESS ranks;
    VKMOE_ADDRESS scores; /* 0: not asked for */
};

VKMOE_STRUCT(vkmoe_clear_push) { VKMOE_ADDRESS counts; };

VKMOE_STRUCT(vkmoe_bucket_push) {
    vkmoe_extent extent;
    VKMOE_ADDRESS counts, ids, ranks, row_tokens, table;
    VKMOE_ADDRESS tiles;      /* each its expert's address, its first row and its count of rows */
    VKMOE_ADDRESS dispatches; /* [class][up, down] of a VkDispatchIndirectCommand in 16 bytes */
    VKMOE_UINT classes, tiles_per_class;
    VKMOE_UINT row_blocks[VKMOE_TILE_CLASSES * 2U];
};

VKMOE_STRUCT(vkmoe_tile_push) {
    vkmoe_extent extent;
    vkmoe_values source, result;
    VKMOE_ADDRESS entry; /* of the table, or the weights of a ROUTER or a DENSE tile */
    VKMOE_ADDRESS tiles;
    VKMOE_ADDRESS row_tokens; /* 0: the source's rows are the result's */
    VKMOE_UINT hidden_rows;   /* the scales of hidden values lie as [run][row] */
    VKMOE_UINT listed;        /* 0: not the tiles, but all tokens in order, on the entry */
};

VKMOE_STRUCT(vkmoe_combine_push) {
    vkmoe_extent extent;
    vkmoe_output sum;
    vkmoe_values results[2]; /* routed and shared. Their scales lie as [row][run] */
    VKMOE_ADDRESS pair_rows;
};

VKMOE_STRUCT(vkmoe_score_push) {
    vkmoe_extent extent;
    VKMOE_ADDRESS tokens, logits;
    VKMOE_ADDRESS entry; /* of the table, or a ROUTER's weights */
    vkmoe_norm norm;     /* of tokens of f32 */
};

VKMOE_STRUCT(vkmoe_up_push) {
    vkmoe_extent extent;
    vkmoe_values source, result;
    VKMOE_ADDRESS table; /* for the shared expert, which has no ids, it starts at its entry */
    vkmoe_routing routing;
};

VKMOE_STRUCT(vkmoe_down_push) {
    vkmoe_extent extent;
    vkmoe_output sum;
    vkmoe_values sources[2]; /* routed and shared */
    VKMOE_ADDRESS table, ids;
};

#define VKMOE_CEILING_QUADS 8U
#define VKMOE_CEILING_SUMS 16U
VKMOE_STRUCT(vkmoe_ceiling_push) {
    VKMOE_ADDRESS data;
    VKMOE_UINT rounds; /* 0: the dispatch is empty */
};

/* The probe's answer. Matrices have at most 16 x 16 elements, and subgroups at most 64 lanes. */
#define VKMOE_PROBE_ELEMENTS 256U
#define VKMOE_PROBE_LANES 64U
#define VKMOE_PROBE_HELD 16U
VKMOE_STRUCT(vkmoe_probe_answer) {
    float loaded[VKMOE_PROBE_ELEMENTS];   /* A x B, with B loaded from shared memory */
    float assigned[VKMOE_PROBE_ELEMENTS]; /* the same, with B assigned element by element */
    float scaled[VKMOE_PROBE_ELEMENTS];   /* a piece of bytes, with its scales and offsets */
    VKMOE_UINT held[VKMOE_PROBE_LANES * VKMOE_PROBE_HELD]; /* n * K + k of each lane's elements */
    VKMOE_UINT held_count;                                 /* elements of B in a lane */
};
VKMOE_STRUCT(vkmoe_probe_push) { VKMOE_ADDRESS answer; };

/* Element `index` of the probe's A, by rows, and B, by columns. B is subnormal in f16, because
 * small F16 weights reach the matrix units as they are; it counts units of 2^-24. */
#define VKMOE_PROBE_A(index) ((index)*7U % 13U + 1U)
#define VKMOE_PROBE_B(index) ((index) + 1U)

/* The signed bytes of either operand, and the scale of a row of either, which is also its offset
 * or its sum. */
#define VKMOE_PROBE_BYTE(index, operand) (((index) * (37U + 64U * (operand)) + 11U) % 251U)
#define VKMOE_PROBE_SCALE(row, operand) (((row) + (operand)) % 3U + 1U)

#endif
