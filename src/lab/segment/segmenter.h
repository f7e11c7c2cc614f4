/* The state of a segmentation: the tensors to write, each as a recipe over the input's bytes. */
#pragma once

#include "checkpoint/block.h"
#include "checkpoint/sources.h"
#include "lab/segment/convert.h"

#include <vkmoe/segment.h>

/* A run of `bytes` input bytes for each of a recipe's lines, `stride_bytes` apart. */
typedef struct vkmoe_span {
    const uint8_t *data;
    size_t bytes, stride_bytes;
} vkmoe_span;

/* How to make one output tensor: its spans' bytes, passed through the converter. */
typedef struct vkmoe_recipe {
    char *name;
    vkmoe_shape shape;
    vkmoe_converter converter;
    const vkmoe_tensor_file *file; /* the input file whose counterpart gets the tensor */
    vkmoe_span *spans;
    uint32_t span_count, lines;
    bool side_by_side; /* line 0 of every span comes first, instead of every line of span 0 */
    uint64_t bytes;    /* set by vkmoe_segmenter_finish */
} vkmoe_recipe;

typedef struct vkmoe_recipes {
    const vkmoe_recipe *begin, *end;
} vkmoe_recipes;

typedef struct vkmoe_segmenter {
    vkmoe_checkpoint *checkpoint;
    const vkmoe_segment_params *params;
    vkmoe_segment_result *result;
    vkmoe_recipe *recipes;
    size_t count, capacity;
    bool *replaced;          /* for each of the store's entries */
    vkmoe_description draft; /* the result for the blocks that are no layers, or zeroed */
    bool widened;            /* some down weights become F32 */
} vkmoe_segmenter;

/* Adds a recipe of one line that stands in for the converter's source, with zeroed spans. It takes
 * over `name`, which is NULL if memory ran out. The recipe moves when the next is added. */
vkmoe_status vkmoe_segmenter_add(vkmoe_segmenter *job, char *name, vkmoe_converter converter,
                                 uint32_t spans, vkmoe_recipe **recipe, vkmoe_error *error);

/* Keeps a tensor from being copied. */
void vkmoe_segmenter_replace(vkmoe_segmenter *job, const vkmoe_tensor *tensor);

/* Adds a copy of each tensor that is not replaced, and puts all in the order of writing. */
vkmoe_status vkmoe_segmenter_finish(vkmoe_segmenter *job, vkmoe_error *error);

/* Once finished, the recipes for the output file that corresponds to an input file. */
vkmoe_recipes vkmoe_segmenter_select(const vkmoe_segmenter *job, const vkmoe_tensor_file *file);

void vkmoe_segmenter_release(vkmoe_segmenter *job);

/* Adds a sentence for the user to the result. */
void vkmoe_segmenter_note(const vkmoe_segmenter *job, const char *format, ...) VKMOE_PRINTF(2);
