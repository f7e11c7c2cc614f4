/* The tensors to write, each as a recipe over the input's mapped bytes. */
#ifndef VKMOE_LAB_SEGMENT_PLAN_H
#define VKMOE_LAB_SEGMENT_PLAN_H

#include "checkpoint/block.h"
#include "checkpoint/sources.h"
#include "lab/segment/convert.h"

#include <vkmoe/segment.h>

/* `bytes` bytes of each of a recipe's lines. */
typedef struct vkmoe_strip {
    const uint8_t *data;
    size_t bytes, stride_bytes;
} vkmoe_strip;

typedef struct vkmoe_recipe {
    char *name;
    vkmoe_shape shape;
    vkmoe_converter converter;
    const vkmoe_tensor_file *file; /* the input file whose counterpart gets the tensor */
    vkmoe_strip *strips;
    uint32_t strip_count, lines;
    bool side_by_side; /* line 0 of every strip comes first, instead of every line of strip 0 */
    uint64_t bytes;    /* set by vkmoe_plan_finish */
} vkmoe_recipe;

typedef struct vkmoe_recipes {
    const vkmoe_recipe *begin, *end;
} vkmoe_recipes;

typedef struct vkmoe_plan {
    vkmoe_checkpoint *checkpoint;
    const vkmoe_segment_params *params;
    vkmoe_segment_result *result;
    vkmoe_recipe *recipes;
    size_t count, capacity;
    bool *replaced;          /* for each of the store's entries */
    vkmoe_description draft; /* the result for the blocks that are no layers, or zeroed */
    bool widened;            /* some down weights become F32 */
} vkmoe_plan;

/* Returns the status of work on the input, unless its files have changed, which is then the error.
 */
vkmoe_status vkmoe_plan_check_input(const vkmoe_plan *plan, vkmoe_status status,
                                    vkmoe_error *error);

/* Adds a recipe of one line that stands in for the converter's source, with zeroed strips. It takes
 * over `name`, which is NULL if memory ran out. The recipe moves when the next is added. */
vkmoe_status vkmoe_plan_add(vkmoe_plan *plan, char *name, vkmoe_converter converter,
                            uint32_t strips, vkmoe_recipe **recipe, vkmoe_error *error);

/* Keeps a tensor from being copied. */
void vkmoe_plan_replace(vkmoe_plan *plan, const vkmoe_tensor *tensor);

/* Adds a copy of each tensor that is not replaced, and puts all in the order of writing. */
vkmoe_status vkmoe_plan_finish(vkmoe_plan *plan, vkmoe_error *error);

/* What a finished plan puts in the counterpart of an input file. */
vkmoe_recipes vkmoe_plan_select(const vkmoe_plan *plan, const vkmoe_tensor_file *file);

void vkmoe_plan_release(vkmoe_plan *plan);

/* Plans every MoE block, and sets the result's descriptions. */
vkmoe_status vkmoe_plan_blocks(vkmoe_plan *plan, vkmoe_error *error);

/* Plans one block's tensors, and sets the formats of `after`. */
vkmoe_status vkmoe_plan_cuts(vkmoe_plan *plan, const vkmoe_block *block,
                             const vkmoe_description *before, vkmoe_description *after,
                             vkmoe_error *error);

/* Works out a block's new shape and rules, and the result's compensation, or refuses. */
vkmoe_status vkmoe_plan_rules(vkmoe_plan *plan, const vkmoe_block *block,
                              const vkmoe_description *before, vkmoe_description *after,
                              vkmoe_error *error);

/* Adds the notes that follow from the planned blocks. */
void vkmoe_plan_explain(const vkmoe_plan *plan);

void vkmoe_plan_note(const vkmoe_plan *plan, const char *format, ...) VKMOE_PRINTF(2);

#endif
