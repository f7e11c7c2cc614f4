/* Driving the core's calls on the rig's device, and judging their results. */
#pragma once

#include "gpu/rig.h"
#include <vkmoe/core_balance.h>

/* A mapped range with a copy of `data`, or for NULL with all bits set. None for 0 bytes. */
vkmoe_range range_with(const void *data, size_t bytes);
void *range_bytes(vkmoe_range range);

/* Requires that nothing was written behind any range, and frees them. */
void ranges_free(void);

VkCommandBuffer commands_begin(void);
void commands_barrier(VkCommandBuffer commands);
void commands_finish(void);

/* Every expert's score for each of the batch's tokens, computed in double. To be freed. */
float *reference_scores(const vkmoe_weights *weights, const vkmoe_batch *batch);

/* Counts must be equal, and the rest within 2e-5. */
void require_same_balance(const vkmoe_balance *got, const vkmoe_balance *wanted);
