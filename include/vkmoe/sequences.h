/* What the core and the runtime share about running a whole model: how many sequences it holds, the
 * memory that they take, and how their next ids are chosen. */
#ifndef VKMOE_SEQUENCES_H
#define VKMOE_SEQUENCES_H

#include <vkmoe/architecture.h>

#define VKMOE_MAX_CONTEXT (1U << 21)
#define VKMOE_MAX_SEQUENCES 1024U
#define VKMOE_MAX_STEP_TOKENS 16384U
#define VKMOE_MAX_LAYER_CACHE_BYTES (1ULL << 32) /* over all sequences */

/* A step takes tokens through every layer at once. Zero gives a field its default. A step's two
 * sizes are cut down to what the sequences can use, and to 2 GiB of scratch and of logits. */
typedef struct vkmoe_model_capacity {
    uint32_t context;   /* ids in a sequence. Default: the trained context, up to 4096 */
    uint32_t sequences; /* each has a cache of its own. Default: 1 */
    /* The most in a step. Default: up to 4096, as far as their scratch fits 512 MiB, or a 64th of
     * the MLPs' weights if that is more. */
    uint32_t step_tokens;
    /* The most of those that get logits. Default: one a sequence, or what 32 MiB hold if more. */
    uint32_t step_outputs;
} vkmoe_model_capacity;

/* Bytes of device memory, which are the same on every device. */
typedef struct vkmoe_model_sizes {
    vkmoe_model_capacity capacity; /* with its defaults filled in */
    uint64_t weight_bytes;         /* all of them, the MLPs included */
    uint64_t cache_bytes;          /* of one layer, in f16 */
    /* A step's ranges. The MLPs have a scratch of their own. */
    uint64_t input_bytes, state_bytes, scratch_bytes, logit_bytes, prediction_bytes;
    uint32_t logit_stride; /* floats from one row of logits to the next */
    uint32_t parts;        /* see <vkmoe/core_model.h> */
} vkmoe_model_sizes;

/* Checks the architecture and the capacity, which may be NULL. */
VKMOE_API vkmoe_status vkmoe_architecture_get_sizes(const vkmoe_architecture *architecture,
                                                    const vkmoe_model_capacity *capacity,
                                                    vkmoe_model_sizes *sizes, vkmoe_error *error);

/* How the next id is chosen. All zero, it is the one with the largest logit, or the first of those.
 * The rules apply in the order of the fields, and ids that tie at a rule's edge all stay. */
typedef struct vkmoe_sampling {
    /* Divides the positive logits of the ids that the sequence holds, and multiplies their negative
     * ones. 0 means 1. */
    float repetition_penalty;
    uint32_t repetition_window; /* only the sequence's last ids count for that. 0: all */
    float temperature;          /* divides the logits. 0: the largest wins */
    uint32_t top_k;             /* keeps the likeliest ids. 0: all */
    float top_p;                /* keeps the fewest that hold this share of what is left. 0: all */
    float min_p;                /* keeps those that are at least this share of the likeliest */
    uint64_t seed;              /* with the position, all that the draw depends on */
} vkmoe_sampling;

#endif
