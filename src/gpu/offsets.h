/* Where the parts of a router and of an expert lie, in words from its address. */
#pragma once

#include <vkmoe/kernels.h>

/* A layer has two banks of experts, each with its own width and formats. */
enum { VKMOE_ROUTED, VKMOE_SHARED, VKMOE_BANKS };

/* The matrix comes first. A part that the layer lacks is at VKMOE_NONE. */
typedef struct vkmoe_router_layout {
    uint32_t bias, selection_bias, hash_table, end;
} vkmoe_router_layout;

typedef struct vkmoe_expert_layout {
    uint32_t gate, up, down, gate_bias, up_bias, down_bias, shared_gate, end;
} vkmoe_expert_layout;

const vkmoe_expert_description *vkmoe_bank(const vkmoe_description *description, uint32_t bank);

vkmoe_router_layout vkmoe_router_layout_of(const vkmoe_description *description);

vkmoe_expert_layout vkmoe_expert_layout_of(const vkmoe_description *description, uint32_t bank);
