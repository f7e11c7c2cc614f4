#include "layer.h"

#include <stdlib.h>
#include <strings.h>

enum { MAX_TENSORS = 17 };

/* Both take their names from GGUF. GGML_TYPE_COUNT where ggml has no such type. */
static enum ggml_type type_of(vkmoe_format format) {
    enum ggml_type type = 0;
    for (; type < GGML_TYPE_COUNT; type++) {
        const char *name = ggml_type_name(type);
        if (name && !strcasecmp(name, vkmoe_format_describe(format)->name)) break;
    }
    return type;
}

static line missing_type(const vkmoe_expert_description *kind) {
    const vkmoe_format formats[] = {kind->gate_format, kind->up_format, kind->down_format};
    for (size_t i = 0; kind->width && i < VKMOE_COUNT(formats); i++)
        if (type_of(formats[i]) == GGML_TYPE_COUNT)
            return line_of("ggml has no type %s", vkmoe_format_describe(formats[i])->name);
    return (line){""};
}

/* Empty if ggml can hold the layer. */
static line why_unsupported(const vkmoe_description *layer, bool merged) {
    if (merged && layer->routed.gate_format != layer->routed.up_format)
        return line_of("a gate and an up of different types cannot be merged");
    if (layer->groups > 1 && layer->experts / layer->groups < 2)
        return line_of("ggml needs two experts in each group");
    const line routed = missing_type(&layer->routed);
    return routed.text[0] ? routed : missing_type(&layer->shared);
}

static projection create_projection(context *tensors, vkmoe_format format, uint32_t rows,
                                    uint32_t columns, uint32_t count, bool biased) {
    return (projection){ggml_new_tensor_3d(tensors, type_of(format), columns, rows, count),
                        biased ? ggml_new_tensor_2d(tensors, GGML_TYPE_F32, rows, count) : NULL};
}

static expert_tensors create_experts(const peer_layer *layer, const vkmoe_expert_description *kind,
                                     uint32_t count, bool merged) {
    const uint32_t hidden = layer->description.hidden, width = kind->width;
    context *tensors = layer->tensors;
    expert_tensors made = {0};
    if (!width) return made;
    if (!merged)
        made.gate =
            create_projection(tensors, kind->gate_format, width, hidden, count, kind->biased);
    made.up = create_projection(tensors, kind->up_format, merged ? 2 * width : width, hidden, count,
                                kind->biased);
    made.down = create_projection(tensors, kind->down_format, hidden, width, count, kind->biased);
    return made;
}

static void create_tensors(peer_layer *layer, const peer_layer *lender, bool merged) {
    const vkmoe_description *about = &layer->description;
    context *tensors = layer->tensors = peer_create_context(MAX_TENSORS);
    layer->router = create_projection(tensors, about->router_format, about->experts, about->hidden,
                                      1, about->router_biased);
    if (about->selection_biased)
        layer->selection_bias = ggml_new_tensor_1d(tensors, GGML_TYPE_F32, about->experts);
    if (about->hash_rows)
        layer->hash_table =
            ggml_new_tensor_2d(tensors, GGML_TYPE_I32, about->top_k, about->hash_rows);
    if (about->shared_gated)
        layer->shared_gate = ggml_new_tensor_1d(tensors, GGML_TYPE_F32, about->hidden);
    layer->routed =
        lender ? lender->routed : create_experts(layer, &about->routed, about->experts, merged);
    layer->shared = lender ? lender->shared : create_experts(layer, &about->shared, 1, false);
}

/* Copies part `index` of `parts` equal ones. Generated weights are packed, and their vectors and
 * hash table have items of 4 bytes, so their bytes are ggml's. */
static void upload(tensor *to, const void *from, size_t index, size_t parts) {
    if (!to) return;
    const size_t bytes = ggml_nbytes(to) / parts;
    ggml_backend_tensor_set(to, from, index * bytes, bytes);
}

static void upload_projection(projection to, const vkmoe_matrix *weights, const vkmoe_matrix *bias,
                              size_t index, size_t parts) {
    upload(to.weights, weights->data, index, parts);
    upload(to.bias, bias->data, index, parts);
}

static void upload_expert(const expert_tensors *to, const vkmoe_expert *from, size_t index,
                          size_t count) {
    if (to->gate.weights) {
        upload_projection(to->gate, &from->gate, &from->gate_bias, index, count);
        upload_projection(to->up, &from->up, &from->up_bias, index, count);
    } else {
        upload_projection(to->up, &from->gate, &from->gate_bias, 2 * index, 2 * count);
        upload_projection(to->up, &from->up, &from->up_bias, 2 * index + 1, 2 * count);
    }
    upload_projection(to->down, &from->down, &from->down_bias, index, count);
}

static void upload_layer(const peer_layer *layer, const vkmoe_weights *weights,
                         const vkmoe_layer_params *params) {
    upload_projection(layer->router, &weights->router, &weights->router_bias, 0, 1);
    upload(layer->selection_bias, weights->selection_bias.data, 0, 1);
    upload(layer->hash_table, weights->hash_table, 0, 1);
    upload(layer->shared_gate, weights->shared_gate.data, 0, 1);
    if (params->experts_of) return;
    upload_expert(&layer->shared, &weights->shared, 0, 1);
    const uint64_t bytes = ggml_backend_buffer_get_size(layer->buffer);
    const uint32_t count = layer->description.experts;
    for (uint32_t e = 0; e < count; e++) {
        upload_expert(&layer->routed, &weights->experts[e], e, count);
        if (params->progress) params->progress(params->user, bytes * (e + 1) / count, bytes);
    }
}

vkmoe_status engine_load(const chain *layers, const vkmoe_weights *weights,
                         const vkmoe_layer_params *params, engine_layer **layer,
                         vkmoe_error *error) {
    *layer = NULL;
    const bool merged = peer_is_merged(layers);
    const line why = why_unsupported(&weights->description, merged);
    if (why.text[0]) return VKMOE_FAIL(error, VKMOE_ERROR_UNSUPPORTED, "%s", why.text);
    peer_layer *made = calloc(1, sizeof *made);
    if (!made) return VKMOE_FAIL_MEMORY(error);
    made->description = weights->description;
    create_tensors(made, peer_layer_of(params->experts_of), merged);
    const vkmoe_status status = peer_allocate(made->tensors, &made->buffer, error);
    if (status != VKMOE_OK) {
        engine_destroy((engine_layer *)made);
        return status;
    }
    ggml_backend_buffer_set_usage(made->buffer, GGML_BACKEND_BUFFER_USAGE_WEIGHTS);
    upload_layer(made, weights, params);
    *layer = (engine_layer *)made;
    return VKMOE_OK;
}

void engine_destroy(engine_layer *layer) {
    if (!layer) return;
    ggml_backend_buffer_free(peer_layer_of(layer)->buffer);
    ggml_free(peer_layer_of(layer)->tensors);
    free(layer);
}
