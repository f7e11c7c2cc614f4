/* A layer as ggml's operations. The Vulkan backend fuses only exact sequences of them, so the
 * operations and their order are those that llama.cpp gives it, reshapes included. */
#pragma once

#include "layer.h"

typedef struct graph {
    context *tensors;
    struct ggml_cgraph *nodes;
    tensor *token_ids;
} graph;

typedef struct routing {
    tensor *logits;  /* [tokens, experts], with the router's bias */
    tensor *ids;     /* [tokens, top_k], with gaps between the rows */
    tensor *weights; /* [tokens, top_k, 1] */
} routing;

/* The most tensors that the two calls below add between them. */
size_t graph_tensors_of_layer(const vkmoe_description *layer);

routing graph_add_routing(const graph *to, const peer_layer *layer, tensor *input);

/* The layer's output, without the residual. */
tensor *graph_add_experts(const graph *to, const peer_layer *layer, tensor *input, routing chosen);
