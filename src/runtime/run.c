/* Runs a layer on host arrays. */
#include "model/formats.h"
#include "model/validate.h"
#include "runtime/pace.h"
#include "runtime/placement/adapt.h"
#include "runtime/placement/arrange.h"
#include "runtime/placement/spread.h"
#include "runtime/plans.h"

static vkmoe_status record_layer(vkmoe_job *job, vkmoe_slice *s, vkmoe_error *error) {
    vkmoe_forward forward = vkmoe_slice_forward(s, job->layer);
    return vkmoe_pace_record(job->layer, &forward, vkmoe_slice_given(s), error);
}

static vkmoe_status follow_routing(vkmoe_job *job, vkmoe_slice *s, vkmoe_error *error) {
    const int32_t *ids = vkmoe_slice_staged(s, VKMOE_EXPERT_IDS);
    const size_t picks = (size_t)s->tokens * job->layer->description.top_k;
    vkmoe_set_count_picks(job->layer->set, ids, picks, true);
    return vkmoe_job_ends_with(job, s) ? vkmoe_set_adapt(job->layer->set, ids, picks, error)
                                       : VKMOE_OK;
}

/* `view` takes the place of the batch's input, unless it is NULL. */
static vkmoe_status run(const vkmoe_layer *loaded, const vkmoe_batch *batch,
                        const vkmoe_matrix *view, vkmoe_format output_format, vkmoe_error *error) {
    VKMOE_TRY(vkmoe_batch_validate(&loaded->description, batch, error));
    vkmoe_layer layer;
    VKMOE_TRY(vkmoe_layer_vary(loaded, batch->next, &layer, error));
    const uint32_t tokens = batch->tokens;
    if (!tokens) return VKMOE_OK;
    vkmoe_slice all = vkmoe_slice_of(&layer, batch);
    if (view) {
        VKMOE_TRY(vkmoe_plain_validate("input", view, tokens, layer.description.hidden, error));
        all.input = *view, all.output_format = output_format;
    }
    VKMOE_TRY(vkmoe_experts_prepare(layer.device, error));
    const bool computes = !(batch->flags & VKMOE_FORWARD_ROUTE_ONLY),
               whole = vkmoe_layer_is_whole(&layer);
    if (computes && vkmoe_layer_spreads(&layer, tokens))
        return vkmoe_spread_run(&layer, batch->next, &all, error);
    vkmoe_job job = {.layer = &layer,
                     .slices = {all},
                     .tokens = tokens,
                     .slice_tokens = vkmoe_slice_tokens(&layer, tokens, !computes && !whole),
                     .record = record_layer};
    /* Where experts can move, the routing comes back beside the output. */
    if (computes && !whole) {
        job.slices->outputs |= VKMOE_ARRAY(EXPERT_IDS) & ~all.inputs;
        job.collect = follow_routing;
    }
    VKMOE_TRY(vkmoe_slices_reserve(&layer, job.slice_tokens, vkmoe_job_lay_out(&job), error));
    return vkmoe_job_run(&job, error);
}

vkmoe_status vkmoe_layer_run(vkmoe_layer *layer, const vkmoe_batch *batch, vkmoe_error *error) {
    VKMOE_REQUIRE(layer, error);
    return run(layer, batch, NULL, VKMOE_FORMAT_F32, error);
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
    return run(layer, &whole, input, output_format, error);
}
