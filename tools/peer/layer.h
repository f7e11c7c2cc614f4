/* A layer's weights as ggml's tensors, shaped as in a GGUF file. */
#pragma once

#include "backend.h"

/* One product of every expert. */
typedef struct projection {
    tensor *weights, *bias;
} projection;

/* Where gate and up are merged, `up` holds each expert's gate rows and then its up rows. */
typedef struct expert_tensors {
    projection gate, up, down;
} expert_tensors;

/* What the layer lacks is NULL. */
typedef struct peer_layer {
    vkmoe_description description;
    context *tensors;
    ggml_backend_buffer_t buffer;
    projection router;
    tensor *selection_bias, *hash_table, *shared_gate;
    expert_tensors routed, shared;
} peer_layer;

static inline const peer_layer *peer_layer_of(const engine_layer *layer) {
    return (const peer_layer *)layer;
}
