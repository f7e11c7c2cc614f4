/* What the passes hand to one another, and where it lies in the scratch. */
#pragma once

#include "gpu/plan.h"

#define VKMOE_DISPATCH_BYTES 16U

/* Addresses. What a path does not use is 0. */
typedef struct vkmoe_scratch {
    uint64_t logits, shared_logits, ids, weights;
    vkmoe_rows narrow_tokens;
    vkmoe_rows hidden[VKMOE_BANKS];
    /* Many tokens only. */
    vkmoe_rows narrow_hidden[VKMOE_BANKS], results[VKMOE_BANKS];
    uint64_t counts, pair_rows, row_tokens, tiles, dispatches;
    uint32_t tiles_per_class;
    uint64_t end;
} vkmoe_scratch;

/* For one chunk of tokens, from `address` on. */
vkmoe_scratch vkmoe_scratch_of(const vkmoe_plan *plan, uint32_t tokens, uint64_t address);
