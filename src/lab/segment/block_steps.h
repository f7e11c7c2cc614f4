/* The steps of segmenting a block, in rules.c and cut.c, neither of which calls the other. */
#pragma once

#include "lab/segment/segmenter.h"

/* Works out a block's new shape and rules, and the result's compensation, or refuses. */
vkmoe_status vkmoe_segment_describe(vkmoe_segmenter *job, const vkmoe_moe_block *block,
                                    const vkmoe_description *before, vkmoe_description *after,
                                    vkmoe_error *error);

/* Adds the recipes of its tensors, and sets the formats of `after`. */
vkmoe_status vkmoe_segment_cut(vkmoe_segmenter *job, const vkmoe_moe_block *block,
                               const vkmoe_description *before, vkmoe_description *after,
                               vkmoe_error *error);

/* Adds the notes that follow from all blocks. */
void vkmoe_segment_explain(const vkmoe_segmenter *job);
