/* What a whole model is: an embedding, then for each layer
 *
 *     x += attention(norm(x));  x += mlp(norm(x))
 *
 * and then a last norm and the head. Every norm divides by the root mean square, and multiplies by
 * its weights. Zero means "off" throughout, and a scale of 0 means 1. */
#ifndef VKMOE_ARCHITECTURE_H
#define VKMOE_ARCHITECTURE_H

#include <vkmoe/model.h>

#define VKMOE_MAX_LAYERS 1024U
#define VKMOE_MAX_VOCABULARY (1U << 21)
#define VKMOE_MAX_HEADS 1024U
#define VKMOE_MAX_HEAD_SIZE 1024U /* key_size, value_size, and latent plus the rotated values */

typedef enum vkmoe_rope_scaling {
    VKMOE_ROPE_UNSCALED = 0,
    VKMOE_ROPE_LINEAR,
    VKMOE_ROPE_LLAMA3,
    VKMOE_ROPE_YARN,
} vkmoe_rope_scaling;

/* Rotary positions. Before scaling, pair i turns by base^(-2i / size) radians a position. */
typedef struct vkmoe_rope {
    uint32_t size; /* the values that turn: a grouped head's first, and a latent head's last */
    bool halves;   /* pair i is values i and i + size / 2, and not 2i and 2i + 1 */
    double base;
    vkmoe_rope_scaling scaling;
    double factor; /* by which the scaled pairs turn more slowly */
    /* Llama 3 and YaRN scale the pairs with fewer than `slow` turns in the original context, leave
     * those with more than `fast`, and blend between. */
    uint32_t original_context;
    double fast, slow;
    bool unrounded;   /* YaRN's blend does not start and end at whole pairs */
    double magnitude; /* scales the turned values */
} vkmoe_rope;

/* A norm on the queries, and one on the keys, before they turn. */
typedef enum vkmoe_head_norm {
    VKMOE_HEAD_NORM_NONE = 0,
    VKMOE_HEAD_NORM_EACH, /* over each head, with the same weights for all */
    VKMOE_HEAD_NORM_ALL,  /* over all heads together */
} vkmoe_head_norm;

/* Causal attention, which is the same in every layer. The sizes of heads, ranks and `rope` are
 * multiples of 8. */
typedef struct vkmoe_attention {
    uint32_t heads;
    uint32_t kv_heads;             /* each serves a run of heads. 1 in latent attention */
    uint32_t key_size, value_size; /* of a head, with the values that turn */
    /* Nonzero: latent attention. Keys and values are expanded from this many normed values, and all
     * heads share the part of the key that turns. */
    uint32_t latent;
    uint32_t query_rank;       /* latent only: queries are expanded likewise from this many */
    vkmoe_head_norm head_norm; /* grouped only */
    float norm_epsilon;        /* of the norms inside the attention */
    bool sinks;                /* each head has one more score, whose value is zero */
    float score_scale;         /* as a rule 1 / sqrt(key_size) */
    float output_scale;
    vkmoe_rope rope;
} vkmoe_attention;

/* The matrix products of a layer's attention. */
typedef enum vkmoe_projection {
    VKMOE_PROJECTION_QUERY_DOWN = 0, /* with a query rank */
    VKMOE_PROJECTION_QUERY,
    VKMOE_PROJECTION_KEY,      /* in latent attention: the latent, then the key's turning part */
    VKMOE_PROJECTION_VALUE,    /* grouped only */
    VKMOE_PROJECTION_KEY_UP,   /* latent only: each head's expansion of its key, transposed */
    VKMOE_PROJECTION_VALUE_UP, /* latent only: each head's expansion of its value */
    VKMOE_PROJECTION_OUTPUT,
    VKMOE_PROJECTION_COUNT
} vkmoe_projection;

/* What may differ between layers. */
typedef struct vkmoe_block {
    /* A dense MLP is a layer of one expert, with a router of zeros. None routes by a hash table. */
    vkmoe_description mlp;
    uint32_t window; /* a token sees this many positions, its own included. 0: all */
    vkmoe_format formats[VKMOE_PROJECTION_COUNT];
    bool biased[VKMOE_PROJECTION_COUNT]; /* never KEY_UP and VALUE_UP */
} vkmoe_block;

typedef struct vkmoe_architecture {
    uint32_t hidden; /* a multiple of 8 */
    uint32_t vocabulary, layers;
    uint32_t trained_context; /* 0: unknown */
    float norm_epsilon;
    vkmoe_attention attention;
    const vkmoe_block *blocks; /* one for each layer */
    vkmoe_format embedding_format, head_format;
    bool tied; /* the embedding is the head too */
    float embedding_scale, logit_scale;
    const vkmoe_extension *next;
} vkmoe_architecture;

/* A projection is `count` matrices: none, one, or one for each head. */
typedef struct vkmoe_projection_shape {
    uint32_t count, rows, columns;
} vkmoe_projection_shape;

VKMOE_API vkmoe_projection_shape vkmoe_projection_get_shape(const vkmoe_architecture *architecture,
                                                            vkmoe_projection projection);

/* Borrowed views, under the rules of vkmoe_weights. */
typedef struct vkmoe_block_weights {
    vkmoe_matrix attention_norm, mlp_norm;
    const vkmoe_matrix *projections[VKMOE_PROJECTION_COUNT]; /* as many as each one's shape says */
    vkmoe_matrix biases[VKMOE_PROJECTION_COUNT];
    /* The head norms. In latent attention, those of the low-rank query and of the latent. */
    vkmoe_matrix query_norm, key_norm;
    vkmoe_matrix sinks;
    vkmoe_weights mlp; /* of the block's description */
} vkmoe_block_weights;

typedef struct vkmoe_model_weights {
    vkmoe_architecture architecture;
    vkmoe_matrix embedding, head; /* [vocabulary, hidden] */
    vkmoe_matrix final_norm;
    vkmoe_matrix rope_divisors; /* optional: each pair turns this many times more slowly */
    const vkmoe_block_weights *blocks;
    const vkmoe_extension *next;
} vkmoe_model_weights;

/* Checks every field against the others and against the limits above. */
VKMOE_API vkmoe_status vkmoe_architecture_validate(const vkmoe_architecture *architecture,
                                                   vkmoe_error *error);

/* As vkmoe_weights_validate. */
VKMOE_API vkmoe_status vkmoe_model_weights_validate(const vkmoe_model_weights *weights,
                                                    vkmoe_error *error);

#endif
