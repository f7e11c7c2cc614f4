/* Cutting a checkpoint's experts into narrower ones: DeepSeekMoE's fine-grained segmentation. */
#ifndef VKMOE_SEGMENT_H
#define VKMOE_SEGMENT_H

#include <vkmoe/checkpoint.h>

#define VKMOE_SEGMENT_MAX_NOTES 8U

typedef struct vkmoe_segment_params {
    /* A folder that is empty or absent, whose parent exists, and that is not in the model's. */
    const char *output;
    /* Expert e becomes experts e * factor to e * factor + factor - 1, and top_k grows as much.
     * Groups that are ranked by their best two repeat instead: docs/segment.md has their order.
     * It must divide the experts' width. 1 cuts nothing, and needs `shared`. */
    uint32_t factor;
    /* So many of the resulting experts, the first of each group, join the shared expert, and
     * `experts` and `top_k` fall by as many. This changes what the layers compute. */
    uint32_t shared;
    /* May be NULL. Called on the caller's thread, for about each MiB of tensors. Returning false
     * makes the call fail with VKMOE_ERROR_ARGUMENT. */
    bool (*progress)(void *user, uint64_t done_bytes, uint64_t total_bytes);
    void *user;
    const vkmoe_extension *next;
} vkmoe_segment_params;

/* What makes up for gates that shrink by the factor. */
typedef enum vkmoe_compensation {
    VKMOE_COMPENSATION_NONE = 0, /* they do not shrink */
    VKMOE_COMPENSATION_SCALE,
    VKMOE_COMPENSATION_DOWN_WEIGHTS,
} vkmoe_compensation;

typedef struct vkmoe_segment_result {
    char file[256];                  /* within the output: the GGUF to open, or "config.json" */
    vkmoe_description before, after; /* of the last MoE layer */
    uint32_t blocks;                 /* MoE blocks, those for multi-token prediction included */
    uint64_t tensor_bytes;
    vkmoe_compensation compensation;
    bool changes_function; /* the layers give other outputs than before */
    bool needs_vkmoe;      /* other programs refuse the result */
    uint32_t note_count;
    char notes[VKMOE_SEGMENT_MAX_NOTES][1024]; /* printable sentences that the user should see */
} vkmoe_segment_result;

/* Writes a whole checkpoint in the input's container, with bounded memory. All of the input's
 * weights must be there. The output appears whole or not at all: it is built as OUTPUT.N.tmp. */
VKMOE_API vkmoe_status vkmoe_checkpoint_segment(vkmoe_checkpoint *checkpoint,
                                                const vkmoe_segment_params *params,
                                                vkmoe_segment_result *result, vkmoe_error *error);

#endif
