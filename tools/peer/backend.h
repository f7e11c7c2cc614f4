/* ggml's backends, and how the command line asks for them to be used. */
#pragma once

#include <ggml-backend.h>

#include "bench/measure.h"

typedef struct ggml_tensor tensor;
typedef struct ggml_context context;

/* How the routed experts' gate and up are stored: as two tensors, or as one. */
typedef enum gate_up { GATE_UP_BEST, GATE_UP_SEPARATE, GATE_UP_MERGED } gate_up;

typedef struct peer_state {
    gate_up wanted;
    bool all_devices;           /* set before the first engine_open */
    ggml_backend_t vulkan, cpu; /* while the engine is open */
} peer_state;

/* There is one, as there is one ggml in a process. */
extern peer_state peer;

bool peer_is_merged(const chain *layers);

/* For this many tensors and one graph of them, with no room for their data. */
context *peer_create_context(size_t tensors);

/* Gives device memory to the context's tensors. */
vkmoe_status peer_allocate(context *tensors, ggml_backend_buffer_t *buffer, vkmoe_error *error);
