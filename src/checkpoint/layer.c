#include "checkpoint/layer.h"

#include "checkpoint/stack.h"

#include <stdlib.h>

typedef struct loaded_layer {
    vkmoe_weights weights;
    vkmoe_expert experts[]; /* and after them the values of a router that is not a view */
} loaded_layer;

/* An MLP's three weights, or its three biases. */
typedef struct mlp_stacks {
    vkmoe_stack gate, up, down;
} mlp_stacks;

/* Which tensors to read: those of expert `index`, or of all `count` where they are stacked. */
typedef struct mlp_request {
    const vkmoe_moe_block *block;
    const vkmoe_mlp_names *names;
    uint32_t index, count;
    uint32_t hidden, width;
    bool biases;
} mlp_request;

static vkmoe_status read_projection(const mlp_request *request, const char *pattern, uint32_t rows,
                                    uint32_t columns, vkmoe_stack *stack, vkmoe_error *error) {
    const vkmoe_name name = vkmoe_name_expand(pattern, request->index);
    const vkmoe_stack_shape shape = {request->count, rows, request->biases ? 1 : columns};
    if (!request->biases) return vkmoe_stack_read(request->block, name.text, shape, stack, error);
    const vkmoe_name bias = vkmoe_name_bias(name.text);
    return vkmoe_stack_read_floats(request->block, bias.text, shape, stack, error);
}

static vkmoe_status read_mlp(const mlp_request *request, mlp_stacks *mlp, vkmoe_error *error) {
    const vkmoe_mlp_names *names = request->names;
    const uint32_t hidden = request->hidden, width = request->width;
    if (names->gate_up) {
        VKMOE_TRY(read_projection(request, names->gate_up, 2 * width, hidden, &mlp->gate, error));
        VKMOE_TRY(
            vkmoe_stack_split(&mlp->gate, request->block->layout->interleaved, &mlp->up, error));
    } else {
        VKMOE_TRY(read_projection(request, names->gate, width, hidden, &mlp->gate, error));
        VKMOE_TRY(read_projection(request, names->up, width, hidden, &mlp->up, error));
    }
    return read_projection(request, names->down, hidden, width, &mlp->down, error);
}

/* The first expert sets a format, and the others must keep to it. */
static vkmoe_status agree(const vkmoe_stack *stack, bool is_first, vkmoe_format *format,
                          vkmoe_error *error) {
    if (is_first) *format = stack->first.format;
    if (*format == stack->first.format) return VKMOE_OK;
    return VKMOE_FAIL_TENSOR(error, VKMOE_ERROR_UNSUPPORTED, stack->tensor,
                             "of the same type as in the layer's first expert");
}

/* Fills the experts that one set of tensors holds. */
static vkmoe_status read_experts(mlp_request request, vkmoe_expert_description *description,
                                 vkmoe_expert *experts, vkmoe_error *error) {
    mlp_stacks weights, biases;
    request.width = description->width;
    VKMOE_TRY(read_mlp(&request, &weights, error));
    VKMOE_TRY(agree(&weights.gate, !request.index, &description->gate_format, error));
    VKMOE_TRY(agree(&weights.up, !request.index, &description->up_format, error));
    VKMOE_TRY(agree(&weights.down, !request.index, &description->down_format, error));
    request.biases = description->biased;
    if (request.biases) VKMOE_TRY(read_mlp(&request, &biases, error));

    for (uint32_t i = 0; i < (request.count ? request.count : 1); i++) {
        experts[i].gate = vkmoe_stack_matrix(&weights.gate, i);
        experts[i].up = vkmoe_stack_matrix(&weights.up, i);
        experts[i].down = vkmoe_stack_matrix(&weights.down, i);
        if (!request.biases) continue;
        experts[i].gate_bias = vkmoe_stack_vector(&biases.gate, i);
        experts[i].up_bias = vkmoe_stack_vector(&biases.up, i);
        experts[i].down_bias = vkmoe_stack_vector(&biases.down, i);
    }
    return VKMOE_OK;
}

const vkmoe_mlp_names *vkmoe_block_find_routed(const vkmoe_moe_block *block) {
    const vkmoe_mlp_names *all = block->layout->routed;
    for (size_t i = 0; i < VKMOE_COUNT(block->layout->routed) && all[i].down; i++) {
        const vkmoe_name gate = vkmoe_name_expand(all[i].gate ? all[i].gate : all[i].gate_up, 0);
        if (vkmoe_stack_exists(block, gate.text)) return &all[i];
    }
    return &all[0];
}

static vkmoe_status read_routed(const vkmoe_moe_block *block, loaded_layer *layer,
                                vkmoe_error *error) {
    vkmoe_description *description = &layer->weights.description;
    mlp_request request = {block, vkmoe_block_find_routed(block), .hidden = description->hidden};
    if (request.names->stacked) {
        request.count = description->experts;
        return read_experts(request, &description->routed, layer->experts, error);
    }
    for (; request.index < description->experts; request.index++)
        VKMOE_TRY(
            read_experts(request, &description->routed, &layer->experts[request.index], error));
    return VKMOE_OK;
}

/* A vector that a family with `trait` may have, and that cannot change the result. */
static vkmoe_status skip_vector(const vkmoe_moe_block *block, unsigned trait, const char *name,
                                uint32_t length, vkmoe_error *error) {
    vkmoe_matrix unused;
    if (!(block->outline->family->traits & trait) || !name || !vkmoe_block_has(block, name))
        return VKMOE_OK;
    return vkmoe_stack_read_vector(block, name, length, &unused, error);
}

static vkmoe_status read_shared(const vkmoe_moe_block *block, vkmoe_weights *weights,
                                vkmoe_error *error) {
    vkmoe_description *description = &weights->description;
    if (!description->shared.width)
        return skip_vector(block, VKMOE_FAMILY_SHARED_GATE, block->layout->shared_gate,
                           description->hidden, error);
    const mlp_request request = {block, &block->layout->shared, .hidden = description->hidden};
    VKMOE_TRY(read_experts(request, &description->shared, &weights->shared, error));
    if (!description->shared_gated) return VKMOE_OK;
    return vkmoe_stack_read_vector(block, block->layout->shared_gate, description->hidden,
                                   &weights->shared_gate, error);
}

static vkmoe_status read_hash_table(const vkmoe_moe_block *block, vkmoe_weights *weights,
                                    vkmoe_error *error) {
    const vkmoe_tensor *table;
    VKMOE_TRY(vkmoe_block_take(block, block->layout->hash_table, &table, error));
    const uint32_t top_k = weights->description.top_k, most = VKMOE_MAX_HASH_ENTRIES / top_k;
    const uint64_t rows = table->shape.sizes[0];
    if (table->type.element != VKMOE_ELEMENT_INTEGER || table->shape.rank != 2 || rows < 1 ||
        rows > most || table->shape.sizes[1] != top_k)
        return VKMOE_FAIL_TENSOR(error, VKMOE_ERROR_FILE, table, "I32 or I64 [1 to %u, %u]", most,
                                 top_k);
    weights->description.hash_rows = (uint32_t)rows;
    weights->hash_table = table->data;
    weights->hash_entry_bytes = table->type.bytes;
    return VKMOE_OK;
}

static bool is_in_blocks(const vkmoe_tensor *tensor) {
    return tensor->type.element == VKMOE_ELEMENT_WEIGHTS &&
           vkmoe_format_describe(tensor->type.format)->block_weights > 1;
}

static vkmoe_status read_router(const vkmoe_moe_block *block, const vkmoe_description *description,
                                vkmoe_stack *stack, vkmoe_error *error) {
    const vkmoe_stack_shape shape = {0, description->experts, description->hidden};
    const vkmoe_tensor *tensor;
    VKMOE_TRY(vkmoe_block_take(block, block->layout->router, &tensor, error));
    return (is_in_blocks(tensor) ? vkmoe_stack_read : vkmoe_stack_read_floats)(
        block, block->layout->router, shape, stack, error);
}

/* Routing is exact only in floats. A dense layer's router has no data, and its values stay 0. */
static vkmoe_matrix expand(vkmoe_matrix router, float *values) {
    for (uint32_t row = 0; router.data && row < router.rows; row++)
        vkmoe_matrix_decode_row(&router, row, values + (size_t)row * router.columns);
    return (vkmoe_matrix){values, VKMOE_FORMAT_F32, router.rows, .columns = router.columns};
}

static vkmoe_status read_routing(const vkmoe_moe_block *block, vkmoe_weights *weights,
                                 vkmoe_error *error) {
    const vkmoe_layout *layout = block->layout;
    vkmoe_description *description = &weights->description;
    const uint32_t experts = description->experts;
    VKMOE_TRY(skip_vector(block, VKMOE_FAMILY_HASH, layout->image_bias, experts, error));
    if (description->router_biased)
        VKMOE_TRY(vkmoe_stack_read_vector(block, layout->router_bias, experts,
                                          &weights->router_bias, error));
    if (description->selection_biased)
        VKMOE_TRY(vkmoe_stack_read_vector(block, layout->selection_bias, experts,
                                          &weights->selection_bias, error));
    return description->hash_rows ? read_hash_table(block, weights, error) : VKMOE_OK;
}

static vkmoe_status measure_width(const vkmoe_moe_block *block, const vkmoe_mlp_names *names,
                                  uint32_t *width, vkmoe_error *error) {
    const vkmoe_name name = vkmoe_name_expand(names->down, 0);
    const vkmoe_tensor *down;
    VKMOE_TRY(vkmoe_block_take(block, name.text, &down, error));
    const uint64_t columns = vkmoe_shape_columns(&down->shape);
    *width = columns < UINT32_MAX ? (uint32_t)columns : UINT32_MAX;
    if (*width) return VKMOE_OK;
    return VKMOE_FAIL_TENSOR(error, VKMOE_ERROR_FILE, down, "at least one column wide");
}

static bool is_dense(const vkmoe_moe_block *block) {
    return !block->outline->layers[block->layer].experts;
}

/* Some GGUF architectures have no keys for these. */
static vkmoe_status measure(const vkmoe_moe_block *block, vkmoe_description *description,
                            vkmoe_error *error) {
    const vkmoe_layout *layout = block->layout;
    const unsigned traits = block->outline->family->traits;
    if (is_dense(block)) {
        const vkmoe_name bias = vkmoe_name_bias(layout->routed->down);
        description->routed.biased = vkmoe_block_has(block, bias.text);
        return measure_width(block, layout->routed, &description->routed.width, error);
    }
    if (block->outline->may_select_by_bias)
        description->selection_biased |= vkmoe_block_has(block, layout->selection_bias);
    if (description->shared.width ||
        ((traits & VKMOE_FAMILY_SHARED) && vkmoe_block_has(block, layout->shared.down)))
        VKMOE_TRY(measure_width(block, &layout->shared, &description->shared.width, error));
    return measure_width(block, vkmoe_block_find_routed(block), &description->routed.width, error);
}

vkmoe_status vkmoe_block_settle(const vkmoe_moe_block *block, vkmoe_description *layer,
                                vkmoe_error *error) {
    const vkmoe_outline *outline = block->outline;
    const bool regrouped = outline->params.groups && !is_dense(block);
    if (regrouped) {
        layer->groups = outline->params.groups;
        layer->groups_kept = outline->params.groups_kept;
    }
    if (layer->hash_rows) layer->selection_biased = false;
    if (layer->hash_rows || layer->groups <= 1 || layer->groups_kept == layer->groups)
        layer->groups = layer->groups_kept = 0;
    /* Only a segmented model states this: V2 ranks a group by its best expert, and V3, which
     * brought in the bias, by its best two. */
    if (!layer->group_best) layer->group_best = layer->selection_biased ? 2 : 1;
    if (!layer->shared.width) {
        layer->shared = (vkmoe_expert_description){0};
        layer->shared_gated = false;
    }
    if (vkmoe_description_validate(layer, error) == VKMOE_OK) return VKMOE_OK;
    vkmoe_error_prefix(error, "%s: layer %u", block->path, block->layer);
    return regrouped ? VKMOE_ERROR_ARGUMENT : VKMOE_ERROR_UNSUPPORTED;
}

static vkmoe_status read_tensors(const vkmoe_moe_block *block, loaded_layer *layer,
                                 vkmoe_error *error) {
    VKMOE_TRY(read_routing(block, &layer->weights, error));
    VKMOE_TRY(read_routed(block, layer, error));
    VKMOE_TRY(read_shared(block, &layer->weights, error));
    VKMOE_TRY(vkmoe_block_check_all_taken(block, error));
    return vkmoe_block_settle(block, &layer->weights.description, error);
}

vkmoe_status vkmoe_block_read(const vkmoe_moe_block *block, vkmoe_weights **weights,
                              vkmoe_error *error) {
    vkmoe_description description = vkmoe_outline_describe(block->outline, block->layer);
    /* The formats that the keys imply must not fail a layer whose tensors have others. */
    vkmoe_formats_set(&description.routed, VKMOE_FORMAT_F32);
    vkmoe_formats_set(&description.shared, VKMOE_FORMAT_F32);
    if (block->layout->measured) VKMOE_TRY(measure(block, &description, error));
    /* This bounds every size that the views are computed from. */
    VKMOE_TRY(vkmoe_block_settle(block, &description, error));

    vkmoe_stack router = {.first = {.rows = 1, .columns = description.hidden}};
    if (!is_dense(block)) VKMOE_TRY(read_router(block, &description, &router, error));
    const bool is_view = router.tensor && !is_in_blocks(router.tensor);
    const size_t floats = is_view ? 0 : (size_t)description.experts * description.hidden;
    loaded_layer *layer = calloc(1, sizeof *layer + description.experts * sizeof *layer->experts +
                                        floats * sizeof(float));
    if (!layer) return VKMOE_FAIL_MEMORY(error);
    layer->weights.router =
        floats ? expand(router.first, (float *)&layer->experts[description.experts]) : router.first;
    description.router_format = layer->weights.router.format;
    layer->weights.description = description;
    layer->weights.experts = layer->experts;
    const vkmoe_status status = read_tensors(block, layer, error);
    if (status == VKMOE_OK) *weights = &layer->weights;
    else free(layer);
    return status;
}
