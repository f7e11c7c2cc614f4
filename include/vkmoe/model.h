/* What a MoE layer is: y = [x +] shared(x) + the sum over the chosen e of weight_e * expert_e(x).
 */
#ifndef VKMOE_MODEL_H
#define VKMOE_MODEL_H

#include <stdbool.h>
#include <vkmoe/matrix.h>

#define VKMOE_MAX_SIZE 131072U /* hidden size, expert width and shared width */
#define VKMOE_MAX_MATRIX_WEIGHTS (1U << 28)
#define VKMOE_MAX_EXPERTS 4096U
#define VKMOE_MAX_TOP_K 256U
#define VKMOE_MAX_GROUPS 1024U
#define VKMOE_MAX_HASH_ENTRIES (1U << 26) /* rows of the hash table times top_k */

/* How the router's logits z become scores s. */
typedef enum vkmoe_scoring {
    VKMOE_SCORING_SOFTMAX = 0, /* over all experts */
    VKMOE_SCORING_SIGMOID,
    VKMOE_SCORING_SQRT_SOFTPLUS,
} vkmoe_scoring;

/* How an expert's gate and up products become its hidden values. VKMOE_ACTIVATION_SWIGLU, which is
 * 0, and so on: one for each row in <vkmoe/tables.h>. */
#define VKMOE_ACTIVATION_ENUMERATOR(NAME, name, value, up_offset, least_at)                        \
    VKMOE_ACTIVATION_##NAME = (value),
typedef enum vkmoe_activation {
    VKMOE_ACTIVATIONS(VKMOE_ACTIVATION_ENUMERATOR) VKMOE_ACTIVATION_COUNT
} vkmoe_activation;

/* What all routed experts of a layer have in common, or the same for its shared expert. */
typedef struct vkmoe_expert_description {
    uint32_t width;
    vkmoe_format gate_format, up_format, down_format;
    float clamp; /* before the activation, gate <= clamp and |up| <= clamp. 0: none */
    bool biased; /* each of the three products adds a bias */
} vkmoe_expert_description;

/* A layer's shape and every rule that it follows. Zero means "off" throughout. */
typedef struct vkmoe_description {
    uint32_t hidden; /* values in a token */
    uint32_t experts, top_k;
    vkmoe_expert_description routed;
    vkmoe_expert_description shared; /* all shared experts as one. Width 0: none */
    bool shared_gated;               /* the shared expert is weighted by sigmoid(shared_gate . x) */
    vkmoe_activation activation;

    vkmoe_format router_format; /* F32, F16 or BF16 */
    bool router_biased;         /* z has a bias, which so reaches the weights */
    vkmoe_scoring scoring;
    bool selection_biased; /* experts are ranked by s plus a bias, and still weighted by s */
    /* Experts form `groups` equal runs, each ranked by the sum of its `group_best` best experts.
     * A token chooses within the best `groups_kept`. With 0 groups the other two are ignored. */
    uint32_t groups, groups_kept, group_best;
    uint32_t hash_rows; /* nonzero: a token takes the experts in the table's row for its id */
    bool normalize;     /* the chosen scores are divided by their sum plus 1e-20 */
    float scale;        /* and then multiplied by this. 0 means 1 */
    const vkmoe_extension *next;
} vkmoe_description;

typedef struct vkmoe_expert {
    vkmoe_matrix gate, up;                      /* [width, hidden] */
    vkmoe_matrix down;                          /* [hidden, width] */
    vkmoe_matrix gate_bias, up_bias, down_bias; /* vectors, where the expert is biased */
} vkmoe_expert;

/* Borrowed views of a layer's weights. What the description switches off is ignored. Vectors are
 * F32, F16 or BF16; matrices have the formats that the description states. */
typedef struct vkmoe_weights {
    vkmoe_description description;
    vkmoe_matrix router;                      /* [experts, hidden] */
    vkmoe_matrix router_bias, selection_bias; /* vectors of `experts` */
    const void *hash_table;                   /* [hash_rows, top_k] signed integers, unaligned */
    uint32_t hash_entry_bytes;                /* 4 or 8 */
    const vkmoe_expert *experts; /* `experts` of them. One with no gate data adds nothing */
    vkmoe_expert shared;
    vkmoe_matrix shared_gate; /* vector of `hidden` */
    const vkmoe_extension *next;
} vkmoe_weights;

/* Parts of a layer other than the routed experts, which go by their index. */
#define VKMOE_PART_ROUTER 0xffffffffU
#define VKMOE_PART_SHARED 0xfffffffeU

/* The parts of a forward that a caller can switch. */
typedef enum vkmoe_forward_flags {
    VKMOE_FORWARD_RESIDUAL = 1,  /* add the input to the output */
    VKMOE_FORWARD_NO_SHARED = 2, /* leave the shared expert out */
    /* expert_ids and expert_weights are inputs, and the router is not used. An id may repeat;
     * one outside [0, experts) adds nothing. */
    VKMOE_FORWARD_GIVEN_ROUTING = 4,
    VKMOE_FORWARD_ROUTE_ONLY = 8, /* write expert_ids and expert_weights, and no output */
} vkmoe_forward_flags;

/* One forward on packed host arrays. A token's experts come best first, or in the table's order. */
typedef struct vkmoe_batch {
    uint32_t tokens;
    uint32_t flags;           /* vkmoe_forward_flags */
    const float *input;       /* [tokens, hidden] */
    const int32_t *token_ids; /* [tokens], in [0, hash_rows). Hash routing only */
    float *output;            /* [tokens, hidden]. May be the input */
    int32_t *expert_ids;      /* [tokens, top_k]. May be NULL unless a flag needs it */
    float *expert_weights;    /* likewise */
    const vkmoe_extension *next;
} vkmoe_batch;

typedef enum vkmoe_precision {
    VKMOE_PRECISION_DEFAULT = 0,
    VKMOE_PRECISION_FAST, /* may round activations to 8 bits, but never the router's */
} vkmoe_precision;

/* Checks every field against the others and against the limits above. */
VKMOE_API vkmoe_status vkmoe_description_validate(const vkmoe_description *description,
                                                  vkmoe_error *error);

/* Checks the description, that every view fits it, that the hash table names real experts, and
 * that no checkpoint's file which a view lies in has changed. */
VKMOE_API vkmoe_status vkmoe_weights_validate(const vkmoe_weights *weights, vkmoe_error *error);

#endif
