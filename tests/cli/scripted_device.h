/* A stand-in for the runtime, so that bench can meet a GPU that is short of memory, slow to warm up
 * or wrong. It computes with the CPU reference, and its times are made up. */
#pragma once

#include <vkmoe/vkmoe.h>

/* Whatever the description. */
#define SCRIPTED_EXPERT_BYTES (1U << 24)
#define SCRIPTED_LAYER_SECONDS 50e-6

struct vkmoe_device {
    vkmoe_device_info info;
    uint32_t free_copies;    /* of a layer's experts */
    bool spills;             /* the last of those goes to host memory */
    float last_token_factor; /* 1 for right results */
    float chain_output;
    bool untimed; /* has no timestamps */
    double noise; /* the largest share by which a run is slower */

    /* What the last timed chain was like. */
    uint32_t chain_flags, distinct_routers, rotation;
};
