#include "forward.h"

#include "graph.h"

/* Starts as zeros. */
typedef struct forward {
    graph work;
    size_t size; /* of the graph, at most */
    tensor *input;
    /* The tokens have device memory of their own, so that no run copies or overwrites them. */
    context *token_tensors;
    ggml_backend_buffer_t token_buffer;
    ggml_backend_sched_t scheduler;
} forward;

static vkmoe_status begin(forward *run, const vkmoe_description *layer, uint32_t length,
                          const vkmoe_batch *batch, vkmoe_error *error) {
    run->size = length * graph_tensors_of_layer(layer);
    run->work.tensors = peer_create_context(run->size);
    run->work.nodes = ggml_new_graph_custom(run->work.tensors, run->size, false);
    context *tokens = run->token_tensors = peer_create_context(2);
    run->input = ggml_new_tensor_2d(tokens, GGML_TYPE_F32, layer->hidden, batch->tokens);
    tensor *ids = run->work.token_ids = ggml_new_tensor_1d(tokens, GGML_TYPE_I32, batch->tokens);
    VKMOE_TRY(peer_allocate(tokens, &run->token_buffer, error));
    ggml_backend_tensor_set(run->input, batch->input, 0, ggml_nbytes(run->input));
    if (layer->hash_rows) ggml_backend_tensor_set(ids, batch->token_ids, 0, ggml_nbytes(ids));
    return VKMOE_OK;
}

static void end(forward *run) {
    ggml_backend_sched_free(run->scheduler);
    ggml_backend_buffer_free(run->token_buffer);
    ggml_free(run->token_tensors);
    ggml_free(run->work.tensors);
}

static tensor *keep(const forward *run, tensor *result) {
    ggml_set_output(result);
    ggml_build_forward_expand(run->work.nodes, result);
    return result;
}

/* Keeping the step itself could undo a fusion. */
static tensor *keep_copy(const forward *run, tensor *step) {
    return keep(run, ggml_cont(run->work.tensors, step));
}

/* llama.cpp would give the CPU what Vulkan cannot run, and that is no time of the device. */
static vkmoe_status schedule(forward *run, vkmoe_error *error) {
    for (int i = 0; i < ggml_graph_n_nodes(run->work.nodes); i++) {
        const tensor *node = ggml_graph_node(run->work.nodes, i);
        if (!ggml_backend_supports_op(peer.vulkan, node))
            return VKMOE_FAIL(error, VKMOE_ERROR_UNSUPPORTED, "ggml would run %s on the CPU",
                              ggml_op_desc(node));
    }
    ggml_backend_t backends[] = {peer.vulkan, peer.cpu};
    run->scheduler =
        ggml_backend_sched_new(backends, NULL, VKMOE_COUNT(backends), 2 * run->size, false, true);
    if (!ggml_backend_sched_alloc_graph(run->scheduler, run->work.nodes))
        return VKMOE_FAIL(error, VKMOE_ERROR_MEMORY, "ggml has no device memory to compute in");
    if (ggml_backend_sched_get_n_splits(run->scheduler) > 1)
        return VKMOE_FAIL(error, VKMOE_ERROR_UNSUPPORTED, "ggml would run a part on the CPU");
    return VKMOE_OK;
}

/* Records, submits and waits. */
static vkmoe_status compute(const forward *run, vkmoe_error *error) {
    const enum ggml_status status =
        ggml_backend_sched_graph_compute(run->scheduler, run->work.nodes);
    return status == GGML_STATUS_SUCCESS
               ? VKMOE_OK
               : VKMOE_FAIL(error, VKMOE_ERROR_DEVICE, "%s", ggml_status_to_string(status));
}

static void download(const tensor *from, void *to) {
    if (from) ggml_backend_tensor_get(from, to, 0, ggml_nbytes(from));
}

static vkmoe_status run_layer(forward *run, const peer_layer *layer, const vkmoe_batch *batch,
                              float *logits, vkmoe_error *error) {
    const routing chosen = graph_add_routing(&run->work, layer, run->input);
    const tensor *output =
        batch->flags & VKMOE_FORWARD_ROUTE_ONLY
            ? NULL
            : keep(run, graph_add_experts(&run->work, layer, run->input, chosen));
    const routing kept = {.logits = logits ? keep_copy(run, chosen.logits) : NULL,
                          .ids = keep_copy(run, chosen.ids),
                          .weights = keep_copy(run, chosen.weights)};
    VKMOE_TRY(schedule(run, error));
    VKMOE_TRY(compute(run, error));
    download(output, batch->output);
    download(kept.logits, logits);
    download(kept.ids, batch->expert_ids);
    download(kept.weights, batch->expert_weights);
    return VKMOE_OK;
}

vkmoe_status forward_layer(engine_layer *layer, const vkmoe_batch *batch, float *logits,
                           vkmoe_error *error) {
    forward run = {0};
    vkmoe_status status = begin(&run, &peer_layer_of(layer)->description, 1, batch, error);
    if (status == VKMOE_OK) status = run_layer(&run, peer_layer_of(layer), batch, logits, error);
    end(&run);
    return status;
}

vkmoe_status engine_route(engine_layer *layer, const vkmoe_batch *batch, vkmoe_error *error) {
    vkmoe_batch unrouted = *batch;
    unrouted.flags = VKMOE_FORWARD_ROUTE_ONLY;
    return forward_layer(layer, &unrouted, NULL, error);
}

static tensor *add_chain(const forward *run, engine_layer *const *layers, uint32_t length,
                         bool residual) {
    tensor *values = run->input;
    for (uint32_t i = 0; i < length; i++) {
        const peer_layer *layer = peer_layer_of(layers[i]);
        const routing chosen = graph_add_routing(&run->work, layer, values);
        tensor *output = graph_add_experts(&run->work, layer, values, chosen);
        values = residual ? ggml_add(run->work.tensors, output, values) : output;
    }
    return keep(run, values);
}

/* The graph is built once and reused, as llama.cpp reuses it from token to token. */
vkmoe_status engine_time(engine_layer *const *layers, uint32_t length, const vkmoe_batch *batch,
                         double *seconds, uint32_t runs, vkmoe_error *error) {
    forward run = {0};
    const tensor *output = NULL;
    vkmoe_status status = begin(&run, &peer_layer_of(layers[0])->description, length, batch, error);
    if (status == VKMOE_OK) {
        output = add_chain(&run, layers, length, batch->flags & VKMOE_FORWARD_RESIDUAL);
        status = schedule(&run, error);
    }
    for (uint32_t i = 0; status == VKMOE_OK && i < runs; i++) {
        const int64_t start_us = ggml_time_us();
        status = compute(&run, error);
        seconds[i] = 1e-6 * (double)(ggml_time_us() - start_us);
    }
    if (status == VKMOE_OK) download(output, batch->output);
    end(&run);
    return status;
}

/* NOLINTBEGIN(readability-non-const-parameter): the interface's */
vkmoe_status engine_time_passes(engine_layer *const *layers, uint32_t length,
                                const vkmoe_batch *batch, double *seconds, uint32_t runs,
                                vkmoe_error *error) {
    (void)layers, (void)length, (void)batch, (void)seconds, (void)runs;
    return VKMOE_FAIL(error, VKMOE_ERROR_UNSUPPORTED, "ggml's steps are not vkmoe's passes");
}
/* NOLINTEND(readability-non-const-parameter) */
