/* Random weights and tokens for benchmarks and tests. A seed gives the same bits everywhere. */
#ifndef VKMOE_GENERATE_H
#define VKMOE_GENERATE_H

#include <vkmoe/architecture.h>

typedef struct vkmoe_generate_params {
    uint64_t seed;
    /* A matrix's weights have a root mean square near gain / sqrt(columns), so that a gain of 1
     * keeps the size of its input. 0 means 1. */
    float router_gain, gate_gain, up_gain, down_gain;
    /* Make the router, its biases and the hash table alone, and leave every expert absent. */
    bool router_only;
    const vkmoe_extension *next;
} vkmoe_generate_params;

/* Makes weights for any valid description. All experts differ, yet they are overlapping views of
 * one pool, so a layer takes little more memory than a few experts. `params` may be NULL. */
VKMOE_API vkmoe_status vkmoe_weights_generate(const vkmoe_description *description,
                                              const vkmoe_generate_params *params,
                                              vkmoe_weights **weights, vkmoe_error *error);

/* Frees what vkmoe_weights_generate made, however the caller has changed its views since. */
VKMOE_API void vkmoe_weights_destroy(vkmoe_weights *weights);

/* The same for any valid architecture, which is copied, with norms near 1 and random biases. */
VKMOE_API vkmoe_status vkmoe_model_weights_generate(const vkmoe_architecture *architecture,
                                                    uint64_t seed, vkmoe_model_weights **weights,
                                                    vkmoe_error *error);

VKMOE_API void vkmoe_model_weights_destroy(vkmoe_model_weights *weights);

/* Fills `values` with a bell curve of mean 0 and variance 1. A longer run extends a shorter one. */
VKMOE_API void vkmoe_values_generate(uint64_t seed, float *values, size_t count);

#endif
