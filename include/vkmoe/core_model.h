/* Whole models on a host's own Vulkan device, under the rules of <vkmoe/core.h>. Each layer's MLP
 * is a layer of that header, with a plan, a router, experts and a table. This adds all the rest. */
#ifndef VKMOE_CORE_MODEL_H
#define VKMOE_CORE_MODEL_H

#include <vkmoe/core.h>
#include <vkmoe/sequences.h>

/* The pipelines for one architecture and capacity, other than those of the MLPs. */
typedef struct vkmoe_model_plan vkmoe_model_plan;

/* As vkmoe_plan_create. The architecture is copied, and `capacity` may be NULL. */
VKMOE_API vkmoe_status vkmoe_model_plan_create(const vkmoe_context *context,
                                               const vkmoe_architecture *architecture,
                                               const vkmoe_model_capacity *capacity,
                                               vkmoe_model_plan **plan, vkmoe_error *error);

/* Accepts NULL. The work recorded with the plan must have finished. */
VKMOE_API void vkmoe_model_plan_destroy(vkmoe_model_plan *plan);

VKMOE_API const vkmoe_model_sizes *vkmoe_model_plan_get_sizes(const vkmoe_model_plan *plan);

/* The first layer whose MLP has the same description as this one's, and so can share its plan. */
VKMOE_API uint32_t vkmoe_model_plan_find_like(const vkmoe_model_plan *plan, uint32_t layer);

/* The weights outside the MLPs come in `parts` of vkmoe_model_sizes, each in a range of its own:
 * every layer's attention and norms, then the rotations and the last norm, and then runs of the
 * rows of the embedding and of the head. 0 past the last. */
VKMOE_API VkDeviceSize vkmoe_model_plan_get_part_bytes(const vkmoe_model_plan *plan, uint32_t part);

/* As vkmoe_upload_record, for one of those parts. The upload's own `weights` are not used. */
VKMOE_API vkmoe_status vkmoe_model_upload_record(const vkmoe_model_plan *plan,
                                                 VkCommandBuffer commands,
                                                 const vkmoe_model_weights *weights,
                                                 vkmoe_upload *upload, vkmoe_staging *staging,
                                                 vkmoe_error *error);

/* What a step takes of one sequence. */
typedef struct vkmoe_span {
    uint32_t sequence;  /* which cache */
    const int32_t *ids; /* the sequence from its start, as far as it is known */
    uint32_t length;
    /* The step takes these positions. Earlier steps must have taken all before them, and what the
     * cache held from `first` on is forgotten. */
    uint32_t first, tokens;
    uint32_t outputs; /* the last so many of them get logits and a prediction */
    vkmoe_sampling sampling;
} vkmoe_span;

typedef struct vkmoe_prediction {
    int32_t id; /* as sampled; always within the vocabulary */
    /* Of the id that follows in the span's `ids`, or else of `id`, before any rule of sampling.
     * NaN where a logit is NaN or has overflowed. */
    float log_probability;
} vkmoe_prediction;

/* All that recording knows of a step. Steps with equal bytes here record the same commands, so one
 * command buffer serves most tokens of a reply. */
typedef struct vkmoe_step_shape {
    uint32_t tokens, outputs; /* of all spans, in their order */
    uint32_t input_bytes;     /* that were written */
    uint32_t attention[3];    /* the core's own */
} vkmoe_step_shape;

/* Checks spans of different sequences, and writes what the device needs to know of them to
 * `inputs`, which has the `input_bytes` of vkmoe_model_sizes and is aligned to 4 bytes. */
VKMOE_API vkmoe_status vkmoe_step_prepare(const vkmoe_model_plan *plan, const vkmoe_span *spans,
                                          uint32_t span_count, void *inputs,
                                          vkmoe_step_shape *shape, vkmoe_error *error);

typedef struct vkmoe_step_layer {
    const vkmoe_plan *plan; /* of the MLP, for packed f32 tokens. It may have switches */
    vkmoe_range router, table;
    vkmoe_range cache;      /* needs no clearing */
    vkmoe_range expert_ids; /* as in vkmoe_forward. May be none */
    vkmoe_range mlp_input;  /* gets the MLP's normed tokens, as large as `state`. May be none */
} vkmoe_step_layer;

/* The ranges have the sizes in vkmoe_model_sizes, and do not overlap. Those that the recorded
 * layers do not use may be none. */
typedef struct vkmoe_step {
    vkmoe_step_shape shape;
    const vkmoe_range *parts;       /* one for each part */
    const vkmoe_step_layer *layers; /* one for each layer */
    vkmoe_range inputs;             /* what vkmoe_step_prepare wrote */
    vkmoe_range state;              /* `hidden` f32 a token: all that one layer hands to the next */
    vkmoe_range scratch;            /* holds nothing between recordings */
    vkmoe_range mlp_scratch;        /* as in vkmoe_forward, for every layer's plan */
    vkmoe_range logits;             /* a row of f32 for each output */
    vkmoe_range predictions;        /* one for each output */
    bool no_shared;                 /* leave the shared experts out */

    /* Record only layer_count layers from first_layer on; a count of 0 means all the rest. The
     * embedding goes with the first layer, and the head with the last. The pieces of such a step
     * must run in order, with `inputs` and `state` left as they are in between. */
    uint32_t first_layer, layer_count;
    const vkmoe_extension *next;
} vkmoe_step;

/* Records a step. The first and the last access to every range is by a compute shader. The barriers
 * before and after are the host's, also between the pieces of one step. */
VKMOE_API vkmoe_status vkmoe_step_record(const vkmoe_model_plan *plan, VkCommandBuffer commands,
                                         const vkmoe_step *step, vkmoe_error *error);

#endif
