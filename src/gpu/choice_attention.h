/* The attention kernels, and how a step's keys are split among their workgroups. */
#pragma once

#include "gpu/capabilities.h"
#include "gpu/kernel.h"
#include "gpu/model_layout.h"

/* For a step with one token of each sequence, or for any other. */
vkmoe_kernel vkmoe_attention_kernel(const vkmoe_capabilities *device, const vkmoe_attention *a,
                                    bool decoding);
vkmoe_kernel vkmoe_prepare_kernel(const vkmoe_capabilities *device, const vkmoe_attention *a);
vkmoe_kernel vkmoe_merge_kernel(const vkmoe_attention *a);

/* An attention kernel's workgroups for one split of one tile. */
uint32_t vkmoe_attention_width(const vkmoe_constants *c);

/* Into how many splits the keys are cut, where a tile has up to this many. */
uint32_t vkmoe_choose_splits(const vkmoe_constants *c, uint32_t tokens, uint32_t tiles,
                             uint32_t keys);
