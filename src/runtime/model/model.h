/* What a loaded model holds. */
#pragma once

#include "gpu/model_plan.h"
#include "runtime/memory.h"
#include <vkmoe/runtime_model.h>

/* All that tells one step's commands from another's. */
typedef struct vkmoe_recorded {
    vkmoe_step_shape shape;
    VkDeviceSize leaving_bytes, staged_bytes;
} vkmoe_recorded;

/* The run of layers that one member holds, with all that its steps work on. */
typedef struct vkmoe_share {
    vkmoe_device *device;
    uint32_t first_layer, end_layer;
    vkmoe_model_plan *plan;
    vkmoe_buffer *parts; /* for each part, and none where the member does without it */
    vkmoe_range *part_ranges;
    vkmoe_buffer state, scratch, logits;
    VkDeviceSize fixed_bytes, working_bytes; /* that it has added to the member's */
    vkmoe_recorded recorded;                 /* while this is the member's `repeatable` */
} vkmoe_share;

typedef struct vkmoe_model_layer {
    vkmoe_layer *loaded;
    vkmoe_layer varied; /* by the model's switches, for the length of a call */
    vkmoe_buffer cache;
    VkDeviceSize routing_at; /* of its expert ids, in a step whose routing the host must see */
    bool captured;           /* a feed of the present call wants its MLP's input */
    VkDeviceSize input_at;   /* where the member's staging then holds that */
} vkmoe_model_layer;

/* How far a feed has come. */
typedef struct vkmoe_progress {
    uint32_t done;
    int32_t next_id;
} vkmoe_progress;

struct vkmoe_model {
    vkmoe_device *device;
    const vkmoe_architecture *architecture; /* this and the sizes are the first share's plan's */
    const vkmoe_model_sizes *sizes;
    uint32_t share_count;
    vkmoe_share shares[VKMOE_MAX_DEVICES];
    vkmoe_model_layer *layers;
    vkmoe_step_layer *step_layers;

    bool switched, no_shared;
    vkmoe_switches switches;

    int32_t *ids; /* [sequence][context] */
    uint32_t lengths[VKMOE_MAX_SEQUENCES];
    /* Of the present call, so that it allocates nothing. */
    uint32_t captured_layers;
    vkmoe_progress progress[VKMOE_MAX_SEQUENCES];
    vkmoe_span spans[VKMOE_MAX_SEQUENCES];
    uint32_t span_feeds[VKMOE_MAX_SEQUENCES];
};
