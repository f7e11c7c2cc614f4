/* Runs a layer on host arrays. */
#include "model/formats.h"
#include "model/validate.h"
#include "runtime/placement/cache.h"
#include "runtime/placement/spread.h"
#include "shared.h"

/* One forward for each slice. Where experts can move, the routing comes back beside the output. */
static vkmoe_status run_direct(const vkmoe_layer *layer, vkmoe_slice s, vkmoe_error *error) {
    const bool counts = !(s.flags & VKMOE_FORWARD_ROUTE_ONLY) && !vkmoe_layer_is_whole(layer);
    s.arrays[VKMOE_EXPERT_IDS].fetched = counts && !(s.flags & VKMOE_FORWARD_GIVEN_ROUTING);
    const uint32_t tokens = s.input.rows,
                   size =
                       vkmoe_slice_tokens(layer, tokens, !counts && !vkmoe_layer_is_whole(layer));
    VKMOE_TRY(vkmoe_slice_reserve(&s, size, error));
    VKMOE_TRY(vkmoe_scratch_reserve(layer, size, error));
    for (; s.first < tokens; s.first += size) {
        s.tokens = (uint32_t)VKMOE_MIN(size, tokens - s.first);
        VkCommandBuffer commands;
        VKMOE_TRY(vkmoe_queue_begin(s.device, 0, &commands, error));
        vkmoe_slice_copy_in(&s, commands);
        vkmoe_forward forward = vkmoe_slice_forward(&s, layer, VKMOE_INPUT);
        VKMOE_TRY(vkmoe_pace_record(layer, &forward, vkmoe_slice_given(&s), error));
        VKMOE_TRY(vkmoe_slice_copy_out(&s, commands, error));
        if (!counts) continue;
        const int32_t *ids = vkmoe_slice_staged(&s, VKMOE_EXPERT_IDS);
        const size_t picks = (size_t)s.tokens * layer->description.top_k;
        vkmoe_holding_count(layer->holding, ids, picks, true);
        if (s.first + s.tokens == tokens)
            VKMOE_TRY(vkmoe_holding_adapt(layer->holding, ids, picks, error));
    }
    return VKMOE_OK;
}

vkmoe_status vkmoe_slices_run(const vkmoe_layer *layer, const vkmoe_extension *next, vkmoe_slice s,
                              vkmoe_error *error) {
    VKMOE_TRY(vkmoe_cache_prepare(layer->device, error));
    const bool spreads =
        !(s.flags & VKMOE_FORWARD_ROUTE_ONLY) && vkmoe_layer_spreads(layer, s.input.rows);
    return vkmoe_queue_drain(layer->device, spreads ? vkmoe_spread_run(layer, next, s, error)
                                                    : run_direct(layer, s, error));
}

vkmoe_status vkmoe_layer_run(vkmoe_layer *layer, const vkmoe_batch *batch, vkmoe_error *error) {
    VKMOE_REQUIRE(layer, error);
    VKMOE_TRY(vkmoe_batch_validate(&layer->description, batch, error));
    vkmoe_layer varied;
    VKMOE_TRY(vkmoe_layer_vary(layer, batch->next, &varied, error));
    if (!batch->tokens) return VKMOE_OK;
    return vkmoe_slices_run(&varied, batch->next, vkmoe_slice_of(&varied, batch), error);
}

vkmoe_status vkmoe_layer_run_view(vkmoe_layer *layer, const vkmoe_batch *batch,
                                  const vkmoe_matrix *input, void *output,
                                  vkmoe_format output_format, vkmoe_error *error) {
    VKMOE_REQUIRE(layer, error);
    VKMOE_REQUIRE(batch, error);
    VKMOE_REQUIRE(input, error);
    if (batch->input || batch->output)
        return VKMOE_REFUSE(error, "batch->input and batch->output must be NULL beside a view");
    if (!vkmoe_format_is_plain(output_format))
        return VKMOE_REFUSE(error, "output_format is %d, but must be F32, F16 or BF16",
                            (int)output_format);
    /* Only tested against NULL and passed on, never read as floats. */
    vkmoe_batch whole = *batch;
    whole.input = input->data, whole.output = output;
    VKMOE_TRY(vkmoe_batch_validate(&layer->description, &whole, error));
    vkmoe_layer varied;
    VKMOE_TRY(vkmoe_layer_vary(layer, batch->next, &varied, error));
    if (!batch->tokens) return VKMOE_OK;
    VKMOE_TRY(
        vkmoe_plain_validate("input", input, batch->tokens, layer->description.hidden, error));
    vkmoe_slice s = vkmoe_slice_of(&varied, &whole);
    s.input = *input, s.output_format = output_format;
    return vkmoe_slices_run(&varied, batch->next, s, error);
}
